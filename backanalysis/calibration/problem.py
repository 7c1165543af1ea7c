"""The walls that share a case's joint sets, and the one list of parameters that they are calibrated on."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from backanalysis.case import Case, Parameter, load_case
from backanalysis.errors import InputError
from backanalysis.slope.model import Array
from backanalysis.solver import Outcome

MAIN = ""
MAX_RANGED = 60

_STIFFNESS = ("normal_stiffness_mpa_m", "stiffness_ratio")


@dataclass(frozen=True)
class Run:
    """A finished trial on the wall called `wall`, with that wall's own parameter keys."""

    wall: str
    parameters: Mapping[str, float]
    ssr: bool
    outcome: Outcome


@dataclass(frozen=True, eq=False)
class Wall:
    """`parameters` has the shared sets' values in place of the file's. `columns` says where each
    ranged one stands in a point of the whole problem."""

    name: str
    case: Case
    parameters: dict[str, Parameter]
    columns: dict[str, int]

    @property
    def scales(self) -> bool:
        """Whether the SRF is known to be in proportion to cohesion and tan(friction) scaled together."""
        if any(joints.is_barton_bandis for joints in self.case.sets.values()):
            return False
        stated = self.case.campaign.scaling
        return not self.case.is_outside if stated is None else stated

    def admits(self, run: Run) -> bool:
        """Whether a run is of this wall, and with the values that the case fixes."""
        fixed = {key: each.low for key, each in self.parameters.items() if not each.is_ranged}
        return run.wall == self.name and all(
            math.isclose(run.parameters.get(key, value), value, rel_tol=1e-6) for key, value in fixed.items()
        )

    def rows(self, points: Array) -> Array:
        return points[:, list(self.columns.values())]

    def rows_of(self, runs: Collection[Run]) -> Array:
        rows = [[run.parameters[key] for key in self.columns] for run in runs]
        return np.array(rows, dtype=float).reshape(len(runs), len(self.columns))

    def values(self, row: Array) -> dict[str, float]:
        """Every parameter of a trial on this wall."""
        fixed = {key: parameter.low for key, parameter in self.parameters.items()}
        return fixed | dict(zip(self.columns, map(float, row), strict=True))


@dataclass(frozen=True)
class Problem:
    walls: dict[str, Wall]
    ranged: dict[str, Parameter]

    @classmethod
    def of(cls, case: Case) -> Problem:
        ranged = dict(case.ranged)
        walls = {MAIN: Wall(MAIN, case, case.parameters, {key: index for index, key in enumerate(ranged)})}
        for other in case.evidence.failures + case.evidence.standing:
            linked = load_case(case.folder / other.case)
            if any(
                (wall.case.folder, wall.case.text) == (linked.folder, linked.text) for wall in walls.values()
            ):
                raise InputError(
                    f"{case.source}: evidence: {other.name}: the wall in {other.case} counts already"
                )
            shared = shared_keys(case.parameters, case.sets, linked)
            parameters = linked.parameters | {key: case.parameters[key] for key in shared}
            columns = {}
            for key, parameter in parameters.items():
                if parameter.is_ranged:
                    name = key if key in shared else f"{other.name}.{key}"
                    ranged[name] = parameter
                    columns[key] = list(ranged).index(name)
            walls[other.name] = Wall(other.name, linked, parameters, columns)
        if len(ranged) > MAX_RANGED:
            raise InputError(f"{case.source}: {len(ranged)} ranged parameters; the limit is {MAX_RANGED}")
        return cls(walls, ranged)

    @property
    def case(self) -> Case:
        return self.walls[MAIN].case

    @cached_property
    def bounds(self) -> Array:
        return bounds_of(self.ranged)

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that the walls read, besides the case's own."""
        return tuple(path for wall in self.walls.values() for path in wall.case.files)


def bounds_of(ranged: Mapping[str, Parameter]) -> Array:
    """The low ends in the first row, and the high ends in the second."""
    return np.array([[each.low for each in ranged.values()], [each.high for each in ranged.values()]])


def shared_keys(keys: Collection[str], sets: Collection[str], other: Case) -> list[str]:
    """Those of a calibrated case's `keys` that hold on another wall: the ones of sets with the same name.

    Water, loads and rock stay with their wall, and so does how far its joints have worn to residual.
    """
    used = {joint.set for joint in other.geometry.joints} if other.geometry else set(other.sets)
    matching = [name for name in sets if name in used]
    if not matching:
        raise InputError(
            f"{other.source}: sets: none of its joints is in a calibrated set ({', '.join(sets) or 'none'}); "
            "sets are matched by name"
        )
    of_sets = [key for key in keys if key.partition(".")[0] in matching]
    if missing := [key for key in of_sets if key not in other.parameters and not key.endswith(_STIFFNESS)]:
        raise InputError(
            f"{other.source}: sets.{missing[0]}: missing; a set that takes calibrated strength must have "
            "the same strength law as in the back-analysis"
        )
    return [key for key in of_sets if key in other.parameters and not key.endswith(".residual_factor")]
