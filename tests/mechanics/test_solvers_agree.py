"""Loads are defined once, so rigid blocks and finite elements must feel the same ones."""

from pathlib import Path

import pytest

import backanalysis
from backanalysis.case import parse_case
from benchmarks.random_wedges import compare

# Cohesionless joints, since a joint that opens in part would lose cohesion in the meshed model alone.
LOADED_WEDGE = """
[slope]
face = "65/185"
upper_face = "12/195"
height_m = 40
toe = [{x}, {y}, {z}]

[rock]
unit_weight_kn_m3 = 25
young_modulus_gpa = 20
poisson_ratio = 0.25

[[joints]]
name = "bedding"
orientation = "45/105"
set = "basal"

[[joints]]
name = "fault"
orientation = "70/235"
set = "basal"

[sets.basal]
friction_deg = 35
cohesion_kpa = 0
normal_stiffness_mpa_m = 100
stiffness_ratio = 0.1

[domains.weathered]
side = "above"
point = [{x}, {y}, {z_30}]
unit_weight_kn_m3 = 20

[water]
elevation_m = {z_30}

[seismic]
coefficient_g = 0.05
trend_deg = 170

[forces.cables]
force_kn = 20000
trend_deg = 340
plunge_deg = 10

[surcharges.dump]
pressure_kpa = 80
outline = [[{x_west}, {y_30}], [{x_east}, {y_30}], [{x}, {y_far}]]
"""


def srf(solver, x=0, y=0, z=0):
    places = {"z_30": z + 30, "y_30": y + 30, "y_far": y + 500, "x_west": x - 200, "x_east": x + 200}
    text = LOADED_WEDGE.format(x=x, y=y, z=z, **places)
    return backanalysis.solve(parse_case(text, "case.toml", Path(), solver), ssr=True).srf


def test_finite_elements_match_limit_equilibrium_under_every_load_at_once():
    assert srf("fe") == pytest.approx(srf("limit-equilibrium"), rel=0.005)


def test_loads_move_with_the_model_to_map_coordinates():
    far = srf("limit-equilibrium", x=650_000, y=7_500_000, z=1200)
    assert far == pytest.approx(srf("limit-equilibrium"), rel=2e-4)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_wedge_agrees_unless_it_opens_or_rotates(seed):
    frictional, cohesive = compare(seed)
    assert frictional.joints == 2 - seed % 2
    assert frictional.verdict == "agrees"
    assert cohesive.verdict in ("agrees", "opens", "rotates") and cohesive.change > -0.12
