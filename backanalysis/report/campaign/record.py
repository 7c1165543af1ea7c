"""All that is needed to repeat a campaign, and to see who decided what."""

import json
from pathlib import PureWindowsPath

from backanalysis.campaign.view import Campaign
from backanalysis.report.campaign.wording import amount, name
from backanalysis.report.page import Code, Facts, Grid, Part


def decisions(campaign: Campaign) -> list[Part]:
    rows, starts = [], 0
    for decision in campaign.decisions:
        data, what = decision.data, ""
        if decision.kind == "start":
            what, starts = "Extended, keeping its runs" if starts else "Started", starts + 1
        elif decision.kind == "narrowing" and data:
            ranges = "; ".join(f"{name(key)} {amount(key, *ends)}" for key, ends in data["ranges"].items())
            what = f"Narrowed by the {data['by']} to {ranges}"
        elif decision.kind == "ruling":
            changes = {key: value for key, value in data.items() if value}
            verdict = json.dumps(changes, ensure_ascii=False) if changes else "accepted"
            what = f"Reviewed by the engineer: {verdict}"
        elif decision.kind == "result":
            what = f"Finished: {data.get('status', 'swept').replace('_', ' ')}"
        if what:
            rows.append([decision.time[:19].replace("T", " "), what])
    return [Grid(["Time (UTC)", "Decision"], rows)]


def repeating(campaign: Campaign) -> list[Part]:
    case = PureWindowsPath(campaign.source).name  # This class takes either kind of slash.
    command = f'backanalysis run "{case}"'
    if campaign.status["kind"] == "sweep":
        runs = campaign.status["runs"]
        command = f'backanalysis sweep "{case}" --runs {len(campaign.runs)}' + " --ssr" * bool(runs["ssr"])
    facts = [
        ("Command", f"{command} --solver {campaign.solver} --out DIR"),
        ("Campaign settings", _listed(campaign.settings, " = ")),
        ("Fixed parameters", _listed(campaign.fixed, " = ") or None),
        ("Versions", _listed(campaign.versions, " ")),
        *((f"SHA-256 of {file}", digest) for file, digest in campaign.files.items()),
    ]
    return [Facts(facts), Code(campaign.case_text.strip())]


def signatures() -> Grid:
    return Grid(["", "Name", "Signature", "Date"], [["Prepared by", "", "", ""], ["Checked by", "", "", ""]])


def _listed(values: dict, joint: str) -> str:
    return ", ".join(f"{key}{joint}{value}" for key, value in values.items() if value is not None)
