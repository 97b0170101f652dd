"""Fourier transforms of no points."""

import numpy as np
import pytest

import pullback.numpy as pnp
from tests.support import assert_close


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("name", ["fft", "ifft", "fft2", "ifftn"])
def test_an_empty_signal_has_an_empty_spectrum(name, norm, mode):
    found = mode(lambda x: getattr(pnp.fft, name)(x, norm=norm))(np.zeros((3, 0), "float32"))
    assert_close(found, np.zeros((3, 0), "complex64"))


@pytest.mark.parametrize("n", [0, -2])
def test_asking_for_no_points_is_refused(n):
    with pytest.raises(ValueError, match="at least one point"):
        pnp.fft.fft(np.ones(3), n)
