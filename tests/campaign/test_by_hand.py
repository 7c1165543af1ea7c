"""ask and tell."""

import openpyxl
import pytest

import backanalysis
from backanalysis.api.campaign import Asked
from backanalysis.campaign.by_hand import Told
from backanalysis.campaign.handed_in import MAX_ROWS
from backanalysis.errors import InputError
from backanalysis.events import listening
from tests.campaign import incline
from tests.campaign.support import (
    COHESION,
    FRICTION,
    edit,
    finish_by_hand,
    manual_case,
    read_csv,
    runs_of,
    solved_by_hand,
    write_csv,
)


@pytest.fixture
def asked(tmp_path):
    return backanalysis.ask(tmp_path / "out", manual_case(tmp_path))


@pytest.fixture
def rows(asked):
    return list(map(solved_by_hand, read_csv(asked.path)))


def tell(asked, rows):
    write_csv(asked.path, rows)
    return backanalysis.tell(asked.path.parent, asked.path)


def verdicts(asked):
    return [(row["run"], row["outcome"], row["max_displacement_m"]) for row in runs_of(asked.path.parent)]


@pytest.mark.parametrize("solver", ["", "ssr = false"], ids=["own SSR", "bracketed"])
def test_a_whole_campaign_by_hand(tmp_path, solver):
    result = finish_by_hand(tmp_path / "out", manual_case(tmp_path, solver))
    assert incline.srf(result.calibrated) == pytest.approx(1, abs=0.0075 if solver else 0.005)
    assert ("bracketing" in {row["stage"] for row in runs_of(result.folder)}) == bool(solver)


def test_a_stepped_srf_is_the_low_end_of_its_step(tmp_path):
    write_csv(tmp_path / "old.csv", [{"basal.friction_deg": 20, "basal.cohesion_kpa": 9, "srf": 1.05}])
    case = manual_case(tmp_path, "srf_step = 0.05")
    assert backanalysis.tell(tmp_path / "out", tmp_path / "old.csv", case) == Told(1, 0, 0)
    assert backanalysis.tell(tmp_path / "out", tmp_path / "old.csv") == Told(0, 1, 0)
    (row,) = runs_of(tmp_path / "out")
    assert [float(row[key]) for key in ("srf", "srf_low", "srf_high")] == pytest.approx([1.05, 1.05, 1.1])


def test_the_sheet_asks_for_a_surveyed_point_and_no_run_goes_in_without_it(tmp_path):
    evidence = '[[evidence.displacements]]\npoint = "P1"\ndisplacement_m = 0.03\nerror_m = 0.003'
    asked = backanalysis.ask(tmp_path / "out", manual_case(tmp_path, campaign=evidence))
    rows = list(map(solved_by_hand, read_csv(asked.path)))
    with pytest.raises(InputError, match=r"needs points\.P1\.east_m"):
        tell(asked, rows)
    moved = {key: 0.01 for key in rows[0] if key.startswith("points.P1.")}
    assert tell(asked, [row | moved for row in rows]) == Told(10, 0, 0)


def test_the_commands(tmp_path, cli):
    case, out = manual_case(tmp_path), tmp_path / "out"
    assert "Runs to solve: 10" in cli("ask", out, "--case", case).stdout
    rows = read_csv(out / "trials.csv")
    write_csv(out / "trials.csv", [*map(solved_by_hand, rows[:4]), *rows[4:]])
    assert "4 recorded, 0 known already, 6 without" in cli("tell", out, out / "trials.csv").stdout
    assert backanalysis.ask(out).runs == [5, 6, 7, 8, 9, 10]


def test_handing_in_twice_changes_nothing(asked, rows):
    assert tell(asked, rows) == Told(10, 0, 0)
    before = runs_of(asked.path.parent)
    assert tell(asked, rows[::-1] + rows) == Told(0, 20, 0)
    assert runs_of(asked.path.parent) == before


def test_runs_made_before_the_campaign_save_its_own(tmp_path):
    points = [{FRICTION: 10.3 + 0.5 * step, COHESION: 5 + step * 7 % 11} for step in range(40)]
    write_csv(tmp_path / "old.csv", list(map(solved_by_hand, points)))
    out = tmp_path / "out"
    assert backanalysis.tell(out, tmp_path / "old.csv", manual_case(tmp_path)) == Told(40, 0, 0)
    assert backanalysis.tell(out, tmp_path / "old.csv") == Told(0, 40, 0)
    result = finish_by_hand(out)
    assert result.runs["plain"] == 40 and incline.srf(result.calibrated) == pytest.approx(1, abs=0.005)


def test_a_european_spreadsheet_with_a_title_and_rounded_values(asked, rows):
    lines = ["Wedge study;;;;", ";;;;", f"Run;{FRICTION.upper()};{COHESION};Converged;Max displacement (mm)"]
    for row in rows:
        moved = row["max_displacement_m"] and f"{1000 * row['max_displacement_m']:.2f}"
        cells = [row["run"], *(f"{float(row[key]):.2f}" for key in (FRICTION, COHESION))]
        lines.append(";".join([*cells, "Yes" if moved else "No", moved]).replace(".", ","))
    asked.path.write_text("\r\n".join([*lines, ";;;;"]), encoding="utf-8-sig", newline="")
    assert backanalysis.tell(asked.path.parent, asked.path) == Told(10, 0, 0)
    for (_, outcome, moved), row in zip(verdicts(asked), rows, strict=True):
        assert outcome == row["outcome"]
        assert float(moved or 0) == pytest.approx(row["max_displacement_m"] or 0, abs=1e-5)


def test_a_workbook_filled_in(asked, rows, tmp_path):
    path = backanalysis.ask(asked.path.parent, out=tmp_path / "trials.xlsx").path
    book = openpyxl.load_workbook(path)
    column = [cell.value for cell in book.active[1]].index("outcome") + 1
    for line, row in enumerate(rows, start=2):
        book.active.cell(line, column, f" {row['outcome'].title()} ")
    book.save(path)
    backanalysis.tell(asked.path.parent, path)
    assert verdicts(asked) == [(row["run"], row["outcome"], "") for row in rows]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"outcome": "failed"}, "could mean more than one thing"),
        ({"outcome": "stable", "srf": 0.7}, "the SRF contradicts stable"),
        ({"outcome": "stable", "max_displacement_m": -1}, "cannot be negative"),
        ({"outcome": "", "max_displacement_m": 0.1}, "outcome: missing"),
        ({FRICTION: 29.99}, "not the values asked for in run 10"),
        ({"run": "", FRICTION: 95}, FRICTION),
    ],
)
def test_one_faulty_row_is_named_and_nothing_is_recorded(asked, rows, fault, cause):
    with pytest.raises(InputError, match=f"trials.csv, line 11.*{cause}"):
        tell(asked, [*rows[:-1], rows[-1] | fault])
    assert backanalysis.status(asked.path.parent)["runs"]["plain"] == 0


def test_a_result_cannot_be_changed(asked, rows):
    tell(asked, rows)
    stood = next(row for row in rows if row["outcome"] == "stable")
    with pytest.raises(InputError, match="another result"):
        tell(asked, [stood | {"outcome": "collapsed", "max_displacement_m": ""}])


def test_a_crash_is_no_collapse_and_can_be_made_good(asked, rows):
    tell(asked, [rows[0] | {"outcome": "Crashed"}, *rows[1:]])
    assert verdicts(asked)[0] == ("1", "error", "")
    assert tell(asked, rows) == Told(1, 9, 0)
    assert isinstance(backanalysis.ask(asked.path.parent), Asked)
    assert backanalysis.status(asked.path.parent)["checkpoints"][-1]["runs"] == 10


def test_results_that_were_not_handed_in_are_not_overwritten(asked, rows):
    write_csv(asked.path, rows)
    with pytest.raises(InputError, match="not recorded"):
        backanalysis.ask(asked.path.parent)
    assert read_csv(asked.path)[0]["outcome"] == rows[0]["outcome"]


def test_a_table_past_the_limit_is_refused(asked, rows):
    with pytest.raises(InputError, match=f"{MAX_ROWS:,}"):
        tell(asked, rows[:1] * (MAX_ROWS + 1))


def first_sheet(folder, solver=""):
    case = manual_case(folder, solver, 'strategy = "active"\nbatch = 5')
    sheet = backanalysis.ask(folder / "out", case).path
    return sheet, list(map(solved_by_hand, read_csv(sheet)))


def test_a_mistyped_srf_is_named_and_can_be_corrected(tmp_path):
    (sheet, rows), out, events = first_sheet(tmp_path), tmp_path / "out", []
    slipped = [row | {"srf": 10 * row["srf"], "outcome": ""} if row["run"] == "3" else row for row in rows]
    write_csv(sheet, slipped)
    with listening(events.append):
        backanalysis.tell(out, sheet)
    assert [event.text[:9] for event in events if event.warning] == ["Run 3 has"]
    backanalysis.ask(out)

    write_csv(tmp_path / "right.csv", rows)
    with pytest.raises(InputError, match="line 4: run 3 .* --correct"):
        backanalysis.tell(out, tmp_path / "right.csv")
    assert backanalysis.tell(out, tmp_path / "right.csv", correct=True) == Told(1, 4, 0)
    assert [float(row["srf"]) for row in runs_of(out)] == [row["srf"] for row in rows]
    result = finish_by_hand(out)
    assert incline.srf(result.calibrated) == pytest.approx(1, abs=0.005)
    assert result.runs["ssr"] <= 12 and not any("mistyped" in text for text in result.warnings)


@pytest.mark.parametrize("wrong_sheet", [0, 1])
def test_a_bracket_that_rests_on_a_corrected_verdict_is_made_again(tmp_path, wrong_sheet):
    case = manual_case(tmp_path, "ssr = false", 'strategy = "active"\ngoal = "one"')
    edit(case, "[10, 30]", "[10, 50]")
    out = tmp_path / "out"
    for index in range(wrong_sheet + 1):
        sheet = backanalysis.ask(out, case).path
        [row] = map(solved_by_hand, read_csv(sheet))
        if index == wrong_sheet:
            write_csv(tmp_path / "right.csv", [row])
            row["outcome"] = "stable" if row["outcome"] == "collapsed" else "collapsed"
        write_csv(sheet, [row])
        backanalysis.tell(out, sheet)
    backanalysis.ask(out)
    assert backanalysis.tell(out, tmp_path / "right.csv", correct=True).recorded == 1
    assert incline.srf(finish_by_hand(out).calibrated) == pytest.approx(1, abs=0.006)


def test_a_sheet_can_be_typed_and_is_known_again_without_its_numbers(tmp_path):
    sheet, rows = first_sheet(tmp_path)
    assert all(len(row[FRICTION]) <= 5 for row in rows)
    renamed = {"srf": "FoS"}
    write_csv(sheet, [{renamed.get(k, k): v for k, v in row.items() if k != "run"} for row in rows])
    backanalysis.tell(tmp_path / "out", sheet)
    assert [(row["stage"], float(row["srf"])) for row in runs_of(tmp_path / "out")] == [
        ("chosen", row["srf"]) for row in rows
    ]


def test_a_large_value_in_a_narrow_range_is_not_taken_for_rounded(tmp_path):
    case = manual_case(tmp_path)
    edit(case, "[5, 15]", "[1500, 1508]")
    sheet = backanalysis.ask(tmp_path / "out", case).path
    row = read_csv(sheet)[0]
    write_csv(sheet, [row | {COHESION: float(row[COHESION]) + 1, "outcome": "stable"}])
    with pytest.raises(InputError, match=f"run 1: {COHESION} is 150"):
        backanalysis.tell(tmp_path / "out", sheet)


def test_a_sheet_whose_result_was_corrected_is_replaced_but_not_one_that_holds_a_correction(tmp_path):
    sheet, out = first_sheet(tmp_path)[0], tmp_path / "out"
    wrong, right = ({"run": 1, "srf_low": low} for low in (11, 1.1))
    write_csv(sheet, [wrong])
    backanalysis.tell(out, sheet)
    write_csv(sheet, [right])
    with pytest.raises(InputError, match="not recorded"):
        backanalysis.ask(out)
    assert backanalysis.tell(out, sheet, correct=True).recorded == 1
    write_csv(sheet, [wrong])
    assert backanalysis.ask(out).runs
    assert runs_of(out)[0]["srf_low"] == "1.1"


def test_a_correction_in_a_copy_of_the_runs_table_voids_the_srf_that_it_also_lists(tmp_path):
    out, copy = tmp_path / "out", tmp_path / "copy.csv"
    result = finish_by_hand(out, manual_case(tmp_path, "ssr = false", 'strategy = "active"\ngoal = "one"'))
    rows = read_csv(out / "runs.csv")
    write_csv(copy, rows)
    assert backanalysis.tell(out, copy) == Told(0, len(rows), 0)
    assert rows[-1]["stage"] == "bracketing"
    write_csv(copy, [*rows[:-1], rows[-1] | {"outcome": "error"}])
    assert [backanalysis.tell(out, copy, correct=True).recorded for _ in range(2)] == [1, 0]
    assert str(result.srf) in {row["srf"] for row in rows} - {row["srf"] for row in runs_of(out)}
