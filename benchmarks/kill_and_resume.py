"""Kill a campaign at random moments, resume it each time, and compare it with one that was never stopped.

python -m benchmarks.kill_and_resume [--kills N] [--seed N]. It exits with 1 if any check fails.
"""

import argparse
import random
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil

import backanalysis
from backanalysis.campaign.database import STORE_NAME, reading
from backanalysis.campaign.status import count_runs
from backanalysis.errors import InputError
from tests.campaign.support import FRICTION, is_alive, launched, runs_of, wedge_case


def writes(out):
    """The runs and decisions stored, by which the kills are spread over the whole campaign."""
    with suppress(InputError), reading(out) as store:
        return sum(count_runs(store)["runs"].values()) + len(store.decisions())
    return 0


def kill_once(case, out, moment, rng):
    """Gives whether the campaign was still running, how many processes it had, and how many outlived it."""
    with launched("run", case, "--out", out, "--jobs", 2) as process:
        family = set()
        while process.poll() is None and not (writes(out) >= moment and has_resumed(out, process)):
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.2))
        with suppress(psutil.NoSuchProcess):
            process.suspend()  # So that it starts no process between the count and the kill.
            family = process.children(recursive=True)
            process.kill()
        was_running = process.wait() != 0
    deadline = time.monotonic() + 60
    while any(map(is_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return was_running, len(family), sum(map(is_alive, family))


def has_resumed(out, process):
    with reading(out) as store:
        return store.fact("live", {}).get("process", {}).get("id") == process.pid


def uniform_draws(out):
    rows = [row for row in runs_of(out) if row["stage"] == "uniform"]
    return [{key: cell for key, cell in row.items() if "." in key or key == "outcome"} for row in rows]


def main(kills, seed):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as name:
        case, out = wedge_case(Path(name), solver='name = "fe"\nmesh_size_m = 10'), Path(name) / "out"
        unbroken = backanalysis.run(case, Path(name) / "unbroken", jobs=1)
        moments = sorted(rng.randint(1, writes(unbroken.folder) - 1) for _ in range(kills))
        rounds, stages = [], []
        for moment in moments:
            rounds.append(kill_once(case, out, moment, rng))
            stages.append(backanalysis.status(out)["stage"])
        landed, started, outlived = map(sum, zip(*rounds, strict=True))
        resumed = backanalysis.run(case, out, jobs=2)
        with closing(sqlite3.connect(out / STORE_NAME)) as store:
            [(integrity,)] = store.execute("PRAGMA integrity_check")
            [(repeats,)] = store.execute("SELECT count(*) - count(DISTINCT trial) FROM attempts")
        is_same = uniform_draws(out) == uniform_draws(unbroken.folder)
    answers = [f"{each.calibrated[FRICTION]:.3f} at SRF {each.srf:.4f}" for each in (unbroken, resumed)]
    checks = [
        ("Kills that met a running campaign", f"{landed} of {kills}", landed == kills),
        ("Processes that outlived it", f"{outlived} of {started}", not outlived),
        ("Recorded runs made again", repeats, not repeats),
        ("Uniform draws and outcomes", "the same" if is_same else "differ", is_same),
        ("Friction, unbroken; resumed", "; ".join(answers), abs(resumed.srf - unbroken.srf) < 0.005),
        ("Store's integrity", integrity, integrity == "ok"),
    ]
    print("| Check | Found | Passed |\n| --- | --- | --- |")
    for check, found, passed in checks:
        print(f"| {check} | {found} | {'yes' if passed else 'NO'} |")
    print("\nKilled while:", ", ".join(f"{stage} ({count})" for stage, count in Counter(stages).items()))
    return int(not all(passed for *_, passed in checks))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    sys.exit(main(**vars(parser.parse_args())))
