"""Faults whose positions are known, and the groups of them that could bound a block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from backanalysis.case.geometry import parse_geometry
from backanalysis.case.geometry_layouts import place_joints
from backanalysis.errors import InputError
from backanalysis.files.rasters import Dem
from backanalysis.slope.model import Array
from backanalysis.slope.planes import Frame, GeometryError, Plane
from backanalysis.susceptibility.screening.domains import Domain

MOST_FAULTS_ON_A_BLOCK = 4
MAX_FAULT_GROUPS = 4000


@dataclass(frozen=True)
class Fault:
    """`plane` has an upward normal. `outline` holds the corners of a fault that ends."""

    name: str
    set: str
    plane: Plane
    outline: Array | None

    def reaches(self, points: Array) -> Array:
        """Whether it extends to each of these points of its plane."""
        if self.outline is None:
            return np.ones(len(points), bool)
        axes = self.plane.axes()
        return shapely.contains_xy(shapely.Polygon(self.outline @ axes.T), points @ axes.T)


def read_faults(
    tables: Sequence[Mapping[str, Any]], domains: Sequence[Domain], dem: Dem, source: str, folder: Path
) -> list[Fault]:
    """Faults are written like a case's [[joints]], and placed by the same code."""
    if not tables:
        return []
    if dem.grid.crs != dem.native.crs:
        raise InputError(
            f"{source}: screening.faults: positions are in metres, and {dem.source} is not; "
            "reproject it to the faults' coordinate system"
        )
    world = Frame(np.zeros(3), np.eye(3))
    try:
        geometry = parse_geometry({"slope": {"surface": ""}, "joints": tables}, source, folder)
        placed = place_joints(geometry.slope, geometry.joints, folder)
    except (InputError, GeometryError) as error:
        text = str(error) if isinstance(error, InputError) else f"{source}: {error}"
        raise InputError(text.replace(f"{source}: joints", f"{source}: screening.faults")) from None
    known = sorted({name for domain in domains for name in domain.materials})
    faults = []
    for number, (table, joint) in enumerate(zip(geometry.joints, placed, strict=True), start=1):
        if table.set not in known:
            raise InputError(f"{source}: screening.faults[{number}].set: choose from {', '.join(known)}")
        in_world = joint.in_frame(world)
        faults.append(Fault(table.name, str(table.set), in_world.plane, in_world.outline))
    if (count := len(fault_groups(faults))) > MAX_FAULT_GROUPS:
        raise InputError(
            f"{source}: screening.faults: {count:,} groups of them could bound a block, over the limit of "
            f"{MAX_FAULT_GROUPS:,}; give each its radius_m, or map one wall at a time"
        )
    return faults


def fault_groups(faults: Sequence[Fault]) -> list[tuple[int, ...]]:
    """The sets of faults that come near enough to each other to bound one block."""

    def meet(first: Fault, second: Fault) -> bool:
        if first.outline is None or second.outline is None:
            return True
        low = np.maximum(first.outline.min(0), second.outline.min(0))
        return bool((low <= np.minimum(first.outline.max(0), second.outline.max(0))).all())

    meets = np.array([[meet(first, second) for second in faults] for first in faults])
    groups = (
        g for size in range(1, MOST_FAULTS_ON_A_BLOCK + 1) for g in combinations(range(len(faults)), size)
    )
    # One fault, the base, meets all the rest; two sides need not meet each other.
    return [group for group in groups if meets[np.ix_(group, group)].all(1).any()]
