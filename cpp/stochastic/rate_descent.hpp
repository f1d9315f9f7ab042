// Descent with a learning rate, on the whole objective: gradient descent, and Adam.
#pragma once

#include "minimize/descent.hpp"
#include "stochastic/updates.hpp"

namespace conjgrad {

class RateDescent final : public Descent {
 public:
  RateDescent(Iterate& here, DescentOptions options, RateOptions rate_options);

  bool step() override;
  void serialize(Archive& archive) override;

 private:
  bool restart() override;
  Workspace workspace() override;
  Vector precondition(const Vector& v) const;
  bool first_rate();
  bool overshot(const Sample& trial);
  void adapt_rate(double move, double slopes);

  RateOptions rate_options_;
  Updates updates_;
  Vector change_;
  double rate_;
  double growth_ = 1;  // of the automatic rate, in the last step
  double first_gradient_norm_ = kNaN;
  Index steps_ = 0;
};

}  // namespace conjgrad
