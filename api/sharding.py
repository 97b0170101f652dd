"""Spreading arrays over devices and processes. The classes are JAX's own."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax import Device
from jax.sharding import (
    AxisType,
    Mesh,
    NamedSharding,
    PartitionSpec,
    Sharding,
    make_single_device_sharding,
)

from pullback._frontend.arrays import as_array
from pullback._frontend.boundary import public
from pullback._frontend.missing import explaining
from pullback._frontend.trees import flatten_arrays
from pullback.core.options import options
from pullback.core.types import Shape
from pullback.primitives.compilation.sharding import require_automatic

__all__ = [
    "AxisType", "Device", "Mesh", "NamedSharding", "P", "PartitionSpec", "Sharding", "get_mesh",
    "make_array_from_process_local_data", "make_mesh", "make_single_device_sharding", "set_mesh",
]  # fmt: skip

P = PartitionSpec


@public
def make_mesh(
    axis_shapes: Sequence[int],
    axis_names: Sequence[str],
    axis_types: Sequence[AxisType] | None = None,
    *,
    devices: Sequence[jax.Device] | None = None,
) -> Mesh:
    """The devices as a grid with named axes. They are automatic: XLA chooses what you do not.

    >>> pb.sharding.make_mesh((1, 1), ("data", "model")).axis_names
    ('data', 'model')
    """
    kinds = tuple(axis_types or [AxisType.Auto] * len(axis_names))
    mesh = jax.make_mesh(axis_shapes, axis_names, kinds, devices=devices)
    require_automatic(mesh, "make_mesh")
    return mesh


@public
def set_mesh(mesh: Mesh | None) -> AbstractContextManager[object]:
    """Make this the thread's mesh, for good or for the length of a `with` block.

    `shard_map` uses it by default, and a `PartitionSpec` then serves as a sharding.
    """
    if not isinstance(mesh, Mesh | None):
        raise TypeError(f"set_mesh: expected a Mesh, but got a {type(mesh).__name__}.")
    require_automatic(mesh, "set_mesh")
    block = ExitStack()
    block.callback(setattr, options, "mesh", options.mesh)
    options.mesh = mesh
    return block


def get_mesh() -> Mesh | None:
    """The mesh that `set_mesh` set."""
    return options.mesh


@public
def make_array_from_process_local_data(
    sharding: NamedSharding, local_data: object, global_shape: Shape | None = None
) -> object:
    """One global array from each process's part of it, or a tree of them. Every process calls it.

    >>> mesh = pb.sharding.make_mesh((1,), ("data",))
    >>> rows = pb.sharding.NamedSharding(mesh, pb.sharding.PartitionSpec("data"))
    >>> pb.sharding.make_array_from_process_local_data(rows, np.arange(2.0))
    Array([0., 1.])
    """
    name = "make_array_from_process_local_data"
    require_automatic(sharding, name)
    parts, structure = flatten_arrays(local_data, f"{name}: local_data")
    with jax.enable_x64(True):
        buffers = [
            jax.make_array_from_process_local_data(sharding, np.array(x), global_shape)
            for x in parts
        ]
    return structure.unflatten(as_array(buffer, name) for buffer in buffers)


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
