"""How the runs of each seeded family end. No success may be wrong."""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tables import print_header, print_row

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from families import FAMILIES, run

SEEDS = range(70_000, 71_000)  # apart from those of the tests
ENDINGS = ("right", "doubted", "failed", "local", "wrong")


def main() -> None:
    print_header("Verdicts", ["Family", *ENDINGS])
    with ProcessPoolExecutor() as pool:
        for name in FAMILIES:
            counts = Counter(pool.map(partial(run, name), SEEDS, chunksize=50))
            print_row([name, *(str(counts[ending]) for ending in ENDINGS)])
