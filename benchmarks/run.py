"""Prints each comparison with the peers as a table: python benchmarks/run.py [name ...]"""

import argparse
import os
from importlib import import_module

SUITES = (
    "small",
    "large",
    "hessians",
    "memory",
    "verdicts",
    "cutest",
    "linear_steps",
    "linear_solves",
    "linear_columns",
    "fits",
    "small_fits",
    "geometry",
    "networks",
    "estimators",
    "bounded",
    "bounded_cutest",
    "adapters",
    "ranks",
    "calls",
)

if __name__ == "__main__":
    os.environ.pop("OPENBLAS_CORETYPE", None)  # it can hold a peer's BLAS to AVX2
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="name", help=f"any of {', '.join(SUITES)}")
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    for suite in suites:
        import_module(suite).main()
