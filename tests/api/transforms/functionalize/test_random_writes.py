"""Random programs of views and writes, against the direct call."""

import warnings

import numpy as np
import pytest

import pullback as pb
from tests.api.transforms.functionalize.programs import random_program
from tests.support import ROUNDS, assert_close, difference, draw, generator


@pytest.mark.filterwarnings("ignore:Setting the shape")
@pytest.mark.parametrize("seed", range(300 * ROUNDS or 30))
def test_a_random_program_keeps_its_meaning(seed):
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", "Setting the shape")
        program, x, text = random_program(seed)
    print(text)
    pure, before = pb.functionalize(program), x.copy()
    expected = program(x.copy(), 0, -1)
    rng = generator(seed)
    tangent, weights = draw(rng, x.shape), draw(rng, expected.shape)

    def of_x(x):
        return pure(x, 0, -1)

    def loss(x, i=0, j=-1):
        return pure(x, i, j) @ weights

    assert_close(of_x(x), expected)
    value, slope = pb.jvp(of_x, (x,), (tangent,))
    assert_close(value, expected)
    # Some programs oscillate so quickly that they need the shorter step.
    estimates = [difference(lambda x: program(x, 0, -1), [x], [tangent], h) for h in (1e-6, 1e-8)]
    assert_close(slope, min(estimates, key=lambda y: abs(y - slope).max()), 1e-5)
    value, pull_back = pb.vjp(of_x, x)
    (gradient,) = pull_back(weights)
    assert_close(value, expected)
    assert_close(np.sum(gradient * tangent), np.sum(slope * weights))
    assert_close(pb.vmap(pull_back)(weights[None])[0][0], gradient)
    # Here the masks and the indices `i` and `j` are traced.
    compiled = pb.jit(pb.value_and_grad(loss), backend="xla" if seed % 10 == 0 else "numpy")
    assert_close(compiled(x, 0, -1), (expected @ weights, gradient))
    assert_close(pb.vmap(pure)(x[None], np.array([0]), np.array([-1]))[0], expected)
    assert_close(x, before)
