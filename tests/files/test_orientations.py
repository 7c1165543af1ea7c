import numpy as np
import pytest

from backanalysis.errors import InputError
from backanalysis.files.orientations import read_orientations

OLD_DIPS = """* A comment
North wall

1
1;LINEAR;120;30;first line
{format}
-5.5 (declination)
QUANTITY
1
number; strike; dip; quantity; traverse; TYPE
1; 20.5; 65; 3; 1; joint
* left out
2 50.5 61 1 1 shear
-1
"""


@pytest.fixture
def read(tmp_path):
    def saved_and_read(text, name="sheet.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_orientations(tmp_path / name, **options)

    return saved_and_read


@pytest.mark.parametrize(
    ("text", "convention"),
    [
        ("ID,Dip,Dip Direction,Traverse,TYPE\n1,65,105,1,joint\n2,61,135,1,shear\n", None),
        ("Mapping\n\nDip dir. (deg);Dip (°)\n105,0;65\n135;061\n", None),
        ("Strike (Right),Dip\n015,65\n045,61\n", None),
        ("Strike (Left),Dip\n195,65\n225,61\n", None),
        ("strike,dip\n15,65\n45,61\n", "strike-right"),
        ("# STRIKE/DIPL\nstrike,dip\n195,65\n225,61\n", None),
        ("Trend,Plunge\n285,25\n315,29\n", None),
        ("N15E/65E\n045 61S\n", None),
        ("N15E,65E\nS45W,61SE\n", None),
        ("orientation\nN15E/65E\nE45N/61S\n", "strike-left"),
        ("Dip/Dip direction,note\n65/105,a\n61/135,b\n", None),
        ("Strike,Dip,Dip direction\nN 15 E,65,E\n225,61,se\n", None),
        ("65\t105\n61\t135\n", "dip-direction"),
        ("105 65\n135 61\n", "dip-direction"),
        ("15,65\n45,61\n", "strike-right"),
    ],
)
def test_every_convention_gives_the_same_planes(read, text, convention):
    planes = read(text, convention=convention)
    assert planes.dip.tolist() == [65, 61]
    assert planes.dip_direction.tolist() == [105, 135]


def test_the_dip_letter_chooses_the_side(read):
    assert read("N15E/65W\nN 10 W/20W\nE30N/5N\n").dip_direction.tolist() == [285, 260, 330]


def test_azimuths_may_count_from_minus_180(read):
    assert read("dip,dip direction\n35,-140\n").dip_direction.tolist() == [220]


def test_closing_statistics_are_no_planes_but_a_mapper_called_max_is(read):
    assert len(read("id,dip,dd\n1,30,90\n2,40,80\nMean,35,85\nSt. dev.,7,7\nMax,40,90\n\nEnd\n").dip) == 2
    assert len(read("by,dip,dd\nMax,30,90\nMax,40,80\n").dip) == 2


def test_declination_is_added_to_every_azimuth(read):
    assert read("dip,dip direction\n30,355\n", declination_deg=10).dip_direction.tolist() == [5]


def test_an_old_text_file_brings_its_format_declination_and_quantities(read):
    planes = read(OLD_DIPS.format(format="STRIKE/DIPR"), "old.dip")
    np.testing.assert_allclose(
        [planes.dip, planes.dip_direction, planes.quantity], [[65, 61], [105, 135], [3, 1]]
    )
    with pytest.raises(InputError, match="closing -1"):
        read(OLD_DIPS.format(format="STRIKE/DIPR").removesuffix("-1\n"), "old.dip")
    with pytest.raises(InputError, match="line 5: this traverse has its own format"):
        read(OLD_DIPS.format(format="STRIKE/DIPR").replace("LINEAR", "BOREHOLE"), "old.dip")
    with pytest.raises(InputError, match="not a Dips text file"):
        read(OLD_DIPS.format(format="OTHER"), "old.dip")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID,Orient 1,Orient 2\n1,45,120\n", "processed file"),
        ("Strike RHR,Dip\n15,65\n", "line 2.*strike-right"),
        ("45,60\n30,80\n", "nothing says what its two angles mean"),
        ("strike,dip\n90,45E\n", "line 2.*along its strike"),
        ("dip,dip direction\n105,65\n135,61\n", "swapped"),
        ("dip,dip direction\n45,999\n", "line 2, column 'dip direction': 999 is outside"),
        ("dip,dip direction\n45,450\n", "450 is outside 0 to 360"),
        ("dip,dip direction\n-45,105\n-60,230\n", "line 2, column 'dip': -45 is outside 0 to 90"),
        ("strike right,dip\n15,65\n15,60\n15,62\n20,61\n20,165\n", "line 6.*165 is outside 0 to 90"),
        ("dip,dip direction\n45,SE\n", "not a bearing"),
        ("dip,dip direction,quantity\n45,10,0.5\n", "not a count"),
        ("dip,dip direction\n", "has 0 planes"),
        ("a,b\n1,2\n", "needs columns"),
    ],
)
def test_doubtful_sheets_are_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_convention_that_contradicts_the_headers_is_refused(read):
    with pytest.raises(InputError, match="headers mean strike-left"):
        read("Strike (Left),Dip\n195,65\n", convention="strike-right")
    with pytest.raises(InputError, match="headers mean strike and dip"):
        read("Strike/Dip\n195/65\n", convention="dip-direction")
