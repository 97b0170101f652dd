"""`shard_map` on 8 virtual devices, against the same function on one device, and against JAX."""

import functools

import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import P, lax
from tests.api.lax.test_collectives import COLLECTIVES, applied
from tests.support import assert_close, draw, generator, in_jax, peer_jit

MESH = pb.make_mesh((4, 2), ("data", "model"))
X, Y = draw(generator("batch"), (2, 16, 8))
W = draw(generator(1), (8, 16)) / 3, draw(generator(2), (16, 8)) / 4
ROWS = P("data")


def on_numpy(function):
    return pb.jit(function, backend="numpy")


def mapped(system, function, in_specs, out_specs, **options):
    return system.shard_map(function, mesh=MESH, in_specs=in_specs, out_specs=out_specs, **options)


def loss(s, w, x, y, join=lambda partial: partial):
    return ((join(s.numpy.tanh(x @ w[0]) @ w[1]) - y) ** 2).mean()


def data_parallel(s, w, x, y):
    return s.lax.pmean(loss(s, w, x, y), "data")


def tensor_parallel(s, w, x, y):
    return s.lax.pmean(loss(s, w, x, y, lambda partial: s.lax.psum(partial, "model")), "data")


def fully_sharded(s, w, x, y):
    return data_parallel(s, s.lax.all_gather(w, "data", tiled=True), x, y)


@pytest.mark.parametrize(
    ("local", "layout"),
    [
        (data_parallel, P()),
        (tensor_parallel, (P(None, "model"), P("model"))),
        (fully_sharded, ROWS),
    ],
)
def test_a_gradient_outside_or_inside_is_one_devices_and_jaxs(local, layout):
    def both(s):
        f, specs = functools.partial(local, s), (layout, ROWS, ROWS)
        outside = s.value_and_grad(mapped(s, f, specs, P()))
        inside = mapped(s, s.value_and_grad(f), specs, (P(), layout))
        return lambda *args: [outside(*args), inside(*args)]

    expected = [pb.value_and_grad(functools.partial(loss, pb))(W, X, Y)] * 2
    assert_close(in_jax(peer_jit(both(jax)), W, X, Y), expected)
    for run in (pb.jit, on_numpy):
        assert_close(run(both(pb))(W, X, Y), expected)


def diffused(s, u, rate, above, below):
    def step(u, _):
        padded = s.numpy.concatenate([above(u), u, below(u)])
        return u + rate * s.numpy.tanh(padded[:-2] - 2 * u + padded[2:]), None

    return s.lax.scan(step, u, length=3)[0]


def test_a_halo_exchange_in_a_loop():
    def sharded(s):
        def local(u, rate):
            down = [(n, n + 1) for n in range(3)]
            return diffused(
                s,
                u,
                rate,
                lambda u: s.lax.ppermute(u[-1:], "data", down),
                lambda u: s.lax.ppermute(u[:1], "data", [(b, a) for a, b in down]),
            )

        return mapped(s, local, (ROWS, P()), ROWS)

    def slopes(s, f):
        return s.value_and_grad(lambda *args: (f(*args) * Y).sum(), (0, 1))

    edges = [lambda u: 0 * u[:1]] * 2
    expected = slopes(pb, lambda u, rate: diffused(pb, u, rate, *edges))(X, 0.2)
    assert_close(in_jax(peer_jit(slopes(jax, sharded(jax))), X, 0.2), expected)
    for run in (pb.jit, on_numpy, lambda f: f):
        assert_close(run(slopes(pb, sharded(pb)))(X, 0.2), expected)


def test_every_collective_agrees_with_its_vmap_and_with_jax():
    mesh, both = pb.make_mesh((2, 3), ("i", "j"), devices=pb.devices()[:6]), ("i", "j")
    table = [
        *COLLECTIVES,
        ("all_gather", both[::-1], {}),
        ("psum_scatter", both, {"tiled": True}),
        ("all_to_all", both, {"split_axis": 0, "concat_axis": 1}),
        ("ppermute", "j", {"perm": [(2, 0)]}),
        ("axis_index", both[::-1], None),
    ]

    def everything(s):
        def local(x):
            return [y[None] for y in applied(s, x, table)]

        return s.shard_map(local, mesh=mesh, in_specs=P(*both), out_specs=P(both))

    x = draw(generator("blocks"), (12, 9))
    expected = in_jax(peer_jit(everything(jax)), x)
    for run in (pb.jit, on_numpy):
        assert_close(run(everything(pb))(x), expected)


@pb.custom_vjp
def clipped(x):
    return x


@pb.custom_vjp
def product(w, x):
    return w * x


clipped.defvjp(lambda x: (x, None), lambda _, ct: (pnp.clip(ct, -0.3, 0.3),))
product.defvjp(lambda w, x: (w * x, (w, x)), lambda saved, ct: (ct * saved[1], ct * saved[0]))


def branching(w, x, total):
    def entry(row):
        return lax.cond(row[0] > 0, lambda: pnp.sqrt(row[0]) * (w @ row), lambda: (w**2).sum())

    return total(lax.map(entry, x).sum())


def converging(w, x, total):
    def step(w):
        return w / 2 + total(pnp.sin(x * w).sum(0)) / 99

    return lax.while_loop(lambda w: abs(w).max() > 0.3, step, w) @ w


def agreeing(w, x, total):
    return lax.cond(total(x.sum()) < 99, lambda: total(pnp.sin(x @ w).sum()), lambda: w[0])


# Each is a function of a replicated `w` and of rows, with `total` to sum over all the rows.
PROGRAMS = [
    branching,
    converging,
    agreeing,
    lambda w, x, total: (w**3).sum() + total(pnp.sin(x @ w).sum()) * w[0],
    lambda w, x, total: pb.checkpoint(lambda w: pnp.sin(total(pnp.exp(x @ w).sum()) / 9))(w),
    lambda w, x, total: total(pb.vmap(product, (None, 0))(clipped(w), x).sum()),
    lambda w, x, total: total((x * clipped(total((x * w).sum(0)))).sum()),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_replicated_values_have_the_derivatives_of_one_device(program):
    local = functools.partial(program, total=lambda x: lax.psum(x, "data"))
    whole = functools.partial(program, total=lambda x: x)
    specs, w = (P(), ROWS), W[0][:, 0] * 4

    def first(f):
        return pb.grad(f, (0, 1))

    def second(gradient):
        return pb.grad(lambda w, x: (gradient(w, x)[0] ** 2).sum())

    def found(w, x):
        outside, inside = (
            first(mapped(pb, local, specs, P())),
            mapped(pb, first(local), specs, specs),
        )
        return [outside(w, x), inside(w, x)]

    expected = first(whole)(w, X)
    for run in (pb.jit, on_numpy):
        assert_close(run(found)(w, X), [expected] * 2)
    if program in PROGRAMS[:5]:
        curvatures = [
            second(first(mapped(pb, local, specs, P()))),
            second(mapped(pb, first(local), specs, specs)),
            mapped(pb, second(first(local)), specs, P()),
        ]
        for curvature in curvatures:
            assert_close(on_numpy(curvature)(w, X), second(first(whole))(w, X))


def test_a_gradient_inside_a_training_loop_keeps_the_weights_replicated():
    def train(f, w, x, y):
        def step(_, w):
            return pb.tree.map(lambda w, g: w - g, w, pb.grad(f)(w, x, y))

        return lax.fori_loop(0, 3, step, w)

    local = functools.partial(train, functools.partial(data_parallel, pb))
    found = mapped(pb, local, (P(), ROWS, ROWS), P())(W, X, Y)
    assert_close(found, train(functools.partial(loss, pb), W, X, Y))
    assert found[0].sharding.is_fully_replicated


@pytest.mark.parametrize("check", [True, False])
def test_a_devices_own_gradient_is_jaxs(check):
    def local(s, w, x):
        def f(w):
            return s.numpy.sin(x @ w).sum()

        points = [w, s.lax.pcast(w, "data", to="varying"), s.numpy.zeros_like(x[0])]
        pulled = s.linear_transpose(lambda w: x @ w, w)(s.numpy.ones_like(x[:, 0]))
        rows = s.jacrev(lambda w: s.lax.psum(x @ w, "data"))(w)
        return [*map(s.grad(f), points), *pulled, rows]

    ours, theirs = (
        mapped(s, functools.partial(local, s), (P(), ROWS), ROWS, check_vma=check)
        for s in (pb, jax)
    )
    assert_close(on_numpy(ours)(Y[0], X), in_jax(peer_jit(theirs), Y[0], X))


def test_it_can_be_mapped_nested_and_given_keys():
    def inner(x, key):
        return lax.psum(x * pb.random.uniform(key[0]), ("data", "model"))

    def outer(x, keys):
        return mapped(pb, inner, (P(None, "model"), P()), P(), axis_names={"model"})(x, keys)

    keys = pb.random.split(pb.random.key(0), 4)
    f = pb.vmap(mapped(pb, outer, ROWS, P(), axis_names={"data"}), (1, None))
    x = np.stack([X, Y], 1)
    expected = np.einsum("dibmj,d->bij", x.reshape(4, 4, 2, 2, 4), pb.vmap(pb.random.uniform)(keys))
    for run in (pb.jit, on_numpy):
        assert_close(run(f)(x, keys), expected)


def test_a_discarded_block_does_not_make_a_gradient_nan():
    root = mapped(pb, pnp.sqrt, ROWS, ROWS)
    gradient = on_numpy(pb.grad(lambda x: pnp.where(x > 0, root(x), 0).sum()))(X)
    assert_close(gradient, (X > 0) * 0.5 / np.sqrt(abs(X)))


def test_data_parallelism_communicates_only_the_gradient():
    f = mapped(pb, functools.partial(data_parallel, pb), (P(), ROWS, ROWS), P())
    with pb.set_mesh(MESH):
        x = pb.device_put(X, ROWS)
    lowered = pb.jit(pb.grad(f)).lower(W, x, x)
    assert lowered.as_text().count('"stablehlo.all_reduce"') == len(W)
    assert_close(lowered.compile()(W, x, x), pb.grad(functools.partial(loss, pb))(W, X, X))


def test_every_device_prints(capsys):
    with pb.set_mesh(MESH):
        show = pb.shard_map(lambda x: pb.debug.print("{}", x[0]), in_specs=ROWS, out_specs=None)
        show(np.arange(4))
    assert sorted(capsys.readouterr().out.split()) == list("00112233")


@pytest.mark.parametrize(
    ("function", "out_specs", "message"),
    [
        (lambda x: {"y": x}, P(), r"result\['y'\] is replicated along \['data'\]"),
        (lambda x: lax.axis_index("model")[None] + x[0], ROWS, r"along \['model'\]"),
        (
            lambda x: lax.fori_loop(0, 2, lambda _, c: (c[1], x), (X[:4], X[:4]))[0],
            P(),
            "replicated",
        ),
        (lambda x: lax.cond(x[0, 0] > 0, lambda: 1.0, lambda: 2.0), P(), "replicated"),
        (lambda x: lax.while_loop(lambda n: n < x[0, 0], lambda n: n + 1, 0), P(), "replicated"),
        (lambda x: lax.cond(x[0, 0] > 0, lambda: lax.psum(x, "data"), lambda: x), ROWS, "for ever"),
        (lambda x: x, P("rows"), "may name each of"),
        (lambda x: x.sum(), ROWS, "more axes than the result"),
    ],
)
def test_a_result_that_is_not_as_declared_is_refused(function, out_specs, message):
    with pytest.raises(ValueError, match=message):
        mapped(pb, function, ROWS, out_specs)(X)


def test_an_argument_must_divide_among_the_devices():
    with pytest.raises(ValueError, match=r"args\[0\] is float64\[15,8\], whose axis 0 does not"):
        mapped(pb, abs, ROWS, ROWS)(X[1:])
