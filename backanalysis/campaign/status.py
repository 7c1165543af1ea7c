"""Where a campaign stands, in a form for programs and in plain words."""

from __future__ import annotations

import socket
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil

from backanalysis.campaign.database import Database, reading

VERDICTS = ("stable", "collapsed", "inconclusive", "error")
_FINISHED = "FROM trials JOIN attempts ON attempts.id = final WHERE number IS NOT NULL"
_INTERRUPTED = "It was stopped before its end. Repeat the command to go on from the recorded runs."


def this_process() -> dict[str, Any]:
    process = psutil.Process()
    return {"host": socket.gethostname(), "id": process.pid, "born": process.create_time()}


def _is_alive(process: Mapping[str, Any]) -> bool:
    if process["host"] != socket.gethostname():
        return False  # While another computer runs the campaign, its store cannot be read here.
    try:
        found = psutil.Process(process["id"])
        return abs(found.create_time() - process["born"]) < 2 and found.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def read_status(folder: Path | str) -> dict[str, Any]:
    with reading(Path(folder)) as database:
        return status_of(database)


def status_of(database: Database) -> dict[str, Any]:
    start, live, decisions = database.start() or {}, database.fact("live", {}), database.decisions()
    last = decisions[-1] if decisions else None
    result = last.data if last and last.kind == "result" else None
    review = last.data if last and last.kind == "review" and last.data["asked"] else None
    state, why = live.get("state", "interrupted"), live.get("why", "")
    if result:
        state, why = result.get("status", "swept"), result.get("summary", "The runs are made.")
    elif state == "interrupted" or (state == "running" and not _is_alive(live["process"])):
        state, why = "interrupted", _INTERRUPTED
    counts = count_runs(database)
    counts["runs"]["pending"] = 0 if result else live.get("pending", 0)
    [(counts["runs"]["spare"],)] = database.rows(
        "SELECT count(*) FROM trials JOIN attempts ON attempts.id = final "
        "WHERE number IS NULL AND verdict != 'error'"
    )
    [(seconds,)] = database.rows(f"SELECT total(seconds) {_FINISHED} AND parent IS NULL")
    failed = database.rows(
        "SELECT coalesce(reason, 'crash'), count(*) FROM attempts WHERE verdict = 'error' GROUP BY 1"
    )
    return {
        "kind": start["kind"],
        "state": state,
        "stage": "finished" if result else live.get("stage", "starting"),
        "why": why,
        "case": start["source"],
        "solver": start["solver"],
        "strategy": start["settings"]["strategy"] if start["kind"] == "campaign" else None,
        "workers": live.get("workers", 0) if state == "running" else 0,
        **counts,
        "failed_attempts": dict(failed),
        "seconds": seconds,
        "seconds_left": _seconds_left(database, live) if state == "running" else None,
        "checkpoints": [each.data for each in decisions if each.kind == "checkpoint"],
        "review": review,
        "result": result,
        "edited": _edited(start),
    }


def _edited(start: Mapping[str, Any]) -> str | None:
    """A warning, if the case file is still in its place and no longer says what was solved."""
    path = Path(start["folder"], Path(start["source"]).name)
    with suppress(OSError, ValueError):
        if tomllib.loads(path.read_text(encoding="utf-8-sig")) != tomllib.loads(start["text"]):
            return f"{path} has been changed; this campaign's results are for the case as it was."
    return None


def count_runs(database: Database) -> dict[str, dict[str, int]]:
    runs, outcomes = {"plain": 0, "ssr": 0}, dict.fromkeys(VERDICTS, 0)
    for ssr, verdict, count in database.rows(f"SELECT ssr, verdict, count(*) {_FINISHED} GROUP BY 1, 2"):
        runs["ssr" if ssr else "plain"] += count
        outcomes[verdict] += count
    return {"runs": runs, "outcomes": outcomes}


def _seconds_left(database: Database, live: Mapping[str, Any]) -> float | None:
    """For this stage, at the pace of the latest runs."""
    latest = database.rows(f"SELECT seconds {_FINISHED} AND parent IS NULL ORDER BY number DESC LIMIT 20")
    if not latest or live.get("expected_runs") is None:
        return None
    return (
        live["expected_runs"] * sum(row[0] for row in latest) / len(latest) / max(live.get("workers", 1), 1)
    )


def describe(status: Mapping[str, Any]) -> list[str]:
    runs, left = status["runs"], status["seconds_left"]
    lines = [
        f"{status['case']}: {status['strategy'] or 'uniform'} {status['kind']} on {status['solver']}",
        f"State: {status['state'].replace('_', ' ')}"
        + ("" if status["result"] else f", at {status['stage']}"),
        f"Runs: {runs['plain']} plain and {runs['ssr']} SSR" + _listed(status["outcomes"], " ({})"),
        _listed(status["failed_attempts"], "Failed attempts: {}"),
        "" if left is None else f"Time left in this stage: about {timedelta(seconds=round(left))}",
    ]
    if status["checkpoints"]:
        checkpoint = status["checkpoints"][-1]
        lines.append(f"Stopping rule after {checkpoint['runs']} runs:")
        checks = map(check_in_words, checkpoint["checks"])
        lines += [f"  {state:7}  {name}: {value} (needs {needs})" for name, value, needs, state in checks]
        shares = [f"{key} {checkpoint['importance'][key]:.0%}" for key in checkpoint["matter"]]
        lines.append(f"Inputs that matter: {', '.join(shares)}" if shares else "")
    lines += status["why"].splitlines()
    if intervals := (status["result"] or {}).get("intervals"):
        lines += [
            "90% intervals:",
            *(f"  {key}  {low:.4g} to {high:.4g}" for key, (low, high) in intervals.items()),
        ]
    lines.append(f"Warning: {status['edited']}" if status["edited"] else "")
    return list(filter(None, lines))


def _listed(counts: Mapping[str, int], form: str) -> str:
    parts = [f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count]
    return form.format(", ".join(parts)) if parts else ""


def check_in_words(check: Mapping[str, Any]) -> tuple[str, str, str, str]:
    """Its name, its value, what it needs, and whether it is met."""
    name, value = check["name"], check["value"]
    state = "met" if check["passed"] else "waived" if check.get("waived") else "not met"
    if name == "ranking steady":
        return name, "yes" if value else "no", "yes", state
    return name, "none yet" if value is None else f"{round(value, 3):g}", f"{check['threshold']:g}", state
