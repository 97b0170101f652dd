"""Whole Jacobians and Hessians: a JVP or a VJP, batched over a basis."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from pullback._boundary import Function, check_callable, name_of, named_like, public, transformed
from pullback._differentiable import Argnums, Differentiable, instantiated
from pullback.core.array import Array
from pullback.core.flags import present, spread
from pullback.core.primitive import Tangent
from pullback.core.types import INDEX
from pullback.interpreters.batch import BatchTrace, batch_all
from pullback.interpreters.jvp import JvpTrace
from pullback.interpreters.linearize import Linearization
from pullback.primitives.arithmetic import add
from pullback.primitives.casts import cast
from pullback.primitives.layout import iota, move_axis, reshaped
from pullback.primitives.logic import equal
from pullback.primitives.slicing import along, sliced


def _rows(arrays: Sequence[Array]) -> list[range]:
    """The basis vectors that belong to each array."""
    ends = accumulate(x.size for x in arrays)
    return [range(end - x.size, end) for x, end in zip(arrays, ends)]


def _basis(x: Array, rows: range, total: int) -> Array:
    vectors, entries = (iota(shape=(total, x.size), axis=axis, dtype=INDEX) for axis in (0, 1))
    ones = equal(vectors, add(entries, rows.start) if rows.start else entries)
    return reshaped(cast(ones, x.dtype), (total, *x.shape))


def _over_basis(
    linear: Callable[[Sequence[Array]], Sequence[Tangent]], arrays: Sequence[Array], name: str
) -> list[list[Tangent]]:
    """`blocks[i][j]`: result j of a linear function, for each basis vector of array i in turn."""
    total = sum(x.size for x in arrays)
    nonzero: Sequence[bool] = ()

    def dense(*vectors: Array) -> list[Array]:
        nonlocal nonzero
        nonzero, results = present(linear(vectors))
        return results

    basis = [_basis(x, rows, total) for x, rows in zip(arrays, _rows(arrays))]
    results = batch_all(total, *BatchTrace(name, total).map(dense, basis, [True] * len(basis)))
    return [
        spread(nonzero, [sliced(y, along(y.shape, 0, rows)) for y in results])
        for rows in _rows(arrays)
    ]


def _assemble(
    function: Differentiable,
    outputs: Sequence[Array],
    block: Callable[[int, int], Tangent],
    argnums: Argnums,
) -> object:
    """The result's tree, with a tree like the arguments at each leaf."""
    rows = []
    for i, y in enumerate(outputs[: len(function.weak)]):
        blocks = [(block(i, j), x) for j, x in enumerate(function.primals)]
        row = function.arguments.unflatten(
            None if b is None else reshaped(b, y.shape + x.shape)._with_weak_type(False)
            for b, x in blocks
        )
        assert isinstance(row, tuple)
        rows.append(row if isinstance(argnums, Sequence) else row[0])
    jacobian = function.structure.unflatten(rows)
    aux = function.aux(outputs)
    return (jacobian, *aux) if aux else jacobian


@public
def jacfwd(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """The function that gives a Jacobian by forward mode, which suits few inputs.

    Its shape is the result's followed by the argument's. For pytrees, it has the result's
    structure with the argument's at each leaf. The options are those of `grad`.

    >>> pb.jacfwd(lambda x: x[0] * x)(pnp.array([2.0, 3.0])).tolist()
    [[4.0, 0.0], [3.0, 2.0]]
    """
    check_callable(fun, "jacfwd")
    name = f"jacfwd of {name_of(fun)}"

    def jacobian(*args: object, **kwargs: object) -> object:
        function = Differentiable.of_arguments(fun, argnums, args, kwargs, "jacfwd", has_aux)
        function.require_inputs(holomorphic, allow_int=False, allow_complex=False)
        outputs: list[Array] = []

        def push_forward(tangents: Sequence[Array]) -> list[Tangent]:
            # The outputs do not depend on the tangents, so they are not batched.
            outputs[:], results = JvpTrace(name).differentiate(function, function.primals, tangents)
            return instantiated(function.main(results), outputs)

        columns = _over_basis(push_forward, function.primals, name)
        if holomorphic:
            function.require_outputs(outputs, holomorphic)

        def block(i: int, j: int) -> Tangent:
            x = columns[j][i]
            return None if x is None else move_axis(x, 0, x.ndim - 1)

        return _assemble(function, outputs, block, argnums)

    return named_like(fun, transformed(jacobian))


@public
def jacrev(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """The function that gives a Jacobian by reverse mode, which suits few outputs.

    The result is the same as that of `jacfwd`.

    >>> pb.jacrev(lambda x: x[0] * x)(pnp.array([2.0, 3.0])).tolist()
    [[4.0, 0.0], [3.0, 2.0]]
    """
    check_callable(fun, "jacrev")
    name = f"jacrev of {name_of(fun)}"

    def jacobian(*args: object, **kwargs: object) -> object:
        function = Differentiable.of_arguments(fun, argnums, args, kwargs, "jacrev", has_aux)
        function.require_inputs(holomorphic, allow_int)
        linear = Linearization(function, function.primals, name, eager=False)
        function.require_outputs(linear.outputs, holomorphic)

        def pull_back(cotangents: Sequence[Array]) -> list[Tangent]:
            return instantiated(linear.pull_back(cotangents), function.primals)

        rows = _over_basis(pull_back, linear.outputs[: len(function.weak)], name)
        return _assemble(function, linear.outputs, lambda i, j: rows[i][j], argnums)

    return named_like(fun, transformed(jacobian))


jacobian = jacrev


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
