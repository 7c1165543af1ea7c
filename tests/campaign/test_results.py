"""Whole campaigns and sweeps on the built-in solvers, and the files that they leave."""

import codecs
import json
import math
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from scipy.stats import binomtest

import backanalysis
from backanalysis.api.campaign import Asked
from backanalysis.campaign import worker
from backanalysis.campaign.strategy import Run
from backanalysis.campaign.sweep import summarise
from backanalysis.errors import InputError
from backanalysis.solver import Outcome
from tests.campaign.support import (
    CASES,
    COHESION,
    FRICTION,
    edit,
    read_csv,
    runs_of,
    wedge_case,
    write_case,
    write_csv,
)

# Hoek and Bray's wedge, whose two joints are mirror images. Without cohesion its factor of safety is
# tan(friction) / (tan(plunge) sin(half the angle between the joints)).
DIP, SPLAY = math.radians(40), math.radians(50)
PLUNGE = math.atan(math.tan(DIP) * math.cos(SPLAY))
PLANTED = math.degrees(math.atan(math.tan(PLUNGE) * math.cos(math.asin(math.sin(DIP) * math.sin(SPLAY)))))
SYMMETRIC = """
[slope]
face = "70/180"
upper_face = "0/180"
height_m = 30
[rock]
unit_weight_kn_m3 = 25
young_modulus_gpa = 5
poisson_ratio = 0.25
[[joints]]
name = "=1+1"
orientation = "40/130"
set = "basal"
[[joints]]
name = "<script>Störung 断层"
orientation = "40/230"
set = "basal"
[sets.basal]
friction_deg = [15, 35]
cohesion_kpa = 0
normal_stiffness_mpa_m = [250, 750]
stiffness_ratio = 0.1
[solver]
name = "limit-equilibrium"
mesh_size_m = 30
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("symmetric")
    done = cli("run", write_case(folder, SYMMETRIC), "--out", folder / "out")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("[confirming] Asking the solver") == 1
    assert "\r" not in done.stderr and "\x1b" not in done.stderr
    return folder / "out"


def result_of(folder):
    return json.loads((folder / "result.json").read_text(encoding="utf-8"))


def test_limit_equilibrium_recovers_the_planted_friction(finished):
    result = result_of(finished)
    assert result["calibrated"][FRICTION] == pytest.approx(PLANTED, abs=0.12)
    assert result["intervals"][FRICTION][0] < PLANTED < result["intervals"][FRICTION][1]
    assert (finished / "report.html").exists()


def test_finite_elements_recover_it_with_any_number_of_workers(tmp_path):
    case = write_case(tmp_path, SYMMETRIC)
    one, two = (backanalysis.run(case, tmp_path / str(jobs), "fe", jobs) for jobs in (1, 2))
    assert one.calibrated[FRICTION] == pytest.approx(PLANTED, abs=0.25)
    assert two.calibrated[FRICTION] == pytest.approx(one.calibrated[FRICTION], abs=0.25)
    draws = [
        [(row[FRICTION], row["outcome"]) for row in runs_of(each.folder) if row["stage"] == "uniform"]
        for each in (one, two)
    ]
    assert draws[0] == draws[1]


def test_headline_numbers_follow_from_runs_csv(finished):
    result, rows = result_of(finished), runs_of(finished)
    [row] = [row for row in rows if int(row["run"]) == result["confirming_run"]]
    assert float(row["srf"]) == result["srf"] == pytest.approx(1, abs=0.005)
    assert {key: float(row[key]) for key in result["calibrated"]} == result["calibrated"]
    kinds, outcomes = [row["ssr"] for row in rows], [row["outcome"] for row in rows]
    assert result["runs"] == {"plain": kinds.count("false"), "ssr": kinds.count("true")}
    assert result["outcomes"] == {name: outcomes.count(name) for name in result["outcomes"]}


def test_runs_csv_alone_gives_the_same_answer_ranking_and_intervals(finished, tmp_path):
    rows, result = read_csv(finished / "runs.csv"), result_of(finished)
    while isinstance(again := backanalysis.ask(tmp_path, finished.parent / "case.toml"), Asked):
        write_csv(tmp_path / "told.csv", [rows[number - 1] for number in again.runs])
        backanalysis.tell(tmp_path, tmp_path / "told.csv")
    assert (again.calibrated, again.srf) == (result["calibrated"], result["srf"])
    assert again.importance == pytest.approx(result["importance"])
    assert again.intervals[FRICTION] == pytest.approx(result["intervals"][FRICTION])


def test_status_gives_the_rule_and_the_result(finished, cli):
    status = json.loads(cli("status", finished, "--json").stdout)
    assert (status["state"], status["result"]) == ("calibrated", result_of(finished))
    assert all(check["passed"] for check in status["checkpoints"][-1]["checks"])
    text = cli("status", finished).stdout
    assert "balanced accuracy" in text and f"Inputs that matter: {FRICTION}" in text


def test_what_users_and_solvers_write_stays_text_in_spreadsheets(finished, tmp_path):
    assert (finished / "runs.csv").read_bytes().startswith(codecs.BOM_UTF8)
    assert runs_of(finished)[-1]["moving"] == "wedge slides on =1+1 and <script>Störung 断层"
    case = write_case(tmp_path, SYMMETRIC.replace('"basal"', '"断层"').replace(".basal", '."断层"'))
    asked = backanalysis.ask(tmp_path / "out", case)
    rows = read_csv(asked.path)
    assert "断层.friction_deg" in rows[0]
    write_csv(asked.path, [row | {"outcome": "error", "message": "=1+1"} for row in rows])
    backanalysis.tell(tmp_path / "out", asked.path)
    assert {row["message"] for row in runs_of(tmp_path / "out")} == {"'=1+1"}
    workbook = openpyxl.load_workbook(backanalysis.ask(tmp_path / "out", out=tmp_path / "trials.xlsx").path)
    assert {cell.value: cell.data_type for cell in workbook.active[1]}["断层.friction_deg"] == "s"


def test_a_block_that_never_fails_first_in_the_open_pit_is_no_answer(tmp_path):
    text = (CASES / "open_pit" / "case.toml").read_text(encoding="utf-8")
    text = text.replace("friction_deg = [4, 12]", "friction_deg = [20, 25]", 1)
    seam = '[[joints]]\nname = "seam"\norientation = "10/100"\npoint = [0, 0, 45]\nset = "seam"\n'
    seam += "[sets.seam]\nfriction_deg = [4, 12]\ncohesion_kpa = 0\n"
    seam += "normal_stiffness_mpa_m = 500\nstiffness_ratio = 0.1\n"
    case = write_case(tmp_path, f"{text}{seam}[failure]\npoint = [-40, 15, 25]\n")
    result = backanalysis.run(case, tmp_path / "out", "limit-equilibrium")
    assert result.status == "not_established" and "other than the observed one" in result.summary
    assert any("boundary" in warning for warning in result.warnings)


def test_a_sweep_gives_the_share_of_the_range_that_fails(tmp_path):
    found = backanalysis.sweep(write_case(tmp_path, SYMMETRIC), 400, tmp_path / "out", ssr=True)
    rows = runs_of(tmp_path / "out")
    assert all((float(row[FRICTION]) < PLANTED) == (row["outcome"] == "collapsed") for row in rows)
    collapsed = sum(row["outcome"] == "collapsed" for row in rows)
    assert found.probability_of_failure == collapsed / 400 == pytest.approx((PLANTED - 15) / 20, abs=0.07)
    assert found.interval == pytest.approx(binomtest(collapsed, 400).proportion_ci(0.9, "wilson"))
    assert found.srf_percentiles["50"] == np.median([float(row["srf"]) for row in rows])


def test_a_sweeps_percentiles_keep_the_runs_too_weak_to_have_an_srf():
    outcomes = [Outcome("stable", srf=1.4)] * 8 + [Outcome("collapsed", srf_bracket=(None, 0.1))] * 2
    found = summarise([Run("", {}, True, outcome) for outcome in outcomes])
    assert found["srf_percentiles"]["5"] <= 0.1 and "For 2 of them only a bound" in found["summary"]


def test_a_lost_posterior_is_made_again(finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / "posterior.json").unlink()
    backanalysis.run(finished.parent / "case.toml", tmp_path)
    assert (tmp_path / "posterior.json").read_bytes() == (finished / "posterior.json").read_bytes()


def test_a_result_held_open_is_named_and_no_run_is_lost(tmp_path, monkeypatch):
    def in_use(*paths):
        raise PermissionError(13, "Access is denied")

    case = wedge_case(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"close it.*sweep\.json"):
        patch.setattr(Path, "replace", in_use)
        backanalysis.sweep(case, 5, tmp_path / "out")
    assert backanalysis.status(tmp_path / "out")["runs"]["plain"] == 5


def test_ranges_that_never_straddle_exit_with_3(tmp_path, cli):
    case = wedge_case(tmp_path)
    edit(case, "[10, 30]", "[35, 45]")
    done = cli("run", case, "--out", tmp_path / "out")
    assert done.returncode == 3
    assert f"{FRICTION} below 35, {COHESION} below 5" in done.stdout
    assert result_of(tmp_path / "out")["calibrated"] is None


@pytest.mark.parametrize(
    ("campaign", "options", "message"),
    [
        ("", {"runs": 100_001}, "--runs: must be between 1 and 100000"),
        ("", {"runs": 0}, "--runs"),
        ("", {"runs": 1, "jobs": 0}, "--jobs"),
        ("max_runs = 100001", {"runs": 1}, "campaign.max_runs"),
        ("min_runs = 50\nmax_runs = 40", {"runs": 1}, "more than max_runs"),
    ],
)
def test_limits_are_refused_before_anything_is_written(tmp_path, campaign, options, message):
    with pytest.raises(InputError, match=message):
        backanalysis.sweep(wedge_case(tmp_path, campaign), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_an_active_campaign_factorises_its_model_once(tmp_path, monkeypatch):
    openings, open_model = [], worker.open_model
    monkeypatch.setattr(worker, "open_model", lambda *arguments: openings.append(open_model(*arguments)))
    case = wedge_case(tmp_path, 'strategy = "active"', 'name = "fe"\nmesh_size_m = 20')
    assert backanalysis.run(case, tmp_path / "out", jobs=4).calibrated
    assert len(openings) == 1
