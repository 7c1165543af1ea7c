"""A nested dissection of the mesh: the order of elimination that keeps the factor small."""

import numpy as np

from backanalysis.slope.model import Array

CELLS_PER_LEAF = 60
_DIRECTIONS = np.vstack([np.eye(3), [[1, 1, 0], [1, -1, 0], [1, 0, 1], [1, 0, -1], [0, 1, 1], [0, 1, -1]]])


def bisect_cells(nodes: Array, cells: Array) -> Array:
    """Give each cell a leaf number whose bits spell its way down a tree of halvings."""
    measures = nodes @ _DIRECTIONS.T
    # Cutting by a cell's lowest corner follows one smooth sheet of faces; cutting by its centre zigzags.
    keys = measures[cells[:, :4]].min(axis=1).T
    groups = [np.arange(len(cells))]
    for _ in range(round(np.log2(max(1, len(cells) / CELLS_PER_LEAF)))):
        groups = [group[half] for group in groups for half in _halves(keys[:, group], cells[group, 4:])]
    leaves = np.empty(len(cells), dtype=int)
    for leaf, group in enumerate(groups):
        leaves[group] = leaf
    return leaves


def _halves(keys: Array, edges: Array) -> list[Array]:
    """The two sides of the cut, along any of the keys, that parts the most cells for the fewest edges."""
    count = len(edges)
    if count < 2:
        return [np.arange(count), np.arange(0)]
    orders = np.argsort(keys, axis=1, kind="stable")
    by_edge = np.argsort(edges, axis=None)
    starts = np.flatnonzero(np.diff(edges.ravel()[by_edge], prepend=-1))
    ranks = np.argsort(orders, axis=1)[:, by_edge // edges.shape[1]]
    spans = zip(
        np.minimum.reduceat(ranks, starts, axis=1), np.maximum.reduceat(ranks, starts, axis=1), strict=True
    )
    cut = np.cumsum(
        [np.bincount(a, minlength=count) - np.bincount(b, minlength=count) for a, b in spans], axis=1
    )
    sizes = np.arange(1, count)
    cost = (cut[:, :-1] + 1) / (sizes * (count - sizes)) ** 1.5
    key, last = np.unravel_index(cost.argmin(), cost.shape)
    return np.split(orders[key], [last + 1])


def elimination_order(first_leaf: Array, last_leaf: Array, kept: Array) -> tuple[Array, Array, Array]:
    """Sort unknowns, given the span of leaves that each touches, with the kept ones last.

    Returns that order, and for each front where it ends and its height in the tree.
    """
    height = np.frexp(first_leaf ^ last_leaf)[1].astype(int)
    top = int(last_leaf.max()).bit_length()
    # Children first: a front follows the last leaf under it.
    front = np.where(kept, (top + 1) << top, (first_leaf | ((1 << height) - 1)) * (top + 1) + height)
    order = np.lexsort((last_leaf, first_leaf, front))
    fronts = np.array(
        [(leaf, up) for leaf in range(2**top) for up in range(top + 1) if (leaf + 1) % 2**up == 0]
    )
    return order, np.searchsorted(front[order], fronts @ [top + 1, 1], side="right"), fronts[:, 1]
