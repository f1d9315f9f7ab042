// The interchangeable parts, by name. Each function throws std::invalid_argument for another name.
#pragma once

#include "api/options.hpp"
#include "krylov/krylov_method.hpp"
#include "precond/automatic.hpp"

namespace conjgrad {

std::vector<std::string_view> direction_names();
std::unique_ptr<Direction> make_direction(const Options& options, Iterate& here,
                                          VectorFunction preconditioner);

// The first is "auto", which chooses among the rest.
std::vector<std::string_view> preconditioner_names();
// `make` builds the named one with settings of its own.
std::unique_ptr<AutomaticPreconditioner> make_preconditioner(
    std::string_view name, AutomaticPreconditioner::Make make = {});

StoppingRule make_stopping_rule(const Stop& stop);
std::unique_ptr<KrylovMethod> make_krylov_method(std::string_view name,
                                                 const KrylovProblem& problem);

}  // namespace conjgrad
