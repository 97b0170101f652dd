"""Each pass applies where it should, and changes no result, NaNs and infinities included."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pullback as pb
import pullback.numpy as pnp
from pullback.interpreters.passes.repeats import Run, repeats
from pullback.interpreters.passes.switches import PASSES
from pullback.primitives.compilation.pipeline import optimize
from tests.random_programs import CONSTANT, programs
from tests.support import MODES, assert_close, draw, generator

A, B = draw(generator("passes"), (2, 3, 3))
X = draw(generator("vector"), (40,))


def optimized(function, *args):
    program = optimize(pb.make_program(function)(*args))
    program.check()
    return program


def names(program):
    return [equation.primitive.name for equation in program.equations]


def inner_names(program):
    return [name for e in program.equations for inner in e.subprograms() for name in names(inner)]


def assert_unchanged(function, *args):
    assert_close(pb.jit(function)(*args), MODES["numpy"](function)(*args), tol=1e-9)


def neighbours(x, steps):
    for _ in range(steps):
        x = x + 0.01 * pnp.sin(pnp.roll(x, 1)) * x
    return x.sum()


def with_constants(x, steps):
    for n in range(steps):
        x = x + 0.01 * n * pnp.sin(x[::-1]) + np.cos(np.arange(40) * n)
    return x.prod()


def by_index(x, steps):
    x, y = pnp.tile(x, 3), pnp.zeros(120)
    for n in range(1, steps):
        y = y.at[n].set(pnp.sin(y[n - 1]) + x[n : n + 2].prod())
    return (y**2).sum()


def collecting(x, steps):
    states = []
    for row in pnp.outer(pnp.arange(steps) / steps, x):
        x = pnp.tanh(x[::-1] * row + x.mean())
        states.append(x)
    return (pnp.stack(states) ** 2).sum()


def two_back(x, steps):
    earlier = 0.9 * x
    for _ in range(steps):
        earlier, x = x, 2 * x - earlier + 0.01 * pnp.sin(pnp.roll(x, 1))
    return (x * earlier).sum()


def branching(x, steps):
    for _ in range(steps):
        x = pb.lax.cond(x[0] > 0, pnp.sin, lambda x: pnp.cos(x) - 0.5, pnp.roll(x, 1)) * 1.5
    return x.sum()


@pytest.mark.parametrize(
    "loop", [neighbours, with_constants, by_index, collecting, two_back, branching]
)
def test_a_python_loop_and_its_gradient_are_rolled(loop):
    both = pb.value_and_grad(loop)
    lengths = [len(optimized(lambda x, n=n: both(x, n), X).equations) for n in (40, 100)]
    assert lengths[1] <= lengths[0] + 4
    assert_unchanged(lambda x: both(x, 40), X)


def test_nested_python_loops_are_both_rolled():
    def nested(x):
        for _ in range(10):
            x = x * pnp.cos(neighbours(x, 30))
        return x

    assert "scan" in inner_names(optimized(nested, X))
    assert_unchanged(nested, X)


def test_occasional_snapshots_do_not_keep_every_step():
    def snapshots(x):
        kept = []
        for n in range(200):
            x = pnp.sin(pnp.roll(x, 1))
            kept += [x] * (n % 50 == 7)
        return kept

    assert max(var.size for e in optimized(snapshots, X).equations for var in e.outputs) < 10 * 40
    assert_unchanged(snapshots, X)


def test_chains_that_fuse_and_layers_with_their_own_weights_are_left_alone():
    def chain(x):
        for _ in range(50):
            x = pnp.sin(x) * 1.01 + 0.1
        return x.sum()

    def layers(weights, x):
        for w in weights:
            x = pnp.tanh(x @ w + 1)
        return x.sum()

    assert "scan" not in names(optimized(pb.grad(chain), np.ones(10_000)))
    assert "scan" not in names(optimized(pb.grad(layers), [np.eye(40)] * 30, X))


def test_repeats_are_found_at_every_scale():
    step = [1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 3]
    found = set(repeats([9, *step * 7, 8], 6))
    assert {Run(1, 13, 7), Run(1, 2, 6), Run(14, 2, 6)} <= found
    assert not list(repeats(range(100), 6))


@settings(max_examples=8)
@given(programs(depth=0, length=4), st.sampled_from([1.0, np.nan, np.inf]))
def test_random_python_loops_give_the_same_with_the_passes_on_and_off(program, odd):
    def looped(a, b):
        rows, kept = pnp.concatenate([b] * 6), []
        for n in range(14):
            a, b = pnp.sin(program.on(pb)(a, b + rows[n : n + 3])) * (n / 40), a
            kept.append(a[1])
        return pnp.stack(kept).sum()

    both, a = pb.value_and_grad(looped, (0, 1)), np.where(CONSTANT.max() == CONSTANT, odd, A)
    with pb.config(roll_loops=False):
        assert "scan" not in names(optimized(both, a, B))
    assert_unchanged(both, a, B)


def recurrent(weights, xs):
    def step(h, x):
        h = pnp.tanh(x @ weights[0] + h @ weights[1])
        return h, h @ weights[2]

    return (pb.lax.scan(step, pnp.zeros((xs.shape[1], 24)), xs)[1] ** 2).mean()


@pytest.mark.parametrize("odd", [1.0, np.nan])
def test_only_the_recurrent_products_stay_in_a_scan(odd):
    weights, xs = list(draw(generator(0), (3, 24, 24)) / 5), draw(generator(1), (6, 16, 24))
    xs[4, 0, 0] = odd
    gradient = pb.grad(recurrent, (0, 1))
    assert inner_names(optimized(gradient, weights, xs)).count("dot") == 2
    assert_unchanged(gradient, weights, xs)
    with pb.config(move_products=False):
        assert inner_names(optimized(gradient, weights, xs)).count("dot") == 9


def test_a_product_stays_if_stacking_it_would_take_too_much_memory():
    def widened(w, xs):
        return pb.lax.scan(lambda total, x: (total * (x @ w).max(), None), 1.0, xs)[0]

    shapes = [pb.ShapeDtypeStruct(shape, float) for shape in [(4, 100_000), (1000, 4)]]
    assert "dot" in inner_names(optimized(widened, *shapes))


def test_a_loop_over_entries_updates_its_gradient_in_place():
    def total(x):
        return pb.lax.fori_loop(0, 45, lambda i, s: s + pnp.nan_to_num(x[i]) * x[i // 2], 0.0)

    program = optimized(pb.grad(total), X)
    whole = [
        e.primitive.name
        for loop in program.equations
        for body in loop.subprograms()
        for e in body.equations
        if e.outputs[0].shape == X.shape
    ]
    assert set(whole) == {"dynamic_update"}
    assert_unchanged(pb.grad(total), X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: pb.lax.scan(lambda c, _: ((c[0] * 2, c[0]), None), (x, x + 1), length=1)[0][1],
        lambda x: pb.lax.fori_loop(0, 9, lambda _, c: c + (x * 3).astype(int) * 0, x),
        pb.grad(lambda x: pb.lax.fori_loop(0, x.argmax(), lambda _, c: pnp.sin(c), x).sum()),
    ],
)
def test_a_fused_loop_survives_operands_that_xla_finds_unused(function):
    assert_unchanged(function, np.linspace(0, 1, 1000))


@pytest.mark.parametrize("shape", [(5000,), (3, 300), (300, 3), (2000, 3), (2, 300, 2)])
def test_lowerings_chosen_by_shape_agree_with_numpy(shape):
    x = 1 + draw(generator(shape), shape) / 100
    x.flat[[7, 500]] = 0, np.inf

    def everything(x):
        running = [f(x, axis) for f in (pnp.cumsum, pnp.cumprod, pnp.sum) for axis in range(x.ndim)]
        return running, pb.grad(lambda x: x.prod(0).sum())(x)

    assert_unchanged(everything, x)


@settings(max_examples=6)
@given(programs(depth=1, length=4), st.sampled_from(PASSES))
def test_random_scans_give_the_same_with_any_pass_off(program, name):
    def looped(a, b):
        return pb.lax.scan(lambda c, x: (pnp.sin(program.on(pb)(c, b * x)), c), a, X[:5])[1].sum()

    gradient = pb.jit(pb.grad(looped, (0, 1)))
    with pb.config(**{name: False}):
        expected = gradient(A, B)
    assert_close(gradient(A, B), expected, tol=1e-9)


@pytest.mark.parametrize("kept", [(7, 57, 107), (0, 199), (198,)])
def test_the_steps_that_are_not_kept_overwrite_no_snapshot(kept):
    def snapshots(x):
        states = []
        for _ in range(200):
            x = pnp.roll(x, 1) * 1.01 + 0.1
            states.append(x)
        return [states[n] for n in kept], x

    assert "scan" in names(optimized(snapshots, X))
    assert_unchanged(snapshots, X)


def test_two_equal_effects_both_run():
    seen = []
    once = pb.make_program(lambda x: pb.debug.callback(seen.append, x))(1.0)
    for backend in ("xla", "numpy"):
        pb.jit(lambda x: (once(x), once(x)), backend=backend)(np.array(1.0))
    assert seen == [1] * 4
    # An equation is merged by its results, which a loop has even if its effect has none.
    loop = pb.make_program(lambda x: pb.lax.fori_loop(0, 1, lambda _, x: once(x) or x + 1, x))(1.0)
    for backend in ("xla", "numpy"):
        assert pb.jit(lambda x: loop(x) + loop(x), backend=backend)(np.array(1.0)) == 4
    assert seen == [1] * 8
