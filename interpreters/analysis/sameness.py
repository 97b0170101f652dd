"""Telling that two arrays are equal without their values, as when `x > 0` is written twice."""

from itertools import islice

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.program import Atom, Var
from pullback.interpreters.batch import Batched
from pullback.interpreters.passes.structure import params_key
from pullback.interpreters.stage import Staged, Stager

# The two are made close together, so only the latest equations are searched.
_RECENT = 1000


def _are_same_atoms(stager: Stager, first: Atom, second: Atom) -> bool:
    recent = islice(reversed(stager.equations), _RECENT)
    makers = {equation.outputs[0]: equation for equation in recent if len(equation.outputs) == 1}
    pairs, seen = [(first, second)], set()
    while pairs:
        x, y = pairs.pop()
        if x is y or (id(x), id(y)) in seen:
            continue
        seen.add((id(x), id(y)))
        if not (isinstance(x, Var) and isinstance(y, Var)):
            if not (isinstance(x, Array) and isinstance(y, Array) and are_same(x, y)):
                return False
            continue
        a, b = makers.get(x), makers.get(y)
        if not (a and b and a.primitive is b.primitive and params_key(a) == params_key(b)):
            return False
        if a.has_effects or len(a.operands) != len(b.operands):
            return False
        pairs += zip(a.operands, b.operands)
    return True


def are_same(x: Array, y: Array) -> bool:
    """Whether they are certainly equal. False may only mean that this cannot be told."""
    if x.type != y.type:
        return False
    if x._identity() == y._identity():
        return True
    if isinstance(x, Concrete) and isinstance(y, Concrete):
        return np.array_equal(x.value, y.value, equal_nan=True)
    if isinstance(x, Batched) and isinstance(y, Batched):
        return x.owner is y.owner and are_same(x.lanes, y.lanes)
    if isinstance(x, Staged) and isinstance(y, Staged) and isinstance(x.owner, Stager):
        return x.owner is y.owner and _are_same_atoms(x.owner, x._variable, y._variable)
    return False
