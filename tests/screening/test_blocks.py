"""Block geometry and direct evaluation against closed forms, Qhull, and the back-analysis's own solver."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, HalfspaceIntersection

from backanalysis.case import parse_case
from backanalysis.case.rigid import RigidBlocks
from backanalysis.files.settings import validate
from backanalysis.slope.equilibrium import find_motion
from backanalysis.slope.orientation import upward_normal
from backanalysis.susceptibility.screening import shapes
from backanalysis.susceptibility.screening.domains import read_domains
from backanalysis.susceptibility.screening.evaluation import Loads, Risk, evaluate
from backanalysis.susceptibility.screening.lattice import build_lattice
from backanalysis.susceptibility.screening.settings import ScreeningSettings
from tests.screening.pits import CRACK, WEDGE_CASE, joint_set, wedge_sets


def rock_of(sets, **more):
    table = {"sets": sets, "unit_weight_kn_m3": 25, "model_error": 0, "draws": 100} | more
    return read_domains(validate(ScreeningSettings, table, "study"), None, None, "study", Path())[0].rock(
        "calibrated"
    )


def wall_risk(rock, direction, dip, height, **loads):
    risk = evaluate(rock, Loads(**loads), *(np.array([value], float) for value in (direction, dip, height)))
    return type(risk)(*np.ravel(risk))


def planes(dips):
    return st.tuples(st.floats(*dips), st.floats(0, 360))


@given(st.floats(30, 80), planes((3, 40)), planes((50, 89)), planes((50, 89)), st.booleans())
def test_blocks_are_the_polyhedra_that_their_planes_enclose(dip, base, first, second, has_base):
    run = 1 / np.tan(np.radians([dip]))
    normals = [upward_normal(*plane) for plane in ([base] * has_base + [first, second])]
    with np.errstate(all="ignore"):
        shape = (shapes.basal if has_base else shapes.wedge)(run, *(tuple(n[:, None]) for n in normals))
    assume(shape.forms[0] and shape.volume[0] > 1e-3 and np.max(shape.lengths) < 30)
    faces = [np.array(face)[..., 0] for face in shape.faces]
    inward = [side[0] * normal for side, normal in zip(shape.sides, normals, strict=True)]
    limits = [[*-normal, normal @ face[0]] for normal, face in zip(inward, faces, strict=True)]
    limits += [[0, 1, run[0], 0], [0, 0, 1, -1]]
    corners = HalfspaceIntersection(np.array(limits), np.vstack(faces).mean(0)).intersections
    hull = ConvexHull(corners)
    assert shape.volume[0] == pytest.approx(hull.volume, rel=1e-6)
    for normal, area, depth in zip(inward, shape.areas, shape.mean_depths(), strict=True):
        triangles = corners[hull.simplices[hull.equations[:, :3] @ normal < -1 + 1e-10]]
        sizes = np.linalg.norm(np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)), axis=1) / 2
        _, y, z = (np.random.default_rng(0).dirichlet([1, 1, 1], 20_000) @ triangles).transpose(2, 0, 1)
        assert area[0] == pytest.approx(sizes.sum(), rel=1e-6)
        assert depth[0] == pytest.approx(
            (np.minimum(1, -y / run) - z).mean(1) @ sizes / sizes.sum(), abs=0.01
        )


@pytest.mark.parametrize(
    ("basal", "more", "loads"),
    [
        ({"friction_deg": 20, "cohesion_kpa": 10}, "", {}),
        ({"friction_deg": 35, "cohesion_kpa": 60}, "[water]\nru = 0.2", {"ru": 0.2}),
        (
            {"friction_deg": 35, "cohesion_kpa": 5},
            "[seismic]\ncoefficient_g = 0.1\ntrend_deg = 185",
            {"coefficient_g": 0.1},
        ),
        ({"jrc": 8, "jcs_mpa": 40, "residual_friction_deg": 24}, "", {}),
    ],
    ids=["dry", "wet", "shaken", "barton-bandis"],
)
def test_a_wedge_has_the_factor_and_volume_of_the_meshed_case(basal, more, loads):
    text = WEDGE_CASE.format(basal="\n".join(f"{key} = {value}" for key, value in basal.items()), more=more)
    case = parse_case(text, "case", Path())
    wedge = RigidBlocks(case.model(coarse=True)).mechanisms(case.midpoint())[0]
    risk = wall_risk(
        rock_of(wedge_sets() | {"basal": {"orientation": "45/105", **basal}}), 185, 65, 40, **loads
    )
    assert risk.median == pytest.approx(wedge.factor, rel=2e-3)
    assert risk.volume_m3 == pytest.approx(wedge.volume_m3, rel=1e-4)


@pytest.mark.parametrize(("persistence", "height"), [(1000, 30), (20, 20 * np.sin(np.radians(35)))])
def test_a_slab_matches_culmann_at_the_height_that_its_persistence_allows(persistence, height):
    face, dip, friction = np.radians([60, 35, 25])
    weight = 25 * height**2 / 2 * (1 / np.tan(dip) - 1 / np.tan(face))
    expected = (20 * height / np.sin(dip) + weight * np.cos(dip) * np.tan(friction)) / (weight * np.sin(dip))
    rock = rock_of({"bedding": joint_set("35/090", 25, 20, persistence_m=persistence)})
    assert wall_risk(rock, 90, 60, 30).median == pytest.approx(expected, rel=1e-5)


def test_a_cracked_slab_has_hoek_and_brays_critical_crack():
    face, dip, friction = np.radians([60, 35, 25])
    depth = 1 - np.sqrt(np.tan(dip) / np.tan(face))
    weight = 25 * 30**2 / 2 * ((1 - depth**2) / np.tan(dip) - 1 / np.tan(face))
    resisting = 20 * 30 * (1 - depth) / np.sin(dip) + weight * np.cos(dip) * np.tan(friction)
    risk = wall_risk(rock_of({"bedding": joint_set("35/090", 25, 20)}, tension_crack=True), 90, 60, 30)
    assert risk.median == pytest.approx(resisting / (weight * np.sin(dip)), rel=1e-5)
    assert risk.volume_m3 == pytest.approx(30 * weight / 25, rel=1e-5)


def test_a_cracked_wedge_is_the_weakest_that_a_crack_in_the_meshed_case_gives():
    factors = []
    for distance_m in (8, 11, 14):
        text = WEDGE_CASE.format(basal="friction_deg = 20\ncohesion_kpa = 60", more=CRACK.format(distance_m))
        case = parse_case(text, "case", Path())
        factors.append(
            min(each.factor for each in RigidBlocks(case.model(coarse=True)).mechanisms(case.midpoint()))
        )
    sets = wedge_sets() | {"basal": joint_set("45/105", 20, 60)}
    cracked, whole = (
        wall_risk(rock_of(sets, tension_crack=crack), 185, 65, 40).median for crack in (True, False)
    )
    assert cracked <= min(factors) < min(1.005 * cracked, 0.96 * whole)


@given(st.floats(30, 80), planes((3, 40)), planes((50, 89)), planes((50, 89)), st.sampled_from([0, 0.3]))
def test_the_quick_test_drops_no_block_that_moves(dip, base, first, second, shaking):
    run = 1 / np.tan(np.radians([dip]))
    normals = [upward_normal(*plane)[:, None] for plane in (base, first, second)]
    for count, make in enumerate((shapes.planar, shapes.wedge, shapes.basal), start=1):
        with np.errstate(all="ignore"):
            shape, may = make(run, *normals[:count]), shapes.may_leave(run, normals[:count], shaking, True)
        if shape.forms[0] and not may[0]:
            inward = np.array([(side * n)[:, 0] for side, n in zip(shape.sides, normals, strict=False)])
            assert find_motion(inward, np.ones(count), np.array([0, shaking, -1])).driving_kn < 1e-6


def test_a_basal_shear_with_steep_release_planes_slides_on_its_base_alone():
    sets = {
        "shear": joint_set("10/100", 9, 1),
        "north": joint_set("81/173", 30),
        "south": joint_set("79/040", 30),
    }
    rock = rock_of(sets)
    risk = wall_risk(rock, 125, 45, 100)
    assert rock.mechanisms[int(risk.mechanism)].mode == "basal"
    assert risk.median == pytest.approx(np.tan(np.radians(9)) / np.tan(np.radians(10)), abs=0.01)


def test_the_probability_is_the_share_of_the_friction_range_below_the_dip():
    rock = rock_of({"bedding": joint_set("35/090", [29, 49])}, draws=1000)
    assert wall_risk(rock, 90, 60, 30).probability == pytest.approx(0.3, abs=0.002)


def test_scatter_is_the_root_mean_square_angle_from_the_mean():
    normals = rock_of({"a": joint_set("50/200", 30, scatter_deg=8)}, draws=1024).families[0].normals
    angles = np.degrees(np.arccos(normals @ upward_normal(50, 200)))
    assert np.sqrt(np.mean(angles**2)) == pytest.approx(8, rel=0.01)


def test_the_lattice_stays_within_two_hundredths_of_direct_evaluation():
    rock = rock_of(wedge_sets([25, 45], scatter_deg=5), draws=1000, model_error=0.05)
    walls = np.random.default_rng(0).uniform([100, 35, 8], [260, 75, 100], (150, 3)).T
    direct = evaluate(rock, Loads(), *walls)
    mapped = build_lattice(lambda *points: evaluate(rock, Loads(), *points), [tuple(walls)], "test")(*walls)
    assert np.ptp(direct.probability) > 0.5
    assert mapped.probability == pytest.approx(direct.probability, abs=0.02)


def test_the_lattice_finds_a_peak_between_corners_that_agree():
    def peaked(direction_deg, dip_deg, height_m):
        probability = 0.5 - 0.04 * np.abs(direction_deg - 101.6)
        return Risk(probability, *np.ones((6, len(probability))))

    walls = np.linspace(100.1, 103.9, 20), np.full(20, 60.0), np.full(20, 30.0)
    mapped = build_lattice(peaked, [walls], "")(*walls)
    assert mapped.probability == pytest.approx(peaked(*walls).probability, abs=0.02)
