"""Whole maps of ground whose answer is known."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from rasterio.crs import CRS
from rasterio.transform import Affine

from backanalysis.errors import InputError
from backanalysis.files.rasters import Grid, read_dem, write_raster
from backanalysis.files.styles import Ramp
from backanalysis.report.page import Page
from backanalysis.report.screening import headline, sections
from backanalysis.susceptibility.screening.layers import State
from backanalysis.susceptibility.screening.outlines import read_areas
from tests.screening.pits import (
    at,
    behind,
    cone,
    fault,
    ground,
    joint_set,
    layer,
    plane_wall,
    positions,
    screened,
    wedge_sets,
)
from tests.screening.test_blocks import rock_of, wall_risk

ON_FACE = (0, 8)


def turn(azimuth, other):
    return np.abs((azimuth - other + 180) % 360 - 180)


def facing_on_cone(dem):
    x, y = positions(dem.grid)
    return np.degrees(np.arctan2(-x, -y)) % 360, (dem.heights > 5) & (dem.heights < 35)


@pytest.mark.parametrize("shift", [0, 77])
def test_a_conical_pit_is_flagged_where_a_stereonet_says_and_turns_with_its_joints(tmp_path, shift):
    dem = cone()
    sets = {"a": joint_set(f"65/{40 + shift}", 20), "b": joint_set(f"65/{160 + shift}", 20)}
    screened(dem, tmp_path, sets=sets)
    facing, on_wall = facing_on_cone(dem)
    # The line of intersection trends midway, and leaves a 60 degree face within this angle of it.
    plunge = np.arctan(np.tan(np.radians(65)) * np.cos(np.radians(60)))
    reach = np.degrees(np.arccos(np.tan(plunge) / np.tan(np.radians(60))))
    wedges = reach - turn(facing, 100 + shift)
    toppling = 20 - np.minimum(turn(facing, 220 + shift), turn(facing, 340 + shift))
    expected = np.select([wedges > 0, toppling > 0], [State.UNSTABLE, State.TOPPLING], State.NO_BLOCK)
    clear = on_wall & (np.abs(wedges) > 1.5) & (np.abs(toppling) > 1.5)
    assert np.array_equal(layer(tmp_path, "state")[clear], expected[clear])
    assert (layer(tmp_path, "probability_of_failure")[clear & (wedges < 0)] == 0).all()


def test_a_plane_wall_has_the_single_wedges_factor_mode_and_volume(tmp_path):
    dem = plane_wall()
    screened(dem, tmp_path, sets=wedge_sets(), model_error=0)
    wedge = wall_risk(rock_of(wedge_sets()), 185, 65, 40)
    assert at(dem, layer(tmp_path, "factor_of_safety_median"), *ON_FACE) == pytest.approx(
        wedge.median, rel=0.003
    )
    assert at(dem, layer(tmp_path, "volume_m3"), *ON_FACE) == pytest.approx(wedge.volume_m3, rel=0.02)
    with (tmp_path / "joints.csv").open(encoding="utf-8-sig") as file:
        names = {int(row["code"]): row["block"] for row in csv.DictReader(file)}
    assert names[at(dem, layer(tmp_path, "joints"), *ON_FACE)] == "a wedge between basal and steep"


def test_a_wall_just_outside_a_window_is_not_passed_as_safe_for_want_of_a_scatter(tmp_path):
    bedding = {"orientation": "40/206", "friction_deg": 20, "cohesion_kpa": 0}
    dem = plane_wall()
    result = screened(dem, tmp_path, sets={"bedding": bedding})
    assert at(dem, layer(tmp_path, "probability_of_failure"), *ON_FACE) == 0
    # One degree past the limit of 20, and directions spread by 5 / (sqrt(2) sin 40) = 5.5 degrees.
    scattered = layer(tmp_path / "scenarios" / "scattered joints", "probability_of_failure")
    assert at(dem, scattered, *ON_FACE) == pytest.approx(0.43, abs=0.04)
    text, tone = headline(result)
    assert "If the joints scatter by 5 degrees, a further" in text and tone == "bad"


def test_a_short_unstable_stretch_is_not_hidden_by_the_rest_of_its_sector(tmp_path):
    dem = ground(lambda x, y: (y * np.tan(np.radians(np.where(np.abs(x) < 3, 36, 28)))).clip(0, 20), 200)
    result = screened(dem, tmp_path, sets={"bedding": joint_set("33/180", 20)}, sector_count=1)
    assert result.forecast.sectors[0].worst.now.probability == 0
    assert "% is unstable" in Page("Pit", sections=sections(result)[1:2]).html()


def test_no_block_stable_and_no_data_are_kept_apart(tmp_path):
    dem = plane_wall()
    dem.heights[:20, :20] = np.nan
    screened(dem, tmp_path, sets=wedge_sets(55))
    places = ([0, 0, -95], [8, -50, 95])
    assert list(at(dem, layer(tmp_path, "state"), *places)) == [State.STABLE, State.NO_BLOCK, State.NO_DATA]
    np.testing.assert_array_equal(at(dem, layer(tmp_path, "probability_of_failure"), *places), [0, 0, np.nan])


def test_a_wall_whose_crest_is_off_the_survey_is_not_called_stable(tmp_path):
    dem = plane_wall(60, 180, 30)
    x, y = positions(dem.grid)
    dem.heights[(x > 0) & (y > 12)] = np.nan
    screened(dem, tmp_path, sets={"bedding": joint_set("40/180", 25, 80)})
    assert list(at(dem, layer(tmp_path, "state"), [-60, 60], [6, 6])) == [State.STABLE, State.NO_DATA]


def test_gentle_ground_that_lets_a_joint_out_is_not_screened_rather_than_safe(tmp_path):
    dem = ground(
        lambda x, y: np.maximum(behind(x, y, 180), 0) * np.tan(np.radians(12)) + (-y - 70).clip(0, 9)
    )
    screened(dem, tmp_path, sets={"shear": joint_set("8/180", 6)})
    assert list(at(dem, layer(tmp_path, "state"), [0, 0], [50, -50])) == [State.NO_DATA, State.NO_BLOCK]


def test_each_domain_has_its_own_joints_and_ground_outside_them_has_no_data(tmp_path):
    dem = plane_wall()
    domains = [
        {
            "name": name,
            "outline": [[west, -99], [west + 60, -99], [west + 60, 99], [west, 99]],
            "sets": wedge_sets(friction),
        }
        for name, west, friction in (("weak", -90, 10), ("strong", -30, 55))
    ]
    result = screened(dem, tmp_path, domains=domains)
    assert list(at(dem, layer(tmp_path, "state"), [-60, 0, 60], [12, 8, 4])) == [
        State.UNSTABLE,
        State.STABLE,
        State.NO_DATA,
    ]
    assert "(weak)" in result.forecast.sectors[0].name


def test_on_a_dem_in_feet_outlines_and_sectors_are_in_its_own_coordinates(tmp_path):
    wall, foot_m, (east, north) = plane_wall(), 1200 / 3937, (6_560_000, 1_900_000)
    transform = Affine(1 / foot_m, 0, east - 100 / foot_m, 0, -1 / foot_m, north + 100 / foot_m)
    grid = Grid(wall.grid.shape, transform, CRS.from_epsg(2229))
    write_raster(tmp_path / "feet.tif", wall.heights / foot_m, grid, Ramp("Height"))
    outline = [[east + x, north + y] for x, y in ((-200, -300), (200, -300), (200, 300), (-200, 300))]
    domains = [{"name": "middle", "outline": outline, "sets": wedge_sets()}]
    screened(read_dem(tmp_path / "feet.tif", "ft"), tmp_path, domains=domains, model_error=0)
    with (tmp_path / "sectors.csv").open(encoding="utf-8-sig") as file:
        worst = next(csv.DictReader(file))
    assert [float(worst["x"]), float(worst["y"])] == pytest.approx([east, north], abs=200)
    wedge = wall_risk(rock_of(wedge_sets()), 185, 65, 40)
    assert float(worst["factor_of_safety_median"]) == pytest.approx(wedge.median, rel=0.05)


def test_scenarios_map_their_change(tmp_path):
    dem, flatter = plane_wall(), plane_wall(25)
    write_raster(tmp_path / "design.tif", flatter.heights, flatter.grid, Ramp("Height"))
    scenarios = [
        {"name": "wet", "ru": 0.2},
        {"name": "quake", "coefficient_g": 0.15},
        {"name": "sheared", "strength": "residual"},
        {"name": "cutback", "dem": "design.tif"},
    ]
    screened(dem, tmp_path, sets=wedge_sets([10, 30], residual_friction_deg=8), scenarios=scenarios)
    now = at(dem, layer(tmp_path, "probability_of_failure"), *ON_FACE)
    change = {
        each["name"]: at(dem, layer(tmp_path / "scenarios" / each["name"], "change"), *ON_FACE)
        for each in scenarios
    }
    assert 0.1 < now < 0.7 and min(change["wet"], change["quake"]) > 0.2
    assert (change["sheared"], change["cutback"]) == pytest.approx((1 - now, -now), abs=1e-6)


def test_the_steepest_wall_is_culmanns_and_the_worst_sector_comes_first(tmp_path):
    dip, friction = np.radians([35, 25])
    # A slab's factor of safety, solved for the face's cotangent at 1.3.
    run = 1 / np.tan(dip) - 2 * 20 / (25 * 40 * np.sin(dip) ** 2 * (1.3 - np.tan(friction) / np.tan(dip)))
    table = {
        "sets": {"bedding": joint_set("35/090", 25, 20)},
        "criterion": {"overall": {"factor_of_safety": 1.3}},
    }
    sectors = screened(cone(), tmp_path, model_error=0, **table).forecast.sectors
    assert sectors[0].name == "W wall, facing 090"
    assert sectors[0].walls[2].steepest_deg == pytest.approx(np.degrees(np.arctan(1 / run)) - 0.25, abs=0.3)
    assert sectors[-1].walls[2].steepest_deg == 90


def test_the_report_draws_and_states_its_limits(tmp_path, open_page):
    domain = {"name": "west", "outline": [[-99, -99], [0, -99], [0, 99], [-99, 99]], "sets": wedge_sets()}
    result = screened(cone(), tmp_path, domains=[domain], scenarios=[{"name": "wet", "ru": 0.1}])
    page = open_page(Page("Pit", sections=sections(result)).write(tmp_path / "report.html"))
    text = page.inner_text("body")
    assert "does not assess failure through the rock mass" in text and "assumed, not calibrated" in text


def test_ground_without_a_wall_is_refused_and_not_mapped_as_safe(tmp_path):
    with pytest.raises(InputError, match="no wall could be screened"):
        screened(ground(lambda x, y: 0.01 * x), tmp_path, sets=wedge_sets())
    assert not list(tmp_path.iterdir())


def test_a_dem_past_the_limit_is_refused_at_once(tmp_path):
    dem = plane_wall()
    grid = replace(dem.grid, shape=(8000, 8000))
    with pytest.raises(InputError, match="at most 50,000,000 cells"):
        screened(replace(dem, grid=grid), tmp_path, sets=wedge_sets())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "screening: has no joints"),
        ({"sets": {"a": {"orientation": "45/100"}}}, r"sets\.a: was not calibrated"),
        ({"sets": {"a": joint_set("100/45", 30)}}, r"sets\.a\.orientation: the dip comes first"),
        ({"sets": {"a": {"friction_deg": 30, "cohesion_kpa": 0}}}, r"sets\.a\.orientation: missing"),
        ({"sets": {"a": {"orientation": "45/100", "friction_deg": 30}}}, r"sets\.a\.cohesion_kpa: missing"),
        ({"sets": wedge_sets(), "strength": "residual"}, "residual_friction_deg: missing"),
        ({"sets": wedge_sets(), "draws": 10**6}, "draws"),
        ({"sets": wedge_sets(), "faults": [fault(f"f{n}", "50/100") for n in range(20)]}, "over the limit"),
        ({"sets": wedge_sets(), "faults": [fault("f", "50/100", set="other")]}, r"faults\[1\]\.set"),
        ({"sets": wedge_sets(), "scenarios": [{"name": "Aux"}]}, "Windows allows no folder"),
        ({"sets": wedge_sets(), "scenarios": [{"name": "../up"}]}, r"scenarios\[1\]\.name"),
        (
            {"sets": wedge_sets(), "faults": [{"name": "f", "orientation": "50/100", "set": "basal"}]},
            r"faults\[1\]\.point",
        ),
        (
            {"domains": [{"name": "far", "outline": [[900, 0], [990, 0], [990, 9]], "sets": wedge_sets()}]},
            "encloses none",
        ),
    ],
)
def test_bad_settings_are_refused_by_name_before_anything_is_written(tmp_path, table, message):
    with pytest.raises(InputError, match=rf"study\.toml: .*{message}"):
        screened(plane_wall(), tmp_path, **table)
    assert not list(tmp_path.iterdir())


def test_an_outline_with_no_shape_is_refused_rather_than_dropped(tmp_path):
    ring = [[[1000, 1000], [1050, 1000], [1050, 1050], [1000, 1000]]]
    shapes = [{"type": "Polygon", "coordinates": ring}, None]
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    path = tmp_path / "domains.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    with pytest.raises(InputError, match="feature 2 has no usable shape"):
        read_areas(path, None, plane_wall().grid)


@pytest.mark.parametrize("given", [".", "case.toml"])
def test_a_case_given_for_its_campaign_is_named_as_such(tmp_path, given):
    (tmp_path / "case.toml").touch()
    with pytest.raises(InputError, match="is a case, not a campaign"):
        screened(plane_wall(), tmp_path, tmp_path / given)
