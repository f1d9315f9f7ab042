#include <cstdio>

#include "base/cpu.hpp"
#include "base/pool.hpp"
#include "tests/check.hpp"

// The argument names the kernels that it was linked with.
int main(int, char** arguments) {
  using namespace conjgrad;
  const std::string kernels = arguments[1] ? arguments[1] : "baseline";
  if (kernels != "baseline" && instruction_set() == "baseline") {
    std::printf("%s: skipped on this processor\n", kernels.c_str());
    return 0;
  }
  pool::oversubscribe = true;
  int failed = 0;
  for (const auto& [name, test] : tests::all) {
    tests::context.clear();
    tests::random.seed(0);
    try {
      test();
    } catch (const std::exception& error) {
      ++failed;
      std::printf("FAILED %s [%s]\n  %s\n", name, tests::context.c_str(), error.what());
    }
  }
  std::printf("%s: %d of %zu C++ tests failed\n", kernels.c_str(), failed, tests::all.size());
  return failed > 0;
}
