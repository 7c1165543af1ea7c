"""How soon the commands that must feel instant answer: `--help`, and `status` on a large store.

python -m benchmarks.commands [--runs N]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import backanalysis
from tests.campaign.support import wedge_case

REPEATS = 7


def seconds(*arguments):
    def once():
        began = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=True)
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(REPEATS))


def main(runs):
    with tempfile.TemporaryDirectory() as name:
        out = Path(name) / "out"
        backanalysis.sweep(wedge_case(Path(name)), runs, out)
        print(f"| Command | Seconds, median of {REPEATS} | Target |\n| --- | --- | --- |")
        print(f"| Python alone | {seconds('-c', 'pass'):.2f} | |")
        for label, arguments, target in (
            ("`--help`", ["--help"], 0.3),
            (f"`status`, {runs:,} runs", ["status", out], 1),
            (f"`status --json`, {runs:,} runs", ["status", out, "--json"], 1),
        ):
            print(f"| {label} | {seconds('-m', 'backanalysis', *arguments):.2f} | {target} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    main(parser.parse_args().runs)
