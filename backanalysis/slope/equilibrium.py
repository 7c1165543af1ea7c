"""Limit equilibrium of rigid blocks with any number of faces, over any leading batch axes.

Forces only, no moments. A block moves along the projection of its load onto the directions that its faces
leave free: it lifts off, slides on one plane, slides along two, or cannot move. Friction opposes that
movement and does not turn it, so the motion is found once and then serves every strength.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from backanalysis.slope.model import Array, Strength

# As a share of the load, and as the sine of the angle below which two faces are parallel.
_ROUND_OFF = 1e-9
_PARALLEL = 1e-6


@dataclass(frozen=True)
class Motion:
    """How blocks would move. `driving_kn` is 0 where they cannot; the last axis of the rest is the face."""

    force_kn: Array
    direction: Array
    driving_kn: Array
    normal_kn: Array
    contact: Array
    areas: Array

    def factor(self, strength: Strength) -> Array:
        """The factor of safety: 0 for lift-off, and infinite where the block cannot move."""
        stress = self.normal_kn / np.where(self.contact, self.areas, 1.0)
        resisting = (strength.shear_strength(stress)[0] * (self.areas * self.contact)).sum(-1)
        moves = self.driving_kn > 0
        return np.where(moves, resisting / np.where(moves, self.driving_kn, 1.0), np.inf)


def find_motion(normals: Array, areas: Array, force: Array) -> Motion:
    """The motion under `force` (..., 3), given unit `normals` (..., F, 3) that point into the block.

    A face whose area (..., F) is zero is padding. Faces that lie the same way share their normal force by
    area. A face that carries none counts as open, even if the block moves along it.
    """
    batch = np.broadcast_shapes(normals.shape[:-2], areas.shape[:-1], force.shape[:-1])
    areas = np.broadcast_to(areas, (*batch, normals.shape[-2]))
    # Faces and components go first, since numpy is slow over short last axes.
    own_areas = np.moveaxis(areas, -1, 0).copy()
    normals = np.moveaxis(np.broadcast_to(normals, (*areas.shape, 3)), (-1, -2), (0, 1)).copy()
    normals = normals * (own_areas > 0)
    load = np.moveaxis(np.broadcast_to(force, (*batch, 3)), -1, 0).copy()
    cosines = np.einsum("if...,ig...->fg...", normals, normals)
    slack = _ROUND_OFF * np.linalg.norm(load, axis=0)
    reactions, found = _reactions(cosines, -np.einsum("if...,i...->f...", normals, load), slack)

    unbalanced = load + np.einsum("f...,if...->i...", reactions, normals)
    driving = np.linalg.norm(unbalanced, axis=0)
    moves = found & (driving > 10 * slack)
    direction = np.moveaxis(unbalanced * (moves / np.where(moves, driving, 1.0)), 0, -1)
    normal_kn = np.moveaxis(_share_by_area(reactions * moves, cosines, own_areas), 0, -1)
    return Motion(force, direction, driving * moves, normal_kn, normal_kn > 0, areas)


def _reactions(cosines: Array, pressing: Array, slack: Array) -> tuple[Array, Array]:
    """The first candidate whose faces all push and which closes no other, and whether there is one."""
    reactions = np.zeros(pressing.shape)
    found = np.zeros(np.shape(slack), bool)
    for faces, forces in _candidate_reactions(cosines, pressing):
        closing, fits = pressing, ~found
        for face, reaction in zip(faces, forces, strict=True):
            closing = closing - reaction * cosines[face]
            fits = fits & (reaction > slack)
        fits = fits & (closing <= slack).all(0)
        for face, reaction in zip(faces, forces, strict=True):
            reactions[face] += np.where(fits, reaction, 0.0)
        found = found | fits
        if found.all():
            break
    return reactions, found


def _candidate_reactions(cosines: Array, pressing: Array) -> Iterator[tuple[tuple[int, ...], list[Array]]]:
    """The reactions that keep no face, one face, then two faces closed."""
    faces = range(len(pressing))
    yield (), []
    for face in faces:
        yield (face,), [pressing[face]]
    for a, b in combinations(faces, 2):
        cosine = cosines[a, b]
        sine_squared = 1 - cosine**2
        scale = (sine_squared > _PARALLEL**2) / np.maximum(sine_squared, _PARALLEL**2)
        on_a, on_b = pressing[a], pressing[b]
        yield (a, b), [(on_a - cosine * on_b) * scale, (on_b - cosine * on_a) * scale]


def _share_by_area(reactions: Array, cosines: Array, areas: Array) -> Array:
    alike = cosines > 1 - _PARALLEL**2 / 2
    shared_area, shared_force = (np.einsum("fg...,g...->f...", alike, each) for each in (areas, reactions))
    return shared_force * areas / np.where(shared_area > 0, shared_area, 1.0)
