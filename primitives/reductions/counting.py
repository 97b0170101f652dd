"""Counting the true entries of a boolean array."""

import numpy as np

from pullback.core.types import INDEX, Axes, Value
from pullback.primitives.composed import composed
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.structural.sums import reduced_type, summed


def _numpy(flags: Value, axes: Axes) -> Value:
    # Without an axis, NumPy counts eight entries at a time.
    return np.asarray(np.count_nonzero(flags, None if len(axes) == flags.ndim else axes), INDEX)


count_true = composed(
    "count_true",
    lambda flags, axes: summed(cast(flags, INDEX), axes),
    abstract=lambda flags, axes: reduced_type(flags, axes).with_dtype(INDEX),
    numpy=_numpy,
)
