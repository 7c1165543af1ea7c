import csv
import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import backanalysis
from backanalysis.api.campaign import Asked
from tests.campaign import incline

CASES = Path(__file__).parents[2] / "cases"
SETS = "[sets.basal]\nfriction_deg = [10, 30]\ncohesion_kpa = [5, 15]\n"
FRICTION, COHESION = "basal.friction_deg", "basal.cohesion_kpa"


def write_case(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "case.toml").write_text(text, encoding="utf-8")
    return folder / "case.toml"


def edit(case, old, new):
    text = case.read_text(encoding="utf-8")
    assert old in text
    case.write_text(text.replace(old, new), encoding="utf-8")


def wedge_case(folder, campaign="", solver='name = "limit-equilibrium"'):
    text = (CASES / "wedge" / "case.toml").read_text(encoding="utf-8").partition("[solver]")[0]
    return write_case(folder, f"{text}[solver]\n{solver}\n[campaign]\n{campaign}\n")


def manual_case(folder, solver="", campaign=""):
    return write_case(folder, f'{SETS}[solver]\nname = "manual"\n{solver}\n[campaign]\n{campaign}\n')


def incline_case(folder, solver="", campaign="", **faults):
    command = json.dumps([sys.executable, "-S", incline.__file__, str(folder)])
    case = write_case(
        folder, f'{SETS}[solver]\nname = "command"\ncommand = {command}\n{solver}\n[campaign]\n{campaign}\n'
    )
    set_faults(folder, **faults)
    return case


def set_faults(folder, **faults):
    (folder / "faults.new").write_text(json.dumps(faults))
    (folder / "faults.new").replace(folder / "faults.json")


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def solved_by_hand(row):
    """A row of trials.csv, with the results that the slab on an incline gives."""
    factor = incline.srf({key: float(row[key]) for key in (FRICTION, COHESION)})
    return row | {
        "outcome": "stable" if factor >= 1 else "collapsed",
        "max_displacement_m": incline.displacement_m(factor) if factor >= 1 else "",
        "srf": factor if row.get("ssr") == "true" else "",
    }


def finish_by_hand(folder, case=None):
    while isinstance(found := backanalysis.ask(folder, case), Asked):
        write_csv(found.path, list(map(solved_by_hand, read_csv(found.path))))
        backanalysis.tell(folder, found.path)
    return found


def runs_of(folder):
    """The rows of runs.csv, without what differs from one time to the next."""
    return [row | {"seconds": None} for row in read_csv(folder / "runs.csv")]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def launched(*arguments):
    """The command line, in a process group of its own as a terminal would start it."""
    command = [sys.executable, "-m", "backanalysis", *map(str, arguments)]
    with psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()
