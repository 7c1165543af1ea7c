"""Draws from the user's ranges, thinned by one observation after another.

A Sobol sample is weighted by each likelihood in turn. When too few points would keep any weight, the
likelihood is brought in by stages, and emcee's ensemble moves spread the survivors out in between.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from backanalysis.slope.model import Array

LogLikelihood = Callable[[Array], Array]

_MOVES_PER_STAGE = 12
_MAX_STAGES = 40


@dataclass(frozen=True)
class Effort:
    """The size of the first sample, and the least number of points that it must stay worth."""

    points: int
    effective: int


THOROUGH = Effort(2**15, 1000)
QUICK = Effort(2**12, 150)


@dataclass(frozen=True)
class Cloud:
    """Weighted points. `share_kept` is how much of the previous cloud the last observation left."""

    points: Array
    weights: Array
    share_kept: float = 1.0

    @property
    def effective_size(self) -> float:
        return _effective_size(self.weights)

    @property
    def mean(self) -> Array:
        return self.weights @ self.points

    def quantiles(self, levels: Sequence[float]) -> Array:
        return np.quantile(self.points, levels, axis=0, weights=self.weights, method="inverted_cdf")

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Equally weighted rows in random order, by systematic resampling."""
        marks = (np.arange(count) + rng.random()) / count
        chosen = np.minimum(np.searchsorted(np.cumsum(self.weights), marks), len(self.points) - 1)
        return self.points[rng.permutation(chosen)]


def spread_over(bounds: Array, count: int, rng: np.random.Generator) -> Array:
    """Scrambled Sobol points between `bounds[0]` and `bounds[1]`."""
    from scipy.stats import qmc

    if not bounds.size:
        return np.empty((count, 0))
    unit = qmc.Sobol(bounds.shape[1], rng=rng).random_base2(int(np.ceil(np.log2(count))))[:count]
    return bounds[0] + unit * (bounds[1] - bounds[0])


def assimilate(
    bounds: Array, likelihoods: Sequence[LogLikelihood], effort: Effort, rng: np.random.Generator
) -> Iterator[Cloud]:
    """The cloud after each likelihood, given all those before it."""
    points, log_weights = spread_over(bounds, effort.points, rng), np.zeros(effort.points)
    for index, likelihood in enumerate(likelihoods):
        power, gained = 0.0, 0.0
        for stage in range(_MAX_STAGES + 1):
            values, before = likelihood(points), softmax(log_weights)
            least = min(effort.effective, 0.9 * _effective_size(before))
            step = 1 - power if stage == _MAX_STAGES else _safe_step(log_weights, values, 1 - power, least)
            log_weights = log_weights + step * values
            # With the mean log-likelihood, this sums to the Kullback-Leibler divergence from the last cloud.
            gained -= logsumexp(step * values, b=before)
            if step == 1 - power:
                break
            power += step
            survivors = Cloud(points, softmax(log_weights)).draw(3 * effort.effective, rng)
            points = _move(survivors, bounds, [*likelihoods[:index], _raised(likelihood, power)], rng)
            log_weights = np.zeros(len(points))
        weights = softmax(log_weights)
        yield Cloud(points, weights, float(min(1.0, np.exp(-gained - weights @ values))))


def _raised(likelihood: LogLikelihood, power: float) -> LogLikelihood:
    return lambda points: power * likelihood(points)


def _effective_size(weights: Array) -> float:
    return float(1 / (weights @ weights))


def _safe_step(log_weights: Array, values: Array, most: float, least_size: float) -> float:
    def surplus(step: float) -> float:
        return _effective_size(softmax(log_weights + step * values)) - least_size

    return most if surplus(most) >= 0 else float(brentq(surplus, 0.0, most, xtol=1e-14, rtol=1e-3))


def _move(
    points: Array, bounds: Array, likelihoods: Sequence[LogLikelihood], rng: np.random.Generator
) -> Array:
    import emcee

    def log_density(proposed: Array) -> Array:
        inside = ((proposed >= bounds[0]) & (proposed <= bounds[1])).all(axis=1)
        density = np.full(len(proposed), -np.inf)
        density[inside] = sum(likelihood(proposed[inside]) for likelihood in likelihoods)
        return density

    sampler = emcee.EnsembleSampler(*points.shape, log_density, vectorize=True)
    start = emcee.State(points, random_state=np.random.RandomState(rng.integers(2**32)).get_state())
    return sampler.run_mcmc(start, _MOVES_PER_STAGE, store=False, skip_initial_state_check=True).coords
