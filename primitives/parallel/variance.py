"""Finding which values of a `shard_map`'s body vary along one mesh axis, and which are replicated.

A result varies if any operand does, except for a collective's. With that known, each `settle`
becomes the operation that it stands for, and the sum of a replicated value needs no communication.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, cast

from pullback.core.concrete import Filled
from pullback.core.flags import Flags, either, fixpoint
from pullback.core.named_axes import Axis, NamedAxes
from pullback.core.program import Equation, Program, Var, memoised
from pullback.core.types import is_inexact
from pullback.interpreters.passes.dead_code import remove_dead_code
from pullback.primitives.control.cond import cond
from pullback.primitives.control.linear_solve import linear_solve
from pullback.primitives.control.loop import Loop
from pullback.primitives.control.scan import scan
from pullback.primitives.control.while_loop import replay, while_
from pullback.primitives.elementwise.arithmetic import div, mul
from pullback.primitives.parallel.collectives import COMMUNICATING, psum
from pullback.primitives.parallel.replication import pcast, settle


class Resolved(NamedTuple):
    program: Program
    varying: Flags
    communicates: bool
    # Whether it communicates inside a loop or a branch on which the devices may disagree.
    may_deadlock: bool


@memoised
def resolved(program: Program, axis: Axis, varying: Flags, diverged: bool = False) -> Resolved:
    """The program for `varying` inputs. Where the devices have `diverged`, everything varies."""
    return _Pass(axis, diverged).run(program, varying)


class _Pass:
    def __init__(self, axis: Axis, diverged: bool) -> None:
        self.axis, self.diverged = axis, diverged
        self.communicates = self.may_deadlock = False

    def run(self, program: Program, varying: Flags) -> Resolved:
        flags = dict(zip(map(id, program.inputs), varying, strict=True))
        equations: list[Equation] = []
        for equation in program.equations:
            given = tuple(self.diverged or flags.get(id(x), False) for x in equation.operands)
            if equation.primitive is settle and equation.params["axis"] == self.axis:
                equation, given = self._settled(equation, given[1]), given[:1]
            if next(equation.subprograms(), None):
                equation, found = self._control(equation, given)
            else:
                found = (self._varies(equation, given),) * len(equation.outputs)
                if equation.primitive is psum and not given[0] and self._is_along(equation):
                    *before, equation = self._as_product(equation)
                    equations += before
                if equation.primitive in COMMUNICATING and self._is_along(equation):
                    self.communicates = True
                    self.may_deadlock |= self.diverged
            equations.append(equation)
            flags.update(zip(map(id, equation.outputs), found))
        outputs = tuple(self.diverged or flags.get(id(x), False) for x in program.outputs)
        program = remove_dead_code(Program(program.inputs, equations, program.outputs))
        return Resolved(program, outputs, self.communicates, self.may_deadlock)

    def _is_along(self, equation: Equation) -> bool:
        is_named = equation.primitive.across or equation.primitive is pcast
        return bool(is_named) and self.axis in cast(NamedAxes, equation.params["axes"])

    def _varies(self, equation: Equation, given: Flags) -> bool:
        if self._is_along(equation):
            return bool(equation.params.get("varying", equation.primitive is not psum))
        # Each device runs an effect for itself, and may get its own answer.
        return any(given) or equation.primitive.effect

    def _settled(self, equation: Equation, like_varies: bool) -> Equation:
        x, how, axes = equation.operands[0], equation.params["how"], (self.axis,)
        if like_varies or how == "vary":
            params = {"axes": axes * like_varies, "varying": True}
            return equation._replace(primitive=pcast, operands=(x,), params=params)
        if how == "collect":
            return equation._replace(primitive=psum, operands=(x,), params={"axes": axes})
        size = Filled(x.type, self.axis.size)
        return equation._replace(primitive=div, operands=(x, size), params={})

    def _as_product(self, equation: Equation) -> list[Equation]:
        (x,) = equation.operands
        if not is_inexact(x.dtype):
            return [equation]
        others = tuple(a for a in cast(NamedAxes, equation.params["axes"]) if a != self.axis)
        size = Filled(x.type, self.axis.size)
        product = equation._replace(primitive=mul, operands=(x, size), params={})
        if not others:
            return [product]
        scaled = (Var(x.type),)
        return [
            product._replace(outputs=scaled),
            equation._replace(operands=scaled, params={"axes": others}),
        ]

    def _control(self, equation: Equation, given: Flags) -> tuple[Equation, Flags]:
        primitive, params = equation.primitive, equation.params
        programs, diverged = list(equation.subprograms()), self.diverged

        def outputs(program: object, flags: Flags, diverged: bool = diverged) -> Flags:
            return resolved(cast(Program, program), self.axis, flags, diverged).varying

        inputs = dict.fromkeys(programs, given)
        if primitive is cond:
            diverged, inputs = given[0], dict.fromkeys(programs, given[1:])
        elif primitive is scan or primitive is while_:
            flags = _in_any_step(Loop.of(params), given, outputs)
            diverged = diverged or (primitive is while_ and outputs(params["test"], flags)[0])
            inputs = dict.fromkeys(programs, flags)
        elif primitive is replay:
            loop, step, diverged = Loop.of(params), cast(Program, params["step"]), given[0]
            fixed, carry, state = loop.inputs(given[1:])
            states = _in_any_step(Loop(step, len(fixed), len(state)), (*fixed, *state), outputs)
            flags = _in_any_step(loop, (*fixed, *carry, *states[len(fixed) :]), outputs)
            inputs = {step: states, loop.body: flags}
        elif primitive is linear_solve:
            inputs = dict.fromkeys(programs, self._solving(equation, given))
        results = {p: resolved(p, self.axis, flags, diverged) for p, flags in inputs.items()}
        self.communicates |= any(result.communicates for result in results.values())
        self.may_deadlock |= any(result.may_deadlock for result in results.values())
        giving = [params[name] for name in ("body", "solve") if name in params] or programs
        found = either(*(results[cast(Program, program)].varying for program in giving))
        if "body" in params:
            loop = Loop.of(params)
            found = either(found, loop.carried(inputs[loop.body]))
        return equation.with_subprograms(lambda program: results[program].program), found

    def _solving(self, equation: Equation, given: Flags) -> Flags:
        """The flags for a solver's programs, whose vectors vary if its matrix's products do."""
        matvec = cast(Program, equation.params["matvec"])
        consts = len(given) - len(matvec.outputs)

        def grow(flags: Flags) -> Flags:
            products = resolved(matvec, self.axis, flags, self.diverged).varying
            return (*flags[:consts], *either(flags[consts:], products))

        flags = fixpoint(grow, given)
        if not all(flags[consts:]) and resolved(matvec, self.axis, flags).communicates:
            # Its transpose would give the solver another right-hand side on each device.
            raise NotImplementedError(
                f"shard_map: a linear solve whose matrix communicates along {self.axis.name!r} "
                "needs its unknowns to be split along that axis. Or put the shard_map inside the "
                "matrix's function, and solve outside it."
            )
        return flags


def _in_any_step(loop: Loop, flags: Flags, outputs: Callable[[Program, Flags], Flags]) -> Flags:
    return loop.settled(flags, lambda flags: outputs(loop.body, flags))
