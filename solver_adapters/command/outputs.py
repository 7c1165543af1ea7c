"""What a program left behind. Only positive evidence counts, for standing and for collapse alike."""

import math
import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from backanalysis.solver import Outcome
from solver_adapters.command.options import CommandOptions, OutputPatterns
from solver_adapters.outside.attempt import STDERR, STDOUT, Attempt, RunFailed
from solver_adapters.outside.verdict import declared

OUTCOME_FILE = "outcome.json"
Amount = Annotated[float, Field(ge=0)]


class _Answer(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    converged: bool | None
    # A collapsed model may well report an infinite displacement.
    max_displacement_m: Annotated[float, Field(allow_inf_nan=True)] | None = None
    srf: Amount | None = None
    srf_bracket: tuple[Amount | None, Amount | None] | None = None
    point_displacements_m: dict[str, tuple[float, float, float]] = {}
    message: str = ""


def raise_on_licence_failure(attempt: Attempt, options: CommandOptions) -> None:
    for name in dict.fromkeys([STDERR, STDOUT, options.output.file if options.output else OUTCOME_FILE]):
        text = attempt.read(name)
        for pattern in options.licence_patterns:
            if found := re.search(pattern, text, re.MULTILINE):
                line = text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
                raise RunFailed("licence", f"{name} reports a licence failure: {line.strip():.200}")


def read_outcome(attempt: Attempt, options: CommandOptions, ssr: bool) -> Outcome:
    name = options.output.file if options.output else OUTCOME_FILE
    text = attempt.read(name)
    if not text.strip():
        raise RunFailed("bad_output", f"the program left no {name}, or an empty one")
    answer = _from_patterns(text, options.output, ssr) if options.output else _from_json(text)
    if answer.converged is None:
        return Outcome("inconclusive", message=answer.message or "the program could not tell")
    srf, bracket = (answer.srf, answer.srf_bracket) if ssr else (None, None)
    moved = answer.max_displacement_m if options.gives_displacement else None
    outcome = declared(answer.converged, moved, srf, bracket, answer.point_displacements_m, answer.message)
    if outcome.outcome == "stable" and options.gives_displacement:
        if moved is None and outcome.srf_bracket is None:
            advice = "if the program computes none, set solver.displacement = false"
            raise RunFailed("bad_output", f"{name} reports convergence but no displacement; {advice}")
        if moved is not None and not 0 <= moved < math.inf:
            raise RunFailed("bad_output", f"{name} reports convergence with a displacement of {moved}")
    return outcome


def _from_json(text: str) -> _Answer:
    try:
        return _Answer.model_validate_json(text)
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
        raise RunFailed("bad_output", f"{OUTCOME_FILE}: {'; '.join(faults)}") from None


def _from_patterns(text: str, patterns: OutputPatterns, ssr: bool) -> _Answer:
    srf = _last_number(text, patterns.srf, "srf") if ssr else None
    if srf is not None and not 0 <= srf < math.inf:
        raise RunFailed("bad_output", f"{patterns.file} reports an SRF of {srf}")
    # "Not converged" holds the word "converged", so it is taken out first.
    rest, failures = re.subn(patterns.not_converged, "\n", text, flags=re.MULTILINE)
    stands = re.search(patterns.converged, rest, re.MULTILINE) is not None
    if stands == bool(failures):
        if srf is not None:  # A search for the SRF meets both states, and its last displacement is no use.
            return _Answer(converged=srf >= 1, srf=srf)
        found = "both converged and" if stands else "neither converged nor"
        raise RunFailed("bad_output", f"{patterns.file} matches {found} not_converged of [solver.output]")
    moved = _last_number(text, patterns.max_displacement, "max_displacement") if stands else None
    if moved is not None and patterns.metres_per_unit:
        moved = abs(moved) * patterns.metres_per_unit
    return _Answer(converged=stands, max_displacement_m=moved, srf=srf)


def _last_number(text: str, pattern: str | None, key: str) -> float | None:
    found = re.findall(pattern, text, re.MULTILINE) if pattern else []
    if not found:
        return None
    try:
        return float(found[-1].lower().replace("d", "e"))  # Fortran writes 1.5D-03.
    except ValueError:
        raise RunFailed("bad_output", f"solver.output.{key} found {found[-1]!r:.60}, not a number") from None
