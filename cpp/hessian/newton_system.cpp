#include "hessian/newton_system.hpp"

#include "hessian/free_variables.hpp"
#include "krylov/krylov_method.hpp"

namespace conjgrad {
namespace {

constexpr double kLeastShift = 1e-7, kShiftFactor = 10;

template <class T>
Csr<T> with_values(const Csr<double>& H, const T* values) {
  return {H, values};
}
template <class T>
DenseView<T> with_values(const DenseView<double>& H, const T* values) {
  return {H.rows, values};
}

std::uint64_t hash_of_pattern(const Hessian& hessian) {
  const auto* const H = std::get_if<Csr<double>>(&hessian);
  if (!H) return 0;
  const auto hash = [](std::span<const std::byte> bytes) {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  };
  return mix(hash(std::as_bytes(std::span(H->starts, H->rows + 1))),
             hash(std::as_bytes(std::span(H->indices, H->entries()))));
}

}  // namespace

NewtonSystem::NewtonSystem(Iterate& here, MakeAutomatic make)
    : executor{std::max(here.space.host_threads(), 1), &here.budget},
      here_(here),
      make_(std::move(make)),
      z_(here.space.allocate()) {}

void NewtonSystem::take(Hessian hessian) {
  hessian_ = std::move(hessian);
  matrix_.reset();
  shift_ = shift_ > kLeastShift ? shift_ / kShiftFactor : 0;
  if (const std::uint64_t hash = hash_of_pattern(hessian_);
      hash != std::exchange(pattern_hash_, hash))
    M_.reset();
}

Vector NewtonSystem::solve(const Vector& given, double forcing) {
  forcing_ = forcing;
  Space& space = here_.space;
  Vector r = given;
  if (here_.box) {
    const Vector old = std::exchange(free_, free_mask(here_));
    if (old && space.norm_inf(space.sum_of({{1, &old}, {-1, &free_}})) > 0) matrix_.reset();
    r = space.map_of(Elementwise::multiply, r, free_);
  }
  const auto* const product = std::get_if<VectorFunction>(&hessian_);
  product ? solve_by_products(*product, r) : solve_by_entries(r);
  if (free_) space.map(Elementwise::multiply, z_, z_, free_);

  const double along = space.dot(r, z_);
  if (along < 0) space.sum(z_, {{{-1, &z_}}});
  if (!std::isnormal(along))
    space.sum(z_, {{{0.1 * here_.size() * unit_for(space.norm_inf(r)), &r}}});
  return z_;
}

Status NewtonSystem::iterate(Space& space, LinearOperator& A, Preconditioner& M, const Vector& r) {
  // A run takes several solves.
  const auto cg = linear_cg({.space = space,
                             .A = A,
                             .M = M,
                             .b = r,
                             .rtol = forcing_,
                             .executor = executor,
                             .columns = 3});
  Budget steps({.iterations = std::min<Index>(20 + 2 * space.size(), 2000)});
  const Status status = run(*cg, steps, [&] { return !here_.budget.refusal(); });
  cg->finish(Status::stopped);  // which keeps the last iterate
  space.copy(z_, cg->x());
  if (matrix_) {
    const double cycle = M.prepare(A, executor).cost(*matrix_, {0, 1}).apply;
    work += (steps.iterations + 3) * step_cost(*matrix_, 1) + steps.iterations * cycle;
  }
  return status;
}

void NewtonSystem::solve_by_products(const VectorFunction& product, const Vector& r) {
  Space& space = here_.space;
  FunctionOperator H([&](const Vector& v) {
    return free_ ? space.map_of(Elementwise::multiply, product(v), free_) : product(v);
  });
  DiagonalPreconditioner identity;
  iterate(space, H, identity, r);
}

void NewtonSystem::solve_by_entries(const Vector& r) {
  const auto space = host_space(here_.space.size(), executor.threads, Workers::awake, nullptr,
                                !is_double(here_.space.epsilon()));
  // From a shift of 1 the matrix is diagonally dominant.
  for (;; shift_ = std::max(kShiftFactor * shift_, kLeastShift), matrix_.reset(), M_.reset()) {
    if (!matrix_) form();
    if (!matrix_->survey.finite) return space->fill(z_, 0);
    const Status status = iterate(*space, *matrix_, *M_, r);
    const bool definite = status != Status::indefinite_matrix && status != Status::inconsistent &&
                          status != Status::not_finite;
    if (definite || shift_ >= 1) return;
  }
}

void NewtonSystem::form() {
  const auto modified = [&]<class T>(const auto& H, T) -> Matrix::View {
    const Index size = H.rows, count = H.row(size - 1).data() + H.row(size - 1).size() - H.values;
    T* const out = entries<T>(values_ = allocate_bytes(count * sizeof(T)));
    const T* const free = entries<T>(free_);
    // With no curvature at all, a variable moves by up to the size of x.
    const double flat = here_.gradient_norm / here_.size();
    executor.ranges(size, std::max<Index>(1, 32'768 * size / count), [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const auto row = H.row(i);
        T* const own = out + (row.data() - H.values);
        double sum = 0;
        Index diagonal = 0;
        for (Index k = 0; k < std::ssize(row); ++k) {
          const Index j = H.column(i, k);
          if (j == i) diagonal = k;
          own[k] = free && j != i ? row[k] * free[i] * free[j] : row[k];
          sum += std::abs(own[k]);
        }
        own[diagonal] = sum == 0 ? flat : std::abs(own[diagonal]) + shift_ * sum;
      }
    });
    return with_values<T>(H, out);
  };
  const auto* const sparse = std::get_if<Csr<double>>(&hessian_);
  matrix_ = Matrix::of(
      with_precision(here_.space,
                     [&](auto zero) {
                       return sparse ? modified(*sparse, zero)
                                     : modified(std::get<DenseView<double>>(hessian_), zero);
                     }),
      executor.threads);
  M_ ? M_->update(true) : void(M_ = make_());
  if (matrix_->survey.finite) work += 10 * step_cost(*matrix_, 1);
}

}  // namespace conjgrad
