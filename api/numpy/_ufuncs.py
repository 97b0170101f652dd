"""The methods of a ufunc of two arrays: `reduce`, `accumulate`, `reduceat` and `outer`."""

import math
from collections.abc import Callable
from functools import partial
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

import pullback
import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_to, converted
from pullback._frontend.axes import Ints, one_axis, optional_ints, reduction_axes, refuse
from pullback._frontend.boundary import documented
from pullback._frontend.known_values import known_value
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.errors import ConcretizationTypeError
from pullback.core.types import BOOL, ArrayType, Scalar, accumulation_dtype
from pullback.numpy import _elementwise, _logic, _transcendental
from pullback.numpy._selecting import as_integers
from pullback.primitives.elementwise.casts import cast

Binary = Callable[[Array, Array], Array]

_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_SCATTERS = {"add": "add", "multiply": "multiply", "maximum": "max", "minimum": "min"}
_ACCUMULATIONS = {"add": "cumsum", "multiply": "cumprod"}
_IDENTITIES: dict[str, Scalar] = {
    "logical_and": True, "logical_or": False, "logical_xor": False, "bitwise_and": -1,
    "bitwise_or": 0, "bitwise_xor": 0, "logaddexp": -math.inf, "logaddexp2": -math.inf,
    "add": 0, "multiply": 1, "hypot": 0, "gcd": 0,
}  # fmt: skip
_ASSOCIATIVE = {*_REDUCTIONS, *_IDENTITIES, "fmax", "fmin"}


def _operand(function: Binary, name: str, a: ArrayLike, dtype: DTypeLike | None) -> Array:
    """The array in the dtype that folding it gives."""
    x = as_array(a, name)._kept()._with_weak_type(False)
    x = x if dtype is None else cast(x, dtypes.resolve(dtype, name))
    example = Filled(x.type.with_shape((0,)), 0)
    folded = function(example, example).dtype
    if folded == BOOL != x.dtype and not name.startswith("logical"):
        raise TypeError(f"{name}: gives booleans, so it cannot be folded over {x.type}.")
    return cast(x, folded)


def _running(function: Binary, name: str, x: Array, included: Array | None = None) -> Array:
    """The results so far along the first axis, which skip the entries that are not `included`."""
    if len(x) < 2:
        return x
    # The neighbours of a half-precision number are found in its own dtype.
    wide = x if name == "nextafter" else cast(x, accumulation_dtype(x.dtype))
    if included is None and name in _ASSOCIATIVE:
        return cast(as_array(pullback.lax.associative_scan(function, wide), name), x.dtype)

    def step(total: Array, position: Array) -> tuple[Array, Array]:
        result = function(total, wide[position])
        result = result if included is None else pnp.where(included[position], result, total)
        return result, result

    later = pullback.lax.scan(step, wide[0], pnp.arange(1, len(x)))[1]
    return cast(pnp.concatenate([wide[:1], as_array(later, name)]), x.dtype)


def accumulate(
    function: Binary,
    name: str,
    /,
    a: ArrayLike,
    axis: SupportsIndex = 0,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:
    """The result so far at each position along `axis`."""
    refuse(f"{name}.accumulate", out=out)
    position = one_axis(axis, pnp.ndim(a), f"{name}.accumulate")
    if name in _ACCUMULATIONS:
        return as_array(getattr(pnp, _ACCUMULATIONS[name])(a, position, dtype), name)
    x = pnp.moveaxis(_operand(function, name, a, dtype), position, 0)
    return pnp.moveaxis(_running(function, name, x), 0, position)


def reduce(
    function: Binary,
    name: str,
    /,
    a: ArrayLike,
    axis: Ints | None = 0,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The entries along `axis` combined in turn, after `initial`, `where` a condition holds."""
    called, where = f"{name}.reduce", None if where is True else where
    refuse(called, out=out)
    x = as_array(a, called)
    axes = reduction_axes(optional_ints(axis if x.ndim else None), x.ndim, called)
    if name in _REDUCTIONS:
        reduction: Callable[..., Array] = getattr(pnp, _REDUCTIONS[name])
        if name in _ACCUMULATIONS:
            reduction = partial(reduction, dtype=dtype)
        elif dtype is not None:
            x = x.astype(dtype)
        return reduction(x, axes, keepdims=keepdims, initial=initial, where=where)
    if len(axes) > 1 and name not in _ASSOCIATIVE:
        raise ValueError(f"{called}: the order matters, so it takes one axis, not {axes}.")
    x = _operand(function, name, x, dtype)
    if initial is None and name in _IDENTITIES:
        initial = np.array(_IDENTITIES[name]).astype(x.dtype)
    count = math.prod(x.shape[position] for position in axes)
    rest = tuple(length for position, length in enumerate(x.shape) if position not in axes)

    def lined_up(y: Array) -> Array:
        return pnp.moveaxis(y, axes, range(len(axes))).reshape(count, *rest)

    lines, included = lined_up(x), None
    if initial is not None:
        first = broadcast_to(converted(as_array(initial, called), x.dtype), (1, *rest), called)
        lines = pnp.concatenate([first, lines])
    elif where is not None or not count:
        raise ValueError(f"{called}: needs `initial` if there is `where` or no entry.")
    if where is not None:
        chosen = lined_up(broadcast_to(cast(as_array(where, called), BOOL), x.shape, called))
        included = pnp.concatenate([Filled(ArrayType((1, *rest), BOOL), True), chosen])
    if name == "logaddexp" and x.dtype.kind != "c":
        result = as_array(pullback.scipy.special.logsumexp(lines, 0, where=included), name)
    else:
        result = _running(function, name, lines, included)[-1]
    return pnp.expand_dims(result, axes) if keepdims else result


def reduceat(
    function: Binary,
    name: str,
    /,
    a: ArrayLike,
    indices: ArrayLike,
    axis: SupportsIndex = 0,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:
    """`reduce` from each known index up to the next, or of one entry if the next is not larger."""
    called = f"{name}.reduceat"
    refuse(called, out=out)
    position = one_axis(axis, pnp.ndim(a), called)
    x = pnp.moveaxis(a, position, 0)
    # This has the dtype that NumPy reduces in, which for a sum of small integers is wider.
    x = cast(x, accumulate(function, name, x[:0], dtype=dtype).dtype)
    starts = known_value(as_integers(indices, called))
    if starts is None:
        raise ConcretizationTypeError(
            f"{called}: the indices must be known, but are traced. Use pullback.ops.segment_sum "
            "or its like, which take traced segment numbers."
        )
    if starts.ndim != 1 or ((starts < 0) | (starts >= len(x))).any():
        raise IndexError(f"{called}: needs a vector of indices from 0 to {len(x) - 1}.")
    starts = starts.astype(int)
    extra = np.maximum(np.diff(starts, append=len(x)) - 1, 0)
    result = x[starts]
    if name in _SCATTERS:
        segments = np.arange(len(starts)).repeat(extra)
        sources = (starts + 1 + extra - extra.cumsum())[segments] + np.arange(len(segments))
        result = getattr(result.at[segments], _SCATTERS[name])(x[sources])
    elif len(starts):
        result = pnp.stack(
            [_running(function, name, x[n : n + 1 + more])[-1] for n, more in zip(starts, extra)]
        )
    return pnp.moveaxis(result, 0, position)


def outer(function: Binary, name: str, A: ArrayLike, B: ArrayLike, /) -> Array:
    """The result for every pair of an entry of `A` and one of `B`."""
    x, y = as_array(A, f"{name}.outer"), as_array(B, f"{name}.outer")
    return function(x[(..., *[None] * y.ndim)], y)


def add_methods(*functions: Binary) -> None:
    """Give these functions the methods, as JAX does."""
    for function in functions:
        name = function.__name__
        vars(function).update(nin=2, nout=1, nargs=2, identity=_IDENTITIES.get(name))
        for method in (reduce, accumulate, reduceat, outer):
            bound = documented(
                partial(method, function, name), method.__name__, str(method.__doc__)
            )
            setattr(function, method.__name__, bound)


add_methods(
    _elementwise.add, _elementwise.subtract, _elementwise.multiply, _elementwise.maximum,
    _elementwise.minimum, _transcendental.logaddexp, _transcendental.logaddexp2, _logic.bitwise_and,
    _logic.bitwise_or, _logic.bitwise_xor, _logic.logical_and, _logic.logical_or,
    _logic.logical_xor,
)  # fmt: skip
