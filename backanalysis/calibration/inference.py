"""From solver runs and evidence to the posterior, or to the reason why there is none."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from scipy.special import chdtri

from backanalysis.calibration.measurements import movements, shear_envelopes
from backanalysis.calibration.observations import (
    Failure,
    Observation,
    ObservedBlock,
    Standing,
    WallObservation,
    wall_observations,
)
from backanalysis.calibration.posterior import LEVELS, Interval, Narrowing, Posterior, SurrogateScore
from backanalysis.calibration.problem import Problem, Run
from backanalysis.calibration.sampling import QUICK, THOROUGH, Cloud, Effort, assimilate
from backanalysis.slope.model import Array

DRAWS = 2000
CONFLICT_LEVEL = 0.01
TENSION_LEVEL = 0.1

# A flat distribution holds a tenth of its weight in the last tenth of its range.
_EDGE_WIDTH, _EDGE_WEIGHT = 0.1, 0.2
_UNCONSTRAINED_WIDTH = 0.8
_PROFILE_POINTS = 15
# A surrogate error of this share of the model error widens the intervals by a fifth.
_ROUGH = 0.66


class Inference:
    """All the evidence of a problem, with surrogates that follow the runs as they come in."""

    def __init__(self, problem: Problem):
        settings = problem.case.campaign
        guided = settings.strategy == "active" and settings.first_guess
        self.problem = problem
        self.on_walls: list[WallObservation] = [*wall_observations(problem, guided), *movements(problem)]
        self._envelopes = shear_envelopes(problem)
        self._blocks: dict[str, ObservedBlock] = {}
        self.runs: list[Run] = []
        for observation in self.on_walls:
            observation.learn([])

    @property
    def observations(self) -> list[Observation]:
        return [*self.on_walls, *self._blocks.values(), *self._envelopes]

    def add(self, runs: Sequence[Run]) -> None:
        self.runs += runs
        failed = {each.wall.name: each for each in self.on_walls if isinstance(each, Failure)}
        for run in runs:
            if run.outcome.observed_block_moves is False and run.wall in failed:
                name = f"the observed block moves first in {failed[run.wall].wall.name or 'this failure'}"
                self._blocks[run.wall] = ObservedBlock(name, self.problem.walls[run.wall], 0.0)
        for observation in (*self.on_walls, *self._blocks.values()):
            if any(run.wall == observation.wall.name for run in runs):
                observation.learn(self.runs)

    def clouds(
        self, effort: Effort, rng: np.random.Generator, observations: Sequence[Observation] | None = None
    ) -> list[Cloud]:
        likelihoods = [each.log_likelihood for each in observations or self.observations]
        return list(assimilate(self.problem.bounds, likelihoods, effort, rng))

    def posterior(self, seed: int) -> Posterior:
        rng, case = np.random.default_rng(seed), self.problem.case
        clouds = self.clouds(THOROUGH, rng)
        draws = clouds[-1].draw(DRAWS, rng)
        misfits = _best_fit(self.observations, draws)
        found = Posterior(
            source=case.source,
            sets=tuple(case.sets),
            ranges={key: (each.low, each.high) for key, each in self.problem.ranged.items()},
            fixed={key: each.low for key, each in case.parameters.items() if not each.is_ranged},
            model_error=case.evidence.model_error,
            narrowing=tuple(
                Narrowing(
                    observation=each.name,
                    kind=each.kind,
                    share_kept=cloud.share_kept,
                    intervals=self._intervals(cloud),
                    misfit=misfit,
                )
                for each, cloud, misfit in zip(self.observations, clouds, misfits, strict=True)
            ),
            surrogates=tuple(_score(each, draws) for each in self.on_walls),
            refusal=self._unseen() or self._conflict(misfits, rng),
        )
        return found if found.refusal else self._described(found, clouds[-1], draws, misfits)

    def _described(self, found: Posterior, cloud: Cloud, draws: Array, misfits: Array) -> Posterior:
        keys, (low, high) = list(self.problem.ranged), self.problem.bounds
        lower, median, upper = cloud.quantiles(LEVELS)
        place = (draws - low) / (high - low)
        ends: dict[Literal["low", "high"], Array] = {"low": place, "high": 1 - place}
        edges = {
            key: end
            for end, distances in ends.items()
            for key, distance in zip(keys, distances.T, strict=True)
            if _presses(distance)
        }
        wide = upper - lower > _UNCONSTRAINED_WIDTH * (high - low)
        return found.model_copy(
            update={
                "draws": dict(zip(keys, draws.T, strict=True)),
                "effective_draws": int(min(DRAWS, cloud.effective_size)),
                "intervals": self._intervals(cloud),
                "medians": dict(zip(keys, median.tolist(), strict=True)),
                "profiles": dict(self._profiles(median)),
                "unconstrained": tuple(
                    k for k, is_wide in zip(keys, wide, strict=True) if is_wide and k not in edges
                ),
                "edges": edges,
                "warnings": tuple(self._warnings(edges, cloud, draws, misfits)),
            }
        )

    def _profiles(self, median: Array) -> Iterator[tuple[str, tuple[tuple[float, ...], ...]]]:
        failure, (low, high) = self.on_walls[0], self.problem.bounds
        for key, column in failure.wall.columns.items():
            points = np.tile(median, (_PROFILE_POINTS, 1))
            points[:, column] = np.linspace(low[column], high[column], _PROFILE_POINTS)
            srf, sd = failure.predict(points)
            srf = np.maximum(srf, 0.01)
            yield key, tuple(map(tuple, np.column_stack([points[:, column], srf, sd / srf]).tolist()))

    def _intervals(self, cloud: Cloud) -> dict[str, Interval]:
        lower, _, upper = cloud.quantiles(LEVELS).tolist()
        return dict(zip(self.problem.ranged, zip(lower, upper, strict=True), strict=True))

    def _warnings(
        self, edges: Mapping[str, str], cloud: Cloud, draws: Array, misfits: Array
    ) -> Iterator[str]:
        if cloud.effective_size < THOROUGH.effective / 4:
            yield "The set is too thin a part of the ranges to be sampled well; narrow them and run again."
        for key, end in edges.items():
            parameter = self.problem.ranged[key]
            limit = parameter.low if end == "low" else parameter.high
            if limit not in parameter.bounds:
                yield (
                    f"{key} presses on the {end} end of its range ({limit:g}), so the range and not the "
                    "evidence sets that end of its interval. Widen it unless you know that limit."
                )
        if len(misfits) > 1 and _disagree(self.observations, misfits, TENSION_LEVEL):
            worst = self.observations[misfits.argmax()].name
            yield (
                f'The observations agree poorly: the best fit misses "{worst}" '
                f"by {misfits.max():.1f} standard deviations. Check its geometry, water and joint sets."
            )
        for each in self.on_walls:
            mean, sd = each.predict(draws)
            if each.doubt(mean, sd).mean() > 4 and np.mean(sd**2) > (_ROUGH * each.model_error) ** 2:
                yield (
                    f'The runs leave the surrogate for "{each.name}" too rough to ignore. Its error is '
                    'carried into the intervals; more runs (strategy = "active", goal = "range") narrow them.'
                )

    def _unseen(self) -> str | None:
        """A likelihood means nothing while no run has shown the thing that was observed."""
        for each in (*self.on_walls, *self._blocks.values()):
            sides = set(each.surrogate.readings.side)
            if not sides:
                return f'No run gave a result that bears on "{each.name}"; see runs.csv for why.'
            if isinstance(each, ObservedBlock) and sides == {-1}:
                return (
                    f"In every run of {each.wall.case.source}, another block fails before the observed one. "
                    "Check the joints' positions and the block named under [failure]."
                )
            if sides == {-1} or (sides == {1} and isinstance(each, Failure)):
                verdict, way = ("collapsed", "higher") if sides == {-1} else ("stood", "lower")
                return (
                    f'Nothing explains "{each.name}": {each.wall.case.source} {verdict} in every run. '
                    f"Widen the ranges towards {way} strength, or check its water and geometry."
                )
        return None

    def _conflict(self, misfits: Array, rng: np.random.Generator) -> str | None:
        observations = self.observations
        if not _disagree(observations, misfits, CONFLICT_LEVEL):
            return None
        suspects = [observations[index] for index in np.argsort(-misfits)[:4] if misfits[index] > 0.5]
        alone = {each.name: self.clouds(QUICK, rng, [each])[0] for each in suspects}
        for each in suspects:
            if _disagree([each], _best_fit([each], alone[each.name].points), CONFLICT_LEVEL):
                return (
                    f'No values within the ranges explain "{each.name}", even on its own. '
                    "Widen the ranges, or check that observation."
                )
        medians = np.array([cloud.quantiles([0.5])[0] for cloud in alone.values()])
        key = list(self.problem.ranged)[
            (np.ptp(medians, axis=0) / np.ptp(self.problem.bounds, axis=0)).argmax()
        ]
        wants = ['"{}" {:.3g} to {:.3g}'.format(name, *self._intervals(alone[name])[key]) for name in alone]
        return (
            f"The observations conflict: the best compromise misses one by {misfits.max():.1f} standard "
            f"deviations, so they are not averaged. Taken alone, each needs {key} of: {'; '.join(wants)}. "
            "Check their water, geometry and model error, and whether the joints are truly of one set."
        )


def calibrate(problem: Problem, runs: Sequence[Run], seed: int) -> Posterior:
    """The posterior from runs of any kind, however they were chosen."""
    inference = Inference(problem)
    inference.add(runs)
    return inference.posterior(seed)


def is_rough(posterior: Posterior) -> bool:
    """Whether the surrogate for the case's own failure errs by more than the model itself."""
    return posterior.surrogates[0].error_in_set > posterior.model_error


def _presses(distance: Array) -> bool:
    """Whether draws crowd towards an end of their range and are cut off by it, not merely near it."""
    near, _, far = np.quantile(distance, LEVELS)
    return bool((distance < _EDGE_WIDTH).mean() > _EDGE_WEIGHT and near < _EDGE_WIDTH * (far - near))


def _best_fit(observations: Sequence[Observation], points: Array) -> Array:
    misfits = np.array([each.misfit(points) for each in observations])
    return misfits[:, (misfits**2).sum(axis=0).argmin()]


def _disagree(observations: Sequence[Observation], misfits: Array, level: float) -> bool:
    """A chi-square test of the best fit as a whole, and of each observation, so that many cannot hide one."""
    # A wall that stands with room to spare tests nothing, and must not make the test more forgiving.
    counts = (misfits > 0) | np.array([not isinstance(each, Standing) for each in observations])
    freedom, misfits = np.array([each.degrees_of_freedom for each in observations])[counts], misfits[counts]
    # Fitting uses up at least one degree of freedom.
    whole = misfits @ misfits > chdtri(max(freedom.sum() - 1, 1), level)
    return bool(whole or (misfits**2 > chdtri(freedom, level / max(len(freedom), 1))).any())


def _score(observation: WallObservation, draws: Array) -> SurrogateScore:
    surrogate = observation.surrogate
    return SurrogateScore(
        observation=observation.name,
        name=surrogate.chosen.prior.name,
        runs=len(surrogate.rows),
        error=surrogate.held_out_error,
        misclassified=surrogate.misclassified,
        error_in_set=float(np.sqrt(np.mean(observation.predict(draws)[1] ** 2))),
        rivals=surrogate.rivals,
        held_out=surrogate.held_out,
    )
