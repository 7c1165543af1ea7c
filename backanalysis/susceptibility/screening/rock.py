"""Draws of a structural domain's joint orientations and strengths, and the blocks that they might form."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from backanalysis.case.materials import JointSet
from backanalysis.case.parameters import Parameter
from backanalysis.slope.model import Array, Strength
from backanalysis.slope.orientation import dip_and_direction, upward_normal
from backanalysis.susceptibility.screening.settings import StrengthChoice

Mode = Literal["planar", "wedge", "basal"]
MODES: tuple[Mode, ...] = ("planar", "wedge", "basal")

# A basal shear dips less than this, and its release planes at least this.
STEEP_DEG = 45.0
# The stress at which a curved law's friction is read for the toppling test.
_TOPPLING_STRESS_KPA = 200.0


@dataclass(frozen=True)
class Material:
    """A set's strength: `law`'s keys are drawn from `ranges`, unless `calibrated` holds draws for them.

    `name` is the set in the calibration, so that the sets matched to it share their draws.
    """

    name: str
    law: JointSet
    ranges: Mapping[str, Parameter]
    calibrated: Mapping[str, Array]

    def under(self, choice: StrengthChoice, draws: int, seed: int) -> tuple[JointSet, dict[str, Array]]:
        """The law, and a column of draws for each of its keys."""
        values = {}
        for key, limits in self.ranges.items():
            if key in self.calibrated and choice != "ranges":
                values[key] = np.resize(self.calibrated[key], draws)
            else:
                values[key] = limits.low + (limits.high - limits.low) * _shuffled(
                    f"{self.name}.{key}", draws, seed
                )
        if choice != "residual":
            return self.law, values
        friction, cohesion = (
            values["residual_friction_deg"],
            values.get("residual_cohesion_kpa", np.zeros(draws)),
        )
        # A residual strength that was stated without regard to the calibration may pass its peak.
        peak = {"friction_deg": friction, "cohesion_kpa": cohesion}
        return JointSet.model_validate({}), {
            key: np.minimum(value, values.get(key, value)) for key, value in peak.items()
        }

    def strength(self, choice: StrengthChoice, draws: int, seed: int) -> Strength:
        law, values = self.under(choice, draws, seed)
        return law.strength("", {f".{key}": column[:, None] for key, column in values.items()})


@dataclass(frozen=True)
class Structure:
    """Joints of one mean orientation. `scatter_deg` is their root-mean-square angle from it, if known."""

    name: str
    set: str
    dip_deg: float
    direction_deg: float
    scatter_deg: float | None
    persistence_m: float
    material: Material


@dataclass(frozen=True)
class Family:
    """A structure's draws. There is one normal, not one a draw, if no structure of the domain scatters."""

    normals: Array
    persistence_m: float
    strength: Strength

    @cached_property
    def orientations(self) -> tuple[Array, Array]:
        return dip_and_direction(self.normals)

    @cached_property
    def friction_deg(self) -> Array:
        slope = self.strength.shear_strength(np.array(_TOPPLING_STRESS_KPA))[1]
        return np.degrees(np.arctan(slope)).ravel()


@dataclass(frozen=True)
class Mechanism:
    mode: Mode
    families: tuple[int, ...]
    joints: tuple[str, ...]


@dataclass(frozen=True)
class Rock:
    """Everything random, one row a draw. The true factor of safety is the computed one times `error`.

    If it `is_cracked`, slabs and wedges end at a tension crack.
    """

    families: tuple[Family, ...]
    mechanisms: tuple[Mechanism, ...]
    unit_weight_kn_m3: Array
    error: Array
    is_cracked: bool = False

    @property
    def draws(self) -> int:
        return len(self.error)

    @property
    def persistence_m(self) -> float:
        """The longest that is limited; 0 if none is."""
        return max((each.persistence_m for each in self.families if each.persistence_m < math.inf), default=0)


def draw_rock(
    structures: Sequence[Structure], unit_weight: Array, model_error: float, choice: StrengthChoice, seed: int
) -> Rock:
    draws = len(unit_weight)
    points = qmc.Sobol(2 * len(structures), rng=seed).random_base2(math.ceil(math.log2(draws)))
    points = points[: draws if any(structure.scatter_deg for structure in structures) else 1]
    families = tuple(
        Family(
            _scattered(structure, *points[:, 2 * number : 2 * number + 2].T),
            structure.persistence_m,
            structure.material.strength(choice, draws, seed),
        )
        for number, structure in enumerate(structures)
    )
    return Rock(
        families, mechanisms_of(structures), unit_weight[:, None], model_errors(model_error, draws, seed)
    )


def model_errors(model_error: float, draws: int, seed: int) -> Array:
    return np.exp(model_error * ndtri(_shuffled("model error", draws, seed))).astype(np.float32)


def mechanisms_of(structures: Sequence[Structure]) -> tuple[Mechanism, ...]:
    every = range(len(structures))
    steep = [number for number in every if structures[number].dip_deg >= STEEP_DEG]
    choices: list[tuple[Mode, tuple[int, ...]]] = [("planar", (number,)) for number in every]
    choices += [("wedge", pair) for pair in combinations(every, 2)]
    choices += [
        ("basal", (base, *pair)) for base in every if base not in steep for pair in combinations(steep, 2)
    ]
    return tuple(Mechanism(mode, own, tuple(structures[at].name for at in own)) for mode, own in choices)


def _scattered(structure: Structure, radial: Array, around: Array) -> Array:
    """Upward normals about the mean, in the small-angle form of Fisher's distribution."""
    mean = upward_normal(structure.dip_deg, structure.direction_deg)
    strike = upward_normal(90, structure.direction_deg + 90)
    angle = np.radians(structure.scatter_deg or 0) * np.sqrt(-np.log1p(-radial))[:, None]
    turn = 2 * np.pi * around[:, None]
    aside = np.cos(turn) * strike + np.sin(turn) * np.cross(mean, strike)
    normals = np.cos(angle) * mean + np.sin(angle) * aside
    return np.where(normals[:, 2:] < 0, -normals, normals)


def _shuffled(name: str, draws: int, seed: int) -> Array:
    """Evenly spread shares in an order of the name's own, so that every scenario meets the same draws."""
    return (np.random.default_rng([seed, zlib.crc32(name.encode())]).permutation(draws) + 0.5) / draws
