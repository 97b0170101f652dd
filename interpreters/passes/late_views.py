"""Taking each view of an array only where it is first used.

A gradient takes `x[i]` in the forward sweep and may use it only in the backward one. Rolling that
sweep would have to stack all those views, where it could slide a window over `x` itself.
"""

from collections import Counter

from pullback.core.program import Atom, Equation, Program, Var


def _is_view(equation: Equation) -> bool:
    primitive, operands = equation.primitive, equation.operands
    is_plain = len(operands) == 1 and not primitive.control and isinstance(operands[0], Var)
    return is_plain and (primitive.view or primitive.hints.broadcasts)


def with_late_views(program: Program) -> Program:
    """A few small views of a large array stay where they are, so that it need not be kept."""
    covered: Counter[int] = Counter()
    for equation in filter(_is_view, program.equations):
        covered[id(equation.operands[0])] += equation.outputs[0].size
    waiting: dict[int, Equation] = {}
    equations: list[Equation] = []

    def make(atom: Atom) -> None:
        chain = []
        while view := waiting.pop(id(atom), None):
            chain.append(view)
            atom = view.operands[0]
        equations.extend(reversed(chain))

    for equation in program.equations:
        if _is_view(equation) and 2 * covered[id(x := equation.operands[0])] >= x.size:
            waiting[id(equation.outputs[0])] = equation
        else:
            for atom in equation.operands:
                make(atom)
            equations.append(equation)
    for atom in program.outputs:
        make(atom)
    return Program(program.inputs, equations, program.outputs)
