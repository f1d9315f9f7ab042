"""An estimator's training parameters, checked."""

import math
from typing import Any

import numpy as np

from conjgrad._base.arguments import choice, count, flag, number
from conjgrad._minimize.methods import Adam, GradientDescent, RateMethod, checked_rate

BATCH_SOLVERS = ("sgd", "adam")
_MOST_FOR_FULL_BATCH = 2_000  # rows; beyond this, Adam's many cheap steps get further


class Settings:
    def __init__(self, model: Any) -> None:
        sizes = model.hidden_layer_sizes
        sizes = list(sizes) if np.iterable(sizes) else [sizes]
        self.hidden = [count(size, "hidden_layer_sizes", least=1) for size in sizes]
        self.solver = choice(model.solver, "solver", ("auto", "cg", "sd", "lbfgs", *BATCH_SOLVERS))
        self.alpha = number(model.alpha, "alpha", below=math.inf)
        self.max_iter = count(model.max_iter, "max_iter", least=1)
        self.max_fun = count(model.max_fun, "max_fun", least=1)
        self.tol = number(model.tol, "tol")
        self.patience = count(model.n_iter_no_change, "n_iter_no_change", least=1)
        self.early_stopping = flag(model.early_stopping, "early_stopping")
        self.held_share = number(model.validation_fraction, "validation_fraction", below=1)
        self.shuffle = flag(model.shuffle, "shuffle")
        self.warm_start = flag(model.warm_start, "warm_start")
        self.verbose = bool(model.verbose)

        size, rate = model.batch_size, model.learning_rate_init
        self.batch_size = None if size == "auto" else count(size, "batch_size", least=1)
        self.rate = checked_rate(rate, "learning_rate_init")
        self.schedule = choice(
            model.learning_rate, "learning_rate", ("constant", "invscaling", "adaptive")
        )
        self.power_t = number(model.power_t, "power_t", below=math.inf)
        self._momentum = number(model.momentum, "momentum", below=1)
        self._nesterov = flag(model.nesterovs_momentum, "nesterovs_momentum")
        self._betas = (
            number(model.beta_1, "beta_1", below=1),
            number(model.beta_2, "beta_2", below=1),
        )
        self._epsilon = number(model.epsilon, "epsilon", positive=True, below=math.inf)

    @property
    def automatic(self) -> bool:
        return self.solver == "auto" and self.rate is None

    def solver_for(self, rows: int, *, incremental: bool) -> str:
        if self.solver != "auto":
            return self.solver
        batched = incremental or self.rate or self.batch_size or rows > _MOST_FOR_FULL_BATCH
        return "adam" if batched else "cg"

    def rows_per_batch(self, rows: int) -> int:
        return min(self.batch_size or (512 if self.automatic and rows > 100_000 else 200), rows)

    def rate_method(self, solver: str, inputs: float) -> RateMethod:
        rate = self.rate or 1e-3
        if self.automatic:
            # A step moves all weights into a unit at once, in every layer; small batches are noisy.
            widest, depth = max([inputs, *self.hidden, 100]), max(len(self.hidden), 1)
            rate = 0.004 * math.sqrt(100 / widest / depth * min((self.batch_size or 200) / 200, 1))
        if solver == "sgd":
            return GradientDescent(rate, self._momentum, self._nesterov)
        return Adam(rate, *self._betas, self._epsilon)
