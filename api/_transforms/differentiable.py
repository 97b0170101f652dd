"""What the differentiating transformations share: choosing arguments, `has_aux`, and checks."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from pullback._frontend.arrays import as_array
from pullback._frontend.axes import as_ints
from pullback._frontend.boundary import Function, as_pair
from pullback._frontend.devices import like
from pullback._frontend.stand_ins import kinds_of
from pullback._frontend.trees import Flattened, checked, leaf_arrays, weak_types, with_weak_types
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import AcceleratorArray, Filled, zeros
from pullback.core.errors import ShapeError, UnexpectedTracerError
from pullback.core.primitive import Tangent
from pullback.core.tree import PyTreeDef
from pullback.core.types import is_inexact
from pullback.primitives.elementwise.casts import cast

Argnums: TypeAlias = int | Sequence[int]


class Differentiable(Flattened):
    """A function at a point, as a function of the arrays `primals`.

    It returns the arrays of its result, and then those of its auxiliary result, if it has one.
    """

    def __init__(
        self,
        function: Function,
        args: Sequence[object],
        name: str,
        has_aux: bool = False,
        numbers: Sequence[int] | None = None,
        fixed: Sequence[object] = (),
    ) -> None:
        leaves, arguments = tree.flatten(tuple(args))
        self.numbers = range(len(args)) if numbers is None else numbers
        self.arguments, self.name = arguments, name
        advice = "Pass whatever is not differentiated in another argument."
        self.primals = [checked(x._kept()) for x in leaf_arrays(leaves, self.locate, advice)]
        super().__init__(
            function, arguments, weak_types(self.primals), name, kinds_of(leaves, fixed)
        )
        self.has_aux = has_aux

    @classmethod
    def of_arguments(
        cls,
        function: Function,
        argnums: Argnums,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        name: str,
        has_aux: bool,
    ) -> "Differentiable":
        """The function of the arguments at `argnums`, with the others held fixed."""
        numbers = as_ints(argnums)
        for number in numbers:
            if not -len(args) <= number < len(args):
                raise TypeError(
                    f"{name}: argnums={argnums} needs argument {number}, but the call has "
                    f"{len(args)} positional arguments. Pass it by position, not by keyword."
                )
        if len(numbers) > 1 and len({number % len(args) for number in numbers}) < len(numbers):
            raise ValueError(f"{name}: argnums={argnums} names an argument twice.")

        def partial(*chosen: object) -> object:
            merged = list(args)
            for number, value in zip(numbers, chosen):
                merged[number] = value
            return function(*merged, **kwargs)

        fixed = [x for n, x in enumerate(args) if n not in numbers and n - len(args) not in numbers]
        fixed += kwargs.values()
        return cls(partial, [args[number] for number in numbers], name, has_aux, numbers, fixed)

    def locate(self, position: int) -> str:
        number, _, path = tree.leaf_path(self.arguments, position)[1:].partition("]")
        return f"{self.name}: argument {self.numbers[int(number)]}{path}"

    def __call__(self, *arrays: Array) -> list[Array]:
        result = self.call(arrays)
        if not self.has_aux:
            return self.record(result)
        result = as_pair(result, f"{self.name}: with has_aux=True the function", "(result, aux)")
        self.aux_leaves, self.aux_structure = tree.flatten(result[1])
        return self.record(result[0]) + [
            checked(as_array(x, "aux")) for x in self.aux_leaves if isinstance(x, Array)
        ]

    def main(self, outputs: Sequence[Tangent]) -> list[Tangent]:
        return list(outputs[: len(self.weak)])

    def aux(self, outputs: Sequence[Array]) -> tuple[object, ...]:
        """The auxiliary result alone in a tuple, or an empty tuple if there is none."""
        if not self.has_aux:
            return ()
        arrays = iter(outputs[len(self.weak) :])
        leaves = [
            next(arrays)._with_weak_type(x.weak_type) if isinstance(x, Array) else x
            for x in self.aux_leaves
        ]
        return (self.aux_structure.unflatten(leaves),)

    def like_arguments(self, cotangents: Sequence[Tangent]) -> tuple[object, ...]:
        """The arguments' cotangents, in their trees."""
        gradients = instantiated(cotangents, self.primals)
        if AcceleratorArray in map(type, self.primals):
            gradients = [g if g is None else like(g, x) for g, x in zip(gradients, self.primals)]
        arrays = with_weak_types(gradients, self.weak_arguments)
        result = self.arguments.unflatten(arrays)
        assert isinstance(result, tuple)
        return result

    def require_inputs(
        self, holomorphic: bool, allow_int: bool, allow_complex: bool = True
    ) -> None:
        for position, x in enumerate(self.primals):
            letter = x.type.dtype.kind
            if holomorphic and letter != "c":
                advice = "holomorphic=True needs complex inputs. Convert it, as in x + 0j"
            elif letter == "c" and not (holomorphic or allow_complex):
                advice = "this needs real inputs. Pass holomorphic=True, or use jacrev or jvp"
            elif letter in "bui" and not allow_int:
                advice = (
                    "integers have no derivative. Write 2.0 for 2 or use .astype(float); "
                    "or leave it out of argnums, or pass allow_int=True to grad or jacrev"
                )
            else:
                continue
            raise TypeError(f"{self.locate(position)} is {x.type}, but {advice}.")

    def require_outputs(
        self, outputs: Sequence[Array], holomorphic: bool, allow_complex: bool = False
    ) -> None:
        for y in outputs[: len(self.weak)]:
            letter = y.type.dtype.kind
            if holomorphic and letter != "c":
                advice = "holomorphic=True needs a complex result. Leave that option out"
            elif letter == "c" and not (holomorphic or allow_complex):
                advice = "it must be real. Take its real part or abs, or pass holomorphic=True"
            elif letter in "bui":
                advice = "integers have no derivative. Return a float"
            else:
                continue
            raise TypeError(f"{self.name}: the result is {y.type}, but {advice}.")


def instantiated(tangents: Sequence[Tangent], primals: Sequence[Array]) -> list[Tangent]:
    """Tangents as users see them: zeros are arrays, and only an integer's tangent is None."""
    return [
        zeros(x.type) if t is None and is_inexact(x.dtype) else t for t, x in zip(tangents, primals)
    ]


def matching_tangents(
    given: object, structure: PyTreeDef, primals: Sequence[Array], what: str
) -> list[Tangent]:
    """A user's tangents or cotangents, checked against the values that they belong to."""
    leaves = tree.match(
        structure, given, f"{what} must have the structure of the values they belong to"
    )
    return _matching(leaves, structure, primals, what)


def rule_tangents(
    given: object, structure: PyTreeDef, likes: Sequence[Array], what: str
) -> list[Tangent]:
    """A rule's tangents or cotangents. None, at any level of the tree, is zero."""
    entries, found = tree.flatten(given, lambda entry: entry is None)
    try:
        subtrees = found.flatten_up_to(structure.unflatten(likes))
    except ValueError:
        subtrees = []
    sizes = [len(tree.flatten(subtree)[0]) for subtree in subtrees]
    if len(subtrees) != len(entries) or any(
        entry is not None and not isinstance(subtree, Array)
        for entry, subtree in zip(entries, subtrees)
    ):
        raise tree.mismatch(structure, tree.flatten(given)[1], f"{what} has the wrong structure")
    leaves = [entry for entry, size in zip(entries, sizes) for _ in range(size)]
    given_or_zero = [
        None if not is_inexact(x.dtype) else zeros(x.type) if leaf is None else leaf
        for leaf, x in zip(leaves, likes)
    ]
    tangents = _matching(given_or_zero, structure, likes, what)
    return [None if isinstance(t, Filled) and not t.scalar else t for t in tangents]


def _matching(
    leaves: Sequence[object], structure: PyTreeDef, primals: Sequence[Array], what: str
) -> list[Tangent]:
    tangents: list[Tangent] = []
    for position, (leaf, x) in enumerate(zip(leaves, primals)):
        try:
            tangents.append(_matching_tangent(leaf, x))
        except UnexpectedTracerError:
            raise
        except TypeError as error:
            raise type(error)(f"{what}{tree.leaf_path(structure, position)}{error}") from None
    return tangents


def _matching_tangent(leaf: object, x: Array) -> Tangent:
    if not is_inexact(x.dtype):
        if leaf is not None and is_inexact(as_array(leaf, "").dtype):
            raise TypeError(f" belongs to {x.type}, which has no derivative. Pass None for it.")
        return None
    t = checked(as_array(leaf, "")._kept())
    if t.weak_type and (t.dtype.kind != "c" or x.dtype.kind == "c"):
        t = cast(t, x.dtype)
    if t.type != x.type:
        raise ShapeError(
            f" is {t.type}, but belongs to a value that is {x.type}. "
            "Give it that shape and dtype, as pnp.ones_like does."
        )
    return t
