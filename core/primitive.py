"""`Primitive`: an operation, with the rule that each transformation needs for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TypeAlias, TypeVar

from pullback.core.array import Array
from pullback.core.trace import Params, active
from pullback.core.types import ArrayType, Value

if TYPE_CHECKING:
    import jax

    from pullback.core.program import Atom, Equation

T = TypeVar("T")

# A zero tangent is None until it reaches the user or the join of a loop or branch.
Tangent: TypeAlias = Array | None

AbstractRule: TypeAlias = Callable[..., ArrayType | list[ArrayType]]
NumpyRule: TypeAlias = Callable[..., Value | list[Value]]
XlaRule: TypeAlias = Callable[..., "jax.Array | list[jax.Array]"]
JvpRule: TypeAlias = Callable[..., tuple[Array, Tangent] | tuple[list[Array], list[Tangent]]]
TransposeRule: TypeAlias = Callable[..., Sequence[object]]
BatchRule: TypeAlias = Callable[..., Array | tuple[list[Array], Sequence[bool]]]
SparsityRule: TypeAlias = Callable[..., object]
Iterate: TypeAlias = Callable[..., list[Array]]
Follower: TypeAlias = Callable[..., list[Array]]
RewriteRule: TypeAlias = Callable[..., Array | list[Array] | None]


class Masking(NamedTuple):
    """How a mask crosses a linear primitive. `autodiff/masks.py` explains it, and has the kinds."""

    backward: Callable[..., Sequence[object]]
    scales: Callable[[Sequence[Atom]], int] = lambda operands: False
    forward: Callable[..., object] | None = None
    follow: Callable[..., list[Array]] | None = None
    mixes: bool = False


class Control(NamedTuple):
    """The further rules of a primitive that stands for other equations, such as a loop or a call.

    unfold(iterate, *operands) -> results, by Python's own control flow, so that a trace sees each
        primitive inside; `iterate(number, program, *inputs)` runs one iteration of a loop
    split(recorder, operands, unknown) -> results; binds the known part and records the rest
    """

    unfold: Callable[..., list[Array]]
    split: Callable[..., list[Array]] | None = None


class Hints(NamedTuple):
    """What the optimiser may use. Leaving a hint out costs speed, and changes no result.

    inline(*types) -> a Python expression in {0}, {1}, ... that equals `numpy`, or None
    rewrite(origin, *operands) -> the results by a way that XLA runs quicker, or None;
        `origin(x)` is the application that made an operand
    prune(equation, used) -> the equation without the work that only unused results need
    add_into(total, *other operands) -> for an update of the first operand: `total` plus the same
        update of zeros, without making that
    """

    inline: Callable[..., str | None] | None = None
    rewrite: RewriteRule | None = None
    prune: Callable[[Equation, list[bool]], Equation] | None = None
    add_into: Callable[..., Array] | None = None
    # XLA can compile it as part of a fused loop.
    fusible: bool = False
    # XLA writes its first result over its first operand, and touches only what the others cover.
    in_place: bool = False
    # It only stretches its operand, as NumPy does by itself before an elementwise operation.
    broadcasts: bool = False
    # It sums products of its two operands' entries.
    contracts: bool = False
    # It writes at the positions that its last operands give.
    scatters: bool = False


NO_HINTS, FUSIBLE = Hints(), Hints(fusible=True)

_LACKING = {
    "abstract": "abstract evaluation rule.",
    "numpy": "NumPy implementation rule.",
    "xla": "XLA lowering rule.",
    "jvp": "JVP rule.",
    "transpose": "transpose rule. Only a function that is linear in its inputs can be transposed.",
    "batch": "batching rule.",
}


def missing(*args: object, **params: object) -> NoReturn:
    """Stands for a rule that was left out. A primitive gives it the message."""
    raise NotImplementedError(args[0])


@dataclass(eq=False, repr=False)
class Primitive:
    """An operation on arrays of matching dtypes and shapes. It cannot change once it is made.

    Every rule also receives the parameters, as keywords. With `multiple`, a list stands wherever
    one result is shown, and `batch` also returns which results are batched.

    abstract(*types) -> type
    numpy(*values) -> value
    xla(*jax_arrays) -> jax_array
    jvp(primals, tangents) -> (primal, tangent)
    transpose(cotangent, *operands) -> a cotangent for each operand; linear ones are `Var`s
    batch(size, operands, batched) -> result; the batch is always the first axis
    """

    name: str
    _: KW_ONLY
    abstract: AbstractRule = missing
    numpy: NumpyRule = missing
    xla: XlaRule = missing
    jvp: JvpRule = missing
    transpose: TransposeRule = missing
    batch: BatchRule = missing

    # By default, a mask is applied before `transpose` runs.
    masking: Masking | None = None
    # sparsity(*reaches) -> reach: which inputs each entry of the result may depend on. By default,
    # an elementwise primitive joins its operands' entries, and any other is dense.
    sparsity: SparsityRule | None = None
    # execute(*arrays) -> results, for a primitive that chooses its own backend when un-jitted
    execute: Callable[..., list[Array]] | None = None
    control: Control | None = None
    # For one that is not smooth where what is built from it may be: `autodiff/jvp.py` explains it.
    follower: Follower | None = None
    # across(axis, operands, batched) -> (results, batched): a collective's meaning under the `vmap`
    # that has one of the named axes in its parameter `axes`
    across: Callable[..., tuple[list[Array], Sequence[bool]]] | None = None

    # Its rules give lists of results.
    multiple: bool = False
    # It must run even if no result is used.
    effect: bool = False
    # It may raise, as a user's code may, so it never runs ahead of time or on an idle lane.
    may_raise: bool = False
    # Each result entry depends on the same entry of each operand, and `numpy` can broadcast.
    elementwise: bool = False
    # Each result entry is a copy of an entry of the first operand.
    moves: bool = False
    # `numpy` may return memory that belongs to an operand.
    view: bool = False
    # Some result entries may be constants, whose tangents are zero whatever the operands' are.
    inserts_constants: bool = False
    # It may be infinite at a finite point, as `log` is at 0, or it marks such a function's tangent.
    pole: bool = False

    hints: Hints = NO_HINTS

    _frozen = False

    def __post_init__(self) -> None:
        for rule, lacking in _LACKING.items():
            if getattr(self, rule) is missing:
                setattr(self, rule, partial(missing, f"{self}: this primitive has no {lacking}"))
        self._frozen = True

    def __setattr__(self, name: str, value: object) -> None:
        if self._frozen:
            raise AttributeError(f"{self}: a primitive cannot change. Give it {name} when made.")
        super().__setattr__(name, value)

    def bind(self, operands: Sequence[Array], params: Params) -> list[Array]:
        """Apply this primitive under the current trace."""
        trace = active.trace
        if trace.parent is trace:
            return trace.process(self, operands, params)
        try:
            active.trace = trace.parent
            return trace.process(self, operands, params)
        finally:
            active.trace = trace

    def __call__(self, *operands: Array, **params: object) -> Array:
        """Apply a primitive that has one result."""
        return self.bind(operands, params)[0]

    def __repr__(self) -> str:
        return self.name


def as_list(result: T | list[T]) -> list[T]:
    """A rule's result as a list, whether the primitive has one result or several."""
    return result if isinstance(result, list) else [result]
