"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), for two classes.

A default map grows about 4,000 of them. scikit-learn takes longer over each tree's bookkeeping than over
growing it, and holds the interpreter meanwhile, so that folds cannot share the cores.
"""

import math
from typing import Annotated, Literal

import numpy as np
from numba import njit
from pydantic import Field, PositiveInt

from backanalysis.files.settings import Table
from backanalysis.susceptibility import trees

Share = Annotated[float, Field(gt=0, le=1)]
# Columns are padded to a multiple of this, so that the processor takes a whole row at a time.
_LANES = 16


class ExtraTrees(Table):
    """The settings mean what they do in scikit-learn: an integer counts, and a fraction is a share."""

    n_estimators: PositiveInt
    min_samples_leaf: PositiveInt | Share
    max_features: PositiveInt | Share | Literal["sqrt", "log2"]
    min_samples_split: PositiveInt | Share = 2
    max_depth: PositiveInt | None = None
    criterion: Literal["gini", "entropy", "log_loss"] = "gini"

    def grow(self, matrix: np.ndarray, label: np.ndarray, seed: int) -> trees.Trees:
        """The two classes weigh the same."""
        rows, columns = matrix.shape
        leaf, split = (
            size if isinstance(size, int) else math.ceil(size * rows)
            for size in (self.min_samples_leaf, self.min_samples_split)
        )
        padded = np.pad(matrix, ((0, 0), (0, -columns % _LANES))).astype(np.float32, order="C")
        limits = (self._tried(columns), leaf, max(split, 2 * leaf), self.max_depth or rows)
        rng, grown, most = np.random.default_rng(seed), [], 2 * rows // leaf + 1
        order, stable_rows = np.argsort(label, kind="stable").astype(np.uint32), int((~label).sum())
        runs = np.tile([0, stable_rows, stable_rows, rows, 0], (most, 1))
        room = np.empty((2, padded.shape[1]), np.float32), np.empty((2, padded.shape[1]), np.int32)
        for _ in range(self.n_estimators):
            nodes, draws = np.zeros((most, 7)), rng.random((most, 2, columns), np.float32)
            gini = self.criterion == "gini"
            count = _grow(padded, order, runs, draws, limits, gini, *room, np.arange(columns), nodes)
            nodes[:count, trees.VALUE] /= self.n_estimators
            grown.append(nodes[:count])
        return trees.joined(grown)

    def _tried(self, columns: int) -> int:
        if isinstance(self.max_features, str):
            return max(1, int(getattr(math, self.max_features)(columns)))
        return (
            self.max_features
            if isinstance(self.max_features, int)
            else max(1, int(self.max_features * columns))
        )


@njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    matrix: np.ndarray,
    order: np.ndarray,
    runs: np.ndarray,
    draws: np.ndarray,
    limits: tuple[int, int, int, int],
    gini: bool,
    cuts: np.ndarray,
    below: np.ndarray,
    columns: np.ndarray,
    nodes: np.ndarray,
) -> int:
    """Fills one tree's `nodes`, breadth first, and counts them.

    A node's row of `runs` says where its stable rows start and stop in `order`, where its others do, and how
    deep it is.
    """
    (tried, least_leaf, least_split, deepest), count = limits, 1
    weights = len(order) / 2 / runs[0, 1], len(order) / 2 / (len(order) - runs[0, 1])
    for node in range(len(draws)):
        if node == count:
            break
        first, middle, second, end, depth = runs[node]
        stable, failed = middle - first, end - second
        cover = stable * weights[0] + failed * weights[1]
        nodes[node, trees.LEFT], nodes[node, trees.COVER] = -1, cover
        nodes[node, trees.VALUE] = failed * weights[1] / cover
        if stable + failed < least_split or min(stable, failed) == 0 or depth == deepest:
            continue
        _cut_at_random(matrix, order, runs[node], draws[node, 0], cuts, below)
        best, least, left_to_try = -1, np.inf, tried
        for at in range(len(columns)):
            other = at + int(draws[node, 1, at] * (len(columns) - at))
            column = columns[other]
            columns[other], columns[at] = columns[at], column
            low = below[0, column] + below[1, column]
            if least_leaf <= low <= stable + failed - least_leaf:
                disorder = _disorder(below[0, column], below[1, column], weights, gini)
                disorder += _disorder(stable - below[0, column], failed - below[1, column], weights, gini)
                if disorder < least:
                    best, least = column, disorder
            left_to_try -= low < stable + failed  # A constant column is no try.
            if not left_to_try:
                break
        if best < 0:
            continue
        one = _partition(matrix, order, first, middle, best, cuts[0, best])
        two = _partition(matrix, order, second, end, best, cuts[0, best])
        left, right = (first, one, second, two, depth + 1), (one, middle, two, end, depth + 1)
        for at in range(5):
            runs[count, at], runs[count + 1, at] = left[at], right[at]
        nodes[node, trees.LEFT], nodes[node, trees.RIGHT] = count, count + 1
        nodes[node, trees.FEATURE], nodes[node, trees.THRESHOLD] = best, cuts[0, best]
        nodes[node, trees.GAIN] = _disorder(stable, failed, weights, gini) - least
        count += 2
    return count


@njit(cache=True, nogil=True)
def _cut_at_random(
    matrix: np.ndarray,
    order: np.ndarray,
    run: np.ndarray,
    shares: np.ndarray,
    cuts: np.ndarray,
    below: np.ndarray,
) -> None:
    """`cuts[0]` gets a cut within each column's range, and `below` the rows of each class at or under it."""
    width = matrix.shape[1]
    for column in range(width):
        cuts[0, column], cuts[1, column], below[0, column], below[1, column] = np.inf, -np.inf, 0, 0
    for kind in range(2):
        for at in range(run[2 * kind], run[2 * kind + 1]):
            row = order[at]
            for column in range(width):
                value, low, high = matrix[row, column], cuts[0, column], cuts[1, column]
                cuts[0, column] = value if value < low else low
                cuts[1, column] = value if value > high else high
    for column in range(len(shares)):
        cuts[0, column] += shares[column] * (cuts[1, column] - cuts[0, column])
    for kind in range(2):
        for at in range(run[2 * kind], run[2 * kind + 1]):
            row = order[at]
            for column in range(width):
                below[kind, column] += np.int32(matrix[row, column] <= cuts[0, column])


@njit(cache=True, nogil=True)
def _partition(matrix: np.ndarray, order: np.ndarray, start: int, stop: int, column: int, cut: float) -> int:
    """Moves the rows at or under the cut to the front of the run, and says where they end."""
    for at in range(start, stop):
        row = order[at]
        order[at], order[start] = order[start], row
        start += matrix[row, column] <= cut
    return start


@njit(cache=True, nogil=True, error_model="numpy")
def _disorder(stable: int, failed: int, weights: tuple[float, float], gini: bool) -> float:
    """Impurity times weight."""
    one, other = stable * weights[0], failed * weights[1]
    if gini or not one * other:
        return 2 * one * other / (one + other)
    return one * math.log2(1 + other / one) + other * math.log2(1 + one / other)
