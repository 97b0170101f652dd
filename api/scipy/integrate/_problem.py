"""A user's initial value problem, as one real vector that moves forward in time."""

from collections.abc import Sequence
from functools import partial

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.boundary import Function
from pullback._frontend.known_values import known_value
from pullback._frontend.trees import leaf_arrays
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.program import Program
from pullback.core.types import ArrayType, float_info
from pullback.interpreters.passes.rewire import share_captured
from pullback.scipy._callables import described, stage_model
from pullback.scipy._control import as_real_vector, check, from_real_vector, frozen, real_array
from pullback.scipy.integrate._events import Event


def _is_number(item: object) -> bool:
    return isinstance(item, int | float | complex) or getattr(item, "shape", None) == ()


def _is_vector(node: object) -> bool:
    """Whether it is a list of numbers, which is one array to SciPy."""
    is_named = hasattr(node, "_fields")
    return isinstance(node, list | tuple) and not is_named and all(map(_is_number, node))


class Problem:
    """The solver's time is `sign * t`, which rises from the first of `span` to the last."""

    def __init__(self, name: str, y0: object, span: Array) -> None:
        self.name, self.dtype = name, dtypes.default("f")
        leaves, self.structure = tree.flatten(y0, _is_vector)
        arrays = leaf_arrays(leaves, lambda n: f"{name}: y0{tree.leaf_path(self.structure, n)}")
        if not sum(x.size for x in arrays):
            raise ValueError(f"{name}: y0 holds no numbers.")
        kinds = ("c" if x.dtype.kind == "c" else "f" for x in arrays)
        self.leaves = [x.astype(dtypes.default(kind)) for x, kind in zip(arrays, kinds)]
        self.initial = as_real_vector(self.leaves, self.dtype)
        self.sign: Array | int
        if (known := known_value(span)) is None:
            self.sign = pnp.where(span[-1] < span[0], -1, 1).astype(self.dtype)
        else:
            self.sign = -1 if known[-1] < known[0] else 1
        self.start, self.end = self.turned(span[0]), self.turned(span[-1])

    def turned(self, x: Array) -> Array:
        """A time or a rate, from the user's direction to the solver's or back."""
        return x if isinstance(self.sign, int) and self.sign > 0 else self.sign * x

    def parts(self, vectors: Array) -> list[Array]:
        return from_real_vector(vectors, self.leaves)

    def _like_state(self, value: object, what: str) -> list[Array]:
        """An array for each leaf of the state."""
        given = tree.match(self.structure, value, f"{what} must have the structure of y0")
        arrays = []
        for position, (leaf, y) in enumerate(zip(given, self.leaves)):
            x, path = as_array(leaf, what), tree.leaf_path(self.structure, position)
            if x.shape not in (y.shape, ()) and not x.size == y.size == 1:
                raise ShapeError(f"{what} has shape {x.shape}, but y0{path} has {y.shape}.")
            if x.dtype.kind == "c" != y.dtype.kind:
                raise TypeError(f"{what} is complex, but y0{path} is real. Make y0 complex.")
            arrays.append(pnp.broadcast_to(x.reshape(()) if x.size == 1 else x, y.shape))
        return [x.astype(y.dtype) for x, y in zip(arrays, self.leaves)]

    def _per_entry(self, value: object, what: str) -> Array:
        if _is_number(value):
            return pnp.broadcast_to(real_array(value, f"{self.name}: {what}"), self.initial.shape)
        arrays = self._like_state(value, f"{self.name}: {what}")
        return as_real_vector(
            [x * (1 + 1j) if x.dtype.kind == "c" else x for x in arrays], self.dtype
        )

    def tolerances(self, rtol: object, atol: object, max_step: ArrayLike) -> list[Array]:
        relative, absolute = self._per_entry(rtol, "rtol"), self._per_entry(atol, "atol")
        longest = real_array(max_step, f"{self.name}: max_step", 0)
        check((relative >= 0) & (absolute >= 0), f"{self.name}: a tolerance is negative or NaN.")
        check(longest > 0, f"{self.name}: max_step must be positive.")
        least = 100 * float(float_info(self.dtype).eps)
        return frozen([pnp.maximum(relative, least), absolute, longest])

    def _call(self, function: Function, t: Array, y: Array) -> object:
        return function(self.turned(t), self.structure.unflatten(self.parts(y)))

    def staged(
        self, fun: Function, events: Sequence[Function]
    ) -> tuple[list[Program], list[Array]]:
        """The programs of the slope and the events, and the tracers that those close over."""

        def slope(what: str, t: Array, y: Array) -> Array:
            rates = self._like_state(self._call(fun, t, y), f"{what}: the result")
            return self.turned(as_real_vector(rates, self.dtype))

        def value(event: Function, what: str, t: Array, y: Array) -> Array:
            result = real_array(self._call(event, t, y), f"{what}: the result")
            if result.size != 1:
                raise ShapeError(f"{what} must return one number, but returned {result.type}.")
            return result.reshape(())

        types = scalar, vector = ArrayType((), self.dtype), self.initial.type
        what = described(self.name, fun)
        models = [stage_model(partial(slope, what), types, vector, what)]
        for event in events:
            what = described(self.name, event)
            models.append(stage_model(partial(value, event, what), types, scalar, what))
        return share_captured(models)


def event_of(function: Function, room: int) -> Event:
    """What the function's attributes ask for."""
    terminal = getattr(function, "terminal", None) or 0
    if terminal < 0 or terminal != int(terminal):
        raise ValueError(
            "solve_ivp: an event's `terminal` must be a boolean or a positive integer."
        )
    return Event(
        int(np.sign(getattr(function, "direction", 0))), int(terminal), int(terminal) or room
    )
