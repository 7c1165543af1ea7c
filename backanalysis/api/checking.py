"""`check`: all that can be learnt about a case before paying for a campaign."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from backanalysis.api.single_run import (
    describe_movement,
    describe_outcome,
    describe_srf,
    solve_once,
    timed_run,
)
from backanalysis.campaign.active_cost import describe_costs
from backanalysis.campaign.solvers import MANUAL, capabilities_of
from backanalysis.case import Case, SlopeModel, SolverChoice
from backanalysis.case.description import ELASTIC_SOLVERS
from backanalysis.case.doubts import doubts, factor_span
from backanalysis.case.rigid import Mechanism, RigidBlocks
from backanalysis.errors import InputError, SolverError
from backanalysis.events import Note, Progress, emit
from backanalysis.slope.phrases import describe_volume
from backanalysis.solver import Outcome, Trial, adapter_for

MESH_SCALES = (1.5, 1.0, 2 / 3)
CONVERGED_CHANGE = 0.01
# Two thirds of the size about doubles the unknowns, unless the geometry sets the mesh.
LEAST_REFINEMENT = 1.5
_LISTED_BLOCKS = 30
# An SSR run is timed too, unless a plain one takes longer than this.
_QUICK_RUN_S = 10


@dataclass(frozen=True)
class BlockSummary:
    """`factor` is the lowest by limit equilibrium, alone or in a group; None if the block does not move.

    `centre` is in the case's coordinates, and `joints` are those that bound the block.
    """

    name: str
    volume_m3: float
    centre: tuple[float, float, float]
    joints: tuple[str, ...]
    observed: bool
    mode: str
    factor: float | None = None


@dataclass
class Checked:
    """`lines` says it all in words. `convergence` maps mesh sizes in metres to SSR outcomes."""

    lines: list[str] = field(default_factory=list)
    blocks: list[BlockSummary] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    trial: Outcome | None = None
    convergence: dict[float, Outcome] = field(default_factory=dict)
    drawing: Path | None = None


def check_case(case: Case, converge: bool, drawing: Path | None) -> Checked:
    if converge and case.solver.name not in ELASTIC_SOLVERS:
        raise InputError(
            f"--converge refines the mesh of {' or '.join(ELASTIC_SOLVERS)}, not {case.solver.name}"
        )
    checked = Checked(lines=list(_describe_inputs(case)))
    if case.has_geometry:
        model = SlopeModel(case, coarse=True)
        case.warned.update(model.warnings)
        checked.lines += model.notes
        checked.warnings += model.warnings
        if _is_fully_described(case):
            _check_blocks(RigidBlocks(model), checked)
        if drawing:
            _draw(model, drawing, checked)
    try:
        if case.solver.name == MANUAL:
            capabilities_of(case)
        else:
            _time_one_trial(case, checked)
    except SolverError:
        # A case is often written on a computer that lacks its solver; what was learnt still stands.
        emit(Note("\n".join([*checked.lines, *_warning_lines(checked)])))
        raise
    if converge:
        _refine_mesh(case, model, checked)
    checked.lines += _warning_lines(checked)
    return checked


def _warning_lines(checked: Checked) -> list[str]:
    return ["", *(f"Warning: {text}" for text in checked.warnings)] if checked.warnings else []


def _describe_inputs(case: Case) -> Iterator[str]:
    physics = f"; it models {', '.join(sorted(case.physics)).replace('_', ' ')}" if case.physics else ""
    yield f"{case.source} is valid. Its solver is {case.solver.name}{physics}."
    yield (
        "Ranges to calibrate:"
        if case.ranged
        else "No parameter is a range, so there is nothing to calibrate."
    )
    width = max(map(len, case.ranged), default=0)
    for key, parameter in case.ranged.items():
        yield f"  {key:{width}}  {parameter.low:g} to {parameter.high:g}"


def _is_fully_described(case: Case) -> bool:
    """An outside solver's case may give the geometry yet leave out the weight or a strength."""
    lacking = any(joints.missing_keys(elastic=False) for joints in case.sets.values())
    return "rock.unit_weight_kn_m3" in case.parameters and not lacking


def _check_blocks(rigid: RigidBlocks, checked: Checked) -> None:
    model, midpoint = rigid.model, rigid.model.case.midpoint()
    first = rigid.weakest(midpoint)
    modes = {
        block: (_describe_mechanism(mechanism), mechanism.factor)
        for mechanism in reversed(rigid.mechanisms(midpoint))
        for block in mechanism.blocks
    }
    if len(first) == 2:
        for body, other, verb in zip(first, first[::-1], ("pushing", "pushed by"), strict=True):
            names = " and ".join(model.blocks[block].name for block in other.blocks)
            modes |= dict.fromkeys(body.blocks, (f"{_describe_mechanism(body)}, {verb} {names}", body.factor))
    if (hinge := rigid.toppling(midpoint)) and modes.get(hinge.block, ("", None))[1] != 0:
        modes[hinge.block] = f"topples on {model.joint_names[hinge.joint]}", 0.0
    loose = [number for number, block in enumerate(model.blocks) if not block.supported]
    summaries = (_summarise(model, number, modes.get(number)) for number in loose)
    checked.blocks = sorted(summaries, key=lambda block: (block.factor is None, block.factor))
    checked.warnings += doubts(rigid, first)
    checked.lines += [
        "",
        "Loose blocks by limit equilibrium, at the middle of the ranges:",
        *_table(checked.blocks),
    ]

    low, high = factor_span(rigid)
    if low < high:
        checked.lines.append(
            f"Over the ranges, the factor against sliding runs from about {low:.2f} to {high:.2f}."
        )
        if not low <= 1 <= high:
            wanted = "weaker joints or greater loads" if low > 1 else "stronger joints or smaller loads"
            checked.warnings.append(f"The ranges may never give SRF = 1; widen them towards {wanted}.")


def _describe_mechanism(mechanism: Mechanism) -> str:
    mode = describe_movement(mechanism.mode, mechanism.joints)
    return mode + (f" in a group of {len(mechanism.blocks)}" if len(mechanism.blocks) > 1 else "")


def _summarise(model: SlopeModel, number: int, movement: tuple[str, float] | None) -> BlockSummary:
    block = model.blocks[number]
    east, north, up = (block.centroid + model.origin).tolist()
    joints = tuple(model.joint_names[joint] for joint in block.joints)
    mode, factor = movement or ("its load does not move it" if block.removable else "is not removable", None)
    observed = number in (model.observed_blocks or ())
    return BlockSummary(block.name, block.volume_m3, (east, north, up), joints, observed, mode, factor)


def _table(blocks: list[BlockSummary]) -> Iterator[str]:
    rows = [("Block", "Volume m3", "Centre x, y, z", "Factor", "Mode")]
    rows += [
        (
            block.name + (" (observed)" if block.observed else ""),
            describe_volume(block.volume_m3),
            "{:z.1f}, {:z.1f}, {:z.1f}".format(*block.centre),
            "-" if block.factor is None else f"{block.factor:.3f}",
            block.mode,
        )
        for block in blocks[:_LISTED_BLOCKS]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures, mode in rows:
        yield "  ".join(["", name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), mode])
    if len(blocks) > _LISTED_BLOCKS:
        yield f"  and {len(blocks) - _LISTED_BLOCKS} more, none of them weaker"


def _draw(model: SlopeModel, path: Path, checked: Checked) -> None:
    from backanalysis.report.model_drawing import write_model_page

    if path.suffix.lower() not in (".html", ".png", ".svg"):
        raise InputError(f"{path}: a drawing must end in .html, .png or .svg")
    try:
        write_model_page(model, path, title=Path(model.case.source).name, notes=tuple(checked.warnings))
    except OSError as error:
        emit(Note(f"{path}: the model was not drawn: {error.strerror}", warning=True))
        return
    checked.drawing = path
    checked.lines.append(f"The model is drawn in {path}")


def _time_one_trial(case: Case, checked: Checked) -> None:
    adapter = adapter_for(case)
    emit(Progress("Timing one trial", 0))
    started = time.perf_counter()
    prepared = adapter.prepare(case)
    checked.lines += ["", *adapter.inspect(case, prepared)]
    with adapter.open(prepared) as session:
        set_up = time.perf_counter() - started
        checked.trial = timed_run(adapter, session, case, Trial(case.midpoint()))
        ssr = None
        if not case.is_outside and checked.trial.outcome != "error" and checked.trial.seconds < _QUICK_RUN_S:
            ssr = timed_run(adapter, session, case, Trial(case.midpoint(), ssr=True))
    checked.lines.append(f"One trial at the middle of the ranges, after {set_up:.3g} s of set-up:")
    checked.lines += [f"  {line}" for line in describe_outcome(checked.trial)]
    if ssr:
        checked.lines.append(f"  An SSR run took {ssr.seconds:.3g} s. SRF: {describe_srf(ssr)}")
    if checked.trial.outcome != "error":
        costs = describe_costs(
            case, adapter.capabilities(case), checked.trial.seconds, ssr.seconds if ssr else None
        )
        checked.lines += ["", *costs] if costs else []


def _refine_mesh(case: Case, model: SlopeModel, checked: Checked) -> None:
    usual_m = case.solver.options.get("mesh_size_m") or model.mesh_size_m
    checked.lines += ["", "SRF at the middle of the ranges:", "  Mesh m  Unknowns  SRF"]
    for done, scale in enumerate(MESH_SCALES):
        size_m = usual_m * scale
        emit(Progress("Refining the mesh", done, len(MESH_SCALES), f"{size_m:.3g} m"))
        solver = SolverChoice(case.solver.name, case.solver.options | {"mesh_size_m": size_m})
        outcome = checked.convergence[size_m] = solve_once(
            replace(case, solver=solver), case.midpoint(), True
        )
        used = "  (the case's mesh)" if scale == 1 else ""
        checked.lines.append(f"  {size_m:6.3g}  {outcome.dofs or 0:8,}  {describe_srf(outcome)}{used}")
    if doubt := _doubt_about_mesh(*list(checked.convergence.values())[-2:]):
        checked.warnings.append(doubt)
    else:
        checked.lines.append(f"  The finest mesh changes the SRF by no more than {CONVERGED_CHANGE:.0%}.")


def _doubt_about_mesh(usual: Outcome, finest: Outcome) -> str | None:
    if usual.srf is None or finest.srf is None:
        return "A mesh gave no SRF, so convergence is not shown."
    if abs(usual.srf - finest.srf) > CONVERGED_CHANGE * finest.srf:
        return (
            f"The SRF moves from {usual.srf:.3f} to {finest.srf:.3f} on the finest mesh; lower mesh_size_m."
        )
    if (finest.dofs or 0) < LEAST_REFINEMENT * (usual.dofs or 0):
        return "The geometry keeps the meshes nearly alike, so convergence is not shown; lower mesh_size_m."
    return None
