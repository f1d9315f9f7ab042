// Groups of columns that share no row, and so can be differenced at once (Curtis, Powell and Reid,
// IMA J. Appl. Math. 13, 1974).
#pragma once

#include "matrix/sparse.hpp"

namespace conjgrad {

struct Colouring {
  // Each column takes the first colour that is free.
  explicit Colouring(const CsrPattern& pattern) {
    std::vector<Index> places(pattern.entries());
    std::iota(places.begin(), places.end(), 0);
    by_column = transpose<Index>({pattern, places.data()}, 1, {});
    std::vector<Column> colours(pattern.columns), taken_by(pattern.columns, -1);
    for (Column j = 0; j < pattern.columns; ++j) {
      for (const Column i : rows(j)) {
        for (Index k = pattern.starts[i]; pattern.indices[k] < j; ++k)
          taken_by[colours[pattern.indices[k]]] = j;
      }
      while (taken_by[colours[j]] == j) ++colours[j];
      if (colours[j] == std::ssize(groups)) groups.emplace_back();
      groups[colours[j]].push_back(j);
    }
  }

  std::span<const Column> rows(Index j) const { return by_column.indices_of(j); }

  std::vector<std::vector<Column>> groups;
  Sparse<Index> by_column;  // its values are the entries' places in the pattern
};

}  // namespace conjgrad
