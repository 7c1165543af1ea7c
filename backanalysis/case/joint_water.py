"""The [water] table as one pressure field, which every solver integrates over its own joint points."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from backanalysis.errors import InputError
from backanalysis.slope.model import Array
from backanalysis.slope.overburden import Domains, Remembered, ground_above
from backanalysis.slope.water import NotATextbookBlock, Tent, filled_crack_tent, saturated_tent

if TYPE_CHECKING:
    from backanalysis.case.slope_model import SlopeModel


class JointWater:
    """Whatever depends on the points alone is remembered, so ranged water costs a trial almost nothing."""

    def __init__(self, slope: SlopeModel) -> None:
        assert slope.case.water is not None
        self._model = slope.case.water.model
        self._origin_elevation_m = float(slope.origin[2])
        self._pressure_keys = [f"water.pressure_kpa.{name}" for name in slope.joint_names]
        self._is_crack = np.array([name is None for name in slope.joint_sets])
        ground = slope.mesh.points[slope.mesh.ground_faces]
        self._ground_above = Remembered(partial(ground_above, ground))
        self._cover = Remembered(partial(_cover, ground, slope.domains))
        if self._model in ("saturated", "filled_crack"):
            tent = self._textbook_tent(slope)
            self._head_m, self._share = tent.head_m, Remembered(tent)

    def pressure_kpa(
        self, parameters: Mapping[str, float], rock_weights: Array, points: Array, joints: Array
    ) -> Array:
        if self._model == "uniform":
            return np.array([parameters.get(key, 0.0) for key in self._pressure_keys])[joints]
        if self._model == "ru":
            return parameters["water.ru"] * self._cover(points).dot(rock_weights)
        return parameters["water.unit_weight_kn_m3"] * self._head_at(parameters, points, joints)

    def _head_at(self, parameters: Mapping[str, float], points: Array, joints: Array) -> Array:
        if self._model == "table":
            # The table is drawn down to the ground wherever that is lower: the pit holds no pond.
            level = parameters["water.elevation_m"] - self._origin_elevation_m
            return (np.minimum(level, self._ground_above(points)) - points[:, 2]).clip(0)
        share, filled = self._share(points), parameters.get("water.fill_fraction", 1.0)
        return self._head_m * np.where(self._is_crack[joints], (share - 1 + filled).clip(0), share * filled)

    def _textbook_tent(self, slope: SlopeModel) -> Tent:
        try:
            if self._model == "filled_crack":
                return filled_crack_tent(slope.mesh, slope.failing_blocks, self._is_crack)
            if self._is_crack.any():
                raise NotATextbookBlock('with a tension crack, the model is "filled_crack"')
            return saturated_tent(slope.mesh, slope.failing_blocks)
        except NotATextbookBlock as error:
            raise InputError(
                f'{slope.case.source}: water.model: "{self._model}" does not fit the failing block: {error}. '
                "elevation_m, ru and pressure_kpa suit any shape"
            ) from None


def _cover(ground: Array, domains: Domains, points: Array) -> Array:
    return domains.thickness_above(points, ground_above(ground, points))
