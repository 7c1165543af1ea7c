"""The `limit-equilibrium` solver: rigid blocks that translate, with no displacements."""

from __future__ import annotations

import time
from dataclasses import replace

from pydantic import Field

from backanalysis.case import PHYSICS, Case
from backanalysis.case.rigid import MAX_SPLIT_GROUPS, RigidBlocks
from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.settings import Table, validate
from backanalysis.solver import Adapter, Capabilities, Movement, Outcome, Trial

# Rigid blocks have no stress that could clamp them, and no displacement to compare with a prism.
_MODELLED = PHYSICS - {"initial_stress", "monitoring_points"}


class _Options(Table):
    # The answer needs no mesh, but one case file should serve every built-in solver.
    mesh_size_m: float | None = Field(None, gt=0)


class LimitEquilibriumAdapter(Adapter):
    """Rigid blocks that slide, lift off or topple; instant, but blind to a block that turns as it slides."""

    def capabilities(self, case: Case) -> Capabilities:
        return Capabilities(ssr=True, displacement=False, physics=_MODELLED)

    def prepare(self, case: Case) -> RigidBlocks:
        validate(_Options, case.solver.options, case.source, "solver")
        rigid = RigidBlocks(case.model(coarse=True))
        if not rigid.groups:
            raise InputError(
                f"{case.source}: joints: no block is removable, so there is no factor of safety. The rock is "
                "locked in this model, which does not show that the wall is safe; check each joint's "
                "orientation, position and extent"
            )
        if not rigid.is_complete or len(rigid.groups) > MAX_SPLIT_GROUPS:
            text = (
                "The blocks can move in too many ways for limit equilibrium to try all, so the factor may "
                "be too high. Confirm it with the fe solver."
            )
            emit(Note(text, warning=True))
        # One run works out the geometry that all later ones share, here and in every worker.
        _outcome(rigid, Trial(case.midpoint()))
        return rigid

    def inspect(self, case: Case, prepared: RigidBlocks) -> list[str]:
        return [f"Blocks and groups that could slide: {len(prepared.groups)}."]

    def solve(self, prepared: RigidBlocks, trial: Trial) -> Outcome:
        started = time.perf_counter()
        return replace(_outcome(prepared, trial), seconds=time.perf_counter() - started)


def _outcome(rigid: RigidBlocks, trial: Trial) -> Outcome:
    model, bodies = rigid.model, rigid.weakest(trial.parameters)
    factor = bodies[0].factor if bodies else None
    moving = {
        number: Movement(model.blocks[number].name, model.blocks[number].volume_m3, body.mode, body.joints)
        for body in bodies
        for number in body.blocks
    }
    message = "" if bodies else "the loads press every block into the slope, so there is no factor of safety"
    if factor != 0 and (hinge := rigid.toppling(trial.parameters)):
        block = model.blocks[hinge.block]
        message = f"{block.name} topples, whatever the strength of its joints"
        message += f" (against sliding, the factor is {factor:.3f})" if factor else ""
        factor = 0.0
        moving = {
            hinge.block: Movement(block.name, block.volume_m3, "rotates", (model.joint_names[hinge.joint],))
        }
    collapses = factor is not None and factor < 1
    moving = moving if collapses or trial.ssr else {}
    observed = model.observed_blocks
    return Outcome(
        "collapsed" if collapses else "stable",
        srf=factor if trial.ssr else None,
        srf_bracket=(1.0 if factor is None else factor, factor) if trial.ssr else None,
        moving=tuple(moving.values()),
        observed_block_moves=not observed.isdisjoint(moving) if observed is not None and moving else None,
        message=message,
    )
