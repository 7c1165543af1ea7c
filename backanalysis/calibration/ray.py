"""The point at SRF = 1 that is reached from an anchor by scaling its strengths together."""

import numpy as np

from backanalysis.calibration.design import corners, row_bounds
from backanalysis.calibration.kinds import from_resistance, is_strength, resistance
from backanalysis.calibration.surrogate import Surrogate
from backanalysis.slope.model import Array

_SCALES = np.exp(np.linspace(-3, 3, 601))
_TO_CORNER = np.linspace(0, 1, 201)[1:, None]


def at_limit(surrogate: Surrogate, anchor: Array, rng: np.random.Generator) -> Array | None:
    """The row nearest `anchor` on its ray at which the predicted SRF is 1; None if it never is."""
    rows = _ray(surrogate, anchor, rng)
    gap = surrogate.mean(rows) - 1
    middle = len(rows) // 2
    if abs(gap[middle]) < 1e-9:
        return anchor
    crossings = np.flatnonzero((gap[:-1] < 0) != (gap[1:] < 0))
    if not len(crossings):
        return None
    index = crossings[np.abs(crossings + 0.5 - middle).argmin()]
    return rows[index] + gap[index] / (gap[index] - gap[index + 1]) * (rows[index + 1] - rows[index])


def _ray(surrogate: Surrogate, anchor: Array, rng: np.random.Generator) -> Array:
    """From weak to strong. Each ranged strength stops at the end of its range, and fixed ones never move.
    Only when all have stopped do the other parameters head for the weakest or the strongest corner."""
    scaled = np.tile(anchor, (len(_SCALES), 1))
    for index, key in enumerate(surrogate.inputs.keys):
        if is_strength(key):
            scaled[:, index] = from_resistance(key, _SCALES * resistance(key, anchor[index]))
    bounds = row_bounds(surrogate)
    scaled = np.clip(scaled, *bounds)
    weak, strong = (corners(surrogate, sign, rng)[0][0] for sign in (-1, 1))
    weaker = scaled[0] + _TO_CORNER[::-1] * (weak - scaled[0])
    stronger = scaled[-1] + _TO_CORNER * (strong - scaled[-1])
    return np.clip(np.vstack([weaker, scaled, stronger]), *bounds)
