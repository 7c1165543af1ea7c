import json
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq

from backanalysis.calibration import load_posterior
from backanalysis.calibration.inference import Inference, calibrate
from backanalysis.calibration.measurements import fit_envelope, movements
from backanalysis.calibration.problem import Problem
from backanalysis.campaign.conduct import conduct
from backanalysis.campaign.strategy import rehearse
from backanalysis.case import parse_case
from backanalysis.errors import InputError
from backanalysis.solver import Capabilities
from tests.calibration.walls import (
    ONE_SET,
    SOLVER,
    case_of,
    exact,
    failing,
    plane,
    play,
    prior,
    tan,
    worst_gap,
)

PLANTED = {"basal.friction_deg": 28.0, "basal.cohesion_kpa": 15.0}
FAILED = '[[evidence.failures]]\nname = "other"\ncase = "other.toml"\n'
STOOD = FAILED.replace("failures", "standing")


def wall_at(srf, height):
    dip = brentq(lambda dip: plane(PLANTED, height, dip) - srf, 15, 50)
    return lambda values: plane(values, height, dip)


LOW, HIGH = wall_at(1, 12), wall_at(1, 80)


def calibrated(folder, evidence="", other=None, own=LOW, sets=ONE_SET, other_text=ONE_SET):
    (folder / "other.toml").write_text(f"# The other wall.\n{other_text}{SOLVER}")
    case = case_of(sets, evidence=evidence, folder=folder)
    _, runs = play(case, lambda request: (other if request.wall else exact(own))(request))
    return case, calibrate(Problem.of(case), runs, 1)


def test_a_second_failure_halves_the_cohesion_interval_and_covers_the_truth(tmp_path):
    case, both = calibrated(tmp_path, FAILED, exact(LOW), own=HIGH)
    alone, together = (np.ptp(step.intervals["basal.cohesion_kpa"]) for step in both.narrowing)
    assert together < alone / 2
    assert all(low < PLANTED[key] < high for key, (low, high) in both.intervals.items())
    draws = prior(case, 1_000_000)
    assert worst_gap(both, draws, failing(np.exp(np.hypot(np.log(LOW(draws)), np.log(HIGH(draws)))))) < 0.02


def test_the_confirmed_set_fits_the_other_evidence_too(tmp_path):
    (tmp_path / "other.toml").write_text(f"# The other wall.\n{ONE_SET}{SOLVER}")
    case = case_of(campaign='goal = "one"', evidence=FAILED, folder=tmp_path)
    result, runs = rehearse(
        lambda context: conduct(context, lambda posterior: None),
        case,
        lambda request: exact(LOW if request.wall else HIGH)(request),
        Capabilities(ssr=True),
    )
    first = next(run for run in runs if not run.wall and abs(run.outcome.srf - 1) < 0.005)
    assert LOW(first.parameters) > 1.2
    assert (HIGH(result["calibrated"]), LOW(result["calibrated"])) == pytest.approx((1, 1), abs=0.04)


def test_a_wall_that_stood_cuts_off_the_strengths_at_which_it_would_not(tmp_path):
    case, posterior = calibrated(tmp_path, STOOD, exact(HIGH))
    draws = prior(case)
    stands = HIGH(draws) * np.exp(np.random.default_rng(5).normal(0, 0.05, 200_000)) > 1
    assert worst_gap(posterior, draws, failing(LOW(draws)) & stands) < 0.03
    assert 0.2 < posterior.narrowing[1].share_kept < 0.7


def test_another_walls_water_is_its_own_parameter(tmp_path):
    def wet(values):
        return HIGH(values) * (1 - values["water.ru"])

    _, posterior = calibrated(tmp_path, FAILED, exact(wet), other_text=ONE_SET + "[water]\nru = [0, 0.2]\n")
    assert list(posterior.intervals) == [*PLANTED, "other.water.ru"]


@pytest.mark.parametrize(("evidence", "srf"), [(FAILED, 1.5), (STOOD, 0.65)])
def test_observations_that_conflict_are_not_averaged(tmp_path, evidence, srf):
    _, posterior = calibrated(tmp_path, evidence, exact(lambda values: srf * LOW(values)))
    assert "conflict" in posterior.refusal
    assert '"this failure"' in posterior.refusal and '"other ' in posterior.refusal
    assert not posterior.intervals and not posterior.draws
    posterior.save(tmp_path)
    with pytest.raises(InputError, match="not established"):
        load_posterior(tmp_path)


def test_walls_that_stood_with_ease_do_not_hide_a_conflict(tmp_path):
    names = [f"safe {number}" for number in range(8)]
    for name in names:
        (tmp_path / f"{name}.toml").write_text(f"# {name}\n{ONE_SET}{SOLVER}")

    def other(request):
        factor = 1.25 if request.wall == "other" else 4
        return exact(lambda values: factor * LOW(values))(request)

    evidence = FAILED + "".join(STOOD.replace("other", name) for name in names)
    assert "conflict" in (calibrated(tmp_path, evidence, other)[1].refusal or "")


def test_a_mild_disagreement_is_a_warning(tmp_path):
    _, posterior = calibrated(tmp_path, FAILED, exact(lambda values: 1.16 * LOW(values)))
    assert posterior.refusal is None
    assert any("agree poorly" in warning for warning in posterior.warnings)


def test_a_failure_that_no_strength_in_the_ranges_explains_is_named(tmp_path):
    _, posterior = calibrated(tmp_path, FAILED, exact(lambda values: 5 * HIGH(values)))
    assert 'explain "other failed"' in posterior.refusal


def test_a_measured_displacement_fixes_the_stiffness_that_a_failure_cannot(tmp_path):
    sets = ONE_SET + "normal_stiffness_mpa_m = [100, 2000]\n"
    measured = (
        '[[evidence.displacements]]\nwall = "other"\npoint = "P1"\nerror_m = 0.0005\ncomponent = "up"\n'
    )
    (tmp_path / "prisms.csv").write_text(
        "Prism,Date,Easting,Northing,Elevation\nP1,2024-01-01,10,20,30\nP2,2024-01-01,0,0,0\nP1,2024-03-01,10,20,29.98\n"
    )

    def other(request):
        moved = (0.0, 0.0, -10 / request.parameters["basal.normal_stiffness_mpa_m"])
        return replace(exact(lambda values: 2 * LOW(values))(request), point_displacements_m={"P1": moved})

    for source in ("displacement_m = -0.02\n", 'prisms = "prisms.csv"\n'):
        _, posterior = calibrated(tmp_path, STOOD + measured + source, other, sets=sets, other_text=sets)
        before, after = (step.intervals["basal.normal_stiffness_mpa_m"] for step in posterior.narrowing[1:])
        # Log-normal about 500, tilted upward by a prior that is flat in the stiffness itself.
        assert after == pytest.approx(500 * np.exp(0.04 + np.array([-0.33, 0.33])), rel=0.05)
        assert np.ptp(before) > 1500


def surveyed(folder, solver, tables, source):
    wall = files("backanalysis.cases").joinpath("wedge/case.toml").read_text()
    measured = f'[[evidence.displacements]]\npoint = "P1"\nerror_m = 0.003\n{source}\n'
    return Problem.of(parse_case(wall + tables + measured, "case.toml", folder, solver))


POINTS, STRESS = "[points]\nP1 = [0, 4, 8]\n", "[initial_stress]\nhorizontal_ratio = 0.5\n"


def test_real_prism_readings_become_a_displacement(shared):
    source = 'prisms = "prism_40-1938.csv"\nstart = 2014-02-15\nend = 2014-02-16'
    folder = shared("data/century_pit_prisms")
    (step,) = movements(surveyed(folder, "fe", POINTS + STRESS, source))
    lines = (folder / "prism_40-1938.csv").read_text().splitlines()
    before, after = np.loadtxt(
        [line for line in lines if line[:10] in source], delimiter=",", usecols=(2, 3, 4)
    )
    assert step.scale_m * np.sinh(step.threshold) == pytest.approx(np.linalg.norm(after - before))


@pytest.mark.parametrize(
    ("solver", "tables", "message"),
    [
        ("limit-equilibrium", "", "gives no displacement"),
        ("fe", STRESS, r"no 'P1' under \[points\]"),
        ("fe", POINTS, "switching on gravity"),
    ],
)
def test_a_displacement_that_the_model_cannot_give_is_refused(tmp_path, solver, tables, message):
    with pytest.raises(InputError, match=message):
        movements(surveyed(tmp_path, solver, tables, "displacement_m = 0.02"))


def test_shear_tests_act_as_a_prior_whether_typed_in_or_read_from_a_file(tmp_path):
    normal = [50, 100, 200, 400, 800]
    shear = [round(15 + stress * float(tan(28)), 1) for stress in normal]
    rows = "".join(f"{a};{b}\n".replace(".", ",") for a, b in zip(normal, shear, strict=True))
    (tmp_path / "tests.csv").write_text(f"Normal stress (kPa);Shear stress (kPa)\n{rows}")
    typed, read = (
        calibrated(tmp_path, f'[[evidence.shear_tests]]\nset = "basal"\n{source}\n')[1]
        for source in (f"normal_kpa = {normal}\nshear_kpa = {shear}", 'file = "tests.csv"')
    )
    assert typed.intervals == read.intervals
    before, after = (step.intervals["basal.friction_deg"] for step in typed.narrowing)
    assert after[0] < 28 < after[1]
    assert np.ptp(after) < np.ptp(before) / 2


def test_the_envelope_has_the_errors_of_a_regression_and_never_less_than_the_scale_error():
    normal = np.linspace(50, 800, 400)
    shear = 15 + 0.5 * normal + np.random.default_rng(0).normal(0, 20, 400)
    line = stats.linregress(normal, shear)
    estimate, covariance = fit_envelope(normal, shear, 0.1)
    assert estimate == pytest.approx([line.intercept, line.slope])
    expected = np.hypot([line.intercept_stderr, line.stderr], 0.1 * estimate)
    assert np.sqrt(covariance.diagonal()) == pytest.approx(expected, rel=0.01)


def test_free_parameters_and_pressed_edges_are_named(tmp_path):
    sets = "[sets.basal]\nfriction_deg = [30, 45]\ncohesion_kpa = [10, 20]\nstiffness_ratio = [0.1, 0.2]\n"
    _, posterior = calibrated(tmp_path, own=lambda values: 0.92 * HIGH(values), sets=sets)
    assert set(posterior.unconstrained) == {"basal.cohesion_kpa", "basal.stiffness_ratio"}
    assert posterior.edges == {"basal.friction_deg": "low"}
    assert "presses on the low end" in posterior.warnings[0]


def test_an_answer_that_is_near_an_edge_but_clear_of_it_does_not_press(tmp_path):
    _, posterior = calibrated(tmp_path, sets="[sets.basal]\nfriction_deg = 28\ncohesion_kpa = [0, 300]\n")
    assert posterior.intervals["basal.cohesion_kpa"][1] < 30
    assert not posterior.edges


def test_a_rough_surrogate_widens_the_intervals_and_says_so():
    case = case_of("[sets.basal]\nfriction_deg = [15, 45]\ncohesion_kpa = 10\n")
    _, runs = play(case, exact(plane))
    verdicts = [
        replace(run, outcome=replace(run.outcome, srf=None)) for run in runs if abs(run.outcome.srf - 1) > 0.1
    ]
    weak, strong = ({"basal.friction_deg": friction, "basal.cohesion_kpa": 10} for friction in (20, 42))
    for values in (weak, strong):
        run = replace(runs[0], parameters=values, ssr=False)
        verdicts.append(replace(run, outcome=exact(plane)(run)))
    sharp, rough = (calibrate(Problem.of(case), some, 1) for some in (runs, verdicts))
    (low, high), (wide_low, wide_high) = (each.intervals["basal.friction_deg"] for each in (sharp, rough))
    assert wide_low < low < high < wide_high
    assert any("too rough" in warning for warning in rough.warnings) and not sharp.warnings


def test_the_stored_posterior_comes_back_whole_and_its_band_follows_the_limit(tmp_path):
    _, posterior = calibrated(tmp_path)
    posterior.save(tmp_path)
    loaded = load_posterior(tmp_path)
    assert loaded.model_dump() == posterior.model_dump()
    assert np.array_equal(loaded.set_draws("basal")["friction_deg"], posterior.draws["basal.friction_deg"])
    cohesion, low, middle, high = loaded.band("basal")
    weakest, strongest = (
        LOW({"basal.friction_deg": end, "basal.cohesion_kpa": cohesion}) for end in (15, 40)
    )
    uncut = (weakest < 0.89) & (strongest > 1.12)
    assert uncut.sum() > 5
    for edge, srf in ((low, 0.92), (middle, 1), (high, 1.09)):
        found = LOW({"basal.friction_deg": edge, "basal.cohesion_kpa": cohesion})
        assert found[uncut] == pytest.approx(srf, abs=0.02)
    friction, srf, _ = np.transpose(loaded.profiles["basal.friction_deg"])
    assert srf == pytest.approx(LOW(loaded.medians | {"basal.friction_deg": friction}), abs=0.02)

    path = tmp_path / "posterior.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="version"):
        load_posterior(tmp_path)


@pytest.mark.parametrize(
    ("evidence", "other", "message"),
    [
        (FAILED + FAILED, ONE_SET, "two walls are called"),
        (FAILED + FAILED.replace('"other"', '"again"'), ONE_SET, "counts already"),
        (FAILED, ONE_SET.replace("basal", "bedding"), "matched by name"),
        (FAILED, "[sets.basal]\njrc = 5\njcs_mpa = 50\nresidual_friction_deg = 25\n", "same strength law"),
        (FAILED.replace("other.toml", "absent.toml"), ONE_SET, "absent.toml"),
        ('[[evidence.displacements]]\npoint = "P"\nerror_m = 0.01\n', "", "either displacement_m or"),
        (
            '[[evidence.shear_tests]]\nset = "basal"\nnormal_kpa = [1, 2]\nshear_kpa = [1, 2]\n',
            "",
            "three tests",
        ),
        ('[[evidence.shear_tests]]\nset = "steep"\nfile = "a.csv"\n', "", r"shear_tests\[1\].set"),
        ("[evidence]\nmodel_error = 5\n", "", "evidence.model_error"),
    ],
)
def test_bad_evidence_is_refused_before_any_run(tmp_path, evidence, other, message):
    (tmp_path / "other.toml").write_text(other + SOLVER)
    with pytest.raises(InputError, match=message):
        Inference(Problem.of(case_of(evidence=evidence, folder=tmp_path)))
