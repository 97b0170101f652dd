"""Train a classifier on the UCI handwritten digits (E. Alpaydin and C. Kaynak), from scikit-learn.

The model takes its array library as an argument, so that the same code can be given to JAX.
"""

import time
from functools import partial
from itertools import pairwise

import jax
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import pullback as pb
import pullback.numpy as pnp

LAYERS = (64, 128, 10)
EPOCHS = 40
BATCH_SIZE = 64
LEARNING_RATE = 0.1
MOMENTUM = 0.9


def load() -> list[np.ndarray]:
    """Training images, held-out images, training labels and held-out labels."""
    images, labels = load_digits(return_X_y=True)
    return train_test_split(images / 16, labels, test_size=0.25, stratify=labels, random_state=0)


def initial_parameters(rng: np.random.Generator) -> list[dict[str, np.ndarray]]:
    return [
        {"weights": rng.normal(size=(m, n)) / np.sqrt(m), "bias": np.zeros(n)}
        for m, n in pairwise(LAYERS)
    ]


def scores(xp, parameters, images):
    *hidden, last = parameters
    for layer in hidden:
        images = xp.tanh(images @ layer["weights"] + layer["bias"])
    return images @ last["weights"] + last["bias"]


def cross_entropy(xp, parameters, images, labels):
    logits = scores(xp, parameters, images)
    normaliser = xp.log(xp.sum(xp.exp(logits), axis=1))
    return xp.mean(normaliser - logits[xp.arange(len(labels)), labels])


loss = partial(cross_entropy, pnp)
loss_and_gradient = pb.jit(pb.value_and_grad(loss))
optimizer = pb.optimize.sgd(LEARNING_RATE, MOMENTUM)
# `value_and_grad(loss)` and the update, compiled together.
step = pb.jit(pb.optimize.descent_step(loss, optimizer))


def accuracy(parameters, images, labels) -> float:
    return float(pnp.mean(pnp.argmax(scores(pnp, parameters, images), axis=1) == labels))


def largest_difference(a, b) -> float:
    return max(
        np.max(np.abs(np.asarray(x) - np.asarray(y))) for x, y in zip(*map(pb.tree.leaves, (a, b)))
    )


def main() -> None:
    start = time.perf_counter()
    images, held_out_images, labels, held_out_labels = load()
    print(f"{len(labels)} training digits, {len(held_out_labels)} held out")
    print(f"device: {pb.devices()[0]}")

    rng = np.random.default_rng(0)
    parameters = initial_parameters(rng)
    state = optimizer.init(parameters)
    for epoch in range(1, EPOCHS + 1):
        order = rng.permutation(len(labels))[: len(labels) // BATCH_SIZE * BATCH_SIZE]
        losses = []
        for batch in order.reshape(-1, BATCH_SIZE):
            parameters, state, value = step(parameters, state, images[batch], labels[batch])
            losses.append(value)
        if epoch == 1 or epoch % 5 == 0:
            held_out = accuracy(parameters, held_out_images, held_out_labels)
            print(f"epoch {epoch:2}  loss {np.mean(losses):.4f}  held-out accuracy {held_out:.1%}")

    point = pb.tree.map(np.asarray, (parameters, images, labels))
    _, compiled = loss_and_gradient(*point)
    _, reference = pb.jit(pb.value_and_grad(loss), backend="numpy")(*point)
    with jax.enable_x64(True):
        from_jax = jax.jit(jax.grad(partial(cross_entropy, jax.numpy)))(*point)
    final = accuracy(parameters, held_out_images, held_out_labels)
    print(f"final held-out accuracy: {final:.1%}, after {time.perf_counter() - start:.1f} s")
    print("largest difference of the XLA gradient")
    print(f"  from the NumPy backend's: {largest_difference(compiled, reference):.1e}")
    print(f"  from jax.grad's:          {largest_difference(compiled, from_jax):.1e}")


if __name__ == "__main__":
    main()
