"""Reading an array's bytes as another dtype."""

from numpy.typing import DTypeLike

import pullback
import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.boundary import public
from pullback.core.array import Array
from pullback.core.types import BOOL, real_dtype
from pullback.primitives.elementwise.casts import make_complex


@public
def view(self: Array, dtype: DTypeLike | None = None) -> Array:
    """The same bytes as another dtype. If the widths differ, so does the length of the last axis.

    Only a view between complex numbers and their parts carries a gradient.
    """
    target = self.dtype if dtype is None else dtypes.resolve(dtype, "view")
    row_bytes = self.itemsize * (self.shape[-1] if self.ndim else 1)
    if row_bytes % target.itemsize or (not self.ndim and row_bytes != target.itemsize):
        raise ValueError(f"view: the last axis of {self.type} does not divide into {target.name}.")
    shape = (*self.shape[:-1], row_bytes // target.itemsize) if self.ndim else ()
    if target == self.dtype or not self.size:
        return self._with_weak_type(False) if self.size else pnp.zeros(shape, target)
    x = self.astype("uint8") if self.dtype == BOOL else self
    x = pnp.ravel(pnp.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x)
    part = pnp.dtype("uint8") if target == BOOL else real_dtype(target)
    if x.itemsize < part.itemsize:
        x = x.reshape(-1, part.itemsize // x.itemsize)
    if x.dtype != part:
        x = pullback.lax.bitcast_convert_type(x, part).ravel()
    return (make_complex(x[::2], x[1::2]) if target.kind == "c" else x.astype(target)).reshape(
        shape
    )
