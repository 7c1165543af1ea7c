"""The wall that each cell lies on, at bench, inter-ramp and overall scale.

A wall is followed along its fall line, up to its crest and down to its toe. The scales differ only in the
widest flat that does not end it: a ledge for a bench face, a berm for a stack, a ramp for the whole.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening.fall_lines import NO_CHORD, Limits, follow
from backanalysis.susceptibility.screening.settings import WallSettings

# Directions, dips and heights.
Points = tuple[Array, Array, Array]

SCALES = ("bench", "inter-ramp", "overall")
# Wider cells blur berms and faces into one slope.
COARSEST_CELL_M = 4.0

_WIDEST_LEDGE_M = 0.9
_BENCH_WINDOW_M = 5.0
# The numbers of benches that are tried within a higher stack, if they are this much steeper than it.
_SHORT_STACKS, _STEEPER_DEG = (2, 3, 4, 5, 6, 8, 11), 0.25


@dataclass(frozen=True)
class Chords:
    """Straight lines from toe to crest. A steeper part of a wall lies `within` another chord, and one
    that runs off the survey `is_open`: it may be higher. The `unit` of a stack is its mean bench, and that
    of an overall wall its mean stack."""

    dip_deg: Array
    height_m: Array
    crest_m: Array
    is_open: Array
    within: Array
    unit_run_m: Array
    unit_height_m: Array

    def short_stacks(self, persistence_m: float) -> Iterator[tuple[Array, Array, Array]]:
        """For two units and more: which chords hold so short a stack, and its dip and height."""
        with np.errstate(all="ignore"):
            run_m = self.height_m / np.tan(np.radians(self.dip_deg))
            run_per_m = (run_m - self.unit_run_m) / (self.height_m - self.unit_height_m)
        for count in _SHORT_STACKS:
            added_m, height_m = (count - 1) * self.unit_height_m, count * self.unit_height_m
            with np.errstate(invalid="ignore"):
                dip_deg = np.degrees(np.arctan2(height_m, self.unit_run_m + added_m * run_per_m))
            fits = (added_m > 0) & (added_m < persistence_m) & (height_m < self.height_m)
            if (is_held := fits & (dip_deg > self.dip_deg + _STEEPER_DEG)).any():
                yield is_held, dip_deg, height_m


@dataclass(frozen=True)
class Walls:
    """One scale. Each cell has its `whole` wall and its `innermost` part, which index the `chords`."""

    direction_deg: Array
    whole: Array
    innermost: Array
    chords: Chords

    @property
    def dip_deg(self) -> Array:
        return self.chords.dip_deg[self.whole]

    @property
    def height_m(self) -> Array:
        return self.chords.height_m[self.whole]

    def holds(self, cells: Array) -> Array:
        return self.whole.take(cells) != NO_CHORD

    def at(self, cells: Array) -> Points:
        return self._points(cells, self.whole.take(cells))

    def parts_at(self, cells: Array, persistence_m: float = math.inf) -> Iterator[tuple[Array, Points]]:
        """Where in `cells` there is one more steeper part, and its shape.

        A few benches are steeper than their whole stack. That matters to blocks which cannot reach its full
        height, so they count as parts, up to the height of the longest joint that has a `persistence_m`.
        """
        yield from self._around(cells, self.chords.within != NO_CHORD)
        for is_held, dip_deg, height_m in self.chords.short_stacks(persistence_m):
            for places, chord in self._wanted(cells, is_held):
                yield places, (self.direction_deg.take(cells[places]), dip_deg[chord], height_m[chord])

    def open_at(self, cells: Array) -> Iterator[tuple[Array, Points]]:
        """Likewise for the parts and whole walls that run off the survey."""
        return self._around(cells, self.chords.is_open)

    def above(self, cells: Array, levels_m: Array) -> Iterator[tuple[Array, Points]]:
        """Likewise for every part and whole wall, from these levels up to its crest."""
        for places, chord in self._outwards(cells):
            direction_deg, dip_deg, _ = self._points(cells[places], chord)
            yield places, (direction_deg, dip_deg, self.chords.crest_m[chord] - levels_m[places])

    def _around(self, cells: Array, is_wanted: Array) -> Iterator[tuple[Array, Points]]:
        for places, chord in self._wanted(cells, is_wanted):
            yield places, self._points(cells[places], chord)

    def _wanted(self, cells: Array, is_wanted: Array) -> Iterator[tuple[Array, Array]]:
        for places, chord in self._outwards(cells):
            if len(wanted := np.flatnonzero(is_wanted[chord])):
                yield places[wanted], chord[wanted]

    def _outwards(self, cells: Array) -> Iterator[tuple[Array, Array]]:
        places, chord = np.arange(len(cells)), self.innermost.take(cells)
        while len(places):
            yield places, chord
            chord = self.chords.within[chord]
            places, chord = places[chord != NO_CHORD], chord[chord != NO_CHORD]

    def _points(self, cells: Array, chord: Array) -> Points:
        return self.direction_deg.take(cells), self.chords.dip_deg[chord], self.chords.height_m[chord]


@dataclass(frozen=True)
class Terrain:
    """`fall` is the east and north drop per metre of the ground that is too gentle to be a wall.

    `cell_m` is that of the survey, which may have been resampled to finer cells.
    """

    scales: tuple[Walls, ...]
    fall: tuple[Array, Array]
    is_known: Array
    cell_m: float

    def is_blurred(self, cells: Array) -> Array:
        """Whether these cells lie on bench faces that may be steeper than the DEM can show."""
        bench = self.scales[0]
        run_m = bench.chords.height_m / np.tan(np.radians(bench.chords.dip_deg))
        return (run_m < (2 * self.cell_m if self.cell_m <= COARSEST_CELL_M else np.inf))[
            bench.whole.take(cells)
        ]

    @property
    def blurred_share(self) -> float:
        on_face = np.flatnonzero(self.scales[0].whole != NO_CHORD)
        return float(self.is_blurred(on_face).mean()) if len(on_face) else 0.0


def measure_walls(heights: Array, cell_m: float, settings: WallSettings, surveyed_at_m: float = 0) -> Terrain:
    heights = np.ascontiguousarray(heights, np.float32)
    north, east = _slopes(heights, 0) / cell_m, -_slopes(heights, 1) / cell_m
    is_known = np.isfinite(east + north + heights)
    least_slope = math.tan(math.radians(settings.least_dip_deg))
    is_steep = is_known & (east**2 + north**2 >= least_slope**2)
    steep_parts = [np.where(is_steep, part, 0) for part in (east, north)]
    scales: list[Walls] = []
    below_of, rows = np.zeros(heights.shape, np.int32), np.zeros((1, 2))
    for flat_m in (_WIDEST_LEDGE_M, settings.widest_berm_m, settings.widest_ramp_m):
        facing = [_smoothed(part, max(flat_m, _BENCH_WINDOW_M) / cell_m) for part in steep_parts]
        length = np.sqrt(facing[0] ** 2 + facing[1] ** 2)
        out_east, out_north = (part / np.maximum(length, 1e-20) for part in facing)
        waiting = (is_known if scales else is_steep) & (length > 1e-5)
        limits = Limits(least_slope * cell_m, float(settings.least_height_m), int(flat_m / cell_m), cell_m)
        innermost, rows = follow(heights, out_east, out_north, waiting, below_of, rows, limits)
        direction_deg = 180 + np.degrees(np.arctan2(-out_east, -out_north))
        scales.append(_walls(direction_deg, innermost, rows, limits))
        below_of = scales[-1].whole
    is_gentle, window = is_known & ~is_steep, settings.widest_berm_m / cell_m
    weight = np.maximum(_smoothed(is_gentle, window), 0.25)
    fall_east, fall_north = (
        _smoothed(np.where(is_gentle, part, 0), window) / weight for part in (east, north)
    )
    return Terrain(tuple(scales), (fall_east, fall_north), is_known, max(cell_m, surveyed_at_m))


def _walls(direction_deg: Array, innermost: Array, rows: Array, limits: Limits) -> Walls:
    run, height_m, crest_m, is_open, within, unit_run, unit_height_m = rows.T
    dip_deg = np.degrees(np.arctan2(height_m, run * limits.cell_m))
    dip_deg, height_m, crest_m = np.array([dip_deg, height_m, crest_m], np.float32)
    unit = np.array([unit_run * limits.cell_m, unit_height_m], np.float32)
    chords = Chords(dip_deg, height_m, crest_m, is_open > 0, within.astype(np.int32), *unit)
    # A wall's parts follow it in the table.
    whole = np.maximum.accumulate(np.where(within == NO_CHORD, np.arange(len(within)), 0))
    is_wall = height_m[whole] >= np.where(is_open[whole], 1e-6, limits.least_height_m)
    whole = np.where(is_wall, whole, NO_CHORD).astype(np.int32)[innermost]
    innermost[whole == NO_CHORD], direction_deg[whole == NO_CHORD] = NO_CHORD, np.nan
    return Walls(direction_deg, whole, innermost, chords)


def _slopes(heights: Array, axis: int) -> Array:
    """Central differences, one-sided beside a hole or an edge."""
    edge = np.float32(np.nan)
    before, after = np.diff(heights, axis=axis, prepend=edge), np.diff(heights, axis=axis, append=edge)
    return (np.where(np.isnan(before), after, before) + np.where(np.isnan(after), before, after)) / 2


def _smoothed(values: Array, window: float) -> Array:
    size = 2 * max(1, round(window / 2)) + 1
    once = uniform_filter(values.astype(np.float32), size, mode="constant")
    return uniform_filter(once, size, mode="constant")
