import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backanalysis.slope.strength import BartonBandis, MohrCoulomb, PerFace, blend


def tan(degrees):
    return np.tan(np.radians(degrees))


def test_barton_bandis_adds_jrc_degrees_for_each_decade_below_the_wall_strength():
    stress = np.array([100_000.0, 10_000.0, 1000.0, 100.0])
    strength, _ = BartonBandis(10, 100_000, 28).shear_strength(stress)
    assert strength == pytest.approx(stress * tan(np.array([28, 38, 48, 58])))


def test_barton_bandis_keeps_its_angle_between_the_residual_and_70_degrees():
    stress = np.array([0.0, 1e-9, 1.0, 1e6])
    with np.errstate(all="raise"):
        strength, slope = BartonBandis(20, 100_000, 28).shear_strength(stress)
    assert slope == pytest.approx(tan(np.array([70, 70, 70, 28])))
    assert strength == pytest.approx(stress * slope)


@given(st.floats(0, 20), st.floats(0.5, 5000), st.floats(0, 1))
def test_the_slope_is_the_derivative_of_the_strength(jrc, stress, fraction):
    law = blend(BartonBandis(jrc, 61_234.5, 27.3), MohrCoulomb(500, 0.9), fraction)
    strength, slope = law.shear_strength(stress * np.array([1 - 1e-7, 1, 1 + 1e-7]))
    assert slope[1] == pytest.approx((strength[2] - strength[0]) / (2e-7 * stress), rel=1e-4)


def test_a_blend_of_straight_laws_is_jennings_equivalent_strength():
    law = blend(MohrCoulomb.from_degrees(10, 25), MohrCoulomb.from_degrees(2010, 45), 0.05)
    assert law.cohesion_kpa == pytest.approx(110)
    assert law.tan_friction == pytest.approx(0.95 * tan(25) + 0.05)


def test_each_face_takes_its_own_law_for_every_draw():
    laws = [MohrCoulomb(np.array([[1.0], [2.0]]), 0.5), BartonBandis(0, 1e5, 45)]
    strength, _ = PerFace(laws, np.array([1, 0, -1])).shear_strength(np.full(3, 10.0))
    assert strength == pytest.approx(np.array([[10, 6, 0], [10, 7, 0]]))
