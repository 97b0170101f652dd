"""Programs as text."""

from collections.abc import Iterator
from itertools import count, product
from string import ascii_lowercase

import numpy as np

from pullback.core.concrete import Concrete, Filled
from pullback.core.program import Atom, Equation, Program, Var


def format_program(program: Program, sources: bool = False) -> str:
    """One line for each equation, followed by the user's line if `sources` is set."""
    return "\n".join(_Printer(sources).program(program, "program", ""))


def _format_param(value: object) -> str:
    if isinstance(value, range):
        stop = value.stop if value.stop >= 0 else ""
        return f"{value.start}:{stop}" + (f":{value.step}" if value.step != 1 else "")
    if type(value) is tuple:
        return f"({', '.join(map(_format_param, value))}{',' * (len(value) == 1)})"
    return value.name if isinstance(value, np.dtype) else str(value)


class _Printer:
    def __init__(self, sources: bool) -> None:
        self.sources = sources
        self.names: dict[Var, str] = {}
        self.constants: dict[int, int] = {}
        self.fresh = (
            "".join(name) for n in count(1) for name in product(ascii_lowercase, repeat=n)
        )

    def declare(self, variables: tuple[Var, ...]) -> str:
        self.names.update(zip(variables, self.fresh))
        return ", ".join(f"{self.names[var]}: {var.type}" for var in variables)

    def atom(self, atom: Atom) -> str:
        if isinstance(atom, Var):
            return self.names.get(atom, "<undefined>")
        if isinstance(atom, Filled):
            return str(atom.scalar)
        if isinstance(atom, Concrete) and atom.size <= 4 and atom.ndim <= 1:
            return str(atom.value.tolist())
        return f"<constant {self.constants.setdefault(id(atom), len(self.constants))}: {atom.type}>"

    def program(self, program: Program, title: str, indent: str) -> Iterator[str]:
        yield f"{indent}{title}({self.declare(program.inputs)}):"
        for equation in program.equations:
            yield from self.equation(equation, indent + "  ")
        yield f"{indent}  return {', '.join(map(self.atom, program.outputs))}".rstrip()

    def equation(self, equation: Equation, indent: str) -> Iterator[str]:
        arguments = [self.atom(atom) for atom in equation.operands]
        inner: list[tuple[str, Program]] = []
        for name, value in equation.params.items():
            if isinstance(value, Program):
                inner.append((name, value))
            elif isinstance(value, tuple) and value and isinstance(value[0], Program):
                inner += [(f"{name}[{number}]", item) for number, item in enumerate(value)]
            else:
                arguments.append(f"{name}={_format_param(value)}")
        target = f"{self.declare(equation.outputs)} = " if equation.outputs else ""
        comment = f"  # {equation.source}" if self.sources and equation.source else ""
        yield f"{indent}{target}{equation.primitive}({', '.join(arguments)}){comment}"
        for name, program in inner:
            yield from self.program(program, name, indent + "  ")
