"""Operations below NumPy's level."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pullback.lax._associative import *
    from pullback.lax._branches import *
    from pullback.lax._implicit import *
    from pullback.lax._loops import *
    from pullback.lax._operations import *
    from pullback.lax._slicing import *
else:
    __all__ = []
    for _found in pkgutil.iter_modules(__path__):
        _family = importlib.import_module(f"pullback.lax.{_found.name}")
        _names = getattr(_family, "__all__", [])
        globals().update({_name: getattr(_family, _name) for _name in _names})
        __all__ += _names
