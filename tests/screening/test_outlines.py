"""Sectors and domains as users draw them."""

import geopandas as gpd
import pytest
import shapely

from backanalysis.errors import InputError
from backanalysis.files.vectors import write_vector
from backanalysis.susceptibility.screening.outlines import MAX_SECTORS, read_sectors
from backanalysis.susceptibility.screening.settings import SectorFile
from tests.screening.pits import cone, joint_set, screened

WEST, EAST = shapely.box(-100, -100, 0, 100), shapely.box(0, -100, 100, 100)
SETS = {"bedding": joint_set("35/090", 25)}


def drawn(folder, shapes, names):
    write_vector(folder / "drawn.gpkg", gpd.GeoDataFrame({"Name": names}, geometry=shapes))
    return {"file": "drawn.gpkg", "name_field": "name"}


def read(folder, shapes, names):
    return read_sectors(SectorFile(**drawn(folder, shapes, names)), cone().grid, folder)


def test_a_wall_outside_the_users_sectors_is_still_ranked(tmp_path):
    result = screened(cone(), tmp_path, sets=SETS, sectors=drawn(tmp_path, [EAST], ["east"]))
    names = [sector.name for sector in result.forecast.sectors]
    assert names[0] == "W wall, facing 090, outside the sectors" and "east" in names


def test_a_closed_line_stands_for_the_ground_within_it(tmp_path):
    assert (read(tmp_path, [WEST.boundary], ["west"]).labels == 0).mean() == 0.5


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["é a", " e\u0301\xa0a"], ["é a"]), ([3, None], ["3", "unnamed 2"]), (["", "b"], ["unnamed 1", "b"])],
)
def test_polygons_of_one_name_are_one_sector(tmp_path, names, expected):
    assert read(tmp_path, [WEST, EAST], names).names == expected


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([shapely.LineString([(0, 0), (9, 0), (9, 9)])], "encloses no ground"),
        ([shapely.Point(0, 0)], "encloses no ground"),
        ([shapely.box(900, 0, 990, 9)], "covers none of the DEM"),
        ([WEST] * (MAX_SECTORS + 1), "over the limit"),
    ],
)
def test_unusable_sectors_are_refused(tmp_path, shapes, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, shapes, range(len(shapes)))


def test_a_domain_may_lie_wholly_under_a_later_one(tmp_path):
    drawn(tmp_path, [WEST.boundary], ["west"])
    domains = [{"name": name, "outline": "drawn.gpkg", "sets": SETS} for name in ("under", "over")]
    assert screened(cone(), tmp_path, domains=domains).forecast.sectors[0].name.endswith("(over)")
