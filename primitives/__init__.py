"""The primitives, one module for each family. All the rules of a primitive stand together."""

from pullback.core.algebra import algebra
from pullback.primitives import comparing
from pullback.primitives.arithmetic import add
from pullback.primitives.casts import cast
from pullback.primitives.control.scan import lane_by_lane, scan_function
from pullback.primitives.dynamic import write_row
from pullback.primitives.joining import stack
from pullback.primitives.logic import keep
from pullback.primitives.slicing import row
from pullback.primitives.sums import repeat

algebra.add = add
algebra.cast = cast
algebra.keep = keep
algebra.repeat = repeat
algebra.stack = stack
algebra.row = row
algebra.write_row = write_row
algebra.scan = scan_function
algebra.lane_by_lane = lane_by_lane

comparing.install()
