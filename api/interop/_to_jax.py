"""Our programs as a primitive of JAX's, whose rules for derivatives and batches are ours.

A `jax.custom_jvp` would leave transposition to JAX, which knows nothing of masks.
"""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import jax
import jax.extend.core
from jax.interpreters import ad, batching, mlir

from pullback._frontend.boundary import (
    Function,
    call_with,
    check_callable,
    name_of,
    named_like,
    public,
)
from pullback._frontend.config import config
from pullback._frontend.trees import FlatTree
from pullback._transforms.staging import trace
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.concrete import Filled
from pullback.core.flags import omit, pick, spread
from pullback.core.program import Program, memoised
from pullback.core.types import ArrayType
from pullback.interpreters.autodiff.jvp import jvp_program
from pullback.interpreters.autodiff.packing import Form
from pullback.interpreters.autodiff.transpose import Role, transpose_program
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.passes.dead_code import prune_program, remove_dead_code
from pullback.interpreters.passes.switches import options_key
from pullback.primitives.algebra import ALGEBRA
from pullback.primitives.compilation.pipeline import optimize
from pullback.primitives.control.batching import batch_program
from pullback.primitives.parallel.shard_map import shard_map

_call = jax.extend.core.Primitive("pullback_call")
_call.multiple_results = True


def _bind(program: Program, arrays: Iterable[jax.Array]) -> list[jax.Array]:
    return list(_call.bind(*arrays, program=program)) if program.outputs else []


@memoised
def _compiled(program: Program) -> Callable[..., list[jax.Array]]:
    return jax.jit(partial(_call.bind, program=program))


def _lowering(context: mlir.LoweringRuleContext, *operands: object, program: Program) -> object:
    # Entered any earlier, this scope would break the lowering of the caller's own 32-bit code.
    with jax.enable_x64(True):
        return mlir.lower_fun(partial(lower, optimize(program)), multiple_results=True)(
            context, *operands
        )


def _is_zero(tangent: object) -> bool:
    return type(tangent) is ad.Zero or jax.typeof(tangent).dtype == jax.dtypes.float0


def _jvp(
    primals: Sequence[jax.Array], tangents: Sequence[jax.Array], program: Program
) -> tuple[list[jax.Array], list[object]]:
    """Two calls, of which the second is linear in the tangents, so that JAX can transpose it.

    It takes the primals, not residuals: a mask could not follow those from one call to another.
    """
    nonzero = tuple(not _is_zero(tangent) for tangent in tangents)
    joint, nonzero_out = jvp_program(program, nonzero, forward=True)
    linear, taken = prune_program(joint, (False,) * len(nonzero_out) + (True,) * sum(nonzero_out))
    found = spread(nonzero_out, _bind(linear, pick([*primals, *pick(tangents, nonzero)], taken)))
    results = _bind(program, primals)
    return results, [
        ad.Zero(jax.typeof(y).to_tangent_aval()) if t is None else t for y, t in zip(results, found)
    ]


def _transpose(
    cotangents: Sequence[jax.Array], *operands: jax.Array, program: Program
) -> list[jax.Array | None]:
    linear = list(map(ad.is_undefined_primal, operands))
    given = [not _is_zero(cotangent) for cotangent in cotangents]
    roles = tuple(Role.LINEAR if flag else Role.KNOWN for flag in linear)
    transposed, forms = transpose_program(
        program, ALGEBRA, roles, tuple(Form.PLAIN if flag else Form.ZERO for flag in given)
    )
    results = _bind(transposed, omit(operands, linear) + pick(cotangents, given))
    return spread((form is not Form.ZERO for form in forms), results)


def _batch(
    operands: Sequence[jax.Array], axes: Sequence[int | None], program: Program
) -> tuple[list[jax.Array], list[int | None]]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
    arrays = [
        x if axis is None else jax.numpy.moveaxis(x, axis, 0) for x, axis in zip(operands, axes)
    ]
    mapped, batched = batch_program(program, size, tuple(axis is not None for axis in axes))
    return _bind(mapped, arrays), [0 if flag else None for flag in batched]


_call.def_impl(lambda *arrays, program: _compiled(program)(*arrays))
_call.def_abstract_eval(
    lambda *_, program: [jax.core.ShapedArray(*t) for t in program.output_types]
)
mlir.register_lowering(_call, typing.cast(mlir.LoweringRule, _lowering))
ad.primitive_jvps[_call] = _jvp
ad.primitive_transposes[_call] = _transpose
batching.primitive_batchers[_call] = _batch


def _has_mesh(program: Program) -> bool:
    return any(
        e.primitive is shard_map or any(map(_has_mesh, e.subprograms())) for e in program.equations
    )


def _staged(
    fun: Function, skeleton: FlatTree, arrays: Sequence[jax.Array], x64: bool
) -> tuple[Program, FlatTree]:
    name, results = f"to_jax of {name_of(fun)}", []

    def flat(*tracers: Array) -> list[object]:
        shell, leaves = FlatTree.skeleton(call_with(fun, skeleton.with_leaves(tracers)))
        results.append(shell)
        return leaves

    examples = [Filled(ArrayType(x.shape, x.dtype), 0, x.weak_type) for x in arrays]
    with config(default_float="float64" if x64 else "float32"):
        program, captured, _, _ = trace(flat, tree.flatten(tuple(examples))[1], examples, name)
    if captured or program.has_effects:
        raise TypeError(
            f"{name}: the function must not print, call back for effect, or close over a tracer."
        )
    if _has_mesh(program):
        raise TypeError(f"{name}: JAX cannot see a shard_map's devices. Use jax.shard_map outside.")
    return remove_dead_code(program), results[0]


@public
def to_jax(fun: Function) -> Function:
    """A Pullback function as a JAX one, which JAX differentiates by Pullback's rules.

    It can be called, jitted, vmapped and exported, and works in JAX's current precision. It is
    traced once for each signature, as by `jit`; Python integers and other non-arrays are static.

    >>> import jax
    >>> safe = pb.interop.to_jax(lambda x: pnp.where(x > 0, pnp.sqrt(x), 3 * x))
    >>> float(jax.grad(safe)(-2.0))
    3.0
    """
    check_callable(fun, "to_jax")
    memory: Cache[object, tuple[Program, FlatTree]] = Cache(128)

    def in_jax(*args: object, **kwargs: object) -> object:
        skeleton, leaves = FlatTree.skeleton((args, kwargs))
        arrays, x64 = [jax.numpy.asarray(x) for x in leaves], bool(jax.enable_x64.value)
        key = (
            x64,
            options_key(),
            skeleton.key("to_jax"),
            *((x.shape, x.dtype, x.weak_type) for x in arrays),
        )
        program, result = memory.get(key) or memory.store(key, _staged(fun, skeleton, arrays, x64))
        return result.with_leaves(_bind(program, arrays))

    return named_like(fun, public(in_jax))
