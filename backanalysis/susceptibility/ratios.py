"""Classes of a factor, and how much more often than by chance each one holds a landslide."""

from dataclasses import dataclass

import numpy as np

from backanalysis.susceptibility.factors import Factor
from backanalysis.susceptibility.samples import Samples

NUMERIC_CLASSES = 5
_COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")


@dataclass(frozen=True)
class Classing:
    """Categories as they are, directions by compass point and numbers by quantile; the last is no data."""

    factor: Factor
    edges: np.ndarray

    @classmethod
    def of(cls, factor: Factor, ground: np.ndarray) -> "Classing":
        known = ground[np.isfinite(ground)]
        if factor.categories or factor.circular or not len(known):
            return cls(factor, known[:0])
        edges = np.unique(np.quantile(known, np.arange(1, NUMERIC_CLASSES) / NUMERIC_CLASSES))
        return cls(factor, edges[edges < known.max()])

    @property
    def names(self) -> list[str]:
        if self.factor.categories:
            return [*self.factor.categories, "no data"]
        if self.factor.circular:
            return [*_COMPASS, "flat"]
        edges = [f"{edge:.4g}" for edge in self.edges]
        if not edges:
            return ["all", "no data"]
        between = [f"{low} to {high}" for low, high in zip(edges, edges[1:], strict=False)]
        return [f"up to {edges[0]}", *between, f"over {edges[-1]}", "no data"]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.factor.categories:
            index = values
        elif self.factor.circular:
            index = (values + 22.5) % 360 // 45
        else:
            index = np.searchsorted(self.edges, values)
        return np.where(np.isnan(values), len(self.names) - 1, index).astype(int)

    def counts(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self(values), weights, len(self.names))


@dataclass(frozen=True)
class FrequencyRatio:
    """A class's share of the landslides over its share of the ground, which the stable samples stand for."""

    classing: Classing
    ratios: np.ndarray

    @classmethod
    def fit(cls, samples: Samples, index: int) -> "FrequencyRatio":
        values = samples.values[:, index]
        ground, failed = values[~samples.label & samples.scored], values[samples.label]
        classing = Classing.of(samples.factors[index], ground)
        expected = classing.counts(ground) * len(failed) / len(ground)
        # One landslide added to both sides draws a rare class toward 1.
        return cls(classing, (classing.counts(failed) + 1) / (expected + 1))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.ratios[self.classing(values)]


def ratio_index(samples: Samples) -> np.ndarray:
    """The sum of each sample's frequency ratios."""
    columns = [FrequencyRatio.fit(samples, index)(values) for index, values in enumerate(samples.values.T)]
    return np.sum(columns, axis=0)
