// A checked matrix, with all that solves have built for it: a faster layout, and preconditioners.
//
// Each is built once the work that it would save exceeds the work of building it. Work is reckoned
// from counts, never from the clock, so the same calls always make the same choices.
#pragma once

#include <memory>
#include <string_view>

#include "matrix/csr.hpp"
#include "matrix/operator.hpp"

namespace conjgrad {

enum class PreconditionerKind { none, jacobi, cholesky, automatic };

class StoredMatrix : public LinearSystem {
 public:
  // The caller keeps the arrays alive. If `survey` finds fault with them, nothing else may be
  // called.
  template <class S>
  static std::unique_ptr<StoredMatrix> sparse(const Csr<S>& matrix, Index stored, int threads);
  template <class S>
  static std::unique_ptr<StoredMatrix> dense(const S* values, Index size, int threads);

  const Survey& survey() const { return survey_; }
  // A row whose diagonal entry rules out a positive semidefinite matrix, or -1.
  Index bad_diagonal() const { return bad_diagonal_; }
  double magnitude() const final { return magnitude_; }
  bool plainly_indefinite() const final { return bad_diagonal_ >= 0; }

  virtual std::string_view layout() const = 0;
  // Converts now, to the named layout, or to the best if no name is given. False if it does not
  // suit.
  virtual bool convert(std::string_view /*name*/ = {}) { return false; }

  int threads = 1;
  std::function<void()> interrupt = [] {};  // called during long set-up; may throw
  PreconditionerKind wanted = PreconditionerKind::none;
  // What `wanted` comes to at present.
  virtual PreconditionerKind preconditioner() const = 0;

 protected:
  Survey survey_;
  Index bad_diagonal_ = -1;
  double magnitude_ = 0;
};

}  // namespace conjgrad
