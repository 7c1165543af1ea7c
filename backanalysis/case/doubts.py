"""Reasons to doubt a case that is valid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from backanalysis.case.materials import KPA_PER_MPA
from backanalysis.case.rigid import Mechanism, RigidBlocks
from backanalysis.case.slope_model import SlopeModel

# Rules of thumb: a rock mass fails at a strain near 0.1%, and starts to crack at half its strength.
FAILURE_STRAIN = 1e-3
CRACKING_SHARE = 0.5
NOTICEABLE_CHANGE = 1e-4


def doubts(rigid: RigidBlocks, weakest: Sequence[Mechanism]) -> Iterator[str]:
    """Warnings at the middle of the ranges, given the bodies that move first there."""
    model = rigid.model
    moving = [block for body in weakest for block in body.blocks]
    if moving and model.observed_blocks and model.observed_blocks.isdisjoint(moving):
        names = ", ".join(model.blocks[block].name for block in moving)
        yield f"The observed block is not the weakest: {names} would go first, at {weakest[0].factor:.3f}."
    yield from _reversed_loads(rigid)
    yield from _overstressed_rock(model, weakest)


def doubts_at_midpoint(model: SlopeModel) -> list[str]:
    rigid = RigidBlocks(model)
    return list(doubts(rigid, rigid.weakest(model.case.midpoint())))


def factor_span(rigid: RigidBlocks) -> tuple[float, float]:
    """The factor with every range at its weaker end, and at its stronger, each end judged at the middle."""
    case = rigid.model.case
    weak, strong = {}, {}
    for key, ends in case.ranged.items():
        weak[key], strong[key] = (
            end for _, end in sorted((_factor(rigid, {key: end}), end) for end in (ends.low, ends.high))
        )
    factors = [_factor(rigid, values) for values in (weak, {}, strong)]
    return min(factors), max(factors)


def _factor(rigid: RigidBlocks, overrides: dict[str, float]) -> float:
    weakest = rigid.weakest(rigid.model.case.values(overrides))
    return weakest[0].factor if weakest else np.inf


def _reversed_loads(rigid: RigidBlocks) -> Iterator[str]:
    """A trend is easily given as the way that a load comes from."""
    case = rigid.model.case

    def gain(key: str) -> float:
        return _factor(rigid, {}) - _factor(rigid, {key: 0})

    if case.seismic and gain("seismic.coefficient_g") > NOTICEABLE_CHANGE:
        yield "seismic: this load makes the slope safer. trend_deg is the way it pushes: out of the face."
    for name in case.forces:
        if gain(f"forces.{name}.force_kn") < -NOTICEABLE_CHANGE:
            yield f"forces.{name}: this makes the slope less safe. If it is a bolt, point it into the face."


def _overstressed_rock(model: SlopeModel, mechanisms: Sequence[Mechanism]) -> Iterator[str]:
    mesh, parameters = model.mesh, model.case.midpoint()
    rocks = model.conditions(parameters).rocks
    weights = [rock.unit_weight_kn_m3 for rock in rocks]
    ground = mesh.points[mesh.ground_faces][..., 2]
    ratio = max(1.0, *(parameters.get(f"initial_stress.{key}_ratio", 1.0) for key in ("horizontal", "cross")))
    stated = [model.case.rock, *model.case.domains.values()]
    centres = mesh.points[mesh.tets].mean(1)
    for domain, (table, rock) in enumerate(zip(model.rock_tables, rocks, strict=True)):
        own = mesh.tet_domain == domain
        if not own.any():
            continue
        # The wall's whole height bears on its toe, or on the domain's base if that is higher.
        levels = np.maximum(mesh.points[mesh.tets[own], 2].min(1), ground.min())
        columns = model.domains.thickness_above(np.column_stack([centres[own, :2], levels]), ground.max())
        stress_kpa = max(ratio * (columns @ weights).max(), _contact_stress_kpa(mechanisms))
        stated_mpa = stated[domain].strength_mpa or model.case.rock.strength_mpa
        strength_kpa = stated_mpa * KPA_PER_MPA if stated_mpa else FAILURE_STRAIN * rock.young_modulus_kpa
        if stress_kpa > CRACKING_SHARE * strength_kpa:
            basis = "" if stated_mpa else f" (guessed from its modulus; state {table}.strength_mpa if known)"
            yield (
                f"{table}: stresses reach about {stress_kpa / KPA_PER_MPA:.2g} MPa, over half the rock mass "
                f"strength of {strength_kpa / KPA_PER_MPA:.2g} MPa{basis}. The model lets only joints fail, "
                "so it may overstate the wall's stability."
            )


def _contact_stress_kpa(mechanisms: Sequence[Mechanism]) -> float:
    stresses = (force / one.areas_m2[joint] for one in mechanisms for joint, force in one.normal_kn.items())
    return max(stresses, default=0.0)
