"""Drop-in replacements for scikit-learn's multilayer perceptrons."""

try:
    from conjgrad.sklearn._estimators import MLPClassifier, MLPRegressor
except ImportError as error:
    raise ImportError(
        "conjgrad.sklearn needs scikit-learn: install conjgrad's 'sklearn' extra"
    ) from error

__all__ = ["MLPClassifier", "MLPRegressor"]

# Pickles then name the public module.
MLPClassifier.__module__ = MLPRegressor.__module__ = __name__
