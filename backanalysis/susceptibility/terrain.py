"""Factors measured on the DEM."""

from functools import cached_property

import numpy as np
from numba import njit

from backanalysis.susceptibility.drainage import ACROSS, DOWN, LENGTH, Drainage

# Half-widths of the near, middle and far windows, in cells.
NEAR, MIDDLE, FAR = 2, 6, 18
# A slope ends, at its crest and its toe, where the ground is flatter than this.
SLOPE_ENDS_BELOW_DEG = 10.0
CHANNEL_CELLS = 200
_WINDOWS = {"near": NEAR, "middle": MIDDLE, "far": FAR}
# Each factor's unit and meaning.
GLOSSARY = {
    "elevation": ("m", "height of the ground"),
    "slope": ("°", "steepness"),
    "aspect": ("°", "dip direction"),
    "plan_curvature": ("1/m", "positive on a spur, negative in a gully"),
    "profile_curvature": ("1/m", "positive at a crest, negative at a toe"),
    "curvature": ("1/m", "positive where convex"),
    "relief": ("m", f"range of heights within {NEAR} cells"),
    "slope_height": ("m", "from toe to crest"),
    "roughness": ("", "surface area over plan area"),
    **{f"position_{at}": ("m", f"height above the mean within {n} cells") for at, n in _WINDOWS.items()},
    **{f"slope_{at}": ("°", f"mean slope within {n} cells") for at, n in _WINDOWS.items()},
    "catchment_area": ("", "log10 of the m² that drain here"),
    "twi": ("", "topographic wetness index"),
    "spi": ("", "stream power index"),
    "ls": ("", "slope length and steepness"),
    "drainage_density": ("km/km²", f"channels within {FAR} cells"),
}
_GRADIENT, _EAST, _NORTH, _PLAN, _PROFILE, _TOTAL = range(6)
_LEAST_GRADIENT = np.float32(1e-3)


class Terrain:
    """Each factor is a method that returns float32 on the DEM's grid."""

    def __init__(self, heights: np.ndarray, cell_m: float) -> None:
        self.heights, self.cell_m = heights, cell_m

    def elevation(self) -> np.ndarray:
        return self.heights

    def slope(self) -> np.ndarray:
        return self._slope

    def aspect(self) -> np.ndarray:
        """The dip direction, clockwise from grid north. Flat ground has none."""
        east, north = self._derivative(_EAST), self._derivative(_NORTH)
        flat = (east == 0) & (north == 0)
        angle = np.arctan2(east, north, out=east)
        angle *= np.float32(180 / np.pi)
        angle += 180
        angle[angle >= 360], angle[flat] = 0, np.nan
        return angle

    def plan_curvature(self) -> np.ndarray:
        """Of the contour, in 1/m; positive on a spur."""
        return self._derivative(_PLAN)

    def profile_curvature(self) -> np.ndarray:
        """Down the slope, in 1/m; positive at a crest."""
        return self._derivative(_PROFILE)

    def curvature(self) -> np.ndarray:
        return self._derivative(_TOTAL)

    def relief(self) -> np.ndarray:
        relief = _over_window(np.fmax, self.heights, NEAR)
        relief -= _over_window(np.fmin, self.heights, NEAR)
        relief[np.isnan(self.heights)] = np.nan
        return relief

    def roughness(self) -> np.ndarray:
        """Surface area over plan area."""
        return np.hypot(self._gradient(), np.float32(1))

    def slope_height(self) -> np.ndarray:
        """From toe to crest, along the steepest path through the cell."""
        framed = np.pad(self.heights, 1, constant_values=np.nan)
        offsets = DOWN * framed.shape[1] + ACROSS
        least = self.cell_m * np.tan(np.radians(SLOPE_ENDS_BELOW_DEG))
        crest, toe = framed.copy(), framed.copy()
        for ends, sign in ((crest, 1), (toe, -1)):
            steps = np.zeros(framed.size, np.int32)
            _steepest_steps(framed.ravel(), offsets, least, sign / LENGTH, steps)
            _follow(steps, ends.ravel())
        crest -= toe
        return crest[1:-1, 1:-1]

    def position_near(self) -> np.ndarray:
        return self._above_surroundings(NEAR)

    def position_middle(self) -> np.ndarray:
        return self._above_surroundings(MIDDLE)

    def position_far(self) -> np.ndarray:
        return self._above_surroundings(FAR)

    def slope_near(self) -> np.ndarray:
        return window_mean(self.slope(), NEAR)

    def slope_middle(self) -> np.ndarray:
        return window_mean(self.slope(), MIDDLE)

    def slope_far(self) -> np.ndarray:
        return window_mean(self.slope(), FAR)

    def catchment_area(self) -> np.ndarray:
        """log10 of square metres."""
        return np.log10(self._specific_area * np.float32(self.cell_m))

    def twi(self) -> np.ndarray:
        return np.log(self._specific_area / np.maximum(self._gradient(), _LEAST_GRADIENT))

    def spi(self) -> np.ndarray:
        return np.log(self._specific_area * np.maximum(self._gradient(), _LEAST_GRADIENT))

    def ls(self) -> np.ndarray:
        """Moore and Burch's slope length and steepness factor."""
        steepness = (np.sin(np.arctan(self._gradient())) / 0.0896) ** 1.3
        steepness *= (self._specific_area / 22.13) ** 0.4
        return steepness

    def drainage_density(self) -> np.ndarray:
        """Kilometres of channel per square kilometre, in the far window."""
        drainage = Drainage(self.heights, self.cell_m)
        channel = drainage.channels(CHANNEL_CELLS * self.cell_m**2)
        length = np.zeros(channel.size, np.float32)
        length[channel] = LENGTH[drainage.steepest[channel] % 8] * 1000 / self.cell_m
        length[np.isnan(drainage.heights)] = np.nan
        return window_mean(np.ascontiguousarray(drainage.unframed(length)), FAR)

    @cached_property
    def _specific_area(self) -> np.ndarray:
        return Drainage(self.heights, self.cell_m).catchment_m2() / np.float32(self.cell_m)

    @cached_property
    def _slope(self) -> np.ndarray:
        angle = np.arctan(self._gradient())
        angle *= np.float32(180 / np.pi)
        return angle

    def _derivative(self, kind: int) -> np.ndarray:
        result = np.empty(self.heights.shape, np.float32)
        _derivative(np.pad(self.heights, 1, constant_values=np.nan), float(self.cell_m), kind, result)
        return result

    def _gradient(self) -> np.ndarray:
        return self._derivative(_GRADIENT)

    def _above_surroundings(self, radius: int) -> np.ndarray:
        return self.heights - window_mean(self.heights, radius)


def window_mean(values: np.ndarray, radius: int) -> np.ndarray:
    """The mean of the known cells in a square window."""
    result = np.empty(values.shape, np.float32)
    _running_means(values, radius, np.zeros((2, values.shape[1] + 2 * radius + 1)), result)
    return result


def _over_window(extreme: np.ufunc, values: np.ndarray, radius: int) -> np.ndarray:
    for _ in range(2):
        result = values.copy(order="K")
        for shift in range(1, radius + 1):
            extreme(result[shift:], values[:-shift], out=result[shift:])
            extreme(result[:-shift], values[shift:], out=result[:-shift])
        values = result.T
    return values


@njit(cache=True, nogil=True)
def _rises(ahead: float, here: float, behind: float) -> tuple[float, float]:
    """The rise to a neighbour and to its opposite. One that is missing continues the other's line."""
    one, other = float(ahead - here), float(behind - here)
    one = -other if np.isnan(one) else one
    one = 0.0 if np.isnan(one) else one
    return one, -one if np.isnan(other) else other


@njit(cache=True, nogil=True, error_model="numpy")
def _derivative(framed: np.ndarray, cell: float, kind: int, result: np.ndarray) -> None:
    """Zevenbergen and Thorne's surface through nine cells; p, q, r, s and t are Monge's letters."""
    for row in range(result.shape[0]):
        above, level, below, values = framed[row], framed[row + 1], framed[row + 2], result[row]
        for at in range(len(values)):
            here = level[at + 1]
            east, west = _rises(level[at + 2], here, level[at])
            north, south = _rises(above[at + 1], here, below[at + 1])
            north_east, south_west = _rises(above[at + 2], here, below[at])
            north_west, south_east = _rises(above[at], here, below[at + 2])
            p, q = (east - west) * (0.5 / cell), (north - south) * (0.5 / cell)
            r, t = (east + west) * (1 / cell**2), (north + south) * (1 / cell**2)
            s = (north_east + south_west - north_west - south_east) * (0.25 / cell**2)
            steep = p * p + q * q
            if kind == _GRADIENT:
                value = np.sqrt(steep)
            elif kind == _EAST:
                value = p
            elif kind == _NORTH:
                value = q
            elif kind == _TOTAL:
                value = -(r + t)
            elif steep == 0:
                value = 0.0
            elif kind == _PLAN:
                value = -(t * p * p + r * q * q - 2 * s * p * q) / (steep * np.sqrt(steep))
            else:
                value = -(r * p * p + t * q * q + 2 * s * p * q) / (steep * (1 + steep) * np.sqrt(1 + steep))
            values[at] = np.nan if np.isnan(here) else value


@njit(cache=True, nogil=True, error_model="numpy")
def _running_means(values: np.ndarray, radius: int, totals: np.ndarray, result: np.ndarray) -> None:
    """`totals` holds each column's sum and count over the window's rows, with a margin on each side."""
    (rows, columns), sums, counts = values.shape, totals[0], totals[1]
    for row in range(-radius, rows):
        for other, sign in ((row + radius, 1.0), (row - radius - 1, -1.0)):
            if 0 <= other < rows:
                line, summed, counted = values[other], sums[radius + 1 :], counts[radius + 1 :]
                for column in range(columns):
                    known = not np.isnan(line[column])
                    summed[column] += sign * line[column] if known else 0.0
                    counted[column] += sign if known else 0.0
        if row >= 0:
            total = count = 0.0
            for column in range(2 * radius + 1):
                total, count = total + sums[column], count + counts[column]
            for column in range(columns):
                total += sums[column + 2 * radius + 1] - sums[column]
                count += counts[column + 2 * radius + 1] - counts[column]
                result[row, column] = total / count


@njit(cache=True, nogil=True)
def _steepest_steps(
    z: np.ndarray, offsets: np.ndarray, least_rise: float, per_length: np.ndarray, steps: np.ndarray
) -> None:
    """The offset to each cell's steepest neighbour, if steep enough; downward if `per_length` is negative."""
    margin, best = offsets.max(), np.empty(1024)
    for first in range(margin, z.size - margin, len(best)):
        here, chosen = z[first : min(first + len(best), z.size - margin)], steps[first:]
        best[:] = least_rise
        for direction in range(8):
            offset, scale = np.int32(offsets[direction]), per_length[direction]
            there = z[first + offset :]
            for at in range(len(here)):
                rise, most, step = (there[at] - here[at]) * scale, best[at], chosen[at]
                best[at], chosen[at] = (rise, offset) if rise > most else (most, step)


@njit(cache=True, nogil=True)
def _follow(steps: np.ndarray, heights: np.ndarray) -> None:
    """Gives each cell the height at the end of its path. A cell that has it becomes an end itself."""
    for start in range(len(steps)):
        end = start
        while steps[end]:
            end += steps[end]
        cell = start
        while cell != end:
            step = steps[cell]
            heights[cell], steps[cell] = heights[end], 0
            cell += step
