"""An elastic wedge on two joints in OpenSeesPy (kN, m): reads trial.json, and leaves outcome.json.

The face is 65/185, the upper face 12/195, and the joints 45/105 and 70/235. The rock behind them is rigid.
"""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import openseespy.opensees as ops

HEIGHT_M, UNIT_WEIGHT, YOUNG_KPA, POISSON = 40.0, 25.0, 5e6, 0.25
DIVISIONS, LOAD_STEPS = 3, 5


def normal(dip, direction):
    dip, direction = math.radians(dip), math.radians(direction)
    return np.array([math.sin(dip) * math.sin(direction), math.sin(dip) * math.cos(direction), math.cos(dip)])


FACE, UPPER, BEDDING, FAULT = normal(65, 185), normal(12, 195), normal(45, 105), normal(70, 235)


def mesh():
    """Nodes by grid index i >= j >= k, from the toe (0, 0, 0), and the tetrahedra between them."""
    trace = np.cross(FACE, BEDDING)
    on_bedding = trace * HEIGHT_M / trace[2]
    apex, on_fault = (
        line * (UPPER @ on_bedding) / (UPPER @ line)
        for line in (np.cross(BEDDING, FAULT), np.cross(FACE, FAULT))
    )
    steps = np.array([on_bedding, apex - on_bedding, on_fault - apex]) / DIVISIONS
    nodes = {n: n @ steps for n in itertools.product(range(DIVISIONS + 1), repeat=3) if n[0] >= n[1] >= n[2]}
    paths = (
        np.cumsum([start, *order], axis=0)
        for start in nodes
        for order in itertools.permutations(np.eye(3, dtype=int))
    )
    cells = [cell for path in paths if set(cell := [tuple(n) for n in path]) <= set(nodes)]
    return nodes, cells, apex / np.linalg.norm(apex)


def tributary_areas(nodes, cells, plane):
    areas = {}
    for cell in cells:
        face = [n for n in cell if abs(nodes[n] @ plane) < 1e-6]
        if len(face) == 3:
            a, b, c = (nodes[n] for n in face)
            for n in face:
                areas[n] = areas.get(n, 0) + np.linalg.norm(np.cross(b - a, c - a)) / 6
    return areas


def build(value):
    nodes, cells, up_the_wedge = mesh()
    tags = itertools.count(1)
    tag = {n: next(tags) for n in nodes}
    ops.model("basic", "-ndm", 3, "-ndf", 3)
    ops.timeSeries("Linear", 1)
    ops.pattern("Plain", 1, 1)
    for n, point in nodes.items():
        ops.node(tag[n], *point)
    ops.nDMaterial("ElasticIsotropic", 1, YOUNG_KPA, POISSON)
    for cell in cells:
        volume = np.linalg.det([nodes[n] - nodes[cell[0]] for n in cell[1:]]) / 6
        corners = cell if volume > 0 else [cell[1], cell[0], *cell[2:]]
        ops.element("FourNodeTetrahedron", next(tags), *(tag[n] for n in corners), 1)
        for n in cell:
            ops.load(tag[n], 0.0, 0.0, -UNIT_WEIGHT * abs(volume) / 4)
    for name, plane in {"basal": BEDDING, "steep": FAULT}.items():
        friction = math.tan(math.radians(value[f"{name}.friction_deg"]))
        stiffness = value[f"{name}.normal_stiffness_mpa_m"] * 1000
        shear = stiffness * value[f"{name}.stiffness_ratio"]
        for n, area in tributary_areas(nodes, cells, plane).items():
            ground, bond = next(tags), next(tags)
            ops.node(ground, *nodes[n])
            ops.fix(ground, 1, 1, 1)
            contact = (stiffness * area, shear * area, friction, "-orient", *plane)
            ops.element("zeroLengthContactASDimplex", next(tags), ground, tag[n], *contact)
            # That element has no cohesion, so a yielding spring adds it along the line of sliding.
            ops.uniaxialMaterial(
                "ElasticPP", bond, shear * area, value[f"{name}.cohesion_kpa"] / shear + 1e-12
            )
            axes = ("-orient", *up_the_wedge, *plane)
            ops.element("zeroLength", next(tags), ground, tag[n], "-mat", bond, "-dir", 1, *axes)
    return list(tag.values())


def main():
    wedge = build(json.loads(Path("trial.json").read_text())["parameters"])
    ops.constraints("Plain")
    ops.numberer("RCM")
    ops.system("FullGeneral")
    ops.test("NormUnbalance", 0.1, 500)
    ops.algorithm("KrylovNewton", "-iterate", "initial", "-increment", "initial", "-maxDim", 20)
    ops.integrator("LoadControl", 1 / LOAD_STEPS)
    ops.analysis("Static")
    converged = ops.analyze(LOAD_STEPS) == 0
    moved = max(math.hypot(*ops.nodeDisp(node)) for node in wedge) if converged else None
    Path("outcome.json").write_text(json.dumps({"converged": converged, "max_displacement_m": moved}))


if __name__ == "__main__":
    main()
