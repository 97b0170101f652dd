"""Composable function transformations: `grad`, `vmap` and `jit`, on NumPy and XLA."""

import importlib
import sys
from typing import TYPE_CHECKING

from pullback import errors, numpy
from pullback._frontend.config import config
from pullback._frontend.missing import MissingModules, absent
from pullback.core.array import Array

__all__ = [
    "Array", "Device", "NamedSharding", "P", "Program", "ShapeDtypeStruct", "ad_checkpoint",
    "block_until_ready", "check_grads", "checkpoint", "checkpoint_name", "checkpoint_policies",
    "closure_convert", "config", "custom_jvp", "custom_vjp", "debug", "debug_nans",
    "default_backend", "device_count", "device_get", "device_put", "devices", "disable_jit",
    "dtypes", "effects_barrier", "enable_x64", "ensure_compile_time_eval", "errors", "eval_shape",
    "experimental", "extend", "flatten_util", "functionalize", "grad", "gradients", "hessian",
    "hvp", "image", "interop", "io_callback", "jacfwd", "jacobian", "jacrev", "jit", "jvp", "lax",
    "linear_transpose", "linearize", "local_device_count", "local_devices", "log_compiles",
    "make_array_from_process_local_data", "make_jaxpr", "make_mesh", "make_program", "named_call",
    "named_scope", "nn", "numpy", "ops", "optimize", "process_count", "process_index",
    "pure_callback", "random", "remat", "saved_residuals", "scipy", "set_mesh", "shard_map",
    "sharding", "sparse", "test_util", "tree", "tree_util", "typeof", "typing", "value_and_grad",
    "value_and_jacobian", "verify", "vjp", "vmap",
]  # fmt: skip

sys.meta_path.append(MissingModules)

# These and the modules load on first use, which keeps `import pullback` quick.
_NAMES = {
    "_transforms.autodiff": "grad jvp linear_transpose linearize value_and_grad vjp",
    "_transforms.callbacks": "io_callback pure_callback",
    "_transforms.checkpoint": "checkpoint checkpoint_name remat",
    "_transforms.closure_convert": "closure_convert",
    "_transforms.custom": "custom_jvp custom_vjp",
    "_transforms.functionalize.function": "functionalize",
    "_transforms.jacobians": "hessian hvp jacfwd jacobian jacrev value_and_jacobian",
    "_transforms.jit.jitted": "jit",
    "_transforms.scopes": "debug_nans disable_jit enable_x64 ensure_compile_time_eval "
    "log_compiles named_call named_scope",
    "_transforms.shard_map": "shard_map",
    "_transforms.vmap": "vmap",
    "_frontend.devices": "block_until_ready default_backend device_count device_get device_put "
    "devices effects_barrier local_device_count local_devices process_count process_index",
    "_frontend.placeholders": "ShapeDtypeStruct typeof",
    "_inspect.check_grads": "check_grads",
    "_inspect.gradients": "gradients",
    "_inspect.programs": "Program eval_shape make_jaxpr make_program",
    "_inspect.residuals": "saved_residuals",
    "_inspect.verify": "verify",
    "sharding": "Device NamedSharding P make_array_from_process_local_data make_mesh set_mesh",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:
    from pullback import (
        ad_checkpoint,
        checkpoint_policies,
        debug,
        dtypes,
        experimental,
        extend,
        flatten_util,
        image,
        interop,
        lax,
        nn,
        ops,
        optimize,
        random,
        scipy,
        sharding,
        sparse,
        test_util,
        tree,
        tree_util,
        typing,
    )
    from pullback._frontend.devices import (
        block_until_ready,
        default_backend,
        device_count,
        device_get,
        device_put,
        devices,
        effects_barrier,
        local_device_count,
        local_devices,
        process_count,
        process_index,
    )
    from pullback._frontend.placeholders import ShapeDtypeStruct, typeof
    from pullback._inspect.check_grads import check_grads
    from pullback._inspect.gradients import gradients
    from pullback._inspect.programs import Program, eval_shape, make_jaxpr, make_program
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
    from pullback._transforms.callbacks import io_callback, pure_callback
    from pullback._transforms.checkpoint import checkpoint, checkpoint_name, remat
    from pullback._transforms.closure_convert import closure_convert
    from pullback._transforms.custom import custom_jvp, custom_vjp
    from pullback._transforms.functionalize.function import functionalize
    from pullback._transforms.jacobians import (
        hessian,
        hvp,
        jacfwd,
        jacobian,
        jacrev,
        value_and_jacobian,
    )
    from pullback._transforms.jit.jitted import jit
    from pullback._transforms.scopes import (
        debug_nans,
        disable_jit,
        enable_x64,
        ensure_compile_time_eval,
        log_compiles,
        named_call,
        named_scope,
    )
    from pullback._transforms.shard_map import shard_map
    from pullback._transforms.vmap import vmap
    from pullback.sharding import (
        Device,
        NamedSharding,
        P,
        make_array_from_process_local_data,
        make_mesh,
        set_mesh,
    )
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("pullback")
        if name not in __all__:
            raise absent(__name__, name)
        module = importlib.import_module(f"pullback.{_HOMES.get(name, name)}")
        return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


def __dir__() -> list[str]:
    return __all__
