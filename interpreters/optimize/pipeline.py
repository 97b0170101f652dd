"""The passes in their order. Each keeps NaNs and infinities as they are."""

from collections.abc import Sequence

from pullback.core.config import options, options_key
from pullback.core.program import Program, memoised
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.optimize.fuse import fuse_loops
from pullback.interpreters.optimize.rewrite import rewritten
from pullback.interpreters.optimize.roll import Rolling
from pullback.interpreters.simplify import simplify
from pullback.interpreters.xla import Executable, on_one_cpu


def optimize(program: Program) -> Program:
    """A program of the same types, by the passes that are switched on."""
    return _optimized(program, options_key())


@memoised
def _optimized(program: Program, _: Sequence[object]) -> Program:
    program = simplify(rewritten(simplify(program), evaluate, optimize))
    if options.roll_loops and (rolling := Rolling(program)).loops:
        program = simplify(rewritten(program, rolling.evaluate, optimize))
    return program


@memoised
def compile_xla(program: Program, donated: tuple[int, ...] = ()) -> Executable:
    program = optimize(program)
    return Executable(
        fuse_loops(program) if options.fuse_loops and on_one_cpu() else program, donated
    )
