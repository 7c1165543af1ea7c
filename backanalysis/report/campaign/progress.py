"""Where a campaign stands: the live page, and the parts of it that the report repeats."""

from typing import Any

from backanalysis.campaign.view import Campaign
from backanalysis.report.campaign.learning import learning_curves, steadiness, stopping_checks
from backanalysis.report.campaign.runs import against_leading_input
from backanalysis.report.campaign.wording import case_title, description, duration, solver_name
from backanalysis.report.page import Callout, Page, Part, Section, Tiles, Tone, filling_rows

TONES: dict[str, Tone] = {
    "calibrated": "good",
    "not_established": "bad",
    "failed": "bad",
    "interrupted": "caution",
    "waiting": "caution",
}
_ENDINGS: dict[str | None, str] = {
    "rule": "Learning stopped because the surrogate was steady, and fresh runs bore it out.",
    "budget": "Learning stopped because the budget of runs was spent, before the rule was met.",
}


def subtitle(campaign: Campaign) -> str:
    status = campaign.status
    method = f"{status['strategy']} strategy" if status["strategy"] else "uniform sweep"
    facts = [status["case"], solver_name(status["solver"]), method, campaign.decisions[-1].time[:10]]
    return f"{description(campaign.case_text)}\n{' · '.join(facts)}".strip()


def runs_tile(status: dict[str, Any]) -> tuple[str, str, str]:
    plain, ssr = status["runs"]["plain"], status["runs"]["ssr"]
    return "Solver runs", f"{plain + ssr:,}", f"{plain:,} plain, {ssr:,} SSR"


def stopping(campaign: Campaign) -> list[Part]:
    checkpoints = campaign.status["checkpoints"]
    steps = [decision.data for decision in campaign.decisions if decision.kind == "step"]
    parts: list[Part] = [*learning_curves(checkpoints, campaign.settings), *steadiness(steps)]
    if checkpoints:
        parts.append(stopping_checks(checkpoints[-1]))
    if checkpoints and checkpoints[-1]["stop"]:
        parts.append(checkpoints[-1]["why"])
    elif ending := _ENDINGS.get((campaign.result or {}).get("stopped_by")):
        parts.append(ending)
    return parts


def live_page(campaign: Campaign) -> Page:
    status = campaign.status
    state = status["state"].replace("_", " ")
    left = f"{status['workers']} working, in this stage" if status["workers"] else ""
    failures = ", ".join(f"{count} {reason}" for reason, count in status["failed_attempts"].items())
    parts: list[Part] = [
        Tiles(
            [
                ("State", state.capitalize(), status["stage"]),
                runs_tile(status),
                ("Solver time", duration(status["seconds"])),
                ("Time left", duration(status["seconds_left"]), left),
            ]
        ),
        Tiles([(outcome.capitalize(), count) for outcome, count in status["outcomes"].items()]),
    ]
    if failures:
        parts.append(Callout(f"Failed attempts: {failures}. None of them counts as a collapse."))
    sections = [
        Section("", parts),
        Section("Stopping rule", filling_rows(stopping(campaign))),
        Section("Runs so far", filling_rows(against_leading_input(campaign))),
    ]
    tone = TONES.get(status["state"], "plain")
    return Page(
        case_title(campaign.source, status["kind"]), status["why"], tone, subtitle(campaign), sections
    )
