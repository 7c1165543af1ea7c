"""Limit equilibrium: all blocks or draws at once against one at a time, and what each command costs.

Run `python -m benchmarks.equilibrium [SCALE]`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import backanalysis
from backanalysis.case import parse_case
from backanalysis.case.rigid import RigidBlocks
from backanalysis.slope.equilibrium import find_motion
from backanalysis.slope.strength import MohrCoulomb

TIMED_SINGLY = 200


def seconds(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def row(name: str, count: int, together, singly) -> str:
    at_once = seconds(together)
    one_by_one = seconds(lambda: [singly(i) for i in range(TIMED_SINGLY)]) * count / TIMED_SINGLY
    return f"| {name} | {count:,} | {at_once:.3g} | {one_by_one:.3g} | {one_by_one / at_once:.3g} |"


def random_blocks(count: int) -> str:
    normals = np.random.default_rng(1).normal(size=(count, 3, 3))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)

    def factors(chosen: np.ndarray) -> np.ndarray:
        return find_motion(chosen, np.ones(3), np.array([0, 0, -100.0])).factor(MohrCoulomb(10, 0.6))

    return row("Three-faced blocks", count, lambda: factors(normals), lambda i: factors(normals[i]))


def pit_draws(name: str, text: str, count: int) -> str:
    case = parse_case(text, name, Path())
    rigid, rng = RigidBlocks(case.model(coarse=True)), np.random.default_rng(1)
    draws = {key: rng.uniform(value.low, value.high, count) for key, value in case.parameters.items()}
    rigid.factors(case.midpoint())
    return row(
        name,
        count,
        lambda: rigid.factors(draws),
        lambda i: rigid.factors({key: values[i] for key, values in draws.items()}),
    )


def command(*arguments: str) -> str:
    line = [sys.executable, "-m", "backanalysis", *arguments]
    taken = seconds(lambda: subprocess.run(line, check=True, capture_output=True))
    shown = " ".join(Path(argument).name for argument in arguments)
    return f"| `{shown}` | {taken:.3g} |"


def main(scale: float = 1.0) -> None:
    with tempfile.TemporaryDirectory() as folder:
        wedge, pit = (backanalysis.init(name, Path(folder, name))[0].file for name in ("wedge", "open_pit"))
        text = pit.read_text(encoding="utf-8")
        print("| Work | Count | At once, s | One at a time, s (scaled) | Ratio |\n" + "| --- " * 5 + "|")
        for size in (scale, 10 * scale):
            print(random_blocks(max(TIMED_SINGLY, int(100_000 * size))))
            draws = max(TIMED_SINGLY, int(2000 * size))
            print(pit_draws("Draws of the dry pit", text, draws))
            print(pit_draws("Draws of the pit, ranged water", text + "[water]\nru = [0, 0.3]", draws))
        print("\n| Command, with start-up | Seconds |\n| --- | --- |")
        for case in (wedge, pit):
            print(command("solve", str(case.parent), "--ssr", "--solver", "limit-equilibrium"))
        print(command("verify"))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
