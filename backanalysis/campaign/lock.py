"""Who may open a campaign's store: one writer, and while it runs, readers on its own computer.

SQLite's write-ahead log is indexed in shared memory. On a network drive, another computer would read a
stale copy of that index, and could damage it.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backanalysis.errors import InputError

# Two files, because Windows lets nobody read one that is locked.
_LOCK, _HOST = ".lock", ".host"


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the folder's one writer. The system drops the lock when its holder dies."""
    refusal = "another process is running this campaign; follow it with `backanalysis watch`"
    with _locked(folder, refusal):
        (folder / _HOST).write_text(socket.gethostname(), encoding="utf-8")
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses while a reader has it open. Left there, it is harmless.
                (folder / _HOST).unlink()


def refuse_if_running_elsewhere(folder: Path) -> None:
    with suppress(FileNotFoundError):
        if (host := (folder / _HOST).read_text(encoding="utf-8")) not in ("", socket.gethostname()):
            with _locked(folder, f"the computer {host} is running this campaign; look at it from there"):
                return


@contextmanager
def _locked(folder: Path, refusal: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: {refusal}") from None
    with held:
        yield
