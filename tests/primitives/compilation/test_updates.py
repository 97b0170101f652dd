"""Compiled loops that update a large array do so in place, and too long a one is refused."""

import re

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback._transforms.functionalize import scope
from pullback.errors import TooLongError
from pullback.primitives.compilation import length
from pullback.primitives.compilation.pipeline import optimize
from tests.support import assert_close, draw, generator

X = draw(generator("updates"), (5000,))


def in_a_lax_loop(x):
    return pb.lax.fori_loop(1, 40, lambda i, x: x.at[i].set(pnp.sin(x[i - 1]) + x[i]), x)[39]


@pb.functionalize
def in_a_python_loop(x):
    for i in range(1, 40):
        x[i] = np.sin(x[i - 1]) + x[i]
    return x[39]


@pytest.mark.parametrize("function", [in_a_lax_loop, in_a_python_loop])
def test_no_step_of_a_gradient_copies_the_array(function):
    # A fused loop copies its carry once, which the text does not tell from a copy at each step.
    with pb.config(fuse_loops=False):
        compiled = pb.jit(pb.grad(function)).lower(X).compile()
    assert_close(compiled(X), pb.grad(function)(X))
    loops, _ = compiled.as_text().split("\nENTRY")
    assert not re.findall(r"\[5000\]\S* copy\(", loops)


def test_windows_that_only_the_backward_sweep_reads_are_not_stacked():
    @pb.functionalize
    def filtered(w, x):
        y = np.empty(100)
        for i in range(100):
            y[i] = np.sum(x[i : i + 3] * w)
        return y @ np.arange(100.0)

    gradient, args = pb.grad(filtered), (X[:3], X[:102])
    program = optimize(pb.make_program(gradient)(*args))
    assert len(program.equations) < 30
    assert_close(pb.jit(gradient)(*args), gradient(*args))


@pb.functionalize
def triangular(x):
    for i in range(1, len(x)):
        x[i] = x[:i].sum()
    return x[-1]


@pytest.mark.parametrize(
    ("module", "limit"), [(length, "_MOST_UPDATES"), (scope, "_MOST_EQUATIONS")]
)
def test_too_long_a_loop_is_refused_unless_the_user_will_wait(module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 5)
    with pytest.raises(TooLongError, match="fori_loop"):
        pb.jit(triangular)(X[:10])
    with pb.config(limit_unrolling=False):
        assert_close(pb.jit(triangular)(X[:10]), triangular(X[:10]))
