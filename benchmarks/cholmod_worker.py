"""Times CHOLMOD on a saved system, in its own environment: python cholmod_worker.py FOLDER RTOL

It prints a line of JSON for each ordering: the seconds for each load, or for all at once.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sksparse.cholmod import CholmodError, cho_factor


def seconds_for(A: sparse.csc_array, loads: np.ndarray, order: str, rtol: float) -> list[float]:
    start = time.perf_counter()
    try:
        factor = cho_factor(A, order=order)
    except CholmodError:  # the factor is too large
        return [np.inf] * len(loads)
    set_up, times = time.perf_counter() - start, []
    for b in loads:
        start = time.perf_counter()
        x = factor.solve(b)
        seconds = set_up + time.perf_counter() - start
        times.append(seconds if np.linalg.norm(b - A @ x) <= rtol * np.linalg.norm(b) else np.inf)
    return times


def main(folder: str, rtol: str) -> None:
    A, loads = sparse.load_npz(Path(folder, "A.npz")).tocsc(), np.load(Path(folder, "b.npy"))
    for order in ("amd", "metis"):
        runs = [seconds_for(A, loads, order, float(rtol))]
        while len(runs) < 5 and len(runs) * min(runs[0]) < 0.5:
            runs.append(seconds_for(A, loads, order, float(rtol)))
        print(json.dumps({"CHOLMOD": np.min(runs, axis=0).tolist()}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
