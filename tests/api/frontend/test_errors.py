"""Bad input gets an error that names the cause and the remedy, in the user's own frames."""

import math
import traceback

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp

X = np.array([1.0, 2.0, 3.0])


def assign(x):
    x[0] = 1.0


def write_into_numpy(x):
    np.zeros(3)[0] = x


def escaped(transformation):
    leaked = []
    transformation(lambda x: leaked.append(x) or x)(1.0)
    return leaked[0]


CASES = {
    "vector loss": (lambda: pb.grad(pnp.sin)(X), TypeError, r"float64\[3\].\nSum it"),
    "pair loss": (lambda: pb.grad(lambda x: (x, x))(1.0), TypeError, "has_aux=True"),
    "no loss": (lambda: pb.grad(lambda x: None)(1.0), TypeError, "must return a real scalar"),
    "no aux": (lambda: pb.grad(pnp.sin, has_aux=True)(1.0), TypeError, "pair"),
    "integer input": (
        lambda: pb.grad(lambda p: 1.0)({"n": 2}),
        TypeError,
        r"argument 0\['n'\] is int64\[\].*2\.0",
    ),
    "integer loss": (lambda: pb.grad(pnp.argmax)(X), TypeError, "Return a float"),
    "complex loss": (lambda: pb.grad(lambda x: x * 1j)(1.0), TypeError, "holomorphic=True"),
    "argnums": (lambda: pb.grad(pnp.sin, 1)(1.0), TypeError, "needs argument 1"),
    "not a function": (lambda: pb.grad(1.0), TypeError, r"grad\(f\)\(x\)"),
    "string to grad": (lambda: pb.grad(pnp.sin)("1"), TypeError, "the string '1'"),
    "string to jit": (lambda: pb.jit(len)("a"), TypeError, "static_argnums"),
    "string to sin": (lambda: pnp.sin("a"), TypeError, "sin: expected an array"),
    "broadcast": (lambda: pnp.add(X, X[:2]), ValueError, r"add: shapes \(3,\) and \(2,\)"),
    "matmul": (lambda: pnp.ones((2, 4)) @ X, TypeError, r"matmul: .*4.*3"),
    "tangent shape": (lambda: pb.jvp(pnp.sin, (X,), (X[:2],)), TypeError, "ones_like"),
    "tangent tree": (lambda: pb.jvp(pnp.add, (X, X), (X,)), TypeError, r"expected \(\*, \*\)"),
    "bare primal": (lambda: pb.jvp(pnp.sin, X, X), TypeError, "must be tuples"),
    "cotangent": (lambda: pb.vjp(pnp.sin, X)[1](1.0), ValueError, r"float64\[3\]"),
    "lanes": (lambda: pb.vmap(pnp.add)(X, X[:2]), ValueError, "3 for argument 0, 2 for argument 1"),
    "in_axes": (lambda: pb.vmap(pnp.add, (0,))(X, X), ValueError, "must match in_axes"),
    "scalar lane": (lambda: pb.vmap(pnp.sin)(1.0), ValueError, "None in in_axes"),
    "out_axes": (lambda: pb.vmap(pnp.sin, 0, None)(X), ValueError, "differs between lanes"),
    "axis_name": (lambda: pb.lax.psum(X, "i"), NameError, "axis_name"),
    "if, staged": (lambda: pb.jit(lambda x: 1 if x else 0)(1.0), TypeError, "lax.cond"),
    "if, batched": (lambda: pb.vmap(lambda x: 1 if x else 0)(X), TypeError, "pnp.where"),
    "float, staged": (lambda: pb.jit(float)(1.0), TypeError, "no value yet"),
    "size, staged": (lambda: pb.jit(pnp.zeros)(2), TypeError, "static_argnums"),
    "float": (lambda: pb.grad(float)(1.0), TypeError, "drop its derivative"),
    "math": (lambda: pb.grad(math.sin)(1.0), TypeError, "math module"),
    "item": (lambda: pb.jacfwd(lambda x: x.item())(1.0), TypeError, "has_aux"),
    "tolist": (lambda: pb.grad(lambda x: x.tolist())(1.0), TypeError, "has_aux"),
    "asarray": (lambda: pb.grad(np.asarray)(1.0), TypeError, "pnp.asarray"),
    "array": (lambda: pb.grad(lambda x: np.array([x, x]).sum())(1.0), TypeError, "np.stack"),
    "into numpy": (lambda: pb.grad(write_into_numpy)(1.0), TypeError, r"\.at\[i\]\.set"),
    "assignment": (lambda: assign(pnp.array(X)), TypeError, r"x\.at\[i\]\.set"),
    "left grad": (lambda: escaped(pb.grad) * 2, TypeError, "escaped from grad.*has_aux"),
    "left jit": (lambda: pb.jit(pnp.sin)(escaped(pb.jit)), TypeError, "escaped from jit"),
    "left jacfwd": (lambda: pb.grad(escaped(pb.jacfwd).__mul__)(1.0), TypeError, "escaped"),
    "unhashable": (lambda: pb.jit(len, static_argnums=0)([1]), ValueError, "Use a tuple"),
    "static name": (lambda: pb.jit(assign, static_argnames="y"), ValueError, r"are \['x'\]"),
    "backend": (lambda: pb.jit(assign, backend="fast"), ValueError, "'xla' or 'numpy'"),
}


def files_in(error):
    return {frame.filename for frame in traceback.extract_tb(error.__traceback__)}


@pytest.mark.parametrize("name", CASES)
def test_an_error_says_what_to_do_and_shows_only_the_users_frames(name):
    action, kind, advice = CASES[name]
    with pytest.raises(kind, match=advice) as caught:
        action()
    if name != "assignment":
        assert files_in(caught.value) == {__file__}


def test_the_full_traceback_can_be_had(monkeypatch):
    monkeypatch.setenv("PULLBACK_FULL_TRACEBACK", "1")
    with pytest.raises(TypeError) as caught:
        pb.grad(pnp.sin)(X)
    assert any(file.endswith("autodiff.py") for file in files_in(caught.value))


def test_every_error_class_is_a_built_in_one_too():
    for name in pb.errors.__all__:
        assert issubclass(
            getattr(pb.errors, name), TypeError | ValueError | IndexError | RuntimeError
        )


def test_a_tracer_can_be_printed_and_formatted():
    shown = []
    pb.grad(lambda x: shown.extend([f"{x:.2f}", str(x)]) or x)(1.5)
    pb.jit(lambda x: shown.append(f"{x:.2f}") or x)(1.5)
    assert shown == ["1.50", "Traced(1.5, float64[])", "Traced(float64[])"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.ones(2)}, "got a dict"),
        ([], "empty"),
        ([np.ones(2), [np.ones(2)]], "must be flat"),
        ([np.ones(2), np.ones(3)], "one shape"),
    ],
)
def test_add_n_takes_only_a_flat_list_of_one_shape(arrays, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pb.lax.add_n(arrays)


@pytest.mark.parametrize("misuse", [hash, lambda x: x + "a", lambda x: x.colour, lambda x: x()])
def test_pythons_own_errors_name_only_the_public_class(mode, misuse):
    for call in (
        lambda x: misuse(pnp.zeros(2) + x),
        pb.grad(misuse),
        lambda _: misuse(pnp.ones(2)),
    ):
        with pytest.raises((TypeError, AttributeError), match="'Array'"):
            mode(call)(1.0)
