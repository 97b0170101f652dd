"""Composable function transformations: `grad`, `vmap` and `jit`, on NumPy and XLA."""

import importlib
from typing import TYPE_CHECKING

from pullback import errors, numpy
from pullback._frontend.config import config
from pullback.core.array import Array

__all__ = [
    "Array", "Program", "ShapeDtypeStruct", "block_until_ready", "check_grads", "checkpoint",
    "config", "custom_jvp", "custom_vjp", "debug", "device_put", "devices", "errors", "eval_shape",
    "extend", "grad", "gradients", "hessian", "hvp", "interop", "jacfwd", "jacobian", "jacrev",
    "jit", "jvp", "lax", "linear_transpose", "linearize", "make_program", "nn", "numpy", "ops",
    "optimize", "pure_callback", "random", "remat", "saved_residuals", "scipy", "sharding",
    "sparse", "tree", "tree_util", "value_and_grad", "value_and_jacobian", "verify", "vjp", "vmap",
]  # fmt: skip

# These and the modules load on first use, which keeps `import pullback` quick.
_NAMES = {
    "_transforms.autodiff": "grad jvp linear_transpose linearize value_and_grad vjp",
    "_transforms.callbacks": "pure_callback",
    "_transforms.checkpoint": "checkpoint remat",
    "_transforms.custom": "custom_jvp custom_vjp",
    "_transforms.jacobians": "hessian hvp jacfwd jacobian jacrev value_and_jacobian",
    "_transforms.jit.jitted": "jit",
    "_transforms.vmap": "vmap",
    "_frontend.devices": "block_until_ready device_put devices",
    "_frontend.placeholders": "ShapeDtypeStruct",
    "_inspect.check_grads": "check_grads",
    "_inspect.gradients": "gradients",
    "_inspect.programs": "Program eval_shape make_program",
    "_inspect.residuals": "saved_residuals",
    "_inspect.verify": "verify",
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
    from pullback._frontend.devices import block_until_ready, device_put, devices
    from pullback._frontend.placeholders import ShapeDtypeStruct
    from pullback._inspect.check_grads import check_grads
    from pullback._inspect.gradients import gradients
    from pullback._inspect.programs import Program, eval_shape, make_program
    from pullback._inspect.residuals import saved_residuals
    from pullback._inspect.verify import verify
    from pullback._transforms.autodiff import (
        grad,
        jvp,
        linear_transpose,
        linearize,
        value_and_grad,
        vjp,
    )
    from pullback._transforms.callbacks import pure_callback
    from pullback._transforms.checkpoint import checkpoint, remat
    from pullback._transforms.custom import custom_jvp, custom_vjp
    from pullback._transforms.jacobians import (
        hessian,
        hvp,
        jacfwd,
        jacobian,
        jacrev,
        value_and_jacobian,
    )
    from pullback._transforms.jit.jitted import jit
    from pullback._transforms.vmap import vmap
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
