"""Resuming, extending and refusing; and what a full disk or a damaged store does."""

import errno
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import backanalysis
from backanalysis.campaign.database import STORE_NAME
from backanalysis.campaign.store import Store, writing
from backanalysis.errors import InputError
from backanalysis.events import Progress, listening
from solver_adapters.limit_equilibrium import LimitEquilibriumAdapter
from tests.campaign import incline
from tests.campaign.support import (
    COHESION,
    FRICTION,
    edit,
    finish_by_hand,
    incline_case,
    lines,
    manual_case,
    read_csv,
    runs_of,
    solved_by_hand,
    wedge_case,
    write_csv,
)


@pytest.fixture
def solved(monkeypatch):
    """Every trial that reaches the limit-equilibrium solver."""
    trials, solve = [], LimitEquilibriumAdapter.solve

    def counting(self, prepared, trial):
        trials.append(trial)
        return solve(self, prepared, trial)

    monkeypatch.setattr(LimitEquilibriumAdapter, "solve", counting)
    return trials


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return backanalysis.run(wedge_case(folder), folder / "out")


@pytest.fixture
def copied(unbroken, tmp_path):
    shutil.copytree(unbroken.folder.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / "case.toml", tmp_path / "out"


def test_a_campaign_stopped_after_every_batch_repeats_no_run(unbroken, tmp_path, solved):
    case, stops = wedge_case(tmp_path), [0]

    def interrupt(event):
        if isinstance(event, Progress) and len(solved) > stops[-1]:
            stops.append(len(solved))
            raise KeyboardInterrupt

    while not (tmp_path / "out" / "result.json").exists():
        try:
            with listening(interrupt):
                result = backanalysis.run(case, tmp_path / "out")
        except KeyboardInterrupt:
            assert backanalysis.status(tmp_path / "out")["state"] == "interrupted"
            assert len(runs_of(tmp_path / "out")) == len(solved)
    assert len(stops) > 4
    assert runs_of(tmp_path / "out") == runs_of(unbroken.folder) and len(solved) == len(
        runs_of(result.folder)
    )
    assert (result.calibrated, result.intervals) == (unbroken.calibrated, unbroken.intervals)


def test_the_store_alone_restores_a_moved_campaign(unbroken, copied, solved):
    case, out = copied
    for path in set(out.iterdir()) - {out / STORE_NAME}:
        path.unlink()
    edit(case, "[campaign]", "# A remark, and a default spelt out.\n[campaign]\nseed = 1")
    assert backanalysis.run(case, out).intervals == unbroken.intervals
    assert not solved and runs_of(out) == runs_of(unbroken.folder)


@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        ("height_m = 40", "height_m = 45", "slope.height_m: 40 -> 45"),
        ("[10, 30]", "[12, 35]", "sets.basal.friction_deg: [10, 30] -> [12, 35]"),
        ('"70/235"', '"72/235"', "joints[2].orientation: '70/235' -> '72/235'"),
        ("[campaign]", "[campaign]\nseed = 2", "campaign.seed: 1 -> 2"),
        ('"limit-equilibrium"', '"fe"', "solver.name: 'limit-equilibrium' -> 'fe'"),
    ],
)
def test_a_changed_case_is_refused_with_the_difference(copied, old, new, difference):
    case, out = copied
    before = (out / "result.json").read_bytes()
    edit(case, old, new)
    with pytest.raises(InputError) as refusal:
        backanalysis.run(case, out)
    assert difference in str(refusal.value) and (out / "result.json").read_bytes() == before


@pytest.mark.parametrize(
    ("before", "after"),
    [("[30, 45]", "[8, 45]"), ("[10, 30]", "[10, 30]")],
    ids=["widened range", "larger budget"],
)
def test_an_extension_keeps_the_runs_and_finds_the_answer(unbroken, tmp_path, solved, before, after):
    case, out = (
        wedge_case(tmp_path, "max_runs = 20" if before == after else "max_runs = 200"),
        tmp_path / "out",
    )
    edit(case, "[10, 30]", before)
    assert backanalysis.run(case, out).status == "not_established"
    first = runs_of(out)
    edit(wedge_case(tmp_path), "[10, 30]", after)
    result = backanalysis.run(case, out)
    assert result.calibrated[FRICTION] == pytest.approx(unbroken.calibrated[FRICTION], abs=0.5)
    assert runs_of(out)[: len(first)] == first and len(solved) == len(runs_of(out))


def test_shear_tests_and_a_new_model_error_reweigh_the_runs_already_made(unbroken, copied, solved):
    case, out = copied
    tests = 'set = "basal"\nnormal_kpa = [50, 100, 200]\nshear_kpa = [26, 43, 75]'
    edit(case, "[campaign]", f"[evidence]\nmodel_error = 0.02\n[[evidence.shear_tests]]\n{tests}\n[campaign]")
    (low, high), (was_low, was_high) = (
        backanalysis.run(case, out).intervals[FRICTION],
        unbroken.intervals[FRICTION],
    )
    assert was_low < low < high < was_high and not solved


def test_a_tolerance_raised_in_the_middle_of_a_bracket_misreads_none_of_its_steps(tmp_path):
    case, out = manual_case(tmp_path, "ssr = false"), tmp_path / "out"
    while not (out.exists() and [row["stage"] for row in runs_of(out)].count("bracketing") > 1):
        asked = backanalysis.ask(out, case)
        write_csv(asked.path, list(map(solved_by_hand, read_csv(asked.path))))
        backanalysis.tell(out, asked.path)
    edit(case, "[campaign]", "[campaign]\nsrf_tolerance = 0.1")
    assert finish_by_hand(out, case).status == "calibrated"
    for row in (row for row in runs_of(out) if row["srf"]):
        true = incline.srf({key: float(row[key]) for key in (FRICTION, COHESION)})
        assert float(row["srf_low"]) <= true <= float(row["srf_high"])


def test_a_sweep_takes_more_runs_but_no_wider_range(tmp_path, solved):
    case, out = wedge_case(tmp_path), tmp_path / "out"
    backanalysis.sweep(case, 10, out)
    assert backanalysis.sweep(case, 25, out).runs["plain"] == len(solved) == 25
    with pytest.raises(InputError, match="holds a sweep"):
        backanalysis.run(case, out)
    edit(case, "[10, 30]", "[5, 30]")
    with pytest.raises(InputError, match="friction_deg"):
        backanalysis.sweep(case, 25, out)


def test_a_full_disk_loses_no_finished_run(tmp_path, monkeypatch):
    """SQLite's own cap on pages stands in for a disk that fills after the first run, but for the reserve."""
    write = Store.write

    def on_a_small_disk(store, change, patience_s=0.0):
        def capped():
            is_full = store.reserve.exists() and store.has_verdicts()
            store.rows(f"PRAGMA max_page_count = {1 if is_full else 1000}")
            return change()

        return write(store, capped, patience_s)

    case, out = incline_case(tmp_path), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(InputError, match="disk is full"):
        patch.setattr(Store, "write", on_a_small_disk)
        backanalysis.sweep(case, 40, out, jobs=2)
    assert 0 < backanalysis.status(out)["runs"]["plain"] == len(lines(tmp_path / "ledger")) < 40
    assert backanalysis.sweep(case, 40, out).runs["plain"] == len(lines(tmp_path / "ledger")) == 40


def test_files_that_are_not_ours_are_never_overwritten(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        backanalysis.run(wedge_case(tmp_path), tmp_path)
    assert (tmp_path / "runs.csv").read_text() == "mine"


def test_a_store_that_cannot_be_read_is_named(copied):
    case, out = copied
    with closing(sqlite3.connect(out / STORE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="later release"):
        backanalysis.run(case, out)
    (out / STORE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match=STORE_NAME):
        backanalysis.status(out)
    with pytest.raises(InputError, match="holds no campaign"):
        backanalysis.status(out.parent)


def test_a_campaign_that_another_computer_is_running_is_not_read_from_here(copied, monkeypatch):
    out = copied[1]
    with writing(out):
        assert backanalysis.status(out)["state"] == "calibrated"
        left_by_a_kill = (out / ".host").read_bytes()
        monkeypatch.setattr("socket.gethostname", lambda: "another")
        with pytest.raises(InputError, match="look at it from there"):
            backanalysis.status(out)
    (out / ".host").write_bytes(left_by_a_kill)
    assert backanalysis.status(out)["state"] == "calibrated"


def test_results_say_when_their_case_has_been_changed(copied):
    case, out = copied
    edit(case, "[campaign]", "# Only a remark.\n[campaign]")
    backanalysis.run(case, out)
    assert backanalysis.status(out)["edited"] is None
    edit(case, "height_m = 40", "height_m = 45")
    assert "has been changed" in backanalysis.predict(out, case, runs=8).warnings[-1]


def test_a_longer_file_of_shear_tests_keeps_the_runs(copied, solved):
    case, out = copied
    edit(case, "[campaign]", '[[evidence.shear_tests]]\nset = "basal"\nfile = "tests.csv"\n[campaign]')
    tests, intervals = "normal_kpa,shear_kpa\n100,45\n200,70\n400,142\n", []
    for text in (tests, tests + "800,270\n50,26\n"):
        case.with_name("tests.csv").write_text(text)
        intervals.append(backanalysis.run(case, out).intervals[FRICTION])
    assert intervals[0] != intervals[1] and not any(not trial.ssr for trial in solved)


def test_a_table_left_open_in_excel_does_not_hold_up_the_answer(copied, monkeypatch):
    (case, out), events, replace = copied, [], Path.replace

    def as_on_windows(source, target):
        if target.name == "runs.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    (out / "result.json").unlink()
    with listening(events.append):
        assert backanalysis.run(case, out).calibrated
    assert (out / "result.json").exists() and "runs.csv is out of date" in events[-1].text


def test_mended_prism_readings_keep_the_runs(tmp_path):
    case, out = manual_case(tmp_path), tmp_path / "out"
    edit(
        case,
        "[campaign]",
        '[[evidence.displacements]]\npoint = "P1"\nprisms = "p.csv"\nerror_m = 0.003\n[campaign]',
    )
    write_csv(tmp_path / "runs.csv", [{FRICTION: 20, COHESION: 10, "srf": 1.1}])
    for last_mm, recorded in ((300, 1), (30, 0)):
        (tmp_path / "p.csv").write_text(f"date,movement_mm\n2014-01-01,0\n2014-01-20,{last_mm}\n")
        assert backanalysis.tell(out, tmp_path / "runs.csv", case).recorded == recorded
