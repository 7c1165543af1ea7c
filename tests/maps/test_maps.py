"""Whole maps: their files, their report, the shipped studies and real data."""

import json
import re
import sqlite3
import tomllib
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import backanalysis
from backanalysis.errors import InputError
from backanalysis.files.rasters import read_aligned
from backanalysis.susceptibility import study as schema
from backanalysis.susceptibility import validation
from backanalysis.susceptibility.recipe import fit
from cases import synthetic_site
from tests.maps import sites
from tests.maps.sites import NORTH, WEST

CASES = Path(synthetic_site.__file__).parent
HEIGHTS, GRID = sites.hills(), sites.grid()
HOSTILE = ["<img src=x onerror=alert(1)>", "</script><script>alert(2)</script>", "=1+1", "断层 $x_{$"]


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    """The default recipe on fewer folds, with a mesa that nobody searched."""
    folder, heights = sites.write_site(tmp_path_factory.mktemp("default")), HEIGHTS.copy()
    heights[:3, :3], heights[-1, -1] = 2000, np.nan
    sites.write_raster(folder / "dem.tif", heights, GRID)
    area = shapely.box(*GRID.bounds) - shapely.box(WEST, NORTH - 50, WEST + 50, NORTH)
    study = folder / "study.toml"
    study.write_text(re.sub("models.*", "", sites.QUICK), encoding="utf-8")
    files = {"dem": folder / "dem.tif", "inventory": folder / "slides.gpkg"}
    files["area"] = sites.write_vector(folder / "area.gpkg", [area])
    return backanalysis.map(study, **files, out=folder / "map", explain=[f"{WEST + 405},{NORTH - 405}"])


def test_the_default_finds_the_planted_cause(default):
    score, on = sites.read_raster(default.folder / "susceptibility.tif")
    assert on == GRID and np.isnan(score).sum() == 1 and 0 <= np.nanmin(score) < np.nanmax(score) <= 1
    assert spearmanr(score.ravel(), np.hypot(*np.gradient(HEIGHTS)).ravel(), nan_policy="omit")[0] > 0.8
    assert default.status == "mapped" and default.metrics["auc_spatial"] > 0.75
    assert next(iter(default.metrics["factors"])) in ("slope", "relief", "slope_near")


def test_the_files_bear_out_the_figures(default):
    metrics = json.loads((default.folder / "metrics.json").read_text(encoding="utf-8"))
    folds = pd.read_csv(default.folder / "samples.csv").groupby("fold_1")
    aucs = [roc_auc_score(fold.label, fold.score_1) for _, fold in folds]
    assert metrics["auc_spatial"] == pytest.approx(np.mean(aucs))
    classes, _ = sites.read_raster(default.folder / "classes.tif")
    classes[:5, :5] = 0
    assert [row["area_km2"] for row in metrics["classes"]] == pytest.approx(
        np.bincount(classes.ravel())[1:6] / 1e4
    )
    fitted, unseen = (
        [row[key] for row in metrics["classes"]] for key in ("share_of_landslides", "share_of_held_out")
    )
    assert sum(unseen) == pytest.approx(1) and unseen[-1] < fitted[-1]


def test_ground_unlike_any_sample_is_marked(default):
    beyond, _ = sites.read_raster(default.folder / "extrapolation.tif")
    assert (beyond[:3, :3] == 2).all() and (beyond == 0).mean() > 0.8


def test_every_layer_carries_its_style(default):
    for raster in default.folder.rglob("*.tif"):
        assert ElementTree.parse(raster.with_suffix(".qml")).find("pipe/rasterrenderer") is not None
    with closing(sqlite3.connect(default.folder / "susceptibility.gpkg")) as package:
        ((table, style),) = package.execute(
            "select f_table_name, styleQML from layer_styles where useAsDefault"
        )
    renderer = ElementTree.fromstring(style).find("renderer-v2")
    column = gpd.read_file(default.folder / "susceptibility.gpkg", layer=table)[renderer.get("attr")]
    assert [int(entry.get("value")) for entry in renderer.iter("category")] == column.tolist()


def test_the_report_draws_offline_and_its_map_zooms(default, open_page):
    page = open_page(default.folder / "report.html")
    score = sites.read_raster(default.folder / "susceptibility.tif")[0][40, 40]
    text = page.inner_text("body")
    assert "relative susceptibility" in text and re.search(rf"At \(500405, 2999595\).* to {score:.2f}", text)
    assert page.locator(".chart").count() == page.locator(".chart.js-plotly-plot").count() > 10
    chart = page.locator(".chart").first
    chart.get_by_text("Classes").click()
    page.wait_for_function("() => document.querySelector('.chart').layout.images[1].visible")
    box = chart.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + 200, steps=2)
    page.mouse.up()
    page.wait_for_function(
        "() => document.querySelector('.chart').layout.xaxis.range.reduce((a, b) => b - a) < 400"
    )


def write_table(folder, label=None, **more):
    planted = sites.planted()
    columns = dict(zip(("x", "y"), planted.xy.T, strict=True)) | {HOSTILE[0]: planted.values[:, 0]}
    sites.write_csv(
        folder / "table.csv", **columns, **more, label=(planted.label if label is None else label) * 1
    )
    return sites.write_study(folder, 'table = "table.csv"', dem=None, inventory=None)


def test_hostile_names_stay_text(tmp_path, open_page):
    rocks = np.take(HOSTILE, np.argsort(np.argsort(sites.planted().values[:, 0])) // 75)
    study = write_table(tmp_path, **{HOSTILE[1]: rocks, HOSTILE[2]: np.arange(300) % 7})
    study.write_text(f"# {HOSTILE[1]}\n{study.read_text(encoding='utf-8')}", encoding="utf-8")
    out = backanalysis.map(study, out=tmp_path / "map").folder
    text = open_page(out / "report.html").inner_text("body")
    assert all(name in text for name in HOSTILE)
    for table in out.glob("*.csv"):
        assert not re.search('(^|,)"?=', table.read_text(encoding="utf-8-sig"), re.MULTILINE)


def test_labels_of_chance_are_not_established(tmp_path):
    result = backanalysis.map(write_table(tmp_path, np.arange(300) % 2), out=tmp_path / "map")
    assert result.status == "not_established" and "Do not plan from this map" in result.lines[0]


def test_a_column_that_gives_the_label_away_is_refused(tmp_path):
    with pytest.raises(InputError, match="'count' gives the label away"):
        backanalysis.map(write_table(tmp_path, count=3 * sites.planted().label), out=tmp_path / "map")


def test_classes_that_give_the_label_away_are_refused(tmp_path):
    kinds = np.where(sites.planted().label, np.resize(["flow", "slide"], 300), "none")
    with pytest.raises(InputError, match="'kind' gives the label away"):
        backanalysis.map(write_table(tmp_path, kind=kinds), out=tmp_path / "map")


def test_held_out_classes_do_not_depend_on_the_scale_of_a_fold_s_scores(site, monkeypatch):
    def held_out():
        classes = backanalysis.map(sites.write_study(site), out=site / "map").metrics["classes"]
        return [row["share_of_held_out"] for row in classes]

    usual = held_out()
    monkeypatch.setattr(
        validation, "fit", lambda *given: replace(fit(*given), weights={"rank-logistic": 0.125})
    )
    assert held_out() == usual and usual[-1] > usual[0]


def test_coarse_outlines_hide_no_cell_of_the_highest_class(site, monkeypatch):
    monkeypatch.setattr("backanalysis.susceptibility.outputs.OUTLINED_CELLS", 800)
    backanalysis.map(sites.write_study(site), out=site / "map")
    zones = gpd.read_file(site / "map/susceptibility.gpkg", layer="susceptibility").set_index("name")
    inside = shapely.contains_xy(zones.geometry["very high"], *sites.coordinates(GRID))
    assert inside[sites.read_raster(site / "map/classes.tif")[0] == 5].all()
    assert zones.area.sum() == pytest.approx(810**2) and inside.mean() < 0.5


def test_polygons_get_zonal_statistics_and_a_second_map_leaves_nothing_of_the_first(site):
    backanalysis.map(sites.write_study(site, "output.factors = true"), out=site / "map")
    assert np.array_equal(sites.read_raster(site / "map/factors/elevation.tif")[0], HEIGHTS)
    corners = [(WEST + 80 * column, NORTH - 80 * row) for row in range(10) for column in range(10)]
    boxes = [shapely.box(x, y - 80, x + 80, y) for x, y in corners]
    sites.write_vector(site / "units.gpkg", boxes, name=[f"B{index}" for index in range(100)])
    units = (
        'units = { kind = "polygons", file = "units.gpkg", id = "name", statistics = ["mean", "max", "std"] }'
    )
    backanalysis.map(sites.write_study(site, units), out=site / "map", explain=["B12"])
    found = gpd.read_file(site / "map/susceptibility.gpkg", layer="susceptibility").set_index("unit")
    statistics = found.loc["B12", ["value_elevation", "value_elevation_max", "value_elevation_std"]].tolist()
    under = HEIGHTS[8:16, 16:24]
    assert statistics == pytest.approx([under.mean(), under.max(), under.std()], rel=1e-5)
    assert found.landslides.sum() == 60 and not list(site.glob("map/*/*"))


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    synthetic_site.build(folder)
    return folder


@pytest.mark.parametrize("name", ["jinsha", "ruijin", "sijiaying", "xichang"])
def test_each_shipped_study_finds_what_was_planted_on_a_small_budget(synthetic, monkeypatch, name):
    path = CASES / f"susceptibility_{name}" / "study.toml"
    keys = tomllib.loads(path.read_text(encoding="utf-8"))
    keys |= {
        "validation": {"folds": 2, "repeats": 1},
        "explain": keys.get("explain", {}) | {"map_cells": 100},
    }
    keys["choice"]["trials"] = 1
    for model in keys["models"]:
        if model["name"] in ("forest", "xgboost", "lightgbm"):
            model["settings"] = {"n_estimators": 8}
    study = schema.Study(schema.Settings.model_validate(keys), name, synthetic)
    monkeypatch.setattr("backanalysis.api.maps.load_study", lambda *_: study)
    metrics = backanalysis.map(path, out=synthetic / name).metrics
    assert any("Measured on 2024-05-16, after 160" in text for text in metrics["warnings"]) == (
        name == "xichang"
    )
    if "later_inventory" in keys:
        assert metrics["later_inventory"]["landslides"] == 50 and metrics["later_inventory"]["auc"] > 0.6
    if name == "jinsha":
        areas = gpd.read_file(synthetic / name / "susceptibility.gpkg", layer="susceptibility")
        assert areas.active_landslide[areas.landslides > 0].all() and not areas.active_landslide.all()
        # A hundred areas are too few for so small a budget to beat chance, so the outlines are checked.
        assert areas.landslides.sum() == len(gpd.read_file(synthetic / "active_landslides.gpkg"))
        assert areas.area.sum() < 0.1 * synthetic_site.SIDE_M**2
    else:
        assert metrics["auc_spatial"] > 0.6


def test_the_anatolian_tracks_show_the_north_moving_east(shared, tmp_path):
    """The North Anatolian Fault is right-lateral, and slips at about 20 mm a year."""
    study = 'insar.reference = "median"\n'
    for frame in ("087A_04904_121313", "167D_04884_131212"):
        files = [
            str(shared(f"data/insar_anatolia_asc_desc/{frame}/{name}.geo.tif")) for name in ("vel", *"ENU")
        ]
        study += f"[[insar.tracks]]\nfile = {json.dumps(files[0])}\nlook = {json.dumps(files[1:])}\n"
    (tmp_path / "study.toml").write_text(study, encoding="utf-8")
    backanalysis.map(tmp_path / "study.toml", out=tmp_path / "map")
    east, on = sites.read_raster(tmp_path / "map/velocity_east.tif")
    up = read_aligned(tmp_path / "map/velocity_up.tif", on)
    latitude = np.where(np.isnan(east), np.nan, sites.coordinates(on)[1])
    south, north = np.nanpercentile(latitude, [15, 85])
    assert 10 < east[latitude > north].mean() - east[latitude < south].mean() < 30
    assert np.nanstd(up) < np.nanstd(east)


def test_the_bhutan_track_is_outlined_where_it_moves(shared, tmp_path):
    folder = shared("data/insar_bhutan_slope")
    track = f"insar = {{ tracks = [{json.dumps(str(folder / 'lin_coeff.tif'))}], threshold_mm_yr = 10 }}"
    result = backanalysis.map(
        sites.write_study(tmp_path, track, folder / "DEM_UTM.tif", None), out=tmp_path / "map"
    )
    moving = np.abs(sites.read_raster(folder / "lin_coeff.tif")[0]) >= 10
    assert moving.any() and result.metrics["insar"]["area_km2"] == pytest.approx(moving.sum() * 25**2 / 1e6)
