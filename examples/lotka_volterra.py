"""Fit a predator-prey model by differentiating through an adaptive Runge-Kutta solver.

The solver chooses its own steps in a `while_loop`, with no bound on their number. The data are
simulated from known rates, with 3% noise.
"""

import numpy as np
import scipy.optimize

import pullback as pb
import pullback.numpy as pnp
from pullback import lax

TRUE_RATES = np.array([1.5, 1.0, 3.0, 1.0])
START = np.array([1.0, 1.0])
TIMES = np.linspace(0, 5, 26)
TOLERANCE = 1e-7


def growth(populations, rates):
    prey, predators = populations
    birth, predation, death, feeding = rates
    return pnp.stack([prey * (birth - predation * predators), predators * (feeding * prey - death)])


def bogacki_shampine(f, y, h):
    """A step of third order, and an estimate of its error."""
    k1 = f(y)
    k2 = f(y + h / 2 * k1)
    k3 = f(y + 3 * h / 4 * k2)
    following = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
    error = h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * f(following)) / 72
    return following, pnp.max(pnp.abs(error))


def solve(rates):
    """The populations at each of `TIMES` after the first."""

    def advance(state, end):
        def attempt(state):
            t, y, h = state
            step = pnp.minimum(h, end - t)
            following, error = bogacki_shampine(lambda y: growth(y, rates), y, step)
            # The choice of steps is not part of the model, so it carries no gradient.
            factor = lax.stop_gradient(pnp.clip(0.9 * (TOLERANCE / error) ** (1 / 3), 0.2, 5.0))
            t, y = lax.cond(error <= TOLERANCE, lambda: (t + step, following), lambda: (t, y))
            return t, y, step * factor

        state = lax.while_loop(lambda state: state[0] < end, attempt, state)
        return state, state[1]

    return lax.scan(advance, (TIMES[0], START, 0.01), TIMES[1:])[1]


def misfit(log_rates, observed):
    return pnp.mean((pnp.log(solve(pnp.exp(log_rates))) - pnp.log(observed)) ** 2)


def main() -> None:
    exact = np.asarray(solve(TRUE_RATES))
    observed = exact * np.random.default_rng(0).lognormal(0, 0.03, exact.shape)
    objective = pb.jit(pb.value_and_grad(misfit))
    guess = np.log([1.2, 1.2, 2.5, 1.2])
    fit = scipy.optimize.minimize(objective, guess, args=(observed,), jac=True, method="BFGS")
    print(f"misfit {objective(guess, observed)[0]:.4f} -> {fit.fun:.4f} in {fit.nfev} gradients")
    print("true rates:  ", TRUE_RATES)
    print("fitted rates:", np.exp(fit.x).round(2))


if __name__ == "__main__":
    main()
