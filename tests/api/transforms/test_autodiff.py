"""`grad`, `jvp`, `vjp` and their relatives: options, trees and nesting."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, in_jax

X = np.array([0.5, -1.0, 2.0])


class Point(NamedTuple):
    x: object
    y: object


def test_argnums_choose_arguments_in_the_order_given(mode):
    def f(a, b, c):
        return a * b**2 * c**3

    assert_close(mode(pb.grad(f, (2, 0)))(2.0, 3.0, 5.0), (1350.0, 1125.0))
    assert_close(mode(pb.grad(f, -2))(2.0, 3.0, 5.0), 1500.0)
    assert isinstance(pb.grad(f, [0])(2.0, 3.0, 5.0), tuple)


def test_other_arguments_may_be_any_object():
    assert pb.grad(lambda x, name, *, by: x * len(name) * by)(1.0, "four", by=2) == 8


def test_a_gradient_has_the_tree_of_its_argument(mode):
    def f(tree):
        return pnp.sum(tree["p"].x * tree["p"].y) + tree["rest"][0]

    gradient = mode(pb.grad(f))({"rest": [1.0, None, X], "p": Point(X, 2.0)})
    expected = {"p": Point(np.full(3, 2.0), X.sum()), "rest": [1.0, None, np.zeros(3)]}
    assert pb.tree.structure(gradient) == pb.tree.structure(expected)
    assert_close(gradient, expected)
    assert all(isinstance(leaf, pb.Array) for leaf in pb.tree.leaves(gradient))


def test_aux_comes_back_as_plain_values():
    def f(x):
        return x**2, {"cube": x**3, "label": "text"}

    (value, aux), gradient = pb.value_and_grad(f, has_aux=True)(2.0)
    assert (value, float(aux["cube"]), aux["label"], gradient) == (4, 8, "text", 4)
    assert pb.jvp(f, (2.0,), (1.0,), has_aux=True)[2]["cube"].item() == 8
    assert pb.vjp(f, 2.0, has_aux=True)[2]["cube"].item() == 8
    assert pb.linearize(f, 2.0, has_aux=True)[2]["cube"].item() == 8
    for jacobian in (pb.jacfwd, pb.jacrev, pb.hessian):
        assert jacobian(f, has_aux=True)(2.0)[1]["cube"].item() == 8


def test_aux_keeps_its_derivative_for_an_outer_transformation():
    inner = pb.grad(lambda x: (x**2, x**3), has_aux=True)
    assert pb.grad(lambda x: inner(x)[1])(2.0) == 12


def test_holomorphic_gives_the_complex_derivative(mode):
    z = np.array(0.3 + 0.7j)
    for derivative in (pb.grad, pb.jacfwd, pb.jacrev):
        assert_close(mode(derivative(pnp.sin, holomorphic=True))(z), np.cos(z))


def test_a_real_function_of_a_complex_input_follows_the_convention_of_jax(mode):
    z = np.array([0.3 + 0.7j, -1j])
    expected = in_jax(jax.grad(lambda z: jnp.sum(jnp.abs(z) ** 2 + jnp.imag(z))), z)
    assert_close(mode(pb.grad(lambda z: pnp.sum(abs(z) ** 2 + z.imag)))(z), expected)


def test_an_integer_has_none_for_a_tangent():
    assert pb.grad(lambda p: p[0] * p[1], allow_int=True)((2, 3.0)) == (None, 2)
    assert pb.jvp(lambda n, x: (n + 1, n * x), (2, 3.0), (None, 1.0))[1] == (None, 2)
    assert pb.vjp(lambda n, x: (n + 1, n * x), 2, 3.0)[1]((None, 1.0)) == (None, 2)


def test_comparisons_and_integers_carry_no_gradient(mode):
    def f(x):
        return pnp.sum((x > 0) * 1.0 + x.astype(int) + pnp.argmax(x) + pnp.arange(3))

    assert_close(mode(pb.grad(f))(X), np.zeros(3))


def test_a_gradient_has_the_dtype_of_its_input_whatever_lies_between(mode):
    gradient = mode(pb.grad(lambda x: pnp.sum(x.astype("float32") ** 2)))(X)
    assert_close(gradient, 2 * X, tol=1e-6)


def test_stop_gradient_hides_a_value_from_every_enclosing_derivative(mode):
    def f(x):
        return x * pb.lax.stop_gradient({"square": x * x})["square"]

    assert_close(mode(pb.grad(f))(3.0), 9.0)
    assert_close(mode(pb.grad(pb.grad(f)))(3.0), 0.0)
    assert pb.grad(lambda x: x * float(pb.lax.stop_gradient(x)))(3.0) == 3


def test_python_may_branch_and_loop_on_values_when_not_jitted():
    def f(x):
        while x < 10:
            x = x * x if x > 2 else x + 1
        return x

    assert pb.grad(f)(1.5) == pytest.approx(4 * 2.5**3)
    assert pb.grad(pb.grad(f))(1.5) == pytest.approx(12 * 2.5**2)
    assert pb.jacfwd(f)(1.5) == pytest.approx(4 * 2.5**3)


DERIVATIVES = {
    "grad": pb.grad,
    "jvp": lambda f: lambda x: pb.jvp(f, (x,), (1.0,))[1],
    "linearize": lambda f: lambda x: pb.linearize(f, x)[1](1.0),
    "jitted": lambda f: pb.jit(pb.grad(f), backend="numpy"),
    "of jitted": lambda f: pb.grad(pb.jit(f, backend="numpy")),
    "jacfwd": pb.jacfwd,
    "jacrev": pb.jacrev,
}


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(DERIVATIVES, repeat=2)))
def test_nested_derivatives_do_not_confuse_their_perturbations(outer, inner):
    outer, inner = DERIVATIVES[outer], DERIVATIVES[inner]
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y * y)(x))(2.0) == 24
    assert outer(lambda x: x * inner(lambda y: x)(x))(2.0) == 0


def test_derivatives_nest_deeply():
    f = pnp.sin
    for derivative in itertools.islice(itertools.cycle(DERIVATIVES.values()), 8):
        f = derivative(f)
    assert f(0.7) == pytest.approx(np.sin(0.7))


def test_a_pullback_can_be_called_again_and_transformed():
    for _ in range(12):
        _, pullback = pb.vjp(lambda x: pnp.sin(x) * x[::-1], X)
    jacobian = in_jax(jax.jacobian(lambda x: jnp.sin(x) * x[::-1]), X)
    assert_close(pb.vmap(pullback)(np.eye(3)), (jacobian,))
    assert_close(pb.jit(pullback)(X), (X @ jacobian,))
    assert_close(pullback(X), (X @ jacobian,))
    assert_close(pb.jacrev(lambda ct: pullback(ct)[0])(X), jacobian.T)


def test_linear_transpose_needs_only_shapes_and_may_close_over_tracers():
    def transposed(a):
        return pb.linear_transpose(lambda x: a * x[1:], pb.ShapeDtypeStruct((3,), float))(X[:2])

    assert_close(transposed(2.0), (np.array([0.0, 1.0, -2.0]),))
    assert_close(pb.jacfwd(transposed)(2.0), (np.array([0.0, 0.5, -1.0]),))


@pytest.mark.parametrize("f", [pnp.sin, lambda x: x * x, lambda x: 1 / x])
def test_linear_transpose_refuses_a_function_that_is_not_linear(f):
    with pytest.raises((TypeError, NotImplementedError), match="linear"):
        pb.linear_transpose(f, X)(X)


@pytest.mark.parametrize("name", ["jacfwd", "jacrev", "jacobian", "hessian"])
def test_jacobians_of_trees_are_laid_out_as_in_jax(name):
    def f(xp, p, scale):
        return {"outer": p["a"][:, None] * p["b"] * scale, "both": (xp.sum(p["a"]) ** 2, scale)}

    args = {"a": X, "b": np.ones((2, 1, 2))}, 3.0
    ours = getattr(pb, name)(lambda *args: f(pnp, *args), (0, 1))(*args)
    theirs = in_jax(getattr(jax, name)(lambda *args: f(jnp, *args), (0, 1)), *args)
    assert pb.tree.structure(ours) == pb.tree.structure(theirs)
    assert_close(ours, theirs)


def test_empty_arrays_and_trees_have_empty_derivatives(mode):
    assert mode(pb.grad(pnp.sum))(np.zeros((0, 2))).shape == (0, 2)
    assert mode(pb.jacrev(pnp.sin))(np.zeros(0)).shape == (0, 0)
    assert mode(pb.jacfwd(pnp.sum))(np.zeros(0)).shape == (0,)
    assert mode(pb.grad(lambda nothing: 1.0))({}) == {}


@pytest.mark.parametrize("use", [lambda x: x * 1.0, lambda x: x[::-1], lambda x: x[np.arange(2)]])
def test_half_precision_cotangents_are_added_in_float32(mode, use):
    def f(x):
        return sum(use(x).astype("float32").sum() for _ in range(320))

    slope = mode(pb.grad(f))(pnp.ones(2, pnp.bfloat16))
    assert (slope.dtype, slope.astype(float).tolist()) == (pnp.bfloat16, [320, 320])
