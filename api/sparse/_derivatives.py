"""Sparse Jacobians and Hessians: detect the pattern, colour it, and compile one batched product."""

from __future__ import annotations

import copy
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from pullback._frontend.boundary import Function, check_callable, public
from pullback._transforms.entry import transformed
from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.concrete import HostArray
from pullback.core.flags import cut
from pullback.core.program import Program
from pullback.core.trace import concrete
from pullback.core.types import INDEX, kind
from pullback.interpreters.autodiff.cotangents import Masked
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.backends.numpy_code import run_numpy
from pullback.interpreters.batch import BatchTrace
from pullback.interpreters.eager.tape import EagerLinearization
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import without_effects
from pullback.interpreters.passes.rewire import hoist, lift_constants
from pullback.interpreters.passes.simplify import simplify
from pullback.interpreters.stage import stage_closed
from pullback.primitives.algebra import ALGEBRA
from pullback.primitives.compilation.pipeline import compile_xla
from pullback.primitives.elementwise.casts import cast, stop_gradient
from pullback.primitives.elementwise.logic import equal
from pullback.primitives.indexing.gather import gather
from pullback.primitives.rules import instantiate
from pullback.primitives.structural.layout import iota, reshaped
from pullback.primitives.structural.sums import batch_all, stretched
from pullback.sparse._colouring import Colouring, colour
from pullback.sparse._pattern import Call, Pattern, detect, primitives_in

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from pullback.interpreters.analysis.reach import Table

    Matrix: TypeAlias = csr_array[np.float64, tuple[int, int]]


def _entries_program(program: Program, colouring: Colouring, masked: bool) -> Program:
    """From the same inputs to the entries of the pattern."""

    def entries(x: Array, *arrays: Array) -> list[Array]:
        def function(x: Array) -> list[Array]:
            return evaluate(program, x, *arrays)

        def product(number: Array) -> list[Array]:
            colours = HostArray(colouring.colours)
            seed = equal(colours, stretched(number, colours.shape))

            def basis(like: Array) -> Array | Masked:
                ones = cast(seed, like.dtype)
                return Masked(ones, seed, clean=True) if masked else ones

            if colouring.forward:
                (y,), (t,) = JvpTrace("jvp").differentiate(function, [x], [basis(x)])
                return [instantiate(t, y)]
            linear = EagerLinearization(ALGEBRA, function, [x], "vjp")
            (cotangent,) = linear.pull_back([basis(linear.outputs[0])])
            return [instantiate(cotangent, x)]

        count = colouring.products
        numbers = iota(shape=(count,), axis=0, dtype=INDEX)
        (products,) = batch_all(count, *BatchTrace("vmap", count).map(product, [numbers], [True]))
        return [gather(reshaped(products, (products.size,)), HostArray(colouring.positions))]

    return _with_constants_done(simplify(stage_closed(entries, program.input_types)))


def _compact(x: Array) -> Array:
    """A constant that takes less memory until it is used, if it holds small whole numbers."""
    value = concrete(x).value
    for dtype in (np.int8, np.int32) if kind(x.dtype) in "if" else ():
        if np.array_equal(narrow := value.astype(dtype), value):
            return cast(HostArray(narrow), x.dtype)
    return x


def _with_constants_done(program: Program) -> Program:
    """The seeds are constants, and so is whatever the linear part of a function makes of them."""
    lifted, constants = lift_constants(program)
    own, fixed = cut(lifted.inputs, len(program.inputs))
    before, rest = hoist(Program(fixed + own, lifted.equations, lifted.outputs), len(fixed))
    values = run_numpy(before, constants)
    return stage_closed(
        lambda *xs: evaluate(rest, *map(_compact, values), *xs), program.input_types
    )


class _Plan(NamedTuple):
    program: Program
    pattern: Pattern
    entries: Program
    # The same with the seeds' zeros masked, so that an infinite entry does not spread as NaN.
    masked_entries: Callable[[], Program]


def _is_same(a: Table, b: Table) -> bool:
    return np.array_equal(a.indptr, b.indptr) and np.array_equal(a.indices, b.indices)


@contextmanager
def _explaining_size(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise MemoryError(
            f"{name}: too dense, as {error}. Use jvp, vjp or hvp for products with this derivative."
        ) from None


def _planned(program: Program, call: Call, is_hessian: bool, earlier: _Plan | None) -> _Plan:
    pattern = detect(program, call.arrays)
    matrix = pattern.matrix
    if earlier and _is_same(matrix, earlier.pattern.matrix):
        return earlier._replace(pattern=pattern)
    # The derivative of a gradient need not be symmetric if part of it was stopped.
    symmetric = (
        is_hessian
        and stop_gradient not in primitives_in(program)
        and _is_same(matrix, matrix.T.tocsr())
    )
    is_real = program.outputs[0].dtype.kind != "c"
    colouring = colour(matrix, symmetric, is_real)
    masked = cache(partial(_entries_program, without_effects(program), colouring, masked=True))
    return _Plan(program, pattern, _entries_program(program, colouring, masked=False), masked)


def _derivative(fun: Function, name: str, is_hessian: bool, jit: bool) -> Callable[..., Matrix]:
    check_callable(fun, name)
    memory: Cache[object, _Plan] = Cache(32)

    def derivative(x: object, /, *args: object, **kwargs: object) -> Matrix:
        call = Call.of(x, args, kwargs, name)
        plan = memory.get(call.key)
        if plan is None or not plan.pattern.holds_for(call.arrays):
            program = plan.program if plan else call.program(fun, name, is_hessian)
            with _explaining_size(name):
                plan = memory.store(call.key, _planned(program, call, is_hessian, plan))
        operands = list(map(concrete, [call.vector, *call.arrays]))

        def run(program: Program) -> Array:
            return (compile_xla(program)(operands) if jit else run_numpy(program, operands))[0]

        entries = run(plan.entries)
        matrix = plan.pattern.matrix
        # SciPy changes matrices in place, so the result shares nothing. XLA runs meanwhile.
        result = typing.cast("Matrix", copy.copy(matrix))
        result.indices, result.indptr = matrix.indices.copy(), matrix.indptr.copy()
        result.data = np.array(entries)
        if np.isnan(result.data).any():
            result.data = np.array(run(plan.masked_entries()))
        return result

    return transformed(derivative, like=fun)


@public
def jacobian(fun: Function, *, jit: bool = True) -> Callable[..., Matrix]:
    """The function that gives the Jacobian of `fun(x, *args)` in `x`, as a SciPy `csr_array`.

    Rows and columns are in the order of `tree.ravel`. `fun` is traced as by `jit`, once for each
    signature; `jit=False` runs the traced program on NumPy.

    >>> pb.sparse.jacobian(lambda x: x[1:] * x[:-1])(pnp.array([1.0, 2.0, 3.0])).toarray()
    array([[2., 1., 0.],
           [0., 3., 2.]])
    """
    return _derivative(fun, "sparse.jacobian", False, jit)


@public
def hessian(fun: Function, *, jit: bool = True) -> Callable[..., Matrix]:
    """The function that gives the Hessian of a scalar `fun(x, *args)`, like `jacobian`.

    >>> pb.sparse.hessian(lambda x: pnp.sum(x[0] * x))(pnp.ones(1000)).nnz
    1999
    """
    return _derivative(fun, "sparse.hessian", True, jit)


def _sparsity(fun: Function, call: Call, name: str, is_hessian: bool) -> Table:
    check_callable(fun, name)
    program = call.program(fun, name, is_hessian)
    with _explaining_size(name):
        return detect(program, call.arrays).matrix


@transformed
def jacobian_sparsity(fun: Function, x: object, /, *args: object, **kwargs: object) -> Table:
    """A boolean `csr_array` of the Jacobian's entries that may be nonzero at any such `x`.

    >>> pb.sparse.jacobian_sparsity(pnp.cumsum, pnp.zeros(2)).toarray()
    array([[ True, False],
           [ True,  True]])
    """
    name = "sparse.jacobian_sparsity"
    return _sparsity(fun, Call.of(x, args, kwargs, name), name, False)


@transformed
def hessian_sparsity(fun: Function, x: object, /, *args: object, **kwargs: object) -> Table:
    """The same for the Hessian of a scalar function.

    >>> pb.sparse.hessian_sparsity(lambda x: x[0] * x[1] + x[1], pnp.zeros(2)).toarray()
    array([[False,  True],
           [ True, False]])
    """
    name = "sparse.hessian_sparsity"
    return _sparsity(fun, Call.of(x, args, kwargs, name), name, True)
