"""What `vjp` and `linearize` return is a pytree, which crosses other transformations."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, by_kernels

X = np.array([-1.0, 2.0, 3.0])


def f(x):
    return pnp.where(x > 0, pnp.sqrt(x), x)[pnp.argsort(-x)] * x[0]


@pytest.mark.parametrize("derive", [pb.vjp, pb.linearize])
@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_it_goes_out_of_one_jit_and_into_another_which_is_traced_once(derive, precision):
    traces = []
    forward = pb.jit(lambda x: derive(f, x)[1], backend="numpy")
    backward = pb.jit(lambda g, v: (traces.append(None), g(v))[1], backend="numpy")
    with pb.config(default_float=precision):
        for make in (forward, by_kernels(lambda x: derive(f, x)[1])):
            traces.clear()
            for x in (X, 2 - X):
                assert_close(backward(make(x), X), derive(f, x)[1](X))
            assert len(traces) <= 1


def test_it_can_be_mapped_and_scanned():
    pullbacks = pb.vmap(lambda x: pb.vjp(pnp.sin, x)[1])(X)
    assert_close(pb.tree.leaves(pullbacks), [np.cos(X)])
    assert_close(pb.lax.map(lambda pullback: pullback(2.0), pullbacks), (2 * np.cos(X),))
    with pytest.raises(pb.errors.ShapeError, match="call it inside"):
        pullbacks(1.0)


def test_it_serves_as_the_residual_of_a_custom_rule(mode):
    sine = pb.custom_vjp(pnp.sin)
    sine.defvjp(lambda x: pb.vjp(pnp.sin, x), lambda pullback, ct: pullback(2 * ct))
    assert_close(mode(pb.grad(lambda x: (pb.vmap(sine)(x) + sine(x)).sum()))(X), 4 * np.cos(X))


def test_a_discarded_residual_is_not_reported_as_nan():
    with pb.config(debug_nans=True):
        assert np.isfinite(pb.vjp(f, X)[1](X)).all()
