"""The same site saved in other ways, and input that is wrong."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.warp import Resampling, transform_bounds
from scipy.stats import spearmanr

import backanalysis
from backanalysis.errors import InputError
from backanalysis.files import vectors
from backanalysis.files.rasters import Grid, read_aligned, read_dem, read_grid, regrid
from backanalysis.susceptibility.features import read_features
from backanalysis.susceptibility.inventory import cells_of, read_inventory
from backanalysis.susceptibility.layers import known_points
from backanalysis.susceptibility.sources import Source
from backanalysis.susceptibility.terrain import Terrain
from tests.maps import sites
from tests.maps.sites import NORTH, WEST

HEIGHTS, GRID = sites.hills(), sites.grid()
X, Y = sites.steep_places(HEIGHTS, GRID)
DEGREES = CRS.from_epsg(4326)


def mapped(folder, text="", **files):
    backanalysis.map(sites.write_study(folder, text, **files), out=folder / "map")
    return folder / "map" / "susceptibility.tif"


def in_crs(crs):
    west, south, east, north = transform_bounds(GRID.crs, crs, *GRID.bounds)
    return Grid((80, 90), Affine((east - west) / 90, 0, west, 0, (south - north) / 80, north), crs)


def copy_on(folder, on):
    return sites.write_raster(folder / "copy.tif", regrid(HEIGHTS, GRID, on, Resampling.cubic), on)


def landslide_cells(folder, inventory, keys="", dem="dem.tif"):
    study = sites.study(folder, f'inventory = {{ file = "{inventory}" {keys} }}', inventory=None)
    on = read_dem(folder / dem).grid
    return set(cells_of(read_inventory(study.settings.inventory, study, on).landslides, on)[1])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return sites.read_raster(mapped(sites.write_site(tmp_path_factory.mktemp("original"))))[0]


def test_a_south_up_compressed_copy_gives_the_same_map_on_its_own_grid(site, original):
    south_up = replace(GRID, transform=Affine(10, 0, WEST, 0, 10, NORTH - 800))
    sites.write_raster(site / "copy.tif", HEIGHTS[::-1], south_up, compress="lzw", predictor=3, tiled=True)
    score, on = sites.read_raster(mapped(site, dem="copy.tif"))
    assert on == south_up and np.array_equal(score[::-1], original)


ROTATED = Grid(
    (112, 112),
    Affine(8, 6, WEST + 400 - 56 * 14, 6, -8, NORTH - 400 + 56 * 2),
    GRID.crs,
)


@pytest.mark.parametrize("on", [ROTATED, in_crs(DEGREES)], ids=["rotated", "geographic"])
def test_a_resampled_copy_gives_a_like_map(site, original, on):
    copy_on(site, on)
    score = mapped(site, dem="copy.tif")
    assert sites.read_raster(score)[1] == on
    assert spearmanr(read_aligned(score, GRID).ravel(), original.ravel(), nan_policy="omit")[0] > 0.9


def test_a_mine_grid_with_no_system_gives_the_same_map(site, original):
    sites.write_raster(site / "copy.tif", HEIGHTS, Grid(GRID.shape, Affine(10, 0, 0, 0, -10, 0)))
    sites.write_csv(site / "slides.csv", Easting=X - WEST, Northing=Y - NORTH)
    assert np.array_equal(
        sites.read_raster(mapped(site, dem="copy.tif", inventory="slides.csv"))[0], original
    )


@pytest.mark.parametrize("crs", [DEGREES, CRS.from_epsg(3857)], ids=["degrees", "web mercator"])
def test_slopes_are_true_and_files_with_no_system_share_the_dem_s(site, crs):
    dem = read_dem(copy_on(site, in_crs(crs)))
    slopes = [np.nanmean(Terrain(*of).slope()) for of in ((dem.heights, dem.grid.cell_m), (HEIGHTS, 10.0))]
    assert slopes[0] == pytest.approx(slopes[1], rel=0.02)
    x, y = rasterio.warp.transform(GRID.crs, crs, X, Y)
    sites.write_csv(site / "slides.csv", x=x, y=y)
    assert landslide_cells(site, "slides.csv", dem="copy.tif") == set(dem.grid.cells_at(X, Y))
    bare = sites.write_raster(site / "bare.tif", np.ones(dem.native.shape), replace(dem.native, crs=None))
    assert np.isfinite(read_aligned(bare, dem.grid)).mean() > 0.95


def test_a_dem_in_feet_must_say_what_its_heights_are_in(tmp_path):
    on = Grid((20, 20), Affine(10, 0, 6_500_000, 0, -10, 1_900_000), CRS.from_epsg(2229))
    path = sites.write_raster(tmp_path / "feet.tif", 10.0 * np.indices(on.shape)[1], on)
    with pytest.raises(InputError, match="--height-unit"):
        read_dem(path)
    dem = read_dem(path, "ft")
    assert np.nanmedian(Terrain(dem.heights, dem.grid.cell_m).slope()) == pytest.approx(45, abs=0.2)


def test_a_no_data_mark_that_lost_its_tag_is_no_cliff(tmp_path, warnings):
    heights = np.where(np.eye(80), np.float32(-9999), HEIGHTS)
    assert np.isnan(read_dem(sites.write_raster(tmp_path / "dem.tif", heights, GRID)).heights).sum() == 80
    assert "80 cells with heights such as -9999" in warnings[0]


def test_every_form_of_inventory_marks_the_same_cells(site):
    expected = set(GRID.cells_at(X, Y))
    longitude, latitude = rasterio.warp.transform(GRID.crs, DEGREES, X, Y)
    sites.write_csv(site / "degrees.csv", name=[*range(59), "59b"], Lat=latitude, Lon=longitude)
    sites.write_csv(site / "labelled.csv", x=[*X, WEST + 5], y=[*Y, NORTH - 5], landslide=[1] * 60 + [0])
    rows = (f"{x};{y}".replace(".", ",") for x, y in zip(X, Y, strict=True))
    (site / "german.csv").write_text("Rutschungen\n\nX;Y\n" + "\r\n".join(rows), encoding="utf-8-sig")
    sites.write_vector(site / "outlines.shp", gpd.points_from_xy(X, Y).buffer(3))
    marked = np.isin(np.arange(GRID.size), list(expected)).reshape(GRID.shape)
    sites.write_raster(site / "marked.tif", marked.astype(np.uint8), GRID)
    for name in ("slides.gpkg", "degrees.csv", "labelled.csv", "german.csv", "outlines.shp", "marked.tif"):
        assert landslide_cells(site, name) == expected, name


def test_a_dormant_landslide_is_not_taken_for_stable_ground(site):
    sites.write_csv(site / "slides.csv", x=X, y=Y, slide_active=[0, 1] * 30)
    with pytest.raises(InputError, match="does column 'slide_active' tell"):
        landslide_cells(site, "slides.csv")
    assert len(landslide_cells(site, "slides.csv", ', label = ""')) == 60


@pytest.mark.parametrize(
    ("text", "files", "message"),
    [
        ("", {"dem": "absent.tif"}, "absent.tif: no such file"),
        ("", {"dem": "slides.gpkg"}, "slides.gpkg: cannot be read as a raster"),
        ("", {"dem": "cut.tif"}, "cut.tif: cannot be read as a raster"),
        ("", {"dem": "huge.vrt"}, "huge.vrt: 30,000 by 30,000 cells pass the limit"),
        ("", {"inventory": None}, "give --inventory"),
        ("", {"inventory": "few.csv"}, "few.csv: 5 separate landslides are too few"),
        ("", {"inventory": "swapped.csv"}, "swapped.csv: none of its 60 landslides lies on"),
        ("", {"inventory": "slip.csv"}, "slip.csv, line 2, column 'x'"),
        ("", {"inventory": "unplaced.csv"}, "unplaced.csv: no coordinates"),
        ("", {"inventory": "huddled.csv"}, "spatial folds have landslides"),
        ('area = "slides.gpkg"', {}, "must be a polygon"),
        ("", {"dem": "study.toml"}, "study.toml: cannot be read as a raster"),
        ('layers = [{ name = "aux", kind = "constant", value = 1 }]', {}, "no file named 'aux'"),
        ("sed = 2", {}, "sed: unknown key; did you mean seed"),
        ('units.kind = "deformation"', {}, r"needs an \[insar\] table"),
        ('layers = [{ name = "../up", kind = "constant", value = 1 }]', {}, r"layers\[1\].*name"),
        ('layers = [{ name = "Slope", kind = "constant", value = 1 }]', {}, "two factors are named 'Slope'"),
        ('layers = [{ name = "a", kind = "categorical", file = "dem.tif" }]', {}, "more than 250 different"),
        (
            'layers = [{ name = "a", kind = "idw", file = "few.csv", column = "b" }]',
            {},
            "no column is called 'b'",
        ),
        (
            'layers = [{ name = "a", kind = "kriging", file = "many.csv", column = "x2" }]',
            {},
            "5 to 5,000 points",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(site, text, files, message):
    (site / "cut.tif").write_bytes((site / "dem.tif").read_bytes()[:9000])
    (site / "huge.vrt").write_text(
        '<VRTDataset rasterXSize="30000" rasterYSize="30000"><GeoTransform>0,2,0,0,0,-2</GeoTransform>'
        '<VRTRasterBand dataType="Float32" band="1"/></VRTDataset>'
    )
    sites.write_csv(site / "few.csv", x=X[:5], y=Y[:5])
    sites.write_csv(site / "swapped.csv", x=Y, y=X)
    sites.write_csv(site / "slip.csv", x=["5OO", *X[1:]], y=Y)
    sites.write_csv(site / "unplaced.csv", a=X, b=Y)
    sites.write_csv(
        site / "huddled.csv", x=WEST + 5 + np.arange(12) % 4 * 10, y=NORTH - 5 - np.arange(12) // 4 * 10
    )
    sites.write_csv(site / "many.csv", x=np.resize(X, 5001), y=np.resize(Y, 5001), x2=range(5001))
    with pytest.raises(InputError, match=message):
        mapped(site, text, **files)
    assert not list(site.glob("map/*"))


def test_too_many_features_are_refused(site, monkeypatch):
    monkeypatch.setattr(vectors, "MAX_FEATURES", 59)
    with pytest.raises(InputError, match="limit of 59 features"):
        mapped(site)


def test_a_file_of_the_user_s_is_never_replaced(site):
    (site / "map").mkdir()
    (site / "map" / "samples.csv").write_text("mine")
    with pytest.raises(InputError, match="samples.csv: would be replaced"):
        mapped(site)
    assert (site / "map" / "samples.csv").read_text() == "mine"


def test_the_searched_area_bounds_the_samples_and_not_the_map(site, warnings):
    sites.write_vector(site / "area.gpkg", [shapely.box(WEST, NORTH - 800, WEST + 500, NORTH)])
    score, _ = sites.read_raster(mapped(site, 'area = "area.gpkg"'))
    assert np.genfromtxt(site / "map" / "samples.csv", delimiter=",", skip_header=1)[:, 0].max() < WEST + 500
    assert np.isfinite(score).all()
    assert f"{(X > WEST + 500).sum()} of 60 landslides lie off the searched ground" in warnings[0]


def test_the_command_line_ends_bad_input_with_code_two(cli, tmp_path):
    done = cli("map", "--dem", tmp_path / "absent.tif", "--inventory", "slides.gpkg", "--out", tmp_path)
    assert done.returncode == 2 and "no such file" in done.stderr


@pytest.mark.parametrize("mark", [0, -999, 9999])
def test_a_border_filled_with_a_mark_is_no_cliff_but_a_shore_is_ground(tmp_path, mark):
    bordered = np.pad(HEIGHTS[2:-2, 2:-2], 2, constant_values=mark)
    assert np.isnan(read_dem(sites.write_raster(tmp_path / "a.tif", bordered, GRID)).heights).sum() == 624
    shore = np.maximum(HEIGHTS - 500, 0) + mark
    assert np.isfinite(read_dem(sites.write_raster(tmp_path / "b.tif", shore, GRID)).heights).all()


@pytest.mark.parametrize(("crs", "unit"), [(None, "ft"), ('LOCAL_CS["pit",UNIT["foot",0.3048]]', None)])
def test_a_mine_grid_in_feet_is_not_flattened(tmp_path, crs, unit):
    with pytest.raises(InputError, match="is not in metres"):
        read_dem(sites.write_raster(tmp_path / "dem.tif", HEIGHTS, replace(GRID, crs=crs)), unit)


def test_heights_in_centimetres_are_not_taken_for_metres(site):
    with rasterio.open(site / "dem.tif", "r+") as file:
        file.units = ["cm"]
    with pytest.raises(InputError, match="heights are in 'cm'"):
        read_dem(site / "dem.tif")


@pytest.mark.parametrize("unit", ["mAHD", "metros", "mètre", "elevation"])
def test_other_names_for_metres_are_read(site, unit):
    with rasterio.open(site / "dem.tif", "r+") as file:
        file.units = [unit]
    assert np.array_equal(read_dem(site / "dem.tif").heights, sites.hills())


def test_a_no_data_mark_in_a_layer_or_among_points_is_no_value(site):
    layer = sites.write_raster(site / "layer.tif", np.where(np.eye(80), -9999.0, 1), GRID)
    assert np.nanmin(read_aligned(layer, GRID)) == 1
    points = sites.write_csv(site / "track.csv", x=X[:2], y=Y[:2], velocity=[3, -9999])
    assert known_points(read_features(points, Source(file=""), None), "velocity")[1].tolist() == [3]


def test_a_fine_raster_of_one_corner_loses_no_small_landslide(site):
    marked = np.zeros((40, 40), np.uint8)
    marked[[1, 21], [1, 31]] = 1
    sites.write_raster(site / "fine.tif", marked, sites.grid(40, 40, cell=1.0))
    assert landslide_cells(site, "fine.tif") == {0, 2 * 80 + 3}


def test_stable_points_under_an_unknown_name_are_not_learnt_as_landslides(site):
    sites.write_vector(site / "samples.gpkg", gpd.points_from_xy(X, Y), observed=[0, 1] * 30)
    with pytest.raises(InputError, match="does column 'observed' tell"):
        landslide_cells(site, "samples.gpkg")


ESRI = "ncols 3\nnrows 3\nxllcorner 0\nyllcorner 0\ncellsize 2\nNODATA_value -9999\n"
SURFER = "DSAA\n3 3\n1 5\n1 5\n11.5 19.5\n"
ROWS = "11.5 12.5 13.5\n14.5 15.5 16.5\n17.5 18.5 19.5\n"


@pytest.mark.parametrize("header", [ESRI, SURFER], ids=["esri", "surfer"])
@given(value=st.text("0123456789OlNA*;# ", max_size=5), ending=st.sampled_from(["\n", "\r\n"]))
def test_a_damaged_text_grid_is_read_as_written_or_refused(tmp_path_factory, header, value, ending):
    path = tmp_path_factory.mktemp("text") / "dem.asc"
    path.write_text(header + ROWS.replace("15.5", value), newline=ending)
    if value.strip().isdigit():
        heights = read_aligned(path, read_grid(path))
        assert heights[1].tolist() == [14.5, int(value), 16.5]
    else:
        with pytest.raises(InputError, match="is not a number|values, but its header promises 3 rows"):
            read_dem(path)


def test_a_coordinate_that_is_no_number_is_named(tmp_path):
    (tmp_path / "a.geojson").write_text('{"type": "Point", "coordinates": [NaN, 2]}')
    with pytest.raises(InputError, match="feature 1 has a coordinate"):
        vectors.read_vector(tmp_path / "a.geojson", None)


def test_a_package_is_written_where_it_was_asked_for(tmp_path):
    (path := tmp_path / "new!" / "a.gpkg").parent.mkdir()
    vectors.write_vector(path, gpd.GeoDataFrame(geometry=[shapely.Point(1, 2)]))
    assert len(vectors.read_vector(path.rename(tmp_path / "a.gpkg"), None)) == 1


def test_a_dem_in_place_of_the_study_file_is_pointed_to_its_option(site):
    with pytest.raises(InputError, match="a DEM goes after --dem"):
        backanalysis.map(site / "dem.tif", out=site / "map")
