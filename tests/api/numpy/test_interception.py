"""`np.f` means what it means in NumPy, with tracers and with concrete arrays."""

import operator

import numpy as np
import pandas as pd
import pytest
import scipy.special

import pullback as pb
import pullback.numpy as pnp

SINGLE = np.array([0.5, -1.5, 2.0], np.float32)
WHOLE = np.array([[3, -1, 0], [1, 4, 6]], np.int8)


def staged(function):
    return pb.jit(lambda *args: function(*args), backend="numpy")


def assert_same(got, expected):
    for a, b in zip(pb.tree.leaves(got), pb.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-3, strict=True)


CALLS = {
    "reciprocal": (np.reciprocal, WHOLE + (WHOLE == 0)),
    "conjugate": (np.conjugate, WHOLE > 0),
    "strong result": (lambda s: np.sin(s) * SINGLE, 1.0),
    "strong reduction": (lambda s: np.sum(s) * SINGLE, 1.0),
    "weak operand": (np.multiply, SINGLE, 2.0),
    "append": (lambda x: np.append(x, 1.0), SINGLE),
    "hstack": (lambda x, s: np.hstack([x, s]), SINGLE, 1.0),
    "dot": (np.dot, WHOLE, 100),
    "outer": (np.multiply.outer, SINGLE, 2.0),
    "interp": (np.interp, SINGLE, np.sort(SINGLE), SINGLE),
    "vander": (np.vander, SINGLE),
    "polyint": (np.polyint, SINGLE),
    "polydiv": (np.polydiv, np.array([1.0, 2.0, 7.0, 4.0]), np.array([2.0, 1.0, 3.0])),
    "dtype of the result": (lambda x: np.less(x, 1, dtype=bool), SINGLE),
    "dtype of the loop": (lambda x: np.add(x, 127, dtype=np.int16), WHOLE),
    "scipy": (scipy.special.xlogy, SINGLE, 2.0),
    "logical fold": (np.logical_xor.accumulate, SINGLE),
    "integer fold": (np.hypot.reduce, WHOLE),
    "identity": (np.gcd.reduce, WHOLE[:1]),
    "no entries": (np.bitwise_and.reduce, WHOLE[:0]),
    "where": (lambda x: np.subtract.reduce(x, 1, initial=9, where=WHOLE > 0), WHOLE),
    "initial": (lambda x: np.logaddexp.reduce(x, initial=1.0, where=SINGLE > 0), SINGLE),
    "all axes": (lambda x: np.fmax.reduce(x, None, keepdims=True), WHOLE),
    "segments": (lambda x: np.add.reduceat(x, [1, 0, 0, 2], 1), WHOLE),
    "ordered segments": (lambda x: np.subtract.reduceat(x, [0, 2, 0]), SINGLE),
    "density by position": (lambda x: np.histogram(x, 2, (-2, 2), False, x * x)[0], SINGLE),
    "order by position": (lambda x: np.ones_like(x, None, "C", True, 2), SINGLE),
    "out by position": (lambda x: np.concatenate([x, x], 0, None), SINGLE),
    "complex order": (
        lambda x, y: (np.less(x, y), np.maximum(x, y), np.fmin(x, y)),
        np.array([1 + 2j, 1 + 2j, 3j, np.nan, 1]),
        np.array([1 + 3j, 1 + 1j, 1 + 0j, 1, np.nan]),
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_traced_calls_have_numpys_values_and_dtypes(call):
    function, *args = call
    with np.errstate(invalid="ignore"):
        expected = function(*args)
    assert_same(staged(function)(*args), expected)


def test_real_if_close_looks_at_known_values():
    assert pb.grad(lambda x: np.real_if_close(x * (2 + 1e-20j)))(1.0) == 2
    assert pb.vjp(np.real_if_close, 1j)[0] == 1j


def test_pinv_takes_one_cutoff_as_numpy_does():
    with pytest.raises(ValueError, match="Pass one"):
        staged(lambda a: np.linalg.pinv(a, 0.5, rtol=0.1))(np.eye(2))


def test_take_raises_out_of_range_as_numpy_does():
    for take in (lambda x: np.take(x, [3]), lambda x: np.take_along_axis(x, np.array([3]), 0)):
        with pytest.raises(IndexError):
            staged(take)(SINGLE)


@pytest.mark.parametrize("default_float", ["float64", "float32"])
@pytest.mark.parametrize(
    "function",
    [
        lambda s: SINGLE * pnp.sin(s),
        lambda s: SINGLE + pnp.full(3, s),
        lambda s: np.ones(3) * pnp.sin(s),
        lambda s: np.float32(2) * pnp.sin(s),
        lambda s: np.multiply(pnp.full(3, s, pnp.bfloat16), 2.0).astype("f4"),
        lambda s: np.where(SINGLE > 0, SINGLE, pnp.sin(s)),
        lambda s: np.clip(SINGLE, 0, pnp.sin(s)),
    ],
)
def test_ndarrays_and_arrays_promote_alike_when_traced(function, default_float):
    with pb.config(default_float=default_float):
        direct = function(1.0)
        assert isinstance(direct, np.ndarray | np.generic)
        assert_same(staged(function)(1.0), direct)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.add.at(x, [0], 1.0),
        lambda x: np.negative.at(x, [0]),
        lambda x: np.sin(SINGLE, out=x),
        lambda x: np.add.accumulate(SINGLE, out=x),
        lambda x: np.cumsum(SINGLE, out=x),
        lambda x: np.copyto(x, 1.0),
        lambda x: np.put(x, 0, 1.0),
        lambda x: np.putmask(x, SINGLE > 0, 1.0),
    ],
)
def test_numpy_cannot_write_into_an_array(write):
    x = pnp.array(SINGLE)
    with pytest.raises(TypeError, match="immutable"):
        write(x)
    assert x.tolist() == SINGLE.tolist()


def test_leave_to_overwrite_is_not_taken():
    x = pnp.array([3.0, np.inf, 1.0])
    assert np.median(x, overwrite_input=True) == 3
    assert np.nan_to_num(x, copy=False, posinf=0).tolist() == [3, 0, 1]
    assert x.tolist() == [3, np.inf, 1]


def test_an_unknown_array_type_gets_its_turn():
    class Other:
        def __array_function__(self, *arguments):
            return 7.0

    def join(x):
        return np.concatenate([x, Other()])

    assert join(pnp.ones(2)) == staged(join)(SINGLE) == 7


@pytest.mark.parametrize("combine", [operator.mul, lambda a, b: b * a])
def test_a_pandas_column_meets_a_tracer(combine):
    assert pb.grad(lambda s: combine(pd.Series([1.0, 2.0]), s).sum())(1.0) == 3


def test_our_functions_have_the_methods_of_ufuncs():
    assert_same(pnp.add.reduce(SINGLE), np.add.reduce(SINGLE))
    assert_same(pnp.maximum.accumulate(WHOLE, 1), np.maximum.accumulate(WHOLE, 1))
    assert_same(pnp.subtract.outer(SINGLE, SINGLE), np.subtract.outer(SINGLE, SINGLE))
