"""The engine against answers that owe nothing to it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backanalysis.slope.model import BlockForce, Conditions, Rock
from tests.fe.boxes import UNIT_WEIGHT, joint, solve, stack, tilted

SLAB = stack(np.linspace(0, 2, 5), np.linspace(0, 2, 4), [-0.5, 0, 0.5], joint_layer=1)
SLAB_WEIGHT, SLAB_AREA = 2 * UNIT_WEIGHT, 4.0


def gaps(mesh, displacement):
    relative = np.diff(displacement[mesh.contacts.nodes], axis=1)[:, 0]
    return np.einsum("pai,pi->pa", mesh.contacts.frames, relative)


def test_a_cut_prism_passes_the_patch_test_on_a_distorted_mesh():
    height, stress, young, normal, shear, dip = 4.0, 1000.0, 5e6, 4e5, 7e4, np.radians(30)

    def warp(points):
        inner = ((points > 0) & (points < [1, 1, height])).all(axis=1)
        points[inner, :2] += np.random.default_rng(0).uniform(-0.08, 0.08, (inner.sum(), 2))
        points[:, 2] += (1 - np.abs(points[:, 2] - 2) / 2) * (points[:, 0] - 0.5) * np.tan(dip)
        return points

    mesh = stack(np.linspace(0, 1, 4), np.linspace(0, 1, 4), np.linspace(0, height, 5), 2, warp, rollers=True)
    pressed = Conditions(
        (Rock(0, young, 0.3),),
        (joint(80, normal=normal, shear=shear),),
        np.array([0, 0, -1.0]),
        surcharge_kpa=lambda points: np.full(len(points), stress),
    )
    displacement = solve(mesh, pressed, tolerance=1e-10).displacement

    gap = gaps(mesh, displacement)
    assert -gap[:, 0] * normal == pytest.approx(stress * np.cos(dip) ** 2, rel=1e-7)
    assert np.hypot(*gap[:, 1:].T) * shear == pytest.approx(stress * np.sin(dip) * np.cos(dip), rel=1e-7)
    shortening = stress * (
        height / young + np.cos(dip) ** 3 / normal + np.sin(dip) ** 2 * np.cos(dip) / shear
    )
    assert -displacement[np.isclose(mesh.nodes[:, 2], height), 2] == pytest.approx(shortening, rel=1e-7)


@pytest.mark.parametrize(("cohesion", "factor"), [(0, 1.2128), (5, 2.0128)])
def test_a_block_on_an_incline_has_the_textbook_factor(cohesion, factor):
    assert solve(SLAB, tilted(30, joint(35, cohesion)), ssr=True).bounds[0] == pytest.approx(factor, rel=1e-3)


def test_a_sticking_block_closes_and_shears_its_joint_by_the_mean_stress():
    gap = gaps(SLAB, solve(SLAB, tilted(10, joint(45))).displacement)
    mean = SLAB.contacts.areas @ gap / SLAB_AREA
    assert -mean[0] == pytest.approx(SLAB_WEIGHT * np.cos(np.radians(10)) / (5e5 * SLAB_AREA), rel=1e-4)
    assert np.hypot(*mean[1:]) == pytest.approx(
        SLAB_WEIGHT * np.sin(np.radians(10)) / (5e4 * SLAB_AREA), rel=1e-4
    )


@given(angle=st.floats(5, 32), friction=st.floats(5, 45), cohesion=st.floats(0, 5), water=st.floats(0, 1))
def test_any_squat_block_stands_exactly_when_its_factor_exceeds_one(angle, friction, cohesion, water):
    pressing = SLAB_WEIGHT * np.cos(np.radians(angle)) - water * SLAB_AREA
    factor = (cohesion * SLAB_AREA + pressing * np.tan(np.radians(friction))) / (
        SLAB_WEIGHT * np.sin(np.radians(angle))
    )
    conditions = tilted(
        angle, joint(friction, cohesion), joint_water_kpa=lambda points, _: np.full(len(points), water)
    )
    assert solve(SLAB, conditions, ssr=True).bounds[0] == pytest.approx(factor, rel=2e-3)
    if abs(factor - 1) > 2e-3:
        assert solve(SLAB, conditions).stands is bool(factor > 1)


@pytest.mark.parametrize(("share", "stands"), [(0.98, True), (1.02, False)])
def test_a_tall_block_overturns_once_its_weight_passes_its_edge(share, stands):
    column = stack(np.linspace(0, 1, 4), [0, 0.5, 1], [-0.5, 0, 1, 2, 3], joint_layer=1)
    conditions = tilted(np.degrees(np.arctan(share / 3)), joint(45))
    assert solve(column, conditions).stands is stands
    # Sliding has a factor near 3, but no strength stops an overturning.
    assert solve(column, conditions, ssr=True).bounds[0] == (
        pytest.approx(3 / share, rel=0.01) if stands else 0
    )


def test_a_cohesive_joint_loses_its_cohesion_where_it_opens():
    width, height, cohesion, angle = 1.0, 2.0, 5.0, np.radians(18)
    column = stack(np.linspace(0, width, 41), [0, 1], [-0.5, 0, height], joint_layer=1)
    # A rigid block on springs bears on a triangle of stress, thrice as long as its load is from the edge.
    closed = 3 * (width / 2 - height / 2 * np.tan(angle))
    weight = UNIT_WEIGHT * width * height
    factor = (cohesion * closed + weight * np.cos(angle) * np.tan(np.radians(20))) / (weight * np.sin(angle))
    conditions = tilted(np.degrees(angle), joint(20, cohesion), young=5e9)
    assert closed < 0.6 * width
    assert solve(column, conditions, ssr=True).bounds[0] == pytest.approx(factor, rel=2e-3)


def test_water_that_outweighs_a_block_lifts_it_whatever_its_cohesion():
    flooded = tilted(10, joint(40, 100), joint_water_kpa=lambda points, _: np.full(len(points), 13.0))
    solution = solve(SLAB, flooded, ssr=True)
    assert (solution.stands, solution.bounds[0]) == (False, 0)


@pytest.mark.parametrize(("share", "stands"), [(0.98, True), (1.02, False)])
def test_a_force_acts_with_its_moment(share, stands):
    column = stack(np.linspace(0, 1, 4), [0, 0.5, 1], [-0.5, 0, 1, 2, 3], joint_layer=1)
    tipping = 3 * UNIT_WEIGHT * 0.5 / 3
    push = BlockForce(1, np.array([share * tipping, 0, 0]), np.array([0, 0.5, 3.0]))
    assert solve(column, tilted(0, joint(45), forces=(push,))).stands is stands


def test_excavation_rebounds_by_the_weight_taken_away():
    removed, young = 30.0, 5e6
    mesh = stack([0, 1], [0, 1], [0, 1, 2], joint_layer=1, rollers=True)

    def initial_stress(points):
        return -UNIT_WEIGHT * (2 + removed - points[:, 2])[:, None, None] * np.diag([0, 0, 1.0])

    displacement = solve(
        mesh, tilted(0, joint(30), young=young, initial_stress_kpa=initial_stress)
    ).displacement
    heave = UNIT_WEIGHT * removed * (2 / young + 1 / 5e5)
    assert displacement[mesh.nodes[:, 2] == 2, 2] == pytest.approx(heave, rel=1e-4)
