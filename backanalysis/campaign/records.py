"""Runs as they are stored, and as runs.csv shows them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from backanalysis.campaign.database import Database
from backanalysis.campaign.strategy import Run
from backanalysis.case.evidence import AXES
from backanalysis.solver import Movement, Outcome

MAX_LOG_CHARACTERS = 20_000


def to_json(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist())


def outcome_to_json(outcome: Outcome) -> str:
    fields = vars(outcome) | {
        "moving": [vars(movement) for movement in outcome.moving],
        "point_displacements_m": dict(outcome.point_displacements_m),
        "log": outcome.log[-MAX_LOG_CHARACTERS:],
        "displacement_field": None,
    }
    return to_json({name: value for name, value in fields.items() if value not in (None, "", [], {})})


def outcome_from_json(text: str) -> Outcome:
    fields = json.loads(text)
    fields["moving"] = tuple(
        Movement(**each | {"joints": tuple(each["joints"])}) for each in fields.get("moving", ())
    )
    fields["point_displacements_m"] = {
        name: tuple(vector) for name, vector in fields.get("point_displacements_m", {}).items()
    }
    if "srf_bracket" in fields:
        fields["srf_bracket"] = tuple(fields["srf_bracket"])
    return Outcome(**fields)


def finished_runs(database: Database, where: str = "1", *values: Any) -> dict[int, Run]:
    """The settled runs that were asked for, by trial and in the order of their numbers."""
    found = database.rows(
        "SELECT trials.id, wall, parameters, ssr, outcome, number, stage FROM trials "
        f"JOIN attempts ON attempts.id = final WHERE number IS NOT NULL AND {where} ORDER BY number",
        *values,
    )
    return {
        trial: Run(wall, json.loads(parameters), bool(ssr), outcome_from_json(outcome), number, stage)
        for trial, wall, parameters, ssr, outcome, number, stage in found
    }


def point_headers(name: str) -> list[str]:
    return [f"points.{name}.{axis}_m" for axis in AXES]


def run_table(runs: Sequence[Run], keys: Sequence[str]) -> tuple[list[str], list[list[Any]]]:
    """The headers and rows of runs.csv. `keys` are the case's parameters; other walls may add theirs."""
    keys = list(dict.fromkeys([*keys, *(key for run in runs for key in run.parameters)]))
    points = list(dict.fromkeys(name for run in runs for name in run.outcome.point_displacements_m))
    headers = ["run", "wall", "stage", "ssr", *keys, "outcome", "max_displacement_m", "srf", "srf_low"]
    headers += ["srf_high", *(header for name in points for header in point_headers(name))]
    headers += ["moving", "observed_block_moves", "reason", "message", "seconds"]
    return headers, [_row(run, keys, points) for run in runs]


def _row(run: Run, keys: Sequence[str], points: Sequence[str]) -> list[Any]:
    found = run.outcome
    return [
        *(run.number, run.wall, run.stage, run.ssr),
        *map(run.parameters.get, keys),
        *(found.outcome, found.max_displacement_m, found.srf, *(found.srf_bracket or (None, None))),
        *(part for name in points for part in found.point_displacements_m.get(name, (None, None, None))),
        "; ".join(map(describe_movement, found.moving)),
        *(found.observed_block_moves, found.reason, " ".join(found.message.split()), round(found.seconds, 4)),
    ]


def describe_movement(movement: Movement) -> str:
    joints = f" on {' and '.join(movement.joints)}" if movement.joints else ""
    return f"{movement.block} {movement.mode.replace('_', ' ')}{joints}"
