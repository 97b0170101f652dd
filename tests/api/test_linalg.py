"""Linear algebra at the edges: large stacks, thin matrices, and arguments that conflict."""

import numpy as np
import pytest
import scipy.linalg

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, draw, generator


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (3, 5), (5, 2)])
def test_a_long_stack_has_the_factors_of_each_matrix(shape, dtype):
    stack = draw(generator("stack"), (2, 50, *shape), dtype)
    stack[0, 0, :, 0] = 0
    factors, pivots = pb.scipy.linalg.lu_factor(stack)
    getrf = scipy.linalg.get_lapack_funcs("getrf", [stack])
    for lane in np.ndindex(2, 50):
        assert_close((factors[lane], pivots[lane]), getrf(stack[lane])[:2])


@pytest.mark.parametrize("size", [4, 70])
def test_a_matrix_that_is_not_finite_gives_nan_without_a_warning_at_any_size(size):
    a = pnp.ones((size, size)).at[0, 0].set(np.nan)
    assert np.isnan([pnp.linalg.det(a), *pnp.linalg.slogdet(a)]).all()
    assert not np.isfinite(pnp.linalg.inv(a)).any()
