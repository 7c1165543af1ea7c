"""Runs one program, and ends all that it started once it is done or our standard input closes.

The caller holds the other end of that pipe, so it closes even when the caller is killed outright.
Usage: supervisor.py STDOUT_FILE STDERR_FILE PROGRAM [ARGUMENT]...; prints the program's exit code.
"""

import ctypes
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
PR_SET_CHILD_SUBREAPER = 36
JOB_EXTENDED_LIMITS, KILL_ON_JOB_CLOSE = 9, 0x2000


def supervise(stdout: Path, stderr: Path, command: list[str]) -> int:
    _hold_on_to_orphans()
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
    # Outside Linux an orphan cannot be traced to us, so descendants are noted while their parents live.
    family: set[psutil.Process] = set()
    while not over.wait(POLL_S):
        family = {member for member in family if member.is_running()} | _descendants()
    _end(family | _descendants(), child.pid)
    return child.wait()


def _hold_on_to_orphans() -> None:
    """Linux makes them our children. Windows keeps them in a job, which it ends when we do."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    elif sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.GetCurrentProcess.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION is 144 bytes on 64-bit Windows, with its flags at byte 16.
        limits = (ctypes.c_uint32 * 36)(0, 0, 0, 0, KILL_ON_JOB_CLOSE)
        kernel.SetInformationJobObject(job, JOB_EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(kernel.GetCurrentProcess()))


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
