import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import lax
from tests.support import assert_close, draw, generator, in_jax, peer_jit

RNG = generator("loops")
WEIGHTS, INPUTS = draw(RNG, (7, 7)) / 3, draw(RNG, (5, 7))


def equations(program):
    for equation in program.equations:
        yield equation
        for inner in equation.subprograms():
            yield from equations(inner)


def recurrent(s, weights, inputs, **options):
    def step(state, x):
        hidden = s.numpy.tanh(s.numpy.sin(weights) @ state["h"] / (2 + weights[0] ** 2) + x)
        return {"h": hidden, "n": state["n"] + 1}, [hidden * state["n"]]

    last, (ys,) = s.lax.scan(step, {"h": s.numpy.zeros(7), "n": 0}, inputs, **options)
    return (ys**2).sum() + last["h"][0]


@pytest.mark.parametrize("options", [{}, {"reverse": True}, {"unroll": 2}, {"unroll": True}])
def test_scan_has_jaxs_gradient(mode, options):
    def gradient(s):
        return s.value_and_grad(lambda *xs: recurrent(s, *xs, **options), (0, 1))

    assert_close(mode(gradient(pb))(WEIGHTS, INPUTS), in_jax(gradient(jax), WEIGHTS, INPUTS))


def test_the_residuals_of_a_scan_do_not_stack_its_weights():
    program = pb.make_program(pb.grad(lambda w: recurrent(pb, w, INPUTS)))(WEIGHTS)
    shapes = {var.shape for equation in equations(program) for var in equation.outputs}
    assert (5, 7) in shapes
    assert (5, 7, 7) not in shapes


def test_a_programs_size_does_not_depend_on_the_number_of_steps():
    def size(steps):
        gradient = pb.grad(lambda x: lax.fori_loop(0, steps, lambda i, x: pnp.sin(x) * i, x))
        return len(pb.jit(gradient).lower(1.0).as_text().splitlines())

    assert size(10) == size(10**6)


@pytest.mark.parametrize(
    "loop",
    [
        lambda step, x: lax.scan(lambda c, _: (step(c), c), x, length=0)[0],
        lambda step, x: lax.fori_loop(3, 1, lambda _, c: step(c), x),
        lambda step, x: lax.while_loop(lambda c: c > 0, step, x),
    ],
)
def test_a_loop_of_no_steps_discards_what_it_closes_over(mode, loop):
    def f(x):
        root = pnp.sqrt(x)
        return loop(lambda c: c * root, 2 * x)

    assert mode(pb.grad(f))(-1.0) == mode(pb.jacfwd(f))(-1.0) == 2


def test_the_unused_last_carry_of_a_scan_is_discarded(mode):
    def f(x):
        return lax.scan(lambda c, _: (pnp.sqrt(c) - 3, c), x, length=2)[1].sum()

    assert mode(pb.grad(f))(4.0) == 1.25


def test_unused_rows_of_a_scan_are_discarded(mode):
    def f(xs):
        return lax.scan(lambda c, x: (c, pnp.log(x) * c), xs[1], pnp.sqrt(xs))[1][1]

    expected = np.array([0, np.log(2) + 0.5])
    assert_close(mode(pb.grad(f))(np.array([-1.0, 4.0])), expected)


def test_a_weak_carry_adopts_the_bodys_dtype(mode):
    xs = np.ones(3, np.float32)
    total, _ = mode(lambda xs: lax.scan(lambda c, x: (c + x, None), 0, xs))(xs)
    assert_close(total, np.float32(3))
    assert_close(mode(lambda x: lax.fori_loop(0, 3, lambda i, x: x + i, x))(xs), xs + 3)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (
            lambda: lax.scan(lambda c, _: ({"a": c["a"][:1]}, None), {"a": pnp.ones(2)}, length=1),
            r"carry\['a'\] must keep its type.*float64\[2\].*float64\[1\]",
        ),
        (
            lambda: lax.while_loop(lambda c: c[0] < 1, lambda c: [c[0] / 2], [pnp.ones((), int)]),
            r"carry\[0\] .*int64\[\].*float64\[\]",
        ),
        (lambda: lax.while_loop(lambda c: True, lambda c: (c, c), 1.0), "structure"),
        (lambda: lax.while_loop(lambda c: c > 0, pnp.sin, pnp.ones(2)), "boolean scalar"),
        (lambda: lax.scan(lambda c, x: c, 0.0, length=2), r"pair \(carry, y\)"),
        (lambda: lax.scan(lambda c, x: (c, x), 0.0, (INPUTS, WEIGHTS)), r"5 for xs\[0\], 7"),
        (lambda: lax.scan(lambda c, x: (c, x), 0.0), "number of steps"),
        (lambda: lax.fori_loop(0, 2j, lambda i, x: x, 0.0), "must be real numbers"),
        (lambda: lax.cond(pnp.ones(2) > 0, pnp.sin, pnp.cos, 1.0), "must be a scalar"),
        (lambda: lax.cond(True, lambda: [1.0], lambda: [pnp.ones(2)]), r"result\[0\] must have"),
        (lambda: lax.switch(0, [lambda: 1.0, lambda: (1.0,)]), "branch 1 must return the same"),
    ],
)
def test_a_mistake_is_located(run, message):
    with pytest.raises(TypeError, match=message):
        run()


def grow(loop, x, rate):
    """How many steps this takes depends on the values."""
    return loop(
        lambda c: c[0].sum() < 30, lambda c: (c[0] * rate + pnp.sin(c[1]) ** 2, c[0]), (x, x)
    )[0][0]


def in_python(test, body, state):
    while test(state):
        state = body(state)
    return state


@pytest.mark.parametrize(
    "derivative",
    [
        lambda f: pb.grad(f, (0, 1)),
        lambda f: pb.jacfwd(f, (0, 1)),
        lambda f: pb.hessian(f, (0, 1)),
        lambda f: pb.jacrev(pb.jacrev(f, 1)),
        lambda f: pb.jacrev(pb.jacfwd(f, 1)),
        lambda f: pb.jacfwd(pb.grad(pb.grad(f, 1), 1), 1),
    ],
)
def test_while_loop_has_the_derivatives_of_a_python_loop(mode, derivative):
    point = np.array([1.0, 2.0]), 1.3
    expected = derivative(lambda *xs: grow(in_python, *xs))(*point)
    assert_close(mode(derivative(lambda *xs: grow(lax.while_loop, *xs)))(*point), expected)


@pytest.mark.parametrize("steps", [1, 2, 65, 66, 67, 2500])
def test_reverse_mode_visits_every_step_once_whatever_the_stack_holds(mode, steps):
    def f(x, n):
        return lax.fori_loop(0, n, lambda i, x: x + pnp.sin(x + i) / 100, x)

    traced = mode(pb.grad(pb.jit(f, backend="numpy")))
    assert_close(traced(0.3, steps), pb.grad(f)(0.3, steps))


def test_finished_lanes_freeze_and_cannot_spoil_a_gradient(mode):
    def f(matrix, x):
        # One step more would take the root of a negative number.
        return lax.while_loop(lambda x: x[0] > 0, lambda x: matrix @ pnp.sqrt(x) - 1, x).sum()

    matrix, xs = np.array([[1.0, 0.0], [0.5, 1.0]]), np.array([[30.0, 9], [0.5, 4], [-1, np.nan]])
    each = [pb.grad(f, (0, 1))(matrix, x) for x in xs]
    assert_close(
        mode(pb.vmap(pb.grad(f, (0, 1)), (None, 0)))(matrix, xs), list(map(np.stack, zip(*each)))
    )
    total = pb.grad(lambda matrix: pb.vmap(f, (None, 0))(matrix, xs).sum())
    assert_close(mode(total)(matrix), sum(gradient for gradient, _ in each))


@pytest.mark.parametrize("xs", [[[4.0, 1.0], [-1.0, np.nan]], [[-1.0, -1.0], [-2.0, np.inf]]])
def test_a_branch_that_a_lane_does_not_take_cannot_spoil_a_gradient(mode, xs):
    def f(matrix, x):
        return lax.cond(x[0] > 0, lambda: (matrix @ pnp.sqrt(x)).sum(), lambda: x[0] * matrix[0, 0])

    matrix, xs = np.eye(2) + 1, np.array(xs)
    each = [pb.grad(f, (0, 1))(matrix, x) for x in xs]
    total = pb.grad(lambda *args: pb.vmap(f, (None, 0))(*args).sum(), (0, 1))
    assert_close(mode(total)(matrix, xs), (each[0][0] + each[1][0], np.stack([x for _, x in each])))


def test_a_branch_not_taken_discards_its_operands(mode):
    def f(x):
        return lax.cond(x > 0, lambda root: root, lambda root: 3 * x, pnp.sqrt(x))

    assert mode(pb.grad(f))(-1.0) == 3
    assert_close(mode(pb.vmap(pb.grad(f)))(np.array([4.0, -1.0])), np.array([0.25, 3.0]))


def test_a_lane_does_not_run_a_loop_in_the_branch_that_it_avoids(mode):
    def count_down(x):
        return lax.cond(
            x >= 0, lambda: lax.while_loop(lambda x: x != 0, lambda x: x - 1, x), lambda: x
        )

    assert mode(pb.vmap(count_down))(np.array([3, -1])).tolist() == [0, -1]


def temporary_bytes(function, *args):
    return pb.jit(function).lower(*args).compile().memory_analysis().temp_size_in_bytes


def test_reverse_mode_through_a_while_loop_has_a_fixed_stack():
    def f(x, n):
        return lax.fori_loop(0, n, lambda _, x: x + 1e-4 * pnp.sin(x), x).sum()

    x = np.ones(1000)
    assert temporary_bytes(pb.grad(f), x, 100_000) < 80 * x.nbytes


def test_a_checkpointed_body_saves_memory_after_compilation():
    def block(x):
        for _ in range(8):
            x = pnp.sin(x)
        return x

    def cost(block):
        loss = pb.grad(lambda x: lax.fori_loop(0, 50, lambda _, x: block(x), x).sum())
        return temporary_bytes(loss, np.ones(1000))

    assert cost(pb.checkpoint(block)) < cost(block) / 4


def test_checkpoints_in_a_row_save_memory_after_compilation():
    def block(x, weights):
        for _ in range(8):
            x = pnp.tanh(x @ weights)
        return x

    def cost(block):
        def loss(weights, x):
            for _ in range(8):
                x = block(x, weights)
            return x.sum()

        return temporary_bytes(pb.grad(loss), np.ones((32, 32)), np.ones((4096, 32)))

    assert cost(pb.checkpoint(block)) < cost(block) / 2


@pytest.mark.parametrize("size", [0, 1, 2, 5, 8])
@pytest.mark.parametrize("reverse", [False, True])
def test_associative_scan_keeps_the_order_of_its_operands(size, reverse):
    def products(s):
        def total(xs):
            ys = s.lax.associative_scan(lambda a, b: [a[0] @ b[0]], [xs], reverse, axis=1)[0]
            return (ys**2).sum(), ys

        return s.grad(total, has_aux=True)

    xs = draw(RNG, (2, size, 2, 2))
    assert_close(products(pb)(xs), in_jax(peer_jit(products(jax)), xs))


@pytest.mark.parametrize("chunk", [None, 1, 2, 5, 9])
def test_chunks_do_not_change_a_result(mode, chunk):
    def f(x):
        return {"y": pnp.sin(WEIGHTS @ x)}

    def everything(xs, chunk):
        return [
            pb.vmap(lambda x: (f(x), WEIGHTS), out_axes=(1, None), chunk_size=chunk)(xs),
            lax.map(f, xs, batch_size=chunk),
            *(d(f, chunk_size=chunk)(xs[0]) for d in (pb.jacfwd, pb.jacrev, pb.value_and_jacobian)),
            pb.grad(lambda xs: pb.vmap(f, chunk_size=chunk)(xs)["y"].sum())(xs),
        ]

    assert_close(mode(lambda xs: everything(xs, chunk))(INPUTS), everything(INPUTS, None))


@pytest.mark.parametrize("transform", [pb.jacfwd, pb.jacrev])
def test_chunks_bound_memory(transform):
    def f(x):
        return pnp.sort(pnp.outer(x, x[:50])).sum(1)

    x = np.ones(200)
    assert temporary_bytes(transform(f, chunk_size=10), x) < temporary_bytes(transform(f), x) / 5


@pytest.mark.parametrize("start", [-9, -2, 1, 6])
def test_dynamic_slices_clamp_as_in_jax(mode, start):
    def f(s, x, i):
        block = s.lax.dynamic_slice(x, (i, 2), (2, 3))
        row = s.lax.dynamic_index_in_dim(x, i, keepdims=False)
        x = s.lax.dynamic_update_index_in_dim(x, row * 2, i + 1, 0)
        return s.lax.dynamic_update_slice(x, block**2, (1, i)), s.lax.slice_in_dim(x, 1, -1, 2, 1)

    expected = in_jax(lambda *args: f(jax, *args), INPUTS, start)
    assert_close(mode(lambda *args: f(pb, *args))(INPUTS, start), expected)
