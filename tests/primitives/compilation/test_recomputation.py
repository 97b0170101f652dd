"""XLA may compute a value twice and round it differently. No derivative may depend on that."""

import os
import subprocess
import sys

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.primitives.compilation.pipeline import optimize
from pullback.primitives.elementwise.pinning import pin
from tests.support import assert_close, generator

# Each is unchanged by adding a number to all its entries, but for that number.
EXTREMES = {
    "max": lambda z: pnp.max(z, 0),
    "min": lambda z: pnp.min(z.T, 0),
    "cummax": lambda z: pb.lax.cummax(z, 0),
    "cummin": lambda z: pb.lax.cummin(z, 1, reverse=True),
    "segment_max": lambda z: pb.ops.segment_max(z.T, np.arange(len(z)) % 2, 2),
    "at_min": lambda z: z[:2].at[np.arange(len(z)) % 2].min(z.T[::-1] + 0.5),
    "maximum": lambda z: pnp.maximum(z, z.T),
    "fmin": lambda z: pnp.fmin(z, z.T),
    "sort": lambda z: pnp.sort(z, 0)[-2:],
    "top_k": lambda z: pb.lax.top_k(z, 2)[0],
    "logsumexp": lambda z: pb.nn.logsumexp(z / 0.2, 1) * 0.2,
}


def fed_by_products(extreme):
    def loss(c, g, shift):
        return extreme(c * g[:, None] - g[:, None] * g[None] + shift).mean()

    return pb.value_and_grad(loss, (0, 1, 2))


def operands(size, dtype=np.float64):
    rng = generator("products", size)
    return [rng.normal(size=shape).astype(dtype) for shape in [(size, size), size, ()]]


def check_every_extreme(size):
    def results(*args):
        return {name: fed_by_products(extreme)(*args) for name, extreme in EXTREMES.items()}

    expected, actual = results(*operands(size)), pb.jit(results)(*operands(size))
    for name in EXTREMES:
        assert_close(actual[name], expected[name])


@pytest.mark.parametrize("name", ["max", "cummax", "segment_max", "fmin"])
def test_the_winner_keeps_its_share_when_compiled(name):
    function = fed_by_products(EXTREMES[name])
    result = pb.jit(function)(*operands(5))
    assert_close(result, function(*operands(5)))
    assert float(result[1][2]) == pytest.approx(1)


def test_the_winner_keeps_its_share_without_xlas_optimisations():
    code = f"from {__name__} import check_every_extreme; check_every_extreme(5)"
    environment = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_shares_sum_to_one_where_only_rounding_parts_the_contenders():
    def total(a, b, c, one, other):
        return pnp.maximum(a * b + c * a + one, c * a + other + b * a).sum()

    a, b, c = generator("contenders").normal(size=(3, 200))
    first, second = pb.jit(pb.grad(total, (3, 4)))(a, b, c, np.zeros(200), np.zeros(200))
    assert (first + second).tolist() == [1] * 200


@pytest.mark.parametrize("through", [lambda f: f, pb.grad])
def test_a_value_equals_its_own_maximum_when_compiled(through):
    def winnings(x):
        z = x / 0.2
        gaps = z - z.max(0)
        return pnp.where((gaps == 0) & (z == z.max(0)), x, gaps * 1e-3).sum()

    x = pnp.array(operands(5)[0])
    assert_close(pb.jit(through(winnings))(x), through(winnings)(x))


def test_a_stencil_is_not_pinned():
    program = pb.make_program(lambda u: pnp.diff(u * u))(np.ones(5))
    assert pin not in [equation.primitive for equation in optimize(program).equations]


def test_true_ties_share_equally_when_compiled():
    def largest(c, g):
        return pnp.max(c * g - g * g)

    slope = pb.jit(pb.grad(largest))(np.array([0.7, 0.1, 0.7, 0.7]), 0.3)
    assert_close(slope, np.array([0.1, 0, 0.1, 0.1]))


@pytest.mark.parametrize("function", [pb.nn.softmax, pb.nn.log_softmax, pb.nn.logsumexp])
def test_a_very_low_temperature_does_not_overflow(function):
    x = generator("cold").normal(size=(4, 5)).astype(np.float32)

    def cold(x):
        return function(x * 1.1e12, 1)

    assert_close(pb.jit(cold)(x), cold(x))


def test_a_nan_survives_reductions_that_xla_gives_to_a_library():
    x = np.linspace(-1, 1, 8192).reshape(2, -1).astype(np.float32)
    x[0, 5], x[0, 9] = np.nan, np.inf

    def reductions(x):
        rows = [pnp.maximum(x, 0), pnp.minimum(0, x), pnp.clip(x, 0, 1), pb.nn.softplus(x)]
        rows += [pb.nn.softmax(x), pb.nn.log_softmax(x), pb.lax.cummax(x, 1)]
        others = [x.max(1), x.min(1), x.T.max(0), pb.nn.logsumexp(x, 1)]
        return [
            *others,
            *(row.mean(1) for row in rows),
            pb.ops.segment_max(x, pnp.arange(2), 2)[:, 5],
        ]

    assert [pnp.isnan(y).tolist() for y in pb.jit(reductions)(x)] == [[True, False]] * 12


@pytest.mark.parametrize(
    "function",
    [
        lambda z: pnp.searchsorted(pnp.sort(z), z),
        lambda z: pnp.sqrt(z - z[z.argmin()]) == 0,
        lambda z: pnp.sqrt(z - pnp.sort(z)[0]) == 0,
        lambda z: pnp.sqrt(z + (-z).max()) == 0,
        lambda z: pnp.sign(z - pnp.median(z)),
    ],
)
def test_a_value_is_found_among_its_own_entries_when_compiled(function):
    def both(a, b, c):
        return function((a * b + c * a).ravel()), function((a / 0.2).ravel())

    compiled = pb.jit(both)
    for arrays in generator("own entries").normal(size=(20, 3, 5, 5)):
        assert_close(compiled(*arrays), both(*arrays))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_exact_quotient_is_rounded_to_itself_when_compiled(dtype):
    def counts(a, b, divisor):
        return pnp.floor(a / 49), (b / 41).astype(int), a / divisor == b / 41

    k = np.arange(2000, dtype=dtype)
    assert_close(pb.jit(counts)(49 * k, 41 * k, 49.0), [k, k.astype(int), k == k])
