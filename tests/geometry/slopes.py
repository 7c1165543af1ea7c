"""Slopes that the geometry's tests share, as the tables of a case file."""

from pathlib import Path

import numpy as np

from backanalysis.case.geometry import parse_geometry
from benchmarks.random_walls import case_text


def joint(name, orientation, point=None, **more):
    return {
        "name": name,
        "orientation": orientation,
        "set": "all",
        **({"point": point} if point else {}),
        **more,
    }


def crack(orientation, **more):
    return {"name": "crack", "orientation": orientation, "tension_crack": True, **more}


WEDGE = {
    "slope": {"face": "65/185", "upper_face": "12/195", "height_m": 40},
    "joints": [joint("bedding", "45/105"), joint("fault", "70/235")],
}
SECTION = {
    "slope": {"face": "60/180", "height_m": 30, "thickness_m": 3},
    "joints": [joint("bedding", "30/180"), crack("90/180", distance_m=9)],
}
PIT = {
    "slope": {
        "face": "60/100",
        "benches": 5,
        "bench_height_m": 20,
        "berm_width_m": 8,
        "length_m": 300,
        "behind_crest_m": 100,
        "toe": [6.823, -1.203, -12],
    },
    "joints": [
        joint("basal", "10/100", [0, 0, 3]),
        joint("back", "60/122", [-75, 15, 15]),
        joint("north", "81/173", [-30, 70, 10]),
        joint("south", "79/058", [-45, -45, 10]),
    ],
}
# One wedge whose tip lies on the toe of a single bench.
BENCH = {
    "slope": {"face": "70/180", "benches": 1, "bench_height_m": 20},
    "joints": [joint("left", "50/135", [0, 0, 0]), joint("right", "60/230", [0, 0, 0])],
}


def geometry(tables, folder=Path(), **changes):
    """`changes` add keys to a table, or replace the list of joints."""
    changed = {
        key: tables.get(key, {}) | new if isinstance(new, dict) else new for key, new in changes.items()
    }
    return parse_geometry(tables | changed, "case.toml", folder)


def cut(tables, folder=Path(), **changes):
    return geometry(tables, folder, **changes).cut(coarse=True)


def write_case(tables, folder):
    """A whole case file, in which every joint has the same strength."""
    heads = [(f"[{name}]", keys) for name, keys in tables.items() if name != "joints"]
    (folder / "case.toml").write_text(case_text([*heads, *(("[[joints]]", j) for j in tables["joints"])]))
    return folder / "case.toml"


def tet_volumes(mesh):
    return np.linalg.det(mesh.points[mesh.tets[:, 1:]] - mesh.points[mesh.tets[:, :1]]) / 6


def tet_quality(mesh):
    """1 for a regular tetrahedron and 0 for a flat one."""
    corners = mesh.points[mesh.tets]
    squares = ((corners[:, :, None] - corners[:, None]) ** 2).sum(axis=(1, 2, 3)) / 2
    return 12 * (3 * tet_volumes(mesh)) ** (2 / 3) / squares
