import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import backanalysis
from backanalysis.campaign.database import REPORT_FILE, RUNS_FILE
from backanalysis.cli.output import say
from backanalysis.errors import ExitCode, InputError

if TYPE_CHECKING:
    from backanalysis.api.campaign import Result
    from backanalysis.campaign.strategy import Ruling

commands = typer.Typer()

CaseFile = Annotated[Path, typer.Argument(metavar="CASE", help="The case file.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's folder.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the runs; used again, it resumes.")]
Solver = Annotated[str | None, typer.Option(metavar="NAME", help="Use this solver, not the case's.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="How many runs to make at once.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this dask scheduler's workers.")
]
Review = Annotated[
    bool, typer.Option("--review", help="Pause before narrowing, and before accepting an answer.")
]
NewCase = Annotated[
    Path | None, typer.Option("--case", metavar="CASE", help="Start or extend with this case.")
]


@commands.command()
def sweep(
    case: CaseFile,
    runs: Annotated[int, typer.Option(metavar="N", help="How many draws.")],
    out: Out,
    ssr: Annotated[bool, typer.Option("--ssr", help="Find each run's SRF too.")] = False,
    solver: Solver = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Solve uniform draws, for the probability of failure."""
    with _stopping_cleanly():
        found = backanalysis.sweep(case, runs, out, ssr, solver, jobs, scheduler)
    say(found.summary)
    say(f"Runs: {out / RUNS_FILE}")
    if found.probability_of_failure is None:
        raise typer.Exit(ExitCode.NOT_ESTABLISHED)


@commands.command()
def run(
    case: CaseFile,
    out: Out,
    solver: Solver = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    review: Review = False,
) -> None:
    """Start or resume a campaign that finds SRF = 1."""
    is_attended = sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()
    with _stopping_cleanly():
        _show(backanalysis.run(case, out, solver, jobs, scheduler, review, _prompt if is_attended else None))


@commands.command()
def status(
    folder: Folder, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Say where a campaign stands."""
    from backanalysis.campaign.status import describe

    found = backanalysis.status(folder)
    say(json.dumps(found, indent=2) if as_json else "\n".join(describe(found)))


@commands.command()
def review(
    folder: Folder,
    accept: Annotated[bool, typer.Option("--accept", help="Accept the proposal.")] = False,
    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range", metavar="KEY=LOW,HIGH", help="Search this range; one value holds it. Repeatable."
        ),
    ] = None,
    more_runs: Annotated[int, typer.Option(metavar="N", help="Make more runs first.")] = 0,
) -> None:
    """Answer a campaign that waits for review."""
    if accept + bool(ranges) + bool(more_runs) != 1:
        raise InputError("Give one of --accept, --range KEY=LOW,HIGH and --more-runs N.")
    backanalysis.review(folder, dict(map(_range, ranges or ())), more_runs)
    say("Recorded. Repeat `run` or `ask` to go on.")


@commands.command()
def ask(
    folder: Folder,
    case: NewCase = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="CSV or xlsx; DIR/trials.csv by default.")
    ] = None,
    review: Review = False,
) -> None:
    """Write the next runs as a table, to solve elsewhere."""
    from backanalysis.api.campaign import Asked

    found = backanalysis.ask(folder, case, out, review)
    if isinstance(found, Asked):
        say(f"Runs to solve: {len(found.runs)}, in {found.path}")
        say(f"Fill in their outcomes, then: backanalysis tell {folder} {found.path}")
    else:
        _show(found)


@commands.command()
def tell(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Results, as CSV or xlsx.")],
    case: NewCase = None,
    correct: Annotated[bool, typer.Option("--correct", help="Replace recorded results that differ.")] = False,
) -> None:
    """Hand in runs that were solved elsewhere."""
    told = backanalysis.tell(folder, file, case, correct)
    say(f"Rows: {told.recorded} recorded, {told.known} known already, {told.blank} without a result.")
    as_workbook = f" --out {folder / 'trials.xlsx'}" if file.suffix.lower() == ".xlsx" else ""
    say(f"Next: backanalysis ask {folder}{as_workbook}")


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, typer.Abort):
        say("Stopped. Finished runs are kept; repeat the command to go on.")
        raise typer.Exit(ExitCode.INTERRUPTED) from None


def _show(result: "Result") -> None:
    say(result.summary if result.calibrated else f"Not established. {result.summary}")
    if result.calibrated:
        from backanalysis.calibration import load_posterior

        say("\n".join(load_posterior(result.folder).summary()))
    for warning in result.warnings:
        say(f"Warning: {warning}")
    say(f"{result.runs['plain']} plain and {result.runs['ssr']} SSR runs.")
    say(f"Report: {result.folder / REPORT_FILE}")
    if not result.calibrated:
        raise typer.Exit(ExitCode.NOT_ESTABLISHED)


def _range(text: str) -> tuple[str, tuple[float, float]]:
    key, _, ends = text.partition("=")
    low, comma, high = ends.strip(" []").partition(",")
    try:
        return key.strip(), (float(low), float(high if comma else low))
    except ValueError:
        raise InputError(f"--range {text}: write it as basal.friction_deg=18,24") from None


def _prompt(proposal: dict[str, Any]) -> "Ruling":
    from backanalysis.campaign.journal import checked_ruling

    say(f"Review of the {proposal['subject']}. {proposal['text']}")
    while True:
        reply = typer.prompt("Type accept, a number of further runs, or ranges as KEY=LOW,HIGH; ...")
        try:
            ruling = _ruling(reply.strip())
            checked_ruling(ruling, proposal["limits"])
            return ruling
        except InputError as error:
            say(str(error))


def _ruling(reply: str) -> "Ruling":
    from backanalysis.campaign.strategy import Ruling

    if reply.lower() == "accept":
        return Ruling()
    if reply.isdecimal() and int(reply):
        return Ruling(more_runs=int(reply))
    return Ruling(dict(map(_range, reply.split(";"))))
