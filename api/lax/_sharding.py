"""Constraining how an intermediate value is spread over devices."""

from pullback._frontend.boundary import public
from pullback._frontend.devices import constrained, places
from pullback._frontend.trees import flatten_arrays

__all__ = ["with_sharding_constraint"]


@public
def with_sharding_constraint(x: object, shardings: object) -> object:
    """A tree of arrays, spread as a sharding, or a tree of them, says. So are its derivatives.

    Under `vmap`, XLA chooses for the batch axis.

    >>> mesh = pb.sharding.make_mesh((1,), ("data",))
    >>> rows = pb.sharding.NamedSharding(mesh, pb.sharding.PartitionSpec("data"))
    >>> pb.jit(lambda x: pb.lax.with_sharding_constraint(2 * x, rows))(pnp.ones(2))
    Array([2., 2.])
    """
    name = "with_sharding_constraint"
    arrays, structure = flatten_arrays(x, f"{name}: x")
    return structure.unflatten(
        constrained(arrays, places(shardings, x, f"{name}: the sharding"), name)
    )
