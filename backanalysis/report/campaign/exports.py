"""A campaign's results as tables for a spreadsheet and meshes for ParaView."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from backanalysis.calibration import Posterior
from backanalysis.campaign.view import Campaign
from backanalysis.errors import InputError
from backanalysis.files.tables import FOR_EXCEL
from backanalysis.files.writing import replacing

MAX_HEADER_CHARACTERS = 100_000

Sheet = tuple[Sequence[str], Sequence[Sequence[Any]]]


def tables(campaign: Campaign, posterior: Posterior | None) -> dict[str, Sheet]:
    result = campaign.result or {}
    confirmed, intervals, shares = (
        result.get(key) or {} for key in ("calibrated", "intervals", "importance")
    )
    ranges = campaign.ranges | (posterior.ranges if posterior else {})
    ranges |= {key: (value, value) for key, value in campaign.fixed.items()}
    headers = ["parameter", "low", "high", "confirmed", "interval_low", "interval_high", "importance"]
    rows = [
        [key, *ends, confirmed.get(key), *intervals.get(key, (None, None)), shares.get(key)]
        for key, ends in ranges.items()
    ]
    summary = [
        ["state", campaign.status["state"]],
        ["answer", campaign.status["why"]],
        ["srf", result.get("srf")],
    ]
    summary += [["warning", warning] for warning in campaign.warnings()]
    sheets: dict[str, Sheet] = {"summary": (["item", "value"], summary), "parameters": (headers, rows)}
    sheets["runs"] = campaign.table()
    if posterior and posterior.draws:
        sheets["draws"] = list(posterior.draws), np.column_stack([*posterior.draws.values()]).tolist()
    if model := campaign.model():
        blocks = [[i, b.name, b.volume_m3, b.supported, b.removable] for i, b in enumerate(model.blocks)]
        sheets["blocks"] = ["block", "name", "volume_m3", "supported", "removable"], blocks
        keys = ["name", "set", "dip", "dip_direction"]
        sheets["joints"] = (
            ["joint", *keys],
            [[i, *map(joint.get, keys)] for i, joint in enumerate(model.joints)],
        )
    return sheets


def refuse_to_overwrite(folder: Path, sheets: Mapping[str, Sheet]) -> None:
    """An earlier export may be replaced, but joints.csv is also a likely name for a mapping sheet."""
    for name, (headers, _) in sheets.items():
        if (path := folder / f"{name}.csv").exists():
            with path.open(encoding=FOR_EXCEL, errors="replace") as file:
                found = next(csv.reader([file.readline(MAX_HEADER_CHARACTERS)]))
            if [cell.removeprefix("'") for cell in found] != [cell.removeprefix("'") for cell in headers]:
                raise InputError(f"{path}: holds another table, which would be lost; choose another --out")


def write_meshes(campaign: Campaign, folder: Path) -> list[Path]:
    """In the case's own coordinates. Block and joint numbers are those of the exported tables."""
    model, field = campaign.model(), campaign.field()
    if model is None and field is None:
        return []
    from pyvista import CellType, UnstructuredGrid

    grids = {}
    if model:
        mesh, points = model.mesh, model.mesh.points + model.origin
        grids["blocks"] = UnstructuredGrid({CellType.TETRA: mesh.tets}, points)
        grids["blocks"].cell_data.update({"block": mesh.tet_block, "domain": mesh.tet_domain})
        grids["joints"] = UnstructuredGrid({CellType.TRIANGLE: mesh.joint_faces}, points)
        grids["joints"].cell_data["joint"] = mesh.joint_face_joint
    if field:
        solved = grids["displacement"] = UnstructuredGrid(
            {CellType.QUADRATIC_TETRA: field.cells}, field.points
        )
        solved.cell_data["block"] = field.cell_block
        solved.point_data["mechanism_shape" if field.is_mechanism else "displacement_m"] = (
            field.displacement_m
        )
    for name, grid in grids.items():
        with replacing(folder / f"{name}.vtu") as temporary:
            grid.save(temporary)
    return [folder / f"{name}.vtu" for name in grids]
