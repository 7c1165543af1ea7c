"""InSAR velocities, in mm a year: tracks aligned and combined, and the ground that moves."""

import numpy as np
from scipy import ndimage

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.rasters import Grid, is_raster, read_aligned
from backanalysis.susceptibility import fields
from backanalysis.susceptibility.layers import features_near, known_points
from backanalysis.susceptibility.sources import Insar, Track
from backanalysis.susceptibility.study import Study

# Lines of sight closer than about 10 degrees would turn noise into motion.
_LEAST_DETERMINANT = 0.03


def velocities(insar: Insar, study: Study, grid: Grid) -> dict[str, np.ndarray]:
    """From one track, the motion toward the satellite; from several, the motion east and up."""
    if len(insar.tracks) == 1:
        return {"velocity_los": _line_of_sight(insar.tracks[0], insar, study, grid)}
    # Least squares for each cell. Polar orbits hardly see motion to the north, which is taken as nil.
    ee, eu, uu, ev, uv = np.zeros((5, *grid.shape), np.float32)
    for track in insar.tracks:
        velocity = _line_of_sight(track, insar, study, grid)
        east, up = _look(track, study, grid)
        seen = np.isfinite(velocity + east + up)
        for total, one, other in ((ee, east, east), (eu, east, up), (uu, up, up)):
            np.add(total, one * other, out=total, where=seen)
        np.add(ev, east * velocity, out=ev, where=seen)
        np.add(uv, up * velocity, out=uv, where=seen)
    determinant = ee * uu - eu**2
    determinant[determinant < _LEAST_DETERMINANT] = np.nan
    if np.isnan(determinant).all():
        raise InputError(
            f"{study.source}: insar.tracks: no place is seen by both an ascending and a descending one"
        )
    return {
        "velocity_east": (uu * ev - eu * uv) / determinant,
        "velocity_up": (ee * uv - eu * ev) / determinant,
    }


def speed(components: dict[str, np.ndarray]) -> np.ndarray:
    return np.sqrt(sum(np.square(values) for values in components.values()))


def deformation_areas(speed_mm_yr: np.ndarray, insar: Insar, grid: Grid) -> np.ndarray:
    """A label for each connected patch that passes the threshold; -1 elsewhere."""
    patches, _ = ndimage.label(speed_mm_yr >= insar.threshold_mm_yr, np.ones((3, 3)))
    kept = np.bincount(patches.ravel()) * grid.cell_m**2 >= insar.min_area_m2
    kept[0] = False
    return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)[patches]


def _line_of_sight(track: Track, insar: Insar, study: Study, grid: Grid) -> np.ndarray:
    path = study.path(track.file)
    if is_raster(path):
        velocity = read_aligned(path, grid)
    else:
        points, values = known_points(features_near(track, study, grid), track.column)
        velocity = fields.at_every_cell(fields.idw(points, values, max(track.reach_m, grid.cell_m)), grid)
        if np.isnan(velocity).all():
            raise InputError(f"{path}: has no points over the DEM; check its coordinate system (crs =)")
    median = np.nanmedian(velocity)
    if insar.reference == "median":
        velocity -= median
    elif abs(median) > insar.threshold_mm_yr / 2:
        advice = 'if most of the ground is still, set reference = "median"'
        emit(Note(f"{path}: its median velocity is {median:.3g} mm a year; {advice}", warning=True))
    return velocity if track.positive == "toward" else -velocity


def _look(track: Track, study: Study, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The east and up parts of the unit vector from the ground to a satellite that looks to its right."""
    if track.look:
        east, up = (read_aligned(study.path(name), grid) for name in track.look[::2])
        if (up < 0).any() or (np.hypot(east, up) > 1.01).any():
            raise InputError(
                f"{study.source}: the look of {track.file} must be the east, north and up parts of a unit "
                "vector from the ground to the satellite"
            )
        return east, up
    incidence, heading = np.radians(np.array([track.incidence_deg, track.heading_deg], np.float32))
    return -np.sin(incidence) * np.cos(heading), np.cos(incidence)
