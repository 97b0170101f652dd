import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import lax
from tests.support import MODES, assert_close

ONCE = {name: MODES[name] for name in ("general", "xla", "numpy")}
each_backend = pytest.mark.parametrize("run", ONCE.values(), ids=ONCE)


@pytest.mark.parametrize("dtype", ["float64", "complex128", "complex64", "int64", "bool"])
def test_a_callback_keeps_every_bit_in_a_large_program(dtype):
    seen = []

    def host(x):
        seen.append(x.dtype)
        return {"y": x[::-1]}

    def f(x, matrix):
        for _ in range(4):
            matrix = pnp.tanh(matrix @ matrix)
        x = pnp.where(matrix.sum() > -1e9, x, x[::-1])
        return pb.pure_callback(host, {"y": x}, x)["y"]

    x = (np.arange(3000) * (2**40 + 1 / 3)).astype(dtype)
    assert np.array_equal(pb.jit(f)(x, np.ones((300, 300))), x[::-1])
    assert seen == [dtype]


@pytest.mark.parametrize(
    ("method", "shapes"),
    [(None, [(), ()]), ("expand_dims", [(3,), (1,)]), ("broadcast_all", [(3,)] * 2)],
)
def test_vmap_method_decides_what_a_callback_sees(mode, method, shapes):
    def host(x, y):
        assert [x.shape, y.shape] == shapes
        return x + y

    f = pb.vmap(lambda x: pb.pure_callback(host, x, x, y=1.0, vmap_method=method))
    assert_close(mode(f)(np.arange(3.0)), np.arange(1.0, 4.0))


def test_a_callback_is_checked_and_has_no_derivative():
    with pytest.raises(TypeError, match=r"`sum` returned float64\[\].*float64\[2\] was declared"):
        pb.pure_callback(np.sum, np.ones(2), np.ones(2))
    with pytest.raises(ValueError, match="custom_jvp"):
        pb.grad(lambda x: pb.pure_callback(np.sin, x, x))(1.0)


@each_backend
@pytest.mark.parametrize("transform", [lambda f: f, pb.grad, pb.jacfwd, pb.hessian])
def test_effects_run_once_and_in_order_though_nothing_uses_them(run, transform):
    seen = []

    def note(label, x):
        pb.debug.callback(lambda label, x: seen.append((label, float(x))), label, x)
        return x * 2

    def f(x):
        note("dead", x)
        x = pb.checkpoint(lambda x: pnp.square(note("checkpoint", x)))(x)
        lax.scan(lambda c, _: (note("scan", x), None), x, length=2)
        x = lax.while_loop(lambda x: x < 10, lambda x: note("while", x), x)
        return lax.cond(x > 0, lambda: note("taken", x), lambda: note("not taken", x)) ** 2

    pb.block_until_ready(run(transform(f))(1.0))
    assert seen == [
        *[("dead", 1), ("checkpoint", 1), ("scan", 4), ("scan", 4)],
        *[("while", 4), ("while", 8), ("taken", 16)],
    ]


@each_backend
def test_an_effect_runs_once_for_each_lane_that_reaches_it(run, capsys):
    def f(n):
        pb.debug.print("lane")
        lax.cond(n > 1, lambda: pb.debug.print("big {n}", n=n), lambda: None)
        lax.fori_loop(0, n, lambda i, _: pb.debug.print("{} of {}", i, n), None)

    run(pb.vmap(f))(np.array([1, 2]))
    assert capsys.readouterr().out == "lane\nlane\nbig 2\n0 of 1\n0 of 2\n1 of 2\n"


@each_backend
def test_a_backward_rule_can_print_its_cotangent(run, capsys):
    spy = pb.custom_vjp(lambda x: x)
    spy.defvjp(lambda x: (x, None), lambda _, ct: (pb.debug.print("{}", ct) or ct,))
    run(pb.grad(pb.checkpoint(lambda x: spy(x) * 3)))(1.0)
    assert capsys.readouterr().out == "3.0\n"
