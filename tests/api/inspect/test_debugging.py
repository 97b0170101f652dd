"""`explain_nan`, `debug_nans`, `verify`, `check_grads` and `log_compiles`."""

import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import lax
from pullback.debug import explain_nan

X = np.array([1.0, -2.0, 0.0, 4.0])
WRAPPERS = [lambda f: f, pb.jit, lambda f: pb.jit(f, backend="numpy"), pb.checkpoint]


def length(x):
    squared = x * x
    return pnp.sqrt(squared).sum()


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize(
    ("derive", "phase"), [(pb.grad, "backward"), (pb.jacfwd, "tangent"), (pb.hessian, "tangent")]
)
def test_a_derivative_is_blamed_on_its_forward_line(wrap, derive, phase):
    for function in (wrap(derive(length)), derive(wrap(length))):
        report = explain_nan(function, X)
        assert (report.operation, report.phase, report.index[-1]) == ("sqrt", phase, 2)
        assert report.source.code == "return pnp.sqrt(squared).sum()"
        assert report.operands == (0.0,)
        assert "hypot" in report.remedy


@pytest.mark.parametrize(
    "discard",
    [
        lambda x, bad: pnp.where(x > 0, bad, 0.0),
        lambda x, bad: bad[np.array([0, 3, 3, 0])],
        lambda x, bad: pnp.nansum(pnp.where(x == 0, 0, bad)),
        lambda x, bad: pnp.fmax(bad, 0),
        lambda x, bad: (pnp.outer(bad, x) @ X)[0],
        lambda x, bad: bad.at[1:3].set(1.0),
        lambda x, bad: pnp.sort(bad)[1],
        lambda x, bad: pb.scipy.special.logsumexp(bad[2:]),
        lambda x, bad: lax.cond(x[0] > 0, lambda: x, lambda: bad),
    ],
)
def test_a_discarded_nan_is_not_blamed(discard):
    assert explain_nan(lambda x: discard(x, pnp.log(x)), X) is None
    report = explain_nan(lambda x: (discard(x, pnp.log(x)) + 1 / x).sum(), X)
    assert (report.operation, report.index, report.operands) == ("divide", (2,), (1.0, 0.0))


def test_the_entry_that_reaches_the_result_is_the_one_reported():
    report = explain_nan(lambda x: np.log(x)[::-1][1] * 0, X)
    assert (report.operation, report.index, report.value) == ("log", (2,), -np.inf)


def test_an_intended_mask_is_not_blamed_for_a_later_nan():
    def attention(x):
        mask = pnp.where(x > 3, -np.inf, 0.0)
        return pb.nn.softmax(pnp.sqrt(x) + mask)

    assert explain_nan(attention, X).operation == "sqrt"


def by_scan(step, x):
    return lax.scan(lambda c, _: (step(c), c), x, length=6)[0]


def by_while(step, x):
    return lax.while_loop(lambda s: s[0] < 6, lambda s: (s[0] + 1, step(s[1])), (0, x))[1]


@pytest.mark.parametrize("loop", [by_scan, by_while])
def test_the_iteration_is_reported_in_both_passes(loop):
    forward = explain_nan(pb.jit(lambda x: loop(lambda c: c - 1 + 0 / c, x)), 4.0)
    assert (forward.operation, forward.iterations) == ("divide", (4,))
    backward = explain_nan(pb.grad(lambda x: loop(lambda c: c - 1 + 0 * abs(c) ** 0.5, x)), 4.0)
    assert (backward.operation, backward.phase, backward.iterations) == ("power", "backward", (4,))


@pytest.mark.parametrize("index", [7, -9])
def test_a_traced_index_out_of_range_is_reported(index):
    read = pb.jit(pb.vmap(lambda x, i: x[0, i] * 2, (None, 0)))
    report = explain_nan(read, X[None], np.array([1, index]))
    assert f"index {index} is out of range for an axis of length 4" in str(report)
    with pb.config(debug_nans=True), pytest.raises(FloatingPointError, match=f"index {index} is"):
        read(X[None], np.array([1, index]))


def test_bad_arguments_and_constants_are_named():
    report = explain_nan(lambda p, n: p["w"][n:].sum(), {"w": np.array([np.inf, 1, np.nan])}, 1)
    assert (report.operation, report.index) == ("argument 0['w']", (2,))
    assert "constant" in explain_nan(lambda x: x * np.array([np.nan]), X).remedy
    for _ in range(20):
        assert explain_nan(lambda x: x + pnp.log(X), 1.0).operation == "log"


def test_python_may_look_at_values_and_effects_run_once():
    def function(x):
        pb.debug.callback(seen.append, x)
        return pnp.log(x) if float(x) < 0 else x

    seen = []
    assert explain_nan(function, 1.0) is None
    assert explain_nan(function, -1.0).operation == "log"
    assert len(seen) == 2


@pytest.mark.parametrize("wrap", [*WRAPPERS[:3], lambda f: pb.jit(f, donate_argnums=0)])
def test_debug_nans_raises_the_report_unless_the_nan_is_discarded(wrap):
    gradient = wrap(pb.grad(length))
    for _ in range(3):
        gradient(X + 9)
    with pb.config(debug_nans=True):
        for _ in range(3):
            wrap(pb.grad(lambda x: pnp.where(x > 0, pnp.sqrt(x), 0).sum()))(X)
            with pytest.raises(FloatingPointError, match=r"derivative of sqrt(.|\n)*sqrt\(squared"):
                gradient(pb.device_put(X))
        value, pull_back = pb.vjp(length, X)
        with pytest.raises(FloatingPointError, match="derivative of sqrt"):
            pull_back(value)


def doubling(xla):
    return pb.extend.Primitive("double", abstract=lambda x: x, numpy=lambda x: 2 * x, xla=xla)


@pytest.mark.parametrize("scale", [1.0, 1e-30])
def test_verify_finds_a_wrong_lowering_inside_a_loop(scale):
    wrong = doubling(lambda x: jax.numpy.where(x > 3 * scale, 2.000001 * x, 2 * x))

    def function(x):
        return by_scan(wrong, pnp.sin(x / scale) * scale)

    report = pb.verify(function, scale)
    assert not report.ok
    assert report.max_error == pytest.approx(np.sin(1) * (4 * 2.000001**4 - 64) * scale)
    assert report.equation.primitive.name == "double"
    assert "iteration       2" in str(report)
    assert report.source.file == __file__


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_verify_accepts_rounding_cancellation_and_matching_nans(dtype):
    def function(x):
        y = pnp.exp(x)
        return (y - y.mean()).sum(), pnp.log(x), x.real.argmax(), doubling(lambda x: x + x)(y)

    assert pb.verify(function, np.linspace(-1, 2, 999).astype(dtype))


def with_rule(slope):
    function = pb.custom_vjp(lambda x, y: pnp.sin(x) * y)
    function.defvjp(
        lambda x, y: (function(x, y), (x, y)),
        lambda saved, ct: (ct * slope(saved[0]) * saved[1], ct * pnp.sin(saved[0])),
    )
    return function


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_check_grads_tells_right_rules_from_wrong(dtype):
    args = X.astype(dtype), 1e6 * X.astype(dtype)
    pb.check_grads(with_rule(pnp.cos), args)
    with pytest.raises(AssertionError, match="order 1 in argument 0"):
        pb.check_grads(with_rule(lambda x: 1.1 * pnp.cos(x)), args)
    frozen = with_rule(lambda x: lax.stop_gradient(pnp.cos(x)))
    pb.check_grads(frozen, args, order=1)
    with pytest.raises(AssertionError, match="order 2"):
        pb.check_grads(frozen, args)


def test_check_grads_takes_trees_integers_complex_numbers_and_any_scale():
    pb.check_grads(lambda p, n: {"y": abs(p["z"]) ** n, "n": n}, ({"z": X + 1j}, 3), order=3)
    for x in (1e-8, 1e8):
        pb.check_grads(pnp.log, (x,))
        pb.check_grads(lambda x: 3 * x + 1, (x,))
    with pytest.raises(AssertionError):
        pb.check_grads(pnp.sqrt, (-1.0,))


def test_log_compiles_says_what_changed(caplog):
    function = pb.jit(lambda p, n: pb.tree.map(lambda x: x * n, p), static_argnums=1)
    with pb.config(log_compiles=True):
        for args in [({"w": X}, 1), ({"w": X}, 1), ({"w": X[1:]}, 1), ({"w": X}, 1.0), ([X], 1)]:
            function(*args)
        for _ in range(2):
            pb.jit(lambda x: x)(X)
    reasons = [
        "for the first time",
        "argument 0['w'] changed from float64[4] to float64[3]",
        "static argument 1 changed from 1 to 1.0",
        "the tree of (args, kwargs) changed",
        "for the first time",
        "a new function object",
    ]
    for message, reason in zip(caplog.messages, reasons, strict=True):
        assert reason in message
