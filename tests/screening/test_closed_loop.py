"""From a real campaign to its map."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import shapely
from typer.testing import CliRunner

import backanalysis
from backanalysis.cli import app
from backanalysis.errors import BackanalysisError, ExitCode, InputError
from backanalysis.files.tables import write_table
from backanalysis.susceptibility.inventory import Inventory
from backanalysis.susceptibility.screening.domains import _structures
from backanalysis.susceptibility.screening.settings import StudySet
from cases.next_wall.build import write
from tests.screening.pits import CRACK, WEDGE_CASE, at, cone, layer, plane_wall, screened

ON_FACE = (0, 8)
RANGES = "friction_deg = [10, 45]\ncohesion_kpa = [5, 40]"


def case_text(basal=RANGES, more=""):
    return WEDGE_CASE.format(basal=basal, more=f'{more}\n[campaign]\nstrategy = "active"')


def calibrated(folder, text):
    (folder / "case.toml").write_text(text)
    backanalysis.run(folder / "case.toml", folder / "campaign", jobs=1)
    return folder / "campaign"


def saved(dem, folder):
    write(folder / "pit.tif", dem.heights, dem.grid)
    return folder / "pit.tif"


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    return calibrated(tmp_path_factory.mktemp("failure"), case_text())


def test_with_nothing_else_set_the_back_analysed_wall_comes_out_near_one(tmp_path, campaign):
    dem, out = plane_wall(), tmp_path / "map"
    arguments = ["map", "--dem", saved(dem, tmp_path), "--calibration", campaign, "--out", out]
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    assert at(dem, layer(out, "factor_of_safety_median"), *ON_FACE) == pytest.approx(1, abs=0.02)
    assert at(dem, layer(out, "probability_of_failure"), *ON_FACE) == pytest.approx(0.5, abs=0.1)
    record = json.loads((out / "metrics.json").read_text())["screening"]["campaigns"]
    assert record["pit"]["folder"] == str(campaign.resolve())
    for path in out.rglob("*.tif"):
        with rasterio.open(path) as file:
            assert json.loads(file.tags()["campaigns"]) == record


def test_calibrated_strength_goes_only_to_its_own_sets_and_those_matched_to_them(tmp_path, campaign):
    with pytest.raises(InputError, match="sets.cross: was not calibrated; match it with like"):
        screened(plane_wall(), tmp_path, campaign, sets={"cross": {"orientation": "40/185"}})
    sets = {"cross": {"orientation": "40/185", "like": "basal"}}
    basal, _, cross = (
        screened(plane_wall(), tmp_path, campaign, sets=sets).domains[0].rock("calibrated").families
    )
    assert np.array_equal(cross.strength.tan_friction, basal.strength.tan_friction)


def test_a_set_scatters_as_much_as_its_joints_in_the_case_differ():
    joints = {"basal": [("upper", 30, 100), ("lower", 54, 100)]}
    calibration = SimpleNamespace(sets={}, joints=joints)
    [structure] = _structures("basal", StudySet(), None, calibration, "study")
    assert (structure.dip_deg, structure.scatter_deg) == pytest.approx((42, 12))


def test_a_forecast_may_take_the_residual_strength(tmp_path, campaign):
    sets = {name: {"residual_friction_deg": 10} for name in ("basal", "steep")}
    dem, scenarios = plane_wall(), [{"name": "sheared", "strength": "residual"}]
    screened(dem, tmp_path, campaign, sets=sets, scenarios=scenarios)
    peak, residual = (
        at(dem, layer(folder, "factor_of_safety_median"), *ON_FACE)
        for folder in (tmp_path, tmp_path / "scenarios" / "sheared")
    )
    assert peak == pytest.approx(1, abs=0.03) and residual < 0.5


def test_the_water_of_a_wet_failure_is_not_assumed_in_the_forecast(tmp_path):
    wet, dem = calibrated(tmp_path, case_text(more="[water]\nru = 0.2")), plane_wall()
    with pytest.raises(InputError, match="screening.ru: missing"):
        screened(dem, tmp_path, wet)
    factors = []
    for ru in (0.2, 0):
        screened(dem, tmp_path, wet, ru=ru)
        factors.append(at(dem, layer(tmp_path, "factor_of_safety_median"), *ON_FACE))
    assert factors[0] == pytest.approx(1, abs=0.03) and factors[1] > 1.2


def test_a_wall_that_failed_behind_a_tension_crack_is_mapped_with_one(tmp_path):
    text = case_text("friction_deg = [5, 15]\ncohesion_kpa = [20, 90]", CRACK.format(11))
    dem, cracked = plane_wall(), calibrated(tmp_path, text)
    factors = []
    for table in ({}, {"tension_crack": False}):
        screened(dem, tmp_path, cracked, **table)
        factors.append(at(dem, layer(tmp_path, "factor_of_safety_median"), *ON_FACE))
    assert factors[0] == pytest.approx(1, abs=0.02) and factors[1] > 1.04


def test_a_campaign_that_is_not_established_gives_no_map_even_beside_older_draws(tmp_path, campaign):
    refused = calibrated(tmp_path, case_text("friction_deg = [60, 70]\ncohesion_kpa = [200, 300]"))
    for name in ("posterior.json", "draws.csv"):
        shutil.copy(campaign / name, refused)
    with pytest.raises(BackanalysisError, match="not established") as raised:
        backanalysis.map(dem=saved(plane_wall(), tmp_path), calibration=refused, out=tmp_path / "map")
    assert raised.value.exit_code == ExitCode.NOT_ESTABLISHED
    assert not list(tmp_path.glob("map/*.tif"))


def test_a_failure_with_no_known_place_cannot_flatter_the_mechanics(tmp_path, campaign):
    dem = plane_wall()
    result = screened(dem, tmp_path, campaign, sets={name: {"scatter_deg": 0} for name in ("basal", "steep")})
    slides = shapely.points([(0, -50), ON_FACE, (0, 60)])
    inventory = Inventory("slides", slides, np.zeros(3), slides[:0])
    assert result.not_to_score([inventory]) == [slides[1]]


def test_one_study_goes_from_failure_to_learner_and_leaves_that_failure_out_of_the_score(tmp_path):
    saved(cone(), tmp_path)
    azimuths = np.radians(np.linspace(-80, 10, 30))
    slides = np.column_stack([np.sin(azimuths), np.cos(azimuths)]) * np.resize([64, 71, 78], 30)[:, None]
    write_table(tmp_path / "slides.csv", ["x", "y"], slides.tolist())
    (tmp_path / "case.toml").write_text(case_text())
    (tmp_path / "study.toml").write_text(
        'dem = { file = "pit.tif", factors = ["slope", "elevation"] }\ninventory = "slides.csv"\n'
        'models = [{ name = "logistic" }]\nvalidation = { repeats = 1, folds = 3, buffer_m = 0 }\n'
        f'[screening]\ncase = "case.toml"\ndraws = 100\ncalibrated_on = [{slides[7].tolist()}]\n'
    )
    metrics = backanalysis.map(tmp_path / "study.toml", out=tmp_path / "map").metrics
    assert metrics["samples"]["landslides"] == len(slides) - 1
    assert metrics["groups"]["both"]["auc"] > metrics["groups"]["terrain"]["auc"]
    assert (tmp_path / "map" / "shap" / "probability_of_failure.tif").is_file()
