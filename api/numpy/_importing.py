"""Arrays from other objects' memory, and from files."""

import contextlib
import os
from collections.abc import Callable
from typing import BinaryIO, Protocol

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import documented, public, sharing
from pullback._frontend.devices import Device, placed
from pullback.core.array import Array
from pullback.core.lazy import jax, jnp
from pullback.core.types import Value
from pullback.numpy._creation import array

__all__ = ["copy", "from_dlpack", "frombuffer", "fromfile", "fromiter", "fromstring", "load"]


def _copying(name: str) -> Callable[..., Array]:
    def read(*args: object, **kwargs: object) -> Array:
        return array(getattr(np, name)(*args, **kwargs))

    return documented(read, name, f"A copy of what `np.{name}` reads.")


frombuffer, fromfile, fromiter, fromstring = map(
    _copying, ["frombuffer", "fromfile", "fromiter", "fromstring"]
)


def _with_stored_dtype(value: Value) -> Value:
    """NumPy's format has no name for bfloat16, and records it as two bytes of no type."""
    return value.view(dtypes.named("bfloat16")) if value.dtype == "V2" else value


class _Archive(np.lib.npyio.NpzFile):
    def __getitem__(self, key: str) -> Value:
        member = super().__getitem__(key)
        return _with_stored_dtype(member) if isinstance(member, np.ndarray) else member


@public
def load(file: str | os.PathLike[str] | BinaryIO, *args: object, **kwargs: object) -> object:
    """`np.load`, which also restores bfloat16, and gives an `Array` for a file of numbers."""
    read: Callable[..., object] = np.load
    contents = read(file, *args, **kwargs)
    if isinstance(contents, np.lib.npyio.NpzFile):
        contents.__class__ = _Archive
    if not isinstance(contents, np.ndarray):
        return contents
    value = _with_stored_dtype(contents)
    return array(value) if dtypes.is_supported(value.dtype) else value


class _Exporter(Protocol):
    def __dlpack__(self, /, *, stream: None = None) -> object: ...


@sharing
def from_dlpack(x: _Exporter, /, *, device: Device = None, copy: bool | None = None) -> Array:
    """An array with the data of another library's. It shares memory only if `copy` is False."""
    if isinstance(x, Array):
        return placed(x, device)
    on_host = getattr(x, "__dlpack_device__", lambda: (1,))()[0] == 1
    read: Callable[..., ArrayLike] = (np if on_host else jnp).from_dlpack
    with contextlib.nullcontext() if on_host else jax.enable_x64(True):
        return pnp.asarray(read(x), copy=copy is not False, device=device)


@public
def copy(a: ArrayLike, order: str | None = None) -> Array:
    """An array that shares no memory with a NumPy array."""
    return array(a)
