"""A jitted function's whole call, for one signature, as straight-line Python.

After XLA has run, the processor's caches are cold, and each Python function costs several times
its usual price. So checking the arguments, calling and wrapping the results are one function.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from pullback._frontend.arrays import as_array
from pullback._frontend.stand_ins import Dependence, kinds_of, refuse_matrix
from pullback._transforms.staging import Traced
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.buffers import private_copy
from pullback.core.concrete import AcceleratorArray, Borrowed, Concrete, DeviceArray, HostArray
from pullback.core.keys import KeyArray
from pullback.core.lazy import jax
from pullback.core.quiet import quietly
from pullback.core.trace import concrete
from pullback.core.tree import Spec
from pullback.core.types import ArrayType, Value
from pullback.interpreters.backends.code import Code
from pullback.interpreters.backends.numpy_code import compile_numpy, shared_inputs
from pullback.interpreters.backends.xla import Executable, argument, wrapper_for

# From `(args, kwargs)` to the result, or to MISS if the arguments may have another signature.
Shortcut: TypeAlias = Callable[[object], object]
MISS = object()


class _Node(NamedTuple):
    cls: type
    data: object
    children: Sequence[_Node | None]


def _buffer(leaf: object, type: ArrayType, weak: bool, donated: bool) -> jax.Array | Value | None:
    """What to hand to XLA for a leaf, or None if it does not have this type."""
    if leaf.__class__ is np.ndarray and not weak and (leaf.shape, leaf.dtype) == type:
        return argument(Borrowed(leaf), donated) if donated else private_copy(leaf)
    if donated and leaf.__class__ is HostArray:
        # It is deleted, which must wait until all the arguments have been checked.
        return None
    if not isinstance(leaf, Concrete | np.ndarray | np.generic | int | float | complex | jax.Array):
        return None
    refuse_matrix(leaf)
    x = as_array(leaf, "jit")
    fits = isinstance(x, Concrete) and x.type == type and x.weak_type is weak
    return argument(cast(Concrete, x), donated) if fits else None


def _take_apart(spec: Spec, code: Code) -> list[str] | None:
    """Write checks for tuples, lists, None, random keys and plain dicts, and name the leaves."""
    lines, leaves = [], []
    pending = [("tree", cast(_Node | None, spec.walk([None] * spec.num_leaves, _Node)))]
    while pending:
        name, node = pending.pop()
        if node is None:
            leaves.append(name)
            continue
        if node.cls is type(None):
            lines.append(f"if {name} is not None: return MISS")
            continue
        if node.cls is KeyArray:
            lines.append(f"if type({name}) is not {code.constant(KeyArray)}: return MISS")
            lines.append(f"{name} = {name}._words")
            leaves.append(name)
            continue
        children = [f"n{len(lines)}_{number}" for number in range(len(node.children))]
        wrong = f"type({name}) is not {code.constant(node.cls)} or len({name}) != {len(children)}"
        lines.append(f"if {wrong}: return MISS")
        if (issubclass(node.cls, tuple) and node.data is node.cls) or node.cls in (tuple, list):
            lines.append(f"[{', '.join(children)}] = {name}")
        elif node.cls is dict and isinstance(node.data, list) and {*map(type, node.data)} <= {str}:
            # A missing key gives `...`, which is neither a leaf nor a container.
            lines += [f"{n} = {name}.get({key!r}, ...)" for n, key in zip(children, node.data)]
        else:
            return None
        pending += reversed(list(zip(children, node.children)))
    code.lines += lines
    return leaves


def _flatten(spec: Spec, code: Code) -> list[str]:
    """The same for any tree."""

    def flatten(arguments: object) -> list[object] | None:
        leaves, found = tree.flatten_to_spec(arguments)
        return leaves if found == spec and tree.exact_data(found) == data else None

    data = tree.exact_data(spec)
    leaves = [f"n{number}" for number in range(spec.num_leaves)]
    code.lines.append(f"if (leaves := {code.constant(flatten)}(tree)) is None: return MISS")
    code.lines.append(f"[{', '.join(leaves)}] = leaves")
    return leaves


def _checked_leaves(spec: Spec, dependence: Dependence, code: Code) -> list[str]:
    leaves = _take_apart(spec, code)
    if leaves is None:
        leaves = _flatten(spec, code)
    if dependence.has_updates or dependence.has_differences:
        kinds = f"{code.constant(kinds_of)}([{', '.join(leaves)}])"
        code.lines.append(f"if not {code.constant(dependence.allows)}({kinds}): return MISS")
    return leaves


def _returning(traced: Traced, code: Code, fields: Mapping[str, str]) -> Shortcut:
    """Wrap each result `y_n` in a `cls`. In its `fields`, `{}` stands for that name."""
    names = []
    for number, (output, weak) in enumerate(zip(traced.program.output_types, traced.weak)):
        own = {name: value.format(f"y_{number}") for name, value in fields.items()}
        own |= {"type": code.constant(output), "weak_type": str(weak), "_stand_in": "None"}
        names.append(f"result_{number}")
        code.construct(names[-1], "cls", **own)
    whole = f"{code.constant(traced.structure.unflatten)}([{', '.join(names)}])"
    code.lines.append(f"return {names[0] if traced.structure == tree.LEAF else whole}")
    return code.define(["tree"])


def _results(traced: Traced) -> str:
    return f"[{', '.join(f'y_{number}' for number in range(len(traced.weak)))}]"


def _value(leaf: object, type: ArrayType, weak: bool, is_shared: bool) -> Value | None:
    """What to hand to NumPy code for a leaf, or None if it does not have this type."""
    if not isinstance(leaf, Concrete | np.ndarray | np.generic | int | float | complex):
        return None
    refuse_matrix(leaf)
    x = as_array(leaf, "jit")
    if x.type != type or x.weak_type is not weak:
        return None
    return concrete(x._kept() if is_shared else x).value


def make_numpy_shortcut(
    spec: Spec, examples: Sequence[Array], traced: Traced, dependence: Dependence
) -> Shortcut:
    code = Code(MISS=MISS, cls=HostArray, value=_value, quietly=quietly)
    leaves = _checked_leaves(spec, dependence, code)
    for name, x, is_shared in zip(leaves, examples, shared_inputs(traced.program)):
        type = code.constant(x.type)
        code.lines += [
            f"if type({name}) is cls and {name}.type == {type} and not {name}._stand_in "
            f"and {name}.weak_type is {x.weak_type}: {name} = {name}.value",
            f"elif ({name} := value({name}, {type}, {x.weak_type}, {is_shared})) is None: "
            "return MISS",
        ]
    function = code.constant(compile_numpy(traced.program))
    code.lines.append(f"{_results(traced)} = quietly({', '.join([function, *leaves])})")
    return _returning(traced, code, {"value": "{}", "buffer": "None"})


def make_shortcut(
    spec: Spec,
    examples: Sequence[Array],
    traced: Traced,
    executable: Executable,
    dependence: Dependence,
) -> Shortcut:
    code = Code(MISS=MISS, DeviceArray=DeviceArray, buffer=_buffer)
    code.names.update(
        run=executable.run, wrapper_for=wrapper_for, AcceleratorArray=AcceleratorArray
    )
    leaves = _checked_leaves(spec, dependence, code)
    for position, (name, x) in enumerate(zip(leaves, examples)):
        type, donated = code.constant(x.type), position in executable.donated
        cls = "AcceleratorArray" if isinstance(x, AcceleratorArray) else "DeviceArray"
        code.lines += [
            f"if type({name}) is {cls} and {name}.type == {type} "
            f"and {name}.weak_type is {x.weak_type}: {name} = {name}.buffer",
            f"elif ({name} := buffer({name}, {type}, {x.weak_type}, {donated})) is None: "
            "return MISS",
        ]
    code.lines.append(f"{_results(traced)} = run({', '.join(leaves)})")
    on_host = executable.cpu_only or not traced.weak
    code.lines.append(f"cls = {'DeviceArray' if on_host else 'wrapper_for(y_0)'}")
    return _returning(traced, code, {"buffer": "{}", "_host": "None"})
