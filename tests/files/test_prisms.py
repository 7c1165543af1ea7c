from datetime import date

import pytest

from backanalysis.errors import InputError
from backanalysis.files.prisms import read_prism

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
