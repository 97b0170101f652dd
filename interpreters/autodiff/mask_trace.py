"""Following masks forwards through linear operations. A tracer holds a value, perhaps `Masked`.

It serves a JVP rule in forward mode, the linear function that `linearize` leaves, a backward rule
that a user wrote, and the transpose of a product.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias, cast

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.primitive import Primitive
from pullback.core.program import Program, memoised
from pullback.core.trace import Params, Trace, Tracer
from pullback.core.types import BOOL, ArrayType, Value, is_inexact
from pullback.interpreters.autodiff.cotangents import Masked
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.stage import stage_closed

# A `Masked` one is clean.
Entries: TypeAlias = Array | Masked


def value_of(entries: Entries) -> Array:
    return entries.value if isinstance(entries, Masked) else entries


def mask_of(x: Entries, linear: bool) -> Array:
    """Where an operand may differ from zero."""
    if isinstance(x, Masked):
        return x.mask
    return Filled(x.type.with_dtype(BOOL), linear or type(x) is not Filled or bool(x.scalar))


class Mark(NamedTuple):
    """What a program must know of a followed value: whether it has a mask, and is `steep`."""

    masked: bool
    steep: bool


# None stands for a value that is not followed.
Marks: TypeAlias = tuple[Mark | None, ...]


def joined(*marks: Mark | None) -> Mark | None:
    """The mark for a value that may be any of several, as where branches or steps meet."""
    found = [mark for mark in marks if mark]
    return Mark(*map(any, zip(*found))) if found else None


def marked_types(marks: Iterable[Mark | None], types: Iterable[ArrayType]) -> list[ArrayType]:
    """The types of packed values: each is followed by its mask, if it has one."""
    return [
        packed
        for mark, type in zip(marks, types)
        for packed in ([type, type.with_dtype(BOOL)] if mark and mark.masked else [type])
    ]


class MaskTracer(Tracer):
    """It is `steep` if it has passed a pole, such as that of `log`: see `elementwise/poles.py`."""

    __slots__ = ("entries", "steep")

    def __init__(self, trace: Trace, entries: Entries, steep: bool = False) -> None:
        self.owner = trace
        self.entries = entries
        self.steep = steep
        self.type = value_of(entries).type
        self.weak_type = False
        self._stand_in = None

    def _twin(self) -> Array:
        return MaskTracer(self.owner, self.entries, self.steep)

    def _peek(self, use: str) -> Value:
        return value_of(self.entries)._peek(use)

    def _export(self, use: str) -> Value:
        return value_of(self.entries)._export(use)


class MaskTrace(Trace):
    """A primitive that has no rule for masks gives results without one."""

    __slots__ = ()

    def entries(self, x: Array) -> Entries:
        return x.entries if type(x) is MaskTracer and x.owner is self else x

    def value(self, x: Array) -> Array:
        return value_of(self.entries(x))

    def mark(self, x: Array) -> Mark | None:
        if type(x) is MaskTracer and x.owner is self:
            return Mark(isinstance(x.entries, Masked), x.steep)
        return None

    def pack(self, arrays: Iterable[Array], marks: Iterable[Mark | None]) -> list[Array]:
        """Plain arrays for a program: each value, and then a mask if its mark asks for one."""
        packed = []
        for x, mark in zip(arrays, marks):
            packed.append(self.value(x))
            if mark and mark.masked:
                packed.append(mask_of(self.entries(x), self.mark(x) is not None))
        return packed

    def unpack(self, marks: Marks, packed: Iterable[Array]) -> list[Array]:
        remaining = iter(packed)

        def take(mark: Mark | None) -> Array:
            x = next(remaining)
            if mark is None:
                return x
            return MaskTracer(self, Masked(x, next(remaining), True) if mark.masked else x, mark[1])

        return list(map(take, marks))

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        followed = [x for x in operands if type(x) is MaskTracer and x.owner is self]
        if not followed:
            return primitive.bind(operands, params)
        masking = primitive.masking
        if masking and masking.follow:
            return masking.follow(self, *operands, **params)
        entries = list(map(self.entries, operands))
        results: Sequence[Entries]
        if masking and masking.forward:
            linear = [own is not x for own, x in zip(entries, operands)]
            results = [cast(Entries, masking.forward(primitive, entries, linear, params))]
        else:
            results = primitive.bind(list(map(value_of, entries)), params)
        steep = any(x.steep for x in followed)
        return [
            MaskTracer(self, y, steep) if is_inexact(value_of(y).dtype) else value_of(y)
            for y in results
        ]


def following(function: Callable[..., Iterable[object]], *arguments: object) -> list[object]:
    """Call a function of arrays on arguments that may be `Masked`, as its results may then be."""
    trace = MaskTrace("masks")
    followed = [MaskTracer(trace, x) if isinstance(x, Masked) else x for x in arguments]
    results = trace.run(lambda: list(function(*followed)))
    return [trace.entries(y) if isinstance(y, Array) else y for y in results]


@memoised
def masked_program(
    program: Program, marks: Marks, wanted: Marks | None = None
) -> tuple[Program, Marks]:
    """The program on packed values, and its outputs' marks, which include the `wanted` ones."""
    found: Marks = ()

    def run(*packed: Array) -> list[Array]:
        nonlocal found
        trace = MaskTrace("jvp")
        outputs = trace.run(evaluate, program, *trace.unpack(marks, packed))
        found = tuple(map(joined, map(trace.mark, outputs), wanted or [None] * len(outputs)))
        return trace.pack(outputs, found)

    return stage_closed(run, marked_types(marks, program.input_types)), found
