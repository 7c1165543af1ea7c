import io
import json
import re
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

import backanalysis
from backanalysis.calibration.inference import calibrate
from backanalysis.calibration.problem import Problem, Run
from backanalysis.campaign.view import open_campaign
from backanalysis.case import load_case
from backanalysis.errors import InputError
from backanalysis.files.tables import read_table
from backanalysis.report.campaign.document import campaign_report
from backanalysis.report.campaign.wording import amount
from backanalysis.solver import Outcome
from tests.report.conftest import write_wedge

FRICTION = "Störung 断层.friction_deg"


def figure_names(folder):
    return {figure.name for figure in campaign_report(open_campaign(folder)).figures}


def tiles(page):
    return {tile[0]: tile[1:] for tile in page.sections[0].parts[0].items}


def problem_and_runs(folder):
    """From the case file and runs.csv alone."""
    case = load_case(folder.parent / "case.toml")
    runs = []
    table = pd.read_csv(folder / "runs.csv", float_precision="round_trip")
    for row in table.replace({np.nan: None}).to_dict("records"):
        bracket = (row["srf_low"], row["srf_high"])
        outcome = Outcome(
            row["outcome"], row["max_displacement_m"], row["srf"], bracket if any(bracket) else None
        )
        parameters = {key: row[key] for key in case.midpoint()}
        runs.append(Run("", parameters, row["ssr"], outcome))
    return Problem.of(case), runs


def test_the_report_draws_offline_with_names_as_text_and_prints_its_3d_views(forest, open_page):
    page = open_page(forest / "report.html")
    assert "Störung 断层 friction" in page.locator(".answer").text_content()
    assert "<i>awkward</i>" in page.locator(".subtitle").text_content()
    assert page.locator("#joints .legendtext").all_text_contents() == ["<script>alert(1)</script>", "=1+1"]
    assert page.locator(".chart").count() == page.locator(".js-plotly-plot").count() > 15

    camera = "document.querySelector('#blocks .chart').layout.scene.camera.eye.x"
    before, view = page.evaluate(camera), page.locator("#blocks .chart")
    view.drag_to(view, source_position={"x": 300, "y": 300}, target_position={"x": 500, "y": 300}, steps=3)
    assert page.evaluate(camera) != pytest.approx(before)

    page.emulate_media(media="print")
    printed = np.asarray(
        Image.open(io.BytesIO(page.locator("#displacement .still").screenshot())).convert("L")
    )
    assert np.mean(printed < 240) > 0.05


def test_a_forest_report_has_every_figure(forest):
    assert figure_names(forest) >= {
        *("blocks", "joints", "stereonet", "displacement", "intervals", "cohesion_friction_1"),
        *("learning_curves", "importance_history", "actual_against_predicted", "confusion_matrix"),
        *("importance_classification", "shap_classification", "shap_regression"),
        *("displacement_against_input", "convergence_against_input", "srf_against_input"),
    }


def test_every_headline_number_can_be_recomputed_from_runs_csv(forest):
    runs = read_table(forest / "runs.csv")
    shown = tiles(campaign_report(open_campaign(forest)))
    row = runs.texts("run").index(shown["SRF of this set"][1].removeprefix("from run "))
    ssr, outcomes = sum(runs.flags("ssr")), runs.texts("outcome")
    low, high = calibrate(*problem_and_runs(forest), seed=1).intervals[FRICTION]
    assert shown["SRF of this set"][0] == f"{runs.numbers('srf', blank_ok=True)[row]:.3f}"
    assert shown["Störung 断层 friction"] == (
        f"{runs.numbers(FRICTION)[row]:.1f}°",
        f"90%: {low:.1f} to {high:.1f}°",
    )
    assert shown["Solver runs"] == (str(len(runs)), f"{len(runs) - ssr} plain, {ssr} SSR")
    assert shown["Stable / collapsed"][0] == f"{outcomes.count('stable')} / {outcomes.count('collapsed')}"


def test_an_active_report_shows_its_learning_and_what_each_observation_added(active):
    assert figure_names(active) >= {"learning_curves", "importance", "narrowing", "srf_against_input"}


def test_the_answer_names_its_cohesion_its_block_and_what_was_taken_as_known(forest):
    page = campaign_report(open_campaign(forest))
    assert "Störung 断层 cohesion at 10 kPa" in page.answer
    assert re.search("every ranged input free to vary: [^:]*friction .* take the two together", page.answer)
    assert "m³) slides on <script>alert(1)</script> and =1+1" in page.answer
    assert re.search("Held fixed in the search[^<]*断层 cohesion 10 kPa", page.body())
    assert re.search("Taken as known: [^<]*steep friction 20°, cohesion 10 kPa", page.body())


def test_the_models_warnings_stand_beside_the_answer(forest, monkeypatch):
    campaign = open_campaign(forest)
    model = replace(campaign.model(), warnings=("It touches the boundary.",), notes=("A plane was fitted.",))
    monkeypatch.setattr(type(campaign), "model", lambda self: model)
    page = campaign_report(campaign)
    assert page.sections[0].parts[-1].text == "It touches the boundary."
    assert "A plane was fitted." in page.body()


@pytest.mark.parametrize("name", ["joints.csv", "campaign.xlsx"])
def test_export_leaves_the_engineers_files_alone(forest, tmp_path, name):
    (tmp_path / name).write_text("45,105")
    with pytest.raises(InputError, match=f"{name}: is not listed as exported"):
        backanalysis.export(forest, tmp_path, ["csv", "xlsx"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["45,105"]


def test_export_leaves_no_draws_of_an_earlier_answer(active, too_strong, tmp_path):
    assert tmp_path / "draws.csv" in backanalysis.export(active, tmp_path, ["csv"])
    (own := tmp_path / "notes.csv").touch()
    written = backanalysis.export(too_strong, tmp_path, ["csv"])
    assert tmp_path / "draws.csv" not in written
    assert set(tmp_path.glob("*.csv")) == {*written, own}


@pytest.mark.parametrize(
    ("key", "values", "written"),
    [
        ("water.elevation_m", (1231.2345, 1233.789), "1,231.2 to 1,233.8 m"),
        ("a.friction_deg", (18.0012345,), "18.0°"),
        ("a.stiffness_ratio", (0.08, 0.12), "0.08 to 0.12"),
        ("a.cohesion_kpa", (0.0,), "0 kPa"),
    ],
)
def test_rounding_keeps_the_ends_of_an_interval_apart(key, values, written):
    assert amount(key, *values) == written


def test_a_campaign_that_established_nothing_offers_no_strength(too_strong):
    page = campaign_report(open_campaign(too_strong))
    reason = json.loads((too_strong / "result.json").read_bytes())["summary"]
    assert (page.tone, page.answer) == ("bad", f"Not established. {reason}")
    assert "90% interval" not in page.body()


def test_evidence_in_conflict_is_shown_and_not_averaged(tmp_path):
    more = '[campaign]\nstrategy = "active"\n[[evidence.shear_tests]]\nset = "Störung 断层"\n'
    more += "normal_kpa = [50, 100, 200]\nshear_kpa = [70, 130, 250]\nscale_error = 0.02"
    backanalysis.run(write_wedge(tmp_path, "[10, 55]", more), tmp_path / "out", "limit-equilibrium", jobs=1)
    page = campaign_report(open_campaign(tmp_path / "out"))
    assert page.answer.startswith("Not established.")
    assert "Misfit at the best fit" in page.body()
    assert "Confirmed set" not in page.body()


def test_an_unfinished_campaign_says_so(waiting, cli):
    assert cli("report", waiting).returncode == 0
    html = (waiting / "report.html").read_text(encoding="utf-8")
    assert "No answer yet" in html
    assert "Confirmed set" not in html


def test_an_outside_solver_needs_no_geometry_and_its_failures_are_listed(outside_sweep, open_page):
    outcomes = read_table(outside_sweep / "runs.csv").texts("outcome")
    page = open_page(backanalysis.write_report(outside_sweep))
    share = outcomes.count("collapsed") / (len(outcomes) - outcomes.count("error"))
    assert page.locator(".tiles strong").first.text_content() == f"{share:.1%}"
    assert page.locator("td", has_text="failed: crash").count() == outcomes.count("error") > 0
    assert backanalysis.export(outside_sweep, formats=["vtu"]) == []


def test_export_needs_no_display_and_keeps_names_and_coordinates(forest, cli, tmp_path, monkeypatch):
    import pyvista

    monkeypatch.delenv("DISPLAY", raising=False)
    formats = [part for name in ("csv", "xlsx", "svg", "vtu") for part in ("--format", name)]
    assert cli("export", forest, "--out", tmp_path, *formats).returncode == 0
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == figure_names(forest)
    assert (tmp_path / "runs.csv").read_bytes() == (forest / "runs.csv").read_bytes()
    joint = openpyxl.load_workbook(tmp_path / "campaign.xlsx")["joints"]["B3"]
    assert (joint.value, joint.data_type) == ("=1+1", "s")
    assert "'=1+1" in (tmp_path / "joints.csv").read_text(encoding="utf-8")
    blocks, solved = (pyvista.read(tmp_path / f"{name}.vtu") for name in ("blocks", "displacement"))
    assert solved.bounds == pytest.approx(blocks.bounds, abs=1e-3)
    assert blocks.bounds.y_min < 7_500_000 < blocks.bounds.y_max
    volumes = read_table(tmp_path / "blocks.csv").numbers("volume_m3")
    assert solved.volume == pytest.approx(volumes.sum(), rel=1e-6)


@pytest.mark.parametrize("command", ["report", "export", "watch", "serve"])
def test_a_folder_with_no_campaign_is_bad_input(command, cli, tmp_path):
    done = cli(command, tmp_path, timeout=300)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert str(tmp_path) in done.stderr
