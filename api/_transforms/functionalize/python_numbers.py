"""Python's built-in functions and `math`, for traced values."""

import cmath
import math
import operator
from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np

import pullback
import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import as_array
from pullback._frontend.known_values import known_value
from pullback._frontend.stand_ins import marked
from pullback._transforms.functionalize.crossing import known, layout_of
from pullback._transforms.functionalize.mutable import Mutable, has_tracer, scalar
from pullback._transforms.functionalize.scope import require
from pullback._transforms.functionalize.selection import Selection
from pullback.core.array import Array
from pullback.core.errors import ConcretizationTypeError
from pullback.core.trace import Tracer
from pullback.numpy._standing_in import python_logic

Function = Callable[..., object]


def _number(x: object, kind: type = float) -> Array:
    array = as_array(x, kind.__name__)
    if array.shape:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    if array.dtype.kind == "c" and kind is not complex:
        raise TypeError(f"{kind.__name__}() needs a real number, not a complex one")
    return array.astype(kind)


def _python(x: Array) -> object:
    """A result as the Python number that the direct call would hold."""
    return marked(x._with_weak_type(True)) if isinstance(x, Tracer) else x.item()


def _serving(function: Function, ours: Callable[..., Array]) -> Function:
    """Python's function, with `ours` for a result that depends smoothly on a tracer."""

    def call(*args: object, **kwargs: object) -> object:
        if not has_tracer(args):
            return function(*args, **kwargs)
        try:
            # This raises what Python would, as for the root of a negative number.
            result = function(*map(known, args), **kwargs)
            if isinstance(result, int):
                return result
        except ConcretizationTypeError:
            pass
        return _python(ours(*args, **kwargs))

    return call


def _of_numbers(kind: type, function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *args: function(*[_number(x, kind) for x in args])


def _to_integer(function: Callable[[Array], Array]) -> Callable[..., Array]:
    def rounded(x: object) -> Array:
        number = as_array(x, "int")
        if number.dtype.kind in "biu":
            return _number(number, int)
        # Python raises for NaN and infinity, and has larger integers than any dtype.
        require(abs(_number(number)) < -float(np.iinfo(dtypes.default("i")).min))
        return function(_number(number)).astype(int)

    return rounded


def _special(name: str) -> Callable[..., Array]:
    return lambda x: as_array(getattr(pullback.scipy.special, name)(x), name)


def _log(x: Array, base: Array | None = None) -> Array:
    return pnp.log(x) if base is None else pnp.log(x) / pnp.log(base)


def _round(x: object, ndigits: int | None = None) -> Array:
    return (
        _to_integer(pnp.round)(x) if ndigits is None else pnp.round(as_array(x, "round"), ndigits)
    )


def _complex(real: object, imag: object = 0.0) -> Array:
    a, b = _number(real, complex), _number(imag, complex)
    return pullback.lax.complex(a.real - b.imag, a.imag + b.real)


def _isclose(a: object, b: object, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Array:
    x, y = _number(a), _number(b)
    bound = pnp.maximum(rel_tol * pnp.maximum(abs(x), abs(y)), abs_tol)
    return (x == y) | (pnp.isfinite(x - y) & (abs(x - y) <= bound))


def _norm(*coordinates: Array) -> Array:
    return reduce(pnp.hypot, coordinates[1:], abs(coordinates[0]))


_SHARED = [
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "exp", "isfinite", "isinf",
    "isnan", "log10", "sin", "sinh", "sqrt", "tan", "tanh",
]  # fmt: skip
_REAL_ONLY = [
    "atan2", "cbrt", "copysign", "degrees", "exp2", "expm1", "fabs", "fmod", "log1p", "log2", "pow",
    "radians",
]  # fmt: skip
_SPECIAL = {"erf": "erf", "erfc": "erfc", "gamma": "gamma", "lgamma": "gammaln"}
_OURS: dict[Function, Callable[..., Array]] = {
    **{getattr(math, n): _of_numbers(float, getattr(pnp, n)) for n in _SHARED + _REAL_ONLY},
    **{getattr(cmath, n): _of_numbers(complex, getattr(pnp, n)) for n in _SHARED},
    **{getattr(math, n): _of_numbers(float, _special(ours)) for n, ours in _SPECIAL.items()},
    **{getattr(math, n): _to_integer(getattr(pnp, n)) for n in ("ceil", "floor", "trunc")},
    cmath.log: _of_numbers(complex, _log),
    cmath.phase: _of_numbers(complex, pnp.angle),
    math.log: _of_numbers(float, _log),
    math.hypot: _of_numbers(float, _norm),
    math.dist: lambda p, q: _norm(*[_number(a) - _number(b) for a, b in zip(p, q, strict=True)]),
    math.isclose: _isclose,
    complex: _complex,
    float: _number,
    int: _to_integer(pnp.trunc),
}


def _rounding(x: object, ndigits: int | None = None) -> object:
    if ndigits is None or not isinstance(x, Tracer):
        return _serving(round, _round)(x, ndigits)
    return marked(_round(x, ndigits)._with_weak_type(x.weak_type))


def _fsum(items: Iterable[object]) -> object:
    return _serving(math.fsum, lambda xs: pnp.sum(pnp.stack(list(map(_number, xs)))))(list(items))


def _extreme(function: Function, is_better: Callable[[Array, Array], object]) -> Function:
    """`max` or `min`, which keeps the first of equal values whether or not they are known."""

    def better(best: object, x: object) -> object:
        a, b = (as_array(y, function.__name__) for y in (best, x))
        if a.size != 1 or b.size != 1:
            raise ValueError("The truth value of an array with more than one element is ambiguous.")
        return marked(pnp.where(as_array(is_better(b, a), "max"), b, a))

    def call(*args: object, **kwargs: object) -> object:
        if len(args) == 1 and isinstance(args[0], Iterable):
            args = (list(args[0]),)
        items = args[0] if len(args) == 1 and isinstance(args[0], list) else args
        if "key" not in kwargs and any(
            isinstance(x, Tracer) and known_value(x) is None for x in items
        ):
            return reduce(better, items)
        return function(*args, **kwargs)

    return call


def truth(x: Array) -> object:
    """A result that stands for a bool, as Python's own if it is one and its value is known."""
    value = known_value(x) if x.weak_type else None
    return scalar(x) if value is None else value.item()


def compared(result: Array, a: object, b: object, is_sum: bool) -> object:
    """An operator's boolean result for two scalars."""
    return truth(python_logic(result, a, b, is_sum))


def divided(result: Array, operation: Function, a: object, b: object) -> object:
    """A quotient or power of Python's numbers. Where NumPy's is not finite, Python's differs."""
    value = known_value(result)
    if value is None or cmath.isfinite(value.item()):
        return scalar(result)
    if isinstance(operation(known(a), known(b)), complex):
        return _python(as_array(operation(_number(a, complex), b), "power"))
    return scalar(result)


def _as_direct(x: object) -> object:
    """A value of the class that the direct call would hold."""
    if isinstance(x, Tracer) and x._stand_in:
        return np.empty(0) if x.shape else layout_of(x)
    return np.empty(0) if type(x) in (Mutable, Selection) else x


def type_of(x: object) -> type:
    """`type(x)`. With three arguments that reads its caller's frame, so it is not replaced."""
    return type(_as_direct(x))


def _isinstance(x: object, classes: type) -> bool:
    return isinstance(_as_direct(x), classes)


def _hasattr(x: object, name: str) -> bool:
    return hasattr(_as_direct(x), name)


def _getattr(x: object, name: str, *default: object) -> object:
    is_lacking = default and (direct := _as_direct(x)) is not x and not hasattr(direct, name)
    return default[0] if is_lacking else getattr(x, name, *default)


REPLACEMENTS: dict[object, Function] = {
    **{function: _serving(function, ours) for function, ours in _OURS.items()},
    getattr: _getattr,
    hasattr: _hasattr,
    isinstance: _isinstance,
    math.fsum: _fsum,
    max: _extreme(max, operator.gt),
    min: _extreme(min, operator.lt),
    round: _rounding,
}
