"""A map to pan and zoom: coloured layers over a hillshade, held in the page as pictures."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from backanalysis.files.rasters import Grid
from backanalysis.files.styles import Classes, Ramp
from backanalysis.report.charts import Chart, Spec, colour_scale, listed, literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A larger grid is thinned for the page; the GeoTIFFs keep every cell.
SHOWN_CELLS = 1_500_000
_HOVER_CELLS = 40_000
_LEAST_PIXELS = 1200
_TITLE_ROOM = 0.16


@dataclass(frozen=True)
class MapLayer:
    """`values` is NaN where there is nothing to show."""

    title: str
    values: np.ndarray
    style: Ramp | Classes

    def colours(self) -> np.ndarray:
        """Red, green and blue from 0 to 1, grey for nothing."""
        if isinstance(self.style, Classes):
            stops, names = list(self.style.entries), [colour for _, colour in self.style.entries.values()]
        else:
            names = list(self.style.colours)
            stops = np.linspace(self.style.low, self.style.high, len(names)).tolist()
        table = np.array([list(bytes.fromhex(name[1:])) for name in names]) / 255
        channels = [np.interp(self.values, stops, channel).astype(np.float32) for channel in table.T]
        return np.nan_to_num(np.dstack(channels), nan=0.88)

    def legend(self) -> Spec:
        bar: Spec = {"thickness": 12, "len": 0.7, "outlinewidth": 0}
        if isinstance(self.style, Ramp):
            low, high, scale = self.style.low, self.style.high, colour_scale(self.style.colours)
        else:
            entries = self.style.entries
            low, high = min(entries) - 0.5, max(entries) + 0.5
            colours = [colour for _, colour in entries.values()]
            scale = [
                ((at + end) / len(colours), colour) for at, colour in enumerate(colours) for end in (0, 1)
            ]
            bar |= {"tickvals": list(entries), "ticktext": [literal(label) for label, _ in entries.values()]}
        return {"zmin": low, "zmax": high, "colorscale": scale, "colorbar": bar}


@dataclass(frozen=True, kw_only=True)
class MapChart(Chart):
    """A chart whose layers lie over one of several rasters, chosen with buttons."""

    grid: Grid
    rasters: Sequence[MapLayer]
    heights: np.ndarray | None = None

    def spec(self) -> Spec:
        spec, (west, south, east, north) = super().spec(), self.grid.bounds
        place = {
            "xref": "x",
            "yref": "y",
            "x": west,
            "y": north,
            "sizex": east - west,
            "sizey": north - south,
        }
        images, buttons, readouts = [], [], []
        for index, raster in enumerate(self.rasters):
            look = {"sizing": "stretch", "layer": "below", "visible": index == 0}
            images.append({"source": _encoded(self._shaded(raster), _LEAST_PIXELS), **place, **look})
            readouts.append(self._readout(raster) | {"visible": index == 0})
            shown = [other == index for other in range(len(self.rasters))]
            pictures = {f"images[{other}].visible": on for other, on in enumerate(shown)}
            arguments = [{"visible": shown}, pictures, list(range(len(shown)))]
            buttons.append({"label": literal(raster.title), "method": "update", "args": arguments})
        menu = {
            "type": "buttons",
            "direction": "right",
            "x": 0,
            "xanchor": "left",
            "y": 1.02,
            "yanchor": "bottom",
        }
        layout = spec["layout"] | {"images": images, "updatemenus": [menu | {"buttons": buttons}]}
        layout["legend"] |= {"x": 1, "xanchor": "right"}
        for axis, span in (("xaxis", [west, east]), ("yaxis", [south, north])):
            layout[axis] |= {"range": span, "showgrid": False, "tickformat": "d"}
        return {"data": readouts + spec["data"], "layout": layout}

    def draw(self, figure: Figure) -> None:
        super().draw(figure)
        west, south, east, north = self.grid.bounds
        figure.axes[0].imshow(self._shaded(self.rasters[0]), extent=(west, east, south, north))

    def _shaded(self, raster: MapLayer) -> np.ndarray:
        if self.heights is None or min(self.heights.shape) < 2:
            return raster.colours()
        to_south, to_east = np.gradient(self.heights, self.grid.cell_m)
        # Lit from the north-west, 45 degrees up.
        light = (0.707 + 0.5 * (to_east + to_south)) / np.sqrt(1 + to_east**2 + to_south**2)
        return raster.colours() * np.nan_to_num(0.62 + 0.48 * light, nan=1).clip(0.5, 1)[..., None]

    def _readout(self, raster: MapLayer) -> Spec:
        """An unseen heat map, which gives the colour bar and the value under the pointer."""
        step = self.grid.step_for(_HOVER_CELLS)
        x, y = self.grid.centres(np.zeros(1), np.zeros(1))
        size, values = step * self.grid.cell_m, raster.values[::step, ::step].astype(float).round(2)
        cells = {"x0": x[0], "dx": size, "y0": y[0], "dy": -size, "z": [listed(row) for row in values]}
        hover = {"hovertemplate": "%{x:.0f}, %{y:.0f}: %{z}<extra></extra>", "hoverongaps": False}
        return {"type": "heatmap", "opacity": 0, **cells, **hover, **raster.legend()}


@dataclass(frozen=True, kw_only=True)
class Panels(Chart):
    """Small maps of one size and style, side by side, for a page. They zoom together as one picture."""

    ACROSS: ClassVar[int] = 4
    rasters: Sequence[MapLayer]

    def spec(self) -> Spec:
        spec, (rows, columns) = super().spec(), self.rasters[0].values.shape
        tall, images, titles = rows / columns, [], []
        for index, raster in enumerate(self.rasters):
            x, y = 1.05 * (index % self.ACROSS), -(tall + _TITLE_ROOM) * (index // self.ACROSS)
            source = _encoded(raster.colours(), _LEAST_PIXELS // self.ACROSS)
            images.append(
                {"source": source, "xref": "x", "yref": "y", "x": x, "y": y, "sizex": 1, "sizey": tall}
            )
            title = {"text": literal(raster.title), "yanchor": "bottom", "showarrow": False}
            titles.append({"x": x + 0.5, "y": y, **title})
        layout = spec["layout"] | {"images": images, "annotations": titles}
        layout["xaxis"] |= {"range": [0, 1.05 * self.ACROSS]}
        layout["yaxis"] |= {"range": [y - tall, _TITLE_ROOM]}
        bar = {"type": "heatmap", "z": [[0]], "opacity": 0, "hoverinfo": "skip", **self.rasters[0].legend()}
        return {"data": [bar], "layout": layout}


def _encoded(colours: np.ndarray, least_pixels: int) -> str:
    from PIL import Image

    picture = Image.fromarray((255 * colours).astype(np.uint8))
    # Browsers blur what they enlarge, so a small grid is enlarged here with its cells kept square.
    scale = max(1, least_pixels // max(picture.size))
    picture = picture.resize((picture.width * scale, picture.height * scale), Image.Resampling.NEAREST)
    picture.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
