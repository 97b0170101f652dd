"""Roots, as in `scipy.optimize`, with derivatives from the implicit function theorem."""

import importlib
import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import Function
from pullback._frontend.missing import explaining
from pullback._transforms.entry import transformed
from pullback.core.array import Array
from pullback.core.errors import ConvergenceError, ShapeError
from pullback.core.program import Program
from pullback.core.quiet import quiet
from pullback.core.types import ArrayType, Value, float_info
from pullback.interpreters.backends.numpy_code import compile_numpy
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import without_effects
from pullback.interpreters.stage import stage_closed
from pullback.primitives.control.callbacks import Host, callback, require
from pullback.primitives.control.differential import with_tangent
from pullback.primitives.rules import Primals, Tangents
from pullback.scipy._bracketing import Point, find_root
from pullback.scipy._callables import Model, as_arguments, described, stage_model, with_arguments
from pullback.scipy._control import (
    frozen,
    jacobian_of,
    known_arrays,
    nan_unless,
    or_fail,
    plain,
    pushed,
    real_array,
)

__all__ = ["brentq", "fsolve"]

_MESSAGES = {
    True: "The solution converged.",
    False: "fsolve: no root was found. Start nearer to one, or scale the equations and unknowns.",
}


def _equations(name: str, function: Function, args: object, x: Array) -> Model:
    given, what = with_arguments(name, function, as_arguments(args)), described(name, function)

    def residual(x: Array) -> Array:
        result = real_array(given(x), f"{what}: the result")
        if result.size != x.size:
            raise ShapeError(f"{what} must return {x.size} numbers, but returned {result.type}.")
        return result.reshape(x.shape)

    return stage_model(residual, [x.type], x.type, what)


def _apply(program: Program, *arrays: Array) -> Array:
    return evaluate(without_effects(program), *arrays)[0]


def _implicit(model: Model, root: Array) -> Array:
    """The root, with the derivatives that keep it one."""

    def tangent(x: Array, xs: Primals, dxs: Tangents) -> Array:
        _, drift = pushed(partial(_apply, model.program), [*xs, x], [*dxs, None])
        residual = partial(_apply, model.program, *xs)
        if x.shape:
            return -pnp.linalg.solve(jacobian_of(residual, x), drift)
        return -drift / pushed(residual, [x], [pnp.ones_like(x)])[1]

    return with_tangent("implicit function theorem", root, model.captured, tangent)


@transformed
def brentq(
    f: Function,
    a: ArrayLike,
    b: ArrayLike,
    args: object = (),
    xtol: float = 2e-12,
    rtol: float = 4 * math.ulp(1),
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Array:
    """A root of `f(x, *args)` between two points at which its signs differ.

    SciPy finds it where values are known, and otherwise a compiled loop of the same steps does. A
    failure raises, or is NaN where it cannot or if `disp` is false.

    >>> pb.grad(lambda a: pb.scipy.optimize.brentq(lambda x: x**3 - a, 0, 5))(8.0).round(6)
    Array(0.083333)
    """
    refuse("brentq", full_output=full_output or None)
    if not (xtol > 0 and rtol >= 4 * math.ulp(1)):
        raise ValueError("brentq: xtol must be positive, and rtol at least four roundings.")
    low, high = frozen([real_array(a, "brentq: a", 0), real_array(b, "brentq: b", 0)])
    model, most = _equations("brentq", f, args, low), operator.index(maxiter)
    rtol, captured = max(rtol, 4 * float(float_info(low.dtype).eps)), frozen(model.captured)

    def function(x: Array) -> Array:
        return evaluate(model.program, *captured, x)[0]

    ends = Point(low, function(low)), Point(high, function(high))
    brackets = pnp.sign(ends[0].f) * pnp.sign(ends[1].f) <= 0
    complaint = "brentq: f(a) and f(b) must have different signs."
    start = Point(or_fail(brackets, low, ValueError, complaint), ends[0].f)
    if (known := known_arrays([low, high, *captured])) is None:
        root, converged = find_root(function, start, ends[1], xtol, rtol, most)
    else:
        left, right, *values = (np.asarray(x)[()] for x in known)
        run = partial(compile_numpy(model.program), *values)
        found, report = importlib.import_module("scipy.optimize").brentq(
            lambda x: run(low.dtype.type(x))[0], left, right, (), xtol, rtol, most, True, False
        )
        root, converged = pnp.asarray(found, low.dtype), pnp.asarray(report.converged)
    root = _implicit(model, root)
    message = f"brentq: no root was found in {most} steps. Raise maxiter or xtol."
    return (
        or_fail(converged, root, ConvergenceError, message) if disp else nan_unless(converged, root)
    )


@quiet
def _minpack(
    programs: Sequence[Program],
    options: dict[str, object],
    types: Sequence[ArrayType],
    *values: Value,
) -> list[Value]:
    """SciPy's root, whether it is one, and the number of evaluations."""
    *captured, guess = values

    def run(program: Program, x: Value) -> Value:
        return np.array(compile_numpy(program)(*captured, np.array(x, guess.dtype))[0], float)

    function, jacobian = (partial(run, program) for program in programs)
    solve = importlib.import_module("scipy.optimize").fsolve
    x, report, status, _ = solve(function, guess, fprime=jacobian, full_output=True, **options)
    slopes, residual = jacobian(x), report["fvec"]
    if status != 1 and np.isfinite(slopes).all():
        # MINPACK also reports slow progress where only rounding is left of the residual.
        noise = 16 * np.finfo(guess.dtype).eps * (abs(slopes) @ abs(x))
        status = (abs(residual) <= noise).all()
    converged = status == 1 and np.isfinite(residual).all()
    return [np.asarray(y, t.dtype) for y, t in zip((x, converged, report["nfev"]), types)]


@transformed
def fsolve(
    func: Function,
    x0: ArrayLike,
    args: object = (),
    fprime: object = None,
    full_output: bool = False,
    col_deriv: bool = False,
    xtol: float = 1.49012e-8,
    maxfev: int = 0,
    band: None = None,
    epsfcn: None = None,
    factor: float = 100,
    diag: ArrayLike | None = None,
) -> Array | tuple[Array, dict[str, object], Array | int, str]:
    """A root of the equations `func(x, *args)` near `x0`, as a vector.

    SciPy finds it, even from compiled code, with the exact Jacobian in place of `fprime`. A failure
    raises, or is NaN where it cannot. With `full_output` it is NaN, and `ier` is 5 instead of 1.

    >>> pb.grad(lambda a: pb.scipy.optimize.fsolve(lambda x: x * x - a, 1.0)[0])(4.0).round(6)
    Array(0.25)
    """
    refuse("fsolve", band=band, epsfcn=epsfcn)
    guess = real_array(x0, "fsolve: x0").ravel()
    model = _equations("fsolve", func, args, guess)
    jacobian = stage_closed(
        lambda *xs: [jacobian_of(partial(_apply, model.program, *xs[:-1]), xs[-1])],
        model.program.input_types,
    )
    scales = None if diag is None else np.array(diag, float)
    options: dict[str, object] = {"xtol": xtol, "maxfev": maxfev, "factor": factor, "diag": scales}
    params = {
        "host": Host("fsolve", partial(_minpack, (model.program, jacobian), options)),
        "types": (guess.type, pnp.zeros((), bool).type, pnp.zeros((), int).type),
        "lanes": "sequential",
    }
    root, converged, count = callback.bind(frozen([*model.captured, guess]), params)
    if not full_output:
        converged = require(converged, error=ConvergenceError, message=_MESSAGES[False])
    root = nan_unless(converged, _implicit(model, root))
    if not full_output:
        return root
    report: dict[str, object] = {
        "nfev": plain(count),
        "fvec": _apply(model.program, *model.captured, root),
    }
    status = plain(pnp.where(converged, 1, 5))
    return root, report, status, _MESSAGES[status == 1] if isinstance(status, int) else ""


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
