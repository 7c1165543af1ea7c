"""One screening from start to end: the forecast, its scenarios, and the located blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.rasters import Dem, read_dem, regrid
from backanalysis.files.settings import validate
from backanalysis.files.vectors import read_vector
from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening import outputs, ranking
from backanalysis.susceptibility.screening.domains import (
    Domain,
    calibrations_of,
    domain_of_cells,
    on_grid,
    read_domains,
)
from backanalysis.susceptibility.screening.evaluation import Loads
from backanalysis.susceptibility.screening.layers import Forecast, Layers, State, fill_layers
from backanalysis.susceptibility.screening.located import bridged
from backanalysis.susceptibility.screening.results import Conditions, Outlook, Screening
from backanalysis.susceptibility.screening.sectors import Judge, Sector, divide, ranked
from backanalysis.susceptibility.screening.settings import SCATTERED, Scenario, ScreeningSettings
from backanalysis.susceptibility.screening.walls import Terrain, measure_walls

MAX_CELLS = 50_000_000
# A tight set, with a Fisher constant of about 260.
TRIAL_SCATTER_DEG = 5.0
_PICTURE_CELLS = 500_000
_UNRESOLVED_SHARE = 0.25


def screen(
    dem: Dem,
    table: Mapping[str, Any],
    calibration: Path | None,
    source: str,
    folder: Path,
    out: Path,
    make_room: Callable[[], None] = lambda: None,
) -> Screening:
    """Screen `dem` as the [screening] `table` of the file `source` says, and write the maps into `out`.

    `make_room` is called once the input is known to be good, before anything is written.
    """
    settings = validate(ScreeningSettings, table, source, "screening")
    if dem.grid.size > MAX_CELLS:
        raise InputError(
            f"{dem.source}: screening takes at most {MAX_CELLS:,} cells; crop or coarsen the DEM"
        )
    domains = read_domains(settings, calibration, dem.grid, source, folder)
    conditions = Conditions(
        Loads(_forecast_ru(settings, domains, source), settings.coefficient_g), settings.strength
    )
    faults = ranking.read_faults(settings.faults, domains, dem, source, folder)
    designs = {each.name: _design(dem, folder / each.dem) for each in settings.scenarios if each.dem}
    calibrated_on = _calibrated_on(settings, domains, dem, folder)
    pit = _Pit(dem, settings, domains, domain_of_cells(domains, dem.grid), folder)
    site = pit.site(dem.heights)
    warnings = list(_warnings(settings, domains, site.terrain))
    for warning in warnings:
        emit(Note(warning, warning=True))

    forecast, layers = pit.outlook("Forecast", site, conditions)
    if not any(sector.walls for sector in forecast.sectors):
        raise InputError(
            f"{dem.source}: no wall could be screened. A wall is at least "
            f"{settings.walls.least_height_m:g} m high and {settings.walls.least_dip_deg:g} degrees steep, "
            "with its crest and toe on the DEM; check the DEM's extent and the unit of its heights"
        )
    make_room()
    pit.write(forecast, layers, out)
    outputs.Writer(dem, out, domains, conditions).walls(site.terrain)
    kept = {name: getattr(layers, name) for name in ("probability", "median", "volume_m3")}
    del layers
    scenarios = []
    others = {scenario.name: _under(scenario, conditions) for scenario in settings.scenarios}
    if _without_scatter(domains):
        others[SCATTERED] = replace(conditions, scatter_deg=TRIAL_SCATTER_DEG)
    for name, changed in others.items():
        outlook, layers = pit.outlook(name, pit.site(designs[name]) if name in designs else site, changed)
        pit.write(outlook, layers, out / outputs.SCENARIOS / name, kept["probability"])
        scenarios.append(outlook)
        del layers

    ground = bridged(dem) if faults else dem
    blocks, unjudged = ranking.rank_blocks(
        ground, faults, domains, pit.owners, conditions.loads, settings.strength
    )
    if unjudged:
        warnings.append(f"Blocks not judged, since their domain lacks a set of their faults: {unjudged}.")
        emit(Note(warnings[-1], warning=True))
    if blocks:
        blocks = ranking.write_and_confirm(blocks, ground, conditions.loads, settings, out / outputs.BLOCKS)
        outputs.write_blocks(out, blocks, dem)
    return Screening(
        dem, settings, domains, pit.step, forecast, scenarios, blocks, calibrated_on, warnings, kept
    )


@dataclass(frozen=True)
class _Site:
    heights: Array
    terrain: Terrain
    sector_of_cell: Array
    sector_names: list[str]


@dataclass(frozen=True)
class _Pit:
    dem: Dem
    settings: ScreeningSettings
    domains: list[Domain]
    owners: Array
    folder: Path

    @property
    def step(self) -> int:
        return self.dem.grid.step_for(_PICTURE_CELLS)

    def site(self, heights: Array) -> _Site:
        terrain = measure_walls(heights, self.dem.grid.cell_m, self.settings.walls)
        return _Site(heights, terrain, *divide(terrain, self.dem.grid, self.settings, self.folder))

    def write(self, outlook: Outlook, layers: Layers, out: Path, base: Array | None = None) -> None:
        """With the change from the probabilities `base`."""
        writer = outputs.Writer(self.dem, out, self.domains, outlook.conditions)
        writer.layers(layers)
        writer.sectors(outlook.sectors)
        if base is not None:
            writer.change(layers.probability - base)

    def outlook(self, name: str, site: _Site, conditions: Conditions) -> tuple[Outlook, Layers]:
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
            names = [sector + suffix for sector in site.sector_names]
            yield from judge.sectors(np.where(inside, site.sector_of_cell, -1), names)


def _under(scenario: Scenario, forecast: Conditions) -> Conditions:
    loads = replace(forecast.loads, **scenario.model_dump(include={"ru", "coefficient_g"}, exclude_none=True))
    return Conditions(loads, scenario.strength or forecast.strength)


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


def _design(dem: Dem, path: Path) -> Array:
    design = read_dem(path)
    heights = regrid(design.heights, design.grid, dem.grid)
    if np.isnan(heights).all():
        raise InputError(f"{path}: has no heights over the DEM; check its coordinate system and extent")
    if (
        np.isfinite(heights).sum() * dem.grid.cell_m**2
        < 0.98 * np.isfinite(design.heights).sum() * design.grid.cell_m**2
    ):
        emit(Note(f"{path}: reaches beyond {dem.source}, and is screened only within it", warning=True))
    return heights


def _calibrated_on(
    settings: ScreeningSettings, domains: Sequence[Domain], dem: Dem, folder: Path
) -> list[shapely.Geometry]:
    known = [d.calibration.footprint for d in domains if d.calibration and d.calibration.footprint]
    known = [
        footprint for footprint in dict.fromkeys(known) if footprint.intersects(shapely.box(*dem.grid.bounds))
    ]
    if isinstance(given := settings.calibrated_on, str):
        return [*known, *read_vector(folder / given, dem.grid.crs, None, dem.grid.file_crs).geometry]
    return [*known, *shapely.points(on_grid(given, dem.grid))] if given else known


def _without_scatter(domains: Sequence[Domain]) -> list[str]:
    names = (each.name for domain in domains for each in domain.structures if each.scatter_deg is None)
    return list(dict.fromkeys(names))


def _warnings(settings: ScreeningSettings, domains: Sequence[Domain], terrain: Terrain) -> Iterator[str]:
    if terrain.unresolved_share > _UNRESOLVED_SHARE:
        yield (
            f"{terrain.unresolved_share:.0%} of the bench faces are under two cells wide, so they may be "
            "steeper, and less safe, than this DEM shows. Use a finer DEM for the bench scale."
        )
    if exact := _without_scatter(domains):
        yield (
            f"No scatter_deg is given for {', '.join(exact)}, so the forecast takes their orientation as "
            f"exact. The scenario {SCATTERED!r} maps the walls that {TRIAL_SCATTER_DEG:g} degrees would add."
        )
    structures = [structure for domain in domains for structure in domain.structures]
    if endless := list(dict.fromkeys(each.name for each in structures if math.isinf(each.persistence_m))):
        emit(
            Note(f"No persistence_m is given for {', '.join(endless)}, so blocks are as high as their walls.")
        )
    for calibration in calibrations_of(domains):
        yield from (f"From the campaign: {warning}" for warning in calibration.posterior.warnings)
        if unloaded := [key for key in ("seismic", "surcharges") if key in calibration.case]:
            yield f"The failure's [{'] and ['.join(unloaded)}] load is not carried into this forecast."
