"""What a program left behind. Only positive evidence counts, for standing and for collapse alike."""

import math
import re
from dataclasses import replace

from pydantic import BaseModel, ConfigDict, ValidationError

from backanalysis.solver import Outcome
from solver_adapters.command.options import OUTCOME_FILE, CommandOptions, OutputPatterns
from solver_adapters.command.patterns import Log
from solver_adapters.outside.attempt import STDERR, STDOUT, Attempt, RunFailed
from solver_adapters.outside.verdict import declared

_OTHER_NAMES_FOR_SRF = {"srf", "criticalsrf", "fos", "fs", "factorofsafety", "safetyfactor"}


class _Answer(BaseModel):
    """Numbers are checked only where they count: a collapsed model may well report NaN for the rest."""

    model_config = ConfigDict(strict=True, extra="allow")

    converged: bool | None
    max_displacement_m: float | None = None
    srf: float | None = None
    srf_bracket: tuple[float | None, float | None] | None = None
    point_displacements_m: dict[str, tuple[float, float, float]] | None = None
    message: str | None = None

    @property
    def shows_srf_below_one(self) -> bool:
        """A zero is taken for a blank, which is how Fortran leaves a number that it was not asked for."""
        highest = self.srf_bracket[1] if self.srf_bracket else self.srf
        return highest is not None and 0 < highest < 1


def raise_on_licence_failure(attempt: Attempt, options: CommandOptions) -> None:
    encodings = dict.fromkeys((STDERR, STDOUT), "utf-8-sig") | {options.answer_file: options.encoding}
    for name, encoding in encodings.items():
        text = attempt.read(name, encoding=encoding)
        for pattern in options.licence_patterns:
            if found := re.search(pattern, text, re.MULTILINE):
                line = text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
                raise RunFailed("licence", f"{name} reports a licence failure: {line.strip():.200}")


def read_outcome(attempt: Attempt, options: CommandOptions, ssr: bool) -> Outcome:
    answer = _read_answer(attempt, options, ssr)
    if answer.converged is None:
        return Outcome("inconclusive", message=answer.message or "the program could not tell")
    if options.gives_srf and not ssr and answer.shows_srf_below_one:
        # Some programs always report an SRF, and mean by "converged" only that they finished.
        return Outcome("collapsed", message=answer.message or "the program reports an SRF below 1")
    srf, bracket = (answer.srf, answer.srf_bracket) if ssr else (None, None)
    for factor in (srf, *(bracket or ())):
        if factor is not None and not 0 <= factor < math.inf:
            raise RunFailed("bad_output", f"{options.answer_file} reports an SRF of {factor}")
    moved = answer.max_displacement_m if options.gives_displacement else None
    points = answer.point_displacements_m
    outcome = declared(answer.converged, moved, srf, bracket, points, answer.message or "")
    _check_displacements(outcome, options)
    if srf is not None and bracket is None and "srf_step" in options.model_fields_set:
        # A stepped SRF is the last factor that converged. Taken as exact, it would overstate the strength.
        return replace(outcome, srf_bracket=(srf, srf + options.srf_step))
    return outcome


def _check_displacements(outcome: Outcome, options: CommandOptions) -> None:
    converges, moved = f"{options.answer_file} reports convergence", outcome.max_displacement_m
    if outcome.outcome == "stable" and options.gives_displacement:
        if moved is None and outcome.srf_bracket is None:
            advice = "if the program computes none, set solver.displacement = false"
            raise RunFailed("bad_output", f"{converges} but no displacement; {advice}")
        if moved is not None and not 0 <= moved < math.inf:
            raise RunFailed("bad_output", f"{converges} with a displacement of {moved}")
    for point, vector in outcome.point_displacements_m.items():
        if not all(map(math.isfinite, vector)):
            raise RunFailed("bad_output", f"{converges} with {point} displaced by {vector}")


def _read_answer(attempt: Attempt, options: CommandOptions, ssr: bool) -> _Answer:
    text = attempt.answer(options.answer_file, options.encoding)
    try:
        if options.output:
            return _from_patterns(text, options.output, ssr)
        return _from_json(text, options.gives_srf)
    except RunFailed as failure:
        advice = '; if it is UTF-16, as PowerShell writes, set solver.encoding = "utf-16"' * ("\0" in text)
        raise RunFailed("bad_output", f"{failure}{advice}") from None


def _from_json(text: str, gives_srf: bool) -> _Answer:
    try:
        answer = _Answer.model_validate_json(text)
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors()[:5])
        raise RunFailed("bad_output", f"{OUTCOME_FILE}: {'; '.join(faults)}") from None
    if gives_srf and not {"srf", "srf_bracket"} & answer.model_fields_set:
        for key in answer.model_extra or ():
            if re.sub(r"[\W_]", "", key.lower()) in _OTHER_NAMES_FOR_SRF:
                advice = 'call it "srf", or set solver.ssr = false if it is something else'
                raise RunFailed("bad_output", f"{OUTCOME_FILE}: unknown key {key!r}; {advice}")
    return answer


def _from_patterns(text: str, patterns: OutputPatterns, ssr: bool) -> _Answer:
    log, srf = Log(text, patterns), None
    try:
        srf = log.srf()
    except RunFailed:
        if ssr:  # A plain run need not give a readable SRF.
            raise
    stands, falls = log.verdicts()
    if stands == falls:
        if ssr and srf is not None:
            # A search for the SRF meets both states, and its last displacement is no use.
            return _Answer(converged=srf >= 1, srf=srf)
        found = "both converged and" if stands else "neither converged nor"
        raise RunFailed("bad_output", f"{patterns.file} matches {found} not_converged of [solver.output]")
    return _Answer(converged=stands, max_displacement_m=log.max_displacement_m() if stands else None, srf=srf)
