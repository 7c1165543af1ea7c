"""What a screening found, for the terminal, the report and the learner."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from scipy.ndimage import maximum_filter

from backanalysis.events import Note, emit
from backanalysis.files.rasters import Dem
from backanalysis.slope.model import Array
from backanalysis.susceptibility.inventory import Inventory, cells_of
from backanalysis.susceptibility.screening.domains import Domain, calibrations_of
from backanalysis.susceptibility.screening.evaluation import Loads
from backanalysis.susceptibility.screening.layers import UNSTABLE_ABOVE, State
from backanalysis.susceptibility.screening.outcrops import Outcrop
from backanalysis.susceptibility.screening.ranking import LocatedBlock
from backanalysis.susceptibility.screening.rock import Mechanism
from backanalysis.susceptibility.screening.sectors import Sector, worst_of
from backanalysis.susceptibility.screening.settings import ScreeningSettings, StrengthChoice
from backanalysis.susceptibility.screening.walls import COARSEST_CELL_M

LIMITS = (
    "This screening assumes that every joint set is present in every wall, and does not assess failure "
    "through the rock mass. Toppling is flagged, not given a probability. The ground behind a crest and "
    "below a toe is not coloured, though a failure would reach it."
)
STATES = {
    State.NO_BLOCK: ("No block can form", "#e4e6e8"),
    State.STABLE: (f"Stable: probability at most {UNSTABLE_ABOVE:.0%}", "#74add1"),
    State.UNSTABLE: (f"Unstable: probability above {UNSTABLE_ABOVE:.0%}", "#d73027"),
    State.TOPPLING: ("Toppling possible", "#fdae61"),
}
FACTOR_MEANINGS = {
    "probability_of_failure": "the screened probability that a block slides here",
    "probability_of_failure_nearby": "the highest such probability within a berm's width",
    "inverse_factor_of_safety": "one over the median factor of safety; 0 where no block forms",
    "log_block_volume": "log10 of the governing block's volume in m3",
}
_STRENGTHS = {"calibrated": "", "residual": ", residual strength", "ranges": ", uncalibrated ranges"}
# As a factor for the learner, demand over capacity stops here.
_MOST_DEMAND = 3.0


@dataclass(frozen=True)
class Conditions:
    """`scatter_deg` goes to the sets that state none."""

    loads: Loads
    strength: StrengthChoice
    scatter_deg: float = 0.0

    def __str__(self) -> str:
        water = f"ru = {self.loads.ru:g}" if self.loads.ru else "dry"
        shaking = f", {self.loads.coefficient_g:g} g out of the wall" if self.loads.coefficient_g else ""
        scatter = f", {self.scatter_deg:g} degrees of scatter" if self.scatter_deg else ""
        return water + shaking + _STRENGTHS[self.strength] + scatter


@dataclass(frozen=True)
class Outlook:
    """The forecast or a scenario. `probability` and `state` are thinned by `Screening.step`, for pictures."""

    name: str
    conditions: Conditions
    heights: Array
    probability: Array
    state: Array
    areas_m2: dict[State, float]
    sectors: list[Sector]


@dataclass(frozen=True)
class Screening:
    dem: Dem
    settings: ScreeningSettings
    domains: list[Domain]
    step: int
    forecast: Outlook
    scenarios: list[Outlook]
    blocks: list[LocatedBlock]
    outcrops: list[Outcrop]
    calibrated_on: list[shapely.Geometry]
    warnings: list[str]
    layers: dict[str, Array]

    def factors(self) -> Iterator[tuple[str, Array]]:
        """Layers for the learner, which needs a number everywhere: unscreened ground takes the mean."""
        probability = self.layers["probability"]
        reach = 2 * math.ceil(self.settings.walls.widest_berm_m / self.dem.grid.cell_m) + 1
        nearby = maximum_filter(np.nan_to_num(probability), reach)
        layers = (
            probability,
            np.where(np.isnan(probability), np.nan, nearby),
            1 / np.maximum(self.layers["median"], 1 / _MOST_DEMAND),
            np.log10(1 + self.layers["volume_m3"]),
        )
        for name, values in zip(FACTOR_MEANINGS, layers, strict=True):
            is_known = np.isfinite(values)
            yield name, np.where(is_known, values, values[is_known].mean()).astype(np.float32)

    def not_to_score(self, inventories: Sequence[Inventory]) -> list[shapely.Geometry]:
        """The failures behind the calibration. One with no known place could be any landslide, so the one
        that the mechanics predicts best goes in its stead: what remains cannot flatter the mechanics."""
        failures = sum(calibration.failures for calibration in calibrations_of(self.domains))
        unplaced = failures - len(self.calibrated_on)
        if self.settings.calibrated_on is not None or unplaced <= 0:
            return self.calibrated_on
        text = (
            "A failure behind the calibration has no known place on this DEM, so the landslide that the "
            "mechanics predicts best is left out in its stead. Give the place as screening.calibrated_on, "
            "or [] if the inventory does not hold it."
        )
        emit(Note(text, warning=True))
        places = list(self.calibrated_on)
        for inventory in inventories:
            owners, cells = cells_of(inventory.landslides, self.dem.grid)
            best_first = np.lexsort(
                (self.layers["median"].flat[cells], -self.layers["probability"].flat[cells])
            )
            places += list(inventory.landslides[list(dict.fromkeys(owners[best_first]))[:unplaced]])
        return places

    @property
    def campaigns(self) -> dict[str, dict[str, str]]:
        return {domain.name: domain.calibration.record for domain in self.domains if domain.calibration}

    @property
    def scattered(self) -> Outlook | None:
        """The forecast again, with some scatter on the sets that state none."""
        return next((outlook for outlook in self.scenarios if outlook.conditions.scatter_deg), None)

    @property
    def has_unstable_ground(self) -> bool:
        outlooks = filter(None, (self.forecast, self.scattered))
        on_faults = bool(self._unstable_blocks or self.unstable_outcrops)
        return on_faults or any(each.areas_m2[State.UNSTABLE] for each in outlooks)

    @property
    def answer(self) -> str:
        parts = [self._of_walls()]
        if self.dem.grid.cell_m > COARSEST_CELL_M:
            parts[0] = (
                f"Cells of {self.dem.grid.cell_m:.3g} m cannot show benches, so which wall is next is not "
                f"established; screen a DEM of {COARSEST_CELL_M:g} m or finer. On this one: {parts[0]}"
            )
        if scattered := self.scattered:
            more_m2 = scattered.areas_m2[State.UNSTABLE] - self.forecast.areas_m2[State.UNSTABLE]
            if more_m2 > 0:
                parts.append(
                    f"If the joints scatter by {scattered.conditions.scatter_deg:g} degrees, "
                    f"a further {rounded(more_m2):,.0f} m2 is unstable."
                )
        on_faults = [
            f"Located {block.name}, of {rounded(block.piece.volume_m3):,.0f} m3, has a probability of "
            f"{percent(block.probability)}."
            for block in self._unstable_blocks[:1]
        ]
        on_faults += [f"Where {_of_outcrop(outcrop)}." for outcrop in self.unstable_outcrops[:1]]
        # A danger comes before any word that the walls stand.
        has_unstable_walls = self.forecast.areas_m2[State.UNSTABLE]
        return " ".join(parts + on_faults if has_unstable_walls else on_faults + parts)

    @property
    def unstable_outcrops(self) -> list[Outcrop]:
        return [outcrop for outcrop in self.outcrops if outcrop.verdict.probability > UNSTABLE_ABOVE]

    @property
    def _unstable_blocks(self) -> list[LocatedBlock]:
        return [block for block in self.blocks if block.probability > UNSTABLE_ABOVE]

    def _of_walls(self) -> str:
        areas, conditions = self.forecast.areas_m2, self.forecast.conditions
        for sector in self.forecast.sectors:
            unstable = [wall for wall in sector.walls if wall.now.probability > UNSTABLE_ABOVE]
            worst = worst_of(unstable)
            if worst and worst.now.mechanism:
                return (
                    f"{'Worst' if sector is self.forecast.sectors[0] else 'Worst unstable'} sector: "
                    f"{sector.name}. Probability of failure {percent(worst.now.probability)} "
                    f"({conditions}) by {described(worst.now.mechanism)} of about "
                    f"{rounded(worst.now.volume_m3):,.0f} m3, "
                    f"in a wall {worst.height_m:.0f} m high at "
                    f"{worst.dip_deg:.0f} degrees ({worst.scale_name})."
                )
        if unstable_m2 := areas[State.UNSTABLE]:
            return f"Patches of {unstable_m2:,.0f} m2 in all are unstable, too small to rank a sector."
        doubts = {State.TOPPLING: "may topple", State.NO_DATA: "could not be screened"}
        rest = "".join(f" {areas[state]:,.0f} m2 {doubt}." for state, doubt in doubts.items() if areas[state])
        return (
            f"No screened wall has a probability of sliding above {UNSTABLE_ABOVE:.0%} ({conditions}).{rest}"
        )

    @property
    def lines(self) -> list[str]:
        lines = [self.answer]
        for outlook in (self.forecast, *self.scenarios):
            shown = (State.UNSTABLE, State.TOPPLING, State.STABLE, State.NO_DATA)
            areas = ", ".join(f"{state_name(state)} {outlook.areas_m2[state] / 1e4:.2f}" for state in shown)
            lines.append(f"  {outlook.name} ({outlook.conditions}), in hectares: {areas}")
        if self.settings.faults:
            lines.append(f"Blocks between the faults that could move: {len(self.blocks)}")
        for block in self.blocks[: max(3, self.settings.confirm)]:
            figures = f"{rounded(block.piece.volume_m3):,.0f} m3, probability {percent(block.probability)}"
            srf = f" {block.srf:.2f}" if block.srf is not None else ""
            checked = f"; fe{srf} {block.finding}" if block.finding else ""
            lines.append(f"  {block.name}: {figures}, factor of safety {block.factor:.2f}{checked}")
        return [*lines, LIMITS]

    @property
    def metrics(self) -> dict[str, Any]:
        def summary(outlook: Outlook) -> dict[str, Any]:
            return {
                "ru": outlook.conditions.loads.ru,
                "coefficient_g": outlook.conditions.loads.coefficient_g,
                "strength": outlook.conditions.strength,
                "areas_m2": {state.name.lower(): area for state, area in outlook.areas_m2.items()},
                "sectors_worst_first": [sector.name for sector in outlook.sectors],
            }

        return {
            "campaigns": self.campaigns,
            "draws": self.settings.draws,
            "seed": self.settings.seed,
            "forecast": summary(self.forecast),
            "scenarios": {outlook.name: summary(outlook) for outlook in self.scenarios},
            "located_blocks": len(self.blocks),
            "outcrops": [_outcrop_record(outcrop) for outcrop in self.outcrops],
            "limits": LIMITS,
            "warnings": self.warnings,
        }


def _of_outcrop(outcrop: Outcrop) -> str:
    verdict = outcrop.verdict
    return (
        f"{outcrop.fault} comes out at {outcrop.place[0]:.0f}, {outcrop.place[1]:.0f}, "
        f"{described(verdict.mechanism)} of about {rounded(verdict.volume_m3):,.0f} m3 has a probability of "
        f"{percent(verdict.probability)}"
    )


def _outcrop_record(outcrop: Outcrop) -> dict[str, Any]:
    return {
        "fault": outcrop.fault,
        **dict(zip("xy", outcrop.place, strict=True)),
        "probability": round(outcrop.verdict.probability, 3),
        "volume_m3": rounded(outcrop.verdict.volume_m3),
        "block": described(outcrop.verdict.mechanism),
    }


def described(mechanism: Mechanism | None) -> str:
    if mechanism is None:
        return "none can form"
    first, *rest = mechanism.joints
    return {
        "planar": f"a slab on {first}",
        "wedge": f"a wedge between {' and '.join(mechanism.joints)}",
        "basal": f"a block on {first} released by {' and '.join(rest)}",
    }[mechanism.mode]


def state_name(state: State) -> str:
    return state.name.lower().replace("_", " ")


def percent(probability: float) -> str:
    """A finite number of draws shows nothing to be certain."""
    return "<1%" if 0 < probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def rounded(value: float) -> float:
    """To the two digits that a screened volume is good for."""
    return float(f"{value:.2g}")
