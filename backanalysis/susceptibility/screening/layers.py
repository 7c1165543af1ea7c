"""From walls and their risks to a map: the worst scale governs each cell, and what is unknown stays so."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import combinations

import numpy as np

from backanalysis.files.rasters import NO_CLASS
from backanalysis.slope.kinematics import intersection
from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening.evaluation import NO_MECHANISM, Loads, Risk, evaluate
from backanalysis.susceptibility.screening.lattice import Lattice, Points, build_lattice
from backanalysis.susceptibility.screening.rock import Rock, Structure
from backanalysis.susceptibility.screening.walls import SCALES, Terrain, Walls

# A wall is called stable only if its 5th-percentile factor of safety is at least 1.
UNSTABLE_ABOVE = 0.05
# A wall that runs off the survey is also tried at this height.
_HIGHEST_WALL_M = 1500.0
# Ground flatter than this is level, as far as a survey can tell.
_LEVEL_DEG = 5.0
_CELLS_AT_ONCE = 1_000_000


class State(IntEnum):
    NO_BLOCK = 0
    STABLE = 1
    UNSTABLE = 2
    TOPPLING = 3
    NO_DATA = NO_CLASS


@dataclass(frozen=True)
class Layers:
    """One value a cell, NaN or NO_CLASS where it is unknown. `mechanism` counts through the domains'."""

    probability: Array
    by_scale: Array
    median: Array
    low: Array
    volume_m3: Array
    mechanism: Array
    scale: Array
    topples: Array
    state: Array

    @classmethod
    def unknown(cls, shape: tuple[int, ...]) -> Layers:
        def blank(*lead: int) -> Array:
            return np.full((*lead, *shape), np.nan, np.float32)

        mechanism = np.full(shape, NO_MECHANISM, np.int16)
        scale, topples, state = (np.full(shape, NO_CLASS, np.uint8) for _ in range(3))
        return cls(blank(), blank(len(SCALES)), blank(), blank(), blank(), mechanism, scale, topples, state)


@dataclass(frozen=True)
class Forecast:
    """One domain under one scenario. Its mechanisms are numbered from `first_mechanism` on the map."""

    structures: Sequence[Structure]
    rock: Rock
    loads: Loads
    first_mechanism: int


def fill_layers(layers: Layers, terrain: Terrain, inside: Array, forecast: Forecast, step: str) -> Lattice:
    """Screen the cells that are `inside`."""
    inside = inside & terrain.is_known
    walls = (points for cells in _batches(inside) for points in _wanted(terrain, cells))
    lattice = build_lattice(partial(evaluate, forecast.rock, forecast.loads), walls, step)
    for cells in _batches(inside):
        _fill(layers, terrain, cells, lattice, forecast)
    return lattice


def wall_points(walls: Walls, cells: Array) -> Points:
    return walls.direction_deg.flat[cells], walls.dip_deg.flat[cells], walls.height_m.flat[cells]


def _batches(inside: Array) -> Iterator[Array]:
    for start in range(0, inside.size, _CELLS_AT_ONCE):
        yield start + np.flatnonzero(inside.ravel()[start : start + _CELLS_AT_ONCE])


def _wanted(terrain: Terrain, cells: Array) -> Iterator[Points]:
    for walls in terrain.scales:
        on_wall = cells[np.isfinite(walls.height_m.flat[cells])]
        yield wall_points(walls, on_wall)
        yield _at_their_highest(walls, on_wall[walls.is_open.flat[on_wall]])


def _at_their_highest(walls: Walls, cells: Array) -> Points:
    direction_deg, dip_deg, height_m = wall_points(walls, cells)
    return direction_deg, dip_deg, np.maximum(height_m, _HIGHEST_WALL_M)


def _scale_risk(walls: Walls, cells: Array, lattice: Lattice) -> tuple[Risk, Array, Array]:
    """The risk at one scale, which cells are on its walls, and which may be unstable for all we can see."""
    on_wall = np.isfinite(walls.height_m.flat[cells])
    off_wall = Risk(0, 0, 0, np.inf, np.inf, NO_MECHANISM, 0)  # type: ignore[arg-type]
    values = np.repeat(np.array(off_wall, np.float32)[:, None], len(cells), axis=1)
    values[:, on_wall] = lattice(*wall_points(walls, cells[on_wall]))
    risk = Risk(*values)
    in_doubt = on_wall & walls.is_open.flat[cells] & (risk.probability <= UNSTABLE_ABOVE)
    in_doubt[in_doubt] = lattice(*_at_their_highest(walls, cells[in_doubt])).probability > UNSTABLE_ABOVE
    return risk, on_wall, in_doubt


def _fill(layers: Layers, terrain: Terrain, cells: Array, lattice: Lattice, forecast: Forecast) -> None:
    risks, on_walls, doubts = zip(
        *(_scale_risk(walls, cells, lattice) for walls in terrain.scales), strict=True
    )
    scales = Risk(*np.stack(risks, axis=1))
    probability = scales.probability.max(0)
    is_unstable = probability > UNSTABLE_ABOVE
    unscreened = ~np.any(on_walls, axis=0) & _may_slide(terrain, cells, forecast.structures)
    known = is_unstable | ~(np.any(doubts, axis=0) | unscreened)
    # The likeliest failure governs; among near equals, the weakest block.
    is_likeliest = (scales.probability >= probability - 0.005) & (scales.mechanism != NO_MECHANISM)
    scale = np.where(is_likeliest, np.minimum(scales.low, 1e30), np.inf).argmin(0)
    governing = Risk(*(field[scale, np.arange(len(cells))] for field in scales))
    forms, topples = scales.forms.max(0) > 1e-4, scales.topples.max(0) > UNSTABLE_ABOVE
    states = {State.UNSTABLE: is_unstable, State.TOPPLING: topples, State.STABLE: forms}
    has_block = governing.mechanism != NO_MECHANISM
    for layer, values in (
        (layers.probability, probability),
        (layers.median, scales.median.min(0)),
        (layers.low, scales.low.min(0)),
        (layers.volume_m3, governing.volume_m3),
        (layers.mechanism, np.where(has_block, governing.mechanism + forecast.first_mechanism, NO_MECHANISM)),
        (layers.scale, np.where(has_block, scale, NO_CLASS)),
        (layers.topples, topples),
        (layers.state, np.select(list(states.values()), list(states), State.NO_BLOCK)),
    ):
        layer.flat[cells[known]] = values[known]
    for layer, own, in_doubt in zip(layers.by_scale, scales.probability, doubts, strict=True):
        layer.flat[cells] = np.where(in_doubt | unscreened, np.nan, own)


def _may_slide(terrain: Terrain, cells: Array, structures: Sequence[Structure]) -> Array:
    """Whether ground too gentle to count as a wall still lets out a mean joint or line of intersection."""
    planes = [(structure.dip_deg, structure.direction_deg) for structure in structures]
    lines = [*planes, *(intersection(*first, *second) for first, second in combinations(planes, 2))]
    east, north = (part.flat[cells] for part in terrain.fall)
    lets_out = np.zeros(len(cells), bool)
    for plunge, trend in np.radians(np.array(lines, float)):
        lets_out |= east * np.sin(trend) + north * np.cos(trend) > np.tan(
            np.maximum(plunge, np.radians(_LEVEL_DEG))
        )
    return lets_out
