"""SciPy's functions, for arrays that can be differentiated, batched and compiled."""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "fft", "integrate", "interpolate", "linalg", "ndimage", "optimize", "signal", "sparse",
    "special", "stats",
]  # fmt: skip


if TYPE_CHECKING:
    from pullback.scipy import (
        fft,
        integrate,
        interpolate,
        linalg,
        ndimage,
        optimize,
        signal,
        sparse,
        special,
        stats,
    )
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            return importlib.import_module(f"pullback.scipy.{name}")
        raise importlib.import_module("pullback._frontend.missing").absent(__name__, name)
