"""The table of sectors: how bad each is, what calibration changed, and how steep it could stand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from backanalysis.files.rasters import Grid
from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening.evaluation import NO_MECHANISM, Loads, Risk, evaluate
from backanalysis.susceptibility.screening.lattice import Lattice
from backanalysis.susceptibility.screening.layers import UNSTABLE_ABOVE, Forecast, Layers, State
from backanalysis.susceptibility.screening.rock import Mechanism, Rock
from backanalysis.susceptibility.screening.settings import Criteria, Criterion
from backanalysis.susceptibility.screening.walls import SCALES, Points, Terrain

# So that survey noise does not rank a sector, its worst ground is set aside: this share, up to this area.
SET_ASIDE, MOST_SET_ASIDE_M2 = 0.05, 500.0

_MOST_SAMPLES = 20_000
_LEAST_CELLS = 10
_SAME_WALL = 0.02
_ANGLES_DEG = np.arange(10, 90.5, 0.5)


@dataclass(frozen=True)
class Verdict:
    probability: float
    median: float
    low: float
    mechanism: Mechanism | None
    volume_m3: float


@dataclass(frozen=True)
class SectorWall:
    """A sector at one scale: a whole wall, or a steeper part of one that is worse than the whole.

    `steepest_deg` is None without a criterion, and NaN if no angle meets it.
    """

    scale: int
    is_part: bool
    direction_deg: float
    dip_deg: float
    height_m: float
    now: Verdict
    uncalibrated: Verdict | None
    steepest_deg: float | None

    @property
    def scale_name(self) -> str:
        return SCALES[self.scale] + ", steeper part" * self.is_part


@dataclass(frozen=True)
class Sector:
    """`walls` is empty if nothing of the sector could be screened. The shares are of its plan area."""

    name: str
    centre: tuple[float, float]
    area_m2: float
    unstable: float
    toppling: float
    unknown: float
    walls: tuple[SectorWall, ...]

    @property
    def worst(self) -> SectorWall | None:
        return worst_of(self.walls)


def worst_of(walls: Sequence[SectorWall]) -> SectorWall | None:
    """Of scales that measure one and the same wall, the smallest names it."""
    worst = max(walls, key=severity, default=None)
    if worst is None:
        return None
    size = worst.dip_deg, worst.height_m, *severity(worst)
    return next(w for w in walls if np.allclose((w.dip_deg, w.height_m, *severity(w)), size, _SAME_WALL))


def verdicts(rock: Rock, loads: Loads, *walls: Array) -> list[Verdict]:
    """For walls of these directions, dips and heights, solved directly."""
    risk = evaluate(rock, loads, *walls)
    governing = [None if at == NO_MECHANISM else rock.mechanisms[int(at)] for at in risk.mechanism]
    figures = (each.tolist() for each in (risk.probability, risk.median, risk.low))
    return list(map(Verdict, *figures, governing, risk.volume_m3.tolist()))


def ranked(sectors: Sequence[Sector]) -> list[Sector]:
    """By probability times volume. A sector that is unknown comes before those known to stand."""
    return sorted(sectors, key=lambda s: severity(s.worst) if s.worst else (0.0, np.inf), reverse=True)


@dataclass(frozen=True)
class _Pick:
    """The wall that stands for a sector at one scale, and the cells that it was picked from."""

    sector: int
    scale: int
    is_part: bool
    shape: tuple[float, ...]
    cells: Array


@dataclass(frozen=True)
class Judge:
    """Judges the sectors of one domain. `uncalibrated` is its rock under the original ranges."""

    terrain: Terrain
    grid: Grid
    layers: Layers
    lattice: Lattice
    forecast: Forecast
    uncalibrated: Rock | None
    criteria: Criteria

    def sectors(self, labels: Array, names: Sequence[str]) -> list[Sector]:
        sectors: list[Sector] = []
        picks: list[_Pick] = []
        labelled = np.flatnonzero(labels >= 0)
        owners = labels.take(labelled)
        for number, name in enumerate(names):
            cells = labelled[owners == number]
            if len(cells) >= _LEAST_CELLS:
                stride = -(-len(cells) // _MOST_SAMPLES)
                picks += self._picks(len(sectors), cells[::stride], stride * self.grid.cell_m**2)
                sectors.append(self._sector(name, cells[::stride], len(cells) * self.grid.cell_m**2))
        # All at once, since one wall takes nearly as long to solve as twenty.
        shapes, loads = np.reshape([pick.shape for pick in picks], (-1, 3)).T, self.forecast.loads
        now = verdicts(self.forecast.rock, loads, *shapes)
        before = verdicts(self.uncalibrated, loads, *shapes) if self.uncalibrated else [None] * len(picks)
        for pick, *findings in zip(picks, now, before, self._steepest(picks), strict=True):
            wall = SectorWall(pick.scale, pick.is_part, *pick.shape, *findings)  # type: ignore[arg-type, call-arg]
            sectors[pick.sector] = replace(sectors[pick.sector], walls=(*sectors[pick.sector].walls, wall))
        return sectors

    def _sector(self, name: str, sample: Array, area_m2: float) -> Sector:
        states = self.layers.state.take(sample)
        x, y = self.grid.centres(*np.unravel_index(sample, self.grid.shape))
        middle = np.hypot(x - np.median(x), y - np.median(y)).argmin()
        return Sector(
            name=name,
            centre=(float(x[middle]), float(y[middle])),
            area_m2=area_m2,
            unstable=float((states == State.UNSTABLE).mean()),
            toppling=float((self.layers.topples.take(sample) == 1).mean()),
            unknown=float((states == State.NO_DATA).mean()),
            walls=(),
        )

    def _picks(self, sector: int, sample: Array, each_m2: float) -> Iterator[_Pick]:
        for scale, walls in enumerate(self.terrain.scales):
            cells = sample[np.isfinite(self.layers.by_scale[scale].take(sample)) & walls.holds(sample)]
            if not len(cells):
                continue
            set_aside = int(min(SET_ASIDE * len(cells), MOST_SET_ASIDE_M2 / each_m2))
            shape, probability = self._worst(np.arange(len(cells)), walls.at(cells), set_aside)
            yield _Pick(sector, scale, False, shape, cells)
            steeper = walls.parts_at(cells, self.forecast.rock.persistence_m)
            if parts := [np.array([places, *points]) for places, points in steeper]:
                places, *points = np.hstack(parts)
                shape, of_part = self._worst(places, tuple(points), set_aside)
                if of_part > probability + UNSTABLE_ABOVE or of_part > UNSTABLE_ABOVE >= probability:
                    yield _Pick(sector, scale, True, shape, cells)

    def _worst(self, places: Array, points: Points, set_aside: int) -> tuple[tuple[float, ...], float]:
        """The worst wall and its probability, once the worst places are set aside. Places may repeat."""
        risk = self.lattice(*points)
        worst_first = np.lexsort((points[2], risk.forms, -risk.low, risk.probability))[::-1]
        one_each = worst_first[np.sort(np.unique(places[worst_first], return_index=True)[1])]
        if len(one_each) <= set_aside:
            return (), 0.0
        at = one_each[set_aside]
        return tuple(float(part[at]) for part in points), float(risk.probability[at])

    def _steepest(self, picks: Sequence[_Pick]) -> list[float | None]:
        """The steepest dip at which each sector's full height meets its criterion, whichever way it faces."""
        steepest: list[float | None] = [None] * len(picks)
        for scale, (_, criterion) in enumerate(self.criteria):
            own = [at for at, pick in enumerate(picks) if pick.scale == scale and not pick.is_part]
            if criterion and own:
                trials = np.array([self._trials(picks[at]) for at in own])
                for at, angle in zip(own, self._bisect(trials[:, 0], trials[:, 1], criterion), strict=True):
                    steepest[at] = float(angle)
        return steepest

    def _trials(self, pick: _Pick) -> tuple[Array, Array]:
        """The directions that a sector's walls take, and their height."""
        direction_deg, _, height_m = self.terrain.scales[pick.scale].at(pick.cells)
        turns = (direction_deg - pick.shape[0] + 180) % 360 - 180
        directions = pick.shape[0] + np.append(
            np.quantile(turns, np.linspace(SET_ASIDE, 1 - SET_ASIDE, 4)), 0
        )
        return directions, np.full(len(directions), max(np.quantile(height_m, 1 - SET_ASIDE), pick.shape[2]))

    def _bisect(self, direction_deg: Array, height_m: Array, criterion: Criterion) -> Array:
        """For each row of walls, the steepest dip at which all of them meet the criterion, or NaN."""
        passes, fails = np.full(len(height_m), -1), np.full(len(height_m), len(_ANGLES_DEG))
        while len(rows := np.flatnonzero(fails - passes > 1)):
            trial = (passes[rows] + fails[rows]) // 2
            walls = np.broadcast_arrays(direction_deg[rows], _ANGLES_DEG[trial, None], height_m[rows])
            risk = evaluate(self.forecast.rock, self.forecast.loads, *map(np.ravel, walls))
            meets = _meets(risk, criterion).reshape(len(rows), -1).all(1)
            passes[rows[meets]], fails[rows[~meets]] = trial[meets], trial[~meets]
        return np.where(passes >= 0, _ANGLES_DEG[passes], np.nan)


def _meets(risk: Risk, criterion: Criterion) -> Array:
    is_unlikely = risk.probability <= (criterion.probability or 1)
    return is_unlikely & (risk.median >= (criterion.factor_of_safety or 0))


def severity(wall: SectorWall) -> tuple[float, float]:
    return wall.now.probability * wall.now.volume_m3, -wall.now.low
