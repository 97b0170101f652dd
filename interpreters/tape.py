"""Un-jitted reverse mode on plain NumPy values. A tracer holds a value and its tangent's variable.

The tape mixes two kinds of entry. A primitive leaves equations, as under any JVP over partial
evaluation. A kernel leaves `(step, output, *saved)`, and its step transposes it without
interpreting anything.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import AcceleratorArray, HostArray
from pullback.core.cotangent import Cotangent, LinearVar, Masked, Masking
from pullback.core.primitive import Primitive, Tangent
from pullback.core.program import Equation, Var
from pullback.core.trace import Params, escaped
from pullback.core.types import Value, accumulation_dtype
from pullback.interpreters.evaluate import concrete
from pullback.interpreters.jvp import Differentiated, JvpTrace
from pullback.interpreters.masks import apply_mask, pass_to_rule
from pullback.interpreters.partial_eval import Recorder, Unknown
from pullback.interpreters.transpose import transpose_equation


class Taped(Differentiated):
    __slots__ = ("_signature", "_variable", "value")
    _signature: object
    owner: Tape

    def __init__(self, trace: Tape, value: Value, var: LinearVar, weak_type: bool = False) -> None:
        self.owner = trace
        self.value = value
        self._variable = var
        self.type = var.type
        self.weak_type = weak_type
        self._signature = var.type, weak_type, var.fragile

    def _with_weak_type(self, weak_type: bool) -> Array:
        if self.weak_type is weak_type:
            return self
        return Taped(self.owner, self.value, self._variable, weak_type)

    def _peek(self, use: str) -> Value:
        if not self.owner.alive:
            raise escaped(self)
        return self.value


class Pending:
    """A cotangent of plain values that has a mask, or is a buffer that may be updated in place."""

    __slots__ = ("clean", "mask", "owned", "value")
    # Makes `ndarray + pending` call `__radd__`.
    __array_ufunc__ = None

    def __init__(self, value: Value, mask: Value | None, clean: bool, owned: bool = False) -> None:
        self.value = value
        self.mask = mask
        self.clean = clean
        self.owned = owned

    def applied(self) -> Value:
        if self.clean or self.mask is None:
            return self.value
        return np.where(self.mask, self.value, self.value.dtype.type(0))

    def __add__(self, other: Value | Pending) -> Value | Pending:
        if self.owned and not isinstance(other, Pending):
            self.value += other
            self.mask = None
            return self
        if isinstance(other, Pending):
            if self.mask is not None and other.mask is not None:
                return Pending(self.applied() + other.applied(), self.mask | other.mask, True)
            other = other.applied()
        total: Value = self.applied() + other
        return total

    __radd__ = __add__


# Each variable's cotangent so far, in its `accumulation_dtype`.
Store: TypeAlias = dict[Var, Value | Pending]


class Step:
    """How to go back over the entries that one kernel leaves."""

    __slots__ = ("backward",)
    # backward(entry, cotangent, store): add to the operands' cotangents
    backward: Callable[..., object]

    def backward_owned(self, entry: Entry, cotangent: Value, store: Store) -> None:
        """`backward`, for a cotangent that it may write over."""
        self.backward(entry, cotangent, store)

    def backward_masked(self, entry: Entry, cotangent: Pending, store: Store) -> None:
        raise NotImplementedError

    def replay(self, entry: Entry, recorder: Recorder) -> Array:
        """Compute the output's tangent by primitives, which leaves equations with the recorder."""
        raise NotImplementedError


Entry: TypeAlias = tuple[Step, LinearVar, *tuple[object, ...]]


class Tape(JvpTrace):
    """A JVP trace that has nothing but the evaluator beyond its recorder."""

    __slots__ = ("entries", "on_host")

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder.name, recorder, forward=False)
        self.entries = cast(list[Equation | Entry], recorder.equations)
        self.on_host = True

    def pair(self, primal: Array, tangent: Tangent) -> Array:
        if type(primal) is AcceleratorArray:
            self.on_host = False
        elif type(tangent) is Unknown:
            return Taped(self, concrete(primal._kept()).value, tangent._variable)
        return super().pair(primal, tangent)

    def unpair(self, x: Array) -> tuple[Array, Tangent]:
        if type(x) is Taped and x.owner is self:
            return HostArray(x.value), Unknown(self.parent, x._variable)
        return super().unpair(x)


class _Rename(Primitive):
    def bind(self, operands: Sequence[Array], params: Params) -> list[Array]:
        return list(operands)


# Joins the variables of a replayed entry to the tape's own. It is gone as soon as it is bound.
_RENAME = _Rename("rename", transpose=lambda ct, x: (ct,), masking=Masking(pass_to_rule))


def as_equations(backwards: Iterable[Equation | Entry]) -> Iterator[Equation]:
    """A tape's entries for the general sweep, which any transformation can be applied to."""
    for entry in backwards:
        if isinstance(entry, Equation):
            yield entry
        else:
            recorder = Recorder("vjp")
            tangent = recorder.run(entry[0].replay, entry, recorder)
            yield Equation(_RENAME, (recorder.variable(tangent) or tangent,), {}, (entry[1],), None)
            yield from reversed(recorder.equations)


def sweep_values(backwards: Iterable[Equation | Entry], store: Store) -> None:
    """The backward sweep, on plain values."""
    pop = store.pop
    for entry in backwards:
        if isinstance(entry, Equation):
            _sweep_equation(entry, store)
            continue
        cotangent = pop(entry[1], None)
        if type(cotangent) is Pending:
            # Indexing often covers every entry in the end, as in `u[1:] - u[:-1]`.
            if cotangent.owned and (cotangent.mask is None or cotangent.mask.all()):
                entry[0].backward_owned(entry, cotangent.value, store)
            elif cotangent.mask is None:
                entry[0].backward(entry, cotangent.value, store)
            else:
                entry[0].backward_masked(entry, cotangent, store)
        elif cotangent is not None:
            entry[0].backward(entry, cotangent, store)


def take(store: Store, var: Var) -> Cotangent:
    """Remove a variable's cotangent, and give it as arrays in the variable's dtype."""
    total = store.pop(var, None)
    if total is None:
        return None
    value = total.value if isinstance(total, Pending) else total
    array = HostArray(value if value.dtype is var.type.dtype else value.astype(var.dtype))
    if isinstance(total, Pending) and total.mask is not None:
        return Masked(array, HostArray(total.mask), total.clean)
    return array


def _sweep_equation(equation: Equation, store: Store) -> None:
    outputs = [take(store, var) for var in equation.outputs]
    if all(cotangent is None for cotangent in outputs):
        return
    for operand, result in zip(equation.operands, transpose_equation(equation, outputs)):
        if result is not None and isinstance(operand, LinearVar):
            add_to(store, operand, result if operand.fragile else apply_mask(result))


def add_to(store: Store, var: Var, cotangent: Array | Masked) -> None:
    value = concrete(cotangent.value if isinstance(cotangent, Masked) else cotangent).value
    if value.itemsize == 2:
        value = value.astype(accumulation_dtype(value.dtype))
    term: Value | Pending = value
    if isinstance(cotangent, Masked):
        term = Pending(value, concrete(cotangent.mask).value, cotangent.clean)
    earlier = store.get(var)
    store[var] = term if earlier is None else earlier + term


def owned_buffer(store: Store, var: LinearVar) -> Pending:
    """The cotangent of `var` so far, in memory that may be added to in place."""
    earlier = store.get(var)
    if isinstance(earlier, Pending) and earlier.owned:
        return earlier
    if earlier is None:
        value = np.zeros(var.shape, accumulation_dtype(var.dtype))
        mask = np.zeros(value.shape, bool) if var.fragile else None
    elif isinstance(earlier, Pending):
        value = np.array(earlier.applied())
        mask = None if earlier.mask is None else np.array(earlier.mask)
    else:
        value, mask = np.array(earlier), None
    buffer = store[var] = Pending(value, mask, clean=True, owned=True)
    return buffer
