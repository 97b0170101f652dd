"""The primitives, one module for each family. All the rules of a primitive stand together."""

from pullback.core.algebra import algebra
from pullback.primitives.arithmetic import add
from pullback.primitives.control.scan import lane_by_lane
from pullback.primitives.logic import keep
from pullback.primitives.sums import repeat

algebra.add = add
algebra.keep = keep
algebra.repeat = repeat
algebra.lane_by_lane = lane_by_lane
