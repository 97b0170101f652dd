"""Compiling a function: tracing it once for each signature, and calling the result quickly."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import cached_property, partial, update_wrapper
from operator import attrgetter
from types import MethodType
from typing import Generic, ParamSpec, TypedDict, TypeVar, Unpack, cast, overload

from pullback._arrays import as_array
from pullback._boundary import Function, check_callable, name_of, public, transformed
from pullback._programs import Traced, argument_arrays, trace_call
from pullback._static import Names, Numbers, Selection, Static, restoring, static_key
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.buffers import private_copy
from pullback.core.cache import Cache
from pullback.core.concrete import DeviceArray, zeros
from pullback.core.config import options, options_key
from pullback.core.matcher import Matcher, make_matcher
from pullback.core.source import hide_our_frames
from pullback.core.trace import active
from pullback.core.tree import PyTreeDef, Spec
from pullback.interpreters.dead_code import remove_dead_code
from pullback.interpreters.evaluate import EVALUATOR, concrete
from pullback.interpreters.xla import Executable, argument, compile_xla
from pullback.primitives.call import call_program

P = ParamSpec("P")
R = TypeVar("R")

_SIGNATURES_PER_FUNCTION = 512
_type_and_weakness = attrgetter("type", "weak_type")


class _Compiled:
    """A function traced for one signature."""

    def __init__(self, traced: Traced, donated: tuple[int, ...]) -> None:
        structure = tree.ordered(traced.structure, map(zeros, traced.program.output_types))
        self.traced = traced._replace(program=remove_dead_code(traced.program), structure=structure)
        self.donated = donated
        self.any_weak = any(traced.weak)

    @cached_property
    def executable(self) -> Executable:
        program = self.traced.program
        return compile_xla(program, self.donated) if self.donated else compile_xla(program)

    def run_xla(self, arrays: Sequence[Array]) -> object:
        """The hot path: no transformation is running."""
        arguments = [x.buffer if type(x) is DeviceArray else argument(concrete(x)) for x in arrays]
        for position in self.donated:
            # The buffer of an array on the host is a cache, and not the user's to give away.
            if not isinstance(arrays[position], DeviceArray):
                arguments[position] = private_copy(concrete(arrays[position]).value)
        try:
            results = self.executable(arguments)
        except (RuntimeError, ValueError):
            for x in arrays:
                if isinstance(x, DeviceArray):
                    x.require_buffer()
            raise
        return (
            self.traced.result(results)
            if self.any_weak
            else self.traced.structure.unflatten(results)
        )

    @transformed
    def run(self, arrays: Sequence[Array], backend: str) -> object:
        program, captured, _, _ = self.traced
        if active.trace is not EVALUATOR:
            arrays = [x._kept() for x in arrays]
        return self.traced.result(call_program(program, [*captured, *arrays], backend))


class _Structure:
    """The tree of a call's arguments. It stands in keys by its identity, which is quick to hash."""

    def __init__(self, spec: Spec) -> None:
        self.treedef = PyTreeDef(spec)
        self.spec = spec

    @cached_property
    def match(self) -> Matcher:
        return make_matcher(self.spec)


class _Memory:
    """What is known about one function."""

    def __init__(self) -> None:
        self.structures: Cache[object, _Structure] = Cache(_SIGNATURES_PER_FUNCTION)
        self.compiled: Cache[object, _Compiled] = Cache(_SIGNATURES_PER_FUNCTION)
        self.recent: _Structure | None = None

    def flatten(self, arguments: object) -> tuple[list[object], _Structure]:
        recent = self.recent
        if recent is not None and (leaves := recent.match(arguments)) is not None:
            return leaves, recent
        leaves, spec = tree.flatten_to_spec(arguments)
        # Only a structure without data that optree confuses is ever stored under its spec alone.
        structure = self.structures.get(spec)
        if structure is None:
            key = (spec, data) if (data := tree.exact_data(spec)) else spec
            structure = self.structures.get(key) or self.structures.store(key, _Structure(spec))
        self.recent = structure
        return leaves, structure


_memories: Cache[int, tuple[weakref.ref[Function], _Memory]] = Cache(2048)


def _memory_of(function: Function) -> _Memory:
    """The function's cache, which `jit(f)(x)` in a loop finds again, and which dies with it."""
    known = _memories.get(id(function))
    if known is not None and known[0]() is function:
        return known[1]
    memory = _Memory()
    if type(function).__weakrefoffset__:
        forget = partial(_memories.pop, id(function))
        _memories.store(id(function), (weakref.ref(function, forget), memory))
    return memory


class Jitted(Generic[P, R]):
    """What `jit` returns."""

    def __init__(
        self, function: Callable[P, R], static: Selection, donated: Selection, backend: str
    ) -> None:
        update_wrapper(self, function, updated=())
        self._function = function
        self._static = static or None
        self._donated = donated or None
        self._backend = backend
        self._memory = _memory_of(function)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            compiled, arrays = self._find(args, kwargs)
            if (
                self._backend == "xla"
                and active.trace is EVALUATOR
                and not compiled.traced.captured
            ):
                return cast(R, compiled.run_xla(arrays))
            return cast(R, compiled.run(arrays, self._backend))
        except Exception as error:
            hide_our_frames(error)
            raise

    def _find(
        self, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[_Compiled, list[Array]]:
        static: Static = {}
        if self._static:
            static, args, kwargs = self._static.take(args, kwargs)
        memory = self._memory
        leaves, structure = memory.flatten((args, kwargs))
        ready = DeviceArray if options.default_float == "float64" else None
        try:
            arrays = [x if type(x) is ready else as_array(x, "jit") for x in leaves]
        except TypeError:
            arrays = argument_arrays(leaves, structure.treedef, "jit")
        key = (
            structure,
            static_key(static, "jit") if static else None,
            self._donated,
            options_key(),
            *map(_type_and_weakness, arrays),
        )
        compiled = memory.compiled.get(key)
        if compiled is None:
            name = f"jit of {name_of(self._function)}"
            traced = trace_call(restoring(self._function, static), structure.treedef, arrays, name)
            compiled = _Compiled(traced, self._donated_leaves(args, kwargs))
            # A tracer that the function closed over is gone by the next call.
            if not traced.captured:
                memory.compiled.store(key, compiled)
        return compiled, arrays

    def _donated_leaves(
        self, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[int, ...]:
        if not self._donated:
            return ()
        taken, _, _ = self._donated.take(args, kwargs)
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
    static_argnums: Numbers = None,
    static_argnames: Names = None,
    donate_argnums: Numbers = None,
    donate_argnames: Names = None,
    backend: str | None = None,
) -> object:
    """The function, compiled as a whole. Use it as `jit(f)`, `@jit` or `@jit(static_argnums=1)`.

    It is traced once for each combination of argument types, so Python's `if` cannot look at an
    argument's value, and an array that it closes over stays as it was then.

    Args:
        static_argnums, static_argnames: arguments that stay Python values. They must be hashable,
            and each new value is traced and compiled again.
        donate_argnums, donate_argnames: arguments whose device memory the result may reuse. They
            cannot be used afterwards. A NumPy array is never touched.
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
        return Jitted(function, static, donated, backend or "xla")

    return compile if fun is None else compile(fun)
