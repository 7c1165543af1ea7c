"""One screening from start to end: the forecast, its scenarios, and the located blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.rasters import Dem, Grid, read_dem, read_grid, regrid
from backanalysis.files.settings import validate
from backanalysis.slope.model import Array
from backanalysis.susceptibility.features import read_features
from backanalysis.susceptibility.screening import cautions, outputs
from backanalysis.susceptibility.screening.block_cases import write_and_confirm
from backanalysis.susceptibility.screening.domains import (
    TRIAL_SCATTER_DEG,
    Domain,
    domain_of_cells,
    read_domains,
    sets_without_scatter,
)
from backanalysis.susceptibility.screening.evaluation import Loads
from backanalysis.susceptibility.screening.faults import Fault, read_faults
from backanalysis.susceptibility.screening.layers import Forecast, Layers, State, fill_layers
from backanalysis.susceptibility.screening.located import bridged
from backanalysis.susceptibility.screening.outcrops import OutcropSearch
from backanalysis.susceptibility.screening.outlines import Sectors, divide, on_grid, read_sectors
from backanalysis.susceptibility.screening.ranking import LocatedBlock, rank_blocks
from backanalysis.susceptibility.screening.results import Conditions, Outlook, Screening
from backanalysis.susceptibility.screening.sectors import Judge, Sector, ranked
from backanalysis.susceptibility.screening.settings import SCATTERED, ScreeningSettings
from backanalysis.susceptibility.screening.walls import Terrain, measure_walls
from backanalysis.susceptibility.sources import Source

MAX_CELLS = 50_000_000
_PICTURE_CELLS = 500_000


def screen(
    dem: Dem,
    table: Mapping[str, Any],
    calibration: Path | None,
    source: str,
    folder: Path,
    out: Path,
    make_room: Callable[[], None] = lambda: None,
    height_unit: str | None = None,
) -> Screening:
    """Screen `dem` as the [screening] `table` of the file `source` says, and write the maps into `out`.

    `make_room` is called once the input is known to be good, before anything is written. `height_unit` is
    the one stated for the DEM, which its designs share.
    """
    settings = validate(ScreeningSettings, table, source, "screening")
    check_size(dem.grid, dem.source)
    domains = read_domains(settings, calibration, dem.grid, source, folder)
    loads = Loads(_forecast_ru(settings, domains, source), settings.coefficient_g)
    faults = read_faults(settings.faults, domains, dem, source, folder)
    designs = {s.name: _design(dem, folder / s.dem, height_unit) for s in settings.scenarios if s.dem}
    calibrated_on = _calibrated_on(settings, domains, dem, folder)
    drawn = read_sectors(settings.sectors, dem.grid, folder) if settings.sectors else None
    pit = _Pit(dem, settings, domains, domain_of_cells(domains, dem.grid), drawn, out)
    pit.tell(cautions.of_joints(domains))
    site = pit.site(dem)
    forecast, kept = pit.forecast(site, Conditions(loads, settings.strength), make_room)
    scenarios = [
        pit.scenario(name, pit.site(designs[name]) if name in designs else site, changed, kept["probability"])
        for name, changed in _scenarios(settings, domains, forecast.conditions).items()
    ]
    search = OutcropSearch(dem, site.terrain, domains, pit.owners, loads, settings.strength)
    blocks, outcrops = (pit.blocks(faults, loads), search.worst_of_each(faults)) if faults else ([], [])
    return Screening(
        dem,
        settings,
        domains,
        pit.step,
        forecast,
        scenarios,
        blocks,
        outcrops,
        calibrated_on,
        pit.warnings,
        kept,
    )


def check_size(grid: Grid, source: str) -> None:
    if grid.size > MAX_CELLS:
        raise InputError(f"{source}: screening takes at most {MAX_CELLS:,} cells; crop or coarsen the DEM")


@dataclass(frozen=True)
class _Site:
    heights: Array
    terrain: Terrain
    sectors: Sectors


@dataclass(frozen=True)
class _Pit:
    """`owners` gives each cell's index into `domains`. `drawn` are the user's own sectors."""

    dem: Dem
    settings: ScreeningSettings
    domains: list[Domain]
    owners: Array
    drawn: Sectors | None
    out: Path
    warnings: list[str] = field(default_factory=list)

    @property
    def step(self) -> int:
        return self.dem.grid.step_for(_PICTURE_CELLS)

    def tell(self, notes: Iterable[Note]) -> None:
        for note in notes:
            emit(note)
            self.warnings.extend([note.text] if note.warning else [])

    def site(self, survey: Dem) -> _Site:
        heights = regrid(survey.heights, survey.grid, self.dem.grid)
        terrain = measure_walls(heights, self.dem.grid.cell_m, self.settings.walls, survey.grid.cell_m)
        self.tell(cautions.of_survey(terrain, survey.source))
        return _Site(heights, terrain, divide(terrain, self.settings.sector_count, self.drawn))

    def forecast(
        self, site: _Site, conditions: Conditions, make_room: Callable[[], None]
    ) -> tuple[Outlook, dict[str, Array]]:
        """With the layers that are kept for the learner."""
        outlook, layers = self._outlook("Forecast", site, conditions)
        if not any(sector.walls for sector in outlook.sectors):
            walls = self.settings.walls
            raise InputError(
                f"{self.dem.source}: no wall could be screened. A wall is at least "
                f"{walls.least_height_m:g} m high and {walls.least_dip_deg:g} degrees steep, with its crest "
                "and toe on the DEM; check the DEM's extent and the unit of its heights"
            )
        make_room()
        self._write(outlook, layers, self.out).walls(site.terrain)
        return outlook, {name: getattr(layers, name) for name in ("probability", "median", "volume_m3")}

    def scenario(self, name: str, site: _Site, conditions: Conditions, forecast: Array) -> Outlook:
        outlook, layers = self._outlook(name, site, conditions)
        self._write(outlook, layers, self.out / outputs.SCENARIOS / name).change(
            layers.probability - forecast
        )
        return outlook

    def blocks(self, faults: Sequence[Fault], loads: Loads) -> list[LocatedBlock]:
        ground = bridged(self.dem)
        blocks, unjudged = rank_blocks(
            ground, faults, self.domains, self.owners, loads, self.settings.strength
        )
        if unjudged:
            text = f"Blocks not judged, since their domain lacks a set of their faults: {unjudged}."
            self.tell([Note(text, warning=True)])
        if blocks:
            blocks = write_and_confirm(blocks, ground, loads, self.settings, self.out / outputs.BLOCKS)
            outputs.write_blocks(self.out, blocks, self.dem)
        return blocks

    def _write(self, outlook: Outlook, layers: Layers, folder: Path) -> outputs.Writer:
        writer = outputs.Writer(self.dem, folder, self.domains, outlook.conditions)
        writer.layers(layers)
        writer.sectors(outlook.sectors)
        return writer

    def _outlook(self, name: str, site: _Site, conditions: Conditions) -> tuple[Outlook, Layers]:
        layers = Layers.unknown(self.dem.grid.shape)
        sectors = ranked(list(self._screen_domains(name, site, conditions, layers)))
        counts = np.bincount(layers.state[np.isfinite(site.heights)], minlength=State.NO_DATA + 1)
        areas = {state: float(counts[state] * self.dem.grid.cell_m**2) for state in State}
        heights, probability, state = (
            each[:: self.step, :: self.step].copy()
            for each in (site.heights, layers.probability, layers.state)
        )
        return Outlook(name, conditions, heights, probability, state, areas, sectors), layers

    def _screen_domains(
        self, name: str, site: _Site, conditions: Conditions, layers: Layers
    ) -> Iterator[Sector]:
        first_mechanism = 0
        for number, domain in enumerate(self.domains):
            suffix = f" ({domain.name})" if len(self.domains) > 1 else ""
            rock = domain.rock(conditions.strength, conditions.scatter_deg)
            forecast = Forecast(domain.structures, rock, conditions.loads, first_mechanism)
            first_mechanism += len(forecast.rock.mechanisms)
            inside = self.owners == number
            lattice = fill_layers(layers, site.terrain, inside, forecast, f"Screening: {name}{suffix}")
            is_calibrated = domain.calibration and conditions.strength == "calibrated"
            before = domain.rock("ranges", conditions.scatter_deg) if is_calibrated else None
            judge = Judge(
                site.terrain, self.dem.grid, layers, lattice, forecast, before, self.settings.criterion
            )
            names = [sector + suffix for sector in site.sectors.names]
            yield from judge.sectors(np.where(inside, site.sectors.labels, -1), names)


def _scenarios(
    settings: ScreeningSettings, domains: Sequence[Domain], forecast: Conditions
) -> dict[str, Conditions]:
    scenarios = {}
    for each in settings.scenarios:
        loads = replace(forecast.loads, **each.model_dump(include={"ru", "coefficient_g"}, exclude_none=True))
        scenarios[each.name] = Conditions(loads, each.strength or forecast.strength)
    if sets_without_scatter(domains):
        scenarios[SCATTERED] = replace(forecast, scatter_deg=TRIAL_SCATTER_DEG)
    return scenarios


def _forecast_ru(settings: ScreeningSettings, domains: Sequence[Domain], source: str) -> float:
    """A wet failure calibrates a higher strength, so a dry forecast from it must be asked for."""
    for calibration in (domain.calibration for domain in domains if domain.calibration):
        if settings.ru is None and "water" in calibration.case:
            raise InputError(
                f"{source}: screening.ru: missing. The failure in {calibration.record['case']} was wet, and "
                "that day's water is not carried into a forecast. State the forecast's pore-pressure ratio "
                "with --ru, or as ru under [screening]; 0 is dry."
            )
    return settings.ru or 0.0


def _design(dem: Dem, path: Path, height_unit: str | None) -> Dem:
    check_size(read_grid(path), str(path))
    design = read_dem(path, height_unit)
    shared_m2 = np.isfinite(regrid(design.heights, design.grid, dem.grid)).sum() * dem.grid.cell_m**2
    if not shared_m2:
        raise InputError(f"{path}: has no heights over the DEM; check its coordinate system and extent")
    if shared_m2 < 0.98 * np.isfinite(design.heights).sum() * design.grid.cell_m**2:
        emit(Note(f"{path}: reaches beyond {dem.source}, and is screened only within it", warning=True))
    return design


def _calibrated_on(
    settings: ScreeningSettings, domains: Sequence[Domain], dem: Dem, folder: Path
) -> list[shapely.Geometry]:
    known = [d.calibration.footprint for d in domains if d.calibration and d.calibration.footprint]
    known = [
        footprint for footprint in dict.fromkeys(known) if footprint.intersects(shapely.box(*dem.grid.bounds))
    ]
    if isinstance(given := settings.calibrated_on, str):
        return [
            *known,
            *read_features(folder / given, Source(file=given), dem.grid.crs, dem.grid.file_crs).geometries,
        ]
    return [*known, *shapely.points(on_grid(given, dem.grid))] if given else known
