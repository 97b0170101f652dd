"""The types of a carry, what passes through unchanged, and what a staged function closes over."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import lax
from tests.support import assert_close

TWICE = {
    "fori_loop": lambda f, x: lax.fori_loop(0, 2, lambda _, x: f(x), x),
    "scan": lambda f, x: lax.scan(lambda x, _: (f(x), None), x, length=2)[0],
    "while_loop": lambda f, x: lax.while_loop(
        lambda s: s[0] < 2, lambda s: (s[0] + 1, f(s[1])), (0, x)
    )[1],
}


@pytest.mark.parametrize("twice", TWICE.values(), ids=TWICE)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("reads_outer_carry", [False, True])
def test_nested_loops_with_weak_carries_are_staged_few_times(twice, dtype, reads_outer_carry):
    depth, calls = 10, []

    def nested(level, x, outer):
        if not level:
            calls.append(None)
            return x
        extra = outer if reads_outer_carry else 0
        return twice(lambda total: total + nested(level - 1, x, total) + 0 * extra, 0.0)

    assert_close(nested(depth, dtype(1), 0.0), dtype(2**depth))
    assert len(calls) <= depth**2


def test_an_inner_carry_follows_the_type_of_the_outer():
    seen = []

    def body(_, total):
        inner = lax.fori_loop(0, 2, lambda _, x: x + pnp.ones((), total.dtype), 0.0)
        seen.append((total.dtype, inner.dtype))
        return total + inner.astype(np.float32)

    assert_close(lax.fori_loop(0, 2, body, 0.0), np.float32(4))
    assert seen == [(np.float64, np.float64), (np.float32, np.float32)]


def test_what_a_branch_or_loop_passes_through_stays_shared(mode):
    def f(n, w):
        _, v = lax.switch(n, [lambda w: (1.0, w), lambda w: (2.0, w)], w)
        _, total, v = lax.while_loop(
            lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] + s[2] ** 2, s[2]), (0, 0.0, v)
        )
        return total, lax.cond(n > 1, lambda: v, lambda: v)

    def both(w):
        return pb.vmap(f, (0, None), (0, None))(np.arange(3), w)

    assert_close(mode(both)(3.0), (np.array([0.0, 9.0, 18.0]), 3.0))
    assert_close(mode(pb.jacrev(both))(3.0), (np.array([0.0, 6.0, 12.0]), 1.0))


def test_carries_that_change_places_are_not_taken_for_unchanged():
    assert_close(lax.fori_loop(0, 3, lambda _, s: (s[1], s[0], s[2]), (1, 2, 3)), (2, 1, 3))


def test_fori_loop_takes_floats_for_bounds(mode):
    def f(x):
        return lax.fori_loop(x, x + 2.5, lambda i, total: total + i, 0.0)

    assert_close(mode(pb.value_and_grad(f))(1.0), (6.0, 3.0))


def test_a_huge_unsigned_index_is_clamped_when_traced_too(mode):
    def f(i):
        return lax.switch(i, [lambda: 0, lambda: 1]), lax.dynamic_slice(np.arange(5), [i], [1])

    assert_close(mode(f)(np.uint64(2**64 - 3)), (1, np.array([4])))


def with_jvp(f):
    g = pb.custom_jvp(f)
    g.defjvp(lambda xs, ts: (f(*xs), f(*ts)))
    return g


def with_vjp(f):
    g = pb.custom_vjp(f)
    g.defvjp(lambda x: (f(x), None), lambda _, ct: (f(ct),))
    return g


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: lambda x: lax.map(f, x[None])[0],
        lambda f: lambda x: lax.cond(x > 0, f, f, x),
        lambda f: lambda x: TWICE["while_loop"](lambda _: f(x), x),
        lambda f: lambda x: lax.fixed_point(lambda _: f(x), x),
        pb.checkpoint,
        with_jvp,
        with_vjp,
    ],
)
def test_a_function_sees_what_it_closes_over_at_each_call(wrap):
    data = np.ones(3)
    wrapped = wrap(lambda x: (x * data).sum())
    for value in (1.0, 5.0):
        data[:] = value
        for run in (
            pb.value_and_grad(wrapped),
            pb.jit(pb.value_and_grad(wrapped), backend="numpy"),
        ):
            assert_close(run(pnp.array(2.0)), (6 * value, 3 * value))


def test_checkpoint_takes_and_returns_arrays_without_a_transformation(mode):
    f = pb.checkpoint(lambda x, y, n: (x.sum() + y.at[0].set(1).sum() * n, 2.0), static_argnums=2)
    result = mode(lambda x, y: f(x, y, 2))(3.0, np.zeros(2))
    assert_close(result, (5.0, 2.0))
    assert all(isinstance(x, pb.Array) for x in result)


def test_a_rule_finds_a_tracer_in_a_large_closure():
    def f(x, scale):
        table = [[n] for n in range(30_000)] + [[[[scale]]]]
        g = pb.custom_jvp(lambda x: x * 1.0)
        g.defjvp(lambda xs, ts: (g(*xs), ts[0] * table[-1][0][0][0]))
        return g(x)

    assert_close(pb.grad(pb.jit(f, backend="numpy"))(1.0, 3.0), 3.0)
