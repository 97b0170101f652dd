"""Typed keys in the array functions that only move entries, such as `stack` and `where`.

Such a function is run twice, on each of the keys' two words. This is tried only once it has refused
the keys, so it costs other calls nothing.
"""

from collections.abc import Callable, Mapping, Sequence

from pullback._frontend.arrays import as_array
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.keys import KeyArray, is_key, words_of

_FIRST_ARGUMENT = """
    array array_split asarray atleast_1d broadcast broadcast_in_dim broadcast_to concat concatenate
    copy dynamic_index_in_dim dynamic_slice dynamic_slice_in_dim expand_dims flip hstack
    index_in_dim moveaxis ndim ravel repeat reshape roll shape size slice slice_in_dim split squeeze
    stack swapaxes take take_along_axis tile transpose unstack vstack zeros_like
"""
_FIRST_TWO = """
    append array_equal dynamic_update_index_in_dim dynamic_update_slice dynamic_update_slice_in_dim
"""
# The arguments that must be keys, for each function.
_MOVED = {
    **dict.fromkeys(_FIRST_ARGUMENT.split(), slice(1)),
    **dict.fromkeys(_FIRST_TWO.split(), slice(2)),
    "full": slice(1, 2),
    **dict.fromkeys(["select", "select_n", "where"], slice(1, None)),
}


def _joined(high: object, low: object) -> object:
    if not isinstance(high, Array):
        return high
    assert isinstance(low, Array)
    return high & low if high.dtype.kind == "b" else KeyArray.of(high, low)


def moved(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """The function's result, or None unless it moves entries, and those are all keys."""
    span = _MOVED.get(function.__name__, slice(0))
    leaves, structure = tree.flatten(args[span], whole_keys=True)
    halves = [KeyArray(as_array(words_of(x), "a key"))._halves() for x in leaves if is_key(x)]
    if not leaves or len(halves) < len(leaves):
        return None
    results = []
    for words in zip(*halves):
        arguments, chosen = list(args), structure.unflatten(words)
        assert isinstance(chosen, tuple)
        arguments[span] = chosen
        results.append(tree.flatten(function(*arguments, **kwargs)))
    (highs, result), (lows, _) = results
    return result.unflatten(map(_joined, highs, lows))
