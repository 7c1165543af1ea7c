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
_SLOPE, _ASPECT, _PLAN, _PROFILE, _TOTAL = range(5)
_LEAST_GRADIENT = np.float32(1e-3)


class Terrain:
    """Each factor is a method that returns float32 on the DEM's grid."""

    def __init__(self, heights: np.ndarray, cell_m: float) -> None:
        self.heights, self.cell_m = heights, cell_m

    def elevation(self) -> np.ndarray:
        return self.heights

    def slope(self) -> np.ndarray:
        angle = np.arctan(self._gradient())
        return np.degrees(angle, out=angle)

    def aspect(self) -> np.ndarray:
        """The dip direction, clockwise from grid north. Flat ground has none."""
        return _derivative(self.heights, self.cell_m, _ASPECT)

    def plan_curvature(self) -> np.ndarray:
        """Of the contour, in 1/m; positive on a spur."""
        return _derivative(self.heights, self.cell_m, _PLAN)

    def profile_curvature(self) -> np.ndarray:
        """Down the slope, in 1/m; positive at a crest."""
        return _derivative(self.heights, self.cell_m, _PROFILE)

    def curvature(self) -> np.ndarray:
        return _derivative(self.heights, self.cell_m, _TOTAL)

    def relief(self) -> np.ndarray:
        return _window_range(self.heights, NEAR)

    def roughness(self) -> np.ndarray:
        """Surface area over plan area."""
        return np.hypot(self._gradient(), np.float32(1))

    def slope_height(self) -> np.ndarray:
        """From toe to crest, along the steepest path through the cell."""
        framed = np.pad(self.heights, 1, constant_values=np.nan)
        offsets = DOWN * framed.shape[1] + ACROSS
        least = self.cell_m * np.tan(np.radians(SLOPE_ENDS_BELOW_DEG))
        height = _path_end(framed.ravel(), offsets, least, 1.0)
        height -= _path_end(framed.ravel(), offsets, least, -1.0)
        return height.reshape(framed.shape)[1:-1, 1:-1]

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

    def _gradient(self) -> np.ndarray:
        return _derivative(self.heights, self.cell_m, _SLOPE)

    def _above_surroundings(self, radius: int) -> np.ndarray:
        return self.heights - window_mean(self.heights, radius)


@njit(cache=True, inline="always")
def _rises(z: np.ndarray, row: int, column: int, down: int, across: int) -> tuple[float, float]:
    """The rise to a neighbour and to its opposite. One that is missing continues the other's line."""
    ahead = behind = np.nan
    if 0 <= row + down < z.shape[0] and 0 <= column + across < z.shape[1]:
        ahead = z[row + down, column + across] - z[row, column]
    if 0 <= row - down < z.shape[0] and 0 <= column - across < z.shape[1]:
        behind = z[row - down, column - across] - z[row, column]
    if np.isnan(ahead):
        return (0.0, 0.0) if np.isnan(behind) else (-behind, behind)
    return ahead, -ahead if np.isnan(behind) else behind


@njit(cache=True, nogil=True, error_model="numpy")
def _derivative(z: np.ndarray, cell: float, kind: int) -> np.ndarray:
    """Zevenbergen and Thorne's surface through nine cells; p, q, r, s and t are Monge's letters."""
    result = np.empty(z.shape, np.float32)
    for row in range(z.shape[0]):
        for column in range(z.shape[1]):
            east, west = _rises(z, row, column, 0, 1)
            north, south = _rises(z, row, column, -1, 0)
            p, q = (east - west) * (0.5 / cell), (north - south) * (0.5 / cell)
            r, t = (east + west) * (1 / cell**2), (north + south) * (1 / cell**2)
            steep = p * p + q * q
            if np.isnan(z[row, column]):
                value = np.nan
            elif kind == _SLOPE:
                value = np.sqrt(steep)
            elif kind == _TOTAL:
                value = -(r + t)
            elif kind == _ASPECT:
                value = (180 + np.degrees(np.arctan2(p, q))) % 360 if steep else np.nan
            elif steep == 0:
                value = 0.0
            else:
                north_east, south_west = _rises(z, row, column, -1, 1)
                north_west, south_east = _rises(z, row, column, -1, -1)
                s = (north_east + south_west - north_west - south_east) * (0.25 / cell**2)
                if kind == _PLAN:
                    value = -(t * p * p + r * q * q - 2 * s * p * q) / (steep * np.sqrt(steep))
                else:
                    value = -(r * p * p + t * q * q + 2 * s * p * q) / (steep * np.sqrt(1 + steep) ** 3)
            result[row, column] = value
    return result


@njit(cache=True, nogil=True, error_model="numpy")
def window_mean(values: np.ndarray, radius: int) -> np.ndarray:
    """The mean of the known cells in a square window, by running sums."""
    rows, columns = values.shape
    result = np.empty(values.shape, np.float32)
    sums, counts = np.zeros(columns + 2 * radius + 1), np.zeros(columns + 2 * radius + 1)
    for row in range(-radius, rows):
        for other, sign in ((row + radius, 1.0), (row - radius - 1, -1.0)):
            if 0 <= other < rows:
                for column in range(columns):
                    if not np.isnan(values[other, column]):
                        sums[column + radius + 1] += sign * values[other, column]
                        counts[column + radius + 1] += sign
        if row >= 0:
            total, count = sums[: 2 * radius + 1].sum(), counts[: 2 * radius + 1].sum()
            for column in range(columns):
                total += sums[column + 2 * radius + 1] - sums[column]
                count += counts[column + 2 * radius + 1] - counts[column]
                result[row, column] = total / count
    return result


@njit(cache=True, nogil=True)
def _window_range(z: np.ndarray, radius: int) -> np.ndarray:
    rows, columns = z.shape
    result = np.empty(z.shape, np.float32)
    for row in range(rows):
        low, high = z[row].copy(), z[row].copy()
        for other in range(max(row - radius, 0), min(row + radius + 1, rows)):
            for shift in range(-radius, radius + 1):
                start, stop = max(-shift, 0), min(columns - shift, columns)
                lows, highs, seen = low[start:stop], high[start:stop], z[other, start + shift : stop + shift]
                for at in range(len(seen)):
                    lows[at] = seen[at] if seen[at] < lows[at] else lows[at]
                    highs[at] = seen[at] if seen[at] > highs[at] else highs[at]
        result[row] = high - low
    return result


@njit(cache=True, nogil=True)
def _path_end(z: np.ndarray, offsets: np.ndarray, least_rise: float, sign: float) -> np.ndarray:
    """The height at which the steepest path up (sign 1) or down (-1) from each cell flattens out."""
    end, path, per_length = np.full(z.size, np.nan, np.float32), np.empty(z.size, np.int32), sign / LENGTH
    for start in range(z.size):
        cell, steps = start, 0
        while np.isnan(end[cell]) and not np.isnan(z[cell]):
            path[steps] = cell
            steps += 1
            best, onward = least_rise, cell
            for direction in range(8):
                rise = (z[cell + offsets[direction]] - z[cell]) * per_length[direction]
                if rise > best:
                    best, onward = rise, cell + offsets[direction]
            if onward == cell:
                end[cell] = z[cell]
            cell = onward
        for step in range(steps):
            end[path[step]] = end[cell]
    return end
