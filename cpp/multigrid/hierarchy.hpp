// A V-cycle of smoothed aggregation, with Chebyshev smoothing. It is built in double precision, and
// stored and applied in single.
#pragma once

#include "cholesky/factor.hpp"
#include "multigrid/coarsening.hpp"

namespace conjgrad {

// P = (I - weight Â) T
struct Transfer {
  Prolongator tentative, smoothed;
  double weight;
};

class Hierarchy {
 public:
  // Of grid.exact; it makes grid.rounded itself. Throws Breakdown. `shift` is added to each coarse
  // diagonal, and bounds what a null vector makes of rounding.
  // With a `transfer` to fill in, it stops at the first level, and a cycle only smooths.
  Hierarchy(Grid grid, double shift, const Executor& executor, Transfer* transfer = nullptr);

  // `cycle` reads the first and writes the second: output ≈ Â⁻¹ input.
  float* input() const { return levels_[0].b.data(); }
  const float* output() const { return levels_[0].x.data(); }
  void cycle(int threads) { cycle(0, threads); }
  // Of a cycle, as Layout::cost.
  double cost() const;

 private:
  struct Level {
    Index rows;
    std::unique_ptr<Layout<float>> A, P, R;  // the coarsest has no P
    std::vector<float> weights;              // of the smoothing steps, x += weight (b - Ax)
    Buffer<float> b, x, work;
  };

  std::optional<Grid> coarsen(Grid grid, double radius, const Executor& executor);
  void cycle(std::size_t depth, int threads);

  double shift_;
  std::vector<Level> levels_;
  std::optional<CholeskyFactor<double>> coarsest_;  // unless smoothing is enough there
  Buffer<double> reordered_;
};

}  // namespace conjgrad
