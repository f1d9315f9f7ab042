// Layouts that a real sparse matrix can be converted to, and the choice among them.
//
// Each `plan_` function looks at the matrix cheaply, and says what a product would cost.
#pragma once

#include <functional>

#include "matrix/layout.hpp"

namespace conjgrad {

template <class T>
struct Plan {
  // As Layout::cost; infinite if it does not suit.
  double cost = kInfinity;
  std::function<std::unique_ptr<Layout<T>>(int threads)> build = {};
};

// For a layout that stores one triangle within each part, and both between them: as many parts as
// leave about a tenth of the entries between.
struct Sharing {
  // `distance` is the mean distance of an entry from the diagonal, over the size.
  Sharing(Index entries, double distance)
      : parts(
            std::min(Parts::count_for(entries), 2 * Index(std::clamp(0.05 / distance, 1.0, 32.0)))),
        between(std::min(1.0, distance * (parts - 1))) {}

  Index parts;
  double between;  // the likely share of the entries
};

// The diagonals of the upper triangle, with no indices at all. For stencils; symmetric only.
template <class T>
Plan<T> plan_diagonals(const Csr<T>& matrix, double cost_to_beat, int threads);

// Small dense blocks of one triangle. For several unknowns at each node; symmetric only.
template <class T, int Side>
Plan<T> plan_blocks(const Csr<T>& matrix);

// Sliced ELLPACK: rows of like length side by side, with 16-bit offsets. For any pattern.
template <class T>
Plan<T> plan_slices(const Csr<T>& matrix, int threads);

// The same for one triangle. Symmetric only. The caller keeps `diagonal` alive.
template <class T>
Plan<T> plan_mirrored_slices(const Csr<T>& matrix, const double* diagonal, int threads);

struct PlanOptions {
  bool symmetric;                    // whether one triangle may stand for both
  const double* diagonal = nullptr;  // for mirrored slices
  double cost_to_beat = std::numeric_limits<double>::max();
  std::string_view name = {};  // the only layout to consider
};

// The cheapest of them. It has no `build` if none beats the cost.
template <class T>
Plan<T> best_plan(const Csr<T>& matrix, const PlanOptions& options, int threads);

}  // namespace conjgrad
