"""PyTorch optimisers, stepped with a closure."""

try:
    from conjgrad.torch._optimizers import LBFGS, Optimizer
except ImportError as error:
    raise ImportError("conjgrad.torch needs PyTorch: install conjgrad's 'torch' extra") from error

__all__ = ["LBFGS", "Optimizer"]

# Pickles then name the public module.
LBFGS.__module__ = Optimizer.__module__ = __name__
