"""SciPy's functions, for arrays that can be differentiated, batched and compiled."""

import importlib
from types import ModuleType

__all__ = ["linalg", "special", "stats"]


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f"pullback.scipy.{name}")
    raise AttributeError(f"module 'pullback.scipy' has no attribute {name!r}")
