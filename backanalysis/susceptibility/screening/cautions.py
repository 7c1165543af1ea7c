"""What the input leaves in doubt, said before the map is drawn."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from backanalysis.events import Note
from backanalysis.susceptibility.screening.calibrations import Calibration
from backanalysis.susceptibility.screening.domains import (
    TRIAL_SCATTER_DEG,
    Domain,
    calibrations_of,
    sets_without_scatter,
)
from backanalysis.susceptibility.screening.settings import SCATTERED
from backanalysis.susceptibility.screening.walls import COARSEST_CELL_M, Terrain

_BLURRED_SHARE = 0.25


def of_survey(terrain: Terrain, source: str) -> Iterator[Note]:
    if terrain.cell_m > COARSEST_CELL_M:
        cause = f"cells of {terrain.cell_m:.3g} m cannot show benches or berms"
    elif (share := terrain.blurred_share) > _BLURRED_SHARE:
        cause = f"{share:.0%} of the bench faces are under two cells wide"
    else:
        return
    yield Note(
        f"{source}: {cause}, so faces may be steeper than it shows, and the sectors' angles and ranks are "
        "rough. Where a vertical face would be unstable, none is called stable. Use a finer DEM.",
        warning=True,
    )


def of_joints(domains: Sequence[Domain]) -> Iterator[Note]:
    if exact := sets_without_scatter(domains):
        yield Note(
            f"No scatter_deg is given for {', '.join(f'sets.{name}' for name in exact)} in the case or under "
            f"[screening], so the forecast takes their orientation as exact. The scenario {SCATTERED!r} maps "
            f"the walls that {TRIAL_SCATTER_DEG:g} degrees would add.",
            warning=True,
        )
    structures = [structure for domain in domains for structure in domain.structures]
    if endless := dict.fromkeys(each.set for each in structures if math.isinf(each.persistence_m)):
        yield Note(
            f"No persistence_m is given for {', '.join(endless)}, so blocks are as high as their walls."
        )
    for calibration in calibrations_of(domains):
        yield from (Note(text, warning=True) for text in _of_campaign(calibration))


def _of_campaign(calibration: Calibration) -> Iterator[str]:
    yield from (f"From the campaign: {warning}" for warning in calibration.posterior.warnings)
    if unloaded := [key for key in ("seismic", "surcharges") if key in calibration.case]:
        yield f"The failure's [{'] and ['.join(unloaded)}] load is not carried into this forecast."
