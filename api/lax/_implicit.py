"""Solvers whose derivatives come from the equation that they solve, not from their iterations."""

from collections.abc import Callable, Sequence
from functools import partial

from pullback._frontend.boundary import Function, check_callable, name_of, public
from pullback._frontend.trees import FlatTree, flatten_arrays
from pullback._transforms.entry import transformed
from pullback._transforms.staging import Traced
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import cut
from pullback.core.primitive import Tangent
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.autodiff.linearize import Linearization
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import without_effects
from pullback.lax._carry import stage_body
from pullback.lax._staging import closed, common_type, stage_call, stand_ins, with_dtypes
from pullback.primitives.algebra import ALGEBRA
from pullback.primitives.control.custom import Rule, custom_jvp
from pullback.primitives.control.linear_solve import linear_solve, transposed_matvec
from pullback.primitives.elementwise.arithmetic import neg
from pullback.primitives.rules import instantiate
from pullback.tree import leaves

__all__ = ["custom_linear_solve", "custom_root"]


def _like(traced: Traced, x: FlatTree, what: str, has_aux: bool = False) -> Traced:
    """A function whose result, or the first of a pair, must have the types of `x`."""
    parts = traced.structure.children() if has_aux else [traced.structure]
    if has_aux and len(parts) != 2:
        raise TypeError(f"{what} must return a pair (solution, aux), since has_aux is set.")
    if parts[0] != x.structure:
        raise tree.mismatch(x.structure, parts[0], f"{what} must return the unknown's structure")
    for position, (expected, found) in enumerate(zip(x.arrays, stand_ins(traced))):
        if common_type([expected._with_weak_type(False), found]) is None:
            raise ShapeError(
                f"{what} must return {expected.type} for x{tree.leaf_path(x.structure, position)}, "
                f"but returned {found.type}."
            )
    return with_dtypes(traced, [array.dtype for array in x.arrays])


def on_trees(function: Callable[..., Sequence[Array]], x: FlatTree, name: str) -> Function:
    def call(value: object) -> object:
        return x.holding(function(*FlatTree.of(value, f"{name}: the argument").arrays))

    return call


def _strong(value: object, what: str) -> FlatTree:
    arrays, structure = flatten_arrays(value, what)
    if not arrays:
        raise ValueError(f"{what} holds no arrays, so there is nothing to solve for.")
    return FlatTree([x._with_weak_type(False) for x in arrays], structure)


@public
@transformed
def custom_linear_solve(
    matvec: Function,
    b: object,
    solve: Function,
    transpose_solve: Function | None = None,
    symmetric: bool = False,
    has_aux: bool = False,
) -> object:
    """The `x` for which `matvec(x) == b`, found by `solve(matvec, b)`.

    Its derivatives, in `b` and in whatever `matvec` closes over, are further solves.

    Args:
        transpose_solve: like `solve`, but given the transposed function. Reverse mode needs it,
            unless the matrix is `symmetric`.
        has_aux: the solvers return `(x, aux)`, and so does this.

    >>> def divide(matvec, b):
    ...     return b / matvec(1.0)
    >>> def root(a):
    ...     return pb.lax.custom_linear_solve(lambda x: a * x, 6.0, divide, symmetric=True)
    >>> pb.value_and_grad(root)(2.0)
    (Array(3.), Array(-1.5))
    """
    name = "custom_linear_solve"
    rhs = _strong(b, f"{name}: b")
    product = _like(stage_call(matvec, [rhs.value], name), rhs, f"{name}: matvec")

    def solver(function: Function, transposed: bool) -> Traced:
        check_callable(function, name)
        program = transposed_matvec(product.program) if transposed else product.program
        apply = on_trees(partial(evaluate, program, *product.captured), rhs, name)
        traced = stage_call(partial(function, apply), [rhs.value], name)
        return _like(traced, rhs, f"{name}: {name_of(function)}", has_aux)

    solvers = [solver(solve, transposed=False)]
    if transpose_solve is not None or symmetric:
        solvers.append(solver(transpose_solve, not symmetric) if transpose_solve else solvers[0])
    programs, consts = closed(product, *solvers)
    params = dict(zip(["matvec", "solve", "transpose_solve"], [*programs, None]))
    return solvers[0].result(linear_solve.bind([*consts, *rhs.arrays], params))


@public
@transformed
def custom_root(
    f: Function,
    initial_guess: object,
    solve: Function,
    tangent_solve: Function,
    has_aux: bool = False,
) -> object:
    """An `x` for which `f(x)` is zero, found by `solve(f, initial_guess)`.

    Its derivatives, in whatever `f` closes over, follow from the implicit function theorem.

    Args:
        tangent_solve: `tangent_solve(g, y)` returns the `x` for which the linear `g(x)` is `y`.
        has_aux: `solve` returns `(x, aux)`, and so does this.

    >>> def square_root(a):
    ...     def newton(f, x):
    ...         return pb.lax.fori_loop(0, 20, lambda _, x: x - f(x) / (2 * x), x)
    ...     return pb.lax.custom_root(lambda x: x * x - a, 1.0, newton, lambda g, y: y / g(1.0))
    >>> pb.value_and_grad(square_root)(4.0)
    (Array(2.), Array(0.25))
    """
    name = "custom_root"
    for function in (solve, tangent_solve):
        check_callable(function, name)
    residual, guess = stage_body(
        lambda x: stage_call(f, [x], name), lambda traced: traced.structure, initial_guess, name
    )
    guess = _strong(guess.value, f"{name}: initial_guess")
    apply = partial(evaluate, residual.program, *residual.captured)

    def correct(x: object, y: object) -> object:
        point = leaves(x)
        quiet = partial(evaluate, without_effects(residual.program), *residual.captured)
        linear = Linearization(ALGEBRA, quiet, FlatTree.of(point, name).arrays, name)

        def jacobian(*tangents: Array) -> list[Array]:
            return list(map(instantiate, linear.push_forward(tangents), linear.outputs))

        return tangent_solve(on_trees(jacobian, guess, name), y)

    solver = stage_call(partial(solve, on_trees(apply, guess, name)), [guess.value], name)
    solver = _like(solver, guess, f"{name}: solve", has_aux)
    correction = _like(
        stage_call(correct, [guess.value] * 2, name), guess, f"{name}: tangent_solve"
    )
    (equation, search, step), consts = closed(residual, solver, correction)
    fixed, count = len(consts), len(guess.arrays)

    def rule(*arguments: Tangent) -> list[Tangent]:
        given, tangents = cut(arguments, fixed + count)
        primals = [x for x in given if x is not None]
        x, aux = cut(custom_jvp.bind(primals, params), count)
        _, drifts = JvpTrace(name).differentiate(
            lambda *values: evaluate(without_effects(equation), *values, *x),
            primals[:fixed],
            tangents[:fixed],
        )
        if any(drift is not None for drift in drifts):
            drifts = [*map(neg, evaluate(step, *primals[:fixed], *x, *map(instantiate, drifts, x)))]
        return [*x, *aux, *drifts, *[None] * len(aux)]

    params = {"function": search, "rule": Rule("implicit function theorem", rule)}
    return solver.result(custom_jvp.bind([*consts, *guess.arrays], params))
