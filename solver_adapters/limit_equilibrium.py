"""The `limit-equilibrium` solver: rigid blocks that translate, with no displacements."""

from __future__ import annotations

import time

from pydantic import Field

from backanalysis.case import PHYSICS, Case
from backanalysis.case.doubts import overturning_blocks
from backanalysis.case.rigid import RigidBlocks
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
    """Rigid blocks that slide on one or two joints or lift off; exact and instant, but blind to rotation."""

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
        if not rigid.is_complete:
            text = (
                f"the blocks combine in too many ways to try them all; the {len(rigid.groups)} smallest and "
                "largest groups are tried, and another may be weaker. Confirm with the fe solver"
            )
            emit(Note(text, warning=True))
        if names := ", ".join(overturning_blocks(rigid, rigid.mechanisms(case.midpoint()))):
            text = (
                f"the load on {names} passes outside its base, so it may topple whatever its factor against "
                "sliding. Limit equilibrium cannot see that; use the fe solver"
            )
            emit(Note(text, warning=True))
        return rigid

    def inspect(self, case: Case, prepared: RigidBlocks) -> list[str]:
        return [
            f"Blocks and groups that could move as one: {len(prepared.groups)}. Rotation is not modelled."
        ]

    def solve(self, prepared: RigidBlocks, trial: Trial) -> Outcome:
        started = time.perf_counter()
        weakest = prepared.mechanisms(trial.parameters, limit=1)
        if not weakest:
            return Outcome(
                "stable",
                srf_bracket=(1.0, None) if trial.ssr else None,
                message="the loads press every block into the slope, so there is no factor of safety",
                seconds=time.perf_counter() - started,
            )
        mechanism, model = weakest[0], prepared.model
        collapses = mechanism.factor < 1
        moving = mechanism.blocks if collapses or trial.ssr else ()
        observed = model.observed_blocks
        return Outcome(
            "collapsed" if collapses else "stable",
            srf=mechanism.factor if trial.ssr else None,
            srf_bracket=(mechanism.factor, mechanism.factor) if trial.ssr else None,
            moving=tuple(
                Movement(block.name, block.volume_m3, mechanism.mode, mechanism.joints)
                for block in (model.blocks[number] for number in moving)
            ),
            observed_block_moves=not observed.isdisjoint(moving) if observed is not None and moving else None,
            seconds=time.perf_counter() - started,
        )
