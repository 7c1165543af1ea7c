"""Campaigns that earlier releases stored. stored/remake.py adds the present format's."""

import shutil
from pathlib import Path

import pytest

import backanalysis
from backanalysis.campaign.database import FORMAT_VERSION, STORE_NAME
from backanalysis.campaign.view import open_campaign
from tests.campaign.support import FRICTION, write_case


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
