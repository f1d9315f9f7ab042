"""NIST's Statistical Reference Datasets for nonlinear regression, read from CONJGRAD_DATA."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import arctan, cos, exp, pi, sin


def _bumps(b, x):
    bumps = b[2] * exp(-(((x - b[3]) / b[4]) ** 2)) + b[5] * exp(-(((x - b[6]) / b[7]) ** 2))
    return b[0] * exp(-b[1] * x) + bumps


def _cycles(b, x):
    year, long, short = 2 * pi * x / 12, 2 * pi * x / b[3], 2 * pi * x / b[6]
    annual = b[0] + b[1] * cos(year) + b[2] * sin(year)
    return annual + b[4] * cos(long) + b[5] * sin(long) + b[7] * cos(short) + b[8] * sin(short)


def _cubics(b, x):
    return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))


def _decays(b, x):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def _saturation(b, x):
    return b[0] * (1 - exp(-b[1] * x))


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": _saturation,
    "Chwirut1": lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _cycles,
    "Gauss1": _bumps,
    "Gauss2": _bumps,
    "Hahn1": _cubics,
    "Lanczos1": _decays,
    "Lanczos3": _decays,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": _saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, time, heat: b[0] - b[1] * time * exp(-b[2] * heat),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
}

DATA = os.environ.get("CONJGRAD_DATA", "")
FOLDER = Path(DATA, "nist")


@dataclass
class Problem:
    name: str
    starts: np.ndarray
    certified: np.ndarray
    stderr: np.ndarray
    data: tuple

    def residuals(self, b, y, *predictors):
        return MODELS[self.name](b, *predictors) - y


def load(name):
    lines = (FOLDER / f"{name}.dat").read_text().splitlines()
    rows = [line.split("=")[1].split() for line in lines[40:60] if re.match(r"\s*b\d+ =", line)]
    first, second, certified, stderr = np.array(rows, float).T
    y, *predictors = np.loadtxt(lines[60:]).T.copy()
    y = np.log(y) if name == "Nelson" else y
    return Problem(name, np.array([first, second]), certified, stderr, (y, *predictors))


def digits(found, certified):
    """The fewest that any entry has right."""
    return -np.log10(np.max(np.abs(found / certified - 1)) + 1e-17)
