"""Trading time for memory in reverse mode."""

from functools import partial

from pullback._frontend.boundary import (
    Function,
    call_with,
    check_callable,
    name_of,
    named_like,
    public,
)
from pullback._frontend.static import Names, Numbers, Selection, restoring
from pullback._frontend.trees import argument_arrays, flatten_arrays, with_arrays
from pullback._transforms.entry import transformed
from pullback._transforms.staging import trace_call
from pullback.core import tree
from pullback.core.trace import running_traces
from pullback.interpreters.batch import BatchTrace
from pullback.interpreters.passes.dead_code import remove_dead_code
from pullback.interpreters.passes.rewire import share_captured
from pullback.primitives.control.checkpoint import checkpointed
from pullback.primitives.control.saving import Policy
from pullback.primitives.elementwise.casts import named


@public
def checkpoint(
    fun: Function | None = None,
    *,
    prevent_cse: bool = True,
    policy: Policy | None = None,
    static_argnums: Numbers = (),
    static_argnames: Names = (),
) -> Function:
    """The same function, of which reverse mode keeps only the arguments, and recomputes the rest.

    Args:
        prevent_cse: stop XLA from undoing that. A loop's body does not need it.
        policy: what may be kept after all, such as `checkpoint_policies.dots_saveable`.
        static_argnums, static_argnames: arguments that stay Python values.

    >>> layer = pb.checkpoint(lambda x: pnp.sin(pnp.sin(x)))
    >>> pb.grad(layer)(0.0)
    Array(1.)
    """
    if not (policy is None or callable(policy)):
        raise TypeError(f"checkpoint: policy must be one of checkpoint_policies, not {policy!r}.")
    if fun is None:
        return partial(
            checkpoint,
            prevent_cse=prevent_cse,
            policy=policy,
            static_argnums=static_argnums,
            static_argnames=static_argnames,
        )
    check_callable(fun, "checkpoint")
    complaint = "checkpoint: the static arguments include"
    selection = Selection.of(fun, static_argnums, static_argnames, complaint)

    def recomputed(*args: object, **kwargs: object) -> object:
        static, blanked = selection.take(args, kwargs)
        if all(isinstance(trace, BatchTrace) for trace in running_traces()):
            # Nothing is differentiated, so the function runs as it is, and may look at values.
            # Only under a trace, here one with no lanes, does an Equinox module hold `Array`s.
            arguments = BatchTrace("checkpoint", 0).run(with_arrays, blanked)
            return with_arrays(call_with(restoring(fun, static), arguments))
        leaves, structure = tree.flatten(blanked)
        arrays = [x._kept() for x in argument_arrays(leaves, structure, "checkpoint")]
        name = f"checkpoint of {name_of(fun)}"
        traced = trace_call(restoring(fun, static), structure, arrays, name)
        (program,), consts = share_captured([(remove_dead_code(traced.program), traced.captured)])
        options = {"recomputes": False, "prevent_cse": bool(prevent_cse), "policy": policy}
        return traced.result(checkpointed(program, [*consts, *arrays], **options))

    return named_like(fun, transformed(recomputed))


remat = checkpoint


@public
def checkpoint_name(x: object, name: str) -> object:
    """A tree of arrays as it is, under a name by which a checkpoint's policy can keep it.

    >>> def layer(x):
    ...     return pnp.sin(pb.checkpoint_name(pnp.exp(x), "hidden"))
    >>> policy = pb.checkpoint_policies.save_only_these_names("hidden")
    >>> [kept.origin for kept in pb.saved_residuals(pb.checkpoint(layer, policy=policy), 1.0)]
    ['exp', 'argument 0']
    """
    if not isinstance(name, str):
        raise TypeError(f"checkpoint_name: the name must be a string, not {name!r}.")
    arrays, structure = flatten_arrays(x, "checkpoint_name: x")
    return structure.unflatten(named(y, label=name)._with_weak_type(y.weak_type) for y in arrays)
