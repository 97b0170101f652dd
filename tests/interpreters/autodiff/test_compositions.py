"""Pairs and triples of functions at zeros, ties, poles and infinities, against mpmath."""

import numpy as np
import pytest

import pullback as pb
from tests.interpreters.autodiff import compositions
from tests.support import ROUNDS, generator


def derivatives(function, point, direction):
    """The first and second derivatives along a direction, each in several mixes of modes."""

    def slope(x):
        return pb.jvp(function, (x,), (direction,))[1]

    gradient = pb.grad(function)
    first, forward = pb.jvp(slope, (point,), (direction,))
    curvatures = pb.hvp(function)(point, direction), pb.vjp(gradient, point)[1](direction)[0]
    return [first, gradient(point) @ direction], [forward, *(x @ direction for x in curvatures)]


def wrong_numbers(rng, count):
    """The finite derivatives that differ from mpmath's, and how many finite ones were compared."""
    wrong, compared = [], 0
    for _ in range(count):
        expression = compositions.draw_expression(rng, int(rng.integers(2, 4)))
        point, direction = rng.choice(compositions.POINTS, 2), rng.choice([-1, 0.5, 2], 2)
        try:
            expected = compositions.reference(expression, point, direction)
        except compositions.NoReference:
            continue
        found = derivatives(lambda x, e=expression: compositions.evaluated(e, x), point, direction)
        for order, (values, right) in enumerate(zip(found, expected), 1):
            finite = [float(x) for x in values if right is not None and np.isfinite(x)]
            compared += len(finite)
            if finite and not np.allclose(finite, right, 1e-7, 1e-7):
                wrong.append((expression, point.tolist(), direction.tolist(), order, finite, right))
    return wrong, compared


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("round", range(1 + 10 * ROUNDS))
def test_a_derivative_is_right_or_not_finite(round):
    wrong, compared = wrong_numbers(generator("compositions", round), 250)
    assert wrong == []
    assert compared > 400
