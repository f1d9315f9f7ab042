// How a method with a learning rate turns gradients into updates of x.
#pragma once

#include <optional>

#include "driver/checkpoint.hpp"

namespace conjgrad {

// Adam divides each entry by the root of its running mean square (Kingma and Ba, ICLR 2015).
struct AdamOptions {
  double beta2;  // of that mean, β₂
  double epsilon;
};

struct RateOptions {
  std::optional<double> rate = {};  // found automatically if not given
  double momentum = 0;              // Adam's β₁
  bool nesterov = false;
  double decay = 0;
  std::optional<AdamOptions> adam = {};

  Index horizon = 0;  // the steps over which an automatic rate falls, if they exceed this call's

  // What the rate is divided by after this many steps.
  double slowdown(Index steps) const { return 1 + decay * steps; }
};

// A gradient that has grown by this much has diverged.
inline constexpr double kDivergence = 1e8;

class Updates {
 public:
  Updates(Space& space, const RateOptions& options)
      : space_(space),
        options_(options),
        velocity_(space.allocate()),
        update_(options.nesterov || options.adam ? space.allocate() : velocity_),
        magnitude_(options.adam ? space.allocate() : nullptr) {
    reset();
  }

  const Vector& update() const { return update_; }

  Index steps() const { return steps_; }

  // z is the gradient, preconditioned if there is a preconditioner.
  DirectionStats next(const Vector& z, const Vector& gradient, double gradient_norm, double rate) {
    ++steps_;
    if (const auto& adam = options_.adam) {
      largest_ = std::max(largest_, gradient_norm);
      // Both means began at zero, and are still that much too small.
      const double mean_share = 1 - std::pow(options_.momentum, steps_);
      const double root_share = std::sqrt(1 - std::pow(adam->beta2, steps_));
      return space_.adam_update({update_, velocity_, magnitude_, gradient, options_.momentum,
                                 adam->beta2, rate * root_share / mean_share,
                                 adam->epsilon * root_share, unit_for(largest_)});
    }
    // velocity = momentum * velocity - rate * z. Nesterov's update applies that once more, which is
    // his method written for the points at which gradients are taken.
    const Term terms[] = {{options_.momentum, &velocity_}, {-rate, &z}};
    const DirectionStats stats = space_.combine(velocity_, terms, gradient);
    return options_.nesterov ? space_.combine(update_, terms, gradient) : stats;
  }

  void reset() {
    steps_ = 0;
    space_.fill(velocity_, 0);
    if (magnitude_) space_.fill(magnitude_, 0);
  }

  void serialize(Archive& archive) {
    archive.number("updates.steps", steps_);
    archive.vector("updates.velocity", velocity_);
    if (magnitude_) archive.vector("updates.magnitude", magnitude_);
  }

 private:
  Space& space_;
  RateOptions options_;
  Vector velocity_;   // or Adam's mean gradient
  Vector update_;     // with plain momentum, the velocity itself
  Vector magnitude_;  // Adam's root mean square
  Index steps_ = 0;
  double largest_ = 0;  // of the gradients' entries
};

}  // namespace conjgrad
