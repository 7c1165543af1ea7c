"""Which blocks are loose, observed, slivers or locked."""

import numpy as np
import pytest

from backanalysis.case.geometry_layouts import lay_out
from backanalysis.errors import ExitCode, InputError
from backanalysis.slope import rock_mass
from backanalysis.slope.overburden import area_vectors
from backanalysis.slope.solids import meeting_points
from tests.geometry.slopes import BENCH, PIT, cut, geometry, joint

LEFT, RIGHT = BENCH["joints"]
# Cuts the bench's wedge into a front and a back.
SPLIT = joint("split", "85/180", [0, 12, 20])


def removable(rock):
    return [block for block in rock.blocks if block.removable]


@pytest.fixture(scope="module")
def wedge_m3():
    return cut(BENCH).blocks[0].volume_m3


def test_a_block_that_can_move_only_with_its_neighbour_is_removable(wedge_m3):
    # Under a level joint, the wedge's lower part must carry the upper part along.
    rock = cut(BENCH, joints=[LEFT, RIGHT, joint("level", "0/0", [0, 0, 10])])
    assert [b.volume_m3 for b in removable(rock)] == pytest.approx([wedge_m3 * 7 / 8, wedge_m3 / 8])


def test_a_buried_block_is_loose_but_not_removable():
    cell = [("70/000", [0, 62, 0]), ("70/120", [2, 59, 0]), ("70/240", [-2, 59, 0]), ("0/0", [0, 60, -4])]
    cage = [joint(f"cage {n}", plane, point, radius_m=12) for n, (plane, point) in enumerate(cell)]
    # A wedge this large stretches the model past the cage.
    rock = cut(BENCH, joints=[joint("a", "22/140", [0, 0, 0]), joint("b", "22/220", [0, 0, 0]), *cage])
    (buried,) = (block for block in rock.blocks if not block.supported and not block.removable)
    assert buried.description == "below cage 0, below cage 1, below cage 2, above cage 3"


@pytest.mark.parametrize(
    ("failure", "sides"),
    [
        ({"joints": ["left", "right"]}, {"above split", "below split"}),
        ({"joints": ["left", "right", "split"]}, {"above split"}),
        ({"point": [0, 14, 20.3]}, {"below split"}),
        ({"block": "block 1"}, {"above split"}),
    ],
)
def test_the_observed_block_is_found_by_joints_point_or_name(failure, sides):
    rock = cut(BENCH, joints=[LEFT, RIGHT, SPLIT], failure=failure)
    assert {rock.blocks[i].description for i in rock.observed_blocks} == {
        f"above left, above right, {side}" for side in sides
    }


def test_a_sliver_is_warned_of_and_then_welded_to_its_loose_neighbour(wedge_m3):
    joints = [LEFT, RIGHT, joint("level", "0/0", [0, 0, 2])]
    assert "Slivers may fail before" in " ".join(cut(BENCH, joints=joints).warnings)
    rock = cut(BENCH, joints=joints, failure={"min_volume_m3": 5})
    assert [b.volume_m3 for b in removable(rock)] == pytest.approx([wedge_m3])
    assert "welded to a loose neighbour: 1" in rock.notes[0]


def test_a_sliver_with_no_loose_neighbour_is_taken_away(wedge_m3):
    high = [30, 18 / np.tan(np.radians(70)), 18]
    small = [joint("a", "50/135", high, radius_m=5), joint("b", "60/230", high, radius_m=5)]
    rock = cut(BENCH, joints=[LEFT, RIGHT, *small], failure={"min_volume_m3": 5})
    assert [b.volume_m3 for b in removable(rock)] == pytest.approx([wedge_m3])
    assert "taken away: 1, of 1.17 m3" in rock.notes[0]
    outside = np.vstack([rock.mesh.ground_faces, rock.mesh.support_faces])
    assert area_vectors(rock.mesh.points[outside]).sum(axis=0) == pytest.approx(0, abs=1e-6)


def test_a_sliver_is_not_welded_where_its_joints_would_hinder_the_big_block(wedge_m3):
    # A chip beyond the left joint, on a joint flatter than the wedge's path: welded on, it would be a hook.
    corner = cut(BENCH).mesh
    on_left = corner.points[corner.joint_faces[(corner.joint_face_blocks == 0).any(axis=1)]].reshape(-1, 3)
    crest = on_left[on_left[:, 0].argmin()]
    hook = joint("hook", "20/160", (crest - [0, 0, 1.5]).tolist(), radius_m=15)
    joints = [LEFT, RIGHT, hook]
    before, after = (cut(BENCH, joints=joints, failure={"min_volume_m3": least}) for least in (0, 100))
    assert any("below left" in block.description for block in removable(before))
    assert [b.volume_m3 for b in removable(after)] == pytest.approx([wedge_m3])
    assert after.blocks[0].description == "above left, above right"


def test_finite_joints_that_reach_far_enough_free_the_block(wedge_m3):
    rock = cut(BENCH, joints=[LEFT | {"radius_m": 60}, RIGHT | {"radius_m": 60}])
    assert [b.volume_m3 for b in removable(rock)] == pytest.approx([wedge_m3])


def test_a_block_held_by_intact_rock_is_locked_and_never_safe():
    with pytest.raises(InputError, match="locked .* end of left.* no SRF") as refusal:
        cut(BENCH, joints=[LEFT | {"radius_m": 15}, RIGHT])
    assert refusal.value.exit_code == ExitCode.NOT_ESTABLISHED


def test_too_many_blocks_are_refused_before_any_cutting(monkeypatch):
    monkeypatch.delattr(rock_mass, "open_cutter")
    random = np.random.default_rng(0)
    planes = random.uniform([0, 0, -10, 10, 0], [90, 360, 10, 30, 10], (60, 5)).tolist()
    joints = [joint(f"J{n}", f"{dip}/{to}", point) for n, (dip, to, *point) in enumerate(planes)]
    with pytest.raises(InputError, match="over the limit of 500"):
        cut(BENCH, joints=joints)


def test_too_many_prisms_between_two_sets_are_refused_before_any_cutting(monkeypatch):
    monkeypatch.delattr(rock_mass, "open_cutter")
    joints = [joint(f"J{n}", ("50/135", "60/230")[n % 2], [n / 4, 5, 5]) for n in range(60)]
    with pytest.raises(InputError, match="about 900 blocks"):
        cut(BENCH, joints=joints)


def test_each_point_where_three_joints_meet_in_the_rock_is_counted():
    # A lattice of 3 x 3 x 3 points, of which the upper two levels of the front row hang in the air.
    levels = {"90/090": np.outer([-5, 0, 5], [1, 0, 0]), "90/180": np.outer([-5, 10, 15], [0, 1, 0])}
    levels["0/0"] = np.outer([-5, 5, 10], [0, 0, 1])
    joints = [joint(f"{key} {at}", key, at) for key, points in levels.items() for at in points.tolist()]
    case = geometry(BENCH, joints=joints)
    layout = lay_out(case.slope, case.joints, case.folder)
    assert layout.solid.contains(meeting_points(layout.joints, layout.solid)).sum() == 27 - 6


def test_rock_that_only_the_boundary_holds_is_warned_of():
    assert "on basal, but it touches the model's boundary" in cut(PIT).warnings[0]
    assert not cut(BENCH).warnings


@pytest.mark.parametrize("drop_m", [0.001, -0.001, 0.04])
def test_a_joint_just_off_the_toe_is_snapped_to_it(wedge_m3, drop_m):
    rock = cut(BENCH, joints=[LEFT | {"point": [0, 0, -drop_m]}, RIGHT])
    assert [b.volume_m3 for b in removable(rock)] == pytest.approx([wedge_m3])
    assert "to pass through the toe" in rock.warnings[0]


@pytest.mark.parametrize(("tip_m", "is_named"), [(0.1, False), (-0.15, True), (-1, False)])
def test_a_wedge_just_under_the_toe_is_named_though_another_is_free(tip_m, is_named):
    large = [joint(o, o, [0, 0, tip_m]) for o in ("50/135", "60/230")]
    small = [joint(o, o, [60, 4.4, 12], radius_m=16) for o in ("50/140", "55/225")]
    rock = cut(BENCH, joints=large + small)
    assert any("all but free" in text for text in rock.warnings) == is_named


def test_a_joint_along_the_toe_is_snapped_to_all_of_it():
    releases = [joint("west", "80/100", [-10, 0, 0]), joint("east", "80/260", [10, 0, 0])]
    exact, off = (cut(BENCH, joints=[joint("base", "35/180", [0, 0, z]), *releases]) for z in (0, -0.01))
    assert off.blocks[0].volume_m3 == pytest.approx(exact.blocks[0].volume_m3)
    assert off.warnings[0] == "base was moved by 0.0082 m to pass through the toe (slope.snap_m)."


def test_a_plane_is_fitted_to_picked_points(wedge_m3):
    across = np.array([[0.0, 0], [0, 30], [-20, 10], [15, 25]])
    points = np.column_stack([across, np.tan(np.radians(50)) * across @ [-(0.5**0.5), 0.5**0.5]])
    rock = cut(BENCH, joints=[{"name": "left", "set": "all", "points": points.tolist()}, RIGHT])
    assert rock.blocks[0].volume_m3 == pytest.approx(wedge_m3)
    assert rock.notes[0] == "left fits the plane 50/135 within 0.00 m."


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([[0, 0, 1], [20, 0, -1], [20, 20, 1], [0, 20, -1]], "not a plane: the misfit is 1.00 m"),
        ([[0, 0, 0], [10, 10, 10], [20, 20, 20.01]], "lie along a line"),
    ],
)
def test_points_that_fix_no_plane_are_refused(points, message):
    with pytest.raises(InputError, match=rf"joints\[1\].points: .*{message}"):
        cut(BENCH, joints=[{"name": "left", "set": "all", "points": points}, RIGHT])
