"""Starting values for weights. An initializer is a function `(key, shape, dtype) -> array`."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback import random
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.axes import Ints, as_ints, as_shape, distinct_axes, one_axis
from pullback._frontend.boundary import documented, public
from pullback.core.array import Array
from pullback.core.types import DType, Shape, real_dtype
from pullback.random._keys import Key

__all__ = [
    "Initializer", "constant", "delta_orthogonal", "glorot_normal", "glorot_uniform", "he_normal",
    "he_uniform", "kaiming_normal", "kaiming_uniform", "lecun_normal", "lecun_uniform", "normal",
    "ones", "orthogonal", "truncated_normal", "uniform", "variance_scaling", "xavier_normal",
    "xavier_uniform", "zeros",
]  # fmt: skip

# The standard deviation of a normal distribution that is cut off at -2 and 2.
_TRUNCATED_SPREAD = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(math.tau) / math.erf(math.sqrt(2)))
# JAX's figure for a complex one, which gives its draws. The true spread is 1% larger.
_COMPLEX_SPREAD = math.sqrt(1 - 5 * math.exp(-4))


class Initializer(Protocol):
    def __call__(self, key: Key, shape: Ints, dtype: DTypeLike | None = None) -> Array: ...


def _initializer(
    draw: Callable[[Key, Shape, DType], Array], default: DTypeLike | None
) -> Initializer:
    @public
    def initialize(key: Key, shape: Ints, dtype: DTypeLike | None = default) -> Array:
        resolved = dtypes.resolve(float if dtype is None else dtype, "initializer")
        return draw(key, as_shape(shape, "initializer"), resolved).astype(resolved)

    return initialize


def zeros(key: Key, shape: Ints, dtype: DTypeLike | None = None) -> Array:
    """The initializer of zeros."""
    return pnp.zeros(shape, dtype)


def ones(key: Key, shape: Ints, dtype: DTypeLike | None = None) -> Array:
    """The initializer of ones."""
    return pnp.ones(shape, dtype)


def constant(value: ArrayLike, dtype: DTypeLike | None = None) -> Initializer:
    """One value everywhere."""
    return _initializer(lambda key, shape, dtype: pnp.full(shape, value, dtype), dtype)


def uniform(scale: ArrayLike = 0.01, dtype: DTypeLike | None = None) -> Initializer:
    """Uniform from 0 to `scale`."""
    return _initializer(lambda *args: random.uniform(*args) * scale, dtype)


def normal(stddev: ArrayLike = 0.01, dtype: DTypeLike | None = None) -> Initializer:
    """Normal, with this standard deviation."""
    return _initializer(lambda *args: random.normal(*args) * stddev, dtype)


def truncated_normal(
    stddev: ArrayLike = 0.01,
    dtype: DTypeLike | None = None,
    lower: float = -2.0,
    upper: float = 2.0,
) -> Initializer:
    """Standard normal between the bounds, times `stddev`."""
    return _initializer(
        lambda key, *args: random.truncated_normal(key, lower, upper, *args) * stddev, dtype
    )


_FANS: dict[str, Callable[[float, float], float]] = {
    "fan_in": lambda inputs, outputs: inputs,
    "fan_out": lambda inputs, outputs: outputs,
    "fan_avg": lambda inputs, outputs: (inputs + outputs) / 2,
    "fan_geo_avg": lambda inputs, outputs: math.sqrt(inputs * outputs),
}


def _any_phase(key: Key, shape: Shape, dtype: DType, square: Callable[[Array], Array]) -> Array:
    """Complex numbers whose squared size is `square` of a uniform fraction."""
    size, turn = (random.uniform(half, shape, real_dtype(dtype)) for half in random.split(key))
    return pnp.sqrt(square(size)) * pnp.exp(1j * math.tau * turn)


def _truncated(key: Key, shape: Shape, dtype: DType) -> Array:
    if dtype.kind != "c":
        return random.truncated_normal(key, -2, 2, shape, dtype) / _TRUNCATED_SPREAD
    # The squared size is exponential, and cut off at 4.
    draws = _any_phase(key, shape, dtype, lambda u: -pnp.log1p(u * math.expm1(-4)))
    return draws / _COMPLEX_SPREAD


def _flat(key: Key, shape: Shape, dtype: DType) -> Array:
    if dtype.kind == "c":
        return _any_phase(key, shape, dtype, lambda u: 2 * u)
    return random.uniform(key, shape, dtype, -1) * math.sqrt(3)


# Each has mean 0 and variance 1.
_STANDARD: dict[str, Callable[[Key, Shape, DType], Array]] = {
    "normal": random.normal,
    "truncated_normal": _truncated,
    "uniform": _flat,
}


@public
def variance_scaling(
    scale: ArrayLike,
    mode: str,
    distribution: str,
    in_axis: Ints = -2,
    out_axis: Ints = -1,
    batch_axis: Ints = (),
    dtype: DTypeLike | None = None,
) -> Initializer:
    """Weights whose variance is `scale` over the number of inputs, of outputs, or their mean."""
    if mode not in _FANS or distribution not in _STANDARD:
        raise ValueError(
            f"variance_scaling: mode must be in {list(_FANS)}, and distribution in "
            f"{list(_STANDARD)}."
        )

    def draw(key: Key, shape: Shape, dtype: DType) -> Array:
        inputs, outputs, batch = (
            math.prod(
                shape[n] for n in distinct_axes(as_ints(axes), len(shape), "variance_scaling")
            )
            for axes in (in_axis, out_axis, batch_axis)
        )
        size = math.prod(shape) / batch
        fan = _FANS[mode](size / outputs, size / inputs)
        return _STANDARD[distribution](key, shape, dtype) * pnp.sqrt(pnp.divide(scale, fan))

    return _initializer(draw, dtype)


def _named(name: str, scale: float, mode: str) -> Iterator[Callable[..., Initializer]]:
    for suffix, distribution in (("normal", "truncated_normal"), ("uniform", "uniform")):
        summary = f"`variance_scaling({scale}, {mode!r}, {distribution!r})`."
        made = partial(variance_scaling, scale, mode, distribution)
        made.__module__ = __name__
        yield documented(made, f"{name}_{suffix}", summary)


xavier_normal, xavier_uniform = glorot_normal, glorot_uniform = tuple(
    _named("glorot", 1.0, "fan_avg")
)
kaiming_normal, kaiming_uniform = he_normal, he_uniform = tuple(_named("he", 2.0, "fan_in"))
lecun_normal, lecun_uniform = _named("lecun", 1.0, "fan_in")


def orthogonal(
    scale: ArrayLike = 1.0, column_axis: int = -1, dtype: DTypeLike | None = None
) -> Initializer:
    """Orthonormal columns, or rows if there are fewer, times `scale`."""

    def draw(key: Key, shape: Shape, dtype: DType) -> Array:
        axis = one_axis(column_axis, len(shape), "orthogonal")
        others = shape[:axis] + shape[axis + 1 :]
        matrix = random.orthogonal(key, math.prod(others), (), dtype, shape[axis])
        return pnp.moveaxis(matrix.reshape(*others, shape[axis]), -1, axis) * scale

    return _initializer(draw, dtype)


def delta_orthogonal(
    scale: ArrayLike = 1.0, column_axis: int = -1, dtype: DTypeLike | None = None
) -> Initializer:
    """A convolution's kernel that is `orthogonal` at the window's centre, and zero elsewhere."""

    def draw(key: Key, shape: Shape, dtype: DType) -> Array:
        if not 3 <= len(shape) <= 5 or shape[-2] > shape[-1]:
            raise ValueError(
                "delta_orthogonal: shape must be a window of 1 to 3 axes, then the inputs, then at "
                f"least as many outputs, but is {shape}."
            )
        centre = tuple((length - 1) // 2 for length in shape[:-2])
        matrix = orthogonal(scale, column_axis)(key, shape[-2:], dtype)
        return pnp.zeros(shape, dtype).at[centre].set(matrix)

    return _initializer(draw, dtype)
