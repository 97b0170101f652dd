"""`pullback.functionalize`."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from pullback._frontend.boundary import check_callable, named_like, public, sharing
from pullback._transforms.functionalize.arguments import pure_call
from pullback._transforms.functionalize.callees import replacement

P = ParamSpec("P")
R = TypeVar("R")


@public
def functionalize(fun: Callable[P, R], /) -> Callable[P, R]:
    """A pure function with NumPy's meaning, for one that writes into arrays. It is a decorator too.

    `fun` gets copies of its arguments, as ndarrays. In it, and in the Python code that it calls,
    arrays can be assigned to and have views, `np.zeros` and `np.array` can hold traced values, and
    `math` and SciPy's functions take them. The result goes under any transformation.

    >>> @pb.functionalize
    ... def running_product(x):
    ...     y = np.ones(len(x) + 1)
    ...     for i in range(len(x)):
    ...         y[i + 1] = y[i] * x[i]
    ...     return y.sum()
    >>> pb.grad(running_product)(np.array([2.0, 3.0]))
    Array([4., 2.])
    """
    check_callable(fun, "functionalize")

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, pure_call(fun, args, kwargs, replacement))

    return named_like(fun, sharing(call))
