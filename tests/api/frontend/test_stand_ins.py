"""Without `functionalize`, a transformed function agrees with its direct call, or raises."""

import warnings

import numpy as np
import pandas as pd
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.errors import InPlaceError
from tests.support import assert_close

X = np.array([3.0, 1.0, 2.0, 5.0])
WAYS = {
    "grad": lambda f: lambda x: pb.value_and_grad(f)(x)[0],
    "jvp": lambda f: lambda x: pb.jvp(f, (x,), (np.ones(x.shape),))[0],
    "jit": lambda f: pb.jit(f, backend="numpy"),
    "vmap": lambda f: lambda x: pb.vmap(f)(np.asarray(x)[None])[0],
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def through_a_helper(x):
    def kick(v):
        v += x

    v = 2 * x
    kick(v)
    return np.sum(v**2)


def through_a_view(x):
    u = 2 * x
    inner = u[1:]
    inner *= 5
    return u.sum()


def through_the_base(x):
    u = 2 * x
    square = u.reshape(2, 2).T
    u -= 1
    return square[0, 1]


def through_rows(x):
    u = (2 * x).reshape(2, 2)
    for row in u:
        row /= row.sum()
    return u.sum()


def by_sorting(x):
    y = x * 1
    y.sort()
    return y[0]


def without_a_copy(x):
    y = x * np.array([1, np.nan, 1, 1])
    np.nan_to_num(y, copy=False)
    return np.nansum(y + 1)


def through_a_cast_that_is_no_copy(x):
    y = x * 1
    z = y.astype(float, copy=False)
    z += 1
    return y.sum()


@each_way
@pytest.mark.parametrize(
    "function",
    [
        through_a_helper,
        through_a_view,
        through_the_base,
        through_rows,
        by_sorting,
        without_a_copy,
        through_a_cast_that_is_no_copy,
    ],
)
def test_reading_what_an_update_would_have_changed_raises(function, way):
    with pytest.raises(InPlaceError, match="functionalize"):
        way(function)(X)


def test_the_error_names_both_lines_and_both_remedies():
    with pytest.raises(InPlaceError) as caught:
        pb.grad(through_a_view)(X)
    for part in ["return u.sum()", "inner *= 5", "x = x * y", "functionalize"]:
        assert part in str(caught.value)


@each_way
def test_updates_that_nothing_else_sees_work(way):
    def function(x):
        total, u = x[0], 2 * x
        left, right, copied = u[:1], u[1:], u[[0, 1]]
        for _ in range(3):
            total += x[1]
            left *= 2
        return total + x[0] + left.sum() + right.sum() + copied.sum() + u[2]

    assert_close(way(function)(X), function(X.copy()))


@each_way
def test_an_update_keeps_the_dtype_of_an_ndarray(way):
    def function(x):
        y = x.astype(np.float32)
        y += np.full(4, 1e-9)
        return 1 + 1e9 * np.sum(y.astype(float) - x)

    assert way(function)(X) == 1


def test_an_update_that_does_not_fit_raises():
    def widen(x):
        x += 1j
        return x

    with pytest.raises(TypeError, match="cannot cast"):
        pb.jit(widen)(X)


@each_way
def test_an_update_of_an_array_only_rebinds(way):
    def function(x):
        h = pnp.tanh(x)
        skip = h
        h += 1
        return pnp.sum(h - skip)

    assert_close(way(function)(X), np.float64(4))


def test_a_cached_trace_does_not_hide_the_error():
    jitted = pb.jit(through_a_view)
    for _ in range(3):
        assert jitted(pnp.array(X)) == 22
    with pytest.raises(InPlaceError):
        jitted(X)


def test_ndarrays_and_arrays_share_a_trace():
    traces = []
    jitted = pb.jit(lambda x: (traces.append(x), x * 2)[1], backend="numpy")
    for x in [X, pnp.array(X)] * 2:
        assert_close(jitted(x), X * 2)
    assert len(traces) == 1


def test_updating_an_argument_that_overlaps_another_raises():
    def function(a, b):
        a += 1
        return (a * b).sum()

    with pytest.raises(InPlaceError, match="shares its memory"):
        pb.grad(function)(X[:3], X[1:])
    assert_close(pb.grad(function)(X[:2], X[2:]), X[2:])


def test_a_numpy_matrix_is_refused():
    with warnings.catch_warnings(action="ignore"):
        matrix = np.matrix(np.eye(2))
        for function in [lambda x: (matrix * x).sum(), lambda x: (x * matrix).sum()]:
            with pytest.raises(TypeError, match=r"np\.matrix"):
                pb.grad(function)(np.eye(2))


def test_a_positional_out_is_refused():
    with pytest.raises(NotImplementedError, match="`out`"):
        pb.grad(lambda x: np.cumsum(x, 0, None, np.zeros(4)).sum())(X)


@each_way
def test_pandas_operands_with_other_labels_are_refused(way):
    a, b = pd.Series(X), pd.Series(X, index=[3, 2, 1, 0])
    with pytest.raises(TypeError, match="labels"):
        way(lambda x: np.sum((x * a - b) ** 2))(X)


@each_way
@pytest.mark.parametrize("name", ["sum", "mean", "std", "max"])
def test_methods_of_a_pandas_result_have_its_meaning(way, name):
    column = pd.Series([1.0, np.nan, 4.0, 2.0])

    def function(x):
        return getattr(x * column, name)()

    assert_close(way(function)(X), function(X))


def test_verify_and_check_grads_compare_with_the_direct_call():
    def function(x):
        return np.sum(x) * (1.0 if isinstance(x, np.ndarray) else 2.0)

    verdict = pb.verify(function, X)
    assert (verdict.ok, verdict.max_error) == (False, 11)
    assert "direct call" in str(verdict)
    with pytest.raises(AssertionError, match="direct call"):
        pb.check_grads(function, (X,), 1)


def test_the_direct_call_gets_copies_and_prints_nothing(capsys):
    def function(x):
        x *= 2
        pb.debug.print("{}", x)
        return x.sum()

    x = X.copy()
    assert pb.verify(function, x)
    assert not capsys.readouterr().out
    pb.check_grads(function, (x,), 1)
    assert_close(x, X)


def test_python_bools_add_up_as_integers():
    def steps(x):
        return ((x > 0) + (x > 1)) * x

    assert pb.grad(steps)(2.0) == pb.jit(pb.grad(steps), backend="numpy")(2.0) == 2
    assert pb.grad(steps)(np.float64(2.0)) == 1


def test_a_traced_integer_repeats_a_list():
    assert pb.grad(lambda x: len([0.0] * np.argmax(x)) * x[0])(np.arange(4.0))[0] == 3
    with pytest.raises(TypeError, match="index"):
        pb.jit(lambda n: [1.0] * n, backend="numpy")(3)


@pytest.mark.parametrize(
    "take",
    [
        lambda x: (x, np.diff(x, 0)),
        lambda x: (x, np.meshgrid(x, x, copy=False)[1]),
        lambda x: [np.where(x[0] > 0, x[0], x[1])] * 2,
    ],
)
def test_rare_aliases_are_not_read_after_an_update(take):
    def f(x):
        base, alias = take(x * 2)
        base += 1
        return np.sum(alias)

    with pytest.raises(InPlaceError):
        pb.grad(f)(np.ones(2))


def test_pandas_takes_over_an_update_and_a_flip():
    def spread(x):
        x += pd.Series([1.0, 2.0, 4.0])
        return x.std()

    assert_close(pb.value_and_grad(spread)(np.ones(3))[0], spread(np.ones(3)))
    with pytest.raises(TypeError, match="pandas"):
        pb.grad(lambda x: np.flip(x * pd.Series([1.0, np.nan])).sum())(np.ones(2))


def test_an_overlap_is_seen_through_a_keyword_and_through_vmap():
    @pb.functionalize
    def f(a, b):
        a += 1
        return np.sum(a * b)

    x = np.ones((2, 2))
    for call in (lambda: pb.grad(f)(x, b=x), lambda: pb.vmap(f)(x, x)):
        with pytest.raises(InPlaceError, match="shares its memory"):
            call()


@pytest.mark.parametrize("use", [list, lambda frame: 0 in frame])
def test_what_pandas_does_with_labels_is_not_done_with_values(use):
    with pytest.raises(TypeError, match="labels"):
        pb.vjp(lambda x: use(pd.DataFrame(np.eye(2)) * x), np.ones(2))
