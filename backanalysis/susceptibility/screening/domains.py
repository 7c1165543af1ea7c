"""Structural domains: which joints lie where, and whose strength each of them takes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import shapely

from backanalysis.case.parameters import Parameter
from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.rasters import Grid
from backanalysis.files.vectors import burn
from backanalysis.slope.model import Array
from backanalysis.slope.orientation import dip_and_direction, parse_orientation, upward_normal
from backanalysis.susceptibility.screening.calibrations import UNIT_WEIGHT, Calibration, read_calibration
from backanalysis.susceptibility.screening.outlines import on_grid, read_areas
from backanalysis.susceptibility.screening.rock import Material, Rock, Structure, draw_rock
from backanalysis.susceptibility.screening.settings import ScreeningSettings, StrengthChoice, StudySet

DEFAULT_MODEL_ERROR = 0.05
MAX_STRUCTURES = 12
# A tight set, with a Fisher constant of about 260.
TRIAL_SCATTER_DEG = 5.0
# Joints that share a strength but lie further than this from their mean are not one orientation.
_ONE_ORIENTATION_DEG = 15.0


@dataclass(frozen=True)
class Domain:
    """`outline` is None for the ground outside all others. `materials` are by set name."""

    name: str
    outline: shapely.Geometry | None
    calibration: Calibration | None
    structures: tuple[Structure, ...]
    materials: dict[str, Material]
    unit_weight_kn_m3: Array
    model_error: float
    seed: int
    is_cracked: bool

    def rock(self, choice: StrengthChoice, scatter_deg: float = 0.0) -> Rock:
        """`scatter_deg` goes to the sets that state none."""
        structures = [
            replace(each, scatter_deg=scatter_deg) if each.scatter_deg is None else each
            for each in self.structures
        ]
        rock = draw_rock(structures, self.unit_weight_kn_m3, self.model_error, choice, self.seed)
        return replace(rock, is_cracked=self.is_cracked)


def read_domains(
    settings: ScreeningSettings, campaign: Path | None, grid: Grid, source: str, folder: Path
) -> list[Domain]:
    """The ground outside the outlines comes first, if it has joints. Later domains lie over earlier ones."""
    read = cache(read_calibration)
    campaign = campaign or (folder / settings.calibration if settings.calibration else None)
    main = read(campaign) if campaign else None
    domains = []
    if main or settings.sets:
        name = "elsewhere" if settings.domains else "pit"
        domains.append(_domain(name, main, settings.sets, True, settings, f"{source}: screening"))
    for number, table in enumerate(settings.domains, start=1):
        where = f"{source}: screening.domains[{number}]"
        own = read(folder / table.calibration) if table.calibration else None
        if isinstance(table.outline, str):
            outline = read_areas(folder / table.outline, table.layer, grid).union_all()
        else:
            outline = shapely.make_valid(shapely.Polygon(on_grid(table.outline, grid)))
        if not outline.intersection(shapely.box(*grid.bounds)).area:
            raise InputError(f"{where}.outline: encloses none of the DEM; check its coordinates")
        domain = _domain(table.name, own or main, table.sets, own is not None, settings, where)
        domains.append(replace(domain, outline=outline))
    if not domains:
        raise InputError(f"{source}: screening: has no joints; give a calibration, or tables of sets")
    return domains


def calibrations_of(domains: Sequence[Domain]) -> list[Calibration]:
    """Each campaign once, however many domains share it."""
    return list({id(each.calibration): each.calibration for each in domains if each.calibration}.values())


def sets_without_scatter(domains: Sequence[Domain]) -> list[str]:
    names = (each.set for domain in domains for each in domain.structures if each.scatter_deg is None)
    return list(dict.fromkeys(names))


def domain_of_cells(domains: list[Domain], grid: Grid) -> Array:
    """The index of each cell's domain, or -1."""
    everywhere = shapely.box(*grid.bounds)
    return burn(np.array([domain.outline or everywhere for domain in domains]), grid).astype(np.int8)


def _domain(
    name: str,
    calibration: Calibration | None,
    listed: Mapping[str, StudySet],
    takes_all_sets: bool,
    settings: ScreeningSettings,
    where: str,
) -> Domain:
    inherited = calibration.sets if calibration and takes_all_sets else {}
    tables = {key: StudySet.model_validate({}) for key in inherited} | dict(listed)
    materials = {
        key: _material(key, table, calibration, f"{where}.sets.{key}") for key, table in tables.items()
    }
    lent = {table.like for table in listed.values()} | {fault.get("set") for fault in settings.faults}
    structures: list[Structure] = []
    for key, table in tables.items():
        found = list(_structures(key, table, materials[key], calibration, f"{where}.sets.{key}"))
        if not found and key not in lent:
            raise InputError(
                f'{where}.sets.{key}.orientation: missing; give one such as "45/105" in a study file'
            )
        structures += found
    if not 0 < len(structures) <= MAX_STRUCTURES:
        raise InputError(f"{where}.sets: needs 1 to {MAX_STRUCTURES} orientations, not {len(structures)}")
    if "residual" in {settings.strength, *(scenario.strength for scenario in settings.scenarios)}:
        _require_residual(materials, where)
    error = calibration.posterior.model_error if calibration else DEFAULT_MODEL_ERROR
    # Cohesion that was calibrated on a block cut short by a crack would flatter a whole block.
    is_cracked = bool(calibration and calibration.has_tension_crack)
    return Domain(
        name=name,
        outline=None,
        calibration=calibration,
        structures=tuple(structures),
        materials=materials,
        unit_weight_kn_m3=_unit_weights(settings, calibration, where),
        model_error=error if settings.model_error is None else settings.model_error,
        seed=settings.seed,
        is_cracked=is_cracked if settings.tension_crack is None else settings.tension_crack,
    )


def _require_residual(materials: Mapping[str, Material], where: str) -> None:
    for key, material in materials.items():
        if "residual_friction_deg" not in material.ranges:
            raise InputError(f"{where}.sets.{key}.residual_friction_deg: missing; residual strength needs it")


def _unit_weights(settings: ScreeningSettings, calibration: Calibration | None, where: str) -> Array:
    weight = settings.unit_weight_kn_m3 or (calibration and calibration.rock(UNIT_WEIGHT))
    if weight is None:
        raise InputError(f"{where}: no campaign gives the rock's weight; add screening.unit_weight_kn_m3")
    return np.resize(np.asarray(weight), settings.draws)


def _material(name: str, table: StudySet, calibration: Calibration | None, where: str) -> Material:
    stated = {key: value for key, value in table if isinstance(value, Parameter)}
    known = calibration.sets if calibration else {}
    if table.has_own_strength:
        material = Material(f"own {name}", table, stated, {})
    elif calibration and (table.like or name) in known:
        material = calibration.material(table.like or name)
        calibrated = {key: draws for key, draws in material.calibrated.items() if key not in stated}
        material = replace(material, ranges={**material.ranges, **stated}, calibrated=calibrated)
    else:
        choices = f"match it with like = one of {', '.join(known)}, or " if known else ""
        cause = f".like: no calibrated set is called {table.like}" if table.like else ": was not calibrated"
        raise InputError(f"{where}{cause}; {choices}give its own friction_deg and cohesion_kpa")
    # A residual angle alone is for the residual forecast; it weakens nothing until that is asked for.
    law = material.law
    if not (law.residual_factor or law.is_barton_bandis):
        law = law.model_copy(update={"residual_friction_deg": None, "residual_cohesion_kpa": None})
    if missing := law.missing_keys(elastic=False):
        raise InputError(f"{where}.{missing[0]}: missing; screening needs the set's whole strength")
    return replace(material, law=law)


def _structures(
    name: str, table: StudySet, material: Material, calibration: Calibration | None, where: str
) -> Iterator[Structure]:
    in_case = calibration.sets.get(name, table) if calibration else table
    scatter_deg = in_case.scatter_deg if table.scatter_deg is None else table.scatter_deg
    persistence_m = table.persistence_m or in_case.persistence_m or math.inf
    if text := table.orientation or in_case.orientation:
        planes = {name: parse_orientation(text)}
    else:
        planes, spread_deg = _mean_planes(name, calibration.joints.get(name, []) if calibration else [])
        if scatter_deg is None and spread_deg > TRIAL_SCATTER_DEG:
            scatter_deg = round(spread_deg, 1)
    for label, (dip, direction) in planes.items():
        yield Structure(label, name, dip, direction, scatter_deg, persistence_m, material)


def _mean_planes(
    name: str, joints: list[tuple[str, float, float]]
) -> tuple[dict[str, tuple[float, float]], float]:
    """The mean of a set's joints and their root-mean-square angle from it; or each of them, if the mean
    would hide the blocks between them."""
    if not joints:
        return {}, 0.0
    normals = np.array([upward_normal(dip, direction) for _, dip, direction in joints])
    mean = (normals * np.where(normals @ normals[0] < 0, -1, 1)[:, None]).sum(0)
    angles_deg = np.degrees(np.arccos(np.abs(normals @ mean / np.linalg.norm(mean)).clip(max=1)))
    if angles_deg.max() <= _ONE_ORIENTATION_DEG:
        dip, direction = dip_and_direction(mean)
        return {name: (float(dip), float(direction))}, float(np.sqrt(np.mean(angles_deg**2)))
    text = f"The joints of {name} differ too much for one mean, so each is screened with the set's strength."
    emit(Note(text))
    return {joint: (dip, direction) for joint, dip, direction in joints}, 0.0
