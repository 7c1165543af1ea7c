"""Where water goes. No height is ever changed: small hollows spill, and a deep one keeps its water."""

from functools import cached_property

import numpy as np
from numba import njit

# A closed depression deeper than this is a pit or a lake basin, not noise in the DEM.
PIT_DEPTH_M = 10.0
DOWN = np.array([-1, -1, 0, 1, 1, 1, 0, -1])
ACROSS = np.array([0, 1, 1, 1, 0, -1, -1, -1])
LENGTH = np.hypot(DOWN, ACROSS)
_PER_LENGTH = (1 / LENGTH).astype(np.float32)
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
        self.order, self.spill, sumps = self._flood([])
        if sumps:
            self.order, self.spill, _ = self._flood(sumps)

    def unframed(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(self.shape)[1:-1, 1:-1]

    def catchment_m2(self) -> np.ndarray:
        """The area above each cell, shared among lower neighbours in proportion to their gradients."""
        ground = np.ones((self.heights.size, 2), np.float32)
        ground[:, 0] = self.heights
        _spread(ground.ravel(), self.offsets, self.order, self.spill)
        return self.unframed(ground[:, 1]) * np.float32(self.cell_m**2)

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

    def _flood(self, sumps: list[int]) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """The order, the direction from which each cell was reached, and the bottoms of deep hollows met."""
        z, nothing = self.heights, np.isnan(self.heights)
        beside = nothing.copy()
        for step in (1, self.shape[1]):
            beside[step:-step] |= beside[: -2 * step] | beside[2 * step :]
        spill = np.full(z.size, _UNSEEN, np.uint8)
        spill[beside], spill[sumps], spill[nothing] = OUTLET, OUTLET, _NO_GROUND
        lowest = float(np.fmin.reduce(z))
        slicing = lowest, (_SLICES - 1) / max(float(np.fmax.reduce(z)) - lowest, 1e-3)
        order, queues = np.empty(z.size, np.int32), np.zeros(z.size, np.int32)
        heads, tails = np.zeros((2, _SLICES + 1), np.int32)
        _search(z, self.offsets, slicing, spill, queues, heads, tails, order)
        order = order[: z.size - np.count_nonzero(nothing)]
        return order, spill, _deep_hollows(z, order, PIT_DEPTH_M)


@njit(cache=True, nogil=True)
def _search(
    z: np.ndarray,
    offsets: np.ndarray,
    slicing: tuple[float, float],
    spill: np.ndarray,
    queues: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    order: np.ndarray,
) -> None:
    """Cells wait in one queue for each thin slice of height, so that flats are crossed in rings."""

    def slice_of(cell: int) -> int:
        return int((z[cell] - slicing[0]) * slicing[1])

    def enqueue(cell: int) -> int:
        level = slice_of(cell)
        queues[tails[level]] = cell
        tails[level] += 1
        return level

    for cell in range(z.size):
        if spill[cell] != _NO_GROUND:
            heads[slice_of(cell) + 1] += 1
    for level in range(1, _SLICES + 1):
        tails[level] = heads[level] = heads[level] + heads[level - 1]
    for cell in range(z.size):
        if spill[cell] == OUTLET:
            enqueue(cell)

    level = done = 0
    while level < _SLICES:
        if heads[level] == tails[level]:
            level += 1
            continue
        order[done] = cell = queues[heads[level]]
        heads[level] += 1
        done += 1
        for direction in range(8):
            neighbour = cell + offsets[direction]
            if spill[neighbour] == _UNSEEN:
                spill[neighbour] = (direction + 4) % 8
                level = min(level, enqueue(neighbour))


@njit(cache=True, nogil=True)
def _deep_hollows(z: np.ndarray, order: np.ndarray, depth: float) -> list[int]:
    """The search runs down into each hollow: a deep one shows as a dip in the heights visited."""
    bottoms, rim, bottom = [0][:0], -np.inf, -1
    for cell in order:
        if bottom < 0:
            rim = max(rim, z[cell])
            if z[cell] < rim - depth:
                bottom = cell
                bottoms.append(cell)
        elif z[cell] < z[bottom]:
            bottom = bottoms[-1] = cell
        elif z[cell] > z[bottom] + depth:
            rim, bottom = z[cell], -1
    return bottoms


@njit(cache=True, nogil=True)
def _spread(ground: np.ndarray, offsets: np.ndarray, order: np.ndarray, spill: np.ndarray) -> None:
    """`ground` holds each cell's height and then its water, side by side, for the order jumps about."""
    gradient = np.empty(8, np.float32)
    for at in range(len(order) - 1, -1, -1):
        cell, total = order[at], np.float32(0)
        for direction in range(8):
            drop = ground[2 * cell] - ground[2 * (cell + offsets[direction])]
            gradient[direction] = drop * _PER_LENGTH[direction] if drop > 0 else np.float32(0)
            total += gradient[direction]
        if total > 0:
            share = ground[2 * cell + 1] / total
            for direction in range(8):
                ground[2 * (cell + offsets[direction]) + 1] += share * gradient[direction]
        elif spill[cell] != OUTLET:
            ground[2 * (cell + offsets[spill[cell]]) + 1] += ground[2 * cell + 1]
        ground[2 * cell] = np.inf  # No water runs back to a cell that has been emptied.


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
