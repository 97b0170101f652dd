"""Fitting a model by least squares with SciPy, and the standard errors of its parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from scipy.optimize import Bounds, OptimizeResult

from pullback._boundary import Function, transformed
from pullback._ravel import Layout
from pullback.core.types import Value
from pullback.optimize._problem import Problem

# With an exact Jacobian and a direct solve, the last digits cost only a step or two.
_TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
_COLUMNS_AT_ONCE = 64


def _dense_variances(jacobian: Value) -> Value:
    """The diagonal of the inverse of J'J, which is infinite for what the data do not determine."""
    lengths = np.linalg.norm(jacobian, axis=0)
    lengths[lengths == 0] = 1
    _, sizes, directions = np.linalg.svd(jacobian / lengths, full_matrices=False)
    lost = sizes <= np.finfo(float).eps * max(jacobian.shape) * sizes[0]
    variances = ((directions[~lost] / sizes[~lost, None]) ** 2).sum(0) / lengths**2
    return np.where((abs(directions[lost]) > 1e-8).any(0), np.inf, variances)


def _sparse_variances(jacobian: scipy.sparse.csr_array[np.float64, tuple[int, int]]) -> Value:
    size = jacobian.shape[1]
    try:
        factors = scipy.sparse.linalg.splu((jacobian.T @ jacobian).tocsc())
    except RuntimeError:
        return np.full(size, np.inf)
    starts = range(0, size, _COLUMNS_AT_ONCE)
    units = ((np.eye(size, min(_COLUMNS_AT_ONCE, size - n), -n), -n) for n in starts)
    return np.concatenate([factors.solve(block).diagonal(offset).copy() for block, offset in units])


def _standard_errors(result: OptimizeResult, layout: Layout) -> object:
    jacobian = result["jac"]
    freedom = jacobian.shape[0] - jacobian.shape[1]
    if freedom <= 0:
        return layout.as_numpy(np.full(layout.size, np.inf))
    variances = (_sparse_variances if scipy.sparse.issparse(jacobian) else _dense_variances)(
        jacobian
    )
    with np.errstate(invalid="ignore"):
        errors = np.sqrt(variances * 2 * result["cost"] / freedom)
    return layout.as_numpy(np.where(np.isnan(errors), np.inf, errors))


class _LazyResult(OptimizeResult):
    """Its `stderr` takes a sparse solve for each parameter, so is worked out when it is read."""

    def __init__(self, result: OptimizeResult, layout: Layout) -> None:
        self.update(result)
        vars(self)["layout"] = layout

    def __missing__(self, key: str) -> object:
        if key != "stderr":
            raise KeyError(key)
        return self.setdefault(key, _standard_errors(self, vars(self)["layout"]))

    def __reduce__(self) -> tuple[object, ...]:
        return OptimizeResult, ({**self, "stderr": self["stderr"]},)


@transformed
def least_squares(
    fun: Function,
    x0: object,
    *,
    args: object = (),
    kwargs: Mapping[str, object] | None = None,
    bounds: object = (-np.inf, np.inf),
    jit: bool = True,
    sparse: bool = False,
    progress: bool = False,
    callback: Function | None = None,
    **options: object,
) -> OptimizeResult:
    """`scipy.optimize.least_squares` of the residuals `fun(x, *args)`, with their exact Jacobian.

    `x0` and the residuals are trees. The result has `x` and its standard errors `stderr`, as trees
    like `x0`; an error is infinite if the data do not determine the parameter. `bounds` is a pair
    of numbers or of such trees. Other options are SciPy's, but unless the Jacobian is `sparse` the
    tolerances default to 1e-15. `jit` and `progress` are as for `minimize`.

    >>> t, y = np.arange(4.0), np.array([0.1, 0.9, 2.1, 2.9])
    >>> fit = pb.optimize.least_squares(lambda p: p[0] + p[1] * t - y, [0, 0])
    >>> fit.x.round(3), fit.stderr.round(3)
    (array([0.06, 0.96]), array([0.106, 0.057]))
    """
    problem = Problem("least_squares", x0, jit, sparse, progress)
    if refused := {"jac", "jac_sparsity", "diff_step"} & set(options):
        raise TypeError(
            f"least_squares: the Jacobian is exact, so leave out {sorted(refused)}. See "
            "sparse=True."
        )
    sides = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else bounds
    if not isinstance(sides, tuple | list) or len(sides) != 2:
        raise ValueError(
            "least_squares: bounds must be a pair (low, high), of numbers or of trees like x0."
        )
    if not isinstance(scale := options.get("x_scale"), str | None):
        options["x_scale"] = problem.entrywise(scale, "x_scale")
    residuals, jacobian = problem.system(fun, args, kwargs or {}, "cost", lambda r: r @ r / 2)
    solve: Callable[..., OptimizeResult] = scipy.optimize.least_squares
    result = solve(
        residuals,
        problem.start,
        jacobian,
        bounds=tuple(problem.entrywise(side, "bounds") for side in sides),
        callback=problem.callback(callback),
        **(options if sparse else _TIGHT | options),
    )
    problem.report("cost", result["cost"], last=True)
    result["x"] = problem.layout.as_numpy(result["x"])
    if sparse:
        return _LazyResult(result, problem.layout)
    result["stderr"] = _standard_errors(result, problem.layout)
    return result
