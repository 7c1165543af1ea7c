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
from backanalysis.files.rasters import Dem, Grid, is_raster, read_dem, read_grid, working_grid
from backanalysis.report.map_report import insar_section, map_page
from backanalysis.report.page import Section, Tone
from backanalysis.susceptibility import insar as radar
from backanalysis.susceptibility import outputs, site, summary
from backanalysis.susceptibility.analysis import Analysis, analyse
from backanalysis.susceptibility.folder import MapFolder
from backanalysis.susceptibility.models import check_settings
from backanalysis.susceptibility.sources import DemSource, Insar
from backanalysis.susceptibility.stacking import add_mechanics, build_stack
from backanalysis.susceptibility.study import Study, load_study
from backanalysis.susceptibility.survey import Survey, TooFewSamples, read_survey, require_landslides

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
    if study and is_raster(Path(study)):
        raise InputError(f"{study}: is a raster, not a study file; a DEM goes after --dem")
    if ru is not None and not 0 <= ru <= 1:
        raise InputError(f"--ru: is a ratio from 0 to 1, not {ru:g}")
    files = {"dem": dem, "inventory": inventory, "area": area, "table": table}
    given = _as_keys(files, label, height_unit, explain, ru)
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

    with (
        listening(keep_warnings),
        TemporaryDirectory(prefix=".factors-", dir=folder, ignore_cleanup_errors=True) as scratch,
    ):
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


def _as_keys(
    files: dict[str, File | None],
    label: str | None,
    height_unit: str | None,
    explain: Sequence[str],
    ru: float | None,
) -> dict[str, dict[str, Any]]:
    """The arguments as the tables of a study file."""
    given: dict[str, dict[str, Any]] = {
        key: {"file": str(Path(file).absolute())} for key, file in files.items() if file
    }
    if height_unit:
        given.setdefault("dem", {})["height_unit"] = height_unit
    if label is not None:
        labelled = "table" if files["table"] and not files["inventory"] else "inventory"
        given.setdefault(labelled, {})["label"] = label
    if ru is not None:
        given["screening"] = {"ru": ru}
    if explain:
        points = [place.split(",") for place in explain if "," in place]
        given["explain"] = {"points": points, "units": [place for place in explain if "," not in place]}
    return given


def _check(study: Study, screened: bool) -> None:
    settings = study.settings
    if screened and not settings.dem:
        raise InputError(f"{study.source}: a mechanical screening needs a DEM; give --dem")
    if not (screened or settings.inventory or settings.table or settings.insar or settings.output.factors):
        raise InputError(f"{study.source}: give --inventory to learn from landslides, or --calibration")
    for model in settings.models:
        check_settings(model.name, model.settings, study.source)


def _find(study: Study, calibration: Path | None, room: MapFolder, scratch: Path) -> _Findings:
    """The earlier map is cleared only once the input has been accepted."""
    settings, found = study.settings, _Findings()
    if settings.dem:
        _find_on_dem(study, settings.dem, calibration, room, scratch, found)
    elif settings.table:
        found.analysis = analyse(site.table_site(study, settings.table), study)
        room.clear()
    elif insar := settings.insar:
        if not is_raster(path := study.path(insar.tracks[0].file)) and path.exists():
            raise InputError(f"{path}: points need a grid to be spread over; give --dem")
        native = read_grid(path)
        grid = working_grid(native, str(path))
        velocities = radar.velocities(insar, study, grid)
        room.clear()
        _add_insar(insar, velocities, grid, native, room.path, found)
    if not found.analysis and not room.screened:
        found.lines.append("With no inventory, the layers are written but no susceptibility is mapped.")
        found.headline = (found.lines[-1], "plain")
    return found


def _find_on_dem(
    study: Study,
    source: DemSource,
    calibration: Path | None,
    room: MapFolder,
    scratch: Path,
    found: _Findings,
) -> None:
    settings = study.settings
    emit(Progress("Reading the DEM", 0))
    path = study.path(source.file)
    if room.screened:
        from backanalysis.susceptibility.screening import check_size

        check_size(read_grid(path), str(path))
    dem = read_dem(path, source.height_unit)
    survey = read_survey(study, settings.inventory, dem) if settings.inventory else None
    velocities = radar.velocities(settings.insar, study, dem.grid) if settings.insar else {}
    if survey and not room.screened:
        require_landslides(len(survey.inventory), survey.inventory.source)
    stack = build_stack(study, dem, velocities, scratch) if survey or settings.output.factors else None

    def learn(survey: Survey) -> Analysis:
        assert stack is not None
        require_landslides(len(survey.inventory), survey.inventory.source)
        speed = radar.speed(velocities) if velocities else None
        return analyse(site.grid_site(study, dem, stack, survey, speed), study)

    if room.screened:
        from backanalysis.susceptibility.screening.results import FACTOR_MEANINGS

        mechanics = _screen(study, dem, source.height_unit, calibration, room, found)
        if stack:
            add_mechanics(stack, mechanics.factors(), FACTOR_MEANINGS)
        try:
            if survey:
                found.analysis = learn(survey.without(mechanics.not_to_score(survey.inventories), dem))
        except TooFewSamples as error:
            emit(Note(f"{error}. The mechanical map stands alone.", warning=True))
    else:
        found.analysis = learn(survey) if survey else None
        room.clear()
    if settings.insar:
        _add_insar(settings.insar, velocities, dem.grid, dem.native, room.path, found)
    if stack and settings.output.factors:
        outputs.write_factors(room.path / "factors", stack, dem)


def _add_insar(
    insar: Insar, velocities: dict[str, np.ndarray], grid: Grid, native: Grid, out: Path, found: _Findings
) -> None:
    moving = found.metrics["insar"] = outputs.write_insar(out, velocities, insar, grid, native)
    text = f"{moving['deformation_areas']} areas, {moving['area_km2']:.3g} km2 in all, move faster than"
    found.lines.append(f"InSAR: {text} {insar.threshold_mm_yr:g} mm a year.")
    found.sections.append(insar_section(velocities, grid, found.lines[-1]))


def _screen(
    study: Study,
    dem: Dem,
    height_unit: str | None,
    calibration: Path | None,
    room: MapFolder,
    found: _Findings,
) -> Screening:
    from backanalysis.api.screening import calibrate_first
    from backanalysis.report.screening import headline, sections
    from backanalysis.susceptibility.screening import screen

    table = study.settings.screening or {}
    calibration = calibration or calibrate_first(table, study.source, study.folder, room.path)
    result = screen(
        dem, table, calibration, study.source, study.folder, room.path, room.clear, height_unit=height_unit
    )
    found.metrics["screening"], found.headline = result.metrics, headline(result)
    found.lines += result.lines
    found.sections += sections(result)
    return result
