"""Models in plain NumPy and SciPy, differentiated through `functionalize`."""

import math
import os

import numpy as np
import pytest
import scipy.fft
import scipy.sparse as sp
from numpy.lib.stride_tricks import sliding_window_view
from scipy import integrate, interpolate, linalg, ndimage, optimize, signal, special, stats
from scipy.sparse.linalg import LinearOperator, cg, spsolve

import pullback as pb
from tests.support import MODES, assert_close, difference

SOAK = bool(os.environ.get("PULLBACK_SOAK"))
DAYS = np.linspace(0, 4, 5)
RAINFALL = interpolate.interp1d(DAYS, [0, 1, 3, 2, 1], "cubic", fill_value="extrapolate")
LAPLACIAN = sp.diags([-1.0, 2, -1], [-1, 0, 1], (5, 5))


def epidemic(p):
    def rates(y, t, infection, recovery):
        s, i, _ = y
        dy = np.zeros(3)
        dy[0] = -infection * (1 + 0.1 * math.cos(t)) * s * i
        dy[2] = recovery * i
        dy[1] = -dy[0] - dy[2]
        return dy

    _, infected, _ = integrate.odeint(rates, [1 - p[2], p[2], 0], DAYS / 4, args=(p[0], p[1])).T
    return infected.sum()


def reservoir(p):
    def full(t, y):
        return y[0] - 2

    full.terminal = True
    sol = integrate.solve_ivp(
        lambda t, y: np.array([p[0] * RAINFALL(t) - p[1] * y[0]]),
        [0, 4],
        [p[2]],
        method="DOP853",
        events=full,
        rtol=1e-10,
        atol=1e-10,
    )
    return sol.t_events[0][0] + sol.t[-1] + sol.y[0][-1]


def bar(p):
    rows, columns, values = [], [], []
    for element in range(4):
        for i, j, sign in [(0, 0, 1), (0, 1, -1), (1, 0, -1), (1, 1, 1)]:
            rows.append(element + i)
            columns.append(element + j)
            values.append(sign * p[element % 2] ** 3)
    k = sp.coo_matrix((values, (rows, columns)), shape=(5, 5)).tocsc()
    k += p[2] * LAPLACIAN + sp.eye(5)
    free, force, u = np.setdiff1d(np.arange(5), [0]), np.zeros(5), np.zeros(5)
    force[-1] = 1
    u[free] = spsolve(k[free, :][:, free], force[free])
    return u @ (k * u) + sp.issparse(k)


def heat(p):
    u = np.sin(p[0] * DAYS)
    u -= p[1] * (LAPLACIAN @ u) + LAPLACIAN.dot(u) / 9 + u @ LAPLACIAN
    u = spsolve((sp.eye(5) + LAPLACIAN * p[2]).tocsr(), spsolve(LAPLACIAN.tocsc(), u))
    operator = LinearOperator((5, 5), lambda v: LAPLACIAN @ v + p[0] * v)
    u, _ = cg(operator, u, rtol=1e-12)
    return linalg.solve_banded((0, 1), np.ones((2, 5)) * p[1], u).sum()


def orbit(p):
    angle = optimize.brentq(lambda e: e - p[2] * math.sin(e) - p[0], 0, math.pi)
    x, y = optimize.fsolve(lambda v: (v[0] - angle * v[1], v[1] ** 3 + v[1] - p[1]), (1, 1))
    length, _ = integrate.quad(lambda t: math.hypot(x, y * t), 0, angle)
    return length + special.ellipk(p[2]) + special.jv(2, x) + special.zeta(2 + y)


def recording(p):
    wave = interpolate.CubicSpline(DAYS, np.cos(p[0] * DAYS))(np.linspace(0, 4, 8))
    wave = signal.lfilter([p[1]], [1, -p[2]], wave) + interpolate.CubicSpline(DAYS, DAYS**4)(p[0])
    wave[:6] = sliding_window_view(wave, 3).mean(1)
    spectrum = scipy.fft.dct(signal.fftconvolve(wave, p, "same")) + abs(scipy.fft.fft(wave))
    sampled = ndimage.map_coordinates(spectrum, [p + 1])
    table = interpolate.RegularGridInterpolator((DAYS, DAYS), np.outer(DAYS, DAYS))
    chances = stats.gamma.sf(p[0], p[1]) + stats.t(4).ppf(p[2]) + stats.lognorm(p[1]).cdf(2)
    return integrate.simpson(sampled, x=DAYS[:3]) + table(p[:2])[0] + chances


def stability(p):
    a = np.array([[p[0], p[1]], [-1, p[2]]])
    rates, modes = linalg.eig(a)
    cov = a @ a.T + linalg.norm(a, 1) * np.eye(2)
    fit = stats.multivariate_normal.logpdf(p[:2], None, cov, True)
    prior = stats.multivariate_normal([1, 2], [3, 4]).pdf(p[1:])
    fit += linalg.eigh(a)[0][0] + linalg.solve(a, p[:2], assume_a="sym")[0]
    return abs(rates[0] * modes[0, 0]) + linalg.eigvalsh(cov)[0] + fit + prior


@pytest.mark.parametrize("model", [epidemic, reservoir, bar, heat, orbit, recording, stability])
def test_a_model_has_its_own_value_and_slope(model):
    p, direction = np.array([1.3, 0.6, 0.2]), np.array([1.0, -2, 0.5])
    both = pb.value_and_grad(pb.functionalize(model))
    value, gradient = both(p)
    assert value == pytest.approx(model(p), 1e-6)
    assert gradient @ direction == pytest.approx(difference(model, [p], [direction], 1e-4), 1e-4)
    if SOAK or model in (bar, orbit):
        assert_close(MODES["xla" if SOAK else "numpy"](both)(p), (value, gradient), 1e-8)


def test_a_slope_may_fill_an_array_outside_functionalize():
    def slope(t, y, rate):
        dy = np.empty_like(y)
        dy[:] = -rate * math.exp(-t)
        return dy

    def final(rate):
        return pb.scipy.integrate.solve_ivp(slope, (0, 1), [1], args=[rate], rtol=1e-7).y[0, -1]

    assert pb.grad(final)(2.0) == pytest.approx(math.exp(-1) - 1, 1e-5)
