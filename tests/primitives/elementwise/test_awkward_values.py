"""NumPy and XLA agree on elementwise primitives at zeros, extremes, infinities and NaN."""

import itertools

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.core.quiet import quiet
from pullback.core.types import float_info, is_inexact, kind
from pullback.primitives.elementwise import casts, floats, powers
from pullback.primitives.elementwise.base import Elementwise
from pullback.primitives.reductions import norms
from tests.primitives.table import elementwise

# These need operands or parameters of a particular kind.
APART = {casts.convert, floats.ldexp, norms.normalised}
ROWS = {
    row.primitive.name: row
    for row in elementwise.ROWS
    if isinstance(row.primitive, Elementwise) and row.primitive not in APART
}
INTEGERS = ["int8", "uint8", "int32", "int64", "uint64"]


def awkward(dtype):
    if dtype.kind in "iu":
        least, most, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        numbers = [0, 1, 2, 7, -1, -2, bits - 1, bits, 65, most, least, least + 1]
        return np.array([n for n in numbers if n >= least], dtype)
    if dtype.kind == "c":
        parts = [1e-18, -1e-7, 0.5, -2.5]
        return np.array([0, *itertools.starmap(complex, itertools.product(parts, parts))], dtype)
    sizes = [0.0, float(float_info(dtype).eps) ** 2, 0.5, 1.0, 3.0, 1000.0, np.inf]
    return np.array([*sizes, *(-size for size in sizes), np.nan]).astype(dtype)


@pytest.mark.parametrize("dtype", ["int8", "float64", "float16", "complex128"])
@quiet
def test_the_backends_agree(dtype):
    dtype = np.dtype(dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(awkward(dtype), awkward(dtype)))
    rows = {name: row for name, row in ROWS.items() if kind(dtype) in row.primitive.kinds}
    if not is_inexact(dtype):
        rows["integer_power"] = rows["integer_power"]._replace(params={"n": 5})

    def everything(*operands):
        return {name: row(*operands[: len(row.operands)]) for name, row in rows.items()}

    compiled = pb.jit(everything)(x, y)
    for name, result in everything(x, y).items():
        expected, actual = np.asarray(result), np.asarray(compiled[name])
        assert actual.dtype == expected.dtype, name
        if is_inexact(expected.dtype):
            info = float_info(expected.dtype)
            bound = float(info.eps) * (4 if info.bits == 16 else 1e4)
            expected, actual = expected.astype(complex), actual.astype(complex)
            # Which part of a complex number stops being finite is not defined.
            compared = np.isfinite(expected) | np.isfinite(actual) | (dtype.kind != "c")
            # The logarithm of a sum that is exactly 1 is only zero to rounding.
            floor = float(info.eps if name == "logaddexp2" else info.tiny)
            np.testing.assert_allclose(
                actual[compared], expected[compared], bound, floor, True, name
            )
        else:
            np.testing.assert_array_equal(actual, expected, name)


@pytest.mark.parametrize("source", ["float64", "float16"])
def test_a_float_that_no_integer_holds_saturates(mode, source):
    numbers = [np.nan, -np.inf, -320.0, -3.5, -0.5, 2.5, 260.0, np.inf]

    def converted(x):
        constants = pnp.stack([pnp.full((), number, source) for number in numbers])
        return [[y.astype(target) for target in INTEGERS] for y in (pnp.asarray(x), constants)]

    def saturated(number, limits):
        return 0 if np.isnan(number) else int(min(max(number, limits.min), limits.max))

    expected = [[saturated(number, np.iinfo(target)) for number in numbers] for target in INTEGERS]
    for results in mode(converted)(np.array(numbers).astype(source)):
        assert [result.tolist() for result in results] == expected


def test_integer_arithmetic_is_defined_everywhere(mode):
    least = np.iinfo(np.int64).min

    def arithmetic(x, y):
        return x // y, x % y, pnp.gcd(x, y), powers.power(pnp.asarray(x), pnp.asarray(y))

    results = quiet(mode(arithmetic))(np.array([5, least, 2, -1]), np.array([0, -1, 64, -3]))
    assert [result.tolist() for result in results] == [
        [0, least, 0, 0],
        [0, 0, 2, -1],
        [5, 1, 2, 1],
        [1, 0, 0, -1],
    ]


@pytest.mark.parametrize("function", [pnp.fmod, pnp.remainder, pnp.floor_divide])
def test_a_constant_divided_by_zero_is_zero_when_compiled(function):
    assert int(pb.jit(lambda: function(pnp.full((), 5), pnp.full((), 0)))()) == 0


def test_zeros_have_numpys_signs(mode):
    def zeros(x, y):
        return [pnp.signbit(z) for z in (x % y, x // y, pnp.sign(x))]

    x, y = np.array([-0.0, 0.0, -2.0, 4.0]), np.array([1.0, -1.0, -100.0, -2.0])
    expected = [np.signbit(z).tolist() for z in (x % y, x // y, np.sign(x))]
    assert [z.tolist() for z in mode(zeros)(x, y)] == expected


@pytest.mark.parametrize("function", [pnp.log1p, pnp.expm1, pnp.sinh])
def test_complex_functions_are_accurate_near_zero(mode, function):
    z = np.complex128(1e-18 + 2e-18j)
    assert complex(mode(function)(z)) == pytest.approx(z, rel=1e-14, abs=0)


def test_special_functions_at_poles_and_outside_their_domains(mode):
    special = pb.scipy.special

    def values(a, b):
        return special.beta(a, b), special.kl_div(a, b), special.rel_entr(a, b)

    a, b = np.array([3.0, -2.0, np.nan, 2.0]), np.array([-3.0, 0.5, -1.0, 0.0])
    infinite = [np.inf, np.inf, np.nan, np.inf]
    results = np.array(mode(values)(a, b))
    np.testing.assert_allclose(results[0, [0, 1, 3]], [-1 / 3, np.inf, np.inf], 1e-12)
    np.testing.assert_array_equal(results[1:], [infinite, infinite])
