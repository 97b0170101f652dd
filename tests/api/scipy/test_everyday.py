"""Quadrature, roots, interpolation, signals and transforms, against SciPy's own results."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy

import pullback as pb
import pullback.numpy as pnp
from pullback.scipy.integrate import quad
from pullback.scipy.optimize import brentq, fsolve
from tests.support import MODES, assert_close, difference, draw, generator, pairing

SOAK = bool(os.environ.get("PULLBACK_SOAK"))
RNG = generator("everyday")
V, M, SQUARE = draw(RNG, 6), draw(RNG, (6, 5)), draw(RNG, (3, 3))
KNOTS, POINTS = np.cumsum(0.2 + RNG.random(6)), RNG.uniform(-1, 6, (2, 7))
INSIDE = RNG.uniform(KNOTS[0], KNOTS[4], (3, 2))
staged = MODES["numpy"]


def closed(y):
    return y[np.array([0, 1, 2, 3, 4, 0])]


def spline_parts(spline, x):
    return [
        spline(x),
        spline(x, 2),
        spline.antiderivative(2)(x),
        spline.integrate(x[0, 0], x[0, 1]),
    ]


def bands(s, ab, b):
    return s.linalg.solve_banded((2, 1), ab + np.eye(4)[1, :, None] * 3, b)


# Each is a function of a namespace and some arrays, and those arrays.
CASES = {
    "simpson": (
        lambda s, y, x: [
            *(s.integrate.simpson(y[:n], x[:n], axis=0) for n in (2, 3, 4, 6)),
            s.integrate.simpson(y, dx=x[0]),
            s.integrate.simpson(y, y * y + np.arange(5) * 9),
        ],
        M,
        KNOTS,
    ),
    "trapezoids": (
        lambda s, y, x: [
            s.integrate.trapezoid(y, x, axis=0),
            s.integrate.cumulative_trapezoid(y, x, axis=0, initial=0),
            s.integrate.cumulative_trapezoid(y, dx=x[1]),
        ],
        M,
        KNOTS,
    ),
    "spline": (
        lambda s, x, y, at: spline_parts(s.interpolate.CubicSpline(x, y.T, axis=1), at),
        KNOTS,
        M,
        POINTS,
    ),
    "periodic spline": (
        lambda s, x, y, at: spline_parts(
            s.interpolate.CubicSpline(x, closed(y), 0, "periodic"), at
        ),
        KNOTS,
        V,
        INSIDE,
    ),
    "spline's ends": (
        lambda s, x, y: [
            s.interpolate.CubicSpline(x[:n], y[:n], bc_type=ends)(POINTS)
            for n, ends in [
                (2, "not-a-knot"),
                (3, "not-a-knot"),
                (3, ("natural", "not-a-knot")),
                (4, ((1, y[5]), (2, y[4]))),
            ]
        ],
        KNOTS,
        V,
    ),
    "interp1d": (
        lambda s, x, y, at: [
            s.interpolate.interp1d(x[::-1], y, "linear", 0, fill_value="extrapolate")(at),
            s.interpolate.interp1d(x, y.T, "cubic", bounds_error=False, fill_value=(1, 2))(at),
            *(
                s.interpolate.interp1d(x, y[:, 0], kind)(INSIDE)
                for kind in ("nearest", "nearest-up", "previous", "next", "zero")
            ),
        ],
        KNOTS,
        M,
        POINTS,
    ),
    "grid": (
        lambda s, x, y, at: [
            s.interpolate.RegularGridInterpolator((x, x[4::-1]), y)(at),
            s.interpolate.RegularGridInterpolator((x, x[:5]), y, "nearest")((at[0, 0], at[0, 1])),
            s.interpolate.RegularGridInterpolator([x], y, "linear", False, None)(POINTS[0]),
            s.interpolate.RegularGridInterpolator([x], y, "linear", False, 3.0)(POINTS[0]),
        ],
        KNOTS,
        M,
        INSIDE,
    ),
    "map_coordinates": (lambda s, y, at: s.ndimage.map_coordinates(y, at, cval=2), M, POINTS),
    "convolutions": (
        lambda s, x, k: [
            s.signal.convolve(x, k[:2], "same"),
            s.signal.correlate(k[0], x[0], "valid"),
            s.signal.fftconvolve(x, k[:1], axes=1),
            s.signal.convolve2d(x, k[:2], "same", "symm"),
        ],
        M,
        SQUARE,
    ),
    "lfilter": (
        lambda s, b, x: [
            *s.signal.lfilter(b[:2], b[2:] + np.eye(4)[0] * 4, x, 0, x[:3]),
            *s.signal.lfilter(b, 2, x[0, :2], zi=x[1]),
            s.signal.lfilter(1, [1, b[0]], x),
        ],
        V,
        M,
    ),
    "dct": (lambda s, x: [s.fft.dct(x, n=7), s.fft.idctn(x, 1, norm="ortho")], M),
    "solve_banded": (bands, M.T[:4], V),
    "sqrtm": (lambda s, a: s.linalg.sqrtm(a + 4 * np.eye(3)), SQUARE),
    "qr and svd": (
        lambda s, a: [
            *s.linalg.qr(a),
            *s.linalg.qr(a, mode="economic"),
            *s.linalg.qr(a, mode="r"),
            *map(abs, s.linalg.svd(a, full_matrices=False)),
            s.linalg.svd(a, compute_uv=False),
        ],
        M,
    ),
    "sliding windows": (
        lambda s, x: [
            np.lib.stride_tricks.sliding_window_view(x, (2, 3)),
            np.lib.stride_tricks.sliding_window_view(x, (2, 3), (0, 0)),
        ],
        M,
    ),
    "quad": (
        lambda s, x: s.integrate.quad(lambda t, k: np.sin(k * t + x[0]), x[1], x[2], x[3])[0],
        V,
    ),
    "brentq": (lambda s, x: s.optimize.brentq(lambda t: np.sin(3 * t) + x[0] - t / 4, -30, 31), V),
    "fsolve": (
        lambda s, x: s.optimize.fsolve(
            lambda u: [u[0] ** 3 + u[0] - x[0] * u[1], 4 * u[1] - np.cos(u[0]) - x[1]],
            [0, 0],
            xtol=1e-12,
        ),
        V,
    ),
}


def as_arrays(result):
    return pb.tree.map(np.asarray, result)


@pytest.mark.parametrize("name", CASES)
def test_values_and_two_derivatives_are_scipys(name):
    function, *arrays = CASES[name]
    expected = as_arrays(function(scipy, *arrays))
    weights = pb.tree.map(lambda y: draw(generator(), y.shape), expected)
    tangents = [draw(generator(name), x.shape) for x in arrays]

    def gradient(*arrays):
        values, pull = pb.vjp(lambda *xs: function(pb.scipy, *xs), *arrays)
        return values, pull(weights)

    (values, first), (changes, second) = pb.jvp(gradient, tuple(arrays), tuple(tangents))
    assert_close(values, expected)
    slopes = as_arrays(difference(lambda *xs: function(scipy, *xs), arrays, tangents))
    assert_close(changes, slopes, 1e-5)
    assert pairing(first, tangents) == pytest.approx(pairing(changes, weights), 1e-7)
    assert_close(second, difference(lambda *xs: gradient(*xs)[1], arrays, tangents), 1e-5)


@pytest.mark.parametrize("name", CASES)
def test_staged_lanes_match_a_loop(name):
    function, *arrays = CASES[name]
    lanes = [[scale * x for x in arrays] for scale in (1, 1.01)]
    looped = pb.tree.map(lambda *ys: np.stack(ys), *(function(scipy, *lane) for lane in lanes))
    compiles = SOAK or name in ("brentq", "sqrtm")
    run = (pb.jit if compiles else staged)(pb.vmap(lambda *xs: function(pb.scipy, *xs)))
    assert_close(run(*map(np.stack, zip(*lanes))), looped)


@pytest.mark.parametrize(
    "mode", ["constant", "grid-constant", "mirror", "wrap", "nearest", "reflect", "grid-wrap"]
)
def test_map_coordinates_extends_an_image_as_scipy_does(mode):
    image, at = draw(generator(), (14, 15)), [np.linspace(-20, 33, 41), np.linspace(18.2, -3, 41)]
    for order, prefilter in [(0, True), (1, True), (3, True), (3, False)]:
        options = {"order": order, "mode": mode, "cval": 0.5, "prefilter": prefilter}
        found, expected = (
            s.ndimage.map_coordinates(image, at, **options) for s in (pb.scipy, scipy)
        )
        assert_close(found, expected)
    pixels = (20 * image).astype(np.int16)
    assert_close(*(s.ndimage.map_coordinates(pixels, at, None, 1, mode) for s in (pb.scipy, scipy)))


def test_every_option_of_the_transforms_and_convolutions():
    def check(module, name, *args, **kwargs):
        functions = (getattr(getattr(s, module), name) for s in (pb.scipy, scipy))
        assert_close(*(function(*args, **kwargs) for function in functions))

    for name, type, norm in itertools.product(["dct", "idct"], range(1, 5), [None, "ortho"]):
        check("fft", name, M, type, 4, 0, norm)
    check("fft", "dctn", (M + 1j).astype(np.complex64), 3, (3, 7))
    check("fft", "dctn", M, 3, norm="forward", orthogonalize=True)
    for name in set(pb.scipy.fft.__all__) - {"fftfreq", "rfftfreq"}:
        check("fft", name, M)
    for mode, (x, y) in itertools.product(["full", "same", "valid"], [(M, M[:2, :4]), (SQUARE, M)]):
        check("signal", "convolve", x, y, mode)
        check("signal", "correlate", x, 1j * y, mode, "fft")
        for boundary in ("fill", "wrap", "symm"):
            check("signal", "convolve2d", x, y, mode, boundary, 2)
    check("signal", "convolve", [1, 2, 3], [4, 5], method="fft")
    check("signal", "fftconvolve", M, V[None], "valid")
    check("linalg", "sqrtm", SQUARE - 4 * np.eye(3))


def test_a_cubic_grid_is_a_spline_along_each_axis():
    found = pb.scipy.interpolate.RegularGridInterpolator((KNOTS, KNOTS[:5]), M, "cubic")(INSIDE)
    expected = scipy.interpolate.RectBivariateSpline(KNOTS, KNOTS[:5], M).ev(*INSIDE.T)
    assert_close(found, expected)


def test_a_long_uneven_spline_is_exact_and_a_tree():
    x = np.cumsum(np.exp(3 * draw(generator(), 400)))
    spline = pb.scipy.interpolate.CubicSpline(x, np.sin(x))
    found = staged(lambda spline: spline.derivative()(x))(spline)
    assert_close(found, scipy.interpolate.CubicSpline(x, np.sin(x))(x, 1))


INTEGRALS = {
    "a singular end": (lambda a: quad(lambda x: x**-a, 0, 1), 0.7, lambda a: 1 / (1 - a)),
    "the whole line": (
        lambda a: quad(lambda x: np.exp(-a * x * x), np.inf, -np.inf),
        2.0,
        lambda a: -np.sqrt(np.pi / a),
    ),
    "an overflowing tail": (
        lambda a: quad(lambda x: x**3 / (np.exp(x / a) - 1), 0, np.inf),
        2.0,
        lambda a: (np.pi * a) ** 4 / 15,
    ),
    "a value that needs no work": (
        lambda a: quad(lambda x: a * np.sin(90 * x), 0, 3),
        0.0,
        lambda a: a * (1 - np.cos(270)) / 90,
    ),
    "a moving jump": (
        lambda a: quad(lambda x: x if x < a else 2, 0, 1, points=[a]),
        0.3,
        lambda a: a * a / 2 + 2 * (1 - a),
    ),
    "a moving jump that is not named": (
        lambda a: quad(lambda x: x if x * x < a else 2 * a, 1, 0),
        0.3,
        lambda a: -a / 2 - 2 * a * (1 - a**0.5),
    ),
    "a jump that is named as a constant": (
        lambda a: quad(lambda x: np.exp(-x) * (x > a), 0, np.inf, points=[0.3]),
        0.3,
        lambda a: np.exp(-a),
    ),
    "a moving kink": (lambda a: quad(lambda x: abs(x - a), -1, 1), 0.0, lambda a: 1 + a * a),
    "kinks that a float hits exactly": (
        lambda a: quad(lambda x: np.clip(x, a, 2 * a), 0, 2),
        0.37,
        lambda a: 4 * a - 1.5 * a * a,
    ),
    "a jump in two steps": (
        lambda a: quad(lambda x: np.sign(x - a) + (x < a) * x - (x > a) * x, 0, 1),
        0.37,
        lambda a: 0.5 - 2 * a + a * a,
    ),
    "a jump that rounding makes wide": (
        lambda a: quad(lambda x: np.sign(x + 1 - a), 0, 1),
        1.05,
        lambda a: 3 - 2 * a,
    ),
    "moving steps": (lambda a: quad(lambda x: np.floor(a * x), 0, 1), 3.5, lambda a: 3 - 6 / a),
    "a jump at a limit": (
        lambda a: quad(lambda x: np.where(x > a, np.exp(-x), 0), a, np.inf),
        0.5,
        lambda a: np.exp(-a),
    ),
    "an edge that stays": (
        lambda a: quad(lambda x: x * pb.scipy.stats.gamma.pdf(x, 0.5, scale=a), 0, np.inf),
        2.0,
        lambda a: a / 2,
    ),
    "no width": (lambda a: quad(np.exp, 1, a), 1.0, lambda a: np.exp(a) - np.e),
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_an_awkward_integral_has_its_derivatives(name):
    integral, a, exact = INTEGRALS[name]
    found, expected = (
        pb.jvp(pb.value_and_grad(f), (a,), (1.0,)) for f in (lambda a: integral(a)[0], exact)
    )
    assert_close(found, expected, 1e-7)


def test_jumps_that_coincide_and_part_give_no_finite_derivative():
    def area(a):
        return quad(lambda x: 1.0 * (x > 0.5) + (x > a), 0, 1)[0]

    assert np.isnan(pb.grad(area)(0.5))
    assert_close(pb.grad(area)(0.4), -1.0)


def test_a_complex_integral():
    assert_close(quad(lambda x: np.exp(1j * x), 0, np.pi, complex_func=True)[0], 2j)


FAILURES = {
    "not finite, or did not converge": lambda a: quad(lambda x: a / x, 0, 1, limit=5)[0],
    "different signs": lambda a: brentq(lambda x: x * x + a, -1, 1),
    "in 2 steps": lambda a: brentq(lambda x: x**3 - a, -9, 9, maxiter=2),
    "no root was found": lambda a: fsolve(lambda x: x * x + a, 1.0)[0],
    "must be finite, and rise": lambda a: pb.scipy.interpolate.CubicSpline([0, 2, a], V[:3])(0),
    "outside the range": lambda a: pb.scipy.interpolate.interp1d([0, 0.5], [1, 2])(a),
    "singular": lambda a: pb.scipy.linalg.solve_banded((0, 0), [[a - 1]], [1])[0],
}


def test_a_failure_raises_or_is_nan_when_compiled():
    for message, function in FAILURES.items():
        with pytest.raises((ValueError, RuntimeError), match=message):
            function(1.0)
    compiled = list(FAILURES.values())[0 if SOAK else -4 :]
    assert np.isnan(pb.jit(lambda a: [f(a) for f in compiled])(1.0)).all()
    x, _, status, _ = fsolve(lambda x: x * x + 1, 1.0, full_output=True)
    assert (np.isnan(x), status) == (True, 5)


def test_a_root_of_a_singular_matrix_has_no_finite_derivative():
    with pytest.warns(scipy.linalg.LinAlgWarning):
        gradient = pb.grad(lambda a: pb.scipy.linalg.sqrtm(a).sum())(pnp.diag(pnp.arange(2.0)))
    assert np.isnan(gradient).all()


def test_the_array_api_setting_changes_nothing():
    code = (
        "import pullback as pb, scipy.special as s\n"
        "x = pb.numpy.array(0j)\n"
        "print(pb.grad(s.expit)(0.0), pb.grad(s.erf)(0.0).round(3), type(s.erf(x)).__name__)"
    )
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["0.25", "1.128", "complex128"]


def test_a_nan_stays_in_its_lane_or_group_of_a_convolution():
    def both(x, w):
        grouped = pb.lax.conv_general_dilated(
            x[None], w[:, None], [1], "SAME", feature_group_count=3
        )
        return pb.vmap(pnp.convolve)(x, w), grouped[0]

    x, w = np.ones((3, 6)), np.arange(9.0).reshape(3, 3)
    x[1, 2] = np.nan
    for compiled, direct in zip(pb.jit(both)(x, w), both(x, w)):
        assert np.isfinite(compiled[::2]).all()
        np.testing.assert_array_equal(compiled, direct)
