// The R of a Jacobian's QR factorisation. Q is never formed.
#pragma once

#include <Eigen/QR>
#include <atomic>
#include <bit>
#include <thread>

#include "driver/executor.hpp"
#include "residuals/jacobian.hpp"

namespace conjgrad {

// Replaces the matrix by its R.
inline void triangularize(MatrixXd& matrix) {
  const Eigen::HouseholderQR<Eigen::Ref<MatrixXd>> in_place(matrix);
  matrix = MatrixXd(
      matrix.topRows(std::min(matrix.rows(), matrix.cols())).triangularView<Eigen::Upper>());
}

// The R of [diag(weights) J diag(factors), b], from blocks of rows that stay in cache.
inline MatrixXd compress(const Jacobian& given, const VectorXd& weights, const VectorXd& factors,
                         const VectorXd& b, int threads, Budget& budget) {
  const Jacobian jacobian = given.with_entries();
  const Index rows = b.size(), width = factors.size() + 1;
  // A wide block is cut to some 6e9 operations, so that the time limit and interrupts get through.
  const Index block =
      std::clamp<Index>(3e9 / width / width, 2 * width, std::max(8 * width, 32'768 / width));
  const Index parts = std::bit_floor<std::size_t>(
      std::clamp<Index>(rows / std::min(block, 4 * width + 4096), 1, width > 500 ? 4 : 16));
  const auto caller = std::this_thread::get_id();
  std::atomic<bool> abandoned = false;
  std::vector<MatrixXd> triangles(parts, MatrixXd(0, width));
  Executor{threads}.each(parts, [&](Index part) {
    MatrixXd& triangle = triangles[part];
    for (Index first = rows * part / parts, end = rows * (part + 1) / parts;
         first < end && !abandoned; first += block) {
      if (first > 0) budget.check_time();
      if (std::this_thread::get_id() == caller) try {
          budget.poll();
        } catch (...) {
          abandoned = true;
          throw;
        }
      const Index top = triangle.rows(), count = std::min(block, end - first);
      triangle.conservativeResize(top + count, width);
      jacobian.write_rows(&triangle(top, 0), triangle.rows(), first, count, weights, factors);
      std::copy_n(&b[first], count, &triangle(top, width - 1));
      triangularize(triangle);
    }
  });
  if (parts == 1) return triangles[0];
  MatrixXd stack(parts * width, width);
  for (Index part = 0; part < parts; ++part) {
    stack.middleRows(part * width, width) = triangles[part];
  }
  triangularize(stack);
  return stack;
}

// R⁻¹v and R⁻ᵀv, for the R in the top left corner of `upper`.
inline VectorXd solve_upper(const MatrixXd& upper, VectorXd v) {
  upper.topLeftCorner(v.size(), v.size()).triangularView<Eigen::Upper>().solveInPlace(v);
  return v;
}

inline VectorXd solve_transposed(const MatrixXd& upper, VectorXd v) {
  upper.topLeftCorner(v.size(), v.size())
      .transpose()
      .triangularView<Eigen::Lower>()
      .solveInPlace(v);
  return v;
}

// With each column measured in units of its own error, a pivot below this is all error.
inline constexpr double kLeastPivot = 4;
// In those units, whether a square triangle is so far from singular that it needs no pivoting.
// The least singular value is estimated by one inverse iteration. The diagonal can be far above it.
inline bool has_full_rank(const MatrixXd& upper) {
  const VectorXd once = solve_transposed(upper, random_signs(upper.rows(), 0));
  return once.norm() / solve_upper(upper, once).norm() > 1e2 &&
         upper.diagonal().cwiseAbs().minCoeff() > 1e2;
}

}  // namespace conjgrad
