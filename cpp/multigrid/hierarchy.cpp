#include "multigrid/hierarchy.hpp"

#include <numbers>

#include "matrix/lanczos.hpp"
#include "matrix/layouts/plans.hpp"
#include "vector/sweep.hpp"

namespace conjgrad {
namespace {

// The smoother's polynomial damps the eigenvalues from this share of the largest up.
constexpr int kDegree = 2;
constexpr double kSmoothed = 0.15;
constexpr double kProlongatorWeight = 1.5;  // over the largest eigenvalue
constexpr Index kMostDirect = 2000;         // rows

void for_rows(Index rows, int threads, const auto& body) {
  Sweep(rows, threads, Workers::awake, nullptr).apply([&](Index begin, Index end) {
#pragma omp simd
    for (Index i = begin; i < end; ++i) body(i);
  });
}

// Returns Gershgorin's bound on the eigenvalues.
double round_matrix(Grid& grid, int threads) {
  const auto& [A, scale, sign] = grid.exact;
  Sparse<float>& out = grid.rounded;
  static_cast<CsrPattern&>(out) = A;
  out.values = (out.own_values = Buffer<float>(A.entries())).data();
  const Parts parts = parts_of(A);
  std::vector<float> bounds(parts.count());
  parts.each(threads, [&](Index part, Index begin, Index end) {
    float bound = 1;
    for (Index i = begin; i < end; ++i) {
      float sum = 0;
      for (Index k = A.starts[i]; k < A.starts[i + 1]; ++k) {
        const float entry = sign * scale[i] * A.values[k] * scale[A.indices[k]];
        // Subnormal numbers are slow.
        sum += std::abs(out.own_values[k] = std::abs(entry) < 1e-20f ? 0 : entry);
      }
      bound = std::max(bound, sum);
    }
    bounds[part] = bound;
  });
  return std::ranges::max(bounds);
}

// By some steps of CG from a random right-hand side, with a margin.
double largest_eigenvalue(Layout<float>& A, Index rows, const Vector& r, const Vector& d,
                          const Vector& product, int threads) {
  const auto space = host_space(rows, threads, Workers::awake, nullptr, true);
  space->randomize(r, 0);
  space->copy(d, r);
  Lanczos spectrum;
  double square = space->dot(r, r), beta = 0;
  for (int step = 0; step < 8 && square > 1e-10; ++step) {
    const double curvature = A.multiply(entries<float>(product), entries<float>(d), threads);
    if (!(curvature > 0)) break;
    spectrum.add(curvature / square, beta);
    const double next = space->update_residual(r, square / curvature, product, nullptr).plain;
    beta = next / std::exchange(square, next);
    space->place(d, r, beta, d);
  }
  return 1.08 * spectrum.extremes().second;
}

// The reciprocals of the roots of Chebyshev's polynomial.
std::vector<float> chebyshev_weights(double low, double high, int degree) {
  std::vector<float> weights;
  for (int k = 0; k < degree; ++k) {
    const double root = std::cos(std::numbers::pi * (k + 0.5) / degree);
    weights.push_back(2 / (high + low + (high - low) * root));
  }
  return weights;
}

// P = P diag(scale), with a column for each mode.
void scale_columns(Sparse<float>& P, const double* scale, const Executor& executor) {
  const int modes = std::exchange(P.width, 1);
  const Buffer<Column> indices = modes == 1 ? P.own_indices : Buffer<Column>(P.entries() * modes);
  executor.ranges(P.entries(), 32'768, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      for (int c = 0; c < modes; ++c)
        P.own_values[k * modes + c] *= scale[indices[k * modes + c] = P.indices[k] * modes + c];
    }
  });
  for (Index i = 0; modes > 1 && i <= P.rows; ++i) P.own_starts[i] *= modes;
  P.indices = (P.own_indices = indices).data();
  P.columns *= modes;
}

}  // namespace

Hierarchy::Hierarchy(Grid first, double shift, const Executor& executor, Transfer* transfer)
    : shift_(shift) {
  const int threads = executor.threads;
  const Index most_direct = std::clamp<Index>(first.rows() / 32, 200, kMostDirect);
  for (std::optional<Grid> grid = std::move(first); grid; executor.poll()) {
    const Index rows = grid->rows();
    Level& level = levels_.emplace_back(rows);
    level.b = Buffer<float>(rows), level.x = Buffer<float>(rows);
    if (rows <= most_direct && !transfer) {
      coarsest_.emplace(*Supernodes::of(grid->exact.A, kInfinity, executor));
      if (!coarsest_->factor(grid->exact, {shift / 1000, -1e-3}, executor)) throw Breakdown{};
      reordered_ = Buffer<double>(rows);
      break;
    }
    level.work = Buffer<float>(rows);
    double radius = round_matrix(*grid, threads);
    level.A = best_plan<float>(grid->rounded, {.symmetric = true}, threads).build(threads);
    // The bound is sharp for a diagonally dominant matrix of few entries a row.
    if (radius > 2.05 || grid->rounded.entries() > 8 * rows) {
      radius =
          std::fmin(radius, largest_eigenvalue(*level.A, rows, level.b.vector(), level.x.vector(),
                                               level.work.vector(), threads));
    }
    if (!std::isfinite(radius)) throw Breakdown{};
    level.weights = chebyshev_weights(kSmoothed * radius, radius, kDegree);
    if (transfer) {
      const Aggregates aggregates = aggregate(*grid, executor);
      const double weight = kProlongatorWeight / radius;
      *transfer = {smoothed_prolongator(*grid, aggregates, 0, executor),
                   smoothed_prolongator(*grid, aggregates, weight, executor), weight};
      break;
    }
    grid = coarsen(*std::move(grid), radius, executor);
  }
}

// Each array is freed once it has been read for the last time, since the peak of memory is here.
std::optional<Grid> Hierarchy::coarsen(Grid grid, double radius, const Executor& executor) {
  const int modes = grid.modes, threads = executor.threads;
  Prolongator made;
  Sparse<float> R;
  std::optional<Sparse<double>> coarse;
  {
    Aggregates aggregates = aggregate(grid, executor);
    if (aggregates.count == 0 || aggregates.count > 0.9 * grid.nodes()) return std::nullopt;
    // On an expander a smoothed P fills the coarse matrix. A plain one never does.
    double most = 2.0 * grid.rounded.entries() * modes / grid.unknowns + 1e5;
    for (double weight = kProlongatorWeight / radius; !coarse; weight = 0, most = kInfinity) {
      made = smoothed_prolongator(grid, aggregates, weight, executor);
      grid.rounded.own_values = {}, aggregates.threshold = {};
      R = transpose<float>(made.P, modes, executor);
      coarse = galerkin_product(R, grid.exact, made.P, shift_, most, executor);
      if (!coarse) round_matrix(grid, threads);
    }
  }
  grid = {{*coarse, Buffer<double>(coarse->rows)}, {}, modes, modes, made.near_null};

  double* const scale = grid.exact.scale.data();
  for (Index i = 0; i < coarse->rows; ++i) {
    const Column* const row = coarse->indices + coarse->starts[i];
    const Index k =
        std::lower_bound(row, coarse->indices + coarse->starts[i + 1], i) - coarse->indices;
    if (!(coarse->values[k] > -1e-4)) throw Breakdown{};
    scale[i] = 1 / std::sqrt(coarse->own_values[k] = std::max(coarse->values[k], shift_));
    for (int c = 0; c < modes; ++c) grid.near_null[i * modes + c] /= scale[i];
  }
  scale_columns(made.P, scale, executor);
  if (modes > 1) R = transpose<float>(made.P, 1, executor);
  executor.ranges(modes == 1 ? R.rows : 0, 4096, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      for (Index k = R.starts[i]; k < R.starts[i + 1]; ++k) R.own_values[k] *= scale[i];
    }
  });
  levels_.back().P = plan_slices<float>(std::exchange(made.P, {}), threads).build(threads);
  levels_.back().R = plan_slices<float>(R, threads).build(threads);
  return grid;
}

void Hierarchy::cycle(std::size_t depth, int threads) {
  const Level& level = levels_[depth];
  const float* const b = level.b.data();
  float *const x = level.x.data(), *const work = level.work.data();
  if (!level.A) {
    const std::vector<Column>& order = coarsest_->pattern.order;
    for (Index j = 0; j < level.rows; ++j) reordered_[j] = b[order[j]];
    coarsest_->solve(reordered_.data(), 1, threads);
    for (Index j = 0; j < level.rows; ++j) x[order[j]] = reordered_[j];
    return;
  }
  const auto smooth = [&](float weight) {
    level.A->multiply(work, x, threads);
    for_rows(level.rows, threads, [=](Index i) { x[i] += weight * (b[i] - work[i]); });
  };
  for_rows(level.rows, threads, [=, weight = level.weights[0]](Index i) { x[i] = weight * b[i]; });
  std::ranges::for_each(level.weights | std::views::drop(1), smooth);
  if (level.P) {
    const Level& coarse = levels_[depth + 1];
    level.A->multiply(work, x, threads);
    for_rows(level.rows, threads, [=](Index i) { work[i] = b[i] - work[i]; });
    level.R->multiply(coarse.b.data(), work, threads);
    cycle(depth + 1, threads);
    level.P->multiply(work, coarse.x.data(), threads);
    for_rows(level.rows, threads, [=](Index i) { x[i] += work[i]; });
  }
  std::ranges::for_each(level.weights, smooth);
}

double Hierarchy::cost() const {
  double bytes = coarsest_ ? 16.0 * coarsest_->pattern.entries : 0;
  for (const Level& level : levels_) {
    if (level.A) bytes += 2 * level.weights.size() * (level.A->cost() + 16.0 * level.rows);
    if (level.P) bytes += level.P->cost() + level.R->cost();
  }
  return bytes;
}

}  // namespace conjgrad
