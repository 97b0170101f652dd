"""Each rule here differs from its function's true derivative, so that losing it shows."""

from functools import partial

import numpy as np
import pytest
import scipy.special

import pullback as pb
import pullback.numpy as pnp
from pullback import lax
from tests.support import assert_close


def by_jvp(function, slope):
    custom = pb.custom_jvp(function)
    custom.defjvp(lambda xs, ts: (custom(*xs), slope(*xs) * ts[0]))
    return custom


def by_vjp(function, slope):
    custom = pb.custom_vjp(function)
    custom.defvjp(lambda x: (custom(x), x), lambda x, ct: (slope(x) * ct,))
    return custom


@pytest.fixture(params=[by_jvp, by_vjp])
def custom(request):
    return request.param


CONTEXTS = {
    "alone": lambda f: f,
    "jit": pb.jit,
    "vmap": lambda f: lambda x: pb.vmap(f)(pnp.stack([x, x])).mean(),
    "scan": lambda f: lambda x: lax.scan(lambda c, _: (f(c), None), x, length=1)[0],
    "while": lambda f: (
        lambda x: lax.while_loop(lambda c: c[0] < 1, lambda c: (1, f(c[1])), (0, x))[1]
    ),
    "cond": lambda f: lambda x: lax.cond(x > 0, f, pnp.sin, x),
    "checkpoint": pb.checkpoint,
}
each_context = pytest.mark.parametrize("context", CONTEXTS.values(), ids=CONTEXTS)


@each_context
def test_a_rule_survives_at_second_order(mode, custom, context):
    f = context(custom(lambda x: x + 1, lambda x: 5 * x))

    def squared(x):
        return f(x) ** 2 / 2

    def derivatives(x):
        orders = [pb.grad, pb.jacfwd]
        # The inner forward mode of a custom VJP is transposed, which the outer one sees through.
        return [d(squared)(x) for d in orders], [a(b(squared))(x) for a in orders for b in orders]

    assert_close(mode(derivatives)(2.0), ([30.0] * 2, [115.0] * 4))


@each_context
def test_a_rule_may_close_over_batched_and_staged_values(mode, custom, context):
    def f(x, in_both, in_rule):
        return custom(lambda x: x * in_both, lambda x: x * in_both * in_rule)(x)

    a, b = np.array([2.0, 3.0]), np.array([10.0, 100.0])

    def total(x, a, b):
        return pb.vmap(lambda a, b: context(lambda x: f(x, a, b))(x))(a, b).sum()

    assert mode(pb.grad(total))(2.0, a, b) == 640
    assert mode(pb.grad(pb.grad(pb.jit(total))))(2.0, a, b) == 320
    inside = pb.vmap(lambda a, b: pb.grad(context(lambda x: f(x, a, b)))(2.0))
    assert mode(inside)(a, b).tolist() == [40, 600]


@pytest.mark.parametrize("argnums", [1, (0, 1)])
def test_differentiating_a_closed_over_value_raises(mode, custom, argnums):
    def f(x, y):
        return custom(lambda x: x * y, lambda x: y)(x)

    with pytest.raises(TypeError, match="closes over a value that is being differentiated"):
        mode(pb.grad(f, argnums))(1.0, 2.0)


def test_without_jit_a_function_and_its_rule_may_branch(custom):
    f = custom(lambda x: x if x > 0 else -x, lambda x: x**2 if x > 0 else x**3)
    assert pb.value_and_grad(f)(-2.0) == (2, -8)
    assert pb.jacfwd(f)(-2.0) == -8
    assert pb.hessian(f)(3.0) == 6


def test_a_rule_is_not_traced_until_it_is_needed(custom):
    calls = []
    f = pb.jit(custom(pnp.sin, lambda x: calls.append(x) or x))
    f(1.0)
    assert not calls
    for _ in range(3):
        pb.grad(f)(1.0)
    assert len(calls) == 1


def test_arguments_without_derivatives_may_be_anything(mode):
    @partial(pb.custom_vjp, nondiff_argnums=(0, 2))
    def apply(function, tree, scale, unused=1.0):
        return {"y": function(tree["x"]), "n": 3}

    apply.defvjp(
        lambda *args: (apply(*args), ("text", args[1]["x"])),
        lambda function, scale, saved, ct: (
            {"x": ct["y"] * scale * len(saved[0]), "k": None},
            None,
        ),
    )

    def loss(x, scale):
        return apply(pnp.sin, scale=scale, tree={"x": x, "k": 2})["y"]

    assert mode(pb.vmap(pb.grad(loss), (None, 0)))(1.0, np.array([1.0, 2.0])).tolist() == [4, 8]


@pytest.mark.parametrize(
    "backward",
    [
        lambda ct: pnp.clip(ct, -1, 1),
        lambda ct: ct + 1,
        lambda ct: ct * ct,
        lambda ct: pnp.ones(()),
        lambda ct: ct if ct > 0 else -ct,
        lambda ct: np.asarray(ct),
    ],
)
def test_forward_mode_refuses_a_backward_rule_that_is_not_linear(backward):
    f = pb.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, ct: (backward(ct),))
    assert pb.grad(f)(1.0) == backward(pnp.array(1.0))
    with pytest.raises(TypeError, match="must be linear in its cotangent and traceable"):
        pb.jvp(f, (1.0,), (1.0,))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda t: t[:1], r"float64\[1\].*float64\[2\]"),
        (lambda t: t.astype("float32"), r"float32\[2\].*float64\[2\]"),
        (lambda t: [t, t], "wrong structure"),
    ],
)
def test_a_rule_that_returns_the_wrong_thing_is_named(mode, wrong, message):
    def faulty_jvp(xs, ts):
        return xs[0], wrong(ts[0])

    def faulty_backward(_, ct):
        return (wrong(ct),)

    f, g = pb.custom_jvp(lambda x: x), pb.custom_vjp(lambda x: x)
    f.defjvp(faulty_jvp)
    g.defvjp(lambda x: (x, None), faulty_backward)
    for function in (f, g):
        with pytest.raises(TypeError, match=f"faulty_.*{message}"):
            mode(pb.jacrev(function))(np.ones(2))


def bessel_jvp(primals, tangents, order):
    (x,), (t,) = primals, tangents
    return bessel(x, order=order), t * (bessel(x, order=order - 1) - bessel(x, order=order + 1)) / 2


bessel = pb.extend.Primitive(
    "bessel",
    abstract=lambda x, order: x,
    numpy=lambda x, order: scipy.special.jv(order, x),
    jvp=bessel_jvp,
)


def test_a_users_primitive_works_under_everything(mode):
    xs = np.array([0.5, 2.0])
    curvature = pb.vmap(pb.grad(pb.grad(partial(bessel, order=1))))
    assert_close(mode(curvature)(xs), scipy.special.jvp(1, xs, 2))


def test_a_users_linear_primitive_is_transposed_by_its_rule(mode):
    halves = pb.extend.Primitive(
        "halves",
        abstract=lambda x: (pb.ShapeDtypeStruct(x.shape[:-1], x.dtype),) * 2,
        numpy=lambda x: (x[..., 0], x[..., 1]),
        xla=lambda x: (x[..., 0], x[..., 1]),
        jvp=lambda xs, ts: (halves(*xs), halves(*ts)),
        transpose=lambda ct, x: (pnp.stack(ct, -1),),
        batch=lambda x: halves(x),
    )
    gradient = pb.vmap(pb.grad(lambda x: halves(x)[1] ** 2))
    assert mode(gradient)(np.array([[1.0, 3.0]])).tolist() == [[0, 6]]
