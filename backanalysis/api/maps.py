"""`map`: a susceptibility map from an inventory, a mechanical screening from a calibration, or both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from backanalysis.errors import InputError
from backanalysis.events import Event, Note, Progress, emit, listening
from backanalysis.files.rasters import Dem, read_dem, read_grid, working_grid
from backanalysis.report.map_report import insar_section, map_page
from backanalysis.report.page import Section, Tone
from backanalysis.susceptibility import insar as radar
from backanalysis.susceptibility import outputs, site, summary
from backanalysis.susceptibility.analysis import Analysis, analyse
from backanalysis.susceptibility.folder import MapFolder
from backanalysis.susceptibility.models import check_settings
from backanalysis.susceptibility.study import Study, load_study

if TYPE_CHECKING:
    from backanalysis.susceptibility.screening import Screening

File = str | PathLike[str]


@dataclass(frozen=True)
class MapResult:
    """`status` is "mapped" or "not_established"; `metrics` is what metrics.json holds."""

    folder: Path
    status: str
    lines: list[str]
    metrics: dict[str, Any]


@dataclass
class _Findings:
    metrics: dict[str, Any] = field(default_factory=lambda: {"auc_spatial": None, "auc_random": None})
    lines: list[str] = field(default_factory=list)
    headline: tuple[str, Tone] = ("", "plain")
    sections: list[Section] = field(default_factory=list)
    analysis: Analysis | None = None


def map(
    study: File | None = None,
    *,
    out: File,
    dem: File | None = None,
    inventory: File | None = None,
    area: File | None = None,
    table: File | None = None,
    calibration: File | None = None,
    label: str | None = None,
    height_unit: str | None = None,
    explain: Sequence[str] = (),
    ru: float | None = None,
) -> MapResult:
    """Map susceptibility into the folder `out`. Other arguments override the study file's keys.

    Each of `explain` is a unit's id or "X,Y", and gets a waterfall in the report. `ru` is the
    pore-pressure ratio of a screening's forecast.
    """
    files = {"dem": dem, "inventory": inventory, "area": area, "table": table}
    given: dict[str, dict[str, Any]] = {
        key: {"file": str(Path(f).absolute())} for key, f in files.items() if f
    }
    if height_unit:
        given.setdefault("dem", {})["height_unit"] = height_unit
    if label is not None:
        given.setdefault("table" if table and not inventory else "inventory", {})["label"] = label
    if ru is not None:
        given["screening"] = {"ru": ru}
    if explain:
        points = [place.split(",") for place in explain if "," in place]
        given["explain"] = {"points": points, "units": [place for place in explain if "," not in place]}
    loaded, folder = load_study(Path(study) if study else None, given), Path(out)
    screened = calibration is not None or loaded.settings.screening is not None
    if ru is not None and not calibration and set(loaded.settings.screening or ()) == {"ru"}:
        raise InputError("--ru applies to a mechanical screening; give --calibration too")
    _check(loaded, screened)
    room = MapFolder(folder, screened)
    room.claim(loaded.files())
    warnings: list[str] = []

    def keep_warnings(event: Event) -> None:
        if isinstance(event, Note) and event.warning:
            warnings.append(event.text)

    with listening(keep_warnings), TemporaryDirectory(prefix=".factors-", dir=folder) as scratch:
        found = _find(loaded, Path(calibration) if calibration else None, room, Path(scratch))
        if analysis := found.analysis:
            emit(Progress("Writing the maps and the report", 0))
            outputs.write_map(folder, analysis)
            found.metrics |= summary.metrics(analysis)
            found.lines += summary.lines(analysis)
        page = map_page(loaded, analysis, found.headline, found.sections, warnings)
        report = page.write(folder / "report.html")
    status = "not_established" if analysis and not analysis.established else "mapped"
    metrics = room.finish({"status": status, **found.metrics, "warnings": warnings})
    return MapResult(folder, status, [*found.lines, f"Report: {report}"], metrics)


def _check(study: Study, screened: bool) -> None:
    settings = study.settings
    if screened and not settings.dem:
        raise InputError(f"{study.source}: a mechanical screening needs a DEM; give --dem")
    if not (screened or settings.inventory or settings.table or settings.insar or settings.output.factors):
        raise InputError(f"{study.source}: give --inventory to learn from landslides, or --calibration")
    for model in settings.models:
        check_settings(model.name, model.settings, study.source)


def _find(study: Study, calibration: Path | None, room: MapFolder, scratch: Path) -> _Findings:
    settings, found, out, screened = study.settings, _Findings(), room.path, room.screened
    if settings.table:
        found.analysis = analyse(site.table_site(study, settings.table), study)
        room.clear()
        return found
    dem = None
    if settings.dem:
        emit(Progress("Reading the DEM", 0))
        dem = read_dem(study.path(settings.dem.file), settings.dem.height_unit)
    survey = site.read_survey(study, settings.inventory, dem) if dem and settings.inventory else None
    velocities: dict[str, np.ndarray] = {}
    if insar := settings.insar:
        native = dem.native if dem else read_grid(study.path(insar.tracks[0].file))
        grid = dem.grid if dem else working_grid(native, insar.tracks[0].file)
        velocities = radar.velocities(insar, study, grid)
    if survey and not screened:
        site.require_landslides(len(survey.inventory), survey.inventory.source)
    stack = (
        site.build_stack(study, dem, velocities, scratch)
        if dem and (survey or settings.output.factors)
        else None
    )

    def learn() -> Analysis:
        assert dem and stack and survey
        speed = radar.speed(velocities) if velocities else None
        return analyse(site.grid_site(study, dem, stack, survey, speed), study)

    if dem and screened:
        from backanalysis.susceptibility.screening.results import FACTOR_MEANINGS

        mechanics = _screen(study, dem, calibration, room, found)
        if stack:
            site.add_mechanics(stack, mechanics.factors(), FACTOR_MEANINGS)
        if survey:
            survey = survey.without(mechanics.not_to_score(survey.inventories), dem)
            try:
                site.require_landslides(len(survey.inventory), survey.inventory.source)
                found.analysis = learn()
            except site.TooFewSamples as error:
                emit(Note(f"{error}. The mechanical map stands alone.", warning=True))
    else:
        found.analysis = learn() if survey else None
        room.clear()
    if insar:
        moving = found.metrics["insar"] = outputs.write_insar(out, velocities, insar, grid, native)
        text = f"{moving['deformation_areas']} areas, {moving['area_km2']:.3g} km2 in all, move faster than"
        found.lines.append(f"InSAR: {text} {insar.threshold_mm_yr:g} mm a year.")
        found.sections.append(insar_section(velocities, grid, found.lines[-1]))
    if dem and stack and settings.output.factors:
        outputs.write_factors(out / "factors", stack, dem)
    if not survey and not screened:
        found.lines.append("With no inventory, the layers are written but no susceptibility is mapped.")
        found.headline = (found.lines[-1], "plain")
    return found


def _screen(study: Study, dem: Dem, calibration: Path | None, room: MapFolder, found: _Findings) -> Screening:
    from backanalysis.api.screening import calibrate_first
    from backanalysis.report.screening import headline, sections
    from backanalysis.susceptibility.screening import screen

    table = study.settings.screening or {}
    calibration = calibration or calibrate_first(table, study.source, study.folder, room.path)
    result = screen(dem, table, calibration, study.source, study.folder, room.path, room.clear)
    found.metrics["screening"], found.headline = result.metrics, headline(result)
    found.lines += result.lines
    found.sections += sections(result)
    return result
