"""A campaign's folder, read-only: all that a report needs, with nothing fitted again."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backanalysis.campaign.database import Decision, reading
from backanalysis.campaign.pictures import FIELD, MODEL, StoredModel, unpack_field, unpack_model
from backanalysis.campaign.records import finished_runs, outcome_from_json, run_table
from backanalysis.campaign.status import status_of
from backanalysis.campaign.strategy import Run
from backanalysis.solver import DisplacementField, Outcome


@dataclass(frozen=True)
class Campaign:
    """`failed_attempts` pairs each with its run's number. `decisions` go back to the first start."""

    folder: Path
    source: str
    case_text: str
    solver: str
    settings: dict[str, Any]
    ranges: dict[str, tuple[float, float]]
    fixed: dict[str, float]
    versions: dict[str, str]
    files: dict[str, str]
    status: dict[str, Any]
    runs: list[Run]
    failed_attempts: list[tuple[int, Outcome]]
    decisions: list[Decision]

    @property
    def result(self) -> dict[str, Any] | None:
        return self.status["result"]

    @property
    def flagged(self) -> dict[int, str]:
        """The runs that go against the trend, by number."""
        return {
            int(number): why for number, why in (self.latest("diagnostics") or {}).get("flagged", {}).items()
        }

    def latest(self, kind: str) -> Any:
        """The newest decision of a kind, unless the campaign has been extended since."""
        for decision in reversed(self.decisions):
            if decision.kind == kind:
                return decision.data
            if decision.kind == "start":
                break
        return None

    def table(self) -> tuple[list[str], list[list[Any]]]:
        return run_table(self.runs, [*self.ranges, *self.fixed])

    def model(self) -> StoredModel | None:
        content = self.content(MODEL)
        return unpack_model(content) if content else None

    def warnings(self) -> list[str]:
        """The result's, and the model's even before there is a result."""
        model = self.model()
        return list(
            dict.fromkeys([*(self.result or {}).get("warnings", ()), *(model.warnings if model else ())])
        )

    def field(self) -> DisplacementField | None:
        """The displacements of the run that confirmed SRF = 1."""
        content = self.content(FIELD) if (self.result or {}).get("calibrated") else None
        return unpack_field(content) if content else None

    def content(self, name: str) -> bytes | None:
        """A stored file. Those that the case reads are under "files/", by their names in `files`."""
        with reading(self.folder) as database:
            return database.content(name)


def open_campaign(folder: Path | str) -> Campaign:
    with reading(Path(folder)) as database:
        start = database.start() or {}
        failed = database.rows(
            "SELECT number, outcome FROM attempts JOIN trials ON trials.id = trial "
            "WHERE verdict = 'error' AND number IS NOT NULL ORDER BY attempts.id"
        )
        return Campaign(
            folder=Path(folder),
            source=start["source"],
            case_text=start["text"],
            solver=start["solver"],
            settings=start["settings"],
            ranges={key: (low, high) for key, (low, high) in start["ranges"].items()},
            fixed=start["fixed"],
            versions=start["versions"],
            files=start["files"],
            status=status_of(database),
            runs=list(finished_runs(database).values()),
            failed_attempts=[(number, outcome_from_json(text)) for number, text in failed],
            decisions=[each for each in database.decisions(since_start=False) if each.kind != "batch"],
        )
