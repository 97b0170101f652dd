"""Sliding a window along a signal: `y[..., i] = sum(signal[..., i + j] * window[..., j])`.

The window stays inside the signal, and the two have the same leading axes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pullback.core.array import Array
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Primitive, Tangent
from pullback.core.program import Atom, Var
from pullback.core.types import ArrayType, Value
from pullback.interpreters.analysis.reach import Reach, require_room
from pullback.primitives.elementwise.base import product_rule
from pullback.primitives.elementwise.logic import less
from pullback.primitives.linalg.masked import (
    Masks,
    Twin,
    anywhere,
    by_twin,
    ones,
    ones_where,
    without_terms,
)
from pullback.primitives.rules import Primals, known
from pullback.primitives.sparsity_rules import mixing
from pullback.primitives.structural.slicing import along, embedded, sliced
from pullback.primitives.structural.sums import batch_all

# From this many products in a lane, a call to BLAS for each lane beats one `einsum`.
_WORTH_A_CALL = 4096


def _abstract(signal: ArrayType, window: ArrayType, precision: str) -> ArrayType:
    return signal.with_shape((*signal.shape[:-1], signal.shape[-1] - window.shape[-1] + 1))


def _numpy(signal: Value, window: Value, precision: str) -> Value:
    if signal.dtype.kind not in "buifc":
        wide = _numpy(signal.astype(np.float32), window.astype(np.float32), precision)
        return wide.astype(signal.dtype)
    if signal.ndim == 1:
        return np.correlate(signal, window.conj())
    if len(signal) and signal[0].size * window.shape[-1] >= _WORTH_A_CALL:
        return np.stack([_numpy(*lane, precision) for lane in zip(signal, window)])
    views = sliding_window_view(signal, window.shape[-1], -1)
    result: Value = np.einsum("...ij,...j->...i", views, window)
    return result


def _xla_as_groups(signal: jax.Array, window: jax.Array, precision: str) -> jax.Array:
    lanes = math.prod(signal.shape[:-1])
    shape = (*signal.shape[:-1], signal.shape[-1] - window.shape[-1] + 1)
    if not lanes:
        return lax.full(shape, 0, signal.dtype)
    return lax.conv_general_dilated(
        signal.reshape(1, lanes, -1),
        window.reshape(lanes, 1, -1),
        (1,),
        "VALID",
        feature_group_count=lanes,
        precision=lax.Precision[precision.upper()],
    ).reshape(shape)


def _xla(signal: jax.Array, window: jax.Array, precision: str) -> jax.Array:
    together = partial(_xla_as_groups, precision=precision)
    if math.prod(signal.shape[:-1]) <= 1:
        return together(signal, window)

    # The CPU joins groups by a kernel that is mostly zeros, which is slow and spreads a NaN.
    def in_turn(*operands: jax.Array) -> jax.Array:
        rows: jax.Array = lax.map(
            lambda x: together(*x), [lax.collapse(x, 0, -1) for x in operands]
        )
        return rows.reshape(*signal.shape[:-1], -1)

    result: jax.Array = lax.platform_dependent(signal, window, cpu=in_turn, default=together)
    return result


def backwards(x: Array) -> Array:
    return sliced(x, along(x.shape, x.ndim - 1, range(x.shape[-1])[::-1]))


def zero_padded(x: Array, before: int, after: int) -> Array:
    shape = (*x.shape[:-1], before + x.shape[-1] + after)
    return embedded(x, shape, along(shape, x.ndim - 1, range(before, before + x.shape[-1])))


def _transpose(ct: Array, signal: Atom, window: Atom, precision: str) -> list[Tangent]:
    if isinstance(window, Var):
        return [None, slide(known("slide", signal), ct, precision=precision)]
    # A full convolution, in which either may be the window: the shorter needs less padding.
    short, long = sorted([ct, window], key=lambda x: x.shape[-1])
    margin = short.shape[-1] - 1
    return [slide(zero_padded(long, margin, margin), backwards(short), precision=precision), None]


def _sparsity(signal: Reach, window: Reach, precision: str) -> Reach:
    taps, is_signal = window.shape[-1], signal.table is not None
    shape = (*signal.shape[:-1], signal.shape[-1] - taps + 1, taps)
    if not is_signal and signal.constant is None:
        return mixing(window, len(window.shape) - 1, shape[-2])
    require_room(math.prod(shape))
    spread: list[Callable[[Value], Value]] = [
        lambda x: sliding_window_view(x, taps, -1),
        lambda x: x[..., None, :],
    ]
    nonzero = (window if is_signal else signal).nonzero()
    terms = (signal if is_signal else window).moved(spread[not is_signal]).stretched(shape)
    terms = terms.kept(None if nonzero is None else spread[is_signal](nonzero))
    return terms.merged([len(shape) - 1]).moved(lambda rows: rows[..., 0])


slide: Primitive = Primitive(
    "slide",
    abstract=_abstract,
    numpy=_numpy,
    xla=_xla,
    jvp=product_rule(lambda: slide),
    transpose=_transpose,
    batch=lambda size, xs, batched, precision: slide(
        *batch_all(size, xs, batched), precision=precision
    ),
    masking=by_twin(lambda: masked_slide),
    sparsity=_sparsity,
)


def _reach(operands: Primals, masks: Masks, precision: str) -> Array:
    """The positions at which a kept entry of the signal meets a kept one of the window."""
    flags = [ones(x.shape) if m is None else ones_where(m) for x, m in zip(operands, masks)]
    if masks[0] is None and masks[1] is not None:
        return anywhere(masks[1], masks[1].ndim - 1)
    return less(0.5, slide(*flags, precision=precision))


masked_slide: Twin = Twin(slide, reach=_reach, mend=partial(without_terms, slide))
