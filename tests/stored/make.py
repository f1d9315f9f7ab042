"""Writes a small pickle of each storable object: python tests/stored/make.py FOLDER

The folders beside this file are what users may have stored. Add to them; never rewrite one.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

import conjgrad
from conjgrad.sklearn import MLPClassifier, MLPRegressor
from conjgrad.torch import LBFGS, Optimizer

sys.path.append(str(Path(__file__).parent.parent))
from surfaces import bowl
from test_stored import A, X, Y, residuals, torch_step


def objects():
    states, solve_states = [], []
    yield (
        "result",
        conjgrad.minimize(bowl, [1, 2], jac=True, history="path", callback=states.append),
    )
    yield "state", states[0]
    yield "line_result", conjgrad.line_minimize(bowl, [1, 2], [1, 0], jac=True)
    yield "solve_result", conjgrad.solve(A, np.eye(2), history=True, callback=solve_states.append)
    yield "solve_state", solve_states[0]
    yield "fit_result", conjgrad.least_squares(residuals, [1, 1])
    yield "gradient_report", conjgrad.check_gradient(bowl, [1, 2], jac=True)
    yield (
        "methods",
        [
            conjgrad.CG("hager-zhang", "wolfe", 5),
            conjgrad.SteepestDescent("exact"),
            conjgrad.LBFGS(7),
            conjgrad.GradientDescent(0.1, 0.9, True, 0.01),
            conjgrad.Adam(0.01),
            conjgrad.GaussNewton(),
        ],
    )
    yield (
        "linear_system",
        conjgrad.LinearSystem(sparse.csr_array(A), preconditioner=conjgrad.Multigrid([1, 2])),
    )
    yield (
        "many_fits",
        conjgrad.fit_many(lambda b, y: b * X[:, 0] - y, [[1], [2]], data=([Y, 2 * Y],)),
    )
    yield (
        "checkpoint",
        conjgrad.minimize(bowl, [1, 2], jac=True, method="bfgs", maxiter=1, checkpoint=True),
    )

    net = conjgrad.Network([2, 3, 1])
    w, objective = net.initial_weights(), net.objective(X, Y, 0.1, np.arange(len(Y)))
    yield "network", (net, w, net.predict(w, X))
    yield "network_objective", (objective, w, objective(w)[0])
    for name, kind, y in (("regressor", MLPRegressor, Y), ("classifier", MLPClassifier, Y > 1)):
        model = kind(hidden_layer_sizes=3, solver="adam", max_iter=3, random_state=0).fit(X, y)
        later = pickle.loads(pickle.dumps(model)).partial_fit(X, y)
        yield name, (model, y, model.predict(X), later.coefs_[0])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for name, value in objects():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value, protocol=4))
    conjgrad.minimize(bowl, [1, 2], jac=True, maxiter=1, checkpoint=folder / "checkpoint.npz")

    for name, kind, options in (
        ("optimizer", Optimizer, {"method": conjgrad.CG("hager-zhang")}),
        ("lbfgs", LBFGS, {"history_size": 3}),
    ):
        x = torch.tensor([-1.2, 1.0], dtype=torch.float64, requires_grad=True)
        optimizer = kind([x], max_iter=5, **options)
        stored = {"x": torch_step(optimizer, x), "state": optimizer.state_dict()}
        torch.save({**stored, "next": torch_step(optimizer, x)}, folder / f"{name}.pt")
