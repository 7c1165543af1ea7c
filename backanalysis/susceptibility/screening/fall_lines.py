"""Walls along the fall lines of a DEM: where each ends, and which parts of it are steeper than the whole.

Compiled, since each step of a walk depends on the last. Distances in plan are in cells, heights in metres.
A line is a row, a column, and the change in each over one step.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from backanalysis.slope.model import Array

Line = tuple[int, int, float, float]
# The run, the height, the crest's level, 1 if it runs off the survey, the chord around it, and the mean
# run and height of the walls that it is made of, at the scale below.
Chord = tuple[float, float, float, float, float, float, float]

# The first chord stands for no wall at all.
NO_CHORD = 0

_SAME_LINE = math.cos(math.radians(3))
_WIDEST_HOLE_CELLS = 8
# A DEM rounds off a crest or a toe over about this many steps.
_CORNER_STEPS = 3
_TRIAL_DIP_STEP = math.radians(2.5)
# A part is steeper than the chord around it by this angle, and stands out of it by this far, or by a cell.
_STEEPER, _STANDS_OUT_M = math.radians(1), 1.0
# A part that is not this much higher than a wall of the scale below is that wall.
_HIGHER = 1.1

_compiled = njit(cache=True, nogil=True, error_model="numpy")


class Limits(NamedTuple):
    """`least_rise` is that of one step on a wall. `widest_flat` is the most steps that do not end one."""

    least_rise: float
    least_height_m: float
    widest_flat: int
    cell_m: float


class Reach(NamedTuple):
    """One way along a line, in steps: to the wall's start (-1 if it has none), to its end, across the widest
    flat within it, and from its end to the survey's (infinite if the survey goes on)."""

    start: int
    end: int
    widest_flat: int
    margin: float


@_compiled
def follow(
    heights: Array,
    out_east: Array,
    out_north: Array,
    waiting: Array,
    below_of: Array,
    below_rows: Array,
    limits: Limits,
) -> tuple[Array, Array]:
    """The innermost chord over each cell that is `waiting`, and the chords as rows.

    `below_of` indexes each cell's wall at the scale below in `below_rows`, whose run and height are NaN off
    the walls, and 0 at the lowest scale. One walk serves all the cells along its line.
    """
    rows, columns = heights.shape
    chord_of = np.full(heights.shape, NO_CHORD, np.int32)
    chords = [(math.nan, math.nan, math.nan, 0.0, float(NO_CHORD), math.nan, math.nan)]
    middle = rows + columns + _WIDEST_HOLE_CELLS
    profile, below = np.empty(2 * middle + 1), np.empty((2 * middle + 1, 2))
    owners = np.empty(len(profile), np.int32)
    for row, column in np.ndindex(rows, columns):
        if not waiting[row, column]:
            continue
        east, north = float(out_east[row, column]), float(out_north[row, column])
        on_face = not math.isnan(below_rows[below_of[row, column], 1])
        down = _walk(heights, (row, column, -north, east), -1, on_face, limits, profile)
        up = _walk(heights, (row, column, north, -east), 1, on_face, limits, profile)
        is_between = min(down.start, up.start) >= 0 and down.start + up.start <= limits.widest_flat
        is_wall = is_between or (on_face and (down.start == 0 or up.start == 0))
        # Off a wall, the rest of this flat is off it too.
        first, last = (-down.end, up.end) if is_wall else (-max(down.start - 2, 0), max(up.start - 2, 0))
        line, own = (row, column, north, -east), slice(middle + first, middle + last + 1)
        if is_wall:
            for step in range(first, last + 1):
                wall = below_of[_cell(line, step, rows, columns)]
                below[middle + step, 0], below[middle + step, 1] = below_rows[wall, 0], below_rows[wall, 1]
            # Where the survey ends on a flat no wider than the wall's own, the wall may go on.
            flat = max(down.widest_flat, up.widest_flat)
            open_ends = down.margin <= flat, up.margin <= flat
            _add_chords(profile[own], below[own], open_ends, limits, owners[own], chords)
        for step in range(first, last + 1):
            at = _cell(line, step, rows, columns)
            if waiting[at] and (step == 0 or out_east[at] * east + out_north[at] * north > _SAME_LINE):
                waiting[at] = not (is_wall or math.isnan(below_rows[below_of[at], 1]))
                chord_of[at] = owners[middle + step] if is_wall else NO_CHORD
    return chord_of, np.array(chords)


@_compiled
def _cell(line: Line, step: int, rows: int, columns: int) -> tuple[int, int]:
    row, column, per_row, per_column = line
    i, j = int(row + step * per_row + 0.5), int(column + step * per_column + 0.5)
    return min(max(i, 0), rows - 1), min(max(j, 0), columns - 1)


@_compiled
def _walk(heights: Array, line: Line, sense: int, on_face: bool, limits: Limits, profile: Array) -> Reach:
    """Fill half of `profile`, uphill if `sense` is 1. Past a flat, only a climb as high as a wall carries
    the wall on, so that rough ground behind a crest does not flatten it."""
    row, column, per_row, per_column = line
    middle = len(profile) // 2
    profile[middle] = last = at_end = at_foot = heights[row, column]
    start, end, foot, known, step, widest_flat = -1, 0, 0, 0, 0, 0
    while foot - end <= limits.widest_flat:
        step += 1
        level = _level(heights, row + step * per_row, column + step * per_column)
        if math.isnan(level):
            if step - known > _WIDEST_HOLE_CELLS:
                return Reach(start, end, widest_flat, float(foot - end))
            continue
        rise = level - last if step == known + 1 else (level - last) / (step - known)
        for between in range(known + 1, step + 1):
            profile[middle + sense * between] = level - rise * (step - between)
        climbed = sense * (level - at_foot)
        goes_on = (known == end and (on_face or end > 0)) or climbed >= limits.least_height_m
        if climbed < limits.least_rise * (step - foot):
            foot, at_foot = step, level
        elif goes_on and sense * (level - at_end) > 0:
            start, widest_flat = foot if start < 0 else start, max(widest_flat, foot - end)
            end, at_end, foot, at_foot = step, level, step, level
        known, last = step, level
    # The step past the last steep one holds the rest of the rounded corner.
    rounds_off = sense * (profile[middle + sense * (end + 1)] - at_end) > 0
    return Reach(start, end + rounds_off, widest_flat, math.inf)


@njit(inline="always")
def _level(heights: Array, row: float, column: float) -> float:
    rows, columns = heights.shape
    if not (-1e-3 <= row <= rows - 0.999 and -1e-3 <= column <= columns - 0.999):
        return math.nan
    i, j = min(int(row), rows - 2), min(int(column), columns - 2)
    down, across = row - i, column - j
    upper = heights[i, j] * (1 - across) + heights[i, j + 1] * across
    lower = heights[i + 1, j] * (1 - across) + heights[i + 1, j + 1] * across
    return upper * (1 - down) + lower * down


@_compiled
def _add_chords(
    profile: Array,
    below: Array,
    open_ends: tuple[bool, bool],
    limits: Limits,
    owners: Array,
    chords: list[Chord],
) -> None:
    """Append a wall's chord and those of its steeper parts, and name each point's innermost in `owners`.

    A joint cuts its thickest block from the stretch that rises most above the joint's own slope. So each
    of a ladder of trial dips gives such stretches, and those of a steeper dip lie within them.
    """
    owners[:] = len(chords)
    chords.append(_chord(profile, below, open_ends[0] or open_ends[1], NO_CHORD))
    stretches = [(0, len(profile) - 1, math.atan(limits.least_rise / limits.cell_m))]
    while stretches:
        first, last, dip = stretches.pop()
        while first < last and dip < math.pi / 2 - _TRIAL_DIP_STEP:
            toe, crest = _next_stretch(profile, first, last, math.tan(dip) * limits.cell_m)
            is_whole, first = crest - toe == len(profile) - 1, max(crest, toe + 1)
            stretch = profile[toe : crest + 1]
            if stretch[-1] - stretch[0] < max(limits.least_height_m, _HIGHER * _least(below[toe:crest, 1])):
                continue
            around = int(owners[(toe + crest) // 2])
            if not is_whole and _stands_out(stretch, chords[around], limits.cell_m):
                owners[toe : crest + 1] = len(chords)
                is_open = (open_ends[0] and toe <= 1) or (open_ends[1] and crest >= len(profile) - 2)
                chords.append(_chord(stretch, below[toe : crest + 1], is_open, around))
            stretches.append((toe, crest, _next_dip(stretch, dip, limits.cell_m)))


@_compiled
def _next_stretch(profile: Array, first: int, last: int, rise: float) -> tuple[int, int]:
    """The toe and crest of the first stretch that gains on a line of this `rise` a step."""
    while first < last and profile[first + 1] - profile[first] <= rise:
        first += 1
    crest, most = first, 0.0
    for at in range(first + 1, last + 1):
        gain = profile[at] - profile[first] - rise * (at - first)
        if gain < 0:
            break
        if gain > most:
            crest, most = at, gain
    return first, crest


@_compiled
def _next_dip(stretch: Array, dip: float, cell_m: float) -> float:
    """The next trial dip that could split the stretch: no gentler line cuts off either of its ends."""
    steps, gentlest = len(stretch) - 1, math.inf
    for at in range(1, steps + 1):
        gentlest = min(gentlest, min(stretch[at] - stretch[0], stretch[steps] - stretch[steps - at]) / at)
    return max(dip, math.atan(gentlest / cell_m)) + _TRIAL_DIP_STEP


@_compiled
def _least(below_m: Array) -> float:
    """The lowest of the walls under a stretch, whose toe may belong to another; 0 if there is none."""
    least = math.inf
    for height in below_m[1:]:
        least = height if height < least else least
    return least if least < math.inf else 0.0


@_compiled
def _stands_out(stretch: Array, around: Chord, cell_m: float) -> bool:
    run_m, height = (len(stretch) - 1) * cell_m, stretch[-1] - stretch[0]
    around_run_m, around_height = around[0] * cell_m, around[1]
    is_steeper = math.atan2(height, run_m) >= math.atan2(around_height, around_run_m) + _STEEPER
    return is_steeper and height * around_run_m / around_height - run_m >= max(_STANDS_OUT_M, cell_m)


@_compiled
def _chord(profile: Array, below: Array, is_open: bool, around: int) -> Chord:
    """From toe to crest, with both corners sharpened to the face beside them."""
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
    below_run, below_m = float(np.nanmean(below[:, 0])), float(np.nanmean(below[:, 1]))
    return run, profile[-1] - profile[0], profile[-1], 1.0 * is_open, float(around), below_run, below_m
