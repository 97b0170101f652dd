"""SciPy's solvers with exact derivatives, and optimisers for training."""

from pullback.optimize._least_squares import least_squares
from pullback.optimize._minimize import minimize
from pullback.optimize._root import root
from pullback.optimize._training import Optimizer, adam, apply_updates, descent_step, sgd

__all__ = [
    "Optimizer", "adam", "apply_updates", "descent_step", "least_squares", "minimize", "root",
    "sgd",
]  # fmt: skip
