"""Telling XLA's partitioner how an array is to be spread over devices."""

from __future__ import annotations

from collections.abc import Callable

from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.flags import Flags
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Primitive
from pullback.interpreters.backends.xla import put, run_primitive
from pullback.primitives.elementwise.base import KEEPS
from pullback.primitives.rules import Primals


def require_automatic(place: object, name: str) -> None:
    """On an explicit axis, every operation would need a sharding rule of its own."""
    mesh = place if isinstance(place, jax.sharding.Mesh) else getattr(place, "mesh", None)
    if mesh is not None and any(kind != jax.sharding.AxisType.Auto for kind in mesh.axis_types):
        raise ValueError(
            f"{name}: the mesh has explicit axes, as jax.make_mesh gives, but must have automatic "
            "ones. Make it with pullback.sharding.make_mesh."
        )


def _batch(size: int, operands: Primals, batched: Flags, sharding: object) -> Array:
    """XLA is free to choose for the batch axis."""
    make: Callable[..., jax.sharding.PartitionSpec] = jax.sharding.PartitionSpec
    spec = getattr(sharding, "spec", sharding)
    if isinstance(spec, jax.sharding.PartitionSpec):
        spec = make(spec.UNCONSTRAINED, *spec)
        sharding = (
            jax.sharding.NamedSharding(sharding.mesh, spec)
            if isinstance(sharding, jax.sharding.NamedSharding)
            else spec
        )
    return constraint(operands[0], sharding=sharding)


def _execute(x: Concrete, **params: object) -> list[Array]:
    # Only XLA can fill in what a sharding leaves open, but it cannot change devices.
    sharding = params["sharding"]
    spec = getattr(sharding, "spec", ())
    if (
        isinstance(sharding, jax.sharding.Sharding)
        and jax.sharding.PartitionSpec.UNCONSTRAINED not in spec
    ):
        return [put(x, sharding)]
    return run_primitive(constraint, [x], params)


constraint: Primitive = Primitive(
    "sharding_constraint",
    abstract=lambda x, sharding: x,
    numpy=lambda x, sharding: x,
    xla=lambda x, sharding: lax.with_sharding_constraint(x, sharding),
    jvp=lambda xs, ts, **params: (constraint(*xs, **params), constraint(*ts, **params)),
    transpose=lambda ct, x, sharding: (constraint(ct, sharding=sharding),),
    batch=_batch,
    masking=KEEPS,
    sparsity=lambda x, sharding: x,
    execute=_execute,
    view=True,
)
