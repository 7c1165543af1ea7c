"""One HTML file that needs no network, built from parts whose text is always shown as text."""

from __future__ import annotations

import base64
import hashlib
import io
import math
import re
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata, resources, util
from itertools import groupby
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import jinja2

from backanalysis.files.writing import replacing
from backanalysis.report.charts import GREY, INK, Chart, Picture
from backanalysis.report.scene import Scene

Tone = Literal["good", "caution", "bad", "plain"]

# matplotlib takes each glyph from the first of these that has it.
_FONTS = ("DejaVu Sans", "Microsoft YaHei", "PingFang SC", "Arial Unicode MS", "Noto Sans CJK JP")
_STYLE: Any = {
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 9,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "svg.fonttype": "none",
    "svg.hashsalt": "backanalysis",
}


@dataclass(frozen=True)
class Callout:
    text: str
    tone: Tone = "caution"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Tiles:
    """Headline figures, each a label, a value and optionally a note."""

    items: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Facts:
    items: Sequence[tuple[str, Any]]


@dataclass(frozen=True)
class Grid:
    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""

    @property
    def numeric(self) -> list[bool]:
        return [any(_is_number(row[column]) for row in self.rows) for column in range(len(self.headers))]

    def without_empty_columns(self) -> Grid:
        kept = [i for i in range(len(self.headers)) if any(row[i] is not None for row in self.rows)]
        return Grid(
            [self.headers[i] for i in kept], [[row[i] for i in kept] for row in self.rows], self.caption
        )


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Figure:
    """`name` is the stem of its exported files. Two figures that are not wide share a row."""

    name: str
    drawing: Chart | Scene | Picture
    caption: str = ""
    wide: bool = False

    def save(self, *targets: Path | io.BytesIO, dpi: int = 170) -> None:
        """Draw with matplotlib, in the format that each path's suffix names; a buffer gets PNG."""
        import matplotlib.figure
        from matplotlib.font_manager import get_font_names
        from matplotlib.ticker import LogFormatter

        drawing = self.drawing
        size = (
            drawing.size_in
            if isinstance(drawing, Picture)
            else (10 if self.wide else 5.5, drawing.height / 90)
        )
        fonts = [font for font in _FONTS if font in get_font_names()]
        with matplotlib.rc_context(_STYLE | {"font.family": fonts}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = matplotlib.figure.Figure(size, dpi=dpi, layout="constrained")
            drawing.draw(figure)
            for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
                if axis.get_scale() == "log":  # The usual labels are mathtext, which is switched off.
                    axis.set_major_formatter("{x:g}")
                    axis.set_minor_formatter(LogFormatter())
            _fix_layout(figure)
            for target in targets:
                with replacing(target) if isinstance(target, Path) else nullcontext(target) as place:
                    figure.savefig(place)

    def image(self) -> str | None:
        """A data address for a picture, or None for a drawing that the browser makes."""
        if not isinstance(self.drawing, Picture):
            return None
        self.save(buffer := io.BytesIO(), dpi=150)
        return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _fix_layout(figure: Any) -> None:
    """Lay a matplotlib figure out for good. While it has a layout engine, each save draws it twice."""
    has_fixed_aspect = any(axes.get_aspect() != "auto" for axes in figure.axes)
    for _ in range(1 + has_fixed_aspect):
        figure.get_layout_engine().execute(figure)
    figure.set_layout_engine(None)


Part = str | Callout | Bullets | Tiles | Facts | Grid | Code | Figure


def filling_rows(parts: Sequence[Part]) -> list[Part]:
    """The same parts, with each chart widened that would otherwise stand alone in half a row."""
    filled: list[Any] = []
    for are_halves, group in groupby(parts, lambda part: isinstance(part, Figure) and not part.wide):
        filled += (row := list(group))
        if are_halves and len(row) % 2:
            filled[-1] = replace(filled[-1], wide=True)
    return filled


@dataclass(frozen=True)
class Section:
    """A section with no parts is left out."""

    title: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Page:
    title: str
    answer: str = ""
    tone: Tone = "plain"
    subtitle: str = ""
    sections: Sequence[Section] = ()

    @property
    def figures(self) -> list[Figure]:
        return [part for section in self.sections for part in section.parts if isinstance(part, Figure)]

    def body(self) -> str:
        return _templates().get_template("body.html").render(page=self)

    def html(self, live: bool = False) -> str:
        """A live page asks its own server for a new body every few seconds."""
        scripts = [_asset("page.js"), *([_asset("live.js")] if live else [])]
        if live or any(not isinstance(figure.drawing, Picture) for figure in self.figures):
            scripts.insert(0, _plotly())
        digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
        allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
        policy = f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data: blob:; "
        policy += "base-uri 'none'; form-action 'none'" + ("; connect-src 'self'" if live else "")
        fields = {"page": self, "policy": policy, "scripts": scripts, "style": _asset("page.css")}
        return _templates().get_template("page.html").render(fields, version=metadata.version("backanalysis"))

    def write(self, path: Path) -> Path:
        with replacing(path) as temporary:
            temporary.write_bytes(self.html().encode(errors="replace"))
        return path

    def save_figures(self, folder: Path) -> None:
        for figure in self.figures:
            figure.save(folder / f"{figure.name}.png", folder / f"{figure.name}.svg")


def shown(value: Any) -> str:
    """A value as a reader wants it: four significant digits, and a dash where there is none."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral) or not isinstance(value, Real):
        return str(value)
    return f"{float(value):,.0f}" if 1e3 <= abs(float(value)) < 1e12 else f"{float(value):.4g}"


def _is_number(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"-?[\d,]+(\.\d+%?|%)", value))
    return isinstance(value, Real) and not isinstance(value, bool)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": shown, "kind": lambda part: type(part).__name__}
    return environment


def _asset(name: str) -> str:
    return (resources.files("backanalysis.report") / "templates" / name).read_text(encoding="utf-8")


@cache
def _plotly() -> str:
    found = util.find_spec("plotly")  # Finding it is far quicker than importing it.
    assert found and found.origin
    return (Path(found.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
