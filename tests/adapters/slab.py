"""A 1 m slab of 26 kN/m3 on a 35 degree joint, in closed form. Run as a script, it is a `command` solver."""

import json
import math
import random
import time
from pathlib import Path

NORMAL_KPA = 26 * math.cos(math.radians(35))
SHEAR_KPA = 26 * math.sin(math.radians(35))


def slab_srf(cohesion_kpa, friction_deg):
    return (cohesion_kpa + NORMAL_KPA * math.tan(math.radians(friction_deg))) / SHEAR_KPA


def answer(with_srf=True):
    trial = json.loads(Path("trial.json").read_text())
    srf = slab_srf(trial["parameters"]["basal.cohesion_kpa"], trial["parameters"]["basal.friction_deg"])
    outcome = {
        "converged": srf >= 1,
        "max_displacement_m": 0.01 / srf if srf >= 1 else None,
        "srf": srf if trial["ssr"] and with_srf else None,
    }
    Path("outcome.json").write_text(json.dumps(outcome))


def planted_fault(seed, attempt):
    return random.Random(f"{seed} {attempt}").choices(["hang", "crash", None], [1, 1, 8])[0]


def answer_unreliably(tally, seed):
    """One attempt in five leaves a false collapse, then crashes or hangs. `tally` counts the attempts."""
    with Path(tally).open("a") as file:
        file.write(".")
        fault = planted_fault(seed, file.tell())
    if not fault:
        return answer()
    Path("outcome.json").write_text('{"converged": false}')
    time.sleep(600 if fault == "hang" else 0)
    raise SystemExit("segmentation fault")


if __name__ == "__main__":
    answer()
