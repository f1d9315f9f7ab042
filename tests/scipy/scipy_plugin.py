"""A pytest plugin that has SciPy's own tests exercise conjgrad.scipy's cg and curve_fit."""

import scipy.optimize._minpack_py
import scipy.sparse.linalg._isolve
from scipy._lib._array_api import xp_capabilities_table

import conjgrad.scipy

xp_capabilities_table[conjgrad.scipy.cg] = xp_capabilities_table[scipy.sparse.linalg.cg]
scipy.sparse.linalg._isolve.cg = conjgrad.scipy.cg
scipy.optimize._minpack_py.curve_fit = conjgrad.scipy.curve_fit
