"""Located blocks written out as cases that stand alone, and confirmed by finite elements."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.transform import Affine

from backanalysis.case import load_case
from backanalysis.errors import BackanalysisError
from backanalysis.events import Progress, concerning, emit
from backanalysis.files.rasters import Dem, Grid, write_raster
from backanalysis.files.styles import Ramp
from backanalysis.slope.orientation import dip_and_direction
from backanalysis.solver import Outcome, Trial, adapter_for
from backanalysis.susceptibility.screening.evaluation import Loads
from backanalysis.susceptibility.screening.located import Piece
from backanalysis.susceptibility.screening.ranking import LocatedBlock
from backanalysis.susceptibility.screening.settings import ScreeningSettings, StrengthChoice

MAX_CASES = 100

_SECTION_CELLS = 250_000
# The SRF does not depend on these; a case needs them, and the campaign may not have had them.
_STIFFNESS = {"normal_stiffness_mpa_m": 1000.0, "stiffness_ratio": 0.1}
_ELASTICITY = {"young_modulus_gpa": 5.0, "poisson_ratio": 0.25}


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
