"""Limit equilibrium of a whole slope: every loose block and group, and one part driving another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from backanalysis.case.slope_model import SlopeModel
from backanalysis.slope.equilibrium import Motion, find_motion
from backanalysis.slope.groups import movable_groups
from backanalysis.slope.model import Array, BlockMesh, Strength
from backanalysis.slope.overburden import area_vectors
from backanalysis.slope.pushing import Pairs, weakest_push
from backanalysis.slope.rigid_loads import RigidLoads
from backanalysis.slope.strength import PerFace
from backanalysis.slope.toppling import Hinge, hinges

_LOAD_KEYS = ("water.", "seismic.", "forces.", "surcharges.")
_BATCH_NUMBERS = 2_000_000
_SAME_FACTOR_DIGITS = 7
MAX_SPLIT_GROUPS = 200
# Two bodies that slide the same way have their group's factor, but for round-off.
_CLEARLY_WEAKER = 1 - 1e-4


@dataclass(frozen=True)
class Mechanism:
    """Blocks that move as one. `normal_kn` names the joints left in contact, `areas_m2` all around them."""

    blocks: tuple[int, ...]
    volume_m3: float
    factor: float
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
        self._contacts = sides, _, normals, _ = _contacts(model.mesh, is_loose)
        found = movable_groups([*is_loose, False], sides, normals)
        self.groups, self.is_complete = found.members, found.is_complete

        members = np.zeros((len(self.groups), len(is_loose) + 1), bool)
        for row, group in zip(members, self.groups, strict=True):
            row[list(group)] = True
        self._members = members[:, :-1].astype(float)
        self._volumes_m3 = self._members @ [block.volume_m3 for block in model.blocks]
        self._joints, self._normals, self._areas = _faces(members, ~members, *self._contacts)
        self._load_keys = [
            key
            for key in model.case.parameters
            if key.startswith(_LOAD_KEYS) or key.endswith(".unit_weight_kn_m3")
        ]
        self._last_loads: tuple[list[float], Array, Motion] | None = None
        self._last_toppling: tuple[Array, Hinge | None] | None = None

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
            self._mechanism(self._members[group], factors[group], motion, group, self._joints[group])
            for group in order
            if np.isfinite(factors[group])
        ]

    def weakest(self, parameters: Mapping[str, float]) -> list[Mechanism]:
        """The weakest group; or, if they are weaker, an active body and the passive one that it drives."""
        found = self.mechanisms(parameters, limit=1)
        if self._splits is None:
            return found
        members, pairs = self._splits
        below = found[0].factor * _CLEARLY_WEAKER if found else np.inf
        push = weakest_push(pairs, members @ self._loaded(parameters)[0], self._laws(parameters), below)
        if push is None:
            return found
        bodies = enumerate(zip(members[push.pair], pairs.joints[push.pair], strict=True))
        return [self._mechanism(own, push.factor, push.motion, (0, n), joints) for n, (own, joints) in bodies]

    def toppling(self, parameters: Mapping[str, float]) -> Hinge | None:
        """An edge over which a block's load turns it, if there is one."""
        forces = self._loaded(parameters)[0]
        if self._hinges and (self._last_toppling is None or self._last_toppling[0] is not forces):
            moments = self.loads.moments_knm(self.model.conditions(parameters))
            driven = (
                each for each in self._hinges if each.is_driven(forces[each.block], moments[each.block])
            )
            self._last_toppling = forces, next(driven, None)
        return self._last_toppling[1] if self._last_toppling else None

    @cached_property
    def _hinges(self) -> list[Hinge]:
        lone = (group[0] for group in self.groups if len(group) == 1)
        return [hinge for block in lone for hinge in hinges(self.model.mesh, block)]

    @cached_property
    def _splits(self) -> tuple[Array, Pairs] | None:
        """Each way that one joint parts a group in two: the members, (pairs, 2, blocks), and their faces."""
        sides, joints, normals, areas = self._contacts
        centroids = np.array([block.centroid for block in self.model.blocks])
        mesh, bodies, interfaces = self.model.mesh, [], []
        for members in self._members[np.argsort(-self._volumes_m3)[:MAX_SPLIT_GROUPS]] > 0:
            within = np.append(members, False)[sides].all(1)
            for joint in np.unique(joints[within]):
                normal = normals[joints == joint][0]
                on_joint = mesh.points[mesh.joint_faces[mesh.joint_face_joint == joint][0, 0]]
                is_ahead = np.append((centroids - on_joint) @ normal > 0, False)
                parting = within & (is_ahead[sides].sum(1) == 1)
                if parting.any() and (joints[parting] == joint).all():
                    halves = np.append(members, False) & np.array([~is_ahead, is_ahead])
                    bodies += [halves, halves[::-1]]
                    interfaces += [(joint, sign * normal, areas[parting].sum()) for sign in (1, -1)]
        if not bodies:
            return None
        both = np.array(bodies)
        faces = _faces(np.vstack(bodies), ~both.any(1).repeat(2, axis=0), *self._contacts)
        paired = (each.reshape(len(both), 2, *each.shape[1:]) for each in faces)
        return both[..., :-1].astype(float), Pairs(*paired, *map(np.array, zip(*interfaces, strict=True)))

    def _mechanism(self, members: Array, factor: float, motion: Motion, row: Any, joints: Array) -> Mechanism:
        blocks = tuple(np.flatnonzero(members).tolist())
        return Mechanism(
            blocks=blocks,
            volume_m3=sum(self.model.blocks[block].volume_m3 for block in blocks),
            factor=float(factor),
            direction=motion.direction[row],
            driving_kn=float(motion.driving_kn[row]),
            normal_kn=self._by_joint(joints, motion.normal_kn[row]),
            areas_m2=self._by_joint(joints, motion.areas[row]),
        )

    def _forces(self, parameters: Mapping[str, float]) -> Array:
        return self._members @ self.loads.resultants_kn(self.model.conditions(parameters))

    def _loaded(self, parameters: Mapping[str, float]) -> tuple[Array, Motion]:
        """The force on each block and the motion of each group, kept while the loads stay the same."""
        loads = [parameters[key] for key in self._load_keys]
        if self._last_loads is None or self._last_loads[0] != loads:
            forces = self.loads.resultants_kn(self.model.conditions(parameters))
            self._last_loads = loads, forces, find_motion(self._normals, self._areas, self._members @ forces)
        return self._last_loads[1:]

    def _motion(self, parameters: Mapping[str, float]) -> Motion:
        return self._loaded(parameters)[1]

    def _laws(self, parameters: Mapping[str, Any]) -> list[Strength]:
        return [joint.strength for joint in self.model.joint_behaviours(parameters)]

    def _strength(self, parameters: Mapping[str, Any]) -> PerFace:
        return PerFace(self._laws(parameters), self._joints)

    def _by_joint(self, joints: Array, values: Array) -> dict[str, float]:
        totals: dict[str, float] = {}
        for joint, value in sorted(zip(joints.tolist(), values.tolist(), strict=True)):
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


def _faces(
    members: Array, others: Array, sides: Array, joints: Array, normals: Array, areas: Array
) -> tuple[Array, ...]:
    """Each group's joints, inward normals and areas on `others`: one a side of a joint, then padding."""
    planes, first, plane = np.unique(joints, return_index=True, return_inverse=True)
    areas_by_plane = (plane[:, None] == np.arange(len(planes))) * areas[:, None]
    all_areas = np.hstack(
        [(members[:, own] & others[:, other]) @ areas_by_plane for own, other in (sides.T[::-1], sides.T)]
    )
    used = np.argsort(all_areas == 0, axis=1, kind="stable")[:, : (all_areas > 0).sum(1).max(initial=0)]
    inward = np.vstack([normals[first], -normals[first]])
    return np.tile(planes, 2)[used], inward[used], np.take_along_axis(all_areas, used, 1)
