// A row of RÂ at a time is multiplied by P, so that no intermediate product is stored. All of it is
// in double precision: the energies of smooth vectors are what is left after cancellation.
#include <cstring>

#include "multigrid/coarsening.hpp"

namespace conjgrad {
namespace {

struct Sums {
  Accumulator fine, coarse;
  std::vector<Column> keys = {};
  std::vector<double> terms = {};
};

// Adds multiples of rows to an accumulator. The ends of short rows cannot be predicted, so their
// terms are first laid end to end, by copies of a fixed length.
template <class T>
class RowSum {
 public:
  RowSum(const Csr<T>& matrix, Sums& space, Accumulator& sum)
      : matrix_(matrix), space_(space), sum_(sum) {}

  // All at once, so that their misses overlap.
  void prefetch(std::span<const Column> rows, const double* scale) const {
    for (const Column row : rows) {
      const Index start = matrix_.starts[row];
      __builtin_prefetch(scale + row);
      __builtin_prefetch(matrix_.indices + start),
          __builtin_prefetch(matrix_.indices + start + kRun);
      __builtin_prefetch(matrix_.values + start), __builtin_prefetch(matrix_.values + start + kRun);
    }
  }

  void add(Index row, double factor) {
    const Index start = matrix_.starts[row], length = matrix_.starts[row + 1] - start;
    if (size_ + length + kRun > std::ssize(space_.keys)) {
      space_.keys.resize(2 * (size_ + length + kRun));
      space_.terms.resize(space_.keys.size());
    }
    Column* __restrict keys = &space_.keys[size_];
    double* __restrict terms = &space_.terms[size_];
    const auto copy = [&](Index from, auto count) {
      std::memcpy(keys + from, matrix_.indices + start + from, count * sizeof(Column));
#pragma omp simd
      for (Index k = from; k < from + count; ++k) terms[k] = factor * matrix_.values[start + k];
    };
    if (start + length + kRun > entries_)
      copy(0, length);
    else
      for (Index from = 0; from < length; from += kRun)
        copy(from, std::integral_constant<Index, kRun>());
    size_ += length;
  }

  void finish() {
    Accumulator::Cursor sum(sum_);
    const Column* const keys = space_.keys.data();
    const double* const terms = space_.terms.data();
    for (Index k = 0; k < size_; ++k) *sum.at(keys[k], 1) += terms[k];
  }

 private:
  static constexpr Index kRun = 8;

  const Csr<T> matrix_;
  const Index entries_ = matrix_.entries();
  Sums& space_;
  Accumulator& sum_;
  Index size_ = 0;
};

[[gnu::flatten]] void multiply_row(Index row, const Csr<float> R, const Equilibrated& matrix,
                                   const Csr<float> P, std::integral_constant<int, 1>, Sums& sums) {
  const double* const scale = matrix.scale.data();
  RowSum<double> fine(matrix.A, sums, sums.fine);
  fine.prefetch({R.indices + R.starts[row], R.indices + R.starts[row + 1]}, scale);
  for (Index r = R.starts[row]; r < R.starts[row + 1]; ++r)
    fine.add(R.indices[r], matrix.sign * scale[R.indices[r]] * R.values[r]);
  fine.finish();
  RowSum<float> coarse(P, sums, sums.coarse);
  coarse.prefetch(sums.fine.keys(), scale);
  Accumulator::Cursor(sums.fine).drain(
      1, [&](Index j, const double* sum) { coarse.add(j, scale[j] * *sum); });
  coarse.finish();
}

// Leaves the block row's sums in `coarse`, each block by columns.
[[gnu::flatten]] void multiply_row(Index row, const Csr<float> R, const Equilibrated& matrix,
                                   const Csr<float> P, auto modes, Sums& sums) {
  const Csr<double> A = matrix.A;
  const double* const scale = matrix.scale.data();
  Accumulator::Cursor fine(sums.fine), coarse(sums.coarse);
  double left[kMostModes];
  for (Index r = R.starts[row]; r < R.starts[row + 1]; ++r) {
    const Index i = R.indices[r];
    for (int c = 0; c < modes; ++c) left[c] = matrix.sign * scale[i] * R.values[r * modes + c];
    for (Index k = A.starts[i], end = A.starts[i + 1]; k < end; ++k) {
      double* const sum = fine.at(A.indices[k], modes);
      const double entry = A.values[k];
      for (int c = 0; c < modes; ++c) sum[c] += entry * left[c];
    }
  }
  fine.drain(modes, [&](Index j, const double* sum) {
    for (int c = 0; c < modes; ++c) left[c] = scale[j] * sum[c];
    for (Index k = P.starts[j], end = P.starts[j + 1]; k < end; ++k) {
      double* const block = coarse.at(P.indices[k], modes * modes);
      for (int d = 0; d < modes; ++d) {
        const double entry = P.values[k * modes + d];
        for (int c = 0; c < modes; ++c) block[d * modes + c] += entry * left[c];
      }
    }
  });
}

}  // namespace

std::optional<Sparse<double>> galerkin_product(const Sparse<float>& R, const Equilibrated& matrix,
                                               const Sparse<float>& P, double shift, double most,
                                               const Executor& executor) {
  struct TooLarge {};
  const Index size = R.rows * P.width;
  Sparse<double> out(size, size);
  const double work = 1.0 * R.entries() * matrix.A.entries() / matrix.A.rows;
  const Parts parts(R.rows, Parts::count_for(work / 2), [&](Index row) { return R.starts[row]; });
  ScratchPool<Sums> scratch([&] { return Sums{{P.rows, P.width}, {R.rows, P.width * P.width}}; });
  // Aggregates have about 9 neighbours in a plane, and 30 in space.
  const Index length = P.width * (R.entries() < 24 * size ? 12 : 36);
  std::atomic<Index> total = 0;
  const auto write = [&](Index begin, Index end, RowWriter<double>& writer, Sums& sums,
                         auto modes) {
    const int square = modes * modes;
    for (Index row = begin; row < end; ++row, sums.coarse.clear(square)) {
      multiply_row(row, R, matrix, P, modes, sums);
      for (int c = 0; c < modes; ++c) sums.coarse.at(row, square)[c * modes + c] += shift;
      std::ranges::sort(sums.coarse.keys());
      for (int c = 0; c < modes; ++c) {
        auto [indices, values] = writer.add_row(sums.coarse.size() * modes);
        for (const Column other : sums.coarse.keys()) {
          const double* const block = sums.coarse.sums(other, square);
          for (int d = 0; d < modes; ++d)
            *indices++ = other * modes + d, *values++ = block[d * modes + c];
        }
      }
      if (writer.size > most) throw TooLarge{};
    }
    if ((total += writer.size) > most) throw TooLarge{};
  };
  try {
    build_rows(out, parts, P.width, length, executor, [&](Index begin, Index end, auto& writer) {
      scratch.use([&](Sums& sums) {
        with_modes(P.width, [&](auto modes) { write(begin, end, writer, sums, modes); });
      });
    });
  } catch (const TooLarge&) {
    return std::nullopt;
  }
  return out;
}

}  // namespace conjgrad
