"""Convolution as neural networks mean it, without flipping the kernel.

The signal's axes are (batch, *space, group, input), the kernel's (*space, input, group, output) and
the result's (batch, *space, group, output). With the groups on their own axis, both transposes and
every way of batching are convolutions of the same kind.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Primitive, Tangent
from pullback.core.program import Atom, Var
from pullback.core.types import BOOL, INDEX, ArrayType, Value, accumulation_dtype, is_inexact
from pullback.interpreters.analysis.reach import Reach
from pullback.interpreters.backends.xla import on_one_cpu
from pullback.primitives.accumulation import widening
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
from pullback.primitives.structural.layout import move_axis, permuted, reshaped
from pullback.primitives.structural.slicing import sliced, whole


class Sweep(NamedTuple):
    """Along one axis of space: the padding, and the spacing of windows, signal and kernel."""

    before: int
    after: int
    stride: int
    signal_step: int
    kernel_step: int

    def windows(self, signal: int, kernel: int) -> int:
        room = self.before + dilated(signal, self.signal_step) + self.after
        return max((room - dilated(kernel, self.kernel_step)) // self.stride + 1, 0)


Sweeps: TypeAlias = tuple[Sweep, ...]


def dilated(length: int, step: int) -> int:
    return max((length - 1) * step + 1, 0)


def _abstract(x: ArrayType, w: ArrayType, sweeps: Sweeps, precision: str) -> ArrayType:
    space = map(Sweep.windows, sweeps, x.shape[1:], w.shape)
    return x.with_shape((x.shape[0], *space, *w.shape[-2:]))


def _numpy_padded(x: Value, sweeps: Sweeps) -> Value:
    shape, inside, crop = [], [], []
    for length, (before, after, _, step, _) in zip(x.shape[1:], sweeps):
        end = max(before, 0) + dilated(length, step)
        shape.append(end + max(after, 0))
        inside.append(slice(max(before, 0), end, step))
        crop.append(slice(max(-before, 0), end + after))
    if tuple(shape) != x.shape[1:-2]:
        x, original = np.zeros((len(x), *shape, *x.shape[-2:]), x.dtype), x
        x[:, *inside] = original
    return x[:, *crop]


def _numpy(x: Value, w: Value, sweeps: Sweeps, precision: str) -> Value:
    result = _abstract(ArrayType(x.shape, x.dtype), ArrayType(w.shape, w.dtype), sweeps, precision)
    if not (result.size and w.size):
        return np.zeros(*result)
    rank, (groups, outputs) = len(sweeps), w.shape[-2:]
    space = tuple(range(1, rank + 1))
    spans = [dilated(length, sweep.kernel_step) for length, sweep in zip(w.shape, sweeps)]
    strides = [slice(None, None, sweep.stride) for sweep in sweeps]
    taps = [slice(None, None, sweep.kernel_step) for sweep in sweeps]
    windows = sliding_window_view(_numpy_padded(x, sweeps), spans, space)[:, *strides, :, :, *taps]
    # One row for each window, and one matrix product for each group.
    order = (rank + 1, 0, *space, *range(rank + 3, 2 * rank + 3), rank + 2)
    columns = np.moveaxis(w, -2, 0).reshape(groups, -1, outputs)
    products: Value = windows.transpose(order).reshape(groups, -1, columns.shape[1]) @ columns
    return products.swapaxes(0, 1).reshape(result.shape).astype(x.dtype, copy=False)


def _xla_directly(x: jax.Array, w: jax.Array, sweeps: Sweeps, precision: str) -> jax.Array:
    rank = len(sweeps)
    features_last = (0, rank + 1, *range(1, rank + 1))
    result = lax.conv_general_dilated(
        lax.collapse(x, rank + 1),
        lax.collapse(w, rank + 1),
        [sweep.stride for sweep in sweeps],
        [(sweep.before, sweep.after) for sweep in sweeps],
        [sweep.signal_step for sweep in sweeps],
        [sweep.kernel_step for sweep in sweeps],
        lax.ConvDimensionNumbers(features_last, (rank + 1, rank, *range(rank)), features_last),
        w.shape[-2],
        precision=lax.Precision[precision.upper()],
    )
    result = result.reshape(*result.shape[:-1], *w.shape[-2:])
    if not is_inexact(w.dtype) or _multiplies_zeros(x, w, sweeps):
        return result
    return _with_added_zeros(result, x, w, sweeps)


def _multiplies_zeros(x: jax.Array, w: jax.Array, sweeps: Sweeps) -> bool:
    """Whether XLA leaves it to a library, which pads the signal as NumPy's rule does."""
    is_plain = all(
        sweep.signal_step == 1 and dilated(taps, sweep.kernel_step) <= length
        for sweep, length, taps in zip(sweeps, x.shape[1:], w.shape)
    )
    return is_plain and w.dtype == np.float32 and len(sweeps) <= 3 and on_one_cpu()


def _with_added_zeros(result: jax.Array, x: jax.Array, w: jax.Array, sweeps: Sweeps) -> jax.Array:
    """XLA may skip the zeros that it adds, but times a NaN or infinity they are NaN."""
    rank = len(sweeps)
    for axis, (before, after, stride, step, kernel_step) in enumerate(sweeps):
        if max(before, after, step - 1) > 0:
            others = [n for n in range(rank) if n != axis]
            terms = jnp.sum(jnp.sum(w * 0, rank), others)
            starts = jnp.arange(result.shape[axis + 1]) * stride - before
            places = starts[:, None] + jnp.arange(w.shape[axis]) * kernel_step
            inside = (places >= 0) & (places < x.shape[axis + 1] * step) & (places % step == 0)
            added = jnp.sum(jnp.where(inside[..., None, None], 0, terms), 1)
            result += lax.expand_dims(added, [0, *(n + 1 for n in others)])
    return result


def _xla_on_cpu(x: jax.Array, w: jax.Array, sweeps: Sweeps, precision: str) -> jax.Array:
    """Its own code joins groups by a kernel that is mostly zeros, which spreads a NaN."""
    if w.shape[-2] <= 1 or _multiplies_zeros(x, w, sweeps):
        return _xla_directly(x, w, sweeps, precision)
    groups = [jnp.moveaxis(a, -2, 0)[..., None, :] for a in (x, w)]
    results = lax.map(lambda pair: _xla_directly(pair[0], pair[1], sweeps, precision), groups)
    return jnp.moveaxis(results[..., 0, :], 0, -2)


def _xla(x: jax.Array, w: jax.Array, sweeps: Sweeps, precision: str) -> jax.Array:
    convolve = partial(_xla_directly, sweeps=sweeps, precision=precision)
    if accumulation_dtype(x.dtype) == x.dtype and w.shape[-2] <= 1:
        return convolve(x, w)
    # An accelerator multiplies half precision quickly, and accumulates it in float32 by itself.
    on_cpu = widening(partial(_xla_on_cpu, sweeps=sweeps, precision=precision))
    result: jax.Array = lax.platform_dependent(x, w, cpu=on_cpu, default=convolve)
    return result


def _swapped(x: Array, a: int, b: int) -> Array:
    order = list(range(x.ndim))
    order[a], order[b] = order[b], order[a]
    return permuted(x, tuple(order))


def _transpose(ct: Array, x: Atom, w: Atom, sweeps: Sweeps, precision: str) -> list[Tangent]:
    rank, opposite = len(sweeps), []
    for (before, _, stride, x_step, w_step), *lengths in zip(
        sweeps, x.shape[1:], w.shape, ct.shape[1:]
    ):
        signal, kernel, result = map(dilated, lengths, (x_step, w_step, stride))
        if isinstance(x, Var):
            opposite.append(
                Sweep(kernel - 1 - before, signal + before - result, x_step, stride, w_step)
            )
        else:
            opposite.append(
                Sweep(before, kernel + result - 1 - before - signal, w_step, x_step, stride)
            )
    convolve = partial(convolution, sweeps=tuple(opposite), precision=precision)
    if isinstance(x, Var):
        backwards = (*(range(n)[::-1] for n in w.shape[:rank]), *whole(w.shape[rank:]))
        return [convolve(ct, _swapped(sliced(known("convolution", w), backwards), -3, -1)), None]
    return [None, move_axis(convolve(_swapped(x, 0, -1), move_axis(ct, 0, rank)), 0, rank)]


def _merged(x: Array, axis: int) -> Array:
    """The first axis folded into one of a lane's."""
    x = move_axis(x, 0, axis)
    return reshaped(x, (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]))


def _batch(size: int, operands: Primals, batched: Flags, sweeps: Sweeps, precision: str) -> Array:
    x, w = operands
    signal, kernel = (a.type.with_shape(a.shape[flag:]) for a, flag in zip(operands, batched))
    lane = _abstract(signal, kernel, sweeps, precision).shape
    # The lanes become more groups, more examples or more outputs.
    axis = len(sweeps) + 1 if all(batched) else 0 if batched[0] else len(sweeps) + 2
    x, w = (_merged(a, axis) if flag else a for a, flag in zip(operands, batched))
    y = convolution(x, w, sweeps=sweeps, precision=precision)
    return move_axis(reshaped(y, (*lane[:axis], size, *lane[axis:])), axis, 0)


def _sparsity(x: Reach, w: Reach, sweeps: Sweeps, precision: str) -> Reach:
    rank, nonzero = len(sweeps), w.nonzero()
    shape = _abstract(ArrayType(x.shape, BOOL), ArrayType(w.shape, BOOL), sweeps, precision).shape
    if x.table is None:
        return w.merged(range(rank + 1)).stretched(shape)
    x, result = x.merged([rank + 2]), Reach.nothing(shape)
    for tap in np.ndindex(w.shape[:rank]):
        if nonzero is None or nonzero[tap].any():
            # A kernel that is a single one only moves the numbers, which floats hold exactly.
            single = np.zeros((*w.shape[:rank], 1, w.shape[-2], 1))
            single[tap] = 1
            rows = _numpy(x.rows.astype(float), single, sweeps, precision)
            result |= Reach(rows.astype(INDEX), x.table)
    return result


convolution: Primitive = Primitive(
    "convolution",
    abstract=_abstract,
    numpy=widening(_numpy),
    xla=_xla,
    jvp=product_rule(lambda: convolution),
    transpose=_transpose,
    batch=_batch,
    masking=by_twin(lambda: masked_convolution),
    sparsity=_sparsity,
)


def _reach(operands: Primals, masks: Masks, sweeps: Sweeps, precision: str) -> Array:
    """The windows that hold an entry that is kept, or else the kernel's outputs that are."""
    (signal, kernel), w, rank = masks, operands[1], len(sweeps)
    if signal is None:
        assert kernel is not None
        return anywhere(kernel, *range(rank + 1))
    taps = ones((*w.shape[:rank], 1, w.shape[-2], 1))
    kept = ones_where(anywhere(signal, rank + 2))
    return less(0.5, convolution(kept, taps, sweeps=sweeps, precision=precision))


masked_convolution: Twin = Twin(convolution, reach=_reach, mend=partial(without_terms, convolution))
