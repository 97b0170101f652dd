"""`make_program`, `Program` and `eval_shape`."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.core.program import Program
from tests.support import assert_close

X = np.array([1.0, 2.0])


def model(p, n, *, shift):
    return {"y": pnp.sin(p["w"]) ** n + shift}


def test_a_program_is_called_and_transformed_like_its_function():
    program = pb.make_program(model, static_argnums=1)({"w": X}, 2, shift=X)
    program.check()
    assert_close(program({"w": -X}, shift=2 * X), model({"w": -X}, 2, shift=2 * X))
    gradient = pb.jit(pb.grad(lambda w: program({"w": w}, shift=X)["y"].sum()))
    assert_close(gradient(X), np.sin(2 * X))


def test_a_program_refuses_other_types_and_trees():
    program = pb.make_program(pnp.sin)(X)
    with pytest.raises(TypeError, match=r"must be float64\[2\], but is float64\[3\]"):
        program(np.ones(3))
    with pytest.raises(TypeError, match="do not fit"):
        program(X, X)


def test_each_equation_knows_the_users_line_even_going_backwards():
    def f(x):
        return pnp.sin(x)

    program = pb.make_program(pb.grad(f))(1.0)
    assert {(e.source.file, e.source.line) for e in program.equations} == {
        (__file__, f.__code__.co_firstlineno + 1)
    }
    assert "# test_programs.py:" in program.as_text(sources=True)


def test_check_finds_each_kind_of_fault():
    good = pb.make_program(lambda x, n: pnp.exp(pnp.sin(x)))(X, 1)
    first, second = good.equations
    for equations, complaint in [
        ([second, first], "not defined"),
        ([first, first, second], "a second time"),
        ([first._replace(operands=good.inputs[1:])], "does not take int64"),
        ([first._replace(operands=(pnp.ones(3),))], "declares"),
    ]:
        with pytest.raises(TypeError, match=complaint):
            Program(good.inputs, equations, good.outputs).check()


def test_eval_shape_computes_nothing():
    huge = pb.ShapeDtypeStruct((10**6, 10**6), "float32")
    result = pb.eval_shape(lambda a: {"y": (a @ a + pnp.eye(10**6, dtype="f")).argmax(0)}, huge)
    assert result == {"y": pb.ShapeDtypeStruct((10**6,), "int64")}
