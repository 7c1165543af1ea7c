"""A map's folder: a new map replaces the whole of an earlier one, and nothing else."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backanalysis.errors import InputError
from backanalysis.files.writing import replacing

FORMAT_VERSION = 1
METRICS = "metrics.json"

_FORMAT = "backanalysis map"
_CASES = "blocks/*/case.toml"
_OF_EVERY_MAP = (
    "susceptibility.tif", "classes.tif", "extrapolation.tif", "susceptibility.gpkg", "deformation_areas.gpkg",
    "classes.csv", "class_statistics.csv", "samples.csv", "report.html", METRICS, "factors/*.tif",
    "shap/*.tif", "velocity_*.tif",
)  # fmt: skip
_OF_AN_OUTLOOK = (
    "probability_*.tif", "factor_of_safety_*.tif", "state.tif", "mode.tif", "joints.tif", "scale.tif",
    "toppling.tif", "volume_m3.tif", "joints.csv", "sectors.csv",
)  # fmt: skip
_OF_SCREENING = (
    *_OF_AN_OUTLOOK, *(f"scenarios/*/{name}" for name in (*_OF_AN_OUTLOOK, "change.tif")), "walls/*.tif",
    "blocks.csv", "blocks.gpkg", "blocks/*/surface.tif", _CASES,
)  # fmt: skip
# A GIS leaves pyramids and statistics beside a raster, and would show them for the next of that name.
_GIS_CACHES = (".ovr", ".aux.xml")


@dataclass(frozen=True)
class MapFolder:
    path: Path
    screened: bool

    def claim(self, inputs: set[Path]) -> None:
        """Refuse a folder in which the map would replace anything but an earlier map."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: is a file; --out names a folder")
        earlier = self._earlier_files()
        for path in sorted(self._named_like_ours(self.screened) | earlier):
            if path.resolve() in inputs or path not in earlier:
                raise InputError(
                    f"{path}: would be replaced, and is not from an earlier map; choose another --out"
                )
        written = self._record().get("cases_sha256", {})
        for name, digest in self._case_digests().items():
            if written.get(name, digest) != digest:
                raise InputError(
                    f"{self.path / name}: has been edited, and would be replaced; "
                    "move its folder elsewhere, or choose another --out"
                )
        _check_closed(earlier)
        self.path.mkdir(parents=True, exist_ok=True)

    def clear(self) -> None:
        """Remove an earlier map, so that none of its files can pass for this one's."""
        _check_closed(earlier := self._earlier_files())
        # The list goes last, in case this stops halfway.
        for path in sorted(earlier, key=lambda path: path.name == METRICS):
            for suffix in (*_GIS_CACHES, ""):
                path.with_name(path.name + suffix).unlink(missing_ok=True)
            for folder in path.relative_to(self.path).parents[:-1]:
                with suppress(OSError):  # It still holds something.
                    (self.path / folder).rmdir()
        self._unfinished.write_text("screening" if self.screened else "", encoding="utf-8")

    def finish(self, findings: dict[str, Any]) -> dict[str, Any]:
        """Write metrics.json, with the list of the map's files."""
        files = sorted({*map(self._name, self._named_like_ours(self.screened)), METRICS})
        metrics = {"format": _FORMAT, "version": FORMAT_VERSION, **findings, "files": files}
        if self.screened:
            metrics["cases_sha256"] = self._case_digests()
        with replacing(self.path / METRICS) as temporary:
            temporary.write_text(json.dumps(metrics, indent=2), encoding="utf-8")
        self._unfinished.unlink()
        return metrics

    @property
    def _unfinished(self) -> Path:
        return self.path / ".unfinished-map"

    def _name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _named_like_ours(self, screened: bool) -> set[Path]:
        patterns = {*_OF_EVERY_MAP, *(_OF_SCREENING if screened else ())}
        patterns |= {pattern.replace(".tif", ".qml") for pattern in patterns}
        return {path for pattern in patterns for path in self.path.glob(pattern)}

    def _case_digests(self) -> dict[str, str]:
        return {
            self._name(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in self.path.glob(_CASES)
        }

    def _record(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads((self.path / METRICS).read_text(encoding="utf-8"))
            if record["format"] == _FORMAT:
                return record
        return {}

    def _earlier_files(self) -> set[Path]:
        if self._unfinished.exists():
            return self._named_like_ours(bool(self._unfinished.read_text(encoding="utf-8")))
        listed = {self.path / name for name in self._record().get("files", ())}
        return listed & self._named_like_ours(screened=True)


def _check_closed(paths: set[Path]) -> None:
    """Windows will neither remove nor rename a file that a program has open, even to its own name."""
    for path in sorted(paths):
        try:
            path.replace(path)
        except PermissionError:
            raise InputError(
                f"{path}: cannot be replaced; if it is open in QGIS or Excel, close it and repeat the command"
            ) from None
