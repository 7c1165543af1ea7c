"""The forest strategy, played against closed forms with no store and no workers."""

import math
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backanalysis.campaign.conduct import conduct
from backanalysis.campaign.sampling import LATIN_BLOCK, Box, draws, unit_draws
from backanalysis.campaign.strategy import Run, confirms, rehearse
from backanalysis.campaign.surrogates import Surrogates
from backanalysis.case import parse_case
from backanalysis.solver import Capabilities, Movement, Outcome
from tests.campaign import incline
from tests.campaign.support import COHESION, FRICTION


def answer(factor, request):
    return Outcome(
        "stable" if factor >= 1 else "collapsed",
        max_displacement_m=incline.displacement_m(factor) if factor >= 1 else None,
        srf=factor if request.ssr else None,
    )


def slab(request):
    return answer(incline.srf(request.parameters), request)


def slab_case(friction="[10, 30]", cohesion="[5, 15]", more="", campaign=""):
    text = f"[sets.basal]\nfriction_deg = {friction}\ncohesion_kpa = {cohesion}\n{more}\n"
    return parse_case(f'{text}[solver]\nname = "manual"\n[campaign]\n{campaign}', "case.toml", Path())


def play(solve=slab, **case):
    return rehearse(
        partial(conduct, keep=lambda posterior: None), slab_case(**case), solve, Capabilities(ssr=True)
    )


def assert_refused(result, *phrases):
    assert result["status"] == "not_established"
    assert result["calibrated"] is result["srf"] is result["intervals"] is None
    for phrase in phrases:
        assert phrase in result["summary"]


@pytest.mark.parametrize("sampling", ["sobol", "latin-hypercube", "random"])
def test_a_cohesionless_slab_fails_when_friction_equals_its_dip(sampling):
    more = "normal_stiffness_mpa_m = [250, 750]"
    result, runs = play(cohesion=0, friction="[8, 36]", more=more, campaign=f'sampling = "{sampling}"')
    assert result["calibrated"][FRICTION] == pytest.approx(20, abs=0.1)
    assert result["importance"][FRICTION] > 0.9
    assert result["held_fixed"] == {"basal.normal_stiffness_mpa_m": 500}
    assert result["stopped_by"] == "rule"
    plain = [run.outcome.outcome for run in runs if not run.ssr]
    assert len(plain) >= 30 and min(plain.count("stable"), plain.count("collapsed")) >= 8


def test_the_interval_matches_direct_integration():
    result, _ = play()
    grid = np.linspace(10, 30, 401)
    factors = [[incline.srf({FRICTION: f, COHESION: c}) for c in np.linspace(5, 15, 21)] for f in grid]
    weights = np.exp(-0.5 * (np.log(factors) / 0.05) ** 2).sum(axis=1)
    exact = np.interp([0.05, 0.95], weights.cumsum() / weights.sum(), grid)
    assert result["intervals"][FRICTION] == pytest.approx(exact, abs=0.3)


def test_the_solvers_last_digits_do_not_move_the_scores():
    box, rng = Box(slab_case()), np.random.default_rng(0)
    requests = list(islice(draws(box, "sobol", "uniform"), 40))

    def score(noise):
        factors = [incline.srf(each.parameters) * (1 + noise * rng.normal()) for each in requests]
        runs = [
            Run("", each.parameters, False, answer(f, each))
            for each, f in zip(requests, factors, strict=True)
        ]
        return Surrogates(box, runs, 1).scores("regression")["r2"]

    assert [score(1e-5) for _ in range(3)] == pytest.approx([score(0)] * 3, abs=5e-4)


def test_two_inputs_that_matter_are_narrowed_together():
    result, _ = play(friction="[5, 15]", cohesion="[45, 130]", more="stiffness_ratio = [0.08, 0.12]")
    assert min(result["importance"][FRICTION], result["importance"][COHESION]) > 0.25
    assert list(result["held_fixed"]) == ["basal.stiffness_ratio"]
    assert incline.srf(result["calibrated"]) == pytest.approx(1, abs=0.005)


def test_an_input_that_weakens_the_slope_is_found():
    def loaded(request):
        return answer(incline.srf(request.parameters) / request.parameters["parameters.load"], request)

    result, _ = play(loaded, friction=30, cohesion=0, more="[parameters]\nload = [1, 2.5]")
    planted = math.tan(math.radians(30)) / math.tan(incline.DIP)
    assert result["calibrated"]["parameters.load"] == pytest.approx(planted, rel=0.005)


@pytest.mark.parametrize(
    ("friction", "advice"), [("[25, 35]", f"{FRICTION} below 25"), ("[5, 15]", f"{FRICTION} above 15")]
)
def test_ranges_that_never_straddle_say_which_way_to_widen(friction, advice):
    result, runs = play(friction=friction)
    assert_refused(result, "do not straddle", advice)
    assert len(runs) == 31


def test_a_limit_in_one_corner_of_the_ranges_is_found():
    result, _ = play(friction="[18.5, 40]")
    assert incline.srf(result["calibrated"]) == pytest.approx(1, abs=0.005)
    assert any("lopsided" in warning for warning in result["warnings"])


def test_another_block_failing_first_is_no_answer():
    def sliver(request):
        found = slab(request)
        moves = {"moving": (Movement("sliver", 3, "slides"),), "observed_block_moves": False}
        return replace(found, **moves) if request.ssr or found.outcome == "collapsed" else found

    assert_refused(play(sliver)[0], "other than the observed one", "sliver slides", "widen")


def test_a_budget_too_small_to_learn_from_is_no_answer():
    result, runs = play(campaign="max_runs = 20")
    assert_refused(result, "budget of 20 runs", "campaign.max_runs")
    assert (len(runs), result["stopped_by"]) == (20, "budget")


def test_a_spent_budget_is_reported_beside_a_confirmed_answer():
    result, _ = play(campaign="max_runs = 30\nregression_r2 = 0.9999")
    assert (result["status"], result["stopped_by"]) == ("calibrated", "budget")
    assert "ranking of inputs is therefore not established" in result["warnings"][0]


def test_displacement_that_is_flat_until_collapse_does_not_spend_the_budget_or_raise_an_alarm():
    rng = np.random.default_rng(0)

    def brittle(request):
        found = slab(request)
        moved = 0.002 * rng.uniform(1, 1.03) * (20 if incline.srf(request.parameters) < 1.03 else 1)
        return replace(found, max_displacement_m=found.max_displacement_m and moved)

    result, runs = play(brittle)
    assert any((run.outcome.max_displacement_m or 0) > 0.02 for run in runs if not run.ssr)
    assert (result["stopped_by"], sum(not run.ssr for run in runs), result["warnings"]) == ("rule", 60, [])


def test_an_srf_that_jumps_over_one_confirms_nothing():
    def stepped(request):
        return answer(0.95 if incline.srf(request.parameters) < 1 else 1.05, request)

    assert_refused(play(stepped)[0], "jumps from SRF 0.950 to SRF 1.050")
    result, runs = play(stepped, campaign="max_ssr_runs = 3")
    assert_refused(result, "campaign.max_ssr_runs")
    assert (sum(run.ssr for run in runs), result["stopped_by"]) == (3, "budget")


def test_a_solver_that_never_decides_does_not_spend_the_budget():
    result, runs = play(lambda request: Outcome("inconclusive", message="too few iterations"))
    assert_refused(result, "None of 30 runs", "too few iterations")
    assert len(runs) == 30


def test_runs_that_crash_where_the_slope_is_strong_are_no_collapses():
    def fragile(request):
        return Outcome("error", reason="crash") if request.parameters[FRICTION] > 26 else slab(request)

    result, _ = play(fragile, cohesion=0)
    assert result["calibrated"][FRICTION] == pytest.approx(20, abs=0.1)
    assert any("runs failed" in warning for warning in result["warnings"])


@pytest.mark.parametrize("wrong", [Outcome("collapsed"), Outcome("stable", max_displacement_m=2.0)])
def test_a_run_against_the_trend_is_flagged(wrong):
    odd = []

    def wayward(request):
        if not odd and request.parameters[FRICTION] > 28:
            odd.append(request.parameters)
            return wrong
        return slab(request)

    result, runs = play(wayward)
    [number] = [run.number for run in runs if run.parameters == odd[0]]
    assert f"Runs that go against the trend: {number}." in result["warnings"]
    assert incline.srf(result["calibrated"]) == pytest.approx(1, abs=0.005)


@given(st.sampled_from(["sobol", "latin-hypercube", "random"]), st.integers(1, 12), st.integers(0, 2**32 - 1))
def test_a_draw_depends_only_on_the_seed(method, inputs, seed):
    few, many = (np.array(list(islice(unit_draws(method, inputs, seed), n))) for n in (LATIN_BLOCK, 100))
    assert (few == many[:LATIN_BLOCK]).all() and many.min() >= 0 and many.max() <= 1
    if method == "latin-hypercube":
        assert (np.arange(LATIN_BLOCK) == np.sort(few * LATIN_BLOCK, axis=0).astype(int).T).all()


@pytest.mark.parametrize(
    ("srf", "bracket", "step", "expected"),
    [
        (1.005, None, 0, True),
        (1.006, None, 0, False),
        (None, (1.0, None), 0, False),
        (1.0, (0.8, 1.2), 0.01, False),
        (1.02, (0.995, 1.045), 0.05, True),
        (1.035, (1.01, 1.06), 0.05, False),
    ],
)
def test_what_confirms_an_srf_of_one(srf, bracket, step, expected):
    assert confirms(Outcome("stable", srf=srf, srf_bracket=bracket), 0.005, step) is expected
