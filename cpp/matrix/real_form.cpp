#include "matrix/real_form.hpp"

namespace conjgrad {
namespace {

template <class View>
constexpr int kParts = kComplex<typename View::Scalar> ? 2 : 1;

// Calls visit(column, entry) along a row of the real form.
template <class View>
void for_real_row(const View& view, Index row, const auto& visit) {
  const Index i = row / kParts<View>;
  for (Index k = 0; const auto entry : view.row(i)) {
    const Index j = view.column(i, k++);
    if constexpr (kParts<View> == 1) {
      visit(j, entry);
    } else {
      visit(2 * j, row % 2 ? entry.imag() : entry.real());
      visit(2 * j + 1, row % 2 ? entry.real() : -entry.imag());
    }
  }
}

template <class View>
Sparse<double> rows_of(const View& view, const Executor& executor) {
  Sparse<double> out;
  if constexpr (std::is_same_v<View, Csr<double>>) {
    static_cast<Csr<double>&>(out) = view;
    return out;
  }
  const Index rows = kParts<View> * view.rows;
  const auto for_entries = [&](const auto& visit) {
    executor.ranges(rows, 1024, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        Index count = 0;
        for_real_row(view, i, [&](Index j, double entry) {
          if (entry != 0 || std::is_base_of_v<CsrPattern, View>) visit(i, count++, j, entry);
        });
      }
    });
  };
  out = Sparse<double>(rows, rows);
  std::fill_n(out.own_starts.data(), rows + 1, 0);
  for_entries([&](Index i, Index k, Index, double) { out.own_starts[i + 1] = k + 1; });
  std::partial_sum(out.starts, out.starts + rows + 1, out.own_starts.data());
  out.allocate();
  for_entries([&](Index i, Index k, Index j, double entry) {
    out.own_indices[out.starts[i] + k] = j;
    out.own_values[out.starts[i] + k] = entry;
  });
  return out;
}

}  // namespace

RealShape real_shape(const Matrix& A) {
  const auto shape = []<class View>(const View& view) -> RealShape {
    const Index rows = kParts<View> * view.rows;
    if constexpr (std::is_base_of_v<CsrPattern, View>)
      return {rows, kParts<View> * kParts<View> * view.entries(), false};
    return {rows, rows * rows, true};
  };
  return std::visit(shape, A.view);
}

Buffer<double> inverse_roots(const Matrix& A, const Executor& executor) {
  const int shift = std::visit([]<class View>(const View&) { return kParts<View> - 1; }, A.view);
  const Index rows = real_shape(A).rows;
  const double typical = A.survey.typical_diagonal();
  const Buffer<double> scale(rows);
  executor.ranges(rows, 16'384, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const double diagonal = std::abs(A.survey.diagonal[i >> shift]);
      scale[i] = 1 / std::sqrt(diagonal > 0 ? diagonal : typical);
    }
  });
  return scale;
}

Sparse<double> real_rows(const Matrix& A, const Executor& executor) {
  return std::visit([&](const auto& view) { return rows_of(view, executor); }, A.view);
}

Equilibrated equilibrate(const Matrix& A, const Executor& executor) {
  return {real_rows(A, executor), inverse_roots(A, executor), A.survey.sign};
}

void read_row(const Matrix& A, Index row, Index first, double* out) {
  const auto read = [&]<class View>(const View& view) {
    if constexpr (kParts<View> == 1 && !std::is_base_of_v<CsrPattern, View>) {
      std::ranges::copy(view.row(row).subspan(first), out);
    } else {
      std::fill(out, out + kParts<View> * view.rows - first, 0);
      for_real_row(view, row, [&](Index j, double entry) {
        if (j >= first) out[j - first] = entry;
      });
    }
  };
  std::visit(read, A.view);
}

}  // namespace conjgrad
