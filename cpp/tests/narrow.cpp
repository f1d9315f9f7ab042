// The passes over narrow vectors, against the same passes over their widened copies.
#include "tests/check.hpp"
#include "vector/host_space.hpp"

namespace conjgrad::tests {
namespace {

// Every scalar and entry that the passes of a step give, with these earlier pairs.
std::vector<double> step_with(Space& space, std::span<const Vector> pairs) {
  std::vector<Vector> v = space.allocate_together(8, false);
  for (int k = 0; k < 8; ++k) space.randomize(v[k], 100 + k);
  space.fill(v[5], 2);
  const std::size_t count = pairs.size();
  std::vector<double> found(3 * count), weights;
  std::vector<Term> terms{{0.5, &v[1]}};
  for (const Vector& pair : pairs) {
    weights.push_back(0.1 / space.norm_inf(space.clone(pair)));
    terms.push_back({weights.back(), &pair});
  }
  const std::span parts(found);
  space.advance({.x = v[0],
                 .gradient = v[1],
                 .change = v[2],
                 .direction = v[3],
                 .trial_gradient = v[4],
                 .trial_step = 1,
                 .past = {pairs, parts.first(count), parts.subspan(count, count)}});
  const double yy = space.rescale({.out = v[6],
                                   .scaling = v[5],
                                   .scaled = true,
                                   .gradient = v[1],
                                   .direction = pairs[0],
                                   .changes = pairs,
                                   .weights = weights,
                                   .per_dd = weights[0] * weights[0],
                                   .per_yy = weights.back() * weights.back(),
                                   .dot_changes = parts.last(count)});
  for (std::size_t j = 0; j < 3 * count; ++j) found[j] *= weights[j % count] / space.size();
  found.push_back(yy * weights.back() * weights.back() / space.size());
  found.push_back(space.combine(v[7], terms, v[1]).slope / space.size());
  found.push_back(space.dot(pairs[0], v[1]) * weights[0] / space.size());
  for (const int k : {5, 6, 7})
    std::ranges::copy(HostEntries(space, v[k]).read(), std::back_inserter(found));
  return found;
}

TEST(narrow_vectors_keep_half_of_the_digits_at_any_scale) {
  for (const bool single : {true, false}) {
    for (const Index size : {1, 3, 7, 9, 255, 260, 8193, 70'003}) {
      context = std::to_string(size) + (single ? " floats" : " doubles");
      const auto space = host_space(size, 3, Workers::asleep, nullptr, single);
      const std::vector<Vector> narrow = space->allocate_together(7, true);
      std::vector<Vector> widened;
      for (int j = 0; j < 7; ++j) {
        const Vector v = space->allocate();
        const HostEntries given(*space, v);
        const double scale = std::pow(single ? 1e4 : 1e40, j - 3);
        for (Index i = 0; i < size; ++i)
          given.set(i, scale * (i % 2 ? 1e-7 : 1) * (2 + std::sin(i + j)));
        space->copy(narrow[j], v);
        const HostEntries kept(*space, widened.emplace_back(space->clone(narrow[j])));
        for (Index i = 0; i < size; ++i)
          CHECK(std::abs(kept[i] / given[i] - 1) <= (single ? 0x1p-11 : 0x1p-24));
      }
      const auto found = step_with(*space, narrow), expected = step_with(*space, widened);
      for (std::size_t k = 0; k < found.size(); ++k)
        CHECK(std::abs(found[k] - expected[k]) <= 100 * space->epsilon());
    }
  }
}

}  // namespace
}  // namespace conjgrad::tests
