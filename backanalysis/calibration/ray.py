"""A way through the ranges from weak to strong, along which SRF = 1 is sought."""

import numpy as np

from backanalysis.calibration.design import corners, row_bounds
from backanalysis.calibration.priors import from_resistance, is_strength, resistance
from backanalysis.calibration.surrogate import Surrogate
from backanalysis.slope.model import Array

_SCALES = np.exp(np.linspace(-3, 3, 601))
_TO_CORNER = np.linspace(0, 1, 201)[1:, None]


class Ray:
    """Scales every ranged strength of `anchor` together, each stopping at the end of its range, and then
    heads for the weakest or the strongest corner. A place on it is a fractional index into `rows`."""

    def __init__(self, surrogate: Surrogate, anchor: Array, rng: np.random.Generator):
        self._keys = surrogate.inputs.keys
        self._strengths = [index for index, key in enumerate(self._keys) if is_strength(key)]
        scaled = np.tile(anchor, (len(_SCALES), 1))
        for index in self._strengths:
            key = self._keys[index]
            scaled[:, index] = from_resistance(key, _SCALES * resistance(key, anchor[index]))
        bounds = row_bounds(surrogate)
        scaled = np.clip(scaled, *bounds)
        weak, strong = (corners(surrogate, sign, rng)[0][0] for sign in (-1, 1))
        rows = np.vstack(
            [
                scaled[0] + _TO_CORNER[::-1] * (weak - scaled[0]),
                scaled,
                scaled[-1] + _TO_CORNER * (strong - scaled[-1]),
            ]
        )
        moves = np.r_[True, np.diff(rows, axis=0).any(axis=1)]
        self.rows = np.clip(rows[moves], *bounds)
        self.anchor = int(moves[: len(rows) // 2 + 1].sum()) - 1
        self.end = len(self.rows) - 1

    def row(self, place: float) -> Array:
        return np.array([np.interp(place, np.arange(len(self.rows)), column) for column in self.rows.T])

    def place_of(self, surrogate: Surrogate, srf: float = 1.0) -> float:
        """Where the surrogate predicts `srf`, nearest to the anchor; failing that, where it comes closest."""
        gap = surrogate.predict(self.rows)[0] - srf
        crossings = np.flatnonzero(gap[:-1] * gap[1:] < 0)
        if abs(gap[self.anchor]) < 1e-9:
            return self.anchor
        if not len(crossings):
            return float(np.abs(gap).argmin())
        index = crossings[np.abs(crossings + 0.5 - self.anchor).argmin()]
        return float(index + gap[index] / (gap[index] - gap[index + 1]))

    def srf_between(self, surrogate: Surrogate, first: float, second: float) -> float:
        """How much the SRF can differ between two places. No strength changes it by more than its own share."""
        rows = np.array([self.row(first), self.row(second)])
        pairs = [resistance(self._keys[index], rows[:, index]) for index in self._strengths]
        shares = [np.ptp(pair) / pair.max() for pair in pairs if pair.max() > 0]
        return float(max([np.ptp(surrogate.predict(rows)[0]), *shares]))
