"""A trial as a folder that runs wherever SfePy does, without this package."""

import json
import shutil
from dataclasses import asdict, fields, is_dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from backanalysis.case import SlopeModel
from backanalysis.slope.model import Array
from backanalysis.solver import Trial
from solver_adapters.mesh.loads import Loading
from solver_adapters.mesh.quadratic import QuadraticMesh

FORMAT_VERSION = 1
PROBLEM = Path(__file__).with_name("problem.py")
COPIED_MODULES = (
    "backanalysis.slope.model",
    "backanalysis.slope.strength",
    "solver_adapters.mesh.joint_law",
    "solver_adapters.mesh.loads",
    "solver_adapters.mesh.quadratic",
    "solver_adapters.mesh.reduction",
    "solver_adapters.sfepy.equilibria",
)
VTK_TETRAHEDRON = 10


def write_problem(
    folder: Path, model: SlopeModel, loading: Loading, trial: Trial, rigid_factor: float
) -> None:
    mesh, conditions = loading.mesh, model.conditions(trial.parameters)
    settings = {
        "version": FORMAT_VERSION,
        "ssr": bool(trial.ssr),
        "rigid_block_factor": rigid_factor,
        "origin_m": model.origin.tolist(),
        "acceleration_g": conditions.acceleration_g.tolist(),
        "rocks": [asdict(rock) for rock in conditions.rocks],
        "joints": [
            {"name": name, **asdict(joint), "strength": _described(joint.strength)}
            for name, joint in zip(model.joint_names, conditions.joints, strict=True)
        ],
    }
    (folder / "problem.json").write_text(json.dumps(settings, indent=1, default=float), encoding="utf-8")

    corners, cells = np.unique(mesh.cells[:, :4], return_inverse=True)
    cells = cells.reshape(-1, 4)
    _write_vtk(folder / "mesh.vtk", mesh.nodes[corners], cells, mesh)
    # A corner is named by its block and its point in the mesh whose blocks still share their points.
    corner = np.zeros((len(model.blocks), len(model.mesh.points)), dtype=np.int32)
    corner[mesh.cell_block[:, None], model.mesh.tets] = cells
    contacts = loading.contact_properties(conditions)
    np.savez(
        folder / "arrays.npz",
        support_faces=corner[model.mesh.support_face_block[:, None], model.mesh.support_faces],
        support_axes=model.mesh.support_axes.astype(bool),
        other_forces_kn=loading.nodal_forces(replace(conditions, acceleration_g=np.zeros(3))),
        water_kpa=contacts.water_kpa,
        initial_traction_kpa=contacts.initial_gap * contacts.stiffness,
        **{item.name: getattr(mesh, item.name) for item in fields(mesh) if item.name != "contacts"},
        **{f"contact_{name}": values for name, values in asdict(mesh.contacts).items()},
    )
    _copy_code(folder)


def _described(law: Any) -> Any:
    if not is_dataclass(law):
        return float(law)
    return {
        "law": type(law).__name__,
        **{item.name: _described(getattr(law, item.name)) for item in fields(law)},
    }


def _write_vtk(path: Path, points: Array, cells: Array, mesh: QuadraticMesh) -> None:
    """Legacy VTK, which SfePy and ParaView both open. Importing VTK for it would outlast a small solve."""
    count = len(cells)
    sections = {
        f"POINTS {len(points)} double": points,
        f"CELLS {count} {5 * count}": np.column_stack([np.full(count, 4), cells]),
        f"CELL_TYPES {count}": np.full(count, VTK_TETRAHEDRON),
        f"CELL_DATA {count}\nSCALARS mat_id int 1\nLOOKUP_TABLE default": mesh.cell_domain,
        "SCALARS block int 1\nLOOKUP_TABLE default": mesh.cell_block,
    }
    with path.open("w", encoding="ascii") as file:
        file.write("# vtk DataFile Version 2.0\nslope\nASCII\nDATASET UNSTRUCTURED_GRID\n")
        for header, values in sections.items():
            np.savetxt(file, values, "%.17g", header=header, comments="")


def _copy_code(folder: Path) -> None:
    shutil.copyfile(PROBLEM, folder / PROBLEM.name)
    for module in COPIED_MODULES:
        *packages, name = module.split(".")
        for depth in range(len(packages)):
            package = folder.joinpath(*packages[: depth + 1])
            package.mkdir(exist_ok=True)
            (package / "__init__.py").touch()
        spec = find_spec(module)
        assert spec and spec.origin
        shutil.copyfile(spec.origin, package / f"{name}.py")
