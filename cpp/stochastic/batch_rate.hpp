// The automatic rate of a descent on batches.
#pragma once

#include "problem/iterate.hpp"
#include "stochastic/updates.hpp"

namespace conjgrad {

class BatchRate {
 public:
  static constexpr int kMostEvaluations = 4;  // in one step

  BatchRate(Iterate& here, Vector start, const RateOptions& options, Preconditioner preconditioner)
      : here_(here),
        start_(std::move(start)),
        spare_(here.space.allocate()),
        options_(options),
        preconditioner_(std::move(preconditioner)) {}

  // Called once a step, when `here` holds the batch's gradient and z its preconditioned form.
  double next(const Vector& z, double factor);

 private:
  double adapt_to_curvature(const Vector& z);
  double curvature_along(const Vector& z, double step);
  void adapt_to_distance();

  Iterate& here_;
  Vector start_, spare_;
  RateOptions options_;
  Preconditioner preconditioner_;
  Index steps_ = 0;
  double rate_ = 0;      // before it is annealed
  double steepest_ = 0;  // of the recent gradients
  double curvature_sum_ = 0;
  double typical_curvature_ = 0;
  double furthest_ = 0;
  double rate_squares_ = 0;  // the sum of the squared rates
};

}  // namespace conjgrad
