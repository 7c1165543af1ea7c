"""Limit equilibrium of an active body that drives a passive one ahead of it, across one joint.

Each slides its own way, so the joint between them shears. The thrust on that joint is the one at which both
have the same factor of safety, with the joint's own strength divided by that factor too.
"""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from backanalysis.slope.equilibrium import Motion, find_motion
from backanalysis.slope.model import Array, Strength
from backanalysis.slope.strength import PerFace

_MOST_ITERATIONS = 40
_OVERSHOOTING_ITERATIONS = 5
_SETTLED = 1e-5
_LARGEST_THRUST = 100
_SIGNS = np.array([-1.0, 1.0])[:, None]


@dataclass(frozen=True)
class Pairs:
    """The first axis is the pair. The faces have a second, active then passive, and omit their interface.

    `across` is the interface's unit normal, from the active body into the passive.
    """

    joints: Array
    normals: Array
    areas: Array
    interface: Array
    across: Array
    interface_m2: Array

    def __getitem__(self, rows: Array) -> Pairs:
        return Pairs(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Push:
    pair: int
    factor: float
    motion: Motion


def weakest_push(pairs: Pairs, loads_kn: Array, laws: list[Strength], below: float) -> Push | None:
    """The pair with the lowest factor, if that is under `below`. `loads_kn` is (pairs, 2, 3)."""

    def state(rows: Array, thrust_kn: Array, shear: Array) -> tuple[Array, Motion]:
        """Both bodies' factors. `shear` is the mobilised share of the interface's strength, as a vector."""
        own = pairs[rows]
        strength_kpa = PerFace(laws, own.interface).shear_strength(thrust_kn / own.interface_m2)[0]
        force = thrust_kn[:, None] * own.across + (strength_kpa * own.interface_m2)[:, None] * shear
        motion = find_motion(own.normals, own.areas, loads_kn[rows] + _SIGNS * force[:, None])
        advances = np.vecdot(motion.direction, own.across[:, None]) > 1e-9
        return np.where(advances, motion.factor(PerFace(laws, own.joints)), np.inf), motion

    def imbalance(thrust_kn: Array, rows: Array) -> Array:
        factors = state(rows, thrust_kn, shear[rows])[0]
        return np.diff(1 / (1 + factors))[:, 0] + 1e-15

    shear = np.zeros((len(loads_kn), 3))
    rows = np.arange(len(loads_kn))
    # A body pushes only once it would slide by itself.
    alone = state(rows, np.zeros(len(rows)), shear)[0]
    rows = rows[(alone[:, 0] < below) & (alone[:, 0] < alone[:, 1])]
    weakest = None
    for iteration in range(_MOST_ITERATIONS):
        if not len(rows):
            break
        from scipy.optimize.elementwise import find_root

        most_kn = _LARGEST_THRUST * np.linalg.norm(loads_kn[rows], axis=2).sum(1)
        found = find_root(imbalance, (0 * most_kn, most_kn), args=(rows,), tolerances={"xrtol": 1e-8})
        rows, thrust_kn = rows[found.success], found.bracket[0][found.success]
        factors, motion = state(rows, thrust_kn, shear[rows])
        # A face that closes at the root makes one factor jump; the pair moves once both bodies can.
        beyond = state(rows, found.bracket[1][found.success], shear[rows])[0]
        factor = np.minimum(factors.max(1), beyond.max(1))
        slides = np.isfinite(factors).all(1) & (factors > 0).all(1)
        wanted = _slip_direction(motion.direction, pairs.across[rows]) / np.where(slides, factor, 1)[:, None]
        settled = np.linalg.norm(wanted - shear[rows], axis=1) * np.where(slides, factor, 1) < _SETTLED
        for row in np.flatnonzero(slides & settled):
            if factor[row] < below:
                below = float(factor[row])
                alone_motion = state(rows[[row]], thrust_kn[[row]], shear[rows[[row]]])[1]
                weakest = Push(int(rows[row]), below, alone_motion)
        # Shear adds to the factor, so a pair that is too strong without it is left. One whose shear turns its
        # slip round sticks, and moves as a group.
        may_govern = (factor < below) | (0 < iteration < _OVERSHOOTING_ITERATIONS)
        goes_on = slides & ~settled & may_govern & (np.vecdot(wanted, shear[rows]) >= 0)
        shear[rows] += (wanted - shear[rows]) / 2
        rows = rows[goes_on]
    return weakest


def _slip_direction(directions: Array, across: Array) -> Array:
    """How the active body slips over the passive, when both cross the interface at one speed."""
    advance = np.vecdot(directions, across[:, None])
    slip = directions[:, 0] * advance[:, 1:] - directions[:, 1] * advance[:, :1]
    length = np.linalg.norm(slip, axis=1, keepdims=True)
    return slip * (length > 1e-7) / np.maximum(length, 1e-7)
