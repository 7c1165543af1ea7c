import json
import shutil
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from backanalysis.case import load_case
from backanalysis.solver import Trial, adapter_for, find_adapter

CASES = Path(__file__).parents[2] / "cases"
SLAB = "[sets.basal]\nfriction_deg = [15, 40]\ncohesion_kpa = [2, 6]\n"

needs_opensees = pytest.mark.skipif(not find_spec("openseespy"), reason="OpenSeesPy is not installed")


def require_sfepy():
    if why := find_adapter("sfepy").unavailable():
        pytest.skip(why)


def write_case(folder, text):
    (folder / "case.toml").write_text(text, encoding="utf-8")
    return folder / "case.toml"


def command_case(folder, script="import slab; slab.answer()", options="", sets=SLAB):
    shutil.copy(Path(__file__).with_name("slab.py"), folder)
    (folder / "model.py").write_text(script, encoding="utf-8")
    solver = '[solver]\nname = "command"\ncommand = ["{{python}}", "-S", "model.py"]\nfiles = ["slab.py"]\n'
    return write_case(folder, f"{sets}{solver}{options}\n")


def unreliable_case(folder, strategy, seed, retries):
    script = f"import slab; slab.answer_unreliably({str(folder / 'tally')!r}, {seed})"
    options = f'timeout_s = 2\nretries = {retries}\n[campaign]\nstrategy = "{strategy}"\nseed = {seed}'
    return command_case(folder, script, options)


def rs3_case(folder, server, options="", sets=SLAB):
    (folder / "pit.rs3v3").write_text("baseline")
    solver = f'[solver]\nname = "rs3"\nmodel = "pit.rs3v3"\nport = {server.port}\njoints.basal = "Bedding"\n'
    return write_case(folder, f"{sets}{solver}{options}\n")


def solve(path, values=None, ssr=False, solver=None, **asked):
    case = load_case(path, solver)
    adapter = adapter_for(case)
    with adapter.open(adapter.prepare(case)) as session:
        return session.solve(Trial(case.values(values), ssr, **asked))


def calibrate(cli, path, *arguments):
    done = cli("run", path, "--out", path.parent / "out", "--jobs", 1, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads((path.parent / "out" / "result.json").read_text())
    assert result["status"] == "calibrated"
    return result


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def wedge_case(folder, solver, more="", mesh_size_m=60):
    """The bundled wedge on a very coarse mesh, with only its basal strength ranged."""
    text = (CASES / "wedge" / "case.toml").read_text(encoding="utf-8").partition("[solver]")[0]
    text = text.replace("[250, 750]", "500").replace("[0.08, 0.12]", "0.1")
    mesh = "" if solver == "limit-equilibrium" else f"mesh_size_m = {mesh_size_m}\n"
    return write_case(folder, f'{text}[solver]\nname = "{solver}"\n{mesh}{more}\n')
