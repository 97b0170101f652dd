"""Composable function transformations: `grad`, `vmap` and `jit`, on NumPy and XLA."""

import importlib
from typing import TYPE_CHECKING

from pullback import errors, numpy
from pullback.core.array import Array
from pullback.core.config import config

__all__ = [
    "Array",
    "Program",
    "ShapeDtypeStruct",
    "block_until_ready",
    "check_grads",
    "checkpoint",
    "config",
    "custom_jvp",
    "custom_vjp",
    "debug",
    "device_put",
    "devices",
    "errors",
    "eval_shape",
    "extend",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "interop",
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
    "optimize",
    "pure_callback",
    "random",
    "remat",
    "saved_residuals",
    "scipy",
    "sharding",
    "sparse",
    "tree",
    "tree_util",
    "value_and_grad",
    "value_and_jacobian",
    "verify",
    "vjp",
    "vmap",
]

# These and the modules load on first use, which keeps `import pullback` quick.
_NAMES = {
    "_autodiff": "grad jvp linear_transpose linearize value_and_grad vjp",
    "_callbacks": "pure_callback",
    "_checkpoint": "checkpoint remat",
    "_custom": "custom_jvp custom_vjp",
    "_devices": "block_until_ready device_put devices",
    "_jacobians": "hessian hvp jacfwd jacobian jacrev value_and_jacobian",
    "_jit": "jit",
    "_check_grads": "check_grads",
    "_gradients": "gradients",
    "_residuals": "saved_residuals",
    "_verify": "verify",
    "_programs": "Program ShapeDtypeStruct eval_shape make_program",
    "_vmap": "vmap",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:
    from pullback import (
        debug,
        extend,
        interop,
        lax,
        nn,
        ops,
        optimize,
        random,
        scipy,
        sharding,
        sparse,
        tree,
        tree_util,
    )
    from pullback._autodiff import grad, jvp, linear_transpose, linearize, value_and_grad, vjp
    from pullback._callbacks import pure_callback
    from pullback._check_grads import check_grads
    from pullback._checkpoint import checkpoint, remat
    from pullback._custom import custom_jvp, custom_vjp
    from pullback._devices import block_until_ready, device_put, devices
    from pullback._gradients import gradients
    from pullback._jacobians import hessian, hvp, jacfwd, jacobian, jacrev, value_and_jacobian
    from pullback._jit import jit
    from pullback._programs import Program, ShapeDtypeStruct, eval_shape, make_program
    from pullback._residuals import saved_residuals
    from pullback._verify import verify
    from pullback._vmap import vmap
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("pullback")
        if name not in __all__:
            raise AttributeError(f"module 'pullback' has no attribute {name!r}")
        module = importlib.import_module(f"pullback.{_HOMES.get(name, name)}")
        return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


def __dir__() -> list[str]:
    return __all__
