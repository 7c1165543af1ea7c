"""Layers of a lower-hemisphere, equal-area stereonet of unit radius, with north at the top."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from backanalysis.report.charts import GREY, GRID, INK, RED, Area, Axis, Chart, Labels, Layer, Line, Points
from backanalysis.slope.kinematics import apparent_dip
from backanalysis.slope.model import Array

_AROUND = np.linspace(0, 360, 181)


def project(plunge: ArrayLike, trend: ArrayLike) -> tuple[Array, Array]:
    radius = np.sqrt(2) * np.sin(np.radians(np.subtract(90, plunge)) / 2)
    return radius * np.sin(np.radians(trend)), radius * np.cos(np.radians(trend))


def poles(dip: ArrayLike, dip_direction: ArrayLike, **style: Any) -> Points:
    return Points(*project(np.subtract(90, dip), np.add(dip_direction, 180)), **style)


def great_circle(dip: float, dip_direction: float, **style: Any) -> Line:
    rake, steepness = np.radians(_AROUND / 2), np.radians(dip)
    plunge = np.degrees(np.arcsin(np.sin(rake) * np.sin(steepness)))
    turn = np.degrees(np.arctan2(np.sin(rake) * np.cos(steepness), np.cos(rake)))
    return Line(*project(plunge, dip_direction - 90 + turn), **style)


def small_circle(plunge: float, **style: Any) -> Line:
    return Line(*project(plunge, _AROUND), **style)


def zone(trend: Array, shallow: ArrayLike, steep: ArrayLike, name: str, colour: str = RED) -> list[Layer]:
    """The region between two plunges at each trend, wherever `steep` is the steeper."""
    trend, shallow, steep = np.broadcast_arrays(trend, shallow, steep)
    if not (there := steep > shallow).any():
        return []
    outline = np.r_[shallow[there], steep[there][::-1]], np.r_[trend[there], trend[there][::-1]]
    return [Area(*project(*outline), name, colour)]


def wedge_zone(face_dip: float, face_direction: float, friction_deg: float, name: str) -> list[Layer]:
    trend = face_direction + np.linspace(-90, 90, 361)
    return zone(trend, friction_deg, apparent_dip(face_dip, face_direction, trend), name)


def stereonet(layers: Sequence[Layer], height: int = 480) -> Chart:
    net: list[Layer] = [small_circle(plunge, colour=GRID, width=1) for plunge in (30, 60)]
    net += [Line(*project(0, [turn, turn + 180]), colour=GRID, width=1) for turn in range(0, 180, 30)]
    net.append(small_circle(0, colour=GREY, width=1.5))
    net.append(Labels([0, 1.07, 0, -1.08], [1.07, 0, -1.07, 0], "NESW", INK))
    axis = Axis(range=(-1.14, 1.14), hidden=True)
    return Chart(axis, axis, [*net, *layers], equal=True, height=height)
