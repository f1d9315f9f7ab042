"""The estimators with defaults on raw tables, against scikit-learn's on standardised ones."""

import os
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sklearn import datasets, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import conjgrad.sklearn
from tables import print_header, print_row

SEEDS = range(10, 15)


def tables() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    found = {}
    for file in sorted(Path(os.environ.get("CONJGRAD_DATA", ""), "tabular").glob("*.csv")):
        table = pandas.read_csv(file).drop_duplicates()
        found[file.stem] = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy()
    for name in ("diabetes", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        found[name] = X, y
    return found


def contestants(seed: int, *, classify: bool) -> tuple[Any, Any]:
    name = "MLPClassifier" if classify else "MLPRegressor"
    peer = make_pipeline(StandardScaler(), getattr(neural_network, name)(random_state=seed))
    if not classify:
        peer = TransformedTargetRegressor(peer, transformer=StandardScaler())
    return getattr(conjgrad.sklearn, name)(random_state=seed), peer


def error_and_seconds(model: Any, split: list[np.ndarray]) -> tuple[float, float]:
    X, held_X, y, held_y = split
    time.sleep(0.2)
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    return 1 - model.score(held_X, held_y), seconds


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    columns = ["Table", "Rows", "Error", "scikit-learn's", "Seconds", "scikit-learn's", "Speed-up"]
    print_header("Estimators: held-out 1 - R² or 1 - accuracy, and time to fit", columns)
    for name, (X, y) in tables().items():
        runs = [
            [
                error_and_seconds(model, train_test_split(X, y, test_size=0.2, random_state=seed))
                for model in contestants(seed, classify=y.dtype.kind != "f")
            ]
            for seed in SEEDS
        ]
        errors, seconds = np.mean(runs, axis=0).T
        cells = [f"{figure:.3g}" for figure in (*errors, *seconds)]
        print_row([name, f"{len(y):,}", *cells, f"{seconds[1] / seconds[0]:.0f}"])
