// Each of the host's kernels against Space's default for it, on a core of plain loops.
#include <list>

#include "tests/check.hpp"
#include "vector/host_space.hpp"

namespace conjgrad::tests {
namespace {

using Values = std::vector<double>;

class PlainSpace final : public Space {
 public:
  explicit PlainSpace(Space& host) : host_(host) {}

  Index size() const override { return host_.size(); }
  double epsilon() const override { return 0x1p-52; }
  Vector allocate() override { return std::make_shared<Values>(size()); }
  static Values& at(const Vector& v) { return *static_cast<Values*>(v.get()); }

  void fill(const Vector& out, double value) override { at(out).assign(size(), value); }
  void axis(const Vector& out, Index index) override {
    for (Index i = 0; i < size(); ++i) at(out)[i] = i == index;
  }
  void randomize(const Vector& out, int seed) override {
    const Vector factors = host_.allocate();
    host_.randomize(factors, seed);
    at(out) = HostEntries(host_, factors).read();
  }
  void sum(const Vector& out, std::span<const Term> terms) override {
    for (Index i = 0; i < size(); ++i) {
      double total = 0;
      for (const auto [weight, vector] : terms) total += weight * at(*vector)[i];
      at(out)[i] = total;
    }
  }
  void map(Elementwise operation, const Vector& out, const Vector& left,
           const Operand& right) override {
    for (Index i = 0; i < size(); ++i) {
      const double a = at(left)[i], b = right.entries ? at(right.entries)[i] : right.uniform;
      const double results[] = {a + b,         a * b,         a / b,         std::hypot(a, b),
                                a < b ? a : b, a > b ? a : b, a == a ? a : b};
      at(out)[i] = results[static_cast<int>(operation)];
    }
  }
  Values reduce(std::span<const Reduction> reductions) override {
    Values totals;
    for (const auto [a, b] : reductions) {
      double& total = totals.emplace_back();
      for (Index i = 0; i < size(); ++i) {
        total = b ? total + at(*a)[i] * at(*b)[i] : std::max(total, std::abs(at(*a)[i]));
      }
    }
    return totals;
  }

 private:
  Space& host_;
};

using Vectors = std::vector<Vector>;
using Operation = std::function<Values(Space&, const Vectors&)>;

// Runs the operation on both spaces, from the same random vectors. The first of them is positive,
// and the last two have zeros and equal entries. The host's lie at odd alignments, between guards.
template <class T>
void compare(Index size, int count, double roundings, const Operation& operation) {
  context = std::to_string(size) + " entries of " + std::to_string(sizeof(T)) + " bytes";
  constexpr T guard = 12345;
  const auto owner = host_space(size, 3, Workers::asleep, nullptr, sizeof(T) == sizeof(float));
  Space& host = *owner;
  PlainSpace plain(host);
  std::vector<std::vector<T>> buffers(count, std::vector<T>(size + 16, guard));
  Vectors ours, theirs;
  for (int k = 0; k < count; ++k) {
    T* const data = &buffers[k][1 + k % 7];
    for (Index i = 0; i < size; ++i) {
      data[i] = k == 0 ? std::exp(normal()) : k >= count - 2 && i % 3 == 2 ? i % 2 : normal();
    }
    ours.push_back(borrow(data));
    PlainSpace::at(theirs.emplace_back(plain.allocate())).assign(data, data + size);
  }
  const Values found = operation(host, ours), expected = operation(plain, theirs);
  CHECK(found.size() == expected.size());
  for (std::size_t j = 0; j < found.size(); ++j) {
    CHECK(std::abs(found[j] - expected[j]) <= 1e-12 * std::abs(expected[j]) + 1e-13 * size);
  }
  for (int k = 0; k < count; ++k) {
    CHECK(std::ranges::count(buffers[k], guard) == 16);
    for (Index i = 0; i < size; ++i) {
      const double entry = T(PlainSpace::at(theirs[k])[i]);
      const double allowed = roundings * (host.epsilon() * std::abs(entry) + 1e-14);
      CHECK(std::abs(entries<T>(ours[k])[i] - entry) <= allowed);
    }
  }
}

// Sizes around the pack and the block, and long enough for threads.
void compare(int count, const Operation& operation, double roundings = 0) {
  for (const Index size : {1, 2, 3, 4, 5, 7, 8, 9, 31, 8191, 8192, 8193, 70'003}) {
    compare<float>(size, count, roundings, operation);
    compare<double>(size, count, roundings, operation);
  }
}

Values listed(DirectionStats stats) { return {stats.slope, stats.square, stats.norm_inf}; }

TEST(the_core_operations) {
  compare(12, [](Space& space, const Vectors& v) {
    space.fill(v[1], 0.1);
    space.axis(v[2], space.size() / 2);
    space.sum(v[3], {{{0.3, &v[3]}, {-2, &v[0]}}});
    using enum Elementwise;
    int k = 4;
    for (const auto operation : {add, multiply, divide, hypot, minimum, maximum}) {
      space.map(operation, v[k], v[k], k % 2 ? Operand(0.5) : v[0]);
      ++k;
    }
    return space.reduce({{{&v[0], &v[11]}, {&v[10]}}});
  });
}

TEST(copy_place_dot_and_norm) {
  compare(4, [](Space& space, const Vectors& v) {
    space.copy(v[0], v[2]);
    space.place(v[1], v[2], 0.3, v[3]);
    return Values{space.dot(v[2], v[3]), space.norm_inf(v[2])};
  });
}

TEST(a_norm_is_nan_if_any_entry_is_not_finite) {
  for (const Index size : {1, 5, 8193, 70'003}) {
    for (const auto& [position, bad] :
         {std::pair{Index{0}, kNaN}, {size - 1, kInfinity}, {size / 2, -kInfinity}}) {
      Values v(size, 1);
      v[position] = bad;
      CHECK(std::isnan(host_space(size, 3)->norm_inf(borrow(v.data()))));
    }
  }
}

TEST(combine_into_one_of_its_terms) {
  for (const int count : {1, 2, 4, 7}) {
    compare(count + 1, [=](Space& space, const Vectors& v) {
      std::vector<Term> terms;
      for (int j = 1; j <= count; ++j) terms.push_back({std::sin(j), &v[j]});
      return listed(space.combine(v[count], terms, v[0]));
    });
  }
}

TEST(advance) {
  for (const auto& [ratio, count, metric] :
       {std::tuple{1.0, 0, 0}, {1.7, 2, 1}, {0.4, 3, 2}, {1.0, 6, 2}}) {
    compare(6 + count, [=](Space& space, const Vectors& v) {
      Values past(2 * count);
      const auto p = space.advance(
          {v[1],
           v[2],
           v[3],
           v[4],
           v[3],
           0.3,
           ratio,
           0.25,
           metric ? v[0] : nullptr,
           metric == 2,
           v[5],
           0.7,
           {std::span(v).subspan(6), std::span(past).first(count), std::span(past).last(count)}});
      past.insert(past.end(), {p.x_norm, p.gradient_norm, p.dg, p.dy, p.gy, p.gg, p.yy, p.scaled_yy,
                               p.scaled_dd});
      return past;
    });
  }
}

TEST(rescale_into_the_oldest_change) {
  for (const auto& [count, scaled] : {std::pair{1, true}, {3, false}, {3, true}, {6, true}}) {
    const auto rescale = [=](Space& space, const Vectors& v) {
      const Values weights{0.3, -1, 2, 0.7, -0.2, 1.1};
      Values products(count);
      const double yy = space.rescale({v[3], v[0], scaled, v[1], v[2], std::span(v).subspan(3),
                                       weights, 0.25, 0.1, 0.2, products});
      products.push_back(yy);
      return products;
    };
    compare(3 + count, rescale, 8);
  }
}

TEST(the_passes_of_a_linear_step) {
  for (const bool weighted : {false, true}) {
    compare(5, [=](Space& space, const Vectors& v) {
      const Vector diagonal = weighted ? v[0] : nullptr;
      space.update_direction({v[1], 0.3, v[2], 0.7, 0.25, v[3], diagonal});
      const auto [plain, with_diagonal] = space.update_residual(v[3], 0.3, v[4], diagonal);
      return Values{plain, with_diagonal};
    });
  }
}

TEST(adam_update) {
  const auto update = [](Space& space, const Vectors& v) {
    return listed(space.adam_update({v[1], v[2], v[0], v[3], 0.75, 0.5, 0.1, 0.01}));
  };
  compare(4, update, 4);
}

TEST(random_entries_have_both_signs_and_depend_on_the_seed) {
  const auto owner = host_space(70'003, 3);
  Space& space = *owner;
  const Vector a = space.allocate(), b = space.allocate();
  space.randomize(a, 0);
  space.randomize(b, 1);
  double signs = 0;
  for (const double entry : HostEntries(space, a).read()) {
    CHECK(std::abs(entry) >= 0.5 && std::abs(entry) <= 1);
    signs += std::copysign(1, entry);
  }
  CHECK(std::max(std::abs(signs), std::abs(space.dot(a, b))) < 4 * std::sqrt(space.size()));
}

TEST(float32_sums_are_kept_in_double) {
  const std::vector<float> huge(1'000'003, 1e30f);
  const double total = host_space(huge.size(), 2, Workers::asleep, nullptr, true)
                           ->dot(borrow(huge.data()), borrow(huge.data()));
  CHECK(std::abs(total / (huge.size() * double{huge[0]} * huge[0]) - 1) < 1e-12);
}

}  // namespace
}  // namespace conjgrad::tests
