"""Turning the tracers that a function closes over into its arguments."""

from pullback._frontend.boundary import Function, check_callable, name_of, public
from pullback._frontend.trees import flatten_arrays
from pullback._transforms.entry import transformed
from pullback._transforms.staging import trace
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import cut, merge, omit, pick
from pullback.core.types import is_inexact
from pullback.interpreters.evaluate import evaluate
from pullback.primitives.elementwise.casts import cast


@public
def closure_convert(fun: Function, *example_args: object) -> tuple[Function, list[Array]]:
    """A function that closes over nothing differentiable, and the values that `fun` closed over.

    The new function takes arguments of the examples' types, and then those values. So a function
    with a custom derivative can take `fun` as an argument, and give derivatives for them.

    >>> def outer(a):
    ...     scale, closed_over = pb.closure_convert(lambda x: a * x, 1.0)
    ...     return scale(3.0, *closed_over)
    >>> pb.grad(outer)(2.0)
    Array(3.)
    """
    check_callable(fun, "closure_convert")
    name = f"closure_convert of {name_of(fun)}"
    examples, structure = flatten_arrays(example_args, "closure_convert: argument ")
    traced = trace(fun, structure, examples, name)
    hoisted = [is_inexact(x.dtype) for x in traced.captured]
    values, kept = pick(traced.captured, hoisted), omit(traced.captured, hoisted)
    traced = traced._replace(captured=[])
    count = len(example_args)

    def converted(*args: object) -> object:
        own, extra = map(tuple, cut(args, count))
        arrays, found = flatten_arrays(own, f"{name}: argument ")
        if found != structure:
            raise tree.mismatch(
                structure, found, f"{name}: the arguments must be like the examples"
            )
        given, _ = flatten_arrays(extra, f"{name}: closed-over value ")
        if len(given) != sum(hoisted):
            raise TypeError(f"{name}: pass {sum(hoisted)} closed-over values after the arguments.")
        types = traced.program.input_types
        inputs = [*merge(hoisted, given, kept), *arrays]
        inputs = [cast(x, type.dtype) if x.weak_type else x for x, type in zip(inputs, types)]
        for x, type in zip(inputs, types):
            if x.type != type:
                raise ShapeError(f"{name}: it was converted for {type}, but is given {x.type}.")
        return traced.result(evaluate(traced.program, *inputs))

    return transformed(converted), values
