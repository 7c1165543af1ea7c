"""The landslides that lie on searched ground, and whether they are enough to learn from."""

from dataclasses import dataclass

import numpy as np
import shapely

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.rasters import Dem
from backanalysis.susceptibility import inventory as inventories
from backanalysis.susceptibility.inventory import Inventory, cells_of, read_inventory
from backanalysis.susceptibility.sources import InventorySource
from backanalysis.susceptibility.study import Study

LEAST_LANDSLIDES = 10


class TooFewSamples(InputError):
    """No model can be both fitted and tested."""


@dataclass(frozen=True)
class Survey:
    """The inventories, cut to the searched ground. They are read first, so that a bad one fails at once."""

    inventory: Inventory
    later: Inventory | None
    searched: np.ndarray

    @property
    def inventories(self) -> list[Inventory]:
        return [self.inventory, self.later] if self.later else [self.inventory]

    def without(self, failures: list[shapely.Geometry], dem: Dem) -> "Survey":
        """A failure that calibrated the mechanics would score them on what they were fitted to."""
        near = shapely.buffer(shapely.union_all(failures), dem.grid.cell_m)
        used, searched = shapely.intersects(self.inventory.landslides, near), self.searched.copy()
        if used.any():
            emit(Note(f"Landslides left out of learning and scoring, for the calibration: {used.sum()}"))
        _, spent = cells_of(np.array([*failures, *self.inventory.landslides[used]], object), dem.grid)
        searched[spent] = False
        later = self.later and self.later.only(~shapely.intersects(self.later.landslides, near))
        return Survey(self.inventory.only(~used), later, searched)


def read_survey(study: Study, source: InventorySource, dem: Dem) -> Survey:
    area, later = study.settings.area, study.settings.later_inventory
    searched = np.isfinite(dem.heights).ravel()
    if area:
        searched &= inventories.searched_cells(area, study, dem.grid).ravel()
    inventory = _within(read_inventory(source, study, dem.grid), searched, dem)
    if not area and not len(inventory.stable) and len(inventory) >= LEAST_LANDSLIDES:
        hull = shapely.GeometryCollection(list(inventory.landslides)).convex_hull
        if (share := hull.area / (searched.sum() * dem.grid.cell_m**2)) < 0.5:
            text = f"The landslides span only {share:.0%} of the DEM, all of which counts as searched"
            emit(Note(f"{text}. If it was not, outline the searched ground with --area.", warning=True))
    return Survey(
        inventory, _within(read_inventory(later, study, dem.grid), searched, dem) if later else None, searched
    )


def _within(inventory: Inventory, searched: np.ndarray, dem: Dem) -> Inventory:
    owners, cells = cells_of(inventory.landslides, dem.grid)
    inside = np.isin(np.arange(len(inventory)), owners[searched[cells]])
    if not inside.any():
        raise InputError(
            f"{inventory.source}: none of its {len(inventory)} landslides lies on the searched part of "
            "the DEM; check its coordinate system (crs = in a study file)"
        )
    if not inside.all():
        text = f"{(~inside).sum()} of {len(inside)} landslides lie off the searched ground and are left out"
        emit(Note(f"{inventory.source}: {text}", warning=True))
    return inventory.only(inside)


def require_landslides(count: int, source: str) -> None:
    if count < LEAST_LANDSLIDES:
        raise TooFewSamples(
            f"{source}: {count} separate landslides are too few to fit a model and test it; "
            f"at least {LEAST_LANDSLIDES} are needed, and 50 or more are advisable"
        )
