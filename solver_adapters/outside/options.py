"""The [solver] keys that adapters of other programs have in common."""

import os
import shutil
from pathlib import Path
from typing import Annotated

from pydantic import Field

from backanalysis.files.settings import Table

MAX_TIMEOUT_S = 30 * 24 * 3600
Seconds = Annotated[float, Field(gt=0, le=MAX_TIMEOUT_S)]


class RunOptions(Table):
    timeout_s: Seconds = 3600
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    keep_runs_in: str | None = None

    def runs_folder(self, case_folder: Path) -> Path | None:
        return (case_folder / self.keep_runs_in).resolve() if self.keep_runs_in else None


def find_program(name: str, folder: Path) -> str | None:
    """A program beside the case or on the PATH. Links stay as they are: a virtual environment is one."""
    found = program_in(folder, name) or shutil.which(name)
    return str(Path(found).absolute()) if found else None


def program_in(folder: Path, name: str) -> str | None:
    # Given a path, which() tries Windows' endings, such as .exe, only from Python 3.12 on.
    endings = [*os.environ.get("PATHEXT", "").split(os.pathsep), ""]
    return next(filter(None, (shutil.which(f"{folder.absolute() / name}{end}") for end in endings)), None)
