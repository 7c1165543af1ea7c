import json
from dataclasses import asdict
from typing import Annotated

import typer

import backanalysis
from backanalysis.cli.output import say

commands = typer.Typer()


@commands.command()
def solvers(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """List the solvers, and whether each can run here."""
    found = backanalysis.solvers()
    if as_json:
        say(json.dumps([asdict(solver) for solver in found], indent=2))
        return
    width = max((len(solver.name) for solver in found), default=0)
    for solver in found:
        say(f"{solver.name:{width}}  {'ready' if solver.can_run else 'cannot run':10}  {solver.summary}")
        if solver.why_not:
            say(f"{'':{width + 14}}{solver.why_not}")
