"""`x[index]` and `x.at[index]` against NumPy, and the rules for indices out of range."""

import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pullback as pb
import pullback.numpy as pnp
from tests.support import MODES, assert_close, draw, generator

UFUNCS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}


@st.composite
def indexed(choose):
    """An array and a valid index of it, with every kind of item in any mixture."""
    shape = choose(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    count = choose(st.integers(0, 3))
    items, axis, skipped = [], 0, False
    while axis < len(shape):
        length = shape[axis]
        kinds = ["slice", "new", "true", *["ellipsis"] * (not skipped)]
        kind = choose(st.sampled_from(["array", "int", "list", "mask"] * bool(length) + kinds))
        positions = st.integers(-length, length - 1)
        taken = 1
        if kind == "slice":
            items.append(choose(st.slices(length)))
        elif kind == "int":
            items.append(choose(positions))
        elif kind == "array":
            block = choose(st.sampled_from([(count,), (2, 1), (2, count), ()]))
            items.append(choose(hnp.arrays("i4", block, elements=positions)))
        elif kind == "list":
            items.append(choose(st.lists(positions, min_size=count, max_size=count)))
        elif kind == "mask":
            taken = choose(st.integers(1, min(2, len(shape) - axis)))
            size = int(np.prod(shape[axis : axis + taken]))
            chosen = np.array(choose(st.permutations(range(size)))) < (
                count if count <= size else 1
            )
            if size == 0 and count:
                continue
            items.append(chosen.reshape(shape[axis : axis + taken]))
        elif kind == "ellipsis":
            taken, skipped = choose(st.integers(0, len(shape) - axis)), True
            items.append(...)
        else:
            taken = 0
            items.append(None if kind == "new" else True if count else choose(st.booleans()))
        axis += taken
    index = tuple(items if skipped else items[: len(items) - choose(st.integers(0, 1))])
    return draw(generator(shape), shape), index


def check_reading(run, x, index):
    weights = draw(generator(), x[index].shape)
    pulled = np.zeros_like(x)
    np.add.at(pulled, index, weights)

    def read(x):
        value, pull = pb.vjp(lambda x: (x * x)[index], x)
        return pnp.asarray(x)[index], value, *pull(weights)

    assert_close(run(read)(x), [x[index], x[index] ** 2, 2 * x * pulled])


def check_writing(run, x, index, method):
    values = draw(generator(1), x[index].shape)
    expected = x.copy()
    if method == "set":
        expected[index] = values
    else:
        UFUNCS[method].at(expected, index, values)

    def write(x, values):
        return getattr(pnp.asarray(x).at[index], method)(values)

    def both_modes(x, values):
        value, pushed = pb.jvp(write, (x, values), (x + 1, values + 2))
        pulled = pb.vjp(write, x, values)[1](expected)
        through_inputs = pnp.sum(pulled[0] * (x + 1)) + pnp.sum(pulled[1] * (values + 2))
        return write(x, values), value, pnp.sum(pushed * expected), through_inputs

    *results, forward, reverse = run(both_modes)(x, values)
    assert_close(results, [expected, expected])
    assert_close(forward, reverse)


@settings(max_examples=150)
@given(indexed(), st.sampled_from(["set", *UFUNCS]))
def test_any_index_reads_and_writes_as_in_numpy(case, method):
    for name in ("general", "kernels", "numpy"):
        check_reading(MODES[name], *case)
        check_writing(MODES[name], *case, method)


@settings(max_examples=25)
@given(indexed(), st.sampled_from(["set", *UFUNCS]))
def test_any_index_reads_and_writes_as_in_numpy_when_compiled(case, method):
    check_reading(pb.jit, *case)
    check_writing(pb.jit, *case, method)


@settings(max_examples=60)
@given(indexed())
def test_an_index_may_be_traced_or_batched(case):
    x, index = case
    places = [n for n, i in enumerate(index) if np.asarray(i).dtype.kind == "i"]

    def read(x, *traced):
        chosen = dict(zip(places, traced))
        return x[tuple(chosen.get(n, item) for n, item in enumerate(index))]

    lanes = [(x, *(np.asarray(index[n]) for n in places))]
    lanes.append((-x, *(~i for i in lanes[0][1:])))
    assert_close(pb.jit(read, backend="numpy")(*lanes[0]), x[index])
    assert_close(pb.vmap(read)(*map(np.stack, zip(*lanes))), np.stack([read(*a) for a in lanes]))


@pytest.mark.parametrize("index", [3, -4, [0, 3], np.array(3), pnp.array([[-4]]), np.uint8(200)])
def test_a_known_index_out_of_range_raises(mode, index):
    for use in (lambda x: x[index], lambda x: x.at[index].add(1.0)):
        with pytest.raises(IndexError, match="out of bounds for axis 0 with size 3"):
            mode(use)(pnp.ones(3))


@pytest.mark.parametrize("backend", ["xla", "numpy"])
def test_a_traced_index_out_of_range_reads_nan_and_drops_writes(backend):
    def use(x, i):
        slope = pb.grad(lambda x: pnp.sum(pnp.where(x[i] > 0, x[i], 0)))(x)
        return x[i], x.astype("i1")[i], x.at[i].set(9.0), x.at[i].multiply(5.0), slope

    results = pb.jit(use, backend=backend)(np.array([1.0, 2.0, 3.0]), np.array([-1, 3, -4]))
    expected = [
        [3, np.nan, np.nan],
        np.int8([3, -128, -128]),
        [1.0, 2, 9],
        [1.0, 2, 15],
        [0.0, 0, 1],
    ]
    assert_close(results, [np.array(x) for x in expected])


def test_mode_says_what_an_index_out_of_range_means(mode):
    def use(x, i):
        return [
            x.at[i].get(mode="clip"),
            x.at[i].get(mode="fill", fill_value=-7),
            x.at[i].get(fill_value=0, wrap_negative_indices=False),
            x.at[i].add(10.0, mode="clip"),
            x.at[i].add(10.0, mode="drop"),
            x.at[7].set(10.0, mode="drop"),
        ]

    results = mode(use)(pnp.array([1.0, 2.0, 3.0]), np.array([-1, 5, -9]))
    expected = [[3, 3, 1], [3, -7, -7], [0, 0, 0], [11, 2, 23], [1, 2, 13], [1, 2, 3]]
    assert [y.tolist() for y in results] == expected


def test_a_mask_takes_one_value_even_when_traced(mode):
    def use(x):
        columns = x[0] > 0
        return [
            x.at[x > 0].set(0),
            x.at[x[:, 0] > 0].add(pnp.array([10.0, 20.0])),
            x.at[:, columns].multiply(2),
            x.at[..., columns].divide(2),
            x.at[1, columns].power(2),
        ]

    results = mode(use)(pnp.array([[1.0, -2.0], [-3.0, 4.0]]))
    expected = [[0, -2, -3, 0], [11, 18, -3, 4], [2, -2, -6, 4], [0.5, -2, -1.5, 4], [1, -2, 9, 4]]
    assert [y.ravel().tolist() for y in results] == expected


def test_power_and_apply_act_once_for_each_repetition(mode):
    def use(x, i):
        return x.at[i].power(2), x.at[i].apply(pnp.square)

    x, i = pnp.array([2.0, 3.0, 5.0]), np.array([0, 2, 0])
    assert_close(mode(use)(x, i), [np.array([16.0, 3, 25])] * 2)
    for n in range(2):
        slope = mode(pb.grad(lambda x, i, n=n: use(x, i)[n].sum()))(x, i)
        assert_close(slope, np.array([32.0, 1, 10]))


def test_a_mask_of_the_values_works_under_grad_and_explains_itself_under_jit():
    def loss(x):
        return pnp.sum(pnp.log(x)[x > 0])

    x = np.array([-1.0, 0.0, 4.0])
    assert pb.grad(loss)(x).tolist() == pb.jacfwd(loss)(x).tolist() == [0, 0, 0.25]
    with pytest.raises(IndexError, match=r"shape of x\[mask\] is unknown"):
        pb.jit(loss)(x)


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda x: x[1.0], IndexError, "astype"),
        (lambda x: x["a"], IndexError, "not 'a'"),
        (lambda x: x[0, 0, 0], IndexError, "for 3 axes"),
        (lambda x: x[..., ...], IndexError, "more than one"),
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError, "broadcast"),
        (lambda x: x[np.ones(3, bool)], IndexError, "mask of shape"),
        (lambda x: x[::0], ValueError, "zero"),
        (lambda x: x.at[0].set(pnp.ones(2)), ValueError, "broadcast"),
        (lambda x: x.at[0].set(1j), TypeError, "lose data"),
        (lambda x: x.at[0].get(mode="wrap"), ValueError, "mode"),
        (lambda x: pb.jit(lambda n: x[:n])(1), IndexError, "dynamic_slice"),
    ],
)
def test_a_bad_index_is_explained(use, error, message):
    with pytest.raises(error, match=message):
        use(pnp.ones((2, 3)))


def test_changing_an_index_afterwards_changes_no_gradient(mode):
    def pulled(x):
        index = np.array([0, 0, 1])
        _, pull = pb.vjp(lambda x: x[index], x)
        index[:] = 2
        return pull(pnp.ones(3))[0]

    assert_close(mode(pulled)(np.ones(3)), np.array([2.0, 1, 0]))


def test_many_rows_are_combined_as_by_ufunc_at():
    rng = generator()
    x, values, i, j = draw(rng, (5, 4, 3)), draw(rng, (300, 3)), *rng.integers(0, 4, (2, 300))
    for method in ("add", "max"):
        expected = x.copy()
        UFUNCS[method].at(expected, (i, j), values)
        assert_close(getattr(pnp.array(x).at[i, j], method)(values), expected)
