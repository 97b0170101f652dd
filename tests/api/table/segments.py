import numpy as np

from tests.api.row import Row
from tests.data import INEXACT, NUMBERS, REAL, data, index

DATA, IDS = data(7, 2), index(-1, 5, 7)


def segment_mean(values, ids, count):
    groups = [values[ids == segment] for segment in range(count)]
    return np.stack([group.sum(0) / max(len(group), 1) for group in groups]).astype(values.dtype)


ROWS = [
    Row("ops.segment_sum", DATA, IDS, 4).on(NUMBERS),
    Row("ops.segment_sum", DATA, IDS, 4, mode="clip"),
    Row("ops.segment_mean", DATA, IDS, 4).on(INEXACT).like(segment_mean).by_differences(),
    Row("ops.segment_prod", DATA, IDS, 4).on(NUMBERS).by_differences(),
    Row("ops.segment_min", DATA, IDS, 4).on((*REAL, "int32")),
    Row("ops.segment_max", DATA, IDS, 4).on((*REAL, "int32")),
]
