"""A trial's conditions as nodal forces and as properties of each contact."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backanalysis.slope.model import Array, BlockForce, Conditions, Strength, subtriangle_centres
from solver_adapters.mesh.quadratic import (
    GAUSS_POINTS,
    SHAPE_SLOPES,
    QuadraticMesh,
    area_vectors,
    barycentric_gradients,
    shape_values,
)

# A surcharge ends inside faces, so each is sampled finely. The shares keep its resultant and moment.
_FACE_SAMPLES = subtriangle_centres(8)
_MID_SIDE_SHARES = (1 - 2 * np.roll(_FACE_SAMPLES, 1, axis=1)) / len(_FACE_SAMPLES)


@dataclass(frozen=True)
class ContactProperties:
    """Per contact, in its own frame: the (normal, shear, shear) `stiffness` in kPa/m, the water pressure
    in kPa, and the `initial_gap` in metres that gives it its effective traction before excavation.
    `strengths` pairs each joint's law with the indices of its contacts.
    """

    stiffness: Array
    water_kpa: Array
    initial_gap: Array
    strengths: tuple[tuple[Array, Strength], ...]

    def shear_strength(self, normal_stress_kpa: Array) -> tuple[Array, Array]:
        strength, slope = np.empty((2, len(normal_stress_kpa)))
        for members, law in self.strengths:
            strength[members], slope[members] = law.shear_strength(normal_stress_kpa[members])
        return strength, slope


class Loading:
    """Turns conditions into loads on one mesh, and keeps what every trial needs."""

    def __init__(self, mesh: QuadraticMesh) -> None:
        self.mesh = mesh
        self._gradients, self._volumes = barycentric_gradients(mesh)
        shares = self._volumes[:, None] * shape_values(GAUSS_POINTS).mean(axis=0)
        self._node_volumes = np.zeros((len(mesh.nodes), int(mesh.cell_domain.max()) + 1))
        np.add.at(self._node_volumes, (mesh.cells, mesh.cell_domain[:, None]), shares)
        joint = mesh.contacts.joint
        self._members = {int(index): np.flatnonzero(joint == index) for index in np.unique(joint)}
        self._contact_points = mesh.nodes[mesh.contacts.nodes[:, 0]]

    def nodal_forces(self, conditions: Conditions) -> Array:
        """The (nodes, 3) load in kN, less what the initial stress already carries. Water is not in it."""
        unit_weights = [rock.unit_weight_kn_m3 for rock in conditions.rocks][: self._node_volumes.shape[1]]
        weights = self._node_volumes @ np.array(unit_weights)
        forces = weights[:, None] * conditions.acceleration_g
        for force in conditions.forces:
            forces += self._spread(force, weights)
        if conditions.surcharge_kpa:
            nodes, points, plan_areas = self._upward_ground
            pressures = conditions.surcharge_kpa(points).reshape(len(nodes), -1)
            pushes = plan_areas[:, None] * (pressures @ _MID_SIDE_SHARES)
            forces[:, 2] -= np.bincount(nodes.ravel(), pushes.ravel(), minlength=len(forces))
        if conditions.initial_stress_kpa:
            points = GAUSS_POINTS @ self.mesh.nodes[self.mesh.cells[:, :4]]
            stress = conditions.initial_stress_kpa(points.reshape(-1, 3)).reshape(-1, 4, 3, 3)
            tractions = self._gradients[:, None] @ stress * (self._volumes / 4)[:, None, None, None]
            carried = np.einsum("qam,eqmi->eai", SHAPE_SLOPES, tractions, optimize=True)
            for axis in range(3):
                forces[:, axis] -= np.bincount(self.mesh.cells.ravel(), carried[..., axis].ravel())
        return forces

    def contact_properties(self, conditions: Conditions) -> ContactProperties:
        contacts = self.mesh.contacts
        springs = [(j.normal_stiffness_kpa_m, *[j.shear_stiffness_kpa_m] * 2) for j in conditions.joints]
        stiffness = np.array(springs)[contacts.joint]
        water = np.zeros(len(stiffness))
        if conditions.joint_water_kpa:
            water += conditions.joint_water_kpa(self._contact_points, contacts.joint)
        traction = np.zeros_like(stiffness)
        if conditions.initial_stress_kpa:
            stress = conditions.initial_stress_kpa(self._contact_points)
            traction = np.einsum("pai,pij,pj->pa", contacts.frames, stress, contacts.frames[:, 0])
            traction[:, 0] = np.minimum(traction[:, 0] + water, 0)
        strengths = tuple((members, conditions.joints[j].strength) for j, members in self._members.items())
        return ContactProperties(stiffness, water, traction / stiffness, strengths)

    def _spread(self, force: BlockForce, weights: Array) -> Array:
        """Share a force over its block with the right resultant and moment, so that no node is singular."""
        shares = np.where(self.mesh.node_block == force.block, weights, 0)
        shares /= shares.sum()
        centroid = shares @ self.mesh.nodes
        spread = shares[:, None] * force.force_kn
        if force.point is not None:
            arms = self.mesh.nodes - centroid
            second_moment = (arms * shares[:, None]).T @ arms
            inertia = np.trace(second_moment) * np.eye(3) - second_moment
            spin = np.linalg.solve(inertia, np.cross(force.point - centroid, force.force_kn))
            spread += shares[:, None] * np.cross(spin, arms)
        return spread

    @cached_property
    def _upward_ground(self) -> tuple[Array, Array, Array]:
        """The mid-side nodes, sample points and plan area of each face that a surcharge can rest on."""
        faces = self.mesh.ground_faces
        plan_areas = area_vectors(self.mesh.nodes[faces[:, :3]])[:, 2]
        faces, plan_areas = faces[plan_areas > 0], plan_areas[plan_areas > 0]
        return faces[:, 3:], (_FACE_SAMPLES @ self.mesh.nodes[faces[:, :3]]).reshape(-1, 3), plan_areas
