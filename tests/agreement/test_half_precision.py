"""Half precision gives what float32 does on the same numbers, to a few of its own roundings."""

import numpy as np

import pullback as pb
import pullback.numpy as pnp
from tests.agreement.draws import cases, drawn, lengths_around
from tests.agreement.outcomes import is_inexact, outcome, paths, with_gradient
from tests.agreement.test_sizes import is_modest
from tests.support import MODES, ROUNDS, generator

ROUNDINGS = 16
# These answer a question about the format, or draw other bits for it.
OF_THE_FORMAT = ("numpy.spacing", "random.")


def long_and_positive(row, seed):
    """Operands whose sums would stall in half precision, if the row can take them."""
    for lengths in lengths_around(row, 8192)[1:]:
        arrays = outcome(lambda n=lengths: drawn(row, "float32", seed, lengths=n, spoil=near_one))
        if not isinstance(arrays, Exception) and is_modest(row, arrays):
            return arrays
    return drawn(row, "float32", seed)


def near_one(rng, values):
    # Clear of 0.75, which the rows of `nn` take to a kink that rounding could cross.
    return 1 + np.tanh(values) / 5


def takes_floats(row):
    return {"float64", "float32"} & set(row.dtypes) and not row.name.startswith(OF_THE_FORMAT)


@cases("half", 0.25, takes_floats)
def test_half_precision_follows_float32(row, seed):
    rng = generator("half", row.name, seed)
    dtype = np.dtype([np.float16, pnp.bfloat16][rng.integers(2)])
    halves = [x.astype(dtype) if x.dtype == np.float32 else x for x in long_and_positive(row, seed)]
    singles = [x.astype(np.float32) if x.dtype == dtype else x for x in halves]
    function = with_gradient(row)
    expected = outcome(function, *singles)
    if isinstance(expected, Exception):
        expected, function = outcome(row.ours, *singles), row.ours
    direct = outcome(MODES["general"](function), *halves)
    runs = paths(row, xla=bool(ROUNDS or rng.random() < 0.15))
    for name, found in [
        ("general", direct),
        *((n, outcome(r(function), *halves)) for n, r in runs.items()),
    ]:
        print(name, dtype)  # pytest shows this with a failure.
        if isinstance(direct, Exception):
            assert type(found) is type(direct), f"{found!r}, but the direct call raises {direct!r}"
            assert isinstance(direct, TypeError | NotImplementedError) or isinstance(
                expected, Exception
            )
            continue
        assert not isinstance(found, Exception), found
        for y, first, single in zip(*map(pb.tree.leaves, (found, direct, expected)), strict=True):
            assert y.dtype == first.dtype
            assert_within_roundings(y, np.asarray(single), pnp.finfo(dtype))


def assert_within_roundings(half, single, info):
    """Measured over the whole array, since one entry may be ill-conditioned."""
    if not is_inexact(half) or half.shape != single.shape:
        return
    half, single = np.asarray(half).astype(complex), single.astype(complex)
    fits = abs(single) < float(info.max) / 2
    error = np.linalg.norm(half[fits] - single[fits])
    size = np.linalg.norm(np.maximum(abs(single[fits]), float(info.smallest_normal)))
    assert error <= ROUNDINGS * float(info.eps) * size
