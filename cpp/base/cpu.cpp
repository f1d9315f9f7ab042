#include "base/cpu.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace conjgrad {

std::string_view instruction_set() {
  static const std::string_view chosen = [] {
    bool avx2 = false, avx512 = false;
#ifdef __x86_64__
    // Every processor with both has F16C too, which older Clangs cannot ask for.
    avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    avx512 = avx2 && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
    const std::string_view sets[] = {"baseline", "avx2", "avx512"};
    const int widest = avx2 + avx512;
    const char* const wanted = std::getenv("CONJGRAD_ISA");
    if (!wanted || !*wanted) return sets[widest];
    if (const auto found = std::ranges::find(sets, wanted); found <= sets + widest) return *found;
    throw std::invalid_argument("CONJGRAD_ISA is '" + std::string(wanted) +
                                "', but this processor runs up to " + std::string(sets[widest]));
  }();
  return chosen;
}

}  // namespace conjgrad
