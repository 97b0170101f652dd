"""GradBench's eleven evals, written from their mathematics as a user would, with synthetic data.

Each takes a system, Pullback or JAX, and its sizes, and gives a function and its arguments. Where
an eval nests loops that run until convergence, it is in forward mode, as JAX has no other.
"""

import itertools

import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def log_sum_exp(xp, x):
    """By hand, along the last axis, as the evals ask."""
    largest = xp.max(x, axis=-1, keepdims=True)
    return xp.log(xp.sum(xp.exp(x - largest), axis=-1)) + largest[..., 0]


def gmm(s, d, k, n):
    """The gradient of a Gaussian mixture's log posterior, with a Wishart prior."""
    xp = s.numpy
    rows, columns = np.tril_indices(d, -1)

    def objective(alpha, mu, q, lower, x):
        factor = xp.zeros((k, d, d)).at[:, rows, columns].set(lower)
        factor = factor + xp.exp(q)[:, :, None] * xp.eye(d)
        whitened = xp.einsum("kij,nkj->nki", factor, x[:, None] - mu)
        terms = alpha + q.sum(1) - 0.5 * xp.sum(whitened**2, axis=-1)
        prior = -0.5 * (xp.sum(xp.exp(q) ** 2) + xp.sum(lower**2))
        return xp.sum(log_sum_exp(xp, terms)) - n * log_sum_exp(xp, alpha) + prior

    parameters = normal(k), normal(k, d), normal(k, d, seed=1) / 4, normal(k, len(rows)) / d
    return s.grad(objective, (0, 1, 2, 3)), *parameters, normal(n, d)


def rotated(xp, axis, point):
    """Rodrigues's formula. The axis's length is the angle."""
    angle = xp.sqrt(xp.sum(axis**2))
    unit, cos = axis / angle, xp.cos(angle)
    return point * cos + xp.cross(unit, point) * xp.sin(angle) + unit * (unit @ point) * (1 - cos)


def ba(s, cameras, points, observations):
    """The blocks of a bundle adjustment's Jacobian."""
    xp = s.numpy

    def error(camera, point, weight, feature):
        seen = rotated(xp, camera[:3], point - camera[3:6])
        flat = seen[:2] / seen[2]
        radius = xp.sum(flat**2)
        distorted = flat * (1 + camera[9] * radius + camera[10] * radius**2)
        return weight * (distorted * camera[6] + camera[7:9] - feature)

    def jacobian(all_cameras, all_points, weights, pairs, features):
        given = all_cameras[pairs[:, 0]], all_points[pairs[:, 1]], weights, features
        blocks = s.vmap(s.jacrev(error, (0, 1, 2)))(*given)
        return blocks, s.vmap(s.grad(lambda w: 1 - w**2))(weights)

    pairs = np.arange(observations)[:, None] % [cameras, points]
    data = normal(cameras, 11) / 4, normal(points, 3) + np.array([0, 0, 20]), normal(observations)
    return jacobian, *data, pairs, normal(observations, 2)


def ht(s, vertices, points):
    """The Jacobian of a skinned hand of 22 bones in its 26 angles and offsets, and in the `us`."""
    xp = s.numpy
    parents = [-1, *itertools.chain(*([0, n, n + 1, n + 2] for n in range(1, 21, 4))), 0]

    def turn(a, b, c):
        """A rotation about three axes in turn, as a 4 x 4 matrix."""
        (ca, cb, cc), (sa, sb, sc) = xp.cos(xp.stack([a, b, c])), xp.sin(xp.stack([a, b, c]))
        x = xp.array([[1, 0, 0], [0, ca, -sa], [0, sa, ca]])
        y = xp.array([[cc, 0, sc], [0, 1, 0], [-sc, 0, cc]])
        z = xp.array([[cb, -sb, 0], [sb, cb, 0], [0, 0, 1]])
        return xp.eye(4).at[:3, :3].set(z @ y @ x)

    def errors(theta, us, relative, inverse, rest, weights, triangles, targets):
        angles = xp.zeros((22, 3))
        for finger in range(5):
            bone, first = 2 + 4 * finger, 6 + 4 * finger
            angles = angles.at[bone, :2].set(theta[first : first + 2])
            angles = angles.at[bone + 1 : bone + 3, 0].set(theta[first + 2 : first + 4])
        local = relative @ s.vmap(turn)(*angles.T)
        absolute = []
        for bone, parent in enumerate(parents):
            absolute.append(local[bone] if parent < 0 else absolute[parent] @ local[bone])
        moved = (xp.stack(absolute) @ inverse)[:, :3] @ rest
        skin = xp.sum(moved * weights[:, None], axis=0).T
        skin = s.vmap(lambda point: rotated(xp, theta[:3], point))(skin) + theta[3:6]
        shares = xp.concatenate([us, 1 - us.sum(1, keepdims=True)], axis=1)
        return targets - xp.sum(shares[:, :, None] * skin[triangles], axis=1)

    def jacobian(theta, us, *model):
        def along(column):
            direction = xp.zeros_like(us).at[:, column].set(1)
            return s.jvp(lambda us: errors(theta, us, *model), (us,), (direction,))[1]

        return s.jacfwd(errors)(theta, us, *model), along(0), along(1)

    frames = np.eye(4) + normal(2, 22, 4, 4) / 10
    triangles = np.random.default_rng(0).integers(vertices, size=(points, 3))
    model = *frames, normal(4, vertices), abs(normal(22, vertices)) / 22, triangles
    return jacobian, normal(26), abs(normal(points, 2)) / 4, *model, normal(points, 3)


def lstm(s, layers, length, width=14):
    """The gradient of an LSTM with diagonal weights, which predicts a sequence of bits."""
    xp = s.numpy

    def sigmoid(x):
        return 1 / (1 + xp.exp(-x))

    def objective(main, extra, start, sequence):
        def step(state, pair):
            x, new = pair[0] * extra[0], []
            for (w, b), (hidden, cell) in zip(main, state):
                forget, ingate = sigmoid(x * w[0] + b[0]), sigmoid(hidden * w[1] + b[1])
                outgate, change = sigmoid(x * w[2] + b[2]), xp.tanh(hidden * w[3] + b[3])
                cell = cell * forget + ingate * change
                x = outgate * xp.tanh(cell)
                new.append(xp.stack([x, cell]))
            y = x * extra[1] + extra[2]
            return xp.stack(new), xp.sum(pair[1] * (y - xp.log(2 + xp.sum(xp.exp(y)))))

        terms = s.lax.scan(step, start, (sequence[:-1], sequence[1:]))[1]
        return -terms.mean() / width

    weights = normal(layers, 2, 4, width), normal(3, width), normal(layers, 2, width)
    return s.grad(objective, (0, 1)), *weights, (normal(length, width) > 0).astype(float)


def llsq(s, n, m):
    """The gradient of a polynomial's squared distance from the sign function."""
    xp = s.numpy

    def objective(x):
        t = -1 + xp.arange(n) * 2 / (n - 1)
        return 0.5 * xp.sum((xp.sign(t) - xp.sum(x * t[:, None] ** xp.arange(m), axis=1)) ** 2)

    return s.grad(objective), normal(m)


def lse(s, n):
    return s.grad(lambda x: log_sum_exp(s.numpy, x)), 30 * normal(n)


def det(s, size):
    """The gradient of a determinant by minors, with all minors of one size taken together."""
    xp = s.numpy

    def determinant(a):
        minors, factors = a[None], xp.ones(1)
        for n in range(size, 1, -1):
            others = np.array([[c for c in range(n) if c != column] for column in range(n)])
            signs = (-1.0) ** np.arange(n)
            factors = (factors[:, None] * signs * minors[:, 0]).ravel()
            minors = xp.swapaxes(minors[:, 1:, others], 1, 2).reshape(-1, n - 1, n - 1)
        return xp.sum(factors * minors.ravel())

    return s.grad(determinant), normal(size, size)


def ode(s, n, steps):
    """The gradient of the last unknown of a chain of integrators, after Runge-Kutta steps."""
    xp, h = s.numpy, 2 / steps

    def last(x):
        def slope(y):
            return x * xp.concatenate([xp.ones(1), y[:-1]])

        def step(y, _):
            k1 = slope(y)
            k2 = slope(y + h / 2 * k1)
            k3 = slope(y + h / 2 * k2)
            return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3)), None

        return s.lax.scan(step, xp.zeros(n), length=steps)[0][-1]

    return s.grad(last), 1 + abs(normal(n))


def kmeans(s, k, n, d):
    """Newton's direction for k-means, whose Hessian is diagonal."""
    xp = s.numpy

    def direction(centroids, points):
        def cost(centroids):
            return xp.sum(xp.min(xp.sum((points[:, None] - centroids) ** 2, axis=-1), axis=1))

        gradient, diagonal = s.jvp(s.grad(cost), (centroids,), (xp.ones_like(centroids),))
        return gradient / diagonal

    points = normal(n, d)
    return direction, points[:k] + 0.01, points


def argmin(s, f, start):
    """Gradient descent whose step doubles after ten successes, and halves after a failure."""
    xp, gradient = s.numpy, s.jacfwd(f)

    def goes_on(state):
        _, _, slope, step, _ = state
        return (xp.sum(slope**2) > 1e-10) & (xp.sum((step * slope) ** 2) > 1e-10)

    def descend(state):
        x, value, slope, step, successes = state
        trial = x - step * slope
        lower = f(trial)
        better, doubles = lower < value, successes == 9
        return (
            xp.where(better, trial, x),
            xp.where(better, lower, value),
            xp.where(better, gradient(trial), slope),
            xp.where(better, xp.where(doubles, 2 * step, step), step / 2),
            xp.where(better & ~doubles, successes + 1, 0),
        )

    return s.lax.while_loop(goes_on, descend, (start, f(start), gradient(start), 1e-2, 0))[0]


def saddle(s, start):
    def f(x, y):
        return s.numpy.sum(x**2) - s.numpy.sum(y**2)

    def solve(start):
        def best_reply(x):
            return argmin(s, lambda y: -f(x, y), start)

        x = argmin(s, lambda x: f(x, best_reply(x)), start)
        return x, best_reply(x)

    return solve, np.full(2, start)


def particle(s, start):
    """The control that steers a charged particle through the origin."""
    xp = s.numpy

    def miss(w):
        charges = xp.array([[10.0, 10.0 - w[0]], [10.0, 0.0]])
        force = s.grad(lambda x: -xp.sum(1 / xp.sqrt(xp.sum((x - charges) ** 2, axis=1))))

        def advance(state):
            x, v = state
            return x + 0.1 * v, v + 0.1 * force(x)

        first = xp.array([0.0, 8.0]), xp.array([0.75, 0.0])
        x, v = s.lax.while_loop(lambda state: state[0][1] + 0.1 * state[1][1] > 0, advance, first)
        return (x[0] - x[1] / v[1] * v[0]) ** 2

    return lambda w: argmin(s, miss, w), np.array([start])


EVALS = [
    (gmm, (10, 25, 1000), (32, 25, 2000)),
    (ba, (49, 7776, 31843), (138, 19878, 85217)),
    (ht, (544, 192), (10000, 1600)),
    (lstm, (2, 1024), (4, 4096)),
    (llsq, (1024, 128), (16392, 128)),
    (lse, (10_000,), (1_280_000,)),
    (det, (6,), (9,)),
    (ode, (1000, 100), (100_000, 10)),
    (kmeans, (10, 1000, 8), (100, 10_000, 16)),
    (saddle, (1.0,), (100.0,)),
    (particle, (0.0,), (-0.1,)),
]
