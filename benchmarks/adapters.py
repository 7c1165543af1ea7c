"""The adapters of other programs: agreement of `sfepy` with `fe`, failing runs, and the cost of a run.

python -m benchmarks.adapters [agreement] [faults] [overhead] [--full]; `agreement` needs SfePy.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import backanalysis
from backanalysis.case import load_case
from backanalysis.solver import Trial, adapter_for
from tests.adapters.slab import planted_fault, slab_srf
from tests.adapters.support import command_case, solve, unreliable_case, wedge_case

WALL = Path(__file__).parents[1] / "tests" / "adapters" / "wall.toml"


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def agreement(folder, full):
    def compare(name, path):
        ours, theirs = (solve(path, ssr=True, solver=solver) for solver in ("fe", "sfepy"))
        srf, moved = theirs.srf / ours.srf - 1, theirs.max_displacement_m / ours.max_displacement_m - 1
        millimetres = 1000 * ours.max_displacement_m
        row(name, f"{ours.dofs:,}", f"{ours.srf:.4f}", f"{srf:+.3%}", f"{millimetres:.3f}", f"{moved:+.3%}")

    heading("Model", "Unknowns", "SRF by `fe`", "`sfepy` differs", "Displacement, mm", "`sfepy` differs")
    for size in (60, 10, 5) if full else (60, 10):
        compare(f"Wedge, {size} m mesh", wedge_case(folder, "fe", mesh_size_m=size))
    compare("Many-block wall, coarsest mesh", WALL)
    if full:
        (folder / "wall.toml").write_text(WALL.read_text().replace("mesh_size_m = 150", "mesh_size_m = 22"))
        compare("Many-block wall, 22 m mesh", folder / "wall.toml")


def faults(folder, full):
    heading("Strategy", "Retries", "Seed", "Attempts", "Made to fail", "Closed-form SRF of the answer")
    for strategy, retries in (("forest", 2), ("active", 2), ("active", 0)):
        for seed in range(1, 5 if full else 2):
            own = Path(tempfile.mkdtemp(dir=folder))
            backanalysis.run(unreliable_case(own, strategy, seed, retries), own / "out", jobs=1)
            result = json.loads((own / "out" / "result.json").read_text())
            found = result["calibrated"]
            srf = found and f"{slab_srf(found['basal.cohesion_kpa'], found['basal.friction_deg']):.4f}"
            attempts = (own / "tally").stat().st_size
            failed = sum(bool(planted_fault(seed, attempt + 1)) for attempt in range(attempts))
            row(strategy, retries, seed, attempts, failed, srf or "not established")


def overhead(folder, full):
    runs = 100 if full else 20
    case = load_case(command_case(folder))
    adapter = adapter_for(case)
    prepared = adapter.prepare(case)
    through = sum(adapter.solve(prepared, Trial(case.midpoint())).seconds for _ in range(runs))
    (folder / "trial.json").write_text(json.dumps({"parameters": case.midpoint(), "ssr": False}))
    started = time.perf_counter()
    for _ in range(runs):
        subprocess.run([sys.executable, "-S", "model.py"], cwd=folder, check=True)
    added = (through - (time.perf_counter() - started)) / runs
    print(f"\nThe `command` adapter adds {1000 * added:.0f} ms to each run of a program (mean of {runs}).")


def main():
    parts = {part.__name__: part for part in (agreement, faults, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--full", action="store_true")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in asked.parts or parts:
            parts[name](Path(folder), asked.full)


if __name__ == "__main__":
    main()
