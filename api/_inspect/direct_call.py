"""Calling a function with no transformation, which is what a transformed one must agree with."""

from collections.abc import Sequence

import numpy as np

from pullback._frontend.arrays import as_array, is_array_like
from pullback._frontend.boundary import Function, call_with
from pullback._frontend.labels import labels_of
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.primitive import Primitive
from pullback.core.program import has_effects
from pullback.core.quiet import quiet
from pullback.core.trace import Params, Trace, concrete, under
from pullback.interpreters.evaluate import evaluate

ADVICE = (
    "The function does something else for a traced value than for the real one, as with "
    "isinstance(x, np.ndarray), or it has state or draws random numbers. "
    "pullback.functionalize keeps NumPy's meaning."
)


class _Muted(Trace):
    """Leaves out effects such as `debug.print`."""

    __slots__ = ()

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        if not has_effects(primitive, params):
            return primitive.bind(operands, params)
        if not primitive.control:
            return []
        unfold = primitive.control.unfold
        return under(self, unfold, lambda _, *rest: evaluate(*rest), *operands, **params)


def _copy(leaf: object) -> object:
    if isinstance(leaf, np.ndarray):
        return leaf.copy("K")
    copy = getattr(leaf, "copy", None)
    return copy() if copy and not isinstance(leaf, Array) and labels_of(leaf) else leaf


@quiet
def direct_results(function: Function, arguments: object) -> list[Concrete] | None:
    """The arrays that a function returns for copies of a pair `(args, kwargs)`.

    This is None if it cannot take them, as when it uses `x.at` and `x` is an ndarray.
    """
    leaves, structure = tree.flatten(arguments)
    try:
        result = _Muted("a direct call").run(
            call_with, function, structure.unflatten(map(_copy, leaves))
        )
    except (AttributeError, TypeError, IndexError):
        return None
    arrays = [as_array(x, "the result") for x in tree.flatten(result)[0] if is_array_like(x)]
    return [concrete(x._kept()) for x in arrays]
