"""Every public array function against NumPy, SciPy, JAX and a loop."""

from functools import partial

import jax
import numpy as np
import pytest

import pullback as pb
from tests.api import table
from tests.support import (
    MODES,
    assert_close,
    difference,
    draw,
    generator,
    in_jax,
    is_sampled,
    pairing,
    peer_jit,
)

ROWS = [row for row in table.ROWS if row.has_reference]


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def modes(row, check):
    """Each primitive's lowering has its own test, so only some rows are compiled here."""
    names = ["general", "kernels", "numpy", "xla"][: 3 + is_sampled(check, row.name, 0.2)]
    return [MODES[name] for name in (names if row.traceable else names[:2])]


def reference(row, arrays):
    if row.reference == "jax":
        return in_jax(peer_jit(row.in_jax) if row.traceable else row.in_jax, *arrays)
    with np.errstate(all="ignore"):
        return row.in_numpy(*arrays)


def is_inexact(x):
    return hasattr(x, "dtype") and x.dtype.kind in "fc"


@each(ROWS)
def test_value_and_dtype_match_the_reference_in_every_mode(row):
    samples = [row.sample(dtype) for dtype in row.dtypes]
    expected = [reference(row, arrays) for arrays in samples]
    for run in modes(row, "value"):
        # All dtypes at once, since compiling takes most of the time.
        results = run(lambda samples: [row.ours(*arrays) for arrays in samples])(samples)
        assert_close(results, expected)


@each([row for row in ROWS if row.traceable and row.sample(row.dtypes[0])])
def test_vmap_matches_a_loop(row):
    lanes = [row.sample(row.dtypes[0], seed) for seed in range(3)]
    looped = pb.tree.map(lambda *ys: np.stack(ys), *(row.ours(*lane) for lane in lanes))
    assert_close(pb.vmap(row.ours)(*map(np.stack, zip(*lanes))), looped)


@each([row for row in ROWS if not row.traceable])
def test_a_shape_that_depends_on_values_explains_itself_under_jit(row):
    with pytest.raises((TypeError, IndexError), match=r"shape|size"):
        pb.jit(row.ours)(*row.sample(row.dtypes[0]))


@each([row for row in ROWS if any(map(is_inexact, row.sample(row.dtypes[0])))])
def test_gradient_matches_jax(row):
    arrays = row.sample(row.dtypes[0])
    positions = [n for n, x in enumerate(arrays) if is_inexact(x)]
    primals = [arrays[n] for n in positions]

    def inexact_part(function, *primals):
        chosen = dict(zip(positions, primals))
        result = function(*(chosen.get(n, x) for n, x in enumerate(arrays)))
        return [y for y in pb.tree.leaves(result) if is_inexact(y)]

    ours = partial(inexact_part, row.ours)
    rng = generator(row.name)
    cotangents = [draw(rng, y.shape, y.dtype) for y in ours(*primals)]

    def gradient(system, function, *primals):
        return system.vjp(function, *primals)[1](cotangents)

    results = [run(partial(gradient, pb, ours))(*primals) for run in modes(row, "gradient")]
    if not cotangents:
        expected = [np.zeros_like(x) for x in primals]
    elif row.gradient == "jax":
        peer = partial(gradient, jax, partial(inexact_part, row.in_jax))
        expected = in_jax(peer_jit(peer) if row.traceable else peer, *primals)
    else:
        expected, tangents = results[0], [draw(rng, x.shape, x.dtype) for x in primals]
        slope = pairing(difference(ours, primals, tangents), cotangents)
        assert pairing(expected, tangents) == pytest.approx(slope, rel=1e-6, abs=1e-6)
    for result in results:
        assert_close(result, expected)
