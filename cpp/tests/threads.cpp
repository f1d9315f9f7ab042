// Whole runs on more threads than there are cores, and the default number of them.
#include <filesystem>
#include <fstream>

#include "api/catalogue.hpp"
#include "api/conjgrad.hpp"
#include "api/fit_many.hpp"
#include "base/cores.hpp"
#include "problem/function_objective.hpp"
#include "tests/matrices.hpp"

namespace conjgrad::tests {
namespace {

bool same_bits_on_any_threads(const auto& run) {
  const std::vector<double> one = run(1);
  return std::ranges::all_of(std::array{2, 7, 64},
                             [&](int threads) { return run(threads) == one; });
}

TEST(a_solve_has_the_same_bits_on_any_threads) {
  const Assembled<double> A(laplacian(220));
  const std::vector b(A.view().rows, 1.0);
  for (const char* const name : {"amg", "cholesky"}) {
    context = name;
    CHECK(same_bits_on_any_threads([&](int threads) {
      const auto space = host_space(b.size(), threads, Workers::awake);
      const auto columns = solve(*space, *Matrix::of(A.view(), threads), *make_preconditioner(name),
                                 {std::ssize(b), {borrow(b.data())}}, {}, {.threads = threads});
      CHECK(columns[0].status == Status::converged);
      return HostEntries(*space, columns[0].x).read();
    }));
  }
}

TEST(a_minimisation_has_the_same_bits_on_any_threads) {
  const auto wells = [](Numbers x, std::span<double> g) {
    double value = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double offset = x[i] - 1, stiffness = 1 + i % 50;
      value += stiffness * offset * offset / 2, g[i] = stiffness * offset;
    }
    return value;
  };
  for (const auto& [name, size] : {std::pair{"cg", 300'000}, {"bfgs", 900}}) {
    context = name;
    const std::vector x0(size, 0.0);
    const Options options{.method = Method{name}, .maxiter = 5};
    CHECK(same_bits_on_any_threads([&](int threads) {
      const auto space = host_space(x0.size(), threads);
      const auto make = [&](Budget& budget) {
        return std::make_unique<FunctionObjective>(*space, x0.size(), budget, wells);
      };
      Minimizer run(*space, make, borrow(x0.data()), options, {.threads = threads});
      run.start();
      return HostEntries(*space, run.outcome(run.finish(run.run())).x).read();
    }));
  }
}

#ifndef __SANITIZE_THREAD__  // it cannot follow fibers
TEST(many_fits_take_turns_on_their_fibers) {
  std::vector<double> answers;
  ManyResiduals model;
  model.residuals = [&](std::span<const Index> fits, Numbers x, bool) {
    answers.clear();
    for (std::size_t k = 0; k < fits.size(); ++k) answers.push_back(x[k] * x[k] - (fits[k] + 1));
    return Numbers(answers);
  };
  const std::vector x0(100, 1.0);
  const ManyOutcomes fits = fit_many(model, {.parameters = 1, .x0 = x0}, {}, {.threads = 3});
  for (int k = 0; k < 100; ++k)
    CHECK(fits.status[k] == 0 && std::abs(fits.x[k] - std::sqrt(k + 1)) < 1e-7);
}
#endif

TEST(the_least_quota_above_a_process_counts) {
  namespace fs = std::filesystem;
  const fs::path root =
      fs::temp_directory_path() / ("conjgrad" + std::to_string(std::random_device()()));
  const auto write = [&](const char* file, const char* text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
    return cpu_quota(root.string());
  };
  CHECK(write("proc/self/cgroup", "0::/pod/box\n") == kInfinity);
  CHECK(write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n") == kInfinity);
  CHECK(write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n") == 2.5);
  CHECK(write("sys/fs/cgroup/cpu.max", "200000 100000\n") == 2);
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  CHECK(write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n") == 2);
  CHECK(write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n") == 0.5);
  fs::remove_all(root);
}

}  // namespace
}  // namespace conjgrad::tests
