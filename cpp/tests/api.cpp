// Minimising, solving and fitting from C++ alone.
#include "api/catalogue.hpp"
#include "api/conjgrad.hpp"
#include "problem/function_objective.hpp"
#include "tests/matrices.hpp"
#include "vector/host_space.hpp"

namespace conjgrad::tests {
namespace {

// Its minimum is at x_i = sin i.
double wells(Numbers x, std::span<double> gradient) {
  double value = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double stiffness = 1 + i % 7, offset = x[i] - std::sin(i);
    value += stiffness * std::cosh(offset);
    if (!gradient.empty()) gradient[i] = stiffness * std::sinh(offset);
  }
  return value;
}

bool at_minimum(Numbers x, double upper = kInfinity) {
  int i = 0;
  return std::ranges::all_of(
      x, [&](double entry) { return std::abs(entry - std::min(std::sin(i++), upper)) < 1e-6; });
}

TEST(every_direction_of_the_catalogue_minimises) {
  for (const std::string_view name : direction_names()) {
    context = name;
    const Result result = minimize(wells, std::vector(name == "bfgs" ? 300 : 70'000, 0.0),
                                   {.method = Method{std::string(name)}});
    CHECK(result.success() && at_minimum(result.x));
  }
}

TEST(differences_bounds_and_limits) {
  const std::vector x0(9, 2.0);
  const Result result =
      minimize([](Numbers x) { return wells(x, {}); }, x0, {.bounds = Box{.upper = 0.5}});
  CHECK(result.success() && at_minimum(result.x, 0.5));
  CHECK(minimize(wells, x0, {.maxiter = 2}).status == Status::max_iterations);
  CHECK(minimize(wells, x0, {.epochs = 2}).status == Status::max_epochs);
  CHECK(minimize(wells, x0, {.stop = Stop{"gtol", 0.1}}).iterations <
        minimize(wells, x0).iterations);
  CHECK(is_refused([&] { minimize(wells, x0, {.method = Method{"newton"}}); },
                   "no method named 'newton'"));
}

TEST(a_diagonal_preconditioner_serves_a_minimisation) {
  std::vector<double> inverse(70);
  for (int i = 0; i < 70; ++i) inverse[i] = 1.0 / (1 + i % 7);
  DiagonalPreconditioner M(borrow(inverse.data()));
  const std::vector x0(70, 0.0);
  const Result result = minimize(wells, x0, {.method = Method{"sd"}, .preconditioner = &M});
  CHECK(result.success() && at_minimum(result.x));
  CHECK(3 * result.iterations < minimize(wells, x0, {.method = Method{"sd"}}).iterations);
}

TEST(a_checkpoint_of_another_version_resumes_from_its_mathematics) {
  const auto owner = host_space(50, 1);
  Space& space = *owner;
  const std::vector x0(50, 2.0);
  const auto make = [&](Budget& budget) {
    return std::make_unique<FunctionObjective>(space, 50, budget, wells);
  };
  for (const Method& method : {Method{"cg"}, Method{"cg", Beta::hager_zhang}, Method{"gd"}}) {
    Minimizer first(space, make, borrow(x0.data()), {.method = method, .maxiter = 7}, {});
    first.start();
    first.run();
    Checkpoint saved = first.save();
    saved.exact = {};
    Minimizer second(space, make, borrow(x0.data()), {.method = method}, {});
    CHECK(is_refused([&] { second.restore(saved); }, "x_norm"));
    ++saved.version;
    second.restore(saved);
    CHECK(second.progress().budget->iterations == 7);
    const Outcome outcome = second.outcome(second.finish(second.run()));
    CHECK(outcome.status == Status::converged && at_minimum(HostEntries(space, outcome.x).read()));
  }
}

TEST(every_preconditioner_of_the_catalogue_solves) {
  for (const std::string_view name : preconditioner_names()) {
    context = name;
    const Index side = name == "low-rank" ? 30 : 150;  // its factor is dense
    const Assembled<double> A(laplacian(side));
    const std::vector b(side * side, 1.0);
    const Result result = solve(A.view(), b, {}, name);
    double squares = 0;
    for (std::size_t i = 0; i < b.size(); ++i) {
      double residual = b[i];
      for (Index k = A.starts[i]; k < A.starts[i + 1]; ++k)
        residual -= A.values[k] * result.x[A.indices[k]];
      squares += residual * residual;
    }
    CHECK(result.success() && std::sqrt(squares) <= 1e-8 * side);
  }
}

TEST(a_bad_matrix_is_refused) {
  Assembled<double> A(laplacian(10));
  const std::vector b(100, 1.0);

  A.values[1] = -2;
  CHECK(is_refused([&] { solve(A.view(), b); }, "not symmetric"));
  A.indices[1] = -1;
  CHECK(is_refused([&] { solve(A.view(), b); }, "out of range"));
}

TEST(a_straight_line_has_the_textbook_covariance) {
  constexpr int rows = 40'001;
  std::vector<double> y(rows);
  for (double& entry : y) entry = normal();
  const auto t = [](int i) { return (i - rows / 2) / 1e4; };
  double st = 0, sty = 0, sy = 0;
  for (int i = 0; i < rows; ++i) st += t(i) * t(i), sty += t(i) * y[i], sy += y[i];
  const auto line = [&](Numbers b, std::span<double> residuals) {
    for (int i = 0; i < rows; ++i) residuals[i] = b[0] + b[1] * t(i) - y[i];
  };
  for (const std::optional<Method>& method :
       {std::optional<Method>(), std::optional(Method{"cg"})}) {
    const Result fit = least_squares(line, rows, std::vector{1.0, 1.0}, {.method = method});
    const double variance = 2 * fit.value / (rows - 2);
    CHECK(fit.success() && std::hypot(fit.x[0] - sy / rows, fit.x[1] - sty / st) < 1e-7);
    CHECK(std::hypot(fit.covariance[0] * rows / variance - 1,
                     fit.covariance[3] * st / variance - 1) < 1e-6);
  }
}

}  // namespace
}  // namespace conjgrad::tests
