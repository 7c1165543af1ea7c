"""How library code speaks: it emits events, and whoever listens decides what to show."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Note:
    """One line for the user. A warning is something that may change what they conclude."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Progress:
    """How far a long step has come; `total` is None while it is unknown."""

    step: str
    done: int
    total: int | None = None
    detail: str = ""


Event = Note | Progress
Listener = Callable[[Event], None]

_listeners: list[Listener] = []
_subjects: list[str] = []


def emit(event: Event) -> None:
    if isinstance(event, Note):
        event = replace(event, text=": ".join([*_subjects, event.text]))
    for listener in _listeners:
        listener(event)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Pass every event emitted inside the block to `listener`."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    """Start every note emitted inside the block with what it is about."""
    _subjects.append(subject)
    try:
        yield
    finally:
        _subjects.pop()
