"""The bundled examples: listing them, and copying one to edit."""

from __future__ import annotations

import runpy
import shutil
from dataclasses import dataclass
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import TemporaryDirectory

from backanalysis.errors import InputError

_PACKAGE = "backanalysis.cases"
_MAIN_FILES = ("study.toml", "case.toml")
_BUILDER = "build.py"


@dataclass(frozen=True)
class Example:
    """`file` is the case or study to open: its name in a listing, and its path once copied."""

    name: str
    description: str
    file: Path

    @property
    def is_study(self) -> bool:
        return self.file.name == "study.toml"


def list_examples() -> list[Example]:
    examples = []
    for folder in sorted(files(_PACKAGE).iterdir(), key=lambda folder: folder.name):
        if main := next((name for name in _MAIN_FILES if (folder / name).is_file()), None):
            first_line = (folder / main).read_text(encoding="utf-8").partition("\n")[0]
            examples.append(Example(folder.name, first_line.lstrip("# "), Path(main)))
    return examples


def copy_example(name: str, folder: Path | None) -> Example:
    examples = {example.name: example for example in list_examples()}
    example = examples.get(name.lower().replace("-", "_"))
    if example is None:
        raise InputError(f"no example is called {name!r}; choose from {', '.join(examples)}")
    folder = folder or Path(example.name)
    # Built aside, because only then are the names of the generated files known.
    with TemporaryDirectory() as scratch, as_file(files(_PACKAGE) / example.name) as source:
        built = Path(scratch, example.name)
        skipped = shutil.ignore_patterns(_BUILDER, "__pycache__")
        shutil.copytree(source, built, ignore=skipped, copy_function=shutil.copyfile)
        built.chmod(0o755)
        _refuse_to_overwrite(built, folder)
        if (source / _BUILDER).is_file():
            runpy.run_path(str(source / _BUILDER))["build"](built)
            _refuse_to_overwrite(built, folder)
        # Copied, since on Windows a file that is moved stays as private as the scratch folder.
        for file in filter(Path.is_file, built.rglob("*")):
            target = folder / file.relative_to(built)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
    return Example(example.name, example.description, folder / example.file)


def _refuse_to_overwrite(built: Path, folder: Path) -> None:
    for entry in sorted(built.iterdir()):
        if (folder / entry.name).exists():
            raise InputError(f"{folder / entry.name}: already exists; choose another folder")
