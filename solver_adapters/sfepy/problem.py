"""A jointed slope in SfePy (m, kPa, kN). Rerun it with `python problem.py` in its own folder.

Reads problem.json (rock, joints and gravity: edit freely), mesh.vtk (each block has its own nodes) and
arrays.npz (supports, contacts, water and other loads). Writes result.json, result.npz and result.vtk.
SfePy supplies the quadratic elements, assembly, supports and Newton's method. It has no frictional joint,
so the joint law and the strength reduction come from the modules copied beside this file.
"""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import meshio
import numpy as np
from scipy import sparse
from sfepy.base.base import output
from sfepy.discrete import Equation, Equations, FieldVariable, Integral, Material, Problem
from sfepy.discrete.common.region import Region
from sfepy.discrete.conditions import Conditions, EssentialBC
from sfepy.discrete.fem import FEDomain, Field, Mesh
from sfepy.mechanics.matcoefs import stiffness_from_youngpoisson
from sfepy.terms import Term

from backanalysis.slope import strength
from backanalysis.slope.model import Array, Strength
from solver_adapters.mesh.loads import ContactProperties
from solver_adapters.mesh.quadratic import Contacts, QuadraticMesh
from solver_adapters.mesh.reduction import judge, srf_within
from solver_adapters.sfepy.equilibria import JointedRock


def elastic_problem(settings: dict[str, Any], arrays: Any) -> Problem:
    """The blocks under their own weight, not yet joined."""
    stored = meshio.read("mesh.vtk")
    cells, groups = stored.cells_dict["tetra"], stored.cell_data["mat_id"][0].ravel()
    mesh = Mesh.from_data("slope", stored.points, None, [cells], [groups], ["3_4"])
    domain = FEDomain("slope", mesh)
    field = Field.from_args("displacement", np.float64, "vector", domain.create_region("rock", "all"), 2)
    u = FieldVariable("u", "unknown", field)
    v = FieldVariable("v", "test", field, primary_var_name="u")
    integral = Integral("i", order=2)

    equations = []
    for number in np.unique(groups):
        rock = settings["rocks"][number]
        region = domain.create_region(f"domain{number}", f"cells of group {number}")
        m = Material(
            f"rock{number}",
            D=stiffness_from_youngpoisson(3, rock["young_modulus_kpa"], rock["poisson_ratio"]),
            weight=rock["unit_weight_kn_m3"] * np.reshape(settings["acceleration_g"], (3, 1)),
        )
        named = {m.name: m, "v": v, "u": u}
        elastic = Term.new(f"dw_lin_elastic({m.name}.D, v, u)", integral, region, **named)
        weight = Term.new(f"dw_volume_lvf({m.name}.weight, v)", integral, region, **named)
        equations.append(Equation(f"balance{number}", elastic - weight))

    problem = Problem("slope", equations=Equations(equations))
    problem.time_update(ebcs=supports(domain, arrays["support_faces"], arrays["support_axes"]))
    problem.update_materials()
    return problem


def supports(domain: FEDomain, faces: Array, axes: Array) -> Conditions:
    corners = np.sort(domain.cmesh.get_conn(2, 0).indices.reshape(-1, 3), axis=1)
    facet = {face: number for number, face in enumerate(map(tuple, corners.tolist()))}
    conditions = []
    for axis in np.flatnonzero(axes.any(axis=0)):
        held = sorted(facet[tuple(face)] for face in np.sort(faces[axes[:, axis]], axis=1).tolist())
        region = Region.from_facets(np.array(held, dtype=np.uint32), domain, f"held{axis}")
        region.set_kind("facet")
        region.finalize()
        conditions.append(EssentialBC(f"support{axis}", region, {f"u.{axis}": 0.0}))
    return Conditions(conditions)


def unknowns_to_nodes(problem: Problem, mesh: QuadraticMesh) -> sparse.csr_array:
    """Takes SfePy's free unknowns to displacements at the nodes that arrays.npz refers to."""
    u = problem.get_variables()["u"]
    theirs = u.field.econn
    apart = u.field.get_coor()[theirs][:, None] - mesh.nodes[mesh.cells][:, :, None]
    node = np.empty(len(mesh.nodes), dtype=int)
    node[mesh.cells] = np.take_along_axis(theirs, (apart**2).sum(axis=3).argmin(axis=2), axis=1)
    unknown = u.eq_map.eq[(3 * node[:, None] + np.arange(3)).ravel()]
    if not np.array_equal(unknown < 0, mesh.held.ravel()) or len(np.unique(node)) != u.field.n_nod:
        raise ValueError("mesh.vtk and arrays.npz describe different meshes or supports")
    free = np.flatnonzero(unknown >= 0)
    return sparse.csr_array((np.ones(len(free)), (free, unknown[free])), shape=(len(unknown), len(free)))


def joint_properties(joints: list[dict[str, Any]], mesh: QuadraticMesh, arrays: Any) -> ContactProperties:
    springs = [[joint[f"{way}_stiffness_kpa_m"] for way in ("normal", "shear", "shear")] for joint in joints]
    stiffness = np.array(springs)[mesh.contacts.joint]
    members = [np.flatnonzero(mesh.contacts.joint == number) for number in range(len(joints))]
    laws = tuple(zip(members, [strength_law(joint["strength"]) for joint in joints], strict=True))
    return ContactProperties(stiffness, arrays["water_kpa"], arrays["initial_traction_kpa"] / stiffness, laws)


def strength_law(described: dict[str, Any]) -> Strength:
    values = {
        key: strength_law(value) if isinstance(value, dict) else value for key, value in described.items()
    }
    law: Strength = getattr(strength, str(values.pop("law")))(**values)
    return law


def main() -> None:
    output.set_output(quiet=True)
    settings = json.loads(Path("problem.json").read_text(encoding="utf-8"))
    arrays = np.load("arrays.npz")
    contacts = Contacts(**{item.name: arrays[f"contact_{item.name}"] for item in fields(Contacts)})
    mesh = QuadraticMesh(
        contacts=contacts,
        **{item.name: arrays[item.name] for item in fields(QuadraticMesh) if item.name in arrays},
    )
    problem = elastic_problem(settings, arrays)
    to_nodes = unknowns_to_nodes(problem, mesh)
    evaluator, at_rest = problem.get_evaluator(), np.zeros(to_nodes.shape[1])
    problem.get_variables().init_state()
    load = arrays["other_forces_kn"].ravel() @ to_nodes - evaluator.eval_residual(at_rest)
    joints = joint_properties(settings["joints"], mesh, arrays)
    model = JointedRock(
        mesh, to_nodes, sparse.csr_array(evaluator.eval_tangent_matrix(at_rest)), load, joints
    )

    standing, reduction = judge(model, settings["rigid_block_factor"], settings["ssr"])

    found = {}
    if standing.stands and standing.state:
        found["displacement"] = (to_nodes @ standing.state.solution).reshape(-1, 3)
    failure = reduction if reduction and settings["ssr"] else standing
    if failure.state and failure.before:
        found["mechanism"] = (to_nodes @ (failure.state.solution - failure.before.solution)).reshape(-1, 3)
    meshio.write_points_cells("result.vtk", mesh.nodes, [("tetra10", mesh.cells)], point_data=dict(found))
    if failure.state:
        found["compression_kpa"] = np.maximum(-failure.state.gap[:, 0], 0) * joints.stiffness[:, 0]
    np.savez("result.npz", **found)
    result = {
        "stands": standing.stands,
        "srf": reduction and srf_within(reduction.low, reduction.high),
        "srf_bracket": reduction and reduction[:2],
        "max_displacement_m": np.linalg.norm(found["displacement"], axis=1).max()
        if standing.stands
        else None,
    }
    Path("result.json").write_text(json.dumps(result), encoding="utf-8")
    output.set_output(quiet=False)
    output(json.dumps(result))


if __name__ == "__main__":
    main()
