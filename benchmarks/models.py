"""Programs to compile. Each takes a system, Pullback or JAX, and gives a function and its data."""

from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks.small_programs import rosenbrock


class Data:
    """Seeded arrays of one dtype."""

    def __init__(self, dtype):
        self.rng, self.dtype = np.random.default_rng(0), dtype

    def normal(self, *shape):
        return self.rng.normal(size=shape).astype(self.dtype)

    def weights(self, *shape):
        return self.normal(*shape) / float(np.prod(shape[:-1])) ** 0.5

    def layers(self, *widths):
        return [(self.weights(m, n), self.weights(n)) for m, n in pairwise(widths)]

    def labels(self, count):
        return np.eye(10, dtype=self.dtype)[self.rng.integers(10, size=count)]


def classifier_loss(s, layers, x, labels):
    for weights, bias in layers[:-1]:
        x = s.nn.relu(x @ weights + bias)
    logits = x @ layers[-1][0] + layers[-1][1]
    return -s.numpy.mean(s.numpy.sum(labels * s.nn.log_softmax(logits), -1))


def mlp_step(s, data):
    def step(layers, x, labels):
        loss, slopes = s.value_and_grad(partial(classifier_loss, s))(layers, x, labels)
        return loss, s.tree.map(lambda w, g: w - 0.1 * g, layers, slopes)

    return step, data.layers(784, 256, 256, 10), data.normal(128, 784), data.labels(128)


def convolutional_net(s, data):
    def loss(parameters, x, labels):
        kernels, layers = parameters
        for kernel in kernels:
            x = s.lax.conv_general_dilated(
                x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            window = (1, 2, 2, 1)
            x = s.lax.reduce_window(s.nn.relu(x), -np.inf, s.lax.max, window, window, "VALID")
        return classifier_loss(s, layers, x.reshape(len(x), -1), labels)

    parameters = [data.weights(3, 3, 1, 16), data.weights(3, 3, 16, 32)], data.layers(1568, 10)
    return s.grad(loss), parameters, data.normal(32, 28, 28, 1), data.labels(32)


def transformer_block(s, data):
    xp = s.numpy

    def normalised(x):
        return (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + 1e-5)

    def loss(w, x):
        q, k, v = ((normalised(x) @ w[name]).reshape(8, 64, 4, 32) for name in "qkv")
        scores = xp.einsum("bqhd,bkhd->bhqk", q, k) / 32**0.5
        scores = xp.where(xp.tril(xp.ones((64, 64), bool)), scores, -1e9)
        x = x + xp.einsum("bhqk,bkhd->bqhd", s.nn.softmax(scores), v).reshape(x.shape) @ w["o"]
        return xp.mean((x + s.nn.gelu(normalised(x) @ w["up"]) @ w["down"]) ** 2)

    weights = {name: data.weights(128, 128) for name in "qkvo"}
    weights |= {"up": data.weights(128, 512), "down": data.weights(512, 128)}
    return s.grad(loss), weights, data.normal(8, 64, 128)


def recurrent_net(s, data, batch=32, width=128):
    def loss(weights, h, xs):
        def step(h, x):
            h = s.numpy.tanh(x @ weights[0] + h @ weights[1] + weights[2])
            return h, h

        return s.numpy.mean(s.lax.scan(step, h, xs)[1] ** 2)

    weights = data.weights(64, width), data.weights(width, width), data.weights(width)
    return s.grad(loss), weights, data.normal(batch, width), data.normal(100, batch, 64)


def gaussian_mixture(s, data):
    def loss(parameters, x):
        logits, means, log_scales = parameters
        z = (x[:, None, :] - means) * s.numpy.exp(-log_scales)
        densities = -0.5 * s.numpy.sum(z**2, -1) - s.numpy.sum(log_scales, -1)
        return -s.numpy.mean(s.scipy.special.logsumexp(densities + s.nn.log_softmax(logits), 1))

    parameters = data.normal(10), data.normal(10, 8), 0.1 * data.normal(10, 8)
    return s.value_and_grad(loss), parameters, data.normal(5000, 8)


def ode_solve(s, data, dt=0.001):
    def loss(p, start):
        def lorenz(state):
            x, y, z = state
            return s.numpy.stack([p[0] * (y - x), x * (p[1] - z) - y, x * y - p[2] * z])

        def step(y, _):
            a = lorenz(y)
            b = lorenz(y + dt / 2 * a)
            c = lorenz(y + dt / 2 * b)
            y = y + dt / 6 * (a + 2 * b + 2 * c + lorenz(y + dt * c))
            return y, y

        return s.numpy.mean(s.lax.scan(step, start, length=1000)[1] ** 2)

    return s.grad(loss), np.array([10, 28, 8 / 3], data.dtype), data.normal(3)


def n_body_forces(s, data):
    def energy(x, masses):
        squares = s.numpy.sum((x[:, None] - x[None]) ** 2, -1)
        return -s.numpy.sum(masses[:, None] * masses / s.numpy.sqrt(squares + 0.01))

    return s.grad(energy), data.normal(500, 3), abs(data.normal(500))


def per_example_gradients(s, data):
    function = s.vmap(s.grad(partial(classifier_loss, s)), (None, 0, 0))
    return function, data.layers(64, 64, 64, 10), data.normal(128, 64), data.labels(128)


def hessian(s, data):
    def loss(w, x):
        return rosenbrock(s.numpy, w) + s.numpy.sum(s.nn.softplus(x @ w))

    return s.hessian(loss), data.normal(200), data.weights(200, 500).T.copy()


MODELS = {
    "MLP step": mlp_step,
    "convolutional net": convolutional_net,
    "transformer block": transformer_block,
    "recurrent net": recurrent_net,
    "Gaussian mixture": gaussian_mixture,
    "ODE solve": ode_solve,
    "n-body forces": n_body_forces,
    "per-example gradients": per_example_gradients,
    "Hessian": hessian,
}
