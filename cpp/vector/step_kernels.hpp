// The fused passes of a descent step, each over one block. They write maxima, and then sums.
#pragma once

#include "vector/box_kernels.hpp"
#include "vector/lists.hpp"

namespace conjgrad {

// Reads x, g, d, the trial gradient, and any scaling and past; writes x, g, y and any kept point.
template <class T, bool HasScaling, class Length, class Bounds>
[[gnu::flatten]] void advance_block(const Move& move, Length length, Bounds box, Index begin,
                                    Index end, double* out) {
  T* const x = entries<T>(move.x);
  T* const gradient = entries<T>(move.gradient);
  T* const whole_gradient = move.box ? entries<T>(move.whole_gradient) : gradient;
  T* const change = entries<T>(move.change);
  T* const kept = entries<T>(move.kept);
  const T* const direction = entries<T>(move.direction);
  const T* const trial_gradient = entries<T>(move.trial_gradient);
  const T* const scaling = entries<T>(move.scaling);
  using Entry = const Length::template Entry<T>;
  const auto earlier = [&](int j) { return entries<Entry>(move.past.directions[j]); };
  const auto past = length.copy(earlier);
  const int count = move.past.directions.size();
  const double step = move.ratio * move.trial_step, kept_step = move.kept_step;
  const double ratio = move.ratio, unit = move.unit;
  const bool scaled = move.scaled;

  Pack x_norm{}, gradient_norm{}, dg{}, dy{}, gy{}, gg{}, yy{}, scaled_yy{}, scaled_dd{};
  auto past_g = length.copy([](int) { return Pack{}; }), past_y = past_g;
  double *const dot_gradient = out + 9, *const dot_change = dot_gradient + count;
  std::fill_n(dot_gradient, 2 * count, 0.0);
  length.for_tiles(begin, end, [&](Index first, Index last) {
    Tile tiles[2];
    tiles[0].begin = tiles[1].begin = first;
    for_packs(first, last, [&](auto at) {
      const auto limits = box(at);
      const Pack d = at(direction), old_x = at(x), trial = at(trial_gradient);
      const Pack difference = trial - at(whole_gradient);
      const Pack new_x = limits.clip(old_x + step * d);
      Pack y = ratio * difference;
      Pack g = trial + (ratio - 1) * difference;
      if constexpr (!std::is_same_v<Bounds, NoBox>) {
        at.store(whole_gradient, g);
        const auto held = limits.stop(rounded<T>(new_x), -g);
        g = held ? 0 * g : g;
        y = (held & (d == 0)) ? Pack{} : y;
      }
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
      for (int j = 0; j < length.head; ++j) {
        const Pack s = at(past[j]);
        past_g[j] += s * g;
        past_y[j] += s * y;
      }
      if constexpr (Length::tail) {
        tiles[0](at) = g;
        tiles[1](at) = y;
      }
      if (kept) at.store(kept, limits.clip(old_x + kept_step * d));
      at.store(x, new_x);
      at.store(gradient, g);
      at.store(change, y);
    });
    if constexpr (Length::tail) {
      add_tail_products<2>({dot_gradient, dot_change}, tiles, last, length.head, count, earlier);
    }
  });
  for (const Pack norm : {x_norm, gradient_norm}) *out++ = lane_max(norm);
  for (const Pack sum : {dg, dy, gy, gg, yy, scaled_yy, scaled_dd}) *out++ = lane_sum(sum);
  for (int j = 0; j < length.head; ++j) {
    dot_gradient[j] = lane_sum(past_g[j]);
    dot_change[j] = lane_sum(past_y[j]);
  }
  for (int j = length.head; j < count; ++j) {
    const double scale = length.scale(move.past.directions[j]);
    dot_gradient[j] *= scale, dot_change[j] *= scale;
  }
}

// Reads g, d, the scaling and the changes; writes the scaling and the result.
template <class T, class Length>
[[gnu::flatten]] void rescale_block(const Rescale& job, Length length, Index begin, Index end,
                                    double* out) {
  T* const result = entries<T>(job.out);
  T* const scaling = entries<T>(job.scaling);
  const T* const gradient = entries<T>(job.gradient);
  using Entry = const Length::template Entry<T>;
  Entry *const direction = entries<Entry>(job.direction), *const newest =
                                                              entries<Entry>(job.changes.back());
  const double d_scale = length.scale(job.direction), y_scale = length.scale(job.changes.back());
  const auto change = [&](int j) { return entries<Entry>(job.changes[j]); };
  const auto weight = [&](int j) { return job.weights[j]; };
  const auto changes = length.copy(change);
  const auto weights = length.copy(weight);
  const int count = job.changes.size();
  const double unit = job.unit, per_dd = job.per_dd, per_yy = job.per_yy;
  const bool scaled = job.scaled;
  const Pack smallest = broadcast(std::sqrt(std::numeric_limits<T>::min())), largest = 1 / smallest;

  Pack yy{};
  auto products = length.copy([](int) { return Pack{}; });
  std::fill_n(out + 1, count, 0.0);
  length.for_tiles(begin, end, [&](Index first, Index last) {
    Tile tile;
    if constexpr (Length::tail) sum_tail(tile, first, last, length.head, count, change, weight);
    for_packs(first, last, [&](auto at) {
      const Pack d = d_scale * at(direction), y = y_scale * at(newest), old_h = at(scaling, 1);
      const Pack y_square = unit * y * y;
      const Pack grown = old_h + per_dd * d * d;
      const Pack h = min(max(grown / (1 + per_yy * y_square * old_h), smallest), largest);
      Pack q = at(gradient);
      if constexpr (Length::tail) q -= tile(at);
      for (int j = 0; j < length.head; ++j) q -= weights[j] * at(changes[j]);
      const Pack used = scaled ? h : broadcast(1);
      const Pack r = unit * q * used;
      yy += y_square * used;
      for (int j = 0; j < length.head; ++j) products[j] += r * at(changes[j]);
      if constexpr (Length::tail) tile(at) = r;
      at.store(scaling, h);
      at.store(result, r);
    });
    if constexpr (Length::tail)
      add_tail_products<1>({out + 1}, &tile, last, length.head, count, change);
  });
  *out++ = lane_sum(yy);
  for (int j = 0; j < length.head; ++j) *out++ = lane_sum(products[j]);
}

template <class T, class Length>
[[gnu::flatten]] void combine_block(T* result, std::span<const Term> terms, Length length,
                                    const T* gradient, Index begin, Index end, double* out) {
  using Entry = const Length::template Entry<T>;
  const auto vector = [&](int j) { return entries<Entry>(*terms[j].vector); };
  const auto weight = [&](int j) { return terms[j].weight; };
  const int before = terms.size() - length.head;  // here the tail comes first
  const auto vectors =
      length.copy([&](int j) { return entries<const T>(*terms[before + j].vector); });
  const auto weights = length.copy([&](int j) { return weight(before + j); });
  Pack d_norm{}, slope{}, square{};
  length.for_tiles(begin, end, [&](Index first, Index last) {
    Tile tile;
    if constexpr (Length::tail) sum_tail(tile, first, last, 0, before, vector, weight);
    for_packs(first, last, [&](auto at) {
      Pack d{};
      if constexpr (Length::tail) d = tile(at);
      for (int j = 0; j < length.head; ++j) d += weights[j] * at(vectors[j]);
      d_norm = max(d_norm, abs(d));
      slope += d * at(gradient);
      square += d * d;
      at.store(result, d);
    });
  });
  out[0] = lane_max(d_norm);
  out[1] = lane_sum(slope);
  out[2] = lane_sum(square);
}

template <class T>
[[gnu::flatten]] void adam_block(const AdamUpdate& job, Index begin, Index end, double* out) {
  T *const update = entries<T>(job.update), *const mean = entries<T>(job.mean);
  T* const magnitude = entries<T>(job.magnitude);
  const T* const gradient = entries<T>(job.gradient);
  const double momentum = job.momentum, beta2 = job.beta2;
  const double rate = job.rate, epsilon = job.epsilon, unit = job.unit, size = 1 / unit;
  // Where the gradient is zero, the mean would decay to subnormal numbers, which are slow.
  const double tiny = std::sqrt(std::numeric_limits<T>::min()) * epsilon;
  Pack d_norm{}, slope{}, square{};
  for_packs(begin, end, [&](auto at) {
    const Pack g = at(gradient), old = unit * at(magnitude);
    const Pack decayed = momentum * at(mean) + (1 - momentum) * g;
    const Pack m = abs(decayed) < tiny ? Pack{} : decayed;
    const Pack scaled = unit * g,
               root = sqrt(beta2 * old * old + (1 - beta2) * scaled * scaled) * size;
    const Pack d = -rate * m / (root + epsilon);
    d_norm = max(d_norm, abs(d));
    slope += d * g;
    square += d * d;
    at.store(mean, m);
    at.store(magnitude, root);
    at.store(update, d);
  });
  out[0] = lane_max(d_norm);
  out[1] = lane_sum(slope);
  out[2] = lane_sum(square);
}

}  // namespace conjgrad
