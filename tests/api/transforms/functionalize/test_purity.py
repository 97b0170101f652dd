"""A functionalized function changes nothing outside it, and says what it cannot do."""

import functools
import math
import pickle
import threading
import traceback

import numpy as np
import pandas as pd
import pytest
import scipy.ndimage

import pullback as pb
import pullback.numpy as pnp
from pullback.errors import InPlaceError
from tests.support import assert_close

X = np.array([1.0, 2.0, 3.0])
STATE = np.zeros(3)
CALLS = 0


class Model:
    __slots__ = ("__dict__", "position")

    def __init__(self):
        self.position, self.history, self.time = np.zeros(3), [], 0.0

    @pb.functionalize
    def run(self, velocity):
        self.position += velocity
        self.time += 1
        self.history.append(self.time)
        return self.position.sum() * self.time * len(self.history)


def test_arguments_and_the_objects_that_hold_them_are_not_changed():
    model = Model()
    for _ in range(2):
        assert_close(pb.grad(model.run)(X), np.ones(3))
        assert model.run(X) == 6
    assert (model.position.tolist(), model.history, model.time) == ([0, 0, 0], [], 0)


def test_a_direct_call_returns_numpy_values_wherever_they_are():
    def build(x):
        model = Model()
        model.position[:] = x
        return {"model": model, "parts": [x[1:], x[0]]}

    result = pb.functionalize(build)(pnp.array(X))
    assert type(result["model"].position) is np.ndarray
    assert list(map(type, result["parts"])) == [np.ndarray, np.float64]


def test_the_layout_of_an_argument_decides_what_is_a_view():
    @pb.functionalize
    def function(a):
        a.ravel()[0] = 9
        return a.sum()

    jitted = pb.jit(function, backend="numpy")
    for run in [function, jitted, lambda a: pb.value_and_grad(function)(a)[0]]:
        arrays = [np.ones((2, 2)), np.ones((2, 2), order="F"), pnp.ones((2, 2))]
        assert [run(a) for a in arrays + arrays[::-1]] == [12, 4, 12, 12, 4, 12]


def test_global_names_are_shared_with_the_original():
    @pb.functionalize
    def function(x):
        global CALLS
        CALLS += 1
        return x * CALLS

    before = CALLS
    assert function(1.0) == CALLS == before + 1


def test_a_function_without_a_source_file():
    names = {"np": np}
    exec("def f(x):\n y = np.zeros(2)\n y[0] = x\n return y @ y", names)
    assert pb.grad(pb.functionalize(names["f"]))(3.0) == 6


def into_a_global(x):
    STATE[0] = x[0]


def onto_a_global(x):
    state = STATE
    state += x


def into_a_view_of_a_global(x):
    np.multiply(x[1:], 2, out=np.asarray(STATE)[1:])


@functools.cache
def cached():
    return np.zeros(3)


def into_a_cached_array(x):
    cached()[:] = x


def from_inside_a_loop_body(x):
    pb.lax.fori_loop(0, 3, lambda i, total: x.fill(0) or total, 0.0)


def through_compiled_code(x):
    scipy.ndimage.median_filter(x, 2)


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (into_a_global, "STATE[0] = x[0]"),
        (onto_a_global, "state += x"),
        (into_a_view_of_a_global, "np.multiply("),
        (into_a_cached_array, "cached()[:] = x"),
        (from_inside_a_loop_body, "x.fill(0)"),
        (through_compiled_code, "median_filter(x, 2)"),
    ],
)
def test_what_cannot_be_done_raises_and_names_the_line(function, line):
    with pytest.raises(TypeError) as caught:
        pb.jvp(pb.functionalize(function), (X,), (X,))
    assert line in str(caught.value)
    assert not STATE.any()
    assert not cached().any()


@pytest.mark.parametrize("transform", [lambda f: f, pb.grad, functools.partial(pb.jit)])
@pytest.mark.parametrize("pair", [(X, X), (X[:2], X[1:])])
def test_writing_into_overlapping_arguments_raises(transform, pair):
    def function(a, b):
        b[0] = 5
        return a @ b

    with pytest.raises(InPlaceError, match=r"b\[0\] = 5.*shares its memory"):
        transform(pb.functionalize(function))(*pair)
    assert pb.functionalize(np.dot)(*pair) == np.dot(*pair)


def reads(x, i):
    return x[i]


def writes(x, i):
    x[i] = 0
    return x.sum()


def writes_through_a_row(x, i):
    np.outer(x, x)[i][0] += 1
    return x.sum()


def takes(x, i):
    return np.take(np.arange(3), i) + x[0]


@pytest.mark.parametrize("function", [reads, writes, writes_through_a_row, takes])
def test_an_index_out_of_range_raises_or_gives_nan(function):
    gradient = pb.value_and_grad(pb.functionalize(function))
    jitted = pb.jit(gradient, backend="numpy")
    assert_close(jitted(X, -3), gradient(X, -3))
    for index in (3, -4):
        with pytest.raises(IndexError):
            gradient(X, index)
        value, slopes = jitted(X, index)
        assert np.isnan(value)
        assert np.isnan(slopes).any()


@pytest.mark.parametrize("backend", ["numpy", "xla"])
def test_no_integer_is_made_up(backend):
    jitted = pb.jit(pb.functionalize(lambda i: np.arange(3)[i]), backend=backend)
    assert jitted(2) == 2
    with pytest.raises(Exception, match="out of range"):
        jitted(3).block_until_ready()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x > 1],
        lambda x: len(x[x > 1]),
        lambda x: np.cumsum(x[x > 1]).sum(),
        lambda x: (x[x > 1] + x[x < 3]).sum(),
        lambda x: (x[x > 1] + X[:2]).sum(),
    ],
)
def test_other_uses_of_a_traced_mask_raise_with_their_rewrite(function):
    with pytest.raises(IndexError, match=r"np\.where"):
        pb.jit(pb.functionalize(function))(X)


def test_errors_are_those_of_the_direct_call():
    def widening(x):
        whole = np.zeros(3, int)
        whole += x

    for function, error in [
        (widening, TypeError),
        (lambda x: math.sqrt(-x[0]), ValueError),
        (lambda x: x.__setitem__(slice(2), x), ValueError),
        (lambda x: np.broadcast_to(x, (2, 3)).fill(0), ValueError),
    ]:
        with pytest.raises(error):
            function(X.copy())
        with pytest.raises(error):
            pb.jvp(pb.functionalize(function), (X,), (X,))


def test_a_traceback_shows_only_the_users_lines():
    with pytest.raises(IndexError) as caught:
        pb.grad(pb.functionalize(writes))(X, 7)
    assert [frame.line for frame in traceback.extract_tb(caught.tb)][1:] == ["x[i] = 0"]


def test_other_threads_and_later_calls_see_the_real_numpy():
    seen, kept = [], []

    def look():
        seen.append(type(np.zeros(2) + 1))

    def function(x):
        def inner():
            return np.zeros(2) + 1

        kept.append(inner)
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pb.grad(pb.functionalize(function))(X)
    look()
    assert [*seen, type(kept[0]())] == [np.ndarray] * 3


def test_an_array_without_tracers_goes_to_the_standard_library():
    def function():
        a = np.arange(3.0)
        return pickle.loads(pickle.dumps(a)), f"{a} {a[1:]!r}"

    found, expected = pb.functionalize(function)(), function()
    assert_close(found[0], expected[0])
    assert found[1:] == expected[1:]


def test_a_masked_out_value_does_not_poison_a_write():
    @pb.functionalize
    def function(x):
        y = np.concatenate([np.sqrt(x), np.zeros(30)])
        y[0] = x[1]
        y[5] = np.log(x[0])
        y[5] = 0
        return y.sum()

    assert_close(pb.grad(function)(np.array([0.0, 4.0])), np.array([0, 1.25]))


def test_a_body_that_pullback_traces_is_functionalized_too():
    def step(total, a):
        change = np.zeros(2)
        change[1] = math.sin(a)
        return total + change, None

    function = pb.functionalize(lambda x: pb.lax.scan(step, np.zeros(2), x)[0][1])
    assert_close(pb.grad(function)(X), np.cos(X))


def test_sparse_jacobians_and_solvers():
    @pb.functionalize
    def residuals(u):
        r = np.empty_like(u)
        r[0], r[-1] = u[0], u[-1] - 1
        r[1:-1] = u[2:] - 2 * u[1:-1] + u[:-2] - 0.1 * u[1:-1] ** 2
        return r

    u = np.linspace(0, 1, 8)
    jacobian = pb.sparse.jacobian(residuals)(u)
    assert jacobian.nnz == 20
    assert_close(jacobian.toarray(), pb.jacrev(residuals)(u))
    assert abs(residuals(pb.optimize.root(residuals, u).x)).max() < 1e-9


@pytest.mark.parametrize(
    "wrap", [functools.partial(pd.Series, copy=False), lambda a: a.view(np.recarray)]
)
def test_memory_that_a_library_shares_cannot_take_a_tracer(wrap):
    @pb.functionalize
    def total(x, shares):
        a = np.zeros(2)
        wrapped = wrap(a if shares else a.copy())
        a[:] = x
        return float(wrapped.sum()) + a.sum()

    assert_close(pb.grad(total)(np.ones(2), False), np.ones(2))
    with pytest.raises(InPlaceError, match="shares, which could not follow"):
        pb.grad(total)(np.ones(2), True)


@pytest.mark.parametrize("rounding", [int, round, math.floor])
def test_no_integer_is_made_up_for_a_number_that_has_none(rounding):
    compiled = pb.jit(pb.functionalize(lambda x: 1.0 * rounding(x)), backend="numpy")
    assert compiled(2.25) == 2
    assert np.isnan([compiled(x) for x in (np.nan, np.inf, 1e30)]).all()


def test_a_broad_except_does_not_hide_what_cannot_be_traced():
    @pb.functionalize
    def guarded(x, index):
        try:
            return scipy.ndimage.median_filter(x * x[index], 2).sum()
        except Exception:
            return -1.0

    assert pb.value_and_grad(guarded)(np.ones(3), 7)[0] == -1
    with pytest.raises(TypeError, match="median_filter"):
        pb.grad(guarded)(np.ones(3), 0)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("convert", [lambda x: x.view(np.matrix), np.matrix, np.ma.atleast_2d])
def test_a_traced_array_cannot_become_a_subclass(convert):
    with pytest.raises(TypeError, match=r"np\.matrix"):
        pb.grad(pb.functionalize(lambda x: convert(x).sum()))(np.eye(2))
