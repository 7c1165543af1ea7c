import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from backanalysis.api import reports
from backanalysis.cli.output import say

commands = typer.Typer()

Folder = Annotated[Path, Argument(metavar="DIR", help="The folder of a campaign or a sweep.")]


@commands.command()
def watch(
    folder: Folder, interval: Annotated[float, Option(min=0.1, max=3600, help="Seconds between looks.")] = 1.0
) -> None:
    """Follow a campaign in the terminal until it stops."""
    from rich.live import Live

    from backanalysis.campaign.status import describe
    from backanalysis.report.campaign.terminal import status_view

    if sys.stdout.isatty():
        with Live(auto_refresh=False) as live:
            for status in reports.watch(folder, interval):
                live.update(status_view(status), refresh=True)
        return
    logged: list[str] = []
    for lines in map(describe, reports.watch(folder, interval)):
        for line in lines:
            if line not in logged:
                say(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {line}")
        logged = lines


@commands.command()
def serve(folder: Folder, port: Annotated[int, Option(help="By default, any that is free.")] = 0) -> None:
    """Follow a campaign in a browser on this computer."""
    with reports.serve(folder, port) as address, suppress(KeyboardInterrupt):
        say(f"Open {address} to watch. Ctrl-C stops the page, and not the campaign.")
        while True:
            time.sleep(60)


@commands.command()
def report(folder: Folder) -> None:
    """Write the report again, as one offline HTML file."""
    say(str(reports.write_report(folder)))


@commands.command()
def export(
    folder: Folder,
    out: Annotated[Path | None, Option(help="Where to write; by default DIR/export.")] = None,
    formats: Annotated[
        list[str] | None, Option("--format", help="csv, xlsx, png, svg or vtu; repeat it. By default, all.")
    ] = None,
) -> None:
    """Write tables, figures and meshes for ParaView."""
    say("\n".join(map(str, reports.export(folder, out, formats or reports.FORMATS))) or "Nothing to export.")
