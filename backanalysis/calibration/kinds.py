"""Strengths and elastic constants, told apart by their keys."""

import numpy as np

from backanalysis.slope.model import Array

# These set how far a wall moves, and hardly whether it fails.
_ELASTIC = ("stiffness_mpa_m", "stiffness_ratio", "young_modulus_gpa", "poisson_ratio")


def is_strength(key: str) -> bool:
    return key.endswith(("friction_deg", "cohesion_kpa"))


def is_elastic(key: str) -> bool:
    return key.endswith(_ELASTIC)


def resistance(key: str, value: Array | float) -> Array:
    """A strength as the SRF sees it: cohesion, or the tangent of friction."""
    return np.tan(np.radians(value)) if key.endswith("friction_deg") else np.asarray(value, dtype=float)


def from_resistance(key: str, value: Array) -> Array:
    return np.degrees(np.arctan(value)) if key.endswith("friction_deg") else value
