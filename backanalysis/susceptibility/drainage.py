"""Where water goes. No height is ever changed: small hollows spill, and a deep one keeps its water."""

from functools import cached_property

import numpy as np
from numba import njit

# A closed depression deeper than this is a pit or a lake basin, not noise in the DEM.
PIT_DEPTH_M = 10.0
DOWN = np.array([-1, -1, 0, 1, 1, 1, 0, -1])
ACROSS = np.array([0, 1, 1, 1, 0, -1, -1, -1])
LENGTH = np.hypot(DOWN, ACROSS)
OUTLET, _UNSEEN, _NO_GROUND = 8, 9, 10
_SLICES = 2**18


class Drainage:
    """A least-cost search from the outlets, which orders the cells so that water only runs to earlier ones.

    Arrays are flat, with a frame of no data one cell wide, so that every cell has eight neighbours.
    """

    def __init__(self, heights: np.ndarray, cell_m: float) -> None:
        framed = np.pad(heights, 1, constant_values=np.nan)
        self.shape, self.cell_m, self.heights = framed.shape, cell_m, framed.ravel()
        self.offsets = DOWN * framed.shape[1] + ACROSS
        self.order, self.spill, sumps = _flood(self.heights, self.offsets, np.empty(0, np.int64), PIT_DEPTH_M)
        if len(sumps):
            self.order, self.spill, _ = _flood(self.heights, self.offsets, sumps, PIT_DEPTH_M)

    def unframed(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(self.shape)[1:-1, 1:-1]

    def catchment_m2(self) -> np.ndarray:
        """The area above each cell, shared among lower neighbours in proportion to their gradients."""
        cells = _spread(self.heights, self.offsets, self.order, self.spill)
        return self.unframed(cells) * np.float32(self.cell_m**2)

    @cached_property
    def steepest(self) -> np.ndarray:
        """The single direction in which each cell drains."""
        return _steepest(self.heights, self.offsets, self.order, self.spill)

    def channels(self, area_m2: float) -> np.ndarray:
        """Flat and framed: the cells that drain at least this area."""
        return _gather(self.offsets, self.order, self.steepest) >= area_m2 / self.cell_m**2

    def half_basins(self, area_m2: float) -> np.ndarray:
        """A label for each bank of each reach between confluences; -1 where no channel is reached."""
        return self.unframed(_banks(self.offsets, self.order, self.steepest, self.channels(area_m2)))


@njit(cache=True, nogil=True)
def _flood(
    z: np.ndarray, offsets: np.ndarray, sumps: np.ndarray, pit_depth: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order, the direction from which each cell was reached, and the bottoms of deep hollows met.

    Cells wait in one queue for each thin slice of height, so that flats are crossed in rings.
    """
    lowest = np.nanmin(z)
    slices_per_m = (_SLICES - 1) / max(np.nanmax(z) - lowest, 1e-3)
    first, last = np.full(_SLICES + 1, -1, np.int32), np.empty(_SLICES, np.int32)
    behind, order = np.empty(z.size, np.int32), np.empty(z.size, np.int32)
    spill = np.full(z.size, _UNSEEN, np.uint8)

    def enqueue(cell: int) -> int:
        level = int((z[cell] - lowest) * slices_per_m)
        if first[level] < 0:
            first[level] = cell
        else:
            behind[last[level]] = cell
        last[level], behind[cell] = cell, -1
        return level

    spill[sumps] = OUTLET
    for cell in range(z.size):
        if np.isnan(z[cell]):
            spill[cell] = _NO_GROUND
            for offset in offsets:
                if 0 <= cell + offset < z.size and spill[cell + offset] == _UNSEEN:
                    spill[cell + offset] = OUTLET
    for outlet in np.flatnonzero(spill == OUTLET):
        enqueue(int(outlet))

    # The search runs down into each hollow that it meets: a deep one shows as a dip in the heights visited.
    bottoms, rim, bottom, level, done = [0][:0], -np.inf, -1, 0, 0
    while level < _SLICES:
        cell = first[level]
        if cell < 0:
            level += 1
            continue
        first[level], order[done] = behind[cell], cell
        done += 1
        if bottom < 0:
            rim = max(rim, z[cell])
            if z[cell] < rim - pit_depth:
                bottom = cell
                bottoms.append(cell)
        elif z[cell] < z[bottom]:
            bottom = bottoms[-1] = cell
        elif z[cell] > z[bottom] + pit_depth:
            rim, bottom = z[cell], -1
        for direction in range(8):
            neighbour = cell + offsets[direction]
            if spill[neighbour] == _UNSEEN:
                spill[neighbour] = (direction + 4) % 8
                level = min(level, enqueue(neighbour))
    return order[:done], spill, np.array(bottoms, np.int64)


@njit(cache=True, nogil=True)
def _spread(z: np.ndarray, offsets: np.ndarray, order: np.ndarray, spill: np.ndarray) -> np.ndarray:
    # Side by side, for the order jumps about the grid. A cell that has been emptied is marked as high.
    ground = np.empty((z.size, 2), np.float32)
    ground[:, 0], ground[:, 1] = z, 1
    gradient, per_length = np.empty(8, np.float32), (1 / LENGTH).astype(np.float32)
    for cell in order[::-1]:
        total = np.float32(0)
        for direction in range(8):
            drop = ground[cell, 0] - ground[cell + offsets[direction], 0]
            gradient[direction] = drop * per_length[direction] if drop > 0 else 0
            total += gradient[direction]
        if total > 0:
            share = ground[cell, 1] / total
            for direction in range(8):
                ground[cell + offsets[direction], 1] += share * gradient[direction]
        elif spill[cell] != OUTLET:
            ground[cell + offsets[spill[cell]], 1] += ground[cell, 1]
        ground[cell, 0] = np.inf
    return ground[:, 1]


@njit(cache=True)
def _steepest(z: np.ndarray, offsets: np.ndarray, order: np.ndarray, spill: np.ndarray) -> np.ndarray:
    steepest, earlier = spill.copy(), np.zeros(z.size, np.bool_)
    for cell in order:
        best = 0.0
        for direction in range(8):
            neighbour = cell + offsets[direction]
            gradient = (z[cell] - z[neighbour]) / LENGTH[direction]
            if earlier[neighbour] and gradient > best:
                best, steepest[cell] = gradient, direction
        earlier[cell] = True
    return steepest


@njit(cache=True)
def _gather(offsets: np.ndarray, order: np.ndarray, steepest: np.ndarray) -> np.ndarray:
    cells = np.zeros(steepest.size, np.int32)
    for cell in order[::-1]:
        cells[cell] += 1
        if steepest[cell] != OUTLET:
            cells[cell + offsets[steepest[cell]]] += cells[cell]
    return cells


@njit(cache=True)
def _banks(offsets: np.ndarray, order: np.ndarray, steepest: np.ndarray, channel: np.ndarray) -> np.ndarray:
    tributaries = np.zeros(steepest.size, np.uint8)
    for cell in order:
        if channel[cell] and steepest[cell] != OUTLET:
            tributaries[cell + offsets[steepest[cell]]] += 1
    labels, reaches = np.full(steepest.size, -1, np.int32), 0
    for cell in order:
        below = cell if steepest[cell] == OUTLET else cell + offsets[steepest[cell]]
        if channel[cell] and (below == cell or tributaries[below] > 1):
            labels[cell] = 2 * reaches
            reaches += 1
        elif channel[below] and not channel[cell]:
            labels[cell] = labels[below] + ((np.int64(steepest[below]) - steepest[cell]) % 8 > 4)
        else:
            labels[cell] = labels[below]
    return labels
