"""A whole campaign on each adapter, judged by a solver other than the one that ran it."""

import shutil

import pytest

from tests.adapters.slab import slab_srf
from tests.adapters.support import (
    CASES,
    calibrate,
    command_case,
    needs_opensees,
    require_sfepy,
    rs3_case,
    solve,
    wedge_case,
)

ACTIVE = '[campaign]\nstrategy = "active"\nseed = 1\n'


def rigid_wedge_srf(folder, result):
    return solve(wedge_case(folder, "limit-equilibrium"), result["calibrated"], ssr=True).srf


@pytest.mark.parametrize("solver", ["limit-equilibrium", "fe", "sfepy"])
def test_a_wedge_campaign_on_each_solver_of_our_geometry(tmp_path, cli, solver):
    if solver == "sfepy":
        require_sfepy()
    result = calibrate(cli, wedge_case(tmp_path, solver, ACTIVE))
    assert rigid_wedge_srf(tmp_path, result) == pytest.approx(1, abs=0.01)


@needs_opensees
def test_a_wedge_campaign_on_opensees(tmp_path, cli):
    example = shutil.copytree(CASES / "opensees_wedge", tmp_path / "example")
    result = calibrate(cli, example / "case.toml")
    assert rigid_wedge_srf(tmp_path, result) == pytest.approx(1, abs=0.01)


def test_a_campaign_on_the_rs3_client(tmp_path, cli, simulated_rs3):
    with simulated_rs3() as server:
        found = calibrate(cli, rs3_case(tmp_path, server, ACTIVE))["calibrated"]
    assert slab_srf(found["basal.cohesion_kpa"], found["basal.friction_deg"]) == pytest.approx(1, abs=0.01)


def test_a_solver_that_keeps_failing_stops_the_campaign_with_its_cause(tmp_path, cli):
    done = cli(
        "run", command_case(tmp_path, "raise OSError('disk is full')"), "--out", tmp_path / "out", "--jobs", 1
    )
    assert done.returncode == 4 and "disk is full" in done.stderr
