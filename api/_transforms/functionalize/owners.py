"""Whose code a function or class is: the user's, which is followed into, or a library's."""

import sys
from enum import Enum, auto
from functools import lru_cache


class Owner(Enum):
    USER = auto()
    PYTHON = auto()
    NUMPY = auto()
    SCIPY = auto()
    PULLBACK = auto()
    # Its functions are called as they are, on real ndarrays where there are any.
    LIBRARY = auto()


# The functions of `scipy.fft` are instances of a class of uarray's.
_PACKAGES = {
    "numpy": Owner.NUMPY,
    "scipy": Owner.SCIPY,
    "uarray": Owner.SCIPY,
    "pullback": Owner.PULLBACK,
}
# These rest on compiled code, so following them would gain nothing.
_LIBRARIES = frozenset({
    "IPython", "PIL", "_pytest", "astropy", "cv2", "dask", "h5py", "jax", "jaxlib", "llvmlite",
    "matplotlib", "ml_dtypes", "mpl_toolkits", "mpmath", "numba", "optree", "pandas", "polars",
    "pyarrow", "pytest", "skimage", "sklearn", "sympy", "tensorflow", "torch", "xarray",
})  # fmt: skip


@lru_cache(maxsize=4096)
def owner_of(module: object) -> Owner:
    """By a module's name. A user's module may be named like one of Python's, as `code.py` is."""
    package = str(module).partition(".")[0]
    if package in _PACKAGES:
        return _PACKAGES[package]
    if package in sys.stdlib_module_names:
        file = getattr(sys.modules.get(package), "__file__", None)
        return Owner.PYTHON if not file or file.startswith(sys.base_prefix) else Owner.USER
    return Owner.LIBRARY if package in _LIBRARIES else Owner.USER


def is_users(cls: type) -> bool:
    return owner_of(cls.__module__) is Owner.USER
