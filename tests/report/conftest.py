import sys
from pathlib import Path

import pytest

import backanalysis
from backanalysis.errors import WaitingForUser

WEDGE = """# A wedge with <i>awkward</i> names.
[slope]
face = "65/185"
upper_face = "12/195"
height_m = 40
toe = [500000, 7500000, 300]
[rock]
unit_weight_kn_m3 = 25
young_modulus_gpa = 5
poisson_ratio = 0.25
[[joints]]
name = "<script>alert(1)</script>"
orientation = "45/105"
set = "Störung 断层"
[[joints]]
name = "=1+1"
orientation = "70/235"
set = "steep"
[sets."Störung 断层"]
friction_deg = {friction}
cohesion_kpa = [5, 15]
normal_stiffness_mpa_m = 500
stiffness_ratio = 0.1
[sets.steep]
friction_deg = 20
cohesion_kpa = 10
normal_stiffness_mpa_m = 500
stiffness_ratio = 0.1
"""

# A block on a 20 degree incline, behind a solver that crashes when cohesion is high.
OUTSIDE_SOLVER = """
import json, math, sys
values = json.load(open("trial.json"))["parameters"]
if values["basal.cohesion_kpa"] > 13:
    sys.exit("<b>out of memory</b>")
srf = math.tan(math.radians(values["basal.friction_deg"])) / math.tan(math.radians(20))
json.dump({"converged": srf > 1, "max_displacement_m": 0.01 / srf, "srf": srf}, open("outcome.json", "w"))
"""


def write_wedge(folder, friction="[10, 30]", more=""):
    path = Path(folder) / "case.toml"
    path.write_text(WEDGE.format(friction=friction) + more, encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def forest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forest")
    backanalysis.run(write_wedge(folder, more="[solver]\nmesh_size_m = 15"), folder / "out", jobs=1)
    return folder / "out"


@pytest.fixture(scope="session")
def active(tmp_path_factory):
    folder = tmp_path_factory.mktemp("active")
    more = '[campaign]\nstrategy = "active"\n[[evidence.shear_tests]]\nset = "Störung 断层"\n'
    more += "normal_kpa = [50, 100, 200]\nshear_kpa = [26, 43, 75]"
    backanalysis.run(write_wedge(folder, more=more), folder / "out", "limit-equilibrium", jobs=1)
    return folder / "out"


@pytest.fixture(scope="session")
def too_strong(tmp_path_factory):
    folder = tmp_path_factory.mktemp("too_strong")
    case = write_wedge(folder, "[40, 50]", '[campaign]\nstrategy = "active"')
    backanalysis.run(case, folder / "out", "limit-equilibrium", jobs=1)
    return folder / "out"


@pytest.fixture
def waiting(tmp_path):
    """A campaign that has paused for the engineer before it accepts its answer."""
    case = write_wedge(tmp_path, more='[campaign]\nstrategy = "active"')
    with pytest.raises(WaitingForUser):
        backanalysis.run(case, tmp_path / "out", "limit-equilibrium", jobs=1, review=True)
    return tmp_path / "out"


@pytest.fixture(scope="session")
def outside_sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    (script := folder / "solver.py").write_text(OUTSIDE_SOLVER)
    (case := folder / "case.toml").write_text(
        "[sets.basal]\nfriction_deg = [10, 30]\ncohesion_kpa = [5, 15]\n[campaign]\nretries = 0\n"
        f"[solver]\nname = 'command'\ncommand = ['{sys.executable}', '-S', '{script}']\ntimeout_s = 300\n"
    )
    backanalysis.sweep(case, 16, folder / "out", jobs=1)
    return folder / "out"
