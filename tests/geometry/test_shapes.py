"""Wedges, sections and benches against closed forms."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backanalysis.errors import InputError
from backanalysis.slope.orientation import dip_and_direction, parse_orientation, upward_normal
from backanalysis.slope.overburden import area_vectors
from solver_adapters.mesh.quadratic import quadratic_mesh
from tests.geometry.slopes import (
    BENCH,
    PIT,
    SECTION,
    WEDGE,
    crack,
    cut,
    geometry,
    joint,
    tet_quality,
    tet_volumes,
)


def joint_areas(mesh):
    areas = np.linalg.norm(area_vectors(mesh.points[mesh.joint_faces]), axis=1)
    return np.bincount(mesh.joint_face_joint, areas)


def tetrahedron_volume(*planes):
    """Of four planes, each an orientation and a point."""
    normals = np.array([upward_normal(*parse_orientation(orientation)) for orientation, _ in planes])
    offsets = np.einsum("ij,ij->i", normals, [point for _, point in planes])
    corners = np.array([np.linalg.solve(np.delete(normals, i, 0), np.delete(offsets, i)) for i in range(4)])
    return abs(np.linalg.det(corners[1:] - corners[0])) / 6


@pytest.fixture(scope="module")
def pit():
    return geometry(PIT).cut()


def test_a_plane_dipping_east_has_a_normal_that_leans_east():
    assert upward_normal(30, 90) == pytest.approx([0.5, 0, 3**0.5 / 2])


@given(st.floats(0.1, 89.9), st.floats(0.1, 359.9), st.sampled_from([-3, 1]))
def test_an_orientation_survives_the_trip_through_its_normal(dip, direction, scale):
    assert dip_and_direction(scale * upward_normal(dip, direction)) == pytest.approx((dip, direction))


def test_a_wedge_with_a_crack_has_the_published_weight_and_areas(shared):
    cases = json.loads(shared("verification/cases.json").read_text())
    cases = cases["cases"] if isinstance(cases, dict) else cases
    expected = next(case["expected"] for case in cases if case["name"] == "hoek_bray_crack_dry")
    rock = cut(
        WEDGE, slope={"height_m": 30.48}, joints=[*WEDGE["joints"], crack("70/165", distance_m=12.192)]
    )
    assert [block.name for block in rock.blocks] == ["wedge", "rock"]
    assert rock.blocks[0].volume_m3 * 25.134 == pytest.approx(expected["weight_kn"], rel=1e-3)
    areas = [expected[f"{name}_area_m2"] for name in ("joint1", "joint2", "crack")]
    assert joint_areas(rock.mesh) == pytest.approx(areas, rel=1e-3)


def test_the_height_can_be_measured_to_the_apex():
    mesh = cut(WEDGE, slope={"height_datum": "apex"}).mesh
    keel = np.intersect1d(*(mesh.joint_faces[mesh.joint_face_joint == index] for index in (0, 1)))
    assert np.ptp(mesh.points[keel, 2]) == pytest.approx(40)


@pytest.mark.parametrize(("direction", "strike_axis"), [(180, 0), (90, 1)])
def test_a_section_is_loose_between_rollers(direction, strike_axis):
    joints = [joint("bedding", f"30/{direction}"), crack(f"90/{direction}", distance_m=9)]
    rock = cut(SECTION, slope={"face": f"60/{direction}"}, joints=joints)
    run = 30 / np.tan(np.radians(60))
    area = 30 * (run + 9) - 30 * run / 2 - (run + 9) ** 2 * np.tan(np.radians(30)) / 2
    assert rock.blocks[0].volume_m3 == pytest.approx(3 * area)
    assert rock.blocks[0].removable
    assert (rock.mesh.support_axes[rock.mesh.support_face_block == 0] == np.eye(3)[strike_axis]).all()


def test_a_wedge_in_a_bench_is_the_tetrahedron_of_its_planes():
    toe = [0, 0, 0]
    volume = tetrahedron_volume(("70/180", toe), ("0/0", [0, 0, 20]), ("50/135", toe), ("60/230", toe))
    (wedge,) = (block for block in cut(BENCH).blocks if not block.supported)
    assert wedge.volume_m3 == pytest.approx(volume)
    assert (wedge.name, wedge.description) == ("block 1", "above left, above right")


def test_every_block_is_closed_by_outward_faces(pit):
    mesh = pit.mesh
    faces = np.vstack([mesh.ground_faces, mesh.support_faces, mesh.joint_faces, mesh.joint_faces[:, ::-1]])
    owner = np.concatenate([mesh.ground_face_block, mesh.support_face_block, *mesh.joint_face_blocks.T])
    enclosed = np.bincount(owner, np.linalg.det(mesh.points[faces]) / 6)
    assert len(pit.blocks) == 14
    assert enclosed == pytest.approx([block.volume_m3 for block in pit.blocks])
    assert enclosed == pytest.approx(np.bincount(mesh.tet_block, tet_volumes(mesh)))


def test_joint_faces_lie_on_their_joints(pit):
    for index, table in enumerate(PIT["joints"]):
        points = pit.origin + pit.mesh.points[pit.mesh.joint_faces[pit.mesh.joint_face_joint == index]]
        heights = (points - table["point"]) @ upward_normal(*parse_orientation(table["orientation"]))
        assert np.abs(heights).max() < 1e-6


def test_default_meshes_are_small_and_well_shaped(pit):
    wedge = geometry(WEDGE).cut()
    assert 8_000 < quadratic_mesh(wedge.mesh).unknowns < 14_000
    assert quadratic_mesh(pit.mesh).unknowns < 20_000
    assert tet_quality(wedge.mesh).min() > 0.2
    assert np.percentile(tet_quality(pit.mesh), 1) > 0.2


def test_the_mesh_size_is_that_of_the_edges_on_the_block():
    mesh = geometry(WEDGE).cut(mesh_size_m=4).mesh
    corners = mesh.points[mesh.joint_faces]
    assert np.linalg.norm(corners[:, 0] - corners[:, 1], axis=1).mean() == pytest.approx(4, rel=0.15)


def test_an_interface_shapes_the_mesh_but_parts_no_block():
    rock = geometry(WEDGE).cut(coarse=True, interfaces=[([0, 0, 1], [0, 0, 15])])
    heights = rock.mesh.points[rock.mesh.tets, 2] - 15
    assert ((heights.min(axis=1) > -1e-9) | (heights.max(axis=1) < 1e-9)).all()
    assert [b.volume_m3 for b in rock.blocks] == pytest.approx([b.volume_m3 for b in cut(WEDGE).blocks])


def test_reordering_the_joints_changes_neither_blocks_nor_mesh(pit):
    other = geometry(PIT, joints=PIT["joints"][::-1]).cut()
    assert [(b.name, b.description) for b in other.blocks] == [(b.name, b.description) for b in pit.blocks]
    assert np.array_equal(other.mesh.points, pit.mesh.points)


@pytest.mark.parametrize(
    ("tables", "changes", "message"),
    [
        (WEDGE, {"slope": {"hieght_m": 4}}, "slope.hieght_m: unknown key; did you mean height_m"),
        (BENCH, {"slope": {"berm_m": 4}}, "did you mean berm_width_m"),
        (BENCH, {"slope": {"benches": 2}}, "berm_width_m is missing"),
        (WEDGE, {"slope": {"face": "185/65"}}, "slope.face: the dip comes first"),
        (WEDGE, {"slope": {"face": 65}}, "slope.face: must be dip/dip direction"),
        (WEDGE, {"slope": {"face": "25/185"}}, "no block is removable"),
        (WEDGE, {"slope": {"face": "65/005"}}, "no block is removable"),
        (WEDGE, {"joints": [joint("a", "45/105"), joint("b", "45/105")]}, "parallel"),
        (WEDGE, {"joints": [joint("a", "45/105"), joint("a", "70/235")]}, "another joint is called a"),
        (WEDGE, {"joints": PIT["joints"]}, "a wedge has exactly 2"),
        (WEDGE, {"joints": [*WEDGE["joints"], crack("70/165", distance_m=500)]}, "crack misses the block"),
        (SECTION, {"joints": [joint("a", "70/180")]}, "less steeply than the face"),
        (SECTION, {"joints": [joint("a", "30/170")]}, "strikes along the face"),
        (BENCH, {"joints": [joint("a", "30/170")]}, r"joints\[1\].point: missing"),
        (BENCH, {"joints": [*BENCH["joints"], joint("far", "5/180", [0, 0, 900])]}, "far misses the slope"),
        (BENCH, {"joints": [*BENCH["joints"], joint("twin", "50/135", [0, 0, 0])]}, "lie in one plane"),
        (BENCH, {"joints": [joint("a", "30/180", [0, 0, 0])]}, "no block is removable.*model's edge"),
        (BENCH, {"joints": [joint(f"{n}", "30/180", [0, 0, n]) for n in range(61)]}, "at most 60"),
        (BENCH, {"failure": {"joints": ["lft"]}}, "no joint is called lft"),
        (BENCH, {"failure": {"block": "block 2"}}, "not removable; the removable ones are block 1"),
        (BENCH, {"failure": {"point": [0, -500, 90]}}, "failure.point: matches no removable block"),
        (BENCH, {"failure": {"min_volume_m3": 1e6}}, "no removable block is as large"),
    ],
)
def test_a_slope_that_cannot_be_modelled_is_refused_with_its_cause(tables, changes, message):
    with pytest.raises(InputError, match=f"case.toml: .*{message}"):
        cut(tables, **changes)


def test_a_mesh_size_past_the_limit_is_refused_before_meshing():
    with pytest.raises(InputError, match="solver.mesh_size_m: 0.01 m .* limit; use 0.5. m"):
        geometry(WEDGE).cut(mesh_size_m=0.01)
