// Box bounds, a pack at a time.
#pragma once

#include "vector/host_space.hpp"
#include "vector/pack.hpp"

namespace conjgrad {

// One pack of each bound.
struct BoundPacks {
  Pack lower, upper;

  Pack clip(Pack x) const { return x < lower ? lower : x > upper ? upper : x; }
  // Whether x is at a bound, and a move along `toward` would leave the box.
  PackBits stop(Pack x, Pack toward) const {
    return ((x <= lower) & (toward < 0)) | ((x >= upper) & (toward > 0));
  }
};

template <class T>
class HostBox {
 public:
  explicit HostBox(const Box& box)
      : lowers_(entries<T>(box.lower.entries)),
        uppers_(entries<T>(box.upper.entries)),
        lower_(box.lower.uniform),
        upper_(box.upper.uniform) {}

  BoundPacks operator()(auto at) const {
    return {lowers_ ? at(lowers_) : broadcast(lower_), uppers_ ? at(uppers_) : broadcast(upper_)};
  }

 private:
  const T *lowers_, *uppers_;
  double lower_, upper_;
};

// What a kernel has in place of a box, at no cost.
struct NoBox {
  struct Open {
    static Pack clip(Pack x) { return x; }
  };
  Open operator()(auto) const { return {}; }
};

template <class T, class Kernel>
void with_box(const Box* box, const Kernel& kernel) {
  box ? kernel(HostBox<T>(*box)) : kernel(NoBox{});
}

// Reads d, x, g and the bounds; writes d.
template <class T>
[[gnu::flatten]] void project_block(const Projection& job, Index begin, Index end, double* out) {
  T* const direction = entries<T>(job.direction);
  const T *const point = entries<T>(job.x), *const gradient = entries<T>(job.gradient);
  const HostBox<T> box(*job.box);
  // Aimed a little past the bound, so that rounding never leaves a variable just short of it.
  const double beyond = 1 + 4 * std::numeric_limits<T>::epsilon(), per_step = 1 / job.step;
  const bool cut = job.cut;
  Pack d_norm{}, tightness{}, slope{}, square{}, cut_slope{};
  for_packs(begin, end, [&](auto at) {
    const Pack x = at(point), g = at(gradient), given = at(direction);
    const BoundPacks limits = box(at);
    const Pack free = (limits.stop(x, -g) | limits.stop(x, given)) ? Pack{} : given;
    const Pack gap = beyond * ((free > 0 ? limits.upper : limits.lower) - x);
    const Pack shortened = abs(free) > abs(per_step * gap) ? per_step * gap : free;
    const Pack d = cut ? shortened : free;
    d_norm = max(d_norm, abs(d));
    tightness = max(tightness, d != 0 ? d / gap : Pack{});
    slope += d * g;
    square += d * d;
    cut_slope += shortened * g;
    at.store(direction, d);
  });
  for (const Pack largest : {d_norm, tightness}) *out++ = lane_max(largest);
  for (const Pack sum : {slope, square, cut_slope}) *out++ = lane_sum(sum);
}

}  // namespace conjgrad
