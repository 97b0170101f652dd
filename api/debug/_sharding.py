"""Drawing how an array is spread over devices."""

from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.boundary import public
from pullback._frontend.devices import sharding_of
from pullback.core.lazy import jax


@public
def visualize_array_sharding(arr: ArrayLike) -> None:
    """Print which devices hold each block of a vector or a matrix. jax draws it, with `rich`."""
    x = as_array(arr, "visualize_array_sharding")
    jax.debug.visualize_sharding(x.shape, sharding_of(x))
