"""Millions of walls from thousands of direct evaluations.

A wall is a point in (direction, dip, log height). That space is cut into boxes, only where there are walls,
and a box is halved for as long as its corners disagree. Every corner sees the same draws, so the answer
is smooth between them, and a wall's answer does not depend on which other walls are mapped.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.sparse import csr_array

from backanalysis.events import Progress, emit
from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening.evaluation import NO_MECHANISM, Risk
from backanalysis.susceptibility.screening.walls import Points

_HALVINGS = 4
_WIDEST = 2**_HALVINGS
_STEPS = (4 / _WIDEST, 3 / _WIDEST, math.log(1.15) / _WIDEST)
_LEAST_HEIGHT_M = 0.01
_BITS = 12
_CORNERS = np.array([(u << 2 * _BITS) + (v << _BITS) + w for u, v, w in product((0, 1), repeat=3)])
_POINTS_AT_ONCE = 50_000
# How far a box's corners may differ: in probability, in the other shares of draws, and in 1 / median.
_PROBABILITY_SPREAD, _SHARE_SPREAD, _FACTOR_SPREAD = 0.15, 0.4, 0.3
_FLAT, _MIDDLE_ERROR = 0.02, 0.008
_LEAST_FACTOR = 1e-3


@dataclass(frozen=True)
class Lattice:
    """`leaf` gives the final box of each smallest box in `keys`; a row of `corners` indexes the `nodes`."""

    keys: Array
    leaf: Array
    width: Array
    corners: Array
    nodes: Risk

    def __call__(self, direction_deg: Array, dip_deg: Array, height_m: Array) -> Risk:
        """The risk at walls that the lattice was built for."""
        result = np.empty((len(Risk._fields), len(dip_deg)), np.float32)
        for start in range(0, len(dip_deg), _POINTS_AT_ONCE):
            at = slice(start, start + _POINTS_AT_ONCE)
            result[:, at] = self._interpolate(_position((direction_deg[at], dip_deg[at], height_m[at])))
        return Risk(*result)

    @cached_property
    def _smooth(self) -> Array:
        """The nodes as columns of what may be interpolated in a straight line."""
        nodes = self.nodes
        shares = [_angle(share) for share in (nodes.probability, nodes.forms, nodes.topples)]
        # An inverse falls smoothly to zero as a block thins out, but jumps if it has no cohesion.
        inverses = [1 / np.maximum(factor, _LEAST_FACTOR) for factor in (nodes.median, nodes.low)]
        return np.column_stack([*shares, *inverses, *(inverse > 0 for inverse in inverses)])

    def _interpolate(self, position: Array) -> Risk:
        leaf = self.leaf[np.searchsorted(self.keys, _key(position))]
        scaled = position / self.width[leaf]
        u, v, w = (np.stack([1 - part, part]) for part in (scaled - np.floor(scaled)).astype(np.float32))
        weights = ((u[:, None, None] * v[:, None] * w).reshape(8, -1) + np.float32(1e-9)).T.copy()
        corners, starts = self.corners[leaf], np.arange(0, weights.size + 1, 8, dtype=np.int32)
        blend = csr_array((weights.ravel(), corners.ravel(), starts), (len(leaf), len(self._smooth)))
        shares, inverses, finite = np.split((blend @ self._smooth).T, [3, 5])
        median, low = np.where(finite >= 0.5, finite / np.maximum(inverses, 1e-30), np.inf)
        probability, forms, topples = _share(shares)
        return Risk(probability, forms, topples, median, low, *self._governing(corners, weights))

    def _governing(self, corners: Array, weights: Array) -> tuple[Array, Array]:
        """The nearest corner's mechanism, and its volume among the corners that share it."""
        mechanisms = self.nodes.mechanism[corners]
        nearest = (weights * (mechanisms != NO_MECHANISM)).argmax(1)
        mechanism = mechanisms[np.arange(len(corners)), nearest]
        weights = weights * (mechanisms == mechanism[:, None])
        sides = np.einsum("ij,ij->i", np.cbrt(self.nodes.volume_m3)[corners], weights)
        return mechanism, (sides / np.einsum("ij->i", weights)) ** 3


def build_lattice(
    evaluate: Callable[[Array, Array, Array], Risk], walls: Iterable[Points], step: str
) -> Lattice:
    """A lattice that serves these directions, dips and heights. `step` names it in progress events."""
    keys = np.unique(np.concatenate([np.unique(_key(_position(points))) for points in walls]))
    leaf, open_keys = np.zeros(len(keys), np.int32), np.arange(len(keys))
    known, values = np.empty(0, np.int64), np.empty((len(Risk._fields), 0), np.float32)
    leaf_corners: list[Array] = []
    widths: list[int] = []

    def solved(wanted: Array) -> Array:
        """Where the nodes with these keys are in `values`."""
        nonlocal known, values
        new = np.setdiff1d(wanted, known)
        known, values = np.concatenate([known, new]), np.hstack([values, evaluate(*_wall(new))])
        order = np.argsort(known)
        return order[np.searchsorted(known[order], wanted)]

    for halvings in range(_HALVINGS + 1):
        emit(Progress(step, halvings, _HALVINGS + 1))
        width = _WIDEST >> halvings
        boxes, box = np.unique(keys[open_keys] & ~(_CORNERS[-1] * (width - 1)), return_inverse=True)
        corners = boxes + width * _CORNERS[:, None]
        corners = solved(corners)
        is_final = ~_disagree(Risk(*values), corners) | (halvings == _HALVINGS)
        if width >= _WIDEST // 2:
            # The corners of so wide a box may agree on either side of a bend, so its middle is tried too.
            tried = np.flatnonzero(is_final & (np.ptp(Risk(*values).probability[corners], axis=0) > _FLAT))
            middles = solved(boxes[tried] + _CORNERS[-1] * (width // 2))
            probability = Risk(*values).probability
            expected = _share(_angle(probability[corners[:, tried]]).mean(0))
            is_final[tried] = np.abs(probability[middles] - expected) <= _MIDDLE_ERROR
        leaf[open_keys] = (len(widths) + np.cumsum(is_final) - 1)[box]
        leaf_corners.append(corners[:, is_final].astype(np.int32))
        widths += [width] * int(is_final.sum())
        open_keys = open_keys[~is_final[box]]
    emit(Progress(step, _HALVINGS + 1, _HALVINGS + 1))
    return Lattice(keys, leaf, np.array(widths), np.hstack(leaf_corners).T.copy(), Risk(*values))


def _angle(share: Array) -> Array:
    """A share flattens out towards 0 and 1, and this straightens it for interpolation."""
    return np.arcsin(np.sqrt(share))


def _share(angle: Array) -> Array:
    return np.sin(angle) ** 2


def _disagree(nodes: Risk, corners: Array) -> Array:
    limits = (
        (nodes.probability, _PROBABILITY_SPREAD),
        (nodes.forms, _SHARE_SPREAD),
        (nodes.topples, _SHARE_SPREAD),
        (1 / np.maximum(nodes.median, 0.7), _FACTOR_SPREAD),
    )
    return np.any([np.ptp(values[corners], axis=0) > limit for values, limit in limits], axis=0)


def _position(points: Points) -> Array:
    direction_deg, dip_deg, height_m = (np.asarray(part, float) for part in points)
    rise = np.log(np.maximum(height_m, _LEAST_HEIGHT_M) / _LEAST_HEIGHT_M)
    return np.array([direction_deg / _STEPS[0], dip_deg / _STEPS[1], rise / _STEPS[2]])


def _key(position: Array) -> Array:
    u, v, w = position.astype(np.int64)
    return (u << 2 * _BITS) + (v << _BITS) + w


def _wall(keys: Array) -> Points:
    u, v, w = ((keys >> shift) % 2**_BITS for shift in (2 * _BITS, _BITS, 0))
    return u * _STEPS[0], v * _STEPS[1], _LEAST_HEIGHT_M * np.exp(w * _STEPS[2])
