// Compressed sparse rows, the layout that needs no conversion.
#include <array>
#include <bit>

#include "matrix/layout.hpp"
#include "vector/pack.hpp"

namespace conjgrad {
namespace {

// Of an entry above the diagonal. A stored zero is no entry.
template <class Number>
std::uint64_t fingerprint(Index i, Index j, Number entry) {
  const auto bits = [](double part) {
    return std::bit_cast<std::uint64_t>(part + 0.0);  // -0 is 0
  };
  std::uint64_t print = mix(i << 32 | j, bits(std::real(entry)));
  if constexpr (kComplex<Number>) print = mix(print, bits(entry.imag()));
  return entry == 0.0 ? 0 : print;
}

struct Findings {
  bool in_range = true;
  bool finite = true;
  bool sorted = true;
  double least_entry = 0;
  bool grounded = true;
  std::uint64_t fingerprint = 0;  // those of the upper entries, less those of their mirror images
};

template <class S>
Findings survey_rows(const Csr<S> matrix, Index begin, Index end, double* diagonal) {
  // What needs no rows goes in flat loops, which vectorise.
  const Index first = matrix.starts[begin], last = matrix.starts[end];
  std::uint32_t largest = 0;
  Index not_finite = 0, descents = 0;
  for (Index k = first; k < last; ++k) {
    largest = std::max(largest, static_cast<std::uint32_t>(matrix.indices[k]));
    not_finite += matrix.values[k] - matrix.values[k] != S{};
  }
  double least = kInfinity;
#pragma omp simd reduction(min : least)
  for (Index k = first; k < last; ++k) {
    const double size = magnitude(Wide<S>(matrix.values[k]));
    least = std::min(least, size > 0 ? size : kInfinity);
  }
  for (Index k = first + 1; k < last; ++k) descents += matrix.indices[k] <= matrix.indices[k - 1];

  std::uint64_t prints = 0;
  bool grounded = true;
  for (Index i = begin; i < end; ++i) {
    Index k = matrix.starts[i];
    const Index row_end = matrix.starts[i + 1];
    if (k > first && k < row_end) descents -= matrix.indices[k] <= matrix.indices[k - 1];
    for (; k < row_end && matrix.indices[k] < i; ++k) {
      prints -= fingerprint(matrix.indices[k], i, conjugate(Wide<S>(matrix.values[k])));
    }
    const S own = k < row_end && matrix.indices[k] == i ? matrix.values[k++] : S{};
    diagonal[i] = std::real(own);
    prints += std::imag(own) != 0;
    for (; k < row_end; ++k) prints += fingerprint(i, matrix.indices[k], Wide<S>(matrix.values[k]));
    if (!grounded) continue;
    double sum = 0;
    for (const S entry : matrix.row(i)) sum += std::real(entry);
    grounded = sum / diagonal[i] >= 0.1;
  }
  return {largest < matrix.rows, not_finite == 0, descents == 0, least, grounded, prints};
}

// u·Av - v·Au for random u and v, scaled as the diagonal is, has about the size of all the
// asymmetry together. It takes two threaded products' time, where finding the worst takes twenty.
template <class S>
bool asymmetry_is_rounding(const Csr<S>& matrix, const Buffer<double>& diagonal, int threads) {
  if (kComplex<S>) return false;
  const Buffer<std::array<double, 2>> probes(matrix.rows);
  Parts parts = parts_of(matrix);
  parts.each(threads, [&](Index, Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const std::uint64_t bits = mix(i, mix(i, 0));
      const double scale = 0x1p-31 / std::sqrt(std::abs(diagonal[i]));
      probes[i] = {scale * static_cast<std::int32_t>(bits),
                   scale * static_cast<std::int32_t>(bits >> 32)};
    }
  });
  const double total = parts.sum(threads, [&](Index, Index begin, Index end) {
    double sum = 0;
    for (Index i = begin; i < end; ++i) {
      double au = 0, av = 0;
      for (Index k = matrix.starts[i]; k < matrix.starts[i + 1]; ++k) {
        au += std::real(matrix.values[k]) * probes[matrix.indices[k]][0];
        av += std::real(matrix.values[k]) * probes[matrix.indices[k]][1];
      }
      sum += probes[i][0] * av - probes[i][1] * au;
    }
    return sum;
  });
  return std::abs(total) <= 16 * std::numeric_limits<double>::epsilon() * std::sqrt(matrix.rows);
}

// Rows are sorted, so going down the matrix meets each row's lower entries in their stored order.
template <class S>
Asymmetry measure_asymmetry(const Csr<S>& matrix, const Buffer<double>& diagonal) {
  const std::vector<double> roots = diagonal_roots(diagonal, matrix.rows);
  std::vector<Index> unmatched(matrix.starts, matrix.starts + matrix.rows);
  Asymmetry worst;
  const auto note = [&](Index i, Index j, Wide<S> entry, Wide<S> mirror) {
    worst.note(i, j, entry, mirror, roots.data());
  };
  // The entry (row, column), after noting that those before it have no mirror image.
  const auto take = [&](Index row, Index column) -> S {
    Index& k = unmatched[row];
    const Index end = matrix.starts[row + 1];
    for (; k < end && matrix.indices[k] < column; ++k) {
      note(row, matrix.indices[k], matrix.values[k], 0);
    }
    return k < end && matrix.indices[k] == column ? matrix.values[k++] : S{};
  };
  for (Index i = 0; i < matrix.rows; ++i) {
    const S own = take(i, i);
    note(i, i, own, own);
    for (Index k = unmatched[i]; k < matrix.starts[i + 1]; ++k) {
      note(i, matrix.indices[k], matrix.values[k], take(matrix.indices[k], i));
    }
  }
  return worst;
}

template <class S>
class CsrLayout final : public GivenLayout<S> {
 public:
  explicit CsrLayout(const Csr<S>& matrix) : matrix_(matrix) {}

  Survey survey(int threads) override {
    if (matrix_.columns != matrix_.rows) throw std::invalid_argument("A must be square");
    if (matrix_.starts[0] != 0 ||
        !std::is_sorted(matrix_.starts, matrix_.starts + matrix_.rows + 1)) {
      throw std::invalid_argument("A's indptr must rise from 0");
    }
    Survey result{.diagonal = Buffer<double>(matrix_.rows),
                  .asymmetry = {},
                  .least_entry = kInfinity,
                  .grounded = true};
    parts_ = parts_of(matrix_);
    std::vector<Findings> findings(parts_.count());
    parts_.each(threads, [&](Index part, Index begin, Index end) {
      findings[part] = survey_rows(matrix_, begin, end, result.diagonal.data());
    });
    std::uint64_t total = 0;
    for (const Findings& found : findings) {
      if (!found.in_range) throw std::invalid_argument("A has an index out of range");
      result.finite &= found.finite;
      result.sorted &= found.sorted;
      result.least_entry = std::min(result.least_entry, found.least_entry);
      result.grounded &= found.grounded;
      total += found.fingerprint;
    }
    if (result.finite && result.sorted && total != 0) {
      result.asymmetry = asymmetry_is_rounding(matrix_, result.diagonal, threads)
                             ? Asymmetry{std::numeric_limits<double>::epsilon()}
                             : measure_asymmetry(matrix_, result.diagonal);
    }
    return result;
  }

  double multiply(S* y, const S* x, int threads) override {
    return parts_.sum(threads, [matrix = matrix_, x, y](Index, Index begin, Index end) {
      const auto term = [&](Index k) {
        return times(Wide<S>(matrix.values[k]), Wide<S>(x[matrix.indices[k]]));
      };
      double dot = 0;
      for (Index i = begin, k = matrix.starts[begin]; i < end; ++i) {
        const Index row_end = matrix.starts[i + 1];
        Wide<S> even{}, odd{};
        for (; k + 2 <= row_end; k += 2) {
          even += term(k);
          odd += term(k + 1);
        }
        if (k < row_end) even += term(k++);
        y[i] = S(even + odd);
        dot += real_dot(Wide<S>(x[i]), even + odd);
      }
      return dot;
    });
  }

  void multiply_panel(S* y, const S* x, int threads) override {
    if constexpr (!kComplex<S>) {
      parts_.each(threads, [=, matrix = matrix_](Index, Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
          Pack sums[kPanelWidth / kLanes] = {};
          for (Index k = matrix.starts[i]; k < matrix.starts[i + 1]; ++k) {
            const S* const row = x + Index{matrix.indices[k]} * kPanelWidth;
            for (int c = 0; c < kPanelWidth / kLanes; ++c)
              sums[c] = add_product(sums[c], broadcast(matrix.values[k]), Whole<>{c * kLanes}(row));
          }
          for (int c = 0; c < kPanelWidth / kLanes; ++c)
            Whole<>{i * kPanelWidth + c * kLanes}.store(y, sums[c]);
        }
      });
    }
  }

  // With short rows, forming the panels costs more than reading A does.
  bool multiplies_panels() const override {
    return !kComplex<S> && cost() > kCacheBytes && matrix_.entries() > 40 * matrix_.rows;
  }

  std::string_view name() const override { return "csr"; }

  double cost() const override {
    return (sizeof(S) + 8.0) * matrix_.entries() + 48.0 * matrix_.rows;
  }

  void residual(S* r, const S* b, const S* x, double scale, int threads) override {
    parts_.each(threads, [=, matrix = matrix_](Index, Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        Wide<S> product{};
        for (Index k = matrix.starts[i]; k < matrix.starts[i + 1]; ++k) {
          product += times(Wide<S>(matrix.values[k]), Wide<S>(x[matrix.indices[k]]));
        }
        r[i] = S(scale * (Wide<S>(b[i]) - product));
      }
    });
  }

 private:
  Csr<S> matrix_;
  Parts parts_;
};

}  // namespace

#define DEFINE(S)                                             \
  std::unique_ptr<GivenLayout<S>> as_given(const Csr<S>& A) { \
    return std::make_unique<CsrLayout<S>>(A);                 \
  }
CONJGRAD_FOR_SCALARS(DEFINE)
#undef DEFINE

}  // namespace conjgrad
