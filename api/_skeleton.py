"""Trees whose arrays are traced, and whose other leaves are static."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pullback._static import static_key
from pullback.core import tree
from pullback.core.flags import Flags, merge, omit, pick
from pullback.core.tree import PyTreeDef, Spec


class Skeleton(NamedTuple):
    """A tree without its arrays. Python's integers, and what is not a number, stay in it."""

    spec: Spec
    is_array: Flags
    others: tuple[object, ...]

    @classmethod
    def of(cls, value: object) -> tuple["Skeleton", list[object]]:
        leaves, spec = tree.flatten_to_spec(value)
        flags = tuple(
            isinstance(x, float | complex) or (hasattr(x, "__array__") and not isinstance(x, type))
            for x in leaves
        )
        return cls(spec, flags, tuple(omit(leaves, flags))), pick(leaves, flags)

    def holding(self, arrays: Iterable[object]) -> object:
        return PyTreeDef(self.spec).unflatten(merge(self.is_array, arrays, self.others))

    def key(self, name: str, identify: Callable[[object], object] = lambda leaf: leaf) -> object:
        others = static_key({"among the leaves": tuple(map(identify, self.others))}, name)
        return self.spec, tree.exact_data(self.spec), self.is_array, others
