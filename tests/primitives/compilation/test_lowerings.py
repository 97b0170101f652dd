"""Lowerings that are chosen for speed on the CPU give what the plain ones give."""

import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.interpreters.backends.xla import on_one_cpu
from pullback.interpreters.backends.xla_limits import compiler_options
from tests.support import generator

pytestmark = pytest.mark.skipif(not on_one_cpu(), reason="These are the CPU's lowerings.")


def test_vectorised_waves_are_within_two_ulp_and_leave_far_angles_to_the_library():
    rng, count = generator("waves"), 20_000
    near = np.concatenate(
        [
            [0.0, -0.0, np.nan],
            rng.uniform(-4, 4, count),
            rng.uniform(-1e6, 1e6, count),
            rng.integers(600_000, size=count) * (np.pi / 2),
            10 ** rng.uniform(-300, 0, count),
        ]
    )
    far = np.concatenate([near[:-2], [1e22, np.inf]])
    waves = pb.jit(lambda x: pb.lax.scan(lambda _, x: (0, (pnp.sin(x), pnp.cos(x))), 0, x)[1])
    angles = np.stack([near, far])
    assert "round_nearest_even" in waves.lower(angles).as_text()
    with np.errstate(invalid="ignore"):
        for found, expected in zip(waves(angles), (np.sin(angles), np.cos(angles))):
            np.testing.assert_array_max_ulp(np.asarray(found), expected, 2)
            assert np.array_equal(np.signbit(found[:, :2]), np.signbit(expected[:, :2]))


@pytest.mark.parametrize(
    "repeated",
    [
        lambda x, n: pb.lax.fori_loop(0, n, lambda _, x: pnp.sin(x[::-1]), x),
        lambda x, n: (2 * pnp.cos(x))[:, None] * np.arange(n),
    ],
)
def test_a_wave_is_vectorised_if_a_loop_or_a_broadcast_repeats_it(repeated):
    x, compiled = np.linspace(-9, 9, 2048), pb.jit(repeated, static_argnums=1)
    assert "round_nearest_even" not in compiled.lower(x, 2).as_text()
    assert "round_nearest_even" in compiled.lower(x, 32).as_text()
    np.testing.assert_allclose(compiled(x, 32), repeated(x, 32), 1e-13)


def test_many_waves_stay_with_the_library_which_compiles_quicker():
    many = pb.jit(lambda x: sum(pnp.sin(n * x) for n in (1, 2, 3, 5, 7, 11, 13, 17, 19)))
    assert "round_nearest_even" not in many.lower(np.ones(1 << 16)).as_text()


def test_a_long_scatter_keeps_the_emitters_that_make_no_loop_of_it():
    def options(count):
        gradient = pb.grad(lambda table, rows: table[rows].sum())
        return compiler_options(pb.make_program(gradient)(np.ones(9), np.zeros(count, int)))

    assert options(1000) is None
    assert (options(10) is None) == (jax.__version_info__ >= (0, 11))


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_short_masked_products_need_no_branch_and_agree_with_numpy(dtype):
    def jacobian(x, a):
        return pb.jacfwd(
            lambda x: pnp.einsum("ji,kj->ki", x, a), holomorphic=dtype is np.complex64
        )(x)

    x, a = np.ones((3, 2), dtype), np.arange(12).reshape(4, 3).astype(dtype)
    a[1, 2], a[3, 0] = np.nan, np.nan if dtype is np.complex64 else np.inf
    compiled = pb.jit(jacobian)
    assert "stablehlo.case" not in compiled.lower(x, a).as_text()
    np.testing.assert_array_equal(compiled(x, a), pb.jit(jacobian, backend="numpy")(x, a))
    assert np.array_equal(compiled(x, a)[:, 0, :, 0], a, equal_nan=True)


def test_a_discarded_nan_stays_out_of_a_short_product_that_is_infinite():
    def loss(w, seen, scale):
        return pnp.where(seen, np.array([[np.nan, np.nan], [1e300, -1.0]]) @ w * scale, 0).sum()

    gradients = pb.vmap(pb.grad(loss))
    args = np.ones((2, 2)), np.array([[False, True]] * 2), np.array([np.inf, 1e300])
    for backend in ("xla", "numpy"):
        found = pb.jit(gradients, backend=backend)(*args)
        np.testing.assert_array_equal(found, [[np.inf, -np.inf], [np.inf, -1e300]])
