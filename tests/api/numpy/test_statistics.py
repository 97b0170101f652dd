"""Statistics give one answer: at every size, in half precision, and for invalid arguments."""

import pickle

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import MODES, assert_close, generator

X = np.array([3.0, 1.0, 2.0, 5.0])
equal = np.testing.assert_array_equal


def staged(function):
    return pb.jit(function, backend="numpy")


INVALID = {
    "quantile": (lambda x, q: pnp.quantile(x, q), 50.0),
    "percentile": (lambda x, q: pnp.percentile(x, q), -1),
    "nanquantile": (lambda x, q: pnp.nanquantile(x, q, method="lower"), np.nan),
    "weights": (lambda x, w: pnp.quantile(x, 0.5, method="inverted_cdf", weights=w), X - 2),
    "histogram data": (lambda x, a: pnp.histogram(a, weights=x)[0], X * [1, 1, 1, np.nan]),
    "histogram range": (lambda x, end: pnp.histogram(x, 2, (0, end), x)[0], -1.0),
    "histogram edges": (lambda x, edges: pnp.histogram2d(x, x, edges)[0], X),
    "fweights": (lambda x, w: pnp.cov(x, fweights=w), X / 2),
    "aweights": (lambda x, w: pnp.cov(x, aweights=w), X - 2),
    "interp": (lambda x, period: pnp.interp(x, x, x, period=period), 0.0),
    "geomspace": (lambda x, stop: pnp.geomspace(x[0], stop, 3), 0.0),
}


@pytest.mark.parametrize("name", INVALID)
def test_an_invalid_argument_raises_if_known_and_gives_nan_if_traced(name):
    function, bad = INVALID[name]
    for run in (lambda f: f, staged):
        with pytest.raises(ValueError, match=r"must|zero|finite"):
            run(lambda x: function(x, bad))(X)
    assert np.isnan(staged(function)(X, bad)).all()


def test_an_invalid_traced_argument_spoils_gradients_and_integers_too():
    assert np.isnan(staged(pb.grad(pnp.quantile))(X, 50.0)).any()
    equal(staged(pnp.digitize)(2.5, X), np.iinfo(int).min)
    assert np.isnan(pnp.average(X, weights=[1, -1, 0, 0]))


@pytest.mark.parametrize("size", [10, 5000])
def test_size_changes_neither_dtypes_nor_the_input(size):
    given = np.linspace(1, 0, size, dtype="f4")
    x, labels = pnp.array(given), pnp.zeros(size, int)
    results = pnp.interp(x, x[::-1], x), pnp.vander(x, 2), pnp.bincount(labels, x)
    assert {y.dtype.name for y in results} == {"float32"}
    assert pnp.median(x, overwrite_input=True) == pytest.approx(0.5)
    with pytest.raises(NotImplementedError, match="out"):
        pnp.nancumsum(x, out=x)
    equal(x, given)
    equal(pnp.argpartition(x, 3), staged(lambda x: pnp.argpartition(x, 3))(x))


IN_HALF = {
    "mean": lambda x: pnp.mean(x, where=x > 0),
    "nanstd": pnp.nanstd,
    "average": lambda x: pnp.average(x, weights=x),
    "cov": lambda x: pnp.cov(x, dtype=x.dtype),
    "corrcoef": lambda x: pnp.corrcoef(x, x[::-1], dtype=x.dtype),
    "trapezoid": lambda x: pnp.trapezoid(x, dx=1e-3),
    "bincount": lambda x: pnp.bincount(np.zeros(x.size, int), x / 64),
    "density": lambda x: pnp.histogram(x, 2, (0, 256), x, True)[0],
    "quantile": lambda x: pnp.quantile(x, pnp.array(0.25, x.dtype)),
    "interp": lambda x: pnp.interp(x[:3], pnp.array([-6e4, 6e4], x.dtype), x[:2]),
}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", IN_HALF)
def test_half_precision_is_rounded_only_at_the_end(name, dtype):
    x = pnp.array(generator(name).uniform(50, 250, 5000), dtype)
    result = IN_HALF[name](x)
    assert result.dtype == x.dtype
    np.testing.assert_allclose(result.astype(float), IN_HALF[name](x.astype(float)), rtol=8e-3)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1"])
def test_many_queries_find_the_places_that_bisection_does(side, dtype):
    rng = generator(dtype)
    table = np.sort(rng.uniform(20, 200, 40).round(1)).astype(dtype)
    queries = np.append(rng.uniform(0, 250, 9000).astype(dtype), table)
    if dtype[0] == "f":
        queries[:3] = np.nan, np.inf, -np.inf
    equal(pnp.searchsorted(table, queries, side), np.searchsorted(table, queries, side))


@pytest.mark.parametrize("mode", MODES)
def test_interp_beside_infinite_values_and_repeated_knots(mode):
    knots = np.array([0.0, 1, 2, 3, 4, 4, 5, 6, 6])
    values = np.array([-np.inf, 1, np.inf, np.inf, 2, 3, np.nan, 4, 7])
    at = np.append(np.arange(-1, 7, 0.5), [np.nan, np.inf, -np.inf])
    equal(MODES[mode](pnp.interp)(at, knots, values), np.interp(at, knots, values))


def test_compiled_code_rounds_edges_and_positions_as_numpy_does():
    x, q = np.arange(-30, 71) / 10, np.arange(101.0)

    def on_edges(xp, x, q):
        counts = [xp.histogram(x, bins)[0] for bins in (10, 25, 100)]
        return counts, xp.percentile(x, q, method="higher"), xp.unwrap(q * 180, period=360)

    assert_close(pb.jit(lambda x, q: on_edges(pnp, x, q))(x, q), on_edges(np, x, q))


GAPS, Z = np.array([2, np.nan, 1, np.nan, 2]), np.array([[1 + 2j, 1 + 3j], [2j, 1 - 1j]])
BYTES = np.array([100, 120, 110], np.uint8)
AS_IN_NUMPY = [
    lambda xp: xp.trapezoid(np.arange(6.0).reshape(2, 3), dx=np.array([1.0, 10, 100]), axis=0),
    lambda xp: xp.histogram2d(BYTES, BYTES, 1, weights=BYTES),
    lambda xp: xp.histogram(X, "sturges"),
    lambda xp: xp.unravel_index(BYTES, (3, 300)),
    lambda xp: xp.ravel_multi_index((BYTES, BYTES), (300, 7), ("raise", "wrap")),
    lambda xp: (xp.setdiff1d(GAPS, X[:1]), xp.setxor1d(GAPS, GAPS[:2])),
    lambda xp: xp.setxor1d(X, X + 1, assume_unique=True),
    lambda xp: xp.gradient(X * 1j, Z.ravel()),
    lambda xp: xp.mean(X + 0.9, dtype=int),
    lambda xp: xp.isin(BYTES, 356),
    lambda xp: xp.polysub(X, BYTES),
    lambda xp: xp.gradient(X[:3], BYTES[[1, 2, 0]]),
    lambda xp: xp.unwrap(np.array([0, 3, 6, 1, 9]), period=4),
    lambda xp: xp.quantile(X, [0, 0.3, 0.5, 1], method="inverted_cdf", weights=[2, 0, 1, 1]),
    lambda xp: xp.quantile(X, [0.125, 0.375, 0.625], method="closest_observation"),
    lambda xp: (xp.max(Z), xp.min(Z, 1, initial=1 + 1j, where=Z != 2j)),
    lambda xp: (xp.r_["1,2,0", X, X], xp.c_["0,2", X, X], xp.r_[X, 0, 1:3]),
]


@pytest.mark.parametrize("call", AS_IN_NUMPY)
def test_rarer_forms_match_numpy(call):
    assert_close(call(pnp), call(np))


def test_what_fills_the_places_that_have_no_value():
    equal(pnp.setdiff1d([3, 5], [5], size=3), [3, 0, 0])
    equal(pnp.intersect1d([3, 5], [5], return_indices=True, size=2), [[5, 5], [1, 2], [0, 1]])
    equal(pnp.roots([0.0, 1, -2], strip_zeros=False).real, [2, np.nan])
    equal(pnp.pad(X[:1], 1, lambda line, widths, axis, options: line.at[0].set(7)), [7, 3, 0])
    equal(pnp.pad([[1]], {-1: (1, 0)}), [[0, 1]])
    equal(pnp.nanargmax([[np.nan, -np.inf], [np.nan, np.nan]], 1), [1, -1])


@pytest.mark.parametrize(
    ("function", "rest", "options"),
    [
        (np.histogram, (2, None, True), {}),
        (np.histogram2d, (X, 2, [(0, 5), (0, 6)], False, X.astype("f4")), {}),
        (np.quantile, (np.array([0.3]),), {}),
        (np.percentile, (30,), {"method": "lower"}),
        (np.average, (0, X.astype("f4")), {}),
        (np.polyfit, (X.astype("f4") ** 2, 1), {}),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_numpys_own_functions_keep_their_parameters_and_dtypes(function, rest, options, dtype):
    result = staged(lambda x: function(x, *rest, **options))(X.astype(dtype))
    assert_close(result, function(X.astype(dtype), *rest, **options), tol=1e-6)


def test_numpys_own_functions_keep_their_errors():
    with pytest.raises(ZeroDivisionError):
        staged(lambda x: np.average(x, weights=0 * X))(X)
    with pytest.raises(ValueError, match="negative"):
        pb.grad(lambda w: np.bincount([0, -1, 1, 1], w)[0])(X)
    equal(staged(lambda i: np.unravel_index(i, (2,)))(2), [np.iinfo(int).min])


def test_functions_made_in_families_pickle_by_name():
    for function in (pnp.nanstd, pnp.nanvar, pnp.nanquantile, pnp.percentile, pnp.nanmax):
        assert pickle.loads(pickle.dumps(function)) is function
