"""Inputs that are valid but probably not meant, of which every command warns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from backanalysis.case.parameters import Parameter

if TYPE_CHECKING:
    from backanalysis.case.description import Case
    from backanalysis.case.slope_model import SlopeModel

# Below these, a value that is not zero was probably meant in MPa.
LEAST_USUAL_KPA = {"cohesion_kpa": 0.25, "residual_cohesion_kpa": 0.25, "bridge_cohesion_kpa": 50}
MOST_USUAL_COHESION_KPA = 3000
LEAST_USUAL_FRICTION_DEG = 1.5


def doubtful_units(case: Case) -> Iterator[str]:
    for key, parameter in case.parameters.items():
        name, high = key.partition(".")[2], parameter.high
        if 0 < high < LEAST_USUAL_KPA.get(name, 0):
            yield f"{key}: {high:g} kPa is next to nothing. If it is in MPa, multiply it by 1000."
        if name in ("cohesion_kpa", "residual_cohesion_kpa") and high > MOST_USUAL_COHESION_KPA:
            yield f"{key}: {high:g} kPa is as strong as intact rock. If it is in Pa, divide it by 1000."
        if name.endswith("friction_deg") and 0 < high < LEAST_USUAL_FRICTION_DEG:
            yield f"{key}: {high:g} degrees is next to nothing. If it is a tangent or in radians, convert it."


def idle_inputs(model: SlopeModel) -> Iterator[str]:
    """What the case states, yet cannot bear on whether a loose block fails."""
    case, mesh = model.case, model.mesh
    for name, joint_set in case.sets.items():
        if name not in model.joint_sets and joint_set.orientation is None:
            yield f"sets.{name}: no joint belongs to this set, so its values affect nothing."
    is_loose = np.array([not block.supported for block in model.blocks])
    for name, block in model.forced_blocks.items():
        if not is_loose[block]:
            yield f"forces.{name}: acts on {model.blocks[block].name}, which is not loose."
    for name in case.surcharges:
        if not model.is_under(name, mesh.ground_faces[is_loose[mesh.ground_face_block]]):
            yield f"surcharges.{name}: rests on no loose block."
    if case.water and case.water.elevation_m:
        levels = model.origin[2] + mesh.points[:, 2]
        lowest_m = levels[mesh.tets[is_loose[mesh.tet_block]]].min(initial=np.inf)
        yield from _misplaced_table(case.water.elevation_m, lowest_m, levels.min(), levels.max())


def _misplaced_table(elevation: Parameter, lowest_m: float, base_m: float, top_m: float) -> Iterator[str]:
    if elevation.high <= lowest_m:
        yield f"water.elevation_m: the loose blocks are dry; their lowest point is at {lowest_m:z.1f} m."
    if elevation.low > top_m + (top_m - base_m) / 10:
        yield (
            f"water.elevation_m: lies above the top of the model, at {top_m:z.1f} m, so the joints are "
            "full to the ground. Check its unit and datum."
        )
