#include "api/catalogue.hpp"

namespace conjgrad {

template <class Function>
struct Entry {
  std::string_view name;
  Function* function;
};

// An entry also declares its function, so a new part needs no header.
#define ENTRY(Function, name, function) \
  Entry<Function> {                     \
    name, [] {                          \
      extern Function function;         \
      return &function;                 \
    }()                                 \
  }

const std::array kDirections{
    ENTRY(MakeDirection, "auto", automatic_direction),
    ENTRY(MakeDirection, "cg", conjugate_gradient),
    ENTRY(MakeDirection, "sd", steepest_descent),
    ENTRY(MakeDirection, "lbfgs", lbfgs),
    ENTRY(MakeDirection, "bfgs", self_scaled_broyden),
};

const std::array kPreconditioners{
    ENTRY(MakePreconditioner, "jacobi", jacobi),  // first, as "auto" starts with it
    ENTRY(MakePreconditioner, "ic", incomplete_cholesky),
    ENTRY(MakePreconditioner, "amg", multigrid),
    ENTRY(MakePreconditioner, "cholesky", complete_cholesky),
    ENTRY(MakePreconditioner, "approximate-cholesky", approximate_cholesky),
    ENTRY(MakePreconditioner, "low-rank", low_rank),
};

const std::array kStoppingRules{
    ENTRY(StoppingTest, "gtol", gtol),
};

const std::array kKrylovMethods{
    ENTRY(MakeKrylovMethod, "cg", linear_cg),
    ENTRY(MakeKrylovMethod, "sd", linear_steepest_descent),
};

#undef ENTRY

namespace {

constexpr Index kLongestMemory = 24;  // of the default CG

const auto& find(const auto& entries, std::string_view name, const std::string& kind) {
  for (const auto& entry : entries) {
    if (entry.name == name) return entry;
  }
  throw std::invalid_argument("there is no " + kind + " named '" + std::string(name) + "'");
}

std::vector<std::string_view> names_of(const auto& entries,
                                       std::vector<std::string_view> names = {}) {
  for (const auto& entry : entries) names.push_back(entry.name);
  return names;
}

}  // namespace

// With no beta it is L-BFGS on three steps; or on more while they fit in 64 KB, and so cost less
// than a call into Python.
std::unique_ptr<Direction> conjugate_gradient(Iterate& here, const DirectionOptions& options) {
  if (options.beta) return named_beta(here, options);
  const Index size = here.space.size();
  const int memory = std::max<Index>(3, std::min<Index>({size + 8, kLongestMemory, 4096 / size}));
  return lbfgs(here, {options.preconditioner, options.restarts, {}, memory});
}

// CG, until the run has proved slow. Then a small one takes BFGS, unless its memory already spans
// the space, and a large one looks for the Hessian's structure.
std::unique_ptr<Direction> automatic_direction(Iterate& here, const DirectionOptions& options) {
  const Index size = here.space.size();
  auto cg = conjugate_gradient(here, options);
  if (options.hessian || options.sparsity || options.preconditioner ||
      here.space.host_threads() == 0 || size <= kLongestMemory)
    return cg;
  if (size <= 1000) return dense_when_slow(here, std::move(cg));
  const bool may_look = size <= std::numeric_limits<Column>::max() && here.objective.exact();
  return may_look ? newton(here, options, std::move(cg)) : std::move(cg);
}

std::vector<std::string_view> direction_names() { return names_of(kDirections); }
std::vector<std::string_view> preconditioner_names() {
  return names_of(kPreconditioners, {"auto"});
}

std::unique_ptr<Direction> make_direction(const Options& options, Iterate& here,
                                          VectorFunction preconditioner) {
  const Method method = options.method.value_or(Method{});
  const bool cg = method.name == "cg" || method.name == "auto";
  const DirectionOptions settings{
      .preconditioner = std::move(preconditioner),
      .restarts = {std::max<Index>(method.restart, 0), method.restart == Method::kAutomatic && cg},
      .beta = method.beta,
      .memory = method.name == "lbfgs" ? method.memory : 5,
      .narrow = method.narrow,
      .hessian = options.hessian,
      .sparsity = options.hessian ? std::nullopt : options.hessian_sparsity,
      .make_preconditioner = [] { return make_preconditioner("auto"); }};
  auto plain = find(kDirections, method.name, "method").function(here, settings);
  return settings.hessian || settings.sparsity ? newton(here, settings, std::move(plain))
                                               : std::move(plain);
}

std::unique_ptr<AutomaticPreconditioner> make_preconditioner(std::string_view name,
                                                             AutomaticPreconditioner::Make make) {
  std::vector<AutomaticPreconditioner::Make> candidates;
  const auto add = [&](const auto& entry, AutomaticPreconditioner::Make make) {
    candidates.push_back([&entry, make] {
      auto made = make ? make() : entry.function();
      made->name = entry.name;
      return made;
    });
  };
  if (name == "auto") {
    for (const auto& entry : kPreconditioners) add(entry, {});
  } else {
    add(find(kPreconditioners, name, "preconditioner"), std::move(make));
    add(kPreconditioners.front(), {});  // after a breakdown, so that CG can name the fault
  }
  return std::make_unique<AutomaticPreconditioner>(candidates, name == "auto");
}

StoppingRule make_stopping_rule(const Stop& stop) {
  return [test = find(kStoppingRules, stop.rule, "stopping rule").function,
          tolerance = stop.tolerance](const Iterate& here) { return test(here, tolerance); };
}

std::unique_ptr<KrylovMethod> make_krylov_method(std::string_view name,
                                                 const KrylovProblem& problem) {
  return find(kKrylovMethods, name, "method").function(problem);
}

}  // namespace conjgrad
