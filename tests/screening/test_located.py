"""Blocks between located faults, against closed forms and the solvers that their cases are written for."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from backanalysis.report.page import Page
from backanalysis.report.screening import sections
from backanalysis.slope.orientation import upward_normal
from backanalysis.susceptibility.screening.block_cases import solve_case
from tests.screening.pits import fault, ground, joint_set, plane_wall, screened, wedge_sets
from tests.screening.test_blocks import rock_of, wall_risk


def wedge_faults(along_m=0, up_m=0, name="", **more):
    """The two joints of the test wedge, meeting on the plane wall's face."""
    strike, normal = upward_normal(90, 95), upward_normal(65, 185)
    up_dip = np.cross(normal, strike)
    point = (along_m * strike + up_dip * up_m / up_dip[2]).tolist()
    return [
        fault(f"bedding{name}", "45/105", point, **more),
        fault(f"fault{name}", "70/235", point, set="steep", **more),
    ]


def rigid_factor(case):
    case.write_text(case.read_text().replace('"fe"', '"limit-equilibrium"'))
    return solve_case(case).srf


def test_a_hole_in_the_survey_does_not_hide_a_located_block(tmp_path):
    dem, table = plane_wall(), {"sets": wedge_sets(), "faults": wedge_faults(up_m=4), "confirm": 0}
    dem.heights[88:92, 98:102] = np.nan
    result = screened(dem, tmp_path, **table)
    wedge = wall_risk(rock_of(wedge_sets()), 185, 65, 36)
    assert [block.factor for block in result.blocks] == pytest.approx([wedge.median], rel=0.01)
    assert "Located block-01" in result.answer


def test_water_and_shaking_load_a_located_wedge_and_its_case_as_they_do_the_single_wedge(tmp_path):
    loads = {"ru": 0.2, "coefficient_g": 0.05}
    table = {"sets": wedge_sets(), "faults": wedge_faults(up_m=4), "confirm": 0}
    [block] = screened(plane_wall(), tmp_path, **table, **loads).blocks
    wedge = wall_risk(rock_of(wedge_sets()), 185, 65, 36, **loads)
    assert [block.factor, rigid_factor(block.case)] == pytest.approx([wedge.median] * 2, rel=0.01)


def test_a_located_wedge_is_the_single_wedge_and_finite_elements_confirm_it(tmp_path):
    result = screened(plane_wall(), tmp_path, sets=wedge_sets(), faults=wedge_faults(up_m=4))
    [block], wedge = result.blocks, wall_risk(rock_of(wedge_sets()), 185, 65, 36)
    assert block.piece.volume_m3 == pytest.approx(wedge.volume_m3, rel=0.01)
    assert block.factor == pytest.approx(wedge.median, rel=0.01)
    assert block.srf == pytest.approx(wedge.median, rel=0.03)
    with (tmp_path / "blocks.csv").open(encoding="utf-8-sig") as file:
        [row] = csv.DictReader(file)
    assert (row["fe_finding"], row["case"]) == ("agrees", "blocks/block-01/case.toml")

    doubted = replace(result, blocks=[replace(block, srf=0.5)])
    assert "finite elements give 0.50" in Page("Pit", sections=sections(doubted)[3:4]).html()


def test_blocks_rank_by_probability_and_volume_and_each_is_a_ready_case(tmp_path):
    faults = wedge_faults(-55, 28, " small", radius_m=30) + wedge_faults(40, 15, " large", radius_m=55)
    blocks = screened(plane_wall(), tmp_path, sets=wedge_sets([5, 30]), faults=faults, confirm=0).blocks
    assert [block.piece.faults[0].name for block in blocks] == ["bedding large", "bedding small"]
    assert blocks[0].probability > blocks[1].probability
    assert rigid_factor(blocks[1].case) == pytest.approx(blocks[1].factor, rel=0.03)


def test_faults_that_end_inside_the_rock_release_nothing(tmp_path):
    assert not screened(plane_wall(), tmp_path, sets=wedge_sets(), faults=wedge_faults(radius_m=30)).blocks


def test_one_fault_cuts_the_top_off_a_spur(tmp_path):
    slope, dip, depth = np.tan(np.radians(50)), np.tan(np.radians(25)), 20
    dem = ground(lambda x, y: np.maximum(80 - slope * np.hypot(x, y), 0))
    table = {"sets": {"basal": joint_set("25/090", 20)}, "faults": [fault("shear", "25/090", (0, 0, 60))]}
    [block] = screened(dem, tmp_path, confirm=0, **table).blocks
    oblique_cone_m3 = np.pi / 3 * depth**3 * slope / (slope**2 - dip**2) ** 1.5
    assert block.piece.volume_m3 == pytest.approx(oblique_cone_m3, rel=0.01)
    assert block.factor == pytest.approx(np.tan(np.radians(20)) / dip)
