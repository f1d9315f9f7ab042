#include "vector/host_space.hpp"

#include <array>
#include <cmath>

#include "vector/memory.hpp"
#include "vector/pack.hpp"

namespace conjgrad {
namespace {

// A list length known to the compiler, which then keeps the list's sums in registers.
template <int N>
struct Fixed {
  static constexpr int capacity = N + 1;
  static constexpr bool prefetch = false;
  constexpr operator int() const { return N; }
};

struct Counted {
  static constexpr int capacity = kMaxMemory + 1;
  static constexpr bool prefetch = true;  // the hardware follows only so many streams
  int count;
  operator int() const { return count; }
};

template <class Kernel>
auto with_length(std::size_t length, const Kernel& kernel) {
  switch (length) {
    case 0: return kernel(Fixed<0>{});
    case 1: return kernel(Fixed<1>{});
    case 2: return kernel(Fixed<2>{});
    case 3: return kernel(Fixed<3>{});
    case 4: return kernel(Fixed<4>{});
    default: return kernel(Counted{static_cast<int>(length)});
  }
}

// A block's own copy of a list, with item(j) at j.
template <class Length, class Item>
[[gnu::always_inline]] inline auto list_of(Length length, const Item& item) {
  std::array<decltype(item(0)), Length::capacity> list;
  for (int j = 0; j < length; ++j) list[j] = item(j);
  return list;
}

template <class Length>
[[gnu::always_inline]] inline auto zeros(Length length) {
  return list_of(length, [](int) { return Pack{}; });
}

// Reads x, g, d, the trial gradient, and any scaling and past; writes x, g, y and any kept point.
template <class T, bool HasScaling, class Length>
[[gnu::flatten]] void advance_block(const Move& move, Length past_count, Index begin, Index end,
                                    double* out) {
  T* const x = entries<T>(move.x);
  T* const gradient = entries<T>(move.gradient);
  T* const change = entries<T>(move.change);
  T* const kept = entries<T>(move.kept);
  const T* const direction = entries<T>(move.direction);
  const T* const trial_gradient = entries<T>(move.trial_gradient);
  const T* const scaling = entries<T>(move.scaling);
  const auto past = list_of(past_count, [&](int j) { return entries<T>(move.past.directions[j]); });
  const double step = move.ratio * move.trial_step, kept_step = move.kept_step;
  const double ratio = move.ratio, unit = move.unit;
  const bool scaled = move.scaled;

  Pack x_norm{}, gradient_norm{}, dg{}, dy{}, gy{}, gg{}, yy{}, scaled_yy{}, scaled_dd{};
  auto past_g = zeros(past_count), past_y = zeros(past_count);
  for_packs(begin, end, [&](auto at) {
    const Pack d = at(direction), old_x = at(x), trial = at(trial_gradient);
    const Pack difference = trial - at(gradient);
    const Pack new_x = old_x + step * d;
    const Pack y = ratio * difference;
    const Pack g = trial + (ratio - 1) * difference;
    x_norm = max(x_norm, abs(new_x));
    gradient_norm = max(gradient_norm, abs(g));
    dg += d * g;
    dy += d * y;
    const Pack y_square = unit * y * y;
    Pack hg = unit * g;
    if constexpr (HasScaling) {
      const Pack h = at(scaling, 1);
      scaled_yy += y_square * h;
      scaled_dd += d * d / h;
      if (scaled) hg *= h;
    }
    gy += hg * y;
    gg += hg * g;
    yy += y_square;
    for (int j = 0; j < past_count; ++j) {
      if (Length::prefetch) at.prefetch(past[j]);
      const Pack s = at(past[j]);
      past_g[j] += s * g;
      past_y[j] += s * y;
    }
    if (kept) at.store(kept, old_x + kept_step * d);
    at.store(x, new_x);
    at.store(gradient, g);
    at.store(change, y);
  });
  for (const Pack norm : {x_norm, gradient_norm}) *out++ = lane_max(norm);
  for (const Pack sum : {dg, dy, gy, gg, yy, scaled_yy, scaled_dd}) *out++ = lane_sum(sum);
  for (int j = 0; j < past_count; ++j) *out++ = lane_sum(past_g[j]);
  for (int j = 0; j < past_count; ++j) *out++ = lane_sum(past_y[j]);
}

// Reads g, d, the scaling and the changes; writes the scaling and the result.
template <class T, class Length>
[[gnu::flatten]] void rescale_block(const Rescale& job, Length count, Index begin, Index end,
                                    double* out) {
  T* const result = entries<T>(job.out);
  T* const scaling = entries<T>(job.scaling);
  const T* const gradient = entries<T>(job.gradient);
  const T* const direction = entries<T>(job.direction);
  const T* const newest = entries<T>(job.changes.back());
  const auto changes = list_of(count, [&](int j) { return entries<T>(job.changes[j]); });
  const auto weights = list_of(count, [&](int j) { return job.weights[j]; });
  const double unit = job.unit, per_dd = job.per_dd, per_yy = job.per_yy;
  const bool scaled = job.scaled;
  const Pack smallest = broadcast(std::sqrt(std::numeric_limits<T>::min())), largest = 1 / smallest;

  Pack yy{};
  auto products = zeros(count);
  for_packs(begin, end, [&](auto at) {
    const Pack d = at(direction), y = at(newest), old_h = at(scaling, 1);
    const Pack y_square = unit * y * y;
    const Pack grown = old_h + per_dd * d * d;
    const Pack h = min(max(grown / (1 + per_yy * y_square * old_h), smallest), largest);
    Pack q = at(gradient);
    for (int j = 0; j < count; ++j) {
      if (Length::prefetch) at.prefetch(changes[j]);
      q -= weights[j] * at(changes[j]);
    }
    const Pack used = scaled ? h : broadcast(1);
    const Pack r = unit * q * used;
    yy += y_square * used;
    for (int j = 0; j < count; ++j) products[j] += r * at(changes[j]);
    at.store(scaling, h);
    at.store(result, r);
  });
  *out++ = lane_sum(yy);
  for (int j = 0; j < count; ++j) *out++ = lane_sum(products[j]);
}

template <class T, class Length>
[[gnu::flatten]] void combine_block(T* result, std::span<const Term> terms, Length count,
                                    const T* gradient, Index begin, Index end, double* out) {
  const auto vectors = list_of(count, [&](int j) { return entries<T>(*terms[j].vector); });
  const auto weights = list_of(count, [&](int j) { return terms[j].weight; });
  Pack reach{}, slope{}, square{};
  for_packs(begin, end, [&](auto at) {
    Pack d{};
    for (int j = 0; j < count; ++j) {
      if (Length::prefetch) at.prefetch(vectors[j]);
      d += weights[j] * at(vectors[j]);
    }
    reach = max(reach, abs(d));
    slope += d * at(gradient);
    square += d * d;
    at.store(result, d);
  });
  out[0] = lane_max(reach);
  out[1] = lane_sum(slope);
  out[2] = lane_sum(square);
}

template <class T>
[[gnu::flatten]] void normalize_block(const Normalize& job, Index begin, Index end, double* out) {
  T *const update = entries<T>(job.update), *const mean = entries<T>(job.mean);
  T* const magnitude = entries<T>(job.magnitude);
  const T* const gradient = entries<T>(job.gradient);
  const double momentum = job.momentum, persistence = job.persistence;
  const double rate = job.rate, epsilon = job.epsilon;
  // Where the gradient is zero, the mean would decay to subnormal numbers, which are slow.
  const double tiny = std::sqrt(std::numeric_limits<T>::min()) * epsilon;
  Pack reach{}, slope{}, square{};
  for_packs(begin, end, [&](auto at) {
    const Pack g = at(gradient), old = at(magnitude);
    const Pack decayed = momentum * at(mean) + (1 - momentum) * g;
    const Pack m = abs(decayed) < tiny ? Pack{} : decayed;
    const Pack root = sqrt(persistence * old * old + (1 - persistence) * g * g);
    const Pack d = -rate * m / (root + epsilon);
    reach = max(reach, abs(d));
    slope += d * g;
    square += d * d;
    at.store(mean, m);
    at.store(magnitude, root);
    at.store(update, d);
  });
  out[0] = lane_max(reach);
  out[1] = lane_sum(slope);
  out[2] = lane_sum(square);
}

// In ±[0.5, 1], from a multiply-xorshift hash.
double random_factor(Index position) {
  auto bits = static_cast<std::uint64_t>(position + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 31)) * 0xD6E8FEB86659FD93;
  const double uniform = 0x1p-64 * static_cast<std::int64_t>(bits);
  return uniform + std::copysign(0.5, uniform);
}

}  // namespace

template <class T>
Vector HostSpace<T>::allocate() {
  return allocate_bytes(size_ * sizeof(T));
}

template <class T>
void HostSpace<T>::fill(const Vector& out, double value) {
  T* const data = entries<T>(out);
  sweep_.apply([=](Index begin, Index end) { std::fill(data + begin, data + end, T(value)); });
}

template <class T>
void HostSpace<T>::copy(const Vector& out, const Vector& in) {
  T* const to = entries<T>(out);
  const T* const from = entries<T>(in);
  if (to == from) return;
  sweep_.apply([=](Index begin, Index end) { std::copy(from + begin, from + end, to + begin); });
}

template <class T>
double HostSpace<T>::dot(const Vector& a, const Vector& b) {
  const T *const left = entries<T>(a), *const right = entries<T>(b);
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

template <class T>
double HostSpace<T>::max_norm(const Vector& v) {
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

template <class T>
void HostSpace<T>::place(const Vector& out, const Vector& x, double step, const Vector& direction) {
  T* const point = entries<T>(out);
  const T *const base = entries<T>(x), *const d = entries<T>(direction);
  sweep_.apply([=](Index begin, Index end) {
    for_packs(begin, end, [=](auto at) { at.store(point, at(base) + step * at(d)); });
  });
}

template <class T>
Heading HostSpace<T>::combine(const Vector& out, std::span<const Term> terms,
                              const Vector& gradient) {
  const auto totals = with_length(terms.size(), [&](auto count) {
    return sweep_.reduce(1, 2, [&](Index begin, Index end, double* row) {
      combine_block(entries<T>(out), terms, count, entries<T>(gradient), begin, end, row);
    });
  });
  return {.slope = totals[1], .square = totals[2], .reach = totals[0]};
}

template <class T>
Moved HostSpace<T>::advance(const Move& move) {
  const std::size_t past = move.past.directions.size();
  const auto totals = with_length(past, [&](auto count) {
    return sweep_.reduce(2, 7 + 2 * past, [&](Index begin, Index end, double* row) {
      move.scaling ? advance_block<T, true>(move, count, begin, end, row)
                   : advance_block<T, false>(move, count, begin, end, row);
    });
  });
  std::ranges::copy(totals.subspan(9, past), move.past.dot_gradient.begin());
  std::ranges::copy(totals.subspan(9 + past), move.past.dot_change.begin());
  return {totals[0], totals[1], totals[2], totals[3], totals[4],
          totals[5], totals[6], totals[7], totals[8]};
}

template <class T>
double HostSpace<T>::rescale(const Rescale& job) {
  const auto totals = with_length(job.changes.size(), [&](auto count) {
    return sweep_.reduce(0, 1 + count, [&](Index begin, Index end, double* row) {
      rescale_block<T>(job, count, begin, end, row);
    });
  });
  std::ranges::copy(totals.subspan(1), job.dot_changes.begin());
  return totals[0];
}

template <class T>
Heading HostSpace<T>::normalize(const Normalize& job) {
  const auto totals = sweep_.reduce(
      1, 2, [&](Index begin, Index end, double* row) { normalize_block<T>(job, begin, end, row); });
  return {.slope = totals[1], .square = totals[2], .reach = totals[0]};
}

template <class T>
void HostSpace<T>::turn(const Turn& turn) {
  T *const x = entries<T>(turn.x), *const direction = entries<T>(turn.direction);
  const T *const z = entries<T>(turn.z), *const diagonal = entries<T>(turn.diagonal);
  const double step = turn.step, beta = turn.beta, unit = turn.unit;
  sweep_.apply([=](Index begin, Index end) {
    for_packs(begin, end, [=](auto at) {
      const Pack d = at(direction);
      at.store(x, at(x) + step * d);
      at.store(direction, beta * d + unit * (diagonal ? at(diagonal) * at(z) : at(z)));
    });
  });
}

template <class T>
Squares HostSpace<T>::descend(const Vector& residual, double step, const Vector& product,
                              const Vector& diagonal) {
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

template <class T>
void HostSpace<T>::jitter(const Vector& out, const Vector& x, double at_zero) {
  T* const result = entries<T>(out);
  const T* const base = entries<T>(x);
  sweep_.apply([=](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      result[i] = (base[i] != 0 ? std::abs(base[i]) : T(at_zero)) * random_factor(i);
    }
  });
}

template <class T>
double HostSpace<T>::coordinate_steps(const Vector& direction, double step, const Vector& gradient,
                                      const Vector& moved_gradient, double limit) {
  T* const d = entries<T>(direction);
  const T *const before = entries<T>(gradient), *const after = entries<T>(moved_gradient);
  return sweep_.reduce(1, 0, [=](Index begin, Index end, double* out) {
    Pack largest{};
    for_packs(begin, end, [&](auto at) {
      const Pack response = abs(at(after) - at(before)), old = abs(at(d));
      const Pack newton = -at(before) / response * (std::abs(step) * old);
      const Pack clipped = min(max(newton, broadcast(-limit)), broadcast(limit));
      const Pack taken = newton == newton ? clipped : Pack{};  // 0 / 0: nothing to gain there
      largest = max(largest, (response > 0) & (old > 0) ? abs(taken) / old : Pack{});
      at.store(d, taken);
    });
    *out = lane_max(largest);
  })[0];
}

template class HostSpace<float>;
template class HostSpace<double>;

}  // namespace conjgrad
