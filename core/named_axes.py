"""The named axes that collectives such as `psum` work across."""

from collections.abc import Hashable
from typing import NamedTuple, TypeAlias


class Axis(NamedTuple):
    """The lanes of a `vmap`, or the devices along one axis of a mesh.

    On a `checked` one, every value is known to be either replicated or varying.
    """

    name: Hashable
    size: int
    on_mesh: bool = False
    checked: bool = False

    def __repr__(self) -> str:
        return str(self.name)


NamedAxes: TypeAlias = tuple[Axis, ...]
