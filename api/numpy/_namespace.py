"""Every name of `pullback.numpy`, gathered from the `__all__` of each family."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

import pullback.numpy

if TYPE_CHECKING:
    from pullback.numpy._constants import *
    from pullback.numpy._creation import *
    from pullback.numpy._elementwise import *
    from pullback.numpy._logic import *
    from pullback.numpy._products import *
    from pullback.numpy._reductions import *
    from pullback.numpy._shapes import *
else:
    __all__ = []
    for _found in pkgutil.iter_modules(pullback.numpy.__path__):
        if _found.name != "_namespace":
            _family = importlib.import_module(f"pullback.numpy.{_found.name}")
            _names = getattr(_family, "__all__", ())
            _members = {_name: getattr(_family, _name) for _name in _names}
            if not _found.name.startswith("_"):
                _members = {_found.name: _family}
            globals().update(_members)
            __all__ += _members
    __all__.sort()
