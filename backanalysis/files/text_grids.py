"""GDAL reads a text grid without complaint when a value is lost, doubled or mistyped, and shifts the rest."""

import re
from pathlib import Path

from backanalysis.errors import InputError

_DIGITS = b"0123456789+-.eE \t\r\n"
# By driver: the lines of the header, and what a number may be made of. Esri's may have a decimal comma.
_FORMATS = {
    "AAIGrid": (rb"(\s*(n(cols|rows)|[xy]llc|cellsize|d[xy]\s|nodata)[^\r\n]*)+", _DIGITS + b","),
    "GSAG": (rb"DSAA(\s+\S+){8}", _DIGITS),
}
_NO_VALUE = (b"nan", b"-nan", b"null")


def check_text_grid(path: Path, driver: str, shape: tuple[int, int]) -> None:
    """Esri's and Surfer's grids must hold one number for each cell. Other formats pass."""
    if driver not in _FORMATS:
        return
    (pattern, allowed), count = _FORMATS[driver], 0
    with path.open("rb") as file:
        header = found[0] if (found := re.match(pattern, file.read(1024), re.IGNORECASE)) else b""
        file.seek(len(header))
        for number, line in enumerate(file, header.count(b"\n") + 1):
            values = line.rstrip(b"\x1a").split()  # Old programs end a file with this mark.
            count += len(values)
            for value in values if line.translate(None, allowed) else ():
                if value.translate(None, allowed) and value.lower() not in _NO_VALUE:
                    raise InputError(
                        f"{path}, line {number}: {value[:40].decode('latin-1')!r} is not a number"
                    )
    if count != shape[0] * shape[1]:
        promised = f"its header promises {shape[0]:,} rows of {shape[1]:,}"
        raise InputError(f"{path}: holds {count:,} values, but {promised}; export it again")
