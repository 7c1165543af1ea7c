"""Every format of survey gives the same points, and the same block."""

from contextlib import suppress

import ezdxf
import numpy as np
import pytest
import rasterio
import trimesh
from ezdxf.render import MeshBuilder
from hypothesis import given, settings
from hypothesis import strategies as st

from backanalysis.errors import InputError
from backanalysis.events import listening
from backanalysis.files import surfaces
from backanalysis.files.surfaces import read_surface
from backanalysis.slope.overburden import area_vectors

UTM = np.array([512_400.125, 7_461_200.375, 310.0])
POINTS = UTM + [[x, y, 0.5 * x + y * y / 8] for y in (4, 2, 0) for x in (0, 2, 4, 6)]
QUADS = [[n, n + 4, n + 5, n + 1] for n in (0, 1, 2, 4, 5, 6)]
TRIANGLES = [triangle for a, b, c, d in QUADS for triangle in ([a, b, c], [a, c, d])]


def dxf(draw, fmt="asc", units=6):
    def write(path):
        drawing, mesh = ezdxf.new(units=units), MeshBuilder()
        mesh.add_mesh(POINTS.tolist(), QUADS)
        draw(mesh, drawing.modelspace())
        drawing.saveas(path, fmt=fmt)

    return write


def faces_and_a_label(mesh, space):
    mesh.render_3dfaces(space)
    space.add_text("north wall")
    space.add_polyline3d([(0, 0, 0), (1, 1, 1)])


def faces_and_a_polyface(mesh, space):
    space.add_3dface(POINTS[QUADS[0]])
    space.add_polyface().append_faces(POINTS[QUADS[1:]].tolist())


def windows_dxf(path):
    dxf(MeshBuilder.render_3dfaces)(path)
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))


def export(kind):
    return lambda path: trimesh.Trimesh(POINTS, TRIANGLES, process=False).export(path, kind)


def obj(points, vertex="v %f %f %f", encoding="utf-8"):
    lines = [
        *(vertex % tuple(point) for point in points),
        *(f"f {a + 1} {b + 1} {c + 1}" for a, b, c in TRIANGLES),
    ]
    return lambda path: path.write_text("\n".join(lines), encoding)


def ply(path):
    head = f"ply\nformat ascii 1.0\nelement vertex {len(POINTS)}\n"
    head += "".join(f"property double {axis}\n" for axis in "xyz")
    head += f"element face {len(QUADS)}\nproperty list uchar int vertex_indices\nend_header\n"
    rows = [*POINTS.tolist(), *([4, *quad] for quad in QUADS)]
    path.write_text(head + "".join(" ".join(map(str, row)) + "\n" for row in rows))


def grid(driver, crs=None):
    def write(path):
        transform = rasterio.Affine(2, 0, UTM[0] - 1, 0, -2, UTM[1] + 5)
        with rasterio.open(path, "w", driver, 4, 3, 1, crs, transform, "float32") as file:
            file.write(POINTS[:, 2].reshape(1, 3, 4))

    return write


def spreadsheet(path):
    rows = [f"{n};{y};{x};{z}".replace(".", ",") for n, (x, y, z) in enumerate(POINTS.tolist())]
    path.write_text("\n".join(["Pit survey", "", "ID;Northing (m);Easting (m);RL", *rows]))


MESHES = {
    "faces.dxf": dxf(MeshBuilder.render_3dfaces),
    "windows.DXF": windows_dxf,
    "labelled.dxf": dxf(faces_and_a_label),
    "binary.dxf": dxf(MeshBuilder.render_3dfaces, "bin"),
    "polyface.dxf": dxf(MeshBuilder.render_polyface),
    "mixed.dxf": dxf(faces_and_a_polyface),
    "mesh.dxf": dxf(MeshBuilder.render_mesh),
    "text.stl": export("stl_ascii"),
    "wall.obj": export("obj"),
    "notepad.obj": obj(POINTS, " v\t%f\t%f\t%f", "utf-8-sig"),
    "wall.ply": ply,
}
CLOUDS = {
    "wall.tif": grid("GTiff", "EPSG:32755"),
    "wall.asc": grid("AAIGrid"),
    "wall.xyz": lambda path: np.savetxt(path, POINTS),
    "bare.csv": lambda path: np.savetxt(path, POINTS, delimiter=",", fmt="%.3f"),
    "wall.csv": spreadsheet,
    "scan.txt": lambda path: np.savetxt(path, POINTS[:, [1, 0, 2, 2]], header="Y X Z R", comments="//"),
    "named.csv": lambda path: np.savetxt(
        path, POINTS[:, ::-1], "%.3f", ",", header="RL,North,East", comments=""
    ),
    "scan.pts": lambda path: np.savetxt(path, POINTS, header=str(len(POINTS)), comments=""),
    "no_data.xyz": lambda path: np.savetxt(path, [*POINTS, [*UTM[:2], -9999], [*UTM[:2], -3.4e38]]),
}


@pytest.mark.parametrize("name", MESHES | CLOUDS)
def test_every_format_keeps_utm_coordinates_exactly(tmp_path, name):
    (MESHES | CLOUDS)[name](tmp_path / name)
    surface = read_surface(tmp_path / name)
    assert sorted(surface.points.tolist()) == sorted(POINTS.tolist())
    plan_area = np.abs(area_vectors(surface.points[surface.triangles])[:, 2]).sum()
    assert plan_area == (24 if name in MESHES else 0)


def test_a_drawing_in_feet_is_converted_only_once_the_case_says_so(tmp_path):
    dxf(MeshBuilder.render_3dfaces, units=2)(path := tmp_path / "feet.dxf")
    with pytest.raises(InputError, match="drawn in feet"):
        read_surface(path)
    assert read_surface(path, "ft").points.min(axis=0) == pytest.approx(UTM * 0.3048, abs=1e-6)


@pytest.mark.parametrize(
    ("crs", "height_unit", "units", "message"),
    [
        ("EPSG:32755", None, "ft", 'give slope.units = "m"'),
        ("EPSG:2223", None, None, 'give slope.units = "ft"'),
        ("EPSG:2229", None, "ft", 'give slope.units = "us-ft"'),
        ("EPSG:32755", "US survey foot", None, "must share one unit"),
        ("EPSG:2223", "metre", "ft", "must share one unit"),
    ],
)
def test_a_grid_is_refused_if_it_contradicts_the_stated_units(tmp_path, crs, height_unit, units, message):
    grid("GTiff", crs)(path := tmp_path / "wall.tif")
    with rasterio.open(path, "r+") as file:
        file.units = [height_unit or ""]
    with pytest.raises(InputError, match=message):
        read_surface(path, units)


def test_a_grid_in_feet_is_converted(tmp_path):
    grid("GTiff", "EPSG:2229")(path := tmp_path / "wall.tif")
    assert read_surface(path, "us-ft").points == pytest.approx(POINTS * 1200 / 3937, abs=1e-6)


def test_single_precision_at_utm_coordinates_is_warned_of(tmp_path):
    export("stl")(tmp_path / "binary.stl")
    with listening((heard := []).append):
        read_surface(tmp_path / "binary.stl")
    assert "rounded its coordinates to 0.5" in heard[0].text


@pytest.mark.parametrize(
    ("points", "style", "step"),
    [
        (POINTS, "%e", 1),
        (POINTS, "%g", 10),
        (POINTS, "%f", 0),
        (POINTS.round(), "%e", 0),
        (POINTS - UTM, "%g", 0),
    ],
)
def test_the_rounding_of_short_numbers_is_measured(tmp_path, points, style, step):
    obj(points, f"v {style} {style} {style}")(tmp_path / "wall.obj")
    assert read_surface(tmp_path / "wall.obj").rounding == step


def test_a_vertex_with_no_data_is_dropped_with_its_faces(tmp_path):
    obj([[*POINTS[0, :2], -9999], *POINTS[1:]])(tmp_path / "wall.obj")
    surface = read_surface(tmp_path / "wall.obj")
    assert sorted(surface.points.tolist()) == sorted(POINTS[1:].tolist())
    assert np.abs(area_vectors(surface.points[surface.triangles])[:, 2]).sum() == 20


def test_contours_are_read_beside_spot_heights_but_a_frame_is_not(tmp_path):
    def draw(_, space):
        space.add_lwpolyline([(0, 1), (5, 1)], dxfattribs={"elevation": 10})
        space.add_polyline2d([(0, 4), (5, 4)], dxfattribs={"elevation": (0, 0, 20)})
        space.add_lwpolyline([(-9, -9), (9, -9), (9, 9)])
        space.add_point((2, 2, 15))

    dxf(draw)(tmp_path / "contours.dxf")
    points = read_surface(tmp_path / "contours.dxf").points.tolist()
    assert sorted(points) == [[0, 1, 10], [0, 4, 20], [2, 2, 15], [5, 1, 10], [5, 4, 20]]


@pytest.mark.parametrize(
    ("header", "units"), [("X (m),Y (m),Z (ft)", "ft"), ("X_m,Y_m,Z_m", "ft"), ("X_ft,Y_ft,Z_ft", "m")]
)
def test_headers_that_contradict_the_stated_units_are_refused(tmp_path, header, units):
    (tmp_path / "points.csv").write_text(f"{header}\n5,5,9\n6,5,9\n5,6,8\n")
    with pytest.raises(InputError, match="its headers"):
        read_surface(tmp_path / "points.csv", units)


def test_a_grid_in_web_mercator_is_refused(tmp_path):
    grid("GTiff", "EPSG:3857")(tmp_path / "web.tif")
    with pytest.raises(InputError, match="not true lengths"):
        read_surface(tmp_path / "web.tif")


@pytest.mark.parametrize("suffix", ["dxf", "stl", "obj", "ply", "tif", "asc", "xyz", "dwg"])
@pytest.mark.parametrize("content", [None, b"", b"not a survey\n", bytes(range(256))])
def test_a_missing_or_broken_file_is_refused_by_name(tmp_path, suffix, content):
    path = tmp_path / f"broken.{suffix}"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=f"broken.{suffix}"):
        read_surface(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 5 5 9\n2 6 5 9\n3 5 6 8\n", "add a header row"),
        ("1007,5,5,9\n1002,6,5,9\n2040,5,6,8\n", "add a header row"),
        ("1,5.5,5,9\n1,6.5,5,9\n2,5.5,6,8\n", "add a header row"),
        ("148.101 -22.3 210\n148.102 -22.3 240\n148.101 -22.301 260\n", "look like degrees"),
        ("5 5 9\n6 5 nan\n5 6 8\n", "not a number"),
        ("5 5 9\n6 5 oops\n5 6 8\n", "line 2"),
        ("X (ft),Y (ft),Z (ft)\n5,5,9\n6,5,9\n5,6,8\n", "in feet"),
    ],
)
def test_doubtful_points_are_refused(tmp_path, text, message):
    (tmp_path / "points.xyz").write_text(text)
    with pytest.raises(InputError, match=message):
        read_surface(tmp_path / "points.xyz")


@pytest.mark.parametrize("name", ["faces.dxf", "polyface.dxf", "text.stl", "wall.obj", "wall.ply"])
def test_too_many_faces_are_refused_before_they_are_parsed(tmp_path, monkeypatch, name):
    MESHES[name](tmp_path / name)
    monkeypatch.setattr(surfaces, "MAX_TRIANGLES", 5)
    monkeypatch.delattr(surfaces, "_merged")
    with pytest.raises(InputError, match="faces.* over the limit of 5;"):
        read_surface(tmp_path / name)


@pytest.mark.parametrize(
    ("limit", "name"), [("MAX_POINTS", "wall.xyz"), ("MAX_POINTS", "wall.tif"), ("MAX_BYTES", "wall.xyz")]
)
def test_too_many_points_or_bytes_are_refused(tmp_path, monkeypatch, limit, name):
    CLOUDS[name](tmp_path / name)
    monkeypatch.setattr(surfaces, limit, 5)
    with pytest.raises(InputError, match="the limit of .* crop it"):
        read_surface(tmp_path / name)


DAMAGE = st.tuples(
    st.floats(0, 1),
    st.integers(0, 40),
    st.binary(max_size=4) | st.sampled_from([b"\n", b"nan", b"-", b"1e999", b",", b" 0\n", b"99999999999"]),
)


@pytest.mark.parametrize(
    "name", ["faces.dxf", "mesh.dxf", "text.stl", "wall.obj", "wall.ply", "wall.asc", "scan.txt", "wall.csv"]
)
def test_a_damaged_file_is_refused_or_gives_a_usable_surface(tmp_path, name):
    (MESHES | CLOUDS)[name](path := tmp_path / name)
    whole = path.read_bytes()
    start = max(whole.find(b"ENTITIES"), 0)
    length = whole.find(b"OBJECTS") - start if start else len(whole)

    @settings(max_examples=60)
    @given(st.lists(DAMAGE, min_size=1, max_size=3))
    def read(damage):
        content = bytearray(whole)
        for share, lost, added in damage:
            at = start + int(share * length)
            content[at : at + lost] = added
        path.write_bytes(content)
        with suppress(InputError):
            surface = read_surface(path)
            assert np.isfinite(surface.points).all()
            assert surface.points[surface.triangles].shape[1:] == (3, 3)

    read()
