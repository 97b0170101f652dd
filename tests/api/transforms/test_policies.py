"""A checkpoint's policy changes what is kept, and never a derivative."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import checkpoint_policies as policies
from tests.support import assert_close, draw, generator

W, X = draw(generator("w"), (3, 3)), draw(generator("x"), (2, 3))


def layer(w, x):
    hidden = pb.checkpoint_name(pnp.exp(x @ w), "hidden")
    scores = pb.checkpoint_name(pnp.sin(pnp.einsum("bi,bi->b", hidden, x)), "scores")
    return pnp.sin(hidden * scores[:, None]) / 2


def branching(w, x):
    def step(_, x):
        return pb.lax.cond(x[0, 0] < 9, layer, lambda w, x: pnp.sin(x @ w), w, x)

    return pb.lax.fori_loop(0, 5, step, x)


def kept(function):
    residuals = pb.saved_residuals(function, W, X)
    return sorted((r.origin, r.shape) for r in residuals if not r.origin.startswith("argument"))


KEPT = {
    None: [],
    policies.nothing_saveable: [],
    policies.everything_saveable: None,
    policies.dots_saveable: [(2,), (2, 3)],
    policies.dots_with_no_batch_dims_saveable: [(2, 3)],
    policies.save_only_these_names("scores"): [(2,)],
    policies.save_any_names_but_these("scores"): [(2, 3)],
    policies.save_from_both_policies(*map(policies.save_only_these_names, ["hidden", "scores"])): [
        (2,),
        (2, 3),
    ],
}


@pytest.mark.parametrize("policy", KEPT)
def test_a_policy_keeps_what_it_names(policy):
    shapes = sorted(shape for _, shape in kept(pb.checkpoint(layer, policy=policy)))
    assert shapes == (sorted(s for _, s in kept(layer)) if KEPT[policy] is None else KEPT[policy])


def test_a_policy_reaches_into_loops_and_branches():
    policy = policies.save_only_these_names("scores")
    assert [shape for _, shape in kept(pb.checkpoint(branching, policy=policy))] == [(5, 2)]


def test_what_is_kept_is_not_computed_again():
    def products(policy):
        gradient = pb.grad(lambda w: pb.checkpoint(layer, policy=policy)(w, X).sum())
        return str(pb.make_program(gradient)(W)).count("= dot(")

    assert products(None) - products(policies.dots_saveable) == 2


@pytest.mark.parametrize("policy", list(KEPT)[2:6])
@pytest.mark.parametrize("function", [layer, branching, pb.checkpoint(layer)])
def test_derivatives_are_unchanged(function, policy):
    def second(f):
        slope = pb.grad(lambda w, x: f(w, x).sum())
        return pb.value_and_grad(lambda w: np.sum(pb.vmap(slope, (None, 0))(w, X[None]) ** 2))(W)

    assert_close(second(pb.checkpoint(function, policy=policy)), second(function))


def test_xla_gives_the_same_gradient():
    def gradient(f):
        return pb.grad(lambda w: f(w, X).sum())

    found = pb.jit(gradient(pb.checkpoint(branching, policy=policies.dots_saveable)))(W)
    assert_close(found, gradient(branching)(W))


def test_weights_that_a_policy_drops_are_gathered_again():
    def sharded(w, x):
        return pnp.tanh(x @ pb.lax.all_gather(w, "i", axis=1, tiled=True))

    def gathers(policy):
        def slope(w):
            return pb.grad(lambda x: pb.checkpoint(sharded, policy=policy)(w, x).sum())(X)

        mapped = pb.shard_map(
            slope, mesh=pb.make_mesh((1,), ("i",)), in_specs=pb.P(), out_specs=pb.P("i")
        )
        return str(pb.make_program(mapped)(W)).count("= all_gather(")

    assert gathers(policies.everything_saveable) == 1
    assert gathers(lambda op, *_, **__: str(op) != "all_gather") == 2
