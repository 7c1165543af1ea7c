"""SHAP values of any recipe, in units of the map's own score and in terms of the user's own factors.

A tree explainer would speak of encoded columns, and could not add a forest's share to a boosted model's.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from backanalysis.learn.validation import Predictor
from backanalysis.susceptibility.threads import each

BACKGROUND_ROWS = 32
_ROWS_AT_ONCE = 128


@dataclass(frozen=True)
class Explainer:
    """Interventional SHAP by sampled orders: a row's values and `base` add up to its score exactly."""

    score: Predictor
    factors: list[int]
    background: np.ndarray
    seed: int = 0

    @classmethod
    def of(cls, score: Predictor, factors: list[int], ground: np.ndarray, seed: int) -> "Explainer":
        """The background is spread evenly over the scores of the ground."""
        spread = ((np.arange(BACKGROUND_ROWS) + 0.5) * len(ground) / BACKGROUND_ROWS).astype(int)
        return cls(score, factors, ground[np.argsort(score(ground), kind="stable")[spread]], seed)

    @property
    def base(self) -> float:
        return float(self.score(self.background).mean())

    def values(self, rows: np.ndarray, step: str, orders: int = 1) -> np.ndarray:
        """Rows by factors. Each background row is turned into the given row, factor by factor."""
        rng, count = np.random.default_rng(self.seed), len(self.factors)
        background = np.repeat(self.background, orders, axis=0)
        turn = np.full(background.shape, count)
        turn[:, self.factors] = rng.permuted(np.tile(np.arange(count), (len(background), 1)), axis=1)
        # Every second order is the reverse of the one before, which cancels most of the sampling error.
        turn[1::2, self.factors] = count - 1 - turn[: len(turn) - 1 : 2, self.factors]
        taken = turn[:, None, :] < np.arange(1, count)[:, None]
        starts, ends = self.score(background), self.score(rows)

        def explain(chunk: np.ndarray) -> np.ndarray:
            path = np.zeros((len(background), count + 2, len(chunk)))
            # The end stands twice, so that a factor with no turn gets a step of nothing.
            path[:, 0], path[:, count:] = starts[:, None], ends[chunk]
            if count > 1:
                path[:, 1:count] = self._mixed(rows[chunk], background, taken)
            return np.take_along_axis(np.diff(path, axis=1), turn[:, :, None], axis=1).mean(axis=0).T

        chunks = np.array_split(np.arange(len(rows)), -(-len(rows) * orders // _ROWS_AT_ONCE))
        return np.concatenate(each(step, explain, [chunk for chunk in chunks if len(chunk)]))

    def interactions(self, rows: np.ndarray, among: list[int]) -> dict[tuple[int, int], np.ndarray]:
        """For each pair and row, half of what the two add together beyond what they add apart."""
        rng, found = np.random.default_rng(self.seed), {}
        for pair in combinations(among, 2):
            present = rng.random(self.background.shape) < rng.random((len(self.background), 1))
            taken = np.repeat(present[:, None, :], 4, axis=1)
            taken[:, :, pair] = [[True, True], [True, False], [False, True], [False, False]]
            found[pair] = (
                np.array([1, -1, -1, 1]) @ self._mixed(rows, self.background, taken).mean(axis=0) / 2
            )
        return found

    def _mixed(self, rows: np.ndarray, background: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """Scores by background row, mixture and row; `taken` marks the factors that come from the row."""
        mixed = np.where(
            taken.transpose(2, 0, 1)[..., None], rows.T[:, None, None], background.T[..., None, None]
        )
        return self.score(mixed.reshape(len(mixed), -1).T).reshape(mixed.shape[1:])


def harmful_ranges(values: np.ndarray, shap: np.ndarray, groups: int = 10) -> list[tuple[float, float]]:
    """The ranges of a numeric factor in which it raises the score; an open end is infinite."""
    known = np.isfinite(values)
    if not known.any():
        return []
    values, shap = values[known], shap[known]
    group = np.searchsorted(np.quantile(values, np.arange(1, groups) / groups), values)
    group = np.unique(group, return_inverse=True)[1]
    middle, effect = (np.bincount(group, of) / np.bincount(group) for of in (values, shap))
    ends = [-np.inf] if effect[0] > 0 else []
    for at in np.flatnonzero(np.diff(effect > 0)):
        ends.append(middle[at] + (middle[at + 1] - middle[at]) * effect[at] / (effect[at] - effect[at + 1]))
    # A threshold is known to about a tenth of the factor's spread, and more digits would mislead.
    digits = 1 - int(np.floor(np.log10(values.std() or 1.0)))
    ends = [round(float(end), digits) + 0.0 for end in ends]
    return list(zip(ends[::2], [*ends[1::2], np.inf], strict=False))
