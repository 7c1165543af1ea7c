"""The vendor's real client against a simulated server. No licensed RS3 takes part."""

import math
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backanalysis.case import load_case
from backanalysis.errors import InputError, SolverError
from backanalysis.solver import Trial, adapter_for
from solver_adapters.outside import attempt
from solver_adapters.rs3 import RS3Adapter, srf_bracket
from tests.adapters.slab import NORMAL_KPA, SHEAR_KPA, slab_srf
from tests.adapters.support import CASES, SLAB, rs3_case, solve

STIFF = SLAB + "normal_stiffness_mpa_m = 500\nstiffness_ratio = 0.2\n"
MOVED_M = math.hypot(NORMAL_KPA / 500e3, SHEAR_KPA / 100e3)


@pytest.fixture
def server(simulated_rs3):
    with simulated_rs3() as running:
        yield running


@pytest.mark.parametrize("units", ["METRIC_MPA", "METRIC_KPA", "IMPERIAL_PSF", "IMPERIAL_KSF"])
def test_the_answer_is_the_same_in_any_units(tmp_path, simulated_rs3, units):
    with simulated_rs3(f"RFC_{units}") as server:
        outcome = solve(rs3_case(tmp_path, server, sets=STIFF), ssr=True)
    assert outcome.outcome == "stable", outcome
    low, high = outcome.srf_bracket
    assert outcome.srf == low <= slab_srf(4, 27.5) <= high <= low + 0.01
    assert outcome.max_displacement_m == pytest.approx(MOVED_M, rel=1e-6)
    assert server.calls[-1] == "close"


def test_a_failed_stage_is_a_collapse_with_its_limits_recorded(tmp_path, server):
    outcome = solve(rs3_case(tmp_path, server), {"basal.friction_deg": 15})
    assert (outcome.outcome, outcome.srf_bracket) == ("collapsed", None)
    assert outcome.message == "stage 2 did not converge in 500 iterations to a tolerance of 0.001"
    assert not server.value("project", "SRF_is_on")


def test_warnings_and_the_limits_of_strength_reduction_are_kept_with_the_run(tmp_path, server):
    server.fault = "warning"
    server.baseline["project"] |= {
        "SRF_userdefined": {"boolValue": True},
        "SRF_iterations": {"longValue": 50},
        "SRF_tolerance": {"doubleValue": 0.01},
    }
    message = solve(rs3_case(tmp_path, server), {"basal.friction_deg": 15}, ssr=True).message
    assert "(50 iterations to a tolerance of 0.01 in strength reduction)" in message
    assert message.endswith("RS3 warns: Poor elements ≥ 5%")


def test_without_a_server_the_message_says_how_to_start_one(tmp_path, simulated_rs3):
    with simulated_rs3() as server:
        path = rs3_case(tmp_path, server)
        server.fault = "gone"
        assert f"RS3 -startScriptingServer {server.port}" in solve(path).message


def test_a_region_narrows_the_displacement(tmp_path, server):
    path = rs3_case(tmp_path, server, "region = {centre = [0, 0, 0], radius = 5}", STIFF)
    assert solve(path).max_displacement_m == pytest.approx(MOVED_M / 2)


def test_barton_bandis_is_set_in_the_models_units(tmp_path, server):
    sets = "[sets.basal]\njrc = [4, 8]\njcs_mpa = 50\nresidual_friction_deg = 25\n"
    solve(rs3_case(tmp_path, server, sets=sets))
    held = [
        server.value("Bedding", key) for key in ("InterfaceTypeIndex", "JRC", "JCS", "FrictionAngleResidual")
    ]
    assert held == ["BARTON_BANDIS", 6, 50, 25]


@pytest.mark.parametrize(
    ("fault", "reason", "words"),
    [
        ("version", "crash", "version is not compatible"),
        ("unknown joint", "crash", "no joint property called 'Bedding', only 'Fault'"),
        ("value ignored", "crash", "Cohesion was set to 0.004, but reads back as 777"),
        ("compute error", "crash", "The mesh is invalid"),
        ("licence", "licence", "No license"),
        ("unreadable status", "bad_output", "No results file"),
        ("recovery", "bad_output", "recovery file"),
        ("stage missing", "bad_output", "1 of 2 stages"),
        ("no factors", "bad_output", "no strength reduction factors"),
        ("no results", "bad_output", "not available"),
        ("short stream", "bad_output", "Number of nodes"),
        ("component missing", "bad_output", "DISPLACEMENT_Y"),
    ],
)
def test_a_fault_is_an_error_and_never_a_verdict(tmp_path, server, fault, reason, words):
    server.fault = fault
    outcome = solve(rs3_case(tmp_path, server), ssr=True)
    assert (outcome.outcome, outcome.reason) == ("error", reason)
    assert words in outcome.message


@pytest.mark.parametrize("fault", ["view never loads", "slow compute"])
def test_a_stall_times_out_and_an_abandoned_compute_leaves_rs3_busy(tmp_path, server, monkeypatch, fault):
    server.fault, path = fault, rs3_case(tmp_path, server, "timeout_s = 120")
    with monkeypatch.context() as patch:  # However loaded the machine, the limit falls during the stall.
        patch.setattr(attempt, "monotonic", lambda: time.monotonic() + 120 * server.stalled.is_set())
        assert solve(path).reason == "timeout"
    server.fault = None
    if fault == "slow compute":
        refused = solve(path)
        assert "may still be computing" in refused.message and server.calls.count("compute") == 1
        Path(refused.message.partition("delete ")[2].removesuffix(" once it is idle")).unlink()
    assert solve(path).outcome == "stable"


def test_ton_units_are_refused_before_anything_is_set(tmp_path, simulated_rs3):
    with simulated_rs3("RFC_IMPERIAL_TONS") as server:
        assert "units are IMPERIAL_TONS" in solve(rs3_case(tmp_path, server)).message
    assert "SetProperty" not in server.calls


def test_a_material_that_cannot_be_left_out_of_ssr_is_named(tmp_path, server):
    server.baseline["Rock"]["StrengthType"] = {"enumValue": "GENERALIZED_ANISOTROPIC"}
    case = load_case(rs3_case(tmp_path, server))
    with pytest.raises(SolverError, match="'Rock' is GENERALIZED_ANISOTROPIC"):
        RS3Adapter().inspect(case, RS3Adapter().prepare(case))


def test_stage_factors_are_refused_since_they_change_the_strength(tmp_path, server):
    server.baseline["Bedding"]["IsStaged"] = {"boolValue": True}
    assert "'Bedding' has stage factors" in solve(rs3_case(tmp_path, server)).message
    assert not server.computed


def test_a_strength_is_taken_from_the_model_only_under_its_own_criterion(tmp_path, server):
    path = rs3_case(tmp_path, server, sets="[sets.basal]\nfriction_deg = [15, 40]\n")
    assert "it lacks Cohesion" in solve(path).message
    server.baseline["Bedding"]["InterfaceTypeIndex"] = {"enumValue": "MOHR_COULOMB"}
    assert solve(path).outcome == "stable"
    assert server.value("Bedding", "PeakCohesion") == 777


def test_the_first_run_test_reads_back_what_it_set(tmp_path, server, cli):
    server.baseline["Bedding"]["IsStaged"] = {"boolValue": True}
    done = cli("check", rs3_case(tmp_path, server, "allow_stage_factors = true"), cwd=tmp_path)
    for words in ("METRIC_MPA", "Cohesion: set 0.004, read back 0.004", "stage factors are on", "simulated"):
        assert words in done.stdout


def test_a_baseline_edited_during_a_campaign_is_noticed(tmp_path, server):
    case = load_case(rs3_case(tmp_path, server))
    prepared = RS3Adapter().prepare(case)
    (tmp_path / "pit.rs3v3").write_text("another model")
    assert "has changed" in RS3Adapter().solve(prepared, Trial(case.midpoint())).message


@pytest.mark.parametrize(
    ("options", "more", "words"),
    [
        ("joints.steep = 'Fault'", "", "no set is called steep"),
        ("joints.steep = 'Bedding'", "[sets.steep]\nfriction_deg = 20\n", "both basal and steep"),
        ("", "[rock]\nunit_weight_kn_m3 = [20, 30]\n", "rock.unit_weight_kn_m3: .* only joint properties"),
        ("", "residual_friction_deg = 10\nresidual_factor = 0.5\n", "cannot model residual_strength"),
    ],
)
def test_what_rs3_would_ignore_is_refused(tmp_path, server, options, more, words):
    with pytest.raises(InputError, match=words):
        solve(rs3_case(tmp_path, server, options, SLAB + more))
    assert not server.calls


@pytest.mark.skipif(sys.platform == "win32", reason="RS3 may run here")
def test_off_windows_the_default_port_is_not_tried():
    with pytest.raises(SolverError, match="only on Windows"):
        adapter_for(load_case(CASES / "rs3_model" / "case.toml"))


@given(
    st.permutations(
        [(math.nan, True), (0, True), (1, True), (1.2, True), (1.3, False), (1.4, True), (2, False)]
    )
)
def test_the_bracket_is_the_lowest_failure_and_the_highest_success_below_it(factors):
    assert srf_bracket(factors) == (1.2, 1.3)
    assert srf_bracket([pair for pair in factors if pair[1]]) == (1.4, None)
    assert srf_bracket([pair for pair in factors if not pair[1]]) == (None, 1.3)
