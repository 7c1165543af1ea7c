"""The stored format, and how it is read. Every later release must open what this one writes.

Only the standard library is imported, so that `status` answers at once.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backanalysis.campaign.lock import refuse_if_running_elsewhere
from backanalysis.errors import InputError

STORE_NAME, RUNS_FILE, REPORT_FILE = "campaign.sqlite", "runs.csv", "report.html"
FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"BkAn")

# Columns called data, value, parameters and outcome hold JSON.
SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE decisions (id INTEGER PRIMARY KEY, time TEXT NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL);
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    number INTEGER UNIQUE,              -- NULL for a spare: started ahead, and never asked for
    parent INTEGER REFERENCES trials,   -- the SSR run that this plain run helps to bracket
    wall TEXT NOT NULL,
    stage TEXT NOT NULL,
    ssr INTEGER NOT NULL,
    parameters TEXT NOT NULL,
    final INTEGER REFERENCES attempts   -- NULL until the trial is settled
);
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    trial INTEGER NOT NULL REFERENCES trials,
    time TEXT NOT NULL,
    verdict TEXT NOT NULL,
    reason TEXT,
    seconds REAL NOT NULL,
    outcome TEXT NOT NULL
);
CREATE INDEX attempts_by_trial ON attempts (trial);
CREATE INDEX trials_by_parent ON trials (parent);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE contents (name TEXT PRIMARY KEY, content BLOB NOT NULL);
COMMIT;
"""


@dataclass(frozen=True)
class Decision:
    kind: str
    time: str
    data: Any


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def rows(self, query: str, *values: Any) -> list[Any]:
        return self.connection.execute(query, values).fetchall()

    def fact(self, name: str, default: Any = None) -> Any:
        found = self.rows("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(found[0][0]) if found else default

    def content(self, name: str) -> bytes | None:
        found = self.rows("SELECT content FROM contents WHERE name = ?", name)
        return found[0][0] if found else None

    def start(self) -> dict[str, Any] | None:
        """The case as it now stands. Each extension of a campaign starts afresh, from the runs made."""
        found = self.rows("SELECT data FROM decisions WHERE kind = 'start' ORDER BY id DESC LIMIT 1")
        return json.loads(found[0][0]) if found else None

    def decisions(self, since_start: bool = True) -> list[Decision]:
        after = "(SELECT max(id) FROM decisions WHERE kind = 'start')" if since_start else "0"
        found = self.rows(f"SELECT kind, time, data FROM decisions WHERE id > {after} ORDER BY id")
        return [Decision(kind, time, json.loads(data)) for kind, time, data in found]


def check_format(connection: sqlite3.Connection, path: Path) -> bool:
    """Refuse a file that this release cannot read, and say whether it holds the tables yet."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise InputError(f"{path}: this database is not a campaign's store")
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: written in format {version} by a later release; upgrade backanalysis")
    return bool(tables)


def no_campaign(folder: Path) -> InputError:
    return InputError(f'{folder}: holds no campaign; start one with `backanalysis run CASE --out "{folder}"`')


@contextmanager
def explaining_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def reading(folder: Path) -> Iterator[Database]:
    """One consistent picture of the store, which holds up no running campaign."""
    path = folder / STORE_NAME
    if not path.is_file():
        raise no_campaign(folder)
    refuse_if_running_elsewhere(folder)
    with (
        explaining_faults(path),
        closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as connection,
    ):
        connection.execute("PRAGMA query_only = ON")
        connection.execute("BEGIN")
        database = Database(connection)
        if not check_format(connection, path) or database.start() is None:
            raise no_campaign(folder)
        yield database
