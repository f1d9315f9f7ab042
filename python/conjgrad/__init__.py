"""Fast, trustworthy conjugate gradients, on a C++ core."""

lazy from importlib import metadata

from conjgrad._base.results import (
    History,
    LineResult,
    Result,
    SolveResult,
    SolveState,
    State,
    Status,
)
from conjgrad._fit.least_squares import least_squares
from conjgrad._fit.many import ManyFitsResult, fit_many
from conjgrad._fit.result import FitResult
from conjgrad._linear.lstsq import lstsq
from conjgrad._linear.preconditioners import Multigrid
from conjgrad._linear.solve import LinearSystem, solve
from conjgrad._minimize.check_gradient import GradientReport, check_gradient
from conjgrad._minimize.compiled import Compiled
from conjgrad._minimize.hessians import hessian
from conjgrad._minimize.methods import (
    BFGS,
    CG,
    LBFGS,
    Adam,
    GaussNewton,
    GradientDescent,
    SteepestDescent,
)
from conjgrad._minimize.minimize import line_minimize, minimize
from conjgrad._network.network import Network, NetworkObjective

__all__ = [
    "BFGS",
    "CG",
    "LBFGS",
    "Adam",
    "Compiled",
    "FitResult",
    "GaussNewton",
    "GradientDescent",
    "GradientReport",
    "History",
    "LineResult",
    "LinearSystem",
    "ManyFitsResult",
    "Multigrid",
    "Network",
    "NetworkObjective",
    "Result",
    "SolveResult",
    "SolveState",
    "State",
    "Status",
    "SteepestDescent",
    "check_gradient",
    "fit_many",
    "hessian",
    "least_squares",
    "line_minimize",
    "lstsq",
    "minimize",
    "solve",
]

# Pickles then name the public module, and outlive any change to the private ones.
for _name in __all__:
    globals()[_name].__module__ = __name__


def __getattr__(name: str) -> str:
    if name == "__version__":
        return metadata.version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
