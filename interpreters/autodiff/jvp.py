"""Forward-mode differentiation. A tracer holds a primal and its tangent, which is never zero.

The chain rule fails where a step has no derivative, even if the whole has one: `abs(x) ** 2` at 0,
or a matrix that is rebuilt from the eigenvectors of a repeated value. Such a step's primitive names
a `follower(trace, primitive, operands, params, results)`. From then on the trace shows it each
application, and takes the results that it returns. It keeps what it knows in the tracers' `notes`.
"""

from collections.abc import Sequence
from itertools import count

from pullback.core.array import Array
from pullback.core.concrete import Filled, zeros
from pullback.core.flags import Flags, pick, present, spread
from pullback.core.primitive import Follower, Primitive, Tangent, as_list
from pullback.core.program import Program, memoised
from pullback.core.source import Deriving, attributed, current_source
from pullback.core.trace import FlatFunction, Params, Trace, Tracer, active, escaped
from pullback.core.types import Value
from pullback.interpreters.autodiff.cotangents import Cotangent, Masked
from pullback.interpreters.autodiff.mask_trace import Entries, MaskTrace, MaskTracer
from pullback.interpreters.autodiff.partial_eval import Recorder
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.stage import stage_closed

_NEW_LINEAGES = count()


class Differentiated(Tracer):
    """A tracer that has a derivative, which leaving the transformation would drop."""

    __slots__ = ()

    def _refusal(self, use: str) -> str:
        return (
            f"{self.owner.name} is differentiating, which would silently drop its derivative. "
            "Keep it as an array and use pullback.numpy's functions, not the math module's. To "
            "log it, return it with has_aux=True, print it, or call lax.stop_gradient first."
        )


class Dual(Differentiated):
    __slots__ = ("lineage", "mask", "notes", "primal", "steep", "tangent")

    def __init__(
        self,
        trace: Trace,
        primal: Array,
        tangent: Array,
        mask: Array | None = None,
        steep: bool = False,
    ) -> None:
        self.owner = trace
        self.primal = primal
        self.tangent = tangent
        # Where the mask is false, the tangent is a zero that no infinite factor may turn into NaN.
        self.mask = mask
        # Whether the tangent has passed a pole. Like the mask, it is for forward mode alone.
        self.steep = steep
        # The same for two values that the same operations made from the same tracers.
        self.lineage = next(_NEW_LINEAGES)
        self.notes: dict[Follower, object] | None = None
        self.type = primal.type
        self.weak_type = False
        self._stand_in = None

    def _twin(self) -> Array:
        twin = Dual(self.owner, self.primal, self.tangent, self.mask, self.steep)
        twin.lineage, twin.notes = self.lineage, self.notes
        return twin

    def _identity(self) -> object:
        return self.owner, id(self.primal), id(self.tangent)

    def _peek(self, use: str) -> Value:
        if not self.owner.alive:
            raise escaped(self)
        return self.primal._peek(use)


def _goes_forward(trace: Trace) -> bool:
    """Whether tangents made under a trace are used as they are, rather than transposed."""
    while trace.parent is not trace and not isinstance(trace, JvpTrace | Recorder):
        trace = trace.parent
    return not isinstance(trace, Recorder)


def _is_followed(trace: Trace) -> bool:
    """Whether tangents made under a trace go forward, with their masks followed by another."""
    while trace.parent is not trace and not isinstance(trace, JvpTrace | Recorder | MaskTrace):
        trace = trace.parent
    return isinstance(trace, MaskTrace)


def _may_make_mask(primitive: Primitive) -> bool:
    """Whether its JVP rule may discard, or meet a pole. Most are plain, and need no `MaskTrace`."""
    is_plain = (primitive.elementwise or primitive.masking) and not primitive.multiple
    return primitive.inserts_constants or primitive.pole or not is_plain


class JvpTrace(Trace):
    """In `forward` mode it follows masks, which in reverse mode is the work of transposition."""

    __slots__ = ("followers", "forward")

    def __init__(self, name: str, parent: Trace | None = None, forward: bool | None = None) -> None:
        super().__init__(name, parent)
        self.forward = _goes_forward(self.parent) if forward is None else forward
        self.followers: tuple[Follower, ...] = ()

    def pair(self, primal: Array, tangent: Tangent) -> Array:
        return primal if tangent is None else Dual(self, primal, tangent)

    def unpair(self, x: Array) -> tuple[Array, Tangent]:
        if type(x) is Dual and x.owner is self:
            return x.primal, x.tangent
        return x, None

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        for x in operands:
            if isinstance(x, Tracer) and x.owner is self:
                break
        else:
            return primitive.bind(operands, params)
        # The equations of a program or of a user's rule have sources of their own.
        if self.observed and not primitive.control and (source := current_source(primitive)):
            forward = self.forward or _is_followed(self.parent)
            deriving = Deriving(source, primitive, "tangent" if forward else "backward")
            results = attributed(deriving, self._apply_rule, primitive, operands, params)
        else:
            results = self._apply_rule(primitive, operands, params)
        if not primitive.multiple and type(y := results[0]) is Dual and y.owner is self:
            y.lineage = hash((primitive, *params.values(), *map(self._lineage, operands)))
        if primitive.follower and primitive.follower not in self.followers:
            self.followers += (primitive.follower,)
        for follower in self.followers:
            results = follower(self, primitive, operands, params, results)
        return results

    def _lineage(self, x: Array) -> object:
        if type(x) is Dual and x.owner is self:
            return x.lineage
        return x.scalar if type(x) is Filled else None

    def note(self, x: Array, follower: Follower) -> object:
        """What a follower has noted of a value, or None."""
        return x.notes.get(follower) if type(x) is Dual and x.owner is self and x.notes else None

    def noted(self, x: Array, follower: Follower, note: object) -> Array:
        """A result that has just been made, with a note. One that has no tangent takes none."""
        primal, tangent = self.unpair(x)
        if tangent is None:
            return x
        dual = x if type(x) is Dual else Dual(self, primal, tangent)
        dual.notes = {**(dual.notes or {}), follower: note}
        return dual

    def _apply_rule(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        primals, tangents = zip(*map(self.unpair, operands))
        if self.forward:
            duals = [x if type(x) is Dual and x.owner is self else None for x in operands]
            own = [x for x in duals if x is not None]
            if _may_make_mask(primitive) or any(x.mask is not None for x in own):
                return self._with_masks(primitive, primals, duals, params)
        primal, tangent = primitive.jvp(primals, tangents, **params)
        if isinstance(primal, list):
            assert isinstance(tangent, list)
            return list(map(self.pair, primal, tangent))
        assert not isinstance(tangent, list)
        if self.forward and tangent is not None:
            return [Dual(self, primal, tangent, None, any(x.steep for x in own))]
        return [self.pair(primal, tangent)]

    def _with_masks(
        self,
        primitive: Primitive,
        primals: Sequence[Array],
        duals: Sequence[Dual | None],
        params: Params,
    ) -> list[Array]:
        trace = MaskTrace(self.name)

        def followed(x: Dual) -> Array:
            entries = x.tangent if x.mask is None else Masked(x.tangent, x.mask, True)
            return MaskTracer(trace, entries, x.steep)

        def paired(y: Array, t: Tangent) -> Array:
            if t is None:
                return trace.value(y)
            mark = trace.mark(t)
            return self._dual(trace.value(y), trace.entries(t), bool(mark and mark.steep))

        tangents = [None if x is None else followed(x) for x in duals]
        results, result_tangents = trace.run(primitive.jvp, primals, tangents, **params)
        return list(map(paired, as_list(results), as_list(result_tangents)))

    def _dual(self, primal: Array, tangent: Entries, steep: bool) -> Array:
        if isinstance(tangent, Masked):
            return Dual(self, primal, tangent.value, tangent.mask, steep)
        return Dual(self, primal, tangent, None, steep)

    def differentiate(
        self, function: FlatFunction, primals: Sequence[Array], tangents: Sequence[Cotangent]
    ) -> tuple[list[Array], list[Tangent]]:
        """Run a function under this trace, and return its results and their tangents.

        In forward mode, a tangent may come with a clean mask.
        """

        def paired(x: Array, t: Cotangent) -> Array:
            # A rule that calls `jvp` passes on the tangents that an outer trace follows.
            if isinstance(t, Masked | MaskTracer):
                return self._dual(x, t, isinstance(t, MaskTracer) and t.steep)
            return self.pair(x, t)

        outputs = self.run(function, *map(paired, primals, tangents))
        pairs = [self.unpair(x) for x in outputs]
        return [primal for primal, _ in pairs], [tangent for _, tangent in pairs]


def jvp_program(
    program: Program, nonzero: Flags, wanted: Flags | None = None, forward: bool = False
) -> tuple[Program, Flags]:
    """A program from primals and `nonzero` tangents to the same of the outputs, and their flags.

    Outputs that are `wanted` get a tangent even if it is zero. Unless it goes `forward`, the
    program's masks are left to whatever transposes it, or follows them through it.
    """
    # The last tells apart programs whose equations name different phases as their sources.
    return _jvp_program(program, nonzero, wanted, forward, _is_followed(active.trace))


@memoised
def _jvp_program(
    program: Program, nonzero: Flags, wanted: Flags | None, forward: bool, _: bool
) -> tuple[Program, Flags]:
    first = len(program.inputs)
    nonzero_out: Flags = ()

    def differentiated(*inputs: Array) -> list[Array]:
        nonlocal nonzero_out
        outputs, tangents = JvpTrace("jvp", forward=forward).differentiate(
            lambda *primals: evaluate(program, *primals),
            inputs[:first],
            spread(nonzero, inputs[first:]),
        )
        for position in pick(range(len(outputs)), wanted or ()):
            if tangents[position] is None:
                tangents[position] = zeros(outputs[position].type)
        nonzero_out, arrays = present(tangents)
        return outputs + arrays

    types = program.input_types
    return stage_closed(differentiated, types + pick(types, nonzero)), nonzero_out
