"""The options that each switch off one way of improving a program before XLA compiles it."""

import threading
from operator import attrgetter

from pullback.core.options import options

PASSES = (
    "roll_loops",
    "move_products",
    "update_in_place",
    "use_constants",
    "trim_extremes",
    "fuse_loops",
    "tune_for_cpu",
)


class Switches(threading.local):
    """Like `Options`, these are set for the process or for one thread."""

    roll_loops = move_products = update_in_place = use_constants = trim_extremes = True
    fuse_loops = tune_for_cpu = True


switches = Switches()

# The options that change what tracing or compiling a function produces.
KEYED = ("default_float", "matmul_precision", "debug_nans", "disable_jit", "mesh", *PASSES)
_options, _switches = attrgetter(*KEYED[: -len(PASSES)]), attrgetter(*PASSES)


def options_key() -> tuple[object, ...]:
    """The values of the `KEYED` options, which belong in the key of any cache of programs."""
    key: tuple[object, ...] = _options(options) + _switches(switches)
    return key
