"""`np.lib.stride_tricks.sliding_window_view`, which makes a copy where NumPy makes a view."""

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_ints, as_shape, one_axis, refuse
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError


@composite
def sliding_window_view(
    x: ArrayLike, window_shape: Ints, axis: Ints | None = None, *, writeable: bool = False
) -> Array:
    """Every window of this shape, with the window's axes last."""
    name = "sliding_window_view"
    refuse(name, writeable=writeable or None)
    y, lengths = as_array(x, name), as_shape(window_shape, name)
    axes = [one_axis(n, y.ndim, name) for n in as_ints(range(y.ndim) if axis is None else axis)]
    if len(axes) != len(lengths):
        raise ShapeError(f"{name}: needs a length for each of {len(axes)} axes, not {lengths}.")
    for n, length in zip(axes, lengths):
        if length > y.shape[n]:
            raise ShapeError(
                f"{name}: a window of {length} does not fit along axis {n} of {y.type}."
            )
        places = np.arange(y.shape[n] - length + 1)[:, None] + np.arange(length)
        y = pnp.moveaxis(y[(*[slice(None)] * n, places)], n + 1, -1)
    return y
