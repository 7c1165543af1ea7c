from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, nnls

from backanalysis.slope.equilibrium import find_motion
from backanalysis.slope.groups import movable_groups
from backanalysis.slope.strength import MohrCoulomb

SEEDS = st.integers(0, 2**32)
DOWN = np.array([0.0, 0.0, -1.0])


def factor(normals, areas, force, strength):
    return find_motion(normals, areas, force).factor(strength)


def incline(dip_deg):
    return np.array([np.sin(np.radians(dip_deg)), 0, np.cos(np.radians(dip_deg))])


def unit_vectors(rng, *shape):
    vectors = rng.normal(size=(*shape, 3))
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.mark.parametrize(("cohesion", "expected"), [(0, 1.2128), (5, 2.0128)])
def test_a_slab_on_an_incline_has_the_textbook_factor(cohesion, expected):
    found = factor(incline(30)[None], np.array([4.0]), 50 * DOWN, MohrCoulomb.from_degrees(cohesion, 35))
    assert found == pytest.approx(expected, abs=5e-5)


def test_a_block_under_a_roof_lifts_off_and_one_on_a_level_floor_cannot_move():
    normals = np.array([[-incline(20)], [incline(0)]])
    found = find_motion(normals, np.ones((2, 1)), DOWN)
    assert found.factor(MohrCoulomb(100, 1)).tolist() == [0, np.inf]
    assert found.direction[0] == pytest.approx(DOWN)


def test_parallel_faces_share_the_normal_force_by_area():
    friction = MohrCoulomb(0, np.array([0.2, 0.6]))
    found = factor(np.array([incline(45)] * 2), np.array([3.0, 1.0]), DOWN, friction)
    assert found == pytest.approx(0.75 * 0.2 + 0.25 * 0.6)


def test_release_faces_that_carry_no_load_give_no_cohesion():
    normals = np.array([incline(45), [0, 1, 0], [0, -1, 0]])
    assert factor(normals, np.ones(3), DOWN, MohrCoulomb(np.array([0, 9, 9]), 0.5)) == pytest.approx(0.5)


@given(SEEDS, st.integers(1, 7))
def test_motion_agrees_with_non_negative_least_squares(seed, faces):
    rng = np.random.default_rng(seed)
    normals, forces = unit_vectors(rng, 40, faces), 1e4 * unit_vectors(rng, 40)
    motion = find_motion(normals, np.ones((40, faces)), forces)
    for block in range(40):
        reactions, driving = nnls(normals[block].T, -forces[block])
        assert motion.driving_kn[block] == pytest.approx(driving, abs=1e-4)
        if driving > 1e-3:
            assert motion.normal_kn[block] == pytest.approx(reactions, rel=1e-6, abs=1e-4)


@given(SEEDS)
def test_padding_and_the_order_of_faces_change_nothing(seed):
    rng = np.random.default_rng(seed)
    normals, areas, force = unit_vectors(rng, 50, 5), rng.uniform(1, 9, (50, 5)), 100 * DOWN
    areas[:, 3:] = 0
    order, strength = rng.permutation(5), MohrCoulomb(3, 0.6)
    padded = factor(normals[:, order], areas[:, order], force, strength)
    assert padded == pytest.approx(factor(normals[:, :3], areas[:, :3], force, strength))


def is_connected(group, sides):
    reached = {group[0]}
    for _ in group:
        reached |= {b for pair in sides.tolist() if reached & set(pair) for b in pair if b in group}
    return len(reached) == len(group)


def is_removable(group, sides, normals):
    inside = np.isin(sides, group).astype(int)
    inward = (normals * (inside[:, 1] - inside[:, 0])[:, None])[inside.sum(1) == 1]
    best = linprog(-inward.sum(0), A_ub=-inward, b_ub=np.zeros(len(inward)), bounds=(-1, 1))
    return np.linalg.matrix_rank(inward) < 3 or best.fun < -1e-7


@pytest.mark.parametrize("seed", range(6))
def test_the_groups_are_exactly_the_connected_removable_sets(seed):
    rng = np.random.default_rng(seed)
    pairs = [pair for pair in combinations(range(7), 2) if pair[0] == 0 or rng.random() < 0.55]
    sides = np.array(pairs)
    normals = unit_vectors(rng, 5)[rng.integers(5, size=len(sides))] * rng.choice([-1, 1], (len(sides), 1))
    expected = {
        group
        for size in range(1, 7)
        for group in combinations(range(1, 7), size)
        if is_connected(group, sides) and is_removable(group, sides, normals)
    }
    found = movable_groups([False] + [True] * 6, sides, normals)
    assert found.is_complete
    assert set(found.members) == expected != set()


def test_too_many_groups_are_reported_and_still_include_the_whole_mass():
    blocks = range(1, 21)
    sides = np.array([(0, block) for block in blocks] + list(combinations(blocks, 2)))
    normals = np.where(sides[:, :1] == 0, incline(30), [0, 1, 0])
    found = movable_groups([False] + [True] * 20, sides, normals)
    assert not found.is_complete
    assert {(7,), tuple(blocks)} <= set(found.members)
