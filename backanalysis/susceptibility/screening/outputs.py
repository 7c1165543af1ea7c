"""The files of a screening. Every raster names the campaigns and the conditions that it came from."""

from __future__ import annotations

import colorsys
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import rasterio
import shapely

from backanalysis.files.rasters import NO_CLASS, Dem
from backanalysis.files.styles import DIVERGING, LOW_TO_HIGH, Classes, Ramp
from backanalysis.files.tables import FOR_EXCEL, write_table
from backanalysis.files.vectors import write_vector
from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening.domains import Domain
from backanalysis.susceptibility.screening.layers import Layers
from backanalysis.susceptibility.screening.ranking import LocatedBlock
from backanalysis.susceptibility.screening.results import LIMITS, STATES, Conditions, described, rounded
from backanalysis.susceptibility.screening.rock import MODES, Mechanism, mechanisms_of
from backanalysis.susceptibility.screening.sectors import Sector, SectorWall
from backanalysis.susceptibility.screening.walls import SCALES, Terrain

SCENARIOS, BLOCKS = "scenarios", "blocks"


class Writer:
    """Writes one outlook's rasters into `folder`."""

    def __init__(self, dem: Dem, folder: Path, domains: Sequence[Domain], conditions: Conditions) -> None:
        self.dem, self.folder = dem, folder
        campaigns = {domain.name: domain.calibration.record for domain in domains if domain.calibration}
        self.tags = {"campaigns": json.dumps(campaigns), "conditions": str(conditions), "limits": LIMITS}
        self.mechanisms = [each for domain in domains for each in mechanisms_of(domain.structures)]
        folder.mkdir(parents=True, exist_ok=True)

    def raster(self, name: str, values: Array, style: Ramp | Classes) -> None:
        path = self.folder / f"{name}.tif"
        self.dem.write(path, values, style)
        with rasterio.open(path, "r+") as file:
            file.update_tags(**self.tags)

    def layers(self, layers: Layers) -> None:
        self.raster("probability_of_failure", layers.probability, Ramp("Probability of failure"))
        self.raster(
            "state", layers.state, Classes("State", {int(key): entry for key, entry in STATES.items()})
        )
        for name, values in (("median", layers.median), ("p05", layers.low)):
            style = Ramp(f"Factor of safety, {name}", 0.5, 2.0, LOW_TO_HIGH[::-1])
            self.raster(f"factor_of_safety_{name}", np.where(np.isinf(values), np.nan, values), style)
        largest = float(np.nan_to_num(layers.volume_m3).max())
        self.raster("volume_m3", layers.volume_m3, Ramp("Governing volume (m3)", 0, largest or 1))
        self.raster("toppling", layers.topples, _classes("Toppling", ["Not possible", "Possible"]))
        self.raster("scale", layers.scale, _classes("Governing scale", SCALES))
        for scale, values in zip(SCALES, layers.by_scale, strict=True):
            self.raster(
                f"probability_{scale.replace('-', '_')}", values, Ramp(f"Probability of failure, {scale}")
            )
        self._governing(layers)

    def walls(self, terrain: Terrain) -> None:
        (self.folder / "walls").mkdir(exist_ok=True)
        for scale, walls in zip(SCALES, terrain.scales, strict=True):
            highest = float(np.nan_to_num(walls.height_m).max()) or 1
            for key, top in (("dip_deg", 90), ("direction_deg", 360), ("height_m", highest)):
                self.raster(f"walls/{scale.replace('-', '_')}_{key}", getattr(walls, key), Ramp(key, 0, top))

    def change(self, change: Array) -> None:
        self.raster("change", change, Ramp("Change in probability of failure", -1, 1, DIVERGING))

    def _governing(self, layers: Layers) -> None:
        """Codes start at 1; 0 is where no block can form."""
        is_unknown = layers.state == NO_CLASS
        modes = np.array([MODES.index(each.mode) + 1 for each in self.mechanisms] + [0], np.uint8)
        style = _classes("Governing mode", ["none", *MODES])
        self.raster("mode", np.where(is_unknown, NO_CLASS, modes[layers.mechanism]), style)
        counts = np.bincount(layers.mechanism.ravel() + 1, minlength=len(self.mechanisms) + 1)[1:]
        listed = np.sort(np.argsort(-counts, kind="stable")[: NO_CLASS - 1])
        codes = np.full(len(modes), NO_CLASS, np.uint8)
        codes[listed], codes[-1] = np.arange(1, len(listed) + 1), 0
        style = _classes("Governing joints", ["none", *(described(self.mechanisms[at]) for at in listed)])
        self.raster("joints", np.where(is_unknown, NO_CLASS, codes[layers.mechanism]), style)
        write_table(
            self.folder / "joints.csv",
            ["code", "block"],
            [(k, v[0]) for k, v in style.entries.items()],
            FOR_EXCEL,
        )

    def sectors(self, sectors: Sequence[Sector]) -> None:
        rows = [
            row
            for rank, sector in enumerate(sectors, start=1)
            for row in _sector_rows(rank, sector, self.dem)
        ]
        headers = list(dict.fromkeys(key for row in rows for key in row)) or ["rank", "sector"]
        write_table(
            self.folder / "sectors.csv",
            headers,
            [[row.get(key) for key in headers] for row in rows],
            FOR_EXCEL,
        )


def write_blocks(out: Path, blocks: Sequence[LocatedBlock], dem: Dem) -> None:
    rows = [
        {
            "block": block.name,
            "probability": block.probability,
            "volume_m3": round(block.piece.volume_m3),
            "factor_of_safety": round(block.factor, 3),
            "factor_of_safety_p05": round(block.low, 3),
            "faults": "; ".join(fault.name for fault in block.piece.faults),
            "slides_on": "; ".join(block.slides_on) or "lifts off",
            **dict(zip("xyz", block.piece.inside.round(1).tolist(), strict=True)),
            "fe_srf": math.nan if block.srf is None else round(block.srf, 3),
            "fe_finding": block.finding,
            "case": block.case.relative_to(out).as_posix() if block.case else "",
        }
        for block in blocks
    ]
    write_table(out / "blocks.csv", list(rows[0]), [list(row.values()) for row in rows], FOR_EXCEL)
    crs = dem.grid.crs.to_wkt() if dem.grid.crs else None
    write_vector(
        out / "blocks.gpkg", gpd.GeoDataFrame(rows, geometry=[b.piece.footprint for b in blocks], crs=crs)
    )


def _sector_rows(rank: int, sector: Sector, dem: Dem) -> Iterator[dict[str, Any]]:
    shares = {f"share_{key}": round(getattr(sector, key), 3) for key in ("unstable", "toppling", "unknown")}
    centre = gpd.GeoSeries([shapely.Point(sector.centre)], crs=dem.grid.crs)
    x, y = (centre.to_crs(dem.native.crs) if dem.native.crs else centre)[0].coords[0]
    place = {"x": round(x, 6), "y": round(y, 6), "area_m2": round(sector.area_m2)}
    for wall in sector.walls or [None]:
        own = _wall_row(wall) | {"governs": wall is sector.worst} if wall else {}
        yield {"rank": rank, "sector": sector.name, **own, **shares, **place}


def _wall_row(wall: SectorWall) -> dict[str, Any]:
    mechanism: Mechanism | None = wall.now.mechanism
    row = {
        "scale": wall.scale_name,
        "probability": round(wall.now.probability, 3),
        "volume_m3": rounded(wall.now.volume_m3),
        "factor_of_safety_median": _finite(wall.now.median),
        "factor_of_safety_p05": _finite(wall.now.low),
        "mode": mechanism.mode if mechanism else "no block",
        "joints": "; ".join(mechanism.joints) if mechanism else "",
        "dip_deg": round(wall.dip_deg, 1),
        "dip_direction_deg": round(wall.direction_deg),
        "height_m": round(wall.height_m, 1),
    }
    if wall.uncalibrated:
        row["probability_uncalibrated"] = round(wall.uncalibrated.probability, 3)
        row["factor_of_safety_median_uncalibrated"] = _finite(wall.uncalibrated.median)
    if wall.steepest_deg is not None:
        row["steepest_dip_deg"] = "none" if math.isnan(wall.steepest_deg) else wall.steepest_deg
    return row


def _finite(factor: float) -> float | None:
    return round(factor, 3) if math.isfinite(factor) else None


def _classes(title: str, labels: Sequence[str]) -> Classes:
    def colour(code: int) -> str:
        parts = colorsys.hsv_to_rgb(code * 0.618 % 1, 0.65 if code else 0.0, 0.85)
        return "#" + bytes(round(255 * part) for part in parts).hex()

    return Classes(title, {code: (label, colour(code)) for code, label in enumerate(labels)})
