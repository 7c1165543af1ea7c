"""`init`, `check`, `solve` and `verify`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import backanalysis
from backanalysis.cli.output import say
from backanalysis.errors import ExitCode, InputError

commands = typer.Typer()

CaseFile = Annotated[Path, typer.Argument(metavar="CASE", help="The case file.", show_default=False)]
SolverName = Annotated[str | None, typer.Option(metavar="NAME", help="Use this solver, not the case's.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_EXIT_CODES = {"inconclusive": ExitCode.NOT_ESTABLISHED, "error": ExitCode.SOLVER_CANNOT_RUN}


@commands.command()
def init(
    example: Annotated[str | None, typer.Argument(help="The example to copy.")] = None,
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="By default, its name.")] = None,
) -> None:
    """List the examples, or copy one to edit."""
    examples = backanalysis.init(example, folder)
    if example is None:
        width = max(len(listed.name) for listed in examples)
        for listed in examples:
            say(f"{listed.name:{width}}  {listed.description}")
        say("\nCopy one with: backanalysis init EXAMPLE [DIR]")
        return
    file = examples[0].file
    quoted = f'"{file}"' if " " in str(file) else file
    step = f"map {quoted} --out map" if examples[0].is_study else f"check {quoted}"
    say(f"Wrote {file}. Next: backanalysis {step}")


@commands.command()
def check(
    case: CaseFile,
    solver: SolverName = None,
    converge: Annotated[bool, typer.Option("--converge", help="Find the SRF on three meshes.")] = False,
    drawing: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the model here (.html, .png, .svg), not beside the case."),
    ] = None,
) -> None:
    """Validate a case, describe and draw its blocks, and time one trial."""
    beside_case = (case / "case.toml" if case.is_dir() else case).with_suffix(".model.html")
    checked = backanalysis.check(case, solver, converge, drawing or beside_case)
    say("\n".join(checked.lines))
    raise typer.Exit(_EXIT_CODES.get(checked.trial.outcome if checked.trial else "", ExitCode.DONE))


@commands.command()
def solve(
    case: CaseFile,
    ssr: Annotated[bool, typer.Option("--ssr", help="Also find the strength reduction factor.")] = False,
    solver: SolverName = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Fix a parameter; other ranges take their midpoint."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the solver once."""
    from backanalysis.api.single_run import describe_outcome, outcome_record

    outcome = backanalysis.solve(case, ssr, solver, _parameters(settings or []))
    say(json.dumps(outcome_record(outcome)) if as_json else "\n".join(describe_outcome(outcome)))
    raise typer.Exit(_EXIT_CODES.get(outcome.outcome, ExitCode.DONE))


@commands.command()
def verify(
    file: Annotated[Path | None, typer.Argument(help="Cases as JSON; by default, the bundled ones.")] = None,
    solver: Annotated[str, typer.Option(metavar="NAME", help="The solver to test.")] = "limit-equilibrium",
    as_json: AsJson = False,
) -> None:
    """Compare a solver with published or closed-form factors of safety."""
    from backanalysis.api.verification import describe_verifications

    results = backanalysis.verify(file, solver)
    records = [asdict(result) for result in results]
    say(json.dumps(records, indent=1) if as_json else "\n".join(describe_verifications(results)))
    raise typer.Exit(ExitCode.DONE if all(result.ok for result in results) else ExitCode.VERIFICATION_FAILED)


def _parameters(settings: list[str]) -> dict[str, float]:
    parameters = {}
    for setting in settings:
        key, _, value = (part.strip() for part in setting.partition("="))
        if key in parameters:
            raise InputError(f"--set {key}: given twice")
        try:
            parameters[key] = float(value)
        except ValueError:
            raise InputError(f"--set {setting}: write KEY=NUMBER, such as basal.friction_deg=9.5") from None
    return parameters
