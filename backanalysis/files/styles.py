"""How a layer is coloured, and the same as a QGIS style."""

from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

LOW_TO_HIGH = ("#ffffcc", "#fed976", "#fd8d3c", "#e31a1c", "#800026")
DIVERGING = ("#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b")


@dataclass(frozen=True)
class Ramp:
    title: str
    low: float = 0.0
    high: float = 1.0
    colours: tuple[str, ...] = LOW_TO_HIGH


@dataclass(frozen=True)
class Classes:
    title: str
    entries: Mapping[int, tuple[str, str]]  # value: (label, "#rrggbb")

    def palette(self) -> dict[int, tuple[int, ...]]:
        return {value: (*bytes.fromhex(colour[1:]), 255) for value, (_, colour) in self.entries.items()}


def raster_style(style: Ramp | Classes) -> str:
    root = Element("qgis", version="3.28.0")
    renderer = SubElement(SubElement(root, "pipe"), "rasterrenderer", band="1", opacity="1", alphaBand="-1")
    if isinstance(style, Classes):
        renderer.set("type", "paletted")
        palette = SubElement(renderer, "colorPalette")
        for value, (label, colour) in style.entries.items():
            SubElement(palette, "paletteEntry", value=str(value), label=label, color=colour, alpha="255")
    else:
        low, high = str(style.low), str(style.high)
        renderer.attrib.update(type="singlebandpseudocolor", classificationMin=low, classificationMax=high)
        shader = SubElement(SubElement(renderer, "rastershader"), "colorrampshader")
        shader.attrib.update(colorRampType="INTERPOLATED", minimumValue=low, maximumValue=high, clip="0")
        for index, colour in enumerate(style.colours):
            stop = f"{style.low + (style.high - style.low) * index / (len(style.colours) - 1):.6g}"
            SubElement(shader, "item", value=stop, label=stop, color=colour, alpha="255")
    return tostring(root, encoding="unicode")


def vector_style(style: Classes, points: bool) -> str:
    """Colours polygons or points by the column that the style's title names."""
    root = Element("qgis", version="3.28.0")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=style.title)
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for index, (value, (label, colour)) in enumerate(style.entries.items()):
        SubElement(categories, "category", value=str(value), label=label, symbol=str(index), render="true")
        symbol = SubElement(
            symbols, "symbol", type="marker" if points else "fill", name=str(index), alpha="1"
        )
        fill = SubElement(
            symbol, "layer", {"class": "SimpleMarker" if points else "SimpleFill", "enabled": "1"}
        )
        options = SubElement(fill, "Option", type="Map")
        for name, setting in {"color": colour, "outline_style": "solid" if points else "no"}.items():
            SubElement(options, "Option", type="QString", name=name, value=setting)
    return tostring(root, encoding="unicode")
