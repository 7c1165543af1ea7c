"""Each load and strength law against the hand solution of one planar slide."""

import pickle
from math import cos, log10, radians, sin, tan

import numpy as np
import pytest

from backanalysis.case.doubts import doubts
from backanalysis.case.rigid import RigidBlocks
from backanalysis.errors import InputError
from backanalysis.solver import Trial, adapter_for

DIP, FACE, HEIGHT, LENGTH = radians(30), radians(60), 20, 40
TOP_WIDTH = HEIGHT / tan(DIP) - HEIGHT / tan(FACE)
WEIGHT = 25 * TOP_WIDTH * HEIGHT / 2
TAN_35 = tan(radians(35))


def by_hand(down=WEIGHT, outwards=0.0, uplift=0.0, cohesion=20.0, tan_friction=TAN_35):
    normal = down * cos(DIP) - outwards * sin(DIP) - uplift
    return (cohesion * LENGTH + normal * tan_friction) / (down * sin(DIP) + outwards * cos(DIP))


def rigid(case):
    return RigidBlocks(case.model(coarse=True))


def factor(case):
    return rigid(case).factors(case.midpoint()).min()


def water_table_uplift(level):
    # The head is a triangle over the joint, highest under the place where the table meets the face.
    return 9.81 * level * (1 - tan(DIP) / tan(FACE)) * level / sin(DIP) / 2


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ("", by_hand()),
        ("[water]\nru = 0.2", by_hand(uplift=0.2 * WEIGHT / cos(DIP))),
        ("[water]\nelevation_m = 12", by_hand(uplift=water_table_uplift(12))),
        ("[water]\nelevation_m = 99", by_hand(uplift=water_table_uplift(20))),
        ("[water]\npressure_kpa.bedding = 30", by_hand(uplift=30 * LENGTH)),
        ('[water]\nmodel = "saturated"', by_hand(uplift=9.81 * HEIGHT**2 / (4 * sin(DIP)))),
        ("[seismic]\ncoefficient_g = 0.15\ntrend_deg = 180", by_hand(outwards=0.15 * WEIGHT)),
        (
            "[forces.cable]\nforce_kn = 2000\ntrend_deg = 0\nplunge_deg = 20\npoint = [0, 5.5, 10]",
            by_hand(WEIGHT + 1000 * sin(radians(20)), -1000 * cos(radians(20))),
        ),
        (
            "[surcharges.dump]\npressure_kpa = 100\noutline = [[-9, 15], [9, 15], [9, 99], [-9, 99]]",
            by_hand(WEIGHT + 100 * (HEIGHT / tan(DIP) - 15)),
        ),
        (
            '[domains.weathered]\nside = "above"\npoint = [0, 0, 10]\nunit_weight_kn_m3 = 20',
            by_hand(WEIGHT * (1 / 4 + 3 / 4 * 20 / 25)),
        ),
        (
            '[water]\nru = 0.2\n[domains.cap]\nside = "above"\npoint = [0, 0, 10]\nunit_weight_kn_m3 = 20',
            by_hand(0.85 * WEIGHT, uplift=0.2 * 0.85 * WEIGHT / cos(DIP)),
        ),
    ],
)
def test_a_load_gives_the_hand_solution(section, tables, expected):
    assert factor(section(tables)) == pytest.approx(expected, rel=1e-4)


BARTON_ANGLE = 28 + 8 * log10(50_000 / (WEIGHT * cos(DIP) / LENGTH))


@pytest.mark.parametrize(
    ("strength", "physics", "cohesion", "tan_friction"),
    [
        ("jrc = 8\njcs_mpa = 50\nresidual_friction_deg = 28", "barton_bandis", 0, tan(radians(BARTON_ANGLE))),
        (
            "friction_deg = 35\ncohesion_kpa = 20\nresidual_friction_deg = 25\nresidual_factor = 0.75",
            "residual_strength",
            5,
            0.25 * TAN_35 + 0.75 * tan(radians(25)),
        ),
        (
            "friction_deg = 35\ncohesion_kpa = 0\n"
            "bridge_fraction = 0.02\nbridge_cohesion_kpa = 5000\nbridge_friction_deg = 45",
            "rock_bridges",
            100,
            0.98 * TAN_35 + 0.02,
        ),
    ],
)
def test_a_strength_law_gives_the_hand_solution(section, strength, physics, cohesion, tan_friction):
    case = section(strength=strength)
    assert case.physics == {physics}
    assert factor(case) == pytest.approx(by_hand(cohesion=cohesion, tan_friction=tan_friction))


def test_draws_of_loads_and_strengths_are_solved_at_once_after_pickling(section):
    case = section("[water]\nru = [0, 0.4]")
    ru, cohesion = np.linspace(0, 0.4, 7), np.linspace(30, 0, 7)
    blocks = pickle.loads(pickle.dumps(rigid(case)))
    found = blocks.factors(case.midpoint() | {"water.ru": ru, "basal.cohesion_kpa": cohesion})
    assert found[:, 0] == pytest.approx(by_hand(uplift=ru * WEIGHT / cos(DIP), cohesion=cohesion), rel=1e-4)


def solved(case):
    adapter = adapter_for(case)
    return adapter.solve(adapter.prepare(case), Trial(case.midpoint(), ssr=True))


def test_water_that_floats_the_block_is_a_collapse_whatever_the_cohesion(section):
    outcome = solved(section("[water]\npressure_kpa.bedding = 500"))
    assert (outcome.outcome, outcome.srf, outcome.moving[0].mode) == ("collapsed", 0, "lifts_off")


def test_a_block_that_no_load_drives_gets_no_number(section):
    outcome = solved(section(f"[seismic]\ncoefficient_g = {tan(DIP)}\ntrend_deg = 0"))
    assert (outcome.outcome, outcome.srf, outcome.srf_bracket) == ("stable", None, (1, None))


def test_initial_stress_grows_with_depth_below_the_old_ground(section):
    case = section(
        "[initial_stress]\nhorizontal_ratio = 2\ncross_ratio = 0.5\ntrend_deg = 90\nground_elevation_m = 30"
    )
    model = case.model(coarse=True)
    stress = model.conditions(case.midpoint()).initial_stress_kpa(np.array([[0, 9, 10]]) - model.origin)
    assert stress[0] == pytest.approx(-500 * np.diag([2, 0.5, 1]), abs=1e-9)
    with pytest.raises(InputError, match="cannot model initial_stress"):
        adapter_for(case)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("[points]\nP1 = [0, 20, 27]", "points.P1: lies 7.0 m outside"),
        ('[domains.sky]\nside = "above"\npoint = [0, 0, 900]', "domains.sky: holds none"),
        ("[surcharges.s]\npressure_kpa = 1\noutline = [[500, 0], [509, 0], [500, 9]]", "outside the model"),
        ("[surcharges.s]\npressure_kpa = 1\noutline = [[0, 0], [9, 9], [0, 9], [9, 0]]", "crosses itself"),
        ('[forces.f]\nforce_kn = 1\ntrend_deg = 0\nplunge_deg = 0\nblock = "x"', "forces.f.block: no block"),
        ("[initial_stress]\nhorizontal_ratio = 1\nground_elevation_m = 5", "below the top of the model"),
    ],
)
def test_a_load_that_misses_the_model_is_refused(section, tables, message):
    with pytest.raises(InputError, match=message):
        section(tables).model(coarse=True)


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ("", None),
        ("[water]\nelevation_m = -3", "the loose blocks are dry"),
        ("[water]\nelevation_m = [-9, 3]", None),
        ("[water]\nelevation_m = 20", None),
        ("[water]\nelevation_m = 49", "lies above the top of the model, at 20.0 m"),
        ("bridge_fraction = 0.1\nbridge_friction_deg = 40\nbridge_cohesion_kpa = 5", "If it is in MPa"),
        (
            '[domains.clay]\nside = "below"\npoint = [0, 0, 5]\nstrength_mpa = 0.8',
            "domains.clay: stresses reach",
        ),
        ("[surcharges.s]\npressure_kpa = 9\noutline = [[-9, 36], [9, 36], [0, 99]]", "rests on no loose"),
        ("[sets.spare]\nfriction_deg = 9\ncohesion_kpa = 0", "sets.spare: no joint belongs"),
        ("[seismic]\ncoefficient_g = 0.1\ntrend_deg = 0", "makes the slope safer"),
        ("[forces.bolt]\nforce_kn = 900\ntrend_deg = 180\nplunge_deg = 0", "makes the slope less safe"),
        ("[forces.bolt]\nforce_kn = 900\ntrend_deg = 0\nplunge_deg = 0", None),
    ],
)
def test_doubts_are_raised_only_with_cause(section, tables, expected):
    case = section(tables)
    blocks = rigid(case)
    raised = [*blocks.model.warnings, *doubts(blocks, blocks.weakest(case.midpoint()))]
    assert [expected in text for text in raised] == ([True] if expected else [])


# The centroid lies this far behind the toe and above it; uniform water bears at the middle of the joint.
BEHIND, ABOVE = (HEIGHT / tan(DIP) + HEIGHT / tan(FACE)) / 3, 2 * HEIGHT / 3


@pytest.mark.parametrize(
    ("tables", "steadying_moment"),
    [
        ("", 0),
        ("[water]\npressure_kpa.bedding = 10", -10 * LENGTH**2 / 2),
        ("[forces.bolt]\nforce_kn = 1000\ntrend_deg = 0\nplunge_deg = 0\npoint = [0, 5.5, 10]", 500 * 10),
        (
            "[surcharges.dump]\npressure_kpa = 20\noutline = [[-9, 15], [9, 15], [9, 99], [-9, 99]]",
            20 * ((HEIGHT / tan(DIP)) ** 2 - 15**2) / 2,
        ),
    ],
)
def test_a_block_topples_once_its_loads_turn_it_about_the_toe(section, tables, steadying_moment):
    case = section(
        f"{tables}\n[seismic]\ncoefficient_g = 0\ntrend_deg = 180", "friction_deg = 35\ncohesion_kpa = 900"
    )
    tipping = (WEIGHT * BEHIND + steadying_moment) / (WEIGHT * ABOVE)
    adapter = adapter_for(case)
    prepared = adapter.prepare(case)
    before, after = (
        adapter.solve(prepared, Trial(case.values({"seismic.coefficient_g": share * tipping}), ssr=True))
        for share in (0.998, 1.002)
    )
    assert (before.outcome, before.moving[0].mode) == ("stable", "slides")
    assert (after.outcome, after.srf, after.moving[0].mode) == ("collapsed", 0, "rotates")
