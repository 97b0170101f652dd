"""A function of a tree, as the functions of one NumPy vector that SciPy's solvers take."""

from __future__ import annotations

import copy
import inspect
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
from scipy.optimize import OptimizeResult

from pullback import sparse as sparse_derivatives
from pullback._frontend import dtypes
from pullback._frontend.boundary import (
    Function,
    check_callable,
    name_of,
    named_like,
    require_top_level,
)
from pullback._frontend.ravel import Layout, is_numbers, point_arrays, raveled
from pullback._frontend.stand_ins import NDARRAY
from pullback._frontend.trees import flatten_arrays
from pullback._transforms.entry import transformed
from pullback._transforms.jacobians import value_and_jacobian
from pullback._transforms.jit.jitted import jit
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.errors import NotFiniteError
from pullback.core.quiet import quietly
from pullback.core.types import Value
from pullback.primitives.elementwise.casts import cast

_SECONDS_BETWEEN_REPORTS = 1.0

OnVector: TypeAlias = Callable[..., Value]

# Asking SciPy for one of these gets the exact derivative instead.
DIFFERENCE_SCHEMES = ("2-point", "3-point", "cs")

# SciPy's options that hold a number, or a column, for each unknown.
_VECTOR_OPTIONS = ("diag", "offset", "scale")
_MATRIX_OPTIONS = ("direc", "hess_inv0", "initial_simplex")


def _is_reordered(node: object) -> bool:
    """Whether it is a dict that flattens in another order than it was written in."""
    if not isinstance(node, dict) or isinstance(node, OrderedDict):
        return False
    places = list(range(len(node)))
    return tree.flatten(dict(zip(node, places)))[0] != places


def without_derivative(function: Function) -> Function:
    """For `jac=True`, which says that the function returns a value and its derivative."""

    def value(*args: object, **kwargs: object) -> object:
        pair = function(*args, **kwargs)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(
                f"With jac=True, {name_of(function)} must return a value and its derivative. "
                "Leave jac out: the derivative is worked out for you."
            )
        return pair[0]

    return named_like(function, value)


def as_arguments(args: object) -> tuple[object, ...]:
    return args if isinstance(args, tuple) else (args,)


class Problem:
    """The unknowns are real, and as wide as `default_float` allows whatever `x0` is."""

    def __init__(self, name: str, x0: object, jit: bool, sparse: bool, progress: bool) -> None:
        require_top_level(name)
        arrays, structure = point_arrays(x0, f"{name}: x0")
        if not sum(x.size for x in arrays) or any(x.dtype.kind == "c" for x in arrays):
            raise TypeError(
                f"{name}: x0 must hold real numbers, at least one. Split a complex one into its "
                "parts."
            )
        arrays = [cast(x, dtypes.default("f")) for x in arrays]
        self.name, self.compiles, self.sparse, self.progress = name, jit, sparse, progress
        # SciPy would give the function an ndarray for a pandas object.
        layout = Layout.of(arrays, structure, x0)
        self.layout = layout._replace(kinds=tuple(kind and NDARRAY for kind in layout.kinds))
        self.reordered = next(filter(_is_reordered, tree.flatten(x0, _is_reordered)[0]), None)
        self.start: Value = np.array(raveled(arrays), np.float64)
        self.evaluations, self.least, self.reported = 0, math.inf, -math.inf

    def flat(
        self, function: Function, args: object = (), kwargs: Mapping[str, object] = {}
    ) -> Callable[[Array], Array]:
        """The function from a vector to the vector of its results."""
        check_callable(function, self.name)
        extra = as_arguments(args)

        def flat(vector: Array) -> Array:
            result = function(self.layout.unravel(vector), *extra, **kwargs)
            values = raveled(flatten_arrays(result, f"{self.name}: the result")[0])
            if values.dtype.kind == "c":
                raise TypeError(
                    f"{self.name}: {name_of(function)} returned complex numbers. Return their "
                    "real and imaginary parts."
                )
            return values

        return named_like(function, flat)

    def compiled(self, function: Function) -> Function:
        return jit(function) if self.compiles else transformed(function)

    def on_numpy(self, function: Function) -> OnVector:
        """SciPy writes to what it is given, and to what it gave, so both are copied."""
        run = self.compiled(function)
        return lambda *vectors: np.array(
            run(*(HostArray(np.array(x, float)) for x in vectors)), float
        )

    def jacobian(self, flat: Function) -> Callable[[Value], object]:
        if self.sparse:
            return sparse_derivatives.jacobian(flat, jit=self.compiles)
        return self.on_numpy(lambda x: value_and_jacobian(flat)(x)[1])

    def system(
        self,
        function: Function,
        args: object,
        kwargs: Mapping[str, object],
        what: str,
        measure: Callable[[Value], float],
    ) -> tuple[OnVector, Callable[[Value], object]]:
        """Residuals and their Jacobian, which refuse to start where they are not finite."""
        flat = self.flat(function, args, kwargs)
        values, slopes = self.on_numpy(flat), self.jacobian(flat)
        started = False

        def residuals(x: Value) -> Value:
            result = values(x)
            if not self.evaluations:
                self.require_finite("a residual", result, "f")
            self.report(what, quietly(measure, result))
            return result

        def jacobian(x: Value) -> object:
            nonlocal started
            result = slopes(x)
            if not started:
                self.require_finite("the Jacobian", result, "pullback.jacobian(f)")
            started = True
            return result

        return residuals, jacobian

    def require_finite(self, what: str, values: object, call: str) -> None:
        entries = np.asarray(
            values if isinstance(values, np.ndarray) else getattr(values, "data", values)
        )
        if not np.isfinite(entries).all():
            raise NotFiniteError(
                f"{self.name}: {what} is {'NaN' if np.isnan(entries).any() else 'infinite'} at the "
                f"start. pullback.debug.explain_nan({call}, x0, *args) says why."
            )

    def report(self, what: str, value: float, last: bool = False) -> None:
        """Count an evaluation, and show the least value so far if it is time to."""
        self.evaluations += not last
        self.least = value if last else min(self.least, value)
        now = time.monotonic()
        due = self.evaluations.bit_count() == 1 or now > self.reported + _SECONDS_BETWEEN_REPORTS
        if self.progress and (last or due):
            self.reported = now
            print(
                f"{self.name}: evaluation {self.evaluations}, {'final' if last else 'least'} "
                f"{what} {self.least:.10g}",
                flush=True,
            )

    def require_one_order(self, what: str) -> None:
        """Refuse a flat argument that could follow a dict's keys as written, or as sorted."""
        if isinstance(self.reordered, dict):
            raise ValueError(
                f"{self.name}: it is not clear which unknown each entry of {what} belongs to, "
                f"because x0 has a dict whose keys {list(self.reordered)} are not in sorted order. "
                "Give bounds and scales as trees like x0, or write the keys in sorted order."
            )

    def supplied(
        self, derivative: Function, what: str, args: object = (), kwargs: Mapping[str, object] = {}
    ) -> Function:
        """The user's own matrix of derivatives, or product with one, as a function of a vector."""
        self.require_one_order(what)
        extra = as_arguments(args)
        return lambda x, *rest: derivative(self.layout.as_numpy(x), *rest, *extra, **kwargs)

    def options(self, given: Mapping[str, object] | None) -> dict[str, object]:
        """SciPy's options, with those that are for each unknown in the vector's order."""
        options = dict(given or {})
        for name, value in options.items():
            if value is not None and name in _VECTOR_OPTIONS:
                options[name] = self.entrywise(value, name)
            elif value is not None and name in _MATRIX_OPTIONS:
                self.require_one_order(name)
        return options

    def entrywise(self, given: object, what: str) -> Value:
        """A number for each unknown: from one, from a vector, or from a tree like `x0`."""
        layout = self.layout
        if isinstance(given, int | float) or hasattr(given, "__array__") or is_numbers(given):
            values = np.asarray(given, float)
            if values.shape in ((), (1,), (layout.size,)):
                if (values != values.flat[0]).any():
                    self.require_one_order(what)
                return np.array(np.broadcast_to(values, layout.size))
        parts = tree.match(layout.structure, given, f"{self.name}: {what} must be like x0")
        return np.concatenate(
            [np.broadcast_to(np.asarray(x, float), t.shape) for x, t in zip(parts, layout.types)],
            None,
        )

    def callback(self, callback: Function | None) -> Function | None:
        """A callback that sees trees. SciPy chooses what to pass by the parameter's name."""
        if callback is None:
            return None
        if set(inspect.signature(callback).parameters) != {"intermediate_result"}:
            return lambda x, *rest: callback(self.layout.as_numpy(x), *rest)

        def with_result(intermediate_result: OptimizeResult) -> object:
            shown = copy.copy(intermediate_result)
            shown["x"] = self.layout.as_numpy(shown["x"])
            return callback(intermediate_result=shown)

        return with_result
