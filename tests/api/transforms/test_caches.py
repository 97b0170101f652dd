"""What has run before never changes a result, and is not compiled twice."""

import collections
import copy
import io
import subprocess
import sys
from dataclasses import dataclass

import equinox as eqx
import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, patience


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles."""
    seen = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize(
    "wrap",
    [lambda f: pb.jit(pb.jacfwd(f)), lambda f: lambda x: pb.sparse.jacobian(f)(x).toarray()],
)
def test_a_new_wrapper_with_new_data_compiles_nothing(compilations, wrap, size):
    data, x = np.linspace(0.1, 0.9, size), np.ones(size)

    def f(x):
        return pb.lax.fori_loop(0, 2, lambda _, y: y * data, x * 9)

    assert_close(wrap(f)(x), np.diag(9 * data**2))
    assert compilations
    compilations.clear()
    data += 0.01
    assert_close(wrap(f)(x), np.diag(9 * data**2))
    assert_close(wrap(lambda x: f(x))(x), np.diag(9 * data**2))
    assert not compilations


def test_programs_that_differ_in_one_detail_share_no_executable():
    x = np.array([[1.0, 2.0], [3.0, -4.0]])
    functions = [
        *(lambda x, c=c: 1 / (x * c) for c in (0.0, -0.0, 2.0)),
        *(lambda x, axis=axis: pnp.sum(x, axis) for axis in (0, 1)),
        lambda x: x - pnp.sin(x),
        lambda x: pnp.sin(x) - x,
        *(lambda x, c=c: pb.lax.fori_loop(0, 2, lambda _, y: y * c, x) for c in (x, x.T)),
    ]
    for f in functions:
        assert_close(pb.jit(f)(x), pb.jit(f, backend="numpy")(x))


def test_the_bridges_to_jax_trace_afresh():
    data = np.ones(2)

    def f(x):
        return x * data.sum()

    for bridge in (pb.interop.from_jax, pb.interop.to_jax):
        for value in (1, 2):
            data[:] = value
            assert bridge(f)(1.0) == 2 * value


def test_a_kernel_is_for_one_default_float():
    x = np.ones(2)
    with patience(1):
        for name in ("float64", "float32") * 3:
            with pb.config(default_float=name):
                assert {y.dtype.name for y in (pnp.sin(x), pnp.add(x, x), pnp.where(x, x, x))} == {
                    name
                }


@pytest.mark.parametrize("make", [int, pnp.asarray, lambda n: pnp.full(2, n)])
def test_a_python_integer_that_does_not_fit_raises_on_every_call(make):
    x = pnp.array([1, 2], dtype="uint8")
    with patience(1):
        for _ in range(3):
            x * pnp.asarray(2), x * 2, x * make(2)
        if pnp.asarray(make(300)).weak_type:
            with pytest.raises(OverflowError):
                x * make(300)
        else:
            assert (x * make(300)).tolist() == [300, 600]


@pytest.mark.parametrize("place", [lambda x: x, pb.device_put])
def test_the_call_shortcut_tells_weak_types_from_strong(place):
    f = pb.jit(lambda x: x * pnp.ones(2, "float32"))
    weak, strong = place(2.0), place(np.array(2.0))
    for x, dtype in [(weak, np.float32)] * 3 + [(strong, np.float64)] * 3 + [(weak, np.float32)]:
        assert f(x).dtype == dtype


def test_jit_follows_memory_that_asarray_shares():
    data = np.ones(4)
    x, total = pnp.asarray(data), pb.jit(pnp.sum)
    part = x[:2]
    for value in range(1, 5):
        data[:] = value
        assert (total(x), pnp.sum(x), total(part), pnp.sum(part)) == (4 * value, 4 * value, 2, 2)


@dataclass
class Scaled:
    value: object
    factor: object


class ScaledModule(eqx.Module):
    value: object
    factor: object = eqx.field(static=True)


jax.tree_util.register_pytree_node(
    Scaled, lambda s: ((s.value,), {"by": [s.factor]}), lambda d, xs: Scaled(*xs, d["by"][0])
)


@pytest.mark.parametrize("cls", [Scaled, ScaledModule])
def test_static_data_of_a_class_registered_with_jax_is_compared_exactly(cls):
    f = pb.jit(lambda s: s.value * s.factor)
    for factor in (1, 1, 1, 1.0, True):
        assert f(cls(np.array([True]), factor)).dtype == np.dtype(type(factor))


def test_the_order_of_a_defaultdict_is_part_of_the_signature():
    f = pb.jit(lambda args: pnp.stack(list(args[0].values())))
    for keys in ("ab", "ab", "ab", "ba"):
        numbers = collections.defaultdict(float, {key: float(ord(key)) for key in keys})
        assert f([numbers]).tolist() == list(numbers.values())


def test_a_class_may_be_registered_with_jax_after_it_was_a_leaf():
    box = type("Box", (), {})()
    assert pb.tree.leaves(box) == [box]
    jax.tree_util.register_pytree_node(type(box), lambda b: ((1.0,), None), lambda _, xs: box)
    assert pb.tree.leaves(box) == [1.0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_equinox_module_survives_saving(mode, dtype):
    model = eqx.nn.MLP(2, 2, 3, 1, key=jax.random.key(0))
    weights = eqx.filter(model, eqx.is_array)

    def filled(value):
        return mode(lambda m: pb.tree.map(lambda w: pnp.full(w.shape, value, dtype), m))(weights)

    file = io.BytesIO()
    eqx.tree_serialise_leaves(file, filled(0.1))
    file.seek(0)
    loaded = eqx.tree_deserialise_leaves(file, filled(0.0))
    assert_close(loaded.layers[1].bias, np.full(2, 0.1, dtype))


def test_an_equinox_module_keeps_its_weak_scalars_and_reaches_a_checkpoint_as_arrays():
    returned = pb.jit(lambda m: m)(ScaledModule(2.0, 1))
    assert (returned.value * pnp.ones(2, "float32")).dtype == np.float32
    change = pb.checkpoint(lambda m: m.value.at[0].set(9.0))
    assert change(ScaledModule(pnp.ones(2), 1)).tolist() == [9, 1]


def test_a_copy_of_an_array_that_shares_memory_does_not():
    buffer = np.ones(2)
    copies = [f(pnp.asarray(buffer)) for f in (copy.copy, copy.deepcopy)]
    buffer[:] = 5
    assert [x.tolist() for x in copies] == [[1, 1]] * 2


def test_the_compilation_cache_leaves_the_settings_of_jax_alone(tmp_path, compilations):
    before = jax.config.jax_persistent_cache_min_compile_time_secs
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "theirs"))
    try:
        with pb.config(compilation_cache_dir=tmp_path / "ours"):
            assert pb.jit(lambda x: x * 2)(1.0) == 2
        assert jax.config.jax_compilation_cache_dir == str(tmp_path / "theirs")
    finally:
        jax.config.update("jax_compilation_cache_dir", None)
    assert jax.config.jax_persistent_cache_min_compile_time_secs == before
    assert any((tmp_path / "ours").iterdir())
    assert len(compilations) == 1


def test_an_interrupt_at_any_line_leaves_numpys_settings_alone():
    f, settings = pb.grad(lambda x: pnp.sum(pb.nn.softmax(x))), np.geterr()

    def interrupted_at(count):
        def tracer(frame, event, argument):
            nonlocal count
            if "_ufunc_config" not in frame.f_code.co_filename:
                return None
            if (count := count - 1) == 0:
                raise KeyboardInterrupt
            return tracer

        previous = sys.gettrace()
        sys.settrace(tracer)
        try:
            f(np.ones(2)), pb.nn.softmax(np.ones(2))
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(previous)
        return False

    line = 1
    while interrupted_at(line):
        assert np.geterr() == settings
        line += 1
    assert line > 5


def test_programs_that_would_hang_or_abort_xla():
    script = """
import numpy as np, pullback as pb, pullback.numpy as pnp, pytest
def swing(p):
    g, drag, a, v = p
    for step in range(40):
        v = v - 0.05 * (g * (np.sin(a) if step * step % 7 else np.tanh(a)) + drag * v)
        a = a + 0.05 * v
    return a * a + v * v
p = np.array([9.8, 0.1, 1, 0])
assert np.allclose(pb.jit(pb.grad(swing))(p), pb.grad(swing)(p))
def huge(x):
    return (x + pnp.zeros((10**12, 10**12))).sum()
for f in (huge, lambda x: pb.lax.cond(x > 0, huge, abs, x)):
    with pytest.raises(MemoryError, match="too large"):
        pb.jit(f)(1.0)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
