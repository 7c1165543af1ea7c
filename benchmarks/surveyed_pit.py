"""The synthetic surveyed pit, from a rough 200,000-triangle DXF to a calibrated strength.

    python -m benchmarks.surveyed_pit [--solver fe] [--jobs 2]

It runs `init` and `run` as a user would. Memory is the peak of all their processes together.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil


def measured(*arguments: object) -> tuple[float, float]:
    """The seconds and peak gigabytes of one command."""
    command = [sys.executable, "-m", "backanalysis", *map(str, arguments)]
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=sys.stderr) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.5)
    subprocess.CompletedProcess(command, process.returncode).check_returncode()
    return time.perf_counter() - started, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solver", default="fe")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        case, out = Path(scratch, "pit"), Path(scratch, "out")
        steps = {
            "`init`, which writes the surveys": measured("init", "surveyed_pit", case),
            f"`run` on {options.solver}": measured(
                "run", case / "case.toml", "--out", out, "--solver", options.solver, "--jobs", options.jobs
            ),
        }
        result = json.loads((out / "result.json").read_text(encoding="utf-8"))
    print("| Step | Seconds | Peak memory (GB) |\n| --- | --- | --- |")
    for step, (seconds, gigabytes) in steps.items():
        print(f"| {step} | {seconds:.0f} | {gigabytes:.2f} |")
    print("\n{status}: SRF {srf:.4f} after {runs[plain]} plain and {runs[ssr]} SSR runs".format(**result))


if __name__ == "__main__":
    main()
