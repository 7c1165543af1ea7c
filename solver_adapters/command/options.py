"""The [solver] table of the `command` adapter."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from backanalysis.files.settings import Table
from solver_adapters.outside.attempt import STDOUT
from solver_adapters.outside.options import RunOptions

OUTCOME_FILE = "outcome.json"
# Worded so that a banner such as "Licensed to ..." or "licence expires in 30 days" does not match.
LICENCE_FAILURES = (
    r"(?i)\blicen[cs](e|ing)s?\b[\w :]{0,30}?\b(error|fail(ed|ure)|denied|expired|invalid|unavailable|down"
    r"|not (found|available|responding)|in use)\b",
    r"(?i)\b(cannot|could not|unable to|failed to)\b[\w ]{0,30}\blicen[cs]e",
    r"(?i)\b(no|invalid|expired) (\w+ )?licen[cs]es?\b(?! (is )?(required|needed))",
)


def _compiles(pattern: str) -> str:
    try:
        if re.search(pattern, ""):
            raise ValueError("this pattern matches even an empty file")
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _captures_one(pattern: str) -> str:
    if re.compile(pattern).groups != 1:
        raise ValueError(r"needs one group around the number, as in 'SRF = (\S+)'")
    return pattern


def _decodes(encoding: str) -> str:
    try:
        b"text".decode(encoding, errors="replace")
    except LookupError:
        raise ValueError("not a text encoding; try utf-8, utf-16 or cp1252") from None
    return encoding


Pattern = Annotated[str, AfterValidator(_compiles)]
NumberPattern = Annotated[Pattern, AfterValidator(_captures_one)]


class OutputPatterns(Table):
    file: str = STDOUT
    converged: Pattern
    not_converged: Pattern
    max_displacement: NumberPattern | None = None
    metres_per_unit: Annotated[float, Field(gt=0)] | None = None
    srf: NumberPattern | None = None

    @model_validator(mode="after")
    def _unit_is_declared(self) -> Self:
        if self.max_displacement and self.metres_per_unit is None:
            raise ValueError("max_displacement needs metres_per_unit: 1 for metres, 0.001 for millimetres")
        return self


class CommandOptions(RunOptions):
    command: Annotated[list[str], Field(min_length=1)]
    files: list[str] = []
    templates: list[str] = []
    output: OutputPatterns | None = None
    encoding: Annotated[str, AfterValidator(_decodes)] = "utf-8-sig"
    ssr: bool = True
    srf_step: Annotated[float, Field(ge=1e-4, le=0.1)] = 0.01
    displacement: bool = True
    seats: Annotated[int, Field(ge=1)] | None = None
    exit_codes: Annotated[list[int], Field(min_length=1)] = [0]
    licence_patterns: list[Pattern] = list(LICENCE_FAILURES)

    @property
    def answer_file(self) -> str:
        return self.output.file if self.output else OUTCOME_FILE

    @property
    def python_script(self) -> str | None:
        program, script, *_ = [*self.command, ""]
        is_script = script.endswith(".py") and "{" not in script
        return script if is_script and program.replace(" ", "") == "{{python}}" else None

    @property
    def environment(self) -> dict[str, str]:
        """On Windows a Python script that prints φ to a console crashes when it prints to a file."""
        return {} if "encoding" in self.model_fields_set else {"PYTHONIOENCODING": "utf-8"}

    @property
    def gives_srf(self) -> bool:
        return self.ssr and (self.output is None or self.output.srf is not None)

    @property
    def gives_displacement(self) -> bool:
        return self.displacement and (self.output is None or self.output.max_displacement is not None)
