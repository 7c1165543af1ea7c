"""The wall that each cell lies on, at bench, inter-ramp and overall scale.

A wall is followed along its fall line, up to its crest and down to its toe. The scales differ only in the
widest flat that does not end it: none for a bench face, a berm for an inter-ramp stack, a ramp for the whole.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.ndimage import uniform_filter

from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening.settings import WallSettings

SCALES = ("bench", "inter-ramp", "overall")

_BENCH_WINDOW_M = 5.0
_SAME_LINE = math.cos(math.radians(3))
_WIDEST_HOLE_CELLS = 8
# A DEM rounds off a crest or a toe over about this many steps.
_CORNER_STEPS = 3


@dataclass(frozen=True)
class Walls:
    """Toe-to-crest chords, NaN off the walls. One that runs off the survey `is_open`: it may be higher."""

    dip_deg: Array
    direction_deg: Array
    height_m: Array
    is_open: Array


@dataclass(frozen=True)
class Terrain:
    """`fall` is the east and north drop per metre of the ground that is too gentle to be a wall."""

    scales: tuple[Walls, ...]
    fall: tuple[Array, Array]
    is_known: Array
    cell_m: float

    @property
    def unresolved_share(self) -> float:
        """The share of bench faces under two cells wide, whose dip the DEM understates."""
        bench = self.scales[0]
        on_face = np.isfinite(bench.height_m)
        run_m = bench.height_m[on_face] / np.tan(np.radians(bench.dip_deg[on_face]))
        return float((run_m < 2 * self.cell_m).mean()) if len(run_m) else 0.0


def measure_walls(heights: Array, cell_m: float, settings: WallSettings) -> Terrain:
    heights = np.ascontiguousarray(heights, np.float32)
    north, east = _slopes(heights, 0) / cell_m, -_slopes(heights, 1) / cell_m
    is_known = np.isfinite(east + north + heights)
    least_slope = math.tan(math.radians(settings.least_dip_deg))
    is_steep = is_known & (np.hypot(east, north) >= least_slope)
    scales = []
    for flat_m in (0.0, settings.widest_berm_m, settings.widest_ramp_m):
        window = max(flat_m, _BENCH_WINDOW_M) / cell_m
        facing = [_smoothed(np.where(is_steep, part, 0), window) for part in (east, north)]
        length = np.hypot(*facing)
        starts = is_steep if flat_m == 0 else is_known & (length > 1e-5)
        out_east, out_north = (part / np.maximum(length, 1e-20) for part in facing)
        run, height, is_open = _follow(
            heights, out_east, out_north, starts, least_slope * cell_m, int(flat_m / cell_m)
        )
        height[~starts | ((height < settings.least_height_m) & ~is_open) | (height <= 0)] = np.nan
        dip = np.degrees(np.arctan2(height, run * np.float32(cell_m)))
        direction = np.where(np.isnan(height), np.nan, np.degrees(np.arctan2(out_east, out_north)) % 360)
        scales.append(Walls(dip, direction, height, is_open))
    is_gentle, window = is_known & ~is_steep, settings.widest_berm_m / cell_m
    weight = np.maximum(_smoothed(is_gentle, window), 0.25)
    fall_east, fall_north = (
        _smoothed(np.where(is_gentle, part, 0), window) / weight for part in (east, north)
    )
    return Terrain(tuple(scales), (fall_east, fall_north), is_known, cell_m)


def _slopes(heights: Array, axis: int) -> Array:
    """Central differences, one-sided beside a hole or an edge."""
    edge = np.float32(np.nan)
    before, after = np.diff(heights, axis=axis, prepend=edge), np.diff(heights, axis=axis, append=edge)
    return (np.where(np.isnan(before), after, before) + np.where(np.isnan(after), before, after)) / 2


def _smoothed(values: Array, window: float) -> Array:
    size = 2 * max(1, round(window / 2)) + 1
    once = uniform_filter(values.astype(np.float32), size, mode="constant")
    return uniform_filter(once, size, mode="constant")


@njit(cache=True, nogil=True)
def _follow(
    heights: Array, out_east: Array, out_north: Array, starts: Array, least_rise: float, widest_flat: int
) -> tuple[Array, Array, Array]:
    """Each cell's run in cells, height and openness. One walk serves all the cells along its line."""
    rows, columns = heights.shape
    run, height = np.zeros_like(heights), np.zeros_like(heights)
    is_open = np.zeros(heights.shape, np.bool_)
    middle = rows + columns + _WIDEST_HOLE_CELLS
    profile = np.empty(2 * middle + 1)
    for row in range(rows):
        for column in range(columns):
            if not starts[row, column] or height[row, column] > 0:
                continue
            east, north = out_east[row, column], out_north[row, column]
            limits = (least_rise, widest_flat)
            down, near_down, open_down = _walk(heights, row, column, -north, east, -1, limits, profile)
            up, near_up, open_up = _walk(heights, row, column, north, -east, 1, limits, profile)
            on_face = near_down == 0 or near_up == 0
            if not (on_face or (min(near_down, near_up) > 0 and near_down + near_up <= widest_flat)):
                continue
            line_run, line_height = _chord(profile[middle - down : middle + up + 1])
            for step in range(-down, up + 1):
                i, j = round(row + step * north), round(column - step * east)
                if not (0 <= i < rows and 0 <= j < columns) or height[i, j] > 0:
                    continue
                if step == 0 or out_east[i, j] * east + out_north[i, j] * north > _SAME_LINE:
                    run[i, j], height[i, j], is_open[i, j] = line_run, line_height, open_down or open_up
    return run, height, is_open


@njit(cache=True, nogil=True)
def _walk(
    heights: Array,
    row: int,
    column: int,
    per_row: float,
    per_column: float,
    sense: int,
    limits: tuple[float, int],
    profile: Array,
) -> tuple[int, int, bool]:
    """Fill half of `profile`, uphill if `sense` is 1. Returns the steps to the wall's end, the flat steps
    before it starts (-1 if it never does), and whether the survey ends on it."""
    least_rise, widest_flat = limits
    middle = len(profile) // 2
    profile[middle] = heights[row, column]
    end, start, known, step = 0, -1, 0, 0
    while known - end <= widest_flat:
        step += 1
        level = _level(heights, row + step * per_row, column + step * per_column)
        if math.isnan(level):
            if step - known > _WIDEST_HOLE_CELLS:
                return end, start, known == end
            continue
        rise = (level - profile[middle + sense * known]) / (step - known)
        for between in range(known + 1, step + 1):
            profile[middle + sense * between] = level - rise * (step - between)
        if sense * rise >= least_rise and sense * (level - profile[middle + sense * end]) > 0:
            start = known if start < 0 else start
            end = step
        known = step
    # The step past the last steep one holds the rest of the rounded corner.
    rounds_off = sense * (profile[middle + sense * (end + 1)] - profile[middle + sense * end]) > 0
    return end + rounds_off, start, False


@njit(cache=True, nogil=True)
def _level(heights: Array, row: float, column: float) -> float:
    rows, columns = heights.shape
    if not (-1e-3 <= row <= rows - 0.999 and -1e-3 <= column <= columns - 0.999):
        return math.nan
    i, j = min(int(row), rows - 2), min(int(column), columns - 2)
    down, across = row - i, column - j
    upper = heights[i, j] * (1 - across) + heights[i, j + 1] * across
    lower = heights[i + 1, j] * (1 - across) + heights[i + 1, j + 1] * across
    return upper * (1 - down) + lower * down


@njit(cache=True, nogil=True)
def _chord(profile: Array) -> tuple[float, float]:
    """The run and height from toe to crest, with both corners sharpened to the face beside them."""
    steps = len(profile) - 1
    run = float(steps)
    for first, corner in ((0, min(_CORNER_STEPS, steps // 2)), (1, min(_CORNER_STEPS, (steps + 1) // 2))):
        steepest = rise = 0.0
        for offset in range(min(corner + 1, steps)):
            at = steps - 1 - offset if first else offset
            steepest = max(steepest, profile[at + 1] - profile[at])
            rise += (profile[at + 1] - profile[at]) * (offset < corner)
        if steepest > 0:
            run -= corner - max(rise, 0.0) / steepest
    return run, profile[-1] - profile[0]
