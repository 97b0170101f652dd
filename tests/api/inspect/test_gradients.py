"""`gradients`, which extends a program, and `saved_residuals`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, draw, generator

X, W = draw(generator("graph"), (2, 3))


def network(x, w, count):
    hidden = pb.debug.name(pnp.tanh(x * w), "hidden")
    narrow = pb.debug.name(pnp.exp(hidden).astype("float32"), "narrow")
    return (narrow * count).sum(), hidden * x


@pytest.fixture
def program():
    return pb.make_program(network)(X, W, 2)


def test_by_default_every_output_is_summed_and_every_inexact_input_differentiated(program, mode):
    before = str(program)
    extended = pb.gradients(program)
    extended.check()
    expected = pb.grad(lambda *xs: sum(y.sum() for y in network(*xs, 3)), (0, 1))(X, W)
    assert_close(mode(extended)(X, W, 3), expected)
    assert extended.equations[: len(program.equations)] == program.equations
    assert str(program) == before


def test_an_intermediate_gets_its_gradient_and_passes_it_on(program):
    xs = [program.var("narrow"), program.var("hidden"), program.inputs[1]]
    narrow, hidden, w = pb.gradients(program, program.outputs[0], xs)(X, W, 2)
    h = np.tanh(X * W)
    assert_close(narrow, np.full(3, 2, "float32"))
    assert_close([hidden, w], [2 * np.exp(h), 2 * np.exp(h) * (1 - h * h) * X])


def test_weights_may_be_arrays_lists_or_variables(program):
    y, hidden = program.outputs[1], program.var("hidden")
    for weights in (W, W.tolist(), [W], [W.tolist()], program.inputs[1]):
        assert_close(pb.gradients(program, y, hidden, weights)(X, W, 2), [W * X])
    assert_close(pb.gradients(program, [y, y], hidden, [None, W])(X, W, 2), [(1 + W) * X])


def test_an_x_that_no_y_depends_on_gets_zeros(program):
    extended = pb.gradients(program, program.var("hidden"), program.var("narrow"))
    assert_close(extended(X, W, 2), [np.zeros(3, "float32")])


def test_the_result_extends_again_through_loops_and_runs_effects_once():
    def function(x):
        pb.debug.callback(seen.append, x)
        h = pb.debug.name(pb.lax.fori_loop(0, 2, lambda _, c: c * x, x), "cube")
        return pnp.exp(h)

    seen = []
    program = pb.make_program(function)(0.5)
    first = pb.gradients(program, xs=program.var("cube"))
    assert_close(pb.gradients(first, xs=first.var("cube"))(0.5), [np.exp(0.125)])
    assert len(seen) == 1
    assert_close(pb.gradients(pb.gradients(program))(0.5), [pb.hessian(function)(0.5)])


def test_threads_extend_one_program_at_once(program):
    with ThreadPoolExecutor(8) as pool:
        texts = set(pool.map(lambda _: str(pb.gradients(program)), range(32)))
    assert len(texts) == 1


def test_bad_variables_are_refused(program):
    other = pb.make_program(network)(X, W, 2)
    with pytest.raises(TypeError, match=r"xs\[0\] is int64\[\], but integers"):
        pb.gradients(program, xs=program.inputs[2])
    with pytest.raises(ValueError, match=r"ys\[1\] is a variable of another program"):
        pb.gradients(program, [program.outputs[0], other.outputs[0]])
    with pytest.raises(TypeError, match="must be a variable"):
        pb.gradients(program, xs="hidden")
    with pytest.raises(ValueError, match=r"grad_ys\[1\] is float64\[2\]"):
        pb.gradients(program, grad_ys=[1.0, np.ones(2)])
    with pytest.raises(KeyError, match="'hidden', 'narrow'"):
        program.var("hiden")


@pytest.mark.parametrize(
    ("function", "origins"),
    [
        (lambda x, y: pb.lax.add_n([x + y, x, y]).reshape(3, 1).sum(), []),
        (lambda x, y: pnp.exp(x), ["exp"]),
        (lambda x, y: x * 2.0, []),
        (lambda x, y: x * W, ["constant"]),
        (lambda x, y: x * y * x[:, None], ["argument 0", "argument 1", "mul"]),
        (lambda x, y: pnp.sin(x) + pnp.sin(x), ["derivative of sin"]),
        (lambda x, y: pnp.exp(x) if x.sum() < 100 else x * y, ["exp"]),
        (pb.checkpoint(lambda x, y: pnp.exp(pnp.sin(x))), ["argument 0"]),
    ],
)
def test_rules_keep_only_what_they_need(function, origins):
    kept = pb.saved_residuals(function, X, W)
    assert sorted(residual.origin for residual in kept) == origins
    assert kept.total == len(origins) * X.nbytes


def test_a_residual_has_its_type_and_its_line():
    def function(x):
        return pb.lax.scan(lambda c, _: (pnp.exp(c), None), x, length=7)[0]

    (kept,) = pb.saved_residuals(function, pb.ShapeDtypeStruct((10**9,), "float32"))
    assert (kept.shape, kept.dtype, kept.nbytes) == ((7, 10**9), np.float32, 28 * 10**9)
    assert (kept.source.file, kept.source.line) == (__file__, function.__code__.co_firstlineno + 1)
