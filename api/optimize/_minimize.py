"""Minimising a scalar function with SciPy."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeGuard

import numpy as np
import scipy.optimize
from scipy.optimize import (
    Bounds,
    HessianUpdateStrategy,
    LinearConstraint,
    NonlinearConstraint,
    OptimizeResult,
)

from pullback import sparse as sparse_derivatives
from pullback._frontend.boundary import Function, name_of
from pullback._transforms.autodiff import value_and_grad
from pullback._transforms.entry import transformed
from pullback._transforms.jacobians import hessian, hvp
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.types import Shape, Value
from pullback.optimize._problem import Problem, as_arguments, without_derivative

_WITHOUT_GRADIENT = ("nelder-mead", "powell", "cobyla", "cobyqa")
_WITH_PRODUCTS = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")
_WITH_MATRIX = ("dogleg", "trust-exact")
_WITH_SPARSE_MATRIX = ("newton-cg", "trust-constr")


def _is_pair(item: object) -> TypeGuard[Sequence[object]]:
    return isinstance(item, tuple | list | np.ndarray) and len(item) == 2


def _scalar_pairs(bounds: object) -> list[object] | None:
    """SciPy's form of bounds, whose sides may be None, or arrays of one entry."""
    if not isinstance(bounds, tuple | list) and not hasattr(bounds, "__array__"):
        return None
    items = bounds if isinstance(bounds, tuple | list) else np.atleast_1d(np.asarray(bounds))
    if not all(
        _is_pair(pair) and all(np.asarray(side).size == 1 for side in pair) for pair in items
    ):
        return None
    return [tuple(np.asarray(side).item() for side in pair) for pair in items]


def _bounds(problem: Problem, bounds: object) -> Bounds | None:
    if bounds is None:
        return None
    if isinstance(bounds, Bounds):
        flat = copy.copy(bounds)
        flat.lb, flat.ub = (problem.entrywise(side, "bounds") for side in (bounds.lb, bounds.ub))
        flat.keep_feasible = problem.entrywise(bounds.keep_feasible, "keep_feasible") != 0
        return flat
    layout = problem.layout
    shapes: list[Shape]
    bounds = list(bounds) if isinstance(bounds, Iterator) else bounds
    pairs = _scalar_pairs(bounds)
    if pairs is not None and len(pairs) in (1, layout.size):
        if len(pairs) == 2 and type(bounds) is tuple and all(hasattr(x, "shape") for x in bounds):
            raise ValueError(
                "minimize: two arrays of two entries could be (lows, highs), or a pair for each "
                "unknown. Pass scipy.optimize.Bounds(lows, highs), or a list of pairs."
            )
        if len(set(pairs)) > 1:
            problem.require_one_order("bounds")
        pairs, shapes = pairs * (layout.size // len(pairs)), [()] * layout.size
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
    """Its function takes a tree, and gets exact derivatives unless it has its own."""
    if isinstance(given, LinearConstraint):
        problem.require_one_order("a LinearConstraint")
        return given
    own: object
    if isinstance(given, NonlinearConstraint):
        function, own, args = given.fun, given.jac, ()
    elif isinstance(given, dict) and {"type", "fun"} <= set(given):
        function, own, args = given["fun"], given.get("jac"), tuple(given.get("args", ()))
    else:
        raise TypeError(
            "minimize: a constraint is a dict with a type and a fun, or one of SciPy's classes."
        )
    flat = problem.flat(function, args)
    values = problem.on_numpy(flat)
    jacobian = problem.supplied(own, "jac", args) if callable(own) else problem.jacobian(flat)
    if isinstance(given, dict):
        kind = str(given["type"]).lower()
        if kind not in ("eq", "ineq"):
            raise ValueError(f'minimize: a constraint\'s type is "eq" or "ineq", not {kind!r}.')
        if method != "trust-constr":
            return {"type": kind, "fun": values} | (
                {} if method in _WITHOUT_GRADIENT else {"jac": jacobian}
            )
        given = NonlinearConstraint(values, 0, 0 if kind == "eq" else np.inf)

    def weighted(x: Array, weights: Array) -> Array:
        return flat(x) @ weights

    exact = copy.copy(given)
    vars(exact).update(fun=values, jac=jacobian)
    if callable(given.hess):
        vars(exact).update(hess=problem.supplied(given.hess, "hess"))
    elif method == "trust-constr":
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


def _derivatives(
    problem: Problem, scalar: Function, method: str, args: object, given: Mapping[str, object]
) -> dict[str, object]:
    """SciPy's `jac`, `hess` and `hessp`: the user's own if they are given, and otherwise exact."""
    found: dict[str, object] = {} if method in _WITHOUT_GRADIENT else {"jac": True}
    if callable(jac := given["jac"]):
        extra = as_arguments(args)
        found["jac"] = lambda x: problem.entrywise(jac(problem.layout.as_numpy(x), *extra), "jac")
    if hasattr(given["hess"], "get_matrix"):
        # A quasi-Newton strategy, such as `BFGS()`.
        found["hess"] = given["hess"]
    elif own := {name: f for name in ("hess", "hessp") if callable(f := given[name])}:
        found |= {name: problem.supplied(f, name, args) for name, f in own.items()}
    elif problem.sparse or method in _WITH_MATRIX:
        found["hess"] = _hessian(problem, scalar)
    elif method in _WITH_PRODUCTS:
        found["hessp"] = problem.on_numpy(hvp(scalar))
    return found


@transformed
def minimize(
    fun: Function,
    x0: object,
    args: object = (),
    method: str | Function | None = None,
    jac: Function | str | bool | None = None,
    hess: Function | str | HessianUpdateStrategy | None = None,
    hessp: Function | None = None,
    bounds: object = None,
    constraints: object = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: Mapping[str, object] | None = None,
    *,
    jit: bool = True,
    sparse: bool = False,
    progress: bool = False,
) -> OptimizeResult:
    """`scipy.optimize.minimize` of `fun(x, *args)`, with the exact derivatives that it uses.

    `x0` is a tree of arrays, and the result's `x` is such a tree of NumPy arrays. Its other fields
    are in the order of `tree.ravel`. So are flat arguments, such as a list of bounds or a
    `LinearConstraint`, which are refused if a dict in `x0` is not written in that order.

    Args:
        jac: not needed, like `hess` and `hessp`. A function of the tree is used as it is. The exact
            derivative takes the place of finite differences, and of what `fun` returns for True.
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
    flat = problem.flat(without_derivative(fun) if jac is True else fun, args)

    def scalar(x: Array) -> Array:
        if (value := flat(x)).size != 1:
            raise TypeError(
                f"minimize: {name_of(fun)} must return a scalar, but returned {value.size} "
                "numbers. Sum them, or use least_squares."
            )
        return value[0]

    method = method or ("trust-constr" if sparse else None)
    name = method.lower() if isinstance(method, str) else ""
    if sparse and name not in _WITH_SPARSE_MATRIX:
        raise ValueError(
            f"minimize: sparse=True needs one of the methods {_WITH_SPARSE_MATRIX}, not {method!r}."
        )
    derivatives = _derivatives(
        problem, scalar, name, args, {"jac": jac, "hess": hess, "hessp": hessp}
    )
    options = problem.options(options)
    if sparse and name == "trust-constr":
        # Otherwise SciPy refuses a dense `LinearConstraint` beside a sparse Jacobian.
        options.setdefault("sparse_jacobian", True)
    listed = (
        constraints
        if isinstance(constraints, Iterable) and not isinstance(constraints, dict)
        else [constraints] * (constraints is not None)
    )
    solve: Callable[..., OptimizeResult] = scipy.optimize.minimize
    result = solve(
        _objective(problem, scalar, derivatives.get("jac") is True),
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
