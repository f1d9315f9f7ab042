// The Hessian at a point, as a caller gives it or as differences find it.
#pragma once

#include <variant>

#include "matrix/operator.hpp"
#include "matrix/sparse.hpp"
#include "problem/iterate.hpp"

namespace conjgrad {

// Symmetric. A sparse one has sorted rows that each hold their diagonal.
using Hessian = std::variant<Csr<double>, DenseView<double>, VectorFunction>;

// The result must stay valid until the next call.
using HessianFunction = std::function<Hessian(const Vector& x)>;

// The offsets j - i of the entries of a Hessian that is banded or a stencil, in rising order; or
// none. It takes up to kStencilEvaluations, at a point that has been evaluated on the host.
inline constexpr int kStencilEvaluations = 5;
std::vector<Index> find_stencil(Iterate& here);

Sparse<double> stencil_pattern(std::span<const Index> offsets, Index size);

}  // namespace conjgrad
