"""Spreading arrays over devices and processes. The classes are JAX's own."""

from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pullback._frontend.arrays import as_array
from pullback._frontend.boundary import public
from pullback._frontend.trees import flatten_arrays
from pullback.core.types import Shape
from pullback.primitives.compilation.sharding import require_automatic

__all__ = [
    "Mesh",
    "NamedSharding",
    "PartitionSpec",
    "make_array_from_process_local_data",
    "make_mesh",
]


@public
def make_mesh(
    axis_shapes: Sequence[int],
    axis_names: Sequence[str],
    *,
    devices: Sequence[jax.Device] | None = None,
) -> Mesh:
    """The devices as a grid with named axes. They are automatic: XLA chooses what you do not.

    >>> pb.sharding.make_mesh((1, 1), ("data", "model")).axis_names
    ('data', 'model')
    """
    automatic = (jax.sharding.AxisType.Auto,) * len(axis_names)
    return jax.make_mesh(axis_shapes, axis_names, automatic, devices=devices)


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
