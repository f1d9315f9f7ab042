"""Times a call at its best."""

import time
import timeit
from collections.abc import Callable, Sequence

import numpy as np


def best_seconds(call: Callable[[], object]) -> float:
    time.sleep(0.2)  # for the BLAS threads of the last peer to stop spinning
    once = timeit.timeit(call, number=1)
    return min(timeit.repeat(call, number=1, repeat=int(np.clip(0.3 / once, 3, 200))))


def summary(ratios: Sequence[float]) -> str:
    mean = np.exp(np.mean(np.log(ratios)))
    return f"\nSpeed-up: geometric mean {mean:.2f}, least {min(ratios):.2f}."
