"""`verify` and `explain_nan` report a traced index out of range that leaves no NaN."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp

X = np.arange(3.0)


def fill(x, stop, **options):
    return pb.lax.fori_loop(0, stop, lambda i, x: x.at[i].set(x[0] + 1, **options), x)


def reports(f, *args):
    return pb.debug.explain_nan(f, *args), pb.verify(f, *args)


@pytest.mark.parametrize(
    ("f", "outcome"),
    [
        (lambda x, i: x.at[i].set(1), "dropped"),
        (pb.jit(lambda x, i: x.at[i].add(1)), "dropped"),
        (pb.grad(lambda x, i: x.at[i].set(x[0]).sum()), "dropped"),
        (lambda x, i: pb.vmap(lambda i: x.at[i].max(1))(i), "dropped"),
        (lambda x, i: x.at[i].set(1, wrap_negative_indices=False), "dropped"),
        (lambda x, i: pb.lax.cond(x[1] > 0, lambda: x.at[i].set(1), lambda: x), "dropped"),
        (lambda x, i: x.astype(int)[i], "filled in"),
        (lambda x, i: (x > 0).at[i].get(), "filled in"),
        (lambda x, i: np.take(x.astype(int), i), "filled in"),
    ],
)
def test_a_stray_index_is_reported(f, outcome):
    for position in (3, -4):
        nan, verdict = reports(f, X, np.array([1, position]))
        assert not verdict
        assert (nan.operation, nan.value, nan.index) == ("index", position, (1,))
        for report in (nan, verdict):
            assert report.source.file == __file__
            assert f"index {position} is out of range for an axis of length 3" in str(report)
            assert outcome in str(report)
    nan, verdict = reports(f, X, np.array([2, 2]))
    assert nan is None
    assert verdict


def test_in_a_loop_the_iteration_is_given():
    for f in (lambda x: fill(x, 5), pb.jit(pb.grad(lambda x: fill(x, 5).sum()))):
        nan, verdict = reports(f, X)
        assert nan.iterations == (3,)
        assert "iteration  3" in str(verdict)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, i: fill(x, 5, mode="drop"),
        lambda x, i: x.astype(int).at[i].get(mode="fill"),
        lambda x, i: x.astype(int).at[i].get(fill_value=0),
        lambda x, i: x.at[i].add(1, mode="clip"),
        lambda x, i: x.at[i - 8].set(1),
        lambda x, i: pb.grad(lambda x: fill(x, i[0] - 4).sum())(x),
        lambda x, i: pb.ops.segment_sum(x[:1], i, 2),
        lambda x, i: pnp.bincount(i, length=2),
    ],
)
def test_an_explicit_mode_or_an_index_in_range_is_not_reported(f):
    nan, verdict = reports(f, X, np.array([7]))
    assert nan is None
    assert verdict


def test_a_nan_comes_first_and_the_dropped_write_beside_it():
    report = pb.debug.explain_nan(lambda x, i: pnp.log(x.at[i].set(1)), X, np.array(3))
    assert report.operation == "log"
    assert "the write was dropped" in str(report)


def test_a_loop_does_not_take_on_the_marks_of_an_earlier_one_like_it():
    assert not pb.verify(lambda x: fill(x, 5), X)
    assert pb.verify(lambda x: fill(x, 5, mode="drop"), X)
