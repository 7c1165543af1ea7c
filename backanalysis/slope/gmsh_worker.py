"""The process in which gmsh runs: its state is global, and a fault in it must not take the caller along.

It is run as a script, and imports only numpy and gmsh. Each request on stdin gets one reply on stdout.
"""

import os
import pickle
import queue
import sys
import threading
from typing import Any

import numpy as np

OPTIONS = {
    "General.Terminal": 0,
    "General.NumThreads": 1,
    "Geometry.OCCParallel": 0,
    "Mesh.MeshSizeFromPoints": 0,
    "Mesh.MeshSizeExtendFromBoundary": 0,
    "Mesh.LcIntegrationPrecision": 1e-3,
    "Mesh.MinimumLineNodes": 2,
    "Mesh.OptimizeThreshold": 0.4,
}
TETRAHEDRON = 4


def cut(gmsh: Any, points: Any, faces: list[list[int]], cutters: list[Any]) -> list[int]:
    """Fragment the solid by the polygons, and list those that end inside a piece."""
    gmsh.clear()
    occ = gmsh.model.occ
    volume = occ.addVolume([occ.addSurfaceLoop(_surfaces(occ, points, faces))])
    tools = [(2, _surfaces(occ, polygon, [list(range(len(polygon)))])[0]) for polygon in cutters]
    pieces = occ.fragment([(3, volume)], tools)[1][1:] if tools else []
    occ.synchronize()
    volumes = gmsh.model.getEntities(3)
    dangling = {entity for _, tag in volumes for entity in gmsh.model.mesh.getEmbedded(3, tag)}
    gmsh.model.mesh.removeEmbedded(volumes)
    walls = set(gmsh.model.getBoundary(volumes, combined=False, oriented=False))
    gmsh.model.removeEntities([face for face in gmsh.model.getEntities(2) if face not in walls], True)
    return [index for index, parts in enumerate(pieces) if dangling.intersection(parts)]


def mesh(gmsh: Any, seeds: Any, sizes: Any, growth: float, largest: float) -> tuple[Any, Any, Any]:
    """Points, tetrahedra and the piece of each. Elements have `sizes` at `seeds`, and grow away from them."""
    meshing = gmsh.model.mesh
    meshing.clear()
    gmsh.option.setNumber("Mesh.MeshSizeMax", largest)
    if len(seeds):
        east, north, up = np.ascontiguousarray(seeds.T)

        def size(_dim: int, _tag: int, x: float, y: float, z: float, _size: float) -> float:
            distances = np.sqrt((east - x) ** 2 + (north - y) ** 2 + (up - z) ** 2)
            return min(largest, float((sizes + growth * (distances - sizes / 2).clip(0)).min()))

        meshing.setSizeCallback(size)
    meshing.generate(3)
    meshing.removeSizeCallback()
    tags, coordinates, _ = meshing.getNodes()
    pieces = [meshing.getElementsByType(TETRAHEDRON, tag)[1] for _, tag in gmsh.model.getEntities(3)]
    if not all(len(nodes) for nodes in pieces):
        raise RuntimeError("a piece of rock was left without elements")
    used, tets = np.unique(np.concatenate(pieces), return_inverse=True)
    order = np.argsort(tags)
    points = coordinates.reshape(-1, 3)[order[np.searchsorted(tags, used, sorter=order)]]
    return points, tets.reshape(-1, 4), np.repeat(range(len(pieces)), [len(nodes) // 4 for nodes in pieces])


def _surfaces(occ: Any, points: Any, faces: list[list[int]]) -> list[int]:
    corners = [occ.addPoint(*point) for point in points.tolist()]
    lines: dict[tuple[int, int], int] = {}

    def line(start: int, end: int) -> int:
        key = (min(start, end), max(start, end))
        if key not in lines:
            lines[key] = occ.addLine(corners[key[0]], corners[key[1]])
        return lines[key] if start < end else -lines[key]

    loops = [occ.addCurveLoop(list(map(line, face, face[1:] + face[:1]))) for face in faces]
    return [occ.addPlaneSurface([loop]) for loop in loops]


def _listen(requests: queue.SimpleQueue[Any]) -> None:
    # The pipe closes when the parent ends, however it ends, and even while gmsh is busy.
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def main() -> None:
    # OpenCASCADE prints to stdout, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def reply(status: str, content: Any) -> None:
        pickle.dump((status, content), replies)
        replies.flush()

    try:
        import gmsh
    except (ImportError, OSError) as error:
        return reply("unloadable", str(error))
    gmsh.initialize(interruptible=False, readConfigFiles=False)
    for name, value in OPTIONS.items():
        gmsh.option.setNumber(name, value)
    reply("done", None)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        step, arguments = requests.get()
        try:
            reply("done", (cut if step == "cut" else mesh)(gmsh, *arguments))
        except Exception as error:  # gmsh raises nothing more specific
            reply("failed", str(error))


if __name__ == "__main__":
    main()
