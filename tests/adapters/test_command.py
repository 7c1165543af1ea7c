import json
import math
import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backanalysis.case import load_case
from backanalysis.errors import InputError, SolverError
from backanalysis.solver import Trial, adapter_for
from solver_adapters.command.inputs import MAX_INPUT_BYTES
from solver_adapters.command.options import LICENCE_FAILURES, CommandOptions
from solver_adapters.command.outputs import read_outcome
from solver_adapters.command.templates import fill
from solver_adapters.outside.attempt import MAX_OUTPUT_BYTES, Attempt, RunFailed
from solver_adapters.outside.options import find_program
from tests.adapters.slab import slab_srf
from tests.adapters.support import CASES, SLAB, command_case, needs_opensees, solve, write_case

FALLS = "open('outcome.json', 'w').write('{\"converged\": false}')\n"
PATTERNS = {
    "file": "outcome.json",
    "converged": "converged",
    "not_converged": "not converged",
    "max_displacement": r"moved (\S+) mm",
    "metres_per_unit": 0.001,
    "srf": r"FOS = (\S+)",
}


def read(folder, text, ssr=False, **options):
    (folder / "outcome.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_outcome(Attempt(folder), CommandOptions(command=["any"], **options), ssr)


def test_the_program_gets_every_parameter_and_gives_the_srf(tmp_path):
    path = command_case(tmp_path, options='keep_runs_in = "runs"')
    outcome = solve(path, {"basal.friction_deg": 30, "basal.cohesion_kpa": 5}, ssr=True)
    assert (outcome.outcome, outcome.srf) == ("stable", pytest.approx(1.1598, abs=1e-4))
    (kept,) = (tmp_path / "runs").iterdir()
    asked = json.loads((kept / "trial.json").read_text())
    assert asked == {"parameters": {"basal.friction_deg": 30, "basal.cohesion_kpa": 5}, "ssr": True}
    assert kept.stat().st_mode == kept.parent.stat().st_mode
    assert "exit code 0" in (kept / "attempt.txt").read_text()


@pytest.mark.parametrize(
    ("script", "reason", "words"),
    [
        (FALLS + "raise ValueError('singular matrix')", "crash", "singular matrix"),
        (FALLS + "print('ERROR: License checkout failed.')", "licence", "checkout failed"),
        (FALLS + "import time; time.sleep(600)", "timeout", "limit of"),
        ("pass", "bad_output", "left no outcome.json"),
    ],
)
def test_a_failed_run_is_never_a_collapse_and_is_kept(tmp_path, script, reason, words):
    (tmp_path / "outcome.json").write_text('{"converged": false}')
    outcome = solve(command_case(tmp_path, script, "timeout_s = 1" if reason == "timeout" else ""))
    assert (outcome.outcome, outcome.reason) == ("error", reason)
    assert words in outcome.message
    assert (Path(outcome.log.splitlines()[0].removeprefix("Kept in ")) / "trial.json").exists()


def test_a_declared_exit_code_may_accompany_a_collapse(tmp_path):
    path = command_case(tmp_path, FALLS + "raise SystemExit(2)", "exit_codes = [0, 2]")
    assert solve(path).outcome == "collapsed"


@pytest.mark.parametrize(
    "text",
    [
        '{"converged": fal',
        "[]",
        "{}",
        '{"converged": "false"}',
        '{"converged": 0}',
        '{"converged": true}',
        '{"converged": true, "max_displacement_m": NaN}',
        '{"converged": true, "max_displacement_m": -1}',
        '{"converged": true, "max_displacement_m": 1, "srf": Infinity}',
        '{"converged": true, "max_displacement_m": 1, "srf_bracket": [1.3, 1.2]}',
        '{"converged": false, "srf": 1.5}',
        '{"converged": true, "max_displacement_m": 1, "srf": 0}',
        '{"converged": true, "max_displacement_m": 1, "point_displacements_m": {"a": [NaN, 0, 0]}}',
    ],
)
def test_an_incomplete_or_contradictory_answer_is_bad_output(tmp_path, text):
    with pytest.raises(RunFailed) as failure:
        read(tmp_path, text, ssr=True)
    assert failure.value.reason == "bad_output"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"converged": null, "srf": NaN, "message": null}', ("inconclusive", None, None)),
        ('{"converged": false, "point_displacements_m": {"a": [NaN, 0, 0]}}', ("collapsed", None, None)),
        ('{"converged": false, "max_displacement_m": Infinity}', ("collapsed", None, None)),
        ('\ufeff{"converged": true, "max_displacement_m": 2}', ("stable", 2, None)),
        ('{"converged": true, "max_displacement_m": 2, "srf": 0.8}', ("collapsed", None, 0.8)),
        ('{"converged": true, "srf": 3, "srf_bracket": [3, null]}', ("stable", None, None)),
        ('{"converged": true, "srf_bracket": [1.25, 1.75]}', ("stable", None, 1.5)),
    ],
)
def test_json_answers(tmp_path, text, expected):
    outcome = read(tmp_path, text, ssr=True)
    assert (outcome.outcome, outcome.max_displacement_m, outcome.srf) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("moved 1 mm\r\nconverged\r\nmoved -1.5D+01 mm\r\n", ("stable", 0.015, None)),
        ("not converged\nmoved ***** mm", ("collapsed", None, None)),
        ("converged\nnot converged\nmoved 900 mm\nFOS = 1.31", ("stable", None, 1.31)),
        ("10%\rconverged  \rmoved 2 mm  \r", ("stable", 0.002, None)),
        ("FOS = 0.9", ("collapsed", None, 0.9)),
    ],
)
def test_patterns_read_the_last_number_in_its_declared_unit(tmp_path, text, expected):
    outcome = read(tmp_path, text, ssr=True, output=PATTERNS)
    assert (outcome.outcome, outcome.max_displacement_m, outcome.srf) == expected


@pytest.mark.parametrize(
    "text", ["starting", "converged", "converged\nmoved 1,5 mm", "converged\nnot converged", "FOS = nan"]
)
def test_patterns_need_positive_and_unambiguous_evidence(tmp_path, text):
    with pytest.raises(RunFailed):
        read(tmp_path, text, ssr=True, output=PATTERNS)


@pytest.mark.parametrize(
    ("pattern", "line", "srf"),
    [
        (r"= ([0-9.]+)", "FOS = 1.5E-01", None),
        (r"= ([0-9.]+)", "FOS = 1,5", None),
        (r"= (\d+)", "FOS = 1.5", None),
        (r"FOS.*(\d\.\d+)", "FOS = 10.5", None),
        (r"FOS.*(\d+)$", "FOS = 1.5", None),
        (r"FOS.*?(\d+)", "FOS = .95", None),
        (r"FOS.*\b(\d+)$", "FOS = 0,95", None),
        (r"FOS\W*([0-9.]+)", "FOS----1.5", 1.5),
        (r"FOS,\d+,(\S+)", "FOS,20,2", 2),
        (r"= ([0-9.]+)", "FOS = 1.5,20 cycles", 1.5),
        (r"step 3(.{5})", "step 3  1.5", 1.5),
        (r"= (\d+),", "FOS = 2,20", 2),
    ],
)
def test_part_of_a_number_is_never_taken_for_the_whole(tmp_path, pattern, line, srf):
    output = {**PATTERNS, "srf": pattern}
    if srf:
        assert read(tmp_path, line, ssr=True, output=output).srf == srf
    else:
        with pytest.raises(RunFailed, match="only part of the number"):
            read(tmp_path, line, ssr=True, output=output)


def test_a_sentinel_of_minus_one_is_not_read_as_an_srf_of_one(tmp_path):
    with pytest.raises(RunFailed, match="an SRF of -1"):
        read(tmp_path, "FOS = -1.0", ssr=True, output={**PATTERNS, "srf": r"FOS.*?([0-9.]+)"})


@pytest.mark.parametrize("words", ["NOT converged", "not  converged", "non-converged", "unconverged"])
def test_a_denial_that_the_patterns_miss_is_no_convergence(tmp_path, words):
    with pytest.raises(RunFailed, match="neither"):
        read(tmp_path, f"Stage 2 {words}\nmoved 900 mm", output=PATTERNS)
    assert read(tmp_path, "The run converged\nmoved 9 mm", output=PATTERNS).outcome == "stable"


@pytest.mark.parametrize(
    ("srf", "options", "verdict"),
    [
        ("0.73", {}, "collapsed"),
        ("0.73", {"ssr": False}, "stable"),
        ("0", {}, "stable"),
        ("null", {}, "stable"),
    ],
)
def test_an_srf_below_one_is_a_collapse_in_a_plain_run_too(tmp_path, srf, options, verdict):
    answers = [
        (f'{{"converged": true, "max_displacement_m": 1, "srf": {srf}}}', None),
        (f"converged\nmoved 1 mm\nFOS = {srf}", PATTERNS),
    ]
    for text, output in answers:
        (tmp_path / "outcome.json").write_text(text)
        asked = CommandOptions(command=["any"], output=output, **options)
        assert read_outcome(Attempt(tmp_path), asked, ssr=False).outcome == verdict


def test_an_srf_under_another_name_is_pointed_out_and_other_keys_are_ignored(tmp_path):
    with pytest.raises(RunFailed, match="unknown key 'FoS'"):
        read(tmp_path, '{"converged": true, "max_displacement_m": 1, "FoS": 0.7}')
    assert read(tmp_path, '{"converged": true, "max_displacement_m": 1, "cycles": 7}').outcome == "stable"


def test_a_python_script_may_print_any_letter(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    output = "[solver.output]\nconverged = 'φ holds'\nnot_converged = 'φ fails'"
    assert solve(command_case(tmp_path, "print('φ fails')", output)).outcome == "collapsed"


def test_a_mistyped_script_and_a_utf16_template_are_refused_before_any_run(tmp_path):
    solver = '[solver]\nname = "command"\ncommand = ["{{ python }}", "slap.py"]\n'
    with pytest.raises(InputError, match="solver.command: there is no file .*slap.py"):
        solve(write_case(tmp_path, SLAB + solver))
    (tmp_path / "deck.dat").write_text("{{ basal.friction_deg }}", encoding="utf-16")
    with pytest.raises(InputError, match="deck.dat: .* UTF-16"):
        solve(command_case(tmp_path, options='templates = ["deck.dat"]'))


def test_a_program_beside_the_case_is_found_without_its_ending(tmp_path, monkeypatch):
    monkeypatch.setenv("PATHEXT", os.pathsep.join([".exe", ".bat"]))
    (tmp_path / "model.bat").touch(0o755)
    assert find_program("model", tmp_path) == str(tmp_path / "model.bat")


def test_a_stepped_srf_is_the_low_end_of_its_step(tmp_path):
    text = "converged\nmoved 1 mm\nFOS = 1.05"
    assert read(tmp_path, text, True, output=PATTERNS).srf_bracket == (1.05, 1.05)
    stepped = read(tmp_path, text, True, output=PATTERNS, srf_step=0.05)
    assert (stepped.srf, stepped.srf_bracket) == (1.05, pytest.approx((1.05, 1.1)))


def test_editing_a_program_kept_with_the_case_changes_the_model(tmp_path):
    case = load_case(write_case(tmp_path, f'{SLAB}[solver]\nname = "command"\ncommand = ["model.bat"]\n'))
    digests = set()
    for text in ("rem dry", "rem wet"):
        (tmp_path / "model.bat").write_text(text)
        (tmp_path / "model.bat").chmod(0o755)
        digests.add(adapter_for(case).prepare(case).inputs_digest)
    assert len(digests) == 2


def test_utf16_is_named_and_read_once_declared(tmp_path):
    written = '{"converged": false}\r\n'.encode("utf-16")
    with pytest.raises(RunFailed, match='solver.encoding = "utf-16"'):
        read(tmp_path, written)
    assert read(tmp_path, written, encoding="utf-16").outcome == "collapsed"


def test_an_answer_over_the_limit_is_refused_and_not_read_in_part(tmp_path):
    with pytest.raises(RunFailed, match="limit of 20 MB"):
        read(tmp_path, "not converged" + "\n" * MAX_OUTPUT_BYTES + "converged\nmoved 1 mm", output=PATTERNS)


def test_inputs_over_the_limit_are_refused_unread(tmp_path):
    path = command_case(tmp_path)
    os.truncate(tmp_path / "slab.py", MAX_INPUT_BYTES + 1)
    with pytest.raises(InputError, match="limit of 500 MB"):
        solve(path)


NUMBERS = st.floats() | st.sampled_from([None, 0, 0.9, 1, 1.02, 3, True, "1"])
ANSWERS = st.fixed_dictionaries(
    {"converged": st.sampled_from([True, False, None, 0])},
    optional={"max_displacement_m": NUMBERS, "srf": NUMBERS, "srf_bracket": st.lists(NUMBERS, max_size=3)},
)
WORDS = st.sampled_from(
    ["converged", "not converged", "\n", "\r", "moved ", " mm", "FOS = ", "1", ".5", "D9", "-"]
)
LOGS = st.lists(WORDS | st.text(max_size=2)).map("".join)


@settings(max_examples=150)
@given(ANSWERS.map(json.dumps) | LOGS | st.binary(), st.booleans(), st.booleans())
def test_any_output_gives_a_sound_outcome_or_is_refused(tmp_path_factory, text, ssr, by_patterns):
    try:
        outcome = read(tmp_path_factory.getbasetemp(), text, ssr, output=PATTERNS if by_patterns else None)
    except RunFailed as failure:
        assert failure.reason == "bad_output"
        return
    numbers = [outcome.max_displacement_m, outcome.srf, *(outcome.srf_bracket or ())]
    assert all(0 <= number < math.inf for number in numbers if number is not None)
    assert outcome.outcome == "stable" or outcome.max_displacement_m is None
    assert outcome.outcome != "stable" or outcome.max_displacement_m is not None or outcome.srf_bracket


@pytest.mark.parametrize(
    ("line", "is_failure"),
    [
        ("No license available", True),
        ("FlexNet Licensing error:-15,10", True),
        ("Unable to obtain a licence", True),
        ("Your license has expired", True),
        ("All licences are in use", True),
        ("Licensed to the mine. Licence expires in 30 days", False),
        ("No warranty; see the License. No licence is required", False),
    ],
)
def test_licence_failures_are_told_from_banners(line, is_failure):
    assert any(re.search(pattern, line) for pattern in LICENCE_FAILURES) == is_failure


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_are_written_in_full_with_a_decimal_point(number):
    written = fill("{{ a.b }}", Trial({"a.b": number}), "deck")
    assert re.fullmatch(r"-?\d+\.\d+", written) and float(written) == number


def test_a_deck_is_filled_converted_and_otherwise_left_byte_for_byte(tmp_path):
    (tmp_path / "deck.dat").write_bytes(
        b"; 30\xb0\r\n{{ basal.cohesion_kpa * 1000 }} {{ value['basal.friction_deg'] }}\r\n"
        b"{% if ssr %}\r\nreduce\r\n{% endif %}\r\n"
    )
    script = (
        "import slab; c, phi = open('deck.dat', 'rb').readlines()[1].split()\n"
        "print('FOS', slab.slab_srf(float(c) / 1000, float(phi)))"
    )
    output = "[solver.output]\nconverged = 'yes'\nnot_converged = 'no'\nsrf = 'FOS (\\S+)'"
    path = command_case(tmp_path, script, f'templates = ["deck.dat"]\nkeep_runs_in = "runs"\n{output}')
    assert solve(path, ssr=True).srf == pytest.approx(slab_srf(4, 27.5))
    (deck,) = tmp_path.glob("runs/*/deck.dat")
    assert deck.read_bytes() == b"; 30\xb0\r\n4000.0 27.5\r\nreduce\r\n"


def test_check_names_a_ranged_parameter_that_no_template_uses(tmp_path, cli):
    (tmp_path / "deck.dat").write_text("friction {{ basal.friction_deg }}")
    done = cli("check", command_case(tmp_path, options='templates = ["deck.dat"]'), cwd=tmp_path)
    assert "used by no template: basal.cohesion_kpa\n" in done.stdout


@pytest.mark.parametrize(
    ("deck", "options", "words"),
    [
        ("{{ basal.friction }}", "", "deck.dat: cannot fill.*friction"),
        ("{{ basal }}", "", "not a number"),
        ("\n{{ basal.", "", "deck.dat, line 2"),
        ("", "timeout = 5", "solver.timeout: unknown key; did you mean timeout_s"),
        ("", "licence_patterns = ['(']", "not a regular expression"),
        ("", "output = {converged = 'a', not_converged = 'b', file = 'deck.dat'}", "cannot be an input"),
        ("", "output = {converged = 'a', not_converged = 'b', file = '../log'}", "run's own folder"),
        ("", "output = {converged = 'a', not_converged = 'b', srf = 'c'}", "one group"),
        ("", "output = {converged = 'a', not_converged = 'b', max_displacement = '(c)'}", "metres_per_unit"),
    ],
)
def test_a_faulty_set_up_is_refused_before_any_run(tmp_path, deck, options, words):
    (tmp_path / "deck.dat").write_text(deck)
    case = load_case(command_case(tmp_path, options=f'templates = ["deck.dat"]\n{options}'))
    with pytest.raises(InputError, match=words):
        adapter_for(case).prepare(case)


def test_a_missing_program_means_the_solver_cannot_run(tmp_path):
    path = write_case(tmp_path, SLAB + '[solver]\nname = "command"\ncommand = ["./absent --flag"]')
    with pytest.raises(SolverError, match="no program './absent --flag'"):
        solve(path)


@pytest.mark.parametrize("option", ["ssr = false", ""])
def test_a_program_without_ssr_gets_it_by_bracketing(tmp_path, cli, option):
    path = command_case(tmp_path, "import slab; slab.answer(with_srf=False)", option)
    low, high = json.loads(cli("solve", path, "--ssr", "--json").stdout)["srf_bracket"]
    assert low <= slab_srf(4, 27.5) <= high < low + 0.02


def test_the_3dec_template_fills_and_its_echo_is_not_taken_for_an_answer(tmp_path):
    case = load_case(CASES / "template_3dec" / "case.toml")
    deck = fill((case.folder / "trial.dat").read_text(), Trial(case.midpoint(), ssr=True), "trial.dat")
    assert "cohesion 10000.0" in deck and "UNTRIED" in case.text.splitlines()[0]
    patterns = {**case.solver.options["output"], "file": "outcome.json"}
    with pytest.raises(RunFailed, match="neither"):
        read(tmp_path, deck, ssr=True, output=patterns)


@needs_opensees
def test_opensees_agrees_with_limit_equilibrium_on_the_same_wedge(tmp_path, cli):
    example = shutil.copytree(CASES / "opensees_wedge", tmp_path / "example")
    found = json.loads(cli("solve", example / "case.toml", "--ssr", "--json").stdout)
    rigid = solve(CASES / "wedge" / "case.toml", ssr=True, solver="limit-equilibrium")
    assert found["srf"] == pytest.approx(rigid.srf, rel=0.01)
