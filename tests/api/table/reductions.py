from tests.api.row import Row
from tests.data import ALL, CUBE, INEXACT, NUMBERS, ORDERED, X, data, flags

ROWS = [
    Row("numpy.sum", CUBE, (0, -1), keepdims=True).on(ALL),
    Row("numpy.sum", X, 1, initial=2, where=flags(3)).on(NUMBERS),
    Row("numpy.sum", X, promote_integers=False).on(("int32", "bool")).like_jax(),
    Row("numpy.prod", CUBE, (0, 2)).on(ALL),
    Row("numpy.prod", X, 0, initial=2, where=flags(2, 3)),
    Row("numpy.mean", CUBE, (1, 2), keepdims=True).on(ALL),
    Row("numpy.mean", X, where=[True, False, True]).on(INEXACT).by_differences(),
    Row("numpy.max", CUBE, (0, 2)).on(ORDERED),
    Row("numpy.amax", X, 1, initial=0.0, where=flags(2, 3)),
    Row("numpy.min", CUBE, -1, keepdims=True).on(ORDERED),
    Row("numpy.amin", data()),
    Row("numpy.any", X, 0).on(ALL),
    Row("numpy.all", X, 1, where=flags(3)).on(ALL),
    Row("numpy.argmax", CUBE, 1, keepdims=True).on(ORDERED),
    Row("numpy.argmin", CUBE).on(ORDERED),
    Row("numpy.count_nonzero", X).on(ALL),
    Row("numpy.count_nonzero", CUBE, (0, 1), keepdims=True).on(("int32",)),
    Row("numpy.cumsum", X).on(ALL),
    Row("numpy.cumprod", CUBE, -1).on(ALL),
    Row("numpy.cumulative_sum", X, axis=1, include_initial=True).on(ALL),
    Row("numpy.cumulative_prod", data(4), include_initial=True).on(NUMBERS),
]
