"""`fe` against `sfepy`: agreement and one cold solve each; and what an outside program costs per run.

python -m benchmarks.adapters [--tiny]; it needs SfePy (see docs/solvers.md).
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from backanalysis.case import load_case
from backanalysis.solver import Trial, adapter_for, find_adapter
from tests.adapters.support import command_case, wedge_case, write_case

WALL = Path(__file__).parents[1] / "tests" / "adapters" / "wall.toml"


def cold_solve(path, solver):
    started = time.perf_counter()
    command = [sys.executable, "-m", "backanalysis", "solve", path, "--ssr", "--json", "--solver", solver]
    answer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return answer, time.perf_counter() - started


def compare(name, path):
    (ours, our_s), (theirs, their_s) = cold_solve(path, "fe"), cold_solve(path, "sfepy")
    srf, moved = (abs(theirs[key] / ours[key] - 1) for key in ("srf", "max_displacement_m"))
    print(
        f"| {name} | {ours['dofs']:,} | {ours['srf']:.4f} | {srf:.4%} "
        f"| {1000 * ours['max_displacement_m']:.2f} | {moved:.4%} | {our_s:.1f} | {their_s:.1f} | {their_s / our_s:.1f} |",
        flush=True,
    )


def command_overhead(folder, runs):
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


def main(tiny):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if why := find_adapter("sfepy").unavailable():
            sys.exit(why)
        print(
            "| Model, one SSR run from the command line | Unknowns | SRF | sfepy differs | Displacement, mm "
            "| sfepy differs | fe, s | sfepy, s | Ratio |\n" + "| --- " * 9 + "|"
        )
        compare("Wedge, coarse", wedge_case(folder, "fe"))
        if not tiny:
            compare("Wedge, fine", wedge_case(folder, "fe", mesh_size_m=5))
            compare("Many-block wall, coarse", WALL)
            compare("Many-block wall, finer", write_case(folder, WALL.read_text().replace("= 150", "= 22")))
        command_overhead(folder, 2 if tiny else 20)


if __name__ == "__main__":
    main("--tiny" in sys.argv)
