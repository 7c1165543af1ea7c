"""From solved displacements to an outcome: how far the slope moved, which blocks fail, and how."""

from typing import Literal, NamedTuple

import numpy as np

from backanalysis.case import SlopeModel
from backanalysis.slope.model import Array
from backanalysis.slope.planes import corner_weights
from backanalysis.solver import DisplacementField, Movement, Outcome, Trial
from solver_adapters.mesh.quadratic import QuadraticMesh, shape_values
from solver_adapters.mesh.reduction import LEVEL, srf_within

# Shares, in turn: of the fastest block's speed, of a block's own speed, and of the contact forces on it.
MOVING_SHARE = 0.05
ROTATING_SHARE = 0.05
BEARING_SHARE = 0.002
# Of the model's size. An equilibrium that needs more movement is outside a small-displacement model.
LARGEST_DISPLACEMENT = 0.02


class Solution(NamedTuple):
    """`bounds` enclose the SRF. `displacement` is the (nodes, 3) state at full strength, if the slope stands.

    `mechanism` is the last step of a collapse, and `compression_kpa` each contact's normal stress at its end.
    """

    stands: bool | None
    bounds: tuple[float | None, float | None] | None = None
    displacement: Array | None = None
    mechanism: Array | None = None
    compression_kpa: Array | None = None


class Reader:
    def __init__(self, model: SlopeModel, mesh: QuadraticMesh) -> None:
        self._model, self._mesh = model, mesh
        self._largest_displacement_m = LARGEST_DISPLACEMENT * mesh.size_m
        self._probes = {name: self._probe(point) for name, point in model.points.items()}

    def outcome(self, trial: Trial, solution: Solution) -> Outcome:
        stands, bounds, displacement, mechanism, compression_kpa = solution
        moving: dict[int, Movement] = {}
        if mechanism is not None and compression_kpa is not None:
            moving = self._movements(mechanism, compression_kpa)
        largest = (
            None
            if displacement is None
            else float(np.sqrt(np.einsum("ni,ni->n", displacement, displacement).max()))
        )
        message = _doubts(trial, stands, *bounds or (None, None))
        if largest is not None and largest > self._largest_displacement_m:
            message = (
                f"Equilibrium needs {largest:.3g} m of movement, too much for this model to call stable. "
                "Check the stiffnesses and their units, and the smallest blocks that `check` lists."
            )
            stands = largest = displacement = None
        observed = self._model.observed_blocks
        low, high = bounds if bounds and trial.ssr else (None, None)
        return Outcome(
            outcome="inconclusive" if stands is None else "stable" if stands else "collapsed",
            max_displacement_m=largest,
            srf=srf_within(low, high),
            srf_bracket=(low, high) if trial.ssr else None,
            moving=tuple(moving.values()),
            observed_block_moves=not observed.isdisjoint(moving) if observed and moving else None,
            point_displacements_m={} if displacement is None else self._at_points(displacement),
            message=message,
            dofs=self._mesh.unknowns,
            displacement_field=self._field(displacement, mechanism) if trial.want_field else None,
        )

    def _movements(self, mechanism: Array, compression_kpa: Array) -> dict[int, Movement]:
        mesh, blocks = self._mesh, self._model.blocks
        loose = [number for number, block in enumerate(blocks) if not block.supported]
        motions = {number: mechanism[mesh.node_block == number] for number in loose}
        speeds = {number: np.sqrt(np.vecdot(motion, motion).mean()) for number, motion in motions.items()}
        moving = [number for number in loose if speeds[number] > MOVING_SHARE * max(speeds.values())]
        sliding = np.linalg.norm(np.diff(mechanism[mesh.contacts.nodes], axis=1)[:, 0], axis=1)
        is_loose = np.isin(mesh.node_block[mesh.contacts.nodes], moving)
        movements = {}
        for number in sorted(moving, key=lambda number: -blocks[number].volume_m3):
            touches = (mesh.node_block[mesh.contacts.nodes] == number).any(axis=1)
            # Blocks that travel together name the joints on which the group slides.
            parts = (sliding > MOVING_SHARE * speeds[number]) | ~is_loose.all(axis=1)
            pressing = touches * compression_kpa * mesh.contacts.areas
            bearing = np.flatnonzero(
                np.bincount(mesh.contacts.joint, pressing * parts) > BEARING_SHARE * pressing.sum()
            )
            turning = motions[number].std(axis=0)
            mode: Literal["slides", "rotates", "lifts_off"] = "slides"
            if not pressing.any():
                mode = "lifts_off"
            elif np.linalg.norm(turning) > ROTATING_SHARE * speeds[number]:
                mode = "rotates"
            joints = tuple(self._model.joint_names[joint] for joint in bearing)
            movements[number] = Movement(blocks[number].name, blocks[number].volume_m3, mode, joints)
        return movements

    def _probe(self, point: Array) -> tuple[Array, Array]:
        """The nodes and weights of the cell that holds a point, or of the nearest place in the rock."""
        mesh = self._mesh
        corners = mesh.nodes[mesh.cells[:, :4]]
        barycentric = corner_weights(corners, point).clip(0)
        barycentric /= barycentric.sum(axis=1, keepdims=True)
        cell = np.linalg.norm(np.einsum("cm,cmi->ci", barycentric, corners) - point, axis=1).argmin()
        return mesh.cells[cell], shape_values(barycentric[cell])

    def _at_points(self, displacement: Array) -> dict[str, tuple[float, float, float]]:
        return {
            name: tuple((weights @ displacement[nodes]).tolist())
            for name, (nodes, weights) in self._probes.items()
        }

    def _field(self, displacement: Array | None, mechanism: Array | None) -> DisplacementField | None:
        shown = mechanism if displacement is None else displacement
        if shown is None:
            return None
        mesh = self._mesh
        return DisplacementField(
            mesh.nodes + self._model.origin, mesh.cells, mesh.cell_block, shown, displacement is None
        )


def _doubts(trial: Trial, stands: bool | None, low: float | None, high: float | None) -> str:
    srf = srf_within(low, high)
    if stands is None and srf is not None and abs(srf - 1) < 2 * LEVEL:
        return "The slope is at its limit: its SRF is 1 within the solver's tolerance."
    if srf is None and low and high is not None and (trial.ssr or stands is None):
        return (
            f"The SRF lies between {low:.3f} and {high:.3f}. Strength above the lower figure may rest on "
            "rock that clamps a block, so heed that one, and compare the limit-equilibrium solver."
        )
    doubts = []
    if stands is None:
        doubts.append("Neither equilibrium nor collapse was shown at full strength.")
    if trial.ssr and srf is None:
        doubts.append("The SRF did not peak or level off, so only a bound on it is known.")
    return " ".join([*doubts, "Try another mesh size."]) if doubts else ""
