#include "api/conjgrad.hpp"

#include "api/catalogue.hpp"
#include "matrix/matrix.hpp"
#include "problem/function_objective.hpp"
#include "vector/host_space.hpp"

namespace conjgrad {
namespace {

Result result_of(const Space& space, const Outcome& outcome) {
  return {outcome.status, HostEntries(space, outcome.x).read(), outcome.value, outcome.iterations,
          outcome.evaluations};
}

Result minimize(FunctionObjective::Function f, Gradient source, Numbers x0,
                const Options& options) {
  require(!x0.empty(), "x0 is empty");
  const Context context;
  const auto space = host_space(x0.size(), context.threads);
  const auto make = [&](Budget& budget) {
    return std::make_unique<FunctionObjective>(*space, x0.size(), budget, f, source);
  };
  Minimizer minimizer(*space, make, borrow(x0.data()), options, context);
  minimizer.start();
  return result_of(*space, minimizer.outcome(minimizer.finish(minimizer.run())));
}

struct FunctionResiduals final : Residuals {
  Numbers evaluate(Numbers x) override {
    function(x, values);
    return values;
  }
  bool has_jacobian() const override { return false; }
  JacobianView jacobian(Numbers) override { throw std::logic_error("there is no Jacobian"); }

  std::function<void(Numbers, std::span<double>)> function;
  std::vector<double> values;
};

}  // namespace

Result minimize(std::function<double(Numbers, std::span<double>)> f, Numbers x0,
                const Options& options) {
  return minimize(std::move(f), Gradient::given, x0, options);
}

Result minimize(std::function<double(Numbers)> f, Numbers x0, const Options& options) {
  return minimize([&](Numbers x, std::span<double>) { return f(x); }, Gradient::none, x0, options);
}

Result solve(const Csr<double>& A, Numbers b, const SolveOptions& options,
             std::string_view preconditioner) {
  require(std::ssize(b) == A.rows, "b must have an entry for each row of A");
  const Context context;
  const auto space = host_space(A.rows, context.threads, Workers::awake);
  const auto matrix = Matrix::of(A, context.threads);
  require(matrix->survey.sorted, "the indices of each row of A must rise");
  require(matrix->survey.finite && !std::isnan(space->norm_inf(borrow(b.data()))),
          "A and b must be finite");
  require(matrix->survey.symmetric(space->epsilon()), "A is not symmetric");
  const auto M = make_preconditioner(preconditioner);
  const auto column = solve(*space, *matrix, *M, {A.rows, {borrow(b.data())}}, options, context)[0];
  return {column.status, HostEntries(*space, column.x).read(), column.residual_norm,
          column.iterations};
}

Result least_squares(std::function<void(Numbers, std::span<double>)> f, Index count, Numbers x0,
                     const Options& options, LossOptions loss) {
  require(!x0.empty() && count > 0, "a fit needs parameters and residuals");
  const Context context;
  const auto space = host_space(x0.size(), context.threads);
  FunctionResiduals residuals;
  residuals.function = std::move(f);
  residuals.values.resize(count);
  std::vector<double> spread;
  const auto report = [&](const Fit& fit, bool) {
    if (space->size() <= kMostCovariance)
      spread = covariance(fit, residuals, false, context.threads);
  };
  Result result = result_of(
      *space, least_squares(*space, residuals, borrow(x0.data()), loss, options, context, report));
  result.covariance = std::move(spread);
  return result;
}

}  // namespace conjgrad
