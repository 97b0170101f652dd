"""Random programs that run with Pullback or with JAX. Every value in one is a 3 x 3 array."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from tests.support import draw, generator

CONSTANT = draw(generator("constant"), (3, 3))
ROWS = np.array([2, 0, 2])

# Each stays bounded and away from kinks, so that two right answers agree closely.
STEPS = {
    "sin": lambda s, a, b: s.numpy.sin(a),
    "tanh": lambda s, a, b: s.numpy.tanh(a) + 0.5,
    "gaussian": lambda s, a, b: s.numpy.exp(-(a**2)),
    "log": lambda s, a, b: s.numpy.log(1 + a * a),
    "add": lambda s, a, b: a + b,
    "subtract": lambda s, a, b: CONSTANT - a * 0.5 - b,
    "multiply": lambda s, a, b: a * s.numpy.cos(b),
    "divide": lambda s, a, b: a / s.numpy.sqrt(2 + b * b),
    "matmul": lambda s, a, b: s.numpy.tanh(a @ b.T),
    "einsum": lambda s, a, b: s.numpy.sin(s.numpy.einsum("ii,jk,kl->jl", a, b, CONSTANT) / 4),
    "where": lambda s, a, b: s.numpy.where(a > CONSTANT, b, 2 * a),
    "maximum": lambda s, a, b: s.numpy.maximum(a, b + CONSTANT),
    "max": lambda s, a, b: (a + CONSTANT).max(1, keepdims=True) - b,
    "mean": lambda s, a, b: a.mean(0) * s.numpy.sin(b),
    "prod": lambda s, a, b: s.numpy.prod(s.numpy.sin(a), 1) + b,
    "cumsum": lambda s, a, b: s.numpy.cumsum(a, 1) / 2,
    "cumprod": lambda s, a, b: s.numpy.cumprod(s.numpy.cos(a), 0),
    "reshape": lambda s, a, b: a.T.reshape(9)[::-1].reshape(3, 3),
    "slices": lambda s, a, b: s.numpy.concatenate([a[1:], b[:1]]),
    "gather": lambda s, a, b: a[ROWS] + b[1, ROWS],
    "traced index": lambda s, a, b: a + a[s.numpy.argmax(b[0] + CONSTANT[0])],
    "scatter": lambda s, a, b: a.at[ROWS].add(b).at[1, 1:].set(b[0, 0]),
    "complex": lambda s, a, b: s.numpy.exp(1j * a - b * b).imag,
    "stop": lambda s, a, b: a * s.numpy.sin(s.lax.stop_gradient(b)),
}
# Each takes a program `f` to run inside it.
NESTINGS = {
    "jit": lambda s, f, a, b: s.jit(lambda a: f(a, b))(a),
    "vmap": lambda s, f, a, b: s.vmap(f, (0, None))(s.numpy.stack([a, b]), b).mean(0),
    "jvp": lambda s, f, a, b: s.numpy.tanh(s.jvp(lambda a: f(a, b), (a,), (b,))[1]),
    "grad": lambda s, f, a, b: s.numpy.tanh(s.grad(lambda a: f(a, b).mean())(a)),
    "cond": lambda s, f, a, b: s.lax.cond(a.sum() > 0.1, f, lambda a, _: a * b, a, b),
    "switch": lambda s, f, a, b: s.lax.switch(
        s.numpy.argmax(a[0] + CONSTANT[1]),
        [lambda: f(a, b), lambda: f(b, a), lambda: a * 0 + CONSTANT],
    ),
    "scan": lambda s, f, a, b: _scan(s, f, a, b),
    "while": lambda s, f, a, b: _while(s, lambda x: s.numpy.sin(f(x, b)), a),
    "checkpoint": lambda s, f, a, b: s.checkpoint(lambda a: f(a, b))(a),
    "custom": lambda s, f, a, b: _with_own_rule(s, f)(a, b),
}


def _scan(s, f, a, b):
    def step(carry, x):
        return (s.numpy.sin(f(carry[1], b)), carry[0] * s.numpy.cos(x)), carry[0]

    (first, _), ys = s.lax.scan(step, (a, s.numpy.zeros((3, 3))), b, reverse=True)
    return first + ys[1]


def _while(s, step, a):
    """Up to three steps. JAX has no reverse mode for such a loop, so it skips steps of a scan."""
    steps = (a[0] > 0.1).sum()
    if s.__name__ == "pullback":
        return s.lax.fori_loop(0, steps, lambda _, x: step(x), a)
    return s.lax.fori_loop(0, 3, lambda i, x: s.numpy.where(i < steps, step(x), x), a)


def _with_own_rule(s, f):
    """JAX's own derivative, by way of a custom VJP, which JAX could not take in forward mode."""
    if s.__name__ == "jax":
        return f
    custom = s.custom_vjp(f)
    custom.defvjp(lambda *xs: (custom(*xs), xs), lambda xs, ct: s.vjp(f, *xs)[1](ct))
    return custom


@dataclass(frozen=True)
class RandomProgram:
    """Steps `(name, first operand, second operand, inner program)`; operands count backwards."""

    steps: list

    def on(self, system):
        def run(*values):
            values = [system.numpy.asarray(x) for x in values]
            for name, *distances, inner in self.steps:
                a, b = (values[-1 - distance % len(values)] for distance in distances)
                values.append(
                    NESTINGS[name](system, inner.on(system), a, b)
                    if inner
                    else STEPS[name](system, a, b)
                )
            return values[-1] + values[-2] / 2

        return run


def programs(depth=1, length=6):
    operands = st.integers(0, 1), st.integers(0, 4)
    step = st.tuples(st.sampled_from(list(STEPS)), *operands, st.none())
    if depth:
        inner = programs(depth - 1, 3)
        step = st.one_of(step, st.tuples(st.sampled_from(list(NESTINGS)), *operands, inner))
    return st.builds(RandomProgram, st.lists(step, min_size=2, max_size=length))
