import json
from math import radians, tan
from pathlib import Path

import pytest

import backanalysis
from backanalysis.case import parse_case
from backanalysis.case.rigid import RigidBlocks
from backanalysis.errors import InputError
from backanalysis.solver import Movement, Outcome

RIGID = ("--solver", "limit-equilibrium")
CLOSED_FORMS = Path(backanalysis.__file__).parent / "case" / "closed_forms.json"


def saturated_wedge():
    return next(c for c in json.loads(CLOSED_FORMS.read_text())["cases"] if c["name"] == "wedge_saturated")


@pytest.fixture
def wedge(tmp_path):
    return backanalysis.init("wedge", tmp_path / "wedge")[0].file


def test_init_lists_the_examples_and_never_overwrites(cli, wedge):
    assert {"wedge", "open_pit"} <= set(cli("init").stdout.split())
    wedge.write_text("mine")
    again = cli("init", "wedge", wedge.parent)
    assert (again.returncode, wedge.read_text()) == (2, "mine")
    assert "already exists" in again.stderr


def test_solve_prints_json_and_a_collapse_is_no_failure_of_the_command(cli, wedge):
    done = cli("solve", wedge, *RIGID, "--ssr", "--json", "--set", "basal.friction_deg=9")
    record = json.loads(done.stdout)
    assert (done.returncode, record["outcome"], record["max_displacement_m"]) == (0, "collapsed", None)
    assert record["srf_bracket"] == [record["srf"]] * 2 and record["srf"] < 1
    assert record["moving"][0]["joints"] == ["bedding", "fault"]


@pytest.mark.parametrize(
    "setting", ["basal.friction_deg", "basal.friction_deg=9,5", "basal.friction_deg=inf"]
)
def test_solve_refuses_a_bad_setting(cli, wedge, setting):
    done = cli("solve", wedge, *RIGID, "--set", setting)
    assert done.returncode == 2 and "basal.friction_deg" in done.stderr


def test_the_weakest_group_of_the_pit_slides_down_the_basal_shear(example_text):
    case = parse_case(example_text("open_pit"), "pit", Path(), "limit-equilibrium")
    assert len(case.ranged) == 8
    outcome = backanalysis.solve(case, ssr=True, parameters={"basal.cohesion_kpa": 0})
    assert outcome.srf == pytest.approx(tan(radians(8)) / tan(radians(10)))
    assert len(outcome.moving) > 1 and {moving.joints for moving in outcome.moving} == {("H15",)}


def test_textbook_water_is_refused_under_benches(example_text):
    case = parse_case(example_text("open_pit") + '[water]\nmodel = "saturated"', "pit", Path())
    with pytest.raises(InputError, match="does not fit the failing block"):
        case.model(coarse=True)


def test_check_describes_and_draws_the_block_and_prices_the_strategies(cli, wedge):
    done = cli("check", wedge, *RIGID)
    assert done.returncode == 0
    assert "slides on bedding and fault" in done.stdout and "active" in done.stdout
    assert "14,715" in done.stdout and "SRF: 1.06" in done.stdout
    assert "Warning" not in done.stdout
    assert wedge.with_suffix(".model.html").stat().st_size > 1000


def test_check_warns_when_the_ranges_cannot_explain_a_failure(wedge):
    wedge.write_text(wedge.read_text().replace("[10, 30]", "[35, 45]"))
    checked = backanalysis.check(wedge, "limit-equilibrium")
    assert ["towards weaker joints" in warning for warning in checked.warnings] == [True]


def test_check_warns_of_slivers_the_boundary_and_a_weaker_block(example_text):
    corner = '[[joints]]\nname = "corner"\norientation = "50/100"\npoint = [-85, 0, 84]\nset = "steep"\n'
    text = example_text("open_pit") + corner + "[failure]\npoint = [-54.6, 21, 39.6]"
    checked = backanalysis.check(parse_case(text, "pit", Path()), "limit-equilibrium")
    for expected in ("Slivers", "boundary", "not the weakest"):
        assert any(expected in warning for warning in checked.warnings)


@pytest.mark.parametrize(("size_m", "is_refined"), [(10, True), (500, False)])
def test_check_claims_convergence_only_on_meshes_that_differ(wedge, size_m, is_refined):
    wedge.write_text(wedge.read_text().replace('name = "fe"', f'name = "fe"\nmesh_size_m = {size_m}'))
    checked = backanalysis.check(wedge, converge=True)
    outcomes = list(checked.convergence.values())
    assert (outcomes[2].dofs > 1.5 * outcomes[1].dofs) == is_refined == (not checked.warnings)
    assert [outcome.srf for outcome in outcomes] == pytest.approx([checked.blocks[0].factor] * 3, rel=0.01)


def test_the_bundled_closed_forms_pass(cli):
    done = cli("verify", "--json")
    assert done.returncode == 0
    assert [result["ok"] for result in json.loads(done.stdout)] == [True] * 6


def test_limit_equilibrium_gives_every_published_value(shared):
    results = backanalysis.verify(shared("verification/cases.json"))
    assert [result.name for result in results if not result.ok] == []
    assert len(results) >= 16 and any("crack_area_m2" in result.values for result in results)


def test_a_wrong_or_unknown_value_or_shape_fails_verification(cli, tmp_path):
    wedge = saturated_wedge()
    changes = [{"factor_of_safety": 1.14}, {"volume_m3": 1800}, {"mode": "joint1"}, {"colour": "red"}]
    cases = [wedge | {"expected": wedge["expected"] | change} for change in changes]
    cases.append(wedge | {"inputs": wedge["inputs"] | {"geometry": "circular"}})
    (tmp_path / "cases.json").write_text(json.dumps({"cases": cases}))
    done = cli("verify", tmp_path / "cases.json", "--json")
    results = json.loads(done.stdout)
    assert done.returncode == 1 and not any(result["ok"] for result in results)
    assert [result["note"].split()[0] for result in results] == [
        *(key for c in changes for key in c),
        "cannot",
    ]


def test_a_solver_with_its_own_model_is_not_passed():
    assert {(result.ok, result.computed) for result in backanalysis.verify(solver="command")} == {
        (False, None)
    }


def test_finite_elements_agree_with_the_bundled_closed_forms():
    results = backanalysis.verify(solver="fe")
    assert [result.computed for result in results] == pytest.approx([r.expected for r in results], rel=0.002)
    assert all(result.ok and not result.explained for result in results)


@pytest.mark.parametrize(("error", "mode"), [(0.97, "slides"), (1.03, "rotates"), (0.9, "rotates")])
def test_a_solver_that_is_simply_off_is_not_explained_away(monkeypatch, tmp_path, error, mode):
    def biased(case, parameters, ssr):
        factor = RigidBlocks(case.model(coarse=True)).factors(parameters).min()
        return Outcome("stable", srf=error * factor, moving=(Movement("wedge", 1, mode),))

    monkeypatch.setattr("backanalysis.api.verification.solve_once", biased)
    (tmp_path / "cases.json").write_text(json.dumps({"cases": [saturated_wedge()]}))
    assert not backanalysis.verify(tmp_path / "cases.json", solver="fe")[0].ok


def test_finite_elements_meet_the_published_cases(shared):
    results = backanalysis.verify(shared("verification/cases.json"), solver="fe")
    assert [result.name for result in results if not result.ok] == []
    assert {result.name for result in results if result.explained} == {
        "wyllie_mah_saturated",
        "priest_one_plane",
    }
