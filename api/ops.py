"""Reductions over segments: the rows of an array that share an id."""

from typing import TYPE_CHECKING, Protocol

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import as_shape, refuse
from pullback._frontend.boundary import public
from pullback._frontend.missing import explaining
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.concrete import Concrete, Filled
from pullback.core.errors import ConcretizationTypeError, ShapeError
from pullback.core.types import INDEX
from pullback.numpy._index import MODES
from pullback.numpy._reductions import MONOIDS
from pullback.primitives.elementwise.arithmetic import div
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.kinks import maximum, minimum
from pullback.primitives.indexing import scatter
from pullback.primitives.indexing.gather import for_entries, scatter_add

__all__ = ["segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum"]

_SCATTERS = {
    "sum": scatter_add,
    "prod": scatter.scatter_mul,
    "max": scatter.scatter_max,
    "min": scatter.scatter_min,
}


def _combine(how: str, data: Array, ids: Array, count: int) -> Array:
    start = Filled(
        data.type.with_shape((count, *data.shape[ids.ndim :])), MONOIDS[how].identity(data.dtype)
    )
    return _SCATTERS[how](start, data, ids, in_range=False)


@operation
def _segments(data: Array, ids: Array, /, *, name: str, count: int, clip: bool) -> Array:
    if ids.dtype.kind not in "iu" and ids.size:
        raise TypeError(
            f"{name}: segment_ids must be integers, but are {ids.type}. Use .astype(int)."
        )
    if data.shape[: ids.ndim] != ids.shape:
        raise ShapeError(
            f"{name}: needs an id for each row, but data is {data.type} and segment_ids {ids.type}."
        )
    how = name.removeprefix("segment_")
    if how in ("min", "max") and data.dtype.kind == "c":
        raise TypeError(f"{name}: complex numbers have no order. Take abs or real first.")
    ids = cast(ids, INDEX)
    if clip:
        ids = minimum(maximum(ids, 0), count - 1)
    if how != "mean":
        return _combine(how, data, ids, count)
    sums = _combine("sum", cast(data, dtypes.quotient(data.dtype)), ids, count)
    sizes = maximum(_combine("sum", Filled(ids.type, 1), ids, count), 1)
    return div(sums, for_entries(cast(sizes, sums.dtype), sums))


class _Segmented(Protocol):
    def __call__(
        self,
        data: ArrayLike,
        segment_ids: ArrayLike,
        num_segments: int | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        bucket_size: None = None,
        mode: str | None = None,
    ) -> Array: ...


def _segmented(name: str, summary: str, example: str) -> _Segmented:
    def reduce(
        data: ArrayLike,
        segment_ids: ArrayLike,
        num_segments: int | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        bucket_size: None = None,
        mode: str | None = None,
    ) -> Array:
        refuse(name, bucket_size=bucket_size)
        if mode not in MODES:
            raise ValueError(f"{name}: mode must be one of {MODES}, not {mode!r}.")
        ids = as_array(segment_ids, name)
        if num_segments is None:
            if not isinstance(ids, Concrete):
                raise ConcretizationTypeError(
                    f"{name}: segment_ids is traced, so it cannot decide the result's shape. Pass "
                    "num_segments."
                )
            num_segments = max(int(ids.value.max()) + 1, 0) if ids.size else 0
        (count,) = as_shape(num_segments, name)
        return _segments(data, ids, name=name, count=count, clip=mode == "clip")

    reduce.__name__ = reduce.__qualname__ = name
    reduce.__doc__ = f"""{summary}

    Row `i` of `data` belongs to segment `segment_ids[i]`, in any order. A row whose id is negative
    or too large is left out, unless `mode="clip"`. `num_segments` defaults to the largest id plus
    one, and is needed if the ids are traced. The two promises never change the result.

    >>> pb.ops.{name}(pnp.array([1.0, 2.0, 4.0]), pnp.array([2, 0, 2])).tolist()
    {example}
    """
    return public(reduce)


segment_sum = _segmented("segment_sum", "Each segment's sum.", "[2.0, 0.0, 5.0]")
segment_mean = _segmented(
    "segment_mean", "Each segment's mean, or 0 if it is empty.", "[2.0, 0.0, 2.5]"
)
segment_prod = _segmented(
    "segment_prod", "Each segment's product, with exact derivatives at zeros.", "[2.0, 1.0, 4.0]"
)
segment_min = _segmented(
    "segment_min", "Each segment's minimum. Ties share the gradient.", "[2.0, inf, 1.0]"
)
segment_max = _segmented(
    "segment_max", "Each segment's maximum. Ties share the gradient.", "[2.0, -inf, 4.0]"
)

if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
