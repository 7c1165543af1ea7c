from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from backanalysis.calibration.inference import calibrate
from backanalysis.calibration.problem import Problem
from backanalysis.campaign.active import active
from backanalysis.campaign.active_cost import costs
from backanalysis.campaign.conduct import conduct
from backanalysis.campaign.strategy import Context, Run, rehearse
from backanalysis.case.campaign import CampaignSettings
from backanalysis.solver import Capabilities, Outcome
from tests.calibration.walls import (
    EIGHT_INPUTS,
    ONE_SET,
    Verdicts,
    case_of,
    exact,
    failing,
    noisy,
    plane,
    play,
    prior,
    stepped,
    wedge,
    worst_gap,
)


def gap_to_brute_force(case, runs, srf_of):
    draws = prior(case)
    return worst_gap(calibrate(Problem.of(case), runs, 1), draws, failing(srf_of(draws)))


@pytest.mark.parametrize("seed", [1, 2])
def test_ten_runs_find_the_whole_set_of_eight_inputs(seed):
    case = case_of(EIGHT_INPUTS, f"seed = {seed}")
    finding, runs = play(case, exact(wedge))
    assert wedge(finding.confirmed.parameters) == pytest.approx(1, abs=0.005)
    assert len(runs) <= 10
    assert [run.stage for run in runs[-3:]] == ["check", "check", "confirm"]
    assert gap_to_brute_force(case, runs, wedge) < 0.02
    assert next(iter(finding.importance)) == "basal.friction_deg"
    assert abs(costs(case, Capabilities(ssr=True))[1].ssr - len(runs)) <= 2


@pytest.mark.parametrize(("solve", "step"), [(noisy(wedge, 0.02), 0.0), (stepped(wedge, 0.05), 0.05)])
def test_a_noisy_or_stepped_srf_gives_the_same_set(solve, step):
    case = case_of(EIGHT_INPUTS)
    finding, runs = play(case, solve, srf_step=step)
    assert wedge(finding.confirmed.parameters) == pytest.approx(1, abs=0.05)
    assert gap_to_brute_force(case, runs, wedge) < 0.05


def test_a_step_that_nobody_stated_does_not_overstate_the_strength():
    case = case_of()
    _, runs = play(case, exact(lambda values: plane(values) // 0.05 * 0.05))
    assert np.median(plane(calibrate(Problem.of(case), runs, 1).draws)) == pytest.approx(1, abs=0.012)


def test_a_solver_that_only_converges_or_not_gives_the_same_set():
    case = case_of(EIGHT_INPUTS)
    solver = Verdicts(wedge, case)
    finding, runs = play(case, solver, ssr=False)
    assert wedge(finding.confirmed.parameters) == pytest.approx(1, abs=0.0101)
    assert solver.calls < 60
    assert gap_to_brute_force(case, runs, wedge) < 0.05


def test_a_solver_that_turns_out_to_have_no_ssr_is_asked_for_verdicts():
    case = case_of()
    solver = Verdicts(plane, case)
    finding, runs = play(case, solver, ssr=True)
    assert finding.confirmed
    assert [run.ssr for run in runs if run.stage == "chosen"][:3] == [True, False, False]
    assert solver.calls < 50


@pytest.mark.parametrize(
    "sets",
    [
        EIGHT_INPUTS,
        "[sets.basal]\nfriction_deg = [5, 40]\ncohesion_kpa = [18, 22]\n"
        "[sets.steep]\nfriction_deg = 20\ncohesion_kpa = 10\n",
    ],
)
def test_one_confirmed_set_takes_four_runs_and_leaves_no_range_or_fixed_value(sets):
    case = case_of(sets, 'goal = "one"\nscaling = true')
    finding, runs = play(case, exact(wedge))
    assert len(runs) <= 4
    assert wedge(finding.confirmed.parameters) == pytest.approx(1, abs=0.005)
    assert all(p.low <= run.parameters[key] <= p.high for run in runs for key, p in case.parameters.items())


def test_strength_that_the_case_does_not_list_is_not_mistaken_for_scaling():
    def bolted(values):
        return 0.6 * plane(values) + 0.45

    case = case_of()
    finding, runs = play(case, exact(bolted))
    assert bolted(finding.confirmed.parameters) == pytest.approx(1, abs=0.005)
    assert gap_to_brute_force(case, runs, bolted) < 0.02


def test_uncertain_water_is_calibrated_like_any_other_range():
    def wet(values):
        return plane(values) - values["water.ru"] * 1.3 * plane(values | {"basal.cohesion_kpa": 0})

    case = case_of(ONE_SET + "[water]\nru = [0, 0.4]\n")
    assert gap_to_brute_force(case, play(case, exact(wet))[1], wet) < 0.03


@pytest.mark.parametrize("goal", ["range", "one"])
@pytest.mark.parametrize("factor", [0.3, 4.0])
def test_ranges_that_never_reach_the_limit_are_refused_quickly(goal, factor):
    finding, runs = play(case_of(campaign=f'goal = "{goal}"'), exact(lambda values: factor * plane(values)))
    assert finding.confirmed is None
    assert "widen" in finding.refusal.lower()
    assert len(runs) <= 10


def test_an_srf_that_jumps_over_one_is_never_confirmed():
    def jumping(values):
        return plane(values) + 0.05 * np.sign(plane(values) - 1)

    finding, runs = play(case_of(campaign="max_ssr_runs = 15"), exact(jumping))
    assert finding.confirmed is None
    assert "max_ssr_runs" in finding.refusal
    assert len(runs) == 15


def test_a_spent_budget_is_reported_as_such():
    finding, runs = play(case_of(EIGHT_INPUTS, "max_ssr_runs = 5"), exact(wedge))
    assert len(runs) <= 5
    assert finding.stopped_by == "budget"
    assert "spent" in finding.warnings[0]


def test_crashes_are_not_taken_for_collapses():
    def crashing(request):
        is_lost = request.parameters["basal.cohesion_kpa"] > 50
        return Outcome("error", reason="crash") if is_lost else exact(plane)(request)

    case = case_of()
    finding, runs = play(case, crashing)
    assert finding.confirmed
    assert gap_to_brute_force(case, runs, plane) < 0.02


def test_a_batch_fills_the_seats_with_different_runs():
    context = Context(Problem.of(case_of(EIGHT_INPUTS)), lambda wall: Capabilities(ssr=True, seats=4))
    batches = []

    def perform(batch):
        batches.append(batch.requests)
        numbered = enumerate(batch.requests, len(context.runs))
        return [Run("", each.parameters, True, exact(wedge)(each), number) for number, each in numbered]

    assert context.drive(active(context), perform).confirmed
    assert len({tuple(each.parameters.values()) for each in batches[0]}) == 4
    assert len(batches) <= 5


def test_the_same_seed_asks_for_the_same_runs():
    first, again, other = (play(case_of(campaign=f"seed = {seed}"), exact(plane))[1] for seed in (3, 3, 4))
    assert first == again != other


def test_sets_in_which_another_block_fails_first_are_left_out():
    def solve(request):
        return replace(
            exact(plane)(request), observed_block_moves=request.parameters["basal.cohesion_kpa"] < 25
        )

    case = case_of(campaign="batch = 8")
    posterior = calibrate(Problem.of(case), play(case, solve)[1], 1)
    assert np.mean(posterior.draws["basal.cohesion_kpa"] > 30) < 0.15


def test_a_forest_over_far_too_wide_a_range_goes_on_until_its_intervals_are_true():
    case, kept = case_of(ONE_SET.replace("60", "50000")), []
    case = replace(case, campaign=CampaignSettings())
    rehearse(partial(conduct, keep=kept.append), case, exact(plane), Capabilities(ssr=True))
    draws = prior(case_of(ONE_SET.replace("60", "100")))
    cohesions = draws["basal.cohesion_kpa"][failing(plane(draws))]
    assert kept[0].intervals["basal.cohesion_kpa"] == pytest.approx(
        np.quantile(cohesions, [0.05, 0.95]), abs=2
    )
