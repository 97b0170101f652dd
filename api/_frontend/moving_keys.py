"""Typed keys in the array functions that only move entries, such as `stack` and `where`.

Such a function is run twice, on each of the keys' two words. This is tried only once it has refused
the keys, so it costs other calls nothing.
"""

from collections.abc import Callable, Mapping, Sequence

from pullback.core import tree
from pullback.core.array import Array
from pullback.core.keys import KeyArray

_FIRST_ARGUMENT = """
    array array_split asarray atleast_1d broadcast broadcast_in_dim broadcast_to concat concatenate
    copy dynamic_index_in_dim dynamic_slice dynamic_slice_in_dim expand_dims flip hstack
    index_in_dim moveaxis ndim ravel repeat reshape roll shape size slice slice_in_dim split squeeze
    stack swapaxes take take_along_axis tile transpose unstack vstack
"""
_FIRST_TWO = """
    append array_equal dynamic_update_index_in_dim dynamic_update_slice dynamic_update_slice_in_dim
"""
# The arguments that must be keys, for each function.
MOVED = {
    **dict.fromkeys(_FIRST_ARGUMENT.split(), slice(1)),
    **dict.fromkeys(_FIRST_TWO.split(), slice(2)),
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
    """The function's result, or None if the arguments that it moves are not all keys."""
    span = MOVED[function.__name__]
    leaves, structure = tree.flatten(args[span], whole_keys=True)
    halves = [x._halves() for x in leaves if isinstance(x, KeyArray)]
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
