"""Trading time for memory in reverse mode."""

from functools import partial

from pullback._frontend.arrays import as_array, is_array_like
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import (
    Function,
    call_with,
    check_callable,
    name_of,
    named_like,
    public,
)
from pullback._frontend.static import Names, Numbers, Selection, restoring
from pullback._frontend.trees import argument_arrays
from pullback._transforms.entry import transformed
from pullback._transforms.staging import trace_call
from pullback.core import tree
from pullback.core.trace import running_traces
from pullback.interpreters.batch import BatchTrace
from pullback.interpreters.passes.dead_code import remove_dead_code
from pullback.interpreters.passes.rewire import share_captured
from pullback.primitives.control.checkpoint import checkpointed


def _with_arrays(value: object) -> object:
    """A tree whose numbers and ndarrays are `Array`s, as they are when it is staged."""
    leaves, structure = tree.flatten(value)
    return structure.unflatten(
        as_array(x, "checkpoint")._kept() if is_array_like(x) else x for x in leaves
    )


@public
def checkpoint(
    fun: Function | None = None,
    *,
    prevent_cse: bool = True,
    policy: None = None,
    static_argnums: Numbers = (),
    static_argnames: Names = (),
) -> Function:
    """The same function, of which reverse mode keeps only the arguments, and recomputes the rest.

    Args:
        prevent_cse: stop XLA from undoing that. A loop's body does not need it.
        static_argnums, static_argnames: arguments that stay Python values.

    >>> layer = pb.checkpoint(lambda x: pnp.sin(pnp.sin(x)))
    >>> pb.grad(layer)(0.0)
    Array(1.)
    """
    refuse("checkpoint", policy=policy)
    if fun is None:
        return partial(
            checkpoint,
            prevent_cse=prevent_cse,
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
            arguments = BatchTrace("checkpoint", 0).run(_with_arrays, blanked)
            return _with_arrays(call_with(restoring(fun, static), arguments))
        leaves, structure = tree.flatten(blanked)
        arrays = [x._kept() for x in argument_arrays(leaves, structure, "checkpoint")]
        name = f"checkpoint of {name_of(fun)}"
        traced = trace_call(restoring(fun, static), structure, arrays, name)
        (program,), consts = share_captured([(remove_dead_code(traced.program), traced.captured)])
        options = {"recomputes": False, "prevent_cse": bool(prevent_cse)}
        return traced.result(checkpointed(program, [*consts, *arrays], **options))

    return named_like(fun, transformed(recomputed))


remat = checkpoint
