// Prints the seconds that a step of Eigen's unpreconditioned CG takes on the system it is piped.
#include <Eigen/Sparse>
#include <chrono>
#include <iostream>
#include <vector>

template <class T>
std::vector<T> read(std::size_t count) {
  std::vector<T> items(count);
  std::cin.read(reinterpret_cast<char*>(items.data()), count * sizeof(T));
  return items;
}

int main() {
  using Matrix = Eigen::SparseMatrix<double, Eigen::RowMajor>;
  const auto sizes = read<int>(2);
  const int n = sizes[0], entries = sizes[1];
  const auto starts = read<int>(n + 1), columns = read<int>(entries);
  const auto values = read<double>(entries), b = read<double>(n);
  const Matrix A =
      Eigen::Map<const Matrix>(n, n, entries, starts.data(), columns.data(), values.data());

  // Eigen threads the product only for row-major storage with both triangles.
  Eigen::ConjugateGradient<Matrix, Eigen::Lower | Eigen::Upper, Eigen::IdentityPreconditioner> cg(
      A);
  cg.setTolerance(0).setMaxIterations(60);
  double best = 1e300;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    const Eigen::VectorXd x = cg.solve(Eigen::VectorXd::Map(b.data(), n));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count() / cg.iterations());
  }
  std::cout << best << '\n';
}
