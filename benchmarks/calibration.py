"""Solver runs, errors and coverage of the active strategy, beside the paper's random forest.

    python -m benchmarks.calibration [wedge modes pit two-failures] [--seeds 20] [--forest]

Everything is synthetic, and the limit-equilibrium first guess is off. The truth is the same solver's SRF
at uniform draws over the ranges; the forest trains on some of those draws and is scored on the others.
"""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.optimize import brentq
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from backanalysis.calibration.forecast import Transfer
from backanalysis.calibration.inference import Inference, calibrate
from backanalysis.calibration.problem import MAIN, Problem, Run, bounds_of
from backanalysis.calibration.sampling import spread_over
from backanalysis.campaign.active import active
from backanalysis.campaign.bracketing import solve_with_ssr
from backanalysis.campaign.conduct import conduct
from backanalysis.campaign.strategy import rehearse
from backanalysis.case import parse_case
from backanalysis.solver import Capabilities, Outcome, Trial, adapter_for

RIGID = "limit-equilibrium"
TRUTHS_PER_SEED = 10
FORECAST_RUNS = 60
TRUE_SRFS = {RIGID: 16384, "fe": 1024}


def wedge_text(
    first, second, friction, cohesion, height=40, slope=("65/185", "12/195"), sets=("basal", "steep")
):
    text = f'[slope]\nface = "{slope[0]}"\nupper_face = "{slope[1]}"\nheight_m = {height}\n'
    text += "[rock]\nunit_weight_kn_m3 = 25\n"
    for name, orientation, of_set in zip("ab", (first, second), sets, strict=True):
        text += f'[[joints]]\nname = "{name}"\norientation = "{orientation}"\nset = "{of_set}"\n'
    for name in dict.fromkeys(sets):
        text += f"[sets.{name}]\nfriction_deg = {friction}\ncohesion_kpa = {cohesion}\n"
        text += "normal_stiffness_mpa_m = [250, 750]\nstiffness_ratio = [0.08, 0.12]\n" * (len(set(sets)) > 1)
    return text


def problems():
    """The text of each case, its solver, and the text of the wall that is forecast from it."""
    textbook = ("45/105", "70/235", [10, 30], [5, 15])
    # Water lifts this wedge off its steep joint in about a third of the failing set.
    lifting = ("35/150", "70/235", [25, 45], [5, 25])
    pit = files("backanalysis.cases").joinpath("open_pit/case.toml").read_text(encoding="utf-8")
    wet_pit = pit + "\n[water]\nru = 0.1\n"
    return {
        "wedge": (wedge_text(*textbook), RIGID, wedge_text(*textbook, height=15)),
        "modes": (wedge_text(*lifting) + "[water]\nru = [0, 0.3]\n", RIGID, wedge_text(*lifting, height=80)),
        "pit": (pit.replace("[solver]", "[solver]\nmesh_size_m = 60"), "fe", wet_pit),
    }


class Solver:
    """A real adapter that counts its runs. With `verdicts`, it hides all but stable or collapsed."""

    def __init__(self, text, name, stack):
        self.case = parse_case(text, "benchmark", Path(), name)
        adapter = adapter_for(self.case)
        self.session = stack.enter_context(adapter.open(adapter.prepare(self.case)))
        self.calls, self._known = 0, {}

    def answer(self, trial):
        """Campaigns that differ only in their budget begin alike. Their runs count, but are made once."""
        self.calls += 1
        if (key := (*trial.parameters.values(), trial.ssr)) not in self._known:
            self._known[key] = self.session.solve(trial)
        return self._known[key]

    def srf(self, parameters):
        srf = self.session.solve(Trial(self.case.midpoint() | parameters, ssr=True)).srf
        return np.nan if srf is None else srf

    def solve(self, trial):
        return Outcome(self.answer(trial).outcome)

    def campaign(self, verdicts=False, **settings):
        """The case as it was run, the finding, the runs, and the solver calls made by the end of each."""
        settings |= {"strategy": "active", "first_guess": False, "batch": 1}
        case = replace(self.case, campaign=type(self.case.campaign)(**settings))
        self.calls, calls = 0, []

        def answer(request):
            trial = Trial(request.parameters, request.ssr)
            if not verdicts:
                outcome = self.answer(trial)
            else:
                outcome = (
                    solve_with_ssr(self, case, trial, Capabilities()) if trial.ssr else self.solve(trial)
                )
            calls.append(self.calls)
            return outcome

        return case, *rehearse(active, case, answer, Capabilities(ssr=not verdicts)), np.array(calls)


class Truth:
    def __init__(self, solver, count):
        self.keys, self.bounds = list(solver.case.ranged), bounds_of(solver.case.ranged)
        rows = spread_over(self.bounds, count, np.random.default_rng(0))
        srf = np.array([solver.srf(self.named(row)) for row in rows])
        self.lost = int(np.isnan(srf).sum())
        self.rows, self.srf = rows[~np.isnan(srf)], srf[~np.isnan(srf)]
        self.model_error = solver.case.evidence.model_error
        # Rejection sampling's chance of keeping each draw, used as a weight to spare the coin's noise.
        weights = np.exp(-((np.log(np.maximum(self.srf, 1e-9)) / self.model_error) ** 2) / 2)
        self.weights = weights / weights.sum()
        self.worth = 1 / (self.weights @ self.weights)
        self.ends = np.quantile(self.rows, [0.05, 0.95], axis=0, weights=weights, method="inverted_cdf")

    def named(self, row):
        return dict(zip(self.keys, map(float, row), strict=True))

    def wrong_side(self, case, runs):
        inference = Inference(Problem.of(case))
        inference.add(runs)
        return np.mean((inference.on_walls[0].surrogate.mean(self.rows) >= 1) != (self.srf >= 1))

    def forest_wrong_side(self, runs, verdicts, rng):
        train, test = np.split(rng.permutation(len(self.srf)), [runs])
        forest = (RandomForestClassifier if verdicts else RandomForestRegressor)(random_state=0)
        forest.fit(self.rows[train], self.srf[train] >= 1 if verdicts else self.srf[train])
        return np.mean((forest.predict(self.rows[test[:4000]]) >= 1) != (self.srf[test[:4000]] >= 1))

    def judge(self, posterior, ahead, rng):
        """The worst gap to brute force, and which fresh truths lie within the 90% intervals."""
        ends = np.transpose(list(posterior.intervals.values()))
        truths = self.rows[rng.choice(len(self.rows), TRUTHS_PER_SEED, p=self.weights)]
        transfer = Transfer(posterior, ahead.case)
        trials = transfer.trials(FORECAST_RUNS)
        runs = [Run(MAIN, each, True, ahead.session.solve(Trial(each, ssr=True))) for each in trials]
        low, _, high = transfer.forecast(runs).srf
        shared = [
            {key: value for key, value in self.named(row).items() if key != "water.ru"} for row in truths
        ]
        future = [ahead.srf(each) for each in shared] * np.exp(rng.normal(0, self.model_error, len(truths)))
        inside = np.column_stack(
            [(ends[0] <= truths) & (truths <= ends[1]), (low <= future) & (future <= high)]
        )
        return (np.abs(ends - self.ends) / np.ptp(self.bounds, axis=0)).max(), inside


def measure(solver, ahead, truth, seed):
    rng = np.random.default_rng(seed)
    case, finding, runs, _ = solver.campaign(seed=seed)
    _, capped, ten, _ = (
        (case, finding, runs, None) if len(runs) <= 8 else solver.campaign(seed=seed, max_ssr_runs=10)
    )
    _, found_one, few, _ = solver.campaign(seed=seed, goal="one")
    blind_case, blind, verdicts, calls = solver.campaign(seed=seed, verdicts=True)
    blind_capped, thirty, thirty_calls = blind, verdicts, calls
    if calls[-1] > 30:
        _, blind_capped, thirty, thirty_calls = solver.campaign(seed=seed, verdicts=True, max_runs=30)
    gap, inside = truth.judge(calibrate(Problem.of(case), runs, seed), ahead, rng)
    blind_gap, blind_inside = truth.judge(calibrate(Problem.of(case), verdicts, seed), ahead, rng)
    blind_wrong = truth.wrong_side(blind_case, thirty[: sum(thirty_calls <= 30)])
    return {
        "SSR: wrong side, active, 10 runs at most": truth.wrong_side(case, ten),
        "SSR: wrong side, forest, 30 runs": truth.forest_wrong_side(30, False, rng),
        "SSR: runs until steady and confirmed": len(runs),
        "SSR: wrong side by then": truth.wrong_side(case, runs),
        "SSR: wrong side, forest, thrice those runs": truth.forest_wrong_side(3 * len(runs), False, rng),
        "SSR: gap to rejection sampling": gap,
        "Verdicts: wrong side, active, 30 runs at most": blind_wrong,
        "Verdicts: wrong side, forest, 30 runs": (forest_wrong := truth.forest_wrong_side(30, True, rng)),
        "Verdicts: seeds with at most a third of its error": np.array([blind_wrong <= forest_wrong / 3]),
        "Verdicts: runs until steady and confirmed": int(calls[-1]),
        "Verdicts: gap to rejection sampling": blind_gap,
        'SSR runs to a confirmed set, goal = "one"': len(few),
        "Campaigns that confirmed SRF = 1": np.array(
            [each.confirmed is not None for each in (finding, found_one, blind)]
        ),
        "The same within 10 SSR runs": np.array([capped.confirmed is not None]),
        "The same within 30 verdicts": np.array(
            [blind_capped.confirmed is not None and thirty_calls[-1] <= 30]
        ),
        "SSR: coverage, pooled": inside,
        "SSR: coverage of the forecast SRF": inside[:, -1],
        "Verdicts: coverage, pooled": blind_inside,
        "Verdicts: coverage of the forecast SRF": blind_inside[:, -1],
    }


def measure_forest(solver, ahead, truth, seed):
    """The whole of the default strategy, whose posterior rests on verdicts and a few SSR runs."""
    case, kept = replace(solver.case, campaign=type(solver.case.campaign)(seed=seed)), []
    _, runs = rehearse(
        lambda context: conduct(context, kept.append),
        case,
        lambda request: solver.answer(Trial(request.parameters, request.ssr)),
        Capabilities(ssr=True),
    )
    gap, inside = truth.judge(kept[0], ahead, np.random.default_rng(seed))
    return {
        "Forest strategy: plain runs": sum(not run.ssr for run in runs),
        "Forest strategy: SSR runs": sum(run.ssr for run in runs),
        "Forest strategy: gap to rejection sampling": gap,
        "Forest strategy: coverage, pooled": inside,
        "Forest strategy: coverage of the forecast SRF": inside[:, -1],
    }


def symmetric_wedge(dip, height, friction, cohesion):
    """The factor of safety on joints turned 35 degrees each way from a 70 degree face with a flat top."""
    dip, turn, face, friction = np.radians([dip, 35, 70, friction])
    plunge = np.arctan(np.tan(dip) * np.cos(turn))
    depth = height * (1 / np.tan(plunge) - 1 / np.tan(face))
    half_top = depth**2 / np.tan(turn) / 2
    weight = 25 * 2 * half_top * height / 3
    sideways = np.sin(dip) * np.sin(turn)
    area = 2 * height * depth / np.tan(turn) / np.sin(plunge) / np.sqrt(1 - sideways**2) / 2
    normal = weight * np.cos(plunge) / np.sqrt(1 - sideways**2)
    return (cohesion * area + normal * np.tan(friction)) / (weight * np.sin(plunge))


def two_failures(seed, folder):
    """Plants a strength, and tilts the joints of a 15 m and a 60 m wall until each is at SRF = 1."""
    rng = np.random.default_rng(seed)
    planted = {"foliation.friction_deg": rng.uniform(24, 30), "foliation.cohesion_kpa": rng.uniform(8, 13)}

    def text(dip, height):
        joints = f"{dip:.4f}/145", f"{dip:.4f}/215"
        wall = wedge_text(*joints, [15, 40], [0, 40], height, ("70/180", "0/180"), ("foliation",) * 2)
        return f'{wall}[solver]\nname = "{RIGID}"\n[campaign]\nstrategy = "active"\nseed = {seed}\n'

    def at_limit(height):
        return text(brentq(lambda dip: symmetric_wedge(dip, height, *planted.values()) - 1, 25, 55), height)

    def posterior(case_text, *solvers):
        case = parse_case(case_text, "benchmark", folder)
        problem = Problem.of(case)
        sessions = {name: solver.session for name, solver in zip(problem.walls, solvers, strict=True)}

        def answer(request):
            return sessions[request.wall].solve(Trial(request.parameters, request.ssr))

        return calibrate(problem, rehearse(active, case, answer, Capabilities(ssr=True))[1], seed)

    with ExitStack() as stack:
        low, high = (Solver(at_limit(height), RIGID, stack) for height in (15, 60))
        (folder / "high.toml").write_text(high.case.text, encoding="utf-8")
        both = posterior(
            f'{low.case.text}[[evidence.failures]]\nname = "high"\ncase = "high.toml"\n', low, high
        )
        widths = [
            np.ptp(each.intervals["foliation.cohesion_kpa"])
            for each in (both, posterior(low.case.text, low), posterior(high.case.text, high))
        ]
        off_limit = max(abs(wall.srf(planted) - 1) for wall in (low, high))
    return {
        "Solver's SRF at the planted strength, off 1 by": off_limit,
        "Cohesion interval, as a share of the low wall's alone": widths[0] / widths[1],
        "Cohesion interval, as a share of the high wall's alone": widths[0] / widths[2],
        "Planted values covered": np.array(
            [lo <= planted[key] <= hi for key, (lo, hi) in both.intervals.items()]
        ),
    }


def cell(values):
    """A pooled share for yes-or-no results; otherwise the median, and the worst in brackets."""
    if isinstance(values[0], np.ndarray):
        return f"{np.mean(values):.1%} of {np.size(values)}"
    form = "g" if isinstance(values[0], int) else ".1%"
    return f"{np.median(values):{form}} ({max(values):{form}})"


def show(columns):
    rows = defaultdict(list)
    for results in columns.values():
        for name in results[0]:
            rows[name].append(cell([result[name] for result in results]))
    print(f"| Median (worst) | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    print(*(f"| {name} | {' | '.join(cells)} |" for name, cells in rows.items()), "", sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["wedge", "modes", "two-failures"])
    parser.add_argument("--seeds", type=int, default=3, help="docs/calibration.md uses 20")
    parser.add_argument("--draws", type=int, help="solver runs behind the truth")
    parser.add_argument("--forest", action="store_true", help="score the forest strategy's posterior instead")
    options = parser.parse_args()
    seeds, columns = range(1, options.seeds + 1), {}
    score = measure_forest if options.forest else measure
    for name, (text, solver_name, forecast_text) in problems().items():
        if name in options.names:
            with ExitStack() as stack:
                solver, ahead = Solver(text, solver_name, stack), Solver(forecast_text, RIGID, stack)
                truth = Truth(solver, options.draws or TRUE_SRFS[solver_name])
                counts = (
                    f"{len(truth.srf)} true SRFs worth {truth.worth:.0f} failures, {truth.lost} runs lost"
                )
                title = f"{name} ({solver_name}, {counts})"
                columns[title] = [score(solver, ahead, truth, seed) for seed in seeds]
    if columns:
        show(columns)
    if "two-failures" in options.names:
        with TemporaryDirectory() as folder:
            show({f"two failures ({RIGID})": [two_failures(seed, Path(folder)) for seed in seeds]})


if __name__ == "__main__":
    main()
