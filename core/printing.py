"""Programs as text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, product
from string import ascii_lowercase
from typing import NamedTuple, TypeAlias

import numpy as np

from pullback.core.concrete import Concrete, Filled
from pullback.core.program import Atom, Equation, Program, Var
from pullback.core.source import Source

# A part of a line, and its kind: "name", "type", "primitive", "constant", "keyword" or "".
Piece: TypeAlias = tuple[str, str]


class Line(NamedTuple):
    """One that `opens` is followed by deeper lines that belong to it."""

    depth: int
    pieces: list[Piece]
    source: Source | None = None
    opens: bool = False

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.pieces)


def program_lines(program: Program, most_items: int | None = None) -> Iterator[Line]:
    """Made as they are asked for. A longer list of variables than `most_items` is cut short."""
    return Printer(most_items).program(program, "program", 0)


def format_lines(lines: Iterable[Line], sources: bool = False) -> str:
    """Each line is followed by the user's if `sources` is set."""
    return "\n".join(
        "  " * line.depth + line.text + (f"  # {line.source}" if sources and line.source else "")
        for line in lines
    )


def _format_param(value: object) -> str:
    if isinstance(value, range):
        stop = value.stop if value.stop >= 0 else ""
        return f"{value.start}:{stop}" + (f":{value.step}" if value.step != 1 else "")
    if type(value) is tuple:
        return f"({', '.join(map(_format_param, value))}{',' * (len(value) == 1)})"
    return value.name if isinstance(value, np.dtype) else str(value)


def parts_of(equation: Equation) -> tuple[list[str], list[tuple[str, Program]]]:
    """Its plain parameters as text, and its programs with their names."""
    plain: list[str] = []
    inner: list[tuple[str, Program]] = []
    for name, value in equation.params.items():
        if isinstance(value, Program):
            inner.append((name, value))
        elif isinstance(value, tuple) and value and isinstance(value[0], Program):
            inner += [(f"{name}[{number}]", item) for number, item in enumerate(value)]
        else:
            plain.append(f"{name}={_format_param(value)}")
    return plain, inner


class Printer:
    """It names variables in the order in which it meets them."""

    def __init__(self, most_items: int | None) -> None:
        self.most_items = most_items
        self.names: dict[Var, str] = {}
        self.constants: dict[int, int] = {}
        self.fresh = (
            "".join(name) for n in count(1) for name in product(ascii_lowercase, repeat=n)
        )

    def atom(self, atom: Atom) -> Piece:
        if isinstance(atom, Var):
            return self.names.get(atom, "<undefined>"), "name"
        if isinstance(atom, Filled):
            return str(atom.scalar), "constant"
        if isinstance(atom, Concrete) and atom.size <= 4 and atom.ndim <= 1:
            return str(atom.value.tolist()), "constant"
        number = self.constants.setdefault(id(atom), len(self.constants))
        return f"<constant {number}: {atom.type}>", "constant"

    def _listed(
        self, atoms: Sequence[Atom], typed: bool = False, rest: Iterable[str] = ()
    ) -> list[Piece]:
        shown = atoms[: self.most_items]
        items = [[self.atom(x), *[(f": {x.type}", "type")] * typed] for x in shown]
        items += [[(f"... {len(atoms) - len(shown):,} more", "")]] * (len(shown) < len(atoms))
        items += [[(text, "")] for text in rest]
        return [piece for item in items for piece in [(", ", ""), *item]][1:]

    def declare(self, variables: Sequence[Var]) -> list[Piece]:
        self.names.update(zip(variables, self.fresh))
        return self._listed(variables, typed=True)

    def program(self, program: Program, title: str, depth: int) -> Iterator[Line]:
        heading = [(title, "keyword"), ("(", ""), *self.declare(program.inputs), ("):", "")]
        yield Line(depth, heading, opens=True)
        for equation in program.equations:
            yield from self.equation(equation, depth + 1)
        outputs = [(" ", ""), *self._listed(program.outputs)] if program.outputs else []
        yield Line(depth + 1, [("return", "keyword"), *outputs])

    def equation(self, equation: Equation, depth: int) -> Iterator[Line]:
        params, inner = parts_of(equation)
        arguments = self._listed(equation.operands, rest=params)
        target = [*self.declare(equation.outputs), (" = ", "")] if equation.outputs else []
        call = [(equation.primitive.name, "primitive"), ("(", ""), *arguments, (")", "")]
        yield Line(depth, target + call, equation.source)
        for name, program in inner:
            yield from self.program(program, name, depth + 1)
