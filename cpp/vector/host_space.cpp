#include "vector/host_space.hpp"

#include "vector/step_kernels.hpp"
#include "vector/sweep.hpp"

namespace conjgrad {
namespace {

// In ±[0.5, 1], from a multiply-xorshift hash.
double random_factor(Index position, Index seed = 0) {
  auto bits = static_cast<std::uint64_t>((seed << 40) + position + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 31)) * 0xD6E8FEB86659FD93;
  const double uniform = 0x1p-64 * static_cast<std::int64_t>(bits);
  return uniform + std::copysign(0.5, uniform);
}

double apply(Elementwise operation, double a, double b) {
  switch (operation) {
    case Elementwise::add: return a + b;
    case Elementwise::multiply: return a * b;
    case Elementwise::divide: return a / b;
    case Elementwise::hypot: return b == 0 ? std::abs(a) : std::hypot(a, b);
    case Elementwise::minimum: return std::min(a, b);
    case Elementwise::maximum: return std::max(a, b);
    default: return std::isnan(a) ? b : a;
  }
}

template <class T>
class HostSpace final : public Space {
 public:
  HostSpace(Index size, int threads, Workers workers, Communicator* comm)
      : size_(size), threads_(threads), comm_(comm), sweep_(size, threads, workers, comm) {}

  Index size() const override { return comm_ ? comm_->whole_size : size_; }
  double epsilon() const override { return std::numeric_limits<T>::epsilon(); }

  int host_threads() const override { return comm_ ? 0 : threads_; }

  Vector allocate() override { return allocate_bytes(size_ * sizeof(T)); }

  std::vector<Vector> allocate_together(int count, bool narrow) override {
    std::vector<Vector> vectors(count);
    for (Vector& v : vectors) v = narrow ? allocate_narrow(size_ * sizeof(Halved<T>)) : allocate();
    return vectors;
  }

  void fill(const Vector& out, double value) override {
    T* const data = entries<T>(out);
    sweep_.apply([=](Index begin, Index end) { std::fill(data + begin, data + end, T(value)); });
  }

  void axis(const Vector& out, Index index) override {
    fill(out, 0);
    const Index local = index - (comm_ ? comm_->offset : 0);
    if (local >= 0 && local < size_) entries<T>(out)[local] = 1;
  }

  void randomize(const Vector& out, int seed) override {
    const Index offset = comm_ ? comm_->offset : 0;
    sweep_.apply([=, data = entries<T>(out)](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) data[i] = random_factor(offset + i, seed);
    });
  }

  void sum(const Vector& out, std::span<const Term> terms) override {
    combine(out, terms, *terms[0].vector);
  }

  void map(Elementwise operation, const Vector& out, const Vector& a, const Operand& b) override {
    const T *const left = entries<T>(a), *const right = entries<T>(b.entries);
    sweep_.apply([=, data = entries<T>(out), uniform = b.uniform](Index begin, Index end) {
      for (Index i = begin; i < end; ++i)
        data[i] = apply(operation, left[i], right ? right[i] : uniform);
    });
  }

  std::vector<double> reduce(std::span<const Reduction> reductions) override {
    std::vector<double> totals;
    for (const auto [a, b] : reductions) totals.push_back(b ? dot(*a, *b) : norm_inf(*a));
    return totals;
  }

  void copy(const Vector& out, const Vector& in) override {
    T* const to = entries<T>(out);
    const T* const from = entries<T>(in);
    if (to == from) return;
    if (narrow(in)) return convert<Halved<T>, T>(out, in, narrow(in)->scale);
    if (narrow(out)) {
      // The largest entry goes near the top of binary16's range, which leaves nine decades below.
      const double unit = std::min(0x1p14 * unit_for(norm_inf(in)), 0x1p1022);
      narrow(out)->scale = 1 / unit;
      return convert<T, Halved<T>>(out, in, unit);
    }
    sweep_.apply([=](Index begin, Index end) { std::copy(from + begin, from + end, to + begin); });
  }

  double dot(const Vector& a, const Vector& b) override {
    if (narrow(a)) return narrow(a)->scale * dot(entries<const Halved<T>>(a), entries<T>(b));
    return dot(entries<const T>(a), entries<T>(b));
  }

  double norm_inf(const Vector& v) override {
    const T* const data = entries<T>(v);
    const auto totals = sweep_.reduce(1, 1, [=](Index begin, Index end, double* out) {
      Pack largest{}, zero_or_nan{};
      for_packs(begin, end, [&](auto at) {
        largest = max(largest, abs(at(data)));
        zero_or_nan += 0 * at(data);
      });
      out[0] = lane_max(largest);
      out[1] = lane_sum(zero_or_nan);
    });
    return totals[0] + totals[1];
  }

  void place(const Vector& out, const Vector& x, double step, const Vector& direction,
             const Box* bounds) override {
    T* const point = entries<T>(out);
    const T *const base = entries<T>(x), *const d = entries<T>(direction);
    with_box<T>(bounds, [&](auto box) {
      sweep_.apply([=](Index begin, Index end) {
        for_packs(begin, end,
                  [=](auto at) { at.store(point, box(at).clip(at(base) + step * at(d))); });
      });
    });
  }

  void project(const Vector& out, const Vector& gradient, const Vector& x,
               const Box& bounds) override {
    T* const projected = entries<T>(out);
    const T *const whole = entries<T>(gradient), *const point = entries<T>(x);
    sweep_.apply([=, box = HostBox<T>(bounds)](Index begin, Index end) {
      for_packs(begin, end, [=](auto at) {
        const Pack g = at(whole);
        at.store(projected,
                 box(at).stop(at(point), -g) ? 0 * g : g);  // what is not finite stays so
      });
    });
  }

  ProjectedStats project_direction(const Projection& job) override {
    const auto totals = sweep_.reduce(
        2, 3, [&](Index begin, Index end, double* row) { project_block<T>(job, begin, end, row); });
    return {
        {.slope = totals[2], .square = totals[3], .norm_inf = totals[0]}, 1 / totals[1], totals[4]};
  }

  DirectionStats combine(const Vector& out, std::span<const Term> terms,
                         const Vector& gradient) override {
    const auto pass = [&](auto count) -> DirectionStats {
      const auto totals = sweep_.reduce(1, 2, [&](Index begin, Index end, double* row) {
        combine_block(entries<T>(out), terms, count, entries<T>(gradient), begin, end, row);
      });
      return {.slope = totals[1], .square = totals[2], .norm_inf = totals[0]};
    };
    if (terms.size() < 2 || !narrow(*terms[1].vector)) return with_length(terms.size(), pass);
    std::vector<Term> tail_first;
    for (const auto [weight, v] : terms.subspan(1))
      tail_first.push_back({weight * narrow(*v)->scale, v});
    tail_first.push_back(terms[0]);
    terms = tail_first;
    return pass(Length<1, true, true>{});
  }

  StepProducts advance(const Move& move) override {
    const std::size_t past = move.past.directions.size();
    const auto totals = with_length(move.past.directions, [&](auto count) {
      return sweep_.reduce(2, 7 + 2 * past, [&](Index begin, Index end, double* row) {
        with_box<T>(move.box, [&](auto box) {
          move.scaling ? advance_block<T, true>(move, count, box, begin, end, row)
                       : advance_block<T, false>(move, count, box, begin, end, row);
        });
      });
    });
    return unpack(totals, move.past);
  }

  double rescale(const Rescale& given) override {
    return with_length(given.changes, [&](auto count) {
      const std::size_t size = given.changes.size();
      // The weights take up the scales in the place of the products, which come last.
      Rescale job = given;
      job.weights = job.dot_changes;
      for (std::size_t j = 0; j < size; ++j)
        job.dot_changes[j] = given.weights[j] * count.scale(job.changes[j]);
      const auto totals = sweep_.reduce(0, 1 + size, [&](Index begin, Index end, double* row) {
        rescale_block<T>(job, count, begin, end, row);
      });
      for (std::size_t j = 0; j < size; ++j)
        job.dot_changes[j] = totals[1 + j] * count.scale(job.changes[j]);
      return totals[0];
    });
  }

  DirectionStats adam_update(const AdamUpdate& job) override {
    const auto totals = sweep_.reduce(
        1, 2, [&](Index begin, Index end, double* row) { adam_block<T>(job, begin, end, row); });
    return {.slope = totals[1], .square = totals[2], .norm_inf = totals[0]};
  }

  void update_direction(const DirectionUpdate& job) override {
    T *const x = entries<T>(job.x), *const direction = entries<T>(job.direction);
    const T *const z = entries<T>(job.z), *const diagonal = entries<T>(job.diagonal);
    const double step = job.step, beta = job.beta, unit = job.unit;
    sweep_.apply([=](Index begin, Index end) {
      for_packs(begin, end, [=](auto at) {
        const Pack d = at(direction);
        at.store(x, at(x) + step * d);
        at.store(direction, beta * d + unit * (diagonal ? at(diagonal) * at(z) : at(z)));
      });
    });
  }

  Squares update_residual(const Vector& residual, double step, const Vector& product,
                          const Vector& diagonal) override {
    T* const data = entries<T>(residual);
    const T *const q = entries<T>(product), *const weights = entries<T>(diagonal);
    const auto totals = sweep_.reduce(0, 2, [=](Index begin, Index end, double* out) {
      Pack plain{}, weighted{};
      for_packs(begin, end, [=, &plain, &weighted](auto at) {
        const Pack r = at(data) - step * at(q);
        plain += r * r;
        if (weights) weighted += r * r * at(weights);
        at.store(data, r);
      });
      out[0] = lane_sum(plain);
      out[1] = lane_sum(weights ? weighted : plain);
    });
    return {totals[0], totals[1]};
  }

 private:
  template <class From, class To>
  void convert(const Vector& out, const Vector& in, double factor) {
    sweep_.apply(
        [=, to = entries<To>(out), from = entries<const From>(in)](Index begin, Index end) {
          for_packs(begin, end, [=](auto at) { at.store(to, factor * at(from)); });
        });
  }

  template <class Left>
  double dot(const Left* left, const T* right) {
    return sweep_.reduce(0, 1, [=](Index begin, Index end, double* out) {
      // Two sums in turn, so that an addition never waits for the one before.
      Pack sum{}, other{};
      for_packs(begin, end, [&](auto at) {
        sum += at(left) * at(right);
        std::swap(sum, other);
      });
      *out = lane_sum(sum + other);
    })[0];
  }

  Index size_;
  int threads_;
  Communicator* comm_;
  Sweep sweep_;
};

}  // namespace

std::unique_ptr<Space> host_space(Index size, int threads, Workers workers, Communicator* comm,
                                  bool single) {
  if (single) return std::make_unique<HostSpace<float>>(size, threads, workers, comm);
  return std::make_unique<HostSpace<double>>(size, threads, workers, comm);
}

}  // namespace conjgrad
