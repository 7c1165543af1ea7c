"""Joint sets found among mapped planes.

Poles are axes, so a steep set is never cut in two at the edge of the net. They are parted by k-means, into
the number of clusters that Xie and Beni's index finds most compact and separate. That index overlooks sets
that lie close together and cannot choose one alone, so clusters are then split at valleys of density and
joined across peaks. Last, outliers, and clusters no denser than the background, are left as random joints.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc, pdtrc

from backanalysis.slope.model import Array
from backanalysis.slope.orientation import dip_and_direction, format_orientation, upward_normal

MAX_SETS = 10
MAX_FITTED_POLES = 3000
STARTS = 12
SIGNIFICANCE = 0.001
COUNTING_CONE_DEG = 20
WIDEST_CONE_DEG = 40
OUTLIER_SCATTERS = 2.5
COMPASS_ERROR_DEG = 5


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


def find_sets(
    dip: ArrayLike, dip_direction: ArrayLike, weights: ArrayLike | None = None, count: int | None = None
) -> tuple[tuple[MappedSet, ...], Array]:
    """The sets, largest first, and each plane's index among them, or -1 for a random joint."""
    poles = upward_normal(dip, dip_direction)
    quantity = np.ones(len(poles)) if weights is None else np.asarray(weights, dtype=float)
    random = np.random.default_rng(0)
    order = np.lexsort(poles.T.round(9))  # So that the order of the file's rows changes nothing.
    sample = order[random.permutation(len(poles))[:MAX_FITTED_POLES]]
    if count:
        axes = _k_means(poles[sample], quantity[sample], count, random)[1]
    else:
        axes = _natural_axes(poles[sample], quantity[sample], random)
    nearest = _nearest(poles, axes)
    members = [_without_outliers(poles, quantity, nearest == index) for index in np.unique(nearest)]
    members = [inside for inside in members if inside.sum() > 1]
    if not count:
        members = [inside for inside in members if _stands_out(poles, quantity, inside)]
    members.sort(key=lambda inside: -quantity[inside].sum())
    membership = np.full(len(poles), -1)
    for index, inside in enumerate(members):
        membership[inside] = index
    return tuple(describe_set(poles[inside], quantity[inside]) for inside in members), membership


def describe_set(poles: Array, quantity: Array) -> MappedSet:
    axis = _mean_axis(poles, quantity)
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


def _mean_axis(poles: Array, weights: Array) -> Array:
    return np.linalg.eigh((poles.T * weights) @ poles)[1][:, -1]


def _nearest(poles: Array, axes: Array) -> Array:
    return np.abs(poles @ axes.T).argmax(axis=1)


def _degrees_from(poles: Array, axis: Array) -> Array:
    return np.degrees(np.arccos(np.minimum(np.abs(poles @ axis), 1)))


def _k_means(poles: Array, weights: Array, count: int, random: np.random.Generator) -> tuple[float, Array]:
    """The least mean squared sine from a pole to its axis, and those axes, over several k-means++ starts."""
    products = (poles[:, :, None] * poles[:, None, :]).reshape(-1, 9) * (weights / weights.sum())[:, None]
    fits = []
    for _ in range(STARTS):
        axes, distance = np.empty((count, 3)), np.ones(len(poles))
        for index in range(count):
            odds = weights * distance + 1e-12
            axes[index] = poles[random.choice(len(poles), p=odds / odds.sum())]
            distance = np.minimum(distance, np.abs(1 - (poles @ axes[index]) ** 2))
        previous, spread = np.inf, 1.0
        while spread < previous - 1e-9:
            belongs = _nearest(poles, axes) == np.arange(count)[:, None]
            values, vectors = np.linalg.eigh((belongs @ products).reshape(-1, 3, 3))
            previous, spread, axes = spread, 1 - values[:, -1].sum(), vectors[:, :, -1]
        fits.append((float(spread), axes))
    return min(fits, key=lambda fit: fit[0])


def _natural_axes(poles: Array, weights: Array, random: np.random.Generator) -> Array:
    def xie_beni(fit: tuple[float, Array]) -> float:
        return (fit[0] + 1e-9) / max(min(1 - (a @ b) ** 2 for a, b in combinations(fit[1], 2)), 1e-12)

    axes = min((_k_means(poles, weights, count, random) for count in range(2, 7)), key=xie_beni)[1]
    nearest = _nearest(poles, axes)
    cells = [nearest == index for index in np.unique(nearest)]
    peaks = [axis for cell in cells for axis in _split(poles[cell], weights[cell], random)]
    while halves := next((pair for pair in combinations(peaks, 2) if _share_a_peak(poles, *pair)), None):
        peaks = [axis for axis in peaks if not any(axis is half for half in halves)] + [_midway(*halves)]
    return np.array(peaks)


def _split(poles: Array, weights: Array, random: np.random.Generator) -> list[Array]:
    """The axes of a cluster's peaks, where the density between them is significantly below half of theirs."""
    inside = _without_outliers(poles, weights, np.ones(len(poles), dtype=bool))
    for tried in (inside, np.ones_like(inside)) if inside.sum() > 1 else ():
        axes = _k_means(poles[tried], weights[tried], 2, random)[1]
        first, between, second = _counts_across(poles, *axes)
        lower = min(first, second)
        is_valley = 2 * between < lower and bdtrc(lower - 1, lower + between, 0.5) < 10 * SIGNIFICANCE
        if is_valley and _degrees_from(*axes) > 3 * COMPASS_ERROR_DEG:
            sides = (_nearest(poles, axes) == side for side in (0, 1))
            return [axis for side in sides for axis in _split(poles[side], weights[side], random)]
    return [_mean_axis(poles[inside], weights[inside])]


def _share_a_peak(poles: Array, first: Array, second: Array) -> bool:
    """Whether the density midway is, to within counting noise, as high as at both ends."""
    start, between, end = _counts_across(poles, first, second)
    level = between > 0 and between >= max(start, end) - np.sqrt(max(start, end))
    apart = _degrees_from(first, second)
    return bool(apart < 2 * COMPASS_ERROR_DEG or (level and apart < WIDEST_CONE_DEG))


def _midway(first: Array, second: Array) -> Array:
    return _mean_axis(np.array([first, second]), np.ones(2))


def _counts_across(poles: Array, first: Array, second: Array) -> list[int]:
    """The poles in three equal cones that just touch: at one axis, midway, and at the other."""
    cone = _degrees_from(first, second) / 4
    return [
        int((_degrees_from(poles, axis) <= cone).sum()) for axis in (first, _midway(first, second), second)
    ]


def _without_outliers(poles: Array, weights: Array, cluster: Array) -> Array:
    inside = cluster
    for _ in range(50):
        angles = _degrees_from(poles, _mean_axis(poles[inside], weights[inside]))
        # The root mean square of a Fisher distribution with this median, which outliers cannot inflate.
        scatter = max(np.median(angles[inside]) / np.sqrt(np.log(2)), COMPASS_ERROR_DEG)
        kept = cluster & (angles <= min(OUTLIER_SCATTERS * scatter, WIDEST_CONE_DEG))
        if not kept.any() or (kept == inside).all():
            break
        inside = kept
    return inside


def _stands_out(poles: Array, weights: Array, inside: Array) -> bool:
    """Whether more poles lie near the mean than chance would put there, at the net's median density."""
    sample = poles[:: 1 + len(poles) // 20_000]
    steps = np.arange(200) + 0.5
    evenly_spread = upward_normal(np.degrees(np.arccos(steps / len(steps))), 137.508 * steps)
    usual = np.median((_degrees_from(sample, evenly_spread.T) < COUNTING_CONE_DEG).sum(axis=0))
    near = (
        _degrees_from(poles[inside], _mean_axis(poles[inside], weights[inside])) < COUNTING_CONE_DEG
    ).sum()
    return bool(near and pdtrc(near - 1, (usual + 0.5) * len(poles) / len(sample)) < SIGNIFICANCE)
