"""Reading a case file, and the checks that span its tables."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from backanalysis.case.campaign import CampaignSettings
from backanalysis.case.description import BUILT_IN_SOLVERS, ELASTIC_SOLVERS, Case, SolverChoice
from backanalysis.case.evidence import Evidence
from backanalysis.case.geometry import parse_geometry
from backanalysis.case.loads import Force, InitialStress, Seismic, Surcharge, Water
from backanalysis.case.materials import Domain, JointSet, Point, RockTable
from backanalysis.case.parameters import Parameter, keyed_parameters, quantity
from backanalysis.errors import InputError
from backanalysis.files.settings import Table, parse_toml, read_toml_text, validate

DEFAULT_SOLVER = "fe"
MAX_NAMED_TABLES = 200
MAX_DOMAINS = 20
GEOMETRY_TABLES = ("slope", "joints", "failure")


def _fit_for_keys(tables: dict[str, Any]) -> dict[str, Any]:
    for name in tables:
        if not re.fullmatch(r"\w[\w -]{0,59}", name):
            raise ValueError(
                f"the name {name!r:.70} becomes part of a parameter's key; "
                "use up to 60 letters, digits, spaces, _ or -"
            )
    return tables


_NAMED = AfterValidator(_fit_for_keys)


class CaseFile(Table):
    slope: Any = None
    joints: Any = None
    failure: Any = None
    solver: dict[str, Any] = {}
    campaign: CampaignSettings = Field({}, validate_default=True)  # type: ignore[assignment]
    evidence: Evidence = Field({}, validate_default=True)  # type: ignore[assignment]
    sets: Annotated[dict[str, JointSet], _NAMED] = Field({}, max_length=MAX_NAMED_TABLES)
    rock: RockTable = Field({}, validate_default=True)  # type: ignore[assignment]
    domains: Annotated[dict[str, Domain], _NAMED] = Field({}, max_length=MAX_DOMAINS)
    water: Water | None = None
    seismic: Seismic | None = None
    forces: Annotated[dict[str, Force], _NAMED] = Field({}, max_length=MAX_NAMED_TABLES)
    surcharges: Annotated[dict[str, Surcharge], _NAMED] = Field({}, max_length=MAX_NAMED_TABLES)
    initial_stress: InitialStress | None = None
    points: dict[str, Point] = Field({}, max_length=1000)
    parameters: Annotated[dict[str, Annotated[Parameter, quantity(-1e300, 1e300)]], _NAMED] = Field(
        {}, max_length=MAX_NAMED_TABLES
    )


_PARAMETER_TABLES = (
    *("rock", "domains", "water", "seismic"),
    *("forces", "surcharges", "initial_stress", "parameters"),
)


def load_case(path: str | PathLike[str], solver: str | None = None) -> Case:
    """Read and check a case file, or the `case.toml` in a folder. `solver` overrides the file's choice."""
    file = Path(path)
    if file.is_dir():
        file /= "case.toml"
    return parse_case(read_toml_text(file), str(file), file.resolve().parent, solver)


def parse_case(text: str, source: str, folder: Path, solver: str | None = None) -> Case:
    """Check the text of a case file. Messages call it `source`, and its paths start from `folder`."""
    return build_case(parse_toml(text, source), source, Path(folder), solver, text)


def build_case(data: dict[str, Any], source: str, folder: Path, solver: str | None, text: str = "") -> Case:
    has_geometry = any(table in data for table in GEOMETRY_TABLES)
    tables, geometry = _all_or_every_fault(
        lambda: validate(CaseFile, data, source),
        lambda: parse_geometry(data, source, folder) if has_geometry else None,
    )
    case = Case(
        source=source,
        folder=folder,
        text=text,
        data=data,
        parameters=dict(_parameters(tables)),
        solver=_solver_choice(tables.solver, solver, source),
        campaign=tables.campaign,
        evidence=tables.evidence,
        geometry=geometry,
        sets=tables.sets,
        rock=tables.rock,
        domains=tables.domains,
        water=tables.water,
        seismic=tables.seismic,
        forces=tables.forces,
        surcharges=tables.surcharges,
        initial_stress=tables.initial_stress,
        points=tables.points,
    )
    faults = [*_broken_references(case), *(() if case.is_outside else _gaps_in_model(case, tables))]
    if faults:
        raise InputError("\n".join(f"{source}: {fault}" for fault in faults))
    return case


def _all_or_every_fault(*steps: Callable[[], Any]) -> list[Any]:
    results, faults = [], []
    for step in steps:
        try:
            results.append(step())
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))
    return results


def _parameters(tables: CaseFile) -> Iterator[tuple[str, Parameter]]:
    for name, joint_set in tables.sets.items():
        yield from keyed_parameters(joint_set, name)
    for name in _PARAMETER_TABLES:
        yield from keyed_parameters(getattr(tables, name), name)


def _solver_choice(table: dict[str, Any], override: str | None, source: str) -> SolverChoice:
    options = dict(table)
    written = options.pop("name", override or DEFAULT_SOLVER)
    if not isinstance(written, str):
        raise InputError(f'{source}: solver.name: must be text such as "fe", not {written!r:.60}')
    if override in (None, written):
        return SolverChoice(written, options)
    # Options belong to the solver that they were written for; only the built-in ones share a mesh.
    shared = ("mesh_size_m",) if override in BUILT_IN_SOLVERS else ()
    return SolverChoice(str(override), {key: options[key] for key in shared if key in options})


def _broken_references(case: Case) -> Iterator[str]:
    for name in case.sets:
        if name in CaseFile.model_fields:
            yield f"sets.{name}: a set cannot take the name of a table, as their keys would clash; rename it"
    joints = case.geometry.joints if case.geometry else ()
    for number, joint in enumerate(joints, start=1):
        if joint.set is not None and joint.set not in case.sets:
            known = ", ".join(case.sets) or "none"
            yield f"joints[{number}].set: there is no table [sets.{joint.set}]; the sets are: {known}"
    if joints and all(joint.tension_crack for joint in joints):
        yield "joints: all are tension cracks, which have no strength; add the joint that the rock slides on"
    if case.water and joints:
        names = [joint.name for joint in joints]
        for name in case.water.pressure_kpa or ():
            if name not in names:
                yield f"water.pressure_kpa.{name}: no joint has this name; choose from {', '.join(names)}"
        if case.water.model == "filled_crack" and "tension_crack" not in case.physics:
            yield 'water.model: "filled_crack" needs a joint with tension_crack = true'
    if not case.parameters:
        yield "holds no parameters; add a table such as [sets.basal] with friction_deg"


def _gaps_in_model(case: Case, tables: CaseFile) -> Iterator[str]:
    """What a built-in solver needs beyond what an outside one does."""
    name = case.solver.name
    elastic = name in ELASTIC_SOLVERS
    if not case.has_geometry:
        yield f"slope: missing; the {name} solver needs [slope] and [[joints]]"
    for key in case.rock.missing_keys(elastic):
        yield f"rock.{key}: missing"
    for set_name, joint_set in case.sets.items():
        for key in joint_set.missing_keys(elastic):
            yield f"sets.{set_name}.{key}: missing"
    if tables.parameters:
        yield f"parameters: the {name} solver would ignore these; they are for outside solvers"
