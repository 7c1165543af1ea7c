import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import solver_adapters.sfepy as adapter
from backanalysis.case import load_case
from backanalysis.errors import SolverError
from tests.adapters.support import require_sfepy, solve, wedge_case

LOADS = """
[water]
ru = 0.05
[seismic]
coefficient_g = 0.02
trend_deg = 160
[forces.bolts]
force_kn = 20000
trend_deg = 340
plunge_deg = 10
block = "wedge"
[surcharges.dump]
pressure_kpa = 30
outline = [[-40, 20], [20, 20], [20, 60], [-40, 60]]
[domains.weathered]
side = "above"
point = [0, 0, 25]
unit_weight_kn_m3 = 21
young_modulus_gpa = 1
"""
EXCAVATION = "[initial_stress]\nhorizontal_ratio = 0.8\n[points]\nprism = [0, 9.3, 19.9]\n"
CRACK = """
[water]
fill_fraction = 0.8
[[joints]]
name = "crack"
orientation = "70/165"
point = [-12, 45, 42]
tension_crack = true
"""
RESIDUAL = "residual_friction_deg = 14\nresidual_factor = 0.5\n"
BARTON = "jrc = 6\njcs_mpa = 30\nresidual_friction_deg = 18\n"
BRIDGES = "bridge_fraction = 0.01\nbridge_cohesion_kpa = 500\nbridge_friction_deg = 40\n"


@pytest.fixture
def sfepy():
    require_sfepy()


def assert_agreement(path, values=None):
    ours, theirs = (solve(path, values, ssr=True, solver=name) for name in ("fe", "sfepy"))
    assert ours.outcome == theirs.outcome == "stable", theirs
    assert ours.srf and theirs.srf == pytest.approx(ours.srf, rel=0.01)
    assert theirs.max_displacement_m == pytest.approx(ours.max_displacement_m, rel=0.01)
    assert [block.block for block in theirs.moving] == [block.block for block in ours.moving]
    return ours, theirs


def test_a_wedge_agrees_with_fe_and_with_limit_equilibrium(tmp_path, sfepy):
    _, theirs = assert_agreement(wedge_case(tmp_path, "sfepy"))
    assert theirs.srf == pytest.approx(
        solve(wedge_case(tmp_path, "limit-equilibrium"), ssr=True).srf, rel=0.01
    )


def test_a_many_block_wall_agrees_with_fe(sfepy):
    path = Path(__file__).with_name("wall.toml")
    assert sum(not block.supported for block in load_case(path).model(coarse=True).blocks) >= 3
    assert_agreement(path)


def test_a_contact_that_snaps_open_does_not_trap_newtons_method(tmp_path, sfepy):
    wall = Path(__file__).with_name("wall.toml").read_text()
    (tmp_path / "wall.toml").write_text(wall.replace("mesh_size_m = 150", "mesh_size_m = 22"))
    assert solve(tmp_path / "wall.toml", solver="sfepy").outcome == "stable"


def test_water_shaking_bolts_surcharge_and_domains_agree_with_both_solvers(tmp_path, sfepy):
    values = {"basal.friction_deg": 30}
    _, theirs = assert_agreement(wedge_case(tmp_path, "sfepy", LOADS), values)
    rigid = solve(wedge_case(tmp_path, "limit-equilibrium", LOADS), values, ssr=True)
    assert theirs.srf == pytest.approx(rigid.srf, rel=0.01)


def test_a_flooded_tension_crack_and_residual_strength_agree_with_both_solvers(tmp_path, sfepy):
    found = {}
    for solver in ("fe", "sfepy", "limit-equilibrium"):
        path = wedge_case(tmp_path, solver, CRACK)
        path.write_text(path.read_text().replace("cohesion_kpa = 10\n", "cohesion_kpa = 10\n" + RESIDUAL))
        found[solver] = solve(path, ssr=True)
    assert {"tension_crack", "water", "residual_strength"} <= load_case(path).physics
    for outcome in found.values():
        assert outcome.outcome == "collapsed"
        assert outcome.srf == pytest.approx(found["sfepy"].srf, rel=0.01)


def test_excavation_and_a_curved_strength_agree_with_fe(tmp_path, sfepy):
    path = wedge_case(tmp_path, "sfepy", EXCAVATION)
    path.write_text(path.read_text().replace("friction_deg = 20\ncohesion_kpa = 10\n", BARTON + BRIDGES))
    assert {"barton_bandis", "rock_bridges", "initial_stress"} <= load_case(path).physics
    ours, theirs = assert_agreement(path)
    apart = np.subtract(theirs.point_displacements_m["prism"], ours.point_displacements_m["prism"])
    assert np.linalg.norm(apart) < 0.01 * np.linalg.norm(ours.point_displacements_m["prism"])


def test_a_kept_problem_can_be_moved_edited_and_rerun_alone(tmp_path, sfepy):
    outcome = solve(wedge_case(tmp_path, "sfepy", 'keep_runs_in = "runs"'), want_field=True)
    assert outcome.outcome == "stable" and not outcome.displacement_field.is_mechanism
    folder = Path(shutil.move(next((tmp_path / "runs").iterdir()), tmp_path / "elsewhere"))
    problem = json.loads((folder / "problem.json").read_text())
    problem["joints"][0]["strength"]["tan_friction"] = 0.2
    (folder / "problem.json").write_text(json.dumps(problem))
    python = os.environ.get("BACKANALYSIS_SFEPY_PYTHON", sys.executable)
    subprocess.run([Path(shutil.which(python)).absolute(), "-E", "problem.py"], cwd=folder, check=True)
    assert json.loads((folder / "result.json").read_text())["stands"] is False


def test_running_out_of_iterations_is_inconclusive_and_not_a_collapse(tmp_path, sfepy, monkeypatch):
    def write_with_no_iterations(folder, *rest):
        write(folder, *rest)
        with (folder / "solver_adapters" / "sfepy" / "equilibria.py").open("a") as module:
            module.write("MOST_ITERATIONS = 0\n")

    write = adapter.write_problem
    monkeypatch.setattr(adapter, "write_problem", write_with_no_iterations)
    assert solve(wedge_case(tmp_path, "sfepy"), {"basal.friction_deg": 10}).outcome == "inconclusive"


def test_an_old_sfepy_is_refused(monkeypatch):
    monkeypatch.setattr(adapter, "PROBE", "print('2024.1')")
    assert "SfePy 2024.1, which is too old" in adapter._why_no_sfepy.__wrapped__(sys.executable)


def test_a_python_that_does_not_run_is_named(tmp_path):
    with pytest.raises(SolverError, match="absent/python does not run"):
        solve(wedge_case(tmp_path, "sfepy", 'python = "absent/python"'))
