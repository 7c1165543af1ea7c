"""Limit equilibrium of a whole slope: every loose block, and every group that can move as one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from backanalysis.case.slope_model import SlopeModel
from backanalysis.slope.equilibrium import Motion, find_motion
from backanalysis.slope.groups import movable_groups
from backanalysis.slope.model import Array, BlockMesh
from backanalysis.slope.overburden import area_vectors
from backanalysis.slope.rigid_loads import RigidLoads
from backanalysis.slope.strength import PerFace

_LOAD_KEYS = ("water.", "seismic.", "forces.", "surcharges.")
_BATCH_NUMBERS = 2_000_000
_SAME_FACTOR_DIGITS = 7


@dataclass(frozen=True)
class Mechanism:
    """Blocks that move as one. `normal_kn` names the joints left in contact, `areas_m2` all around them."""

    blocks: tuple[int, ...]
    volume_m3: float
    factor: float
    force_kn: Array
    direction: Array
    driving_kn: float
    normal_kn: dict[str, float]
    areas_m2: dict[str, float]

    @property
    def joints(self) -> tuple[str, ...]:
        return tuple(self.normal_kn)

    @property
    def mode(self) -> Literal["slides", "lifts_off"]:
        return "slides" if self.normal_kn else "lifts_off"


class RigidBlocks:
    """`groups` lists block ids. A loose block at the model's side, as in a section, meets a smooth wall."""

    def __init__(self, model: SlopeModel) -> None:
        self.model = model
        is_loose = np.array([not block.supported for block in model.blocks])
        self.loads = RigidLoads(model.mesh, is_loose)
        sides, joints, normals, areas = _contacts(model.mesh, is_loose)
        found = movable_groups([*is_loose, False], sides, normals)
        self.groups, self.is_complete = found.members, found.is_complete

        members = np.zeros((len(self.groups), len(is_loose) + 1), bool)
        for row, group in zip(members, self.groups, strict=True):
            row[list(group)] = True
        self._members = members[:, :-1].astype(float)
        self._volumes_m3 = self._members @ [block.volume_m3 for block in model.blocks]
        self._joints, self._normals, self._areas = _faces(members, sides, joints, normals, areas)
        observed = model.observed_blocks
        self.moves_observed = None if observed is None else members[:, sorted(observed)].any(1)
        self._load_keys = [
            key
            for key in model.case.parameters
            if key.startswith(_LOAD_KEYS) or key.endswith(".unit_weight_kn_m3")
        ]
        self._last_motion: tuple[list[float], Motion] | None = None

    def factors(self, parameters: Mapping[str, Any]) -> Array:
        """Factors of safety, (groups,), or (draws, groups) if any value is an array of draws.

        A group that its load cannot move has an infinite factor.
        """
        draws = {key: np.asarray(value) for key, value in parameters.items() if np.ndim(value)}
        if not draws:
            return self._motion(parameters).factor(self._strength(parameters))
        count = len(next(iter(draws.values())))
        varies = [key for key in self._load_keys if key in draws and np.ptp(draws[key]) > 0]
        first = {**parameters, **{key: values[0] for key, values in draws.items()}}
        factors = np.empty((count, len(self.groups)))
        step = max(1, _BATCH_NUMBERS // max(1, self._areas.size * self._areas.shape[1]))
        for start in range(0, count, step):
            rows = range(start, min(start + step, count))
            if varies:
                forces = [self._forces(first | {key: draws[key][row] for key in varies}) for row in rows]
                motion = find_motion(self._normals, self._areas, np.array(forces))
            else:
                motion = self._motion(first)
            batch = {key: values[rows, None, None] for key, values in draws.items()}
            factors[rows] = motion.factor(self._strength(first | batch))
        return factors

    def mechanisms(self, parameters: Mapping[str, float], limit: int | None = None) -> list[Mechanism]:
        """The groups that their load would move, weakest first. Among equals the largest comes first."""
        motion, factors = self._motion(parameters), self.factors(parameters)
        order = np.lexsort((-self._volumes_m3, factors.round(_SAME_FACTOR_DIGITS)))[:limit]
        return [
            Mechanism(
                blocks=self.groups[group],
                volume_m3=float(self._volumes_m3[group]),
                factor=float(factors[group]),
                force_kn=motion.force_kn[group],
                direction=motion.direction[group],
                driving_kn=float(motion.driving_kn[group]),
                normal_kn=self._by_joint(group, motion.normal_kn[group]),
                areas_m2=self._by_joint(group, self._areas[group]),
            )
            for group in order
            if np.isfinite(factors[group])
        ]

    def _forces(self, parameters: Mapping[str, float]) -> Array:
        return self._members @ self.loads.resultants_kn(self.model.conditions(parameters))

    def _motion(self, parameters: Mapping[str, float]) -> Motion:
        loads = [parameters[key] for key in self._load_keys]
        if self._last_motion is None or self._last_motion[0] != loads:
            self._last_motion = loads, find_motion(self._normals, self._areas, self._forces(parameters))
        return self._last_motion[1]

    def _strength(self, parameters: Mapping[str, Any]) -> PerFace:
        return PerFace([joint.strength for joint in self.model.joint_behaviours(parameters)], self._joints)

    def _by_joint(self, group: int, values: Array) -> dict[str, float]:
        totals: dict[str, float] = {}
        for joint, value in sorted(zip(self._joints[group].tolist(), values.tolist(), strict=True)):
            if joint >= 0 and value > 0:
                name = self.model.joint_names[joint]
                totals[name] = totals.get(name, 0.0) + value
        return totals


def _contacts(mesh: BlockMesh, is_loose: Array) -> tuple[Array, Array, Array, Array]:
    """Flat patches around loose blocks: their two sides, joint, normal into the second side, and area.

    The model's boundary counts as one more block, and its walls as joints numbered -1, -2 and -3.
    """
    walls = mesh.support_face_block
    sides = np.vstack([mesh.joint_face_blocks, np.column_stack([walls, np.full_like(walls, len(is_loose))])])
    vectors = area_vectors(mesh.points[np.vstack([mesh.joint_faces, mesh.support_faces])])
    wall_vectors = vectors[len(mesh.joint_faces) :]
    centres = mesh.points[mesh.support_faces].mean(1) - mesh.points.mean(0)
    wall_vectors *= np.sign(np.vecdot(wall_vectors, centres))[:, None]
    joints = np.concatenate([mesh.joint_face_joint, -1 - np.abs(wall_vectors).argmax(1)])
    near_loose = np.append(is_loose, False)[sides].any(1)
    sides, vectors, joints = sides[near_loose], vectors[near_loose], joints[near_loose]

    # All of a joint takes one normal, so that its patches are exactly parallel.
    normals = np.empty_like(vectors)
    for joint in np.unique(joints):
        own = joints == joint
        is_flipped = vectors[own] @ vectors[own][np.linalg.norm(vectors[own], axis=1).argmax()] < 0
        sides[own] = np.where(is_flipped[:, None], sides[own, ::-1], sides[own])
        total = np.where(is_flipped, -1, 1) @ vectors[own]
        normals[own] = total / np.linalg.norm(total)
    _, first, patch = np.unique(np.column_stack([sides, joints]), True, True, axis=0)
    areas = np.bincount(patch.ravel(), np.linalg.norm(vectors, axis=1))
    return sides[first], joints[first], normals[first], areas


def _faces(members: Array, sides: Array, joints: Array, normals: Array, areas: Array) -> tuple[Array, ...]:
    """Each group's joints, inward normals and areas: one face for each side of a joint, then padding."""
    planes, first, plane = np.unique(joints, return_index=True, return_inverse=True)
    areas_by_plane = (plane[:, None] == np.arange(len(planes))) * areas[:, None]
    behind, ahead = members[:, sides[:, 0]], members[:, sides[:, 1]]
    all_areas = np.hstack([(ahead & ~behind) @ areas_by_plane, (behind & ~ahead) @ areas_by_plane])
    used = np.argsort(all_areas == 0, axis=1, kind="stable")[:, : (all_areas > 0).sum(1).max(initial=0)]
    inward = np.vstack([normals[first], -normals[first]])
    return np.tile(planes, 2)[used], inward[used], np.take_along_axis(all_areas, used, 1)
