"""Solve the 2-D Brusselator, a stiff reaction and diffusion, with an exact sparse Jacobian.

Run it with the name of a picture to write, by default `stiff_pde.png`.
"""

import sys
import time

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp

import pullback as pb

SIDE, DIFFUSION, END = 32, 0.002, 6.0


def slope(y):
    """Plain NumPy, on a periodic grid."""
    fields = u, v = y.reshape(2, SIDE, SIDE)
    around = sum(np.roll(fields, step, axis) for step in (1, -1) for axis in (1, 2))
    reaction = np.stack([1 + u * u * v - 4.4 * u, 3.4 * u - u * u * v])
    return (DIFFUSION * SIDE**2 * (around - 4 * fields) + reaction).ravel()


def main(picture: str = "stiff_pde.png") -> None:
    x, y = np.meshgrid(*[np.linspace(0, 1, SIDE, endpoint=False)] * 2)
    start = np.ravel([22 * (y * (1 - y)) ** 1.5, 27 * (x * (1 - x)) ** 1.5])
    jacobian = pb.sparse.jacobian(slope)

    began = time.perf_counter()
    solution = solve_ivp(
        lambda t, y: slope(y), (0, END), start, "BDF", jac=lambda t, y: jacobian(y), rtol=1e-6
    )
    pattern = pb.sparse.jacobian_sparsity(slope, start)
    print(f"{len(start)} unknowns, {pattern.nnz} entries in the Jacobian")
    print(f"{solution.message} {len(solution.t)} steps, {time.perf_counter() - began:.1f} s")

    figure = Figure(figsize=(9, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.spy(pattern, markersize=0.3)
    left.set_title("The Jacobian's pattern")
    image = right.imshow(
        solution.y[: SIDE**2, -1].reshape(SIDE, SIDE), origin="lower", extent=(0, 1, 0, 1)
    )
    right.set_title(f"u at t = {END:g}")
    figure.colorbar(image)
    figure.savefig(picture)
    print(f"wrote {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:])
