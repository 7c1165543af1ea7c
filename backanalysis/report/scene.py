"""Views in 3D: rotatable on a page, and painted from one side for export, with no need of a display."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from backanalysis.report.charts import GRID, INK, Spec, base_layout, colour_scale, draw_legend, literal
from backanalysis.report.depth_buffer import DepthBuffer, counted
from backanalysis.slope.model import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROCK = "#d9d4ca"
CONTOURS = ("#e4e6e8", "#fbeaa6", "#fdd069", "#fca844", "#f57a2f", "#e04a26", "#b81f2a", "#7a0c2e")
PIXELS_ACROSS = 1200
MARGIN_PIXELS = 12

_TAG: Spec = {
    "arrowprops": {"arrowstyle": "-", "lw": 0.6},
    "bbox": {"fc": "w", "ec": "none", "alpha": 0.8, "pad": 1},
}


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
    """`view_from_deg` is the viewer's azimuth. Contours run from 0 to `scale_max`, or else to their peak."""

    surfaces: Sequence[Surface]
    edges: Sequence[Edges] = ()
    scale_label: str = ""
    view_from_deg: float = 150
    labels: Sequence[tuple[str, Array]] = ()
    width: int = 940
    height: int = 480
    elevation_deg: float = 24
    scale_max: float | None = None

    def spec(self) -> Spec:
        traces = [self._mesh(surface) for surface in self.surfaces] + [_lines(edges) for edges in self.edges]
        extent = np.ptp(np.concatenate([surface.points for surface in self.surfaces]), axis=0)
        axis = {
            "gridcolor": GRID,
            "zeroline": False,
            "showspikes": False,
            "tickfont": {"size": 10},
            "nticks": 6,
            "exponentformat": "none",  # Or a northing would read 7.4001M.
        }
        scene: Spec = {
            f"{letter}axis": axis | {"title": {"text": f"{name} (m)", "font": {"size": 11}}}
            for letter, name in zip("xyz", ("East", "North", "Up"), strict=True)
        }
        box = 1.9 * np.maximum(extent / np.linalg.norm(extent), 0.01)
        centre = -0.1 * (np.abs(self._frame()[1]) @ box) * self._frame()[1]
        scene["aspectratio"] = _xyz(box)
        scene["camera"] = {
            "eye": _xyz(centre + self._distance(box) * self._frame()[2]),
            "center": _xyz(centre),
        }
        tag = {
            "ax": 0,
            "ay": -30,
            "arrowwidth": 1,
            "arrowhead": 0,
            "bgcolor": "#ffffffcc",
            "font": {"size": 11},
        }
        scene["annotations"] = [_xyz(point) | tag | {"text": literal(text)} for text, point in self.labels]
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
            mesh["colorbar"]["tickvals"] = self._ticks()
            steps = colour_scale([*CONTOURS, ""])
            mesh["colorscale"] = [(steps[i + end][0], c) for i, c in enumerate(CONTOURS) for end in (0, 1)]
        return mesh

    def _peak(self) -> float:
        peaks = [float(surface.values.max()) for surface in self.surfaces if surface.values is not None]
        return self.scale_max or len(CONTOURS) * _round_step((max(peaks, default=0.0) or 1.0) / len(CONTOURS))

    def _ticks(self) -> list[float]:
        return np.linspace(0, self._peak(), len(CONTOURS) // 2 + 1).tolist()

    def _frame(self) -> Array:
        """Rows: the viewer's right, the viewer's up, and towards the viewer."""
        azimuth, elevation = np.radians([self.view_from_deg, self.elevation_deg])
        towards = np.r_[np.cos(elevation) * np.array([np.sin(azimuth), np.cos(azimuth)]), np.sin(elevation)]
        right = np.array([-np.cos(azimuth), np.sin(azimuth), 0])
        return np.array([right, np.cross(towards, right), towards])

    def _distance(self, box: Array) -> float:
        """How far off plotly's camera, which sees 45 degrees, must stand to hold the box and its labels."""
        right, up, towards = np.abs(self._frame()) @ box / 2
        reach = max(1.02 * up, 1.3 * right * self.height / self.width)
        return float(reach / np.tan(np.radians(22.5)) + 0.55 * towards)

    def draw(self, figure: Figure) -> None:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import ListedColormap, Normalize
        from matplotlib.patches import Patch

        frame = self._frame()
        seen = np.concatenate([surface.points for surface in self.surfaces]) @ frame.T
        pixel = np.ptp(seen[:, :2], axis=0).max() / PIXELS_ACROSS
        corner = seen.min(axis=0) - MARGIN_PIXELS * pixel
        columns, rows, _ = (np.ptp(seen, axis=0) / pixel).astype(int) + 2 * MARGIN_PIXELS
        triangles = [((each.points @ frame.T - corner) / pixel)[each.triangles] for each in self.surfaces]
        scale = ScalarMappable(Normalize(0, self._peak()), ListedColormap(CONTOURS))
        label = f"Metres, seen from {self.view_from_deg % 360:03.0f}°"
        axes = figure.add_subplot(aspect="equal", yticks=[], xlabel=label)
        axes.spines["left"].set_visible(False)
        image, nearness = _painted(self.surfaces, triangles, scale, (rows, columns))
        axes.imshow(
            image,
            origin="lower",
            extent=(-pixel / 2, (columns - 0.5) * pixel, -pixel / 2, (rows - 0.5) * pixel),
        )
        for edges in self.edges:
            shown = pixel * _unhidden((edges.segments @ frame.T - corner) / pixel, nearness)
            axes.plot(*_one_path(shown).T, color=edges.colour, lw=0.3 * edges.width, solid_capstyle="round")
        for text, point in self.labels:
            x, y, _ = frame @ point - corner
            axes.annotate(text, (x, y), (0, 22), textcoords="offset points", ha="center", size=8, **_TAG)
        if any(surface.values is not None for surface in self.surfaces):
            figure.colorbar(
                scale, ax=axes, label=self.scale_label, ticks=self._ticks(), shrink=0.7, panchor=False
            )
        parts: list[Surface | Edges] = [*self.surfaces, *self.edges]
        draw_legend(figure, [(Patch(color=part.colour), part.name) for part in parts if part.name])


def _painted(
    surfaces: Sequence[Surface], triangles: Sequence[Array], scale: Any, shape: tuple[int, int]
) -> tuple[Array, Array]:
    """The picture, and how near the solid surfaces are at each pixel. Translucent ones are laid on last."""
    from matplotlib.colors import to_rgb

    image, solid = np.ones((shape[0] * shape[1], 3), dtype=np.float32), np.full(shape, -np.inf)
    for surface, corners in sorted(zip(surfaces, triangles, strict=True), key=lambda pair: -pair[0].opacity):
        buffer = DepthBuffer(corners, shape)
        in_front = buffer.nearness > solid
        colours = np.array(to_rgb(surface.colour))
        if surface.values is not None:
            values = buffer.interpolated(surface.values[surface.triangles])
            colours = scale.to_rgba(values[in_front[buffer.seen >= 0]])[:, :3]
        lit = colours * _light(corners)[buffer.seen[in_front], None]
        pixels = np.flatnonzero(in_front)
        if surface.opacity == 1:
            image[pixels], solid = lit, np.maximum(solid, buffer.nearness)
        else:
            image[pixels] += surface.opacity * (lit - image[pixels])
    return np.rint(255 * image).astype(np.uint8).reshape(*shape, 3), solid


def _round_step(least: float) -> float:
    """So that contours change colour at round values."""
    steps = 10.0 ** np.floor(np.log10(least)) * np.array([1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10])
    return float(steps[steps >= least * (1 - 1e-9)][0])


def _xyz(vector: Array) -> dict[str, float]:
    return dict(zip("xyz", vector.tolist(), strict=True))


def _packed(values: Array, dtype: str) -> Spec:
    return {"dtype": dtype, "bdata": base64.b64encode(values.astype(f"<{dtype}").tobytes()).decode()}


def _one_path(segments: Array) -> Array:
    """The ends of each segment in turn, with a gap after each."""
    return np.pad(segments, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan).reshape(-1, segments.shape[2])


def _lines(edges: Edges) -> Spec:
    path = _one_path(edges.segments)
    lines: Spec = {key: _packed(column, "f4") for key, column in zip("xyz", path.T, strict=True)}
    lines |= {"type": "scatter3d", "mode": "lines", "line": {"color": edges.colour, "width": edges.width}}
    return lines | {"name": literal(edges.name), "showlegend": bool(edges.name), "hoverinfo": "skip"}


def _unhidden(segments: Array, nearness: Array) -> Array:
    """The pieces of lines that can be seen, flat and in pixels. A surface must not hide a line upon it."""
    pieces = _shortened(segments, 5)
    column, row, near = pieces.mean(axis=1).T
    rows, columns = (
        (np.rint(at).astype(int)[:, None] + [-1, 0, 1]).clip(0, size - 1)
        for at, size in zip((row, column), nearness.shape, strict=True)
    )
    farthest_around = nearness[rows[:, :, None], columns[:, None, :]].min(axis=(1, 2))
    return pieces[near >= farthest_around - 1, :, :2]


def _shortened(segments: Array, longest: float) -> Array:
    steps = segments[:, 1] - segments[:, 0]
    counts = 1 + (np.linalg.norm(steps, axis=1) // longest).astype(int)
    owner, place = counted(counts)
    shares = (place[:, None] + [0, 1]) / counts[owner, None]
    return segments[owner, :1] + shares[:, :, None] * steps[owner, None]


def _light(corners: Array) -> Array:
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = np.abs(normals @ [0.27, 0.8, 0.53]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-30)
    return 0.66 + 0.34 * np.minimum(facing, 1)
