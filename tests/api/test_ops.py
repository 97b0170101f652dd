"""Segment reductions: any order of ids, empty segments, ties and the sparse form."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, draw, generator

EMPTY = {"sum": 0.0, "mean": 0.0, "prod": 1.0, "min": np.inf, "max": -np.inf}


@pytest.mark.parametrize("how", EMPTY)
def test_the_sparse_form_matches_a_loop_over_segments(mode, how):
    data, rows = draw(generator(), (4, 2)), np.array([3, 0, 0, 2, 3, 3])

    def looped(data, ids):
        groups = [data[rows[ids == segment]] for segment in range(4)]
        return pnp.stack(
            [getattr(pnp, how)(g, 0) if len(g) else pnp.full(2, EMPTY[how]) for g in groups]
        )

    def segmented(data, ids):
        return getattr(pb.ops, f"segment_{how}")(data[rows], ids, 4)

    def with_gradient(function, data, ids):
        value, pull = pb.vjp(lambda data: function(data, ids), data)
        return value, pull(np.arange(8.0).reshape(4, 2))

    run = mode(lambda data, ids: with_gradient(segmented, data, ids))
    for ids in np.array([[0, 0, 0, 1, 3, 3], [3, 1, 1, -1, 7, 1]]):
        assert_close(run(data, ids), with_gradient(looped, data, ids))


@pytest.mark.parametrize("how", EMPTY)
def test_no_rows_give_empty_segments(mode, how):
    function = getattr(pb.ops, f"segment_{how}")
    result = mode(pb.value_and_grad(lambda x: function(x, np.zeros(0, int), 2)[1]))(np.zeros(0))
    assert_close(result, [EMPTY[how], np.zeros(0)])


def test_the_number_of_segments_comes_from_known_ids_only():
    assert pb.ops.segment_sum([1, 2, 3], [2, 0, 2]).tolist() == [2, 0, 4]
    with pytest.raises(TypeError, match="num_segments"):
        pb.jit(pb.ops.segment_sum)(np.ones(2), np.arange(2))


def test_bad_ids_are_explained():
    with pytest.raises(TypeError, match="must be integers"):
        pb.ops.segment_sum(np.ones(2), np.ones(2))
    with pytest.raises(ValueError, match="an id for each row"):
        pb.ops.segment_sum(np.ones(2), np.arange(3))
