// What a caller may choose, and every default.
#pragma once

#include <string>

#include "base/cores.hpp"
#include "minimize/line_descent.hpp"
#include "precond/preconditioner.hpp"

namespace conjgrad {

// Each method reads the fields that it knows, as docs/minimize.md describes them.
struct Method {
  static constexpr Index kAutomatic = -1;

  std::string name = "auto";  // a direction of the catalogue, "gd" or "adam"
  std::optional<Beta> beta = {};
  LineSearch line_search = LineSearch::automatic;
  Index restart = kAutomatic;  // or the steps between resets; 0 for none
  int memory = 10;
  bool narrow = false;  // "lbfgs" keeps its pairs in half of the bytes
  std::optional<double> rate = {};
  double momentum = 0;
  bool nesterov = false;
  double decay = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;

  bool has_rate() const { return name == "gd" || name == "adam"; }
};

// A stopping rule of the catalogue, such as {"gtol", 1e-6}.
struct Stop {
  std::string rule;
  double tolerance;
};

enum class Record { nothing, scalars, path };

// Of a minimisation or a fit.
struct Options {
  static constexpr Index kEpochs = 100;  // with batches and no other limit on steps
  static Index default_maxiter(Index size) {
    return std::clamp<Index>(200 * size, 10'000, 100'000);
  }

  std::optional<Method> method = {};  // "auto"; or in a fit, Gauss-Newton
  std::optional<Stop> stop = {};      // in place of the default test
  std::optional<Box> bounds = {};
  Preconditioner* preconditioner = nullptr;
  HessianFunction hessian = {};
  std::optional<CsrPattern> hessian_sparsity = {};  // symmetric and sorted, with the diagonal
  double max_step = kInfinity;                      // of any coordinate

  std::optional<Index> maxiter = {};
  std::optional<Index> epochs = {};
  Index maxfev = Limits{}.evaluations;
  double maxtime = kInfinity;

  Index rows = 0;        // of the data that the objective is a mean over, if it is one
  Index batch_size = 0;  // 0 for all of them
  bool shuffle = true;
  std::uint64_t seed = 0;

  Record history = Record::nothing;
  bool resumable =
      false;  // an automatic rate then falls over `epochs`, even if `maxiter` comes first
  bool accept_noise = false;   // a fit tries no other starts if its residuals look like noise
  bool end_evaluated = false;  // spares a short run the evaluation of an interpolated last point
};

struct SolveOptions {
  static double default_rtol(double epsilon) { return is_double(epsilon) ? 1e-8 : 1e-4; }
  static Index default_maxiter(Index rows) { return std::max<Index>(10 * rows, 10'000); }

  std::string method = "cg";
  std::optional<double> rtol = {};
  double atol = 0;
  std::optional<Index> maxiter = {};  // for each column
  double maxtime = kInfinity;         // for all of them
  bool allow_indefinite = false;
  bool test_error = true;  // also ask that ‖D⁻¹r‖ ≤ rtol ‖x‖, with D the diagonal
  Record history = Record::nothing;
};

// Where a run takes place.
struct Context {
  int threads = default_threads();
  std::function<void()> interrupt = {};  // called now and then; it may throw to abandon the run
  // With a communicator, each rank evaluates a share of the objective. The variables are sliced
  // among the ranks, unless there is an `add_up` that sums each one's weighted gradient in place.
  Communicator* comm = nullptr;
  std::function<void(const Vector&)> add_up = {};
  double weight = 1;
};

}  // namespace conjgrad
