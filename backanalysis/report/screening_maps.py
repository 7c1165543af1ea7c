"""Pictures of a screening: plans of the pit, and the pit in 3D."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import shapely
from scipy.spatial import KDTree

from backanalysis.files.rasters import Grid
from backanalysis.files.styles import DIVERGING
from backanalysis.report.charts import INK, Picture
from backanalysis.report.scene import CONTOURS, Scene, Surface
from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening.layers import State
from backanalysis.susceptibility.screening.results import STATES, Outlook, Screening

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

UNKNOWN = "#4d4d5c"
_SCENE_POINTS = 50_000
_LOOKING_DOWN_DEG, _ASIDE_DEG = 42, 10
_MARKED = 3
_PANEL_IN = 4.2


def forecast_picture(result: Screening) -> Picture:
    return Picture(partial(_draw_forecast, result), (10, 1.5 + _PANEL_IN * _tallness(result)))


def scenario_picture(result: Screening) -> Picture:
    rows = -(-len(result.scenarios) // 2)
    return Picture(partial(_draw_scenarios, result), (10, 0.3 + rows * (0.5 + _PANEL_IN * _tallness(result))))


def pit_scene(result: Screening) -> Scene:
    """Seen from across the pit, facing the worst sector."""
    grid, forecast = _grid(result), result.forecast
    rows, columns = _around_walls(forecast)
    step = math.ceil(math.sqrt(len(rows) * len(columns) / _SCENE_POINTS))
    shown = np.ix_(rows[::step], columns[::step])
    heights, probability = forecast.heights[shown], forecast.probability[shown]
    x, y = grid.centres(*np.broadcast_arrays(*shown))
    points = np.column_stack([x.ravel(), y.ravel(), np.nan_to_num(heights.ravel(), nan=np.nanmin(heights))])
    index = np.arange(heights.size).reshape(heights.shape)
    a, b, c, d = (
        corner.ravel() for corner in (index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:])
    )
    triangles = np.vstack([np.column_stack([a, b, c]), np.column_stack([a, c, d])])
    triangles = triangles[np.isfinite(heights.ravel()[triangles]).all(1)]
    is_known = np.isfinite(probability.ravel()[triangles]).all(1)
    surfaces = [Surface(points, triangles[is_known], values=np.nan_to_num(probability.ravel()))]
    if not is_known.all():
        used, unknown = np.unique(triangles[~is_known], return_inverse=True)
        surfaces.append(Surface(points[used], unknown.reshape(-1, 3), "No data", UNKNOWN))
    worst = forecast.sectors[0]

    def ground_at(places: Array) -> Array:
        return points[KDTree(points[:, :2]).query(places)[1]]

    # A failure is marked at its toe, clear of the label in the middle of a sector.
    outlines = (ground_at(shapely.get_coordinates(failure)) for failure in result.calibrated_on)
    labels = [("Failed", outline[outline[:, 2].argmin()]) for outline in outlines]
    labels += [("Next", ground_at(np.array(worst.centre)))] if worst.unstable else []
    return Scene(
        surfaces,
        scale_label="Probability of failure",
        scale_max=1,
        view_from_deg=worst.worst.direction_deg + _ASIDE_DEG if worst.worst else 180.0,
        elevation_deg=_LOOKING_DOWN_DEG,
        labels=labels[-_MARKED:],
        height=560,
    )


def _around_walls(outlook: Outlook) -> tuple[Array, Array]:
    """The rows and columns that hold the pit, without the level ground around it."""
    north, east = np.gradient(outlook.heights)
    slope = np.nan_to_num(np.hypot(north, east))
    is_steep = slope >= 0.2 * np.quantile(slope, 0.99)
    spans = []
    for has_wall in (is_steep.any(1), is_steep.any(0)):
        first, last = np.flatnonzero(has_wall)[[0, -1]]
        spare = 2 + (last - first) // 25
        spans.append(np.arange(max(first - spare, 0), min(last + spare + 1, len(has_wall))))
    return spans[0], spans[1]


def _draw_forecast(result: Screening, figure: Figure) -> None:
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    forecast = result.forecast
    image = _plan(
        left, result, forecast, forecast.probability, _ramp(CONTOURS), (0, 1), "Probability of failure"
    )
    figure.colorbar(image, ax=left, location="bottom", shrink=0.7, aspect=30, panchor=False)
    _mark(left, result)
    states = np.where(forecast.state == State.NO_DATA, np.nan, forecast.state)
    colours = ListedColormap([colour for _, colour in STATES.values()])
    _plan(right, result, forecast, states, colours, (-0.5, len(STATES) - 0.5), "State")
    entries = [Patch(color=colour, label=label) for label, colour in (*STATES.values(), ("No data", UNKNOWN))]
    figure.legend(handles=entries, loc="lower right", ncols=2, frameon=False, fontsize=8)


def _draw_scenarios(result: Screening, figure: Figure) -> None:
    count = len(result.scenarios)
    panels = figure.subplots(-(-count // 2), min(count, 2), sharex=True, sharey=True, squeeze=False).ravel()
    for axes, outlook in zip(panels, result.scenarios, strict=False):
        change = outlook.probability - result.forecast.probability
        title = f"{outlook.name} ({outlook.conditions})"
        image = _plan(axes, result, outlook, change, _ramp(DIVERGING), (-1, 1), title)
    for axes in panels[count:]:
        axes.set_visible(False)
    figure.colorbar(image, ax=list(panels), label="Change in probability of failure", shrink=0.6, aspect=30)


def _plan(
    axes: Axes,
    result: Screening,
    outlook: Outlook,
    values: Array,
    colours: Colormap,
    limits: tuple[float, float],
    title: str,
) -> AxesImage:
    from matplotlib.colors import LightSource

    grid = _grid(result)
    west, south, east, north = grid.bounds
    extent = (west, east, south, north)
    colours = colours.with_extremes(bad=UNKNOWN)
    image = axes.imshow(
        values, colours, vmin=limits[0], vmax=limits[1], extent=extent, interpolation="nearest"
    )
    heights = np.nan_to_num(outlook.heights, nan=float(np.nanmean(outlook.heights)))
    light = LightSource(altdeg=80).hillshade(heights, dx=grid.cell_m, dy=grid.cell_m)
    shadow = np.zeros((*light.shape, 4))
    shadow[..., 3] = 0.18 * (1 - light)
    axes.imshow(shadow, extent=extent)
    axes.set_title(title, loc="left")
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.locator_params(nbins=5)
    return image


def _mark(axes: Axes, result: Screening) -> None:
    """The ranks of the worst sectors, the worst blocks, unstable outcrops, and the calibration's failures."""
    label = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": INK, "linewidth": 0.6}
    for rank, sector in enumerate(result.forecast.sectors[:_MARKED], start=1):
        if sector.unstable:
            axes.annotate(str(rank), sector.centre, ha="center", va="center", fontsize=8, bbox=label)
    for rank, block in enumerate(result.blocks[:_MARKED]):
        outline = np.array(block.piece.footprint.buffer(0.1).exterior.coords)
        axes.plot(*outline.T, color=INK, linewidth=0.8, label=None if rank else "Located block")
    for rank, failure in enumerate(result.calibrated_on):
        name = None if rank else "Back-analysed failure"
        axes.plot(*failure.centroid.coords[0], "*", color="white", mec=INK, markersize=12, label=name)
    for rank, outcrop in enumerate(result.unstable_outcrops):
        name = None if rank else "Unstable fault outcrop"
        axes.plot(*outcrop.place, "v", color="white", mec=INK, markersize=6, label=name)
    west, south, east, north = _grid(result).bounds
    axes.set(xlim=(west, east), ylim=(south, north))
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower right", fontsize=7, frameon=False)


def _ramp(colours: Sequence[str]) -> Colormap:
    from matplotlib.colors import LinearSegmentedColormap

    return LinearSegmentedColormap.from_list("ramp", colours)


def _grid(result: Screening) -> Grid:
    return result.dem.grid.thinned(result.step)


def _tallness(result: Screening) -> float:
    rows, columns = result.dem.grid.shape
    return float(np.clip(rows / columns, 0.3, 1.5))
