"""The command line: parse, call the API, print."""

import io
import sys

import typer

from backanalysis.cli import campaign, forecast, maps, model, reports, solvers, structures
from backanalysis.cli.output import showing_events
from backanalysis.errors import BackanalysisError, ExitCode

app = typer.Typer(
    help="Find the joint strength that explains a failed rock wedge, then map which wall is next.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (model, campaign, reports, forecast, maps, structures, solvers):
    app.add_typer(group.commands)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Redirected output on Windows is not UTF-8, and joints may be named in any script.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with showing_events():
            app(prog_name="backanalysis")
    except BackanalysisError as error:
        typer.echo(str(error), err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        typer.echo(f"{error.filename}: {error.strerror}" if error.filename else str(error), err=True)
        sys.exit(ExitCode.BAD_INPUT)
    except MemoryError:
        typer.echo("Out of memory; close other programs, or use a coarser mesh or raster.", err=True)
        sys.exit(ExitCode.SOLVER_CANNOT_RUN)
