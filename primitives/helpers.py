"""The two shapes that most primitives have: elementwise, and linear."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

from pullback.core.algebra import algebra
from pullback.core.array import Array
from pullback.core.concrete import Filled, zeros
from pullback.core.cotangent import Masking
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags, present, spread
from pullback.core.primitive import (
    AbstractRule,
    BatchRule,
    JvpRule,
    NumpyRule,
    Primitive,
    Tangent,
    TransposeRule,
    XlaRule,
)
from pullback.core.program import Atom, Var
from pullback.core.trace import under
from pullback.core.types import ArrayType, DType, Scalar, is_inexact, kind
from pullback.interpreters.batch import batch_all
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.jvp import JvpTrace
from pullback.primitives.dependence import placing

Primals: TypeAlias = Sequence[Array]
Tangents: TypeAlias = Sequence[Tangent]
# partial(tangent, *operands, result): one operand's share of the result's tangent
Partial: TypeAlias = Callable[..., Tangent] | None

NUMBERS = "uifc"
REALS = "buif"
INEXACT = "fc"


def same_type(name: str, types: Sequence[ArrayType]) -> ArrayType:
    first = types[0]
    for other in types:
        if other != first:
            raise ShapeError(f"{name}: operands must have one type, but got {first} and {other}.")
    return first


def instantiate(tangent: Tangent, like: Array) -> Array:
    return zeros(like.type) if tangent is None else tangent


def total(terms: Sequence[Tangent]) -> Tangent:
    nonzero = [term for term in terms if term is not None]
    return reduce(algebra.add, nonzero) if nonzero else None


def known(name: str, operand: Atom) -> Array:
    """An operand that a transpose rule needs the value of."""
    if isinstance(operand, Var):
        raise TypeError(f"{name}: cannot be transposed, as this use is not linear in the input.")
    return operand


class Dense:
    """A function with None among its arguments and results, as a function of arrays alone."""

    def __init__(self, function: Callable[..., Tangents], arguments: Tangents) -> None:
        self.function = function
        self.given, self.arrays = present(arguments)

    def __call__(self, *arrays: Array) -> list[Array]:
        self.returned, results = present(self.function(*spread(self.given, arrays)))
        return results

    def results(self, arrays: Primals) -> list[Tangent]:
        return spread(self.returned, arrays)


def jvp_through(function: Callable[..., list[Array]]) -> JvpRule:
    """The JVP rule of a primitive that `function` computes from others."""

    def jvp(
        primals: Primals, tangents: Tangents, **params: object
    ) -> tuple[list[Array], list[Tangent]]:
        return JvpTrace("jvp").differentiate(partial(function, **params), primals, tangents)

    return jvp


def split_through(function: Callable[..., list[Array]]) -> Callable[..., list[Array]]:
    """Likewise its split rule."""
    return lambda recorder, operands, unknown, **params: under(
        recorder, function, *operands, **params
    )


def inlined(name: str) -> Callable[..., list[Array]]:
    """The rewrite or unfold rule of a primitive that computes the program of that name."""
    return lambda _, /, *operands, **params: evaluate(params[name], *operands)


def product_rule(primitive: Callable[[], Primitive]) -> JvpRule:
    """The JVP rule of a primitive that is linear in each of its two operands."""

    def jvp(primals: Primals, tangents: Tangents, **params: object) -> tuple[Array, Tangent]:
        (x, y), apply = primals, partial(primitive(), **params)
        pairs = [(tangents[0], y), (x, tangents[1])]
        terms = [apply(a, b) for a, b in pairs if a is not None and b is not None]
        return apply(x, y), total(terms)

    return jvp


def without_derivative(primitive: Callable[[], Primitive]) -> JvpRule:
    """The JVP rule of a primitive whose result is an integer, or constant almost everywhere."""
    return lambda primals, tangents, **params: (primitive()(*primals, **params), None)


class Elementwise(Primitive):
    """A primitive that works entry by entry, on operands of one type.

    `partials` holds a rule for each operand, or is empty if there is no derivative. `kinds` are the
    dtypes it takes, `dtype` gives the result's from the operands', and `operator` is its Python
    spelling, which is much quicker than a ufunc on scalars.
    """

    elementwise = fusible = True

    def __init__(
        self,
        name: str,
        *,
        numpy: NumpyRule,
        xla: XlaRule,
        partials: Sequence[Partial] = (),
        transpose: TransposeRule | None = None,
        masking: Masking | None = None,
        kinds: str = "b" + NUMBERS,
        dtype: Callable[..., DType] | None = None,
        operator: str | None = None,
        view: bool = False,
    ) -> None:
        super().__init__(
            name,
            abstract=self._abstract,
            numpy=numpy,
            xla=xla,
            jvp=self._jvp,
            transpose=transpose,
            batch=self._batch,
            inline=self._inline,
            masking=masking,
            view=view,
        )
        self.partials = partials
        self.kinds = kinds
        self.dtype = dtype
        self.operator = operator

    def __call__(self, *operands: Array | Scalar, **params: object) -> Array:
        """Apply the primitive. A Python number takes the type of the other operand."""
        like = operands[0] if isinstance(operands[0], Array) else operands[1]
        assert isinstance(like, Array)
        arrays = [x if isinstance(x, Array) else Filled(like.type, x) for x in operands]
        return self.bind(arrays, params)[0]

    def _abstract(self, *types: ArrayType, **params: object) -> ArrayType:
        result = same_type(self.name, types)
        if kind(result.dtype) not in self.kinds:
            raise TypeError(f"{self.name}: does not take {result.dtype.name} operands.")
        return result.with_dtype(self.dtype(result.dtype, **params)) if self.dtype else result

    def _jvp(self, primals: Primals, tangents: Tangents, **params: object) -> tuple[Array, Tangent]:
        result = self.bind(primals, params)[0]
        tangent = None
        for share, t in zip(self.partials, tangents):
            if t is not None and share is not None:
                term = share(t, *primals, result, **params)
                if term is not None:
                    tangent = term if tangent is None else algebra.add(tangent, term)
        return result, tangent

    def _batch(self, size: int, operands: Primals, batched: Flags, **params: object) -> Array:
        return self.bind(batch_all(size, operands, batched), params)[0]

    def _inline(self, *types: ArrayType, **params: object) -> str | None:
        # Operators on integer scalars warn of overflow, where the ufuncs wrap.
        return self.operator if is_inexact(types[0].dtype) else None


class Linear(Primitive):
    """A primitive that is linear in its first `count` operands together (by default, in all).

    It is its own JVP. Any further operands are integers, such as indices. One that only `moves`
    entries about keeps a `Filled` array filled.
    """

    fusible = True

    def __init__(
        self,
        name: str,
        *,
        abstract: AbstractRule,
        numpy: NumpyRule,
        xla: XlaRule,
        transpose: TransposeRule,
        batch: BatchRule,
        masking: Masking | None,
        inline: Callable[..., str | None] | None = None,
        rewrite: Callable[..., Array | None] | None = None,
        count: int | None = None,
        moves: bool = False,
    ) -> None:
        super().__init__(
            name,
            abstract=abstract,
            numpy=numpy,
            xla=xla,
            jvp=self._jvp,
            transpose=transpose,
            batch=batch,
            inline=inline,
            masking=masking,
            rewrite=rewrite,
            view=moves,
        )
        self.count = count
        self.moves = moves
        if moves:
            self.dependence = placing(numpy)

    def __call__(self, *operands: Array, **params: object) -> Array:
        first = operands[0]
        if self.moves and type(first) is Filled:
            result = self.abstract(*[x.type for x in operands], **params)
            assert isinstance(result, ArrayType)
            return Filled(result, first.scalar)
        return self.bind(operands, params)[0]

    def _jvp(self, primals: Primals, tangents: Tangents, **params: object) -> tuple[Array, Tangent]:
        linear = list(map(instantiate, tangents[: self.count], primals))
        return self(*primals, **params), self(*linear, *primals[len(linear) :], **params)
