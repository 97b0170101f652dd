"""Every path gives one answer for inputs with ties, NaNs and infinities."""

import numpy as np

from tests.agreement.draws import NEED_SORTED, cases, drawn, with_some, with_ties
from tests.agreement.outcomes import assert_agree, is_inexact, outcome, paths, with_gradient
from tests.support import MODES, ROUNDS, generator

SPOILERS = {"ties": with_ties, "nan": with_some(np.nan), "inf": with_some(np.inf, -np.inf)}


def nan_for_infinity(result):
    """A derivative is right or not finite, and which kind of not finite depends on the order."""
    if isinstance(result, Exception):
        return result
    value, results, slopes = result
    return value, results, [np.where(np.isfinite(x), x, np.nan) for x in map(np.asarray, slopes)]


def real_dtypes(row):
    return [dtype for dtype in row.dtypes if dtype.startswith("float")]


@cases("awkward", 0.25, real_dtypes)
def test_every_path_agrees(row, seed):
    samples = [drawn(row, real_dtypes(row)[0], seed, spoil=spoil) for spoil in SPOILERS.values()]
    if not any(map(is_inexact, samples[0])):
        samples = samples[:1]
    xla = ROUNDS or generator("awkward on XLA", row.name).random() < 0.3
    function = with_gradient(row)
    others = {name: run(function) for name, run in paths(row, bool(xla)).items()}
    for kind, arrays in zip(SPOILERS, samples):
        if kind != "ties" and row.name in NEED_SORTED:
            continue
        expected = nan_for_infinity(outcome(MODES["general"](function), *arrays))
        for name, run in others.items():
            print(kind, name)
            found = nan_for_infinity(outcome(run, *arrays))
            assert_agree(found, expected, compiled=name != "kernels")
