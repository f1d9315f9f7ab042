"""Time to cut the largest gradient entry by 1e6, on large problems."""

import json
import math
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from meshes import MESHES
from problems import LARGE, Array, Problem
from solvers import PEERS, Solver, ours
from tables import print_header, print_row

ROUNDS = 3
PATIENCE = 5  # a peer is stopped at this multiple of conjgrad's time


class OutOfTimeError(Exception):
    pass


@dataclass
class Run:
    seconds: float
    calls: int = 0
    note: str = ""

    def __str__(self) -> str:
        return self.note or f"{self.seconds:.2f} ({self.calls})"


def timed(solver: Solver, problem: Problem, gtol: float, limit: float) -> Run:
    calls = 0

    def counted(x: Array, gradient: bool = True) -> Any:
        nonlocal calls
        calls += 1
        if time.perf_counter() - start > limit:
            raise OutOfTimeError
        return problem.objective(x, gradient)

    x0 = problem.x0.copy()
    start = time.perf_counter()
    try:
        x = solver(counted, x0, gtol)
    except OutOfTimeError:
        return Run(limit, note=f"over {limit:.1f}")
    seconds = time.perf_counter() - start
    reached = np.abs(problem.objective(x)[1]).max() <= gtol
    return Run(seconds, calls) if reached else Run(math.inf, note="fails")


def compare(problem: Problem) -> tuple[Run, dict[str, Run]]:
    """The best of a few interleaved rounds. Peers far behind the fastest run only once."""
    gtol = 1e-6 * np.abs(problem.objective(problem.x0)[1]).max()
    mine = Run(math.inf, note="fails")
    theirs = dict.fromkeys(PEERS, mine)
    contenders = list(PEERS)
    for _ in range(ROUNDS):
        mine = min(mine, timed(ours, problem, gtol, math.inf), key=lambda run: run.seconds)
        for name in contenders:
            run = timed(PEERS[name], problem, gtol, PATIENCE * mine.seconds)
            theirs[name] = min(theirs[name], run, key=lambda run: run.seconds)
        fastest = min(run.seconds for run in theirs.values())
        contenders = [
            n for n, run in theirs.items() if not run.note and run.seconds < 1.3 * fastest
        ]
    return mine, theirs


def tao(make: Callable[..., Any], seed: int, problem: Problem, limit: float) -> Run:
    if "CONJGRAD_PEERS" not in os.environ:
        return Run(math.inf, note="not run")
    gtol = 1e-6 * np.abs(problem.objective(problem.x0)[1]).max()
    program = (
        Path(os.environ["CONJGRAD_PEERS"], "bin", "python"),
        Path(__file__).with_name("tao_worker.py"),
    )
    arguments = map(str, (make.__module__, make.__name__, seed, gtol, limit))
    seconds, calls, largest = json.loads(subprocess.check_output([*program, *arguments]))
    if largest <= gtol:
        return Run(seconds, calls)
    return Run(limit, note=f"over {limit:.1f}") if seconds > limit else Run(math.inf, note="fails")


def main(names: Sequence[str] = (), seed: int = 2) -> None:
    columns = ["Problem", "W", "conjgrad", *PEERS, "TAO", "Speed-up"]
    print_header("Large problems: seconds (calls)", columns)
    ratios = []
    for make in (*LARGE, *MESHES[::3]):
        if names and make.__name__ not in names:
            continue
        if (problem := make(np.random.default_rng(seed))) is None:
            print_row([make.__name__, "skipped: CONJGRAD_DATA is not set"])
            continue
        mine, theirs = compare(problem)
        theirs["TAO"] = tao(make, seed, problem, PATIENCE * mine.seconds)
        fastest = min(theirs.values(), key=lambda run: run.seconds)
        ratios.append(fastest.seconds / mine.seconds)
        speedup = f"{'over ' if fastest.note else ''}{ratios[-1]:.2f}"
        print_row([make.__name__, f"{problem.x0.size:,}", mine, *theirs.values(), speedup])
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}.")
