"""`least_squares` with known errors, against `curve_fit`."""

import numpy as np
import pytest
import scipy.optimize

import pullback as pb
from tests.support import assert_close

T, Y = np.arange(6.0), np.array([10.1, 6.0, 3.7, 2.2, 1.4, 0.8])
BARS = np.linspace(0.3, 0.1, 6)
CORRELATED = np.outer(BARS, BARS) * 0.5 ** abs(T[:, None] - T)


def model(t, dose, rate):
    return dose * np.exp(-rate * t)


def slopes(p):
    return np.stack([model(T, 1, p[1]), -T * model(T, *p)], 1)


def fit(residuals=lambda p: model(T, *p) - Y, **options):
    return pb.optimize.least_squares(residuals, [9.0, 1.0], jit=False, **options)


@pytest.mark.parametrize(
    ("sigma", "absolute", "options"),
    [
        (None, False, {}),
        (0.2, True, {}),
        (BARS.tolist(), False, {"jac": slopes}),
        (BARS, True, {"sparse": True, "xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}),
        (CORRELATED, True, {}),
        (CORRELATED, False, {"jac": slopes}),
    ],
)
def test_the_fit_and_its_covariance_are_curve_fits(sigma, absolute, options):
    found = fit(sigma=sigma, absolute_sigma=absolute, **options)
    x, cov = scipy.optimize.curve_fit(model, T, Y, [9, 1], sigma, absolute, xtol=1e-14, ftol=1e-14)
    assert_close(found.x, x, 1e-7)
    np.testing.assert_allclose(found.cov, cov, 1e-5)
    np.testing.assert_allclose(found.stderr**2, cov.diagonal(), 1e-5)


def test_error_bars_may_be_a_tree_like_the_residuals():
    def halves(x):
        return {"late": x[3:], "early": x[:3]}

    found = fit(lambda p: halves(model(T, *p) - Y), sigma=halves(BARS))
    assert_close(found.cov, fit(sigma=BARS).cov)


def test_known_errors_need_no_spare_data_and_leave_an_idle_parameter_infinite():
    found = fit(lambda p: p[:1] - 3, sigma=0.5, absolute_sigma=True)
    assert found.cov.tolist() == [[0.25, np.inf], [np.inf, np.inf]]


@pytest.mark.parametrize(
    ("sigma", "message"), [(0, "positive"), (BARS[:2], "has shape"), (-CORRELATED, "definite")]
)
def test_bad_error_bars_are_named(sigma, message):
    with pytest.raises(ValueError, match=message):
        fit(sigma=sigma)
