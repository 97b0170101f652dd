"""The everyday names of a JAX program, and what is said of those that are missing."""

import copy
import functools
import importlib

import jax
import numpy as np
import optax
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback._frontend.missing import INSTEAD
from tests.support import assert_close, draw, generator, in_jax, peer_jit

X = np.array([1.0, 2.0, 3.0])


@pytest.mark.parametrize("name", INSTEAD)
def test_a_missing_name_gives_its_equivalent(name):
    with pytest.raises(AttributeError, match=f"In place of jax.{name}, "):
        functools.reduce(getattr, name.split("."), pb)


def test_importing_a_missing_name_gives_its_equivalent_too():
    with pytest.raises(ImportError, match="shard_map"):
        from pullback import pmap  # noqa: F401


@pytest.mark.parametrize("name", ["experimental.shard_map", "example_libraries.optimizers"])
def test_importing_a_missing_module_gives_its_equivalent(name):
    with pytest.raises(ModuleNotFoundError, match="In place of jax"):
        importlib.import_module(f"pullback.{name}")


@pytest.mark.parametrize(
    "module", [pb, pb.ops, pnp, pb.lax, pb.nn, pb.random, pb.tree, pb.lax.linalg]
)
def test_any_other_name_has_no_equivalent(module):
    with pytest.raises(AttributeError, match="no equivalent"):
        _ = module.scaled_matmul


@pytest.mark.parametrize(
    "foreign",
    [
        lambda x: optax.huber_loss(x, x),
        lambda x: optax.apply_updates(x, x),
        jax.numpy.asarray,
        jax.nn.gelu,
        jax.lax.sin,
    ],
)
@pytest.mark.parametrize("transform", [pb.grad, pb.jit, pb.vmap])
def test_a_tracer_that_is_handed_to_jax_points_to_interop(foreign, transform):
    with pytest.raises(TypeError, match=r"pullback\.interop\.from_jax") as caught:
        transform(foreign)(X)
    assert "np.asarray" not in str(caught.value)


def test_devices_are_described_as_by_jax():
    for name in [
        "default_backend",
        "device_count",
        "local_device_count",
        "local_devices",
        "process_index",
    ]:
        assert getattr(pb, name)() == getattr(jax, name)()
    assert all(isinstance(device, pb.Device) for device in pnp.ones(1).devices())
    assert [isinstance(x, pb.typing.ArrayLike) for x in (1, X, pnp.ones(1), [1])] == [1, 1, 1, 0]


@pytest.mark.parametrize("make", [pnp.array, pnp.asarray, pnp.zeros_like, pb.device_put])
def test_a_deleted_array_says_so_and_its_copies_live_on(make):
    x = make(X)
    copies = [x.copy(), pnp.array(x), copy.deepcopy(x)]
    for _ in range(12):
        x + 1
    assert not x.is_deleted()
    x.delete()
    x.delete()
    assert x.is_deleted()
    for use in (np.asarray, lambda x: x + 1, pb.jit(pnp.negative), pb.grad(pnp.sum)):
        with pytest.raises(RuntimeError, match="deleted"):
            use(x)
    assert_close(copies, [make(X)] * 3)


def test_without_jit_loops_and_branches_see_values():
    def step(total, x):
        return total + (x if x > 1 else 0.0), pb.lax.cond(x > 1, lambda: int(x), lambda: 0)

    @pb.jit
    def run(xs):
        total, ys = pb.lax.scan(step, 0.0, xs, reverse=True)
        return pb.lax.while_loop(lambda t: t < 30, lambda t: t * int(t), total), ys

    with pb.disable_jit():
        assert_close(
            pb.grad(run, has_aux=True)(X), (np.array([0, 125.0, 125]), np.array([0, 2, 3]))
        )
    with pytest.raises(pb.errors.TracerBoolConversionError):
        run(X)


def test_constants_are_computed_while_tracing_if_asked():
    def f(x):
        with pb.ensure_compile_time_eval():
            scale = pb.grad(pnp.sin)(pb.random.uniform(pb.random.key(0)))
            return x * scale if scale > 0 else x

    assert [str(e.primitive) for e in pb.make_program(f)(1.0).equations] == ["mul"]


def test_a_scope_names_what_xla_is_given():
    @pb.named_scope("encoder")
    def f(x):
        return pb.named_call(pnp.arcsinh, name="layer")(x)

    assert "encoder/layer/asinh" in pb.jit(pb.value_and_grad(f)).lower(1.0).as_text(debug_info=True)


def test_a_converted_closure_lets_a_custom_rule_reach_what_it_closed_over(mode):
    @functools.partial(pb.custom_vjp, nondiff_argnums=(0,))
    def apply(f, *args):
        return f(*args)

    apply.defvjp(lambda f, *xs: (f(*xs), xs), lambda f, xs, ct: pb.vjp(f, *xs)[1](10 * ct))

    def outer(a, n):
        f, closed_over = pb.closure_convert(lambda x: n * a * x, 1.0)
        return apply(f, 3.0, *closed_over)

    assert mode(pb.grad(outer))(2.0, 2) == 60


def test_an_io_callback_runs_once_for_each_step_and_lane_even_if_unused(mode):
    log = []

    def record(x):
        log.append(float(x))
        return x + 1

    def f(xs):
        pb.vmap(lambda x: pb.io_callback(record, x, x))(xs)
        return pb.lax.fori_loop(0, 2, lambda _, x: pb.experimental.io_callback(record, x, x), xs[2])

    assert mode(f)(X) == 5
    assert log[:5] == [1, 2, 3, 3, 4]
    assert not len(log) % 5


def test_an_io_callback_is_neither_differentiated_nor_repeated():
    with pytest.raises(ValueError, match=r"io_callback: .* no derivative"):
        pb.grad(lambda x: pb.io_callback(np.sin, x, x))(1.0)
    with pytest.raises(TypeError, match="only once"):
        pb.grad(pb.checkpoint(lambda x: x * pb.io_callback(lambda: 2.0, x)))(1.0)


def test_every_method_resizes_as_in_jax():
    image = draw(generator("image"), (7, 4))
    methods = ["nearest", "bilinear", "cubic", "lanczos3", "lanczos5"]

    def resized(system, x):
        return [system.image.resize(x, (3, 9), m, smooth) for m in methods for smooth in (0, 1)]

    assert_close(resized(pb, image), in_jax(peer_jit(functools.partial(resized, jax)), image), 1e-6)


def test_a_negative_scale_mirrors_an_image():
    mirrored = pb.image.scale_and_translate(X, (3,), (0,), [-1.0], [3.0], "linear")
    assert_close(mirrored, X[::-1])


def test_jaxs_blocks_set_the_options():
    with pb.enable_x64(False), pb.log_compiles(), pb.debug_nans():
        assert (pnp.ones(1).dtype, pb.config.log_compiles) == (np.float32, True)
        with pytest.raises(FloatingPointError):
            pb.grad(pnp.sqrt)(-1.0)
        with pb.debug_nans(False):
            assert np.isnan(pb.grad(pnp.sqrt)(-1.0))


def test_an_array_that_may_not_alias_outlives_a_donation():
    x = pb.device_put(X)
    kept = pb.device_put(x, may_alias=False)
    pb.jit(pnp.negative, donate_argnums=0)(x)
    assert x.is_deleted()
    assert_close(kept, X)
