"""Typed keys behave as JAX's do, and give the draws of raw ones."""

import pickle

import equinox as eqx
import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import random
from tests.support import assert_close

KEY = random.key(3)
KEYS = random.split(KEY, (2, 3))
WORDS = np.asarray(random.split(random.PRNGKey(3), (2, 3)))


def words(keys):
    assert isinstance(keys, random.KeyArray)
    return random.key_data(keys)


@pytest.mark.parametrize(
    "draw",
    [
        lambda key: random.normal(key, (2,)),
        lambda key: random.bits(random.fold_in(key, 2)),
        lambda key: random.bernoulli(key, shape=(9,)),
        lambda key: random.randint(key, (3,), 0, 99),
        lambda key: random.categorical(key, np.zeros((3, 9))),
        lambda key: random.permutation(key, 9),
        lambda key: random.choice(key, 9, (3,)),
        lambda key: random.binomial(key, 50, 0.5),
        lambda key: random.multinomial(key, 50, np.array([0.5, 0.5])),
        lambda key: random.orthogonal(key, 2),
        lambda key: pb.nn.initializers.he_normal()(key, (2, 2)),
    ],
)
def test_typed_raw_and_jax_keys_give_the_same_draws(draw):
    for key in (KEY, jax.random.key(3), pickle.loads(pickle.dumps(KEY))):
        assert_close(draw(key), draw(random.PRNGKey(3)))


@pytest.mark.parametrize(
    ("move", "on_words"),
    [
        (lambda k: k[1], lambda w: w[1]),
        (lambda k: k[..., -1], lambda w: w[:, -1]),
        (lambda k: k[:, None, [2, 0]], lambda w: w[:, None, [2, 0]]),
        (lambda k: k.reshape(-1), lambda w: w.reshape(-1, 2)),
        (lambda k: k.T, lambda w: w.swapaxes(0, 1)),
        (lambda k: k.at[0].set(k[1, 1]), lambda w: np.stack([w[1, [1, 1, 1]], w[1]])),
        (lambda k: pnp.stack(list(k), -1), lambda w: w.swapaxes(0, 1)),
        (
            lambda k: pnp.stack([k[0, 0], jax.random.key(0)]),
            lambda w: w[0, :2] * np.uint32([[1], [0]]),
        ),
        (lambda k: pnp.array([k[0, 1], k[1, 0]]), lambda w: w[[0, 1], [1, 0]]),
        (lambda k: pnp.where(np.array([0, 1, 0]), k[1], k[0]), lambda w: w[[0, 1, 0], [0, 1, 2]]),
        (lambda k: pb.vmap(lambda x: x, -1)(k), lambda w: w.swapaxes(0, 1)),
        (lambda k: pb.vmap(lambda x: x, out_axes=-1)(k), lambda w: w.swapaxes(0, 1)),
        (lambda k: pb.lax.scan(lambda c, x: (x, c), k[1], k)[1], lambda w: w[::-1]),
    ],
)
def test_keys_move_as_single_entries(move, on_words):
    for run in (move, pb.jit(move, backend="numpy")):
        assert_close(words(run(KEYS)), on_words(WORDS))


def test_jit_takes_every_kind_of_key_in_turn():
    advance = pb.jit(lambda key: random.split(key)[0])
    expected = random.split(random.PRNGKey(3))[0]
    for key in [KEY, KEY, KEY, jax.random.key(3), KEY]:
        assert_close(words(advance(key)), expected)
    assert_close(advance(random.PRNGKey(3)), expected)


def test_a_key_is_one_leaf_with_a_dtype_of_its_own():
    assert pb.tree.map(lambda x: x.shape, [KEYS, jax.random.key(0)]) == [(2, 3), ()]
    assert pb.dtypes.issubdtype(KEY.dtype, pb.dtypes.prng_key)
    assert not pnp.issubdtype(KEY.dtype, pnp.floating)
    shape = pb.eval_shape(random.split, pb.ShapeDtypeStruct((), KEY.dtype))
    assert shape == pb.ShapeDtypeStruct((2,), KEY.dtype)
    assert (KEYS[0] != KEYS[0, 1]).tolist() == [True, False, True]


def test_a_key_has_no_derivative():
    def noisy(x, key):
        return x * random.uniform(key)

    expected = random.uniform(KEY)
    assert pb.grad(noisy, (0, 1), allow_int=True)(2.0, KEY) == (expected, None)
    assert pb.jvp(noisy, (2.0, KEY), (1.0, None))[1] == expected


def test_keys_cross_to_jax_and_back():
    class Noisy(eqx.Module):
        key: jax.Array

    assert_close(words(pb.interop.from_jax(lambda k: jax.random.split(k, (2, 3)))(KEY)), WORDS)
    returned = pb.interop.to_jax(lambda k: random.split(k, (2, 3)))(jax.random.key(3))
    module = pb.jit(lambda m: Noisy(random.split(m.key, (2, 3))))(Noisy(jax.random.key(3)))
    assert_close(list(map(jax.random.key_data, [returned, module.key])), [WORDS] * 2)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (np.asarray, "key_data"),
        (pnp.sum, "key_data"),
        (lambda key: pnp.stack([key, np.uint32(1)]), "key_data"),
        (lambda key: random.normal(random.split(key)), r"keys of shape \(2,\)"),
        (pb.vmap(random.normal), "no axis"),
        (lambda key: pb.vmap(random.normal, 1)(random.split(key)), "no axis 1"),
        (lambda key: pb.lax.map(random.normal, key), "no axis"),
        (list, "no length"),
    ],
)
def test_a_key_is_not_its_words(misuse, message):
    with pytest.raises(TypeError, match=message):
        misuse(KEY)


def test_an_array_is_filled_with_a_key():
    assert (pnp.full((2, 3), KEY) == KEY).tolist() == [[True] * 3] * 2


def test_a_key_is_not_raveled_with_numbers():
    with pytest.raises(TypeError, match="holds a random key"):
        pb.flatten_util.ravel_pytree({"w": np.ones(2, np.float32), "key": KEY})
