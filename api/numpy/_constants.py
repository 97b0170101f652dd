"""Constants, and helpers that are NumPy's own because they never see a tracer."""

from numpy import (
    array_repr,
    array_str,
    e,
    euler_gamma,
    get_printoptions,
    index_exp,
    inf,
    iterable,
    nan,
    newaxis,
    pi,
    printoptions,
    s_,
    save,
    savez,
    set_printoptions,
)

from pullback.core.array import Array

__all__ = [
    "array_repr", "array_str", "e", "euler_gamma", "get_printoptions", "index_exp", "inf",
    "iterable", "nan", "ndarray", "newaxis", "pi", "printoptions", "s_", "save", "savez",
    "set_printoptions",
]  # fmt: skip

ndarray = Array
