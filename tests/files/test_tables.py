import subprocess
import sys
from datetime import datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backanalysis.errors import InputError
from backanalysis.events import listening
from backanalysis.files import sheets
from backanalysis.files.tables import read_table, write_table
from backanalysis.files.workbooks import write_workbook

AWKWARD = ["=1+1", "+a", "-b", "@c", "#4", "'=d", "<script>", "Störung 断层", 'a,"b";c']


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize("expect", [(), ("dip", "dip direction")])
@pytest.mark.parametrize(
    "text",
    [
        "dip,dip_direction\n45.5,105\n70,35.25\n",
        "\ufeffDIP; Dip Direction \r\n45,5;105\r\n70;035,25\r\n",
        "Dip\tDipDirection\n45.5°\t105\n\n\n70\t35.25",
        'Mapping, north wall\n\n# by compass\ndip,dip direction\n"45,5",105\n,\n70,"35,25"\n\nEnd of list\n',
        "sep=;\nid;dip;dip direction;\n1;45,5;105;\n2;70;35,25;\n",
        "  dip   dip_direction\n 45.5   105\n   70  35.25\n",
        "id,dip,dip direction\n,°,°\n1,45.5,105\n2,70,35.25\nMean,57.75,70\n",
        "id,dip,dip direction\n,-,-\n1,45.5,105\n2,70,35.25\n",
        ",dip,dip direction\n,45.5,105\n,dip,dip direction\n,70,35.25\n",
    ],
)
def test_files_saved_in_different_ways_give_the_same_numbers(saved, text, expect):
    table = read_table(saved(text), expect)
    assert table.numbers("dip").tolist() == [45.5, 70]
    assert table.numbers("dip direction").tolist() == [105, 35.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n1,2\n"1,234",3\n', r"line 3, column 'a': '1,234' is ambiguous"),
        ("a;b\n1.234;3\n", r"line 2, column 'a': '1.234' is ambiguous"),
        ("a,b\n1,2\n\n4O,3\n", r"line 4, column 'a': '4O' is not a number"),
        ("a,b\n1e999,2\n", "is not a number"),
        ("a,b\n,2\n", "line 2, column 'a': a number is missing"),
        ("a,b\n1,2\n1,5,2\n1,2\n", "line 3: 3 values stand under 2 headers"),
        ('a,b\n1,"2\n3,4\n', "line 2: .*quotation marks"),
        ("a,a\n1,2\n", "both called 'a'"),
        ("x,y\n1,2\n", "no column is called 'a'; it has 'x', 'y'"),
        ("\n\n", "empty"),
    ],
)
def test_doubtful_values_are_refused_with_their_place(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text), ["a"]).numbers("a")


def test_other_values_settle_what_a_separator_means(saved):
    assert read_table(saved("a;b\n1.234;0,5\n")).numbers("a")[0] == 1234
    assert read_table(saved("a;b\n1,234;0,5\n")).numbers("a")[0] == 1.234
    assert read_table(saved('a,b\n"1,234",0.5\n')).numbers("a")[0] == 1234
    assert read_table(saved("a,b\n1.234,5\n")).numbers("a")[0] == 1.234


def test_a_row_of_units_joins_the_headers_without_doubling_them(saved):
    assert read_table(saved("x_m,y\nm,mm\n1,2\n")).headers == ("x_m", "y mm")
    assert read_table(saved("id,y\n,mm\n1,2\n")).headers == ("id", "y mm")
    with pytest.raises(InputError, match="line 2: the unit 'mm' contradicts"):
        read_table(saved("x_m,y\nmm,mm\n1,2\n"))


def test_dates_are_read_only_when_the_column_shows_their_order(saved):
    assert read_table(saved("t,x\n01/02/2024,1\n13/02/2024,2\n")).times("t")[0] == datetime(2024, 2, 1)
    assert read_table(saved("t,x\n01/02/2024,1\n02/13/2024,2\n")).times("t")[0] == datetime(2024, 1, 2)
    with pytest.raises(InputError, match="line 2, column 't'.*ambiguous"):
        read_table(saved("t,x\n01/02/2024,1\n03/02/2024,2\n")).times("t")


def test_dates_that_a_spreadsheet_converted_only_in_part_are_refused(tmp_path):
    write_table(path := tmp_path / "a.xlsx", ["t", "x"], [[datetime(2024, 12, 2), 1], ["13/02/2024", 2]])
    with pytest.raises(InputError, match="line 3.*swapped day and month"):
        read_table(path, ["t"]).times("t")


def test_a_workbook_is_read_only_if_one_sheet_alone_holds_the_table(tmp_path):
    path, bench = tmp_path / "a.xlsx", (["dip", "strike"], [[45, 105]])
    write_workbook(path, {"Notes": (["dip"], [["by compass"], ["in degrees"]]), "Bench 1": bench})
    assert read_table(path, bench[0]).numbers("strike").tolist() == [105]
    write_workbook(path, {"Bench 1": bench, "Bench 2": bench})
    with pytest.raises(InputError, match="'Bench 1', 'Bench 2' could each be the table"):
        read_table(path, bench[0])


def test_a_row_left_out_as_a_comment_is_reported(saved):
    notes = []
    with listening(notes.append):
        assert len(read_table(saved("id,x\n#1,5\n2,6\n"))) == 1
    assert "line 2" in notes[0].text


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#WERT!", "#NAME?"])
@pytest.mark.parametrize("header", ["", "dip,direction\n"])
def test_a_failed_formula_is_no_comment(saved, header, error):
    with pytest.raises(InputError, match=f"line {1 + bool(header)}, column"):
        read_table(saved(f"{header}{error},105\n70,235\n50,100\n")).numbers(0)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_text_stays_text_through_a_round_trip(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write_table(path, ["=name", "x"], [[name, np.float64(-1.5)] for name in AWKWARD] + [["blank", np.nan]])
    table = read_table(path)
    assert table.headers == ("=name", "x")
    assert table.texts(0)[:-1] == AWKWARD
    np.testing.assert_array_equal(table.numbers("x", blank_ok=True), [-1.5] * len(AWKWARD) + [np.nan])
    if suffix == ".xlsx":
        assert {row[0].data_type for row in openpyxl.load_workbook(path).active} == {"s"}
    else:
        assert not any(line[0] in "=+-@" for line in path.read_text("utf-8-sig").splitlines())


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8))
def test_numbers_survive_csv_exactly(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("table") / "out.csv"
    write_table(path, ["run", "x"], enumerate(values))
    assert read_table(path).numbers("x").tolist() == values


def test_unreadable_files_are_refused(tmp_path, saved, monkeypatch):
    (tmp_path / "a.xlsx").write_text("not a workbook")
    (tmp_path / "b.csv").write_bytes("Störung,x\n".encode("cp1252"))
    for name, cause in [("a.xlsx", "not a readable xlsx"), ("b.csv", "UTF-8"), ("c.csv", "c.csv")]:
        with pytest.raises(InputError, match=cause):
            read_table(tmp_path / name)
    monkeypatch.setattr(sheets, "MAX_BYTES", 4)
    with pytest.raises(InputError, match="limit"):
        read_table(saved("a,b\n1,2\n"))


def test_writing_csv_loads_no_heavy_library(tmp_path):
    script = (
        "import sys; from backanalysis.files.tables import write_table; write_table(sys.argv[1], 'a', [[1]]);"
        "assert not {'pandas', 'numpy', 'openpyxl'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a.csv"]).returncode == 0
