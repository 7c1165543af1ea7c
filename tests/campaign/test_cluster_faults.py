"""A run that never ends, on workers with and without a nanny, and a scheduler that goes away."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import backanalysis
from backanalysis.campaign import cluster
from backanalysis.errors import SolverError
from tests.campaign.support import incline_case, lines, runs_of, set_faults, wait_until

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


@pytest.fixture
def sweep(tmp_path):
    """Starts a cluster and a sweep, and returns both once the sweep's last run hangs."""
    started = []

    def start(workers, nannies, campaign=""):
        found = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=nannies,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        )
        started.append(found)
        case = incline_case(tmp_path, campaign=campaign, after=workers - 1)
        future = thread.submit(
            backanalysis.sweep, case, workers, tmp_path / "out", scheduler=found.scheduler_address
        )
        wait_until(lambda: lines(tmp_path / "hanging") or future.done())
        set_faults(tmp_path)
        return found, future

    with ThreadPoolExecutor() as thread:
        yield start
        (tmp_path / "hanging").unlink(missing_ok=True)
        # Workers would otherwise spend half a minute on taking leave of a lost scheduler.
        with dask.config.set({"distributed.comm.timeouts.connect": 1}):
            for each in started:
                each.close()


def test_a_worker_that_is_restarted_after_a_timeout_finishes_the_campaign(tmp_path, sweep):
    _, future = sweep(1, nannies=True, campaign="timeout_s = 5")
    assert future.result(300).outcomes["error"] == 0
    assert backanalysis.status(tmp_path / "out")["failed_attempts"]["timeout"] >= 1


def test_a_last_worker_that_cannot_come_back_is_not_waited_for(sweep, monkeypatch):
    monkeypatch.setattr(cluster, "RESTART_TIMEOUT_S", 1)
    _, future = sweep(1, nannies=False, campaign="timeout_s = 5")
    with pytest.raises(SolverError, match="has not come back"):
        future.result(120)


def test_a_lost_scheduler_stops_the_campaign_and_loses_no_run(tmp_path, sweep, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 5)
    found, future = sweep(2, nannies=False)
    wait_until(lambda: backanalysis.status(tmp_path / "out")["runs"]["plain"] == 1)
    found.sync(found.scheduler.close)
    with pytest.raises(SolverError, match="Lost the dask scheduler"):
        future.result(300)
    backanalysis.sweep(tmp_path / "case.toml", 2, tmp_path / "out")
    assert [row["reason"] for row in runs_of(tmp_path / "out")] == ["", ""]
    assert len(lines(tmp_path / "ledger")) == 2
