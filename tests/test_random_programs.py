"""Random programs under random stacks of transformations, against JAX."""

import jax
from hypothesis import given, settings
from hypothesis import strategies as st

import pullback as pb
from tests.random_programs import CONSTANT, programs
from tests.support import MODES, ROUNDS, assert_close, draw, generator, in_jax, peer_jit

A, B = draw(generator("operands"), (2, 3, 3))

# Each turns a function of two 3 x 3 arrays into another.
TRANSFORMATIONS = {
    "grad": lambda s, f: lambda a, b: sum(s.grad(lambda *xs: f(*xs).sum(), (0, 1))(a, b)),
    "jvp": lambda s, f: lambda a, b: s.jvp(f, (a, b), (b, CONSTANT))[1],
    "vjp": lambda s, f: lambda a, b: s.vjp(f, a, b)[1](a)[1],
    "linearize": lambda s, f: lambda a, b: s.linearize(lambda a: f(a, b), a)[1](b),
    "jacfwd": lambda s, f: lambda a, b: s.jacfwd(f)(a, b)[1, :, :, 2],
    "jacrev": lambda s, f: lambda a, b: s.jacrev(f, 1)(a, b).sum((0, 3)),
    "vmap": lambda s, f: lambda a, b: s.vmap(f, (None, 2), 1)(a, s.numpy.stack([a, b], 2)).sum(1),
    "jit": lambda s, f: s.jit(f),
}


def stacked(system, program, names):
    function = program.on(system)
    for name in names:
        function = TRANSFORMATIONS[name](system, function)
    return function


@settings(max_examples=25 * ROUNDS or 12)
@given(programs(), st.lists(st.sampled_from(list(TRANSFORMATIONS)), min_size=1, max_size=3))
def test_any_stack_of_transformations_agrees_with_jax(program, names):
    expected = in_jax(peer_jit(stacked(jax, program, names)), A, B)
    ours = stacked(pb, program, names)
    pb.make_program(ours)(A, B).check()
    for run in MODES.values():
        assert_close(run(ours)(A, B), expected, tol=1e-9)


@settings(max_examples=100)
@given(programs(depth=0, length=12))
def test_kernels_agree_with_the_rules_that_they_come_from(program):
    gradient = stacked(pb, program, ["grad"])
    assert_close(MODES["kernels"](gradient)(A, B), MODES["general"](gradient)(A, B))


@settings(max_examples=8 * ROUNDS or 5)
@given(programs(depth=2, length=3), st.sampled_from(["jvp", "vmap", "linearize", "grad"]))
def test_gradients_of_nested_control_flow_agree_with_jax(program, name):
    for names in (["grad", name], [name, "grad"]):
        expected = in_jax(peer_jit(stacked(jax, program, names)), A, B)
        assert_close(stacked(pb, program, names)(A, B), expected, tol=1e-9)
