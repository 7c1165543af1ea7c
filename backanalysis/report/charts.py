"""Charts as plain data. Each layer draws itself twice: as plotly traces, and on matplotlib axes.

The page needs only the traces, which are dictionaries, so writing it loads neither library.
"""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
GREY, INK, GRID = "#8a939c", "#1d2630", "#e6e9ec"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, RED, "#5e4fa2", SKY, "#8c6d31")
SHADES = (BLUE, "#c9c3c7", RED)
FONT = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif"

_SYMBOLS = {
    "circle": ("circle", "o"),
    "ring": ("circle-open", "o"),
    "cross": ("x", "X"),
    "diamond": ("diamond", "D"),
    "square": ("square", "s"),
    "triangle": ("triangle-up", "^"),
}

Spec = dict[str, Any]


def literal(text: object) -> str:
    """Text that plotly shows as it stands, where it would otherwise obey tags such as links."""
    return html.escape(str(text), quote=False).replace("\n", "<br>")


def listed(values: ArrayLike) -> list[float | None]:
    """Numbers for JSON, short but exact enough to draw. A gap is null."""
    flat = np.asarray(values, dtype=float).ravel()
    return [float(f"{value:.8g}") if ok else None for value, ok in zip(flat, np.isfinite(flat), strict=True)]


def colour_scale(colours: Sequence[str]) -> list[tuple[float, str]]:
    return [(index / (len(colours) - 1), colour) for index, colour in enumerate(colours)]


def _trace(x: ArrayLike, y: ArrayLike, name: str, **style: Any) -> Spec:
    return {"x": listed(x), "y": listed(y), "name": literal(name), "showlegend": bool(name), **style}


@dataclass(frozen=True)
class Line:
    x: ArrayLike
    y: ArrayLike
    name: str = ""
    colour: str = BLUE
    dashed: bool = False
    width: float = 2
    marked: bool = False

    def trace(self) -> Spec:
        line = {"color": self.colour, "width": self.width, "dash": "6px,4px" if self.dashed else "solid"}
        mode = "lines+markers" if self.marked else "lines"
        return _trace(
            self.x, self.y, self.name, mode=mode, line=line, hoverinfo="x+y" if self.name else "skip"
        )

    def draw(self, axes: Axes) -> Any:
        style = ("o" if self.marked else "") + ("--" if self.dashed else "-")
        return axes.plot(self.x, self.y, style, color=self.colour, lw=0.75 * self.width, ms=4)[0]


@dataclass(frozen=True)
class Points:
    """Markers. `labels` show on hover, and `shade` from 0 to 1 colours each from blue to red."""

    x: ArrayLike
    y: ArrayLike
    name: str = ""
    colour: str = BLUE
    symbol: str = "circle"
    size: float = 7
    labels: Sequence[str] = ()
    shade: ArrayLike | None = None
    opacity: float = 0.85

    def trace(self) -> Spec:
        marker: Spec = {"color": self.colour, "size": self.size, "symbol": _SYMBOLS[self.symbol][0]}
        marker |= {"opacity": self.opacity, "line": {"width": 1.5 if self.symbol == "ring" else 0}}
        if self.shade is not None:
            marker |= {"color": listed(self.shade), "colorscale": colour_scale(SHADES), "cmin": 0, "cmax": 1}
        labels = [literal(label) for label in self.labels]
        hover = "text" if labels else "x+y"
        return _trace(self.x, self.y, self.name, mode="markers", marker=marker, text=labels, hoverinfo=hover)

    def draw(self, axes: Axes) -> Any:
        from matplotlib.colors import LinearSegmentedColormap

        paint: Spec = {"color": self.colour, "linewidths": 0}
        if self.symbol == "ring":
            paint = {"facecolors": "none", "edgecolors": self.colour}
        elif self.shade is not None:
            shades = LinearSegmentedColormap.from_list("shades", SHADES)
            paint = {"c": self.shade, "cmap": shades, "vmin": 0, "vmax": 1, "linewidths": 0}
        marker = _SYMBOLS[self.symbol][1]
        return axes.scatter(
            self.x, self.y, (0.8 * self.size) ** 2, marker=marker, alpha=self.opacity, **paint
        )


@dataclass(frozen=True)
class Area:
    """A filled polygon."""

    x: ArrayLike
    y: ArrayLike
    name: str = ""
    colour: str = BLUE
    opacity: float = 0.22

    def trace(self) -> Spec:
        fill = {"fill": "toself", "fillcolor": self.colour, "opacity": self.opacity}
        return _trace(self.x, self.y, self.name, mode="none", hoverinfo="skip", **fill)

    def draw(self, axes: Axes) -> Any:
        return axes.fill(self.x, self.y, color=self.colour, alpha=self.opacity, lw=0)[0]


@dataclass(frozen=True)
class Band:
    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    name: str = ""
    colour: str = BLUE

    def trace(self) -> Spec:
        return self._outline().trace()

    def draw(self, axes: Axes) -> Any:
        return self._outline().draw(axes)

    def _outline(self) -> Area:
        x, y = np.r_[self.x, np.flip(self.x)], np.r_[self.low, np.flip(self.high)]
        return Area(x, y, self.name, self.colour)


@dataclass(frozen=True)
class Bars:
    positions: ArrayLike
    values: ArrayLike
    name: str = ""
    colour: str = BLUE
    horizontal: bool = True
    errors: ArrayLike | None = None
    width: float = 0.7
    start: ArrayLike = 0.0

    def trace(self) -> Spec:
        x, y = (self.values, self.positions) if self.horizontal else (self.positions, self.values)
        bars = _trace(x, y, self.name, type="bar", width=self.width, marker={"color": self.colour})
        bars |= {"orientation": "h" if self.horizontal else "v", "hoverinfo": "x" if self.horizontal else "y"}
        bars["base"] = listed(np.broadcast_to(self.start, np.shape(self.values)))
        if self.errors is not None:
            whiskers = {"array": listed(self.errors), "color": INK, "thickness": 1, "width": 2}
            bars["error_x" if self.horizontal else "error_y"] = whiskers
        return bars

    def draw(self, axes: Axes) -> Any:
        bars: Callable[..., Any] = axes.barh if self.horizontal else axes.bar
        errors = {"xerr" if self.horizontal else "yerr": self.errors, "error_kw": {"lw": 0.8}}
        return bars(self.positions, self.values, self.width, self.start, color=self.colour, **errors)


@dataclass(frozen=True)
class Labels:
    x: ArrayLike
    y: ArrayLike
    texts: Sequence[str]
    colour: str = INK
    size: float = 12
    name = ""

    def trace(self) -> Spec:
        texts, font = [literal(text) for text in self.texts], {"color": self.colour, "size": self.size}
        return _trace(self.x, self.y, "", mode="text", text=texts, textfont=font, hoverinfo="skip")

    def draw(self, axes: Axes) -> None:
        for x, y, text in zip(np.ravel(self.x), np.ravel(self.y), self.texts, strict=True):
            axes.text(x, y, text, color=self.colour, size=0.75 * self.size, ha="center", va="center")


@dataclass(frozen=True)
class Rule:
    """A reference line right across the chart, at `x` or at `y`."""

    x: float | None = None
    y: float | None = None
    label: str = ""
    colour: str = INK

    def shape(self) -> Spec:
        along, across, at = ("x", "y", self.y) if self.x is None else ("y", "x", self.x)
        ends = {f"{along}ref": "paper", f"{along}0": 0, f"{along}1": 1, f"{across}0": at, f"{across}1": at}
        label = {"text": literal(self.label), "font": {"size": 11}, "padding": 4}
        label |= (
            {"textposition": "start", "xanchor": "left", "yanchor": "bottom"}
            if self.x is None
            else {"textposition": "middle", "xanchor": "right", "yanchor": "bottom", "textangle": 0}
        )
        line = {"color": self.colour, "width": 1, "dash": "3px,3px"}
        return {"type": "line", "line": line, "label": label, **ends}

    def draw(self, axes: Axes) -> None:
        line: Spec = {"color": self.colour, "lw": 0.8, "ls": (0, (3, 3))}
        if self.y is not None:
            axes.axhline(self.y, **line)
            axes.text(0.01, self.y, self.label, transform=axes.get_yaxis_transform(), size=8, va="bottom")
        if self.x is not None:
            axes.axvline(self.x, **line)
            axes.text(self.x, 0.5, f"{self.label} ", transform=axes.get_xaxis_transform(), size=8, ha="right")


Layer = Line | Points | Area | Band | Bars | Labels | Rule


@dataclass(frozen=True)
class Axis:
    """Category i stands at position i, and on a vertical axis the first is at the top."""

    label: str = ""
    range: tuple[float, float] | None = None
    log: bool = False
    categories: Sequence[str] = ()
    hidden: bool = False

    def limits(self, vertical: bool) -> tuple[float, float] | None:
        if self.range or not self.categories:
            return self.range
        return (len(self.categories) - 0.5, -0.5) if vertical else (-0.5, len(self.categories) - 0.5)

    def spec(self, vertical: bool) -> Spec:
        spec: Spec = {"title": {"text": literal(self.label), "standoff": 8, "font": {"size": 12}}}
        spec |= {"visible": not self.hidden, "type": "log" if self.log else "linear", "automargin": True}
        spec |= {"gridcolor": GRID, "zeroline": False, "linecolor": GREY, "ticks": "outside", "ticklen": 3}
        spec |= {"tickcolor": GREY, "exponentformat": "power", "constrain": "domain"}
        if self.log:
            spec["tickformat"] = ",~g"
        if limits := self.limits(vertical):
            spec["range"] = listed(np.log10(limits) if self.log else limits)
        if self.categories:
            spec |= {"tickvals": list(range(len(self.categories))), "showgrid": False}
            spec["ticktext"] = [literal(name) for name in self.categories]
        return spec

    def draw(self, axes: Axes, letter: str) -> None:
        axis = axes.yaxis if letter == "y" else axes.xaxis
        axes.set(**{f"{letter}label": self.label, f"{letter}scale": "log" if self.log else "linear"})
        if self.categories:
            axis.set_ticks(range(len(self.categories)), self.categories)
        else:
            axis.grid(color=GRID)
        if limits := self.limits(letter == "y"):
            axes.set(**{f"{letter}lim": limits})
        if self.hidden:
            axes.set_axis_off()


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    equal: bool = False
    height: int = 320

    def spec(self) -> Spec:
        layout: Spec = {
            "xaxis": self.x.spec(False),
            "yaxis": self.y.spec(True) | ({"scaleanchor": "x"} if self.equal else {}),
            "shapes": [layer.shape() for layer in self.layers if isinstance(layer, Rule)],
            "margin": {"l": 10, "r": 14, "t": 12, "b": 10},
            "barmode": "overlay",
        }
        traces = [layer.trace() for layer in self.layers if not isinstance(layer, Rule)]
        return {"data": traces, "layout": base_layout(self.height) | layout}

    def draw(self, figure: Figure) -> None:
        axes = figure.add_subplot()
        named = []
        for order, layer in enumerate(self.layers):
            artist: Any = layer.draw(axes)
            if hasattr(artist, "set_zorder"):
                artist.set_zorder(1 + order / len(self.layers))
            if not isinstance(layer, Rule) and layer.name:
                named.append((artist, layer.name))
        self.x.draw(axes, "x")
        self.y.draw(axes, "y")
        if self.equal:
            axes.set_aspect("equal")
        draw_legend(figure, named)


@dataclass(frozen=True)
class Picture:
    """Anything else that matplotlib can draw, such as a map. A page holds it as an image."""

    draw: Callable[[Figure], None]
    size_in: tuple[float, float] = (9, 6)


def base_layout(height: int) -> Spec:
    legend = {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"}
    font = {"family": FONT, "size": 12, "color": INK}
    tools = {"hovermode": "closest", "modebar": {"orientation": "v"}}  # Lying flat, it would hide the legend.
    return {"height": height, "font": font, "legend": legend, "showlegend": True, **tools}


def draw_legend(figure: Figure, named: Sequence[tuple[Any, str]]) -> None:
    if named:
        columns = max(1, int(13 * figure.get_figwidth() // (8 + max(len(name) for _, name in named))))
        artists, names = zip(*named, strict=True)
        figure.legend(artists, names, loc="outside upper left", ncols=columns, frameon=False)
