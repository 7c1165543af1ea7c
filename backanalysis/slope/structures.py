"""Mapped planes as joint sets, and the ways in which they let a face fail."""

from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np

from backanalysis.files.orientations import Orientations
from backanalysis.slope.kinematics import flexural_toppling, intersection, planar_sliding, wedge_sliding
from backanalysis.slope.model import Array
from backanalysis.slope.sets import MappedSet

MAX_PAIRS = 600_000


@dataclass(frozen=True)
class Face:
    dip: float
    dip_direction: float
    friction_deg: float
    lateral_limit_deg: float


@dataclass(frozen=True)
class Mode:
    """`share` of all planes (pairs, for a wedge) pass the test, as do the means of `critical_sets`."""

    name: str
    share: float
    critical_sets: tuple[tuple[int, ...], ...]

    @property
    def percentage(self) -> str:
        counted = "pairs of planes" if self.name == "wedge sliding" else "planes"
        return f"under 0.1% of {counted}" if 0 < self.share < 0.001 else f"{self.share:.1%} of {counted}"


@dataclass(frozen=True)
class Structures:
    """Sets are numbered from 1, in `membership` too, where 0 is a random joint."""

    planes: Orientations
    sets: tuple[MappedSet, ...]
    membership: Array
    face: Face | None
    modes: tuple[Mode, ...]

    def as_dict(self) -> dict[str, Any]:
        return {
            "planes": round(self.planes.quantity.sum()),
            "reading": self.planes.reading,
            "sets": [asdict(found) for found in self.sets],
            "modes": [asdict(mode) for mode in self.modes],
        }

    def summary(self) -> list[str]:
        total = round(self.planes.quantity.sum())
        lines = [f"{total:,} planes, read as {self.planes.reading}"]
        lines += [
            f"Set {number}: {found.label}, {found.count:,} planes, scatter {found.scatter_deg:.0f}°, "
            f"mean within {found.confidence_deg:.1f}° (95%)"
            for number, found in enumerate(self.sets, start=1)
        ]
        loose = total - sum(found.count for found in self.sets)
        lines.append(f"In no set: {loose:,}" if self.sets else "No set stands out from random joints")
        return lines + [describe_mode(mode) for mode in self.modes]


def describe_mode(mode: Mode) -> str:
    sets = ", ".join(" with ".join(f"set {number}" for number in group) for group in mode.critical_sets)
    means = f"the mean of {sets} allows it" if sets else "no set's mean allows it"
    return f"{mode.name.capitalize()}: {mode.percentage}; {means}"


def crossings(planes: Orientations, limit: int = MAX_PAIRS) -> tuple[Array, Array, Array]:
    """Plunge, trend and weight of the line shared by each pair of planes, or by a fair sample of pairs."""
    count = len(planes.dip)
    if count * (count - 1) // 2 <= limit:
        first, second = np.triu_indices(count, 1)
    else:
        first, second = np.random.default_rng(0).integers(count, size=(2, limit))
    dip, direction = planes.dip, planes.dip_direction
    plunge, trend = intersection(dip[first], direction[first], dip[second], direction[second])
    meet = np.isfinite(plunge)
    return plunge[meet], trend[meet], (planes.quantity[first] * planes.quantity[second])[meet]


def assess_modes(planes: Orientations, sets: tuple[MappedSet, ...], face: Face) -> tuple[Mode, ...]:
    wall, limits = (face.dip, face.dip_direction), (face.friction_deg, face.lateral_limit_deg)
    means = {number: (found.dip, found.dip_direction) for number, found in enumerate(sets, start=1)}
    modes = []
    for name, test in (("planar sliding", planar_sliding), ("flexural toppling", flexural_toppling)):
        share = np.average(test(*wall, planes.dip, planes.dip_direction, *limits), weights=planes.quantity)
        critical = tuple((number,) for number, mean in means.items() if test(*wall, *mean, *limits))
        modes.append(Mode(name, float(share), critical))
    plunge, trend, weight = crossings(planes)
    share = weight @ wedge_sliding(*wall, plunge, trend, face.friction_deg) / max(weight.sum(), 1)
    pairs = tuple(
        (a, b)
        for a, b in combinations(means, 2)
        if wedge_sliding(*wall, *intersection(*means[a], *means[b]), face.friction_deg)
    )
    return modes[0], Mode("wedge sliding", float(share), pairs), modes[1]
