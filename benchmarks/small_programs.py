"""Losses written for any NumPy-like module `xp`, and their arguments."""

from itertools import pairwise

import numpy as np


def rosenbrock(xp, x):
    return xp.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def chain(xp, x):
    for _ in range(100):
        x = xp.sin(x) * 1.01 + 0.1
    return xp.sum(x)


def mlp(xp, layers, inputs, targets):
    for weights, bias in layers[:-1]:
        inputs = xp.tanh(inputs @ weights + bias)
    weights, bias = layers[-1]
    return xp.mean((inputs @ weights + bias - targets) ** 2)


def logistic(xp, weights, inputs, labels):
    p = 1 / (1 + xp.exp(-(inputs @ weights)))
    return -xp.mean(labels * xp.log(p) + (1 - labels) * xp.log(1 - p))


def runge_kutta(xp, rates, y, step=0.05):
    def slope(y):
        meetings = y[0] * y[1]
        return xp.stack(
            [rates[0] * y[0] - rates[1] * meetings, rates[2] * meetings - rates[3] * y[1]]
        )

    for _ in range(20):
        a = slope(y)
        b = slope(y + step / 2 * a)
        c = slope(y + step / 2 * b)
        y = y + step / 6 * (a + 2 * b + 2 * c + slope(y + step * c))
    return xp.sum(y**2)


def gaussian_process(xp, logs, x, y, identity):
    scale, length, noise = xp.exp(logs)
    kernel = scale * xp.exp(-0.5 * ((x[:, None] - x[None, :]) / length) ** 2) + noise * identity
    return 0.5 * y @ xp.linalg.solve(kernel, y) + 0.5 * xp.linalg.slogdet(kernel)[1]


def entry_by_entry(xp, x):
    total = 0.0
    for i in range(len(x) - 1):
        total = total + (x[i + 1] - x[i]) ** 2
    return total


def misfit(xp, x, data):
    return xp.sum((xp.tanh(x) * data - 0.5) ** 2 + xp.exp(-(x**2)))


normal = np.random.default_rng(0).normal


def dense_layers(*widths):
    return [(normal(size=(m, n)) / m**0.5, normal(size=n)) for m, n in pairwise(widths)]


SMALL = {
    "Rosenbrock, 100 variables": (rosenbrock, normal(size=100)),
    "100 rounds of `sin(x) * 1.01 + 0.1`": (chain, normal(size=8)),
    "MLP 8-16-16-1, batch of 32": (
        mlp, dense_layers(8, 16, 16, 1), normal(size=(32, 8)), normal(size=(32, 1))
    ),
    "logistic regression, 200 x 10": (
        logistic, normal(size=10), normal(size=(200, 10)), (normal(size=200) > 0) * 1.0
    ),
    "20 Runge-Kutta steps": (runge_kutta, np.array([1.1, 0.4, 0.1, 0.4]), np.array([4.0, 2.0])),
    "Gaussian process, 30 points": (
        gaussian_process, np.array([0.1, 0.2, -1.0]), normal(size=30), normal(size=30), np.eye(30)
    ),
}  # fmt: skip
