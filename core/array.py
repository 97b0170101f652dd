"""`Array`, the base of concrete arrays and tracers, and its conversions to Python and NumPy."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, Self, cast

import numpy as np

from pullback.core.types import DType, Typed, Value

if TYPE_CHECKING:
    import jax

    from pullback.core.array_interface import ArrayInterface as _Base
else:
    _Base = Typed


class StandIn:
    """The mark of an array that stands for NumPy's or pandas's value. Only the API reads it."""

    __slots__ = ()
    # Why the array may no longer be read, if an update in place has left it behind.
    stale: Callable[[], Exception] | None = None


class Array(_Base):
    """An immutable n-dimensional array, or a tracer that stands for one.

    Make one with `pullback.numpy.array`. It has NumPy's operators and methods, and
    `x.at[i].set(v)` in place of item assignment.

    >>> pnp.array([1.0, 2.0]).at[0].set(5.0) * 2
    Array([10.,  4.])
    """

    __module__ = "pullback"
    __slots__ = ("__weakref__", "_stand_in", "weak_type")

    # Whether it came from Python scalars alone, and so adopts the precision of other operands.
    # Only promotion reads this: primitives and programs know nothing of it.
    weak_type: bool
    _stand_in: StandIn | None

    @property
    def _signature(self) -> object:
        """What a cached kernel needs to know about this operand; None if none can take it."""
        return None

    def __init_subclass__(cls) -> None:
        # Python and NumPy name a value's class in their errors, and only `Array` is public.
        cls.__name__ = cls.__qualname__ = "Array"

    def __init__(self) -> None:
        raise TypeError("Array: make arrays with pullback.numpy.array(data).")

    def _peek(self, use: str) -> Value:
        """The value, for a `use` that has no derivative to lose, such as `if`."""
        raise NotImplementedError

    def _export(self, use: str) -> Value:
        """The value, for a `use` that takes it out of every transformation."""
        return self._peek(use)

    def _twin(self) -> Array:
        """A new object that stands for the same value, and is neither weak nor marked."""
        raise NotImplementedError

    def _identity(self) -> object:
        """A key that is equal for an array and its twins."""
        return id(self)

    def _with_weak_type(self, weak_type: bool) -> Array:
        return self if self.weak_type is weak_type else self._like(weak_type)

    def _like(self, weak_type: bool) -> Array:
        twin = self._twin()
        twin.weak_type = weak_type
        return twin

    def _current(self) -> Self:
        """This array, unless it is stale."""
        if self._stand_in and self._stand_in.stale:
            raise self._stand_in.stale()
        return self

    def _forget_signature(self) -> None:
        """Keep kernels from taking an array that has become stale."""

    def _kept(self) -> Array:
        """This array in a form that is safe to keep after the current operation returns."""
        return self

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def block_until_ready(self) -> Self:
        """Wait until the value has been computed."""
        return self

    def delete(self) -> None:
        """Free the array's memory now. It cannot be used afterwards."""
        raise TypeError("delete: a tracer has no memory to free.")

    def is_deleted(self) -> bool:
        """Whether it has been deleted, or donated to a jitted function."""
        return False

    def _duplicate(self) -> Array:
        """An array of the same value, which outlives this one's deletion."""
        return self._kept()

    def item(self, *index: int) -> object:
        """One entry as a Python scalar."""
        return self._current()._export(".item()").item(*index)

    def tolist(self) -> object:
        """The entries as nested lists of Python scalars."""
        return self._current()._export(".tolist()").tolist()

    def tobytes(self, order: Literal["C", "F"] = "C") -> bytes:
        return self._current()._export(".tobytes()").tobytes(order)

    def __dlpack__(
        self,
        /,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: object = None,
        copy: bool | None = None,
    ) -> object:
        export: Callable[..., object] = self._exporter((max_version or (0, 0)) >= (1, 0)).__dlpack__
        return export(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        exporter: Value = cast(Value, self._exporter(True))
        return exporter.__dlpack_device__()

    def _exporter(self, knows_read_only: object) -> Value | jax.Array:
        """What hands over the memory. A consumer that might write to it gets a copy."""
        return np.asarray(self) if knows_read_only else np.array(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: a 0-d array has no length. Use .size.")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self._current()._peek("bool()"))

    def __int__(self) -> int:
        return int(self._current()._peek("int()"))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(f"Only an integer scalar can be an index or a size, not {self.type}.")
        return operator.index(self._current()._peek("index()"))

    def __float__(self) -> float:
        return float(self._current()._export("float()"))

    def __complex__(self) -> complex:
        return complex(self._current()._export("complex()"))

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Value:
        view = np.asarray(self._current()._export("np.asarray()")).view()
        view.flags.writeable = False
        return np.asarray(view, dtype, copy=copy)

    def __copy__(self) -> Array:
        return self._duplicate()

    def __deepcopy__(self, memo: object) -> Array:
        return self._duplicate()

    def __setitem__(self, index: object, value: object) -> None:
        raise TypeError(
            "Arrays are immutable, so `x[i] = value` is not possible. "
            "Write `x = x.at[i].set(value)`; .add, .multiply, .min and .max work likewise. "
            "Or wrap the function in pullback.functionalize."
        )
