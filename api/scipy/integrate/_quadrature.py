"""`quad`: adaptive Gauss-Legendre quadrature, which integrates each derivative afresh."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import Function, named_like
from pullback._transforms.entry import transformed
from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.errors import ConvergenceError, ShapeError
from pullback.core.flags import Flags, cut, pick, spread
from pullback.core.program import Program
from pullback.core.types import float_info
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.structure import structure
from pullback.primitives.indexing.dynamic import read_row, write_row
from pullback.primitives.rules import Primals, Tangents
from pullback.scipy._callables import as_arguments, described, stage_model, with_arguments
from pullback.scipy._control import (
    ArrayFunction,
    Solver,
    as_real_vector,
    from_real_vector,
    loop,
    mapped,
    nan_unless,
    or_fail,
    pulled_in,
    pushed,
    real_array,
    unit_directions,
)
from pullback.scipy.integrate._moving_jumps import MovingJumps

# The difference between the two rules is the estimate of the error.
_FINE, _COARSE = map(np.polynomial.legendre.leggauss, (21, 10))
_NODES = (1 + np.concatenate([_FINE[0], _COARSE[0]])) / 2
_WEIGHTS = np.stack([np.pad(_FINE[1], (0, 10)), np.concatenate([_FINE[1], -_COARSE[1]])]) / 2
# QUADPACK extrapolates towards a singularity, where this has to keep halving.
_ROOM = 6
# Where things stand in the list of arrays. The integrand's closure comes after them.
_LOW, _HIGH, _POINTS, _CAPTURED = range(4)


class _Goal(NamedTuple):
    absolute: float
    relative: float
    limit: int


def _halves(edges: Array) -> tuple[Array, Array]:
    """The outer and the inner end of each half of each interval between the rising edges."""
    left, right = edges[:-1], edges[1:]
    beyond = pnp.where(left > -math.inf, left, pnp.where(right < math.inf, right, 0))
    beyond = beyond + (1.0 * pnp.isinf(right) - pnp.isinf(left)).astype(edges.dtype) * pnp.maximum(
        abs(beyond), 1
    )
    middle = pnp.where(pnp.isinf(left) | pnp.isinf(right), beyond, left / 2 + right / 2)
    middle = pnp.where(left == right, left, middle)
    return pnp.concatenate([left, right]), pnp.concatenate([middle, middle])


def _rule(integrand: Callable[[Array], Array], span: Array) -> Array:
    """The integrals and their errors, over `u` from `start` to `start + width` in one half.

    There `u` is 0 at the outer end and 1 at the inner, and `x` goes by its square, which takes the
    edge off a singularity or a slow tail.
    """
    outer, inner, start, width = span
    u = start + width * _NODES.astype(span.dtype)
    reach = pnp.sign(outer) * pnp.maximum(abs(inner), 1)
    x = pnp.where(pnp.isinf(outer), inner + reach * (1 / u**2 - 1), outer + (inner - outer) * u**2)
    stretch = 2 * abs(pnp.where(pnp.isinf(outer), reach / u**3, (inner - outer) * u))
    terms = pnp.where(outer == inner, 0, mapped(integrand, x) * (width * stretch)[:, None])
    total, error = (weights.astype(span.dtype) @ terms for weights in _WEIGHTS)
    return pnp.stack([total, abs(error)])


def _integrate(
    integrand: Callable[[Array], Array], xs: Primals, goal: _Goal
) -> tuple[Array, Array, Array]:
    """The integrals of a vector of functions, their errors, and whether all meet the goal."""
    low, high = pnp.minimum(xs[_LOW], xs[_HIGH]), pnp.maximum(xs[_LOW], xs[_HIGH])
    points = pnp.sort(pnp.clip(xs[_POINTS], low, high))
    outer, inner = _halves(pnp.concatenate([low[None], points, high[None]]))
    spans = pnp.stack([outer, inner, pnp.zeros_like(outer), pnp.ones_like(outer)], 1)
    noise = 50 * float(float_info(low.dtype).eps)

    def allowed(sums: Array) -> Array:
        relative = pnp.maximum(
            goal.relative * abs(sums[:, 0].sum(0)), noise * abs(sums[:, 0]).sum(0)
        )
        return pnp.maximum(relative, goal.absolute + float(float_info(low.dtype).tiny))

    def halve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        spans, sums, count = state
        worst = (sums[:, 1] / allowed(sums)).max(1).argmax()
        outer, inner, start, width = read_row(spans, worst)
        parts = pnp.stack(
            [pnp.stack([outer, inner, start + k * width, width / 2]) for k in (0, 0.5)]
        )
        for row, part, found in zip(
            (worst, count), parts, mapped(partial(_rule, integrand), parts)
        ):
            spans, sums = write_row(spans, part, row), write_row(sums, found, row)
        return spans, sums, count + 1

    def excess(sums: Array) -> Array:
        return (sums[:, 1].sum(0) - allowed(sums)).max()

    sums, spare = mapped(partial(_rule, integrand), spans), (0, _ROOM * goal.limit)
    start = pnp.pad(spans, (spare, (0, 0))), pnp.pad(sums, (spare, (0, 0), (0, 0)))
    _, sums, _ = loop(
        lambda state: (excess(state[1]) > 0) & (state[2] < len(state[0])),
        halve,
        (*start, pnp.full((), len(spans), int)),
    )
    total, error = sums.sum(0)
    return pnp.where(xs[_LOW] > xs[_HIGH], -total, total), error, excess(sums) <= 0


class _Integral(NamedTuple):
    """The integral of `integrand(x, *xs)`, plus `boundary(*xs)`."""

    integrand: ArrayFunction
    boundary: ArrayFunction

    def rates(self, xs: Primals, position: int) -> Array:
        """The derivative in a limit, or in each point, where the integrand may jump."""

        def at(x: Array) -> Array:
            return pnp.where(pnp.isinf(x), 0, self.integrand(x, *xs))

        if position != _POINTS:
            return at(xs[_HIGH]) if position == _HIGH else -at(xs[_LOW])
        limits, points = float_info(xs[_LOW].dtype), xs[_POINTS]
        gap = 4 * float(limits.eps) * abs(points) + math.sqrt(limits.tiny)
        inside = (pnp.sign(points - xs[_LOW]) - pnp.sign(points - xs[_HIGH])) / 2
        return inside * (mapped(at, points - gap) - mapped(at, points + gap))

    def derivative(self, nonzero: Flags) -> "_Integral":
        """By Leibniz's rule. Its list is this one's, and then a direction's `nonzero` parts."""

        def integrand(x: Array, *both: Array) -> Array:
            xs, changes = cut(both, len(nonzero))
            return _in_tail(*pushed(partial(self.integrand, x), xs, spread(nonzero, changes)))

        def boundary(*both: Array) -> Array:
            xs, changes = cut(both, len(nonzero))
            dxs = spread(nonzero, changes)
            _, result = pushed(self.boundary, xs, dxs)
            for position, dx in enumerate(dxs[:_CAPTURED]):
                result = result if dx is None else result + (dx * self.rates(xs, position)).sum()
            return result

        return _Integral(integrand, boundary)


def _in_tail(value: Array, derivative: Array) -> Array:
    """Far out, `1 / exp(x)` is 0 and so is its derivative, though that overflows on the way."""
    return pnp.where((value == 0) & pnp.isnan(derivative), 0, derivative)


class _Quadrature(Solver):
    def __init__(self, program: Program, goal: _Goal) -> None:
        super().__init__("quad")
        self.function, self.goal = program, goal
        self.jumps = MovingJumps(program, goal.limit)

    def _integrand(self, x: Array, *xs: Array) -> Array:
        return evaluate(self.function, *xs[_CAPTURED:], x)[0]

    def value(self, *xs: Array) -> list[Array]:
        total, error, converged = _integrate(lambda x: self._integrand(x, *xs)[None], xs, self.goal)
        return [total[0], error[0], converged]

    def _derived(
        self, xs: Primals, directions: Sequence[Tangents]
    ) -> tuple[_Integral, list[Array], Array]:
        integral = _Integral(self._integrand, lambda *xs: pnp.zeros_like(xs[_LOW]))
        slots, arrays, factor = unit_directions(xs, directions)
        for nonzero in slots:
            integral = integral.derivative(nonzero)
        return integral, arrays, factor

    def forward(self, xs: Primals, directions: Sequence[Tangents]) -> Array:
        (integrand, boundary), xs, factor = self._derived(xs, directions)
        total, _, converged = _integrate(lambda x: integrand(x, *xs)[None], xs, self.goal)
        return factor * nan_unless(converged, total[0] + boundary(*xs))

    def backward(
        self, xs: Primals, directions: Sequence[Tangents], cotangent: Array, wanted: Flags
    ) -> list[Array]:
        integral, xs, factor = self._derived(xs, directions)
        wanted, one = wanted + (False,) * (len(xs) - len(wanted)), pnp.ones_like(cotangent)

        def gradient(x: Array) -> Array:
            parts = pulled_in(partial(integral.integrand, x), xs, wanted, one)
            return _in_tail(integral.integrand(x, *xs), as_real_vector(parts, one.dtype))

        total, _, converged = _integrate(gradient, xs, self.goal)
        results = from_real_vector(nan_unless(converged, total), pick(xs, wanted))
        for n, position in enumerate(pick(range(_CAPTURED), wanted)):
            results[n] = results[n] + integral.rates(xs, position)
        shares = zip(results, pulled_in(integral.boundary, xs, wanted, one))
        return [(cotangent * factor * (a + b)).astype(b.dtype) for a, b in shares]


_solvers: Cache[object, _Quadrature] = Cache(32)


def _real_integral(function: Function, limits: Primals, goal: _Goal) -> tuple[Array, Array]:
    what, scalar = described("quad", function), limits[_LOW].type

    def integrand(x: Array) -> Array:
        result = real_array(function(x), f"{what}: the result")
        if result.size != 1:
            raise ShapeError(f"{what} must return one number, not {result.type}. Use vmap outside.")
        return result.reshape(())

    program, captured = stage_model(integrand, [scalar], scalar, what)
    key, xs = (structure(program), goal), [*limits, *captured]
    solver = _solvers.get(key) or _solvers.store(key, _Quadrature(program, goal))
    total, error, converged = solver.run("value", solver.value, xs)
    message = (
        f"{what}: the integral is not finite, or did not converge. Name any singularity in points, "
        "or raise limit or the tolerances."
    )
    total = solver.jumps.added_to(solver.differentiable(total, xs), xs)
    return or_fail(converged, total, ConvergenceError, message), error


@transformed
def quad(
    func: Function,
    a: ArrayLike,
    b: ArrayLike,
    args: object = (),
    full_output: bool = False,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: ArrayLike | None = None,
    *,
    complex_func: bool = False,
    **unsupported: object,
) -> tuple[Array, Array]:
    """The integral of `func(x, *args)` from `a` to `b`, which may be infinite, and its error.

    It has derivatives in the limits, in `args` and in what `func` closes over. They count the
    movement of up to `limit` jumps and kinks. An integral that does not converge raises, or is NaN
    where it cannot.

    >>> area = lambda b: pb.scipy.integrate.quad(lambda x: x**2, 0, b)[0]
    >>> print("%.6f %.6f" % pb.value_and_grad(area)(2.0))
    2.666667 4.000000
    """
    refuse("quad", full_output=full_output or None, **unsupported)
    goal = _Goal(float(epsabs), float(epsrel), operator.index(limit))
    if not 0 < goal.limit <= 10**6 or not (goal.absolute > 0 or goal.relative > 0):
        raise ValueError("quad: limit must be from 1 to a million, and a tolerance positive.")
    limits = [real_array(a, "quad: a", 0), real_array(b, "quad: b", 0)]
    limits.append(real_array(() if points is None else points, "quad: points", 1))
    function = with_arguments("quad", func, as_arguments(args))
    if not complex_func:
        return _real_integral(function, limits, goal)
    (real, real_error), (imag, imag_error) = (
        _real_integral(
            named_like(func, lambda x, part=part: part(as_array(function(x), "quad"))), limits, goal
        )
        for part in (pnp.real, pnp.imag)
    )
    return real + 1j * imag, real_error + 1j * imag_error
