// Vectors of float or double in this process's memory.
#pragma once

#include <limits>

#include "vector/space.hpp"
#include "vector/sweep.hpp"

namespace conjgrad {

// The most vectors that one operation takes in a list, such as Past::directions.
inline constexpr int kMaxMemory = 256;

template <class T>
T* entries(const Vector& vector) {
  return static_cast<T*>(vector.get());
}

template <class T>
class HostSpace final : public Space {
 public:
  // With a team, `size` is that of this process's slice, and every reduction is over all slices.
  HostSpace(Index size, int threads, Workers workers = Workers::asleep,
            Communicator* comm = nullptr)
      : size_(size), comm_(comm), sweep_(size, threads, workers, comm) {}

  Index size() const override { return comm_ ? comm_->whole_size : size_; }
  Index local_size() const { return size_; }
  double epsilon() const override { return std::numeric_limits<T>::epsilon(); }

  Vector allocate() override;
  void fill(const Vector& out, double value) override;
  void axis(const Vector& out, Index index) override;
  void copy(const Vector& out, const Vector& in) override;
  double dot(const Vector& a, const Vector& b) override;
  double norm_inf(const Vector& v) override;
  void place(const Vector& out, const Vector& x, double step, const Vector& direction,
             const Box* box = nullptr) override;
  void project(const Vector& out, const Vector& gradient, const Vector& x, const Box& box) override;
  ProjectedStats project_direction(const Projection& project_direction) override;
  DirectionStats combine(const Vector& out, std::span<const Term> terms,
                         const Vector& gradient) override;
  StepProducts advance(const Move& move) override;
  double rescale(const Rescale& rescale) override;
  DirectionStats adam_update(const AdamUpdate& adam_update) override;
  void update_direction(const DirectionUpdate& job) override;
  Squares update_residual(const Vector& residual, double step, const Vector& product,
                          const Vector& diagonal) override;
  void perturb(const Vector& out, const Vector& x, double at_zero) override;
  double coordinate_steps(const Vector& direction, double step, const Vector& gradient,
                          const Vector& moved_gradient, double limit) override;

 private:
  Index size_;
  Communicator* comm_;
  Sweep sweep_;
};

extern template class HostSpace<float>;
extern template class HostSpace<double>;

}  // namespace conjgrad
