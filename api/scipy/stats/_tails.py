"""A distribution's `cdf`, `logcdf`, `sf`, `logsf` and `ppf`, from its standard form."""

import importlib
import inspect
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, broadcast_together
from pullback._frontend.boundary import documented
from pullback.core.array import Array
from pullback.core.quiet import quiet
from pullback.core.types import ArrayType, Value
from pullback.primitives.control.callbacks import Host, callback
from pullback.primitives.control.differential import with_tangent
from pullback.primitives.rules import Primals, Tangents
from pullback.scipy._control import frozen, pushed
from pullback.scipy.stats._family import floats, limit, nan_unless

Formula = Callable[..., Array]


def are_positive(*shapes: Array) -> Array:
    return reduce(pnp.logical_and, [x > 0 for x in shapes], pnp.asarray(True))


def scipy_quantile(name: str, q: Array, *shapes: Array) -> Array:
    """SciPy's, without a derivative. Compiled code calls the host for it."""

    @quiet
    def run(types: Sequence[ArrayType], *values: Value) -> list[Value]:
        ppf = getattr(importlib.import_module("scipy.stats"), name).ppf
        return [np.asarray(ppf(*(x.astype(float) for x in values)), types[0].dtype)]

    arrays = broadcast_together(frozen([q, *shapes]), f"{name}.ppf")
    params = {
        "host": Host(f"{name}.ppf", run),
        "types": (arrays[0].type,),
        "lanes": "broadcast_all",
    }
    return callback.bind(arrays, params)[0]


class Tails(NamedTuple):
    """Each formula takes a standardised point or a probability, and then the shape parameters.

    `tail(z, *shapes, upper)` is the probability up to `z`, or above it. Without a `quantile`, that
    is SciPy's, with the derivatives that invert `tail`.
    """

    name: str
    shapes: Sequence[str]
    tail: Formula
    quantile: Formula | None = None
    log_tail: Formula | None = None
    is_valid: Formula = are_positive
    discrete: bool = False

    def _logarithm(self, z: Array, *shapes: Array, upper: bool) -> Array:
        if self.log_tail:
            return self.log_tail(z, *shapes, upper=upper)
        this, other = (self.tail(z, *shapes, upper=side) for side in (upper, not upper))
        return pnp.where(
            this == 0, -math.inf, pnp.where(this < 0.5, pnp.log(this), pnp.log1p(-other))
        )

    def _inverse(self, q: Array, *shapes: Array) -> Array:
        if self.quantile:
            return self.quantile(q, *shapes)

        def tangent(z: Array, xs: Primals, dxs: Tangents) -> Array:
            def excess(z: Array, q: Array, *shapes: Array) -> Array:
                return self.tail(z, *shapes, upper=False) - q

            _, density = pushed(lambda z: excess(z, *xs), [z], [pnp.ones_like(z)])
            return -pushed(excess, [z, *xs], [None, *dxs])[1] / density

        z = scipy_quantile(self.name, q, *shapes)
        return z if self.discrete else with_tangent("ppf", z, [q, *shapes], tangent)

    def _compute(self, method: str, arguments: Sequence[ArrayLike]) -> Array:
        given = [*arguments, 1] if self.discrete else arguments
        x, *shapes, loc, scale = floats(f"{self.name}.{method}", *given)
        valid = self.is_valid(*shapes) & (scale > 0)
        if method == "ppf":
            return nan_unless(valid & (x >= 0) & (x <= 1), self._inverse(x, *shapes) * scale + loc)
        z = pnp.floor(x - loc) if self.discrete else limit((x - loc) / scale)
        formula = self._logarithm if method.startswith("log") else self.tail
        return nan_unless(valid & (z == z), formula(z, *shapes, upper=method.endswith("sf")))

    def _function(self, method: str, summary: str) -> Formula:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = ["q" if method == "ppf" else "k" if self.discrete else "x", *self.shapes]
        defaults = {"loc": 0} if self.discrete else {"loc": 0, "scale": 1}
        signature = inspect.Signature(
            [inspect.Parameter(name, kind) for name in names]
            + [inspect.Parameter(name, kind, default=value) for name, value in defaults.items()]
        )

        def function(*args: ArrayLike, **kwargs: ArrayLike) -> Array:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return self._compute(method, bound.args)

        function.__module__ = f"pullback.scipy.stats.{self.name}"
        vars(function)["__signature__"] = signature
        return documented(quiet(function), method, summary)

    def functions(self) -> list[Formula]:
        return [
            self._function("cdf", "The probability of at most this value."),
            self._function("logcdf", "The logarithm of `cdf`."),
            self._function("sf", "The probability of more than this value."),
            self._function("logsf", "The logarithm of `sf`."),
            self._function("ppf", "The least value at which `cdf` reaches `q`."),
        ]


def within(below: Array, above: Array, tail: Array, upper: bool) -> Array:
    """A tail's probability, which is 0 or 1 `below` and `above` the support."""
    return pnp.where(below, int(upper), pnp.where(above, int(not upper), tail))
