"""Located blocks ranked by probability and volume, written out as cases, and confirmed by finite elements."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.transform import Affine

from backanalysis.case import load_case
from backanalysis.case.geometry import parse_geometry
from backanalysis.case.geometry_layouts import place_joints
from backanalysis.errors import BackanalysisError, InputError
from backanalysis.events import Progress, concerning, emit
from backanalysis.files.rasters import Dem, Grid, write_raster
from backanalysis.files.styles import Ramp
from backanalysis.slope.equilibrium import find_motion
from backanalysis.slope.model import Array
from backanalysis.slope.orientation import dip_and_direction, line_direction
from backanalysis.slope.planes import Frame, GeometryError
from backanalysis.slope.strength import PerFace
from backanalysis.solver import Outcome, Trial, adapter_for
from backanalysis.susceptibility.screening.domains import Domain
from backanalysis.susceptibility.screening.evaluation import Loads
from backanalysis.susceptibility.screening.located import Fault, Piece, fault_groups, find_pieces
from backanalysis.susceptibility.screening.rock import model_errors
from backanalysis.susceptibility.screening.settings import ScreeningSettings, StrengthChoice

MAX_FAULT_GROUPS = 4000
MAX_CASES = 100
# Finite elements and limit equilibrium disagree if they differ by more than this share.
AGREEMENT = 0.05

_SECTION_CELLS = 250_000
# The SRF does not depend on these; a case needs them, and the campaign may not have had them.
_STIFFNESS = {"normal_stiffness_mpa_m": 1000.0, "stiffness_ratio": 0.1}
_ELASTICITY = {"young_modulus_gpa": 5.0, "poisson_ratio": 0.25}


@dataclass(frozen=True)
class LocatedBlock:
    """`factor` is that of the median `draw`, without model error; the block's case holds that draw."""

    piece: Piece
    domain: Domain
    probability: float
    factor: float
    low: float
    draw: int
    slides_on: tuple[str, ...]
    name: str = ""
    case: Path | None = None
    srf: float | None = None
    finding: str = ""

    @property
    def disagrees(self) -> bool:
        return self.srf is not None and abs(self.srf - self.factor) > AGREEMENT * self.factor


def read_faults(
    tables: Sequence[Mapping[str, Any]], domains: Sequence[Domain], dem: Dem, source: str, folder: Path
) -> list[Fault]:
    """Faults are written like a case's [[joints]], and placed by the same code."""
    if not tables:
        return []
    if dem.grid.crs != dem.native.crs:
        raise InputError(
            f"{source}: screening.faults: positions are in metres, and {dem.source} is not; "
            "reproject it to the faults' coordinate system"
        )
    world = Frame(np.zeros(3), np.eye(3))
    try:
        geometry = parse_geometry({"slope": {"surface": ""}, "joints": tables}, source, folder)
        placed = place_joints(geometry.slope, geometry.joints, folder)
    except (InputError, GeometryError) as error:
        text = str(error) if isinstance(error, InputError) else f"{source}: {error}"
        raise InputError(text.replace(f"{source}: joints", f"{source}: screening.faults")) from None
    known = sorted({name for domain in domains for name in domain.materials})
    faults = []
    for number, (table, joint) in enumerate(zip(geometry.joints, placed, strict=True), start=1):
        if table.set not in known:
            raise InputError(f"{source}: screening.faults[{number}].set: choose from {', '.join(known)}")
        in_world = joint.in_frame(world)
        faults.append(Fault(table.name, str(table.set), in_world.plane, in_world.outline))
    if (count := len(fault_groups(faults))) > MAX_FAULT_GROUPS:
        raise InputError(
            f"{source}: screening.faults: {count:,} groups of them could bound a block, over the limit of "
            f"{MAX_FAULT_GROUPS:,}; give each its radius_m, or map one wall at a time"
        )
    return faults


def rank_blocks(
    dem: Dem,
    faults: Sequence[Fault],
    domains: Sequence[Domain],
    owners: Array,
    loads: Loads,
    choice: StrengthChoice,
) -> tuple[list[LocatedBlock], int]:
    """The blocks that their load would move, worst first, and how many more have no strength to judge by."""
    blocks, unjudged = [], 0
    for piece in find_pieces(dem, faults, fault_groups(faults)):
        owner = int(owners.flat[dem.grid.cells_at(*piece.inside[:2])])
        if owner < 0 or any(fault.set not in domains[owner].materials for fault in piece.faults):
            unjudged += 1
        elif block := _judged(piece, domains[owner], loads, choice):
            blocks.append(block)
    blocks.sort(key=lambda block: (-block.probability * block.piece.volume_m3, block.low))
    return [replace(block, name=f"block-{rank:02d}") for rank, block in enumerate(blocks, start=1)], unjudged


def _judged(piece: Piece, domain: Domain, loads: Loads, choice: StrengthChoice) -> LocatedBlock | None:
    weights, draws = domain.unit_weight_kn_m3, len(domain.unit_weight_kn_m3)
    acceleration = loads.coefficient_g * line_direction(piece.facing_deg, 0) - [0, 0, 1]
    load = piece.volume_m3 * acceleration + loads.ru * (piece.areas_m2 * piece.depths_m) @ piece.inward
    motion = find_motion(piece.inward, piece.areas_m2, weights[:, None] * load)
    if not motion.driving_kn[0]:
        return None
    laws = [domain.materials[fault.set].strength(choice, draws, domain.seed) for fault in piece.faults]
    factors = motion.factor(PerFace(laws, np.arange(len(laws))))
    uncertain = factors * model_errors(domain.model_error, draws, domain.seed)
    draw = int(np.argsort(factors)[draws // 2])
    contacts = tuple(
        fault.name for fault, touches in zip(piece.faults, motion.contact[0], strict=True) if touches
    )
    low = float(np.quantile(uncertain, 0.05))
    return LocatedBlock(
        piece, domain, float((uncertain < 1).mean()), float(factors[draw]), low, draw, contacts
    )


def write_and_confirm(
    blocks: Sequence[LocatedBlock], dem: Dem, loads: Loads, settings: ScreeningSettings, folder: Path
) -> list[LocatedBlock]:
    finished = []
    for rank, block in enumerate(blocks):
        if rank < MAX_CASES:
            block = replace(block, case=write_case(block, dem, loads, settings.strength, folder / block.name))
        if block.case and rank < settings.confirm:
            total = min(settings.confirm, len(blocks))
            emit(Progress("Confirming by finite elements", rank, total, block.name))
            with concerning(f"In the case written for {block.name}"):
                block = _confirmed(block, block.case)
            emit(Progress("Confirming by finite elements", rank + 1, total))
        finished.append(block)
    return finished


def write_case(block: LocatedBlock, dem: Dem, loads: Loads, choice: StrengthChoice, folder: Path) -> Path:
    """A folder that stands alone: the case, and the part of the DEM around the block."""
    folder.mkdir(parents=True, exist_ok=True)
    _write_section(dem, block.piece, folder / "surface.tif")
    lines = [f"# {block.name}, at its median draw of {choice} strength"]
    for header, table in _tables(block, loads, choice):
        lines += [
            "",
            header,
            *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items()),
        ]
    (folder / "case.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "case.toml"


def _tables(
    block: LocatedBlock, loads: Loads, choice: StrengthChoice
) -> Iterator[tuple[str, dict[str, Any]]]:
    piece, domain = block.piece, block.domain
    yield "[slope]", {"surface": "surface.tif"}
    stated = {key: domain.calibration.rock(f"rock.{key}") for key in _ELASTICITY if domain.calibration}
    elasticity = {key: float(np.median(value)) for key, value in stated.items() if value is not None}
    yield (
        "[rock]",
        {"unit_weight_kn_m3": domain.unit_weight_kn_m3[block.draw].item(), **_ELASTICITY, **elasticity},
    )
    for fault in piece.faults:
        dip, direction = dip_and_direction(fault.plane.normal)
        point = piece.inside - fault.plane.height(piece.inside) * fault.plane.normal
        place = {"orientation": f"{dip:.3f}/{direction:.3f}", "point": point.round(3).tolist()}
        yield "[[joints]]", {"name": fault.name, **place, "set": fault.set}
    names = [fault.name for fault in piece.faults]
    yield "[failure]", {"joints": names, "min_volume_m3": float(f"{0.05 * piece.volume_m3:.2g}")}
    for name in dict.fromkeys(fault.set for fault in piece.faults):
        law, values = domain.materials[name].under(choice, len(domain.unit_weight_kn_m3), domain.seed)
        if not (law.residual_factor or law.is_barton_bandis):
            values = {key: column for key, column in values.items() if not key.startswith("residual")}
        drawn = {key: float(f"{column[block.draw]:.6g}") for key, column in values.items()}
        yield f'[sets."{name}"]', _STIFFNESS | drawn
    if loads.ru:
        yield "[water]", {"ru": loads.ru}
    if loads.coefficient_g:
        yield "[seismic]", {"coefficient_g": loads.coefficient_g, "trend_deg": round(piece.facing_deg, 2)}
    yield "[solver]", {"name": "fe"}


def _write_section(dem: Dem, piece: Piece, path: Path) -> None:
    west, south, east, north = piece.footprint.bounds
    spare = 0.25 * max(east - west, north - south) + 3 * dem.grid.cell_m
    cell, _, left, _, _, top = dem.grid.transform[:6]
    edges = np.array([top - north - spare, top - south + spare, west - spare - left, east + spare - left])
    first_row, last_row, first_column, last_column = (edges / cell).round().clip(0).astype(int)
    heights = dem.heights[first_row:last_row, first_column:last_column]
    transform = Affine(cell, 0, left + cell * first_column, 0, -cell, top - cell * first_row)
    grid = Grid(heights.shape, transform, dem.grid.crs)
    step = grid.step_for(_SECTION_CELLS)
    style = Ramp("Height (m)", float(np.nanmin(heights)), float(np.nanmax(heights)))
    write_raster(path, heights[::step, ::step], grid.thinned(step), style)


def solve_case(path: Path) -> Outcome:
    case = load_case(path)
    adapter = adapter_for(case)
    with adapter.open_for_one_run(adapter.prepare(case)) as session:
        return session.solve(Trial(case.midpoint(), ssr=True))


def _confirmed(block: LocatedBlock, case: Path) -> LocatedBlock:
    try:
        outcome = solve_case(case)
    except BackanalysisError as error:
        return replace(block, finding=f"not confirmed: {error}")
    if outcome.srf is None:
        return replace(block, finding=f"not confirmed ({outcome.outcome}): {outcome.message}")
    block = replace(block, srf=outcome.srf)
    if not block.disagrees:
        return replace(block, finding="agrees")
    moved_m3 = sum(movement.volume_m3 for movement in outcome.moving)
    if any(movement.mode == "rotates" for movement in outcome.moving):
        cause = "the block rotates, which limit equilibrium leaves out"
    else:
        cause = f"{moved_m3:,.0f} m3 move in the meshed section, against {block.piece.volume_m3:,.0f} m3 here"
    return replace(block, finding=f"disagrees: {cause}")
