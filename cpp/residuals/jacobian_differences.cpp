#include "residuals/jacobian_differences.hpp"

namespace conjgrad {
namespace {

constexpr int kStepTrials = 12;

// Of the entries on column j's rows.
VectorXd on_rows(const Colouring& colouring, Index j, const double* values) {
  const auto rows = colouring.rows(j);
  return VectorXd::NullaryExpr(rows.size(), [&](Index k) { return values[rows[k]]; });
}

}  // namespace

JacobianDifferences::JacobianDifferences(Residuals& function, Budget& budget, Index parameters)
    : function_(function),
      budget_(budget),
      colouring_(function.sparsity),
      engine_(budget, colouring_ ? std::ssize(colouring_->groups) : parameters, function.single_x),
      lengths_(parameters),
      norms_(VectorXd::Zero(parameters)) {
  engine_.central = function.central;
}

double JacobianDifferences::norm(Index j, const auto& v) const {
  if (colouring_) return safe_norm(v.cwiseProduct(on_rows(*colouring_, j, weights_->data())));
  return safe_norm(v.cwiseProduct(*weights_));
}

double JacobianDifferences::length(Index j) const {
  const auto [length, found_at] = lengths_[j];
  const double radius = std::max(std::min(length, 1.0), std::abs(found_at) / 2);
  if (length > 0 && std::abs(x_[j] - found_at) <= radius) return length;
  return std::abs(x_[j]) > 1e-200 ? std::abs(x_[j]) : 1;
}

Jacobian JacobianDifferences::at(const VectorXd& x, const VectorXd& residuals,
                                 const VectorXd& weights, double hidden) {
  const Index rows = residuals.size(), columns = x.size();
  const auto& pattern = function_.sparsity;
  require(!pattern || pattern->rows == rows, "jac_sparsity must have a row for each residual");
  moved_ = x_ = x;
  residuals_ = &residuals;
  weights_ = &weights;
  epsilon_ = function_.epsilon();
  least_noise_ = epsilon_ * hidden;
  estimate_rounding();

  values_ = Buffer<double>(pattern ? pattern->entries() : rows * columns);
  accuracy_.resize(columns);
  engine_.for_coordinates(nullptr, central(), reserve, [&](Column k) {
    differentiate(colouring_ ? std::span(colouring_->groups[k]) : std::span<const Column>(&k, 1));
  });
  calibrated_ = true;
  Jacobian jacobian{{.rows = rows, .columns = columns, .owner = values_.vector()}, accuracy_};
  if (pattern) jacobian.sparse = {*pattern, values_.data()};
  if (!pattern) jacobian.dense = values_.data();
  return jacobian;
}

// Residuals are differences of terms about as large as each parameter's own contribution. That
// leaves out any large offset, such as a timestamp's, which is usually subtracted exactly.
void JacobianDifferences::estimate_rounding() {
  const VectorXd sizes = VectorXd::NullaryExpr(
      x_.size(), [&](Index j) { return std::min(std::abs(x_[j]), length(j)); });
  if (!colouring_) {
    roundings_.setConstant(
        x_.size(), epsilon_ * (norm(0, *residuals_) + safe_norm(norms_.cwiseProduct(sizes))));
    return;
  }
  const CsrPattern& pattern = *function_.sparsity;
  VectorXd terms = residuals_->cwiseAbs();
  for (Index i = 0; calibrated_ && i < pattern.rows; ++i) {
    for (Index k = pattern.starts[i]; k < pattern.starts[i + 1]; ++k) {
      if (std::isfinite(values_[k])) terms[i] += std::abs(values_[k]) * sizes[pattern.indices[k]];
    }
  }
  roundings_ = VectorXd::NullaryExpr(x_.size(), [&](Index j) {
    return epsilon_ * norm(j, on_rows(*colouring_, j, terms.data()));
  });
}

void JacobianDifferences::differentiate(std::span<const Column> group) {
  if (searches_.size() < group.size()) searches_.resize(group.size());
  open_.clear();
  for (const Column j : group) {
    const Index rows = colouring_ ? std::ssize(colouring_->rows(j)) : residuals_->size();
    if (function_.least(j) == function_.most(j) || rows == 0) {
      write(j, VectorXd::Zero(rows), 1);
      accuracy_[j] = 0;
      continue;
    }
    Search& column = *open_.emplace_back(&searches_[open_.size()]);
    column.j = j, column.rounding = roundings_[j];
    column.step = column.first_step = std::cbrt(epsilon_) * length(j);
    const double forward =
        std::max(std::sqrt(epsilon_) * length(j), 2 * epsilon_ * std::abs(x_[j]));
    column.up.step = inward(x_[j], forward, function_.least(j), function_.most(j));
  }
  if (!central()) {
    shift(&Search::up);
    std::erase_if(open_, [&](const Search* column) { return keep_forward(*column); });
  }

  take_central_differences();
  for (Search* const column : open_) {
    column->first_error = column->last.error;
    std::swap(column->best, column->last);
    column->last.error = column->first_error;
    column->factor = column->best.second <= 10 * column->rounding ? 16 : 1.0 / 16;
    column->trials = 0, column->reversed = false;
    column->below_rounding = below_rounding(*column, column->best);
  }
  for (std::vector<double> errors; !open_.empty(); errors.clear()) {
    std::erase_if(open_, [&](Search* column) {
      return !propose_step(*column) && (keep_central(*column), true);
    });
    for (const Search* const column : open_) errors.push_back(column->last.error);
    take_central_differences();
    for (std::size_t k = 0; k < open_.size(); ++k) judge_step(*open_[k], errors[k]);
  }
}

// One call, with each open column's parameter moved.
void JacobianDifferences::shift(Shift Search::* which) {
  if (open_.empty()) return;
  for (Search* const column : open_) {
    const Index j = column->j;
    moved_[j] = function_.nearest(j, x_[j] + (column->*which).step);
    (column->*which).run = moved_[j] - x_[j];
  }
  ++budget_.values;
  const Numbers there = function_.evaluate(numbers(moved_));
  for (Search* const column : open_) {
    const Index j = column->j;
    moved_[j] = x_[j];
    if (!colouring_) (column->*which).rise = as_eigen(there) - *residuals_;
    if (colouring_)
      (column->*which).rise =
          on_rows(*colouring_, j, there.data()) - on_rows(*colouring_, j, residuals_->data());
  }
}

void JacobianDifferences::write(Index j, const VectorXd& values, double factor) {
  if (!colouring_) VectorXd::MapType(&values_[j * values.size()], values.size()) = values * factor;
  for (Index k = 0; colouring_ && k < values.size(); ++k)
    values_[colouring_->by_column.row(j)[k]] = values[k] * factor;
}

// Returns false if the response is too close to rounding.
bool JacobianDifferences::keep_forward(const Search& column) {
  const Index j = column.j;
  const double fraction = std::sqrt(epsilon_), response = norm(j, column.up.rise);
  write(j, column.up.rise, 1 / column.up.run);
  norms_[j] = std::isfinite(response) ? response / std::abs(column.up.run) : 0;
  accuracy_[j] = std::fmin(column.rounding / response + fraction, 1);
  return (std::isfinite(response) && accuracy_[j] < std::sqrt(fraction)) || !engine_.affords(2);
}

void JacobianDifferences::keep_central(const Search& column) {
  const Index j = column.j;
  const CentralDifference& best = column.best;
  const double fraction = std::cbrt(epsilon_), ratio = best.second / best.response;
  if (best.step != column.first_step && best.error < 0.03)
    lengths_[j] = {best.step / fraction, x_[j]};
  write(j, best.slope, 1);
  accuracy_[j] = std::isfinite(best.second)
                     ? std::fmin(best.noise / best.response + ratio * ratio, 1)
                     : fraction;
  norms_[j] = std::isfinite(best.response) ? best.response / (2 * best.step) : 0;
}

void JacobianDifferences::take_central_differences() {
  for (Search* const column : open_) {
    const double x = x_[column->j], step = column->step;
    const double lower = function_.least(column->j), upper = function_.most(column->j);
    const bool fits = x - step >= lower && x + step <= upper;
    column->down.step = fits ? -step : inward(x, 2 * step, lower, upper);
    column->up.step = fits ? step : column->down.step / 2;
  }
  shift(&Search::up);
  shift(&Search::down);
  for (Search* const column : open_) column->last = central_difference(*column);
}

auto JacobianDifferences::central_difference(Search& column) const -> CentralDifference {
  auto& [_, ahead, up] = column.up;
  auto& [wanted, behind, down] = column.down;
  // By a bound, a parabola through two points on one side stands in for the other.
  if (wanted * column.up.step > 0) {
    if (ahead == 0 || ahead == behind) up = down, ahead = behind;
    const double bend = ahead == behind ? 0 : 2 * ahead * ahead / (behind - ahead);
    down = bend * (down / behind - up / ahead) - up, behind = -ahead;
  }
  const double step = column.step;
  const double response = norm(column.j, up - down),
               second = norm(column.j, up + down * (-ahead / behind));
  if (!std::isfinite(response)) {  // at the edge of the domain, only one side exists
    return {step, up.allFinite() ? up / ahead : down / behind, kInfinity, kInfinity, 0, kInfinity};
  }
  const double size = std::min(std::abs(x_[column.j]), step / std::cbrt(epsilon_));
  const double expected = std::max(column.rounding, epsilon_ * response / (2 * step) * size);
  const double noise = second > 0 ? std::max(std::min(expected, second), least_noise_) : expected;
  const double error =
      response > 0 ? std::max(second, noise / std::cbrt(epsilon_)) / response : kInfinity;
  return {step, (up - down) * (1 / (ahead - behind)), response, second, noise, error};
}

// A small linear term needs a step of the others' size to show its digits.
bool JacobianDifferences::below_rounding(const Search& column,
                                         const CentralDifference& last) const {
  return sharp_ && column.factor > 1 && last.second <= column.rounding &&
         last.response > 100 * column.rounding &&
         column.factor * last.response * epsilon_ < column.rounding;
}

// Returns false once the search is over.
bool JacobianDifferences::propose_step(Search& column) const {
  const double good = sharp_ ? 0 : std::min(50 * std::cbrt(epsilon_), 0.03),
               size = std::abs(x_[column.j]);
  if (column.trials++ < kStepTrials && column.best.error > good) {
    const double step = column.step *= column.factor,
                 width = function_.most(column.j) - function_.least(column.j);
    const bool too_short = column.factor < 1 && step < 4 * epsilon_ * size;
    const bool too_long =
        column.factor > 1 &&
        (step > width / 4 || (step > std::max(size, 1.0) / 2 && !column.below_rounding));
    if (!too_short && !too_long && engine_.affords(2)) return true;
  }
  if (column.reversed || (column.best.step != column.first_step && column.best.error <= 0.3))
    return false;
  column.reversed = true, column.trials = 0;
  column.factor = 1 / column.factor, column.step = column.first_step,
  column.last.error = column.first_error;
  column.below_rounding = below_rounding(column, column.best);
  return propose_step(column);
}

void JacobianDifferences::judge_step(Search& column, double error_before) const {
  const CentralDifference& last = column.last;
  const bool exhausted = column.factor < 1 ? last.response + last.second <= column.rounding
                                           : !std::isfinite(last.response);
  column.below_rounding = below_rounding(column, last);
  if (last.error < column.best.error) column.best = last;
  if (exhausted ||
      (last.error >= error_before && column.best.error < 0.3 && !column.below_rounding))
    column.trials = kStepTrials;
}

}  // namespace conjgrad
