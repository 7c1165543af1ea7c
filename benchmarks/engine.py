"""The `fe` solver against general finite-element codes, on the same mesh and one thread each.

    python -m benchmarks.engine [small] [large] [pit] [huge]

Ours is the whole of `backanalysis sweep --runs 200 --jobs 1`: start-up, meshing, factorising and storing.
A peer is timed on a few of the same draws of each outcome, without its start-up or meshing, and scaled.
It needs `pip install openseespy==3.7.1.2 pypardiso`, and Linux for the memory figure. Run `huge` alone,
since a child's peak memory starts from its parent's.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from backanalysis.case import load_case
from backanalysis.case.rigid import RigidBlocks
from solver_adapters.mesh.quadratic import quadratic_mesh

CASES = Path(__file__).parents[1] / "cases"
RUNS = 200
MESH_SIZES_M = {"small": 4.0, "large": 2.0, "huge": 0.6}
WEDGE_FRICTION = {"stable": "[30, 45]", "half collapse": "[8, 24]"}
PIT_FRICTION = {"stable": "[12, 20]", "half collapse": "[7, 12]"}


def wedge(folder, size, draws):
    """The wedge example without cohesion, which OpenSees's contact element lacks."""
    text = re.sub(r"cohesion_kpa = .*", "cohesion_kpa = 0", (CASES / "wedge/case.toml").read_text())
    text = text.replace("friction_deg = 20", "friction_deg = 30").replace("[10, 30]", WEDGE_FRICTION[draws])
    (folder / "case.toml").write_text(text.replace('"fe"', f'"fe"\nmesh_size_m = {MESH_SIZES_M[size]}'))
    return folder / "case.toml"


def pit(folder, draws):
    text = (CASES / "open_pit/case.toml").read_text()
    (folder / "case.toml").write_text(text.replace("[4, 12]", PIT_FRICTION[draws]))
    return folder / "case.toml"


def command(*arguments):
    """Seconds, peak gigabytes and output of one command."""
    started = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        line = [sys.executable, "-m", "backanalysis", *map(str, arguments)]
        _, status, usage = os.wait4(subprocess.Popen(line, stdout=output, stderr=subprocess.DEVNULL).pid, 0)
        assert status == 0, line
        output.seek(0)
        return time.perf_counter() - started, usage.ru_maxrss / 1e6, output.read()


def compare(label, path, make_peer, ssr=False, samples=2):
    with tempfile.TemporaryDirectory() as out:
        seconds, _, _ = command("sweep", path, "--runs", RUNS, "--jobs", 1, "--out", out, *["--ssr"] * ssr)
        runs = pd.read_csv(Path(out) / "runs.csv")
    case = load_case(path)
    model = case.model(case.solver.options.get("mesh_size_m"))
    peer, column = make_peer(model), "srf" if ssr else "max_displacement_m"
    peer_seconds, differences, disputed = 0.0, [0.0], 0
    for outcome, alike in runs.groupby("outcome"):
        times = []
        for _, run in alike.head(samples).iterrows():
            started = time.perf_counter()
            answer = peer(case.values({key: run[key] for key in case.ranged}))
            times.append(time.perf_counter() - started)
            if ssr or outcome == "stable":
                differences.append(np.inf if answer is None else abs(answer / run[column] - 1))
            elif outcome == "collapsed":
                disputed += answer is not None
        peer_seconds += np.mean(times) * len(alike)
    print(
        f"| {label} | {quadratic_mesh(model.mesh).unknowns:,} | {(runs.outcome == 'collapsed').sum()} "
        f"| {seconds:.1f} | {peer_seconds:,.0f} | **{peer_seconds / seconds:,.0f}** "
        f"| {max(differences):.2%}{f'; the peer lets {disputed} collapse stand' * bool(disputed)} |",
        flush=True,
    )


def opensees(model):
    from benchmarks.peers.opensees import OpenSees

    return OpenSees(model)


def refactorising(model):
    from benchmarks.peers.refactorising import refactorising_engine

    engine = refactorising_engine(quadratic_mesh(model.mesh), model.conditions(model.case.midpoint()))
    rigid = RigidBlocks(model)

    def max_displacement(values):
        moved = engine.solve(model.conditions(values), rigid.factors(values).min(), False).displacement
        return None if moved is None else np.linalg.norm(moved, axis=1).max()

    return max_displacement


def main(folder, chosen):
    print(
        "| 200 runs | Unknowns | Collapsed | Ours, s | Peer, s | Ratio | Answers differ |\n"
        + "| --- " * 7
        + "|"
    )
    for size in (size for size in ("small", "large") if size in chosen):
        for draws in WEDGE_FRICTION:
            path = wedge(folder, size, draws)
            compare(f"Wedge, plain, {draws}", path, lambda model: opensees(model).max_displacement, samples=3)
        if size == "small":
            compare("Wedge, SSR", path, lambda model: opensees(model).srf, ssr=True, samples=1)
    if "pit" in chosen:
        for draws in PIT_FRICTION:
            compare(f"Pit, plain, {draws}", pit(folder, draws), refactorising)
    if "huge" in chosen:
        seconds, gigabytes, output = command("solve", wedge(folder, "huge", "stable"), "--json")
        print(f"\nOne solve of {json.loads(output)['dofs']:,} unknowns: {seconds:.0f} s, {gigabytes:.1f} GB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), sys.argv[1:] or ("small", "large", "pit"))
