"""Printing, and other side effects, with the values that tracers stand for."""

import sys
from collections.abc import Sequence

from pullback._frontend.boundary import Function, call_with, check_callable, name_of, public
from pullback._frontend.trees import FlatTree
from pullback.core.array import Array
from pullback.core.types import ArrayType, Value
from pullback.primitives.control.callbacks import Host, effect


def _run(name: str, function: Function, arguments: Sequence[object]) -> None:
    mixed = FlatTree.mixed(arguments, (Array, Value))

    def run(types: Sequence[ArrayType], *values: Value) -> list[Value]:
        call_with(function, mixed.with_leaves(values))
        return []

    effect.bind(mixed.arrays, {"host": Host(name, run)})


@public
def callback(callback: Function, *args: object, ordered: bool = False, **kwargs: object) -> None:
    """Call `callback(*args, **kwargs)` with NumPy arrays, whenever the program gets here.

    It runs once per call, in program order whatever `ordered` says, and once for each lane of a
    `vmap`. Recomputation in reverse mode does not repeat it.

    >>> seen = []
    >>> pb.jit(lambda x: pb.debug.callback(seen.append, 2 * x))(1.5)
    >>> seen
    [array(3.)]
    """
    check_callable(callback, "debug.callback")
    _run(name_of(callback), callback, (args, kwargs))


@public
def print(fmt: str, *args: object, ordered: bool = False, **kwargs: object) -> None:
    """Print `fmt.format(*args, **kwargs)` whenever the program gets here, like `callback`.

    >>> pb.vmap(lambda x: pb.debug.print("x is {:.1f}", x))(pnp.array([1.0, 2.0]))
    x is 1.0
    x is 2.0
    """
    if not isinstance(fmt, str):
        raise TypeError('debug.print: expected a format string, as in debug.print("{}", x).')

    def write(*args: object, **kwargs: object) -> None:
        sys.stdout.write(fmt.format(*args, **kwargs) + "\n")

    _run(repr(fmt), write, (args, kwargs))
