from importlib.resources import files
from pathlib import Path

import pytest

from backanalysis.case import parse_case

# 20 m high and 2 m thick, facing south from the origin. The joint is 40 m long.
SECTION = """
[slope]
face = "60/180"
height_m = 20
thickness_m = 2

[rock]
unit_weight_kn_m3 = 25
young_modulus_gpa = 20
poisson_ratio = 0.25

[[joints]]
name = "bedding"
orientation = "30/180"
set = "basal"

[sets.basal]
normal_stiffness_mpa_m = 500
stiffness_ratio = 0.1
"""


@pytest.fixture(scope="session")
def example_text():
    return lambda name: (files("backanalysis.cases") / name / "case.toml").read_text(encoding="utf-8")


@pytest.fixture(scope="session")
def section():
    """A planar slide, given more tables and the keys of its joint's strength."""

    def build(tables="", strength="friction_deg = 35\ncohesion_kpa = 20"):
        return parse_case(f"{SECTION}{strength}\n{tables}", "case.toml", Path(), "limit-equilibrium")

    return build
