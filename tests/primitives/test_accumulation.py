"""Half precision is accumulated in float32, and rounded once."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.primitives.elementwise import arithmetic
from pullback.primitives.reductions import cumulative, extremes, softmax
from pullback.primitives.structural import sums

ROWS = 2560
FIRST = np.zeros(ROWS, int)
ALONG = {"axis": 0, "reverse": False}


def accumulations(x, near_one):
    x, near_one = pnp.asarray(x), pnp.asarray(near_one)
    return {
        "sum": sums.reduce_sum(x, axes=(0,)),
        "cumsum": cumulative.cumsum(x, **ALONG)[-1],
        "dot": x.T @ x,
        "scatter_add": pb.ops.segment_sum(x, FIRST, 1),
        "add_n": arithmetic.add_n(*[x[0]] * 300),
        "prod": extremes.reduce_prod(near_one, axes=(0,)),
        "cumprod": cumulative.cumprod(near_one, **ALONG)[-1],
        "others": cumulative.product_of_others(near_one, axis=0)[0],
        "scatter_mul": pb.ops.segment_prod(near_one, FIRST[: len(near_one)], 1),
        "softmax": softmax.softmax(x, axes=(0,))[0],
        "logsumexp": softmax.logsumexp(x, axes=(0,)),
        "max's shares": pb.grad(lambda x: x.max(0).sum())(x)[0],
        "segment_max's shares": pb.grad(lambda x: pb.ops.segment_max(x, FIRST, 1).sum())(x)[0],
    }


@pytest.mark.parametrize("dtype", ["float16", pnp.bfloat16])
def test_the_result_is_that_of_float32_rounded(mode, dtype):
    half = np.full((ROWS, 2), 1.1).astype(dtype), np.full((400, 2), 1 + 2**-7).astype(dtype)
    expected = accumulations(*(x.astype(np.float32) for x in half))
    for name, result in mode(accumulations)(*half).items():
        assert result.dtype == dtype, name
        bound = float(pnp.finfo(dtype).eps)
        np.testing.assert_allclose(result.astype(np.float32), expected[name], bound, err_msg=name)
