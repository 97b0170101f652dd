"""NumPy code as people write it gives the direct call's value, and its derivatives."""

import cmath
import collections
import contextlib
import copy
import dataclasses
import functools
import math
import operator
from math import tanh

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special
import scipy.stats
from numpy import array, zeros
from scipy.special import logsumexp

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, difference

X = np.array([0.7, -1.2, 0.4, 2.1, -0.3, 1.5])
TABLE = np.arange(12.0).reshape(4, 3)
LAPLACIAN = scipy.sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (6, 6), format="csr")
STAGED, UNJITTED = [], []
# NumPy 2.5 deprecates this, but programs still do it.
pytestmark = pytest.mark.filterwarnings("ignore:Setting the shape")


def staged(function):
    STAGED.append(function)
    return function


def unjitted(function):
    UNJITTED.append(function)
    return function


@staged
def creation(x):
    a, b, c, d = zeros(3), np.empty((2, 2)), np.full(2, x[0]), np.eye(2)
    a[1:], b[:], d[0, 1] = x[:2], x[2], x[3]
    e, f = np.ndarray(2), np.full_like(x, x[1])
    e[...] = x[4:]
    g = array([[x[0], 1], [2, x[1] ** 2]], order="F")
    return a, b, c, d, e, f, g, np.r_[a, 0, x[0]], np.c_[c, e], np.linspace(x[0], x[1], 3)


@staged
def lists_and_methods_of_real_arrays(x):
    total = np.sum([x[0], x[1] * x[2]]) + np.mean([x, x**2]) + np.linalg.norm([x[0], 2.0])
    return total, TABLE.dot(x[:3]), np.sin([x[0], x[1]]), TABLE[np.argmax(x[:4])] * x[0]


@staged
def results_made_from_globals(x):
    a, b, c, d = TABLE * 2, -TABLE, TABLE[[0, 1]], TABLE.copy()
    a[0], b[1], c[0, 0], d[2] = x[:3], x[3:], x[0], x[1]
    mask = TABLE > 4
    mask[0] = x[:3] > 0
    return a, b, c, d, mask * x[0]


@staged
def the_math_module(x):
    a, b = x[0], x[3]
    return (
        math.sin(a) * tanh(b) + math.log(b, 3) + math.hypot(a, b, 2) + math.atan2(a, b),
        math.erf(a) + math.lgamma(b) + math.floor(b) * a + math.fsum(x) + math.prod(x),
        abs(cmath.exp(complex(a, b))) + float(a) * int(b) + x[1].item() + round(b) * a,
        max(a, b) + min(x) + max(0, x[1]) + sum(map(math.cos, x.tolist())),
    )


@staged
def python_floats_stay_weak(x):
    return np.ones(2, np.float32) * float(x[0]), np.ones(2, np.float32) * x[0]


@staged
def questions_about_types(x):
    y = x * 2
    answers = [
        isinstance(y, np.ndarray), isinstance(y[0], np.ndarray), isinstance(y[0], float),
        isinstance(float(y[0]), np.floating), type(y) is np.ndarray, np.isscalar(y[0]),
        np.isscalar(y), np.iterable(y[0]), y[1:].base is None, np.shares_memory(y, y[1:]),
        np.asarray(y) is y, y.reshape(2, 3).T.flags.c_contiguous, isinstance(y > 0, np.ndarray),
    ]  # fmt: skip
    return np.array(answers) * x[0]


@staged
def casts(x):
    whole, single = np.zeros(3, int), np.zeros(3, np.float32)
    whole[:] = 3 * x[:3]
    whole[0] = x[3]
    single += 0.5 * np.round(x[:3])
    return whole * x[:3], single


@staged
def overlapping_updates(x):
    y = x.copy()
    y[1:] += y[:-1]
    y[:] = y[::-1]
    square = y[:4].reshape(2, 2)
    square += square.T
    square @= square
    square[0], square[1] = square[1], square[0]
    return y


@staged
def scalars_are_not_views(x):
    first, boxed = x[0], x[1, ...]
    x *= 3
    first += 1
    boxed += 1
    return first, x


@staged
def ufunc_options(x):
    out = np.zeros(6)
    np.divide(1, np.maximum(x, 0), out=out, where=x > 0)
    np.multiply(out, x, out)
    np.add.at(out, [0, 0, 2], x[:3])
    np.maximum.at(out, [1, 1], x[2:4])
    np.cumsum(out, out=out)
    np.add.reduce(x.reshape(2, 3), out=out[:3])
    x.clip(-1, 1, out=x)
    np.dot(TABLE, x[:3], out[2:])
    return out, x


@staged
def writing_functions(x):
    a = np.ones((3, 3))
    np.fill_diagonal(a, x[:3])
    np.copyto(a[0], x[3:], where=[True, False, True])
    np.put(a, [1, -1], x[:2])
    np.putmask(a, a < 0, x)
    np.place(a, a > 2, x[:2])
    np.put_along_axis(a, np.array([[2], [0], [1]]), x[:3, None], 1)
    a.flat[4] = x[0]
    a[1].fill(x[5] * x[4])
    y = x * np.array([1, np.nan, 1, 1, 1, 1]) ** np.array([1, 0, 1, 1, 1, 1])
    y.sort()
    y.shape = 2, 3
    return a, y


@staged
def complex_parts(x):
    z = np.zeros(3, complex)
    real = z.real
    z.imag = x[:3]
    real += x[3:]
    z[1:] *= z[0]
    return real, abs(z)


@staged
def masks(x):
    y, grid = x.copy(), np.outer(x, x)
    y[y > 0] = np.log(y[y > 0]) * x[y > 0]
    y[y < -1] = 0
    y[x < 0] += 1
    grid[x > 1, :2] = x[:2]
    grid[:, x < 0] *= 2
    return y, grid, x[x > 0].mean(), np.max(x[x < 0]), grid[x > 0].sum(axis=0)


@staged
def an_array_without_tracers_is_real(x):
    order, shape = np.zeros(6, int), np.array([2, 3])
    order[:] = np.arange(6)[::-1]
    noise = np.zeros(6)
    np.random.default_rng(0).random(out=noise)
    factor = scipy.linalg.cholesky(np.eye(2) + 1)
    factor[1, 0] = x[0]
    frame = pd.DataFrame({"a": noise})
    frame["b"] = order
    weights = np.array(frame.sum(axis=1))
    return (
        x[order].reshape(shape),
        factor,
        weights * x,
        [3, 4][order[-1]] * x,
        np.zeros(shape) + x[0],
    )


@staged
def a_library_changes_a_list(x):
    parts = [np.full(2, 1.0), x[:2], np.full(2, 2.0), np.full(2, 3.0)]
    last = parts[-1]
    np.random.default_rng(3).shuffle(parts)
    last[0] = x[0]
    return parts


@staged
def scipy_functions(x):
    matrix = np.eye(2)
    matrix[0, 1] = x[0]
    exponential = scipy.linalg.expm(matrix)
    exponential[0] *= 2
    density = scipy.stats.norm.logpdf(x, 1, 2) + scipy.stats.norm(x[0], 2).logpdf(x)
    return exponential, logsumexp(x), scipy.special.expit(x), density, LAPLACIAN @ x


@staged
def numpy_loops_over_callbacks(x):
    def scaled(row):
        row = row.copy()
        row[0] = math.exp(row[0])
        return row

    return (
        np.apply_along_axis(scaled, 0, x.reshape(2, 3)),
        np.vectorize(lambda a, b: math.sin(a) * b)(x, 2),
        np.fromfunction(lambda i, j: i * x[0] + j, (2, 2)),
        np.fromiter((math.cos(a) for a in x), float),
        np.piecewise(x, [x < 0], [np.sin, lambda a: a**2]),
        np.polynomial.chebyshev.chebval(0.3, x),
        np.poly1d([1.0, 2.0])(x),
    )


@dataclasses.dataclass
class Particle:
    start: float

    def __post_init__(self):
        self.state = np.zeros(2)
        self.state[0] = self.start

    @property
    def doubled(self):
        return np.array([2 * part for part in self.state])

    def __add__(self, other):
        return Particle(math.sin(self.start) + other.start)

    def __getitem__(self, n):
        return math.cos(self.state[n])

    def __call__(self, *, by):
        self.state += np.array([by, 1])


class Heavy(Particle):
    def __call__(self, *, by):
        super().__call__(by=math.exp(by))

    @staticmethod
    def mass(a):
        return math.exp(a)

    @classmethod
    def at(cls, a):
        return cls(cls.mass(a))


@staged
def classes(x):
    particle = Heavy.at(x[0])
    particle(by=x[1])
    twin = copy.deepcopy(particle)
    twin(by=x[2])
    return particle.doubled, (particle + twin)[0], twin.state


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@logged
def steps(a, *, count=2):
    for _ in range(count):
        a = math.sin(a)
        yield np.array([a, 1])


@staged
def python_constructs(x):
    @logged
    @logged
    def pair(a, b=1.0):
        return np.array([a, b])

    with np.errstate(all="ignore"):
        try:
            parts = {n: pair(*x[n : n + 2]) for n in range(2)}
            raise KeyError
        except KeyError:
            parts[2] = functools.partial(pair, b=x[0])(x[1])
    assert len(parts) == 3, "three"
    total = functools.reduce(operator.add, steps(x[0], count=3))
    return parts, total, functools.reduce(math.hypot, x)


@staged
def pullback_functions_inside(x):
    def step(total, a):
        return total + np.stack([np.sin(a), a]), None

    y = np.zeros(6)
    y[::2] = x[:3]
    slope = pb.grad(lambda a: np.sin(a) * y[0])(x[1])
    return pb.lax.scan(step, np.zeros(2), y)[0], pnp.tanh(y), slope


@staged
def a_long_scalar_loop(x):
    y = np.zeros((12, 3))
    y[0] = x[:3]
    for n in range(1, 12):
        for k in range(3):
            y[n][k] = math.sin(y[n - 1, k]) + x[k + 3] * y[n - 1][k - 1]
        y[[n, 0], 1] = y[[0, n], 1]
    return y


@unjitted
def branches_and_shapes_that_depend_on_values(x):
    kept = x[x > 0]
    while kept.sum() > 1.1:
        kept[np.argmax(kept)] /= 2
    y = np.zeros(len(kept) + int(x[3]))
    y[np.nonzero(kept > 0.22)] = sorted(kept[kept > 0.22], key=math.sin)
    return y if x[0] > 0 else -y


@staged
def shuffling_and_drawing(x):
    rows, items = x.reshape(3, 2).copy(), list(x)
    modern, legacy = np.random.default_rng(0), np.random.RandomState(0)
    modern.shuffle(rows)
    modern.shuffle(rows, axis=1)
    legacy.shuffle(rows)
    legacy.shuffle(items)
    return [
        (rows, items, rng.permutation(x), rng.choice(x, 2, replace=False), rng.normal(x, x**2),
         rng.uniform(x[1], x[0], 3), rng.exponential(x[0]), rng.normal(scale=x[0], size=2))
        for rng in (modern, legacy)
    ]  # fmt: skip


@staged
def sums_of_python_bools(x):
    a, b = float(x[0]), math.sin(x[2])
    return x * ((a > 0) + (b > 0)), x * ((x[0] > 0) + (b > 0)), x * (np.allclose(x, x) + True)


@unjitted
def python_numbers_keep_their_rules(x):
    a, b = float(x[0]), float(x[1])
    with pytest.raises(ZeroDivisionError):
        a / (b - b)
    assert (a > 0) is True
    return x * ((b > 0) - (b < 0)), (b**0.3).imag, np.array([1.0, 2.0] * np.argmax(x))


@unjitted
def a_range_that_depends_on_values(x):
    return np.arange(x[2], 2, x[0]), np.arange(x[3]), np.arange(x[1], 1, dtype=float)


@unjitted
def adding_jitter_until_cholesky_succeeds(x):
    results = []
    for cholesky in (np.linalg.cholesky, scipy.linalg.cholesky):
        matrix = np.diag(x)
        while True:
            try:
                results.append(cholesky(matrix))
                break
            except np.linalg.LinAlgError:
                matrix += np.eye(6)
    return results


@functools.singledispatch
def by_class(x):
    return 1


@by_class.register
def _(x: float):
    return math.exp(x)


@staged
def asking_whether_it_is_a_scalar(x):
    s = x[0]
    answers = [hasattr(y, name) for y in (x, s, float(s)) for name in ("__len__", "shape")]
    answers += [getattr(float(s), "ndim", 7), s.__class__ is np.float64, by_class(s), by_class(x)]
    return np.outer(answers, x)


@staged
def rare_views_and_arrays_without_axes(x):
    grid, _ = np.meshgrid(x[:2], x[2:], copy=False)
    np.diff(x, 0)[0] = x[3]
    np.linalg.matrix_power(x[:4].reshape(2, 2), 1)[0, 1] = x[4]
    chosen = alias = np.where(x[0] > 0, x[1], x[2])
    alias += 1
    column = x[0][None]
    column[0] *= 2
    return grid, x, chosen, column, np.ones_like(x[x > 0]).sum()


@contextlib.contextmanager
def workspace():
    yield np.zeros(3)


@staged
def new_arrays_from_the_standard_library(x):
    made = [abs(TABLE), sum([TABLE, TABLE]), copy.copy(TABLE), copy.deepcopy({0: [TABLE]})[0][0]]
    with workspace() as row:
        row += x[:3]
    for y in made:
        y[1] *= row
    return made


@staged
def pandas_takes_an_update_over(x):
    plain = np.ones(6)
    plain += pd.Series(X)
    x += pd.Series(X)
    return x.std(), plain.std()


class Point:
    @property
    def position(self):
        return self._position

    @position.setter
    def position(self, value):
        self._position = np.array(value)

    def __abs__(self):
        return math.hypot(*self.position)


@staged
def setters_and_recent_values(x):
    point = Point()
    point.position = x[0], x[1]
    return abs(point), np.mean(collections.deque(x, maxlen=3))


@unjitted
def trimming_gives_a_view(x):
    padded = np.r_[0, x, 0]
    np.trim_zeros(padded)[0] *= 2
    return padded


def as_vector(function, x):
    return np.concatenate([np.ravel(y) for y in pb.tree.leaves(function(x))])


def in_numpy(tree):
    return pb.tree.map(np.asarray, tree)


def each(functions):
    return pytest.mark.parametrize("function", functions, ids=lambda f: f.__name__)


@each(STAGED + UNJITTED)
def test_values_and_derivatives_are_those_of_the_direct_call(function):
    pure, x, tangent = pb.functionalize(function), X.copy(), np.cos(np.arange(6.0))
    expected = in_numpy(function(X.copy()))
    assert_close(pure(x), expected)
    assert_close(pb.vjp(pure, x)[0], expected)
    # The long step is for results in float32.
    step = 1e-2 if function is python_floats_stay_weak else 1e-6
    slope = difference(functools.partial(as_vector, function), [X], [tangent], step)
    for jacobian in (pb.jacrev, pb.jacfwd):
        assert_close(jacobian(functools.partial(as_vector, pure))(x) @ tangent, slope, 1e-5)
    gradient = pb.grad(lambda x: as_vector(pure, x).sum())(x)
    assert_close(gradient @ tangent, slope.sum(), 1e-5)
    assert_close(x, X)


@each(STAGED)
def test_jit_and_vmap_agree_with_the_direct_call(function):
    pure, expected = pb.functionalize(function), in_numpy(function(X.copy()))
    assert_close(pb.jit(pure, backend="numpy")(X), expected)
    assert_close(pb.tree.map(lambda y: y[1], pb.vmap(pure)(np.stack([X * 1.1, X]))), expected)


@each([masks, a_long_scalar_loop, overlapping_updates])
def test_second_derivatives_on_xla(function):
    def loss(x):
        return np.sum(as_vector(pb.functionalize(function), x) ** 2)

    tangent = np.cos(np.arange(6.0))
    expected = difference(pb.grad(loss), [X], [tangent])
    assert_close(pb.hessian(loss)(X) @ tangent, expected, 1e-6)
    assert_close(pb.jit(pb.grad(lambda x: pb.grad(loss)(x) @ tangent))(X), expected, 1e-6)
