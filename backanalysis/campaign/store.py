"""The one writer of a campaign's store."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from backanalysis.campaign.database import SCHEMA, STORE_NAME, Database, check_format, explaining_faults
from backanalysis.campaign.lock import holding
from backanalysis.campaign.records import outcome_from_json, outcome_to_json, to_json
from backanalysis.campaign.strategy import Request
from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.solver import Outcome

RESERVE_BYTES = 2_000_000
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_NEXT_NUMBER = "(SELECT coalesce(max(number), 0) + 1 FROM trials)"


@dataclass(frozen=True)
class StoredTrial:
    id: int
    number: int | None
    parent: int | None
    request: Request
    is_settled: bool


class Store(Database):
    """Changes are made inside `write`, which applies all of them or none."""

    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        super().__init__(connection)
        self.folder = folder
        self.reserve = folder / ".reserve"
        self.is_full = False

    def write(self, change: Callable[[], Any], patience_s: float = 0.0) -> Any:
        """On a full disk, spend the reserve; once that is gone, wait up to `patience_s` for room."""
        deadline, warned = time.monotonic() + patience_s, False
        while True:
            try:
                with self.connection:
                    return change()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _NO_ROOM:
                    raise
                self.is_full = True
                if self.reserve.exists():
                    self.reserve.unlink()
                    continue
                if time.monotonic() >= deadline:
                    raise self.no_room() from None
                if not warned:
                    emit(
                        Note(f"{self.folder}: the disk is full; free some space to save a finished run", True)
                    )
                warned = True
                time.sleep(min(1.0, patience_s))

    def no_room(self) -> InputError:
        return InputError(
            f"{self.folder}: the disk is full or cannot be written. Free some space, then repeat the "
            "command to go on from the recorded runs."
        )

    def set_fact(self, name: str, value: Any) -> None:
        self.rows("REPLACE INTO facts VALUES (?, ?)", name, to_json(value))

    def set_content(self, name: str, content: bytes) -> None:
        self.rows("REPLACE INTO contents VALUES (?, ?)", name, content)

    def add_decision(self, kind: str, data: Any) -> Any:
        """Returns the data as a replay will see it."""
        text = to_json(data)
        self.rows("INSERT INTO decisions (time, kind, data) VALUES (?, ?, ?)", _now(), kind, text)
        return json.loads(text)

    def amend_start(self, start: Mapping[str, Any]) -> None:
        """For a change that no run depends on, such as a comment or a time limit."""
        latest = "(SELECT max(id) FROM decisions WHERE kind = 'start')"
        self.rows(f"UPDATE decisions SET data = ? WHERE id = {latest}", to_json(start))

    def disown_trials(self) -> None:
        """Keep the attempts made for an earlier case, but never count or use them."""
        self.rows("UPDATE trials SET number = NULL, stage = 'disowned'")
        self.rows("DELETE FROM contents")

    def disown_unfinished_brackets(self) -> None:
        self.rows(
            "UPDATE trials SET number = NULL, stage = 'disowned' "
            "WHERE final IS NULL AND id IN (SELECT parent FROM trials)"
        )

    def replace_trial(self, trial: StoredTrial) -> int:
        """A blank copy takes the number of a run whose result was wrong. A bracket built on it is void."""
        self.rows(
            "UPDATE trials SET number = NULL, stage = 'disowned' WHERE id IN (?, ?)", trial.id, trial.parent
        )
        copy = self.add_trial(trial.request, trial.parent, spare=True)
        self.rows("UPDATE trials SET number = ? WHERE id = ?", trial.number, copy)
        return copy

    def add_trial(self, request: Request, parent: int | None = None, spare: bool = False) -> int:
        return self._insert(
            "trials (number, parent, wall, stage, ssr, parameters) "
            f"VALUES ({'NULL' if spare else _NEXT_NUMBER}, ?, ?, ?, ?, ?)",
            (parent, request.wall, request.stage, request.ssr, to_json(dict(request.parameters))),
        )

    def _insert(self, clause: str, values: tuple[Any, ...]) -> int:
        """Gives the new row's id. RETURNING needs SQLite 3.35, which many clusters lack."""
        return self.connection.execute(f"INSERT INTO {clause}", values).lastrowid or 0

    def claim(self, trial: int) -> None:
        self.rows(f"UPDATE trials SET number = {_NEXT_NUMBER} WHERE id = ? AND number IS NULL", trial)

    def add_attempt(self, trial: int, outcome: Outcome, final: bool) -> None:
        found = (outcome.outcome, outcome.reason, float(outcome.seconds), outcome_to_json(outcome))
        attempt = self._insert(
            "attempts (trial, time, verdict, reason, seconds, outcome) VALUES (?, ?, ?, ?, ?, ?)",
            (trial, _now(), *found),
        )
        if final:
            self.rows("UPDATE trials SET final = ? WHERE id = ?", attempt, trial)

    def reopen_failed(self, trial: int) -> None:
        self.rows(
            "UPDATE trials SET final = NULL WHERE id = ? "
            "AND (SELECT verdict FROM attempts WHERE id = final) = 'error'",
            trial,
        )

    def trials(self, where: str = "1", *values: Any) -> list[StoredTrial]:
        found = self.rows(
            f"SELECT id, number, parent, parameters, ssr, wall, stage, final FROM trials "
            f"WHERE {where} ORDER BY id",
            *values,
        )
        return [
            StoredTrial(trial, number, parent, Request(json.loads(text), bool(ssr), wall, stage), bool(final))
            for trial, number, parent, text, ssr, wall, stage, final in found
        ]

    def trial(self, trial: int) -> StoredTrial:
        return self.trials("id = ?", trial)[0]

    def outcomes(self, trial: int) -> list[Outcome]:
        """Of every attempt, in order."""
        found = self.rows("SELECT outcome FROM attempts WHERE trial = ? ORDER BY id", trial)
        return [outcome_from_json(text) for (text,) in found]

    def last_outcome(self, trial: int) -> Outcome | None:
        return next(reversed(self.outcomes(trial)), None)

    def has_verdicts(self) -> bool:
        return bool(self.rows("SELECT 1 FROM attempts WHERE verdict != 'error' LIMIT 1"))

    def update_fact(self, name: str, changes: Mapping[str, Any]) -> None:
        self.set_fact(name, self.fact(name, {}) | dict(changes))


@contextmanager
def writing(folder: Path) -> Iterator[Store]:
    """Open the store, or make it."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / STORE_NAME
    with holding(folder), explaining_faults(path), closing(sqlite3.connect(path, timeout=30)) as connection:
        exists = check_format(connection, path)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        if not exists:
            connection.executescript(SCHEMA)
        store = Store(connection, folder)
        try:
            _hold_reserve(store)
            yield store
        finally:
            store.reserve.unlink(missing_ok=True)
            _leave_one_file(connection)


def _hold_reserve(store: Store) -> None:
    try:
        store.reserve.write_bytes(bytes(RESERVE_BYTES))
    except OSError:
        raise store.no_room() from None


def _leave_one_file(connection: sqlite3.Connection) -> None:
    """So that the store can be copied alone, and read on a read-only disk. A reader may prevent it."""
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA busy_timeout = 200")
        connection.execute("PRAGMA journal_mode = DELETE")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
