import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backanalysis.susceptibility.screening.settings import WallSettings
from backanalysis.susceptibility.screening.walls import measure_walls
from cases.next_wall.build import CENTRE, pit
from tests.screening.pits import at, berm, face, ground, plane_wall, positions, section


def measured(dem):
    return measure_walls(dem.heights, dem.grid.cell_m, WallSettings())


@given(st.floats(25, 78), st.floats(0, 359.9), st.floats(20, 40))
def test_a_plane_wall_has_its_own_dip_direction_and_height_at_every_scale(dip, direction, height):
    dem = plane_wall(dip, direction, height, half_width_m=200)
    x, y = positions(dem.grid)
    middle = (np.abs(dem.heights - height / 2) < height / 4) & (np.hypot(x, y) < 70)
    for walls in measured(dem).scales:
        assert walls.dip_deg[middle] == pytest.approx(dip, abs=0.3)
        assert walls.height_m[middle] == pytest.approx(height, rel=0.01)
        assert (walls.direction_deg[middle] - direction + 180) % 360 == pytest.approx(180, abs=1)
        assert not walls.chords.is_open[walls.whole[middle]].any()


def test_berms_end_a_bench_and_a_ramp_ends_a_stack():
    heights, grid = pit(roughness_m=0)
    face = 15 / np.tan(np.radians(68))
    cell = grid.cells_at(CENTRE[0], CENTRE[1] + 80 + face / 2)
    expected = [(15, face), (45, 3 * face + 2 * 7), (90, 6 * face + 4 * 7 + 26)]
    for walls, (height, run) in zip(
        measure_walls(heights, 1.0, WallSettings()).scales, expected, strict=True
    ):
        assert walls.height_m.flat[cell] == pytest.approx(height, abs=0.05)
        assert walls.dip_deg.flat[cell] == pytest.approx(np.degrees(np.arctan2(height, run)), abs=0.2)
        assert walls.direction_deg.flat[cell] == pytest.approx(180, abs=0.5)
        assert np.isnan(walls.height_m.flat[grid.cells_at(*CENTRE)])


def test_rough_ground_behind_a_crest_does_not_flatten_the_wall():
    dem = section([face(15, 70), berm(7)] * 4 + [face(3, 2)], noise_m=0.15)
    on_wall = (dem.heights > 3) & (dem.heights < 57)
    for walls in measured(dem).scales[1:]:
        assert np.nanmedian(walls.dip_deg[on_wall]) == pytest.approx(54.5, abs=0.5)


@given(st.lists(st.tuples(st.floats(8, 25), st.floats(18, 72), st.sampled_from([0, 5, 12, 30])), max_size=5))
def test_some_chord_cuts_nearly_the_thickest_slab_that_any_two_points_of_the_section_do(benches):
    legs = [face(10, 40), *(leg for *shape, width in benches for leg in (face(*shape), berm(width)))]
    runs, rises = np.cumsum([(0, 0), *legs], axis=0).T
    profile = np.interp(np.arange(-60, runs[-1] + 60, 0.5), runs, rises)
    terrain = measure_walls(np.tile(profile[:, None], 3), 0.5, WallSettings())
    dips, heights = np.hstack([[w.chords.dip_deg[1:], w.chords.height_m[1:]] for w in terrain.scales])
    for joint_run in 1 / np.tan(np.radians([22, 30, 38, 46, 54, 62])):
        behind_joint = rises * joint_run - runs
        thickest = (behind_joint - np.minimum.accumulate(behind_joint)).max()
        found = (heights * (joint_run - 1 / np.tan(np.radians(dips)))).max()
        assert max(found, 0) == pytest.approx(thickest, rel=0.1, abs=1.5)


def test_a_small_hole_does_not_shorten_the_wall_and_a_large_one_leaves_it_open():
    dem = plane_wall(45, 180)
    x, y = positions(dem.grid)
    dem.heights[(np.abs(x + 50) < 10) & (np.abs(y - 25) < 2)] = np.nan
    dem.heights[(np.abs(x - 50) < 10) & (y > 25)] = np.nan
    bench = measured(dem).scales[0]
    assert at(dem, bench.height_m, -50, 10) == pytest.approx(40, abs=0.1)
    assert not at(dem, bench.chords.is_open[bench.whole], -50, 10)
    assert at(dem, bench.chords.is_open[bench.whole], 50, 10)


def test_survey_noise_on_level_ground_makes_no_wall():
    dem = ground(lambda x, y: np.random.default_rng(0).normal(0, 0.05, x.shape))
    assert all(np.isnan(walls.height_m[5:-5, 5:-5]).all() for walls in measured(dem).scales)
