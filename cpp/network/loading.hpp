// Between tables, which hold whole rows, and sheets, whose lanes run across rows.
#pragma once

#include "network/products.hpp"
#include "network/table.hpp"

namespace conjgrad::CONJGRAD_ISA {

// In a block. Fewer would spend their time adding up lanes; more would leave the cache.
inline constexpr Index kBlockRows = 256;

// Zeroes the rest of the last strip.
template <class T>
void pad(Sheet<T> sheet, Index rows) {
  constexpr int strip_rows = Sheet<T>::kStripRows;
  if (rows % strip_rows == 0) return;
  for (Index unit = 0; unit < sheet.units; ++unit) {
    std::fill_n(sheet.row(rows) + unit * strip_rows, strip_rows - rows % strip_rows, T{});
  }
}

// Fills the units of one register of rows, an entry at a time.
template <class T, class S>
void load_entries(lanes::Of<T>* units, const Table& table, const S* const* sources) {
  constexpr int count = lanes::kCount<lanes::Of<T>>;
  for (Index column = 0; column < table.columns; ++column) {
    T* const target = reinterpret_cast<T*>(units + 2 * column);
    const Index at = column * table.column_stride;
    if (table.scale) {
      const double shift = table.shift[column], scale = table.scale[column];
      for (int r = 0; r < count; ++r) target[r] = T((sources[r][at] - shift) * scale);
    } else {
      for (int r = 0; r < count; ++r) target[r] = T(sources[r][at]);
    }
  }
}

// The same a square at a time, for contiguous rows that are at least a register long.
template <class T, class S>
[[gnu::flatten]] void load_squares(lanes::Of<T>* units, const Table& table,
                                   const S* const* sources) {
  using V = lanes::Of<T>;
  constexpr int count = lanes::kCount<V>;
  using Wide = lanes::Of<double, count>;
  typedef S Stored __attribute__((vector_size(count * sizeof(S)), aligned(sizeof(S))));
  typedef double Factors __attribute__((vector_size(sizeof(Wide)), aligned(sizeof(double))));
  for (Index next = 0; next < table.columns; next += count) {
    const Index first = std::min(next, table.columns - count);
    V square[count];
#pragma GCC unroll 16
    for (int r = 0; r < count; ++r) {
      __builtin_prefetch(sources[count + r] + first);
      const Stored& stored = *reinterpret_cast<const Stored*>(sources[r] + first);
      if (table.scale) {
        const Wide centred = __builtin_convertvector(stored, Wide) -
                             *reinterpret_cast<const Factors*>(table.shift + first);
        square[r] = __builtin_convertvector(
            centred * *reinterpret_cast<const Factors*>(table.scale + first), V);
      } else {
        square[r] = __builtin_convertvector(stored, V);
      }
    }
    lanes::transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < count; ++i) units[2 * (first + i)] = square[i];
  }
}

template <class T>
void load(Sheet<T> sheet, const Table& table, Selection rows) {
  constexpr int count = lanes::kCount<lanes::Of<T>>;
  visit_entry_type(table.type, [&]<class S>(S) {
    // Past the last row it is repeated, to be zeroed below, or only prefetched.
    const S* sources[kBlockRows + count];
    const Index registers = (rows.count + count - 1) / count;
    for (Index r = 0; r < (registers + 1) * count; ++r) {
      const Index row = rows[std::min(r, rows.count - 1)];
      sources[r] = static_cast<const S*>(table.values) + row * table.row_stride;
      if (rows.listed) __builtin_prefetch(sources[r]);
    }
    for (Index index = 0; index < registers; ++index) {
      auto* const units = sheet.strip(index / 2) + index % 2;
      if constexpr (std::is_floating_point_v<S>) {
        if (table.column_stride == 1 && table.columns >= count) {
          load_squares<T>(units, table, sources + index * count);
          continue;
        }
      }
      load_entries<T>(units, table, sources + index * count);
    }
  });
  pad(sheet, rows.count);
}

// Turns a column of class numbers into a 1 for each row's class.
template <class T>
void load_classes(Sheet<T> sheet, const Table& table, Selection rows) {
  using V = lanes::Of<T>;
  load(sheet, table, rows);
  for (Index half = 0; half / 2 * Sheet<T>::kStripRows < rows.count; ++half) {
    V* const units = sheet.strip(half / 2) + half % 2;
    const V classes = units[0];
    for (Index j = 0; j < sheet.units; ++j) units[2 * j] = classes == T(j) ? lanes::all<V>(1) : V{};
  }
}

template <class T>
void unload(T* out, Sheet<T> sheet, Selection rows) {
  for (Index r = 0; r < rows.count; ++r) {
    const T* const source = sheet.row(r);
    T* const target = out + rows[r] * sheet.units;
    for (Index j = 0; j < sheet.units; ++j) target[j] = source[j * Sheet<T>::kStripRows];
  }
}

// Calls visit(column, entry) on a row of a sparse table, and last on the constant unit.
template <class T, class Visit>
void for_entries(const Table& table, Index row, const Visit& visit) {
  visit_entry_type(table.type, [&]<class S>(S) {
    for (Index k = table.starts[row]; k < table.starts[row + 1]; ++k) {
      const Index column = table.indices[k];
      const double entry = static_cast<const S*>(table.values)[k];
      visit(column, T(table.scale ? entry * table.scale[column] : entry));
    }
  });
  visit(table.columns, T(1));
}

// The first layer's sums for sparse inputs. `sums` has room for one row of them.
template <class T>
void multiply_sparse(Sheet<T> out, const Table& inputs, Selection rows, const T* matrix, T* sums) {
  for (Index r = 0; r < rows.count; ++r) {
    std::fill_n(sums, out.units, T{});
    for_entries<T>(inputs, rows[r], [&](Index column, T entry) {
      for (Index j = 0; j < out.units; ++j) sums[j] += entry * matrix[column * out.units + j];
    });
    for (Index j = 0; j < out.units; ++j) out.row(r)[j * Sheet<T>::kStripRows] = sums[j];
  }
  pad(out, rows.count);
}

template <class T>
void correlate_sparse(double* gradient, const Table& inputs, Selection rows, Sheet<T> errors,
                      T* one_row) {
  const Index units = errors.units;
  for (Index r = 0; r < rows.count; ++r) {
    for (Index j = 0; j < units; ++j) one_row[j] = errors.row(r)[j * Sheet<T>::kStripRows];
    for_entries<T>(inputs, rows[r], [&](Index column, T entry) {
      for (Index j = 0; j < units; ++j) gradient[column * units + j] += entry * one_row[j];
    });
  }
}

}  // namespace conjgrad::CONJGRAD_ISA
