"""One plain run of a stable wedge from a fresh process, on one mesh: `fe`, SfePy and OpenSeesPy.

python -m benchmarks.cold_solve [--full | --mesh-size M] [--repeats N]; it needs SfePy and OpenSeesPy.

Meshing is left out, being common to all. SfePy's problem is written beforehand, which favours it. The joints
have no cohesion, since OpenSees' contact element has none. All use one thread; the best repeat counts.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
STRENGTH = {
    "basal.friction_deg": 30,
    "steep.friction_deg": 30,
    "basal.cohesion_kpa": 0,
    "steep.cohesion_kpa": 0,
}


def solve_stored(solver, path):
    """What a fresh process does: import one solver, and leave its answer as SfePy's problem does."""
    model, values = pickle.loads(Path(path).read_bytes())
    if solver == "fe":
        from backanalysis.solver import Trial, find_adapter

        with find_adapter("fe").open_for_one_run(model) as session:
            moved = session.solve(Trial(values)).max_displacement_m
    else:
        from benchmarks.peers.opensees import OpenSees

        moved = OpenSees(model).max_displacement(values)
    Path("result.json").write_text(json.dumps({"max_displacement_m": moved}))


def timed(command, folder, env):
    (folder / "result.json").unlink(missing_ok=True)
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    seconds = time.perf_counter() - started
    return seconds, json.loads((folder / "result.json").read_text())["max_displacement_m"]


def compare(mesh_size_m, repeats, folder):
    from backanalysis.case import load_case
    from backanalysis.case.rigid import RigidBlocks
    from backanalysis.solver import Trial, adapter_for
    from solver_adapters.mesh.loads import Loading
    from solver_adapters.mesh.quadratic import quadratic_mesh
    from solver_adapters.outside.options import find_program
    from solver_adapters.sfepy import ONE_THREAD, PYTHON_VARIABLE
    from solver_adapters.sfepy.export import write_problem

    case = load_case(ROOT / "cases" / "wedge" / "case.toml", "sfepy")
    adapter_for(case)  # Says how to install SfePy if it is missing.
    model, values = case.model(mesh_size_m), case.values(STRENGTH)
    mesh = quadratic_mesh(model.mesh)
    write_problem(folder, model, Loading(mesh), Trial(values), RigidBlocks(model).factors(values).min())
    (folder / "model.pickle").write_bytes(pickle.dumps((model, values)))

    stored = [sys.executable, "-P", "-m", "benchmarks.cold_solve", "--solve"]
    sfepy_python = find_program(os.environ.get(PYTHON_VARIABLE, sys.executable), Path.cwd())
    commands = {
        "`fe`": [*stored, "fe", "model.pickle"],
        "SfePy": [sfepy_python, "-E", "problem.py"],
        "OpenSeesPy": [*stored, "opensees", "model.pickle"],
    }
    env = {**os.environ, **ONE_THREAD, "PYTHONPATH": str(ROOT)}
    found = {
        name: min((timed(command, folder, env) for _ in range(repeats)), key=lambda run: run[0])
        for name, command in commands.items()
    }
    for name, (seconds, moved) in found.items():
        shown = "did not converge" if moved is None else f"{1000 * moved:.3f}"
        ratio = seconds / found["`fe`"][0]
        print(f"| {mesh.unknowns:,} | {name} | {shown} | {seconds:.2f} | {ratio:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh-size", type=float, nargs="+", default=[15, 5], metavar="M")
    parser.add_argument("--full", dest="mesh_size", action="store_const", const=[15, 5, 3])
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--solve", nargs=2, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.solve:
        solve_stored(*asked.solve)
        return
    print("| Unknowns | Solver | Displacement, mm | Cold solve, s | Times `fe` |\n" + "| --- " * 5 + "|")
    for size in asked.mesh_size:
        with tempfile.TemporaryDirectory() as folder:
            compare(size, asked.repeats, Path(folder))


if __name__ == "__main__":
    main()
