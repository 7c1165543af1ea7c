"""A raster or vector file reaches no server and runs no code. The server here is a mock on loopback."""

import json
import os
import socket
import zipfile

import numpy as np
import pyogrio
import pytest

from backanalysis.errors import InputError
from backanalysis.events import listening
from backanalysis.files import local
from backanalysis.files.rasters import read_dem
from backanalysis.files.vectors import read_vector
from tests.maps import sites

BAND = '<VRTRasterBand dataType="Float32" band="1" {}</VRTRasterBand></VRTDataset>'
VRT = '<VRTDataset rasterXSize="80" rasterYSize="80"><GeoTransform>0,2,0,0,0,-2</GeoTransform>' + BAND
MOSAIC = VRT.format('><SimpleSource><SourceFilename relativeToVRT="1">{}</SourceFilename></SimpleSource>')
SERVICE = """<GDAL_WMS><Service name="TMS"><ServerUrl>URL/${z}/${x}/${y}.png</ServerUrl></Service><DataWindow>
<UpperLeftX>0</UpperLeftX><UpperLeftY>160</UpperLeftY>
<LowerRightX>160</LowerRightX><LowerRightY>0</LowerRightY>
<TileLevel>0</TileLevel><SizeX>80</SizeX><SizeY>80</SizeY></DataWindow></GDAL_WMS>"""
LAYER = """<OGRVRTDataSource><OGRVRTLayer name="a">
<SrcDataSource>URL/a</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>"""
LINKED = {"type": "Point", "coordinates": [1, 2], "crs": {"type": "link", "properties": {"href": "URL/crs"}}}


@pytest.fixture
def url(monkeypatch):
    """An address that listens, and fails the test if anything has called it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_mosaic_of_local_tiles_is_read(site):
    (site / "dem.vrt").write_text(MOSAIC.format("dem.tif"))
    assert np.array_equal(read_dem(site / "dem.vrt").heights, sites.hills())


@pytest.mark.parametrize(
    "files",
    [
        {"dem.tif": SERVICE},
        {"dem.tif": MOSAIC.format("/vsicurl/URL/a.tif")},
        {"dem.tif": MOSAIC.format("URL/a.tif")},
        {"dem.tif": MOSAIC.format("tile.tif"), "tile.tif": SERVICE},
        {"dem.tif.msk": MOSAIC.format("URL/a.tif")},
    ],
    ids=["service", "vsicurl", "http", "nested", "mask"],
)
def test_a_raster_that_points_to_a_server_is_refused(site, url, files):
    for name, text in files.items():
        (site / name).write_text(text.replace("URL", url))
    with pytest.raises(InputError, match="not a local file|cannot be read as a raster"):
        read_dem(site / "dem.tif")


def test_a_tile_on_another_windows_share_is_refused(site):
    (site / "dem.vrt").write_text(MOSAIC.format(r"\\127.0.0.1\share\dem.tif"))
    with pytest.raises(InputError, match="not a local file"):
        read_dem(site / "dem.vrt")


def test_python_in_a_vrt_is_not_run_even_where_the_environment_allows_it(tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_VRT_ENABLE_PYTHON", "YES")
    band = f"""subClass="VRTDerivedRasterBand"><PixelFunctionType>f</PixelFunctionType>
        <PixelFunctionLanguage>Python</PixelFunctionLanguage>
        <PixelFunctionCode>def f(*_, **__): open({str(tmp_path / "ran")!r}, "w")</PixelFunctionCode>"""
    (tmp_path / "dem.vrt").write_text(VRT.format(band))
    with pytest.raises(InputError, match="PixelFunctionCode"):
        read_dem(tmp_path / "dem.vrt")
    assert not (tmp_path / "ran").exists()


def test_a_vector_that_points_to_a_server_is_refused_even_in_an_archive(tmp_path, url):
    (tmp_path / "a.shp").write_text(LAYER.replace("URL", url))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "a.shp", "a.vrt")
    for name in ("a.shp", "a.zip"):
        with pytest.raises(InputError, match="points, lines or polygons"):
            read_vector(tmp_path / name, None)


def test_a_link_to_a_coordinate_system_is_not_followed(tmp_path, url):
    (tmp_path / "a.geojson").write_text(json.dumps(LINKED).replace("URL", url))
    assert len(read_vector(tmp_path / "a.geojson", None)) == 1
    assert os.environ["no_proxy"] == "127.0.0.1" and pyogrio.get_gdal_config_option("GDAL_HTTP_PROXY") is None


def test_a_file_past_the_limit_of_size_is_refused(site, monkeypatch):
    monkeypatch.setattr(local, "MAX_RASTER_BYTES", 1000)
    monkeypatch.setattr(local, "MAX_VECTOR_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        read_dem(site / "dem.tif")
    with pytest.raises(InputError, match="larger than the limit"):
        read_vector(site / "slides.gpkg", None)


def collection(path, *features):
    square = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 9]]]}
    listed = [{"properties": {}, "geometry": square} | feature for feature in features]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
    return path


@pytest.mark.parametrize("slip", [{"type": "Featur"}, {"type": "feature"}, {}])
def test_a_geojson_feature_that_gdal_would_pass_over_is_refused(tmp_path, slip):
    with pytest.raises(InputError, match="feature 2 must have"):
        read_vector(collection(tmp_path / "a.geojson", {"type": "Feature"}, slip), None)


def test_repeated_ids_and_open_rings_are_read_without_a_warning(tmp_path, recwarn):
    path, said = collection(tmp_path / "a.geojson", *[{"type": "Feature", "id": 1}] * 2), []
    with listening(said.append):
        assert [shape.area for shape in read_vector(path, None).geometry] == [81, 81]
    assert not said and not recwarn


def test_a_kml_in_utf_16_is_read(tmp_path):
    place = "<Placemark><Point><coordinates>1,2</coordinates></Point></Placemark>"
    text = f'\ufeff<?xml version="1.0" encoding="UTF-16"?><kml><Document>{place}</Document></kml>'
    (tmp_path / "a.kml").write_text(text, "utf-16-le")
    assert read_vector(tmp_path / "a.kml", None).geometry[0].coords[0] == (1, 2)
