"""Sampled functions: differences, integrals, interpolation, convolution and windows."""

import itertools
import math
import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

import pullback
import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_ints, distinct_axes, one_axis
from pullback._frontend.boundary import composite, documented
from pullback._frontend.known_values import from_numpy
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import BOOL, DType, accumulation_dtype, is_inexact, real_dtype
from pullback.numpy._products import common_operands, product_settings
from pullback.numpy._reductions import widened
from pullback.numpy._validity import checked, spoiled
from pullback.primitives.elementwise.casts import cast, stop_gradient
from pullback.primitives.indexing.interpolation import interpolate
from pullback.primitives.linalg.correlation import slide, zero_padded
from pullback.primitives.structural.slicing import along, sliced
from pullback.primitives.structural.sums import kept_shape

__all__ = [
    "bartlett", "blackman", "convolve", "correlate", "diff", "ediff1d", "gradient", "hamming",
    "hanning", "i0", "interp", "kaiser", "trapezoid", "unwrap",
]  # fmt: skip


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
    dtype = f.dtype if spacing.dtype.kind == "c" else f.real.dtype
    if spacing.ndim:
        h = cast(diff(widened(spacing)), dtype)
        chords = diff(f) / h
        inside = chords[..., :-1] + diff(chords) / (h[:-1] + h[1:]) * h[:-1]
    else:
        h = pnp.broadcast_to(cast(spacing, dtype), f.shape[-1] - 1)
        inside = (f[..., 2:] - f[..., :-2]) / (2 * h[0])

    def end_slope(f: Array, h: Array) -> Array:
        chords = diff(f[..., : edge_order + 1]) / h[:edge_order]
        return chords if edge_order == 1 else chords[..., :1] - diff(chords) / (h[0] + h[1]) * h[0]

    return pnp.concatenate([end_slope(f, h), inside, end_slope(f[..., ::-1], -h[::-1])], -1)


@composite
def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Ints | None = None, edge_order: int | None = None
) -> Array | tuple[Array, ...]:
    """Finite-difference slopes along each axis, given a spacing or coordinates for each."""
    x = as_array(f, "gradient")
    x, dtype = widened(x), dtypes.quotient(x.dtype)
    edge_order = 1 if edge_order is None else edge_order
    axes = (
        tuple(range(x.ndim)) if axis is None else distinct_axes(as_ints(axis), x.ndim, "gradient")
    )
    spacings = [as_array(h, "gradient") for h in varargs or [1.0]]
    if len(spacings) not in (1, len(axes)) or edge_order not in (1, 2):
        raise ValueError(
            "gradient: takes one spacing or one for each axis, and an edge_order of 1 or 2."
        )
    if x.dtype.kind != "c" and any(h.dtype.kind == "c" for h in spacings):
        raise TypeError("gradient: a complex spacing needs complex samples.")
    results = [
        cast(pnp.moveaxis(_slopes(pnp.moveaxis(x, n, -1), h, edge_order), -1, n), dtype)
        for n, h in zip(axes, itertools.cycle(spacings))
    ]
    return results[0] if len(axes) == 1 else tuple(results)


@operation
def _trapezoid(y: Array, spacing: Array, /, *, axis: int, has_points: bool) -> Array:
    dtype = dtypes.quotient(dtypes.result_dtype([y, spacing]))
    heights, widths = (cast(part, accumulation_dtype(dtype)) for part in (y, spacing))
    # Counted from the end, it is the same axis in everything that broadcasts together.
    axis = one_axis(axis, heights.ndim, "trapezoid") - heights.ndim
    after = (slice(None),) * (-axis - 1)
    if has_points:
        widths = diff(
            widths.reshape(-1, *[1] * len(after)) if widths.ndim == 1 else widths, 1, axis
        )
    sums = heights[..., 1:, *after] + heights[..., :-1, *after]
    return cast(pnp.sum(sums * widths, axis) / 2, dtype)


@composite
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    """The integral of samples at the points `x`, or `dx` apart, by the trapezoid rule."""
    return _trapezoid(
        y, dx if x is None else x, axis=operator.index(axis), has_points=x is not None
    )


@operation
def _interp(x: Array, knots: Array, values: Array, /) -> Array:
    if knots.size == 1:
        return pnp.broadcast_to(values[0], x.shape)
    if values.dtype.kind != "c":
        return interpolate(x, knots, values)
    return interpolate(x, knots, values.real) + 1j * interpolate(x, knots, values.imag)


def _extrapolated(x: Array, knots: Array, values: Array, end: int) -> Array:
    """The line through the two knots at an `end`, which is 0 or -1."""
    inner = (-2 if end else 1) % knots.size
    width = knots[inner] - knots[end]
    line = values[end] + (x - knots[end]) / width * (values[inner] - values[end])
    return pnp.where(width == 0, values[end], line)


@composite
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
    at, knots, values = (as_array(part, "interp") for part in (x, xp, fp))
    if "c" in (at.dtype.kind, knots.dtype.kind):
        raise TypeError("interp: x and xp must be real.")
    dtype = dtypes.promote(dtypes.quotient(dtypes.result_dtype([at, knots])), values.dtype)
    values = cast(values, accumulation_dtype(dtype))
    at, knots = (cast(part, real_dtype(values.dtype)) for part in (at, knots))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ShapeError(
            f"interp: xp and fp must be vectors of one length, not {knots.type} and {values.type}."
        )
    valid = None
    if period is not None:
        period = as_array(period, "interp")
        if period.ndim:
            raise ShapeError(f"interp: period must be one number, not {period.type}.")
        valid = checked(lambda p: p != 0, period, error=ValueError("interp: period is zero."))
        period, left, right = abs(cast(period, at.dtype)), None, None
        order = pnp.argsort(knots % period)
        at, knots, values = at % period, knots[order] % period, pnp.pad(values[order], 1, "wrap")
        knots = pnp.concatenate([knots[-1:] - period, knots, knots[:1] + period])
    result = _interp(at, knots, values)
    for end, is_beyond, given in ((0, pnp.less, left), (-1, pnp.greater, right)):
        if isinstance(given, str):
            if given != "extrapolate":
                raise ValueError(
                    f'interp: left and right are numbers or "extrapolate", not {given!r}.'
                )
            given = _extrapolated(at, knots, values, end)
        if given is not None:
            result = pnp.where(is_beyond(at, knots[end]), pnp.astype(given, result.dtype), result)
    return cast(spoiled(result, valid), dtype)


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


@composite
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


@composite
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


@composite
def unwrap(
    p: ArrayLike, discont: ArrayLike | None = None, axis: int = -1, period: ArrayLike = math.tau
) -> Array:
    """Angles with whole periods added, so that no jump exceeds `discont` or half a period."""
    given = [as_array(part, "unwrap") for part in (p, period)]
    dtype = dtypes.result_dtype(given)
    working = accumulation_dtype(dtype) if is_inexact(dtype) else dtypes.default("i")
    x, whole = (cast(part, working) for part in given)
    x, half = pnp.moveaxis(x, axis, -1), whole / 2 if is_inexact(dtype) else whole // 2
    jumps = stop_gradient(diff(x, prepend=x[..., :1]))
    # `remainder` is exact where a quotient is not. A jump of half a period keeps its sign.
    sizes = abs(jumps)
    shortest = pnp.sign(jumps) * (half - (half - sizes) % whole)
    is_small = (sizes <= half) | (False if discont is None else sizes < discont)
    corrections = pnp.where(is_small, 0, shortest - jumps)
    return cast(pnp.moveaxis(x + pnp.cumsum(corrections, -1), -1, axis), dtype)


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
