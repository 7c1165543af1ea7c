from datetime import date, datetime

import pytest

from backanalysis.errors import InputError
from backanalysis.files.prisms import read_prism
from backanalysis.files.workbooks import write_workbook

TWO_PRISMS = """Prism;Date;Time;Easting (m);Northing (m);RL
A;14.01.2024;18:00;100,03;199,96;50,00
A;02.01.2024;06:00;100,00;200,00;50,00
B;02.01.2024;06:05;300,00;200,00;60,00
A;15.01.2024;06:00;100,03;199,96;49,88
"""


def test_one_prism_is_picked_and_put_in_order_of_time(tmp_path):
    (path := tmp_path / "prisms.csv").write_text(TWO_PRISMS)
    prism = read_prism(path, "A")
    assert prism.displacement().vector_m == pytest.approx((0.03, -0.04, -0.12))
    assert prism.displacement(end=date(2024, 1, 14)).distance_m == pytest.approx(0.05)
    with pytest.raises(InputError, match="fewer than two readings"):
        prism.displacement(start=date(2024, 1, 15))
    with pytest.raises(InputError, match="it holds A, B"):
        read_prism(path, "C")


def test_a_movement_with_no_unit_is_refused(tmp_path):
    (path := tmp_path / "prism.csv").write_text("date,movement\n2024-01-01,0\n2024-01-02,3\n")
    with pytest.raises(InputError, match="no unit"):
        read_prism(path)


def test_the_century_prisms_move_as_their_source_says(shared):
    folder = shared("data/century_pit_prisms")
    assert read_prism(folder / "prism_30-1994.csv").displacement().distance_m == pytest.approx(
        3.24, abs=0.005
    )
    step = read_prism(folder / "prism_40-1938.csv").displacement(date(2014, 2, 15), date(2014, 2, 16))
    # The source gives 231 mm as the gain in distance from a fixed point, which no path can be shorter than.
    assert 0.231 <= step.distance_m < 0.231 * 1.2


@pytest.mark.parametrize(
    "text",
    [
        "date,x,y,z,movement (mm)\n2024-01-01,5,6,7,10\n2024-01-02,5,6,7,60\n",
        "date,x,y,z,dE,dN,dZ\n,m,m,m,mm,mm,mm\n2024-01-01,5,6,7,0,0,0\n2024-01-02,5,6,7,30,0,-40\n",
    ],
)
def test_coordinates_that_only_place_the_prism_do_not_hide_its_movement(tmp_path, text):
    (path := tmp_path / "prism.csv").write_text(text)
    assert read_prism(path).displacement().distance_m == pytest.approx(0.05)


@pytest.mark.parametrize("header", ["Station", "Name"])
def test_names_under_any_header_keep_prisms_apart(tmp_path, header):
    rows = "A,2024-01-01,0\nB,2024-01-01,0\nA,2024-01-02,5\nB,2024-01-02,90\n"
    (path := tmp_path / "prisms.csv").write_text(f"{header},date,movement_mm\n{rows}")
    assert read_prism(path, "a").displacement().distance_m == pytest.approx(0.005)


def test_a_workbook_with_a_sheet_for_each_prism_gives_the_one_that_is_named(tmp_path):
    headers = ["date", "movement_mm"]
    sheets = {"A": [0, 5], "B": [0, 40, 90]}
    rows = {
        name: [[datetime(2024, 1, 1 + day), mm] for day, mm in enumerate(sheets[name])] for name in sheets
    }
    write_workbook(path := tmp_path / "prisms.xlsx", {name: (headers, rows[name]) for name in rows})
    assert read_prism(path, "A").displacement().distance_m == pytest.approx(0.005)
    with pytest.raises(InputError, match="'A', 'B' could each be the table"):
        read_prism(path, "C")


def test_newest_first_holds_within_a_day_too(tmp_path):
    (path := tmp_path / "prism.csv").write_text(
        "date,movement_mm\n2024-01-02,9\n2024-01-02,5\n2024-01-01,0\n"
    )
    assert read_prism(path).displacement().distance_m == pytest.approx(0.009)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("100,03;199,96;49,88", "0;0;0", "lines 2 and 5: a jump of 229 m"),
        ("A;15.01", ";15.01", "line 5.*name is missing"),
        ("A;15.01", "a;15.01", "several prisms fit 'A'"),
    ],
)
def test_a_doubtful_last_reading_is_neither_used_nor_passed_over(tmp_path, old, new, message):
    (path := tmp_path / "prisms.csv").write_text(TWO_PRISMS.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_prism(path, "A").displacement()


def test_a_jump_outside_the_period_does_not_matter(tmp_path):
    rows = (f"2024-01-0{day},{east},0,0" for day, east in enumerate([500, 100, 100.5, 160], 1))
    (path := tmp_path / "prisms.csv").write_text("\n".join(["date,x,y,z", *rows]))
    assert read_prism(path).displacement(date(2024, 1, 2), date(2024, 1, 3)).distance_m == 0.5
    with pytest.raises(InputError, match="lines 4 and 5: a jump of 60 m"):
        read_prism(path).displacement(date(2024, 1, 2))
