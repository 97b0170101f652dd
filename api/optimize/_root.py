"""Solving equations with SciPy."""

from collections.abc import Callable, Mapping

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from scipy.optimize import OptimizeResult

from pullback._frontend.boundary import Function
from pullback._transforms.entry import transformed
from pullback.core.types import Value
from pullback.optimize._problem import Problem, without_derivative

_WITH_JACOBIAN = ("hybr", "lm")


class _SparseNewton:
    """The inner solver of SciPy's Newton-Krylov method, as a direct solve with the exact Jacobian.

    SciPy tells a preconditioner of each new point, so this stands in for one too.
    """

    def __init__(self, jacobian: Function) -> None:
        self.jacobian = jacobian

    def setup(self, x: Value, *rest: object) -> None:
        self.x = np.array(x)

    update = setup

    def solve(self, operator: object, residuals: Value, **options: object) -> tuple[Value, int]:
        matrix = self.jacobian(self.x)
        if not isinstance(matrix, scipy.sparse.csr_array):
            raise TypeError("root: with sparse=True, jac must return a scipy.sparse.csr_array.")
        return scipy.sparse.linalg.splu(matrix.tocsc()).solve(residuals), 0


@transformed
def root(
    fun: Function,
    x0: object,
    args: object = (),
    method: str | None = None,
    jac: Function | bool | None = None,
    tol: float | None = None,
    callback: Function | None = None,
    options: Mapping[str, object] | None = None,
    *,
    jit: bool = True,
    sparse: bool = False,
    progress: bool = False,
) -> OptimizeResult:
    """`scipy.optimize.root` of `fun(x, *args)`, whose `x` is a tree like `x0`.

    The methods "hybr" (the default) and "lm" get the exact Jacobian; SciPy's others take none.
    With `sparse`, the method is "krylov", and each of its steps is a direct sparse solve with the
    exact Jacobian. `jac`, `jit` and `progress` are as for `minimize`.

    >>> pb.optimize.root(lambda x: x**2 - 2, 1.0).x.round(9)
    np.float64(1.414213562)
    """
    problem = Problem("root", x0, jit, sparse, progress)
    method = (method or ("krylov" if sparse else "hybr")).lower()
    fun = without_derivative(fun) if jac and not callable(jac) else fun
    residuals, jacobian = problem.system(fun, args, {}, "residual", lambda r: abs(r).max())
    options = problem.options(options)
    if callable(jac):
        jacobian = problem.supplied(jac, "jac", args)
    else:
        # It says that the user's Jacobian is transposed, and ours is not.
        options.pop("col_deriv", None)
    if sparse:
        if method != "krylov" or "jac_options" in options:
            raise ValueError(
                'root: sparse=True needs the method "krylov", and sets its jac_options.'
            )
        newton = _SparseNewton(jacobian)
        options = {**options, "jac_options": {"method": newton.solve, "inner_M": newton}}
    solve: Callable[..., OptimizeResult] = scipy.optimize.root
    result = solve(
        residuals,
        problem.start,
        method=method,
        jac=jacobian if method in _WITH_JACOBIAN else None,
        tol=tol,
        callback=problem.callback(callback),
        options=options,
    )
    problem.report("residual", abs(result["fun"]).max(), last=True)
    result["x"] = problem.layout.as_numpy(result["x"])
    return result
