"""The calibrated set carried to another wall: the distribution of its SRF, and its probability of failure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from backanalysis.calibration.kinds import is_elastic, is_strength
from backanalysis.calibration.observations import Failure
from backanalysis.calibration.posterior import LEVELS, Interval, Posterior
from backanalysis.calibration.problem import MAIN, Run, Wall, bounds_of, shared_keys
from backanalysis.calibration.sampling import spread_over
from backanalysis.case import Case, Parameter
from backanalysis.case.geometry_tables import SurveyedSlope
from backanalysis.slope.kinematics import planar_sliding
from backanalysis.slope.model import Array

VERSION = 1
LEAST_RUNS = 8
# Runs fail more often near collapse, so a forecast from the survivors of many would be too hopeful.
_MOST_LOST = 0.1
_DECISIVE_BOUND = 1.3
_LEAST_SHOWN = 0.001
# A surrogate that errs by this share of the model error changes no forecast noticeably.
_NEGLIGIBLE_SHARE = 0.1


@dataclass(frozen=True)
class Forecast:
    """`srf` is the 5th, 50th and 95th percentile with model error, and `computed_srf` the same without.

    `probability_interval` (90%) is the error of sampling and of the surrogate. `calibrated` names the
    parameters that came from the back-analysis; all others are the forecast case's own.
    """

    runs: int
    model_error: float
    calibrated: tuple[str, ...]
    water: str
    refusal: str | None = None
    srf: tuple[float, ...] | None = None
    computed_srf: tuple[float, ...] | None = None
    probability_of_failure: float | None = None
    probability_interval: Interval | None = None
    surrogate_error: float | None = None
    warnings: tuple[str, ...] = ()
    draws: dict[str, Array] = field(default_factory=dict, repr=False)

    def as_json(self) -> dict[str, Any]:
        return {"version": VERSION} | {key: value for key, value in vars(self).items() if key != "draws"}

    def summary(self) -> list[str]:
        if not (self.srf and self.computed_srf and self.probability_interval):
            return [f"Not established: {self.refusal}"]
        spread = "{1:.2f} (90% interval {0:.2f} to {2:.2f})".format
        low, high = self.probability_interval
        probability = self.probability_of_failure or 0.0
        shown = f"{probability:.1%}" if probability >= _LEAST_SHOWN else f"under {_LEAST_SHOWN:.1%}"
        error = self.surrogate_error
        filled = f", and a surrogate good to {error:.1g} for the other draws" if error else ""
        return [
            f"Probability of failure: {shown} (with sampling and surrogate error: {low:.1%} to {high:.1%})",
            f"SRF: {spread(*self.srf)}, with a model error of {self.model_error:.1%}",
            f"SRF as computed, without model error: {spread(*self.computed_srf)}",
            f"From the back-analysis: {', '.join(self.calibrated)}",
            f"From the forecast case: all else, and its water: {self.water}",
            f"Solver runs: {self.runs}{filled}.",
            *(f"Warning: {warning}" for warning in self.warnings),
        ]


class Transfer:
    """A posterior's draws on another wall. Its own ranges, water among them, are drawn afresh."""

    def __init__(self, posterior: Posterior, case: Case):
        calibrated = {key: Parameter(*ends) for key, ends in posterior.ranges.items()}
        calibrated |= {key: Parameter(value, value) for key, value in posterior.fixed.items()}
        # Keys with two dots are other walls' own ranges, even if such a wall has a set's name.
        self._shared = shared_keys([key for key in calibrated if key.count(".") == 1], posterior.sets, case)
        parameters = case.parameters | {key: calibrated[key] for key in self._shared}
        ranged = {key: each for key, each in parameters.items() if each.is_ranged}
        own = {key: each for key, each in ranged.items() if key not in self._shared}
        count = max(map(len, posterior.draws.values()))

        self.case, self.count, self._posterior = case, count, posterior
        is_stated = "model_error" in case.evidence.model_fields_set
        self._model_error = case.evidence.model_error if is_stated else posterior.model_error
        self._rng = np.random.default_rng(case.campaign.seed)
        fresh = dict(zip(own, spread_over(bounds_of(own), count, self._rng).T, strict=True))
        self._draws = {key: (fresh if key in own else posterior.draws)[key] for key in ranged}
        self._rows = np.array([*self._draws.values()]).T.reshape(count, len(ranged))
        self._wall = Wall(MAIN, case, parameters, {key: index for index, key in enumerate(ranged)})

    def trials(self, count: int) -> list[dict[str, float]]:
        return [self._wall.values(row) for row in self._rows[:count]]

    def extremes(self, runs: Sequence[Run]) -> list[dict[str, float]]:
        """The draws where a change of mechanism would show first: the one that `runs` predict to be
        weakest, and those with the least and the most of each strength and load."""
        wall = self._learnt(runs)
        bearing = self._rows[:, ~wall.inputs.elastic]
        chosen = [wall.surrogate.mean(self._rows).argmin(), *bearing.argmin(axis=0), *bearing.argmax(axis=0)]
        return [self._wall.values(self._rows[index]) for index in dict.fromkeys(chosen)]

    def is_borne_out(self, runs: Sequence[Run], checks: Sequence[Run]) -> bool:
        """Whether the surrogate of `runs` predicts each of them when it is held out, and all the `checks`."""
        if any(run.outcome.srf is None for run in (*runs, *checks)):
            return False
        surrogate = self._learnt(runs).surrogate
        checked = zip(map(_srf, checks), surrogate.mean(self._wall.rows_of(checks)), strict=True)
        allowed = _NEGLIGIBLE_SHARE * self._model_error
        return all(abs(srf - mean) <= allowed * max(srf, 1) for srf, mean in (*surrogate.held_out, *checked))

    def _learnt(self, runs: Sequence[Run]) -> Failure:
        wall = Failure("forecast", self._wall, self._model_error)
        wall.learn(runs, heeds_steps=False)  # Here the low end of a step is the safe one.
        return wall

    def forecast(
        self, runs: Sequence[Run], checks: Sequence[Run] = (), warnings: Sequence[str] = ()
    ) -> Forecast:
        """`runs` answer `trials`, in order. They stand for their own draws, and a surrogate for the rest.

        `checks` only teach the surrogate, as they are no fair sample. `warnings` are those of the model.
        """
        solved = len({tuple(run.parameters.values()) for run in (*runs, *checks)})
        blank = Forecast(solved, self._model_error, tuple(self._shared), _water(self.case))
        lost = [run.outcome for run in runs if np.isnan(_srf(run))]
        if len(lost) > _MOST_LOST * len(runs):
            why = lost[0].message or lost[0].outcome
            return replace(blank, refusal=f"{len(lost)} of {len(runs)} runs gave no SRF. The first: {why}")

        srf, sd = np.full(self.count, np.nan), np.zeros(self.count)
        srf[: len(runs)] = [_srf(run) for run in runs]
        bounded = sum(run.outcome.srf is None for run in runs) - len(lost)
        # A surrogate of mere bounds would invent the rest of the distribution. It takes extreme SRFs as such.
        if (unknown := np.isnan(srf)).any() and bounded <= _MOST_LOST * len(runs):
            surrogate = self._learnt([*runs, *checks]).surrogate
            if surrogate.held_out:
                mean, sd[unknown] = surrogate.predict(self._rows[unknown])
                srf[unknown] = np.maximum(mean, 0)
        warnings = (*warnings, *self._warnings(srf, len(lost), bounded))
        return self._described(replace(blank, warnings=warnings), srf, sd)

    def _described(self, blank: Forecast, srf: Array, sd: Array) -> Forecast:
        kept = ~np.isnan(srf)
        srf, sd = srf[kept], sd[kept]
        computed = np.maximum(srf + sd * self._rng.standard_normal(len(srf)), 0)
        true = computed * np.exp(self._model_error * self._rng.standard_normal(len(srf)))
        probability, interval = self._probability(srf, sd)
        return replace(
            blank,
            srf=tuple(np.quantile(true, LEVELS).tolist()),
            computed_srf=tuple(np.quantile(computed, LEVELS).tolist()),
            probability_of_failure=probability,
            probability_interval=interval,
            surrogate_error=float(np.sqrt(np.mean(sd**2))) if sd.any() else None,
            draws={key: each[kept] for key, each in self._draws.items()}
            | {"computed_srf": computed, "srf": true},
        )

    def _probability(self, srf: Array, sd: Array) -> tuple[float, Interval]:
        wall = Failure("forecast", self._wall, self._model_error)
        probability = float(ndtr(-wall.margin(srf, sd)).mean())
        count = min(len(srf), self._posterior.effective_draws)
        ends = []
        for level in (LEVELS[0], LEVELS[-1]):
            # A surrogate errs the same way on neighbouring draws, so its error is not averaged away.
            shifted = ndtr(-wall.margin(srf - ndtri(level) * sd, 0 * sd)).mean()
            ends.append(float(betaincinv(count * shifted + 0.5, count * (1 - shifted) + 0.5, level)))
        return probability, (min(ends[0], probability), max(ends[1], probability))

    def _warnings(self, srf: Array, lost: int, bounded: int) -> Iterator[str]:
        case, kept = self.case, ~np.isnan(srf)
        if case.water is None and not case.is_outside:
            yield f"{case.source} has no [water], so this forecast is for a dry wall."
        yield from self._slabs()
        if others := [name for name in case.sets if name not in self._posterior.sets]:
            yield f"Not calibrated, so taken from the forecast case: the sets {', '.join(others)}."
        of_sets = [key for key in case.parameters if key.partition(".")[0] in self._posterior.sets]
        strengths = [key for key in of_sets if is_strength(key) and case.parameters[key].high]
        if added := [key for key in strengths if key not in self._shared]:
            yield f"Not in the back-analysis, and added to the calibrated strength: {', '.join(added)}."
        if assumed := [key for key in self._shared if self._posterior.fixed.get(key) and not is_elastic(key)]:
            yield f"Held fixed in the back-analysis, so their doubt is left out: {', '.join(assumed)}."
        for key in self._posterior.unconstrained:
            is_carried = key in self._shared and not is_elastic(key) and np.ptp(srf[kept]) > 0
            if is_carried and np.corrcoef(self._draws[key][kept], srf[kept])[0, 1] ** 2 > 0.25:
                yield f"This forecast leans on {key}, which only its range constrains."
        yield from (f"In the back-analysis: {warning}" for warning in self._posterior.warnings)
        if lost:
            yield f"{lost} runs gave no SRF."
        if bounded:
            yield f"{bounded} runs gave only a bound on the SRF, and count as if they lay on it."

    def _slabs(self) -> Iterator[str]:
        """The model holds the blocks that its joints cut, but a joint that daylights can also shed slabs."""
        geometry, weakest = self.case.geometry, self._wall.values(self._rows.min(axis=0))
        if geometry is None or isinstance(geometry.slope, SurveyedSlope) or len(geometry.joints) < 2:
            return
        for joint in geometry.joints:
            friction = weakest.get(f"{joint.set}.friction_deg", 0)
            if joint.orientation and planar_sliding(*geometry.slope.face, *joint.orientation, friction):
                yield (
                    f"{joint.name} dips out of this face more steeply than its friction angle, so a slab "
                    "could slide on it alone. This forecast covers only the modelled blocks; check that too."
                )


def _water(case: Case) -> str:
    stated = [
        f"{key} {each.low:g}" + (f" to {each.high:g}" if each.is_ranged else "")
        for key, each in case.parameters.items()
        if key.startswith("water.") and key != "water.unit_weight_kn_m3"
    ]
    if case.water is None:
        return "as in the solver's own model" if case.is_outside else "dry"
    return ", ".join(stated) or case.water.model


def _srf(run: Run) -> float:
    """A run's SRF, or else a bound on it that is far enough from 1 to settle the matter, or else NaN."""
    if run.outcome.srf is not None:
        return run.outcome.srf
    low, high = run.outcome.srf_bracket or (None, None)
    if low is not None and low > _DECISIVE_BOUND:
        return low
    return high if high is not None and high < 1 / _DECISIVE_BOUND else np.nan
