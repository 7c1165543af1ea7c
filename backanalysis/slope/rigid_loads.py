"""The resultant load on each block, from the same `Conditions` that finite elements integrate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backanalysis.slope.model import Array, BlockMesh, Conditions, subtriangle_centres
from backanalysis.slope.overburden import area_vectors
from backanalysis.slope.planes import edge_lengths

# The rule is exact for a linear field, so only kinks and edges of loads leave an error.
_DIVISIONS_ACROSS_A_BLOCK = 100
_MAX_POINTS = 200_000


@dataclass(frozen=True)
class _Quadrature:
    """Points spread over triangles. Those of triangle k begin at `starts[k]` and weigh the same."""

    points: Array
    starts: Array
    counts: Array

    @classmethod
    def over(cls, triangles: Array, spacing_m: Array) -> _Quadrature:
        longest = edge_lengths(triangles).max(1)
        divisions = longest / spacing_m
        divisions = np.ceil(divisions * min(1.0, np.sqrt(_MAX_POINTS / (divisions**2).sum()))).astype(int)
        rules = {n: subtriangle_centres(n) for n in set(divisions.tolist())}
        points = np.vstack([rules[n] @ corners for n, corners in zip(divisions, triangles, strict=True)])
        counts = divisions**2
        return cls(points, counts.cumsum() - counts, counts)

    def means(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts) / self.counts

    def first_moments(self, values: Array) -> Array:
        """Each triangle's mean of the values times their positions."""
        return np.add.reduceat(values[:, None] * self.points, self.starts) / self.counts[:, None]


class RigidLoads:
    """Sums weight, water thrust, surcharge and fixed forces. Only the rows of loose blocks are complete."""

    def __init__(self, mesh: BlockMesh, is_loose: Array) -> None:
        self._mesh = mesh
        corners = mesh.points[mesh.tets]
        self._volumes = np.zeros((len(is_loose), mesh.tet_domain.max() + 1))
        volumes = np.linalg.det(corners[:, 1:] - corners[:, :1]) / 6
        np.add.at(self._volumes, (mesh.tet_block, mesh.tet_domain), volumes)
        self._first_moments = np.zeros((*self._volumes.shape, 3))
        np.add.at(self._first_moments, (mesh.tet_block, mesh.tet_domain), volumes[:, None] * corners.mean(1))
        self._spacing_m = np.full(len(is_loose), np.inf)
        for block in np.flatnonzero(is_loose):
            size = np.linalg.norm(np.ptp(corners[mesh.tet_block == block], axis=(0, 1)))
            self._spacing_m[block] = size / _DIVISIONS_ACROSS_A_BLOCK

        self._wet = np.flatnonzero(is_loose[mesh.joint_face_blocks].any(1))
        self._wet_vectors = area_vectors(mesh.points[mesh.joint_faces[self._wet]])
        plan_areas = area_vectors(mesh.points[mesh.ground_faces])[:, 2]
        self._topside = np.flatnonzero(is_loose[mesh.ground_face_block] & (plan_areas > 0))
        self._plan_areas = plan_areas[self._topside]

    def weights_kn(self, conditions: Conditions) -> Array:
        return self._volumes @ self._unit_weights(conditions)

    def resultants_kn(self, conditions: Conditions) -> Array:
        """(blocks, 3). Thrusts between two blocks are opposite, so they cancel in a group's sum."""
        mesh = self._mesh
        forces = self.weights_kn(conditions)[:, None] * conditions.acceleration_g
        for load in conditions.forces:
            forces[load.block] += load.force_kn
        if conditions.joint_water_kpa:
            thrusts = self._wet_vectors * self._mean_water_kpa(conditions)[:, None]
            np.subtract.at(forces, mesh.joint_face_blocks[self._wet, 0], thrusts)
            np.add.at(forces, mesh.joint_face_blocks[self._wet, 1], thrusts)
        if conditions.surcharge_kpa and len(self._topside):
            pressure = self._on_ground.means(conditions.surcharge_kpa(self._on_ground.points))
            np.subtract.at(forces[:, 2], mesh.ground_face_block[self._topside], pressure * self._plan_areas)
        return forces

    def moments_knm(self, conditions: Conditions) -> Array:
        """(blocks, 3), about the origin."""
        mesh = self._mesh
        weighted_centres = self._unit_weights(conditions) @ self._first_moments
        moments = np.cross(weighted_centres, conditions.acceleration_g)
        for load in conditions.forces:
            centroid = weighted_centres[load.block] / self.weights_kn(conditions)[load.block]
            moments[load.block] += np.cross(centroid if load.point is None else load.point, load.force_kn)
        if conditions.joint_water_kpa:
            thrusts = np.cross(self._on_joints.first_moments(self._water_kpa(conditions)), self._wet_vectors)
            np.subtract.at(moments, mesh.joint_face_blocks[self._wet, 0], thrusts)
            np.add.at(moments, mesh.joint_face_blocks[self._wet, 1], thrusts)
        if conditions.surcharge_kpa and len(self._topside):
            pressed = self._on_ground.first_moments(conditions.surcharge_kpa(self._on_ground.points))
            pushes = np.cross(pressed * self._plan_areas[:, None], [0, 0, -1])
            np.add.at(moments, mesh.ground_face_block[self._topside], pushes)
        return moments

    def joint_water_kpa(self, conditions: Conditions, joint: int) -> float:
        """The mean pressure on that part of a joint which bounds loose blocks."""
        on_joint = self._mesh.joint_face_joint[self._wet] == joint
        areas = np.linalg.norm(self._wet_vectors, axis=1) * on_joint
        return float(self._mean_water_kpa(conditions) @ areas / areas.sum())

    def _unit_weights(self, conditions: Conditions) -> Array:
        return np.array([rock.unit_weight_kn_m3 for rock in conditions.rocks[: self._volumes.shape[1]]])

    def _mean_water_kpa(self, conditions: Conditions) -> Array:
        if conditions.joint_water_kpa is None or not len(self._wet):
            return np.zeros(len(self._wet))
        return self._on_joints.means(self._water_kpa(conditions))

    def _water_kpa(self, conditions: Conditions) -> Array:
        assert conditions.joint_water_kpa is not None
        return conditions.joint_water_kpa(self._on_joints.points, self._joint_at_points)

    @cached_property
    def _joint_at_points(self) -> Array:
        return self._mesh.joint_face_joint[self._wet].repeat(self._on_joints.counts)

    @cached_property
    def _on_joints(self) -> _Quadrature:
        spacing_m = self._spacing_m[self._mesh.joint_face_blocks[self._wet]].min(1)
        return _Quadrature.over(self._mesh.points[self._mesh.joint_faces[self._wet]], spacing_m)

    @cached_property
    def _on_ground(self) -> _Quadrature:
        spacing_m = self._spacing_m[self._mesh.ground_face_block[self._topside]]
        return _Quadrature.over(self._mesh.points[self._mesh.ground_faces[self._topside]], spacing_m / 3)
