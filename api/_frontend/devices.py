"""Where arrays live, and waiting for them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from pullback._frontend.arrays import as_array
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import public
from pullback._frontend.trees import flatten_arrays
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import AcceleratorArray, Concrete, DeviceArray, Filled, HostArray
from pullback.core.errors import ShapeError
from pullback.core.lazy import jax
from pullback.core.options import options
from pullback.core.trace import Tracer, concrete
from pullback.interpreters.backends.xla import host_device, put, to_device
from pullback.primitives.compilation.sharding import constraint, require_automatic

T = TypeVar("T")
Device: TypeAlias = "jax.Device | None"


def devices(backend: str | None = None) -> list[jax.Device]:
    """The devices that XLA can use. `jit` runs on the first, unless its arguments are elsewhere."""
    return list(jax.devices(backend))


def local_devices(process_index: int | None = None, backend: str | None = None) -> list[jax.Device]:
    """The devices of one process, by default this one."""
    return list(jax.local_devices(process_index, backend))


def device_count(backend: str | None = None) -> int:
    """The number of devices, in all processes."""
    return jax.device_count(backend)


def local_device_count(backend: str | None = None) -> int:
    """The number of this process's devices."""
    return jax.local_device_count(backend)


def process_count(backend: str | None = None) -> int:
    """The number of processes that `jax.distributed.initialize` joined, or 1."""
    return int(jax.process_count(backend))


def process_index(backend: str | None = None) -> int:
    """This process's number among them."""
    return jax.process_index(backend)


def default_backend() -> str:
    """The platform that `jit` runs on: "cpu", "gpu" or "tpu"."""
    return jax.default_backend()


def effects_barrier() -> None:
    """Wait until every callback and print has happened, as a jitted call does by itself."""
    jax.effects_barrier()


def device_of(x: Array) -> jax.Device | None:
    if isinstance(x, DeviceArray):
        device: jax.Device = x.buffer.device
        return device
    return host_device() if isinstance(x, Concrete) else None


def placed(x: Array, device: Device) -> Array:
    """For the `device` argument of a function that makes an array."""
    if device is None or device == device_of(x):
        return x
    is_traced = isinstance(x, Tracer) and isinstance(device, jax.Device)
    place = jax.sharding.make_single_device_sharding(device) if is_traced else device
    return as_array(device_put(x, place), "device")


def sharding_of(x: Array) -> jax.sharding.Sharding:
    if isinstance(x, Tracer):
        raise AttributeError(
            "A tracer has no sharding. Give it one with lax.with_sharding_constraint."
        )
    return (
        x.buffer.sharding
        if isinstance(x, DeviceArray)
        else jax.sharding.make_single_device_sharding(host_device())
    )


def shards_of(x: Array) -> Sequence[jax.Shard]:
    return to_device(concrete(x), sharding_of(x)).addressable_shards


def like(gradient: Array, primal: Array) -> Array:
    """A gradient that was made from constants alone, put where its primal lives."""
    if type(primal) is AcceleratorArray and type(gradient) in (HostArray, Filled):
        return put(concrete(gradient), primal.buffer.sharding)
    return gradient


def places(given: object, value: object, what: str) -> list[object]:
    """A device, a sharding or None for each leaf of `value`, from one for all or a tree of them."""
    found = tree.expand_prefix(
        given, value, f"{what} must be one for all, or a tree like the arrays'"
    )
    for place in found:
        require_automatic(place, what)
    if (mesh := options.mesh) is None:
        return found
    spec = jax.sharding.PartitionSpec
    return [jax.sharding.NamedSharding(mesh, x) if isinstance(x, spec) else x for x in found]


def constrained(arrays: Sequence[Array], shardings: Sequence[object], name: str) -> list[Array]:
    for x, sharding in zip(arrays, shardings):
        if not isinstance(sharding, jax.sharding.Sharding | jax.sharding.PartitionSpec | None):
            raise TypeError(
                f"{name}: expected a sharding, such as NamedSharding(mesh, P('data')), but got "
                f"{sharding!r}."
            )
        spec = getattr(sharding, "spec", sharding)
        if isinstance(spec, jax.sharding.PartitionSpec) and len(spec) > x.ndim:
            raise ShapeError(
                f"{name}: {spec} has more axes than the {x.type} array that it is for."
            )
    return [
        x if s is None else constraint(x, sharding=s)._with_weak_type(x.weak_type)
        for x, s in zip(arrays, shardings)
    ]


@public
def device_put(
    x: object, device: object = None, *, donate: bool = False, may_alias: bool | None = None
) -> object:
    """A tree of arrays copied to a device, so that compiled functions need not copy them each call.

    `device` may be a sharding, or a tree of devices or shardings. For a tracer, a sharding is a
    `lax.with_sharding_constraint`. An array that is there already is copied only if `may_alias` is
    False. `donate` allows `x` to be deleted, which it never is.

    >>> pb.device_put({"x": np.ones(2)})
    {'x': Array([1., 1.])}
    """

    def one(array: Array, place: object) -> Array:
        if isinstance(array, Concrete) and isinstance(
            place, jax.Device | jax.sharding.Sharding | None
        ):
            return put(concrete(array.copy()) if may_alias is False else array, place)
        if isinstance(place, jax.Device):
            refuse("device_put of a tracer", device=place)
        return constrained([array], [place], "device_put")[0]

    arrays, structure = flatten_arrays(x, "device_put: x")
    return structure.unflatten(map(one, arrays, places(device, x, "device_put: the device")))


@public
def device_get(x: object) -> object:
    """A tree with NumPy's arrays in place of ours and JAX's. Other leaves stay as they are.

    >>> pb.device_get({"loss": pnp.ones(1), "name": "first"})
    {'loss': array([1.]), 'name': 'first'}
    """
    leaves, structure = tree.flatten(x)
    kinds = (Array, jax.Array) if "jax" in sys.modules else Array
    return structure.unflatten(np.asarray(y) if isinstance(y, kinds) else y for y in leaves)


@public
def block_until_ready(x: T) -> T:
    """Wait until every array in a tree has been computed, and return the tree."""
    for leaf in tree.flatten(x)[0]:
        if hasattr(leaf, "block_until_ready"):
            leaf.block_until_ready()
    return x
