"""Seeded random jointed walls: each must solve, or be refused with its cause.

    python -m benchmarks.random_walls [--count 200] [--solver limit-equilibrium] [--first 0] [--keep DIR]

One wall in five is a rough survey. Joints are often awkward on purpose: a hair off the toe, nearly parallel
to another, or of finite extent. Meshes are nearly the coarsest that hold the blocks.
`--keep` leaves each wall's case file in DIR/SEED.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import backanalysis
from backanalysis.errors import InputError

MATERIALS = """
[rock]
unit_weight_kn_m3 = 26
young_modulus_gpa = 10
poisson_ratio = 0.25

[sets.all]
friction_deg = 28
cohesion_kpa = 10
normal_stiffness_mpa_m = 1000
stiffness_ratio = 0.1
"""
CAUSES = (
    "no block is removable",
    "no removable block is as large",
    "locked",
    "misses the slope",
    "one plane",
)


def write_wall(seed: int, folder: Path) -> Path:
    random = np.random.default_rng(seed)
    dip, facing = random.uniform(50, 80), random.uniform(0, 360)
    benches, bench_m, berm_m = int(random.integers(1, 6)), random.uniform(8, 25), random.uniform(3, 10)
    run_m, height_m = bench_m / np.tan(np.radians(dip)), benches * bench_m
    cos, sin = np.cos(np.radians(facing)), np.sin(np.radians(facing))
    # Along the wall, into it, and up.
    axes = np.array([[-cos, sin, 0], [-sin, -cos, 0], [0, 0, 1]])

    slope = {"face": f"{dip}/{facing}", "benches": benches, "bench_height_m": bench_m, "berm_width_m": berm_m}
    if seed % 5 == 4:
        x, y = np.meshgrid(np.linspace(-3, 3, 150) * height_m, np.linspace(-1, 4, 150) * height_m)
        toes = np.arange(benches) * (run_m + berm_m)
        z = bench_m * ((y[..., None] - toes) / run_m).clip(0, 1).sum(axis=-1) + random.normal(
            0, 0.05, x.shape
        )
        np.savetxt(folder / "wall.xyz", np.dstack([x, y, z]).reshape(-1, 3) @ axes, fmt="%.3f")
        slope = {"surface": "wall.xyz"}

    tables = [("[slope]", slope), ("[failure]", {"min_volume_m3": 1e-4 * height_m**3 * (seed % 2)})]
    tables.append(("[solver]", {"mesh_size_m": 3 * height_m}))
    for number, (joint_dip, turn, point) in enumerate(_joints(random, height_m, dip), start=1):
        joint = {"name": f"J{number}", "set": "all", "orientation": f"{joint_dip}/{(facing + turn) % 360}"}
        joint["point"] = (point @ axes).tolist()
        if random.random() < 0.15:
            joint["radius_m"] = random.uniform(0.3, 3) * height_m
        tables.append(("[[joints]]", joint))
    path = folder / "case.toml"
    path.write_text(case_text(tables), encoding="utf-8")
    return path


def case_text(tables: list[tuple[str, dict]]) -> str:
    lines = (
        line for head, keys in tables for line in (head, *(f"{k} = {json.dumps(v)}" for k, v in keys.items()))
    )
    return "\n".join(lines) + MATERIALS


def _joints(random: np.random.Generator, height_m: float, face_dip: float) -> list[tuple]:
    """Each joint's dip, its turn from the face, and a point. The first two tend to form a wedge."""
    rise = random.choice([0, 0.001, -0.001, 0.06, random.uniform(0, 0.15) * height_m])
    tip = np.array([0, rise / np.tan(np.radians(face_dip)), rise])
    joints = [(random.uniform(30, 65), side * random.uniform(30, 75), tip) for side in (-1, 1)]
    for _ in range(random.integers(0, 5)):
        if random.random() < 0.2:
            dip, turn, point = joints[random.integers(len(joints))]
            offset = random.normal(0, 0.02 * height_m, 3)
            joints.append((abs(dip - random.uniform(0, 2)), turn + random.normal(0, 2), point + offset))
        else:
            point = random.uniform([-0.5, 0, 0], [0.5, 1, 1]) * height_m
            joints.append((random.uniform(5, 90), random.uniform(-180, 180), point))
    return joints


def attempt(seed: int, solver: str, folder: Path) -> str:
    """What became of one wall. Anything but an InputError is raised."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        outcome = backanalysis.solve(write_wall(seed, folder), ssr=True, solver=solver)
    except InputError as error:
        return "refused: " + next((cause for cause in CAUSES if cause in str(error)), str(error))
    if outcome.outcome == "error":
        raise RuntimeError(f"{outcome.message}\n{outcome.log}")
    if outcome.outcome == "inconclusive":
        return "inconclusive"
    return f"solved: {outcome.outcome}" + (", SRF only bounded" if outcome.srf is None else "")


def attempts(seeds: range, solver: str, folder: Path, limit_s: float) -> Iterator[tuple[int, str, float]]:
    """Each wall's seed, result and seconds. They run in another process, so that a hang can be counted."""
    start_pool = partial(multiprocessing.get_context("spawn").Pool, 1)
    pool = start_pool()
    for seed in seeds:
        start = time.perf_counter()
        try:
            result = pool.apply_async(attempt, (seed, solver, folder / str(seed))).get(limit_s)
        except multiprocessing.TimeoutError:
            pool.terminate()
            result, pool = "HUNG", start_pool()
        except Exception:
            traceback.print_exc()
            result = "CRASHED"
        yield seed, result, time.perf_counter() - start
    pool.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--solver", default="limit-equilibrium")
    parser.add_argument("--limit", type=float, default=300, help="seconds after which a wall counts as hung")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    results, slowest = Counter(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for seed, result, seconds in attempts(
            seeds, options.solver, options.keep or Path(scratch), options.limit
        ):
            print(f"seed {seed}: {result} ({seconds:.1f} s)", file=sys.stderr)
            results[result] += 1
            slowest[result] = max(slowest[result], seconds)
    print(f"| Result with {options.solver} | Walls | Slowest (s) |\n| --- | --- | --- |")
    for result, count in results.most_common():
        print(f"| {result} | {count} | {slowest[result]:.1f} |")
    sys.exit("CRASHED" in results or "HUNG" in results)


if __name__ == "__main__":
    main()
