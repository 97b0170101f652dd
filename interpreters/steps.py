"""Going back over the tape entries that kernels leave, by generated NumPy code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.cotangent import LinearVar
from pullback.core.flags import pick
from pullback.core.program import Program
from pullback.core.types import Value, accumulation_dtype
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.numpy_code import Code, compile_numpy
from pullback.interpreters.partial_eval import Recorder, Unknown
from pullback.interpreters.simplify import simplify
from pullback.interpreters.tape import Entry, Pending, Step, Store
from pullback.interpreters.transpose import Form, Role, Roles, transpose_program

# Blocks of this many entries stay in the processor's cache from one operation to the next.
BLOCK_SIZE = 1 << 15


class LinearStep(Step):
    """Goes back over entries `(step, output, *residuals, *tangent variables)`."""

    def __init__(self, linear: Program, roles: Roles) -> None:
        self.linear = linear
        self.residual_count = roles.count(Role.KNOWN)
        self.roles = roles
        self.backward = self._generate(Form.PLAIN)

    def _generate(self, form: Form) -> Callable[..., object]:
        program, forms = transpose_program(self.linear, self.roles, (form,))
        code = Code(Pending=Pending)
        saved = [f"s{number}" for number in range(len(self.roles))]
        cotangent = ["ct"] if form is Form.PLAIN else ["ct.value", "ct.mask"]
        if (dtype := self.linear.outputs[0].dtype) is not accumulation_dtype(dtype):
            code.lines.append(f"narrow = {cotangent[0]}.astype({code.constant(dtype)})")
            cotangent[0] = "narrow"
        code.lines.append(f"_, _, {', '.join(saved)} = entry")
        results = iter(code.inline(simplify(program), saved[: self.residual_count] + cotangent))
        for var, type, result_form in zip(saved, self.linear.input_types, forms):
            if result_form is Form.ZERO:
                continue
            result = next(results)
            if (wide := accumulation_dtype(type.dtype)) is not type.dtype:
                result += f".astype({code.constant(wide)})"
            if result_form is not Form.PLAIN:
                result = f"Pending({result}, {next(results)}, {result_form is Form.CLEAN})"
            code.lines.append(
                f"store[{var}] = store[{var}] + {result} if {var} in store else {result}"
            )
        return code.define(["entry", "ct", "store"])

    @cached_property
    def _masked(self) -> Callable[..., object]:
        return self._generate(Form.MASKED)

    def backward_masked(self, entry: Entry, cotangent: Pending, store: Store) -> None:
        self._masked(entry, cotangent, store)

    def replay(self, entry: Entry, recorder: Recorder) -> Array:
        inputs = [
            Unknown(recorder, x) if isinstance(x, LinearVar) else HostArray(cast(Value, x))
            for x in entry[2:]
        ]
        return evaluate(self.linear, *inputs)[0]


def _writing(program: Program) -> Callable[..., object] | None:
    """A function that writes the one output to its first argument, if a ufunc makes that."""
    if not program.equations or program.outputs != program.equations[-1].outputs:
        return None
    *earlier, last = program.equations
    if not isinstance(last.primitive.numpy, np.ufunc):
        return None
    code, inputs = Code(), [f"x{number}" for number in range(len(program.inputs))]
    operands = code.inline(Program(program.inputs, earlier, last.operands), inputs, expand=False)
    code.lines.append(f"{code.constant(last.primitive.numpy)}({', '.join(operands)}, out=out)")
    return code.define(["out", *inputs])


class BlockStep(LinearStep):
    """The same for a large elementwise operation, where moving memory is the main cost.

    It works through the rows in blocks, and writes over cotangents that nothing else holds.
    """

    def __init__(self, linear: Program, roles: Roles) -> None:
        super().__init__(linear, roles)
        program, forms = transpose_program(linear, roles, (Form.PLAIN,))
        if Form.MASKED not in forms and Form.CLEAN not in forms:
            self._on_block = compile_numpy(program)
            self._into = _writing(simplify(program))
            self._given = [form is Form.PLAIN for form in forms]
            self.backward = self._by_blocks

    def backward_owned(self, entry: Entry, cotangent: Value, store: Store) -> None:
        if self.backward == self._by_blocks:
            self._by_blocks(entry, cotangent, store, spare=cotangent)
        else:
            self.backward(entry, cotangent, store)

    def _by_blocks(self, entry: Entry, ct: Value, store: Store, spare: Value | None = None) -> None:
        arrays = [*cast(Sequence[Value], entry[2 : 2 + self.residual_count]), ct]
        totals: dict[LinearVar, Value] = {}
        writes: list[tuple[Value, bool]] = []
        variables = cast(list[LinearVar], pick(entry[2:], self._given))
        for var in variables:
            earlier = store.get(var)
            if isinstance(earlier, Pending) and earlier.owned:
                totals[var] = earlier.value
                del store[var]
            adds = var in totals or var.shape != ct.shape
            if var not in totals:
                if adds or spare is None or var.dtype != ct.dtype:
                    totals[var] = (np.zeros if adds else np.empty)(*var.type)
                else:
                    totals[var], spare = spare, None
            writes.append((totals[var], adds))
        rows = max(BLOCK_SIZE * len(ct) // ct.size, 1)
        for start in range(0, len(ct), rows):
            block = slice(start, start + rows)
            inputs = [x[block] if x.shape == ct.shape else x for x in arrays]
            if self._into and not writes[0][1]:
                self._into(writes[0][0][block], *inputs)
                continue
            parts = self._on_block(*inputs)
            # A part may be the cotangent itself, which another is about to overwrite.
            if parts[1:]:
                parts = [part.copy() if part.base is not None else part for part in parts]
            for (total, adds), part in zip(writes, parts):
                target = total[block] if total.shape == ct.shape else total
                if adds:
                    target += part
                else:
                    target[...] = part
        for var, total in totals.items():
            if (earlier := store.get(var)) is not None:
                total += earlier.applied() if isinstance(earlier, Pending) else earlier
            store[var] = Pending(total, None, clean=True, owned=True)
