"""Values, dtypes and errors are the same on both sides of each size at which the method changes.

By 4,096 entries, sorting, copying and XLA's reductions have all changed method. At eight blocks,
an elementwise gradient does.
"""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.interpreters.eager.blocks import BLOCK_SIZE
from tests.agreement.draws import NEED_SORTED, cases, drawn, lengths_around, with_some
from tests.agreement.outcomes import assert_agree, outcome, paths, with_gradient
from tests.support import MODES, generator

_MOST_ENTRIES = 1 << 21


def is_modest(row, arrays):
    """Whether the row takes such operands, and makes nothing much larger of them."""
    if not row.traceable:
        return True
    program = outcome(pb.make_program(row.ours), *arrays)
    return (
        not isinstance(program, Exception)
        and len(program.equations) < 500
        and all(var.size <= _MOST_ENTRIES for e in program.equations for var in e.outputs)
    )


def samples(row, seed, size, **changes):
    dtype = generator("sizes", row.name, seed).choice(row.dtypes)
    found = [
        outcome(lambda n=lengths: drawn(row, dtype, seed, lengths=n, **changes))
        for lengths in lengths_around(row, size)
    ]
    return [x for x in found if not isinstance(x, Exception) and is_modest(row, x)]


def is_resizable(row):
    return bool(lengths_around(row, 1))


def summary(result):
    if isinstance(result, Exception):
        return type(result)
    return [np.asarray(y).dtype for y in pb.tree.leaves(result)]


@cases("sizes", 0.25, is_resizable)
def test_both_sides_of_4096_entries_match_the_reference(row, seed):
    found = []
    for arrays in samples(row, seed, 4096):
        found.append(outcome(row.ours, *map(pnp.array, arrays)))
        if row.reference != "jax":
            expected = outcome(row.in_numpy, *arrays)
            if not isinstance(expected, Exception):
                assert_agree(pb.tree.leaves(found[-1]), pb.tree.leaves(expected))
    assert all(summary(result) == summary(found[0]) for result in found)


@cases("large paths", 0.1, is_resizable)
@pytest.mark.parametrize("spoil", [None, with_some(np.nan)], ids=["plain", "nan"])
def test_every_path_agrees_from_4096_entries(row, seed, spoil):
    if spoil and row.name in NEED_SORTED:
        spoil = with_some(0.0)
    function = row.ours if spoil else with_gradient(row)
    for arrays in samples(row, seed, 4096, spoil=spoil)[1:]:
        expected = outcome(MODES["general"](function), *arrays)
        for name, run in paths(row, xla=True).items():
            print(name)
            assert_agree(outcome(run(function), *arrays), expected, compiled=name != "kernels")


def is_elementwise(row):
    return isinstance(getattr(np, row.name.removeprefix("numpy."), None), np.ufunc) or (
        row.name.startswith(("nn.", "scipy.special."))
    )


@cases("blocks", 0.1, lambda row: is_resizable(row) and is_elementwise(row))
def test_gradients_in_blocks_agree_with_those_by_primitives(row, seed):
    function = with_gradient(row)
    for arrays in samples(row, seed, 8 * BLOCK_SIZE):
        expected = outcome(MODES["general"](function), *arrays)
        assert_agree(outcome(MODES["kernels"](function), *arrays), expected)
