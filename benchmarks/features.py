"""Every feature, through the command line and through Python, at a usual size and at ten times that.

    python -m benchmarks.features [--seed N] [FEATURE ...]

The wedge and the mapping sheet are drawn from the seed, so they are ones that nothing was tuned to. The
command line pays for its start-up each time; the Python calls share one process.
"""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import backanalysis
from backanalysis.case.rigid import RigidBlocks
from benchmarks.map_speed import write_site
from benchmarks.random_wedges import random_wedge
from benchmarks.screening_speed import write_pit

# Unknowns grow more slowly than the cube of the mesh size, which is fine only at the block.
TENFOLD_MESH = 3.7


def write_cases(folder, seed, tenfold):
    drawn = random_wedge(2 * seed)
    text = re.sub(r"friction_deg = .*", "friction_deg = [3, 60]", drawn.text)
    text = re.sub(r"cohesion_kpa = .*", "cohesion_kpa = [0, 10]", text).replace("= 500", "= [250, 750]")
    mesh_size_m = drawn.model().mesh_size_m / (TENFOLD_MESH if tenfold else 1)
    runs = 300 if tenfold else 30
    for name, tables in {
        "mesh": f"[solver]\nmesh_size_m = {mesh_size_m:.3g}",
        "forest": f"[campaign]\nmin_runs = {runs}\nmax_runs = {runs + 100}\nbatch = {runs // 3}",
        "active": f'[solver]\nmesh_size_m = {mesh_size_m:.3g}\n[campaign]\nstrategy = "active"',
        "manual": f'[solver]\nname = "manual"\n[campaign]\nbatch = {runs}\nmax_runs = {runs}',
    }.items():
        (folder / f"{name}.toml").write_text(f"{text}\n{tables}\n")


def write_sheet(path, seed, rows):
    random = np.random.default_rng(seed)
    means = random.uniform([20, 0], [75, 100], (3, 2)) + [[0, 0], [0, 120], [0, 240]]
    planes = (means[random.integers(3, size=rows)] + random.normal(0, 5, (rows, 2))) % [90, 360]
    np.savetxt(path, planes, "%.0f", ",", header="dip,dip direction", comments="")


def write_runs(folder, seed, rows):
    """A table of runs that were made before the campaign."""
    case, random = backanalysis.load_case(folder / "mesh.toml"), np.random.default_rng(seed)
    table = pd.DataFrame(
        {key: random.uniform(each.low, each.high, rows) for key, each in case.ranged.items()}
    )
    rigid = RigidBlocks(case.model())
    table["srf"] = [rigid.factors(case.values(row)).min() for row in table.to_dict("records")]
    table.to_csv(folder / "runs.csv", index=False)


def features(folder, out, times):
    """Each feature's size, function, arguments and options. Later ones read what earlier ones wrote."""
    mesh, forest, campaign = folder / "mesh.toml", folder / "forest.toml", out / "forest"
    of_mesh, of_runs = "unknowns", "30 runs or more"
    return {
        "init": ("the wedge example", "init", ["wedge", out / "example"], {}),
        "verify": ("six closed forms", "verify", [], {"solver": "fe"}),
        "solvers": ("five solvers", "solvers", [], {}),
        "check": (of_mesh, "check", [mesh], {"drawing": out / "model.html"}),
        "solve": (of_mesh, "solve", [mesh], {"ssr": True}),
        "run, active": (of_mesh, "run", [folder / "active.toml"], {"out": out / "active"}),
        "run, forest": (of_runs, "run", [forest], {"out": campaign}),
        "status": (of_runs, "status", [campaign], {}),
        "report": (of_runs, "write_report", [campaign], {}),
        "export": (of_runs, "export", [campaign], {}),
        "ask": ("30 runs", "ask", [out / "manual"], {"case": folder / "manual.toml"}),
        "tell": ("30 runs", "tell", [out / "told", folder / "runs.csv"], {"case": folder / "manual.toml"}),
        "sweep": ("100 runs", "sweep", [forest], {"runs": 100 * times, "out": out / "sweep"}),
        "predict": ("60 runs", "predict", [campaign, forest], {"runs": 60 * times}),
        "structures": ("500 planes", "structures", [folder / "sheet.csv"], {"out": out / "sets"}),
        "map, learnt": ("250,000 cells", "map", [folder / "site/study.toml"], {"out": out / "learnt"}),
        "map, screened": ("100,000 cells", "map", [folder / "pit/study.toml"], {"out": out / "screened"}),
    }


def by_command(function, arguments, options):
    flags = [f"--{name}" + ("" if value is True else f"={value}") for name, value in options.items()]
    line = [sys.executable, "-m", "backanalysis", function.removeprefix("write_"), *arguments, *flags]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode not in (0, 5 if function == "ask" else 0):
        raise SystemExit(f"{line}\n{done.stdout}{done.stderr}")


def by_call(function, arguments, options):
    getattr(backanalysis, function)(*arguments, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chosen", nargs="*", help="first words of features; all by default")
    parser.add_argument("--seed", type=int, default=600)
    asked = parser.parse_args()
    rows = {}
    for times in (1, 10):
        with TemporaryDirectory() as name:
            folder = Path(name)
            for part in ("site", "pit", "by_command", "by_call"):
                (folder / part).mkdir()
            write_cases(folder, asked.seed, times == 10)
            write_sheet(folder / "sheet.csv", asked.seed, 500 * times)
            write_runs(folder, asked.seed, 30 * times)
            write_site(folder / "site", 250_000 * times, "xgboost")
            write_pit(folder / "pit", 100_000 * times, ru=0)
            unknowns = backanalysis.solve(folder / "mesh.toml").dofs
            print(f"{unknowns:,} unknowns", file=sys.stderr)
            for way in (by_command, by_call):
                for feature, (size, *call) in features(folder, folder / way.__name__, times).items():
                    if asked.chosen and feature.split(",")[0] not in asked.chosen:
                        continue
                    started = time.perf_counter()
                    way(*call)
                    row = rows.setdefault(feature, [size.replace("unknowns", f"{unknowns:,} unknowns")])
                    row.append(f"{time.perf_counter() - started:.2f}")
                    print(f"{feature}, {way.__name__}: {row[-1]} s", file=sys.stderr)
    print("| Feature | Usual size | Command, s | Python, s | Command, tenfold | Python, tenfold |")
    print("| --- " * 6 + "|")
    for feature, row in rows.items():
        print(f"| {feature} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
