"""The shardings that `jit` is given, as constraints on a function's arguments and result."""

from pullback._frontend.boundary import Function
from pullback._frontend.devices import constrained, places
from pullback._frontend.static import Static
from pullback._frontend.trees import flatten_arrays
from pullback.core import tree
from pullback.core.flags import merge, omit, pick
from pullback.primitives.compilation.sharding import require_automatic


def _spread(value: object, shardings: object, what: str) -> object:
    arrays, structure = flatten_arrays(value, what)
    return structure.unflatten(constrained(arrays, places(shardings, value, what), what))


class Shardings:
    def __init__(self, inputs: object, outputs: object) -> None:
        self.inputs = tuple(inputs) if isinstance(inputs, list) else inputs
        self.outputs = outputs
        self.given = tree.flatten((self.inputs, outputs))[0]
        for sharding in self.given:
            require_automatic(sharding, "jit")

    def around(self, function: Function, static: Static) -> Function:
        def spread(*args: object, **kwargs: object) -> object:
            if self.inputs is not None:
                if any(name not in static for name in kwargs):
                    raise ValueError("jit: with in_shardings, pass the arrays by position.")
                dynamic = [
                    n not in static and n - len(args) not in static for n in range(len(args))
                ]
                placed = _spread(tuple(pick(args, dynamic)), self.inputs, "jit: in_shardings")
                assert isinstance(placed, tuple)
                args = tuple(merge(dynamic, placed, omit(args, dynamic)))
            result = function(*args, **kwargs)
            return (
                result
                if self.outputs is None
                else _spread(result, self.outputs, "jit: out_shardings")
            )

        return spread if self.given else function
