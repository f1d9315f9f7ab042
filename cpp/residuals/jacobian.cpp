#include "residuals/jacobian.hpp"

#include <random>

#include "vector/host_space.hpp"

namespace conjgrad {
namespace {

// Calls visit(row, column, entry) on these rows.
void for_entries(const Csr<double>& matrix, const auto& visit, Index first, Index end) {
  for (Index row = first; row < end; ++row) {
    for (Index k = matrix.starts[row]; k < matrix.starts[row + 1]; ++k) {
      visit(row, matrix.indices[k], matrix.values[k]);
    }
  }
}

VectorXd copy_of(const Product& product, Index size) {
  return Eigen::Map<const VectorXd>(entries<double>(product.result), size);
}

}  // namespace

double stable_norm(const VectorXd& v) { return v.stableNorm(); }

Jacobian Jacobian::with_entries() const {
  if (!products) return {{rows, columns, dense, sparse}, {}};
  const Buffer<double> values(rows * columns);
  VectorXd axis = VectorXd::Zero(columns);
  for (Index j = 0; j < columns; ++j) {
    axis[j] = 1;
    std::copy_n(times(axis).data(), rows, &values[j * rows]);
    axis[j] = 0;
  }
  return {{.rows = rows, .columns = columns, .dense = values.data(), .owner = values.vector()}, {}};
}

void Jacobian::write_rows(double* out, Index stride, Index first, Index count,
                          const VectorXd& weights, const VectorXd& factors) const {
  for (Index j = 0; j < columns; ++j) {
    const double factor = factors[j];
#pragma omp simd
    for (Index i = first; i < first + count; ++i) {
      out[j * stride + i - first] = dense ? weights[i] * dense[j * rows + i] * factor : 0;
    }
  }
  const auto write = [&](Index i, Index j, double entry) {
    out[j * stride + i - first] = weights[i] * entry * factors[j];
  };
  if (sparse) for_entries(*sparse, write, first, first + count);
}

VectorXd Jacobian::times(const VectorXd& v) const {
  if (dense) return matrix() * v;
  VectorXd out = VectorXd::Zero(rows);
  if (products) return copy_of(products->apply(borrow(v.data()), borrow(out.data())), rows);
  for (Index i = 0; i < rows; ++i) {
    double sum = 0;
    for (Index k = sparse->starts[i]; k < sparse->starts[i + 1]; ++k)
      sum += sparse->values[k] * v[sparse->indices[k]];
    out[i] = sum;
  }
  return out;
}

VectorXd Jacobian::transposed_times(const VectorXd& u) const {
  if (dense) return matrix().transpose() * u;
  VectorXd out = VectorXd::Zero(columns);
  if (products) return copy_of(products->adjoint(borrow(u.data()), borrow(out.data())), columns);
  for_entries(*sparse, [&](Index i, Index j, double entry) { out[j] += entry * u[i]; }, 0, rows);
  return out;
}

VectorXd Jacobian::column_norms(const VectorXd& weights) const {
  VectorXd out = VectorXd::Zero(columns);
  if (dense) {
    for (Index j = 0; j < columns; ++j) out[j] = safe_norm(matrix().col(j).cwiseProduct(weights));
    return out;
  }
  // Sums of squares, again with each column over its largest entry if they are out of range.
  constexpr int kProbes = 16;
  const auto for_terms = [&](const auto& visit) {
    if (sparse)
      return for_entries(
          *sparse, [&](Index i, Index j, double entry) { visit(j, weights[i] * entry); }, 0, rows);
    // A column's product with random signs has its norm as root mean square.
    for (int probe = 0; probe < kProbes; ++probe) {
      const VectorXd terms = transposed_times(random_signs(rows, probe).cwiseProduct(weights));
      for (Index j = 0; j < columns; ++j) visit(j, terms[j] / std::sqrt(kProbes));
    }
  };
  VectorXd largest = out;
  for_terms([&](Index j, double term) {
    out[j] += term * term, largest[j] = std::max(largest[j], std::abs(term));
  });
  const auto in_range = [](double size) { return size == 0 || (size > 1e-140 && size < 1e140); };
  if (std::ranges::all_of(largest, in_range)) return out.cwiseSqrt();
  out.setZero();
  for_terms([&](Index j, double term) {
    out[j] += term == 0 ? 0 : term / largest[j] * (term / largest[j]);
  });
  return out.cwiseSqrt().cwiseProduct(largest);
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
