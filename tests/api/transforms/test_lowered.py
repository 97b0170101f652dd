"""`jit(f).lower(...).compile()` is the executable itself."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close

X = np.ones(1000)


@pytest.fixture(scope="module")
def compiled():
    traces = []

    @pb.jit(static_argnums=1, static_argnames="shift", donate_argnums=0)
    def step(state, power, rate, shift):
        traces.append(None)
        assert len(traces) == 1
        return {"w": state["w"] ** power * rate + shift}

    return step.lower({"w": pb.ShapeDtypeStruct((1000,), float)}, 2, 0.0, shift=1).compile()


@pytest.mark.parametrize("place", [pnp.array, pb.device_put])
def test_it_omits_static_arguments_and_honours_donation(compiled, place):
    state = {"w": place(X)}
    assert_close(compiled(state, 3.0), {"w": 4 * X})
    assert state["w"].is_deleted()
    assert compiled.memory_analysis().alias_size_in_bytes == X.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f({"w": X[1:]}, 3.0), r"compiled for float64\[1000\] as argument 0\['w'\]"),
        (lambda f: f({"w": X}, 3), r"given int64"),
        (lambda f: f({"w": X}, 2, 3.0, shift=1), "no static ones"),
        (lambda f: pb.grad(f, 1)({"w": X}, 3.0), "inside grad"),
    ],
)
def test_it_refuses_what_it_was_not_compiled_for(compiled, call, message):
    with pytest.raises(TypeError, match=message):
        call(compiled)


def test_an_array_on_the_host_is_donated_too():
    f = pb.jit(lambda x, y: x + y, donate_argnums=0)
    for _ in range(3):
        x, y = pnp.array(X), pnp.array(X)
        assert_close([f(x, y), f(y, y)], [2 * X] * 2)
        assert x.is_deleted()
