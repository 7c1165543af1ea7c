"""Finite elements against limit equilibrium on seeded random wedges, with and without cohesion.

    python -m benchmarks.random_wedges [--count 100] [--first 0] [--each]

Even seeds slide on two joints and odd seeds on one. Orientations are drawn until they form such a wedge,
before any finite elements are run, so every seed counts. The stiffnesses are the wedge example's.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from backanalysis.case import Case, parse_case
from backanalysis.case.rigid import RigidBlocks
from backanalysis.slope.equilibrium import find_motion
from backanalysis.slope.orientation import upward_normal
from backanalysis.slope.planes import GeometryError
from backanalysis.slope.solids import wedge_corners
from backanalysis.solver import Trial
from solver_adapters.fe.engine import Engine
from solver_adapters.mesh.quadratic import quadratic_mesh
from solver_adapters.mesh.results import Reader

TOLERANCE = 0.005
LOW_GUESS = 0.9
# No corner of a wedge lies more than this many heights from its toe.
LONGEST = 4
DOWN = np.array([0, 0, -1.0])

SLOPE = """
[slope]
face = "{face}"
upper_face = "{upper}"
height_m = {height_m:.1f}
height_datum = "apex"

[rock]
unit_weight_kn_m3 = 25
young_modulus_gpa = 5
poisson_ratio = 0.25
"""
JOINT = """
[[joints]]
name = "{name}"
orientation = "{orientation}"
set = "{name}"

[sets.{name}]
friction_deg = {friction_deg:.1f}
cohesion_kpa = {cohesion_kpa:.1f}
normal_stiffness_mpa_m = 500
stiffness_ratio = 0.1
"""


@dataclass(frozen=True)
class Comparison:
    """`on_closed_area` is limit equilibrium with cohesion only where the meshed joint is closed."""

    seed: int
    joints: int
    cohesive: bool
    rigid: float
    on_closed_area: float
    srf: float | None
    rotates: bool
    capped: bool

    @property
    def change(self) -> float:
        return np.nan if self.srf is None else self.srf / self.rigid - 1

    @property
    def verdict(self) -> str:
        if self.srf is None:
            return "no SRF"
        if abs(self.change) <= TOLERANCE:
            return "capped" if self.capped else "agrees"
        if self.change > 0:
            return "higher"
        if abs(self.srf / self.on_closed_area - 1) <= TOLERANCE:
            return "opens"
        if self.rotates:
            return "rotates"
        return "opens" if self.srf > self.on_closed_area else "unexplained"


def random_wedge(seed: int) -> Case:
    random = np.random.default_rng(seed)
    while True:
        dips = random.uniform([55, 0, 20, 20], [85, 15, 88, 88])
        directions = random.uniform(0, 360) + random.uniform(-1, 1, 4) * [0, 20, 110, 110]
        planes = np.column_stack([dips, directions % 360]).round()
        if _sliding_joints(upward_normal(*planes.T)) == 2 - seed % 2:
            break
    face, upper, *joints = (f"{dip:g}/{direction:g}" for dip, direction in planes)
    text = SLOPE.format(face=face, upper=upper, height_m=random.uniform(10, 60))
    for name, orientation in zip("ab", joints, strict=True):
        friction_deg, cohesion_kpa = random.uniform([15, 2], [45, 30])
        text += JOINT.format(
            name=name, orientation=orientation, friction_deg=friction_deg, cohesion_kpa=cohesion_kpa
        )
    return parse_case(text, f"wedge {seed}", Path())


def _sliding_joints(normals: np.ndarray) -> int:
    """On how many of its joints the wedge would slide; 0 if the planes form none."""
    face, upper, joints = normals[0], normals[1], normals[2:]
    try:
        corners = wedge_corners(face, upper, joints, 1.0, to_apex=True)
    except GeometryError:
        return 0
    if np.linalg.norm(corners, axis=1).max() > LONGEST:
        return 0
    inward = joints * np.sign(joints @ corners.mean(axis=0))[:, None]
    return int(find_motion(inward, np.ones(2), DOWN).contact.sum())


def compare(seed: int) -> list[Comparison]:
    case = random_wedge(seed)
    model = case.model()
    rigid, mesh = RigidBlocks(model), quadratic_mesh(model.mesh)
    engine, reader = Engine(mesh, model.conditions(case.midpoint())), Reader(model, mesh)
    comparisons = []
    for cohesive in (False, True):
        values = case.values({} if cohesive else {"a.cohesion_kpa": 0, "b.cohesion_kpa": 0})
        mechanism = rigid.mechanisms(values)[0]
        solution = engine.solve(model.conditions(values), mechanism.factor, True)
        capped = False
        if solution.bounds and solution.bounds[0] == mechanism.factor:
            # The engine caps a peak at its guess, so only a guess that is too low shows a true agreement.
            unaided = engine.solve(model.conditions(values), LOW_GUESS * mechanism.factor, True).bounds
            capped = abs((unaided[1] or 0) / mechanism.factor - 1) > TOLERANCE
        outcome = reader.outcome(Trial(values, ssr=True), solution)
        lost_kn = 0.0
        if solution.compression_kpa is not None:
            open_m2 = np.bincount(mesh.contacts.joint, mesh.contacts.areas * (solution.compression_kpa == 0))
            lost_kn = sum(
                values[f"{name}.cohesion_kpa"] * open_m2[model.joint_names.index(name)]
                for name in mechanism.joints
            )
        on_closed_area = mechanism.factor - float(lost_kn) / mechanism.driving_kn
        rotates = any(moving.mode == "rotates" for moving in outcome.moving)
        comparisons.append(
            Comparison(
                seed,
                len(mechanism.joints),
                cohesive,
                mechanism.factor,
                on_closed_area,
                outcome.srf,
                rotates,
                capped,
            )
        )
    return comparisons


def summary(comparisons: list[Comparison]) -> list[str]:
    verdicts = ("agrees", "opens", "rotates", "capped", "higher", "unexplained", "no SRF")
    groups = defaultdict(list)
    for each in comparisons:
        groups[-each.joints, each.cohesive].append(each)
    header = [
        "Slides on",
        "Cohesion",
        *(v[0].upper() + v[1:] for v in verdicts),
        "Median",
        "Highest",
        "Lowest",
    ]
    rows = [header, ["---"] * len(header)]
    for (joints, cohesive), group in sorted(groups.items()):
        changes = [each.change for each in group]
        counts = [str(sum(each.verdict == verdict for each in group)) for verdict in verdicts]
        spread = [f"{measure(changes):+.2%}" for measure in (np.nanmedian, np.nanmax, np.nanmin)]
        rows.append(
            ["two joints" if joints == -2 else "one joint", "yes" if cohesive else "no", *counts, *spread]
        )
    return [f"| {' | '.join(row)} |" for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--each", action="store_true", help="also print every comparison")
    options = parser.parse_args()
    comparisons = []
    for seed in range(options.first, options.first + options.count):
        for each in compare(seed):
            comparisons.append(each)
            if options.each or each.verdict in ("higher", "unexplained", "no SRF"):
                print(f"{each} {each.change:+.2%} {each.verdict}", file=sys.stderr)
    print("\n".join(summary(comparisons)))


if __name__ == "__main__":
    main()
