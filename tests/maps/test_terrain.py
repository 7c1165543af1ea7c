import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from backanalysis.files.rasters import Dem, read_dem
from backanalysis.susceptibility.drainage import OUTLET, Drainage
from backanalysis.susceptibility.terrain import GLOSSARY, MIDDLE, Terrain
from backanalysis.susceptibility.units import slope_units
from tests.maps import sites

Y, X = np.mgrid[400:-401:-10, -400:401:10].astype(float)
RADIUS = np.hypot(X, Y)
INNER = np.s_[1:-1, 1:-1]


def terrain(heights, cell=10.0):
    return Terrain(heights.astype(np.float32), cell)


@pytest.mark.parametrize(
    ("band", "name", "tolerance"),
    [(1, "slope", 0.01), (2, "plan_curvature", 1e-4), (3, "profile_curvature", 1e-5)],
)
def test_slope_and_curvatures_agree_with_saga(shared, band, name, tolerance):
    dem = read_dem(shared("data/ecuador_rbsf/dem.tif"))
    with rasterio.open(shared("data/ecuador_rbsf/ta.tif")) as file:
        saga = file.read(band)
    error = np.abs(getattr(Terrain(dem.heights, dem.grid.cell_m), name)() - saga)[INNER]
    assert np.nanpercentile(error, 99) < tolerance


@given(dip=st.floats(1, 80), direction=st.floats(0, 359))
def test_a_plane_has_its_dip_and_dip_direction_out_to_its_edges(dip, direction):
    down = X * np.sin(np.radians(direction)) + Y * np.cos(np.radians(direction))
    plane = terrain(-down * np.tan(np.radians(dip)))
    assert plane.slope() == pytest.approx(dip, abs=0.01)
    assert np.abs((plane.aspect() - direction + 180) % 360 - 180).max() < 0.01
    assert plane.roughness() == pytest.approx(1 / np.cos(np.radians(dip)), rel=1e-4)
    assert np.abs(plane.profile_curvature()[INNER]).max() < 1e-5


def test_a_dome_has_the_curvatures_of_its_sphere_and_its_contours():
    dome, ring = terrain(np.sqrt(800**2 - RADIUS**2)), (RADIUS > 100) & (RADIUS < 380)
    assert dome.slope()[ring] == pytest.approx(np.degrees(np.arcsin(RADIUS[ring] / 800)), abs=0.01)
    assert dome.profile_curvature()[ring] == pytest.approx(1 / 800, rel=0.003)
    assert dome.plan_curvature()[ring] == pytest.approx(1 / RADIUS[ring], rel=0.003)
    assert dome.curvature()[40, 40] == pytest.approx(2 / 800, rel=0.003)


def test_flat_ground_has_no_aspect_and_every_other_factor_is_finite():
    flat = terrain(np.full(X.shape, 100))
    assert np.isnan(flat.aspect()).all()
    assert all(np.isfinite(getattr(flat, name)()).all() for name in GLOSSARY.keys() - {"aspect"})


def test_a_hole_in_the_dem_spoils_no_neighbour():
    heights = 0.5 * X
    heights[30:35, 30:35] = np.nan
    holed, ground = terrain(heights), np.isfinite(heights)
    assert holed.slope()[ground] == pytest.approx(26.565, abs=0.001)
    assert all(np.isfinite(getattr(holed, name)()[ground]).all() for name in GLOSSARY)


def test_window_factors_match_a_direct_count():
    heights = sites.hills()
    hills, window = terrain(heights), np.s_[40 - MIDDLE : 41 + MIDDLE, 0 : 4 + MIDDLE]
    assert hills.relief()[40, 50] == np.ptp(heights[38:43, 48:53])
    assert hills.position_middle()[40, 3] == pytest.approx(heights[40, 3] - heights[window].mean(), abs=1e-3)
    assert hills.slope_middle()[40, 3] == pytest.approx(hills.slope()[window].mean(), abs=1e-3)


def test_slope_height_runs_from_toe_to_crest():
    wall = terrain(np.clip(X, -30, 30)).slope_height()
    assert (wall[:, 37:44] == 60).all() and (wall[:, :36] == 0).all()


def test_wetness_stream_power_and_ls_on_a_plane():
    plane, at = terrain(0.2 * Y), (19, 40)
    upslope_m = 200  # Twenty cells, this one included.
    assert 10 ** plane.catchment_area()[at] == pytest.approx(10 * upslope_m, rel=0.01)
    assert plane.twi()[at] == pytest.approx(np.log(upslope_m / 0.2), abs=0.01)
    assert plane.spi()[at] == pytest.approx(np.log(upslope_m * 0.2), abs=0.01)
    assert plane.ls()[at] == pytest.approx(6.68, abs=0.03)  # (200 / 22.13)^0.4 (0.1961 / 0.0896)^1.3


def test_a_pit_is_not_filled_and_drains_to_its_sump():
    heights = np.minimum(RADIUS, 200) + 0.001 * X
    pit, wall = terrain(heights), (RADIUS > 50) & (RADIUS < 180)
    assert pit.slope()[wall] == pytest.approx(45, abs=1)
    area = 10 ** pit.catchment_area()
    assert area.argmax() == RADIUS.argmin() and area.max() > np.pi * 200**2
    # Half-way down a cone, a cell's width takes the flow from the ring above it.
    assert np.median(area[np.abs(RADIUS - 100) < 5]) < 3 * 10 * (200**2 - 100**2) / (2 * 100)


def test_a_shallow_hollow_spills():
    heights = 0.1 * Y + 0.2 * np.abs(X)
    heights[39:42, 39:42] -= 5
    assert 10 ** terrain(heights).catchment_area()[-1, 40] > 0.95 * X.size * 100


@given(seed=st.integers(0, 1000), relief=st.sampled_from([0, 1, 5, 100]))
def test_all_water_reaches_an_outlet_once(seed, relief):
    heights = (relief * np.random.default_rng(seed).random((12, 15))).round().astype(np.float32)
    drainage = Drainage(heights, 1.0)
    assert len(set(drainage.order)) == heights.size
    cells = drainage.order
    for _ in range(heights.size):
        cells = cells[drainage.steepest[cells] != OUTLET]
        cells = cells + drainage.offsets[drainage.steepest[cells]]
    assert not len(cells)


def test_one_valley_has_one_channel_and_a_slope_unit_on_each_bank():
    heights = (0.05 * Y + 0.3 * np.abs(X)).astype(np.float32)
    assert terrain(heights).drainage_density()[50, 40] == pytest.approx(1 / 0.37, rel=1e-3)
    on = sites.grid(*X.shape)
    units = slope_units(Dem(heights, on, on, "valley"), 20_000)
    left, right = np.unique(units[10:-5, 5:39]), np.unique(units[10:-5, 42:-5])
    assert len(left) == len(right) == 1 and left != right
