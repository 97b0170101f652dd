"""The methods of a traced array that stands for a pandas object, with pandas's meanings."""

import sys
from collections.abc import Callable, Mapping, Sequence

import pullback.numpy as pnp
from pullback._frontend.arrays import as_array
from pullback._frontend.labels import Labels, combined, labels_of, unlike_pandas
from pullback._frontend.stand_ins import NDARRAY, marked, noticed
from pullback.core.array import Array

_SKIPPING_NAN = {"sum", "mean", "min", "max", "prod", "std", "var", "argmax", "argmin"}
_KEEPING_LABELS = {"astype", "clip", "copy", "round", "__neg__", "__pos__", "__abs__", "__invert__"}
# For a pandas object, these functions of NumPy's call its own method or index it.
CALLS_METHOD = {
    *_SKIPPING_NAN, "amin", "amax", "all", "any", "around", "argsort", "clip", "cumprod", "cumsum",
    "flip", "repeat", "round", "squeeze", "take", "transpose",
}  # fmt: skip
_OTHER_NAMES = {"amin": "min", "amax": "max", "around": "round"}


def as_pandas_would(
    name: str,
    function: Callable[..., object],
    x: object,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    by_numpy: bool = False,
) -> Array:
    """`x.name(*args, **kwargs)`, or NumPy's function of that name. `function` is ours."""
    labels, name = labels_of(x), _OTHER_NAMES.get(name, name)
    assert labels
    noticed.differences += 1
    if name in _KEEPING_LABELS or name == "dot":
        result = as_array(function(x, *args, **kwargs), name)
        others = [*args, *kwargs.values()]
        return marked(result, combined([x, *others], result, name == "dot") or NDARRAY)
    if name in ("T", "transpose") and not args:
        return marked(pnp.transpose(as_array(x, name)), Labels(labels.axes[::-1]))
    options = dict(zip(["axis"], args), **kwargs)
    known = name in _SKIPPING_NAN or name in ("all", "any", "cumsum", "cumprod")
    if not known or args[1:] or options.keys() - {"axis", "ddof"}:
        raise unlike_pandas(f"pandas has its own meaning for `{name}` with these arguments")
    axis = options.setdefault("axis", None if by_numpy and not name.startswith("cum") else 0)
    is_old = sys.modules["pandas"].__version__ < "3"
    if is_old and axis is None and labels.axes[1:] and name in ("sum", "prod", "std", "var"):
        raise unlike_pandas(f"This version of pandas takes np.{name} column by column")
    if name in ("std", "var"):
        options.setdefault("ddof", 0 if by_numpy else 1)
    values = as_array(x, name)
    result = getattr(pnp, name if name in ("all", "any") else f"nan{name}")(values, **options)
    if name.startswith("cum"):
        return marked(pnp.where(pnp.isnan(values), values, result), labels)
    return marked(result, Labels([labels.axes[axis in (0, -2)]]) if result.shape else NDARRAY)
