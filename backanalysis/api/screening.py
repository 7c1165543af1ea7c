"""From a failure to its calibration, for a study that names the case in place of a campaign."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from backanalysis.api.campaign import run
from backanalysis.events import Note, emit
from backanalysis.files.settings import validate


def calibrate_first(table: Mapping[str, Any], source: str, folder: Path, out: Path) -> Path | None:
    """Run or resume the campaign of `[screening] case`, if there is one, in `out`, and give its folder."""
    if "case" not in table:
        return None
    from backanalysis.susceptibility.screening.settings import ScreeningSettings

    settings = validate(ScreeningSettings, table, source, "screening")
    emit(Note(run(folder / str(settings.case), out / "campaign").summary))
    return out / "campaign"
