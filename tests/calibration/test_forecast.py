import json
import shutil
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

import backanalysis
from backanalysis.calibration import load_posterior
from backanalysis.calibration.forecast import Transfer
from backanalysis.calibration.inference import calibrate
from backanalysis.calibration.problem import MAIN, Problem, Run
from backanalysis.campaign.forecasting import forecast_runs
from backanalysis.campaign.strategy import Request, rehearse
from backanalysis.case import parse_case
from backanalysis.case.rigid import RigidBlocks
from backanalysis.errors import InputError
from backanalysis.files.tables import read_table
from backanalysis.solver import Capabilities, Outcome
from tests.calibration.walls import ONE_SET, case_of, exact, failing, plane, play, prior


def wet(values):
    return plane(values) * (1 - values["water.ru"])


def planned(values):
    return plane(values, height=60, dip=32)


@pytest.fixture(scope="module")
def back_analysis():
    case = case_of(ONE_SET + "[water]\nru = [0, 0.2]\n")
    return case, calibrate(Problem.of(case), play(case, exact(wet))[1], 1)


def forecast(posterior, case, solve, count=16):
    transfer = Transfer(posterior, case)
    return transfer.forecast(
        [Run(MAIN, each, True, solve(Request(each, True))) for each in transfer.trials(count)]
    )


@pytest.mark.parametrize("count", [16, 2000])
def test_the_forecast_matches_brute_force(back_analysis, count):
    case, posterior = back_analysis
    draws = prior(case)
    computed = planned(draws)[failing(wet(draws))]
    true = computed * np.exp(np.random.default_rng(3).normal(0, 0.05, len(computed)))
    found = forecast(posterior, case_of(), exact(planned), count)
    assert found.srf == pytest.approx(np.quantile(true, [0.05, 0.5, 0.95]), abs=0.02)
    assert found.computed_srf == pytest.approx(np.quantile(computed, [0.05, 0.5, 0.95]), abs=0.02)
    low, high = found.probability_interval
    assert 0.05 < low < np.mean(true < 1) < high < low + 0.05


def test_only_matching_sets_are_carried_and_never_the_water(back_analysis):
    case = case_of(ONE_SET + "[sets.other]\nfriction_deg = [40, 45]\n[water]\nru = 0.5\n")
    trials = Transfer(back_analysis[1], case).trials(50)
    assert {each["water.ru"] for each in trials} == {0.5}
    assert all(40 <= each["other.friction_deg"] <= 45 for each in trials)
    assert [each["basal.friction_deg"] for each in trials] == list(
        back_analysis[1].draws["basal.friction_deg"][:50]
    )
    with pytest.raises(InputError, match="matched by name"):
        Transfer(back_analysis[1], case_of(ONE_SET.replace("basal", "bedding")))


def test_a_safe_wall_keeps_an_upper_bound_on_its_probability(back_analysis):
    found = forecast(back_analysis[1], case_of(), exact(lambda values: 3 * plane(values)))
    assert found.probability_of_failure < 1e-9 < 5e-4 < found.probability_interval[1] < 5e-3
    assert "under 0.1%" in found.summary()[0]


def test_a_strength_that_was_assumed_is_not_passed_off_as_calibrated():
    case = case_of("[sets.basal]\nfriction_deg = [15, 40]\ncohesion_kpa = 20\n")
    posterior = calibrate(Problem.of(case), play(case, exact(plane))[1], 1)
    (warning,) = forecast(posterior, case_of(), exact(planned)).warnings
    assert "Held fixed" in warning and "basal.cohesion_kpa" in warning


def test_a_strength_that_the_back_analysis_never_had_is_named():
    case = case_of("[sets.basal]\nfriction_deg = [15, 40]\n")
    solve = exact(lambda values: plane(values | {"basal.cohesion_kpa": 0}))
    posterior = calibrate(Problem.of(case), play(case, solve)[1], 1)
    (warning,) = forecast(posterior, case_of(), exact(planned)).warnings
    assert "added to the calibrated strength" in warning and "basal.cohesion_kpa" in warning


def test_many_lost_runs_give_no_forecast(back_analysis):
    def solve(request):
        return exact(planned)(request) if planned(request.parameters) > 1.1 else Outcome("inconclusive")

    found = forecast(back_analysis[1], case_of(), solve)
    assert "gave no SRF" in found.refusal
    assert found.probability_of_failure is None


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    shutil.copytree(files("backanalysis.cases") / "two_failures", folder, dirs_exist_ok=True)
    return folder, backanalysis.run(folder / "case.toml", folder / "out")


def test_the_example_recovers_its_planted_strength(example):
    folder, result = example
    (weak, strong), (least, most) = result.intervals.values()
    assert weak < 28 < strong < weak + 6
    assert least < 15 < most < least + 10
    assert [step.kind for step in load_posterior(folder / "out").narrowing] == [
        "failure",
        "failure",
        "standing",
    ]


def test_a_wall_that_failed_is_forecast_at_even_odds(example):
    folder, _ = example
    found = backanalysis.predict(folder / "out", folder / "high_wall.toml", runs=30)
    assert found.probability_of_failure == pytest.approx(0.5, abs=0.07)
    assert any("dry wall" in warning for warning in found.warnings)


def test_predict_prints_and_keeps_the_solvers_own_answers(example, cli):
    folder, _ = example
    done = cli(
        "predict", folder / "out", folder / "design.toml", "--runs", 40, "--out", folder / "ahead", "--json"
    )
    assert done.returncode == 0
    assert json.loads(done.stdout) == json.loads((folder / "ahead" / "forecast.json").read_text())
    table, case = (
        read_table(folder / "ahead" / "forecast.csv"),
        backanalysis.load_case(folder / "design.toml"),
    )
    direct = RigidBlocks(case.model(coarse=True)).factors(
        case.midpoint() | {key: table.numbers(key)[:300] for key in case.ranged}
    )
    assert table.numbers("computed_srf")[:300] == pytest.approx(direct.min(axis=1), abs=0.01)


def test_a_kept_forecast_grows_without_repeating_a_run_and_refuses_another_wall(example):
    folder, _ = example
    tables = []
    for runs in (10, 14):
        backanalysis.predict(folder / "out", folder / "design.toml", folder / "growing", runs, jobs=1)
        tables.append((folder / "growing" / "runs" / "runs.csv").read_text().splitlines())
    assert len(tables[1]) == 15
    assert tables[1][:11] == tables[0]
    assert backanalysis.status(folder / "growing" / "runs")["runs"]["ssr"] == 14
    with pytest.raises(InputError, match="differs"):
        backanalysis.predict(folder / "out", folder / "high_wall.toml", folder / "growing", 14)


def test_a_folder_without_a_calibration_is_bad_input(example, cli):
    folder, _ = example
    done = cli("predict", folder, folder / "design.toml")
    assert done.returncode == 2
    assert "holds no calibration" in done.stderr


def test_the_first_guess_saves_runs_and_a_wrong_one_does_no_harm(example):
    text = (
        (example[0] / "design.toml")
        .read_text()
        .split("[solver]")[0]
        .replace("31/", "45/")
        .replace("foliation", "basal")
    )
    text += "[water]\nru = [0, 0.15]\n"
    case = case_of(text)
    rigid = RigidBlocks(
        backanalysis.load_case(_saved(example[0], text), "limit-equilibrium").model(coarse=True)
    )

    def near(values):
        return 0.95 * rigid.factors(values).min()

    guided, unguided = (play(each, exact(near))[1] for each in (case, case_of(text, "first_guess = false")))
    assert len(guided) < len(unguided)

    posterior = calibrate(Problem.of(case), play(case, exact(wet))[1], 1)
    assert np.quantile(wet(posterior.draws), [0.05, 0.95]) == pytest.approx([0.92, 1.09], abs=0.02)


def _saved(folder, text):
    (folder / "guess.toml").write_text(text)
    return folder / "guess.toml"


def solved_on_fe(posterior, srf_of):
    """The runs that `predict` would make on `fe` by default."""
    text = (files("backanalysis.cases") / "wedge" / "case.toml").read_text() + "[water]\nru = [0, 0.2]\n"
    case = parse_case(text, "design.toml", Path(), "fe")
    transfer = Transfer(posterior, case)
    script = partial(forecast_runs, transfer=transfer, count=None)
    return rehearse(script, case, exact(srf_of), Capabilities(ssr=True))[1]


def test_a_smooth_wall_needs_few_runs_and_a_rare_mechanism_gets_them_all(back_analysis):
    def lifting(values):
        return planned(values) * np.where(values["water.ru"] > 0.199, 0.8, 1)

    assert len(solved_on_fe(back_analysis[1], planned)) <= 23
    runs = solved_on_fe(back_analysis[1], lifting)
    assert len(runs) >= 55 and any(run.parameters["water.ru"] > 0.199 for run in runs)


def test_a_joint_that_could_shed_a_slab_is_named(example):
    folder, _ = example
    design = (folder / "design.toml").read_text()
    for face, named in (("70/140", []), ("70/160", ["right"])):
        case = parse_case(design.replace("70/140", face), "design.toml", folder)
        warnings = backanalysis.predict(folder / "out", case, runs=8).warnings
        assert [text.split()[0] for text in warnings if "slab" in text] == named


def test_rock_too_weak_to_stay_elastic_is_named_by_a_campaign_and_a_forecast(example, tmp_path):
    folder, _ = example
    weak = "[rock]\nstrength_mpa = 0.2"
    design, failure = (
        parse_case((folder / name).read_text().replace("[rock]", weak), name, folder)
        for name in ("design.toml", "case.toml")
    )
    for answer in (backanalysis.predict(folder / "out", design, runs=8), backanalysis.run(failure, tmp_path)):
        assert any("lets only joints fail" in text for text in answer.warnings)


def test_a_kept_forecast_uses_every_draw_that_it_has_solved(example, tmp_path):
    folder, _ = example
    design = (folder / "design.toml").read_text()
    elastic = design.replace("[rock]", "[rock]\nyoung_modulus_gpa = 5\npoisson_ratio = 0.25").replace(
        "cohesion_kpa =", "normal_stiffness_mpa_m = 500\nstiffness_ratio = 0.1\ncohesion_kpa ="
    )
    text = elastic.replace('"limit-equilibrium"', '"fe"\nmesh_size_m = 60')
    case = parse_case(text, "design.toml", folder)
    first, again = (backanalysis.predict(folder / "out", case, tmp_path, runs, jobs=1) for runs in (60, None))
    assert (again.runs, again.srf) == (first.runs, first.srf)


def test_a_wall_far_from_failure_is_given_the_srf_that_its_runs_found(back_analysis):
    transfer = Transfer(back_analysis[1], case_of(ONE_SET))
    runs = [
        Run(MAIN, values, True, Outcome("stable", srf=30 + number))
        for number, values in enumerate(transfer.trials(9))
    ]
    assert transfer.forecast(runs).srf[1] == pytest.approx(34, rel=0.1)
