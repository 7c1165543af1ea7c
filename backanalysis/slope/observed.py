"""Which of a model's blocks are the ones that were seen to fail."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from backanalysis.slope.blocks import Assembly, Block, Locked
from backanalysis.slope.model import Array
from backanalysis.slope.phrases import describe_volume, listed
from backanalysis.slope.planes import Frame, GeometryError

# A model whose volume is off the surveyed one by more than this factor is probably of another block.
VOLUME_FACTOR = 1.25


@dataclass(frozen=True)
class Observed:
    """What is known of the failure: at most one way of naming its blocks, and the least size of interest."""

    block: str | None = None
    joints: frozenset[int] | None = None
    point: Sequence[float] | None = None
    min_volume_m3: float = 0.0


def observed_blocks(
    assembly: Assembly, blocks: Sequence[Block], observed: Observed, frame: Frame, unfinished: Sequence[str]
) -> frozenset[int] | None:
    if observed.joints is not None:
        key, found = "joints", _bounded_by(assembly, observed.joints)
    elif observed.block is not None:
        key, found = "block", [i for i, block in enumerate(blocks) if block.name == observed.block]
    elif observed.point is not None:
        key, found = "point", _block_at(assembly, frame.inward(observed.point))
    else:
        return None
    if found and assembly.removable[found].all():
        return frozenset(found)
    if unfinished and (found or key == "joints"):
        raise Locked.beyond(f"failure.{key}", unfinished)
    cause = f"{blocks[found[0]].name} is not removable" if found else "matches no removable block"
    choices = [
        f"{b.name} ({describe_volume(b.volume_m3)} m3, {b.description})" for b in blocks if b.removable
    ]
    raise GeometryError(f"failure.{key}: {cause}; the removable ones are {listed(choices)}")


def _bounded_by(assembly: Assembly, joints: frozenset[int]) -> list[int]:
    """The largest removable mass that just these joints bound, however other joints divide it."""
    labels = np.arange(assembly.count)
    for below, above, joint in assembly.contacts.tolist():
        if joint not in joints:
            labels[labels == labels[below]] = labels[above]
    labels = np.unique(labels, return_inverse=True)[1]
    masses = Assembly(assembly.pieces, assembly.joints, np.append(labels, -1)[assembly.piece_block])
    fitting = [
        m for m in np.flatnonzero(masses.removable).tolist() if {j for j, _ in masses.walls(m)} == joints
    ]
    return np.flatnonzero(labels == max(fitting, key=lambda m: masses.volumes[m])).tolist() if fitting else []


def _block_at(assembly: Assembly, point: Array) -> list[int]:
    """The block around a point, or under one that was picked on or just off the ground."""
    block, distance = assembly.nearest_block(point)
    reach = 0.1 * np.cbrt(assembly.volumes[assembly.removable].max())
    return [block] if block >= 0 and distance < reach else []


def compared_volumes(
    failed_m3: float, blocks: Sequence[Block], chosen: frozenset[int] | None
) -> tuple[bool, str]:
    """Whether the surveyed and modelled volumes agree, and a sentence that gives both."""
    modelled = sum(b.volume_m3 for i, b in enumerate(blocks) if (i in chosen if chosen else b.removable))
    text = (
        f"The surveys show a failed volume of {describe_volume(failed_m3)} m3; "
        f"the model's {'observed' if chosen else 'removable'} rock has {describe_volume(modelled)} m3."
    )
    if 1 / VOLUME_FACTOR <= failed_m3 / modelled <= VOLUME_FACTOR:
        return True, text
    return False, f"{text} Unless debris fills the scar, the joints do not cut out the rock that failed."
