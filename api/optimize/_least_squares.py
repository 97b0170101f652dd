"""Fitting a model by least squares with SciPy, and the standard errors of its parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import scipy.optimize
from scipy.optimize import Bounds, OptimizeResult

from pullback._frontend.boundary import Function
from pullback._frontend.ravel import Layout
from pullback._transforms.entry import transformed
from pullback.optimize._covariance import covariance
from pullback.optimize._problem import DIFFERENCE_SCHEMES, Problem
from pullback.optimize._weights import Weights

# With an exact Jacobian and a direct solve, the last digits cost only a step or two.
_TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


class _LazyResult(OptimizeResult):
    """`stderr` and `cov` take a sparse solve for each parameter, so are worked out when read."""

    def __init__(self, result: OptimizeResult, layout: Layout, absolute: bool) -> None:
        self.update(result)
        vars(self).update(layout=layout, absolute=absolute)

    def __missing__(self, key: str) -> object:
        if key not in ("stderr", "cov"):
            raise KeyError(key)
        found = covariance(self, vars(self)["absolute"], whole=key == "cov")
        layout = vars(self)["layout"]
        return self.setdefault(key, found if key == "cov" else layout.as_numpy(np.sqrt(found)))

    def __reduce__(self) -> tuple[object, ...]:
        return OptimizeResult, ({**self, "stderr": self["stderr"]},)


@transformed
def least_squares(
    fun: Function,
    x0: object,
    jac: Function | str | None = None,
    bounds: object = (-np.inf, np.inf),
    method: str = "trf",
    *,
    args: object = (),
    kwargs: Mapping[str, object] | None = None,
    sigma: object = None,
    absolute_sigma: bool = False,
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
    tolerances default to 1e-15. A `jac_sparsity` means `sparse=True`, which finds the pattern
    itself. `jac`, `jit` and `progress` are as for `minimize`.

    `cov` is the covariance of the raveled `x`. `sigma` holds the residuals' error bars, or is the
    covariance matrix of a vector of them. As in `curve_fit`, only their relative sizes count unless
    `absolute_sigma` is set. The result's `fun`, `jac` and `cost` are those of the scaled residuals.

    >>> t, y = np.arange(4.0), np.array([0.1, 0.9, 2.1, 2.9])
    >>> fit = pb.optimize.least_squares(lambda p: p[0] + p[1] * t - y, [0, 0])
    >>> fit.x.round(3), fit.stderr.round(3)
    (array([0.06, 0.96]), array([0.106, 0.057]))
    """
    if not callable(jac) and jac not in (None, *DIFFERENCE_SCHEMES):
        raise ValueError(f"least_squares: jac must be a function or be left out, not {jac!r}.")
    sparse = options.pop("jac_sparsity", None) is not None or sparse
    problem = Problem("least_squares", x0, jit, sparse, progress)
    # Unlike `minimize` and `root`, SciPy's `least_squares` unpacks any iterable.
    args = tuple(args) if isinstance(args, Iterable) and not isinstance(args, Mapping) else args
    sides = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else bounds
    if not isinstance(sides, tuple | list | np.ndarray) or len(sides) != 2:
        raise ValueError(
            "least_squares: bounds must be a pair (low, high), of numbers or of trees like x0."
        )
    if not isinstance(scale := options.get("x_scale"), str | None):
        options["x_scale"] = problem.entrywise(scale, "x_scale")
    weights = None if sigma is None else Weights(sigma)
    fun = weights.applied_to(fun) if weights else fun
    residuals, jacobian = problem.system(fun, args, kwargs or {}, "cost", lambda r: r @ r / 2)
    if callable(jac):
        jacobian = problem.supplied(jac, "jac", args, kwargs or {})
        jacobian = weights.applied_to_rows(jacobian) if weights else jacobian
    solve: Callable[..., OptimizeResult] = scipy.optimize.least_squares
    result = solve(
        residuals,
        problem.start,
        jacobian,
        bounds=tuple(problem.entrywise(side, "bounds") for side in sides),
        method=method,
        callback=problem.callback(callback),
        **(options if sparse else _TIGHT | options),
    )
    problem.report("cost", result["cost"], last=True)
    result["x"] = problem.layout.as_numpy(result["x"])
    if sparse:
        return _LazyResult(result, problem.layout, absolute_sigma)
    result["cov"] = covariance(result, absolute_sigma, whole=True)
    result["stderr"] = problem.layout.as_numpy(np.sqrt(result["cov"].diagonal()))
    return result
