"""Every rule of every primitive, checked against something that does not use that rule."""

import importlib
import itertools
import pkgutil
from functools import partial

import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import primitives
from pullback.core.primitive import Primitive, as_list, missing
from pullback.core.program import Var
from pullback.primitives.compilation.waves import wave
from pullback.primitives.elementwise.casts import stop_gradient
from tests.primitives.table import ROWS
from tests.support import (
    MODES,
    assert_close,
    difference,
    draw,
    generator,
    in_jax,
    is_sampled,
    pairing,
    peer_jit,
    tolerance,
)


class Case:
    """A row at one dtype, with data."""

    def __init__(self, number, row, dtype):
        self.row, self.dtype, self.name = row, dtype, f"{row.primitive}-{number}-{dtype}"
        self.args = self.sample(0)
        self.inexact = [n for n, x in enumerate(self.args) if x.dtype.kind in "fc"]
        self.primals = tuple(self.args[n] for n in self.inexact)

    def sample(self, seed):
        rng = generator(self.row.primitive.name, seed)
        return [make(rng, self.dtype) for make in self.row.operands]

    def of_primals(self, function):
        """The function of its inexact operands alone."""

        def restricted(*primals):
            chosen = dict(zip(self.inexact, primals))
            return function(*(chosen.get(n, x) for n, x in enumerate(self.args)))

        return restricted

    @property
    def function(self):
        return self.of_primals(self.row)

    def like(self, tree, seed=0):
        rng = generator(self.name, seed)
        return pb.tree.map(lambda x: draw(rng, x.shape, x.dtype), tree)


CASES = [Case(n, row, dtype) for n, row in enumerate(ROWS) for dtype in row.dtypes]
DIFFERENTIABLE = [
    case
    for case in CASES
    if case.row.peer
    and case.primals
    and pb.eval_shape(case.function, *case.primals).dtype.kind in "fc"
]
# Differences need double precision, and a derivative that is the function's own.
SMOOTH = [
    case
    for case in DIFFERENTIABLE
    if case.dtype in ("float64", "complex128") and case.row.primitive is not stop_gradient
]


def to_compile(check, cases, share=0.2):
    """Every row in its first dtype, and a share of them in the others."""
    return [c for c in cases if c.dtype == c.row.dtypes[0] or is_sampled(check, c.name, share)]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def test_every_primitive_has_a_row():
    modules = pkgutil.walk_packages(primitives.__path__, "pullback.primitives.")
    members = [x for module in modules for x in vars(importlib.import_module(module.name)).values()]
    defined = {x for x in members if isinstance(x, Primitive)}
    # `wave` cannot be traced or run, only lowered, so `test_lowerings.py` has it.
    assert defined - {row.primitive for row in ROWS} == {wave}


@pytest.mark.parametrize("attribute", ["jvp", "hints", "jpv"])
def test_no_primitive_can_change(attribute):
    for primitive in {row.primitive for row in ROWS}:
        with pytest.raises(AttributeError, match="cannot change"):
            setattr(primitive, attribute, None)


def test_every_primitive_has_its_own_name():
    distinct = {row.primitive for row in ROWS}
    assert len({primitive.name for primitive in distinct}) == len(distinct)


@each(CASES)
def test_abstract_evaluation_matches_the_implementation(case):
    result, predicted = case.row(*case.args), pb.eval_shape(case.row, *case.args)
    assert (predicted.shape, predicted.dtype) == (result.shape, result.dtype)


@each(CASES)
def test_a_primitive_that_returns_its_operands_memory_is_marked_as_a_view(case):
    program = pb.make_program(case.row)(*case.args)
    # Whether NumPy copies depends on the layout.
    for order in "CF":
        values = {var: np.array(x, order=order) for var, x in zip(program.inputs, case.args)}
        for primitive, atoms, params, outputs, _ in program.equations:
            operands = [values[x] if isinstance(x, Var) else x.value for x in atoms]
            results = as_list(primitive.numpy(*operands, **params))
            values.update(zip(outputs, results))
            shares = any(np.shares_memory(y, x) for y in results for x in operands)
            assert primitive.view or not shares, primitive


@each(to_compile("value", CASES, 0.3))
def test_both_backends_and_jax_give_the_same_value(case):
    expected = case.row(*case.args)
    assert_close(MODES["xla"](case.row)(*case.args), expected)
    assert_close(MODES["numpy"](case.row)(*case.args), expected)
    if case.row.peer:
        assert_close(expected, in_jax(peer_jit(case.row.peer), *case.args))


@each([case for case in CASES if case.args])
def test_vmap_matches_a_loop(case):
    lanes = [case.sample(seed) for seed in range(3)]
    for axes in itertools.product((0, None), repeat=len(case.args)):
        if 0 in axes:
            stacked = [
                lanes[0][n] if axis is None else np.stack([lane[n] for lane in lanes])
                for n, axis in enumerate(axes)
            ]
            looped = [
                case.row(*(x if axis is None else x[lane] for x, axis in zip(stacked, axes)))
                for lane in range(3)
            ]
            assert_close(pb.vmap(case.row, axes)(*stacked), np.stack(looped))
            pb.make_program(pb.vmap(case.row, axes))(*stacked).check()


@each(SMOOTH)
def test_jvp_matches_finite_differences(case):
    tangents = case.like(case.primals)
    _, result = pb.jvp(case.function, case.primals, tangents)
    assert_close(result, difference(case.function, case.primals, tangents), tol=1e-6)


@each(DIFFERENTIABLE)
def test_transpose_satisfies_the_inner_product_identity(case):
    value, linear = pb.linearize(case.function, *case.primals)
    tangents, cotangent = case.like(case.primals), case.like(value, seed=1)
    pulled = pb.linear_transpose(linear, *case.primals)(cotangent)
    tol = 10 * tolerance(value, *case.primals)
    assert pairing(pulled, tangents) == pytest.approx(
        pairing(cotangent, linear(*tangents)), tol, tol
    )


@each(SMOOTH)
def test_a_mask_changes_no_finite_derivative(case):
    value, pull_back = pb.vjp(case.function, *case.primals)
    weights, tangents = case.like(value), case.like(case.primals)
    kept = np.real(case.like(value, seed=1)) > 0
    given = [np.real(x) > 0 for x in case.like(case.primals, seed=2)]

    def discarding(*primals):
        # A product with an array might be infinite, so the mask has to reach it.
        return pnp.where(kept, case.function(*[x * np.ones(x.shape) for x in primals]), 1)

    def holding(*primals):
        return case.function(*map(pnp.where, given, primals, case.primals))

    assert_close(pb.vjp(discarding, *case.primals)[1](weights), pull_back(weights * kept))
    expected = pb.jvp(case.function, case.primals, tuple(map(np.multiply, tangents, given)))
    assert_close(pb.jvp(holding, case.primals, tangents), expected)


@each(to_compile("gradient", DIFFERENTIABLE))
def test_gradients_match_jax(case):
    cotangent = case.like(case.function(*case.primals))

    def gradient(system, function, *primals):
        return system.vjp(function, *primals)[1](cotangent)

    expected = in_jax(
        peer_jit(partial(gradient, jax, case.of_primals(case.row.peer))), *case.primals
    )
    for run in MODES.values():
        assert_close(run(partial(gradient, pb, case.function))(*case.primals), expected)
    # With one operand at a time, the others' tangents are symbolic zeros.
    for n, x in enumerate(case.primals):

        def alone(x, n=n):
            return case.function(*case.primals[:n], x, *case.primals[n + 1 :])

        assert_close(gradient(pb, alone, x), (expected[n],))


@each(SMOOTH)
def test_second_derivatives_agree_in_every_mix_of_modes(case):
    weights, direction = case.like(case.function(*case.primals)), case.like(case.primals, seed=1)
    every = tuple(range(len(case.primals)))

    def loss(*primals):
        result = case.function(*primals)
        return pnp.sum(pnp.real(weights * (result + result * result)))

    def slope(*primals):
        return pb.jvp(loss, primals, direction)[1]

    gradient = pb.grad(loss, every)
    expected = difference(gradient, case.primals, direction)
    forward_over_reverse = pb.jvp(gradient, case.primals, direction)[1]
    assert_close(forward_over_reverse, expected, tol=1e-5)
    assert_close(pb.grad(slope, every)(*case.primals), forward_over_reverse)
    assert_close(pb.vjp(gradient, *case.primals)[1](direction), forward_over_reverse)
    curvature = pb.jvp(slope, case.primals, direction)[1]
    assert_close(curvature, pairing(forward_over_reverse, direction))
    pb.make_program(pb.grad(slope, every))(*case.primals).check()


@pytest.mark.parametrize(
    ("rule", "use"),
    [
        ("NumPy implementation", lambda f: f),
        ("abstract evaluation", pb.make_program),
        ("JVP", pb.grad),
        ("batching", lambda f: lambda x: pb.vmap(f)(x[None])),
        ("XLA lowering", pb.jit),
        ("transpose", lambda f: lambda x: pb.linear_transpose(f, x)(x)),
    ],
)
def test_a_missing_rule_is_named_with_its_primitive(rule, use):
    bare = Primitive("bare", abstract=missing if rule == "abstract evaluation" else lambda x: x)
    with pytest.raises(NotImplementedError, match=f"bare: .* no {rule} rule"):
        use(bare)(pnp.array(1.0))


@each(to_compile("fused", [c for c in CASES if c.row.primitive.hints.fusible and c.args], 0))
def test_a_fused_loop_gives_the_same_value(case):
    lanes = [np.stack(operands) for operands in zip(case.sample(0), case.sample(1))]
    looped = partial(pb.lax.map, lambda operands: case.row(*operands))
    assert_close(pb.jit(looped)(lanes), MODES["numpy"](looped)(lanes))
