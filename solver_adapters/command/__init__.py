"""Any program as a solver: `trial.json` and `outcome.json`, or input templates and output patterns."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from backanalysis.events import Note, emit
from backanalysis.files.settings import validate
from backanalysis.solver import Adapter, Capabilities, Outcome, Trial
from solver_adapters.command.inputs import TRIAL_FILE, digest_of_own_program, read_inputs
from solver_adapters.command.options import CommandOptions
from solver_adapters.command.outputs import raise_on_licence_failure, read_outcome
from solver_adapters.command.templates import fill
from solver_adapters.outside.attempt import Attempt, RunFailed, as_typed, in_fresh_folder
from solver_adapters.outside.options import find_program

if TYPE_CHECKING:
    from backanalysis.case import Case


@dataclass(frozen=True)
class Program:
    """A command with the contents of its input files, by their names in an attempt's folder."""

    options: CommandOptions
    source: str
    case_folder: Path
    files: Mapping[str, bytes]
    templates: Mapping[str, str]
    program_digest: str = ""

    @property
    def inputs_digest(self) -> str:
        """Changes with any input file, so that a campaign is not resumed on an edited model."""
        return hashlib.sha256(repr((self.files, self.templates)).encode()).hexdigest() + self.program_digest

    def command(self, trial: Trial) -> list[str]:
        name, *arguments = (
            fill(word, trial, f"{self.source}: solver.command") for word in self.options.command
        )
        return [find_program(name, self.case_folder) or name, *arguments]

    def decks(self, trial: Trial) -> dict[str, bytes]:
        return {
            name: fill(text, trial, str(self.case_folder / name)).encode(errors="surrogateescape")
            for name, text in self.templates.items()
        }


class CommandAdapter(Adapter):
    """Any program, through trial.json and outcome.json, or through templates and patterns."""

    def unavailable(self, case: Case | None = None) -> str | None:
        if case is None:
            return None
        name = fill(_options(case).command[0], Trial(case.midpoint()), f"{case.source}: solver.command")
        if find_program(name, case.folder):
            return None
        return (
            f"solver.command: no program {name!r} that may be run lies beside {case.source} or on the PATH; "
            'give each word on its own, as in ["program", "argument"]'
        )

    def capabilities(self, case: Case) -> Capabilities:
        options = _options(case)
        return Capabilities(
            ssr=options.gives_srf,
            displacement=options.gives_displacement,
            seats=options.seats,
            srf_step=options.srf_step,
            timeout_s=options.timeout_s,
            retries=options.retries,
        )

    def prepare(self, case: Case) -> Program:
        options = _options(case)
        files, templates = read_inputs(case, options)
        digest = digest_of_own_program(case, options)
        program = Program(options, case.source, case.folder.absolute(), files, templates, digest)
        for key in _unused(case, program):
            emit(Note(f"no template uses {key}; it has no effect unless {TRIAL_FILE} is read", warning=True))
        return program

    def inspect(self, case: Case, prepared: Program) -> list[str]:
        options = prepared.options
        command = prepared.command(Trial(case.midpoint()))
        lines = [
            f"Runs: {as_typed(command)}, for at most {options.timeout_s:g} s",
            f"Gets: {', '.join([TRIAL_FILE, *prepared.templates, *prepared.files])}",
            f"Answers in: {options.answer_file}",
            f"SRF: {'asked of the program' if options.gives_srf else 'bracketed with plain runs'}",
        ]
        if unused := _unused(case, prepared):
            lines.append(f"Ranged, but used by no template: {', '.join(unused)}")
        return lines

    def solve(self, prepared: Program, trial: Trial) -> Outcome:
        keep_in = prepared.options.runs_folder(prepared.case_folder)
        return in_fresh_folder(partial(_attempt, prepared, trial), keep_in)


def _attempt(program: Program, trial: Trial, attempt: Attempt) -> Outcome:
    parameters = {key: float(value) for key, value in trial.parameters.items()}
    request = json.dumps({"parameters": parameters, "ssr": bool(trial.ssr)}, indent=1).encode()
    for name, content in {TRIAL_FILE: request, **program.files, **program.decks(trial)}.items():
        (attempt.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (attempt.folder / name).write_bytes(content)
    command = program.command(trial)
    try:
        code = attempt.run(command, program.options.timeout_s, program.options.environment)
    except RunFailed:
        raise_on_licence_failure(attempt, program.options)  # It may have been queueing for a seat.
        raise
    raise_on_licence_failure(attempt, program.options)
    if code not in program.options.exit_codes:
        raise attempt.crash(Path(command[0]).name, code)
    return read_outcome(attempt, program.options, trial.ssr)


def _options(case: Case) -> CommandOptions:
    return validate(CommandOptions, case.solver.options, case.source, "solver")


def _unused(case: Case, program: Program) -> list[str]:
    """Ranged parameters that change nothing in the templates. Filling them also finds their faults."""

    def filled(change: Mapping[str, float]) -> list[object]:
        trials = [Trial({**case.midpoint(), **change}, ssr) for ssr in {False, program.options.gives_srf}]
        return [(program.command(trial), program.decks(trial)) for trial in trials]

    usual = filled({})
    unused = [
        key
        for key, span in case.ranged.items()
        if filled({key: span.low}) == usual == filled({key: span.high})
    ]
    return unused if program.templates or len(unused) < len(case.ranged) else []
