"""`jit`: its options, and a cache that never changes a result."""

import dataclasses
import gc
import weakref

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.interpreters.backends import xla
from tests.support import assert_close

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(params=["xla", "numpy"])
def jit(request):
    return lambda function, **options: pb.jit(function, backend=request.param, **options)


def thrice(function, *args, **kwargs):
    """The first call traces, the second makes a shortcut, and the third takes it."""
    results = [function(*args, **kwargs) for _ in range(3)]
    assert_close(results[1:], results[:2])
    return results[-1]


def test_a_function_is_traced_once_for_each_signature(jit):
    seen = []
    f = jit(lambda x: seen.append(x.shape) or x * 2)
    for x in [X, X + 1, pnp.array(X), X[:2], X.astype("float32"), X]:
        assert_close(thrice(f, x), np.asarray(x) * 2)
    assert seen == [(3,), (2,), (3,)]


def test_a_new_wrapper_sees_what_the_function_now_closes_over(jit):
    data = np.ones(3)

    def f(w):
        return (w * data).sum()

    first = jit(f)
    assert first(1.0) == 3
    data[:] = 5
    assert (first(1.0), jit(f)(1.0)) == (3, 15)


def test_a_transformed_jitted_function_is_compiled_once(monkeypatch):
    lowered, lower = [], xla.lower
    monkeypatch.setattr(xla, "lower", lambda *args: lowered.append(1) or lower(*args))
    f = pb.vmap(pb.grad(pb.jit(lambda x: pnp.sin(x) * x)))
    f(X)
    count = len(lowered)
    assert_close(f(-X), -np.cos(X) * X - np.sin(X))
    assert len(lowered) == count > 0


@pytest.mark.parametrize("option", [{"static_argnums": 1}, {"static_argnames": "how"}])
def test_a_static_argument_may_come_by_position_or_by_name(jit, option):
    f = jit(lambda x, how="sum": getattr(pnp, how)(x), **option)
    assert (thrice(f, X, "max"), thrice(f, X, how="min"), thrice(f, x=X)) == (3, 1, 6)


@dataclasses.dataclass(frozen=True)
class Settings:
    value: object


@pytest.mark.parametrize("wrap", [lambda v: v, lambda v: ((v,),), Settings])
def test_equal_static_values_of_different_meaning_are_told_apart(wrap):
    f = pb.jit(lambda static: len(repr(static)) + repr(static).count("-"), static_argnums=0)
    for value in map(wrap, [1, 1.0, True, 0.0, -0.0, np.float32(1)]):
        assert thrice(f, value) == len(repr(value)) + repr(value).count("-")


def test_equal_keys_and_auxiliary_data_of_different_types_are_told_apart(jit):
    @dataclasses.dataclass
    class Scaled:
        x: object
        by: object

    pb.tree_util.register_dataclass(Scaled, ["x"], ["by"])
    by_field, by_key = jit(lambda s: s.x * s.by), jit(lambda d: d[1] * next(iter(d)))
    for number, dtype in [(1, np.int64), (1.0, np.float64), (1, np.int64)]:
        assert thrice(by_field, Scaled(np.arange(2), number)).dtype == dtype
        assert thrice(by_key, {number: np.arange(2)}).dtype == dtype


def test_a_changed_tree_is_noticed_by_the_shortcut():
    f = pb.jit(lambda tree: tree)
    for tree in [{"a": X}, {"b": X}, {"b": X, "a": None}, [X], (X,), (X, 1), (X, 1.0), None]:
        result = thrice(f, tree)
        assert pb.tree.structure(result) == pb.tree.structure(tree)
        assert_close(result, tree)


def test_dicts_are_rebuilt_sorted(jit):
    f = jit(lambda d: (pnp.stack(list(d.values())), {"z": 1, "y": 2}))
    for d in [{"b": 2.0, "a": 1.0}, {"a": 1.0, "b": 2.0}]:
        values, result = thrice(f, d)
        assert (values.tolist(), list(result)) == ([1, 2], ["y", "z"])


def test_options_are_part_of_the_signature(jit):
    f = jit(lambda x: x + pnp.ones(3))
    assert thrice(f, X).dtype == np.float64
    with pb.config(default_float="float32"):
        assert thrice(f, X).dtype == np.float32
    assert f(X).dtype == np.float64


def test_a_python_scalar_stays_weak_through_a_call(jit):
    single = X.astype("float32")
    assert thrice(jit(lambda a, x: a * x), 2.0, single).dtype == np.float32
    assert (thrice(jit(lambda a: a * 3), 2.0) * single).dtype == np.float32
    assert thrice(jit(lambda a, x: a * x), np.float64(2), single).dtype == np.float64


def test_methods_and_decorators_with_options():
    class Model:
        scale = 3.0

        @pb.jit(static_argnums=0)
        def apply(self, x, shift=0.0):
            """Scale and shift."""
            return self.scale * x + shift

    assert_close(thrice(Model().apply, X, shift=1.0), 3 * X + 1)
    assert (Model.apply.__name__, Model.apply.__doc__) == ("apply", "Scale and shift.")


@pytest.mark.parametrize("size", [3, 100_000])
@pytest.mark.parametrize("wrap", [np.asarray, pnp.asarray])
def test_a_closed_over_array_stays_as_it_was_when_traced(jit, size, wrap):
    data = np.ones(size)
    table = wrap(data)
    f = jit(lambda x: pnp.sum(x * table))
    assert f(1.0) == size
    data[:] = 5
    assert thrice(f, 1.0) == size


def test_a_closed_over_tracer_is_differentiated_on_every_call(jit):
    cell = []
    inner = jit(lambda y: cell[-1] ** 2 * y)

    def outer(x):
        cell.append(x)
        return inner(3.0)

    assert [pb.grad(outer)(x) for x in (1.0, 2.0)] == [6, 12]


def test_a_donated_array_is_gone_and_says_so():
    f = pb.jit(lambda x, y: x + y, donate_argnums=0)
    state = pb.device_put(X)
    for _ in range(3):
        old, state = state, f(state, X)
    assert_close(state, 4 * X)
    for use in (np.asarray, lambda x: f(x, X), lambda x: x + 1):
        with pytest.raises(RuntimeError, match="donated"):
            use(old)


def test_donation_spares_numpy_arrays():
    data = np.ones(100_000)
    f = pb.jit(lambda x: x + 1, donate_argnames="x")
    assert thrice(f, data)[0] == thrice(f, pnp.asarray(data))[0] == 2
    assert (data == 1).all()


def test_the_cache_does_not_keep_a_function_alive(jit):
    def f(x):
        return x

    thrice(jit(f), X)
    reference = weakref.ref(f)
    del f
    gc.collect()
    assert reference() is None
