"""Where arrays live, and waiting for them."""

from __future__ import annotations

from typing import TypeAlias, TypeVar

from pullback._arrays import as_array
from pullback._axes import refuse
from pullback._boundary import flatten_arrays, public
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Concrete, DeviceArray
from pullback.core.lazy import jax
from pullback.interpreters.xla import to_device, wrapper_for

T = TypeVar("T")
Device: TypeAlias = "jax.Device | None"


def devices(backend: str | None = None) -> list[jax.Device]:
    """The devices that XLA can use. `jit` runs on the first, unless its arguments are elsewhere."""
    return list(jax.devices(backend))


def host_device() -> jax.Device:
    """The device that stands for NumPy's memory."""
    return jax.local_devices(backend="cpu")[0]


def device_of(x: Array) -> jax.Device | None:
    if isinstance(x, DeviceArray):
        device: jax.Device = x.buffer.device
        return device
    return host_device() if isinstance(x, Concrete) else None


def placed(x: Array, device: Device) -> Array:
    """For the `device` argument of a function that makes an array."""
    if device is None or device == device_of(x):
        return x
    return as_array(device_put(x, device), "device")


@public
def device_put(x: object, device: jax.Device | None = None) -> object:
    """A tree of arrays copied to a device, so that compiled functions need not copy them each call.

    >>> pb.device_put({"x": np.ones(2)})
    {'x': Array([1., 1.])}
    """

    def put(array: Array) -> Array:
        if not isinstance(array, Concrete):
            refuse("device_put of a tracer", device=device)
            return array
        buffer = to_device(array, device)
        return wrapper_for(buffer)(buffer, array.type, array.weak_type)

    arrays, structure = flatten_arrays(x, "device_put: x")
    return structure.unflatten(map(put, arrays))


@public
def block_until_ready(x: T) -> T:
    """Wait until every array in a tree has been computed, and return the tree."""
    for leaf in tree.flatten(x)[0]:
        if hasattr(leaf, "block_until_ready"):
            leaf.block_until_ready()
    return x
