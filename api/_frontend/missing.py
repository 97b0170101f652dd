"""What to use in place of a name that JAX has and Pullback has not."""

import sys
from collections.abc import Callable
from opcode import opmap

_SCATTER = "use x.at[index].add, .set, .multiply, .min or .max"
_PATTERNS = {
    "ad api_util": "use pullback.make_program to read a program, and "
    "pullback.extend to define a primitive",
    "ad_checkpoint.Offloadable checkpoint_policies.save_and_offload_only_these_names "
    "checkpoint_policies.offload_dot_with_no_batch_dims": "recompute the values instead, with "
    "pullback.checkpoint",
    "custom_gradient": "use pullback.custom_vjp",
    "custom_derivatives": "use pullback.custom_jvp, custom_vjp and closure_convert",
    "dlpack": "use pullback.numpy.from_dlpack",
    "experimental.mesh_utils": "use pullback.make_mesh",
    "experimental.ode": "use pullback.scipy.integrate.solve_ivp or odeint",
    "experimental.pjit": "use pullback.jit",
    "experimental.shard_map": "use pullback.shard_map",
    "test_util.check_jvp test_util.check_vjp": "use pullback.check_grads",
    "custom_batching": "give a primitive a batching rule with pullback.extend",
    "debug_infs": "use pullback.debug_nans, which also reports infinities",
    "default_device": "place the arrays with pullback.device_put",
    "default_matmul_precision": "use `with pullback.config(matmul_precision=...)`",
    "distributed monitoring profiler": "use JAX's own, which works on Pullback's programs too",
    "experimental.enable_x64": "use pullback.enable_x64",
    "example_libraries": "use pullback.optimize, or Optax through pullback.interop.from_optax",
    "explain_cache_misses": "use pullback.log_compiles",
    "export": "export pullback.interop.to_jax(f) with jax.export",
    "float0 dtypes.float0": "an integer's tangent is None",
    "fwd_and_bwd": "use pullback.vjp, whose pullback is a pytree",
    "pmap smap": "use pullback.shard_map under pullback.jit",
    "Ref empty_ref new_ref ref": "use x.at[index].set(value), which jit does in place",
    "reshard sharding.reshard": "use pullback.lax.with_sharding_constraint",
    "checking_leaks check_tracer_leaks": "a tracer that escapes always raises when it is used",
    "debug.breakpoint": "call breakpoint() in a function that you give to pullback.debug.callback",
    "debug.inspect_array_sharding": "read x.sharding outside jit",
    "lax.approx_max_k lax.approx_min_k": "use pullback.lax.top_k, which is exact",
    "lax.betainc lax.zeta": "use the function of that name in pullback.scipy.special",
    "lax.collapse": "use pullback.numpy.reshape",
    "lax.dtype": "use pullback.numpy.result_type",
    "lax.empty": "use pullback.numpy.empty",
    "lax.fft": "use pullback.numpy.fft",
    "lax.gather lax.index_take": "index with x[index] or x.at[index].get()",
    "lax.pshuffle lax.pbroadcast": "use pullback.lax.ppermute or all_gather",
    "lax.pswapaxes": "use pullback.lax.all_to_all",
    "lax.reduce_and": "use pullback.numpy.all",
    "lax.reduce_or": "use pullback.numpy.any",
    "lax.rng_bit_generator lax.rng_uniform": "use pullback.random.bits or uniform",
    "lax.scatter lax.scatter_add lax.scatter_sub lax.scatter_mul": _SCATTER,
    "lax.scatter_apply lax.scatter_min lax.scatter_max": _SCATTER,
    "lax.shift_right_logical": "use >> on an unsigned dtype",
    "lax.stack": "use pullback.numpy.stack",
    "lax.tile": "use pullback.numpy.tile",
    "lax.unstack": "use pullback.numpy.unstack",
    "numpy.frompyfunc": "use pullback.numpy.vectorize",
    "scipy.optimize.minimize": "use pullback.optimize.minimize",
    "sharding.SingleDeviceSharding": "use pullback.sharding.make_single_device_sharding",
    "sharding.auto_axes sharding.explicit_axes": "a mesh's axes are always automatic",
}
# For each name, as it is written after `jax.`.
INSTEAD = {name: advice for names, advice in _PATTERNS.items() for name in names.split()}


def absent(module: str, name: str) -> Exception:
    """What a module's `__getattr__` raises. It cannot ask jax, which `hasattr` must not import."""
    message = f"module {module!r} has no attribute {name!r}"
    path = f"{module}.{name}".removeprefix("pullback.")
    if path in INSTEAD:
        message += f". In place of jax.{path}, {INSTEAD[path]}."
    elif not name.startswith("_"):
        message += (
            f". If you mean jax.{path}, Pullback has no equivalent; pullback.interop.from_jax can "
            "wrap a JAX function of arrays."
        )
    # In `from module import name`, Python would replace an AttributeError's message with its own.
    asker = sys._getframe(2)
    is_import = asker.f_code.co_code[asker.f_lasti] == opmap["IMPORT_FROM"]
    return ImportError(message) if is_import and path in INSTEAD else AttributeError(message)


def explaining(module: str) -> Callable[[str], object]:
    """A module's `__getattr__`."""

    def __getattr__(name: str) -> object:
        raise absent(module, name)

    return __getattr__


class MissingModules:
    """The import system's last finder, since `import pullback.x` asks no `__getattr__`."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        package, _, rest = name.partition(".")
        if package == "pullback" and rest in INSTEAD:
            message = f"No module named {name!r}. In place of jax.{rest}, {INSTEAD[rest]}."
            raise ModuleNotFoundError(message, name=name)
