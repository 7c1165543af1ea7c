"""Runs one program, and ends all that it started once it is done or our standard input closes.

The caller holds the other end of that pipe, so it closes even when the caller is killed outright.
Usage: supervisor.py STDOUT_FILE STDERR_FILE PROGRAM [ARGUMENT]...; prints the program's exit code.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

GRACE_S = 3.0
POLL_S = 0.5
CANNOT_START = 127


def supervise(stdout: Path, stderr: Path, command: list[str]) -> int:
    with stdout.open("wb") as out, stderr.open("wb") as err:
        try:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
            )
        except OSError as error:
            err.write(f"cannot start {command[0]}: {error.strerror}\n".encode(errors="replace"))
            return CANNOT_START
    over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    _signal_after(child.wait, over)
    _signal_after(lambda: os.read(0, 1), over)
    # An orphan can no longer be traced to us, so descendants are noted while their parents live.
    family: set[psutil.Process] = set()
    while not over.wait(POLL_S):
        family = {member for member in family if member.is_running()} | _descendants()
    _end(family | _descendants(), child.pid)
    return child.wait()


def _signal_after(wait: Callable[[], object], event: threading.Event) -> None:
    def run() -> None:
        wait()
        event.set()

    threading.Thread(target=run, daemon=True).start()


def _descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def _end(family: set[psutil.Process], group: int) -> None:
    """Ask first, so that a solver can hand back its licence; then insist."""
    for member in family:
        with suppress(psutil.Error):
            member.terminate()
    pause = threading.Event()
    for _ in range(50):
        if not any(map(_is_working, family)):
            break
        pause.wait(GRACE_S / 50)
    for member in family | _descendants():
        with suppress(psutil.Error):
            member.kill()
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def _is_working(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    code = supervise(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
    with suppress(OSError):  # The caller may be gone.
        os.write(1, str(code).encode())
