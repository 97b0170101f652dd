"""What `solve_ivp` returns. Its parts are trees, so that they can leave `jit` and `vmap`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NoReturn, SupportsIndex

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.known_values import known_value
from pullback.core.array import Array
from pullback.core.errors import ConcretizationTypeError
from pullback.core.types import Value
from pullback.scipy._control import nan_unless, plain
from pullback.scipy.integrate._stepping import Status
from pullback.tree_util import register_dataclass

MESSAGES = {
    Status.GOOD: "The solver reached the end of the interval.",
    Status.EVENT: "A terminal event occurred.",
    Status.SMALL_STEP: (
        "The step that the tolerance needs is too small for the time's precision. The solution may "
        "blow up there."
    ),
    Status.NOT_FINITE: "The solution or its slope is NaN or infinite, however short the step.",
    Status.TOO_MANY_STEPS: (
        "The steps are too many. If the problem is stiff, use method='Radau'; if its slope jumps "
        "back and forth, stop at an event; otherwise set max_steps."
    ),
    Status.BAD_TIMES: "The times are NaN, out of order, or outside t_span.",
}


@dataclass(frozen=True, eq=False)
class Ragged:
    """An array whose length along one axis is only known once the solve has run.

    Index that axis by an integer, as in `sol.y[:, -1]` or `sol.t_events[0][0]`; an entry that does
    not exist is NaN. `padded` is the array with NaN after its `length` entries. If the solver's own
    steps were asked for, it holds only the first and the last.
    """

    padded: Array
    length: Array
    axis: int
    ends_only: bool = False

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        advice = (
            "Pass t_eval, or take only the first or last time, as in sol.y[:, -1]."
            if self.ends_only
            else "Take one entry, as in sol.t_events[0][0] or sol.y[:, -1], or use .padded."
        )
        raise ConcretizationTypeError(
            "solve_ivp: the number of times in this result depends on values, which are not known "
            f"under jit, vmap or a lax loop. {advice}"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __pow__ = __neg__ = __len__ = sum = mean = max = min = _refuse
    shape = size = property(_refuse)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> Value:
        length = known_value(self.length)
        if length is None or length.ndim or self.ends_only or length > self.padded.shape[self.axis]:
            self._refuse()
        return np.split(np.asarray(self.padded, dtype), [int(length)], self.axis)[0]

    def __iter__(self) -> Iterator[Array | Ragged]:
        if self.axis == -self.padded.ndim:
            self._refuse()
        return (self[n] for n in range(len(self.padded)))

    @property
    def T(self) -> Ragged:
        return Ragged(self.padded.T, self.length, -self.padded.ndim - 1 - self.axis, self.ends_only)

    def _entry(self, index: int) -> Array:
        if self.ends_only and index not in (0, -1):
            self._refuse()
        room = self.padded.shape[self.axis]
        position = self.length + index if index < 0 else pnp.full_like(self.length, index)
        exists = (position >= 0) & (position < pnp.minimum(self.length, room))
        lanes = position.shape + (1,) * (self.padded.ndim - position.ndim)
        place = pnp.clip(position, 0, room - 1).reshape(lanes)
        entry = pnp.take_along_axis(self.padded, place, self.axis)
        return nan_unless(exists.reshape(lanes), entry).squeeze(self.axis)

    def __getitem__(self, key: object) -> Array | Ragged:
        parts, ndim = list(key) if isinstance(key, tuple) else [key], self.padded.ndim
        if not all(isinstance(p, slice | int | np.integer) or p is ... for p in parts):
            self._refuse()
        gap = parts.index(...) if ... in parts else len(parts)
        rest = parts[gap + 1 :]
        parts = [*parts[:gap], *[slice(None)] * (ndim - gap - len(rest)), *rest]
        own = parts[self.axis]
        if isinstance(own, SupportsIndex):
            del parts[self.axis]
            return self._entry(operator.index(own))[tuple(parts)]
        if own != slice(None):
            self._refuse()
        later = sum(isinstance(part, slice) for part in parts[self.axis :])
        return Ragged(self.padded[tuple(parts)], self.length, -later, self.ends_only)


@dataclass(frozen=True, eq=False)
class OdeResult:
    """SciPy's fields. Where values are not known, `success`, `status` and the counts are arrays.

    `message` gives the cause of a failure, and `t_reached` the time at which the solve ended.
    """

    t: Array | Ragged
    y: object
    sol: Callable[..., object] | None
    t_events: list[Array | Ragged] | None
    y_events: list[object] | None
    nfev: Array | int
    njev: Array | int
    nlu: Array | int
    t_reached: Array
    cause: Array | int

    @property
    def success(self) -> Array | bool:
        return plain(pnp.less_equal(self.cause, int(Status.EVENT))) != 0

    @property
    def status(self) -> Array | int:
        return plain(pnp.where(self.success, self.cause, -1))

    @property
    def message(self) -> str:
        if (causes := known_value(pnp.asarray(self.cause))) is None:
            return "The cause is not known yet. Return the result, and read its message outside."
        return " ".join(MESSAGES[Status(cause)] for cause in np.unique(causes))

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)


register_dataclass(Ragged, ["padded", "length"], ["axis", "ends_only"])
register_dataclass(OdeResult, list(OdeResult.__annotations__), [])
