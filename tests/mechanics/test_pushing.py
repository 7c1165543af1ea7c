"""An active block on a steep scarp that drives a passive one along a gentle floor."""

from math import atan, radians, tan
from pathlib import Path

import pytest
from scipy.optimize import brentq

import backanalysis
from backanalysis.case import parse_case

WALL = """
[slope]
face = "50/180"
benches = 1
bench_height_m = 22

[rock]
unit_weight_kn_m3 = 25
young_modulus_gpa = 20
poisson_ratio = 0.25

[sets.all]
friction_deg = 15
cohesion_kpa = 0
normal_stiffness_mpa_m = 500
stiffness_ratio = 0.1
"""


def wall(floor_dip, solver):
    corner = 2 + 20 * tan(radians(floor_dip))
    joints = {
        "floor": (f"{floor_dip}/180", [0, 0, 2]),
        "scarp": ("60/180", [0, 20, corner]),
        "between": ("90/180", [0, 20, 0]),
        "west": ("90/100", [-10, 0, 0]),
        "east": ("90/260", [10, 0, 0]),
    }
    tables = (
        f'[[joints]]\nname = "{n}"\nset = "all"\norientation = "{o}"\npoint = {p}\n'
        for n, (o, p) in joints.items()
    )
    return parse_case(WALL + "".join(tables), "wall.toml", Path(), solver)


@pytest.mark.parametrize("floor_dip", [0, 5])
def test_the_pair_has_the_two_wedge_solution_though_it_could_stand_as_one(floor_dip):
    case = wall(floor_dip, "limit-equilibrium")
    outcome = backanalysis.solve(case, ssr=True)
    active, passive = outcome.moving
    assert (active.joints, passive.joints) == (("scarp",), ("floor",))

    def unbalanced_thrust(factor):
        mobilised = tan(radians(15)) / factor
        driving, resisting = tan(radians(60) - atan(mobilised)), tan(atan(mobilised) - radians(floor_dip))
        return active.volume_m3 * driving / (1 + mobilised * driving) - passive.volume_m3 * resisting / (
            1 - mobilised * resisting
        )

    assert outcome.srf == pytest.approx(brentq(unbalanced_thrust, 0.5, 3), rel=1e-4)
    assert outcome.outcome == "collapsed"
    assert "pushing" in " ".join(backanalysis.check(case).lines)


def test_finite_elements_find_the_same_pair():
    rigid, meshed = (backanalysis.solve(wall(5, solver), ssr=True) for solver in ("limit-equilibrium", "fe"))
    assert meshed.srf == pytest.approx(rigid.srf, rel=0.005)
