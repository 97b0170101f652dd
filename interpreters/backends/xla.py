"""Programs as XLA executables, by way of `jax.lax` and `jax.jit`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from pullback.core.array import Array
from pullback.core.buffers import is_aligned, private_copy
from pullback.core.cache import Cache, exact_key
from pullback.core.concrete import (
    AcceleratorArray,
    Borrowed,
    Concrete,
    DeviceArray,
    Filled,
    HostArray,
)
from pullback.core.lazy import jax, lax
from pullback.core.options import options
from pullback.core.primitive import Primitive, as_list
from pullback.core.program import Atom, Equation, Program, Var
from pullback.core.trace import Params
from pullback.core.types import ArrayType, Value
from pullback.interpreters.backends.persistent_cache import compile_in
from pullback.interpreters.backends.xla_limits import (
    compiler_options,
    has_large_arrays,
    require_sane_sizes,
    trim_heap,
)
from pullback.interpreters.passes.rewire import lift_constants
from pullback.interpreters.passes.structure import structure
from pullback.interpreters.passes.switches import options_key

_CHEAPER_TO_COPY = 1 << 14


def lower(program: Program, *inputs: jax.Array) -> list[jax.Array]:
    """Emit a program's operations into the jax trace that is running."""
    values = dict(zip(program.inputs, inputs, strict=True))

    def read(atom: Atom) -> jax.Array | Value:
        if isinstance(atom, Var):
            return values[atom]
        assert isinstance(atom, Concrete)
        if isinstance(atom, Filled) and atom.shape:
            return lax.full(atom.shape, atom.scalar, atom.dtype)
        return atom.value

    for primitive, operands, params, outputs, source in program.equations:
        rule = (
            jax.named_scope(source.scope)(primitive.xla)
            if source and source.scope
            else primitive.xla
        )
        values.update(zip(outputs, as_list(rule(*map(read, operands), **params))))
    return [jax.numpy.asarray(read(atom)) for atom in program.outputs]


def on_one_cpu() -> bool:
    return jax.default_backend() == "cpu" and jax.device_count() == 1


def to_device(x: Concrete, place: jax.Device | jax.sharding.Sharding | None = None) -> jax.Array:
    """An array's buffer on a device, by default jax's, or spread over several."""
    with jax.enable_x64(True):
        buffer: jax.Array = jax.device_put(
            x.buffer if isinstance(x, DeviceArray) else private_copy(x.value), place
        )
    return buffer


@cache
def host_device() -> jax.Device:
    """The device that stands for NumPy's memory."""
    return jax.local_devices(backend="cpu")[0]


def wrapper_for(buffer: jax.Array) -> type[DeviceArray]:
    on_host = buffer.sharding.device_set == {host_device()}
    return DeviceArray if on_host else AcceleratorArray


def _in_xlas_memory(value: Value, device: jax.Device | None = None) -> jax.Array:
    """A copy that can be donated. XLA only borrows aligned memory, and cannot reuse that."""
    with jax.enable_x64(True):
        buffer: jax.Array = jax.device_put(value := np.asarray(value), device)
        if is_aligned(value):
            buffer = jax.device_put(buffer, may_alias=False)
    return buffer.block_until_ready()


def put(x: Concrete, place: jax.Device | jax.sharding.Sharding | None) -> DeviceArray:
    if isinstance(x, DeviceArray) or not isinstance(place, jax.Device | None):
        buffer = to_device(x, place)
    else:
        buffer = _in_xlas_memory(x.value, place)
    return wrapper_for(buffer)(buffer, x.type, x.weak_type)


def argument(x: Concrete, donated: bool = False) -> jax.Array | Value:
    """What to hand to an executable, which may read it after the call has returned."""
    if isinstance(x, DeviceArray):
        return x.buffer
    if donated:
        return _in_xlas_memory(x.value)
    if type(x) is Borrowed:
        return private_copy(x.value)
    if type(x) is not HostArray:
        return x.value
    # A transfer ahead of the call costs more than one within it, so it pays from the second use.
    if x.buffer is None:
        x.buffer = x.value
        return (
            x.value if x.size > _CHEAPER_TO_COPY and is_aligned(x.value) else private_copy(x.value)
        )
    if x.buffer is x.value:
        x.buffer = to_device(x)
    return x.buffer


def _jitted(program: Program, donated: tuple[int, ...]) -> jax.stages.Wrapped:
    def pullback_program(*inputs: jax.Array) -> list[jax.Array]:
        return lower(program, *inputs)

    require_sane_sizes(program)
    return jax.jit(
        pullback_program, donate_argnums=donated, compiler_options=compiler_options(program)
    )


_functions: Cache[object, jax.stages.Wrapped] = Cache(512)


class Executable:
    """A program that XLA compiles when it is first called. `donated` inputs may be reused.

    Its constant arrays are passed at each call, so programs that differ in nothing else share one
    compilation.
    """

    def __init__(self, program: Program, donated: tuple[int, ...] = ()) -> None:
        self.output_types = program.output_types
        self.donated = frozenset(donated)
        self.has_effects = program.has_effects
        lifted, constants = lift_constants(program)
        self.constants = [to_device(constant) for constant in constants]
        self.cache_folder = options.compilation_cache_dir
        key = structure(lifted), donated, options_key(), self.cache_folder
        self.function = _functions.get(key) or _functions.store(key, _jitted(lifted, donated))
        self.x64 = jax.enable_x64
        self.cpu_only = on_one_cpu()
        self.is_large = has_large_arrays(program)
        # Whether the first call is to compile in a step of its own.
        self.compiles_apart = bool(self.cache_folder) or self.is_large

    def run(
        self, *arguments: jax.Array | Value, compiled: jax.stages.Compiled | None = None
    ) -> list[jax.Array]:
        # This is what `with jax.enable_x64(True)` does, in a tenth of the time.
        x64 = self.x64
        before = x64.get_local()
        try:
            x64.set_local(True)
            buffers: list[jax.Array] = (compiled or self.function)(*arguments, *self.constants)
        finally:
            x64.set_local(before)
        if self.has_effects:
            # So that effects also keep their order with whatever the caller does next.
            jax.effects_barrier()
        return buffers

    def lower(
        self, types: Sequence[ArrayType], shardings: Sequence[jax.sharding.Sharding | None]
    ) -> jax.stages.Lowered:
        with self.x64(True):
            examples = [jax.ShapeDtypeStruct(*t, sharding=s) for t, s in zip(types, shardings)]
            return self.function.lower(*examples, *self.constants)

    def compile(self, lowered: jax.stages.Lowered) -> jax.stages.Compiled:
        with self.x64(True):
            folder = self.cache_folder
            compiled = compile_in(folder, lowered) if folder else lowered.compile()
        if self.is_large:
            trim_heap()
        return compiled

    def _arguments(self, operands: Sequence[Concrete]) -> list[jax.Array | Value]:
        """A donated array on the host is freed as soon as XLA has it, so memory does not double."""
        last = {id(x): position for position, x in enumerate(operands)} if self.donated else {}
        arguments = []
        for position, x in enumerate(operands):
            arguments.append(argument(x, position in self.donated))
            if position in self.donated and type(x) is HostArray and last[id(x)] == position:
                x.delete()
        return arguments

    def __call__(
        self, operands: Sequence[Concrete], compiled: jax.stages.Compiled | None = None
    ) -> list[Array]:
        arguments = self._arguments(operands)
        if self.compiles_apart and not compiled:
            with self.x64(True):
                self.compile(self.function.lower(*arguments, *self.constants))
            self.compiles_apart = False
        buffers = self.run(*arguments, compiled=compiled)
        wrap = DeviceArray if self.cpu_only or not buffers else wrapper_for(buffers[0])
        return list(map(wrap, buffers, self.output_types))


_single_primitives: Cache[object, Executable] = Cache(2048)


def run_primitive(
    primitive: Primitive, operands: Sequence[Concrete], params: Params
) -> list[Array]:
    """Run one primitive with XLA, for un-jitted code whose arrays are on an accelerator."""
    types = [x.type for x in operands]
    key = (primitive, exact_key(tuple(params.items())), *types)
    executable = _single_primitives.get(key)
    if executable is None:
        inputs = tuple(map(Var, types))
        outputs = tuple(map(Var, as_list(primitive.abstract(*types, **params))))
        program = Program(inputs, [Equation(primitive, inputs, params, outputs, None)], outputs)
        executable = _single_primitives.store(key, Executable(program))
    return executable(operands)
