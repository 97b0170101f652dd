"""`Primitive`: an operation, and a slot for each rule that a transformation may need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TypeAlias, TypeVar

from pullback.core.array import Array
from pullback.core.trace import Params, active
from pullback.core.types import ArrayType, Value

if TYPE_CHECKING:
    import jax

    from pullback.core.cotangent import Cotangent, Masking
    from pullback.core.program import Equation
    from pullback.core.reach import Reach

T = TypeVar("T")

# A zero tangent is None until it reaches the user or the join of a loop or branch.
Tangent: TypeAlias = Array | None

AbstractRule: TypeAlias = Callable[..., ArrayType | list[ArrayType]]
NumpyRule: TypeAlias = Callable[..., Value | list[Value]]
XlaRule: TypeAlias = Callable[..., "jax.Array | list[jax.Array]"]
JvpRule: TypeAlias = Callable[..., tuple[Array, Tangent] | tuple[list[Array], list[Tangent]]]
TransposeRule: TypeAlias = Callable[..., Sequence["Cotangent"]]
BatchRule: TypeAlias = Callable[..., Array | tuple[list[Array], Sequence[bool]]]


class Origin(NamedTuple):
    """The application that made an array."""

    primitive: Primitive
    operands: Sequence[Array]
    params: Params


Origins: TypeAlias = Callable[[Array], Origin | None]


Iterate: TypeAlias = Callable[..., list[Array]]


class Sliding(NamedTuple):
    """`separate(**params)` gives what must stay fixed, and the integers that may vary.

    `apply(operands, integers, **params)` is the primitive with arrays for those integers.
    """

    separate: Callable[..., tuple[object, tuple[int, ...]]]
    apply: Callable[..., Array]


class Primitive:
    """An operation on arrays of matching dtypes and shapes, with its rules.

    Every rule also receives the parameters, as keywords. With `multiple`, a list stands wherever
    one result is shown, and `batch` also returns which results are batched.

    abstract(*types) -> type
    numpy(*values) -> value
    xla(*jax_arrays) -> jax_array
    jvp(primals, tangents) -> (primal, tangent)
    transpose(cotangent, *operands) -> a cotangent for each operand; linear ones are `LinearVar`s
    batch(size, operands, batched) -> result; the batch is always the first axis

    Optional, for speed or for primitives that hold programs:

    execute(*arrays) -> results, for a primitive that chooses its own backend when un-jitted
    inline(*types) -> a Python expression in {0}, {1}, ... that equals `numpy`, or None
    masking: how a masked cotangent crosses `transpose`; by default the mask is applied first
    split(recorder, operands, unknown) -> results; binds the known part and records the rest
    prune(equation, used) -> the equation without the work that only unused results need
    unfold(step, *operands) -> results, by Python's own control flow, so that a trace sees each
        primitive inside; `step(number, program, *inputs)` runs one iteration of a loop
    rewrite(origin, *operands) -> the results by a way that XLA runs quicker, or None;
        `origin(x)` is the `Origin` of an operand, if an equation made it
    """

    # Each result entry depends on the same entry of each operand, and `numpy` can broadcast.
    elementwise = False
    # It only stretches its operand, as NumPy does by itself before an elementwise operation.
    broadcasts = False
    # Some entries of its result may be constants, where its tangent is zero for certain.
    blanks = False
    # How a loop makes its parameters differ from step to step.
    sliding: Sliding | None = None
    # For an update of its first operand. add_into(total, *other operands) gives `total` plus the
    # same update of zeros, without making that.
    add_into: Callable[..., Array] | None = None
    # dependence(*operands) -> which inputs each entry of the result may depend on, where operands
    # and result are `Reach`es. It is asked only of what tangents pass through. By default, an
    # elementwise primitive joins its operands' entries, and any other is dense.
    dependence: Callable[..., Reach | list[Reach]] | None = None
    # Whether XLA can compile it as part of a loop that is one kernel.
    fusible = False
    # It sums products of its two operands' entries.
    contracts = False

    def __init__(
        self,
        name: str,
        *,
        abstract: AbstractRule | None = None,
        numpy: NumpyRule | None = None,
        xla: XlaRule | None = None,
        jvp: JvpRule | None = None,
        transpose: TransposeRule | None = None,
        batch: BatchRule | None = None,
        execute: Callable[..., list[Array]] | None = None,
        inline: Callable[..., str | None] | None = None,
        masking: Masking | None = None,
        split: Callable[..., list[Array]] | None = None,
        prune: Callable[[Equation, list[bool]], Equation] | None = None,
        unfold: Callable[..., list[Array]] | None = None,
        rewrite: Callable[..., Array | list[Array] | None] | None = None,
        multiple: bool = False,
        view: bool = False,
        effect: bool = False,
    ) -> None:
        self.name = name
        self.abstract: AbstractRule = abstract or self._missing("abstract evaluation")
        self.numpy: NumpyRule = numpy or self._missing("NumPy implementation")
        self.xla: XlaRule = xla or self._missing("XLA lowering")
        self.jvp: JvpRule = jvp or self._missing("JVP")
        self.transpose: TransposeRule = transpose or self._missing(
            "transpose", " Only a function that is linear in its inputs can be transposed."
        )
        self.batch: BatchRule = batch or self._missing("batching")
        self.execute = execute
        self.inline = inline
        self.masking = masking
        self.split = split
        self.prune = prune
        self.unfold = unfold
        self.rewrite = rewrite
        self.multiple = multiple
        # Whether `numpy` may return memory that belongs to an operand.
        self.view = view
        # Whether it must run even if no result is used.
        self.effect = effect

    def _missing(self, rule: str, advice: str = "") -> Callable[..., NoReturn]:
        def refuse(*args: object, **params: object) -> NoReturn:
            raise NotImplementedError(f"{self.name}: this primitive has no {rule} rule.{advice}")

        return refuse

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
