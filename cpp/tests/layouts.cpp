// Each layout's product against a plain loop.
#include "matrix/matrix.hpp"
#include "tests/matrices.hpp"

namespace conjgrad::tests {
namespace {

// `for_row(i, visit)` calls visit(column, entry) on row i.
template <class S>
void check_product(Matrix& matrix, Index size, const auto& for_row) {
  std::vector<S> x(size), y(size), threaded(size);
  for (Real<S>& part : std::span(reinterpret_cast<Real<S>*>(x.data()), size * (1 + kComplex<S>)))
    part = normal();
  matrix.threads = 1;
  const double dot = *matrix.apply(borrow(x.data()), borrow(y.data())).dot;
  double expected_dot = 0, dot_rounding = 0;
  for (Index i = 0; i < size; ++i) {
    Wide<S> expected = 0;
    double rounding = 0;
    for_row(i, [&](Index j, Wide<S> entry) {
      expected += times(entry, Wide<S>(x[j]));
      rounding += 64 * std::numeric_limits<Real<S>>::epsilon() * magnitude(entry) *
                  magnitude(Wide<S>(x[j]));
    });
    CHECK(std::abs(Wide<S>(y[i]) - expected) <= rounding);
    expected_dot += real_dot(Wide<S>(x[i]), expected);
    dot_rounding += rounding * std::abs(x[i]);
  }
  CHECK(std::abs(dot - expected_dot) <= dot_rounding);
  matrix.threads = 3;
  CHECK(matrix.apply(borrow(x.data()), borrow(threaded.data())).dot == dot && threaded == y);
}

template <class S>
void check_product(Matrix& matrix, const Csr<S>& A) {
  check_product<S>(matrix, A.rows, [&](Index i, const auto& visit) {
    for (Index k = A.starts[i]; k < A.starts[i + 1]; ++k) visit(A.indices[k], A.values[k]);
  });
}

Triplets in_blocks(Index nodes) {
  Triplets matrix{6 * nodes};
  for (const auto& [i, j, value] : scattered(nodes, 4 * nodes, 200).items) {
    for (int k = 0; k < 36; ++k)
      matrix.items.emplace_back(6 * i + k / 6, 6 * j + k % 6, value * (1.0 + (k % 7 == 0)));
  }
  return matrix;
}

template <class T>
void check_layouts(const char* name, const Triplets& pattern, bool few_diagonals) {
  const Assembled<T> A(pattern);
  for (const std::string layout :
       {"csr", "slices", "mirrored slices", "diagonals", "blocks2", "blocks3"}) {
    context = name + (" as " + layout);
    const auto matrix = Matrix::of(A.view(), 3);
    if (matrix->convert(layout) || layout == "csr") {
      CHECK(layout.starts_with(matrix->layout()));
      check_product(*matrix, A.view());
    } else if (layout == "diagonals") {
      CHECK(!few_diagonals);
    } else {
      CHECK(A.values.empty() ||
            (layout.starts_with("blocks") && pattern.size % (layout.back() - '0')));
    }
  }
}

TEST(sparse_layouts) {
  Triplets dense_row = banded(4098, {0});
  for (Index j = 0; j < 4098; ++j) dense_row.add(17, j, normal());
  std::vector<Index> offsets(30);
  for (int k = 0; k < 30; ++k) offsets[k] = 3 * k;
  std::vector<std::tuple<const char*, Triplets, bool>> patterns{
      {"one entry", banded(1, {0}), true},
      {"no entries", {6}, true},
      {"empty rows", scattered(600, 100, 600), true},
      {"scattered", scattered(3006, 20'000, 3006), false},
      {"scattered far", scattered(70'002, 100'000, 70'002), false},
      {"nearby", scattered(40'002, 200'000, 500), false},
      {"one dense row", dense_row, false},
      {"far offsets", banded(72'000, {0, 1, 2047, 2049, 66'000, 71'999}), true},
      {"many offsets", banded(5004, offsets), true},
      {"no diagonal", banded(258, {1, 7}), true},
      {"blocks", in_blocks(1000), false},
      {"stencil", laplacian(48), true}};
  for (const Index size : {2, 3, 7, 9, 255, 257})
    patterns.emplace_back("small", scattered(size, 3 * size, size), size < 255);
  for (const auto& [name, pattern, few_diagonals] : patterns) {
    check_layouts<float>(name, pattern, few_diagonals);
    check_layouts<double>(name, pattern, few_diagonals);
  }
}

template <class S>
void check_dense(Index size) {
  context = std::to_string(size) + " rows of " + std::to_string(sizeof(S)) + " bytes";
  const Assembled<S> sparse(scattered(size, 4 * size, 20));
  check_product(*Matrix::of(sparse.view(), 3), sparse.view());
  std::vector<S> values(size * size, 1);
  for (Index i = 0; i < size; ++i) {
    for (Index k = sparse.starts[i]; k < sparse.starts[i + 1]; ++k)
      values[i * size + sparse.indices[k]] += sparse.values[k];
  }
  for (int asymmetry = 0; asymmetry < 2; ++asymmetry, values[size - 1] += 1) {
    check_product<S>(*Matrix::of(DenseView<S>{size, values.data()}, 3), size,
                     [&](Index i, const auto& visit) {
                       for (Index j = 0; j < size; ++j) visit(j, values[i * size + j]);
                     });
  }
}

TEST(dense_and_complex) {
  for (const Index size : {1, 2, 3, 4, 5, 63, 66, 701}) {
    check_dense<float>(size);
    check_dense<double>(size);
    check_dense<std::complex<float>>(size);
    check_dense<std::complex<double>>(size);
  }
}

TEST(a_dense_matrix_too_large_for_the_cache) {
  check_dense<double>(2801);
  check_dense<std::complex<double>>(2003);
}

TEST(the_layout_suits_the_matrix) {
  const auto best = [](const Triplets& pattern) {
    const Assembled<double> A(pattern);
    const auto matrix = Matrix::of(A.view(), 2);
    matrix->convert();
    return matrix->layout();
  };
  CHECK(best(laplacian(160)) == "diagonals");
  CHECK(best(in_blocks(1000)) == "blocks");
  CHECK(best(scattered(9001, 50'000, 200)) == "slices");
  CHECK(best(scattered(300'001, 2'000'000, 500)) == "mirrored slices");
}

TEST(one_triangle_does_not_stand_for_a_matrix_that_is_not_symmetric) {
  Assembled<double> A(laplacian(40));
  A.values[1] *= 1 + 1e-9;
  const auto matrix = Matrix::of(A.view(), 2);
  matrix->convert();
  check_product(*matrix, A.view());
}

}  // namespace
}  // namespace conjgrad::tests
