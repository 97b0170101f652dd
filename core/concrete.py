"""Arrays that have a value: in NumPy's memory, on a device, or as one repeated number."""

from __future__ import annotations

from typing import NoReturn, Self

import numpy as np

from pullback.core.array import Array
from pullback.core.buffers import snapshot
from pullback.core.lazy import jax
from pullback.core.types import ArrayType, Scalar, Value


class Concrete(Array):
    """An array that is not a tracer."""

    __slots__ = ()

    @property
    def value(self) -> Value:
        raise NotImplementedError

    @property
    def _signature(self) -> object:
        if self._stand_in and self._stand_in.stale:
            return None
        return type(self), self.type, self.weak_type

    def _peek(self, use: str) -> Value:
        return self.value

    def delete(self) -> None:
        if not self.is_deleted():
            cls = type(self)
            for slot in vars(cls)["__slots__"]:
                setattr(self, slot, None)
            # By changing its class, which costs the arrays that are not deleted nothing.
            self.__class__ = _DELETED[cls]

    def _duplicate(self) -> Array:
        return self._kept()._like(self.weak_type)

    def __reduce__(self) -> tuple[object, ...]:
        return Array.from_numpy, (np.array(self.value), self.weak_type)

    def __repr__(self) -> str:
        return "A" + np.array_repr(np.asarray(self.value))[1:]

    def __str__(self) -> str:
        return str(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value[()], spec)


def _refuse_deleted(x: Array) -> NoReturn:
    raise RuntimeError(
        f"This {x.type} array was deleted, or donated to a jitted function. Use that function's "
        "result, or remove the argument from donate_argnums."
    ) from None


def _deleted(cls: type[Concrete]) -> type[Concrete]:
    members = {
        "__slots__": (),
        "_signature": None,
        "is_deleted": lambda self: True,
        **dict.fromkeys(["buffer", "scalar", "value"], property(_refuse_deleted)),
    }
    return type("Deleted", (cls,), members)


class HostArray(Concrete):
    """A value in NumPy's memory that never changes.

    `buffer` is XLA's copy, once it has been worth making.
    """

    __slots__ = ("buffer", "value")
    value: Value
    buffer: jax.Array | Value | None

    def __init__(self, value: Value, weak_type: bool = False) -> None:
        self.type = ArrayType(value.shape, value.dtype)
        self.weak_type = weak_type
        self._stand_in = None
        self.value = value
        self.buffer = None

    def _twin(self) -> Array:
        return HostArray(self.value)

    def _identity(self) -> object:
        # Each use of a large ndarray has its own wrapper, around one shared snapshot.
        return id(self.value)


class Borrowed(Concrete):
    """A caller's ndarray or a view of it, which may change once the operation returns.

    It is not a `HostArray`, so nothing that is cached or decided for one applies to it.
    """

    __slots__ = ("value",)
    value: Value

    def __init__(self, value: Value, weak_type: bool = False) -> None:
        self.type = ArrayType(value.shape, value.dtype)
        self.weak_type = weak_type
        self._stand_in = None
        self.value = value

    def _twin(self) -> Array:
        return Borrowed(self.value)

    def _kept(self) -> Array:
        return HostArray(snapshot(self.value), self.weak_type)


class Filled(Concrete):
    """One number repeated over a shape. It takes no memory, and is a literal in programs."""

    __slots__ = ("scalar",)
    scalar: Value

    def __init__(self, type: ArrayType, scalar: Scalar | Value, weak_type: bool = False) -> None:
        self.type = type
        self.weak_type = weak_type
        self._stand_in = None
        self.scalar = type.dtype.type(scalar)

    @property
    def value(self) -> Value:
        return np.full(self.shape, self.scalar) if self.shape else self.scalar

    def _twin(self) -> Array:
        return Filled(self.type, self.scalar)


class DeviceArray(Concrete):
    """A result of XLA, which may still be computing it.

    The buffer stays wrapped because jax narrows a float64 array that is used outside its x64 scope.
    """

    __slots__ = ("_host", "buffer")
    buffer: jax.Array
    _host: Value | None

    def __init__(self, buffer: jax.Array, type: ArrayType, weak_type: bool = False) -> None:
        self.type = type
        self.weak_type = weak_type
        self._stand_in = None
        self.buffer = buffer
        self._host = None

    @property
    def value(self) -> Value:
        if self._host is None:
            self.require_buffer()
            self._host = np.asarray(self.buffer)[()]
        return self._host

    def require_buffer(self) -> None:
        if self.buffer.is_deleted():
            _refuse_deleted(self)

    def delete(self) -> None:
        self._host = None
        self.buffer.delete()

    def is_deleted(self) -> bool:
        return bool(self.buffer.is_deleted())

    def _duplicate(self) -> Array:
        self.require_buffer()
        with jax.enable_x64(True):
            return type(self)(self.buffer.copy(), self.type, self.weak_type)

    def block_until_ready(self) -> Self:
        self.buffer.block_until_ready()
        return self

    def _exporter(self, knows_read_only: object) -> jax.Array:
        self.require_buffer()
        return self.buffer

    def _twin(self) -> Array:
        return type(self)(self.buffer, self.type)

    def _identity(self) -> object:
        return id(self.buffer)


class AcceleratorArray(DeviceArray):
    """A value on a GPU or TPU, or spread over devices. Un-jitted operations run there too."""

    __slots__ = ()

    def __repr__(self) -> str:
        if self.buffer.is_fully_addressable or self.buffer.is_fully_replicated:
            return super().__repr__()
        return f"Array({self.type}, spread over processes)"

    _signature = None


_DELETED: dict[type, type[Concrete]] = {cls: _deleted(cls) for cls in (HostArray, Borrowed, Filled)}


def zeros(type: ArrayType) -> Array:
    return Filled(type, 0)
