"""Each rewriting rule applies where it should, and keeps values, ties, NaNs and infinities."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.interpreters.backends import numpy_code
from pullback.interpreters.evaluate import evaluate
from pullback.primitives.compilation import winners
from pullback.primitives.compilation.pipeline import optimize
from tests.agreement.draws import SEEDS
from tests.support import assert_close, draw, generator


def optimized(function, *args):
    program = optimize(pb.make_program(function)(*args))
    program.check()
    return program


def equations(program):
    for equation in program.equations:
        yield equation
        for inner in equation.subprograms():
            yield from equations(inner)


def names(program):
    return {equation.primitive.name for equation in equations(program)}


def assert_same(program, function, *args):
    """The optimised program runs on NumPy here, which is quicker than compiling it."""
    found = pb.jit(lambda *xs: evaluate(program, *xs), backend="numpy")(*map(pnp.asarray, args))
    assert_close(found, pb.tree.leaves(pb.jit(function, backend="numpy")(*args)))


def variants(x, seed):
    """The array, and the same with ties, and with entries that are not finite."""
    rng = generator("variants", seed)
    awkward = np.where(
        rng.random(x.shape) < 0.02, rng.choice([np.nan, np.inf, -np.inf], x.shape), x
    )
    return x, np.round(x), awkward


def log_sum_exp(x, axis):
    top = x.max(axis, keepdims=True)
    return pnp.log(pnp.exp(x - top).sum(axis)) + top.squeeze(axis)


def softmax(x, axis):
    powers = pnp.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - pnp.log(pnp.exp(shifted).sum(axis, keepdims=True))


def twice_the_shift(x, axis):
    return log_sum_exp(x, axis) + x.max(axis)


def across_the_shift(x, axis):
    powers = pnp.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(1 - axis, keepdims=True)


def with_an_epsilon(x, axis):
    powers = pnp.exp(x - x.max(axis, keepdims=True))
    return powers / (powers.sum(axis, keepdims=True) + 0.1)


def transposed_shift(x, axis):
    top = x.max(axis)
    return pnp.log(pnp.exp(x - pnp.expand_dims(top, 1 - axis)).sum(axis)) + top


def reversed_shift(x, axis):
    top = x.max(axis, keepdims=True)
    return pnp.log(pnp.exp(x - top).sum(axis)) + top.squeeze(axis)[::-1]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("function", "is_idle"),
    [
        *[(f, True) for f in (log_sum_exp, softmax, log_softmax)],
        *[(f, False) for f in (twice_the_shift, across_the_shift, with_an_epsilon)],
        *[(f, False) for f in (transposed_shift, reversed_shift)],
    ],
)
def test_a_maximum_that_only_shifts_gets_no_cotangent(function, is_idle, axis):
    gradient = pb.grad(lambda x: pnp.sin(function(x, axis)).sum())
    x = draw(generator("shift"), (12, 12))
    program = optimized(gradient, x)
    assert ("equal" not in names(program)) is is_idle
    for seed in SEEDS:
        for values in variants(x, seed):
            assert_same(program, gradient, values)


def test_a_shift_keeps_its_cotangent_in_a_row_that_is_masked_whole():
    def total(x, seen):
        top = x.max(1, keepdims=True)
        return (pnp.log(pnp.where(seen, pnp.exp(x - top), 0).sum(1, keepdims=True)) + top).sum()

    x, seen = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([[True, False], [False, False]])
    for gradient in (pb.grad(total), pb.jit(pb.grad(total))):
        assert_close(gradient(x, seen), np.array([[1.0, 0.0], [0.0, 1.0]]))


def nearest(points, centres):
    return ((points[:, None] - centres) ** 2).sum(-1).min(1).sum()


def farthest_by_column(points, centres):
    return pnp.sin(abs(centres.T[:, :, None] - points.T[:, None]).sum(0).max(0)).sum()


def in_batches(points, centres):
    gaps = points.reshape(4, -1, 1, 8) - centres * centres[0]
    return pnp.log1p((gaps**2).sum(-1).min(-1)).sum()


@pytest.mark.parametrize("function", [nearest, farthest_by_column, in_batches])
def test_only_the_winners_of_an_extremum_are_differentiated(function, monkeypatch):
    monkeypatch.setattr(winners, "_FEWEST_ENTRIES", 0)
    rng, gradient = generator("winners"), pb.grad(function, (0, 1))
    points, centres = draw(rng, (40, 8)), draw(rng, (12, 8))
    program = optimized(gradient, points, centres)
    assert "while" in names(program)
    for seed in SEEDS:
        for values in variants(points, seed):
            assert_same(program, gradient, values, np.round(centres))
    assert_same(program, gradient, points, np.ones_like(centres))
    assert_close(
        pb.jit(gradient)(np.round(points), centres // 1), gradient(np.round(points), centres // 1)
    )


def test_constant_whole_exponents_are_taken_by_squaring():
    def powers(x):
        return x[:, None] ** pnp.arange(40)

    x = np.array([0.0, -0.0, -1.5, 0.3, 1e10, 1e-5, np.inf, -np.inf, np.nan])
    assert "power" not in names(optimized(powers, x))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(pb.jit(powers)(x), x[:, None] ** np.arange(40), rtol=1e-14)
    for exponents in ([0.5, 1], [-1, 2], [1, 200]):
        assert "power" in names(optimized(lambda x, n=exponents: x[:, None] ** np.array(n), x))


def test_a_branch_that_reads_an_entry_returns_no_whole_array():
    def total(x):
        def step(i, total):
            return total + pb.lax.cond(i % 2 == 0, lambda: pnp.log(x[i]) * x[i + 1], lambda: x[i])

        return pb.lax.fori_loop(0, 20, step, 0.0)

    x = np.linspace(0.5, 2, 200) * (-1) ** np.arange(200)
    program = optimized(pb.grad(total), x)
    branches = [e for e in equations(program) if e.primitive.name == "cond"]
    assert branches
    assert all(y.size == 1 for e in branches for y in e.outputs)
    assert_close(pb.jit(pb.grad(total))(x), pb.grad(total)(x))


def test_an_unjitted_loop_generates_its_code_once_and_still_sees_new_data(monkeypatch):
    weights, made = np.ones(3), []
    gradient = pb.grad(lambda x: pb.lax.fori_loop(0, 3, lambda _, y: y * weights, x).sum())
    assert_close(gradient(np.ones(3)), weights)
    original = numpy_code.inline_program
    monkeypatch.setattr(numpy_code, "inline_program", lambda *a: made.append(a) or original(*a))
    weights[:] = 2
    assert_close(gradient(np.ones(3)), weights**3)
    assert not made
