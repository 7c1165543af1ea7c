"""What a factor is, and a store of factor grids that keeps them out of memory."""

import datetime
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from backanalysis.errors import InputError
from backanalysis.files.rasters import Grid

MAX_CATEGORIES = 250
TERRAIN, MECHANICS = "terrain", "mechanics"


@dataclass(frozen=True)
class Factor:
    """A categorical factor's values are positions in `categories`; a circular one's are degrees."""

    name: str
    categories: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    circular: bool = False
    date: datetime.date | None = None
    group: str = TERRAIN
    unit: str = ""
    meaning: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def describe(self, value: float) -> str:
        if np.isnan(value):
            return "no data"
        return self.categories[int(value)] if self.categories else f"{value:.4g}"


def plain(text: str) -> str:
    """What the spellings of one class share, such as "Shale", "shale" and "shale."."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def categorise(texts: np.ndarray, source: str) -> tuple[tuple[str, ...], np.ndarray]:
    """The categories in order (2 before 10), and each text's position among them; NaN for a blank."""
    spellings = Counter(text for text in texts if text).most_common()
    commonest = {plain(text): text for text, _ in reversed(spellings)}
    names = sorted(
        commonest.values(), key=lambda text: (len(text) if text.isdigit() else np.inf, plain(text))
    )
    if len(names) > MAX_CATEGORIES:
        raise InputError(
            f"{source}: {len(names):,} categories pass the limit of {MAX_CATEGORIES}; group them"
        )
    position = {text: names.index(commonest[plain(text)]) for text, _ in spellings}
    return tuple(names), np.array([position.get(text, np.nan) for text in texts], np.float32)


class FactorStack:
    """One float32 file for each factor. No memory map is kept open, because it would stay resident."""

    def __init__(self, grid: Grid, folder: Path, source: str) -> None:
        self.grid, self._folder, self._source = grid, folder, source
        self.factors: list[Factor] = []

    def add(self, factor: Factor, values: np.ndarray) -> None:
        if factor.name.casefold() in (known.name.casefold() for known in self.factors):
            raise InputError(f"{self._source}: two factors are named {factor.name!r}")
        np.ascontiguousarray(values, np.float32).tofile(self._path(len(self.factors)))
        self.factors.append(factor)

    def __iter__(self) -> Iterator[tuple[Factor, np.ndarray]]:
        """Each factor with its values, flat."""
        for index, factor in enumerate(self.factors):
            yield factor, np.fromfile(self._path(index), np.float32)

    def at(self, cells: np.ndarray) -> np.ndarray:
        """Cells by factors."""
        paths = map(self._path, range(len(self.factors)))
        return np.array([np.memmap(path, np.float32, "r")[cells] for path in paths]).T

    def run(self, start: int, stop: int) -> np.ndarray:
        """Consecutive cells by factors, each factor contiguous."""
        block = np.empty((len(self.factors), stop - start), np.float32)
        for index, row in enumerate(block):
            with self._path(index).open("rb") as file:
                file.seek(4 * start)
                file.readinto(row.data)
        return block.T

    def _path(self, index: int) -> Path:
        return self._folder / f"{index}.f32"
