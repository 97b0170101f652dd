"""Minimising a scalar function with SciPy."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TypeGuard

import numpy as np
import scipy.optimize
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, OptimizeResult

from pullback import sparse as sparse_derivatives
from pullback._autodiff import value_and_grad
from pullback._boundary import Function, name_of, transformed
from pullback._jacobians import hessian, hvp
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.types import Shape, Value
from pullback.optimize._problem import Problem

_WITHOUT_GRADIENT = ("nelder-mead", "powell", "cobyla", "cobyqa")
_WITH_PRODUCTS = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")
_WITH_MATRIX = ("dogleg", "trust-exact")
_WITH_SPARSE_MATRIX = ("newton-cg", "trust-constr")


def _is_pair(item: object) -> TypeGuard[Sequence[object]]:
    return isinstance(item, tuple | list | np.ndarray) and len(item) == 2


def _bounds(problem: Problem, bounds: object) -> Bounds | None:
    if bounds is None:
        return None
    if isinstance(bounds, Bounds):
        flat = copy.copy(bounds)
        flat.lb, flat.ub = (problem.entrywise(side, "bounds") for side in (bounds.lb, bounds.ub))
        flat.keep_feasible = np.ravel(bounds.keep_feasible)
        return flat
    layout = problem.layout
    shapes: list[Shape]
    if (
        isinstance(bounds, tuple | list | np.ndarray)
        and len(bounds) == layout.size
        and all(
            _is_pair(pair) and not any(np.asarray(side).ndim for side in pair) for pair in bounds
        )
    ):
        pairs, shapes = list(bounds), [()] * layout.size
    else:
        pairs = tree.match(layout.structure, bounds, "minimize: bounds must be like x0")
        shapes = [type.shape for type in layout.types]
    pairs = [(None, None) if pair is None else pair for pair in pairs]
    if not all(map(_is_pair, pairs)):
        raise ValueError(
            f"minimize: bounds must be {layout.size} pairs (low, high), or a tree like x0 with a "
            "pair for each array, or a scipy.optimize.Bounds."
        )
    low, high = (
        np.concatenate(
            [
                np.broadcast_to(np.asarray(end if x is None else x, float), s)
                for x, s in zip(side, shapes)
            ],
            None,
        )
        for side, end in zip(zip(*pairs), (-np.inf, np.inf))
    )
    return Bounds(low, high)


def _constraint(problem: Problem, given: object, method: str) -> object:
    """Its function takes a tree, and gets exact derivatives."""
    if isinstance(given, LinearConstraint):
        return given
    if isinstance(given, NonlinearConstraint):
        flat, has_own = problem.flat(given.fun), callable(given.jac)
    elif isinstance(given, dict) and {"type", "fun"} <= set(given):
        flat, has_own = problem.flat(given["fun"], tuple(given.get("args", ()))), "jac" in given
    else:
        raise TypeError(
            "minimize: a constraint is a dict with a type and a fun, or one of SciPy's classes."
        )
    if has_own:
        raise TypeError("minimize: a constraint's jac is worked out for you. Leave it out.")
    values, jacobian = problem.on_numpy(flat), problem.jacobian(flat)
    if isinstance(given, dict):
        if method != "trust-constr":
            return {"type": given["type"], "fun": values} | (
                {} if method in _WITHOUT_GRADIENT else {"jac": jacobian}
            )
        given = NonlinearConstraint(values, 0, {"eq": 0, "ineq": np.inf}[given["type"]])

    def weighted(x: Array, weights: Array) -> Array:
        return flat(x) @ weights

    exact = copy.copy(given)
    vars(exact).update(fun=values, jac=jacobian)
    if method == "trust-constr":
        vars(exact).update(hess=_hessian(problem, weighted))
    return exact


def _hessian(problem: Problem, scalar: Function) -> Function:
    if problem.sparse:
        return sparse_derivatives.hessian(scalar, jit=problem.compiles)
    return problem.on_numpy(hessian(scalar))


def _objective(problem: Problem, scalar: Function, with_gradient: bool) -> Function:
    """The loss, and with it the gradient. It refuses to start where they are not finite."""
    run = problem.compiled(value_and_grad(scalar) if with_gradient else scalar)

    def objective(x: Value) -> object:
        value, *gradient = (
            np.array(y, float) for y in tree.flatten(run(HostArray(np.array(x))))[0]
        )
        if not problem.evaluations:
            problem.require_finite("the loss", value, "f")
            problem.require_finite("the gradient", np.array(gradient), "pullback.grad(f)")
        problem.report("loss", float(value))
        return (float(value), *gradient) if gradient else float(value)

    return objective


@transformed
def minimize(
    fun: Function,
    x0: object,
    *,
    args: object = (),
    method: str | None = None,
    bounds: object = None,
    constraints: object = (),
    jit: bool = True,
    sparse: bool = False,
    progress: bool = False,
    tol: float | None = None,
    callback: Function | None = None,
    options: Mapping[str, object] | None = None,
) -> OptimizeResult:
    """`scipy.optimize.minimize` of `fun(x, *args)`, with the exact derivatives that it uses.

    `x0` is a tree of arrays, and the result's `x` is such a tree of NumPy arrays. Its other fields,
    and a `LinearConstraint`, are in the order of `tree.ravel`.

    Args:
        bounds: SciPy's forms, or a tree like `x0` with a pair `(low, high)` for each array.
        constraints: SciPy's forms, whose functions take the tree.
        jit: False runs `fun` as it is, so that Python may branch on its values.
        sparse: use sparse Hessians and constraint Jacobians, with "trust-constr" (then the default)
            or "Newton-CG".
        progress: print the least loss so far, now and then.

    >>> found = pb.optimize.minimize(lambda p: (p["a"] - 3) ** 2, {"a": 0.0}, bounds={"a": (0, 2)})
    >>> float(found.x["a"])
    2.0
    """
    problem = Problem("minimize", x0, jit, sparse, progress)
    flat = problem.flat(fun, args)

    def scalar(x: Array) -> Array:
        if (value := flat(x)).size != 1:
            raise TypeError(
                f"minimize: {name_of(fun)} must return a scalar, but returned {value.size} "
                "numbers. Sum them, or use least_squares."
            )
        return value[0]

    method = method or ("trust-constr" if sparse else None)
    name = (method or "").lower()
    if sparse and name not in _WITH_SPARSE_MATRIX:
        raise ValueError(
            f"minimize: sparse=True needs one of the methods {_WITH_SPARSE_MATRIX}, not {method!r}."
        )
    derivatives: dict[str, object] = {} if name in _WITHOUT_GRADIENT else {"jac": True}
    if sparse or name in _WITH_MATRIX:
        derivatives["hess"] = _hessian(problem, scalar)
    elif name in _WITH_PRODUCTS:
        derivatives["hessp"] = problem.on_numpy(hvp(scalar))
    listed = (
        constraints
        if isinstance(constraints, tuple | list)
        else [constraints] * (constraints is not None)
    )
    solve: Callable[..., OptimizeResult] = scipy.optimize.minimize
    result = solve(
        _objective(problem, scalar, "jac" in derivatives),
        problem.start,
        method=method,
        bounds=_bounds(problem, bounds),
        constraints=[_constraint(problem, given, name) for given in listed],
        tol=tol,
        callback=problem.callback(callback),
        options=options,
        **derivatives,
    )
    problem.report("loss", result["fun"], last=True)
    result["x"] = problem.layout.as_numpy(result["x"])
    return result
