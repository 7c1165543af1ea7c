"""Gaussian-process regression on readings that may be exact, bracketed or only one-sided.

A run that only says "stable" bounds the SRF from below. Expectation propagation (Rasmussen and
Williams, Gaussian Processes for Machine Learning, section 3.6) replaces each such bound with the
Gaussian reading that has the same effect, and gives leave-one-out predictions on the way.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import log_ndtr

from backanalysis.slope.model import Array

_LEAST_PRECISION = 1e-4
_SWEEPS = 60


@dataclass(frozen=True)
class Readings:
    """Each true value lies between `low` and `high`; one end may be infinite."""

    low: Array
    high: Array

    @property
    def side(self) -> Array:
        """+1 for a lower bound, -1 for an upper bound, 0 for a measured value."""
        return np.isinf(self.high).astype(float) - np.isinf(self.low)

    @property
    def value(self) -> Array:
        """The middle of a bracket, or the finite end of a bound."""
        low = np.where(np.isinf(self.low), self.high, self.low)
        return (low + np.where(np.isinf(self.high), low, self.high)) / 2

    @property
    def variance(self) -> Array:
        return np.where(self.side == 0, self.high - self.low, 0.0) ** 2 / 12


@dataclass(frozen=True)
class Fit:
    """With k the prior covariance between the runs and a new point, the mean there gains
    `k @ weights` and the variance loses `|whitener @ k|**2`."""

    weights: Array
    whitener: Array
    held_out_mean: Array
    held_out_sd: Array
    held_out_score: float


def fit_process(mean: Array, covariance: Array, readings: Readings, noise: float) -> Fit:
    side, value = readings.side, readings.value - mean
    bound = side != 0
    noise_variance = noise**2 + readings.variance
    precision = np.where(bound, _LEAST_PRECISION, 1 / noise_variance)
    site = np.where(bound, 0.0, value)
    previous, unsettled = np.zeros(len(site)), bound.any()
    for sweep in range(_SWEEPS + 1):
        weights, whitener, held_mean, held_variance = _condition(covariance, site, precision)
        spread = np.sqrt(held_variance + noise_variance)
        z = (held_mean - value) / spread
        if sweep == _SWEEPS or not unsettled:
            break
        target, target_precision = _match_moments(side[bound], z[bound], spread[bound], held_variance[bound])
        # All bounds move at once, so each takes half a step lest neighbours overshoot together.
        blended = (precision[bound] + target_precision) / 2
        step = np.abs(blended - precision[bound]) / (blended + 1 / held_variance[bound])
        previous, unsettled = z, step.max() > 0.004 or np.abs(z - previous).max() > 0.02
        pull = precision[bound] * site[bound] + target_precision * (held_mean[bound] + target)
        site[bound], precision[bound] = pull / 2 / blended, blended
    scores = np.where(bound, log_ndtr(side * z), -(z**2) / 2 - np.log(spread))
    return Fit(weights, whitener, held_mean + mean, spread, float(scores.sum()))


def _condition(covariance: Array, site: Array, precision: Array) -> tuple[Array, Array, Array, Array]:
    root = np.sqrt(precision)
    factor = cholesky(np.eye(len(site)) + np.outer(root, root) * covariance, lower=True, check_finite=False)
    whitener = solve_triangular(factor, np.diag(root), lower=True, check_finite=False)
    weights = whitener.T @ (whitener @ site)
    diagonal = np.einsum("ij,ij->j", whitener, whitener)
    return weights, whitener, site - weights / diagonal, np.maximum(1 / diagonal - 1 / precision, 1e-12)


def _match_moments(side: Array, z: Array, spread: Array, variance: Array) -> tuple[Array, Array]:
    """The Gaussian reading, as an offset and a precision, that acts on a prediction as the bound does."""
    margin = side * z
    hazard = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / np.sqrt(2 * np.pi)
    shrink = np.minimum(hazard * (hazard + margin), 1 - 1e-6)
    precision = shrink / (spread**2 - shrink * variance)
    return side * spread / (hazard + margin), np.maximum(precision, _LEAST_PRECISION)
