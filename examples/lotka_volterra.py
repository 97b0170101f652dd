"""Fit a predator-prey model by differentiating through an adaptive solver.

The data are simulated from known rates, with 3% noise.
"""

import numpy as np

import pullback as pb
from pullback.scipy.integrate import solve_ivp

TRUE_RATES = np.array([1.5, 1.0, 3.0, 1.0])
START = np.array([1.0, 1.0])
TIMES = np.linspace(0.2, 5, 25)
NOISE = 0.03


def growth(t, populations, birth, predation, death, feeding):
    prey, predators = populations
    return [prey * (birth - predation * predators), predators * (feeding * prey - death)]


def solve(rates):
    return solve_ivp(growth, (0, 5), START, t_eval=TIMES, args=rates, rtol=1e-7, atol=1e-9).y


def main() -> None:
    exact = np.asarray(solve(TRUE_RATES))
    observed = exact * np.random.default_rng(0).lognormal(0, NOISE, exact.shape)
    fit = pb.optimize.least_squares(
        lambda rates: np.log(solve(rates) / observed),
        [1.2, 1.2, 2.5, 1.2],
        sigma=NOISE,
        absolute_sigma=True,
        xtol=1e-7,
    )
    print(f"chi-squared {2 * fit.cost:.1f} for {observed.size} data, after {fit.njev} Jacobians")
    print("true rates:  ", TRUE_RATES)
    print("fitted rates:", fit.x.round(3))
    print("their errors:", fit.stderr.round(3))


if __name__ == "__main__":
    main()
