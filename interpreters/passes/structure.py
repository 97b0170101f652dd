"""Keys that are equal for programs, or parts of them, that compute the same thing."""

import hashlib
from collections.abc import Iterable

from pullback.core.cache import Cache, exact_key
from pullback.core.concrete import Concrete, Filled
from pullback.core.index_marks import UncheckedIndex
from pullback.core.program import Atom, Equation, Program, memoised, with_subprograms
from pullback.core.source import Source
from pullback.core.trace import active
from pullback.interpreters.passes.switches import options_key


def contents(x: Concrete) -> object:
    """A key that is equal for arrays with the same type and the same bits."""
    if isinstance(x, Filled):
        return x.type, x.scalar.tobytes()
    return x.type, hashlib.sha256(x.value.tobytes()).digest()


def params_key(equation: Equation) -> object:
    params = equation.params
    if equation.primitive.control:
        params = with_subprograms(params, structure)
    return exact_key(tuple(params.items()))


class Structure:
    """A program without the identity of its variables. Hashing it again costs nothing."""

    __slots__ = ("_hash", "_parts")

    def __init__(self, *parts: object) -> None:
        self._parts = parts
        self._hash = hash(parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._parts == other._parts


@memoised
def structure(program: Program) -> Structure:
    """A key that is equal for two tracings of one function with the same constants."""
    variables = [*program.inputs, *(var for e in program.equations for var in e.outputs)]
    numbers = {id(var): number for number, var in enumerate(variables)}

    def keys(atoms: Iterable[Atom]) -> tuple[object, ...]:
        return tuple(contents(x) if isinstance(x, Concrete) else numbers[id(x)] for x in atoms)

    steps = ((e.primitive, params_key(e), keys(e.operands)) for e in program.equations)
    return Structure(*program.input_types, *steps, keys(program.outputs))


@memoised
def _sources(program: Program) -> Structure:
    """A key for what displays and reports say of each equation."""

    def details(source: Source | None) -> object:
        if source is None:
            return None
        mark = source.application if isinstance(source.application, UncheckedIndex) else None
        return source.file, source.line, source.scope, source.phase, source.operation, mark

    return Structure(
        *((details(e.source), *map(_sources, e.subprograms())) for e in program.equations)
    )


_programs: Cache[object, Program] = Cache(128)


def interned(program: Program) -> Program:
    """An earlier program of the same structure from the same lines, unless they are being watched.

    Un-jitted, a loop's body is traced on every call, as what it closes over may have changed. Its
    derivatives and its generated code stay with the program, so this saves making them again.
    """
    if active.trace.observed:
        return program
    key = structure(program), _sources(program), options_key()
    return _programs.get(key) or _programs.store(key, program)
