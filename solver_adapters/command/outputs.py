"""What a program left behind. Only positive evidence counts, for standing and for collapse alike."""

import math
import re
from collections import deque
from dataclasses import replace

from pydantic import BaseModel, ConfigDict, ValidationError

from backanalysis.solver import Outcome
from solver_adapters.command.options import OUTCOME_FILE, CommandOptions, OutputPatterns
from solver_adapters.outside.attempt import STDERR, STDOUT, Attempt, RunFailed
from solver_adapters.outside.verdict import declared

_REST_OF_A_NUMBER = re.compile(r"[.,]?\d|[eEdD][+-]?\d")


class _Answer(BaseModel):
    """Numbers are checked only where they count: a collapsed model may well report NaN for the rest."""

    model_config = ConfigDict(strict=True)

    converged: bool | None
    max_displacement_m: float | None = None
    srf: float | None = None
    srf_bracket: tuple[float | None, float | None] | None = None
    point_displacements_m: dict[str, tuple[float, float, float]] | None = None
    message: str | None = None


def raise_on_licence_failure(attempt: Attempt, options: CommandOptions) -> None:
    texts = {name: attempt.read(name) for name in (STDERR, STDOUT)}
    texts[options.answer_file] = attempt.read(options.answer_file, encoding=options.encoding)
    for name, text in texts.items():
        for pattern in options.licence_patterns:
            if found := re.search(pattern, text, re.MULTILINE):
                line = text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
                raise RunFailed("licence", f"{name} reports a licence failure: {line.strip():.200}")


def read_outcome(attempt: Attempt, options: CommandOptions, ssr: bool) -> Outcome:
    name = options.answer_file
    text = attempt.answer(name, options.encoding)
    try:
        answer = _from_patterns(text, options.output, ssr) if options.output else _from_json(text)
    except RunFailed as failure:
        advice = '; if it is UTF-16, as PowerShell writes, set solver.encoding = "utf-16"' * ("\0" in text)
        raise RunFailed("bad_output", f"{failure}{advice}") from None
    if answer.converged is None:
        return Outcome("inconclusive", message=answer.message or "the program could not tell")
    srf, bracket = (answer.srf, answer.srf_bracket) if ssr else (None, None)
    for factor in (srf, *(bracket or ())):
        if factor is not None and not 0 <= factor < math.inf:
            raise RunFailed("bad_output", f"{name} reports an SRF of {factor}")
    moved = answer.max_displacement_m if options.gives_displacement else None
    points = answer.point_displacements_m
    outcome = declared(answer.converged, moved, srf, bracket, points, answer.message or "")
    if outcome.outcome == "stable" and options.gives_displacement:
        if moved is None and outcome.srf_bracket is None:
            advice = "if the program computes none, set solver.displacement = false"
            raise RunFailed("bad_output", f"{name} reports convergence but no displacement; {advice}")
        if moved is not None and not 0 <= moved < math.inf:
            raise RunFailed("bad_output", f"{name} reports convergence with a displacement of {moved}")
    for point, vector in outcome.point_displacements_m.items():
        if not all(map(math.isfinite, vector)):
            raise RunFailed("bad_output", f"{name} reports convergence with {point} displaced by {vector}")
    if srf is not None and bracket is None and "srf_step" in options.model_fields_set:
        # A stepped SRF is the last factor that converged. Taken as exact, it would overstate the strength.
        return replace(outcome, srf_bracket=(srf, srf + options.srf_step))
    return outcome


def _from_json(text: str) -> _Answer:
    try:
        return _Answer.model_validate_json(text)
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors()[:5])
        raise RunFailed("bad_output", f"{OUTCOME_FILE}: {'; '.join(faults)}") from None


def _from_patterns(text: str, patterns: OutputPatterns, ssr: bool) -> _Answer:
    # Fortran pads its lines, and a progress counter ends them with a bare carriage return.
    text = "\n".join(line.rstrip() for line in text.splitlines())
    srf = _last_number(text, patterns.srf, "srf") if ssr else None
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
    matches = deque(re.finditer(pattern, text, re.MULTILINE), maxlen=1) if pattern else None
    if not matches:
        return None
    (found,) = matches
    written, (start, end) = found[1] or "", found.span(1)
    try:
        number = float(written.lower().replace("d", "e"))  # Fortran writes 1.5D-03.
    except ValueError:
        raise RunFailed("bad_output", f"solver.output.{key} found {written!r:.60}, not a number") from None
    # A pattern such as '([0-9.]+)' would take 1.5 from 1.5E-03, and 1 from 1,5. In 1.5,2 a comma separates.
    rest = _REST_OF_A_NUMBER.match(text, end) if end == found.end() else None
    is_cut_short = rest and not ("." in written and rest[0].startswith(","))
    lead = text[max(0, start - 3) : start] if written[0] not in " \t\n" else ""
    if is_cut_short or re.search(r"(\d\.?|\d[eEdD][+-]?)\Z", lead):
        around = text[max(0, start - 10) : end + 10]
        raise RunFailed(
            "bad_output",
            f"solver.output.{key} found {written!r:.60}, only part of the number in {around!r:.80}",
        )
    return number
