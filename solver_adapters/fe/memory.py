"""What earlier runs leave behind. It saves work, and never stands in for a converged equilibrium."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from backanalysis.slope.model import Array

SHORTCUTS_PER_STAGE, MOST_STAGES = 30, 16
MOST_SPANNED = 60


class Shortcut(NamedTuple):
    place: Array
    step: Array
    scaling: float


class Shortcuts:
    """The steps that earlier trials took at each stage of their search, as first guesses for a like trial."""

    def __init__(self) -> None:
        self._known: dict[Hashable, deque[Shortcut]] = defaultdict(lambda: deque(maxlen=SHORTCUTS_PER_STAGE))

    def add(self, stage: Hashable, place: Array, step: Array, scaling: float) -> None:
        if stage in self._known or len(self._known) < MOST_STAGES:
            self._known[stage].append(Shortcut(place, step, scaling))

    def nearest(self, stage: Hashable, place: Array) -> Shortcut | None:
        known = self._known.get(stage)
        if not known:
            return None
        return known[
            int(np.square(np.array([shortcut.place for shortcut in known]) - place).sum(axis=1).argmin())
        ]


class SpanCache:
    """A linear map, called only for the part of an input that lies outside the span of earlier ones.

    That part is dropped if none of its `measured` components is larger than `allowed`.
    """

    def __init__(self, linear_map: Callable[[Array], Array], measured: slice) -> None:
        self._map, self._measured = linear_map, measured
        self._count = 0
        self._inputs = self._outputs = np.empty((0, 0))

    def __call__(self, given: Array, allowed: float) -> Array:
        measured, count = self._measured, self._count
        rest, known = given, None
        if count:
            inputs = self._inputs[:count]
            weights = inputs[:, measured] @ given[measured]
            known = weights @ self._outputs[:count]
            if np.abs(given[measured] - weights @ inputs[:, measured]).max() <= allowed:
                return known
            rest = given - weights @ inputs
        found = self._map(rest)
        length = np.linalg.norm(rest[measured])
        if length and count < MOST_SPANNED:
            if not count:
                self._inputs, self._outputs = (
                    np.empty((MOST_SPANNED, len(given))),
                    np.empty((MOST_SPANNED, len(found))),
                )
            self._inputs[count], self._outputs[count] = rest / length, found / length
            self._count += 1
        return found if known is None else known + found
