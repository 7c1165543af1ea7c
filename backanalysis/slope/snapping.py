"""Moving joints that just miss a toe onto it.

A millimetre decides whether a block daylights or runs under the floor, and no survey is that good.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from backanalysis.slope.model import Array
from backanalysis.slope.planes import Plane
from backanalysis.slope.solids import Joint

_EXACT_M = 1e-9


def snap_to_toes(
    joints: Sequence[Joint], toes: Array, half_length_m: float, tolerance_m: float
) -> tuple[list[Joint], list[str]]:
    """Snap to toes that run along x through the points `toes`, or with no length to those points alone.

    A joint moves if it follows a toe all the way, or if its line of intersection with another just misses.
    """
    planes: dict[int, Plane] = {}
    order = sorted(range(len(joints)), key=lambda index: joints[index].name)
    for toe in toes:
        ends = toe + np.outer([-1, 1], [half_length_m, 0, 0])
        for index in order:
            plane = joints[index].plane
            if index not in planes and np.abs(plane.height(ends)).max() <= tolerance_m:
                planes[index] = Plane.through(toe, plane.normal * [half_length_m == 0, 1, 1])
    for pair in combinations(order, 2):
        current = [planes.get(index, joints[index].plane) for index in pair]
        is_free = [index not in planes for index in pair]
        for point in _near_misses(current, is_free, toes, tolerance_m):
            if abs(point[0]) <= half_length_m:
                for index, plane in zip(pair, current, strict=True):
                    planes.setdefault(index, Plane.through(point, plane.normal))
    snapped, notes = list(joints), []
    for index, plane in planes.items():
        joint = joints[index]
        outline = joint.outline
        if outline is not None:
            outline = outline - np.outer(plane.height(outline), plane.normal)
        snapped[index] = replace(joint, plane=plane, outline=outline)
        reach = np.outer([-1, 1], [half_length_m, 0, 0]) + toes[0]
        if (moved := np.abs(plane.height(reach) - joint.plane.height(reach)).max()) > 1000 * _EXACT_M:
            notes.append(f"{joint.name} was moved by {moved:.2g} m to pass through the toe (slope.snap_m).")
    return snapped, notes


def behind_buried_tips(joints: Sequence[Joint], toes: Array, half_length_m: float, depth_m: float) -> Array:
    """A point in each wedge that plunges out of the wall, but passes under a toe by up to `depth_m`."""
    points = []
    for first, second in combinations([joint.plane for joint in joints if joint.outline is None], 2):
        line = np.cross(first.normal, second.normal)
        if line[1] * line[2] < 1e-6:
            continue
        line /= line[1]
        for toe in toes:
            sideways_and_up = np.array([first.normal, second.normal])[:, [0, 2]]
            along, rise = np.linalg.solve(sideways_and_up, [-first.height(toe), -second.height(toe)])
            if abs(along) <= half_length_m and 1000 * _EXACT_M < -rise <= depth_m:
                points.append(toe + [along, 0, rise + depth_m] + 5 * depth_m * line / np.linalg.norm(line))
    return np.reshape(points, (-1, 3))


def _near_misses(
    planes: list[Plane], is_free: list[bool], toes: Array, tolerance_m: float
) -> Iterator[Array]:
    """Points of the toes through which both planes would pass after a small shift of the free ones."""
    slopes = np.array([plane.normal[0] for plane in planes])
    # The point is the nearest to both planes, or lies on the one that may not move.
    weights = slopes * (np.ones(2) if all(is_free) else np.logical_not(is_free))
    if not any(is_free) or weights @ slopes < 1e-12:
        return
    for toe in toes:
        heights = np.array([plane.height(toe) for plane in planes])
        along = -(weights @ heights) / (weights @ slopes)
        if np.abs(heights + along * slopes).max() <= tolerance_m:
            yield toe + [along, 0, 0]
