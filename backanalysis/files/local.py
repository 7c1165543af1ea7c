"""Keeps GDAL to data on disk. Left alone, it calls servers that a file names, and may run its code."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import rasterio
from rasterio.errors import RasterioIOError

from backanalysis.errors import InputError

MAX_RASTER_BYTES, MAX_VECTOR_BYTES, MAX_VRT_BYTES = 16 * 10**9, 2 * 10**9, 20 * 10**6
RASTER_DRIVERS = [
    "VRT", "GTiff", "HFA", "AAIGrid", "AIG", "GRASSASCIIGrid", "GSAG", "GSBG", "GS7BG", "XYZ", "ENVI", "EHdr",
    "ERS", "SAGA", "RST", "USGSDEM", "DTED", "SRTMHGT", "netCDF", "HDF5", "HDF5Image", "JP2OpenJPEG", "PNG",
    "JPEG", "GPKG", "BT", "ZMap", "GXF", "NWT_GRD", "ROI_PAC", "ISCE", "RRASTER", "PCRaster",
]  # fmt: skip
# curl knows no such kind of proxy, so every request fails before it connects.
_OFFLINE = {
    "GDAL_HTTP_PROXY": "offline://offline",
    "GDAL_HTTPS_PROXY": "offline://offline",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
}
# pyogrio cannot be told which drivers to try, and GDAL goes by a file's first bytes, whatever its name.
_VECTOR_START = re.compile(
    rb"SQLite format 3|\0\0\x27\x0a|PK\x03\x04|fgb\x03|[\x08\xc8]\x09\xfe\x02|AutoCAD Binary DXF|\xff\xfe<"
    rb"|(\xef\xbb\xbf)?[\s\x1e]*([{<]|(0+|999)\s|!table|version\s)",
    re.IGNORECASE,
)
_VECTOR_POINTER = re.compile(rb"<OGR\w+DataSource|gdal_streamed_alg", re.IGNORECASE)
_VRT_BEYOND_A_MOSAIC = {"pixelfunctioncode", "rpctransformer", "geoloctransformer", "processingsteps"}


@contextmanager
def offline() -> Iterator[dict[str, str]]:
    """Gives the options for GDAL, and meanwhile lets no host go round their proxy."""
    exempt = {name: os.environ.pop(name) for name in ("no_proxy", "NO_PROXY") if name in os.environ}
    try:
        yield _OFFLINE
    finally:
        os.environ.update(exempt)


def check_vector(path: Path) -> None:
    _check_size(path, MAX_VECTOR_BYTES)
    if path.is_file() and (not _VECTOR_START.match(head := _head(path)) or _VECTOR_POINTER.search(head)):
        raise InputError(
            f"{path}: cannot be read as points, lines or polygons; give a GeoPackage, the .shp of a "
            "shapefile, GeoJSON, KML or DXF that holds the data itself"
        )


def open_raster(path: Path) -> rasterio.DatasetReader:
    """Call it while `offline`. GDAL opens a raster's masks, pyramids and tiles with any driver."""
    parts = [path.absolute()]
    seen = {path.resolve()}
    for part in parts:
        _check_size(part, MAX_RASTER_BYTES)
        beside = [Path(f"{part}{suffix}") for suffix in (".msk", ".MSK", ".ovr", ".OVR")]
        for other in (*filter(Path.exists, beside), *_tiles(part)):
            if other.resolve() not in seen:
                seen.add(other.resolve())
                parts.append(other)
    for part in parts[1:]:
        _opened(part).close()
    return _opened(path)


def _opened(path: Path) -> rasterio.DatasetReader:
    try:
        return rasterio.DatasetReader(path.absolute(), driver=RASTER_DRIVERS)
    except RasterioIOError as error:
        raise InputError(
            f"{path}: cannot be read as a raster; a GeoTIFF is safest. GDAL says: {error}"
        ) from None


def _tiles(path: Path) -> Iterator[Path]:
    """The files that a VRT is made of; none for any other raster."""
    if not path.is_file() or b"<VRTDataset" not in _head(path):
        return
    _check_size(path, MAX_VRT_BYTES)
    try:
        elements = list(ElementTree.parse(path).iter())
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: cannot be read as a VRT: {error}") from None
    for element in elements:
        # To GDAL an attribute is as good as an element, in any letter case.
        fields = {element.tag.rpartition("}")[2]: element.text or "", **element.attrib}
        for key, text in fields.items():
            if key.lower() in _VRT_BEYOND_A_MOSAIC:
                raise InputError(f"{path}: a VRT with {key} is not read; export it as a GeoTIFF")
            if key.lower() in ("sourcefilename", "sourcedataset"):
                yield from _local_files(text.strip(), path)


def _local_files(name: str, vrt: Path) -> list[Path]:
    """What the name could mean: it may be relative to the VRT or to the current folder."""
    drive = PureWindowsPath(name).drive
    # On Windows, merely to look for \\server\share\tile.tif is to log in there.
    elsewhere = drive.startswith("\\\\") and drive.lower() != vrt.drive.lower()
    if elsewhere or name.startswith("/vsi") or re.search("[:<]", name[len(drive) :]):
        raise InputError(f"{vrt}: points to {name:.200}, which is not a local file; export it as a GeoTIFF")
    if found := [path for path in (vrt.parent / name, Path(name).absolute()) if path.exists()]:
        return found
    raise InputError(f"{vrt}: its tile {name:.200} is missing")


def _head(path: Path) -> bytes:
    """As much as GDAL reads to tell a format."""
    with path.open("rb") as file:
        return file.read(1024)


def _check_size(path: Path, limit: int) -> None:
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > limit:
        raise InputError(f"{path}: larger than the limit of {limit // 10**6:,} MB; crop it to the site")
