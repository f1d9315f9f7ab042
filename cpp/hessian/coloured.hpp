// A sparse Hessian, by differences of the gradient along groups of variables.
#pragma once

#include "hessian/hessian.hpp"

namespace conjgrad {

class ColouredHessian {
 public:
  // The pattern is that of a Hessian. The caller keeps it alive.
  explicit ColouredHessian(const CsrPattern& pattern);

  Index evaluations() const { return groups_.size(); }

  // At an evaluated point. Entries that cannot be measured are 0.
  Csr<double> at(Iterate& here, const Executor& executor);

 private:
  const CsrPattern pattern_;
  std::vector<std::vector<Column>> groups_;
  // A long row would keep all of its variables apart. So a hub moves alone, and its row is taken
  // from its column.
  std::vector<bool> hub_;
  Sparse<double> taken_;
};

}  // namespace conjgrad
