"""A campaign's status for a terminal. Every string goes in as Text, so none is taken for markup."""

from typing import Any

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from backanalysis.campaign.status import describe

BAR_WIDTH = 24
MAX_INPUTS = 6
MAX_CHECKPOINTS = 6


def status_view(status: dict[str, Any]) -> RenderableType:
    title, *lines = describe(status)
    parts: list[RenderableType] = [Text(title, style="bold")]
    for line in lines:
        parts.append(text := Text(line))
        text.highlight_regex(r"^  met", "green")
        text.highlight_regex(r"^  not met", "yellow")
    if checkpoints := [each for each in status["checkpoints"] if each["importance"]][-MAX_CHECKPOINTS:]:
        parts += [Text(), _importance(checkpoints)]
    return Group(*parts)


def _importance(checkpoints: list[dict[str, Any]]) -> Table:
    latest = checkpoints[-1]["importance"]
    columns = (Column(str(each["runs"]), justify="right") for each in checkpoints)
    table = Table("Importance after runs", *columns, "", box=None, pad_edge=False)
    for key in sorted(latest, key=latest.get, reverse=True)[:MAX_INPUTS]:
        history = (f"{each['importance'].get(key, 0):.0%}" for each in checkpoints)
        table.add_row(Text(key), *history, Text("#" * round(BAR_WIDTH * latest[key]), style="cyan"))
    return table
