// The weights of the old direction d in the new one, -z + beta * d.
//
// g is the new gradient, z = M⁻¹g, and y the change of gradient over the step along d.
#pragma once

#include <algorithm>

namespace conjgrad {

enum class Beta {
  steepest_descent,
  fletcher_reeves,
  polak_ribiere,
  polak_ribiere_plus,
  hestenes_stiefel,
  hager_zhang,
};

struct Products {
  double zg = 0;
  double zy = 0;
  double yy = 0;  // y·M⁻¹y
  double dg = 0;
  double dy = 0;
  double dd = 0;  // d·Md
  double old_zg = 0;
  double old_dg = 0;
};

inline double weight(Beta formula, const Products& p) {
  switch (formula) {
    case Beta::steepest_descent: return 0;
    case Beta::fletcher_reeves: return p.zg / p.old_zg;
    case Beta::polak_ribiere: return p.zy / p.old_zg;
    case Beta::polak_ribiere_plus: return std::max(p.zy / p.old_zg, 0.0);
    case Beta::hestenes_stiefel: return p.zy / p.dy;
    case Beta::hager_zhang:
      return std::max((p.zy - 2 * p.yy * (p.dg / p.dy)) / p.dy, 0.4 * p.old_dg / p.dd);
  }
  return 0;
}

}  // namespace conjgrad
