"""`verify`: solve cases whose answers are known, and compare every value that is given."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from backanalysis.api.single_run import describe_srf, solve_once
from backanalysis.case import Case
from backanalysis.case.published import PublishedCase, read_published
from backanalysis.case.rigid import RigidBlocks
from backanalysis.errors import InputError
from backanalysis.events import Progress, emit
from backanalysis.solver import Outcome, find_adapter

REFERENCE_SOLVER = "limit-equilibrium"
# Published bands are meant for rigid blocks. A meshed solver must come this close to limit equilibrium.
MESH_ALLOWANCE = 0.01
DRY_WEDGE_ALLOWANCE = 0.005
# It may be lower by this much if it shows that the block rotates or that a joint opens.
EXPLAINED_ALLOWANCE = 0.05


@dataclass(frozen=True)
class Comparison:
    expected: float | str
    computed: float | str | None
    ok: bool


@dataclass(frozen=True)
class Verification:
    """`expected` and `computed` are factors of safety. `values` has limit equilibrium's every field."""

    name: str
    expected: float
    computed: float | None
    ok: bool
    evidence: str = ""
    explained: bool = False
    note: str = ""
    values: dict[str, Comparison] = field(default_factory=dict)


def verify_all(file: Path | None, solver: str) -> list[Verification]:
    find_adapter(solver)
    cases = read_published(file)
    results = []
    for done, published in enumerate(cases):
        emit(Progress("Verifying", done, len(cases), published.name))
        result = Verification(published.name, published.factor_of_safety, None, False, published.evidence)
        try:
            result = _by_rigid_blocks(published, result)
            if solver != REFERENCE_SOLVER:
                result = _by_solver(published, solver, result)
        except InputError as error:
            result = replace(result, computed=None, ok=False, note=f"cannot be modelled: {error}")
        results.append(result)
    return results


def describe_verifications(results: list[Verification]) -> list[str]:
    width = max(len(result.name) for result in results)
    lines = [f"{'Case':{width}}  Expected  Computed  Result"]
    for result in results:
        computed = "-" if result.computed is None else f"{result.computed:.4f}"
        verdict = "explained" if result.explained else "ok" if result.ok else "FAILED"
        recalled = "*" if result.evidence == "recalled" else " "
        note = f": {result.note}" if result.note else ""
        lines.append(f"{result.name:{width}}  {result.expected:8g}{recalled} {computed:>8}  {verdict}{note}")
    if any(result.evidence == "recalled" for result in results):
        lines.append("* Recalled, not read from the publication.")
    explained = sum(result.explained for result in results)
    lower = f", {explained} of them lower than limit equilibrium for the reason given" if explained else ""
    return [*lines, f"{sum(result.ok for result in results)} of {len(results)} passed{lower}."]


def _by_rigid_blocks(published: PublishedCase, result: Verification) -> Verification:
    case = published.case(REFERENCE_SOLVER)
    measured = _measurements(find_adapter(REFERENCE_SOLVER).prepare(case), case.midpoint())
    values = {}
    for key, expected in published.expected.items():
        computed = measured.get(key)
        if isinstance(expected, float) and isinstance(computed, float):
            ok = abs(computed - expected) <= published.tolerance[key]
        else:
            ok = computed == expected
        values[key] = Comparison(expected, computed, ok)
    misses = [
        f"{key} is {_short(value.computed)}, not {value.expected}"
        for key, value in values.items()
        if not value.ok
    ]
    factor = measured.get("factor_of_safety")
    computed = factor if isinstance(factor, float) else None
    return replace(result, computed=computed, ok=not misses, note="; ".join(misses), values=values)


def _by_solver(published: PublishedCase, solver: str, rigid: Verification) -> Verification:
    case = published.case(solver)
    if find_adapter(solver).capabilities(case).physics is None:
        raise InputError(f"the {solver} solver brings its own model")
    outcome = solve_once(case, case.midpoint(), ssr=True)
    if outcome.srf is None or rigid.computed is None:
        why = f"SRF {describe_srf(outcome)}" + (f" ({outcome.message})" if outcome.message else "")
        return replace(rigid, computed=outcome.srf, ok=False, note=rigid.note or why)
    result = replace(rigid, computed=outcome.srf)
    if not rigid.ok:
        return replace(result, note=f"limit equilibrium: {rigid.note}")
    is_dry_wedge = published.inputs["geometry"] == "wedge" and not case.water
    if _agree(outcome.srf, rigid.computed, DRY_WEDGE_ALLOWANCE if is_dry_wedge else MESH_ALLOWANCE):
        return result
    change = outcome.srf / rigid.computed - 1 if rigid.computed else np.inf
    note = f"{change:+.1%} from limit equilibrium's {rigid.computed:.4f}"
    cause = _why_weaker(published, solver, outcome) if -EXPLAINED_ALLOWANCE <= change < 0 else None
    return replace(result, ok=bool(cause), explained=bool(cause), note=f"{note}; {cause}" if cause else note)


def _why_weaker(published: PublishedCase, solver: str, outcome: Outcome) -> str | None:
    """A cause, shown by the solver itself, that limit equilibrium cannot model."""
    if any(moving.mode == "rotates" for moving in outcome.moving):
        return "the block rotates"
    wet = published.case(solver)
    dry = published.model_copy(update={"inputs": published.inputs | {"water": {"model": "dry"}}}).case(solver)
    no_cohesion = {key: 0.0 for key in wet.parameters if key.endswith(".cohesion_kpa")}
    if wet.water and _agrees_with_rigid_blocks(wet, no_cohesion) and _agrees_with_rigid_blocks(dry, {}):
        return "water opens part of a joint, which loses its cohesion (dry, or cohesionless, the two agree)"
    return None


def _agrees_with_rigid_blocks(case: Case, overrides: dict[str, float]) -> bool:
    parameters = case.values(overrides)
    srf = solve_once(case, parameters, ssr=True).srf
    return srf is not None and _agree(srf, RigidBlocks(case.model(coarse=True)).factors(parameters).min())


def _agree(srf: float, rigid_factor: float, allowance: float = MESH_ALLOWANCE) -> bool:
    return abs(srf - rigid_factor) <= allowance * rigid_factor


def _measurements(rigid: RigidBlocks, parameters: dict[str, float]) -> dict[str, float | str]:
    """All that a published case may quote, under the names that it uses."""
    weakest = rigid.mechanisms(parameters, limit=1)
    if not weakest:
        return {}
    mechanism, model, mesh = weakest[0], rigid.model, rigid.model.mesh
    conditions = model.conditions(parameters)
    sliding_on = [name for name in mechanism.joints if name != "crack"]
    measured: dict[str, float | str] = {
        "factor_of_safety": mechanism.factor,
        "mode": "both_joints" if len(sliding_on) == 2 else next(iter(sliding_on), "lift_off"),
        "volume_m3": mechanism.volume_m3,
        "weight_kn": float(rigid.loads.weights_kn(conditions)[list(mechanism.blocks)].sum()),
        "driving_force_kn": mechanism.driving_kn,
    }
    for name, area in mechanism.areas_m2.items():
        measured[f"{name}_area_m2"] = area
        measured[f"{name}_normal_force_kn"] = mechanism.normal_kn.get(name, 0.0)
        measured[f"{name}_pressure_kpa"] = rigid.loads.joint_water_kpa(
            conditions, model.joint_names.index(name)
        )
    corners = {
        name: np.unique(mesh.joint_faces[mesh.joint_face_joint == joint])
        for joint, name in enumerate(model.joint_names)
    }
    if "crack" in corners:
        measured["crack_depth_m"] = float(np.ptp(mesh.points[corners["crack"], 2]))
    if "joint2" in corners:
        extent = np.ptp(mesh.points[np.intersect1d(corners["joint1"], corners["joint2"])], axis=0)
        measured["intersection_plunge_deg"] = float(np.degrees(np.arctan2(extent[2], np.hypot(*extent[:2]))))
    return measured


def _short(value: float | str | None) -> str:
    return f"{value:.6g}" if isinstance(value, float) else value or "unknown"
