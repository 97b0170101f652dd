"""Pullback's functions in JAX, and JAX's, Equinox's and Optax's in Pullback."""

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pullback as pb
import pullback.numpy as pnp
from pullback.interop import from_jax, from_optax, to_jax
from tests.random_programs import programs
from tests.support import MODES, assert_close, draw, generator, in_jax
from tests.test_random_programs import TRANSFORMATIONS, A, B, stacked

X = np.array([-2.0, 0.5, 4.0])


def awkward(x):
    """It masks, loops until done, and indexes by value."""
    y = pnp.where(x > 0, pnp.sqrt(x), 3 * x)
    y = pb.lax.while_loop(lambda y: abs(y).max() > 1, lambda y: y / (1.5 + y[y.argmax()] ** 2), y)
    return (y * pnp.sqrt(pnp.maximum(x, 0)) + y).sum()


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    "transform",
    [
        lambda s, f: f,
        lambda s, f: s.grad(f),
        lambda s, f: s.jit(s.grad(s.jit(f))),
        lambda s, f: s.jacfwd(f),
        lambda s, f: s.hessian(f),
        lambda s, f: s.grad(lambda x: s.grad(f)(x)[1]),
        lambda s, f: s.grad(lambda x: s.vmap(f, 1)(s.numpy.outer(x, x)).sum()),
        lambda s, f: s.grad(lambda x: s.lax.scan(lambda c, _: (c + f(c), 0), x, length=2)[0][1]),
    ],
)
def test_jax_transforms_our_function_with_our_derivatives(transform, x64):
    x = X.astype("float64" if x64 else "float32")
    with jax.enable_x64(x64):
        found = transform(jax, to_jax(awkward))(jnp.asarray(x))
    assert isinstance(found, jax.Array)
    assert np.isfinite(found).all()
    assert_close(found, MODES["numpy"](transform(pb, awkward))(x))


def test_a_function_in_jax_takes_trees_and_is_exported_without_changing_jax():
    function = to_jax(lambda p, power, *, name: {name: p["x"] ** power, "at": p["x"].argmax()})

    def both(x):
        return function({"x": x}, 2, name="y"), jnp.argmax(x)

    x = jnp.asarray(X)
    exported = jax.export.export(jax.jit(both))(x)
    assert_close(exported.call(x), ({"y": x * x, "at": np.int32(2)}, np.int32(2)))
    assert "stablehlo" in exported.mlir_module()
    assert jnp.ones(1).dtype == np.float32


@settings(max_examples=6)
@given(programs(depth=0), st.lists(st.sampled_from(list(TRANSFORMATIONS)), min_size=2, max_size=2))
def test_random_programs_cross_in_both_directions(program, names):
    def under(system, function):
        for name in names:
            function = TRANSFORMATIONS[name](system, function)
        return function

    expected = stacked(pb, program, names)(A, B)
    assert_close(in_jax(jax.jit(under(jax, to_jax(program.on(pb)))), A, B), expected, tol=1e-9)
    for name in ("general", "xla"):
        assert_close(MODES[name](under(pb, from_jax(program.on(jax))))(A, B), expected, tol=1e-9)


def test_a_jax_function_keeps_its_custom_vjp_and_its_integer_results(mode):
    clipped = jax.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, ct: (jnp.clip(ct, -1, 1),))
    function = from_jax(lambda x, n: (clipped(x) ** n, x.argmax()))

    def looped(x):
        return pb.lax.map(lambda x: function(x, 2)[0], x[None]).sum()

    assert_close(mode(pb.grad(looped))(X), np.clip(2 * X, -1, 1))
    assert_close(mode(lambda x: function(x, 3))(X), (X**3, np.int64(2)))


def test_equinox_modules_are_trees_on_both_sides(mode):
    with jax.enable_x64(True):
        model = equinox.nn.Linear(3, 2, key=jax.random.key(0))
    expected = in_jax(jax.grad(lambda m: jnp.sum(m(jnp.asarray(X)) ** 2)), model)
    found = mode(pb.grad(from_jax(lambda m, x: jnp.sum(m(x) ** 2))))(model, X)
    assert type(found) is equinox.nn.Linear
    assert_close(found, expected)
    ours = to_jax(lambda m: pnp.sum((m.weight @ X + m.bias) ** 2))
    assert_close(in_jax(jax.grad(ours), model), expected)


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.adamw(0.1),
        optax.chain(optax.clip_by_global_norm(1), optax.sgd(optax.linear_schedule(1, 0, 9), 0.9)),
    ],
)
def test_optax_trains_our_arrays_in_float64(optimizer, mode):
    def loss(xp, p):
        return xp.sum(xp.cos(p["w"]) * X)

    def reference(p):
        state = optimizer.init(p)
        for _ in range(3):
            updates, state = optimizer.update(jax.grad(lambda p: loss(jnp, p))(p), state, p)
            p = optax.apply_updates(p, updates)
        return p

    ours, start = from_optax(optimizer), {"w": draw(generator("optax"), (3,))}
    step = mode(pb.optimize.descent_step(lambda p: loss(pnp, p), ours))
    p, state = start, ours.init(start)
    for _ in range(3):
        p, state, _ = step(p, state)
    assert_close(p, in_jax(reference, start), tol=1e-13)


def test_arrays_cross_without_a_copy_or_narrowing():
    with jax.enable_x64(True):
        theirs = jnp.asarray(X) / 3
        assert_close(jnp.asarray(pnp.asarray(X)), X)
    ours = pnp.asarray(theirs)
    assert np.shares_memory(np.from_dlpack(ours), np.asarray(theirs))
    double = pb.jit(lambda x: x * 2)
    for _ in range(3):
        assert_close(double(theirs), X / 3 * 2, tol=1e-16)


def test_a_tracer_of_jax_says_to_use_to_jax():
    with pytest.raises(TypeError, match="to_jax"):
        jax.grad(lambda x: pnp.sin(x))(1.0)
