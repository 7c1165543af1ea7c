from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from backanalysis.cli.output import say

commands = typer.Typer()


@commands.command()
def structures(
    table: Annotated[Path, Argument(help="Orientations in CSV, xlsx or an old Dips text file.")],
    convention: Annotated[
        str | None,
        Option(help="dip-direction, strike-right, strike-left or trend-plunge, if the file does not say."),
    ] = None,
    declination: Annotated[float | None, Option(help="Degrees east, added to every azimuth.")] = None,
    sets: Annotated[int | None, Option(help="The number of sets; by default the data decide.")] = None,
    face: Annotated[str | None, Option(help="A face to test, as dip/dip direction: 65/185.")] = None,
    friction: Annotated[float | None, Option(help="The friction angle for those tests, in degrees.")] = None,
    lateral_limit: Annotated[float, Option(help="Degrees, for planar sliding and toppling.")] = 20.0,
    out: Annotated[Path | None, Option(help="A folder for the stereonets and tables.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Find joint sets in a mapping sheet, and test a face."""
    import json

    from backanalysis.api.structures import structures

    found = structures(table, convention, declination, sets, face, friction, lateral_limit, out)
    say(json.dumps(found.as_dict(), indent=2) if as_json else "\n".join(found.summary()))
