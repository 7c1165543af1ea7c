"""The process in which gmsh runs: its state is global, and a fault in it must not take the caller along.

It is run as a script. Each request on stdin gets one reply on stdout. Both hold only lists, since
importing numpy would take longer than meshing a wedge.
"""

import os
import pickle
import queue
import sys
import threading
from typing import Any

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


def mesh(gmsh: Any, seeds: dict[float, Any], growth: float, largest: float) -> tuple[Any, Any, Any]:
    """The nodes' tags and coordinates, and each piece's tetrahedra. `seeds` holds points by element size."""
    meshing = gmsh.model.mesh
    meshing.clear()
    gmsh.option.setNumber("Mesh.MeshSizeMax", largest)
    if seeds:
        smallest = meshing.field.add("Min")
        fields = [_growing(gmsh.model, points, size, growth, largest) for size, points in seeds.items()]
        meshing.field.setNumbers(smallest, "FieldsList", fields)
        meshing.field.setAsBackgroundMesh(smallest)
    meshing.generate(3)
    pieces = [meshing.getElementsByType(TETRAHEDRON, tag)[1] for _, tag in gmsh.model.getEntities(3)]
    if not all(pieces):
        raise RuntimeError("a piece of rock was left without elements")
    tags, coordinates, _ = meshing.getNodes(returnParametricCoord=False)
    return tags, coordinates, pieces


def _growing(model: Any, points: Any, size: float, growth: float, largest: float) -> int:
    """A field that asks for `size` within half of it from the points, and for more further off."""
    tags = [model.addDiscreteEntity(0) for _ in points]
    for tag, point in zip(tags, points, strict=True):
        model.setCoordinates(tag, *point)
    field = model.mesh.field
    distance, growing = field.add("Distance"), field.add("Threshold")
    field.setNumbers(distance, "PointsList", tags)
    ramp = {
        "SizeMin": size,
        "DistMin": size / 2,
        "SizeMax": size + largest,
        "DistMax": size / 2 + largest / growth,
    }
    for name, value in {"InField": distance, **ramp}.items():
        field.setNumber(growing, name, value)
    return growing


def _surfaces(occ: Any, points: Any, faces: list[list[int]]) -> list[int]:
    corners = [occ.addPoint(*point) for point in points]
    lines: dict[tuple[int, int], int] = {}

    def line(start: int, end: int) -> int:
        key = (min(start, end), max(start, end))
        if key not in lines:
            lines[key] = occ.addLine(corners[key[0]], corners[key[1]])
        return lines[key] if start < end else -lines[key]

    loops = [occ.addCurveLoop(list(map(line, face, face[1:] + face[:1]))) for face in faces]
    return [occ.addPlaneSurface([loop]) for loop in loops]


def _listen(pipe: Any, requests: queue.SimpleQueue[Any]) -> None:
    # The pipe closes when the parent ends, however it ends, and even while gmsh is busy.
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def main() -> None:
    # The pipes get descriptors of their own: OpenCASCADE prints to stdout, and on Windows a library that
    # touches stdin hangs while a thread is reading it.
    pipe, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for standard in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)

    def reply(is_done: bool, content: Any) -> None:
        pickle.dump((is_done, content), replies)
        replies.flush()

    sys.modules["numpy"] = None  # type: ignore[assignment]  # gmsh then answers in lists
    try:
        import gmsh
    except (ImportError, OSError) as error:
        return reply(False, str(error))
    gmsh.initialize(interruptible=False, readConfigFiles=False)
    for name, value in OPTIONS.items():
        gmsh.option.setNumber(name, value)
    reply(True, None)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, requests), daemon=True).start()
    while True:
        step, arguments = requests.get()
        try:
            reply(True, (cut if step == "cut" else mesh)(gmsh, *arguments))
        except Exception as error:  # gmsh raises nothing more specific
            reply(False, str(error))


if __name__ == "__main__":
    main()
