"""Heavy dependencies, imported on first use so that un-jitted code never loads them."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["jax", "jnp", "lax", "opt_einsum", "scipy_linalg", "scipy_sparse", "scipy_special"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        # Tools such as doctest probe every global for special attributes.
        if attribute.startswith("_") and attribute != "__version_info__":
            raise AttributeError(attribute)
        value = vars(self)[attribute] = getattr(importlib.import_module(self._name), attribute)
        return value


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import opt_einsum
    import scipy.linalg as scipy_linalg
    import scipy.sparse as scipy_sparse
    import scipy.special as scipy_special
    from jax import lax
else:
    jax = _LazyModule("jax")
    jnp = _LazyModule("jax.numpy")
    lax = _LazyModule("jax.lax")
    opt_einsum = _LazyModule("opt_einsum")
    scipy_linalg = _LazyModule("scipy.linalg")
    scipy_sparse = _LazyModule("scipy.sparse")
    scipy_special = _LazyModule("scipy.special")
