"""Campaigns that earlier releases stored. stored/remake.py adds the present format's."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import backanalysis
from backanalysis.campaign.database import FORMAT_VERSION, STORE_NAME
from backanalysis.campaign.view import open_campaign
from backanalysis.errors import InputError
from tests.campaign.support import FRICTION, edit, wedge_case, write_case


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_campaign_opens_reports_and_resumes(tmp_path, version):
    shutil.copy(Path(__file__).with_name("stored") / f"format-{version}.sqlite", tmp_path / STORE_NAME)
    stored = open_campaign(tmp_path)
    assert stored.status["state"] == "calibrated"
    assert stored.result["calibrated"][FRICTION] == pytest.approx(18, abs=0.2)
    assert stored.model().joint_names == ("bedding", "fault") and stored.field().displacement_m.any()

    result = backanalysis.ask(tmp_path, write_case(tmp_path, stored.case_text))
    assert result.calibrated == stored.result["calibrated"]
    assert open_campaign(tmp_path).runs == stored.runs
    assert f"{result.calibrated[FRICTION]:.4g}" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_stored_case_that_is_now_refused_goes_on_once_it_is_spelled_anew(tmp_path):
    shutil.copy(Path(__file__).with_name("stored") / "format-1.sqlite", tmp_path / STORE_NAME)
    with closing(sqlite3.connect(tmp_path / STORE_NAME, isolation_level=None)) as store:
        store.execute("UPDATE decisions SET data = replace(data, '45/105', '045/95') WHERE kind = 'start'")
    stored = open_campaign(tmp_path)
    with pytest.raises(InputError, match="stored case; .* --case"):
        backanalysis.ask(tmp_path)

    case = write_case(tmp_path, stored.case_text.replace("045/95", "45/096"))
    with pytest.raises(InputError, match=r"joints\[1\].orientation"):
        backanalysis.ask(tmp_path, case)
    edit(case, "45/096", "45/095")
    assert backanalysis.ask(tmp_path, case).calibrated == stored.result["calibrated"]
    assert backanalysis.ask(tmp_path).runs == stored.result["runs"]


def test_the_runs_of_a_forecast_that_was_stored_without_a_summary_are_reported(tmp_path):
    backanalysis.sweep(wedge_case(tmp_path), 3, out := tmp_path / "out")
    with closing(sqlite3.connect(out / STORE_NAME, isolation_level=None)) as store:
        bare = "json_object('runs', json_extract(data, '$.runs'))"
        store.execute(f"UPDATE decisions SET data = {bare} WHERE kind = 'result'")
    assert "The runs are made." in backanalysis.write_report(out).read_text(encoding="utf-8")
