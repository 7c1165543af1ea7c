"""Five classes of susceptibility, and how the landslides fall among them."""

from dataclasses import dataclass

import numpy as np

from backanalysis.files.styles import LOW_TO_HIGH, Classes

NAMES = ("very low", "low", "moderate", "high", "very high")
STYLE = Classes("class", {at + 1: entry for at, entry in enumerate(zip(NAMES, LOW_TO_HIGH, strict=True))})
BINS = 1000


@dataclass(frozen=True)
class Zones:
    """Everything follows from histograms of the score: of the searched area, and of the landslides."""

    breaks: np.ndarray
    area: np.ndarray
    landslides: np.ndarray
    later: np.ndarray | None

    def classify(self, score: np.ndarray, nothing: int) -> np.ndarray:
        classes = np.ones(score.shape, np.uint8)
        for edge in self.breaks:
            classes += score >= edge
        classes[np.isnan(score)] = nothing
        return classes

    def by_class(self, counts: np.ndarray) -> np.ndarray:
        return np.bincount(np.searchsorted(self.breaks, (np.arange(BINS) + 0.5) / BINS), counts, len(NAMES))

    def curve(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of landslides caught against the share of ground, from the highest score down."""
        ground, caught = (np.append(0, np.cumsum(of[::-1])) / of.sum() for of in (self.area, counts))
        return ground, caught

    def curve_area(self, counts: np.ndarray) -> float:
        ground, caught = self.curve(counts)
        return float(np.trapezoid(caught, ground))


def histogram(score: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    return np.histogram(score, BINS, (0, 1), weights=weights)[0].astype(float)


def class_breaks(counts: np.ndarray, method: str) -> np.ndarray:
    """The four scores at which a higher class begins."""
    shares = np.arange(1, len(NAMES)) / len(NAMES)
    if method == "equal-intervals":
        return shares
    if method == "quantiles":
        return (np.searchsorted(np.cumsum(counts), shares * counts.sum()) + 1) / BINS
    return _natural_breaks(counts) / BINS


def _natural_breaks(counts: np.ndarray) -> np.ndarray:
    """Fisher's exact optimum over the histogram, so that every cell counts and no sample is drawn."""
    weight, moment = (np.append(0, np.cumsum(counts * np.arange(BINS) ** power)) for power in (0, 1))
    size, total = weight[None] - weight[:, None], moment[None] - moment[:, None]
    # The least spread within classes is the most between them.
    between = np.where(size > 0, total**2 / np.where(size > 0, size, 1), 0)
    between[np.tril_indices(BINS + 1)] = -np.inf
    best, starts = between[0], []
    for _ in NAMES[1:]:
        options = best[:, None] + between
        best = options.max(axis=0)
        starts.append(options.argmax(axis=0))
    edges = [BINS]
    for start in reversed(starts):
        edges.append(start[edges[-1]])
    return np.array(edges[:0:-1])
