"""Where to run next: the rows at which the solver would teach a surrogate most."""

import numpy as np
from scipy.special import log_ndtr, ndtr

from backanalysis.calibration.kinds import is_strength
from backanalysis.calibration.observations import WallObservation
from backanalysis.calibration.priors import PhysicalPrior
from backanalysis.calibration.problem import bounds_of
from backanalysis.calibration.sampling import spread_over
from backanalysis.calibration.surrogate import Surrogate
from backanalysis.slope.model import Array

_TARGETS = 256
_POOL = 2048
_CANDIDATES = 400
_WORTH_OF_SPENT = 0.9


def row_bounds(surrogate: Surrogate) -> Array:
    return bounds_of({key: surrogate.inputs.parameters[key] for key in surrogate.inputs.keys})


def most_instructive(
    observation: WallObservation,
    points: Array,
    count: int,
    rng: np.random.Generator,
    *,
    gives_value: bool,
    spent: Array,
    stability: Surrogate | None = None,
) -> Array:
    """The `count` rows that together remove most doubt at `points`, which are draws of the posterior.

    A run that gives no value, only a verdict, teaches something only where either verdict is likely.
    `spent` are rows whose runs failed, and are not worth another try. With `stability`, a run is of use
    only if that surrogate's wall stands.
    """
    surrogate = observation.surrogate
    targets = observation.wall.rows(points[:_TARGETS])
    mean, sd = surrogate.predict(targets)
    stakes = observation.doubt(mean, sd) / sd**2

    low, high = bounds = row_bounds(surrogate)
    # Reaching past the ranges and clipping puts some rows on the edges, where a trend is best pinned.
    reach = 0.15 * (high - low)
    pool = np.clip(spread_over(bounds + [-reach, reach], _POOL, rng), low, high)
    pool = np.vstack([targets, pool])
    mean, sd = surrogate.predict(pool)
    worth = np.ones(len(pool)) if gives_value else _worth_of_verdict((mean - 1) / sd)
    if stability is not None:
        srf, srf_sd = stability.predict(pool)
        worth *= ndtr((srf - 1.02) / srf_sd)
    best = np.argsort(-worth, kind="stable")[: max(_CANDIDATES, 2 * count)]
    pool, worth, variance = pool[best], worth[best], sd[best] ** 2

    cross, noise = surrogate.covariance(targets, pool), surrogate.chosen.noise**2
    rows, first = np.vstack([targets, pool, spent]), len(targets)
    candidates = slice(first, first + len(pool))
    # What each run that is taken as made removes from the covariance: the outer square of one vector.
    removed = np.empty((0, len(rows)))
    pending = [(index, _WORTH_OF_SPENT) for index in range(candidates.stop, len(rows))]
    chosen: list[int] = []
    for _ in range(count):
        for index, share in pending:
            column = surrogate.covariance(rows[[index]], rows)[0] - removed[:, index] @ removed
            column *= np.sqrt(share / (max(column[index], 0) + noise))
            removed = np.vstack([removed, column])
            cross -= np.outer(column[:first], column[candidates])
            variance = np.maximum(variance - column[candidates] ** 2, 0)
        gain = worth * (stakes @ cross**2) / (variance + noise)
        gain[chosen] = -np.inf
        chosen.append(int(gain.argmax()))
        pending = [(first + chosen[-1], worth[chosen[-1]])]
    return pool[chosen]


def _worth_of_verdict(z: Array) -> Array:
    """The share of a Gaussian's variance that is removed, on average, by learning its side of zero."""
    return np.exp(-(z**2) - log_ndtr(z) - log_ndtr(-z)) / (2 * np.pi)


def corners(surrogate: Surrogate, sign: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Corners of the ranges that may hold the highest (`sign` 1) or lowest SRF, the likeliest first,
    with how many standard deviations each is predicted to lie beyond SRF = 1."""
    low, high = row_bounds(surrogate)
    rows = np.where(rng.random((256, len(low))) < 0.5, low, high)
    strengths = np.array([is_strength(key) for key in surrogate.inputs.keys], dtype=bool)
    rows[:, strengths] = (high if sign > 0 else low)[strengths]
    if isinstance(surrogate.chosen.prior, PhysicalPrior) and not surrogate.inputs.elastic.all():
        rows[:, surrogate.inputs.elastic] = ((low + high) / 2)[surrogate.inputs.elastic]
    rows = np.unique(rows, axis=0)
    mean, sd = surrogate.predict(rows)
    beyond = sign * (mean - 1) / sd
    order = np.argsort(-beyond, kind="stable")
    return rows[order], beyond[order]
