"""Choosing among categories or an array's entries, and shuffling them."""

import math
import operator
from typing import SupportsIndex

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_to
from pullback._frontend.axes import Ints, as_shape, one_axis
from pullback._frontend.boundary import public
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.quiet import quietly
from pullback.core.types import INDEX, Shape
from pullback.primitives.elementwise.casts import cast, stop_gradient, widened
from pullback.primitives.indexing.gather import gather, gather_along
from pullback.primitives.indexing.ordering import argsort, top_positions
from pullback.primitives.structural.layout import move_axis, reshaped
from pullback.random._continuous import gumbel, uniform
from pullback.random._discrete import randint
from pullback.random._keys import Key, check_key, raw, split, unsigned


def _check_supply(name: str, wanted: int, available: int, replace: bool) -> None:
    if wanted > available and not (replace and available):
        how = "" if replace else " without replacement"
        raise ValueError(f"{name}: cannot choose {wanted} of {available}{how}.")


def _as_weights(x: Array) -> Array:
    """Half precision has so few random numbers that rare choices would never be made."""
    return widened(cast(stop_gradient(x), dtypes.quotient(x.dtype)))


@operation
def _categorical(
    key: Array, logits: Array, /, *, axis: int, shape: Shape | None, replace: bool, mode: str | None
) -> Array:
    check_key(key, "categorical")
    logits, axis = _as_weights(logits), one_axis(axis, logits.ndim, "categorical")
    lanes, length = logits.shape[:axis] + logits.shape[axis + 1 :], logits.shape[axis]
    shape = lanes if shape is None else shape
    broadcast_to(pnp.zeros(lanes), shape, "categorical")
    extra = len(shape) - len(lanes)
    _check_supply("categorical", math.prod(shape[:extra]), length, replace)
    full = (*shape[: extra + axis], length, *shape[extra + axis :])
    if replace:
        return pnp.argmax(logits + gumbel(key, full, logits.dtype, mode), extra + axis)
    scores = pnp.moveaxis(logits + gumbel(key, full[extra:], logits.dtype, mode), axis, -1)
    best = top_positions(scores, k=math.prod(shape[:extra]))
    return cast(reshaped(move_axis(best, len(lanes), 0), shape), dtypes.default("i"))


@public
def categorical(
    key: Key,
    logits: ArrayLike,
    axis: SupportsIndex = -1,
    shape: Ints | None = None,
    replace: bool = True,
    mode: str | None = None,
) -> Array:
    """Positions along `axis`, with probabilities `softmax(logits, axis)`.

    `shape` ends with the other axes of `logits`. Its leading axes hold repeated draws, which
    without `replace` all differ.

    >>> pb.random.categorical(pb.random.key(0), pnp.array([0.0, -np.inf, 0.0]), shape=(6,))
    Array([2, 0, 0, 0, 0, 2])
    """
    shape = None if shape is None else as_shape(shape, "categorical")
    position = operator.index(axis)
    return _categorical(
        raw(key), logits, axis=position, shape=shape, replace=bool(replace), mode=mode
    )


def _shuffled(key: Array, x: Array, axis: int) -> Array:
    # Entries with equal random numbers keep their order, so sort until that is unlikely.
    for _ in range(math.ceil(3 * math.log(max(x.size, 1)) / math.log(2**32 - 1))):
        key, this_round = split(key)
        x = gather_along(x, argsort(unsigned(this_round, x.shape, 4), axis=axis), axis)
    return x


def _taken(x: Array, positions: Array, axis: int) -> Array:
    entries = gather(move_axis(x, axis, 0), cast(positions, INDEX))
    return pnp.moveaxis(entries, range(positions.ndim), range(axis, axis + positions.ndim))


@operation
def _permutation(key: Array, x: Array, /, *, axis: int, independent: bool) -> Array:
    check_key(key, "permutation")
    axis = one_axis(axis, x.ndim, "permutation")
    if independent or x.ndim == 1:
        return _shuffled(key, x, axis)
    return _taken(x, _shuffled(key, pnp.arange(x.shape[axis]), 0), axis)


def _count(x: Array, name: str) -> int:
    if x.dtype.kind not in "iu":
        raise TypeError(f"{name}: expected an array or an integer, but got {x.type}.")
    if (count := operator.index(x)) < 0:
        raise ValueError(f"{name}: a number of entries cannot be negative, but is {count}.")
    return count


@public
def permutation(
    key: Key, x: ArrayLike, axis: SupportsIndex = 0, independent: bool = False
) -> Array:
    """`x` shuffled along `axis`; each line on its own, if `independent`. `n` means `arange(n)`.

    >>> pb.random.permutation(pb.random.key(1), 5)
    Array([3, 2, 0, 1, 4])
    """
    x = as_array(x, "permutation")
    entries = x if x.ndim else pnp.arange(_count(x, "permutation"))
    return _permutation(raw(key), entries, axis=operator.index(axis), independent=bool(independent))


@operation
def _choice(
    key: Array, /, *weights: Array, length: int, shape: Shape, replace: bool, mode: str | None
) -> Array:
    check_key(key, "choice")
    count = math.prod(shape)
    _check_supply("choice", count, length, replace)
    if not count or (replace and not weights):
        return randint(key, shape, 0, length)
    if not weights:
        return permutation(key, length)[:count].reshape(shape)
    p = _as_weights(weights[0])
    if p.shape != (length,):
        raise ShapeError(f"choice: p must have shape ({length},), but is {p.type}.")
    if not replace:
        return categorical(key, quietly(pnp.log, p), shape=shape, replace=False, mode=mode)
    ends = pnp.cumsum(p)
    found = pnp.searchsorted(ends, ends[-1] * (1 - uniform(key, shape, p.dtype)))
    return cast(pnp.minimum(found, length - 1), dtypes.default("i"))


@public
def choice(
    key: Key,
    a: ArrayLike,
    shape: Ints = (),
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: SupportsIndex = 0,
    mode: str | None = None,
) -> Array:
    """Entries of `a` along `axis`, in proportion to the weights `p`. `n` means `arange(n)`."""
    a = as_array(a, "choice")
    position = one_axis(axis, a.ndim or 1, "choice")
    positions = _choice(
        raw(key),
        *(() if p is None else (p,)),
        length=a.shape[position] if a.ndim else _count(a, "choice"),
        shape=as_shape(shape, "choice"),
        replace=bool(replace),
        mode=mode,
    )
    return _taken(a, positions, position)._kept() if a.ndim else positions
