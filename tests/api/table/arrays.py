"""Making, reshaping, joining, selecting, sorting and multiplying arrays."""

import numpy as np

from tests.api.row import Row
from tests.data import CUBE, INEXACT, NUMBERS, ORDERED, X, data, flags, index, positive

V, SQUARE = data(5), data(3, 3)


def row(name, *args, **kwargs):
    return Row(f"numpy.{name}", *args, **kwargs)


def each(names, *args, **kwargs):
    return [row(name, *args, **kwargs) for name in names.split()]


def in_place(name):
    def reference(a, *args, inplace, **kwargs):
        a = a.copy()
        getattr(np, name)(a, *args, **kwargs)
        return a

    return reference


def vectorized(xp, function):
    return function(xp.arange(6.0).reshape(2, 1, 3), xp.ones((4, 3)))


ROWS = [
    *each("array asarray", [[data(), 1.0], data(2)]),
    *each("zeros ones", (2, 3), np.int8),
    *each("zeros_like ones_like copy ravel transpose matrix_transpose squeeze", CUBE),
    *each("flip fliplr flipud rot90 atleast_1d atleast_2d atleast_3d unstack", X),
    *each("diag diagflat diagonal trace tril triu", X, 1),
    row("empty", 2).like(np.zeros),
    row("empty_like", X).like(np.zeros_like),
    row("full", (2, 3), data(3)),
    row("full_like", X, data()),
    *each("eye tri tril_indices triu_indices", 3, k=-1),
    *each("identity diag_indices bartlett blackman hamming hanning", 4),
    *each("diag_indices_from tril_indices_from triu_indices_from", SQUARE),
    row("kaiser", 5, positive()).by_differences(),
    row("mask_indices", 3, np.triu, 1),
    row("arange", 1, 4, 0.5),
    *each("linspace logspace geomspace", positive(2), positive(), 4, axis=1),
    row("meshgrid", data(2), data(3), V),
    row("ix_", index(0, 3, 2), index(0, 3, 4)),
    row("indices", (2, 3)),
    row("ravel_multi_index", (index(-2, 5, 4), index(0, 2, 4)), (3, 2), "wrap", "F"),
    row("unravel_index", index(0, 24, 5), (3, 2, 4)),
    row("reshape", CUBE, (4, -1), order="F"),
    *each("swapaxes moveaxis rollaxis", CUBE, 2, 0),
    row("expand_dims", X, (0, -1)),
    row("broadcast_to", X, (2, 2, 3)),
    row("broadcast_arrays", X, data(3)),
    row("roll", CUBE, (1, -2), (0, 2)),
    *each("concatenate stack", [X, X], -1),
    *each("vstack hstack dstack column_stack", [X, X]),
    row("block", [[X, data(2, 1)], [data(1, 4)]]),
    row("append", X, V),
    *each("split array_split vsplit hsplit dsplit", data(2, 2, 4), [1]),
    row("tile", X, (2, 1, 2)),
    row("repeat", X, (2, 0, 1), 1).by_differences(),
    row("resize", X, (4, 2)),
    row("delete", CUBE, 1, 2),
    row("insert", X, 1, data(2), 1),
    *[row("pad", X, ((1, 4), (5, 0)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
    *[row("pad", X, (7, 2), mode, reflect_type="odd") for mode in ("reflect", "symmetric")],
    *[row("pad", X, 2, mode, stat_length=2) for mode in ("maximum", "minimum", "mean", "median")],
    row("pad", X, (1, 2), constant_values=((1, 2), (3, 4))).on(NUMBERS),
    row("pad", X, (1, 2), "linear_ramp", end_values=(1, 2)),
    row("take", CUBE, index(-4, 4, 2, 2), 2),
    row("take_along_axis", X, index(0, 3, 2, 4), 1),
    row("put_along_axis", X, index(0, 3, 2, 1), data(), 1, inplace=False).like(
        in_place("put_along_axis")
    ),
    row("put", X, np.array([4, 0]), data(2), inplace=False).like(in_place("put")),
    row("place", X, flags(2, 3), data(2), inplace=False).like(in_place("place")).by_differences(),
    row("fill_diagonal", X, data(), inplace=False).like(in_place("fill_diagonal")),
    row("choose", index(0, 2, 3), [X, X], mode="clip"),
    row("select", [flags(3), flags(2, 3)], [X, X], 2.0),
    row("piecewise", V, [flags(5), flags(5)], [np.sin, 2.0, np.cos]).by_differences(),
    *[r.unjitted() for r in each("nonzero flatnonzero argwhere where", flags(2, 3))],
    *[r.unjitted() for r in each("compress extract", flags(5), V)],
    row("trim_zeros", V.map(lambda x: x * [0, 1, 0, 1, 0])).unjitted(),
    *[r.on(ORDERED) for r in each("sort argsort", CUBE, 0, stable=True)],
    row("sort_complex", V).on(INEXACT),
    row("lexsort", [index(0, 3, 6), index(0, 2, 6)]),
    row("partition", V, 2).then(lambda xp, x: x[2]),
    row("argpartition", V, 2).then(lambda xp, x: x[2]),
    row("searchsorted", V.map(np.sort), X),
    row("digitize", X, V.map(np.sort)),
    row("packbits", flags(2, 11), 1),
    row("unpackbits", X.map(abs), 1).on(("uint8",)),
    *[r.on(NUMBERS) for r in each("matmul dot", CUBE, data(4, 2))],
    *[r.on(INEXACT) for r in each("inner outer vdot vecdot kron cross", X, X)],
    row("matvec", CUBE, data(4)).on(INEXACT),
    row("vecmat", data(2), CUBE).on(INEXACT),
    row("tensordot", CUBE, X, ([0, 1], [1, 0])),
    row("einsum", "ii,...ij,j->...i", SQUARE, data(2, 3, 5), V).on(INEXACT),
    row("apply_along_axis", lambda v: v[:, None] * v[::-1], 1, CUBE),
    row("apply_over_axes", lambda x, axis: x.sum(axis), CUBE, (0, 2)),
    row("fromfunction", lambda i, j: i - 2 * j, (2, 3)),
    row("vectorize", lambda a, b: (a * b).sum(), signature="(n),(n)->()").then(vectorized),
]
