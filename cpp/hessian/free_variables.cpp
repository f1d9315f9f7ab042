#include "hessian/free_variables.hpp"

#include "krylov/krylov_method.hpp"

namespace conjgrad {

Vector free_mask(Iterate& here) {
  const Vector mask = here.space.map_of(Elementwise::divide, here.gradient, here.whole_gradient);
  here.space.map(Elementwise::unless_nan, mask, mask, 1);
  return mask;
}

// It is M⁻¹(r - μ), for the μ on the held variables that makes the result 0 on them. CG finds μ,
// and wherever it stops, r·M⁻¹(r - μ) is positive. For a diagonal M, μ is 0 at once.
VectorFunction on_free_variables(Iterate& here, VectorFunction inverse) {
  return [&here, inverse, &space = here.space, z = here.space.allocate()](const Vector& given) {
    using enum Elementwise;
    const Vector free = free_mask(here), r = space.map_of(multiply, given, free);
    const Vector held = space.sum_of({{-1, &free}});
    space.map(add, held, held, 1);
    space.copy(z, inverse(r));
    const Vector excess = space.map_of(multiply, z, held);
    if (space.norm_inf(excess) > 0) {
      FunctionOperator block(
          [&](const Vector& v) { return space.map_of(multiply, inverse(v), held); });
      DiagonalPreconditioner identity;
      const auto cg =
          linear_cg({.space = space, .A = block, .M = identity, .b = excess, .rtol = 0.01});
      Budget steps({.iterations = 20});
      run(*cg, steps);
      cg->write_x(z);
      space.place(r, r, -1, z);
      space.map(multiply, z, inverse(r), free);
    }
    return z;
  };
}

}  // namespace conjgrad
