"""A result depends neither on earlier calls, nor on what the caller later does to its buffers."""

import numpy as np

import pullback as pb
import pullback.numpy as pnp
from tests.agreement.draws import cases, drawn
from tests.agreement.outcomes import assert_agree, is_inexact, linearized, outcome
from tests.support import generator, patience

WRAPPERS = [np.asarray, pnp.asarray, pnp.array]


def overwritten_after(row, arrays, wrap, varied):
    """The value, and the pullback's, read after every operand's buffer has been written over."""
    buffers = [x.copy() for x in arrays]
    operands = list(map(wrap, buffers))
    value = row.ours(*operands)
    results, pull_back = linearized(row, operands, varied)
    for buffer, x in zip(buffers, arrays):
        assert buffer.tobytes() == x.tobytes(), "an operand was written to"
        buffer[...] = buffer == 0
    return value, results, pull_back()


@cases("history")
def test_cached_kernels_and_reused_buffers_change_nothing(row, seed):
    rng = generator("history", row.name, seed)
    dtype = rng.choice(row.dtypes)
    arrays, others = drawn(row, dtype, seed), drawn(row, dtype, seed + 1000)
    inexact = [n for n, x in enumerate(arrays) if is_inexact(x)]
    # The others are constants, which the pullback must keep.
    varied = [inexact[rng.integers(len(inexact))]] if inexact else []
    wrappers = [WRAPPERS[n] for n in rng.permutation(3)]
    now, before = rng.permutation(["float64", "float32"]).tolist()

    def call(default_float, arrays, wrap):
        with pb.config(default_float=default_float):
            return outcome(overwritten_after, row, arrays, wrap, varied)

    with patience(float("inf")):
        expected = call(now, arrays, pnp.array)
        assert_agree(call(now, arrays, np.asarray), expected)
    with patience(1):
        call(before, others, wrappers[0])
        for wrap in wrappers:
            call(now, others, wrap)
            assert_agree(call(now, arrays, wrap), expected)
