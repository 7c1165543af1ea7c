"""Joint sets found among mapped planes.

The poles are fitted as a mixture of Watson distributions (the form of Fisher's for axes, so a steep set
is not cut in two at the edge of the net) over a uniform background of random joints. The Bayesian
information criterion chooses the number of components. A broad or drawn-out set takes several, so those
with no real valley of density between them are then joined.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import dawsn

from backanalysis.slope.model import Array
from backanalysis.slope.orientation import dip_and_direction, format_orientation, upward_normal

MAX_SETS = 10
MAX_FITTED_POLES = 3000
LEAST_PLANES = 4
STARTS = 6
VALLEY = 0.8  # Two peaks are two sets if the density between them falls below this share of the lower.

# No component is tighter than a compass reading (3 degrees), or so loose that it is background (35).
_KAPPA = np.geomspace(4, 400, 200)
_MEAN_SQUARED_COSINE = 1 / (2 * np.sqrt(_KAPPA) * dawsn(np.sqrt(_KAPPA))) - 1 / (2 * _KAPPA)


@dataclass(frozen=True)
class MappedSet:
    """`scatter_deg` is the root-mean-square angle from the mean; `confidence_deg` is the mean's 95% cone."""

    dip: float
    dip_direction: float
    count: int
    scatter_deg: float
    fisher_k: float
    confidence_deg: float

    @property
    def label(self) -> str:
        return format_orientation(upward_normal(self.dip, self.dip_direction))


@dataclass(frozen=True)
class _Mixture:
    """The last of `shares` is the background's."""

    axes: Array
    kappas: Array
    shares: Array

    def densities(self, poles: Array) -> Array:
        """One row per component, as multiples of the uniform density."""
        peaks = np.sqrt(self.kappas) / dawsn(np.sqrt(self.kappas))
        falling = np.exp(np.maximum(self.kappas[:, None] * ((self.axes @ poles.T) ** 2 - 1), -60))
        return self.shares[:, None] * np.vstack([peaks[:, None] * falling, np.ones(len(poles))])


def find_sets(
    dip: ArrayLike, dip_direction: ArrayLike, weights: ArrayLike | None = None, count: int | None = None
) -> tuple[tuple[MappedSet, ...], Array]:
    """The sets, largest first, and each plane's index among them, or -1 for a random joint."""
    poles = upward_normal(dip, dip_direction)
    quantity = np.ones(len(poles)) if weights is None else np.asarray(weights, dtype=float)
    membership = np.full(len(poles), -1)
    mixture = _best_mixture(poles, quantity, count or 0)
    if mixture is None:
        return (), membership
    densities = mixture.densities(poles)
    groups = _joined(mixture, count)
    likeliest = np.argmax([densities[group].sum(axis=0) for group in groups] + [densities[-1]], axis=0)
    members = [likeliest == index for index in range(len(groups))]
    members = sorted((inside for inside in members if inside.sum() > 1), key=lambda m: -quantity[m].sum())
    for index, inside in enumerate(members):
        membership[inside] = index
    return tuple(describe_set(poles[inside], quantity[inside]) for inside in members), membership


def describe_set(poles: Array, quantity: Array) -> MappedSet:
    axis = np.linalg.eigh((poles.T * quantity) @ poles)[1][:, -1]
    resultant = (quantity * np.sign(poles @ axis)) @ poles
    total, length = quantity.sum(), np.linalg.norm(resultant)
    angles = np.degrees(np.arccos(np.minimum(np.abs(poles @ resultant) / length, 1)))
    shortfall = max(total - length, 1e-12)
    cone = np.degrees(np.arccos(max(1 - shortfall / length * (20 ** (1 / (total - 1)) - 1), 0)))
    dip, direction = dip_and_direction(resultant)
    scatter = np.sqrt(np.average(angles**2, weights=quantity))
    return MappedSet(
        float(dip),
        float(direction),
        round(total),
        float(scatter),
        float((total - 1) / shortfall),
        float(cone),
    )


def _best_mixture(poles: Array, quantity: Array, least: int) -> _Mixture | None:
    """None if the background alone explains the poles best."""
    random = np.random.default_rng(0)
    order = np.lexsort(poles.T.round(9))  # So that the order of the file's rows changes nothing.
    chosen = order[random.permutation(len(poles))[:MAX_FITTED_POLES]]
    # A quantity weights a reading, but is no further independent one.
    poles, weights = poles[chosen], quantity[chosen] / quantity[chosen].mean()
    best, best_score, misses = None, -np.inf if least else 0.0, 0
    for size in range(max(least, 1), min(MAX_SETS, len(poles) // (2 if least else LEAST_PLANES)) + 1):
        fits = [_fitted(_seeded(poles, weights, size, random), poles, weights, 25) for _ in range(STARTS)]
        mixture, likelihood = _fitted(max(fits, key=lambda fit: fit[1])[0], poles, weights, 300)
        score = 2 * likelihood - 4 * size * np.log(len(poles))
        if score > best_score:
            best, best_score, misses = mixture, score, 0
        elif (misses := misses + 1) == 3:
            break
    return best


def _seeded(poles: Array, weights: Array, size: int, random: np.random.Generator) -> _Mixture:
    """Starting axes drawn far from one another, as in k-means++."""
    axes, distance = [], np.ones(len(poles))
    for _ in range(size):
        odds = weights * distance + 1e-12
        axes.append(poles[random.choice(len(poles), p=odds / odds.sum())])
        distance = np.minimum(distance, np.abs(1 - (poles @ axes[-1]) ** 2))
    return _Mixture(np.array(axes), np.full(size, 15.0), np.full(size + 1, 1 / (size + 1)))


def _fitted(mixture: _Mixture, poles: Array, weights: Array, steps: int) -> tuple[_Mixture, float]:
    """Expectation-maximisation. Also gives the log-likelihood, which is zero for uniform poles."""
    products = (poles[:, :, None] * poles[:, None, :]).reshape(-1, 9)
    likelihood = -np.inf
    for _ in range(steps):
        densities = mixture.densities(poles)
        total = densities.sum(axis=0)
        previous, likelihood = likelihood, weights @ np.log(total)
        if likelihood - previous < 1e-3:
            break
        belonging = densities * (weights / total)
        mass = belonging.sum(axis=1) + 1e-9
        values, vectors = np.linalg.eigh((belonging[:-1] @ products / mass[:-1, None]).reshape(-1, 3, 3))
        kappas = np.interp(values[:, -1], _MEAN_SQUARED_COSINE, _KAPPA)
        mixture = _Mixture(vectors[:, :, -1], kappas, mass / mass.sum())
    return mixture, float(likelihood)


def _joined(mixture: _Mixture, count: int | None) -> list[list[int]]:
    """Join components across the shallowest valleys, down to `count` groups or until all left are deep."""
    along = np.linspace(0, 1, 60)[:, None]

    def saddle(pair: tuple[int, int]) -> float:
        start, end = mixture.axes[list(pair)]
        path = (1 - along) * start + along * end * np.copysign(1, start @ end)
        density = mixture.densities(path / np.linalg.norm(path, axis=1, keepdims=True)).sum(axis=0)
        return float(density.min())

    heights = mixture.densities(mixture.axes).sum(axis=0)
    groups = [[index] for index in range(len(heights))]
    saddles = np.zeros((len(groups), len(groups)))
    for pair in combinations(range(len(groups)), 2):
        saddles[pair] = saddles[pair[::-1]] = saddle(pair)
    while len(groups) > (count or 1):
        ratio, first, second = max(
            (saddles[np.ix_(a, b)].max() / min(heights[a].max(), heights[b].max()), a, b)
            for a, b in combinations(groups, 2)
        )
        if count is None and ratio < VALLEY:
            break
        groups = [group for group in groups if group not in (first, second)] + [first + second]
    return groups
