"""Which ways a face lets rock move, from orientations alone. Angles are degrees, and they broadcast."""

import numpy as np
from numpy.typing import ArrayLike

from backanalysis.slope.model import Array
from backanalysis.slope.orientation import upward_normal

LATERAL_LIMIT_DEG = 20.0
PARALLEL_SINE = 1e-6


def apparent_dip(dip: ArrayLike, dip_direction: ArrayLike, trend: ArrayLike) -> Array:
    """A plane's dip along a trend; negative where the plane rises that way."""
    steepness, turn = np.radians(dip), np.radians(np.subtract(trend, dip_direction))
    return np.degrees(np.arctan2(np.sin(steepness) * np.cos(turn), np.cos(steepness)))


def intersection(
    dip_1: ArrayLike, direction_1: ArrayLike, dip_2: ArrayLike, direction_2: ArrayLike
) -> tuple[Array, Array]:
    """The plunge and trend of the line that two planes share, or NaN if they are parallel."""
    line = np.cross(upward_normal(dip_1, direction_1), upward_normal(dip_2, direction_2))
    line = np.where(line[..., 2:] > 0, -line, line)
    east, north, up = np.moveaxis(line, -1, 0)
    undefined = np.where(np.linalg.norm(line, axis=-1) < PARALLEL_SINE, np.nan, 0.0)
    plunge = np.degrees(np.arctan2(-up, np.hypot(east, north)))
    return plunge + undefined, np.degrees(np.arctan2(east, north)) % 360 + undefined


def wedge_sliding(
    face_dip: ArrayLike,
    face_direction: ArrayLike,
    plunge: ArrayLike,
    trend: ArrayLike,
    friction_deg: ArrayLike = 0.0,
) -> Array:
    """Markland's test: the line leaves the face, and plunges more steeply than the friction angle."""
    daylights = np.less(plunge, apparent_dip(face_dip, face_direction, trend) - 1e-9)
    return daylights & np.greater(plunge, friction_deg)


def planar_sliding(
    face_dip: ArrayLike,
    face_direction: ArrayLike,
    dip: ArrayLike,
    dip_direction: ArrayLike,
    friction_deg: ArrayLike = 0.0,
    lateral_limit_deg: ArrayLike = LATERAL_LIMIT_DEG,
) -> Array:
    """The joint's own line of dip passes Markland's test, and points nearly the way that the face does."""
    aligned = _turn(dip_direction, face_direction) <= lateral_limit_deg
    return aligned & wedge_sliding(face_dip, face_direction, dip, dip_direction, friction_deg)


def flexural_toppling(
    face_dip: ArrayLike,
    face_direction: ArrayLike,
    dip: ArrayLike,
    dip_direction: ArrayLike,
    friction_deg: ArrayLike,
    lateral_limit_deg: ArrayLike = LATERAL_LIMIT_DEG,
) -> Array:
    """Goodman and Bray's test: layers dip into the face, steeply enough to slip over one another."""
    turn = _turn(dip_direction, face_direction)
    into_face = (180 - turn <= lateral_limit_deg) | (np.equal(dip, 90) & (turn <= lateral_limit_deg))
    return into_face & np.less(np.subtract(90, dip) + friction_deg, face_dip)


def _turn(azimuth: ArrayLike, other: ArrayLike) -> Array:
    return np.abs((np.subtract(azimuth, other) + 180) % 360 - 180)
