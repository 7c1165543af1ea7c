"""`map`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import backanalysis
from backanalysis.cli.output import say
from backanalysis.errors import ExitCode
from backanalysis.events import Progress, emit

commands = typer.Typer()


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


@commands.command("map")
def map_(
    out: Annotated[Path, _option("DIR", "The folder for the maps and the report.")],
    study: Annotated[Path | None, typer.Argument(metavar="[STUDY]", help="A study file.")] = None,
    dem: Annotated[Path | None, _option("FILE", "The elevation raster.")] = None,
    inventory: Annotated[Path | None, _option("FILE", "Landslides: points, polygons, raster or CSV.")] = None,
    area: Annotated[Path | None, _option("FILE", "The ground that was searched for landslides.")] = None,
    calibration: Annotated[
        Path | None, _option("DIR", "A campaign whose strengths screen the walls.")
    ] = None,
    table: Annotated[Path | None, _option("FILE", "Ready samples or units, instead of a DEM.")] = None,
    label: Annotated[str | None, _option("COLUMN", "The column of 1 (landslide) and 0 (stable).")] = None,
    height_unit: Annotated[str | None, _option("m|ft", "The unit of the DEM's heights.")] = None,
    explain: Annotated[list[str] | None, _option("X,Y|UNIT", "Show why this place has its score.")] = None,
    ru: Annotated[float | None, _option("RATIO", "The pore-pressure ratio for screening; 0 is dry.")] = None,
) -> None:
    """Map where slopes are likeliest to fail, from past landslides, calibrated strength, or both."""
    emit(Progress("Starting", 0))  # The libraries take some seconds to load.
    result = backanalysis.map(
        study,
        out=out,
        dem=dem,
        inventory=inventory,
        area=area,
        table=table,
        calibration=calibration,
        label=label,
        height_unit=height_unit,
        explain=explain or (),
        ru=ru,
    )
    say("\n".join(result.lines))
    raise typer.Exit(ExitCode.DONE if result.status == "mapped" else ExitCode.NOT_ESTABLISHED)
