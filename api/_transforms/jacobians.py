"""Whole Jacobians and Hessians: a JVP or a VJP, batched over a basis."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from pullback._frontend.boundary import Function, check_callable, name_of, named_like, public
from pullback._transforms.autodiff import grad, jvp
from pullback._transforms.chunks import checked_chunk_size, map_in_chunks
from pullback._transforms.differentiable import Argnums, Differentiable, instantiated
from pullback._transforms.entry import transformed
from pullback._transforms.replicated import MeshLinearization
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.primitive import Tangent
from pullback.core.trace import active, under
from pullback.core.types import INDEX, is_inexact
from pullback.interpreters.autodiff.cotangents import Masked, trace_for_masks
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.autodiff.linearize import Linearization
from pullback.interpreters.autodiff.mask_trace import Entries
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.interpreters.passes.dead_code import WithoutEffects
from pullback.primitives.algebra import ALGEBRA
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.logic import equal, is_nan
from pullback.primitives.rules import Dense
from pullback.primitives.structural.layout import iota, move_axis, reshaped
from pullback.primitives.structural.slicing import along, sliced
from pullback.primitives.structural.sums import batch_all, stretched, summed


def _rows(arrays: Sequence[Array]) -> list[range]:
    """The basis vectors that belong to each array."""
    ends = accumulate(x.size for x in arrays)
    return [range(end - x.size, end) for x, end in zip(arrays, ends)]


def _is_entry(number: Array, x: Array, rows: range) -> Array:
    entries = iota(shape=(x.size,), axis=0, dtype=INDEX)
    ones = equal(
        stretched(number, entries.shape), add(entries, rows.start) if rows.start else entries
    )
    return reshaped(ones, x.shape)


def _basis_vector(number: Array, x: Array, rows: range, masked: bool) -> Entries:
    ones = cast(_is_entry(number, x, rows), x.dtype)
    if not masked:
        return ones
    return Masked(ones, under(trace_for_masks([number]), _is_entry, number, x, rows), clean=True)


def _has_nan(x: Array) -> bool:
    return is_inexact(x.dtype) and bool(summed(is_nan(x), tuple(range(x.ndim))))


def _over_basis(
    linear: Callable[[Sequence[Entries]], Sequence[Tangent]],
    arrays: Sequence[Array],
    name: str,
    chunk: int | None,
) -> list[list[Tangent]]:
    """`blocks[i][j]`: result j of a linear function, for each basis vector of array i in turn.

    A basis vector's zeros are masked, or one infinite slope would make its whole row or column NaN.
    Where values are at hand, that is paid for only if a first try without masks gives a NaN.
    """
    spans = _rows(arrays)
    total = sum(map(len, spans))
    if total == len(arrays) == 1:
        # A gradient needs no batch.
        ones = [Filled(arrays[0].type, 1)]
        return [[None if y is None else reshaped(y, (1, *y.shape)) for y in linear(ones)]]
    numbers = under(EVALUATOR, iota, shape=(total,), axis=0, dtype=INDEX)

    def mapped(masked: bool) -> tuple[Dense, list[Array]]:
        def product(number: Array) -> Sequence[Tangent]:
            return linear(
                [_basis_vector(number, x, rows, masked) for x, rows in zip(arrays, spans)]
            )

        dense = Dense(product, [numbers])
        return dense, batch_all(total, *map_in_chunks(name, dense, [numbers], total, chunk, False))

    at_hand = active.trace is EVALUATOR
    dense, results = mapped(masked=not at_hand)
    if at_hand and any(map(_has_nan, results)):
        dense, results = WithoutEffects(name).run(mapped, masked=True)
    return [dense.results([sliced(y, along(y.shape, 0, rows)) for y in results]) for rows in spans]


class _Jacobian(NamedTuple):
    """How to compute a Jacobian. Each mode returns the value, the Jacobian and then any aux."""

    name: str
    fun: Function
    argnums: Argnums
    has_aux: bool
    holomorphic: bool
    chunk: int | None

    @classmethod
    def of(
        cls,
        name: str,
        fun: Function,
        argnums: Argnums,
        has_aux: bool,
        holomorphic: bool,
        chunk_size: int | None,
    ) -> "_Jacobian":
        check_callable(fun, name)
        return cls(name, fun, argnums, has_aux, holomorphic, checked_chunk_size(chunk_size, name))

    @property
    def label(self) -> str:
        return f"{self.name} of {name_of(self.fun)}"

    def at(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Differentiable:
        return Differentiable.of_arguments(
            self.fun, self.argnums, args, kwargs, self.name, self.has_aux
        )

    def forward(self, function: Differentiable, linear: Linearization | None) -> tuple[object, ...]:
        outputs = linear.outputs if linear else []

        def push_forward(tangents: Sequence[Entries]) -> list[Tangent]:
            if linear:
                results = linear.push_forward(tangents)
            else:
                # The outputs do not depend on the tangents, so they are not batched.
                trace = JvpTrace(self.label)
                outputs[:], results = trace.differentiate(function, function.primals, tangents)
            return instantiated(function.main(results), outputs)

        columns = _over_basis(push_forward, function.primals, self.label, self.chunk)
        if self.holomorphic:
            function.require_outputs(outputs, holomorphic=True)

        def block(i: int, j: int) -> Tangent:
            x = columns[j][i]
            return None if x is None else move_axis(x, 0, x.ndim - 1)

        return self.assemble(function, outputs, block)

    def linearized(self, function: Differentiable) -> Linearization:
        linearization = MeshLinearization if active.axes else Linearization
        return linearization(ALGEBRA, function, function.primals, self.label)

    def reverse(self, function: Differentiable, linear: Linearization) -> tuple[object, ...]:
        function.require_outputs(linear.outputs, self.holomorphic)

        def pull_back(cotangents: Sequence[Entries]) -> list[Tangent]:
            return instantiated(linear.pull_back(cotangents), function.primals)

        rows = _over_basis(pull_back, linear.outputs[: len(function.weak)], self.label, self.chunk)
        return self.assemble(function, linear.outputs, lambda i, j: rows[i][j])

    def assemble(
        self,
        function: Differentiable,
        outputs: Sequence[Array],
        block: Callable[[int, int], Tangent],
    ) -> tuple[object, ...]:
        """The Jacobian is the result's tree, with a tree like the arguments at each leaf."""
        rows = []
        for i, y in enumerate(outputs[: len(function.weak)]):
            blocks = [(block(i, j), x) for j, x in enumerate(function.primals)]
            row = function.arguments.unflatten(
                None if b is None else reshaped(b, y.shape + x.shape)._with_weak_type(False)
                for b, x in blocks
            )
            assert isinstance(row, tuple)
            rows.append(row if isinstance(self.argnums, Sequence) else row[0])
        return function.result(outputs), function.structure.unflatten(rows), *function.aux(outputs)


@public
def jacfwd(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    chunk_size: int | None = None,
) -> Function:
    """The function that gives a Jacobian by forward mode, which suits few inputs.

    Its shape is the result's followed by the argument's. For pytrees, it has the result's
    structure with the argument's at each leaf. `chunk_size` is the most columns to compute at once,
    which bounds memory. The other options are those of `grad`.

    >>> pb.jacfwd(lambda x: x[0] * x)(pnp.array([2.0, 3.0])).tolist()
    [[4.0, 0.0], [3.0, 2.0]]
    """
    how = _Jacobian.of("jacfwd", fun, argnums, has_aux, holomorphic, chunk_size)

    def jacobian(*args: object, **kwargs: object) -> object:
        function = how.at(args, kwargs)
        function.require_inputs(holomorphic, allow_int=False, allow_complex=False)
        # With chunks, the function must still run only once.
        _, result, *aux = how.forward(function, how.linearized(function) if how.chunk else None)
        return (result, *aux) if aux else result

    return transformed(jacobian, like=fun)


@public
def jacrev(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    *,
    chunk_size: int | None = None,
) -> Function:
    """The function that gives a Jacobian by reverse mode, which suits few outputs.

    The result is the same as that of `jacfwd`. `chunk_size` is the most rows to compute at once.

    >>> pb.jacrev(lambda x: x[0] * x)(pnp.array([2.0, 3.0])).tolist()
    [[4.0, 0.0], [3.0, 2.0]]
    """
    how = _Jacobian.of("jacrev", fun, argnums, has_aux, holomorphic, chunk_size)

    def jacobian(*args: object, **kwargs: object) -> object:
        function = how.at(args, kwargs)
        function.require_inputs(holomorphic, allow_int)
        _, result, *aux = how.reverse(function, how.linearized(function))
        return (result, *aux) if aux else result

    return transformed(jacobian, like=fun)


jacobian = jacrev


@public
def value_and_jacobian(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    chunk_size: int | None = None,
) -> Callable[..., tuple[object, object]]:
    """Like `jacobian`, but the new function returns `(value, jacobian)` from one call of `fun`.

    It uses forward mode if there are fewer inputs than outputs. With `has_aux`, it returns
    `((value, aux), jacobian)`.

    >>> pb.value_and_jacobian(lambda x: x ** pnp.arange(3))(2.0)
    (Array([1., 2., 4.]), Array([0., 1., 4.]))
    """
    how = _Jacobian.of("value_and_jacobian", fun, argnums, has_aux, holomorphic, chunk_size)

    def both(*args: object, **kwargs: object) -> tuple[object, object]:
        function = how.at(args, kwargs)
        function.require_inputs(holomorphic, allow_int=False)
        linear = how.linearized(function)
        inputs, outputs = function.primals, linear.outputs[: len(function.weak)]
        complex_in, complex_out = (any(x.dtype.kind == "c" for x in xs) for xs in (inputs, outputs))
        # Only reverse mode takes complex inputs, and only forward mode complex outputs.
        if holomorphic or not (complex_in or complex_out):
            forward = sum(x.size for x in inputs) < sum(y.size for y in outputs)
        else:
            forward = not complex_in
        value, result, *aux = (how.forward if forward else how.reverse)(function, linear)
        return ((value, *aux) if aux else value), result

    return transformed(both, like=fun)


@public
def hessian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """The function that gives second derivatives, by forward mode over reverse mode.

    >>> pb.hessian(pnp.prod)(pnp.array([0.0, 7.0, 0.0])).tolist()
    [[0.0, 0.0, 7.0], [0.0, 0.0, 0.0], [7.0, 0.0, 0.0]]
    """
    check_callable(fun, "hessian")
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


@public
def hvp(fun: Function) -> Function:
    """The function `(x, v, *args)` that gives the Hessian of `fun(x, *args)` times `v`.

    It costs a few gradients, and never forms the Hessian. `v` is a tree like `x`.

    >>> pb.hvp(lambda x: pnp.sum(x**3))(pnp.array([1.0, 2.0]), pnp.ones(2))
    Array([ 6., 12.])
    """
    check_callable(fun, "hvp")
    gradient = grad(fun)

    def product(x: object, v: object, /, *args: object, **kwargs: object) -> object:
        return jvp(lambda x: gradient(x, *args, **kwargs), (x,), (v,))[1]

    return named_like(fun, public(product))
