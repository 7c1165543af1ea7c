"""Dangerous walls, planted where a simpler screening would pass them as safe."""

from dataclasses import replace

import numpy as np
import pytest
from rasterio.crs import CRS

from backanalysis.report.page import Page
from backanalysis.report.screening import headline, sections
from backanalysis.susceptibility.screening.layers import State
from cases.next_wall.build import write
from tests.screening.pits import at, berm, face, fault, ground, joint_set, layer, positions, screened, section

STACK = [face(15, 70), berm(7)] * 4


def culmann(height_m, face_deg, dip_deg, cohesion_kpa, friction_deg=25):
    wall, dip, friction = np.tan(np.radians([face_deg, dip_deg, friction_deg]))
    depth = height_m * (1 / dip - 1 / wall) * np.sin(np.radians(dip_deg)) ** 2
    return friction / dip + 2 * cohesion_kpa / (25 * depth)


@pytest.mark.parametrize(
    ("legs", "planted", "dip", "cohesion", "y"),
    [
        ([face(30, 70), face(40, 22)], (30, 70), 45, 40, -55),
        ([face(6, 35), face(12, 72)], (12, 72), 55, 8, -49.5),
        ([berm(4), face(15, 70)] * 4 + [berm(16), face(10, 60)] * 4, (60, 60.58), 45, 70, -38),
    ],
    ids=["under a hillside", "above talus", "under wider berms"],
)
def test_a_steep_part_is_not_averaged_into_the_gentler_wall_around_it(
    tmp_path, legs, planted, dip, cohesion, y
):
    dem = section(legs)
    result = screened(dem, tmp_path, sets={"a": joint_set(f"{dip}/180", 25, cohesion)}, model_error=0)
    expected = culmann(*planted, dip, cohesion)
    assert expected < 0.95
    assert at(dem, layer(tmp_path, "factor_of_safety_median"), 0, y) == pytest.approx(expected, rel=0.04)
    worst = result.forecast.sectors[0].worst
    assert worst.is_part and (worst.height_m, worst.dip_deg) == pytest.approx(planted, abs=1.5)


@pytest.mark.parametrize(("benches", "cohesion"), [(2, 34), (3, 47)])
def test_a_few_benches_fail_where_joints_are_too_short_for_the_whole_stack(tmp_path, benches, cohesion):
    def dip_deg(count):
        return np.degrees(np.arctan2(15 * count, count * face(15, 70)[0] + (count - 1) * 7))

    dem, height_m = section(STACK * 2), 15 * benches
    sets = {"a": joint_set("40/180", 25, cohesion, persistence_m=height_m / np.sin(np.radians(40)))}
    result = screened(dem, tmp_path, sets=sets, model_error=0)
    expected = culmann(height_m, dip_deg(benches), 40, cohesion)
    bench, whole = culmann(15, 70, 40, cohesion), culmann(height_m, dip_deg(8), 40, cohesion)
    assert expected < 0.95 and min(bench, whole) > 1
    median = layer(tmp_path, "factor_of_safety_median")
    on_face_and_berm = [at(dem, median, 0, y) for y in (-20, -14)]
    # Cells are interpolated across the bend at this very height, and sectors are solved directly.
    assert on_face_and_berm == pytest.approx([expected] * 2, rel=0.02)
    assert result.forecast.sectors[0].worst.now.median == pytest.approx(expected, rel=1e-3)


def test_a_stack_whose_survey_ends_on_a_berm_is_not_called_stable(tmp_path):
    dem = section(STACK * 2)
    dem.heights[positions(dem.grid)[1] > -25] = np.nan
    screened(dem, tmp_path, sets={"a": joint_set("40/180", 25, 70)})
    assert at(dem, layer(tmp_path, "state"), 0, -45) == State.NO_DATA


@pytest.mark.parametrize("is_design", [False, True])
def test_benches_that_a_coarse_dem_blurs_away_are_not_called_safe(tmp_path, is_design):
    coarse, sets = section(STACK, cell_m=10), {"a": joint_set("66/180", 25, 2)}
    write(tmp_path / "design.tif", coarse.heights, coarse.grid)
    dem = section(STACK) if is_design else coarse
    result = screened(dem, tmp_path, sets=sets, scenarios=[{"name": "plan", "dem": "design.tif"}])
    assert at(dem, layer(tmp_path / "scenarios" / "plan", "state"), 0, -40) == State.NO_DATA
    assert any("cells of 10 m cannot show benches" in warning for warning in result.warnings)
    assert ("is not established" in result.answer) == (not is_design)


def test_a_design_has_the_height_unit_of_the_dem(tmp_path):
    dem, sets = section([face(40, 60)]), {"a": joint_set("40/180", 25, 70)}
    grid = replace(dem.grid, crs=CRS.from_epsg(32631))
    dem = replace(dem, grid=grid, native=grid)
    write(tmp_path / "design.tif", dem.heights / 0.3048, grid)
    screened(dem, tmp_path, height_unit="ft", sets=sets, scenarios=[{"name": "plan", "dem": "design.tif"}])
    assert np.nanmax(np.abs(layer(tmp_path / "scenarios" / "plan", "change"))) < 0.01


def test_a_short_unstable_stretch_ranks_a_long_wall(tmp_path):
    dem = ground(lambda x, y: (y * np.tan(np.radians(np.where(np.abs(x) < 7, 36, 28)))).clip(0, 40), 200)
    result = screened(dem, tmp_path, sets={"a": joint_set("33/180", 20)}, sector_count=1)
    [sector] = result.forecast.sectors
    assert sector.unstable < 0.05 and sector.worst.now.probability == 1


def test_a_lone_fault_that_comes_out_of_a_straight_wall_is_screened_there(tmp_path):
    dem, sets = section([face(40, 65)]), {"basal": joint_set("70/000", 25, 20)}
    faults = [fault("shear", "35/180", (0, -60 + face(10, 65)[0], 10))]
    result = screened(dem, tmp_path, sets=sets, faults=faults, model_error=0)
    [outcrop] = result.outcrops
    assert not result.blocks and not result.forecast.areas_m2[State.UNSTABLE]
    assert outcrop.verdict.median == pytest.approx(culmann(30, 65, 35, 20), rel=0.02)
    text, tone = headline(result)
    assert text.startswith("Where shear comes out") and tone == "bad"
    assert "a slab on shear" in Page("Pit", sections=sections(result)[4:5]).html()


def test_a_fault_releases_nothing_beyond_its_radius(tmp_path):
    faults = [fault("shear", "35/180", (0, -28, 22.4), radius_m=10)]
    sets = {"basal": joint_set("70/000", 25, 20)}
    assert not screened(section([face(40, 65)]), tmp_path, sets=sets, faults=faults).outcrops
