"""Any program as a solver: `trial.json` and `outcome.json`, or input templates and output patterns."""

from __future__ import annotations

import hashlib
import json
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.settings import validate
from backanalysis.solver import Adapter, Capabilities, Outcome, Trial
from solver_adapters.command.options import CommandOptions
from solver_adapters.command.outputs import raise_on_licence_failure, read_outcome
from solver_adapters.command.templates import fill
from solver_adapters.outside.attempt import RECORD, STDERR, STDOUT, Attempt, RunFailed, in_fresh_folder
from solver_adapters.outside.options import find_program

if TYPE_CHECKING:
    from backanalysis.case import Case

TRIAL_FILE = "trial.json"
MAX_INPUT_BYTES = 500_000_000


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
        templates = _read_inputs(case, options, "templates", options.templates)
        files = _read_inputs(case, options, "files", [*options.files, *_files_in_command(case, options)])
        program = Program(
            options,
            case.source,
            case.folder.absolute(),
            {name: content for name, content in files.items() if name not in templates},
            {name: content.decode(errors="surrogateescape") for name, content in templates.items()},
            _digest_of_own_program(case, options),
        )
        for key in _unused(case, program):
            emit(Note(f"no template uses {key}; it has no effect unless {TRIAL_FILE} is read", warning=True))
        return program

    def inspect(self, case: Case, prepared: Program) -> list[str]:
        options = prepared.options
        command = prepared.command(Trial(case.midpoint()))
        lines = [
            f"Runs: {shlex.join(command)}, for at most {options.timeout_s:g} s",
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
        code = attempt.run(command, program.options.timeout_s)
    except RunFailed:
        raise_on_licence_failure(attempt, program.options)  # It may have been queueing for a seat.
        raise
    raise_on_licence_failure(attempt, program.options)
    if code not in program.options.exit_codes:
        raise attempt.crash(Path(command[0]).name, code)
    return read_outcome(attempt, program.options, trial.ssr)


def _options(case: Case) -> CommandOptions:
    return validate(CommandOptions, case.solver.options, case.source, "solver")


def _digest_of_own_program(case: Case, options: CommandOptions) -> str:
    """A script kept with the case is part of the model, unlike an installed program."""
    name = options.command[0]
    found = shutil.which(str(case.folder.absolute() / name)) if _stays_inside(name) else None
    return hashlib.sha256(Path(found).read_bytes()).hexdigest() if found else ""


def _own_files(options: CommandOptions) -> set[str]:
    """Files that each attempt makes anew; an old copy of one would pass for its answer."""
    return {
        Path(name).as_posix().lower() for name in (TRIAL_FILE, STDOUT, STDERR, RECORD, options.answer_file)
    }


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _files_in_command(case: Case, options: CommandOptions) -> list[str]:
    def is_input(word: str) -> bool:
        try:
            return _stays_inside(word) and (case.folder / word).is_file()
        except OSError:  # Such as an inline script, too long for a name.
            return False

    own = _own_files(options)
    return [
        word for word in options.command[1:] if is_input(word) and Path(word).as_posix().lower() not in own
    ]


def _read_inputs(case: Case, options: CommandOptions, key: str, names: list[str]) -> dict[str, bytes]:
    if not _stays_inside(options.answer_file):
        raise InputError(
            f"{case.source}: solver.output.file: must lie in the run's own folder, or it could be stale"
        )
    where = f"{case.source}: solver.{key}"
    paths = {Path(name).as_posix(): case.folder / name for name in names}
    for name, path in paths.items():
        if not _stays_inside(name):
            raise InputError(f"{where}: {name} must lie in the case's folder or below it")
        if name.lower() in _own_files(options):
            raise InputError(f"{where}: {name} is written anew by every run, so it cannot be an input")
        if not path.is_file():
            raise InputError(f"{where}: there is no file {path}")
    if sum(path.stat().st_size for path in paths.values()) > MAX_INPUT_BYTES:
        raise InputError(
            f"{where}: more than the limit of {MAX_INPUT_BYTES // 10**6} MB to copy for each run; "
            "have the program open large files by their full path"
        )
    return {name: path.read_bytes() for name, path in paths.items()}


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
