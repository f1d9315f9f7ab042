// Gradient descent with a learning rate and momentum.
#pragma once

#include "solvers/descent.hpp"

namespace conjgrad {

struct RateOptions {
  std::optional<double> rate = {};  // found automatically if not given
  double momentum = 0;
  bool nesterov = false;
  double decay = 0;  // step k uses rate / (1 + decay * k)
};

class RateDescent final : public Descent {
 public:
  RateDescent(Iterate& here, DescentOptions options, RateOptions rate_options);

  bool step() override;
  void exchange(Archive& archive) override;

 private:
  bool restart() override;
  Workspace workspace() override;
  Vector precondition(const Vector& v) const;
  bool first_rate();
  Heading next_update(const Vector& z, double rate);
  bool overshot(const Sample& trial);
  void adapt_rate(double move);

  RateOptions rate_options_;
  Vector velocity_;
  Vector update_;  // the velocity itself, unless Nesterov looks ahead
  Vector change_;
  double rate_;
  double growth_ = 1;  // of the automatic rate, in the last step
  double first_gradient_norm_ = kNaN;
  Index steps_ = 0;
};

}  // namespace conjgrad
