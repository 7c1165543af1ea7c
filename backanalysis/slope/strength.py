"""Shear strength of closed joints. Parameters are numbers, or arrays that broadcast against the stress."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from backanalysis.slope.model import Array, Strength

Value = float | Array

# Barton's angle grows without bound as the stress falls; 70 degrees is the customary limit.
MAX_BARTON_ANGLE_DEG = 70.0


@dataclass(frozen=True)
class MohrCoulomb:
    cohesion_kpa: Value
    tan_friction: Value

    @classmethod
    def from_degrees(cls, cohesion_kpa: Value, friction_deg: Value) -> MohrCoulomb:
        return cls(cohesion_kpa, np.tan(np.radians(friction_deg)))

    def shear_strength(self, normal_stress_kpa: Array) -> tuple[Array, Array]:
        strength = self.cohesion_kpa + normal_stress_kpa * self.tan_friction
        return strength, np.broadcast_to(self.tan_friction, np.shape(strength))


NO_STRENGTH = MohrCoulomb(0.0, 0.0)


@dataclass(frozen=True)
class BartonBandis:
    """tau = sigma tan(phi_r + JRC log10(JCS / sigma)), with the angle held between phi_r and 70 degrees."""

    jrc: Value
    jcs_kpa: Value
    residual_friction_deg: Value

    def shear_strength(self, normal_stress_kpa: Array) -> tuple[Array, Array]:
        decades = np.log10(self.jcs_kpa / np.maximum(normal_stress_kpa, 1e-30))
        angle_deg = self.residual_friction_deg + self.jrc * np.maximum(decades, 0.0)
        tangent = np.tan(np.radians(np.minimum(angle_deg, MAX_BARTON_ANGLE_DEG)))
        is_curved = (decades > 0) & (angle_deg < MAX_BARTON_ANGLE_DEG)
        flattening = is_curved * (1 + tangent**2) * np.radians(self.jrc) / np.log(10)
        return normal_stress_kpa * tangent, tangent - flattening


@dataclass(frozen=True)
class Blend:
    """A joint of which the share `fraction` has the strength `other`, both parts at the same stress."""

    main: Strength
    other: Strength
    fraction: Value

    def shear_strength(self, normal_stress_kpa: Array) -> tuple[Array, Array]:
        main, main_slope = self.main.shear_strength(normal_stress_kpa)
        other, other_slope = self.other.shear_strength(normal_stress_kpa)
        return main + self.fraction * (other - main), main_slope + self.fraction * (other_slope - main_slope)


def blend(main: Strength, other: Strength, fraction: Value) -> Strength:
    """The area-weighted strength behind both Jennings' rock bridges and Skempton's residual factor."""
    if isinstance(main, MohrCoulomb) and isinstance(other, MohrCoulomb):
        return MohrCoulomb(
            main.cohesion_kpa + fraction * (other.cohesion_kpa - main.cohesion_kpa),
            main.tan_friction + fraction * (other.tan_friction - main.tan_friction),
        )
    return Blend(main, other, fraction)


@dataclass(frozen=True)
class PerFace:
    """Several laws at once: each face takes the one that `index` names."""

    strengths: Sequence[Strength]
    index: Array

    def shear_strength(self, normal_stress_kpa: Array) -> tuple[Array, Array]:
        strength = slope = np.zeros(())
        for number, law in enumerate(self.strengths):
            own_strength, own_slope = law.shear_strength(normal_stress_kpa)
            strength = np.where(self.index == number, own_strength, strength)
            slope = np.where(self.index == number, own_slope, slope)
        return strength, slope
