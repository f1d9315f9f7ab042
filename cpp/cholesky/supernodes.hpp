// The pattern of a Cholesky factor, as dense panels of columns that share their rows.
#pragma once

#include "matrix/sparse.hpp"

namespace conjgrad {

struct Supernodes {
  struct Panel {
    Column first, width;  // its columns
    Column height;        // its rows, of which its own columns are the first
    Index rows, values;   // where those begin
  };
  // Rows [begin, end) of the source are columns of the panel that it updates.
  struct Source {
    Column panel, begin, end;
  };

  // In a fill-reducing order. None if the factorisation would take over `most_flops`.
  static std::optional<Supernodes> of(const CsrPattern& pattern, double most_flops,
                                      const Executor& executor);
  static Supernodes dense(Index size);

  Index size() const { return std::ssize(order); }
  const Column* rows_of(const Panel& panel) const { return rows.data() + panel.rows; }

  std::vector<Column> order, rank;  // the matrix's row at each place, and the reverse
  std::vector<Panel> panels;
  std::vector<Column> rows;
  // Those of panel p begin at source_starts[p].
  std::vector<Source> sources;
  std::vector<Index> source_starts;
  // Panels from forests[f] up to forests[f + 1] need no others. The rest, at the top, come last.
  std::vector<Column> forests{0};

  Index entries = 0;
  double flops = 0;
  double scattered = 0;  // entries, over all updates
};

}  // namespace conjgrad
