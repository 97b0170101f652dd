"""The primitives that transposition itself needs, to add cotangents and to apply masks."""

from functools import partial

from pullback.interpreters.autodiff import packing
from pullback.interpreters.autodiff.cotangents import Algebra
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.logic import keep

ALGEBRA = Algebra(add, keep, cast)
apply_mask, add_cotangents = ALGEBRA.apply_mask, ALGEBRA.add_cotangents
to_form = partial(packing.in_form, ALGEBRA)
