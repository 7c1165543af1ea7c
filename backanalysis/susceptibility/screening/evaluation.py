"""Direct evaluation: every block that the joints can release from a wall, in every draw.

A block's motion does not depend on its size, since water and shaking grow with its weight. So each wall
orientation is solved once, at unit size and unit weight, and serves every height.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from joblib import Parallel, cpu_count, delayed

from backanalysis.slope.equilibrium import Motion, find_motion
from backanalysis.slope.kinematics import flexural_toppling
from backanalysis.slope.model import Array, Strength
from backanalysis.slope.strength import MohrCoulomb, PerFace
from backanalysis.susceptibility.screening import shapes
from backanalysis.susceptibility.screening.rock import Rock

# The factors of safety, by draw, of blocks with these orientations and sizes.
Factor = Callable[[Array, Array], Array]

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
    factor: Factor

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
        normals.append(np.array([along, x * east + y * north, np.broadcast_to(z, along.shape)]))
    # Dry blocks on the same sides of the same joints move alike, whatever wall they stand in.
    alike = np.unique(direction_deg, return_inverse=True)[1] * (loads.coefficient_g > 0)
    draws = len(rock.families[0].normals)
    found = []
    for index, mechanism in enumerate(rock.mechanisms):
        own = [normals[family] for family in mechanism.families]
        # Most draws release nothing, and are dropped before the costly part.
        at = np.flatnonzero(shapes.may_leave(run, own, loads.coefficient_g, is_dry=not loads.ru))
        if not len(at):
            continue
        own = [normal.reshape(3, -1).take(at, axis=1) for normal in own]
        shape = getattr(shapes, mechanism.mode)(run.take(at // draws), *own)
        motion = _unit_motion(shape, own, loads, alike[at // draws] * draws + at % draws)
        if rock.is_cracked and mechanism.mode != "basal":
            volume, area = (1 - lost for lost in shapes.behind_crack(shape))
            shape = replace(shape, volume=shape.volume * volume)
            motion = replace(motion, areas=motion.areas * np.where(shape.forms, area / volume, 1)[:, None])
        if motion.driving_kn.any():
            found.append(_blocks(rock, index, shape, motion, _Places(at, (len(run), draws))))
    return found


@dataclass(frozen=True)
class _Places:
    """Where a list of blocks lies in the table of orientations by draws."""

    at: Array
    shape: tuple[int, int]

    def spread(self, values: Array, elsewhere: float = 0, dtype: type = np.float32) -> Array:
        table: Array = np.full((math.prod(self.shape), *values.shape[1:]), elsewhere, dtype)
        table[self.at] = values
        return table.reshape(*self.shape, *values.shape[1:])


def _unit_motion(shape: shapes.Shape, normals: list[Array], loads: Loads, kind: Array) -> Motion:
    """The motion per unit of volume, with areas to match. Only what `factor` reads is filled in.

    Dry blocks of one `kind` have the same joints and load.
    """
    solved = copies = slice(None)
    if not loads.ru:
        pattern = sum((side > 0) << face for face, side in enumerate(shape.sides))
        _, solved, copies = np.unique((kind << len(normals)) + pattern, True, True)  # type: ignore[assignment]
    inward = np.stack(
        [(side[solved] * n[:, solved]).T for side, n in zip(shape.sides, normals, strict=True)], 1
    )
    areas = np.stack([np.where(shape.forms, area / shape.volume, 1.0) for area in shape.areas], axis=-1)
    force = np.array([0.0, loads.coefficient_g, -1.0])
    if loads.ru:
        thrusts = loads.ru * areas * np.stack(shape.mean_depths(), axis=-1)
        force = force + np.einsum("nf,nfi->ni", thrusts, inward)
    motion = find_motion(inward, np.ones(len(normals)), force)
    driving, normal = np.where(shape.forms, motion.driving_kn[copies], 0), motion.normal_kn[copies]
    return replace(motion, driving_kn=driving, normal_kn=normal, contact=normal > 0, areas=areas)


def _blocks(rock: Rock, index: int, shape: shapes.Shape, motion: Motion, places: _Places) -> _Blocks:
    families = [rock.families[family] for family in rock.mechanisms[index].families]
    wall_share = np.minimum(1, LONGEST_BLOCK / np.max(shape.lengths, axis=0))
    limits = [family.persistence_m / length for family, length in zip(families, shape.lengths, strict=True)]
    volume, wall_share, largest_m = (
        places.spread(np.where(motion.driving_kn > 0, part, 1), 1)
        for part in (shape.volume, wall_share, np.min(limits, 0))
    )
    laws = [family.strength for family in families]
    straight = [law for law in laws if isinstance(law, MohrCoulomb)]
    if len(straight) == len(laws):
        return _Blocks(index, volume, wall_share, largest_m, _straight(straight, rock, motion, places))
    return _Blocks(index, volume, wall_share, largest_m, _curved(laws, rock, motion, places))


def _straight(laws: list[MohrCoulomb], rock: Rock, motion: Motion, places: _Places) -> Factor:
    """Friction gives the same factor of safety at every size, and cohesion's share falls with the size."""
    moves = motion.driving_kn > 0
    per_driving = np.where(moves, 1 / motion.driving_kn, 0)
    frictional = places.spread(np.where(moves, 0, np.inf), np.inf)
    cohesive = np.zeros_like(frictional)
    for law, normal, area in zip(laws, motion.normal_kn.T, motion.areas.T, strict=True):
        cohesion = law.cohesion_kpa / rock.unit_weight_kn_m3
        frictional = frictional + places.spread(normal * per_driving) * np.float32(law.tan_friction).T
        cohesive = cohesive + places.spread(area * (normal > 0) * per_driving) * np.float32(cohesion).T
    return lambda owner, size_m: frictional[owner] + cohesive[owner] / size_m


def _curved(laws: list[Strength], rock: Rock, motion: Motion, places: _Places) -> Factor:
    """A block's stresses are those at unit size and weight, times γ h."""
    driving, normal, areas = (
        places.spread(part) for part in (motion.driving_kn, motion.normal_kn, motion.areas)
    )

    def factor(owner: Array, size_m: Array) -> Array:
        stress = size_m * rock.unit_weight_kn_m3[:, 0]
        sized = replace(
            motion,
            driving_kn=driving[owner] * stress,
            normal_kn=normal[owner] * stress[..., None],
            contact=normal[owner] > 0,
            areas=areas[owner],
        )
        return sized.factor(PerFace(laws, np.arange(len(laws)))).astype(np.float32)

    return factor
