"""Compiling a function: tracing it once for each signature, and calling the result quickly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import update_wrapper
from operator import attrgetter
from types import MethodType
from typing import Generic, ParamSpec, TypedDict, TypeVar, Unpack, cast, overload

from pullback._frontend.boundary import Function, call_with, check_callable, name_of, public
from pullback._frontend.placeholders import placeholders
from pullback._frontend.stand_ins import Dependence, kinds_of, noticed
from pullback._frontend.static import (
    Arguments,
    ChoosesStatic,
    Names,
    Numbers,
    Selection,
    Static,
    restoring,
    static_key,
    without,
)
from pullback._frontend.trees import argument_arrays, with_arrays
from pullback._nans.report import raise_unless_finite
from pullback._transforms.jit.lowered import Lowered, Specialised
from pullback._transforms.jit.recompiles import Signature, log_compile
from pullback._transforms.jit.shardings import Shardings
from pullback._transforms.jit.shortcut import MISS, Shortcut, make_numpy_shortcut, make_shortcut
from pullback._transforms.staging import Traced, trace_call
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.concrete import DeviceArray, zeros
from pullback.core.options import options
from pullback.core.quiet import quiet
from pullback.core.source import hide_our_frames
from pullback.core.trace import active, concrete
from pullback.core.tree import PyTreeDef, Spec
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.interpreters.backends.xla import Executable
from pullback.interpreters.passes.dead_code import remove_dead_code
from pullback.interpreters.passes.switches import options_key
from pullback.primitives.compilation.call import call_program
from pullback.primitives.compilation.pipeline import compile_xla

P = ParamSpec("P")
R = TypeVar("R")

_SIGNATURES_PER_FUNCTION = 512
_type_and_weakness = attrgetter("type", "weak_type")


class _Compiled:
    """A function traced for one signature."""

    def __init__(
        self, traced: Traced, signature: Signature, donated: tuple[int, ...], dependence: Dependence
    ) -> None:
        self.dependence = dependence
        structure = tree.ordered(traced.structure, map(zeros, traced.program.output_types))
        self.traced = traced._replace(program=remove_dead_code(traced.program), structure=structure)
        self.signature = signature
        self.donated = donated
        self.has_run = False
        self.shortcut: Shortcut | None = None

    def executable(self) -> Executable:
        program = self.traced.program
        return compile_xla(program, self.donated) if self.donated else compile_xla(program)

    def run_xla(self, spec: Spec, arrays: Sequence[Array]) -> object:
        """A call outside any transformation. From the second on, it is worth a shortcut."""
        executable = self.executable()
        if self.has_run and not self.shortcut:
            self.shortcut = make_shortcut(spec, arrays, self.traced, executable, self.dependence)
        self.has_run = True
        return self.traced.result(executable(list(map(concrete, arrays))))

    def run_numpy(self, spec: Spec, arrays: Sequence[Array]) -> object:
        if self.has_run and not self.shortcut:
            self.shortcut = make_numpy_shortcut(spec, arrays, self.traced, self.dependence)
        self.has_run = True
        return self.run(arrays, "numpy")

    @quiet
    def run(self, arrays: Sequence[Array], backend: str) -> object:
        program, captured, _, _ = self.traced
        if active.trace is not EVALUATOR:
            arrays = [x._kept() for x in arrays]
        return self.traced.result(call_program(program, [*captured, *arrays], backend))


def _explain_donation(arguments: object) -> None:
    """Raise our own error if a call failed because an earlier one had deleted an argument."""
    for leaf in tree.flatten(arguments)[0]:
        if isinstance(leaf, DeviceArray):
            leaf.require_buffer()


class Jitted(ChoosesStatic, Generic[P, R]):
    """What `jit` returns."""

    def __init__(
        self,
        function: Callable[P, R],
        static: Selection,
        donated: Selection,
        backend: str,
        shardings: Shardings,
    ) -> None:
        update_wrapper(self, function, updated=())
        self._function = function
        self._static = static or None
        self._donated = donated or None
        self._backend = backend
        self._shardings = shardings
        self._traces: Cache[object, _Compiled] = Cache(_SIGNATURES_PER_FUNCTION)
        # The last call's static arguments and options, and its shortcut.
        self._recent: tuple[object, Shortcut | None] = None, None

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            context: tuple[object, ...] = options_key()
            static: Static = {}
            arguments: Arguments = args, kwargs
            if self._static:
                static, arguments = self._static.take(args, kwargs)
                context += (static_key(static, "jit"),)
            recent, shortcut = self._recent
            usable = context == recent and active.trace is EVALUATOR
            if not (shortcut and usable) or (result := shortcut(arguments)) is MISS:
                result = self._call(context, static, arguments)
            if options.debug_nans:
                raise_unless_finite(result, self, (args, kwargs))
            return cast(R, result)
        except Exception as error:
            if isinstance(error, RuntimeError | ValueError) and "deleted" in str(error):
                _explain_donation((args, kwargs))
            hide_our_frames(error)
            raise

    @public
    def lower(self, /, *args: object, **kwargs: object) -> Lowered:
        """The function on its way to XLA, for such arguments, which may be `ShapeDtypeStruct`s."""
        static, (args, kwargs) = (self._static or Selection()).take(args, kwargs)
        context = (*options_key(), static_key(static, "jit")) if self._static else options_key()
        examples, structure = tree.flatten((args, kwargs))
        leaves = [x if hasattr(x, "__array__") else placeholders([x])[0] for x in examples]
        args, kwargs = cast(Arguments, structure.unflatten(leaves))
        compiled = self._compile(context, static, (args, kwargs))[0]
        name = f"The compiled {name_of(self._function)}"
        if compiled.traced.captured:
            raise TypeError(f"lower: {name_of(self._function)} must not close over a tracer.")
        dynamic = tree.flatten(without(static, args, kwargs))[1]
        function = Specialised(
            name, compiled.traced, dynamic, compiled.dependence, compiled.executable()
        )
        return Lowered(function, examples)

    def _call(self, context: object, static: Static, arguments: Arguments) -> object:
        if options.disable_jit:
            return call_with(restoring(self._function, static), with_arrays(arguments))
        compiled, spec, arrays = self._compile(context, static, arguments)
        if active.trace is not EVALUATOR or compiled.traced.captured:
            return compiled.run(arrays, self._backend)
        result = (compiled.run_xla if self._backend == "xla" else compiled.run_numpy)(spec, arrays)
        self._recent = context, compiled.shortcut
        return result

    def _compile(
        self, context: object, static: Static, arguments: Arguments
    ) -> tuple[_Compiled, Spec, list[Array]]:
        leaves, spec = tree.flatten_to_spec(arguments)
        arrays = argument_arrays(leaves, PyTreeDef(spec), "jit")
        key = context, active.axes, spec, tree.exact_data(spec), *map(_type_and_weakness, arrays)
        kinds = kinds_of(leaves)
        compiled = self._traces.get(key)
        if compiled and not compiled.dependence.allows(kinds):
            key = key, kinds
            compiled = self._traces.get(key)
        if compiled:
            compiled.dependence.notice_again()
        else:
            name = f"jit of {name_of(self._function)}"
            signature = Signature(
                options_key(), static, PyTreeDef(spec), list(map(_type_and_weakness, arrays))
            )
            if options.log_compiles:
                log_compile(
                    name,
                    self._function,
                    signature,
                    [c.signature for c in list(self._traces.values())],
                )
            function = self._shardings.around(restoring(self._function, static), static)
            before = noticed.updates, noticed.differences
            traced = trace_call(function, PyTreeDef(spec), arrays, name, kinds)
            dependence = Dependence.since(before, kinds)
            compiled = _Compiled(traced, signature, self._donated_leaves(*arguments), dependence)
            # A tracer that the function closed over is gone by the next call.
            if not traced.captured:
                self._traces.store(key, compiled)
        return compiled, spec, arrays

    def _donated_leaves(
        self, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[int, ...]:
        # Explaining a NaN needs the arguments again.
        if not self._donated or options.debug_nans:
            return ()
        taken, _ = self._donated.take(args, kwargs)
        by_position = tuple(n in taken or n - len(args) in taken for n in range(len(args)))
        flags = tree.expand_prefix(
            (by_position, {name: name in taken for name in kwargs}), (args, kwargs), "jit"
        )
        return tuple(position for position, flag in enumerate(flags) if flag)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<jit of {name_of(self._function)} on {self._backend}>"


class _Options(TypedDict, total=False):
    in_shardings: object
    out_shardings: object
    static_argnums: Numbers
    static_argnames: Names
    donate_argnums: Numbers
    donate_argnames: Names
    backend: str | None


@overload
def jit(fun: Callable[P, R], /, **options: Unpack[_Options]) -> Jitted[P, R]: ...
@overload
def jit(**options: Unpack[_Options]) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
@public
def jit(
    fun: Function | None = None,
    /,
    *,
    in_shardings: object = None,
    out_shardings: object = None,
    static_argnums: Numbers = None,
    static_argnames: Names = None,
    donate_argnums: Numbers = None,
    donate_argnames: Names = None,
    backend: str | None = None,
) -> object:
    """The function, compiled as a whole. Use it as `jit(f)`, `@jit` or `@jit(static_argnums=1)`.

    It is traced once for each combination of argument types, so Python's `if` cannot look at an
    argument's value, and an array that it closes over stays as it was then. A new `jit(f)`
    traces afresh, and compiles only if no program of that structure has been compiled already.

    Args:
        in_shardings, out_shardings: how the positional arguments that are not static, and the
            result, are spread over devices: one sharding for all, or a tree. None leaves it open.
        static_argnums, static_argnames: arguments that stay Python values. They must be hashable,
            and each new value is traced and compiled again.
        donate_argnums, donate_argnames: arguments whose memory the result may reuse. They are
            deleted, so cannot be used afterwards. A NumPy array is never touched.
        backend: "xla" (the default), or "numpy" to run the same program as generated NumPy code.

    >>> @pb.jit(static_argnames="n")
    ... def powers(x, n):
    ...     return pnp.stack([x**k for k in range(n)])
    >>> powers(pnp.array(2.0), n=4)
    Array([1., 2., 4., 8.])
    """
    if backend not in (None, "xla", "numpy"):
        raise ValueError(
            f"jit: backend must be 'xla' or 'numpy', not {backend!r}. XLA uses jax's default "
            "device."
        )

    @public
    def compile(function: Function) -> object:
        check_callable(function, "jit")
        static = Selection.of(
            function, static_argnums, static_argnames, "jit: the static arguments include"
        )
        donated = Selection.of(
            function, donate_argnums, donate_argnames, "jit: the donated arguments include"
        )
        if static.numbers & donated.numbers or static.names & donated.names:
            raise ValueError("jit: an argument cannot be both static and donated.")
        return Jitted(
            function, static, donated, backend or "xla", Shardings(in_shardings, out_shardings)
        )

    return compile if fun is None else compile(fun)
