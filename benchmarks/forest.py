"""The forest strategy over many seeds: the runs that it takes, and how true its friction interval is.

python -m benchmarks.forest [--seeds N]. Limit equilibrium is the solver, so the exact interval is known.
"""

import argparse
from functools import partial

import numpy as np

from backanalysis.campaign.conduct import conduct
from backanalysis.campaign.strategy import rehearse
from backanalysis.case import load_case, parse_case
from backanalysis.solver import Trial, adapter_for
from tests.campaign.support import CASES, COHESION, FRICTION


def exact_interval(case, solve):
    """By direct integration. The wedge's other ranges are stiffnesses, which a rigid block ignores."""
    frictions, cohesions = (
        np.linspace(case.ranged[key].low, case.ranged[key].high, count)
        for key, count in ((FRICTION, 161), (COHESION, 21))
    )
    factors = [
        [solve(Trial(case.midpoint() | {FRICTION: f, COHESION: c}, True)).srf for c in cohesions]
        for f in frictions
    ]
    weights = np.trapezoid(np.exp(-0.5 * (np.log(factors) / case.evidence.model_error) ** 2))
    return np.interp([0.05, 0.95], (weights.cumsum() - weights / 2) / weights.sum(), frictions)


def main(seeds):
    case = load_case(CASES / "wedge" / "case.toml", "limit-equilibrium")
    adapter = adapter_for(case)
    solve = partial(adapter.solve, adapter.prepare(case))
    exact = exact_interval(case, solve)
    print(f"The exact 90% interval of friction is {exact[0]:.2f} to {exact[1]:.2f} degrees.\n")
    print("| Settings | Calibrated | Plain runs | SSR runs | Error of the interval's worse end, degrees |")
    print("| --- " * 5 + "|")
    for setting in ("", "gradient_runs = 0", 'sampling = "random"'):
        figures = []
        for seed in range(1, seeds + 1):
            text = f"{case.text.partition('[campaign]')[0]}[campaign]\nseed = {seed}\n{setting}"
            seeded = parse_case(text, case.source, case.folder, case.solver.name)
            result, runs = rehearse(
                partial(conduct, keep=lambda posterior: None),
                seeded,
                lambda request: solve(Trial(request.parameters, request.ssr)),
                adapter.capabilities(case),
            )
            if result["calibrated"]:
                ssr = sum(run.ssr for run in runs)
                figures.append((len(runs) - ssr, ssr, abs(result["intervals"][FRICTION] - exact).max()))
        cells = [f"{np.median(column):.2g} ({max(column):.2g})" for column in zip(*figures, strict=True)]
        print(f"| {setting or 'defaults'} | {len(figures)} of {seeds} | {' | '.join(cells)} |")
    print("\nMedians, with the worst in brackets.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    main(parser.parse_args().seeds)
