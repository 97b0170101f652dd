"""Sampled functions: differences, integrals, interpolation, convolution and windows."""

import itertools
import math
import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

import pullback
import pullback.numpy as pnp
from pullback import _dtypes
from pullback._arrays import ArrayLike, as_array, promoted
from pullback._axes import Ints, as_ints, distinct_axes, one_axis
from pullback._boundary import documented
from pullback._operation import operation
from pullback._plain import composite, from_numpy, like_numpy
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import BOOL, DType
from pullback.numpy._products import common_operands, product_settings
from pullback.primitives.casts import cast
from pullback.primitives.correlation import slide, zero_padded
from pullback.primitives.slicing import along, sliced
from pullback.primitives.sums import kept_shape

__all__ = [
    "bartlett",
    "blackman",
    "convolve",
    "correlate",
    "diff",
    "ediff1d",
    "gradient",
    "hamming",
    "hanning",
    "i0",
    "interp",
    "kaiser",
    "trapezoid",
    "unwrap",
]


@operation
def _diff(x: Array, /, *, n: int, axis: int) -> Array:
    axis = one_axis(axis, x.ndim, "diff")
    for _ in range(n):
        positions = range(x.shape[axis])
        later, earlier = (
            sliced(x, along(x.shape, axis, part)) for part in (positions[1:], positions[:-1])
        )
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x


@composite
def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """The `n`-th differences between neighbours, after adding any values at the two ends."""
    if n < 0:
        raise ValueError(f"diff: n must not be negative, but is {n}.")
    if n and (prepend is not None or append is not None):
        x = as_array(a, "diff")
        edge = kept_shape(x.shape, (one_axis(axis, x.ndim, "diff"),))
        parts = [as_array(part, "diff") for part in (prepend, x, append) if part is not None]
        a = pnp.concatenate(
            [part if part.ndim else pnp.broadcast_to(part, edge) for part in parts], axis
        )
    return _diff(a, n=operator.index(n), axis=operator.index(axis))


@composite
def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    """The differences of the flattened array, with any values added before and after."""
    steps = diff(pnp.ravel(ary))
    parts = [
        pnp.ravel(pnp.astype(part, steps.dtype))
        for part in (to_begin, steps, to_end)
        if part is not None
    ]
    return pnp.concatenate(parts) if parts[1:] else steps


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis, from the parabola through each three neighbours."""
    if f.shape[-1] <= edge_order or spacing.shape not in ((), f.shape[-1:]):
        raise ShapeError(
            f"gradient: an axis of length {f.shape[-1]} needs over {edge_order} points, and a "
            f"spacing or a coordinate for each, but got {spacing.type}."
        )
    h = diff(spacing) if spacing.ndim else pnp.broadcast_to(spacing, f.shape[-1] - 1)
    h = cast(h, f.real.dtype)
    chords = diff(f) / h
    bend = diff(chords) / (h[:-1] + h[1:])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bend[..., :1] * h[0], last + bend[..., -1:] * h[-1]
    inside = (
        chords[..., :-1] + bend * h[:-1]
        if spacing.ndim
        else (f[..., 2:] - f[..., :-2]) / (2 * h[0])
    )
    return pnp.concatenate([first, inside, last], -1)


@like_numpy(np.gradient)
def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Ints | None = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    """Finite-difference slopes along each axis, given a spacing or coordinates for each."""
    x = as_array(f, "gradient")
    x = cast(x, _dtypes.quotient(x.dtype))
    axes = (
        tuple(range(x.ndim)) if axis is None else distinct_axes(as_ints(axis), x.ndim, "gradient")
    )
    spacings = [as_array(h, "gradient") for h in varargs or [1.0]]
    if len(spacings) not in (1, len(axes)) or edge_order not in (1, 2):
        raise ValueError(
            "gradient: takes one spacing or one for each axis, and an edge_order of 1 or 2."
        )
    results = [
        pnp.moveaxis(_slopes(pnp.moveaxis(x, n, -1), h, edge_order), -1, n)
        for n, h in zip(axes, itertools.cycle(spacings))
    ]
    return results[0] if len(axes) == 1 else tuple(results)


@like_numpy(np.trapezoid)
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    """The integral of samples at the points `x`, or `dx` apart, by the trapezoid rule."""
    heights = pnp.moveaxis(y, axis, -1)
    widths = dx if x is None else diff(x if pnp.ndim(x) == 1 else pnp.moveaxis(x, axis, -1))
    return pnp.sum((heights[..., 1:] + heights[..., :-1]) * widths, -1) / 2


@like_numpy(np.interp)
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | str | None = None,
    right: ArrayLike | str | None = None,
    period: ArrayLike | None = None,
) -> Array:
    """Linear interpolation between ascending points. `left` and `right` may be "extrapolate".

    >>> pb.grad(pnp.interp)(1.5, [0.0, 1.0, 2.0], [0.0, 1.0, 4.0])
    Array(3.)
    """
    at, knots = promoted([as_array(x, "interp"), as_array(xp, "interp")], _dtypes.quotient)
    values = as_array(fp, "interp")
    values = cast(values, _dtypes.promote(values.dtype, at.dtype))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ShapeError(
            f"interp: xp and fp must be vectors of one length, not {knots.type} and {values.type}."
        )
    if period is not None:
        period, left, right = pnp.abs(period), None, None
        order = pnp.argsort(knots % period)
        at, knots, values = at % period, knots[order] % period, pnp.pad(values[order], 1, "wrap")
        knots = pnp.concatenate([knots[-1:] - period, knots, knots[:1] + period])
    upper = pnp.clip(pnp.searchsorted(knots, at, "right"), 1, knots.size - 1)
    lower = pnp.maximum(upper - 1, 0)
    width = knots[upper] - knots[lower]
    line = values[lower] + (at - knots[lower]) / width * (values[upper] - values[lower])
    result = pnp.where(width == 0, values[upper], line)
    for outside, given, end in (
        (at < knots[0], left, values[0]),
        (at > knots[-1], right, values[-1]),
    ):
        if not isinstance(given, str):
            result = pnp.where(outside, end if given is None else given, result)
        elif given != "extrapolate":
            raise ValueError(f'interp: left and right are numbers or "extrapolate", not {given!r}.')
    return result


@operation
def _slid(
    a: Array, v: Array, /, *, name: str, mode: str, precision: str, dtype: DType | None
) -> Array:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f'{name}: mode must be "full", "same" or "valid", not {mode!r}.')
    if a.ndim > 1 or v.ndim > 1 or not (a.size and v.size):
        raise ShapeError(
            f"{name}: takes two vectors that are not empty, but got {a.type} and {v.type}."
        )
    a, v = common_operands(
        [a.ravel(), v.ravel() if name == "convolve" else v.ravel().conj()[::-1]], dtype
    )
    short, long = sorted([v, a], key=len)
    spare = len(short) - 1
    before = {"full": spare, "valid": 0, "same": (spare + (name == "convolve" or long is a)) // 2}[
        mode
    ]
    padded = zero_padded(long, before, spare - before if mode == "same" else before)
    return slide(padded, short[::-1], precision=precision)


@like_numpy(np.convolve)
def convolve(
    a: ArrayLike,
    v: ArrayLike,
    mode: str = "full",
    *,
    precision: str | None = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """The convolution of two vectors: "full", of the "same" length as the longer, or "valid"."""
    return _slid(
        a,
        v,
        name="convolve",
        mode=mode,
        **product_settings("convolve", precision, preferred_element_type),
    )


@like_numpy(np.correlate)
def correlate(
    a: ArrayLike,
    v: ArrayLike,
    mode: str = "valid",
    *,
    precision: str | None = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """`convolve`, with `v` reversed and conjugated."""
    return _slid(
        a,
        v,
        name="correlate",
        mode=mode,
        **product_settings("correlate", precision, preferred_element_type),
    )


@like_numpy(np.unwrap)
def unwrap(
    p: ArrayLike, discont: ArrayLike | None = None, axis: int = -1, period: ArrayLike = math.tau
) -> Array:
    """Angles with whole periods added, so that no jump exceeds `discont` or half a period."""
    x, half = pnp.moveaxis(pnp.multiply(p, 1.0), axis, -1), pnp.divide(period, 2)
    jumps = diff(x, prepend=x[..., :1])
    turns = pnp.sign(jumps) * pnp.ceil(abs(jumps) / period - 0.5)
    turns = pnp.where(abs(jumps) < (half if discont is None else discont), 0, turns)
    return pnp.moveaxis(x - pnp.cumsum(turns, -1) * period, -1, axis)


@composite
def i0(x: ArrayLike) -> Array:
    """The modified Bessel function of order 0."""
    return pullback.scipy.special.i0(x)


def _window(name: str) -> Callable[[int], Array]:
    return documented(
        lambda M: from_numpy(getattr(np, name)(M)),
        name,
        f"The {name.title()} window of `M` points.",
    )


bartlett, blackman, hamming, hanning = map(_window, ["bartlett", "blackman", "hamming", "hanning"])


@composite
def kaiser(M: int, beta: ArrayLike) -> Array:
    """The Kaiser window of `M` points."""
    positions = np.linspace(-1, 1, M) if M > 1 else np.zeros(max(M, 0))
    return i0(pnp.multiply(beta, np.sqrt(1 - positions**2))) / i0(pnp.multiply(beta, 1.0))
