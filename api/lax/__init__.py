"""Control flow, solvers with implicit derivatives, convolution, and JAX's low-level names."""

from typing import TYPE_CHECKING

from pullback._frontend.missing import explaining
from pullback.lax import (
    _arrays,
    _associative,
    _branches,
    _collectives,
    _convolutions,
    _fixed_point,
    _implicit,
    _loops,
    _operations,
    _sharding,
    _slicing,
    _windows,
    linalg,
)
from pullback.lax._arrays import *
from pullback.lax._associative import *
from pullback.lax._branches import *
from pullback.lax._collectives import *
from pullback.lax._convolutions import *
from pullback.lax._fixed_point import *
from pullback.lax._implicit import *
from pullback.lax._loops import *
from pullback.lax._operations import *
from pullback.lax._sharding import *
from pullback.lax._slicing import *
from pullback.lax._windows import *

__all__: list[str] = ["linalg"]
__all__ += _associative.__all__
__all__ += _branches.__all__
__all__ += _collectives.__all__
__all__ += _convolutions.__all__
__all__ += _arrays.__all__
__all__ += _fixed_point.__all__
__all__ += _implicit.__all__
__all__ += _loops.__all__
__all__ += _operations.__all__
__all__ += _sharding.__all__
__all__ += _slicing.__all__
__all__ += _windows.__all__


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
