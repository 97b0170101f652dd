"""Composable function transformations: `grad`, `vmap` and `jit`, on NumPy and XLA."""

import importlib
from typing import TYPE_CHECKING

from pullback import errors, numpy
from pullback._autodiff import grad, jvp, linear_transpose, linearize, value_and_grad, vjp
from pullback._devices import block_until_ready, device_put, devices
from pullback._jacobians import hessian, jacfwd, jacobian, jacrev
from pullback._jit import jit
from pullback._programs import Program, ShapeDtypeStruct, eval_shape, make_program
from pullback._vmap import vmap
from pullback.core.array import Array
from pullback.core.config import config

__all__ = [
    "Array",
    "Program",
    "ShapeDtypeStruct",
    "block_until_ready",
    "config",
    "device_put",
    "devices",
    "errors",
    "eval_shape",
    "grad",
    "hessian",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "lax",
    "linear_transpose",
    "linearize",
    "make_program",
    "nn",
    "numpy",
    "ops",
    "random",
    "scipy",
    "tree",
    "tree_util",
    "value_and_grad",
    "vjp",
    "vmap",
]

if TYPE_CHECKING:
    from pullback import lax, nn, ops, tree, tree_util
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            return importlib.import_module(f"pullback.{name}")
        raise AttributeError(f"module 'pullback' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
