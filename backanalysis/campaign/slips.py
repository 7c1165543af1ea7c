"""SRFs that were probably mistyped. One would bend every surrogate, and cost many more runs by hand."""

from collections.abc import Iterator, Sequence

from backanalysis.calibration.observations import Failure
from backanalysis.calibration.problem import Problem
from backanalysis.campaign.solvers import MANUAL
from backanalysis.campaign.strategy import Run

_LEAST_RUNS = 4
_LEAST_FACTOR = 2
_LEAST_DEVIATIONS = 4


def suspected_slips(problem: Problem, runs: Sequence[Run]) -> Iterator[str]:
    """Each wall's highest and lowest typed SRF, if the other runs predict something quite different."""
    for wall in problem.walls.values():
        srfs = {run.number: run.outcome.srf for run in runs if run.wall == wall.name and run.outcome.srf}
        is_manual = wall.case.solver.name == MANUAL
        typed = [run for run in runs if run.number in srfs and (is_manual or run.stage == "given")]
        if len(srfs) < _LEAST_RUNS or not typed:
            continue
        typed.sort(key=lambda run: srfs[run.number])
        others, found = Failure(wall.name, wall, problem.case.evidence.model_error), []
        for run in (typed[0], typed[-1]):
            others.learn([each for each in runs if each is not run])
            [mean], [sd] = others.surrogate.predict(wall.rows_of([run]))
            srf = srfs[run.number]
            if mean > 0 and max(srf / mean, mean / srf) > _LEAST_FACTOR:
                found.append((abs(srf - mean) / sd, run.number, mean))
        deviations, number, mean = max(found, default=(0, 0, 0))
        if deviations > _LEAST_DEVIATIONS:
            yield (
                f"Run {number} has an SRF of {srfs[number]:g}, where the other runs predict {mean:.2g}. "
                "If it was mistyped, hand in the right value with `backanalysis tell --correct`."
            )
