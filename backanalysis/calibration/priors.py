"""What is believed about a wall's response before any run: the rival forms that a surrogate may take."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from backanalysis.calibration.kinds import is_elastic, is_strength, resistance
from backanalysis.case import Parameter
from backanalysis.slope.model import Array

_ELASTIC_RELEVANCE = 0.15


@dataclass(frozen=True)
class Features:
    """Points as the priors see them. `strengths` are 1 at mid-range, and the rest run from -1 to 1."""

    strengths: Array
    loads: Array
    elastic: Array
    everything: Array
    guess: Array | None


class Inputs:
    """Turns rows of a wall's ranged parameters into features. `guess` is a cheaper estimate of the SRF."""

    def __init__(self, parameters: Mapping[str, Parameter], guess: Callable[[Array], Array] | None = None):
        self.parameters = parameters
        self.keys = [key for key, parameter in parameters.items() if parameter.is_ranged]
        self.strength_keys = [key for key in parameters if is_strength(key) and parameters[key].high > 0]
        self.elastic = np.array([is_elastic(key) for key in self.keys], dtype=bool)
        self.loads = np.array([not is_strength(key) for key in self.keys], dtype=bool) & ~self.elastic
        self.guess = guess

    def __call__(self, rows: Array) -> Features:
        columns = dict(zip(self.keys, rows.T, strict=True))
        strengths = np.ones((len(rows), max(len(self.strength_keys), 1)))
        for index, key in enumerate(self.strength_keys):
            if key in columns:
                strengths[:, index] = resistance(key, columns[key]) / resistance(
                    key, self.parameters[key].midpoint
                )
        centred = np.empty(rows.shape)
        for index, key in enumerate(self.keys):
            low, high = self.parameters[key].low, self.parameters[key].high
            stretch = np.log if is_elastic(key) and low > 0 else np.asarray
            centred[:, index] = (
                2 * (stretch(columns[key]) - stretch(low)) / (stretch(high) - stretch(low)) - 1
            )
        guess = self.guess(rows) if self.guess else None
        return Features(strengths, centred[:, self.loads], centred[:, self.elastic], centred, guess)


@dataclass(frozen=True)
class Expansion:
    """A prior at some points: a mean, plus `trend` times unit normal weights, plus a Matern 5/2
    process over `position` with standard deviation `amplitude`."""

    mean: Array
    trend: Array
    amplitude: Array
    position: Array

    @property
    def variance(self) -> Array:
        return np.einsum("ij,ij->i", self.trend, self.trend) + self.amplitude**2

    def covariance(self, other: Expansion) -> Array:
        r = cdist(np.sqrt(5) * self.position, np.sqrt(5) * other.position)
        # In place, because this is most of the cost of a posterior.
        total = np.exp(-r)
        total *= (r + 3) * r + 3
        total *= self.amplitude[:, None] / 3
        total *= other.amplitude
        total += self.trend @ other.trend.T
        return total


@dataclass(frozen=True)
class PhysicalPrior:
    """The SRF is a weighted sum of cohesions and friction tangents, whose weights vary with the loads.

    With `scales`, every sample of the prior doubles when all strengths double, so one run is exact
    along a whole ray. Without it there is room for strength that the case does not list.
    """

    amplitude: float
    length: float
    scales: bool
    guided: bool

    @property
    def name(self) -> str:
        form = "physical trend" if self.amplitude < 0.005 else "Gaussian process on a physical trend"
        return form + (", from limit equilibrium" if self.guided else "")

    def __call__(self, features: Features) -> Expansion:
        strengths, count = features.strengths, features.strengths.shape[1]
        level = np.maximum(strengths.mean(axis=1, keepdims=True), 1e-9)
        size = level if self.scales else np.ones_like(level)
        terms = [0.7 * level, 1.1 * strengths / count]
        if not self.scales:
            terms.append(0.3 * size)
        plain = np.hstack(terms)
        loaded = [0.25 * plain * load[:, None] for load in features.loads.T]
        trend = np.hstack([plain, *loaded, 0.3 * self.amplitude * size * features.elastic])
        mean = level[:, 0]
        if self.guided and features.guess is not None:
            mean, trend = features.guess, np.hstack([0.2 * trend, 0.1 * features.guess[:, None]])
        position = np.hstack([2 * strengths / size, features.loads, _ELASTIC_RELEVANCE * features.elastic])
        return Expansion(mean, trend, self.amplitude * size[:, 0], position / self.length)


@dataclass(frozen=True)
class GeneralPrior:
    """No physics: a plane through `centre`, with any input as likely to matter as the next."""

    amplitude: float
    length: float
    centre: float
    slope: float

    @property
    def name(self) -> str:
        return "Gaussian process on a linear trend"

    def __call__(self, features: Features) -> Expansion:
        inputs, ones = features.everything, np.ones(len(features.everything))
        trend = self.slope * np.column_stack([4 * ones, inputs])
        return Expansion(self.centre * ones, trend, self.amplitude * ones, inputs / self.length)


Prior = PhysicalPrior | GeneralPrior


@dataclass(frozen=True)
class Candidate:
    """`head_start` is added to the held-out log score. A few runs cannot tell the rivals apart, and
    then the one that claims less about unvisited ground should win."""

    prior: Prior
    noise: float
    head_start: float


SOLVER_TOLERANCE = 0.0005


def srf_candidates(scales: bool, guided: bool, noisy: bool) -> list[Candidate]:
    shapes = [(0.002, 4.0, 0.0), (0.015, 4.0, 1.0), (0.06, 4.0, 2.0), (0.06, 1.5, 1.5), (0.25, 2.5, 1.0)]
    noises = [(SOLVER_TOLERANCE, 0.0)] + ([(0.008, -0.5), (0.02, -1.0), (0.05, -1.5)] if noisy else [])
    priors: list[tuple[Prior, float]] = [
        (PhysicalPrior(amplitude, length, scales, guide), start + 2 * guide)
        for amplitude, length, start in shapes
        for guide in {False, guided}
    ]
    priors += [(GeneralPrior(amplitude, 3.0, 1.0, 0.25), -3.0) for amplitude in (0.02, 0.2)]
    return [Candidate(prior, noise, start + extra) for prior, start in priors for noise, extra in noises]


def general_candidates(centre: float) -> list[Candidate]:
    """For a response of order one about `centre`, such as the logarithm of a displacement."""
    shapes = [(0.03, 4.0, 0.0), (0.15, 4.0, 1.0), (0.6, 4.0, 2.0), (0.6, 2.0, 1.5), (2.0, 4.0, 1.0)]
    return [
        Candidate(GeneralPrior(amplitude, length, centre, 0.5), noise, start + extra)
        for amplitude, length, start in shapes
        for noise, extra in [(0.003, 0.0), (0.03, -0.5), (0.15, -1.0)]
    ]
