"""Faults where they come out of a wall, which need no second fault to release a block.

There each is screened as a set is: alone as a slab, and with the sets of its domain.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from backanalysis.events import Note, emit
from backanalysis.files.rasters import Dem
from backanalysis.slope.model import Array
from backanalysis.slope.orientation import dip_and_direction
from backanalysis.susceptibility.screening.domains import Domain
from backanalysis.susceptibility.screening.evaluation import Loads
from backanalysis.susceptibility.screening.faults import Fault
from backanalysis.susceptibility.screening.layers import UNSTABLE_ABOVE
from backanalysis.susceptibility.screening.rock import Rock, Structure
from backanalysis.susceptibility.screening.sectors import Verdict, verdicts
from backanalysis.susceptibility.screening.settings import StrengthChoice
from backanalysis.susceptibility.screening.walls import Terrain

_PLACES = 60


@dataclass(frozen=True)
class Outcrop:
    """The worst place on one fault's trace, `height_m` below the crest of its wall."""

    fault: str
    place: tuple[float, float]
    height_m: float
    verdict: Verdict

    @property
    def severity(self) -> tuple[bool, float, float]:
        verdict = self.verdict
        return verdict.probability > UNSTABLE_ABOVE, verdict.probability * verdict.volume_m3, -verdict.low


@dataclass(frozen=True)
class OutcropSearch:
    """`owners` gives each cell's index into `domains`."""

    dem: Dem
    terrain: Terrain
    domains: Sequence[Domain]
    owners: Array
    loads: Loads
    strength: StrengthChoice

    def worst_of_each(self, faults: Sequence[Fault]) -> list[Outcrop]:
        """Of the faults that release a block, worst first."""
        on_wall = np.flatnonzero(np.any([np.isfinite(w.direction_deg) for w in self.terrain.scales], axis=0))
        x, y = self.dem.grid.centres(*np.unravel_index(on_wall, self.dem.grid.shape))
        points = np.column_stack([x, y, self.dem.heights.take(on_wall)])
        worst = []
        for fault in faults:
            near = np.flatnonzero(np.abs(fault.plane.height(points)) <= self.dem.grid.cell_m)
            trace = on_wall[near[fault.reaches(points[near])]]
            if not len(trace):
                emit(Note(f"{fault.name} comes out of no wall of the DEM; check its position.", warning=True))
            worst += sorted(self._along(fault, trace), key=lambda outcrop: outcrop.severity)[-1:]
        return sorted(worst, key=lambda outcrop: outcrop.severity, reverse=True)

    def _along(self, fault: Fault, trace: Array) -> Iterator[Outcrop]:
        for number, domain in enumerate(self.domains):
            cells = trace[self.owners.take(trace) == number]
            if not len(cells) or fault.set not in domain.materials:
                continue
            cells = cells[:: -(-len(cells) // _PLACES)]
            above = (
                each for w in self.terrain.scales for each in w.above(cells, self.dem.heights.take(cells))
            )
            walls = np.unique(np.hstack([[places, *points] for places, points in above]), axis=1)
            places, *points = walls[:, walls[-1] > 0]
            x, y = self.dem.grid.centres(*np.unravel_index(cells[places.astype(int)], self.dem.grid.shape))
            for at, verdict in enumerate(verdicts(self._rock(fault, domain), self.loads, *points)):
                if verdict.mechanism:
                    yield Outcrop(fault.name, (float(x[at]), float(y[at])), float(points[-1][at]), verdict)

    def _rock(self, fault: Fault, domain: Domain) -> Rock:
        """With only the blocks that the fault bounds."""
        dip, direction = map(float, dip_and_direction(fault.plane.normal))
        across_m = math.inf
        if fault.outline is not None:
            across_m = float(np.linalg.norm(fault.outline[:, None] - fault.outline, axis=-1).max())
        own = Structure(fault.name, fault.set, dip, direction, 0, across_m, domain.materials[fault.set])
        rock = replace(domain, structures=(own, *domain.structures)).rock(self.strength)
        return replace(rock, mechanisms=tuple(each for each in rock.mechanisms if 0 in each.families))
