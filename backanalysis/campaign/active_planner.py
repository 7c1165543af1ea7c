"""The active strategy's decisions. Each depends only on the seed and the runs so far, and is plain JSON."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from backanalysis.calibration.design import corners, most_instructive, row_bounds
from backanalysis.calibration.inference import Inference
from backanalysis.calibration.observations import Failure, Movement, WallObservation
from backanalysis.calibration.problem import MAIN
from backanalysis.calibration.ray import at_limit
from backanalysis.calibration.sampling import QUICK, spread_over
from backanalysis.campaign.bracketing import BRACKETED_BY
from backanalysis.campaign.straddle import decided_runs, side
from backanalysis.campaign.strategy import Context
from backanalysis.slope.model import Array

CHECKS = 2
# Kept back from the budget for the confirmation. Without SSR, it is bracketed by plain runs.
SSR_RESERVE, PLAIN_RESERVE = 2, 10

_DRAWS = 512
# A loss of log-likelihood: a fit that is worse by about a third of a standard deviation.
_NOTICEABLE = 0.05
_TRIES_PER_ANCHOR = 4
_VERDICTS_BEFORE_GIVING_UP = 15


class Planner:
    """With `heeds_all`, SRF = 1 is sought in the middle of the calibrated set, and not of the ranges."""

    def __init__(self, context: Context, with_own_failure: bool = True, heeds_all: bool = True):
        self._heeds_all = heeds_all
        self._context = context
        self._with_own_failure = with_own_failure

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self._context.problem)

    def _caught_up(self) -> tuple[list[WallObservation], np.random.Generator]:
        """Every wall's observations, the case's own failure first, and the random numbers for this step."""
        runs = self._context.runs
        self._inference.add(runs[len(self._inference.runs) :])
        return self._inference.on_walls, np.random.default_rng([self._context.settings.seed, len(runs)])

    def _draws(self, rng: np.random.Generator) -> Array:
        return self._inference.clouds(QUICK, rng)[-1].draw(_DRAWS, rng)

    def made(self, wall: str, ssr: bool) -> int:
        return sum(run.wall == wall and run.ssr == ssr for run in self._context.runs)

    def is_one_sided(self) -> bool:
        """Whether the case's own wall has given results, and all on one side of SRF = 1."""
        return len({side(run.outcome) for run in decided_runs(self._context)}) == 1

    def step(self, surprised: Collection[str]) -> dict[str, Any]:
        """The next runs: chosen ones while any observation is in doubt, and then fresh checks."""
        observations, rng = self._caught_up()
        draws = self._draws(rng)
        wanted = [each for each in observations[0 if self._with_own_failure else 1 :] if not _is_lost(each)]
        predictions = {each: each.predict(draws) for each in wanted}
        doubts = {each: float(each.doubt(*predictions[each]).mean()) for each in wanted}
        errors = {each.name: float(np.sqrt(np.mean(sd**2))) for each, (_, sd) in predictions.items()}
        unsteady = [each for each in wanted if doubts[each] > 1 or each.wall.name in surprised]
        unsteady += [each for each in wanted if not len(each.surrogate.rows) and each not in unsteady]
        # One observation a wall is enough: its runs serve the others too.
        neediest = {
            each.wall.name: each for each in sorted(unsteady, key=doubts.__getitem__) if self._room(each)
        }
        step = {
            "runs": len(self._context.runs),
            "steady": not unsteady,
            "one_sided": self._with_own_failure and self._misses_the_limit(observations[0], rng),
            "doubt": {each.name: doubt for each, doubt in doubts.items()},
            "error": errors,
        }
        if not unsteady:
            return step | self._checks(wanted, draws)
        worst = max(unsteady, key=doubts.__getitem__)
        why = (
            f'The surrogate for "{worst.name}" may still err by {errors[worst.name]:.2g}, '
            f"and the aim is about {worst.tolerance:.2g}."
        )
        if not len(worst.surrogate.rows):
            why = f'Nothing is known yet of "{worst.name}".'
        elif doubts[worst] <= 1:
            why = "A fresh run did not bear the surrogate out, so learning goes on."
        return step | {
            "why": why,
            "requests": [request for each in neediest.values() for request in self._chosen(each, draws, rng)],
        }

    def _asks_srf(self, observation: WallObservation) -> bool:
        """Not of a solver that turned out to have no SSR: bracketing costs many verdicts, chosen blindly."""
        wall = observation.wall.name
        has_none = any(run.wall == wall and BRACKETED_BY in run.outcome.message for run in self._context.runs)
        return self._context.capabilities(wall).ssr and not has_none and not isinstance(observation, Movement)

    def _room(self, observation: WallObservation) -> int:
        """How many more runs the budget allows on this observation's wall."""
        settings, wall, ssr = self._context.settings, observation.wall.name, self._asks_srf(observation)
        budget, reserve = (settings.max_ssr_runs, SSR_RESERVE) if ssr else (settings.max_runs, PLAIN_RESERVE)
        is_confirmed_later = self._with_own_failure and wall == MAIN
        return max(0, budget - reserve * is_confirmed_later - self.made(wall, ssr))

    def _request(self, observation: WallObservation, row: Array, stage: str) -> dict[str, Any]:
        wall = observation.wall
        return {
            "parameters": wall.values(row),
            "ssr": self._asks_srf(observation),
            "wall": wall.name,
            "stage": stage,
        }

    def _chosen(
        self, observation: WallObservation, draws: Array, rng: np.random.Generator
    ) -> list[dict[str, Any]]:
        wall, is_movement = observation.wall, isinstance(observation, Movement)
        batch = self._context.settings.batch or self._context.capabilities(wall.name).seats or 1
        runs = [run for run in self._context.runs if run.wall == wall.name]
        stability = next(each for each in self._inference.on_walls if each.wall is wall)
        rows = most_instructive(
            observation,
            draws,
            min(batch, self._room(observation)),
            rng,
            gives_value=is_movement or self._asks_srf(observation),
            spent=wall.rows_of([run for run in runs if observation.reading(run.outcome) is None]),
            stability=stability.surrogate if is_movement else None,
        )
        return [self._request(observation, row, "chosen") for row in rows]

    def _checks(self, observations: list[WallObservation], draws: Array) -> dict[str, Any]:
        """Runs at plain draws of the answer, each with the SRFs that would bear the surrogate out."""
        requests, expected = [], []
        for each in filter(self._asks_srf, observations):
            rows = np.unique(each.wall.rows(draws[: min(CHECKS, self._room(each))]), axis=0)
            mean, sd = each.surrogate.predict(rows)
            allowed = np.maximum(3 * np.hypot(sd, each.surrogate.chosen.noise), each.tolerance)
            requests += [self._request(each, row, "check") for row in rows]
            expected += np.column_stack([mean - allowed - each.step, mean + allowed]).tolist()
        why = "The answer is steady; fresh runs are checking it."
        return {"why": why, "requests": requests, "expected": expected}

    def _misses_the_limit(self, failure: WallObservation, rng: np.random.Generator) -> bool:
        if not self.is_one_sided():
            return False
        sign = -side(decided_runs(self._context)[0].outcome)
        return len(failure.surrogate.rows) >= 6 or bool(corners(failure.surrogate, sign, rng)[1][0] < -1)

    def candidate(self, tries: int) -> dict[str, float] | None:
        """Parameters at which SRF = 1 is predicted, or None if it is predicted nowhere."""
        (failure, *_), rng = self._caught_up()
        # The SRF can jump across 1 where a joint opens, so a ray that keeps missing is left for another.
        if rounds := tries // _TRIES_PER_ANCHOR:
            anchor = failure.wall.rows(
                self._draws(np.random.default_rng([self._context.settings.seed, rounds]))
            )[0]
        elif not self._heeds_all:
            anchor = row_bounds(failure.surrogate).mean(axis=0)
        else:
            anchor = failure.wall.rows(self._inference.clouds(QUICK, rng)[-1].mean[None])[0]
        row = at_limit(failure.surrogate, anchor, rng)
        return None if row is None else failure.wall.values(row)

    def is_off_centre(self, parameters: Mapping[str, float]) -> bool:
        """Whether the other observations fit a typical calibrated draw better than these values."""
        (failure, *_), rng = self._caught_up()
        draws = self._draws(rng)
        placed = draws.copy()
        placed[:, list(failure.wall.columns.values())] = [parameters[key] for key in failure.wall.columns]
        others = self._inference.observations[1:]
        theirs, its = (sum(each.log_likelihood(points) for each in others) for points in (draws, placed))
        return bool(np.median(its) < np.median(theirs) - _NOTICEABLE)

    def fallback(self) -> dict[str, float]:
        """Where to learn most, when the surrogate predicts SRF = 1 nowhere."""
        (failure, *_), rng = self._caught_up()
        spent = failure.surrogate.rows[:0]
        (row,) = most_instructive(failure, self._draws(rng), 1, rng, gives_value=True, spent=spent)
        return failure.wall.values(row)

    def importance(self) -> dict[str, float]:
        """Each parameter's share of the variation in SRF over the ranges, as Jansen's total effect."""
        (failure, *_), rng = self._caught_up()
        surrogate = failure.surrogate
        rows = spread_over(row_bounds(surrogate), 1024, rng)
        others, srf = rng.permutation(rows), surrogate.mean(rows)
        effects = np.array(
            [
                np.mean((surrogate.mean(np.where(swapped, others, rows)) - srf) ** 2)
                for swapped in np.eye(rows.shape[1], dtype=bool)
            ]
        )
        shares = effects / (effects.sum() or 1)
        return {surrogate.inputs.keys[index]: float(shares[index]) for index in np.argsort(-shares)}


def _is_lost(observation: WallObservation) -> bool:
    """Whether another wall keeps giving the verdict that it was not seen to have. The posterior says so."""
    sides = observation.surrogate.readings.side
    if observation.wall.name == MAIN or len(sides) < _VERDICTS_BEFORE_GIVING_UP:
        return False
    return bool((sides < 0).all() or (isinstance(observation, Failure) and (sides > 0).all()))
