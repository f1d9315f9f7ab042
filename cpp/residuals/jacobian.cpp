#include "residuals/jacobian.hpp"

#include <random>

#include "base/memory.hpp"

namespace conjgrad {
namespace {

template <class Visit>
void for_entries(const Jacobian& jacobian, const Visit& visit) {
  const JacobianView& view = jacobian.view;
  for (Index row = 0; row < jacobian.rows; ++row) {
    for (Index k = view.starts[row]; k < view.starts[row + 1]; ++k) {
      visit(row, view.columns[k], view.values[k]);
    }
  }
}

VectorXd apply(const JacobianView::Product& product, const VectorXd& in, Index size) {
  VectorXd out(size);
  product(numbers(in), {out.data(), static_cast<std::size_t>(size)});
  return out;
}

}  // namespace

Jacobian Jacobian::densified() const {
  if (dense()) return {{.values = view.values}, rows, columns, accuracy};
  const Buffer<double> values(rows * columns);
  Eigen::Map<MatrixXd> entries(values.data(), rows, columns);
  if (sparse()) {
    entries.setZero();
    for_entries(*this, [&](Index i, Index j, double entry) { entries(i, j) = entry; });
  } else {
    for (Index j = 0; j < columns; ++j) entries.col(j) = times(VectorXd::Unit(columns, j));
  }
  return {{values.vector(), values.data()}, rows, columns, accuracy};
}

VectorXd Jacobian::times(const VectorXd& v) const {
  if (dense()) return matrix() * v;
  if (!sparse()) return apply(view.times, v, rows);
  VectorXd out = VectorXd::Zero(rows);
  for_entries(*this, [&](Index i, Index j, double entry) { out[i] += entry * v[j]; });
  return out;
}

VectorXd Jacobian::transposed_times(const VectorXd& u) const {
  if (dense()) return matrix().transpose() * u;
  if (!sparse()) return apply(view.transposed_times, u, columns);
  VectorXd out = VectorXd::Zero(columns);
  for_entries(*this, [&](Index i, Index j, double entry) { out[j] += entry * u[i]; });
  return out;
}

VectorXd Jacobian::column_norms(const VectorXd& weights) const {
  VectorXd out = VectorXd::Zero(columns);
  if (dense()) {
    for (Index j = 0; j < columns; ++j) out[j] = safe_norm(matrix().col(j).cwiseProduct(weights));
    return out;
  }
  if (sparse()) {
    for_entries(*this, [&](Index i, Index j, double entry) {
      out[j] += weights[i] * entry * (weights[i] * entry);
    });
    return out.cwiseSqrt();
  }
  // A column's product with random signs has its norm as root mean square.
  constexpr int probes = 16;
  for (int probe = 0; probe < probes; ++probe) {
    out += transposed_times(random_signs(rows, probe).cwiseProduct(weights)).cwiseAbs2();
  }
  return (out / probes).cwiseSqrt();
}

// Their sizes vary a little, so that no two cancel exactly.
VectorXd random_signs(Index size, int seed) {
  std::minstd_rand random(12345 + 7919 * seed);
  return VectorXd::NullaryExpr(size, [&] {
    const double uniform = random() * 0x1p-31 - 0.5;
    return std::copysign(0.75, uniform) + uniform;
  });
}

}  // namespace conjgrad
