"""The table of sectors: how bad each is, what calibration changed, and how steep it could stand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from backanalysis.errors import InputError
from backanalysis.files.rasters import Grid
from backanalysis.files.vectors import burn, read_vector
from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening.evaluation import NO_MECHANISM, Risk, evaluate
from backanalysis.susceptibility.screening.lattice import Lattice
from backanalysis.susceptibility.screening.layers import Forecast, Layers, State, wall_points
from backanalysis.susceptibility.screening.rock import Mechanism, Rock
from backanalysis.susceptibility.screening.settings import Criteria, Criterion, ScreeningSettings
from backanalysis.susceptibility.screening.walls import Terrain, Walls

# A sector is judged by the wall that is worse than this share of it, so that survey noise does not rank it.
JUDGED_AT = 0.95

_COMPASS = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW"
_MOST_SAMPLES = 20_000
_LEAST_CELLS = 10
_FLATTEST_DEG, _ANGLE_STEP_DEG = 10.0, 0.5


@dataclass(frozen=True)
class Verdict:
    probability: float
    median: float
    low: float
    mechanism: Mechanism | None
    volume_m3: float


@dataclass(frozen=True)
class SectorWall:
    """A sector at one scale. `steepest_deg` is None without a criterion, and NaN if no angle meets it."""

    scale: int
    direction_deg: float
    dip_deg: float
    height_m: float
    now: Verdict
    uncalibrated: Verdict | None
    steepest_deg: float | None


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
        return max(self.walls, key=severity, default=None)


def ranked(sectors: Sequence[Sector]) -> list[Sector]:
    """By probability times volume. A sector that is unknown comes before those known to stand."""
    return sorted(sectors, key=lambda s: severity(s.worst) if s.worst else (0.0, np.inf), reverse=True)


def divide(
    terrain: Terrain, grid: Grid, settings: ScreeningSettings, folder: Path
) -> tuple[Array, list[str]]:
    """Each wall cell's sector, -1 elsewhere, and the sectors' names."""
    facing = np.full(grid.shape, np.nan, np.float32)
    for walls in terrain.scales:
        np.copyto(facing, walls.direction_deg, where=np.isfinite(walls.direction_deg))
    if table := settings.sectors:
        frame = read_vector(folder / table.file, grid.crs, table.layer, grid.file_crs)
        if table.name_field not in frame:
            fields = ", ".join(frame.columns.drop(frame.geometry.name))
            raise InputError(
                f"{folder / table.file}: has no field {table.name_field}; its fields are {fields}"
            )
        labels = np.where(np.isnan(facing), -1, burn(frame.geometry.values, grid))
        if labels.max() < 0:
            raise InputError(f"{folder / table.file}: covers no wall of the DEM; check its coordinates")
        return labels, [str(name) for name in frame[table.name_field]]
    width = 360 / settings.sector_count
    labels = np.nan_to_num(np.floor(facing / width + 0.5) % settings.sector_count, nan=-1).astype(np.int8)
    centres = np.arange(settings.sector_count) * width
    sides = [_COMPASS.split()[round((centre + 180) / 22.5) % 16] for centre in centres]
    return labels, [
        f"{side} wall, facing {centre:03.0f}" for side, centre in zip(sides, centres, strict=True)
    ]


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

    def sectors(self, labels: Array, names: Sequence[str]) -> Iterator[Sector]:
        for number, name in enumerate(names):
            cells = np.flatnonzero(labels == number)
            if len(cells) < _LEAST_CELLS:
                continue
            sample = cells[:: -(-len(cells) // _MOST_SAMPLES)]
            states = self.layers.state.flat[sample]
            x, y = self.grid.centres(*np.unravel_index(sample, self.grid.shape))
            middle = np.hypot(x - np.median(x), y - np.median(y)).argmin()
            yield Sector(
                name=name,
                centre=(float(x[middle]), float(y[middle])),
                area_m2=len(cells) * self.grid.cell_m**2,
                unstable=float((states == State.UNSTABLE).mean()),
                toppling=float((self.layers.topples.flat[sample] == 1).mean()),
                unknown=float((states == State.NO_DATA).mean()),
                walls=tuple(self._walls(sample)),
            )

    def _walls(self, sample: Array) -> Iterator[SectorWall]:
        criteria = (self.criteria.bench, self.criteria.inter_ramp, self.criteria.overall)
        for scale, (walls, criterion) in enumerate(zip(self.terrain.scales, criteria, strict=True)):
            is_known = np.isfinite(self.layers.by_scale[scale].flat[sample])
            cells = sample[is_known & np.isfinite(walls.height_m.flat[sample])]
            if not len(cells):
                continue
            risk = self.lattice(*wall_points(walls, cells))
            order = np.lexsort((walls.height_m.flat[cells], risk.forms, -risk.low, risk.probability))
            wall = wall_points(walls, cells[order[[int(JUDGED_AT * len(cells))]]])
            direction_deg, dip_deg, height_m = (float(part[0]) for part in wall)
            now, before = (
                rock and self._verdict(rock, wall) for rock in (self.forecast.rock, self.uncalibrated)
            )
            steepest = criterion and self._steepest(walls, cells, direction_deg, criterion)
            yield SectorWall(scale, direction_deg, dip_deg, height_m, now, before, steepest)  # type: ignore[arg-type]

    def _verdict(self, rock: Rock, wall: tuple[Array, Array, Array]) -> Verdict:
        probability, _, _, median, low, mechanism, volume = np.ravel(
            evaluate(rock, self.forecast.loads, *wall)
        )
        governing = None if mechanism == NO_MECHANISM else rock.mechanisms[int(mechanism)]
        return Verdict(float(probability), float(median), float(low), governing, float(volume))

    def _steepest(self, walls: Walls, cells: Array, worst_deg: float, criterion: Criterion) -> float:
        """The steepest dip at which the sector's full height meets the criterion, whichever way it faces."""
        direction_deg, _, height_m = wall_points(walls, cells)
        turns = np.quantile(
            (direction_deg - worst_deg + 180) % 360 - 180, np.linspace(1 - JUDGED_AT, JUDGED_AT, 4)
        )
        directions = worst_deg + np.append(turns, 0)
        heights = np.full(len(directions), np.quantile(height_m, JUDGED_AT))
        angles = np.arange(_FLATTEST_DEG, 90 + _ANGLE_STEP_DEG, _ANGLE_STEP_DEG)
        passes, fails = -1, len(angles)
        while fails - passes > 1:
            trial = (passes + fails) // 2
            dips = np.full(len(directions), angles[trial])
            risk = evaluate(self.forecast.rock, self.forecast.loads, directions, dips, heights)
            passes, fails = (trial, fails) if _meets(risk, criterion) else (passes, trial)
        return float(angles[passes]) if passes >= 0 else np.nan


def _meets(risk: Risk, criterion: Criterion) -> bool:
    is_unlikely = risk.probability.max() <= (criterion.probability or 1)
    return bool(is_unlikely and risk.median.min() >= (criterion.factor_of_safety or 0))


def severity(wall: SectorWall) -> tuple[float, float]:
    return wall.now.probability * wall.now.volume_m3, -wall.now.low
