"""A pytest plugin that has SciPy's own tests exercise conjgrad.scipy.cg."""

import scipy.sparse.linalg._isolve

import conjgrad.scipy

scipy.sparse.linalg._isolve.cg = conjgrad.scipy.cg
