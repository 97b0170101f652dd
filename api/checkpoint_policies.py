"""Policies for `checkpoint`, which say what reverse mode may keep instead of computing it again.

A policy is a function `(primitive, *operand_types, **params) -> bool`.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pullback._frontend.missing import explaining
from pullback.core.primitive import Primitive
from pullback.primitives.control.saving import Policy
from pullback.primitives.elementwise.casts import named
from pullback.primitives.linalg.convolution import convolution
from pullback.primitives.linalg.dot import dot

__all__ = [
    "checkpoint_dots", "checkpoint_dots_with_no_batch_dims", "dots_saveable",
    "dots_with_no_batch_dims_saveable", "everything_saveable", "nothing_saveable",
    "save_any_names_but_these", "save_anything_except_these_names", "save_from_both_policies",
    "save_only_these_names",
]  # fmt: skip


def everything_saveable(primitive: Primitive, *types: object, **params: object) -> bool:
    """Keep anything, as without `checkpoint`."""
    return True


def nothing_saveable(primitive: Primitive, *types: object, **params: object) -> bool:
    """Keep only the arguments, as `checkpoint` does by default."""
    return False


def dots_saveable(primitive: Primitive, *types: object, **params: object) -> bool:
    """Keep matrix products and convolutions."""
    return primitive is dot or primitive is convolution


def dots_with_no_batch_dims_saveable(
    primitive: Primitive, *types: object, **params: object
) -> bool:
    """Keep the products in which no axis runs through both operands and the result.

    In a transformer, those are the products with weights, and not attention's.
    """
    if primitive is not dot:
        return False
    x, y, result = map(set, str(params["subscripts"]).replace("->", ",").split(","))
    return not x & y & result


checkpoint_dots = dots_saveable
checkpoint_dots_with_no_batch_dims = dots_with_no_batch_dims_saveable


# These compare by value, so that programs with equal policies share one compilation.
@dataclass(frozen=True)
class _ByName:
    names: frozenset[str]
    listed: bool
    unnamed: bool

    def __call__(self, primitive: Primitive, *types: object, **params: object) -> bool:
        if primitive is not named:
            return self.unnamed
        return (params["label"] in self.names) == self.listed


@dataclass(frozen=True)
class _Either:
    first: Policy
    second: Policy

    def __call__(self, primitive: Primitive, *types: object, **params: object) -> bool:
        return any(policy(primitive, *types, **params) for policy in (self.first, self.second))


def _names(names: tuple[str, ...]) -> frozenset[str]:
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"A checkpoint policy takes names as separate strings, not {names!r}.")
    return frozenset(names)


def save_only_these_names(*names: str) -> Policy:
    """The policy that keeps only what `checkpoint_name` gave one of these names."""
    return _ByName(_names(names), listed=True, unnamed=False)


def save_any_names_but_these(*names: str) -> Policy:
    """The policy that keeps only what has a name, other than these."""
    return _ByName(_names(names), listed=False, unnamed=False)


def save_anything_except_these_names(*names: str) -> Policy:
    """The policy that keeps anything, named or not, but for what has one of these names."""
    return _ByName(_names(names), listed=False, unnamed=True)


def save_from_both_policies(policy_1: Policy, policy_2: Policy) -> Policy:
    """The policy that keeps what either of these does."""
    return _Either(policy_1, policy_2)


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
