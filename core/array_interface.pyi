"""For type checkers: the members that `pullback.numpy` attaches to `Array`."""

from collections.abc import Callable, Iterator
from typing import ClassVar, Protocol, TypeAlias

from pullback.core.array import Array
from pullback.core.types import Typed, Value

_Method: TypeAlias = Callable[..., Array]
_Operator: TypeAlias = Callable[[ArrayInterface, object], Array]

class _IndexedAt(Protocol):
    get: _Method
    set: _Method
    add: _Method
    subtract: _Method
    multiply: _Method
    divide: _Method
    power: _Method
    apply: _Method
    min: _Method
    max: _Method

class _At(Protocol):
    def __getitem__(self, index: object) -> _IndexedAt: ...

class ArrayInterface(Typed):
    at: _At
    T: Array
    mT: Array
    real: Array
    imag: Array
    all: _Method
    any: _Method
    argmax: _Method
    argmin: _Method
    astype: _Method
    clip: _Method
    conj: _Method
    conjugate: _Method
    copy: _Method
    cumprod: _Method
    cumsum: _Method
    dot: _Method
    flatten: _Method
    max: _Method
    mean: _Method
    min: _Method
    prod: _Method
    ravel: _Method
    reshape: _Method
    squeeze: _Method
    sum: _Method
    swapaxes: _Method
    transpose: _Method
    argpartition: _Method
    argsort: _Method
    choose: _Method
    compress: _Method
    diagonal: _Method
    ptp: _Method
    repeat: _Method
    round: _Method
    searchsorted: _Method
    sort: _Method
    std: _Method
    take: _Method
    to_device: _Method
    trace: _Method
    var: _Method
    view: _Method
    nonzero: Callable[..., tuple[Array, ...]]
    flat: Array
    device: object
    sharding: object
    addressable_shards: object
    __lshift__: ClassVar[_Operator]
    __rlshift__: ClassVar[_Operator]
    __rshift__: ClassVar[_Operator]
    __rrshift__: ClassVar[_Operator]
    __add__: ClassVar[_Operator]
    __radd__: ClassVar[_Operator]
    __sub__: ClassVar[_Operator]
    __rsub__: ClassVar[_Operator]
    __mul__: ClassVar[_Operator]
    __rmul__: ClassVar[_Operator]
    __truediv__: ClassVar[_Operator]
    __rtruediv__: ClassVar[_Operator]
    __floordiv__: ClassVar[_Operator]
    __rfloordiv__: ClassVar[_Operator]
    __mod__: ClassVar[_Operator]
    __rmod__: ClassVar[_Operator]
    __pow__: ClassVar[_Operator]
    __rpow__: ClassVar[_Operator]
    __matmul__: ClassVar[_Operator]
    __rmatmul__: ClassVar[_Operator]
    __and__: ClassVar[_Operator]
    __rand__: ClassVar[_Operator]
    __or__: ClassVar[_Operator]
    __ror__: ClassVar[_Operator]
    __xor__: ClassVar[_Operator]
    __rxor__: ClassVar[_Operator]
    __lt__: ClassVar[_Operator]
    __le__: ClassVar[_Operator]
    __gt__: ClassVar[_Operator]
    __ge__: ClassVar[_Operator]
    __getitem__: ClassVar[_Operator]
    def __eq__(self, other: object) -> Array: ...  # type: ignore[override]
    def __ne__(self, other: object) -> Array: ...  # type: ignore[override]
    def __neg__(self) -> Array: ...
    def __pos__(self) -> Array: ...
    def __abs__(self) -> Array: ...
    def __invert__(self) -> Array: ...
    def __iter__(self) -> Iterator[Array]: ...
    @classmethod
    def from_numpy(cls, data: Value, weak_type: bool = False) -> Array: ...
