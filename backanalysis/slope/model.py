"""The slope as every built-in solver sees it: metres, kPa and kN about a local origin."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def subtriangle_centres(divisions: int) -> Array:
    """Barycentric centroids of the `divisions`**2 equal triangles that tile one: where loads are sampled."""
    steps = np.indices((divisions, divisions)).reshape(2, -1).T
    upright, inverted = steps[steps.sum(1) < divisions] + 1 / 3, steps[steps.sum(1) < divisions - 1] + 2 / 3
    weights = np.vstack([upright, inverted]) / divisions
    return np.column_stack([weights, 1 - weights.sum(1)])


@dataclass(frozen=True)
class BlockMesh:
    """Linear tetrahedra of positive volume that conform across joints, where they share their points.

    A block is a piece of rock that joints part from all others. Joint faces lie between two different
    blocks, and their right-hand normal points from `joint_face_blocks[:, 0]` into `[:, 1]`. Ground faces
    have outward normals. Supported faces are the model's cut sides and base, and `support_axes` says
    which of x, y and z each of them holds.
    """

    points: Array
    tets: Array
    tet_block: Array
    tet_domain: Array
    joint_faces: Array
    joint_face_joint: Array
    joint_face_blocks: Array
    ground_faces: Array
    ground_face_block: Array
    support_faces: Array
    support_face_block: Array
    support_axes: Array


@dataclass(frozen=True)
class Rock:
    unit_weight_kn_m3: float
    young_modulus_kpa: float
    poisson_ratio: float


class Strength(Protocol):
    """A joint's shear strength while it is closed. Strength reduction divides all of it by the SRF."""

    def shear_strength(self, normal_stress_kpa: Array) -> tuple[Array, Array]:
        """The strength in kPa at an effective compression of zero or more, and its slope there."""
        ...


@dataclass(frozen=True)
class JointBehaviour:
    normal_stiffness_kpa_m: float
    shear_stiffness_kpa_m: float
    strength: Strength


@dataclass(frozen=True)
class BlockForce:
    """A force on one block, such as a bolt's. With no `point` it acts through the block's centroid."""

    block: int
    force_kn: Array
    point: Array | None = None


@dataclass(frozen=True)
class Conditions:
    """Materials and loads for one trial. Rocks are indexed by domain, and joints in the case's order.

    `acceleration_g` is gravity plus any pseudo-static load. `joint_water_kpa(points, joint_indices)` is
    the pressure that pushes a joint's walls apart. `surcharge_kpa(points)` presses straight down on
    upward-facing ground, per unit of plan area. `initial_stress_kpa(points)` gives the (n, 3, 3) stress
    before excavation, tension positive; displacements then count from that state.
    """

    rocks: tuple[Rock, ...]
    joints: tuple[JointBehaviour, ...]
    acceleration_g: Array
    joint_water_kpa: Callable[[Array, Array], Array] | None = None
    surcharge_kpa: Callable[[Array], Array] | None = None
    forces: tuple[BlockForce, ...] = ()
    initial_stress_kpa: Callable[[Array], Array] | None = None
