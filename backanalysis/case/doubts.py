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


def doubts(rigid: RigidBlocks, mechanisms: Sequence[Mechanism]) -> Iterator[str]:
    """Warnings at the middle of the ranges, given the mechanisms there, weakest first."""
    model, case = rigid.model, rigid.model.case
    for name, joint_set in case.sets.items():
        if name not in model.joint_sets and joint_set.orientation is None:
            yield f"no joint belongs to the set {name}, so its values affect nothing"
    observed = model.observed_blocks
    if mechanisms and observed and observed.isdisjoint(mechanisms[0].blocks):
        names = ", ".join(model.blocks[block].name for block in mechanisms[0].blocks)
        yield f"the observed block is not the weakest: {names} would go first, at {mechanisms[0].factor:.3f}"
    if case.water and not rigid.loads.is_wet(model.conditions(_highest_water(model))):
        yield "the water reaches no joint of a loose block; check it against the model's elevations"
    yield from _overstressed_rock(model, mechanisms)


def overturning_blocks(rigid: RigidBlocks, mechanisms: Sequence[Mechanism]) -> Iterator[str]:
    """Lone blocks on one joint whose load, drawn through the centroid, passes outside their base."""
    model, mesh = rigid.model, rigid.model.mesh
    for mechanism in mechanisms:
        if len(mechanism.blocks) > 1 or len(mechanism.joints) != 1:
            continue
        block, joint = mechanism.blocks[0], model.joint_names.index(mechanism.joints[0])
        is_base = (mesh.joint_face_joint == joint) & (mesh.joint_face_blocks == block).any(1)
        corners = mesh.points[mesh.joint_faces[is_base].ravel()] - model.blocks[block].centroid
        # Seen along the load, the base must surround the centroid.
        across = np.linalg.svd(mechanism.force_kn[None])[2][1:]
        bearings = np.sort(np.arctan2(*(across @ corners.T)))
        if np.diff(bearings, append=bearings[0] + 2 * np.pi).max() > np.pi:
            yield model.blocks[block].name


def _highest_water(model: SlopeModel) -> dict[str, float]:
    highest = {key: value.high for key, value in model.case.parameters.items() if key.startswith("water.")}
    return model.case.midpoint() | highest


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
        stress_kpa = max(ratio * (columns @ weights).max(), _contact_stress_kpa(mechanisms[:1]))
        stated_mpa = stated[domain].strength_mpa or model.case.rock.strength_mpa
        strength_kpa = stated_mpa * KPA_PER_MPA if stated_mpa else FAILURE_STRAIN * rock.young_modulus_kpa
        if stress_kpa > CRACKING_SHARE * strength_kpa:
            basis = "" if stated_mpa else f" (guessed from its modulus; state {table}.strength_mpa if known)"
            yield (
                f"{table}: stresses reach about {stress_kpa / KPA_PER_MPA:.2g} MPa, over half the rock mass "
                f"strength of {strength_kpa / KPA_PER_MPA:.2g} MPa{basis}. The model lets only joints fail, "
                "so it may overstate the wall's stability"
            )


def _contact_stress_kpa(mechanisms: Sequence[Mechanism]) -> float:
    stresses = (force / one.areas_m2[joint] for one in mechanisms for joint, force in one.normal_kn.items())
    return max(stresses, default=0.0)
