"""Our objects in the place of those that SciPy made from constants, once they meet a tracer."""

import importlib

import scipy.sparse

import pullback.numpy as pnp
from pullback.core.trace import under
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.scipy.interpolate import RegularGridInterpolator, interp1d
from pullback.scipy.interpolate._spline import Piecewise
from pullback.scipy.sparse._matrix import as_sparse


def adopted(x: object) -> object:
    """The same matrix or interpolant as one of ours, or None. Making it is never staged."""
    return under(EVALUATOR, _converted, x)


def _converted(x: object) -> object:
    if scipy.sparse.issparse(x):
        return as_sparse(x)
    if not type(x).__module__.startswith("scipy.interpolate"):
        return None
    theirs = importlib.import_module("scipy.interpolate")
    if isinstance(x, theirs.PPoly) and x.x[0] < x.x[-1]:
        return Piecewise(pnp.array(x.c), pnp.array(x.x), x.extrapolate, x.axis)
    if isinstance(x, theirs.RegularGridInterpolator):
        return RegularGridInterpolator(x.grid, x.values, x.method, x.bounds_error, x.fill_value)
    if isinstance(x, theirs.interp1d):
        kind = x._spline.k if x._kind == "spline" else x._kind
        return interp1d(x.x, x.y, kind, x.axis, True, x.bounds_error, x.fill_value, True)
    return None
