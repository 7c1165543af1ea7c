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
from backanalysis.susceptibility.screening.lattice import Lattice, build_lattice
from backanalysis.susceptibility.screening.rock import Rock, Structure
from backanalysis.susceptibility.screening.walls import SCALES, Points, Terrain

# A wall is called stable only if its 5th-percentile factor of safety is at least 1.
UNSTABLE_ABOVE = 0.05
# A wall that runs off the survey is also tried at this height.
_HIGHEST_WALL_M = 1500.0
# Ground flatter than this is level, as far as a survey can tell.
_LEVEL_DEG = 5.0
_CELLS_AT_ONCE = 250_000
_NEAR_EQUAL = 0.005
_OFF_THE_WALLS = (0, 0, 0, np.inf, np.inf, NO_MECHANISM, 0)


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
    walls = (points for cells in _batches(inside) for points in _wanted(terrain, cells, forecast.rock))
    lattice = build_lattice(partial(evaluate, forecast.rock, forecast.loads), walls, step)
    for cells in _batches(inside):
        _fill(layers, terrain, cells, lattice, forecast)
    return lattice


def _batches(inside: Array) -> Iterator[Array]:
    for start in range(0, inside.size, _CELLS_AT_ONCE):
        yield start + np.flatnonzero(inside.ravel()[start : start + _CELLS_AT_ONCE])


def _wanted(terrain: Terrain, cells: Array, rock: Rock) -> Iterator[Points]:
    for scale, walls in enumerate(terrain.scales):
        on_wall = cells[walls.holds(cells)]
        yield walls.at(on_wall)
        yield from (points for _, points in walls.parts_at(on_wall, rock.persistence_m))
        yield from (points for _, points in _at_their_worst(terrain, scale, on_wall))


def _at_their_worst(terrain: Terrain, scale: int, cells: Array) -> Iterator[tuple[Array, Points]]:
    """Where in `cells` the survey may hide a higher or a steeper wall than it shows, and that wall."""
    walls = terrain.scales[scale]
    for places, (direction_deg, dip_deg, height_m) in walls.open_at(cells):
        yield places, (direction_deg, dip_deg, np.maximum(height_m, _HIGHEST_WALL_M))
    if scale == 0:
        places = np.flatnonzero(terrain.is_blurred(cells))
        direction_deg, dip_deg, height_m = walls.at(cells[places])
        hidden_m = np.minimum(height_m, 2 * terrain.cell_m * np.tan(np.radians(dip_deg)))
        yield places, (direction_deg, np.full_like(dip_deg, 90), hidden_m)


def _worse(first: Risk, second: Risk) -> tuple[Risk, Array]:
    """The worse of each figure, and where `second` governs: the likelier failure does, or among near equals
    the weaker block."""
    lead = second.probability - first.probability
    is_worse = (lead > _NEAR_EQUAL) | ((lead >= -_NEAR_EQUAL) & (second.low < first.low))
    governs = (second.mechanism != NO_MECHANISM) & (is_worse | (first.mechanism == NO_MECHANISM))
    risk = Risk(
        np.maximum(first.probability, second.probability),
        np.maximum(first.forms, second.forms),
        np.maximum(first.topples, second.topples),
        np.minimum(first.median, second.median),
        np.minimum(first.low, second.low),
        np.where(governs, second.mechanism, first.mechanism),
        np.where(governs, second.volume_m3, first.volume_m3),
    )
    return risk, governs


def _scale_risk(
    terrain: Terrain, scale: int, cells: Array, lattice: Lattice, rock: Rock
) -> tuple[Risk, Array]:
    """The risk at one scale, and which cells may be unstable for all that the survey shows."""
    walls = terrain.scales[scale]
    on_wall = np.flatnonzero(walls.holds(cells))
    values = np.array(lattice(*walls.at(cells[on_wall])))
    for places, points in walls.parts_at(cells[on_wall], rock.persistence_m):
        values[:, places] = _worse(Risk(*values[:, places]), lattice(*points))[0]
    risk = Risk(*(np.full(len(cells), value, np.float32) for value in _OFF_THE_WALLS))
    for field, own in zip(risk, values, strict=True):
        field[on_wall] = own
    in_doubt, standing = np.zeros(len(cells), bool), on_wall[Risk(*values).probability <= UNSTABLE_ABOVE]
    for places, points in _at_their_worst(terrain, scale, cells[standing]):
        in_doubt[standing[places]] |= lattice(*points).probability > UNSTABLE_ABOVE
    return risk, in_doubt


def _fill(layers: Layers, terrain: Terrain, cells: Array, lattice: Lattice, forecast: Forecast) -> None:
    unknown = ~np.any([walls.holds(cells) for walls in terrain.scales], axis=0)
    unknown[unknown] = _may_slide(terrain, cells[unknown], forecast.structures)
    cells = cells[~unknown]
    by_scale = (_scale_risk(terrain, n, cells, lattice, forecast.rock) for n in range(len(SCALES)))
    risks, doubts = zip(*by_scale, strict=True)
    worst, scale = risks[0], np.zeros(len(cells), np.uint8)
    for number, (risk, in_doubt) in enumerate(zip(risks, doubts, strict=True)):
        layers.by_scale[number].ravel()[cells] = np.where(in_doubt, np.nan, risk.probability)
        worst, governs = _worse(worst, risk)
        scale[governs] = number
    is_unstable, topples = worst.probability > UNSTABLE_ABOVE, worst.topples > UNSTABLE_ABOVE
    states = {State.UNSTABLE: is_unstable, State.TOPPLING: topples, State.STABLE: worst.forms > 1e-4}
    has_block = worst.mechanism != NO_MECHANISM
    known = is_unstable | ~np.any(doubts, axis=0)
    cells = cells[known]
    for layer, values in (
        (layers.probability, worst.probability),
        (layers.median, worst.median),
        (layers.low, worst.low),
        (layers.volume_m3, worst.volume_m3),
        (layers.mechanism, np.where(has_block, worst.mechanism + forecast.first_mechanism, NO_MECHANISM)),
        (layers.scale, np.where(has_block, scale, NO_CLASS)),
        (layers.topples, topples),
        (layers.state, np.select(list(states.values()), list(states), State.NO_BLOCK)),
    ):
        layer.ravel()[cells] = values[known]


def _may_slide(terrain: Terrain, cells: Array, structures: Sequence[Structure]) -> Array:
    """Whether ground too gentle to count as a wall still lets out a mean joint or line of intersection."""
    planes = [(structure.dip_deg, structure.direction_deg) for structure in structures]
    lines = [*planes, *(intersection(*first, *second) for first, second in combinations(planes, 2))]
    east, north = (part.take(cells) for part in terrain.fall)
    lets_out = np.zeros(len(cells), bool)
    for plunge, trend in np.radians(np.array(lines, float)):
        lets_out |= east * np.sin(trend) + north * np.cos(trend) > np.tan(
            np.maximum(plunge, np.radians(_LEVEL_DEG))
        )
    return lets_out
