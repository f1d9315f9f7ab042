// The columns of an incomplete factor, formed one after another.
#pragma once

#include <atomic>
#include <span>

#include "matrix/layout.hpp"

namespace conjgrad::cholesky {

// Entries below this, relative to their diagonals, are dropped.
inline constexpr double kThreshold = 0.015;
// The most entries of L for each of A.
inline constexpr double kFill = 1.25;
// Bounds the work that a dense row or column can cause.
inline constexpr Index kLongestColumn = 256;
// Columns formed between two chances to interrupt.
inline constexpr Index kColumnsPerPoll = 16384;

// Rows that are eliminated in turn, and their columns of L. They are numbered from 0, and the
// separator's rows follow them.
template <class S>
struct Front {
  struct Entry {
    Column row;
    Narrow<S> value;  // single precision is plenty for a preconditioner
  };

  std::vector<Column> rows;  // of the matrix
  Buffer<Index> starts;
  Buffer<Entry> entries;
  Buffer<double> inverse_pivots;
  Buffer<Wide<S>> work;

  Index size() const { return std::ssize(rows); }

  // work = D⁻¹L⁻¹ work. Returns this front's share of r·z.
  double forward() {
    Wide<S>* const w = work.data();
    const Entry* entry = entries.data();
    double dot = 0;
    // The next row's share goes in a register, since waiting on memory for it would set the pace.
    Wide<S> carried{};
    for (Index j = 0; j < size(); ++j) {
      const Wide<S> known = w[j] - std::exchange(carried, 0);
      const Entry* const end = &entries[starts[j + 1]];
      if (entry < end && entry->row == j + 1) carried = times(Wide<S>(entry++->value), known);
      for (; entry < end; ++entry) w[entry->row] -= times(Wide<S>(entry->value), known);
      w[j] = known * inverse_pivots[j];
      dot += real_dot(known, w[j]);
    }
    if (carried != 0.0) w[size()] -= carried;
    return dot;
  }

  // work = L⁻ᴴ work, which is also written to this front's rows of z.
  void backward(S* z) {
    Wide<S>* const w = work.data();
    const auto term = [=](const Entry& entry) {
      return times(conjugate(Wide<S>(entry.value)), w[entry.row]);
    };
    const Entry* entry = &entries[starts[size()]];
    Wide<S> last = w[size()];  // as above, the row just solved is kept in a register
    for (Index j = size(); j-- > 0;) {
      const Entry* const begin = &entries[starts[j]];
      Wide<S> sum = w[j], other{};
      for (; entry - begin > 2; entry -= 2) {
        sum -= term(entry[-1]);
        other -= term(entry[-2]);
      }
      if (entry - begin == 2) other -= term(*--entry);
      sum += other;
      if (entry > begin) {
        --entry;
        sum -= times(conjugate(Wide<S>(entry->value)), entry->row == j + 1 ? last : w[entry->row]);
      }
      w[j] = last = sum;
      z[rows[j]] = S(sum);
    }
  }
};

struct Settings {
  double unit;
  double modification;        // the share of dropped entries that goes onto the diagonal
  double shift = 0;           // the diagonal is multiplied by 1 + shift
  bool same_pattern = false;  // keep exactly the matrix's own entries, whatever their size

  // What to try after a pivot has failed. A shift spoils the smallest eigenvalues, so first comes
  // the matrix's own pattern, which on stiff elements often holds where the largest entries do not.
  void fall_back() {
    same_pattern = shift == 0 && !same_pattern;
    if (!same_pattern) shift = std::max(4 * shift, 0.004);
  }
};

// Forms one front's columns from left to right. Each earlier column is in the list of the next
// row that it has an entry in (Jones and Plassmann, ACM TOMS 21, 1995).
template <class S>
class alignas(64) Elimination {
 public:
  // `ranks` gives each row's place in the whole order. This front's begin at `first`, and `beyond`
  // separator rows follow.
  Elimination(const Csr<S>& matrix, const double* diagonal, const Column* ranks, Front<S>& front,
              Index first, const std::vector<Column>& beyond)
      : matrix_(matrix),
        diagonal_(diagonal),
        ranks_(ranks),
        front_(front),
        first_(first),
        beyond_(beyond),
        span_(front.size() + std::ssize(beyond)),
        rows_(span_),
        waiting_(front.size()),
        touched_(span_ + 1) {
    Index stored = 0;
    for (const Column row : front.rows) stored += matrix.starts[row + 1] - matrix.starts[row];
    front.entries = Buffer<typename Front<S>::Entry>(kFill * stored + kLongestColumn + 1);
    front.starts = Buffer<Index>(front.size() + 1);
    front.inverse_pivots = Buffer<double>(front.size());
    front.work = Buffer<Wide<S>>(span_ + 1);
    front.work[span_] = 0;
  }

  // Goes back to the first column. The separator is given the two finished halves.
  void begin(const Settings& settings, std::span<Elimination> earlier = {}) {
    settings_ = settings;
    earlier_ = earlier;
    next_column_ = 0;
    allowance_ = kLongestColumn;
    reset_rows();
  }

  bool done() const { return next_column_ == front_.size(); }

  // Forms some columns, unless a pivot fails here or in the other half.
  void proceed(std::atomic<bool>& failed) {
    const Index end = std::min(next_column_ + kColumnsPerPoll, front_.size());
    for (Index& j = next_column_; j < end && !failed.load(std::memory_order_relaxed); ++j) {
      count_ = 0;
      allowance_ += kFill * gather_from_matrix(j);
      given_ = count_;
      for (Elimination& other : earlier_) {
        other.subtract_columns(other.front_.size() + j, *this, other.front_.size());
      }
      subtract_columns(j, *this, 0);
      if (!store_column(j, std::min<Index>(allowance_, kLongestColumn))) failed = true;
      allowance_ -= front_.starts[j + 1] - front_.starts[j];
    }
  }

 private:
  struct Row {
    double pivot;
    double weight;  // 1 / its diagonal
    Column head;    // the first column whose next entry is in this row
    bool touched;
  };
  struct Waiting {
    Column next;
    Column used;  // how many of its entries lie above the row whose list it is in
  };

  void reset_rows() {
    for (Index i = 0; i < span_; ++i) {
      const bool own = i < front_.size();
      const double diagonal =
          settings_.unit * diagonal_[own ? front_.rows[i] : beyond_[i - front_.size()]];
      const double usable = diagonal > 0 ? diagonal : 1;
      rows_[i] = {own ? (1 + settings_.shift) * usable : 0, 1 / usable, -1, false};
      for (const Elimination& other : earlier_) {
        rows_[i].pivot += other.rows_[other.front_.size() + i].pivot;
      }
      front_.work[i] = 0;
    }
    front_.starts[0] = 0;
  }

  void add(Column row, Wide<S> value) {
    touched_[count_] = row;
    count_ += !std::exchange(rows_[row].touched, true);
    front_.work[row] += value;
  }

  // Returns the number of entries in the matrix's row.
  Index gather_from_matrix(Index j) {
    const Index row = front_.rows[j], separator = matrix_.rows - std::ssize(beyond_);
    for (Index k = matrix_.starts[row]; k < matrix_.starts[row + 1]; ++k) {
      const Index rank = ranks_[matrix_.indices[k]];
      const Index local = rank >= separator ? front_.size() + rank - separator : rank - first_;
      // An entry with no mirror image may point into the other half; it is mere rounding.
      if (local > j && (local < front_.size() || rank >= separator)) {
        add(local, settings_.unit * conjugate(Wide<S>(matrix_.values[k])));
      }
    }
    return matrix_.starts[row + 1] - matrix_.starts[row];
  }

  // Subtracts this front's columns that have an entry in `row` from the column that `target` is
  // forming, whose rows are numbered `offset` lower.
  void subtract_columns(Index row, Elimination& target, Index offset) {
    for (Column k = rows_[row].head; k >= 0;) {
      const auto* entry = &front_.entries[front_.starts[k] + waiting_[k].used++];
      const auto* const end = &front_.entries[front_.starts[k + 1]];
      const Wide<S> factor = -conjugate(Wide<S>(entry->value)) / front_.inverse_pivots[k];
      while (++entry < end) target.add(entry->row - offset, times(Wide<S>(entry->value), factor));
      enlist(std::exchange(k, waiting_[k].next));
    }
  }

  void enlist(Column k) {
    const Index next = front_.starts[k] + waiting_[k].used;
    if (next < front_.starts[k + 1]) {
      waiting_[k].next = std::exchange(rows_[front_.entries[next].row].head, k);
    }
  }

  bool store_column(Index j, Index most) {
    Wide<S>* const work = front_.work.data();
    const auto size = [&](Column i) { return real_dot(work[i], work[i]) * rows_[i].weight; };
    const double least = kThreshold * kThreshold * rows_[j].pivot;
    Column* const begin = touched_.data();
    Column* kept = begin;
    for (Column* i = begin; i < begin + count_; ++i) {
      const bool keep = settings_.same_pattern ? i < begin + given_ : size(*i) > least;
      std::swap(*kept, *i);
      // Between diagonals far apart, an entry of L may not fit in single precision.
      kept += keep && magnitude(work[*kept]) < 1e37 * rows_[j].pivot;
    }
    if (kept - begin > most) {
      std::nth_element(begin, begin + most, kept,
                       [&](Column a, Column b) { return size(a) > size(b); });
      kept = begin + most;
    }
    std::sort(begin, kept);

    double pivot = rows_[j].pivot;
    for (const Column* i = kept; settings_.modification > 0 && i < begin + count_; ++i) {
      const double dropped = settings_.modification * std::real(work[*i]);
      pivot += dropped;
      rows_[*i].pivot += dropped;
    }
    // A pivot that cancels to nothing belongs to a singular matrix, for which any will do.
    if (std::abs(pivot) * rows_[j].weight < 1e-13 && kept == begin) pivot = 1 / rows_[j].weight;
    const double inverse = front_.inverse_pivots[j] = 1 / pivot;

    Index next = front_.starts[j];
    for (const Column* i = begin; i < kept; ++i) {
      front_.entries[next++] = {*i, Narrow<S>(work[*i] * inverse)};
      rows_[*i].pivot -= real_dot(work[*i], work[*i] * inverse);
    }
    front_.starts[j + 1] = next;
    waiting_[j].used = 0;
    enlist(j);
    for (const Column* i = begin; i < begin + count_; ++i) {
      work[*i] = 0;
      rows_[*i].touched = false;
    }
    return pivot * rows_[j].weight >= 1e-13;
  }

  const Csr<S>& matrix_;
  const double* diagonal_;
  const Column* ranks_;
  Front<S>& front_;
  Index first_;
  const std::vector<Column>& beyond_;
  Index span_;
  Settings settings_{};
  std::span<Elimination> earlier_;
  Index next_column_ = 0;
  double allowance_ = 0;  // the entries that L may yet take
  Buffer<Row> rows_;
  Buffer<Waiting> waiting_;
  Buffer<Column> touched_;  // the rows of the column being formed, whose values are in front.work
  Index count_ = 0;
  Index given_ = 0;  // how many of them, the first, the matrix itself has
};

}  // namespace conjgrad::cholesky
