"""A kernel's backward half: the transpose of its linear program, as generated NumPy code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.program import Program
from pullback.core.types import Value, accumulation_dtype
from pullback.interpreters.autodiff.cotangents import Algebra, LinearVar, Masked
from pullback.interpreters.autodiff.masks import may_discard, mixes
from pullback.interpreters.autodiff.packing import Form
from pullback.interpreters.autodiff.partial_eval import Recorder, Unknown
from pullback.interpreters.autodiff.transpose import Role, Roles, transpose_program
from pullback.interpreters.backends.code import Code
from pullback.interpreters.backends.numpy_code import inline_program
from pullback.interpreters.eager.tape import Entry, Step
from pullback.interpreters.eager.totals import Buffer, Totals, summed_totals
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.simplify import simplify


class LinearStep(Step):
    """Goes back over entries `(step, output, *residuals, *tangent variables)`."""

    def __init__(self, algebra: Algebra, linear: Program, roles: Roles) -> None:
        self.algebra = algebra
        self.linear = linear
        self.residual_count = roles.count(Role.KNOWN)
        self.roles = roles
        self.backward = self._generate(Form.PLAIN)

    def _generate(self, form: Form) -> Callable[..., object]:
        program, forms = transpose_program(self.linear, self.algebra, self.roles, (form,))
        code = Code(Masked=Masked, HostArray=HostArray, wrapped=(Masked, Buffer))
        code.names["summed"] = partial(summed_totals, self.algebra)
        saved = [f"s{number}" for number in range(len(self.roles))]
        cotangent = ["ct"] if form is Form.PLAIN else ["ct.value.value", "ct.mask.value"]
        if (dtype := self.linear.outputs[0].dtype) is not accumulation_dtype(dtype):
            code.lines.append(f"narrow = {cotangent[0]}.astype({code.constant(dtype)})")
            cotangent[0] = "narrow"
        code.lines.append(f"_, _, {', '.join(saved)} = entry")
        results = iter(
            inline_program(code, simplify(program), saved[: self.residual_count] + cotangent)
        )
        for var, type, result_form in zip(saved, self.linear.input_types, forms):
            if result_form is Form.ZERO:
                continue
            term = next(results)
            if (wide := accumulation_dtype(type.dtype)) is not type.dtype:
                term += f".astype({code.constant(wide)})"
            if result_form is Form.PLAIN:
                total = f"summed(old, {term}) if type(old) in wrapped else old + {term}"
            else:
                clean = result_form is Form.CLEAN
                term = f"Masked(HostArray({term}), HostArray({next(results)}), {clean})"
                total = f"summed(old, {term})"
            code.lines.append(f"old = totals.get({var})")
            code.lines.append(f"totals[{var}] = {term} if old is None else {total}")
        return code.define(["entry", "ct", "totals"])

    @cached_property
    def _masked(self) -> Callable[..., object]:
        return self._generate(Form.MASKED)

    @cached_property
    def discards(self) -> bool:
        if mixes(self.linear):
            return any(map(may_discard, self.linear.equations))
        forms = transpose_program(self.linear, self.algebra, self.roles, (Form.PLAIN,))[1]
        return not {Form.ZERO, Form.PLAIN}.issuperset(forms)

    @cached_property
    def _thorough(self) -> Step:
        algebra = replace(self.algebra, thorough=True)
        return LinearStep(algebra, self.linear, self.roles) if mixes(self.linear) else self

    def thorough(self) -> Step:
        return self._thorough

    def backward_masked(self, entry: Entry, cotangent: Masked, totals: Totals) -> None:
        self._masked(entry, cotangent, totals)

    def replay(self, entry: Entry, recorder: Recorder) -> Array:
        inputs = [
            Unknown(recorder, x) if isinstance(x, LinearVar) else HostArray(cast(Value, x))
            for x in entry[2:]
        ]
        return evaluate(self.linear, *inputs)[0]
