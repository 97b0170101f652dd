"""Unusual and invalid arguments give one outcome, whether or not they are traced."""

from functools import partial

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp

X = np.array([1.0, 2.0, 3.0])


def staged(function):
    return pb.jit(function, backend="numpy")


INVALID = {
    "insert": (lambda x, i: pnp.insert(x, i, 0.0), np.array([1, 9], np.int32)),
    "delete": (lambda x, i: pnp.delete(x, i), np.array(9)),
    "repeat": (lambda x, i: pnp.repeat(x, i, total_repeat_length=3), np.array([2, -1, 2])),
    "compress": (lambda x, i: pnp.compress(i, x, size=2), np.array([1, 0, 0, 1])),
    "choose": (lambda x, i: pnp.choose(i, [x, x]), np.array(2)),
    "take": (lambda x, i: pnp.take(x, i, mode="raise"), np.array([3])),
}


@pytest.mark.parametrize(("function", "argument"), INVALID.values(), ids=INVALID)
def test_an_invalid_argument_raises_if_known_and_gives_nan_if_not(function, argument):
    with pytest.raises((IndexError, ValueError)):
        function(X, argument)
    with pytest.raises((IndexError, ValueError)):
        staged(lambda x: function(x, argument))(X)
    assert np.isnan(staged(function)(X, argument)).all()


def test_an_invalid_traced_argument_spoils_the_gradient_too():
    gradient = staged(pb.grad(lambda x, i: pnp.delete(x, i).sum()))(X, 9)
    assert np.isnan(gradient).any()


def test_a_known_negative_power_of_an_integer_raises_when_staged():
    with pytest.raises(ValueError, match="negative power"):
        pb.make_program(lambda n: n ** np.array([1, -1]))(np.array([2, 2]))


@pytest.mark.parametrize("k", [-(2**40), -2, 0, 1, 2**40])
def test_a_diagonals_number_may_be_traced_or_far_outside(k):
    rows, columns = np.indices((3, 4))
    for make, expected in [(pnp.eye, columns - rows == k), (pnp.tri, columns - rows <= k)]:
        assert (
            make(3, 4, k).tolist() == staged(partial(make, 3, 4))(k).tolist() == expected.tolist()
        )
    assert pnp.triu(np.ones((3, 4)), k).tolist() == (columns - rows >= k).tolist()


@pytest.mark.parametrize(
    "index",
    [
        np.s_[:, [2, 0]],
        np.s_[[[1], [0]], [2, 0], :],
        np.s_[:, 1, [3, 3]],
        np.s_[[1, 0], :, [3, 3]],
        np.s_[:, np.eye(3, 4) > 0],
        np.s_[[True, False]],
        np.s_[[-1]],
        np.s_[:, np.zeros((3, 0), bool)],
    ],
)
def test_known_arrays_index_as_in_numpy_before_and_after_kernels_are_cached(index):
    x = np.arange(24.0).reshape(2, 3, 4)
    items = index if isinstance(index, tuple) else (index,)
    index = tuple(np.array(item) if isinstance(item, list) else item for item in items)
    counts = np.zeros(x.shape)
    np.add.at(counts, index, 1)
    for _ in range(10):
        assert pnp.array(x)[index].tolist() == x[index].tolist()
        assert pb.grad(lambda x: x[index].sum())(x).tolist() == counts.tolist()


def test_a_slice_of_shared_memory_is_a_copy():
    data = X.copy()
    part = pnp.asarray(data)[1:]
    data[:] = 0
    assert part.tolist() == [2, 3]


def test_insert_keeps_the_order_of_new_entries():
    places, values = np.array([3, 0, -2, 1, 0]), np.arange(10.0, 15.0)
    expected = np.insert(X, places, values).tolist()
    assert pnp.insert(X, places, values).tolist() == expected
    assert staged(pnp.insert)(X, places, values).tolist() == expected


@pytest.mark.parametrize(
    ("function", "signature", "error"),
    [
        (lambda x: x, "(n)->()", ValueError),
        (lambda x: x[1:], "(n)->(n)", ValueError),
        (lambda x: (x, x[1:]), "(n)->(m),(m)", ValueError),
        (lambda x: x, "(n)->(n),()", TypeError),
        (lambda x: x, "(n),()->(n)", TypeError),
        (lambda x: x, "(n)->n", ValueError),
    ],
)
def test_vectorize_holds_a_function_to_its_signature(function, signature, error):
    with pytest.raises(error, match="signature"):
        pnp.vectorize(function, signature=signature)(np.ones((2, 3)))


def test_half_precision_is_rounded_once():
    def half(x):
        return pnp.array(x, pnp.bfloat16)

    assert pnp.linspace(half(-1), half(1), 1001).tolist()[500] == pytest.approx(0, abs=1e-6)
    assert pnp.cross(half([129, 128, 0]), half([130, 129, 0])).tolist() == [0, 0, 1]
    assert pnp.subtract.reduce(half(np.ones(514))) == -512


def test_rounding_to_more_places_than_a_number_has_leaves_it():
    assert pnp.round(np.float16(100.5), 3) == 100.5
    assert pnp.round(np.float32(1.5), 1000) == 1.5


def test_logaddexp_takes_complex_numbers():
    x, y = 1 + 3j, 0.5 - 2.9j
    assert complex(pnp.logaddexp(x + 1000, y + 1000)) == pytest.approx(
        np.log(np.exp(x) + np.exp(y)) + 1000
    )
    assert complex(pnp.logaddexp2(x, y)) == pytest.approx(np.log2(2**x + 2**y))


def test_precision_may_be_a_pair():
    program = pb.make_program(lambda x: pnp.dot(x, x, precision=("default", "high")))(X)
    assert "precision=high)" in str(program)


def test_in_looks_at_every_entry():
    assert 1 in pnp.eye(2)
    assert 2 not in pnp.eye(2)


def test_arange_has_a_derivative_in_its_start_and_step():
    gradient = pb.grad(lambda a, h: pnp.arange(a, 1.0, h).sum(), (0, 1))(0.1, 0.25)
    assert tuple(map(float, gradient)) == (4, 6)
