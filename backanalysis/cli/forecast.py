import json
from pathlib import Path
from typing import Annotated

import typer

import backanalysis
from backanalysis.cli.campaign import Folder, Jobs, Solver
from backanalysis.cli.output import say
from backanalysis.errors import ExitCode

commands = typer.Typer()


@commands.command()
def predict(
    folder: Folder,
    case: Annotated[Path, typer.Argument(metavar="CASE", help="The wall or design to forecast.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the draws and runs here; used again, it resumes.")
    ] = None,
    runs: Annotated[
        int | None, typer.Option(metavar="N", help="How many draws to solve; a surrogate does the rest.")
    ] = None,
    solver: Solver = None,
    jobs: Jobs = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Forecast another wall with the calibrated strengths."""
    forecast = backanalysis.predict(folder, case, out, runs, solver, jobs)
    say(json.dumps(forecast.as_json(), indent=2) if as_json else "\n".join(forecast.summary()))
    if forecast.refusal:
        raise typer.Exit(ExitCode.NOT_ESTABLISHED)
