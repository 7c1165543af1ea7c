"""Files that appear whole or not at all, under names that every system takes."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def is_windows_device(name: str) -> bool:
    """Windows allows no file or folder of such a name."""
    return bool(re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d) *", name, re.IGNORECASE))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write beside `path`, and renames it into place if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{os.getpid()}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        cause = error.strerror or str(error)
        if isinstance(error, PermissionError) and temporary.exists():  # As on Windows, for a file in use.
            cause += "; if it is open in Excel or another program, close it and repeat the command"
        raise OSError(error.errno, cause, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
