"""A stand-in for the solver, chosen among rivals by leave-one-out cross-validation."""

from collections.abc import Sequence

import numpy as np

from backanalysis.calibration.priors import Candidate, Inputs
from backanalysis.calibration.process import Readings, fit_process
from backanalysis.slope.model import Array

MAX_RUNS = 200
_ROWS_AT_ONCE = 1024


class Surrogate:
    """Predicts one response of one wall, with its own error, from rows of that wall's ranged parameters."""

    def __init__(self, inputs: Inputs, candidates: Sequence[Candidate], rows: Array, readings: Readings):
        # Fitting is cubic in the runs. Measured values are worth most, and then the latest bounds.
        kept = np.lexsort((-np.arange(len(rows)), readings.side != 0))[:MAX_RUNS]
        self.inputs = inputs
        self.rows, self.readings = rows[kept], Readings(readings.low[kept], readings.high[kept])
        self.rivals: dict[str, float] = {}
        features, best = inputs(self.rows), -np.inf
        for candidate in candidates:
            known = candidate.prior(features)
            fit = fit_process(known.mean, known.covariance(known), self.readings, candidate.noise)
            name = candidate.prior.name
            self.rivals[name] = max(self.rivals.get(name, -np.inf), fit.held_out_score)
            if (score := fit.held_out_score + candidate.head_start) > best:
                best, self.chosen, self._known, self._fit = score, candidate, known, fit
        self._measured = self.readings.side == 0
        self._misses = self._fit.held_out_mean - self.readings.value
        standardised = (self._misses / self._fit.held_out_sd)[self._measured]
        # Where held-out runs miss by more than the process expects, its error bars are widened to match.
        self._widening = max(1.0, float(np.mean(standardised**2))) if len(standardised) > 2 else 1.0

    @property
    def held_out(self) -> tuple[tuple[float, float], ...]:
        """For each run that gave a value: that value, and what the other runs predict for it."""
        pairs = np.column_stack([self.readings.value, self._fit.held_out_mean])[self._measured]
        return tuple(map(tuple, pairs.tolist()))

    @property
    def held_out_error(self) -> float | None:
        """The root mean square miss on held-out runs that gave a value."""
        return float(np.sqrt(np.mean(self._misses[self._measured] ** 2))) if self._measured.any() else None

    @property
    def misclassified(self) -> float | None:
        """The share of held-out runs that gave only a bound, and were put on its wrong side."""
        wrong = (self._misses * self.readings.side < 0)[~self._measured]
        return float(wrong.mean()) if len(wrong) else None

    def mean(self, rows: Array) -> Array:
        here = self.chosen.prior(self.inputs(rows))
        return here.mean + here.covariance(self._known) @ self._fit.weights

    def predict(self, rows: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation at each row."""
        mean, variance = np.empty(len(rows)), np.empty(len(rows))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            here = self.chosen.prior(self.inputs(rows[part]))
            cross = here.covariance(self._known)
            explained = cross @ self._fit.whitener.T
            mean[part] = here.mean + cross @ self._fit.weights
            variance[part] = here.variance - np.einsum("ij,ij->i", explained, explained)
        return mean, np.sqrt(self._widening * np.maximum(variance, 1e-12))

    def covariance(self, rows: Array, others: Array) -> Array:
        here, there = (self.chosen.prior(self.inputs(each)) for each in (rows, others))
        left, right = (each.covariance(self._known) @ self._fit.whitener.T for each in (here, there))
        return self._widening * (here.covariance(there) - left @ right.T)
