"""Drop-in replacements for SciPy's solvers."""

try:
    from conjgrad.scipy._cg import cg
    from conjgrad.scipy._curve_fit import curve_fit
    from conjgrad.scipy._method import method
except ImportError as error:
    raise ImportError("conjgrad.scipy needs SciPy: install conjgrad's 'scipy' extra") from error

__all__ = ["cg", "curve_fit", "method"]

# Pickles then name the public module.
cg.__module__ = curve_fit.__module__ = method.__module__ = __name__
