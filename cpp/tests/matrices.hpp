// Test matrices, assembled from their entries.
#pragma once

#include <algorithm>
#include <numeric>
#include <tuple>

#include "matrix/views.hpp"
#include "tests/check.hpp"

namespace conjgrad::tests {

struct Triplets {
  Index size;
  std::vector<std::tuple<Index, Index, std::complex<double>>> items = {};

  // With its mirror image.
  void add(Index i, Index j, std::complex<double> value) {
    items.emplace_back(i, j, value);
    items.emplace_back(j, i, std::conj(value));
  }
};

template <class S>
struct Assembled {
  explicit Assembled(Triplets given) : starts(given.size + 1) {
    const auto place = [](const auto& item) { return std::get<0>(item) << 32 | std::get<1>(item); };
    std::ranges::stable_sort(given.items, {}, place);
    for (std::size_t k = 0; k < given.items.size(); ++k) {
      const auto [i, j, value] = given.items[k];
      if (k == 0 || place(given.items[k - 1]) != place(given.items[k])) {
        ++starts[i + 1];
        indices.push_back(j);
        values.emplace_back();
      }
      if constexpr (kComplex<S>) {
        values.back() += S(value);
      } else {
        values.back() += value.real();
      }
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
  }

  Csr<S> view() const {
    return {{std::ssize(starts) - 1, std::ssize(starts) - 1, starts.data(), indices.data()},
            values.data()};
  }

  std::vector<Index> starts;
  std::vector<Column> indices;
  std::vector<S> values;
};

// Entries at random, up to `band` from the diagonal.
inline Triplets scattered(Index size, Index count, Index band) {
  Triplets matrix{size};
  while (count-- > 0) {
    const Index row = random() % size;
    matrix.add(row, row + random() % std::min(band, size - row), {normal(), normal()});
  }
  return matrix;
}

inline Triplets banded(Index size, const std::vector<Index>& offsets) {
  Triplets matrix{size};
  for (const Index offset : offsets) {
    for (Index i = 0; i + offset < size; ++i) matrix.add(i, i + offset, normal());
  }
  return matrix;
}

// On a square grid.
inline Triplets laplacian(Index side) {
  Triplets matrix{side * side};
  for (Index i = 0; i < matrix.size; ++i) {
    matrix.add(i, i, 2);
    if (i % side > 0) matrix.add(i, i - 1, -1);
    if (i >= side) matrix.add(i, i - side, -1);
  }
  return matrix;
}

}  // namespace conjgrad::tests
