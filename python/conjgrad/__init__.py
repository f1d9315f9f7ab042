"""Fast, trustworthy conjugate gradients, on a C++ core."""

from conjgrad._check_gradient import GradientReport, check_gradient
from conjgrad._compiled import Compiled
from conjgrad._methods import CG, LBFGS, GradientDescent, SteepestDescent
from conjgrad._minimize import line_minimize, minimize
from conjgrad._results import History, LineResult, Result, SolveResult, SolveState, State, Status
from conjgrad._solve import LinearSystem, solve

__all__ = [
    "CG",
    "LBFGS",
    "Compiled",
    "GradientDescent",
    "GradientReport",
    "History",
    "LineResult",
    "LinearSystem",
    "Result",
    "SolveResult",
    "SolveState",
    "State",
    "Status",
    "SteepestDescent",
    "check_gradient",
    "line_minimize",
    "minimize",
    "solve",
]

# Pickles then name the public module, and outlive any change to the private ones.
for _name in __all__:
    globals()[_name].__module__ = __name__
