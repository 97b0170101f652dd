"""What holds for every program: memory, threads, interruption, length, caches and independence."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.core.cache import Cache
from pullback.core.concrete import AcceleratorArray
from pullback.interpreters.eager import dispatch
from tests.support import assert_close, patience

X = np.array([0.5, 1.0, 2.0])


@pytest.mark.parametrize("size", [3, 50_000])
def test_a_buffer_reused_inside_the_function_changes_nothing(mode, size):
    def f(x):
        buffer, total = np.empty(size), 0.0
        for value in range(4):
            buffer[:] = value
            total = total + pnp.sum(x * buffer) + x @ buffer[::-1]
        return total

    assert_close(mode(pb.grad(f))(np.ones(size)), np.full(size, 12.0))


@pytest.mark.parametrize("calls", [1, float("inf")])
@pytest.mark.parametrize("linear", [pb.vjp, pb.linearize])
def test_changing_an_array_after_vjp_returns_changes_nothing(linear, calls):
    with patience(calls):
        for _ in range(3):
            x, weights, index = X.copy(), X.copy(), np.arange(3)
            value, derivative = linear(lambda x, w=weights, i=index: (x * x * w)[i], x)
            x[:], weights[:], index[:] = 0, 0, 0
            assert_close((value, *pb.tree.leaves(derivative(np.ones(3)))), (X**3, 2 * X**2))


@pytest.mark.parametrize(
    "f",
    [
        pnp.array,
        pnp.transpose,
        pnp.real,
        lambda x: pnp.reshape(x, -1),
        lambda x: pnp.broadcast_to(x, x.shape),
        pb.vmap(lambda x: x),
        lambda x: pb.jvp(lambda x: x, (x,), (x,))[1],
        lambda x: pb.vjp(lambda x: x, x)[1](x)[0],
        pb.jit(lambda x: x),
        pb.jit(lambda x: x[::-1], backend="numpy"),
        pb.device_put,
    ],
)
def test_no_result_shares_a_callers_memory(f):
    for _ in range(12):
        x = np.ones(40_000)
        result = f(x)
        x[:] = 0
        assert np.asarray(result).all()


def test_asarray_alone_shares_memory():
    x = np.ones(3)
    assert np.shares_memory(pnp.asarray(x), x)


def test_changing_an_argument_while_a_compiled_call_runs_changes_nothing():
    slow = pb.jit(lambda a, x: pnp.sum(a @ a @ a) * 0 + x)
    a = pb.device_put(np.ones((300, 300)))
    aligned = np.asarray(pb.device_put(np.ones(1 << 15))).copy()
    for _ in range(5):
        aligned[:] = 1
        result = slow(a, aligned)
        aligned[:] = 0
        assert np.asarray(result).all()


def test_a_callers_array_is_never_written_to(mode):
    x, cotangent = X.copy(), X.copy()
    x.flags.writeable = cotangent.flags.writeable = False

    def f(x):
        y = pb.lax.add_n([x, x, x])
        y += x[0]
        return y.at[1].add(x[2]) + x

    assert_close(mode(lambda x, ct: pb.vjp(f, x)[1](ct)[0])(x, cotangent), np.array([5.5, 4, 9]))


def test_an_array_cannot_be_changed_through_numpy():
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(pnp.array(X))[0] = 1


def test_threads_trace_and_run_independently():
    barrier = threading.Barrier(6)

    def work(number):
        def f(x):
            barrier.wait(timeout=60)
            return pnp.sum(x**2) * number

        transformed = [pb.grad(f), pb.jit(pb.grad(f)), pb.jacfwd(f)][number % 3]
        with pb.config(default_float=["float32", "float64"][number % 2]):
            return transformed(X)

    with ThreadPoolExecutor(6) as pool:
        for number, result in enumerate(pool.map(work, range(6))):
            assert_close(result, (2 * X * number).astype(["float32", "float64"][number % 2]))


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_exception_leaves_no_state_behind(error):
    failing = [True]

    def f(x):
        if failing:
            raise error
        return pnp.sin(x)

    transformed = pb.jit(pb.vmap(pb.grad(f)))
    settings = np.geterr()
    with pytest.raises(error), pb.config(default_float="float32"):
        transformed(X)
    failing.clear()
    assert pnp.sin(X).tolist() == np.sin(X).tolist()
    assert np.geterr() == settings
    assert_close(transformed(X), np.cos(X))


def test_a_long_program_needs_no_recursion():
    steps = 3 * sys.getrecursionlimit()

    def f(x):
        for _ in range(steps):
            x = x * 1.0001
        return x

    program = pb.make_program(pb.grad(f))(1.0)
    program.check()
    assert len(str(program).splitlines()) > steps
    for gradient in (pb.grad(f), program, pb.grad(pb.jit(f, backend="numpy"))):
        assert gradient(1.0) == pytest.approx(1.0001**steps)


def test_a_cache_stays_within_its_capacity_and_keeps_what_is_recent():
    cache = Cache(10)
    assert max(cache.store(n, n) and len(cache) for n in range(100)) == 10
    assert cache[99] == 99


def test_ever_new_shapes_do_not_fill_memory():
    for size in range(6000):
        pnp.negative(np.zeros((size, 0)))
    assert len(dispatch._sightings) <= 4096


def test_transformed_code_emits_no_floating_point_warnings(mode):
    def f(x):
        return pnp.sum(pnp.log(x) + 1 / x + pnp.exp(1e4 - x) + pnp.sqrt(x - 1))

    for transformed in (pb.grad(f), pb.jacfwd(f), pb.vmap(f)):
        assert np.isnan(mode(transformed)(np.zeros(2))).all()


def test_a_nan_is_not_papered_over(mode):
    result = mode(pb.grad(lambda x: pnp.sqrt(x) ** 2))(0.0)
    assert np.isnan(result) or result == 1


def test_jax_only_compiles(monkeypatch):
    def refuse(*args, **kwargs):
        raise AssertionError("jax was asked to transform")

    for name in ("grad", "vjp", "jvp", "linearize", "linear_transpose", "vmap"):
        monkeypatch.setattr(jax, name, refuse)
    hessians = pb.jit(pb.vmap(pb.hessian(lambda x: pnp.prod(pnp.sin(x[np.array([0, 0])])))))
    assert_close(hessians(X[:, None])[:, 0, 0], 2 * np.cos(2 * X))


def test_an_unjitted_gradient_leaves_jax_unimported():
    script = """
import sys
import pullback as pb, pullback.numpy as pnp
f = lambda x: pnp.sum(pnp.tanh(x @ x) * x[0])
for _ in range(20):
    pb.grad(f)(pnp.eye(2))
pb.jit(pb.hessian(f), backend="numpy")(pnp.eye(2))
print(sorted({"jax", "jaxlib", "scipy", "opt_einsum", "ml_dtypes"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_float64_survives_and_the_configuration_of_jax_is_left_alone():
    assert pb.jit(lambda x: x + 1e-12)(np.ones(1)).tolist() == [1 + 1e-12]
    assert not jax.config.jax_enable_x64
    assert jax.numpy.ones(1).dtype == np.float32


def test_unjitted_code_stays_on_the_accelerator_where_its_arrays_are(monkeypatch):
    monkeypatch.setattr("pullback.core.lazy.jax.default_backend", lambda: "gpu")
    monkeypatch.setattr(
        "pullback.interpreters.backends.xla.wrapper_for", lambda buffer: AcceleratorArray
    )
    monkeypatch.setattr("pullback.interpreters.backends.xla._single_primitives", Cache(100))
    placed = pb.device_put(X)
    x = AcceleratorArray(placed.buffer, placed.type)

    def f(x):
        return pnp.sum(pnp.where(x > 0.7, pnp.sin(x), 0) * x[0])

    for _ in range(12):
        results = pb.value_and_grad(f)(x)
    assert {type(result) for result in results} == {AcceleratorArray}
    assert_close(results, pb.value_and_grad(f)(X))
