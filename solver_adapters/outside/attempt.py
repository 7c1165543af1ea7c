"""One attempt at a trial: a fresh folder, a program run in it under a time limit, and the evidence."""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

from backanalysis.solver import Outcome, Reason

STDOUT, STDERR, RECORD = "stdout.txt", "stderr.txt", "attempt.txt"
MAX_OUTPUT_BYTES = 20_000_000
LOGGED_BYTES = 4_000
SUPERVISOR = Path(__file__).with_name("supervisor.py")


class RunFailed(Exception):
    """The run says nothing about the rock."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass
class Attempt:
    folder: Path
    record: str = ""

    def run(self, command: Sequence[str], timeout_s: float, env: Mapping[str, str] | None = None) -> int:
        """Run `command` here without a shell and return its exit code. Nothing that it starts outlives it."""
        started = time.perf_counter()
        code = _supervised(command, self.folder, timeout_s, {**os.environ, **(env or {})})
        ending = "ended at the time limit" if code is None else f"exit code {code}"
        self.record = f"{as_typed(command)}\n{ending} after {time.perf_counter() - started:.1f} s\n"
        (self.folder / RECORD).write_text(self.record, encoding="utf-8")
        if code is None:
            raise RunFailed("timeout", f"no answer within the limit of {timeout_s:g} s (solver.timeout_s)")
        return code

    def read(self, name: str, last_bytes: int = MAX_OUTPUT_BYTES, encoding: str = "utf-8-sig") -> str:
        """The end of a file that the program left, or nothing if there is none."""
        path = self.folder / name
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - last_bytes))
            return file.read().decode(encoding, errors="replace").replace("\r\n", "\n")

    def answer(self, name: str, encoding: str = "utf-8-sig") -> str:
        """The whole of the file that holds the verdict: what a part leaves out could contradict it."""
        path = self.folder / name
        if path.is_file() and path.stat().st_size > MAX_OUTPUT_BYTES:
            raise RunFailed(
                "bad_output",
                f"{name} is over the limit of {MAX_OUTPUT_BYTES // 10**6} MB; "
                "have the program write its answer to a file of its own",
            )
        text = self.read(name, encoding=encoding)
        if not text.strip():
            raise RunFailed("bad_output", f"the program left no {name}, or an empty one")
        return text

    def crash(self, program: str, code: int) -> RunFailed:
        last_words = self.read(STDERR, LOGGED_BYTES).strip().splitlines()[-1:]
        return RunFailed("crash", ": ".join([f"{program} ended with exit code {code}", *last_words]))

    def log(self) -> str:
        tails = {name: self.read(name, LOGGED_BYTES) for name in (STDOUT, STDERR)}
        sections = [f"--- {name}\n{tail}\n" for name, tail in tails.items() if tail]
        return "".join([f"Kept in {self.folder}\n", self.record, *sections])


def in_fresh_folder(work: Callable[[Attempt], Outcome], keep_in: Path | None) -> Outcome:
    """Do `work` in a new folder, which is kept if it lies in `keep_in` or the run gave no verdict."""
    attempt = Attempt(_new_folder(keep_in))
    started = time.perf_counter()
    keep = keep_in is not None
    try:
        try:
            outcome = work(attempt)
        except RunFailed as failure:
            outcome = Outcome("error", reason=failure.reason, message=str(failure))
        keep = keep or outcome.outcome in ("error", "inconclusive")
        return replace(outcome, seconds=time.perf_counter() - started, log=attempt.log() if keep else "")
    finally:
        if not keep:
            shutil.rmtree(attempt.folder, ignore_errors=True)


def as_typed(command: Sequence[str]) -> str:
    return subprocess.list2cmdline(command) if sys.platform == "win32" else shlex.join(command)


def _new_folder(keep_in: Path | None) -> Path:
    if keep_in is None:
        return Path(tempfile.mkdtemp(prefix="backanalysis-"))
    # Not mkdtemp, whose folders no colleague may open.
    folder = keep_in / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
    folder.mkdir(parents=True)
    return folder


def _supervised(command: Sequence[str], folder: Path, timeout_s: float, env: dict[str, str]) -> int | None:
    # In a group of its own, the supervisor survives the Ctrl-C that it has to clean up after.
    with subprocess.Popen(
        [sys.executable, "-P", str(SUPERVISOR), STDOUT, STDERR, *command],
        cwd=folder,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    ) as supervisor:
        try:
            deadline = monotonic() + timeout_s
            while supervisor.poll() is None and monotonic() < deadline:
                time.sleep(0.01)  # On Windows, wait() would be deaf to Ctrl-C.
            in_time = supervisor.returncode is not None
        finally:
            reported, _ = supervisor.communicate()  # Closes its input, and waits until the tree has ended.
    if in_time and not reported:
        raise RunFailed("crash", "the process that watches the solver was killed")
    return int(reported) if in_time else None
