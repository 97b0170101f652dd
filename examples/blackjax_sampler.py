"""Sample with BlackJAX from a log-density that JAX's own gradient cannot handle.

The data has gaps, and the model runs a loop until it converges. JAX gives NaN for the first and
refuses the second, so the density is written in Pullback and handed over by `to_jax`.
"""

import blackjax
import jax
import numpy as np

import pullback as pb
import pullback.numpy as pnp

ECCENTRICITY, NOISE = 0.4, 0.05
TIMES = np.linspace(0, 6, 40)


def anomaly(eccentricity):
    """The solution of Kepler's equation at each time, by Newton's method."""

    def excess(angle):
        return angle - eccentricity * pnp.sin(angle) - TIMES

    return pb.lax.while_loop(
        lambda angle: abs(excess(angle)).max() > 1e-4,
        lambda angle: angle - excess(angle) / (1 - eccentricity * pnp.cos(angle)),
        pnp.full(len(TIMES), np.pi),
    )


OBSERVED = np.cos(anomaly(ECCENTRICITY)) + np.random.default_rng(0).normal(0, NOISE, len(TIMES))
OBSERVED[::7] = np.nan


def log_density(logit):
    misfit = (pnp.cos(anomaly(0.9 * pb.nn.sigmoid(logit))) - OBSERVED) / NOISE
    return -(pnp.nansum(misfit**2) + logit**2) / 2


def main(draws: int = 500) -> np.ndarray:
    sampler = blackjax.nuts(pb.interop.to_jax(log_density), 0.05, jax.numpy.ones(1))

    def step(state, key):
        state, _ = sampler.step(key, state)
        return state, state.position

    keys = jax.random.split(jax.random.key(0), draws)
    _, logits = jax.lax.scan(step, sampler.init(jax.numpy.zeros(())), keys)
    samples = np.asarray(0.9 * jax.nn.sigmoid(logits[50:]))
    print(f"eccentricity: {samples.mean():.3f} ± {samples.std():.3f} (truly {ECCENTRICITY})")

    shape = jax.ShapeDtypeStruct((), "float32")
    exported = jax.export.export(jax.jit(jax.grad(pb.interop.to_jax(log_density))))(shape)
    print(f"its gradient exports as {len(exported.mlir_module().splitlines())} lines of StableHLO")
    return samples


if __name__ == "__main__":
    main()
