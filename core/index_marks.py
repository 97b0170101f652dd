"""What indexing leaves on its equations' sources, so that a report can blame the index."""

from typing import NamedTuple


class Lookup:
    """The application of indices that may be out of range, to axes of these lengths."""

    def __init__(self, lengths: tuple[int, ...]) -> None:
        self.lengths = lengths


class UncheckedIndex(NamedTuple):
    """The application of a traced index with no `mode`, and the `outcome` if it is out of range."""

    length: int
    lowest: int
    outcome: str
