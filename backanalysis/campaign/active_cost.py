"""What each strategy will cost on a case's solver, before any campaign is started."""

from dataclasses import dataclass

from backanalysis.calibration.inference import Inference
from backanalysis.calibration.observations import Movement
from backanalysis.calibration.problem import MAIN, Problem
from backanalysis.campaign.active_planner import CHECKS, PLAIN_RESERVE
from backanalysis.case import Case
from backanalysis.solver import Capabilities

# Typical counts, as benchmarks/calibration.py finds them.
_PLAIN_RUNS_PER_SSR = 7
_FOREST_SSR_RUNS = 3
_SSR_RUNS_FOR_ONE = 2
_VERDICTS_PER_INPUT = 6


@dataclass(frozen=True)
class Cost:
    strategy: str
    plain: int
    ssr: int


def costs(case: Case, capabilities: Capabilities) -> list[Cost]:
    """Typical numbers of runs. Reads all the evidence too, so a fault in it is found here."""
    own, *others = Inference(Problem.of(case)).on_walls
    settings = case.campaign

    def learning(inputs: int) -> tuple[int, int]:
        return (0, inputs + 1 + CHECKS) if capabilities.ssr else (_VERDICTS_PER_INPUT * inputs, 0)

    def confirming(runs: int) -> tuple[int, int]:
        return (0, runs) if capabilities.ssr else (PLAIN_RESERVE * runs, 0)

    moved = {each.wall.name: len(each.inputs.keys) for each in others if isinstance(each, Movement)}
    evidence = [(2 * inputs + 2, 0) for inputs in moved.values()]
    walls = {each.wall.name: int((~each.inputs.elastic).sum()) for each in (own, *others)}
    evidence += [learning(inputs) for name, inputs in walls.items() if name != MAIN]
    gradient = min(settings.gradient_runs, walls[MAIN])
    plans = {
        "forest": [(settings.min_runs + 10, 0), confirming(_FOREST_SSR_RUNS + gradient)],
        "active": [learning(walls[MAIN]), confirming(1)],
        'active, goal = "one"': [confirming(_SSR_RUNS_FOR_ONE)],
    }
    return [Cost(name, *map(sum, zip(*parts, *evidence, strict=True))) for name, parts in plans.items()]


def describe_costs(
    case: Case, capabilities: Capabilities, seconds_plain: float | None, seconds_ssr: float | None = None
) -> list[str]:
    if not case.ranged:
        return []
    lines = ["Typical cost of each strategy on this solver, one run at a time:"]
    for cost in costs(case, capabilities):
        counts = ((cost.plain, "plain"), (cost.ssr, "SSR"))
        runs = " and ".join(f"{count} {kind}" for count, kind in counts if count)
        line = f"  {cost.strategy + ':':<22}about {runs} runs"
        if seconds_plain is not None:
            each_ssr = seconds_ssr or _PLAIN_RUNS_PER_SSR * seconds_plain
            line += f", {_duration(cost.plain * seconds_plain + cost.ssr * each_ssr)} in the solver"
        lines.append(line)
    return lines


def _duration(seconds: float) -> str:
    if seconds < 1:
        return "under a second"
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
