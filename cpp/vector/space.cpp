#include "vector/space.hpp"

#include <array>
#include <stdexcept>

namespace conjgrad {
namespace {

using enum Elementwise;

[[noreturn]] void refuse_bounds() { throw std::invalid_argument("this space takes no bounds"); }

DirectionStats stats_of(Space& space, const Vector& d, const Vector& gradient) {
  const auto totals = space.reduce({{{&d, &gradient}, {&d, &d}, {&d}}});
  return {totals[0], totals[1], totals[2]};
}

void clip(Space& space, const Vector& v, double least, double most) {
  space.map(maximum, v, v, least);
  space.map(minimum, v, v, most);
}

}  // namespace

std::vector<Vector> Space::allocate_together(int count, bool /*narrow*/) {
  std::vector<Vector> vectors(count);
  std::ranges::generate(vectors, [this] { return allocate(); });
  return vectors;
}

void Space::copy(const Vector& out, const Vector& in) { sum(out, {{{1, &in}}}); }

double Space::dot(const Vector& a, const Vector& b) { return reduce({{{&a, &b}}})[0]; }

double Space::norm_inf(const Vector& v) {
  const double norm = reduce(std::array{Reduction{&v}})[0];
  return std::isfinite(norm) ? norm : kNaN;
}

void Space::place(const Vector& out, const Vector& x, double step, const Vector& direction,
                  const Box* box) {
  if (box) refuse_bounds();
  sum(out, {{{1, &x}, {step, &direction}}});
}

void Space::project(const Vector&, const Vector&, const Vector&, const Box&) { refuse_bounds(); }
ProjectedStats Space::project_direction(const Projection&) { refuse_bounds(); }

DirectionStats Space::combine(const Vector& out, std::span<const Term> terms,
                              const Vector& gradient) {
  sum(out, terms);
  return stats_of(*this, out, gradient);
}

StepProducts Space::advance(const Move& move) {
  const Vector &d = move.direction, &g = move.gradient, &y = move.change;
  if (move.kept) place(move.kept, move.x, move.kept_step, d, move.box);
  place(move.x, move.x, move.ratio * move.trial_step, d, move.box);
  const Vector difference = sum_of({{1, &move.trial_gradient}, {-1, &g}});
  place(g, move.trial_gradient, move.ratio - 1, difference);
  sum(y, {{{move.ratio, &difference}}});

  const Vector hg = sum_of({{move.unit, &g}}), hy = sum_of({{move.unit, &y}});
  if (move.scaled) map(multiply, hg, hg, move.scaling);
  std::vector<Reduction> wanted{{&move.x}, {&g},      {&d, &g}, {&d, &y},
                                {&hg, &y}, {&hg, &g}, {&hy, &y}};
  const Vector scaled_y = move.scaling ? map_of(multiply, hy, move.scaling) : nullptr;
  const Vector scaled_d = move.scaling ? map_of(divide, d, move.scaling) : nullptr;
  if (move.scaling) wanted.insert(wanted.end(), {{&scaled_y, &y}, {&scaled_d, &d}});
  for (const Vector* other : {&g, &y}) {
    for (const Vector& earlier : move.past.directions) wanted.push_back({&earlier, other});
  }
  std::vector<double> totals = reduce(wanted);
  if (!move.scaling) totals.insert(totals.begin() + 7, 2, 0.0);
  return unpack(totals, move.past);
}

double Space::rescale(const Rescale& job) {
  const Vector &h = job.scaling, &y = job.changes.back(), hy = sum_of({{job.unit, &y}});
  if (job.per_dd != 0 || job.per_yy != 0) {
    const Vector growth = sum_of({{std::sqrt(job.per_dd), &job.direction}});  // d² could underflow
    map(multiply, growth, growth, growth);
    const Vector shrinkage = map_of(multiply, map_of(multiply, hy, y), h);
    map(multiply, shrinkage, shrinkage, job.per_yy);
    map(divide, h, map_of(add, h, growth), map_of(add, shrinkage, 1));
    const double smallest = std::sqrt(least_normal(epsilon()));
    clip(*this, h, smallest, 1 / smallest);
  }
  std::vector<Term> terms{{1, &job.gradient}};
  const Vector r = allocate();
  std::vector<Reduction> wanted{{&hy, &y}};
  for (std::size_t j = 0; j < job.changes.size(); ++j) {
    terms.push_back({-job.weights[j], &job.changes[j]});
    wanted.push_back({&job.changes[j], &r});
  }
  sum(r, terms);
  sum(r, {{{job.unit, &r}}});
  if (job.scaled) {
    for (const Vector& v : {r, hy}) map(multiply, v, v, h);
  }
  const std::vector<double> totals = reduce(wanted);
  std::copy(totals.begin() + 1, totals.end(), job.dot_changes.begin());
  copy(job.out, r);
  return totals[0];
}

DirectionStats Space::adam_update(const AdamUpdate& job) {
  sum(job.mean, {{{job.momentum, &job.mean}, {1 - job.momentum, &job.gradient}}});
  map(hypot, job.magnitude, sum_of({{std::sqrt(job.beta2), &job.magnitude}}),
      sum_of({{std::sqrt(1 - job.beta2), &job.gradient}}));
  map(divide, job.update, sum_of({{-job.rate, &job.mean}}),
      map_of(add, job.magnitude, job.epsilon));
  return stats_of(*this, job.update, job.gradient);
}

void Space::update_direction(const DirectionUpdate& job) {
  place(job.x, job.x, job.step, job.direction);
  const Vector z = job.diagonal ? map_of(multiply, job.diagonal, job.z) : job.z;
  sum(job.direction, {{{job.beta, &job.direction}, {job.unit, &z}}});
}

Squares Space::update_residual(const Vector& residual, double step, const Vector& product,
                               const Vector& diagonal) {
  place(residual, residual, -step, product);
  std::vector<Reduction> wanted{{&residual, &residual}};
  const Vector z = diagonal ? map_of(multiply, diagonal, residual) : nullptr;
  if (z) wanted.push_back({&residual, &z});
  const std::vector<double> totals = reduce(wanted);
  return {totals.front(), totals.back()};
}

}  // namespace conjgrad
