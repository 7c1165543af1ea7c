"""All that is needed to repeat a campaign, and to see who decided what."""

from pathlib import PureWindowsPath
from typing import Any

from backanalysis.campaign.view import Campaign
from backanalysis.report.campaign.wording import amount, name
from backanalysis.report.page import Code, Facts, Grid, Part


def decisions(campaign: Campaign) -> list[Part]:
    rows, starts = [], 0
    for decision in campaign.decisions:
        data, what = decision.data, ""
        if decision.kind == "start":
            what, starts = f"Extended: {'; '.join(data['why'])}" if starts else "Started", starts + 1
        elif decision.kind == "narrowing" and data:
            what = f"Narrowed by the {data['by']} to {_ranges(data['ranges'])}"
        elif decision.kind == "ruling":
            what = f"The engineer {_ruling(data)}"
        elif decision.kind == "result":
            what = f"Finished: {data.get('status', 'swept').replace('_', ' ')}"
        if what:
            rows.append([decision.time[:19].replace("T", " "), what])
    return [Grid(["Time (UTC)", "Decision"], rows)]


def _ranges(ranges: dict[str, Any]) -> str:
    return "; ".join(f"{name(key)} {amount(key, *ends)}" for key, ends in ranges.items())


def _ruling(ruling: dict[str, Any]) -> str:
    if ruling.get("more_runs"):
        return f"asked for {ruling['more_runs']} more runs"
    return f"set {_ranges(ruling['ranges'])}" if ruling.get("ranges") else "accepted the proposal"


def repeating(campaign: Campaign) -> list[Part]:
    case = PureWindowsPath(campaign.source).name  # This class takes either kind of slash.
    command = f'backanalysis run "{case}"'
    if campaign.status["kind"] == "sweep":
        runs = campaign.status["runs"]
        command = f'backanalysis sweep "{case}" --runs {len(campaign.runs)}' + " --ssr" * bool(runs["ssr"])
    facts = [
        ("Command", f"{command} --solver {campaign.solver} --out DIR"),
        ("Campaign settings", _listed(campaign.settings, "\u00a0=\u00a0")),
        ("Versions", _listed(campaign.versions, "\u00a0")),
        *((f"SHA-256 of {file}", digest) for file, digest in campaign.files.items()),
    ]
    parts: list[Part] = [Facts(facts), f"{case}:", Code(campaign.case_text.strip())]
    for file in campaign.files:
        if file.endswith(".toml") and (content := campaign.content(f"files/{file}")):
            parts += [f"{file}:", Code(content.decode("utf-8-sig").strip())]
    return parts


def signatures() -> Grid:
    return Grid(["", "Name", "Signature", "Date"], [["Prepared by", "", "", ""], ["Checked by", "", "", ""]])


def _listed(values: dict, joint: str) -> str:
    return ", ".join(f"{key}{joint}{value}" for key, value in values.items() if value is not None)
