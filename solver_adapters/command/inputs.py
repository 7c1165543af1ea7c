"""The files that each attempt gets a copy of."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from backanalysis.errors import InputError
from solver_adapters.command.options import CommandOptions
from solver_adapters.outside.attempt import RECORD, STDERR, STDOUT
from solver_adapters.outside.options import program_in

if TYPE_CHECKING:
    from backanalysis.case import Case

TRIAL_FILE = "trial.json"
MAX_INPUT_BYTES = 500_000_000


def read_inputs(case: Case, options: CommandOptions) -> tuple[dict[str, bytes], dict[str, str]]:
    """The plain files and the templates, by their names in an attempt's folder."""
    if not _stays_inside(options.answer_file):
        raise InputError(
            f"{case.source}: solver.output.file: must lie in the run's own folder, or it could be stale"
        )
    templates = _paths(case, options, "templates", options.templates)
    files = _paths(case, options, "files", options.files)
    files |= _paths(case, options, "command", _files_in_command(case, options))
    if sum(path.stat().st_size for path in (files | templates).values()) > MAX_INPUT_BYTES:
        raise InputError(
            f"{case.source}: solver.files: more than the limit of {MAX_INPUT_BYTES // 10**6} MB to copy for "
            "each run; have the program open large files by their full path"
        )
    return (
        {name: path.read_bytes() for name, path in files.items() if name not in templates},
        {name: _read_template(path) for name, path in templates.items()},
    )


def digest_of_own_program(case: Case, options: CommandOptions) -> str:
    """A script kept with the case is part of the model, unlike an installed program."""
    name = options.command[0]
    found = program_in(case.folder, name) if _stays_inside(name) else None
    return hashlib.sha256(Path(found).read_bytes()).hexdigest() if found else ""


def _paths(case: Case, options: CommandOptions, key: str, names: list[str]) -> dict[str, Path]:
    where = f"{case.source}: solver.{key}"
    paths = {Path(name).as_posix(): case.folder / name for name in names}
    for name, path in paths.items():
        if not _stays_inside(name):
            raise InputError(f"{where}: {name} must lie in the case's folder or below it")
        if _is_made_by_each_run(name, options):
            raise InputError(f"{where}: {name} is written anew by every run, so it cannot be an input")
        if not path.is_file():
            raise InputError(f"{where}: there is no file {path}")
    return paths


def _read_template(path: Path) -> str:
    text = path.read_bytes().decode(errors="surrogateescape")
    if "{\0{" in text:  # Its placeholders would go unfilled, and every run would be the same.
        raise InputError(f"{path}: a template cannot be UTF-16; save it as UTF-8")
    return text


def _files_in_command(case: Case, options: CommandOptions) -> list[str]:
    def is_input(word: str) -> bool:
        try:
            return (case.folder / word).is_file() and not _is_made_by_each_run(word, options)
        except OSError:  # Such as an inline script, too long for a name.
            return False

    return [
        word
        for word in options.command[1:]
        if _stays_inside(word) and (word == options.python_script or is_input(word))
    ]


def _is_made_by_each_run(name: str, options: CommandOptions) -> bool:
    """An old copy of such a file would pass for the attempt's own."""
    made = (TRIAL_FILE, STDOUT, STDERR, RECORD, options.answer_file)
    return Path(name.lower()) in (Path(each.lower()) for each in made)


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts
