"""Campaigns whose own process, workers or solver are stopped, killed or at fault."""

import os
import signal
import sys

import psutil
import pytest

import backanalysis
from backanalysis.campaign import failures
from backanalysis.campaign.view import open_campaign
from backanalysis.errors import InputError
from backanalysis.solver import Outcome
from tests.campaign import incline
from tests.campaign.support import (
    incline_case,
    is_alive,
    launched,
    lines,
    runs_of,
    set_faults,
    wait_until,
    wedge_case,
)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return backanalysis.run(incline_case(folder), folder / "out", jobs=1)


@pytest.mark.parametrize("how", ["kill", "ctrl-c"])
def test_a_stopped_campaign_leaves_no_process_and_resumes(tmp_path, unbroken, how):
    if how == "ctrl-c" and sys.platform == "win32":
        pytest.skip("Windows cannot send Ctrl-C to one process group")
    case, out = incline_case(tmp_path, after=5), tmp_path / "out"
    with launched("run", case, "--out", out, "--jobs", 2) as process:
        wait_until(lambda: len(lines(tmp_path / "hanging")) == 2)
        status = backanalysis.status(out)
        assert (status["state"], status["workers"]) == ("running", 2)
        with pytest.raises(InputError, match="another process"):
            backanalysis.run(case, out)
        family = process.children(recursive=True)
        assert len(family) >= 4
        process.kill() if how == "kill" else os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=120)
    wait_until(lambda: not any(map(is_alive, family)), 60)
    if how == "ctrl-c":
        assert process.returncode == 130 and "Finished runs are kept" in output
        assert "Traceback" not in output
    assert backanalysis.status(out)["state"] == "interrupted"

    set_faults(tmp_path)
    assert backanalysis.run(case, out, jobs=2).intervals == unbroken.intervals
    assert runs_of(out) == runs_of(unbroken.folder)
    ledger = lines(tmp_path / "ledger")
    assert len(ledger) == len(set(ledger))


def test_one_run_in_five_crashing_or_hanging_leaves_the_answer_right(tmp_path):
    case = incline_case(tmp_path, "timeout_s = 3\nretries = 0", "seed = 3", flaky=0.2)
    result = backanalysis.run(case, tmp_path / "out", jobs=2)
    assert incline.srf(result.calibrated) == pytest.approx(1, abs=0.005)
    campaign = open_campaign(tmp_path / "out")
    assert set(campaign.status["failed_attempts"]) == {"crash", "timeout"}
    assert any("the mesh is tangled" in outcome.log for _, outcome in campaign.failed_attempts)
    failed = {run.number for run in campaign.runs if run.outcome.outcome == "error"}
    assert failed and failed.isdisjoint(campaign.latest("diagnostics")["numbers"])
    assert not any(psutil.pid_exists(int(line)) for line in lines(tmp_path / "hanging"))


def test_a_solver_that_keeps_failing_exits_with_4_and_its_runs_are_tried_again(tmp_path, cli):
    case, out = incline_case(tmp_path, "retries = 0", broken=True), tmp_path / "out"
    done = cli("sweep", case, "--runs", 12, "--out", out)
    assert done.returncode == 4 and "the mesh is tangled" in done.stderr
    assert len(lines(tmp_path / "attempts")) < 12 and backanalysis.status(out)["state"] == "failed"
    set_faults(tmp_path)
    found = backanalysis.sweep(case, 12, out)
    assert (found.runs["plain"], found.outcomes["error"]) == (12, 0)


def test_the_campaigns_own_time_limit_ends_a_worker_and_its_solver(tmp_path):
    case = incline_case(tmp_path, "retries = 0", "timeout_s = 3", after=0)
    found = backanalysis.sweep(case, 1, tmp_path / "out")
    assert found.probability_of_failure is None and runs_of(tmp_path / "out")[0]["reason"] == "timeout"
    hanging = {int(line) for line in lines(tmp_path / "hanging")}
    wait_until(lambda: not any(each.pid in hanging and is_alive(each) for each in psutil.process_iter()), 60)


def test_a_missing_licence_uses_up_no_retry_but_ends_the_campaign():
    policy, refused = (
        failures.Failures(has_worked=True),
        Outcome("error", reason="licence", message="no seat"),
    )
    for _ in failures.LICENCE_PAUSES_S:
        assert not policy.is_final(1, refused, retries=0) and not policy.reason_to_stop()
    assert not policy.is_final(1, refused, retries=0) and "no seat" in policy.reason_to_stop()


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **loopback) as found:
        yield found


def test_a_mesh_travels_to_the_cluster(tmp_path, cluster):
    case = wedge_case(tmp_path, solver='name = "fe"\nmesh_size_m = 60')
    for name, scheduler in (("here", None), ("there", cluster.scheduler_address)):
        backanalysis.sweep(
            case, 8, tmp_path / name, ssr=True, jobs=2 if scheduler else 1, scheduler=scheduler
        )
    here, there = ([float(row["srf"]) for row in runs_of(tmp_path / name)] for name in ("here", "there"))
    assert there == pytest.approx(here, rel=1e-3)


def test_a_dask_worker_killed_mid_run_changes_nothing(tmp_path, cluster, unbroken):
    case, out = incline_case(tmp_path, "retries = 0", after=12), tmp_path / "out"
    with launched("run", case, "--out", out, "--scheduler", cluster.scheduler_address) as process:
        wait_until(lambda: len(lines(tmp_path / "hanging")) == 2)
        set_faults(tmp_path)
        doomed = psutil.Process(int(lines(tmp_path / "hanging")[0]))
        workers = {nanny.pid for nanny in cluster.workers.values()}
        next(each for each in doomed.parents() if each.pid in workers).kill()
        (tmp_path / "hanging").unlink()
        output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, output
    assert backanalysis.status(out)["failed_attempts"] == {"cancelled": 1}
    assert runs_of(out) == runs_of(unbroken.folder)
