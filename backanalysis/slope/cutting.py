"""Cutting a solid into pieces and meshing them, by gmsh and OpenCASCADE in a process of their own."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from backanalysis.errors import SolverError
from backanalysis.slope.model import Array
from backanalysis.slope.planes import GeometryError, Plane
from backanalysis.slope.solids import Joint, Solid
from backanalysis.slope.system_libraries import INSTALL_LINE

TIME_LIMIT_S = 600.0
# Metres of element size gained per metre from the loose blocks.
GROWTH = 0.9
ATTEMPTS = 5
# An element is flat if its volume is under this share of the product of three of its edges.
FLAT = 1e-12
GROUND, BASE, SIDE, ROLLER, INTACT = -1, -2, -3, -4, -5

_OUTWARD_FACES = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])
_ADVICE = "look for joints that nearly coincide with each other or with the ground, and move or drop one"


@dataclass(frozen=True, eq=False)
class Pieces:
    """A mesh of the cut solid, with the triangles that bound its pieces.

    A triangle's normal points from the piece `sides[:, 0]` into `sides[:, 1]`, which is -1 outside the
    rock. Its `kind` is a joint's index, or one of GROUND, BASE, SIDE, ROLLER and INTACT.
    """

    points: Array
    tets: Array
    tet_piece: Array
    volumes: Array
    faces: Array
    sides: Array
    kinds: Array


class Cutter:
    """Holds one cut solid at a time, and meshes it."""

    def __init__(self, worker: subprocess.Popen[bytes]) -> None:
        self._worker = worker
        self._timed_out = False
        started, cause = self._reply()
        if not started:
            raise SolverError(f"gmsh cannot be loaded: {cause}\nOn Debian or Ubuntu, run: {INSTALL_LINE}")

    def cut(self, solid: Solid, joints: Sequence[Joint], interfaces: Sequence[Plane]) -> set[int]:
        """Cut by joints and by interfaces, which part no blocks. Gives the joints that end in intact rock."""
        self._solid, self._joints = solid, joints
        # In order of name, so that the order in the case file changes nothing.
        order = sorted(range(len(joints)), key=lambda index: joints[index].name)
        polygons = {index: joints[index].polygon(solid) for index in order}
        polygons |= {-1 - index: Joint("", plane).polygon(solid) for index, plane in enumerate(interfaces)}
        used = [index for index, polygon in polygons.items() if len(polygon)]
        cutters = [polygons[index].tolist() for index in used]
        dangling = self._ask("cut", solid.points.tolist(), solid.faces, cutters)
        return {used[index] for index in dangling if used[index] >= 0}

    def coarsest_mesh(self) -> Pieces:
        return self._mesh({}, 2 * self._solid.size)

    def graded_mesh(self, seeds: Array, sizes: Array) -> Pieces:
        """Elements have `sizes` at `seeds`, and grow away from them. It is the last mesh of a cut."""
        by_size = {size: seeds[sizes == size].tolist() for size in np.unique(sizes).tolist()}
        return self._mesh(by_size, self._solid.size / 4)

    def _mesh(self, seeds: dict[float, Any], largest: float) -> Pieces:
        """Now and then gmsh joins four points of one plane. A slightly finer mesh has other points."""
        for attempt in range(ATTEMPTS):
            finer = {size * 0.95**attempt: points for size, points in seeds.items()}
            points, tets, tet_piece = self._elements(finer, max([largest / 2**attempt, *finer]))
            edges = points[tets[:, 1:]] - points[tets[:, :1]]
            volumes = np.linalg.det(edges) / 6
            if (volumes > FLAT * np.linalg.norm(edges, axis=2).prod(axis=1)).all():
                return self._pieces(points, tets, tet_piece, volumes)
        raise GeometryError(f"joints: the mesh has a flat element; {_ADVICE}")

    def _elements(self, seeds: dict[float, Any], largest: float) -> tuple[Array, Array, Array]:
        tags, coordinates, pieces = self._ask("mesh", seeds, GROWTH, largest)
        used, tets = np.unique(np.concatenate(pieces), return_inverse=True)
        order = np.argsort(tags)
        points = np.reshape(coordinates, (-1, 3))[order[np.searchsorted(tags, used, sorter=order)]]
        tet_piece = np.repeat(range(len(pieces)), [len(nodes) // 4 for nodes in pieces])
        return points, tets.reshape(-1, 4), tet_piece

    def _pieces(self, points: Array, tets: Array, tet_piece: Array, volumes: Array) -> Pieces:
        faces, sides = _piece_boundaries(tets, tet_piece)
        solid, outside = self._solid, sides[:, 1] < 0
        kinds = np.where(outside, GROUND, INTACT)
        supports = [
            (BASE, solid.base),
            *((SIDE, p) for p in solid.sides),
            *((ROLLER, p) for p in solid.rollers),
        ]
        nearest = np.full(len(faces), 1e-7 * solid.size + 1e-6)
        for kind, plane in [*supports, *enumerate(joint.plane for joint in self._joints)]:
            distance = np.abs(plane.height(points))[faces].max(axis=1)
            on_plane = (distance < nearest) & (outside == (kind < 0))
            kinds[on_plane], nearest[on_plane] = kind, distance[on_plane]
        return Pieces(points, tets, tet_piece, volumes, faces, sides, kinds)

    def _ask(self, step: str, *arguments: Any) -> Any:
        assert self._worker.stdin
        with suppress(OSError):  # A worker that has died is reported by its missing reply.
            pickle.dump((step, arguments), self._worker.stdin)
            self._worker.stdin.flush()
        is_done, content = self._reply()
        if not is_done:
            raise GeometryError(f"joints: gmsh could not cut and mesh the rock ({content}); {_ADVICE}")
        return content

    def _reply(self) -> tuple[bool, Any]:
        """Whether the step was done, and its result or else the cause."""
        assert self._worker.stdout
        timer = threading.Timer(TIME_LIMIT_S, self._time_out)
        timer.daemon = True
        timer.start()
        try:
            return pickle.load(self._worker.stdout)
        except (EOFError, pickle.UnpicklingError):
            return False, f"no result in {TIME_LIMIT_S:g} s" if self._timed_out else "it stopped unexpectedly"
        finally:
            timer.cancel()

    def _time_out(self) -> None:
        self._timed_out = True
        self._worker.kill()


@contextmanager
def open_cutter() -> Iterator[Cutter]:
    command = [sys.executable, "-P", str(Path(__file__).with_name("gmsh_worker.py"))]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pipe, silent = subprocess.PIPE, subprocess.DEVNULL
    # Windows would open a console for each cut if the caller has none.
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=silent, env=environment, creationflags=flags
    ) as worker:
        try:
            yield Cutter(worker)
        finally:
            worker.kill()
            with suppress(OSError):  # What a dead worker never read cannot be flushed.
                assert worker.stdin
                worker.stdin.close()


def _piece_boundaries(tets: Array, tet_piece: Array) -> tuple[Array, Array]:
    faces, owner = tets[:, _OUTWARD_FACES].reshape(-1, 3), np.repeat(tet_piece, 4)
    keys = np.sort(faces, axis=1)
    order = np.lexsort(keys.T)
    faces, owner, keys = faces[order], owner[order], keys[order]
    has_twin = np.append((keys[1:] == keys[:-1]).all(axis=1), False)
    neighbour = np.where(has_twin, np.roll(owner, -1), -1)
    kept = ~np.roll(has_twin, 1) & (owner != neighbour)
    return faces[kept], np.column_stack([owner, neighbour])[kept]
