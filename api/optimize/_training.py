"""Gradient descent, by optimisers that follow Optax's protocol."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from pullback import numpy as pnp
from pullback import tree
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.boundary import Function, check_callable, public
from pullback._transforms.autodiff import value_and_grad
from pullback.core.array import Array

Rate: TypeAlias = ArrayLike | Callable[[Array], ArrayLike]


class Optimizer(NamedTuple):
    """`init(params)` gives a state; `update(gradients, state, params)` gives `(updates, state)`.

    The updates are added to the parameters, as `apply_updates` does.
    """

    init: Callable[[object], object]
    update: Callable[..., tuple[object, object]]


# States are plain dicts, so that a stored one depends on no class of ours.
State: TypeAlias = Mapping[str, object]


def _starting(*names: str) -> Callable[[object], State]:
    def init(params: object) -> State:
        blanks = {name: tree.map(pnp.zeros_like, params) for name in names}
        return {"count": pnp.zeros((), "int32"), **blanks}

    return init


def _descending(rate: Rate, count: Array, directions: object) -> object:
    size = pnp.asarray(rate(count) if callable(rate) else rate)
    return tree.map(lambda x: x * -size.astype(x.dtype), directions)


def _as_arrays(gradients: object) -> object:
    return tree.map(pnp.asarray, gradients)


@public
def sgd(
    learning_rate: Rate, momentum: ArrayLike | None = None, nesterov: bool = False
) -> Optimizer:
    """Stochastic gradient descent. The rate may be a function of the number of steps so far.

    >>> optimizer = pb.optimize.sgd(0.5, momentum=0.9)
    >>> optimizer.update(2.0, optimizer.init(1.0))[0]
    Array(-1.)
    """

    def advanced(gradients: object, velocity: object) -> object:
        return tree.map(lambda g, v: g + v * momentum, gradients, velocity)

    def update(gradients: object, state: State, params: object = None) -> tuple[object, State]:
        count = as_array(state["count"], "sgd")
        directions = gradients = _as_arrays(gradients)
        following: dict[str, object] = {"count": count + 1}
        if momentum is not None:
            velocity = following["velocity"] = advanced(gradients, state["velocity"])
            directions = advanced(gradients, velocity) if nesterov else velocity
        return _descending(learning_rate, count, directions), following

    return Optimizer(_starting() if momentum is None else _starting("velocity"), public(update))


@public
def adam(
    learning_rate: Rate,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
    eps_root: float = 0.0,
) -> Optimizer:
    """Adam (Kingma and Ba, 2015): a step along the mean gradient, over its root mean square.

    >>> optimizer = pb.optimize.adam(0.1, eps=0)
    >>> optimizer.update(-30.0, optimizer.init(1.0))[0].round(6)
    Array(0.1)
    """

    def update(gradients: object, state: State, params: object = None) -> tuple[object, State]:
        count, gradients = as_array(state["count"], "adam"), _as_arrays(gradients)
        means = tree.map(lambda g, m: (1 - b1) * g + b1 * m, gradients, state["mean"])
        squares = tree.map(
            lambda g, s: (1 - b2) * (g * g.conj()) + b2 * s, gradients, state["square"]
        )
        # The averages start from zero, so these are the weights that they have gathered.
        first, second = (1 - pnp.power(decay, count + 1) for decay in (b1, b2))

        def direction(mean: Array, square: Array) -> Array:
            root = pnp.sqrt(square / second.astype(square.dtype) + eps_root)
            return mean / first.astype(mean.dtype) / (root + eps)

        updates = _descending(learning_rate, count, tree.map(direction, means, squares))
        return updates, {"count": count + 1, "mean": means, "square": squares}

    return Optimizer(_starting("mean", "square"), public(update))


@public
def apply_updates(params: object, updates: object) -> object:
    """The parameters plus the updates, in the parameters' dtypes.

    >>> pb.optimize.apply_updates({"w": 1.0}, {"w": -0.25})
    {'w': Array(0.75)}
    """
    return tree.map(
        lambda x, change: pnp.add(x, change).astype(pnp.result_type(x)), params, updates
    )


@public
def descent_step(
    loss: Function, optimizer: Optimizer
) -> Callable[..., tuple[object, object, object]]:
    """The function `(params, state, *batch) -> (params, state, loss)` of one step, ready for `jit`.

    `loss(params, *batch)` is a scalar, and is returned as it was before the step.

    >>> optimizer = pb.optimize.sgd(0.25)
    >>> step = pb.jit(pb.optimize.descent_step(lambda w, y: (w - y) ** 2, optimizer))
    >>> step(0.0, optimizer.init(0.0), 4.0)[::2]
    (Array(2.), Array(16.))
    """
    check_callable(loss, "descent_step")
    both = value_and_grad(loss)

    @public
    def step(params: object, state: object, *batch: object) -> tuple[object, object, object]:
        value, gradients = both(params, *batch)
        # Downhill is against the conjugate of a complex gradient.
        updates, state = optimizer.update(tree.map(pnp.conj, gradients), state, params)
        return apply_updates(params, updates), state, value

    return step
