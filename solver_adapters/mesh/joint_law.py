"""The joint law: linear springs, no tension, no dilation, and a cap on shear.

It needs numpy alone, so that it can travel with a problem file. Gaps and tractions are in each contact's
frame (normal, shear, shear), with opening and tension positive.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# An open point carries no shear. To make that continuous, a closed point's cohesion is at most this many
# times its normal stress: 10 kPa of cohesion is whole from 0.2 kPa of compression on.
COHESION_PER_NORMAL_STRESS = 50.0


class Response(NamedTuple):
    """The effective traction at each contact, and the terms that its derivatives are made of."""

    traction: Array
    closed: Array
    slipping: Array
    slip: Array
    slip_direction: Array
    cap: Array
    cap_per_stress: Array
    cap_per_scale: Array


class JointLaw:
    """`shear_strength(stress)` gives each contact's full strength at a compression, and its slope."""

    def __init__(self, stiffness: Array, shear_strength: Callable[[Array], tuple[Array, Array]]) -> None:
        self.stiffness = stiffness
        self._shear_strength = shear_strength
        self._cohesion = shear_strength(np.zeros(len(stiffness)))[0]

    def respond(self, gap: Array, scale: float) -> Response:
        """The response to a total gap, with all strength multiplied by `scale`, which is 1 / SRF."""
        traction = gap * self.stiffness
        closed = gap[:, 0] <= 0
        traction[:, 0] *= closed
        stress = -traction[:, 0]
        strength, slope = self._shear_strength(stress)
        cohesion_limit = COHESION_PER_NORMAL_STRESS * stress
        fading = cohesion_limit < scale * self._cohesion
        cap_per_scale = strength - fading * self._cohesion
        cap = scale * cap_per_scale + fading * cohesion_limit
        cap_per_stress = (scale * slope + fading * COHESION_PER_NORMAL_STRESS) * closed

        slip = np.sqrt(gap[:, 1] ** 2 + gap[:, 2] ** 2) + 1e-30
        direction = gap[:, 1:] / slip[:, None]
        trial = slip * self.stiffness[:, 1]
        traction[:, 1:] = direction * np.minimum(trial, cap)[:, None]
        return Response(traction, closed, trial > cap, slip, direction, cap, cap_per_stress, cap_per_scale)

    def tangent(self, response: Response, mobilised: Array | None = None) -> tuple[Array, Array]:
        """The traction's derivatives by the gap, (contacts, 3, 3), and by the scale, (contacts, 3).

        `mobilised` is a separate estimate of shear over strength, at most 1 long. Using it in place of
        the slip direction (a primal-dual Newton method) stops slipping points from overshooting.
        """
        direction, slipping = response.slip_direction, response.slipping
        along = slipping[:, None] * (direction if mobilised is None else mobilised)
        secant = np.where(slipping, response.cap / response.slip, self.stiffness[:, 1])
        normal = self.stiffness[:, 0] * response.closed
        by_gap = np.zeros((len(normal), 3, 3))
        by_gap[:, 0, 0] = normal
        by_gap[:, 1:, 0] = -(response.cap_per_stress * normal)[:, None] * along
        by_gap[:, 1:, 1:] = secant[:, None, None] * (np.eye(2) - along[:, :, None] * direction[:, None, :])
        by_scale = np.zeros((len(normal), 3))
        by_scale[:, 1:] = (slipping * response.cap_per_scale)[:, None] * direction
        return by_gap, by_scale

    def mobilised(self, response: Response, mobilised: Array | None, change: Array) -> Array:
        """That estimate after the gaps change by a Newton step."""
        direction, shear = response.slip_direction, change[:, 1:]
        along = direction[:, :1] * shear[:, :1] + direction[:, 1:] * shear[:, 1:]
        turning = (shear - (direction if mobilised is None else mobilised) * along) / response.slip[:, None]
        sticking = (response.traction[:, 1:] + self.stiffness[:, 1:] * shear) / (
            response.cap[:, None] + 1e-30
        )
        estimate = np.where(response.slipping[:, None], direction + turning, sticking)
        return estimate / np.maximum(1, np.sqrt(estimate[:, :1] ** 2 + estimate[:, 1:] ** 2))
