import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from backanalysis.report.stereonet import great_circle, project
from backanalysis.slope.kinematics import flexural_toppling, intersection, planar_sliding, wedge_sliding
from backanalysis.slope.orientation import line_direction, upward_normal

planes = st.tuples(st.floats(1, 90), st.floats(0, 360))


def test_a_symmetric_wedge_plunges_at_its_planes_apparent_dip():
    plunge, trend = intersection(45, 120, 45, 240)
    assert (plunge, trend) == pytest.approx((np.degrees(np.arctan(0.5)), 180))


def test_parallel_planes_form_no_wedge():
    assert not wedge_sliding(80, 100, *intersection(40, 100, 40, 100))


@given(planes, planes, planes)
def test_a_wedge_slides_when_its_line_points_out_of_the_face(face, first, second):
    plunge, trend = intersection(*first, *second)
    assume(plunge > 1e-3)
    line = line_direction(trend, plunge)
    assert [line @ upward_normal(*first), line @ upward_normal(*second)] == pytest.approx([0, 0], abs=1e-8)
    outwards = line @ upward_normal(*face)
    assume(abs(outwards) > 1e-6)
    assert wedge_sliding(*face, plunge, trend) == (outwards > 0)


def test_planar_sliding_needs_daylight_steepness_and_alignment():
    dips, directions = [40, 65, 25, 40, 40], [355, 355, 355, 14, 16]
    assert planar_sliding(60, 355, dips, directions, 30).tolist() == [True, False, False, True, False]


def test_toppling_needs_steep_layers_that_dip_into_the_face():
    dips, directions = [61, 59, 80, 80, 90], [270, 270, 90, 300, 90]
    assert flexural_toppling(60, 90, dips, directions, 30).tolist() == [True, False, False, False, True]


def test_the_net_keeps_areas_and_puts_east_on_the_right():
    # Lines steeper than 30 degrees fill half of the hemisphere.
    assert project(30, 90) == pytest.approx((np.sqrt(0.5), 0))
    circle = great_circle(30, 90)
    assert (circle.x[90], circle.y[0], circle.y[-1]) == pytest.approx((np.sqrt(0.5), 1, -1))
