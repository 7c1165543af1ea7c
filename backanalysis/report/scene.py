"""Views in 3D: rotatable on a page, and painted from one side for export, with no need of a display."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from backanalysis.report.charts import GRID, INK, Spec, base_layout, colour_scale, draw_legend, literal
from backanalysis.slope.model import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROCK = "#d9d4ca"
CONTOURS = ("#e4e6e8", "#fbeaa6", "#fdd069", "#fca844", "#f57a2f", "#e04a26", "#b81f2a", "#7a0c2e")
VIEW_ELEVATION_DEG = 24
PIECES_ACROSS = 70


@dataclass(frozen=True)
class Surface:
    """Triangles of one colour, or contoured by `values` at their points."""

    points: Array
    triangles: Array
    name: str = ""
    colour: str = ROCK
    opacity: float = 1.0
    values: Array | None = None


@dataclass(frozen=True)
class Edges:
    segments: Array
    name: str = ""
    colour: str = INK
    width: float = 2


@dataclass(frozen=True)
class Scene:
    """`view_from_deg` is the azimuth on which the viewer stands."""

    surfaces: Sequence[Surface]
    edges: Sequence[Edges] = ()
    scale_label: str = ""
    view_from_deg: float = 150
    height: int = 480

    def spec(self) -> Spec:
        traces = [self._mesh(surface) for surface in self.surfaces] + [_lines(edges) for edges in self.edges]
        extent = np.ptp(np.concatenate([surface.points for surface in self.surfaces]), axis=0)
        axis = {
            "gridcolor": GRID,
            "zeroline": False,
            "showspikes": False,
            "tickfont": {"size": 10},
            "nticks": 6,
        }
        scene: Spec = {
            f"{letter}axis": axis | {"title": {"text": f"{name} (m)", "font": {"size": 11}}}
            for letter, name in zip("xyz", ("East", "North", "Up"), strict=True)
        }
        scene["aspectratio"] = _xyz(1.9 * np.maximum(extent / np.linalg.norm(extent), 0.01))
        scene["camera"] = {"eye": _xyz(2.15 * self._frame()[2]), "center": _xyz(np.array([0, 0, -0.17]))}
        layout = {"scene": scene, "margin": {"l": 0, "r": 0, "t": 0, "b": 0}}
        return {"data": traces, "layout": base_layout(self.height) | layout}

    def _mesh(self, surface: Surface) -> Spec:
        mesh: Spec = {"type": "mesh3d", "name": literal(surface.name), "showlegend": bool(surface.name)}
        mesh |= {key: _packed(column, "f4") for key, column in zip("xyz", surface.points.T, strict=True)}
        mesh |= {key: _packed(column, "u4") for key, column in zip("ijk", surface.triangles.T, strict=True)}
        mesh |= {"color": surface.colour, "opacity": surface.opacity, "flatshading": True}
        mesh |= {"hoverinfo": "name" if surface.name else "skip", "hoverlabel": {"namelength": -1}}
        mesh["lighting"] = {"ambient": 0.62, "diffuse": 0.45, "specular": 0, "facenormalsepsilon": 0}
        mesh["lightposition"] = _xyz(np.array([3e4, 1e5, 4e4]))
        if surface.values is not None:
            title = {"text": literal(self.scale_label), "side": "right"}
            mesh |= {"intensity": _packed(surface.values, "f4"), "cmin": 0, "cmax": self._peak()}
            mesh["colorbar"] = {"title": title, "len": 0.7, "thickness": 14, "outlinewidth": 0}
            steps = colour_scale([*CONTOURS, ""])
            mesh["colorscale"] = [(steps[i + end][0], c) for i, c in enumerate(CONTOURS) for end in (0, 1)]
        return mesh

    def _peak(self) -> float:
        peaks = [float(surface.values.max()) for surface in self.surfaces if surface.values is not None]
        return max(peaks, default=0.0) or 1.0

    def _frame(self) -> Array:
        """Rows: the viewer's right, the viewer's up, and towards the viewer."""
        azimuth, elevation = np.radians([self.view_from_deg, VIEW_ELEVATION_DEG])
        towards = np.r_[np.cos(elevation) * np.array([np.sin(azimuth), np.cos(azimuth)]), np.sin(elevation)]
        right = np.array([-np.cos(azimuth), np.sin(azimuth), 0])
        return np.array([right, np.cross(towards, right), towards])

    def draw(self, figure: Figure) -> None:
        """Paint from back to front. Large faces are cut small first, or their order would be wrong."""
        from matplotlib.cm import ScalarMappable
        from matplotlib.collections import PolyCollection
        from matplotlib.colors import ListedColormap, Normalize, to_rgba
        from matplotlib.patches import Patch

        frame = self._frame()
        scale = ScalarMappable(Normalize(0, self._peak()), ListedColormap(CONTOURS))
        piece = np.ptp(np.concatenate([s.points for s in self.surfaces]), axis=0).max() / PIECES_ACROSS
        shapes, fills, strokes, widths = [], [], [], []
        for surface in self.surfaces:
            values = np.zeros(len(surface.points)) if surface.values is None else surface.values
            corners = _subdivided(np.c_[surface.points @ frame.T, values][surface.triangles], piece)
            fill = np.tile(to_rgba(surface.colour), (len(corners), 1))
            if surface.values is not None:
                fill = np.asarray(scale.to_rgba(corners[:, :, 3].mean(axis=1)))
            fill[:, :3] *= _light(corners[:, :, :3])[:, None]
            fill[:, 3] = surface.opacity
            shapes.append(corners[:, :, :3])
            fills.append(fill)
            strokes.append(fill)
            widths.append(np.full(len(fill), 0.3 * (surface.opacity == 1)))
        for edges in self.edges:
            pieces = _subdivided((edges.segments @ frame.T)[:, [0, 1, 1]], piece) + [0, 0, 1.2 * piece]
            shapes.append(pieces)
            fills.append(np.zeros((len(pieces), 4)))
            strokes.append(np.tile(to_rgba(edges.colour), (len(pieces), 1)))
            widths.append(np.full(len(pieces), 0.35 * edges.width))
        order = np.argsort(np.concatenate(shapes)[:, :, 2].mean(axis=1))
        shape, fill, stroke, width = (
            np.concatenate(part)[order] for part in (shapes, fills, strokes, widths)
        )
        axes = figure.add_subplot(
            aspect="equal", yticks=[], xlabel=f"Metres, seen from {self.view_from_deg % 360:03.0f}°"
        )
        axes.spines["left"].set_visible(False)
        outlines: Any = shape[:, :, :2] - shape[:, :, :2].min(axis=(0, 1))
        axes.add_collection(PolyCollection(outlines, fc=fill, ec=stroke, lw=width, rasterized=True))
        axes.autoscale_view()
        if any(surface.values is not None for surface in self.surfaces):
            figure.colorbar(scale, ax=axes, label=self.scale_label, shrink=0.7)
        parts: list[Surface | Edges] = [*self.surfaces, *self.edges]
        draw_legend(figure, [(Patch(color=part.colour), part.name) for part in parts if part.name])


def _xyz(vector: Array) -> dict[str, float]:
    return dict(zip("xyz", vector.tolist(), strict=True))


def _packed(values: Array, dtype: str) -> Spec:
    return {"dtype": dtype, "bdata": base64.b64encode(values.astype(f"<{dtype}").tobytes()).decode()}


def _lines(edges: Edges) -> Spec:
    path = np.concatenate([edges.segments, np.full((len(edges.segments), 1, 3), np.nan)], axis=1)
    lines: Spec = {key: _packed(path[:, :, axis], "f4") for axis, key in enumerate("xyz")}
    lines |= {"type": "scatter3d", "mode": "lines", "line": {"color": edges.colour, "width": edges.width}}
    return lines | {"name": literal(edges.name), "showlegend": bool(edges.name), "hoverinfo": "skip"}


def _subdivided(corners: Array, longest: float) -> Array:
    """Halve each triangle's longest side until none exceeds `longest`. Extra columns are interpolated."""
    done = [corners[:0]]
    while len(corners):
        sides = np.linalg.norm((np.roll(corners, -1, axis=1) - corners)[:, :, :3], axis=2)
        small = sides.max(axis=1) <= longest
        done.append(corners[small])
        turned = (sides[~small].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(corners[~small], turned[:, :, None], axis=1).transpose(1, 0, 2)
        corners = np.concatenate([np.stack([a, (a + b) / 2, c], 1), np.stack([(a + b) / 2, b, c], 1)])
    return np.concatenate(done)


def _light(corners: Array) -> Array:
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = np.abs(normals @ [0.27, 0.8, 0.53]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-30)
    return 0.66 + 0.34 * np.minimum(facing, 1)
