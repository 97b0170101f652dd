"""Labelling a value, so that its variable can be found in a program."""

from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.boundary import public
from pullback.core.array import Array
from pullback.primitives.elementwise.casts import named


@public
def name(x: ArrayLike, name: str) -> Array:
    """`x` itself, which `program.var(name)` finds in a program that computes it.

    Use the result from then on: only what is computed from it depends on the label.

    >>> program = pb.make_program(lambda x: pb.debug.name(2 * x, "twice") + 1)(1.0)
    >>> program.var("twice")
    Var(float64[])
    """
    if not isinstance(name, str):
        raise TypeError(f"debug.name: the name must be a string, not {name!r}. It comes second.")
    array = as_array(x, "debug.name")._kept()
    return named(array, label=name)._with_weak_type(array.weak_type)
