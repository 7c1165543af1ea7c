"""Direct evaluation: every block that the joints can release from a wall, in every draw.

A block's motion does not depend on its size, since water and shaking grow with its weight. So each wall
orientation is solved once, at unit size and unit weight, and serves every height.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from joblib import Parallel, cpu_count, delayed

from backanalysis.slope.equilibrium import Motion, find_motion
from backanalysis.slope.kinematics import flexural_toppling
from backanalysis.slope.model import Array
from backanalysis.slope.strength import MohrCoulomb, PerFace
from backanalysis.susceptibility.screening import shapes
from backanalysis.susceptibility.screening.rock import Mechanism, Rock

# No block is longer or wider than this many wall heights, however persistent its joints.
LONGEST_BLOCK = 8.0
NO_MECHANISM = -1

_BLOCKS_AT_ONCE = 24_000
_MOST_THREADS = 4
# Of two blocks with one factor of safety, the simpler governs.
_TIE = np.float32(1 - 1e-5)


@dataclass(frozen=True)
class Loads:
    """The pore-pressure ratio, and a level acceleration out of the wall."""

    ru: float = 0.0
    coefficient_g: float = 0.0


class Risk(NamedTuple):
    """Per wall. `median` and `low` (5th percentile) are factors of safety, infinite if no block is released.
    `forms` and `topples` are shares of the draws. `mechanism` indexes `Rock.mechanisms`."""

    probability: Array
    forms: Array
    topples: Array
    median: Array
    low: Array
    mechanism: Array
    volume_m3: Array


def evaluate(rock: Rock, loads: Loads, direction_deg: Array, dip_deg: Array, height_m: Array) -> Risk:
    # In single precision the turned normals would miss unit length by more than find_motion allows.
    facing = np.column_stack([direction_deg, dip_deg]).astype(float)
    orientations, owner = np.unique(facing, axis=0, return_inverse=True)
    order = np.argsort(owner, kind="stable")
    step = max(1, _BLOCKS_AT_ONCE // rock.draws)
    starts = range(0, len(orientations), step)
    walls = np.split(order, np.searchsorted(owner[order], starts[1:]))
    parts = Parallel(min(cpu_count(), _MOST_THREADS, max(len(starts), 1)), prefer="threads")(
        delayed(_evaluate)(
            rock, loads, *orientations[start : start + step].T, owner[at] - start, height_m[at]
        )
        for start, at in zip(starts, walls, strict=False)
    )
    result = np.empty((len(Risk._fields), len(order)), np.float32)
    for at, part in zip(walls, parts, strict=False):
        result[:, at] = part
    return Risk(*result)


@dataclass(frozen=True)
class _Blocks:
    """One mechanism's blocks, by orientation and draw. A block's size is its height."""

    index: int
    volume: Array
    wall_share: Array
    largest_m: Array
    factor: Callable[[Array, Array], Array]

    def size_m(self, owner: Array, height_m: Array) -> Array:
        return np.minimum(self.wall_share[owner] * height_m[:, None], self.largest_m[owner])


def _evaluate(
    rock: Rock, loads: Loads, direction_deg: Array, dip_deg: Array, owner: Array, height_m: Array
) -> Risk:
    height_m = height_m.astype(np.float32)
    lowest = np.full((len(owner), rock.draws), np.inf, np.float32)
    governing = np.full(lowest.shape, NO_MECHANISM, np.int16)
    with np.errstate(all="ignore"):
        found = _released(rock, loads, direction_deg, dip_deg)
        for blocks in found:
            factor = blocks.factor(owner, blocks.size_m(owner, height_m))
            np.putmask(governing, factor < lowest * _TIE, blocks.index)
            np.minimum(lowest, factor, out=lowest)
    lowest *= rock.error
    ordered = np.sort(lowest, axis=1)
    low, median = ordered[:, (rock.draws - 1) // 20], ordered[:, (rock.draws - 1) // 2]
    governing[lowest > np.maximum(low, 1)[:, None]] = NO_MECHANISM
    mechanism, volume = _governing(found, governing, owner, height_m)
    topples = _toppling(rock, direction_deg, dip_deg)[owner]
    return Risk((lowest < 1).mean(1), np.isfinite(lowest).mean(1), topples, median, low, mechanism, volume)


def _governing(found: list[_Blocks], governing: Array, owner: Array, height_m: Array) -> tuple[Array, Array]:
    """The mechanism behind most failures (or the weakest draws, if few fail), and its median volume there."""
    mechanism, volume = np.full(len(owner), NO_MECHANISM), np.zeros(len(owner))
    if not found:
        return mechanism, volume
    counts = np.array([np.count_nonzero(governing == blocks.index, axis=1) for blocks in found])
    for number, blocks in enumerate(found):
        at = np.flatnonzero((counts.argmax(0) == number) & (counts[number] > 0))
        volumes = blocks.volume[owner[at]] * blocks.size_m(owner[at], height_m[at]) ** 3
        volumes = np.sort(np.where(governing[at] == blocks.index, volumes, np.inf), axis=1)
        mechanism[at], volume[at] = blocks.index, volumes[np.arange(len(at)), counts[number, at] // 2]
    return mechanism, volume


def _toppling(rock: Rock, direction_deg: Array, dip_deg: Array) -> Array:
    topples = np.zeros((len(dip_deg), rock.draws), bool)
    for family in rock.families:
        topples |= flexural_toppling(
            dip_deg[:, None], direction_deg[:, None], *family.orientations, family.friction_deg
        )
    return topples.mean(1)


def _released(rock: Rock, loads: Loads, direction_deg: Array, dip_deg: Array) -> list[_Blocks]:
    run = 1 / np.tan(np.radians(dip_deg.clip(0.01, 89.99)))[:, None]
    east, north = np.sin(np.radians(direction_deg))[:, None], np.cos(np.radians(direction_deg))[:, None]
    normals = []
    for x, y, z in (family.normals.T for family in rock.families):
        along = x * north - y * east
        normals.append((along, x * east + y * north, np.broadcast_to(z, along.shape)))
    # Dry blocks on the same sides of the same joints move alike, whatever wall they stand in.
    alike = np.unique(direction_deg, return_inverse=True)[1] * (loads.coefficient_g > 0)
    found = []
    for index, mechanism in enumerate(rock.mechanisms):
        own = [normals[family] for family in mechanism.families]
        shape = getattr(shapes, mechanism.mode)(run, *own)
        if shape.forms.any():
            motion = _unit_motion(shape, own, loads, alike)
            if (motion.driving_kn > 0).any():
                found.append(_blocks(rock, index, mechanism, shape, motion))
    return found


def _unit_motion(shape: shapes.Shape, normals: list[shapes.Vector], loads: Loads, alike: Array) -> Motion:
    """The motion per unit of volume, with areas to match. Only what `factor` reads is filled in."""
    walls, draws = np.nonzero(shape.forms)
    solved = copies = np.arange(len(walls))
    if not loads.ru:
        pattern = sum((side[walls, draws] > 0) << face for face, side in enumerate(shape.sides))
        key = ((alike[walls] * shape.forms.shape[1] + draws) << len(normals)) + pattern
        _, solved, copies = np.unique(key, return_index=True, return_inverse=True)
    at = walls[solved], draws[solved]
    inward = np.array(
        [[side[at] * part[at] for part in n] for side, n in zip(shape.sides, normals, strict=True)]
    )
    inward = np.ascontiguousarray(inward.transpose(2, 0, 1))
    areas = np.stack([np.where(shape.forms, area / shape.volume, 1.0) for area in shape.areas], axis=-1)
    force = np.array([0.0, loads.coefficient_g, -1.0])
    if loads.ru:
        thrusts = loads.ru * areas[at] * np.stack([depth[at] for depth in shape.mean_depths()], axis=-1)
        force = force + np.einsum("nf,nfi->ni", thrusts, inward)
    motion = find_motion(inward, np.ones(len(normals)), force)
    driving, normal = np.zeros(shape.forms.shape), np.zeros(areas.shape)
    driving[walls, draws], normal[walls, draws] = motion.driving_kn[copies], motion.normal_kn[copies]
    return replace(motion, driving_kn=driving, normal_kn=normal, contact=normal > 0, areas=areas)


def _blocks(rock: Rock, index: int, mechanism: Mechanism, shape: shapes.Shape, motion: Motion) -> _Blocks:
    families = [rock.families[family] for family in mechanism.families]
    moves = motion.driving_kn > 0
    wall_share = np.minimum(1, LONGEST_BLOCK / np.max(shape.lengths, axis=0))
    limits = [family.persistence_m / length for family, length in zip(families, shape.lengths, strict=True)]
    parts = (
        np.where(moves, part, 1).astype(np.float32) for part in (shape.volume, wall_share, np.min(limits, 0))
    )
    volume, wall_share, largest_m = parts
    return _Blocks(index, volume, wall_share, largest_m, _factor(rock, mechanism, motion))


def _factor(rock: Rock, mechanism: Mechanism, motion: Motion) -> Callable[[Array, Array], Array]:
    """The factor of safety by orientation and size. A block's stresses are those at unit size times γ h."""
    laws = [rock.families[family].strength for family in mechanism.families]
    straight = [law for law in laws if isinstance(law, MohrCoulomb)]
    if len(straight) == len(laws):
        cohesion = np.hstack([np.asarray(law.cohesion_kpa) for law in straight]) / rock.unit_weight_kn_m3
        friction = np.hstack([np.asarray(law.tan_friction) for law in straight])
        frictional = motion.factor(MohrCoulomb(0.0, friction)).astype(np.float32)
        cohesive = motion.factor(MohrCoulomb(cohesion, 0.0)).astype(np.float32)
        return lambda owner, size_m: frictional[owner] + cohesive[owner] / size_m

    def curved(owner: Array, size_m: Array) -> Array:
        stress = size_m * rock.unit_weight_kn_m3[:, 0]
        sized = replace(
            motion,
            driving_kn=motion.driving_kn[owner] * stress,
            normal_kn=motion.normal_kn[owner] * stress[..., None],
            contact=motion.contact[owner],
            areas=motion.areas[owner],
        )
        return sized.factor(PerFace(laws, np.arange(len(laws)))).astype(np.float32)

    return curved
