"""Checking derivatives against finite differences."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from pullback._frontend.arrays import as_array, is_array_like
from pullback._frontend.boundary import Function, call_with, check_callable, require_top_level
from pullback._frontend.stand_ins import kinds_of, marked
from pullback._frontend.trees import argument_path, flatten_arrays
from pullback._inspect.direct_call import ADVICE, direct_results
from pullback._transforms.autodiff import jvp, vjp
from pullback._transforms.entry import transformed
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.types import float_info, is_inexact

# From inexact arrays to inexact arrays.
_Flat: TypeAlias = Callable[..., list[Array]]
_MODES = {"fwd": "forward", "rev": "reverse"}


def _pairing(xs: Iterable[object], ys: Iterable[object]) -> float:
    return sum(np.sum(np.asarray(x, complex) * np.asarray(y, complex)).real for x, y in zip(xs, ys))


def _arrays(value: object) -> list[Array]:
    return [x for x in flatten_arrays(value, "check_grads: the result")[0] if is_inexact(x.dtype)]


class _Checker:
    def __init__(
        self, modes: Sequence[str], atol: float | None, rtol: float | None, eps: float | None
    ) -> None:
        self.modes, self.atol, self.rtol, self.eps = modes, atol, rtol, eps
        self.rng = np.random.default_rng(0)

    def like(self, x: Array) -> Array:
        real, imaginary = self.rng.normal(size=(2, *x.shape))
        return HostArray(
            np.asarray(real + 1j * imaginary if x.dtype.kind == "c" else real, x.dtype)
        )

    def differences(
        self, along: _Flat, x: Array, direction: Array, weights: list[Array]
    ) -> Iterator[tuple[float, float]]:
        """Estimates of a slope, each with its tolerance. No one step suits every function."""
        epsilon = max(float(float_info(array.dtype).eps) for array in (x, *weights))
        size = float(np.abs(np.asarray(x)).max(initial=0)) or 1.0
        usual = epsilon ** (1 / 3)
        for step in [self.eps] if self.eps else [usual, usual * size, usual * size / 30]:
            ahead, behind = (along(x + h * direction) for h in (step, -step))
            slope = (_pairing(ahead, weights) - _pairing(behind, weights)) / (2 * step)
            changes = [np.abs(np.asarray(a - b)) / (2 * step) for a, b in zip(ahead, behind)]
            sizes = [abs(w) for w in weights]
            noise = 4 * epsilon * _pairing(map(abs, ahead), sizes) / step
            # Independent terms add up like this, so a sum of them that happens to be small passes.
            typical = math.sqrt(_pairing([c * c for c in changes], [w * w for w in sizes]))
            rtol = 2 * usual if self.rtol is None else self.rtol
            yield slope, rtol * typical + (noise if self.atol is None else self.atol)

    def compare(self, along: _Flat, x: Array, mode: str, what: str) -> None:
        direction, weights = self.like(x), list(map(self.like, along(x)))
        if mode == "fwd":
            found = _pairing(_arrays(jvp(along, (x,), (direction,))[1]), weights)
        else:
            found = _pairing(_pulled_back(along, [x], weights), [direction])
        estimates = list(self.differences(along, x, direction, weights))
        # The least noisy estimate must not be outvoted by one that is too noisy to disagree.
        least = min((tolerance for _, tolerance in estimates if tolerance == tolerance), default=0)
        if not any(
            abs(found - slope) <= min(tolerance, 100 * least) for slope, tolerance in estimates
        ):
            raise AssertionError(
                f"check_grads: {what} is {found:.8g} along a random direction, but finite "
                f"differences give {estimates[0][0]:.8g}. Look at the custom rules that it uses, "
                "unless the point is at a kink."
            )

    def check(
        self, function: _Flat, xs: list[Array], names: list[str], order: int, path: tuple[str, ...]
    ) -> None:
        for mode in self.modes:
            modes = " over ".join([_MODES[mode], *path])
            for n, (x, name) in enumerate(zip(xs, names)):

                def along(value: Array, n: int = n) -> list[Array]:
                    return function(*xs[:n], value, *xs[n + 1 :])

                self.compare(
                    along,
                    x,
                    mode,
                    f"the derivative of order {len(path) + 1} in {name} ({modes} mode)",
                )
        for mode in self.modes if order > 1 else ():
            self.check(
                self.derived(function, xs, mode), xs, names, order - 1, (_MODES[mode], *path)
            )

    def derived(self, function: _Flat, xs: list[Array], mode: str) -> _Flat:
        if mode == "fwd":
            directions = list(map(self.like, xs))
            return lambda *ys: _arrays(jvp(function, list(ys), directions)[1])
        weights = list(map(self.like, function(*xs)))
        return lambda *ys: _pulled_back(function, ys, weights)


def _pulled_back(function: _Flat, xs: Sequence[Array], weights: list[Array]) -> list[Array]:
    pull_back = vjp(function, *xs)[1]
    assert callable(pull_back)
    return _arrays(pull_back(weights))


def _compare_values(function: _Flat, xs: list[Array], direct: Sequence[Array] | None) -> None:
    """Right derivatives of some other function are of no use."""
    if direct is None:
        return
    found = _arrays(vjp(function, *xs)[0])
    expected = [y for y in direct if is_inexact(y.dtype)]
    if [y.shape for y in found] != [y.shape for y in expected]:
        raise AssertionError(f"check_grads: the direct call's results have other shapes. {ADVICE}")
    scale = max(float(np.nan_to_num(np.abs(np.asarray(x))).max(initial=0)) for x in xs)
    for ours, theirs in zip(found, expected):
        bound = max(float(float_info(y.dtype).eps) for y in (ours, theirs)) ** 0.5
        a, b = np.asarray(ours, complex), np.asarray(theirs, complex)
        floor = bound * np.abs(b[np.isfinite(b)]).max(initial=bound * scale)
        if not np.allclose(a, b, bound, floor, equal_nan=True):
            raise AssertionError(
                f"check_grads: the result is {ours} while it is differentiated, but {theirs} in "
                f"the direct call. {ADVICE}"
            )


@transformed
def check_grads(
    f: Function,
    args: Sequence[object],
    order: int = 2,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raise `AssertionError` unless the derivatives of `f` at `args` match finite differences.

    Each array among the arguments is checked apart, in every mixture of `modes`, up to `order`.
    Integers are held fixed. The tolerances and the step `eps` suit the dtype unless they are given.
    The value must also be that of a direct call on copies of the arguments, if `f` can take them.

    >>> pb.check_grads(lambda x, y: pnp.sin(x) * y, (0.5, pnp.arange(3.0)))
    """
    check_callable(f, "check_grads")
    require_top_level("check_grads")
    if not isinstance(args, tuple | list):
        raise TypeError("check_grads: args must be a tuple, as in check_grads(f, (x,)).")
    if order < 1 or not modes or not set(modes) <= set(_MODES):
        raise ValueError(
            'check_grads: order must be at least 1, and modes a list of "fwd" and "rev".'
        )
    leaves, structure = tree.flatten((tuple(args), {}))
    arrays = {
        n: as_array(x, "check_grads")._kept() for n, x in enumerate(leaves) if is_array_like(x)
    }
    varied = {n: x for n, x in arrays.items() if is_inexact(x.dtype)}

    fixed = {n: x for n, x in enumerate(leaves) if n not in varied and isinstance(x, np.ndarray)}
    kinds = kinds_of(leaves)

    def flat(*xs: Array) -> list[Array]:
        given: dict[int, object] = {n: marked(x, kinds[n]) for n, x in zip(varied, xs)}
        # The function may write to an ndarray.
        given |= {n: x.copy("K") for n, x in fixed.items()}
        return _arrays(
            call_with(f, structure.unflatten(given.get(n, x) for n, x in enumerate(leaves)))
        )

    if not (varied and flat(*varied.values())):
        raise TypeError(
            "check_grads: there is nothing to check, as the arguments or the results are all "
            "integers."
        )
    _compare_values(flat, list(varied.values()), direct_results(f, (tuple(args), {})))
    names = [argument_path(structure, n) for n in varied]
    _Checker(modes, atol, rtol, eps).check(flat, list(varied.values()), names, order, ())
