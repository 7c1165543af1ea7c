"""Whether a slope stands, and its strength reduction factor, from converged equilibria alone.

A failure to converge proves nothing and is never read as collapse. This module needs numpy alone, so that it
can travel with a problem file. `scale` multiplies all joint strength: it is 1 / SRF.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# A tether is a spring across every contact, as a fraction of its shear stiffness. The weakest one stays on in
# every solve, where it keeps the equations regular; its force counts as a residual.
TETHERS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)
NEGLIGIBLE_TETHER_FORCE = 2e-5
LEVEL, AGREEMENT, WIDEST_BOUNDS = 1e-3, 0.005, 0.05
LOWEST_SRF, HIGHEST_SRF = 1 / 64, 1000.0
MOST_FAILED_STEPS = 8
# A twisting block can gain a little strength with every doubling of its slip, for kilometres. Such creep, of
# under CREEP a step, counts only up to a slip of this share of the model's size.
LARGEST_SLIP, CREEP = 0.01, 0.02


class State(NamedTuple):
    """An equilibrium. `tether_force` is, for each loose block, the tether's share of the forces on it."""

    gap: Array
    scale: float
    tether_force: Array
    solution: Array


class Equilibria(Protocol):
    """A model that can be brought to equilibrium; each method gives None if it does not converge.

    `slip_weights` averages over each loose block's contacts, so that small blocks count as much as large.
    `size_m` is the model's longest side.
    """

    slip_weights: Array
    size_m: float

    def hold(self, scale: float, tether: float, start: State | None, rough: bool) -> State | None: ...

    def drive(self, start: State, before: State | None, control: Array, movement: float) -> State | None:
        """Find the scale at which `sum(control * gap)` is `movement`. `before` led up to `start`."""
        ...


class Standing(NamedTuple):
    """`stands` is None if neither was shown. A collapse moves from `before` to `state`."""

    stands: bool | None
    state: State | None = None
    before: State | None = None


class Reduction(NamedTuple):
    """Bounds on the SRF, for `srf_within`. The mechanism runs from `before` to `state`."""

    low: float | None
    high: float | None
    state: State | None = None
    before: State | None = None


def srf_within(low: float | None, high: float | None) -> float | None:
    """The SRF, which is the lower bound if the bounds are close enough to give one."""
    if low is None or high is None or high > max(low * (1 + WIDEST_BOUNDS), LOWEST_SRF):
        return None
    return low


def judge(
    model: Equilibria, rigid_factor: float, ssr: bool, standing_at: Callable[[float], Standing] | None = None
) -> tuple[Standing, Reduction | None]:
    """The slope at full strength, and its reduction if that was asked for or needed to decide.

    `standing_at(scale)` lets a model put a faster search in the place of `stand`.
    """
    standing_at = standing_at or partial(stand, model)
    standing = None if ssr else standing_at(1.0)
    if standing and (standing.stands is False or (_stands_in_place(model, standing) and rigid_factor >= 1)):
        return standing, None
    reduction = reduce_strength(model, rigid_factor, standing_at)
    if reduction.high is not None and reduction.high < 1:
        return Standing(False, reduction.state, reduction.before), reduction
    standing = standing or standing_at(1.0)
    is_shown_to_stand = (reduction.low or 0) >= 1
    is_at_its_limit = (reduction.low or 0) >= 1 - LEVEL
    if (standing.stands is False and is_shown_to_stand) or (standing.stands and not is_at_its_limit):
        return Standing(None), reduction
    if standing.stands is False:
        return standing, Reduction(reduction.low, 1.0, standing.state, standing.before)
    if standing.stands and not is_shown_to_stand:
        return standing, reduction._replace(low=1.0)
    return standing, reduction


def stand(model: Equilibria, scale: float) -> Standing:
    """Slacken the tether until it carries nothing, or until its force levels off while a block runs away."""
    before = None
    for tether in TETHERS:
        state = model.hold(scale, tether, before, rough=True)
        if state is None:
            break
        if before is not None and tether <= 1e-4 and _runs_away(before, state):
            return Standing(False, state, before)
        if _settles(before, state):
            free = model.hold(scale, TETHERS[-1], state, rough=False)
            if free is not None and free.tether_force.max() < NEGLIGIBLE_TETHER_FORCE:
                return Standing(True, free)
        before = state
    return Standing(None)


def _slip(model: Equilibria, state: State) -> float:
    """The widest gap, over the largest that counts."""
    return float(np.sqrt(np.square(state.gap).sum(axis=1).max())) / (LARGEST_SLIP * model.size_m)


def _stands_in_place(model: Equilibria, standing: Standing) -> bool:
    return bool(standing.stands and standing.state and _slip(model, standing.state) <= 1)


def _settles(before: State | None, state: State) -> bool:
    """Whether the tether's force is falling with its stiffness, so that letting go will change little."""
    expected = 0.2 * before.tether_force if before else TETHERS[0]
    return bool((state.tether_force < expected + NEGLIGIBLE_TETHER_FORCE).all())


def _runs_away(before: State, state: State) -> bool:
    holding = state.tether_force > 5 * NEGLIGIBLE_TETHER_FORCE
    return bool((holding & (state.tether_force > 0.9 * before.tether_force)).any())


def reduce_strength(
    model: Equilibria, rigid_factor: float, standing_at: Callable[[float], Standing]
) -> Reduction:
    """Prescribe ever more slip, with the scale unknown, until the SRF peaks or levels off.

    `rigid_factor` is limit equilibrium's answer. It says where to start, and which peaks to distrust: one
    above it rests on clamping that the first slip releases, so the path is followed on until it
    is level or has fallen to that factor. A level above it rests on jamming, and is only an upper bound.
    """
    start, collapse = _standing_start(model, rigid_factor, standing_at)
    if start is None:
        return collapse
    path = [start]
    for state in _slip_path(model, start):
        path.append(state)
        if reduction := _finished(model, path, rigid_factor):
            return reduction
        if 1 / state.scale > HIGHEST_SRF:
            break
    peak = int(np.argmin([state.scale for state in path]))
    low = min(1 / path[peak].scale, rigid_factor)
    if peak < len(path) - 2:
        # Still falling from a peak, towards a level that the path did not reach.
        return Reduction(low, max(low * (1 + LEVEL), 1 / path[-1].scale), path[-1], path[-2])
    return collapse._replace(low=low)


def _standing_start(
    model: Equilibria, rigid_factor: float, standing_at: Callable[[float], Standing]
) -> tuple[State | None, Reduction]:
    """An equilibrium below the SRF, if there is one, and the upper bound that collapses on the way showed."""
    srf = float(np.clip(0.85 * rigid_factor, 0.05, 20))
    collapse = Reduction(None, None)
    while not (found := standing_at(1 / srf)).stands:
        if found.stands is False:
            collapse = Reduction(None, srf, found.state, found.before)
        if srf <= LOWEST_SRF:
            return None, collapse._replace(low=0.0) if collapse.high == srf else collapse
        srf = max(LOWEST_SRF, srf * (0.5 if srf > 0.5 * rigid_factor else 0.25))
    for lower in (0.8 * srf, 0.6 * srf):
        if not _stands_in_place(model, found) and (again := standing_at(1 / lower)).stands:
            found = again
    return found.state, collapse


def _finished(model: Equilibria, path: list[State], rigid_factor: float) -> Reduction | None:
    """The bounds, once a path has levelled off, crept too far, or fallen well past its peak."""
    srfs = [1 / state.scale for state in path]
    last, peak = srfs[-1], max(srfs)
    is_level = len(path) > 3 and max(srfs[-3:]) - min(srfs[-3:]) < LEVEL * last
    if not is_level and last == peak and (crept := _creeping_srf(model, path)):
        last, peak, is_level = crept, crept, True
    if not is_level and last >= 0.98 * min(peak, rigid_factor):
        return None
    srf = min(peak, rigid_factor) if last < (1 - 2 * LEVEL) * rigid_factor else last
    is_jammed = srf > (1 + AGREEMENT) * rigid_factor
    return Reduction(rigid_factor if is_jammed else srf, srf * (1 + LEVEL), path[-1], path[-2])


def _creeping_srf(model: Equilibria, path: list[State]) -> float | None:
    """The SRF at the largest slip, if the path has passed that with gains that are not dying away.

    On the way to a true level, each doubling gains half as much as the last.
    """
    if len(path) < 3 or _slip(model, path[-2]) <= 1:
        return None
    slips = np.log([_slip(model, state) for state in path])
    srfs = np.array([1 / state.scale for state in path])
    before, last = np.diff(srfs[-3:]) / np.maximum(np.diff(slips[-3:]), 0.1) * np.log(2) / srfs[-1]
    if max(0.75 * before, LEVEL) < last < CREEP:
        return float(np.interp(0, np.maximum.accumulate(slips), srfs))
    return None


def _slip_path(model: Equilibria, state: State) -> Iterator[State]:
    """Equilibria, each with twice the slip of the last unless that step was too long to converge."""
    before, growth, failures = None, 2.0, 0
    while failures < MOST_FAILED_STEPS and state.tether_force.max() < LEVEL / 10:
        parting = np.column_stack([np.maximum(state.gap[:, 0], 0), state.gap[:, 1:]])
        lengths = np.linalg.norm(parting, axis=1) + 1e-30
        control = parting * (model.slip_weights / lengths)[:, None]
        reached = model.drive(state, before, control, growth * float(model.slip_weights @ lengths))
        if reached is None:
            growth, failures = math.sqrt(growth) if growth > 1.3 else 4.0, failures + 1
            continue
        before, state, growth = state, reached, 2.0
        yield state
