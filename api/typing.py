"""Names for annotations."""

from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.array import Array

__all__ = ["ArrayLike", "DTypeLike"]

# As in JAX, it leaves lists out, and works with `isinstance`.
ArrayLike: TypeAlias = Array | np.ndarray | np.bool_ | np.number | bool | int | float | complex
