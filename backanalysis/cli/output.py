"""Events on standard error: a line that updates in a terminal, and plain lines in a log file."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from backanalysis.events import Event, Note, Progress, listening

SECONDS_BETWEEN_LOG_LINES = 5.0


class _Printer:
    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._shown_width = 0
        self._logged_at: dict[str, float] = {}
        self._held_back: dict[str, str] = {}

    def __call__(self, event: Event) -> None:
        if isinstance(event, Note):
            self._line(f"Warning: {event.text}" if event.warning else event.text)
        else:
            self._progress(event)

    def _progress(self, event: Progress) -> None:
        count = f"{event.done}/{event.total}" if event.total else str(event.done or "")
        text = "  ".join(part for part in (event.step, count, event.detail) if part)
        since_logged = time.monotonic() - self._logged_at.get(event.step, -float("inf"))
        if event.done == event.total or (not self._live and since_logged > SECONDS_BETWEEN_LOG_LINES):
            self._logged_at[event.step] = time.monotonic()
            self._held_back.pop(event.step, None)
            self._line(text)
        elif not self._live:
            self._held_back[event.step] = text
        else:
            self.clear()
            text = text[: shutil.get_terminal_size().columns - 1]
            self._shown_width = len(text)
            sys.stderr.write(f"{text}\r")
            sys.stderr.flush()

    def _line(self, text: str) -> None:
        self.clear()
        sys.stderr.write(f"{text}\n")

    def finish(self) -> None:
        """Leave no live line behind, and no log that ends on a stale count."""
        self.clear()
        sys.stderr.writelines(f"{text}\n" for text in self._held_back.values())
        self._held_back.clear()

    def clear(self) -> None:
        if self._shown_width:
            sys.stderr.write(" " * self._shown_width + "\r")
            self._shown_width = 0


_printer = _Printer()


@contextmanager
def showing_events() -> Iterator[None]:
    try:
        with listening(_printer):
            yield
    finally:
        _printer.finish()


def say(text: str = "") -> None:
    """Print a result on standard output, clear of any progress line."""
    _printer.finish()
    sys.stderr.flush()
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()
