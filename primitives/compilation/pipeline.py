"""The passes in their order, each with the primitives that it needs. None changes a result."""

from collections.abc import Sequence
from functools import partial

from pullback.core.program import Program, memoised
from pullback.interpreters.backends import fused_loop
from pullback.interpreters.backends.xla import Executable, on_one_cpu
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.fuse import fuse_loops
from pullback.interpreters.passes.late_views import with_late_views
from pullback.interpreters.passes.rewrite import Rewriter, rule_for
from pullback.interpreters.passes.roll import Rolling
from pullback.interpreters.passes.simplify import simplify
from pullback.interpreters.passes.switches import options_key, switches
from pullback.primitives.compilation import constants
from pullback.primitives.compilation.cancelling import without_idle_shift
from pullback.primitives.compilation.comparing import pin_compared, without_idle_pins
from pullback.primitives.compilation.in_place import InPlaceRewriter
from pullback.primitives.compilation.length import require_compilable
from pullback.primitives.compilation.reading_first import with_reads_first
from pullback.primitives.compilation.rolling import LOOP_PARTS
from pullback.primitives.compilation.row_masks import with_plain_products
from pullback.primitives.compilation.waves import with_vector_waves
from pullback.primitives.compilation.winners import sum_of_winners
from pullback.primitives.elementwise.arithmetic import div
from pullback.primitives.elementwise.powers import power
from pullback.primitives.structural.sums import reduce_sum

_RULES = {
    "use_constants": [
        constants.folded,
        rule_for(power, constants.power_by_squaring),
    ],
    "trim_extremes": [rule_for(div, without_idle_shift), rule_for(reduce_sum, sum_of_winners)],
}


def optimize(program: Program) -> Program:
    """A program of the same types, by the passes that are switched on."""
    return _optimized(program, options_key())


@memoised
def _optimized(program: Program, _: Sequence[object]) -> Program:
    rules = [rule for name, own in _RULES.items() if getattr(switches, name) for rule in own]
    rewriter = partial(InPlaceRewriter if switches.update_in_place else Rewriter, rules=rules)
    program = simplify(rewriter(optimize).restage(simplify(program), evaluate))
    program = pin_compared(with_plain_products(program))
    if (
        switches.roll_loops
        and (rolling := Rolling(late := with_late_views(program), LOOP_PARTS)).loops
    ):
        program = simplify(rewriter(optimize).restage(late, rolling.evaluate))
    return program


@memoised
def compile_xla(program: Program, donated: tuple[int, ...] = ()) -> Executable:
    program = without_idle_pins(optimize(program))
    require_compilable(program)
    if switches.update_in_place and on_one_cpu():
        program = with_reads_first(program)
    if switches.tune_for_cpu and on_one_cpu():
        program = with_vector_waves(program)
    if switches.fuse_loops and on_one_cpu():
        program = fuse_loops(program, fused_loop.FUSED_LOOP)
    return Executable(program, donated)
