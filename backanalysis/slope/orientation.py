"""Dip and dip direction in degrees, and the vectors they stand for: x east, y north, z up."""

import re

import numpy as np
from numpy.typing import ArrayLike

from backanalysis.slope.model import Array

_ORIENTATION = re.compile(r"\s*(\d+(?:\.\d*)?)\s*°?\s*/\s*(\d+(?:\.\d*)?)\s*°?\s*")


def parse_orientation(text: str) -> tuple[float, float]:
    """The dip and dip direction in text such as "45/105"."""
    match = _ORIENTATION.fullmatch(text)
    if not match:
        raise ValueError(f'must be dip/dip direction, such as "45/105", not {text!r:.60}')
    dip, direction = float(match[1]), float(match[2])
    if dip > 90:
        raise ValueError(f"the dip comes first and lies from 0 to 90 degrees, not {dip:g}")
    # Bearings are padded to three figures and dips are not, so this is a strike or a dip direction first.
    if re.match(r"\d{3}", match[1]) and not re.match(r"\d{3}", match[2]):
        raise ValueError(f'the dip comes first, as in "45/070", but {text!r} seems to start with a bearing')
    if direction > 360:
        raise ValueError(f"the dip direction lies from 0 to 360 degrees, not {direction:g}")
    return dip, direction


def upward_normal(dip_deg: ArrayLike, dip_direction_deg: ArrayLike) -> Array:
    """Unit normals (..., 3), which lean towards the dip direction."""
    return line_direction(dip_direction_deg, np.subtract(dip_deg, 90))


def line_direction(trend_deg: ArrayLike, plunge_deg: ArrayLike) -> Array:
    """Unit vectors (..., 3); the plunge is positive downwards."""
    trend, plunge = np.broadcast_arrays(np.radians(trend_deg), np.radians(plunge_deg))
    return np.stack([np.cos(plunge) * np.sin(trend), np.cos(plunge) * np.cos(trend), -np.sin(plunge)], -1)


def dip_and_direction(normals: ArrayLike) -> tuple[Array, Array]:
    """The orientation of planes whose normals (..., 3) have any length and either sense."""
    vectors = np.asarray(normals, float)
    east, north, up = np.moveaxis(np.where(vectors[..., 2:] < 0, -vectors, vectors), -1, 0)
    return np.degrees(np.arctan2(np.hypot(east, north), up)), np.degrees(np.arctan2(east, north)) % 360


def format_orientation(normal: ArrayLike) -> str:
    dip, direction = dip_and_direction(normal)
    return f"{dip:02.0f}/{round(float(direction)) % 360:03d}"
