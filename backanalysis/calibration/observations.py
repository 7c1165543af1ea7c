"""What was seen of each wall, as a likelihood that carries model error and the surrogate's own error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import huber, log_ndtr, ndtr

from backanalysis.calibration.first_guess import first_guess
from backanalysis.calibration.priors import Candidate, Inputs, general_candidates, srf_candidates
from backanalysis.calibration.problem import MAIN, Problem, Run, Wall
from backanalysis.calibration.process import Readings
from backanalysis.calibration.surrogate import Surrogate
from backanalysis.case.evidence import AXES, Displacement
from backanalysis.errors import InputError
from backanalysis.slope.model import Array
from backanalysis.solver import Outcome

Reading = tuple[float, float]
Guess = Callable[[Array], Array]

# Beyond these, the SRF is of a block that lifts off or is wedged tight, and says little about the trend.
_LEAST_SRF, _GREATEST_SRF = 0.05, 20.0
# A surrogate error of a quarter of the model error widens the intervals by 3%.
_TOLERATED_SHARE = 0.25
_LEAST_TOLERANCE = 0.003
_TOLERATED_MISJUDGED = 0.015
# Past this many standard deviations a fit is refused anyway. There the log-likelihood goes on in a straight
# line, which spares the sampler from chasing a hopeless corner.
_FAR = 4.0
_STEPS = (0.1, 0.05, 0.025)
_LEAST_VALUES_THAT_SHOW_A_STEP = 4


def srf_reading(outcome: Outcome) -> Reading | None:
    """Where a run shows the SRF to lie. A crash or an undecided run shows nothing."""
    if outcome.outcome == "error":
        return None
    low, high = outcome.srf_bracket or (outcome.srf, outcome.srf)
    if low is None and high is None:
        return {"stable": (1.0, np.inf), "collapsed": (-np.inf, 1.0)}.get(outcome.outcome)
    if high is not None and high < _LEAST_SRF:
        return -np.inf, 0.5
    if low is not None and low > _GREATEST_SRF:
        return 2.0, np.inf
    return -np.inf if low is None else low, np.inf if high is None else high


def _step_of(values: Array) -> float:
    """The coarse step that all these SRFs are multiples of, or 0."""
    if len(np.unique(values)) < _LEAST_VALUES_THAT_SHOW_A_STEP:
        return 0.0
    return next((step for step in _STEPS if np.allclose(values / step, np.round(values / step))), 0.0)


class WallObservation:
    """Something seen of one wall. `learn` fits the surrogate that all other methods rely on."""

    kind: str
    degrees_of_freedom = 1
    threshold = 1.0
    step = 0.0
    surrogate: Surrogate

    def __init__(self, name: str, wall: Wall, model_error: float, guess: Guess | None = None):
        self.name, self.wall, self.model_error = name, wall, model_error
        self.inputs = Inputs(wall.parameters, guess)

    def reading(self, outcome: Outcome) -> Reading | None:
        return srf_reading(outcome)

    def candidates(self) -> list[Candidate]:
        return srf_candidates(self.wall.scales, self.inputs.guess is not None, self.wall.case.is_outside)

    def learn(self, runs: Sequence[Run], heeds_steps: bool = True) -> None:
        """A stepped SRF is the last factor that converged. Taken as exact, it overstates the strength."""
        read = [run for run in runs if self.wall.admits(run) and self.reading(run.outcome)]
        rows = self.wall.rows_of(read)
        low, high = self._readings(read, rows).T
        self.step = _step_of(low[low == high]) if heeds_steps else 0.0
        high = high + self.step * (low == high)
        self.surrogate = Surrogate(self.inputs, self.candidates(), rows, Readings(low, high))

    def _readings(self, runs: Sequence[Run], rows: Array) -> Array:
        """A very large SRF is the trend after all if the run's strengths are large enough to explain it,
        as they are under ranges that are far too wide."""
        readings = np.array([self.reading(run.outcome) for run in runs], dtype=float).reshape(-1, 2)
        srfs = np.array([run.outcome.srf or np.nan for run in runs])
        usual = (srfs > _LEAST_SRF) & (srfs <= _GREATEST_SRF)
        if self.kind in ("failure", "standing") and usual.any():
            strengths = self.inputs(rows).strengths + 1e-9
            for index in np.flatnonzero(srfs > _GREATEST_SRF):
                in_proportion = srfs[usual] * (strengths[index] / strengths[usual]).max(axis=1)
                if srfs[index] <= 2 * in_proportion.min():
                    readings[index] = srfs[index]
        return readings

    def predict(self, points: Array) -> tuple[Array, Array]:
        return self.surrogate.predict(self.wall.rows(points))

    def margin(self, mean: Array, sd: Array) -> Array:
        """How many standard deviations the response lies above what was seen."""
        # (F - 1) / sqrt(F) is ln F to second order, and lets the surrogate's error in F be added.
        return (mean - 1) / np.sqrt(self.model_error**2 * np.maximum(mean, _LEAST_SRF) + sd**2)

    def misfit(self, points: Array) -> Array:
        return np.abs(self.margin(*self.predict(points)))

    def log_likelihood(self, points: Array) -> Array:
        mean, sd = self.predict(points)
        return -huber(_FAR, self.margin(mean, sd)) - np.log(self.model_error**2 + sd**2) / 2

    @property
    def tolerance(self) -> float:
        """The surrogate error that is not worth more runs."""
        # Verdicts cost a fraction of an SSR run, and a sharp limit shortens the bracketing that confirms it.
        share = _TOLERATED_SHARE if self._has_mostly_values else _TOLERATED_SHARE / 2
        return max(share * self.model_error, self.surrogate.chosen.noise / 2, _LEAST_TOLERANCE)

    @property
    def _has_mostly_values(self) -> bool:
        sides = self.surrogate.readings.side
        return bool(2 * np.count_nonzero(sides) <= len(sides))

    def doubt(self, mean: Array, error: Array) -> Array:
        """How much a surrogate error matters at each point. It is small enough once the mean is under 1."""
        # Verdicts can place the threshold, but never say how far from it a point lies.
        slack = 0.0 if self._has_mostly_values else 0.3 * (mean - self.threshold)
        return error**2 / (self.tolerance**2 + np.minimum(slack**2, self.model_error**2))


class Failure(WallObservation):
    kind = "failure"


class Standing(WallObservation):
    kind = "standing"

    def misfit(self, points: Array) -> Array:
        return np.maximum(-self.margin(*self.predict(points)), 0)

    def log_likelihood(self, points: Array) -> Array:
        margin = self.margin(*self.predict(points))
        return log_ndtr(np.maximum(margin, -_FAR)) + _FAR * np.minimum(margin + _FAR, 0)

    def doubt(self, mean: Array, error: Array) -> Array:
        misjudged = ndtr(-np.abs(self.margin(mean, error))) * error**2 / (error**2 + self.model_error**2)
        return misjudged / _TOLERATED_MISJUDGED


class ObservedBlock(Standing):
    """The block that was seen to fail moves first. The response is positive where it does."""

    kind = "observed block"
    threshold = 0.0

    def reading(self, outcome: Outcome) -> Reading | None:
        return {True: (0.0, np.inf), False: (-np.inf, 0.0), None: None}[outcome.observed_block_moves]

    def candidates(self) -> list[Candidate]:
        return general_candidates(0.0)

    def margin(self, mean: Array, sd: Array) -> Array:
        return mean / sd


class Movement(WallObservation):
    """A measured displacement. The response is asinh(d / scale): linear within the survey's noise and
    logarithmic beyond it, so that survey error and model error together have one constant size."""

    kind = "displacement"

    def __init__(self, name: str, wall: Wall, measured: Displacement, displacement_m: float):
        super().__init__(name, wall, measured.model_error)
        self.measured = measured
        self.scale_m = measured.error_m / measured.model_error
        self.threshold = float(np.arcsinh(displacement_m / self.scale_m))

    def reading(self, outcome: Outcome) -> Reading | None:
        if outcome.outcome != "stable":
            return None
        if (vector := outcome.point_displacements_m.get(self.measured.point)) is None:
            if outcome.srf is not None or outcome.srf_bracket is not None:
                return None  # An SSR run need not report the state at full strength.
            raise InputError(
                f"{self.wall.case.source}: the {self.wall.case.solver.name} solver gave no displacement "
                f"for the point {self.measured.point!r}, which the evidence needs"
            )
        value = float(np.arcsinh(component(vector, self.measured.component) / self.scale_m))
        return value, value

    def candidates(self) -> list[Candidate]:
        return general_candidates(self.threshold)

    def margin(self, mean: Array, sd: Array) -> Array:
        return (mean - self.threshold) / np.hypot(self.model_error, sd)


def component(vector: Sequence[float] | Array, name: str) -> float:
    return float(np.linalg.norm(vector) if name == "total" else vector[AXES.index(name)])


@dataclass(frozen=True)
class ShearEnvelope:
    """A set's cohesion and tan(friction) as the laboratory found them, with their covariance in the field."""

    name: str
    wall: Wall
    set_name: str
    estimate: Array
    covariance: Array

    kind = "shear tests"
    degrees_of_freedom = 2

    def misfit(self, points: Array) -> Array:
        def column(key: str) -> Array:
            if key in self.wall.columns:
                return points[:, self.wall.columns[key]]
            return np.full(len(points), self.wall.parameters[key].low)

        cohesion, friction = column(f"{self.set_name}.cohesion_kpa"), column(f"{self.set_name}.friction_deg")
        gap = np.column_stack([cohesion, np.tan(np.radians(friction))]) - self.estimate
        return np.sqrt(np.einsum("ij,ij->i", gap @ np.linalg.inv(self.covariance), gap))

    def log_likelihood(self, points: Array) -> Array:
        return -huber(_FAR, self.misfit(points))


Observation = WallObservation | ShearEnvelope


def wall_observations(problem: Problem, guided: bool) -> list[WallObservation]:
    """Whether each wall failed or stood, the case's own failure first."""
    evidence = problem.case.evidence
    guesses = {name: first_guess(wall) for name, wall in problem.walls.items() if guided}
    seen: list[WallObservation] = [
        Failure("this failure", problem.walls[MAIN], evidence.model_error, guesses.get(MAIN))
    ]
    for kind, verb, listed in (
        (Failure, "failed", evidence.failures),
        (Standing, "stood", evidence.standing),
    ):
        for other in listed:
            error = other.model_error or evidence.model_error
            seen.append(
                kind(f"{other.name} {verb}", problem.walls[other.name], error, guesses.get(other.name))
            )
    return seen
