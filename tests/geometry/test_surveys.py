"""Surveyed walls against the same walls given by their angles."""

import numpy as np
import pytest
import trimesh

from backanalysis.errors import InputError
from backanalysis.slope.orientation import upward_normal
from backanalysis.slope.overburden import ground_above
from tests.geometry.slopes import BENCH, cut, geometry, joint

FAR = np.array([512_400.0, 7_461_200.0, 310.0])
RUN = 20 / np.tan(np.radians(70))
TIP = np.array([0, RUN / 10, 2])
PLANES = ((50, 135), (60, 230))
SECTION = {"centre": (FAR + [0, 10, 10]).tolist(), "size_m": [70, 60]}


def joints(offset=FAR):
    return [joint(f"{dip}", f"{dip}/{direction}", (offset + TIP).tolist()) for dip, direction in PLANES]


def cloud(step=0.5):
    x, y = np.meshgrid(np.arange(-45, 45, step), np.arange(-30, 50, step))
    return np.column_stack([x.ravel(), y.ravel(), 20 * (y.ravel() / RUN).clip(0, 1)])


def survey(folder, points, tip=TIP, **slope):
    np.savetxt(folder / "wall.xyz", points + FAR, fmt="%.4f")
    return cut(
        {"slope": {"surface": "wall.xyz", **SECTION, **slope}, "joints": joints(FAR + tip - TIP)}, folder
    )


def design(path, run=RUN, scale=1.0):
    """A bench as a designer draws it: six huge triangles that share no vertices, some of them flipped."""
    profile = [(-300, 0), (0, 0), (run, 20), (300, 20)]
    points = np.array([[x, y, z] for y, z in profile for x in (-400, 400)]) + FAR
    corners = points[[[n, n + 1, n + 2] for n in range(6)]].reshape(-1, 3)
    trimesh.Trimesh(corners * scale, np.arange(18).reshape(-1, 3), process=False).export(path)


@pytest.fixture(scope="module")
def wedge_m3():
    return cut(BENCH, joints=joints(0)).blocks[0].volume_m3


def test_a_rough_survey_is_followed_to_the_stated_tolerance_at_the_block(tmp_path, wedge_m3):
    points = cloud()
    points[:, 2] += 0.3 * np.sin(points[:, 0] / 2) * np.cos(points[:, 1] / 3)
    rock = survey(tmp_path, points, tolerance_m=0.15)
    assert rock.blocks[0].volume_m3 == pytest.approx(wedge_m3, rel=0.03)
    on_top = points[(np.abs(points[:, 0]) < 3) & (np.abs(points[:, 1] - 12) < 3)] + FAR - rock.origin
    ground = ground_above(rock.mesh.points[rock.mesh.ground_faces], on_top - [0, 0, 1])
    assert 0.01 < np.abs(ground - on_top[:, 2]).max() < 0.15 * 1.1


def test_a_design_of_huge_loose_triangles_in_feet_gives_the_same_block(tmp_path, wedge_m3):
    design(tmp_path / "wall.obj", scale=1 / 0.3048)
    tables = {"slope": {"surface": "wall.obj", "units": "ft", **SECTION}, "joints": joints()}
    for unconfirmed in ({}, {"typed_units": "ft"}):
        with pytest.raises(InputError, match="typed in the case must be in metres"):
            cut(tables, tmp_path, slope=unconfirmed)
    rock = cut(tables, tmp_path, slope={"typed_units": "m"})
    assert "70 m by 60 m, and 20 m high" in rock.notes[0]
    assert rock.blocks[0].volume_m3 == pytest.approx(wedge_m3, rel=0.02)


def test_a_mesh_that_is_rounded_beyond_the_tolerance_is_refused(tmp_path):
    points = cloud(1.37) + FAR
    (tmp_path / "wall.obj").write_text("".join("v {:e} {:e} {:e}\n".format(*point) for point in points))
    tables = {"slope": {"surface": "wall.obj", **SECTION}, "joints": joints()}
    with pytest.raises(InputError, match="rounded to 1 m.*tolerance_m = 0.5"):
        cut(tables, tmp_path)
    assert cut(tables, tmp_path, slope={"tolerance_m": 0.5}).blocks[0].removable


def strings(path, stray_m=0.0):
    """A surface triangulated between crest and toe strings, so that its triangles are needles."""
    along = np.arange(-45, 45.1, 0.25)
    lines = [(-30, stray_m), (0, 0), (RUN, 20), (50, 20)]
    points = np.array([[x, y, z] for x in along for y, z in lines]) + FAR
    quads = np.array([[n, n + 4, n + 5, n + 1] for n in range(len(points) - 4) if n % 4 < 3])
    trimesh.Trimesh(points, np.vstack([quads[:, :3], quads[:, [0, 2, 3]]]), process=False).export(path)
    return {"slope": {"surface": path.name, **SECTION}, "joints": joints()}


def test_a_surface_of_needles_gives_the_same_block(tmp_path, wedge_m3):
    assert cut(strings(tmp_path / "wall.obj"), tmp_path).blocks[0].volume_m3 == pytest.approx(wedge_m3, 0.02)


def test_stray_heights_in_a_mesh_are_refused_before_they_fill_the_memory(tmp_path):
    with pytest.raises(InputError, match="too long to follow.*stray vertices"):
        cut(strings(tmp_path / "wall.obj", stray_m=-4000), tmp_path)


def test_heights_of_zero_far_under_a_whole_survey_are_refused(tmp_path):
    np.savetxt(tmp_path / "wall.xyz", [*cloud(2) + FAR, [*FAR[:2], 0]])
    with pytest.raises(InputError, match="heights leap from 0 to 310"):
        cut({"slope": {"surface": "wall.xyz"}, "joints": joints()}, tmp_path)


def test_a_survey_is_read_once_however_often_it_is_cut(tmp_path):
    design(tmp_path / "wall.obj")
    wall = geometry({"slope": {"surface": "wall.obj", **SECTION}, "joints": joints()}, tmp_path)
    first = wall.cut(coarse=True)
    (tmp_path / "wall.obj").unlink()
    assert np.array_equal(wall.cut(coarse=True).mesh.points, first.mesh.points)


def test_a_vertical_face_is_modelled_from_a_tilted_view_and_named_if_seen_from_above(tmp_path):
    design(tmp_path / "wall.obj", run=0)
    tables = {"slope": {"surface": "wall.obj", **SECTION}, "joints": joints(FAR - [0, TIP[1], 0])}
    with pytest.raises(InputError, match=r"at \(512.*, 7461200.0, .* lies over itself.*slope.view"):
        cut(tables, tmp_path, slope={"view": "0/180"})
    exact = cut(BENCH, slope={"face": "90/180"}, joints=joints(-TIP * [0, 1, 0])).blocks[0]
    rock = cut(tables, tmp_path)
    assert "seen square on to 45/180" in rock.notes[0]
    assert rock.blocks[0].volume_m3 == pytest.approx(exact.volume_m3, rel=0.02)
    assert rock.blocks[0].centroid + rock.origin - FAR == pytest.approx(exact.centroid, abs=0.2)


def test_small_holes_and_duplicates_leave_no_mark_but_a_large_hole_is_named(tmp_path, wedge_m3):
    points = np.vstack([cloud(), cloud()[::3]])
    from_hole = np.hypot(points[:, 0], points[:, 1] - 12)
    assert survey(tmp_path, points[from_hole > 1]).blocks[0].volume_m3 == pytest.approx(wedge_m3, rel=0.02)
    with pytest.raises(InputError, match=r"gap (7\.\d|8\.\d) m across at \(512(399|400)\.\d, 746121[12]"):
        survey(tmp_path, points[from_hole > 4])


def test_a_second_surface_is_refused_from_every_view(tmp_path):
    with pytest.raises(InputError, match="lies over itself, 6.0 m apart"):
        survey(tmp_path, np.vstack([cloud(1), cloud(1) + [0, 0, 6]]), tolerance_m=0.5)


def test_a_wedge_is_freed_at_the_stated_toe_of_a_survey(tmp_path, wedge_m3):
    under_the_toe = np.array([0, 0, -0.03])
    with pytest.raises(InputError, match="no block is removable.*slope.toe"):
        survey(tmp_path, cloud(), under_the_toe)
    rock = survey(tmp_path, cloud(), under_the_toe, toe=FAR.tolist())
    assert rock.blocks[0].volume_m3 == pytest.approx(wedge_m3 / 0.9**3, rel=0.03)
    assert "to pass through the toe" in rock.warnings[0]
    with pytest.raises(InputError, match="slope.toe: lies 2 m off the survey"):
        survey(tmp_path, cloud(), toe=(FAR - [0, 0, 2]).tolist())


def test_a_loose_tolerance_does_not_bury_a_tip_just_above_the_toe(tmp_path, wedge_m3):
    points = cloud(0.4) - [0, 0.13, 0]
    points[:, 2] = 20 * (points[:, 1] / RUN).clip(0, 1)
    points[:, 2] += 0.04 * np.sin(points[:, 0]) * np.cos(1.3 * points[:, 1])
    rock = survey(tmp_path, points, TIP / 4, tolerance_m=1.0)
    assert rock.blocks[0].volume_m3 == pytest.approx(wedge_m3 * (19.5 / 18) ** 3, rel=0.04)


@pytest.mark.parametrize(
    ("tip_m", "is_free", "is_named"),
    [(1.2, True, False), (0.25, False, True), (-0.2, False, True), (-3, False, False)],
)
def test_a_wedge_that_the_survey_barely_holds_is_named_though_another_is_free(
    tmp_path, tip_m, is_free, is_named
):
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(-60, 90), np.arange(-20.2, 50)))
    np.savetxt(tmp_path / "wall.xyz", np.column_stack([x, y, 20 * (y / RUN).clip(0, 1)]))
    small = [joint(o, o, [60, 0.6 * RUN, 12], radius_m=16) for o in ("50/140", "55/225")]
    large = joints([0, max(tip_m, 0) * RUN / 20, tip_m] - TIP)
    rock = cut({"slope": {"surface": "wall.xyz"}, "joints": large + small}, tmp_path)
    assert (rock.blocks[0].volume_m3 > 800) == is_free
    assert any("all but free the rock at (-" in text for text in rock.warnings) == is_named


def test_a_block_lost_to_a_loose_tolerance_is_warned_of_unless_the_case_accepts_it(tmp_path):
    np.savetxt(tmp_path / "wall.xyz", cloud(1))
    small = [joint(o, o, [30, 0.75 * RUN, 15], radius_m=12) for o in ("50/140", "55/225")]
    tables = {"slope": {"surface": "wall.xyz", "tolerance_m": 2}, "joints": joints(0) + small}
    assert "taken away unassessed" in cut(tables, tmp_path).warnings[-1]
    assert "unassessed" not in " ".join(cut(tables, tmp_path, failure={"min_volume_m3": 64}).warnings)


def test_two_surveys_give_the_failed_volume(tmp_path, wedge_m3):
    after = cloud()
    levels = [TIP[2] - (after - TIP)[:, :2] @ n[:2] / n[2] for n in upward_normal(*np.transpose(PLANES))]
    after[:, 2] = np.minimum(after[:, 2], np.maximum(*levels))
    np.savetxt(tmp_path / "after.xyz", after + FAR, fmt="%.4f")
    rock = survey(tmp_path, cloud(), after="after.xyz")
    assert rock.failed_volume_m3 == pytest.approx(wedge_m3, rel=0.02)
    assert "The surveys show a failed volume" in rock.notes[-1]
    higher = survey(tmp_path, cloud(), 3 * TIP, after="after.xyz")
    assert "the joints do not cut out the rock that failed" in higher.warnings[-1]


def test_a_section_off_the_survey_is_told_where_the_survey_lies(tmp_path):
    with pytest.raises(InputError, match="slope.centre: .* x 512355 to 512443"):
        survey(tmp_path, cloud(2), centre=[0, 0, 0])
