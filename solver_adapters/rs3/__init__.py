"""Rocscience RS3, through its own scripting client. Tested against a simulated server only."""

from __future__ import annotations

import hashlib
import json
import math
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from backanalysis.errors import InputError, SolverError
from backanalysis.files.settings import Table, validate
from backanalysis.solver import Adapter, Capabilities, Outcome, Trial
from solver_adapters.outside.attempt import Attempt, RunFailed, in_fresh_folder
from solver_adapters.outside.options import RunOptions, Seconds
from solver_adapters.outside.verdict import Bracket, declared
from solver_adapters.rs3.instance import reserved

if TYPE_CHECKING:
    from backanalysis.case import Case

DEFAULT_PORT = 60064
WORKER = Path(__file__).with_name("worker.py")
# A set's key, and RS3's name for it with the factor to kPa. The worker turns "ratio" into a shear stiffness.
PROPERTIES = {
    "friction_deg": ("FrictionAngle", 1),
    "cohesion_kpa": ("Cohesion", 1),
    "normal_stiffness_mpa_m": ("NormalStiffness", 1000),
    "stiffness_ratio": ("ratio", 1),
    "jrc": ("JRC", 1),
    "jcs_mpa": ("JCS", 1000),
    "residual_friction_deg": ("ResidualFrictionAngle", 1),
}


class Region(Table):
    centre: tuple[float, float, float]
    radius: Annotated[float, Field(gt=0)]


class RS3Options(RunOptions):
    model: str
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    joints: dict[str, str | Annotated[list[str], Field(min_length=1)]] = {}
    region: Region | None = None
    allow_stage_factors: bool = False
    ssr: bool = True
    srf_step: Annotated[float, Field(ge=1e-4, le=0.1)] = 0.01
    timeout_s: Seconds = 24 * 3600


@dataclass(frozen=True)
class Baseline:
    """`joints` maps each of RS3's joint properties to its set and its slip criterion."""

    options: RS3Options
    path: Path
    inputs_digest: str
    joints: Mapping[str, tuple[str, str]]
    keep_in: Path | None


class RS3Adapter(Adapter):
    """Your own Rocscience RS3 model, through the RS3Scripting client."""

    def unavailable(self, case: Case | None = None) -> str | None:
        if sys.platform != "win32" and not (case and _options(case).port):
            return "RS3 runs only on Windows; run there, or give solver.port if that port leads to it"
        if find_spec("rs3") is None:
            return 'its client is missing: pip install ".[rs3]" "RS3Scripting==4.44.*" (for RS3 4.044)'
        return None

    def capabilities(self, case: Case) -> Capabilities:
        options = _options(case)
        return Capabilities(
            ssr=options.ssr,
            seats=1,
            local_only=True,
            srf_step=options.srf_step,
            timeout_s=options.timeout_s,
            retries=options.retries,
        )

    def prepare(self, case: Case) -> Baseline:
        options = _options(case)
        path = (case.folder / options.model).resolve()
        if not path.is_file():
            raise InputError(f"{case.source}: solver.model: there is no file {path}")
        if beyond := case.physics - {"barton_bandis", "tension_crack"}:
            raise InputError(
                f"{case.source}: the rs3 solver cannot model {', '.join(sorted(beyond))} from the case, "
                "since it sets only joint properties; build that into the RS3 model, and remove it here"
            )
        if unsent := sorted(set(case.ranged) - _sent(case)):
            raise InputError(f"{case.source}: {unsent[0]}: the rs3 solver can vary only joint properties")
        return Baseline(
            options, path, _digest(path), _joints(case, options), options.runs_folder(case.folder)
        )

    def inspect(self, case: Case, prepared: Baseline) -> list[str]:
        """The first-run test: set the midpoint values in a copy of the model and read them back."""
        lines = []

        def read_back(attempt: Attempt) -> Outcome:
            trial = Trial(case.midpoint(), ssr=prepared.options.ssr)
            lines.extend(_read_back_lines(_ask(prepared, trial, attempt, compute=False)))
            return Outcome("stable")

        outcome = in_fresh_folder(read_back, prepared.keep_in)
        if outcome.outcome == "error":
            raise SolverError(f"The first-run test of RS3 failed: {outcome.message}")
        if unsent := sorted(set(case.parameters) - _sent(case)):
            lines.append(f"Not sent, since the RS3 model has its own: {', '.join(unsent)}")
        return [*lines, "This adapter has met only a simulated RS3: compare one run with RS3's own result."]

    def solve(self, prepared: Baseline, trial: Trial) -> Outcome:
        return in_fresh_folder(partial(_attempt, prepared, trial), prepared.keep_in)


def srf_bracket(factors: Sequence[tuple[float, bool]]) -> Bracket:
    """The lowest factor that failed, and the highest below it that converged."""
    factors = [(srf, converged) for srf, converged in factors if 0 < srf < math.inf]
    high = min((srf for srf, converged in factors if not converged), default=None)
    low = max((srf for srf, converged in factors if converged and srf < (high or math.inf)), default=None)
    return low, high


def _attempt(baseline: Baseline, trial: Trial, attempt: Attempt) -> Outcome:
    trial = replace(trial, ssr=trial.ssr and baseline.options.ssr)
    reply = _ask(baseline, trial, attempt, compute=True)
    stands = all(reply["stages"])
    low, high = srf_bracket(reply["factors"])
    if trial.ssr and low is None and high is None:
        raise RunFailed("bad_output", "RS3 reports no strength reduction factors")
    notes = (
        [] if stands else [f"stage {reply['stages'].index(False) + 1} did not converge in {reply['limits']}"]
    )
    notes += [
        f"stage factors apply to {name}" for name, joint in reply["joints"].items() if joint["stage_factors"]
    ]
    notes += reply["warnings"]
    # As in RS3's own report, the SRF is the bracket's converged end.
    return declared(stands, reply["max_displacement_m"], low, (low, high), message="; ".join(notes))


def _ask(baseline: Baseline, trial: Trial, attempt: Attempt, compute: bool) -> dict[str, Any]:
    options = baseline.options
    if not baseline.path.is_file() or _digest(baseline.path) != baseline.inputs_digest:
        raise RunFailed("crash", f"{baseline.path} has changed since the first run")
    joints = {
        name: {"criterion": criterion, **_properties(joint_set, trial.parameters)}
        for name, (joint_set, criterion) in baseline.joints.items()
    }
    request = {
        "model": str(baseline.path),
        "port": options.port or DEFAULT_PORT,
        "joints": joints,
        "ssr": bool(trial.ssr),
        "srf_step": options.srf_step,
        "region": options.region and options.region.model_dump(),
        "allow_stage_factors": options.allow_stage_factors,
        "compute": compute,
    }
    with reserved(options.port or DEFAULT_PORT) as seat:
        (attempt.folder / "request.json").write_text(json.dumps(request | seat, indent=1), encoding="utf-8")
        # The client prints RS3's messages, which Windows' default encoding may be unable to write.
        command = [sys.executable, "-P", "-X", "utf8", str(WORKER)]
        code = attempt.run(command, options.timeout_s, {"no_grpc_proxy": "localhost"})
    if code != 0:
        raise attempt.crash("the RS3 client", code)
    reply: dict[str, Any] = json.loads(attempt.answer("reply.json"))
    if "error" in reply:
        is_licence = re.search(r"(?i)\blicen[cs]", reply["error"])
        raise RunFailed("licence" if is_licence else reply["reason"], reply["error"])
    return reply


def _properties(joint_set: str, parameters: Mapping[str, float]) -> dict[str, float]:
    return {
        name: float(parameters[f"{joint_set}.{key}"]) * factor
        for key, (name, factor) in PROPERTIES.items()
        if f"{joint_set}.{key}" in parameters
    }


def _read_back_lines(reply: Mapping[str, Any]) -> list[str]:
    lines = [f"RS3 answered. Model units: {reply['units']}. Non-convergence means {reply['limits']}."]
    for name, joint in reply["joints"].items():
        held = dict(joint["held"])
        lines.append(f"{name} ({held.pop('criterion')}), in the model's units:")
        lines += [
            f"  {key}: set {value:g}, read back {held.pop(key):g}" for key, value in joint["set"].items()
        ]
        if kept := [f"{key} {value:g}" for key, value in held.items()]:
            lines.append(f"  left as in the model: {', '.join(kept)}")
        if joint["stage_factors"]:
            lines.append("  Warning: stage factors are on, and multiply these values")
    return lines + reply["warnings"]


def _options(case: Case) -> RS3Options:
    return validate(RS3Options, case.solver.options, case.source, "solver")


def _sent(case: Case) -> set[str]:
    return {f"{name}.{key}" for name in case.sets for key in PROPERTIES}


def _joints(case: Case, options: RS3Options) -> dict[str, tuple[str, str]]:
    where = f"{case.source}: solver.joints"
    if unknown := sorted(set(options.joints) - set(case.sets)):
        raise InputError(f"{where}: no set is called {unknown[0]}; the sets are {', '.join(case.sets)}")
    joints: dict[str, tuple[str, str]] = {}
    for name, joint_set in case.sets.items():
        targets = options.joints.get(name, name)
        for target in [targets] if isinstance(targets, str) else targets:
            if target in joints:
                raise InputError(f"{where}: {target!r} is given to both {joints[target][0]} and {name}")
            joints[target] = (name, "BARTON_BANDIS" if joint_set.is_barton_bandis else "MOHR_COULOMB")
    return joints


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
