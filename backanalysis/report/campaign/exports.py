"""A campaign's results as tables for a spreadsheet, figures, and meshes for ParaView."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from backanalysis.campaign.view import Campaign
from backanalysis.errors import InputError
from backanalysis.files.tables import FOR_EXCEL, write_table
from backanalysis.files.workbooks import Sheet, write_workbook
from backanalysis.files.writing import replacing
from backanalysis.report.campaign.document import campaign_report, current_posterior

LISTING = ".exported"

# The names of files within the export, and what writes them when given their paths.
Job = tuple[list[str], Callable[..., None]]


def export_campaign(campaign: Campaign, folder: Path, formats: Collection[str]) -> list[Path]:
    """Replace what earlier exports wrote in these formats, and touch nothing else."""
    jobs, listing = _jobs(campaign, formats), folder / LISTING
    names = [name for group, _ in jobs for name in group]
    earlier = set(listing.read_text(encoding="utf-8").splitlines()) if listing.exists() else set()
    if folder.resolve() != (campaign.folder / "export").resolve():
        for name in names:
            if name not in earlier and (folder / name).exists():
                raise InputError(
                    f"{folder / name}: is not listed as exported, so it is kept; "
                    "remove it, or choose another --out"
                )
    # Draws or figures of an answer that no longer stands must not lie among the new ones.
    stale = {name for name in earlier.difference(names) if name.rpartition(".")[2] in formats}
    for path in (*folder.glob("*"), *folder.glob("figures/*")):
        if path.relative_to(folder).as_posix() in stale:
            path.unlink()
    with replacing(listing) as temporary:
        temporary.write_text("\n".join(sorted(earlier.union(names) - stale)), encoding="utf-8")
    for group, write in jobs:
        write(*(folder / name for name in group))
    return [folder / name for name in names]


def _jobs(campaign: Campaign, formats: Collection[str]) -> list[Job]:
    jobs: list[Job] = []
    sheets = _tables(campaign) if "csv" in formats or "xlsx" in formats else {}
    if "csv" in formats:
        for name, (headers, rows) in sheets.items():
            jobs.append(
                ([f"{name}.csv"], partial(write_table, headers=headers, rows=rows, encoding=FOR_EXCEL))
            )
    if "xlsx" in formats:
        jobs.append((["campaign.xlsx"], partial(write_workbook, sheets=sheets)))
    if suffixes := [suffix for suffix in ("png", "svg") if suffix in formats]:
        for figure in campaign_report(campaign).figures:
            jobs.append(([f"figures/{figure.name}.{suffix}" for suffix in suffixes], figure.save))
    if "vtu" in formats:
        jobs += [([f"{name}.vtu"], partial(_write_mesh, mesh)) for name, mesh in _meshes(campaign).items()]
    return jobs


def _tables(campaign: Campaign) -> dict[str, Sheet]:
    result, posterior = campaign.result or {}, current_posterior(campaign)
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


def _meshes(campaign: Campaign) -> dict[str, Any]:
    """In the case's own coordinates. Block and joint numbers are those of the exported tables."""
    model, field = campaign.model(), campaign.field()
    if model is None and field is None:
        return {}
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
    return grids


def _write_mesh(mesh: Any, path: Path) -> None:
    with replacing(path) as temporary:
        mesh.save(temporary)
