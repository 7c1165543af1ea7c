"""Whatever happens to a file, its reader gives sound values or an InputError."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backanalysis.errors import InputError
from backanalysis.files import orientations, prisms, sheets
from backanalysis.files.tables import read_table, write_table
from tests.files.test_orientations import OLD_DIPS
from tests.files.test_prisms import TWO_PRISMS

SHEETS = [
    ("a.csv", "ID,Dip,Dip Direction,Quantity\n1,65,105,2\n2,61,135,1\n"),
    ("a.csv", "Strike;Dip;Dip direction\nN 15 E;65;E\n225;61,5;se\n"),
    ("a.csv", "N15E/65E\n045 61S\n"),
    ("a.txt", "65 105\n61 135\n"),
    ("a.dip", OLD_DIPS.format(format="TREND/PLUNGE")),
]
PIECES = [*",;\t\n\r \"'#-/.:°09NE\x00²٣", "", "1e999", "9" * 400, "nan", "dip", "Total", "-1\n", "2024"]
edits = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 25), st.sampled_from(PIECES)), max_size=4)


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")

    def save(name, text, changes):
        for place, removed, added in changes:
            start = place % (len(text) + 1)
            text = text[:start] + added + text[start + removed :]
        (folder / name).write_bytes(text.encode())
        return folder / name

    return save


@pytest.mark.parametrize("sheet", SHEETS)
@given(changes=edits, convention=st.sampled_from([None, *orientations.CONVENTIONS]))
def test_a_damaged_mapping_sheet(damaged, sheet, changes, convention):
    with suppress(InputError):
        planes = orientations.read_orientations(damaged(*sheet, changes), convention)
        assert np.all((planes.dip >= 0) & (planes.dip <= 90))
        assert np.all((planes.dip_direction >= 0) & (planes.dip_direction <= 360))
        assert len(planes.dip) == len(planes.quantity) == len(planes.lines)


@given(changes=edits)
def test_a_damaged_prism_file(damaged, changes):
    with suppress(InputError):
        assert prisms.read_prism(damaged("a.csv", TWO_PRISMS, changes), "A").displacement().distance_m >= 0


@given(pieces=st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_text_as_a_table(damaged, pieces):
    with suppress(InputError):
        table = read_table(damaged("a.csv", "".join(pieces), []))
        assert len({*map(len, table.rows)}) <= 1
        assert not len(table) or np.isfinite(table.numbers(0)).all()


@given(place=st.integers(0, 9999), byte=st.integers(0, 255))
def test_a_damaged_workbook(tmp_path_factory, place, byte):
    write_table(path := tmp_path_factory.getbasetemp() / "damaged.xlsx", ["a"], [[1.5]])
    content = bytearray(path.read_bytes())
    content[place % len(content)] = byte
    path.write_bytes(content)
    with suppress(InputError):
        assert read_table(path).numbers("a").tolist() == [1.5]


@pytest.mark.parametrize(
    ("read", "limit"),
    [(orientations.read_orientations, orientations.MAX_PLANES), (prisms.read_prism, prisms.MAX_READINGS)],
)
def test_a_file_past_its_limit_is_refused_before_it_is_parsed(damaged, read, limit):
    with pytest.raises(InputError, match=f"limit of {limit:,} rows"):
        read(damaged("long.csv", '"' + "1,2\n" * (limit + 1), []))


@pytest.mark.parametrize("separator", [",", "   "])
def test_a_file_of_too_many_cells_is_refused(damaged, monkeypatch, separator):
    monkeypatch.setattr(sheets, "MAX_CELLS", 6)
    line = separator.join("123") + "\n"
    assert len(read_table(damaged("wide.csv", 2 * line, []))) == 2
    with pytest.raises(InputError, match="limit of 6 cells"):
        read_table(damaged("wide.csv", 3 * line, []))


def test_a_workbook_past_its_limit_is_refused(tmp_path):
    write_table(tmp_path / "long.xlsx", ["a"], [[1], [2], [3]])
    with pytest.raises(InputError, match="limit of 3 rows"):
        read_table(tmp_path / "long.xlsx", max_rows=3)
