"""Hand-built meshes of stacked boxes, whose answers are known in closed form."""

import itertools

import numpy as np

from backanalysis.slope.model import BlockMesh, Conditions, JointBehaviour, Rock
from backanalysis.slope.strength import MohrCoulomb
from solver_adapters.fe.engine import Engine
from solver_adapters.mesh.quadratic import area_vectors, quadratic_mesh

UNIT_WEIGHT = 25.0


def stack(xs, ys, zs, joint_layer, warp=lambda points: points, joint_of=None, rollers=False):
    """A grid of boxes, parted into a lower and an upper block at `zs[joint_layer]`, held at its base."""
    shape = len(xs), len(ys), len(zs)
    grid = np.array(list(itertools.product(*map(range, shape))))
    points = warp(np.array(list(itertools.product(xs, ys, zs)), dtype=float))
    origins = grid[(grid < np.array(shape) - 1).all(axis=1)]
    walks = np.array(
        [np.cumsum([[0, 0, 0], *steps], axis=0) for steps in itertools.permutations(np.eye(3, dtype=int))]
    )
    tets = np.ravel_multi_index((origins[:, None, None] + walks).reshape(-1, 4, 3).T, shape).T
    inverted = np.linalg.det(points[tets[:, 1:]] - points[tets[:, :1]]) < 0
    tets[inverted] = tets[inverted][:, [1, 0, 2, 3]]
    layer = grid[:, 2]
    blocks = (layer[tets].max(axis=1) > joint_layer).astype(int)

    def faces(at, block):
        candidates = tets[blocks == block][:, list(itertools.combinations(range(4), 3))].reshape(-1, 3)
        found = candidates[(layer[candidates] == at).all(axis=1)]
        return np.where(area_vectors(points[found])[:, 2:] > 0, found, found[:, ::-1])

    base, joint, top = faces(0, 0), faces(joint_layer, 0), faces(len(zs) - 1, 1)
    mesh = BlockMesh(
        points=points,
        tets=tets,
        tet_block=blocks,
        tet_domain=np.zeros(len(tets), dtype=int),
        joint_faces=joint,
        joint_face_joint=joint_of(points[joint].mean(axis=1)).astype(int)
        if joint_of
        else np.zeros(len(joint), dtype=int),
        joint_face_blocks=np.tile([0, 1], (len(joint), 1)),
        ground_faces=top,
        ground_face_block=np.ones(len(top), dtype=int),
        support_faces=base,
        support_face_block=np.zeros(len(base), dtype=int),
        support_axes=np.tile([not rollers, not rollers, True], (len(base), 1)),
    )
    quadratic = quadratic_mesh(mesh)
    if rollers:
        # Stop the base from drifting or spinning, without hindering its spread.
        on_base = quadratic.held[:, 2]
        for axis in (0, 1):
            quadratic.held[on_base & np.isclose(quadratic.nodes[:, axis], 0), axis] = True
    return quadratic


def joint(friction_deg, cohesion_kpa=0.0, normal=5e5, shear=5e4):
    return JointBehaviour(normal, shear, MohrCoulomb.from_degrees(cohesion_kpa, friction_deg))


def tilted(angle_deg, *joints, young=5e6, **loads):
    """Conditions in which gravity leans towards +x, as on an incline."""
    angle = np.radians(angle_deg)
    return Conditions(
        (Rock(UNIT_WEIGHT, young, 0.25),), joints, np.array([np.sin(angle), 0, -np.cos(angle)]), **loads
    )


def solve(mesh, conditions, ssr=False, **settings):
    """Solve with no help from limit equilibrium."""
    return Engine(mesh, conditions, **settings).solve(conditions, np.inf, ssr)
