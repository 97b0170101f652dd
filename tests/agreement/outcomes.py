"""Running a row, with its pullback, and comparing what two ways of running it give."""

import warnings

import numpy as np

import pullback as pb
from tests.support import MODES, assert_close, generator

REFUSALS = (
    TypeError,
    ValueError,
    IndexError,
    ArithmeticError,
    NotImplementedError,
    pb.errors.ConvergenceError,
)


def is_inexact(x):
    return hasattr(x, "dtype") and x.dtype.kind not in "biu"


def outcome(function, *args):
    """The result, or the error. Warnings are not part of the answer."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return function(*args)
        except REFUSALS as error:
            return error


def linearized(row, arrays, varied=None):
    """The inexact results, and a function that pulls fixed cotangents back to the `varied`."""
    varied = [n for n, x in enumerate(arrays) if is_inexact(x)] if varied is None else varied

    def inexact_results(*primals):
        chosen = dict(zip(varied, primals))
        result = row.ours(*(chosen.get(n, x) for n, x in enumerate(arrays)))
        return [y for y in pb.tree.leaves(result) if is_inexact(y)]

    results, pullback = pb.vjp(inexact_results, *(arrays[n] for n in varied))
    rng = generator("cotangents")
    cotangents = [(rng.integers(4, 12, y.shape) / 8).astype(y.dtype) for y in results]
    return results, lambda: pullback(cotangents)


def with_gradient(row):
    def both(*arrays):
        results, pull_back = linearized(row, arrays)
        return row.ours(*arrays), results, pull_back()

    return both


def paths(row, xla):
    """Each way of running a row but the first, by primitives."""
    names = ["kernels", *["numpy", "xla"][: row.traceable * (1 + xla)]]
    return {name: MODES[name] for name in names}


def assert_agree(found, expected, compiled=False, tol=None):
    """Rule 1 of the design: the same result or the same error, for which compiled code has NaN."""
    if not isinstance(expected, Exception):
        if isinstance(found, Exception):
            raise found
        assert_close(found, expected, tol)
    elif isinstance(found, Exception) or not compiled:
        assert type(found) is type(expected), f"{found!r}, but the direct call raises {expected!r}"
    else:
        inexact = [np.asarray(y) for y in pb.tree.leaves(found) if is_inexact(y)]
        is_loud = not inexact or not all(np.isfinite(y).all() for y in inexact)
        assert is_loud, f"a finite result, but the direct call raises {expected!r}"
