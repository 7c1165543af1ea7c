"""A whole campaign on each adapter, judged by a solver other than the one that ran it."""

import csv
import shutil

import pytest

from backanalysis.case import load_case
from backanalysis.solver import Trial, adapter_for
from tests.adapters.slab import slab_srf
from tests.adapters.support import (
    CASES,
    calibrate,
    command_case,
    needs_opensees,
    require_sfepy,
    rs3_case,
    solve,
    unreliable_case,
    wedge_case,
)

ACTIVE = '[campaign]\nstrategy = "active"\nseed = 1\n'


def rigid_wedge_srf(folder, result):
    return solve(wedge_case(folder, "limit-equilibrium"), result["calibrated"], ssr=True).srf


@pytest.mark.parametrize("solver", ["limit-equilibrium", "fe", "sfepy"])
def test_a_wedge_campaign_on_each_solver_of_our_geometry(tmp_path, cli, solver):
    if solver == "sfepy":
        require_sfepy()
    result = calibrate(cli, wedge_case(tmp_path, solver, ACTIVE))
    assert rigid_wedge_srf(tmp_path, result) == pytest.approx(1, abs=0.01)


@needs_opensees
def test_a_wedge_campaign_on_opensees(tmp_path, cli):
    example = shutil.copytree(CASES / "opensees_wedge", tmp_path / "example")
    result = calibrate(cli, example / "case.toml")
    assert rigid_wedge_srf(tmp_path, result) == pytest.approx(1, abs=0.01)


def test_a_wedge_campaign_on_the_rs3_client(tmp_path, cli, simulated_rs3):
    wedge = load_case(CASES / "wedge" / "case.toml", "limit-equilibrium")
    adapter = adapter_for(wedge)
    with adapter.open(adapter.prepare(wedge)) as rigid:

        def wedge_srf(cohesion_kpa, friction_deg):
            strength = {"basal.cohesion_kpa": cohesion_kpa, "basal.friction_deg": friction_deg}
            return rigid.solve(Trial(wedge.values(strength), ssr=True)).srf

        with simulated_rs3("RFC_IMPERIAL_KSF", wedge_srf) as server:
            sets = "[sets.basal]\nfriction_deg = [10, 30]\ncohesion_kpa = [5, 15]\n"
            result = calibrate(cli, rs3_case(tmp_path, server, ACTIVE, sets))
    assert rigid_wedge_srf(tmp_path, result) == pytest.approx(1, abs=0.01)


def test_one_run_in_five_crashing_or_hanging_does_not_move_the_answer(tmp_path, cli):
    result = calibrate(cli, unreliable_case(tmp_path, "forest", seed=1, retries=0))
    found = result["calibrated"]
    assert slab_srf(found["basal.cohesion_kpa"], found["basal.friction_deg"]) == pytest.approx(1, abs=0.01)
    with (tmp_path / "out" / "runs.csv").open(encoding="utf-8-sig") as table:
        runs = list(csv.DictReader(table))
    assert {run["reason"] for run in runs if run["outcome"] == "error"} == {"crash", "timeout"}
    for run in runs:
        srf = slab_srf(float(run["basal.cohesion_kpa"]), float(run["basal.friction_deg"]))
        assert run["outcome"] in ("error", "stable" if srf >= 1 else "collapsed")


def test_seats_cap_the_runs_at_once_and_a_failed_attempt_is_retried(tmp_path, cli):
    script = f"""
import os, slab, time
os.mkdir({str(tmp_path / "seat")!r})
time.sleep(0.3)
os.rmdir({str(tmp_path / "seat")!r})
if not os.path.exists(first := {str(tmp_path / "first")!r}):
    os.mkdir(first)
    raise SystemExit(1)
slab.answer()
"""
    path = command_case(tmp_path, script, 'seats = 1\nretries = 1\nkeep_runs_in = "runs"')
    assert cli("sweep", path, "--runs", 4, "--jobs", 2, "--out", tmp_path / "out").returncode == 0
    records = sorted(
        record.read_text().split("exit code ")[1][0] for record in tmp_path.glob("runs/*/attempt.txt")
    )
    assert records == ["0", "0", "0", "0", "1"]


def test_a_solver_that_keeps_failing_stops_the_campaign_with_its_cause(tmp_path, cli):
    path = command_case(tmp_path, "raise SystemExit('disk is full')")
    done = cli("run", path, "--out", tmp_path / "out", "--jobs", 1)
    assert done.returncode == 4 and "disk is full" in done.stderr
