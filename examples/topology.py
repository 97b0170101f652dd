"""Find the stiffest beam that fills half of a rectangle, and draw it.

The model is plain NumPy and SciPy: it smooths the densities, assembles a sparse stiffness matrix
and solves. Its gradient reuses the solve's factorisation. By symmetry, half of the beam is enough.

Run it with the name of a picture to write, by default `topology.png`.
"""

import itertools
import sys

import numpy as np
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.sparse.linalg
from matplotlib.figure import Figure

import pullback as pb

FILLED, POISSON_RATIO, GREATEST_MOVE = 0.5, 0.3, 0.2
CORNERS = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
CONE = np.maximum(2.4 - np.hypot(*np.mgrid[-2:3, -2:3]), 0)


def element_stiffness():
    """Of a unit square in plane stress, by Gauss's rule. Directions are down and right."""
    nu, signs = POISSON_RATIO, 2 * CORNERS - 1
    material = np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2)
    stiffness = np.zeros((8, 8))
    for point in itertools.product([-(3**-0.5), 3**-0.5], repeat=2):
        down, right = (signs * (1 + signs * point)[:, ::-1] / 2).T
        strain = np.zeros((3, 8))
        strain[0, ::2], strain[1, 1::2], strain[2, ::2], strain[2, 1::2] = down, right, right, down
        stiffness += strain.T @ material @ strain / 4
    return stiffness


def smoothed(design):
    return scipy.signal.convolve2d(design, CONE / CONE.sum(), "same", "symm")


def compliance(design):
    """The work of a load on the top of the beam's middle, which is the left edge here."""
    height, width = design.shape
    unknowns = np.arange(2 * (height + 1) * (width + 1)).reshape(height + 1, width + 1, 2)
    own = np.concatenate([unknowns[i : i + height, j : j + width] for i, j in CORNERS], axis=-1)
    rows, columns = np.broadcast_arrays(own[..., :, None], own[..., None, :])
    # The cube makes half-filled cells poor value.
    entries = (1e-6 + smoothed(design) ** 3)[..., None, None] * element_stiffness()
    stiffness = scipy.sparse.csc_array((entries.ravel(), (rows.ravel(), columns.ravel())))

    free = np.setdiff1d(unknowns, [*unknowns[:, 0, 1], unknowns[-1, -1, 0]])
    load, displacement = np.zeros(unknowns.size), np.zeros(unknowns.size)
    load[unknowns[0, 0, 0]] = 1
    displacement[free] = scipy.sparse.linalg.spsolve(stiffness[free, :][:, free], load[free])
    return load @ displacement


def improved(design, gradient):
    """Move material to where it stiffens most, at the price that keeps its amount."""

    def at(log_price):
        wanted = design * np.sqrt(np.maximum(-gradient, 0) / np.exp(log_price))
        return wanted.clip(design - GREATEST_MOVE, design + GREATEST_MOVE).clip(1e-3, 1)

    return at(scipy.optimize.brentq(lambda x: smoothed(at(x)).mean() - FILLED, -40, 40))


def main(picture="topology.png", width=90, height=30, steps=60) -> list[float]:
    objective = pb.value_and_grad(pb.functionalize(compliance))
    design, history = np.full((height, width), FILLED), []
    for _ in range(steps):
        value, gradient = objective(design)
        design = improved(design, np.asarray(gradient))
        history.append(float(value))
    print(f"compliance {history[0]:.0f} -> {history[-1]:.0f} in {steps} steps")

    figure = Figure(figsize=(9, 1.9), layout="constrained")
    axes, half = figure.subplots(), smoothed(design)
    axes.imshow(np.hstack([half[:, ::-1], half]), cmap="Greys", vmin=0, vmax=1)
    axes.set(title="A beam on two supports, loaded in the middle", xticks=[], yticks=[])
    figure.savefig(picture)
    print(f"wrote {picture}")
    return history


if __name__ == "__main__":
    main(*sys.argv[1:])
