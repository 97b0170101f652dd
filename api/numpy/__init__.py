"""NumPy's functions, for arrays that can be differentiated, batched and compiled."""

import importlib
from typing import TYPE_CHECKING

from pullback.numpy import _interception, _methods

_methods.install()
_interception.install()

__array_api_version__ = "2025.12"


def __array_namespace_info__() -> object:
    """The array API standard's account of this namespace."""
    return importlib.import_module("pullback.numpy._types").NamespaceInfo()


if TYPE_CHECKING:
    from pullback.numpy._bfloat16 import bfloat16 as bfloat16
    from pullback.numpy._namespace import *
else:

    def __getattr__(name: str) -> object:
        """Load the functions when the first is used, which keeps `import pullback` quick."""
        if name in ("fft", "linalg"):
            return importlib.import_module(f"pullback.numpy.{name}")
        if name == "special":
            return importlib.import_module("pullback.numpy._scipy_dispatch")
        if name == "bfloat16":
            return importlib.import_module("pullback.numpy._bfloat16").bfloat16
        if name == "__all__" or not name.startswith("_"):
            namespace = vars(importlib.import_module("pullback.numpy._namespace"))
            names = sorted(key for key in namespace if not key.startswith("_"))
            globals().update({key: namespace[key] for key in names}, __all__=[*names, "bfloat16"])
        if name not in globals():
            raise importlib.import_module("pullback._frontend.missing").absent(__name__, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
