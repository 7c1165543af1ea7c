"""A slab on an incline, in closed form. Run as a program, it is an outside solver that can be made to fail.

Its argument is a folder. Each run that it answers adds a line to `ledger` there, and `faults.json` may hold
`after` (hang once that many have begun), `flaky` (the share of attempts that crash or hang) or `broken`.
A run that hangs adds its process to `hanging`, and goes on when that file is removed.
"""

import json
import math
import os
import random
import sys
import time
from pathlib import Path

DIP = math.radians(20)
WEIGHT_KPA = 500


def srf(values):
    friction = math.tan(math.radians(values["basal.friction_deg"])) / math.tan(DIP)
    return friction + values.get("basal.cohesion_kpa", 0) / (WEIGHT_KPA * math.sin(DIP))


def displacement_m(factor):
    return 0.01 / (factor - 0.9)


def _append(path, line):
    """Gives the lines so far."""
    with path.open("a+") as file:
        file.write(f"{line}\n")
        file.seek(0)
        return file.read().splitlines()


def main(folder):
    trial, faults = (json.loads(path.read_text()) for path in (Path("trial.json"), folder / "faults.json"))
    name = json.dumps(trial, sort_keys=True)
    attempts = _append(folder / "attempts", name)
    luck = random.Random(f"{name}{attempts.count(name)}").random()
    if faults.get("broken") or luck < 0.9 * faults.get("flaky", 0):
        sys.exit("the mesh is tangled")
    if len(attempts) > faults.get("after", math.inf) or luck < faults.get("flaky", 0):
        _append(folder / "hanging", os.getpid())
        deadline = time.monotonic() + 600
        while (folder / "hanging").exists() and time.monotonic() < deadline:
            time.sleep(0.1)
    factor = srf(trial["parameters"])
    answer = {"converged": factor >= 1, "srf": factor if trial["ssr"] else None}
    answer["max_displacement_m"] = displacement_m(factor) if factor >= 1 else None
    Path("outcome.json").write_text(json.dumps(answer))
    _append(folder / "ledger", name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
