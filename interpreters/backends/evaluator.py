"""The root of every thread's traces, which computes values."""

from collections.abc import Sequence

from pullback.core.array import Array
from pullback.core.concrete import AcceleratorArray, Borrowed, Filled, HostArray
from pullback.core.primitive import Primitive
from pullback.core.trace import Active, Params, Trace, concrete
from pullback.interpreters.backends.xla import run_primitive


class Evaluator(Trace):
    """Runs each primitive on NumPy, or on the accelerator where an operand lives."""

    __slots__ = ()

    def __init__(self) -> None:
        self.name = "evaluation"
        self.parent = self
        self.staging = self.observed = False
        self.alive = True

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        if primitive.execute:
            return primitive.execute(*map(concrete, operands), **params)
        values = []
        wrap: type[HostArray | Borrowed] = HostArray
        # NumPy broadcasts a scalar by itself, as long as one operand has the full shape.
        spare_scalars = len(operands) - 1 if primitive.elementwise else 0
        for x in operands:
            if type(x) is HostArray:
                values.append(x.value)
            elif type(x) is Filled and spare_scalars:
                values.append(x.scalar)
                spare_scalars -= 1
            elif type(x) is AcceleratorArray:
                return run_primitive(primitive, [concrete(x) for x in operands], params)
            else:
                values.append(concrete(x).value)
                if type(x) is Borrowed and primitive.view:
                    wrap = Borrowed
        result = primitive.numpy(*values, **params)
        return [wrap(value) for value in result] if isinstance(result, list) else [wrap(result)]


EVALUATOR = Active.trace = Evaluator()
