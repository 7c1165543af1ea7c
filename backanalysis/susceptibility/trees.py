"""Tree ensembles from three libraries as one set of arrays, and a fast way to run them over a map."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

_BLOCK, _SHORT_BLOCK = 8192, 256
_SMALL_TREE = 64
_LEFT, _RIGHT, _FEATURE, _THRESHOLD, _VALUE, _GAIN, _COVER = range(7)


@dataclass(frozen=True)
class Trees:
    """The sum of one leaf from each tree. A row goes left when its value is at most the threshold."""

    roots: np.ndarray
    links: np.ndarray  # left, right and feature of each node; left is negative at a leaf
    numbers: np.ndarray  # each node's threshold, or a leaf's value
    gain: np.ndarray
    cover: np.ndarray

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        columns, total = np.ascontiguousarray(matrix.T, np.float32), np.zeros(len(matrix), np.float32)
        bounds = np.append(self.roots, len(self.links))
        largest, small = np.diff(bounds).max(), len(self.links) < _SMALL_TREE * len(self.roots)
        if small:
            block, values = (np.zeros((rows, _SHORT_BLOCK), np.float32) for rows in (len(columns), largest))
            _by_selection(columns, bounds, self.links, self.numbers, block, values, total)
        else:
            lists, pending = np.empty((2, _BLOCK), np.uint16), np.empty((largest + 1, 4), np.uint64)
            _by_partition(columns, self.roots, self.links, self.numbers, lists, pending, total)
        return total

    def importance(self, columns: int) -> dict[str, np.ndarray]:
        """As XGBoost defines them: how many splits use each column, and their mean gain and cover."""
        split = self.links[:, _LEFT] >= 0
        feature = self.links[split, _FEATURE]
        weight = np.bincount(feature, minlength=columns)
        gain, cover = (np.bincount(feature, of[split], columns) for of in (self.gain, self.cover))
        return {
            "weight": weight,
            "gain": gain / np.maximum(weight, 1),
            "cover": cover / np.maximum(weight, 1),
        }


def from_sklearn(estimator: Any) -> Trees:
    members = getattr(estimator, "estimators_", [estimator])

    def nodes(tree: Any) -> np.ndarray:
        left, right, weight = tree.children_left, tree.children_right, tree.weighted_n_node_samples
        disorder, value = weight * tree.impurity, tree.value[:, 0, 1] / len(members)
        gain = disorder - disorder[left] - disorder[right]
        return np.column_stack([left, right, tree.feature, tree.threshold, value, gain, weight])

    return _joined(nodes(member.tree_) for member in members)


def from_lightgbm(estimator: Any) -> Trees:
    def nodes(root: dict[str, Any]) -> np.ndarray:
        queue, rows = [root], []
        for node in queue:
            if "left_child" in node:
                split = (
                    node["split_feature"],
                    node["threshold"],
                    0,
                    node["split_gain"],
                    node["internal_weight"],
                )
                rows.append((len(queue), len(queue) + 1, *split))
                queue += [node["left_child"], node["right_child"]]
            else:
                rows.append((-1, -1, 0, 0, node["leaf_value"], 0, 0))
        return np.array(rows, float)

    return _joined(nodes(tree["tree_structure"]) for tree in estimator.booster_.dump_model()["tree_info"])


def from_xgboost(estimator: Any) -> Trees:
    """For a model whose base score is 0.5."""

    def nodes(tree: dict[str, Any]) -> np.ndarray:
        # One list holds both the leaves' values and the thresholds, which XGBoost compares strictly.
        number = np.array(tree["split_conditions"], np.float32)
        links = (tree["left_children"], tree["right_children"], tree["split_indices"])
        below = np.nextafter(number, np.float32(-np.inf))
        return np.column_stack([*links, below, number, tree["loss_changes"], tree["sum_hessian"]])

    model = json.loads(estimator.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]
    return _joined(nodes(tree) for tree in model["trees"])


def _joined(trees: Iterable[np.ndarray]) -> Trees:
    tables = list(trees)
    sizes = [len(table) for table in tables]
    roots, table = np.cumsum([0, *sizes[:-1]]), np.concatenate(tables)
    leaf = table[:, _LEFT] < 0
    table[~leaf, :2] += np.repeat(roots, sizes)[~leaf, None]
    # Rounding a threshold down to float32 leaves every float32 value on the side that it was.
    threshold = table[:, _THRESHOLD].astype(np.float32)
    threshold = np.where(threshold > table[:, _THRESHOLD], np.nextafter(threshold, -np.inf), threshold)
    numbers = np.where(leaf, table[:, _VALUE], threshold).astype(np.float32)
    return Trees(roots, table[:, :3].astype(np.int32), numbers, table[:, _GAIN], table[:, _COVER])


@njit(cache=True, nogil=True)
def _by_partition(
    columns: np.ndarray,
    roots: np.ndarray,
    links: np.ndarray,
    numbers: np.ndarray,
    lists: np.ndarray,
    pending: np.ndarray,
    total: np.ndarray,
) -> None:
    """Each node splits its list of rows in two without branching.

    Walking rows down the tree one by one loses most of its time to branches that cannot be predicted.
    Unsigned indices spare the check for negative ones.
    """

    def wait(place: int, node: int, start: int, stop: int, side: int) -> int:
        pending[place, 0], pending[place, 1], pending[place, 2], pending[place, 3] = node, start, stop, side
        return place + (start < stop)

    one = np.uint64(1)
    for first in range(0, len(total), _BLOCK):
        sums, offset = total[first : first + _BLOCK], np.uint64(first)
        for root in roots:
            for at in range(len(sums)):
                lists[0, at] = at
            waiting = wait(0, root, 0, len(sums), 0)
            while waiting:
                waiting -= 1
                node, here = pending[waiting, 0], pending[waiting, 3]
                start, stop = pending[waiting, 1], pending[waiting, 2]
                number, feature, there = numbers[node], np.uint64(links[node, _FEATURE]), one - here
                if links[node, _LEFT] < 0:
                    for at in range(start, stop):
                        sums[lists[here, at]] += number
                    continue
                lower, upper = links[node, _LEFT], links[node, _RIGHT]
                if links[lower, _LEFT] < 0 and links[upper, _LEFT] < 0:  # The last split needs no lists.
                    below, rise = numbers[lower], numbers[upper] - numbers[lower]
                    for at in range(start, stop):
                        row = lists[here, at]
                        sums[row] += below + rise * np.float32(columns[feature, offset + row] > number)
                    continue
                low, high = start, stop - one
                for at in range(start, stop):
                    row = lists[here, at]
                    left = np.uint64(columns[feature, offset + row] <= number)
                    lists[there, low] = lists[there, high] = row
                    low += left
                    high += left - one
                waiting = wait(waiting, upper, low, stop, there)
                waiting = wait(waiting, lower, start, low, there)


@njit(cache=True, nogil=True)
def _by_selection(
    columns: np.ndarray,
    bounds: np.ndarray,
    links: np.ndarray,
    numbers: np.ndarray,
    block: np.ndarray,
    values: np.ndarray,
    total: np.ndarray,
) -> None:
    """For small trees: from the leaves up, each node picks a child's value for many rows at a time."""
    for first in range(0, len(total), _SHORT_BLOCK):
        sums = total[first : first + _SHORT_BLOCK]
        for feature in range(len(columns)):
            given = columns[feature, first:]
            for row in range(len(sums)):
                block[feature, row] = given[row]
        for tree in range(len(bounds) - 1):
            root = bounds[tree]
            for node in range(bounds[tree + 1] - 1, root - 1, -1):
                left, right, feature = links[node, _LEFT], links[node, _RIGHT], links[node, _FEATURE]
                if left < 0:
                    continue
                number, low, high = numbers[node], numbers[left], numbers[right]
                left_splits, right_splits = links[left, _LEFT] >= 0, links[right, _LEFT] >= 0
                # Unsigned, or each index is checked for a negative value.
                here, one, other = np.uint64(node - root), np.uint64(left - root), np.uint64(right - root)
                for row in range(block.shape[1]):
                    below = values[one, row] if left_splits else low
                    above = values[other, row] if right_splits else high
                    values[here, row] = below if block[np.uint64(feature), row] <= number else above
            splits, leaf = links[root, _LEFT] >= 0, numbers[root]
            for row in range(len(sums)):
                sums[row] += values[0, row] if splits else leaf
