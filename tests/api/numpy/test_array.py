"""`Array` in a notebook, and data as people really bring it."""

import copy
import pickle
import pickletools

import jax
import matplotlib.figure
import numpy as np
import pandas as pd
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, draw, generator

X = draw(generator("array"), (4, 3))


@pytest.fixture(params=["host", "device"])
def x(request):
    return pnp.array(X) if request.param == "host" else pb.jit(pnp.positive)(X)


def test_it_converts_like_an_ndarray(x):
    assert (len(x), x.tolist(), [row.tolist() for row in x]) == (4, X.tolist(), X.tolist())
    assert (float(x[0, 0]), f"{x[0, 0]:.2f}", round(x[0, 0], 1)) == (
        X[0, 0],
        f"{X[0, 0]:.2f}",
        X[0, 0].round(1),
    )
    assert (str(x), repr(x)) == (str(X), repr(X).replace("array", "Array"))
    assert_close(
        [copy.deepcopy(x), x.copy(), divmod(x, 2), x.view(np.int32)],
        [X, X, divmod(X, 2), X.view(np.int32)],
    )


def test_a_pickle_depends_on_public_names_only(x):
    data = pickle.dumps(x)
    names = [arg for _, arg, _ in pickletools.genops(data) if str(arg).startswith("pullback")]
    assert names == ["pullback"]
    assert_close(pickle.loads(data), X)


def test_other_libraries_take_it(x):
    assert_close(
        [
            np.from_dlpack(x),
            pnp.from_dlpack(X),
            pd.DataFrame(x).to_numpy(),
            pd.Series(x[0]).to_numpy(),
        ],
        [X, X, X, X[0]],
    )
    with jax.enable_x64(True):
        assert_close([jax.numpy.asarray(x), jax.numpy.from_dlpack(x)], [X, X])
    axes = matplotlib.figure.Figure().subplots()
    assert_close(axes.plot(x[:, 0], x[:, 1])[0].get_xydata(), X[:, :2])
    assert_close(axes.imshow(x).get_array().data, X)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    "dress",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        pd.DataFrame,
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: x.astype(">f8"),
        lambda x: [list(row) for row in x],
    ],
)
def test_untidy_data_gives_the_same_result(mode, dress):
    def gradient(data):
        def loss(w):
            return pnp.var(pnp.matmul(data, w)) + pnp.median(w * data) + pnp.linalg.norm(data)

        return mode(pb.value_and_grad(loss))(X[0])

    assert_close(gradient(dress(X)), gradient(X))


def test_a_pandas_column_is_an_argument_like_any_other(mode):
    column = pd.DataFrame(X, index=[9, 8, 7, 6])[1]
    assert_close(
        mode(pb.grad(lambda w, c: pnp.sum(c * w + column * w)))(np.ones(4), column), 2 * X[:, 1]
    )


@pytest.mark.parametrize(
    ("data", "cause"), [(np.ma.masked_less(X, 0), "mask"), (X.astype(object), "object")]
)
def test_masked_and_object_arrays_are_refused(data, cause):
    with pytest.raises(TypeError, match=cause):
        pnp.sum(data)


@pytest.mark.parametrize("dtype", [pnp.float16, pnp.bfloat16])
def test_half_precision_stays_half(mode, dtype):
    def loss(x):
        return pnp.mean(pb.nn.gelu(x @ x.T * 0.5) ** 2) + pnp.std(x) + pb.nn.logsumexp(dtype(x))

    value, gradient = mode(pb.value_and_grad(loss))(pnp.array(X, dtype))
    assert value.dtype == gradient.dtype == dtype
    expected = pb.grad(loss)(X.astype(np.float32))
    assert_close(gradient.astype(np.float32), expected, tol=0.03)


def test_nine_tenths_of_what_numpy_and_jax_share_is_here():
    shared = {name for name in np.__all__ if callable(getattr(jax.numpy, name, None))}
    assert len(shared - set(pnp.__all__)) < len(shared) / 10


@pytest.mark.parametrize(
    "name", ["var", "median", "nanmax", "unique", "gradient", "histogram", "trapezoid"]
)
def test_numpys_own_function_for_large_arrays_agrees_with_ours(name):
    large, function = pnp.array(draw(generator(name), 5000).round(2)), getattr(pnp, name)
    assert_close(function(large), pb.jvp(function, (large,), (large,))[0])


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("broadcast_shapes", ((2, 1), 3)),
        ("can_cast", (np.int32, np.float32)),
        ("promote_types", (np.int32, np.float32)),
        ("result_type", (np.float32, 1j)),
        ("isdtype", (np.dtype("u1"), ("integral", "bool"))),
        ("issubdtype", (np.float32, np.integer)),
        ("iscomplexobj", (X,)),
        ("isrealobj", (X,)),
        ("isscalar", (1.0,)),
        ("shape", (X,)),
        ("ndim", (X,)),
        ("size", (X, 1)),
        ("frombuffer", (X.tobytes(),)),
        ("fromiter", (range(3), float)),
    ],
)
def test_questions_and_readers_answer_as_numpys_do(name, args):
    np.testing.assert_equal(
        np.asarray(getattr(pnp, name)(*args)), np.asarray(getattr(np, name)(*args))
    )


def test_limits_files_and_index_tricks_are_numpys(tmp_path):
    assert (pnp.finfo(pnp.complex64).eps, pnp.iinfo(pnp.ones(1, "i1")).max) == (2**-23, 127)
    pnp.save(tmp_path / "x.npy", pnp.array(X))
    X.tofile(tmp_path / "x")
    assert_close([pnp.load(tmp_path / "x.npy"), pnp.fromfile(tmp_path / "x")], [X, X.ravel()])
    assert pnp.fromstring("1 2", sep=" ").tolist() == [1, 2]
    assert pnp.einsum_path("ij,jk,k", X.T, X, X[0])[0][-2:] == [(1, 2), (0, 1)]

    def tricks(xp):
        return [xp.mgrid[:2, 0:1:3j], xp.ogrid[:2, 1:4], xp.r_[X[0], 0, 1:3], xp.c_[X, X[:, 0]]]

    assert_close(tricks(pnp), tricks(np))
