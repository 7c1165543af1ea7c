"""The labelled rows that a model learns from and is scored on."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from backanalysis.susceptibility.factors import Factor, FactorStack
from backanalysis.susceptibility.inventory import Inventory, cells_of
from backanalysis.susceptibility.study import SampleSettings

# A large landslide is one event, however many cells it covers.
MAX_CELLS_PER_LANDSLIDE = 8
LEAST_BACKGROUND = 1000


@dataclass(frozen=True)
class Samples:
    """Rows of one `group` belong to one landslide. Rows that are not `scored` serve for training only."""

    factors: tuple[Factor, ...]
    values: np.ndarray
    label: np.ndarray
    xy: np.ndarray
    group: np.ndarray
    scored: np.ndarray

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: np.ndarray) -> "Samples":
        return Samples(
            self.factors,
            self.values[rows],
            self.label[rows],
            self.xy[rows],
            self.group[rows],
            self.scored[rows],
        )

    @property
    def landslides(self) -> int:
        return len(np.unique(self.group[self.label]))

    def of_group(self, name: str) -> "Samples":
        kept = [index for index, factor in enumerate(self.factors) if factor.group == name]
        return replace(
            self, factors=tuple(self.factors[index] for index in kept), values=self.values[:, kept]
        )


def joined(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A group number for each of `count` things, shared by those linked in pairs."""
    return connected_components(coo_array((np.ones(len(first)), (first, second)), shape=(count, count)))[1]


def at_most(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= count else np.sort(rng.choice(rows, count, replace=False))


def sample_cells(
    stack: FactorStack,
    inventory: Inventory,
    searched: np.ndarray,
    flat: np.ndarray | None,
    settings: SampleSettings,
    rng: np.random.Generator,
) -> Samples:
    """Landslide cells against searched ground at large, or against the inventory's own stable places.

    Cells around small landslides, and extra cells of `flat` ground, are added for training only: a score
    measured on them would not say how the map does on the real ground.
    """
    grid, shapes, free = stack.grid, inventory.landslides, searched.copy()
    group = joined(len(shapes), *shapely.STRtree(shapes).query(shapes, "intersects"))
    chosen = at_most(np.unique(group), settings.per_class, rng)
    each = int(np.clip(settings.per_class // len(chosen), 1, MAX_CELLS_PER_LANDSLIDE))

    def take(geometries: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        owners, cells = cells_of(geometries, grid)
        usable = free[cells] & np.isin(groups[owners], chosen)
        free[cells] = False
        return _a_few_of_each(groups[owners][usable], cells[usable], each, rng)

    small = shapely.area(shapes) < settings.small_below_m2
    slide_groups, slides = take(shapes, group)
    ring_groups, rings = take(shapely.buffer(shapes[small], settings.small_radius_m), group[small])
    if len(inventory.stable):
        stable = np.unique(cells_of(inventory.stable, grid)[1])
        background = at_most(stable[free[stable]], settings.per_class, rng)
    else:
        count = min(settings.per_class, max(LEAST_BACKGROUND, 2 * len(slides)))
        background = at_most(np.flatnonzero(free), count, rng)
    free[background] = False
    level = slides[:0] if flat is None else at_most(np.flatnonzero(free & flat), len(background), rng)

    parts = [slides, rings, background, level]
    cells, part = np.concatenate(parts), np.repeat(np.arange(4), [len(part) for part in parts])
    return Samples(
        tuple(stack.factors),
        stack.at(cells),
        label=part < 2,
        xy=np.column_stack(grid.centres(*np.divmod(cells, grid.shape[1]))),
        group=np.concatenate([slide_groups, ring_groups, len(shapes) + np.arange((part >= 2).sum())]),
        scored=part % 2 == 0,
    )


def _a_few_of_each(
    groups: np.ndarray, cells: np.ndarray, each: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    cells, first = np.unique(cells, return_index=True)
    order = np.lexsort((rng.random(len(cells)), groups[first]))
    groups, cells = groups[first][order], cells[order]
    kept = np.arange(len(groups)) - np.searchsorted(groups, groups) < each
    return groups[kept], cells[kept]
