"""Writing a function for one device's blocks, and running it on every device of a mesh."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial

from pullback._frontend.boundary import Function, check_callable, name_of, public
from pullback._frontend.trees import checked as usable
from pullback._frontend.trees import leaf_arrays
from pullback._transforms.entry import transformed
from pullback._transforms.staging import trace
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.errors import ShapeError
from pullback.core.flags import merge, omit, pick
from pullback.core.lazy import jax
from pullback.core.named_axes import Axis, NamedAxes
from pullback.core.options import options
from pullback.core.trace import across, active
from pullback.core.types import ArrayType
from pullback.interpreters.passes.dead_code import remove_dead_code
from pullback.interpreters.passes.rewire import share_captured
from pullback.primitives.compilation.sharding import require_automatic
from pullback.primitives.parallel import shard_map as mapping
from pullback.primitives.parallel.blocks import Split, lanes_of, mesh_axes


def _axes(mesh: jax.sharding.Mesh, names: Iterable[Hashable], check: bool) -> NamedAxes:
    require_automatic(mesh, "shard_map")
    chosen = set(names) or set(mesh.axis_names)
    if unknown := chosen - set(mesh.axis_names):
        raise ValueError(f"shard_map: the mesh has the axes {mesh.axis_names}, and not {unknown}.")
    if taken := chosen & {axis.name for axis in active.axes if axis.on_mesh}:
        raise ValueError(
            f"shard_map: an enclosing shard_map has {taken} already. Give each its own axis_names."
        )
    return tuple(
        Axis(name, size, True, check) for name, size in mesh.shape.items() if name in chosen
    )


def _split(axes: NamedAxes, spec: object, type: ArrayType, is_key: bool, what: str) -> Split:
    if not isinstance(spec, jax.sharding.PartitionSpec):
        raise TypeError(f"shard_map: {what} needs a PartitionSpec, but is given {spec!r}.")
    if len(spec) > type.ndim - is_key:
        raise ShapeError(f"shard_map: {spec} has more axes than {what}, which is {type}.")
    by_name = {axis.name: axis for axis in axes}
    groups = [() if x is None else x if isinstance(x, tuple) else (x,) for x in spec]
    names = [name for group in groups for name in group]
    if len(by_name.keys() & set(names)) < len(names):
        raise ValueError(
            f"shard_map: {spec}, for {what}, may name each of {list(by_name)} once, and no other."
        )
    split = [tuple(by_name[name] for name in group) for group in groups]
    return (*split, *[()] * (type.ndim - len(split)))


def _block(x: Array, split: Split, what: str) -> Array:
    """An array of the type that each device gets."""
    for position, (length, axes) in enumerate(zip(x.shape, split)):
        if length % lanes_of(axes):
            raise ShapeError(
                f"shard_map: {what} is {x.type}, whose axis {position} does not divide among the "
                f"{lanes_of(axes)} devices of {list(axes)}. Pad it, or split another axis."
            )
    shape = tuple(length // lanes_of(axes) for length, axes in zip(x.shape, split))
    return Filled(x.type.with_shape(shape), 0, x.weak_type)


def _require_safe(found: mapping.Checked, outputs: Sequence[Split], names: Sequence[str]) -> None:
    for varying, split, what in zip(found.varying, outputs, names):
        if odd := [axis.name for axis in varying if axis.checked and axis not in mesh_axes(split)]:
            raise ValueError(
                f"shard_map: out_specs says that {what} is replicated along {odd}, but it may "
                "differ between those devices. Name the axis in out_specs, or combine the values "
                "with psum, pmean or all_gather(..., to='invarying')."
            )
    if found.deadlocks:
        raise ValueError(
            f"shard_map: a loop or a branch communicates along {list(found.deadlocks)}, but its "
            "condition may differ between those devices, so some would wait for ever. Move the "
            "collective out, or make them agree with pmax or psum."
        )


def _run(
    f: Function,
    args: tuple[object, ...],
    specs: tuple[object, object],
    mesh: jax.sharding.Mesh,
    axes: NamedAxes,
) -> object:
    leaves, structure = tree.flatten(args)
    in_specs = tuple(specs[0]) if isinstance(specs[0], list) else specs[0]
    given = tree.expand_prefix(in_specs, args, "shard_map: the arguments must match in_specs")
    mapped = [spec is not None for spec in given]
    names = pick((f"args{tree.leaf_path(structure, n)}" for n in range(len(leaves))), mapped)
    advice = "Put None in in_specs for it."
    arrays = leaf_arrays(pick(leaves, mapped), lambda n: f"shard_map: {names[n]}", advice)
    arrays = [usable(x._kept()) for x in arrays]
    details = zip(pick(given, mapped), arrays, pick(tree.key_words(structure), mapped), names)
    inputs = [_split(axes, spec, x.type, is_key, what) for spec, x, is_key, what in details]

    def on_blocks(*blocks: Array) -> object:
        arguments = structure.unflatten(merge(mapped, blocks, omit(leaves, mapped)))
        assert isinstance(arguments, tuple)
        return f(*arguments)

    blocks, name = list(map(_block, arrays, inputs, names)), f"shard_map of {name_of(f)}"
    traced = across(axes, trace, on_blocks, tree.flatten(tuple(blocks))[1], blocks, name)
    (program,), consts = share_captured([(remove_dead_code(traced.program), traced.captured)])
    inputs = [((),) * x.ndim for x in consts] + inputs

    types, complaint = program.output_types, "shard_map: the result must match out_specs"
    given = tree.expand_prefix(specs[1], traced.result([Filled(t, 0) for t in types]), complaint)
    names = [f"the result{tree.leaf_path(traced.structure, n)}" for n in range(len(types))]
    is_keys = tree.key_words(traced.structure)
    outputs = list(map(partial(_split, axes), given, types, is_keys, names))
    found = mapping.checked(program, axes, inputs)
    _require_safe(found, outputs, names)
    layout = mapping.Layout(mesh, axes, tuple(inputs), tuple(outputs))
    params = {"program": found.program, "layout": layout}
    return traced.result(mapping.shard_map.bind([*consts, *arrays], params))


@public
def shard_map(
    f: Function | None = None,
    /,
    *,
    in_specs: object,
    out_specs: object,
    mesh: jax.sharding.Mesh | None = None,
    axis_names: Iterable[Hashable] = frozenset(),
    check_vma: bool = True,
) -> Function:
    """The function that runs `f` on every device of a mesh, each on its own block of the arguments.

    Inside, `lax.psum` and the other collectives communicate along the mesh's axes. `f` is staged,
    as by `jit`. Under `jit(backend="numpy")`, each axis is a `vmap` instead.

    Args:
        in_specs, out_specs: a `PartitionSpec` for all the arguments or results, or a tree of them.
            An array is replicated along the axes that its spec leaves out. None passes an
            argument as it is.
        mesh: by default, that of `set_mesh`.
        axis_names: the axes to map over, by default all. XLA partitions along the others.
        check_vma: raise unless each result is sure to be replicated where `out_specs` says so.
            A gradient taken inside `f` of a replicated value is then summed over the devices.

    >>> mesh = pb.make_mesh((1,), ("data",))
    >>> @pb.shard_map(mesh=mesh, in_specs=pb.P("data"), out_specs=pb.P())
    ... def mean(block):
    ...     return pb.lax.pmean(block.mean(), "data")
    >>> pb.grad(mean)(pnp.ones(4))
    Array([0.25, 0.25, 0.25, 0.25])
    """
    names = tuple(axis_names)
    if f is None:
        return partial(
            shard_map,
            in_specs=in_specs,
            out_specs=out_specs,
            mesh=mesh,
            axis_names=names,
            check_vma=check_vma,
        )
    check_callable(f, "shard_map")

    def sharded(*args: object) -> object:
        chosen = options.mesh if mesh is None else mesh
        if not isinstance(chosen, jax.sharding.Mesh):
            raise ValueError(
                f"shard_map: needs a Mesh, but has {chosen!r}. Pass mesh=, or call set_mesh."
            )
        return _run(f, args, (in_specs, out_specs), chosen, _axes(chosen, names, bool(check_vma)))

    return transformed(sharded, like=f)
