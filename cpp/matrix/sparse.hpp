// Compressed rows that own their arrays, and the passes that build them.
#pragma once

#include <bit>
#include <ranges>

#include "driver/executor.hpp"
#include "matrix/layout.hpp"

namespace conjgrad {

// Each entry has `width` values.
template <class T>
struct Sparse : Csr<T> {
  Sparse() = default;
  Sparse(Index rows, Index columns, int width = 1) : width(width), own_starts(rows + 1) {
    this->rows = rows, this->columns = columns, this->starts = own_starts.data();
    own_starts[0] = 0;
  }

  // Once the starts are filled in.
  void allocate() {
    this->indices = (own_indices = Buffer<Column>(this->entries())).data();
    this->values = (own_values = Buffer<T>(this->entries() * width)).data();
  }

  int width = 1;
  Buffer<Index> own_starts;
  Buffer<Column> own_indices;
  Buffer<T> own_values;
};

// Takes consecutive rows of unknown length.
template <class T>
class RowWriter {
 public:
  RowWriter(Index* ends, int width, Buffer<Column> indices, Buffer<T> values, Index capacity)
      : indices(std::move(indices)),
        values(std::move(values)),
        ends_(ends),
        width_(width),
        capacity_(capacity) {}

  // The places for the next row's indices and values.
  std::pair<Column*, T*> add_row(Index length) {
    if (size + length > capacity_) grow(2 * (size + length));
    const Index start = std::exchange(size, size + length);
    *ends_++ = size;
    return {&indices[start], &values[start * width_]};
  }

  Index size = 0;
  Buffer<Column> indices;
  Buffer<T> values;

 private:
  void grow(Index capacity) {
    const Buffer<Column> old_indices = std::exchange(indices, Buffer<Column>(capacity));
    const Buffer<T> old_values = std::exchange(values, Buffer<T>(capacity * width_));
    std::copy_n(old_indices.data(), size, indices.data());
    std::copy_n(old_values.data(), size * width_, values.data());
    capacity_ = capacity;
  }

  Index* ends_;
  int width_;
  Index capacity_;
};

// Fills in `out`. write(begin, end, writer) adds `height` rows for each index of a part. A row is
// likely to have no more than `length` entries.
template <class T>
void build_rows(Sparse<T>& out, const Parts& parts, int height, Index length,
                const Executor& executor, const auto& write) {
  std::vector<std::optional<RowWriter<T>>> writers(parts.count());
  Index* const ends = out.own_starts.data() + 1;
  const Buffer<Column> indices(out.rows * length);
  const Buffer<T> values(out.rows * length * out.width);
  executor.each(parts.count(), [&](Index part) {
    const Index begin = parts.begin(part), end = parts.end(part), first = begin * height * length;
    write(begin, end,
          writers[part].emplace(
              ends + begin * height, out.width, Buffer<Column>(borrow(&indices[first])),
              Buffer<T>(borrow(&values[first * out.width])), (end - begin) * height * length));
  });
  std::vector<Index> offsets{0};
  for (const auto& writer : writers) offsets.push_back(offsets.back() + writer->size);
  executor.each(parts.count(), [&](Index part) {
    for (Index row = parts.begin(part) * height; row < parts.end(part) * height; ++row)
      ends[row] += offsets[part];
  });
  out.allocate();
  executor.each(parts.count(), [&](Index part) {
    const auto writer = std::exchange(writers[part], std::nullopt);
    std::copy_n(writer->indices.data(), writer->size, &out.own_indices[offsets[part]]);
    std::copy_n(writer->values.data(), writer->size * out.width,
                &out.own_values[offsets[part] * out.width]);
  });
}

// With sorted rows. Each entry's `width` values move together.
template <class T>
Sparse<T> transpose(const Csr<T>& matrix, int width, const Executor& executor) {
  const Index count =
      std::clamp<Index>(matrix.entries() / (2 * matrix.columns + 20'000), 1, executor.threads);
  const Parts parts(matrix.rows, count, [&](Index row) { return matrix.starts[row]; });
  // Each part's entries in each column, and then the place of its next.
  const Buffer<Index> places(count * matrix.columns);
  executor.each(count, [&](Index part) {
    Index* const own = &places[part * matrix.columns];
    std::fill_n(own, matrix.columns, 0);
    const Index end = matrix.starts[parts.end(part)];
    for (Index k = matrix.starts[parts.begin(part)]; k < end; ++k) ++own[matrix.indices[k]];
  });
  Sparse<T> out(matrix.columns, matrix.rows, width);
  for (Index j = 0, next = 0; j < matrix.columns; out.own_starts[++j] = next) {
    for (Index part = 0; part < count; ++part)
      next += std::exchange(places[part * matrix.columns + j], next);
  }
  out.allocate();
  executor.each(count, [&](Index part) {
    Index* const own = &places[part * matrix.columns];
    for (Index i = parts.begin(part); i < parts.end(part); ++i) {
      for (Index k = matrix.starts[i], end = matrix.starts[i + 1]; k < end; ++k) {
        const Index place = own[matrix.indices[k]]++;
        out.own_indices[place] = i;
        if (width == 1) out.own_values[place] = matrix.values[k];
        for (int c = 0; width > 1 && c < width; ++c)
          out.own_values[place * width + c] = matrix.values[k * width + c];
      }
    }
  });
  return out;
}

// Gustavson's sparse accumulator: sums of `width` numbers under keys below `size`.
class Accumulator {
 public:
  Accumulator(Index size, int width)
      : places_(zeros<Column>(size)), keys_(size + 1), sums_(zeros<double>((size + 1) * width)) {}

  // For inner loops: a copy of the state that can stay in registers.
  class Cursor {
   public:
    explicit Cursor(Accumulator& owner)
        : owner_(owner),
          places_(owner.places_.data()),
          keys_(owner.keys_.data()),
          sums_(owner.sums_.data()),
          count_(owner.count_) {}
    ~Cursor() { owner_.count_ = count_; }

    // Free of branches, since whether a key is new cannot be predicted.
    double* at(Column key, int width) {
      const Index old = places_[key], fresh = old == 0;
      count_ += fresh;
      const Index place = old | (-fresh & count_);
      places_[key] = place, keys_[place] = key;
      return sums_ + place * width;
    }

    // Calls visit(key, sums) on each, and clears it.
    void drain(int width, const auto& visit) {
      for (Index place = 1; place <= count_; ++place) {
        visit(keys_[place], sums_ + place * width);
        places_[keys_[place]] = 0;
        for (int c = 0; c < width; ++c) sums_[place * width + c] = 0;
      }
      count_ = 0;
    }

   private:
    Accumulator& owner_;
    Column *places_, *keys_;
    double* sums_;
    Index count_;
  };

  double* at(Column key, int width) { return Cursor(*this).at(key, width); }
  Index size() const { return count_; }
  // In order of arrival, unless the caller sorts them.
  std::span<Column> keys() const { return {keys_.data() + 1, std::size_t(count_)}; }
  double* sums(Column key, int width) const { return &sums_[Index{places_[key]} * width]; }

  void clear(int width) {
    for (const Column key : keys()) places_[key] = 0;
    std::fill_n(&sums_[width], std::exchange(count_, 0) * width, 0.0);
  }

 private:
  Buffer<Column> places_, keys_;
  Buffer<double> sums_;
  Index count_ = 0;
};

}  // namespace conjgrad
