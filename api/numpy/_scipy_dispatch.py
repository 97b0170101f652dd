"""`pullback.numpy.special`, where SciPy looks for a special function if `SCIPY_ARRAY_API` is set.

If it finds none, it converts the arguments to ndarrays, which a tracer refuses. So it is handed its
own function back, and that does what it does without the setting.
"""

import inspect

from pullback.core.lazy import scipy_special


def __getattr__(name: str) -> object:
    return inspect.unwrap(getattr(scipy_special, name))
