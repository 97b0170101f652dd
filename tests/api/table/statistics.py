"""Statistics, sets, sampled functions and polynomials."""

import numpy as np

from tests.api.table.arrays import each, row
from tests.data import CUBE, INEXACT, NUMBERS, REAL, X, data, index, positive

V, TABLE = data(7), data(3, 6)
GAPS = TABLE.map(lambda x: np.where(np.eye(3, 6, 1) + np.eye(3, 6, 3), np.nan, x))
LABELS, OTHERS = index(0, 6, 2, 5), index(3, 9, 4)
METHODS = "lower higher nearest midpoint inverted_cdf averaged_inverted_cdf hazen weibull"

ROWS = [
    *[r.on(NUMBERS) for r in each("var std", CUBE, (0, 2), ddof=1, keepdims=True)],
    *[r.by_differences() for r in each("var std", TABLE, 1, where=np.arange(6) != 2)],
    row("ptp", CUBE, 1),
    row("average", CUBE, 2, positive(4), returned=True).on(INEXACT),
    row("cov", TABLE, data(6), aweights=positive(6), fweights=index(1, 4, 6)),
    row("cov", TABLE, rowvar=False, bias=True).on(INEXACT),
    row("corrcoef", TABLE).on(INEXACT),
    *[r.on((*REAL, "int32")) for r in each("median nanmedian", CUBE, (0, 1), keepdims=True)],
    row("quantile", TABLE, np.array([0, 0.3, 1]), 1),
    row("quantile", V, positive().map(lambda x: 1 / x)),
    *[row("percentile", TABLE, 35, 1, method=name).by_differences() for name in METHODS.split()],
    *each("nansum nanprod nanmean nanmax nanmin nanargmax nanargmin nancumsum nancumprod", GAPS, 1),
    *each("nanvar nanstd nanmedian", GAPS, 1),
    row("nanquantile", GAPS, 0.4, 1),
    row("nanpercentile", GAPS, np.array([10, 90])),
    row("bincount", index(0, 5, 7), V, 3).unjitted(),
    row("bincount", index(0, 5, 7), length=4).like_jax(),
    row("histogram", TABLE, 4).by_differences(),
    row("histogram", V, np.array([-1, 0, 0.5, 3]), weights=V, density=True),
    row("histogram2d", V, V, (2, 3), [(-3, 3), (-2, 2)]).by_differences(),
    row("histogramdd", data(9, 2), 2, weights=data(9)),
    row("histogram_bin_edges", V, 3),
    row("unique", LABELS, True, True, True).unjitted(),
    row("unique", LABELS.map(lambda x: x % 2), True, True, True, axis=1).on(("int64",)).unjitted(),
    row("unique", V).unjitted().by_differences(),
    row("unique", LABELS, return_counts=True, size=8, fill_value=-1).like_jax(),
    *[r.unjitted() for r in each("unique_all unique_counts unique_inverse", LABELS)],
    row("unique_values", LABELS).like(np.unique).unjitted(),
    row("isin", LABELS, OTHERS, invert=True),
    *[r.unjitted() for r in each("union1d setdiff1d setxor1d", LABELS, OTHERS)],
    row("intersect1d", LABELS, OTHERS, return_indices=True).unjitted(),
    row("setdiff1d", LABELS, OTHERS, size=5, fill_value=9).like_jax(),
    row("diff", TABLE, 2, prepend=data()).on(NUMBERS),
    row("ediff1d", X, data(2), data()),
    row("gradient", TABLE, 0.5),
    row("gradient", TABLE, positive(6).map(np.cumsum), axis=1, edge_order=2).by_differences(),
    row("trapezoid", TABLE, data(6)).on(INEXACT),
    row("interp", TABLE, V.map(np.sort), V, data()),
    row("interp", TABLE, V, V, period=1.5),
    *[
        row(name, *pair, mode).on(INEXACT)
        for name in ("convolve", "correlate")
        for *pair, mode in [
            (V, data(4), "same"),
            (data(4), V, "same"),
            (data(2), V, "full"),
            (V, data(3), "valid"),
        ]
    ],
    row("unwrap", TABLE.map(lambda x: 5 * x)),
    row("polyval", data(4), X).on(NUMBERS),
    *each("polyadd polysub polymul", data(2), V),
    row("polydiv", V, data(3)).like_jax().then(lambda xp, pair: (pair[0], pair[1][-2:])),
    row("polyder", V, 2),
    row("polyint", V, 2, data(2)),
    row("poly", data(4)),
    row("roots", data(4), strip_zeros=False)
    .like_jax()
    .then(lambda xp, z: (z**3).sum())
    .by_differences(),
    row("vander", V, 3).on(NUMBERS[:1]),
    row("polyfit", V, data(7, 2), 2, w=positive(7), cov=True),
]
