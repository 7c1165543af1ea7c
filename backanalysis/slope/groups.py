"""Which connected groups of loose blocks could move as one, whatever the load.

A group can move if some direction closes none of the joints around it. Such directions form a cone whose
edges are lines in which two joints meet, so only those lines need trying. Along each, a block drags with
it all that it would push; the groups are the connected unions of those sets. Sets of blocks are bit masks.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from backanalysis.slope.model import Array
from backanalysis.slope.planes import CLOSES, trial_directions

MAX_GROUPS = 20_000


@dataclass(frozen=True)
class Groups:
    """Block ids, smallest group first. If not `is_complete`, the larger groups are only a selection."""

    members: tuple[tuple[int, ...], ...]
    is_complete: bool


def movable_groups(is_loose: Sequence[bool], sides: Array, normals: Array) -> Groups:
    """Contact k parts the blocks `sides[k]`, and its unit normal points from the first into the second."""
    neighbours = [0] * len(is_loose)
    for first, second in sides.tolist():
        neighbours[first] |= 1 << second
        neighbours[second] |= 1 << first
    searches = {_dragged(is_loose, sides, normals @ line) for line in trial_directions(normals)}
    found: set[int] = set()
    for dragged in searches:
        found.update(dragged, _whole_masses(dragged, neighbours))
    found.discard(0)
    is_complete = _grow(found, sorted(searches), neighbours)
    members = sorted((tuple(_bits(group)) for group in found), key=lambda group: (len(group), group))
    return Groups(tuple(members), is_complete)


def _dragged(is_loose: Sequence[bool], sides: Array, approach: Array) -> tuple[int, ...]:
    """For each block, all that must move with it; 0 if that includes supported rock."""
    pushes = np.vstack([sides[approach > CLOSES], sides[approach < -CLOSES, ::-1]]).tolist()
    dragged = [1 << block for block in range(len(is_loose))]
    changed = True
    while changed:
        changed = False
        for pusher, pushed in pushes:
            if is_loose[pusher] and dragged[pushed] & ~dragged[pusher]:
                dragged[pusher] |= dragged[pushed]
                changed = True
    supported = sum(1 << block for block, loose in enumerate(is_loose) if not loose)
    return tuple(0 if group & supported else group for group in dragged)


def _extensions(group: int, dragged: Sequence[int], neighbours: Sequence[int]) -> Iterator[int]:
    touching = 0
    for block in _bits(group):
        touching |= neighbours[block]
    return (group | dragged[block] for block in _bits(touching & ~group) if dragged[block])


def _whole_masses(dragged: Sequence[int], neighbours: Sequence[int]) -> Iterator[int]:
    """The largest groups, which are kept even when there are too many to list."""
    covered = 0
    for group in dragged:
        if group & ~covered:
            while larger := next(_extensions(group, dragged, neighbours), 0):
                group = larger
            covered |= group
            yield group


def _grow(found: set[int], searches: Sequence[Sequence[int]], neighbours: Sequence[int]) -> bool:
    """Add unions to `found`, smaller ones first, and say whether all were reached."""
    queue = deque((search, group) for search, dragged in enumerate(searches) for group in dragged if group)
    seen = set(queue)
    while queue:
        search, group = queue.popleft()
        for larger in _extensions(group, searches[search], neighbours):
            if (search, larger) not in seen:
                seen.add((search, larger))
                queue.append((search, larger))
                found.add(larger)
        if len(found) >= MAX_GROUPS or len(seen) >= 25 * MAX_GROUPS:
            return False
    return True


def _bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
