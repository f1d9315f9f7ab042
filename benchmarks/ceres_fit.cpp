// Fits a problem of geometry.py with Ceres, and prints a line for each of its linear solvers: the
// final cost, the whole time, the time outside the model, and that time to within 0.1% of the cost.
#include <ceres/ceres.h>
#include <ceres/rotation.h>

#include <cstdio>
#include <vector>

struct Projection {
  template <class T>
  bool operator()(const T* camera, const T* point, T* out) const {
    T P[3];
    ceres::AngleAxisRotatePoint(camera, point, P);
    const T u = -(P[0] + camera[3]) / (P[2] + camera[5]),
            v = -(P[1] + camera[4]) / (P[2] + camera[5]);
    const T square = u * u + v * v,
            gain = camera[6] * (1.0 + square * (camera[7] + camera[8] * square));
    out[0] = gain * u - data[0], out[1] = gain * v - data[1];
    return true;
  }
  const double* data;
};

template <int N, class T>
bool whiten(const double* root, const Eigen::Matrix<T, N, 1>& error, T* out) {
  Eigen::Matrix<T, N, 1>::Map(out) =
      Eigen::Matrix<double, N, N, Eigen::RowMajor>::Map(root) * error;
  return true;
}

struct PlanarEdge {
  template <class T>
  bool operator()(const T* a, const T* b, T* out) const {
    const T x = b[0] - a[0], y = b[1] - a[1], turn = b[2] - a[2] - data[2];
    return whiten<3, T>(data + 3,
                        {cos(a[2]) * x + sin(a[2]) * y - data[0],
                         cos(a[2]) * y - sin(a[2]) * x - data[1], atan2(sin(turn), cos(turn))},
                        out);
  }
  const double* data;
};

struct SpatialEdge {
  template <class T>
  bool operator()(const T* a, const T* b, T* out) const {
    using Vector = Eigen::Matrix<T, 3, 1>;
    const Eigen::Quaternion<T> back = Eigen::Quaternion<T>(a + 3).conjugate();
    Eigen::Matrix<T, 6, 1> error;
    error << back * (Vector(b) - Vector(a)) - Eigen::Vector3d(data),
        2.0 * (Eigen::Quaterniond(data + 3).cast<T>() *
               (back * Eigen::Quaternion<T>(b + 3)).conjugate())
                  .vec();
    return whiten<6, T>(data + 7, error, out);
  }
  const double* data;
};

std::vector<double> read_array() {
  double size;
  if (std::fread(&size, sizeof size, 1, stdin) != 1) std::abort();
  std::vector<double> values(size);
  if (std::fread(values.data(), sizeof size, size, stdin) != size) std::abort();
  return values;
}

int main() {
  const std::vector<double> start = read_array(), offsets = read_array(), data = read_array();
  const std::size_t count = offsets.size() / 2, width = data.size() / count;
  const auto fit = [&](ceres::LinearSolverType solver, int steps) {
    std::vector<double> x = start;
    ceres::Problem problem;
    for (std::size_t k = 0; k < count; ++k) {
      const double* const own = &data[k * width];
      ceres::CostFunction* cost;
      if (width == 2)
        cost = new ceres::AutoDiffCostFunction<Projection, 2, 9, 3>(new Projection{own});
      else if (width == 12)
        cost = new ceres::AutoDiffCostFunction<PlanarEdge, 3, 3, 3>(new PlanarEdge{own});
      else
        cost = new ceres::AutoDiffCostFunction<SpatialEdge, 6, 7, 7>(new SpatialEdge{own});
      problem.AddResidualBlock(cost, nullptr, &x[offsets[2 * k]], &x[offsets[2 * k + 1]]);
    }
    for (std::size_t k = 0; width > 12 && k < x.size(); k += 7) {
      problem.SetManifold(
          &x[k],
          new ceres::ProductManifold<ceres::EuclideanManifold<3>, ceres::EigenQuaternionManifold>);
    }
    if (width > 2) problem.SetParameterBlockConstant(x.data());
    ceres::Solver::Options options;
    options.linear_solver_type = solver;
    if (solver == ceres::ITERATIVE_SCHUR) options.preconditioner_type = ceres::SCHUR_JACOBI;
    options.max_num_iterations = steps;
    options.max_solver_time_in_seconds = 20;
    options.num_threads = 2;
    ceres::Solver::Summary summary;
    ceres::Solve(options, &problem, &summary);
    return summary;
  };
  const auto own_time = [](const ceres::Solver::Summary& run) {
    return run.total_time_in_seconds - run.residual_evaluation_time_in_seconds -
           run.jacobian_evaluation_time_in_seconds;
  };
  std::vector solvers{ceres::SPARSE_NORMAL_CHOLESKY};
  if (width == 2)
    solvers = {start.size() < 100'000 ? ceres::DENSE_SCHUR : ceres::SPARSE_SCHUR,
               ceres::ITERATIVE_SCHUR};
  for (const auto solver : solvers) {
    const auto whole = fit(solver, 200);
    int steps = 0;
    while (!whole.iterations[steps].step_is_successful ||
           whole.iterations[steps].cost > 1.001 * whole.final_cost)
      ++steps;
    std::printf("%s %.9g %g %g %g\n", ceres::LinearSolverTypeToString(solver), whole.final_cost,
                whole.total_time_in_seconds, own_time(whole),
                std::min(own_time(fit(solver, steps)), own_time(fit(solver, steps))));
  }
}
