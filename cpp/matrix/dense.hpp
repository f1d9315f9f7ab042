// A dense matrix in row-major order. Products read only its lower triangle.
#pragma once

#include "matrix/layout.hpp"
#include "matrix/survey.hpp"

namespace conjgrad {

template <class S>
class Dense final : public Layout<S> {
 public:
  // The caller keeps `values` alive.
  Dense(const S* values, Index size);

  Survey survey(int threads) const;
  double multiply(S* y, const S* x, int threads) override;
  std::string_view name() const override { return "dense"; }
  double cost() const override { return sizeof(S) * 0.5 * size_ * size_; }

  // r = scale * (b - Ax) with both triangles, in double precision until it is stored.
  void residual(S* r, const S* b, const S* x, double scale, int threads);
  // Has `multiply` read both triangles too, for a matrix whose triangles differ.
  void use_both_triangles() { both_triangles_ = true; }

 private:
  // A complex row is a real one of twice the length, and its real and imaginary parts are two
  // channels of real arithmetic.
  static constexpr int kChannels = kComplex<S> ? 2 : 1;

  const Real<S>* row(Index i) const {
    return reinterpret_cast<const Real<S>*>(values_) + i * width_;
  }
  template <class T>
  void spread(T* channels, const S* x) const;
  template <int Rows>
  void add_triangle_rows(Index first, Real<S>* mirrored);
  template <int Rows>
  void add_whole_rows(Index first);
  template <class Take>
  void full_product(const S* x, int threads, const Take& take);

  const S* values_;
  Index size_;
  Index width_;               // of a row, in real numbers
  Parts parts_;               // of the triangle
  Buffer<double> x_;          // for each channel, the vector that a row is multiplied with
  Buffer<Wide<S>> own_;       // each row's sum up to the diagonal
  Buffer<Real<S>> narrow_x_;  // the same, in the precision that the triangle is multiplied in
  Buffer<Real<S>> mirrored_;  // for each part and channel, its sums for the rows above
  bool both_triangles_ = false;
};

}  // namespace conjgrad
