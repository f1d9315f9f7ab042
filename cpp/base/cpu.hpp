// What this process may use of the processor.
#pragma once

#include <string_view>

namespace conjgrad {

// "baseline", "avx2" or "avx512": the widest that the processor runs, or the one named by the
// environment variable CONJGRAD_ISA. Throws std::invalid_argument if it cannot run that.
std::string_view instruction_set();

}  // namespace conjgrad
