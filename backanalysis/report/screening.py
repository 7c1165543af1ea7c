"""The sections of a map's report that come from mechanical screening."""

from __future__ import annotations

import math
from collections.abc import Iterator

from backanalysis.report.charts import BLUE, GREY, Axis, Chart, Points
from backanalysis.report.page import Bullets, Callout, Facts, Figure, Grid, Part, Section, Tiles, Tone
from backanalysis.report.screening_maps import forecast_picture, pit_scene, scenario_picture
from backanalysis.susceptibility.screening.layers import UNSTABLE_ABOVE, State
from backanalysis.susceptibility.screening.ranking import AGREEMENT
from backanalysis.susceptibility.screening.results import (
    LIMITS,
    Outlook,
    Screening,
    described,
    percent,
    rounded,
    state_name,
)
from backanalysis.susceptibility.screening.rock import Material
from backanalysis.susceptibility.screening.sectors import MOST_SET_ASIDE_M2, SET_ASIDE, Sector, SectorWall
from backanalysis.susceptibility.screening.walls import SCALES

_LISTED_BLOCKS = 20
_SHOWN_STATES = (State.UNSTABLE, State.TOPPLING, State.STABLE, State.NO_DATA)


def headline(result: Screening) -> tuple[str, Tone]:
    """Never "good": screening cannot show a wall to be safe."""
    return result.answer, "bad" if result.has_unstable_ground else "caution"


def sections(result: Screening) -> list[Section]:
    return [
        Section("Which wall is next", list(_forecast(result))),
        Section("Sectors", list(_sectors(result))),
        Section("Steepest walls that meet your criterion", list(_steepest(result))),
        Section("Located blocks", list(_blocks(result))),
        Section("Faults where they come out of a wall", list(_outcrops(result))),
        Section("What calibration changed", list(_calibration(result))),
        Section("Scenarios", list(_scenarios(result))),
        Section("What the screening stands on", list(_basis(result))),
    ]


def _forecast(result: Screening) -> Iterator[Part]:
    areas = result.forecast.areas_m2
    yield Tiles([(state_name(state).capitalize(), f"{areas[state] / 1e4:.2f} ha") for state in _SHOWN_STATES])
    yield Callout(LIMITS)
    caption = f"The forecast ({result.forecast.conditions}). Numbers rank the worst sectors."
    yield Figure("screening_map", forecast_picture(result), caption, wide=True)
    caption = "Drag to turn the pit. Grey is below one in eight, not zero. “Next” marks the worst sector."
    yield Figure("screening_pit", pit_scene(result), caption, wide=True)


def _sectors(result: Screening) -> Iterator[Part]:
    headers = ("Rank", "Sector", "Probability", "Volume (m³)", "Median FS", "5% FS", "Wall", "Block")
    rows = [
        (rank, sector.name, *_verdict(sector), _remarks(sector, result))
        for rank, sector in enumerate(result.forecast.sectors, start=1)
    ]
    caption = (
        "Ranked by probability times volume. Each sector is judged by its worst wall, once the worst "
        f"{SET_ASIDE:.0%} of it (at most {MOST_SET_ASIDE_M2:g} m²) is set aside as survey noise, at the "
        "scale where that product is largest; sectors.csv holds every scale."
    )
    yield Grid((*headers, "Also"), rows, caption)


def _verdict(sector: Sector) -> tuple[object, ...]:
    if (wall := sector.worst) is None:
        return None, None, None, None, None, "not screened"
    now, shape = wall.now, f"{wall.scale_name}, {wall.height_m:.0f} m at {wall.dip_deg:.0f}°"
    if now.mechanism is None:
        return percent(now.probability), None, None, None, shape, described(None)
    factors = _factor(now.median), _factor(now.low)
    return percent(now.probability), rounded(now.volume_m3), *factors, shape, described(now.mechanism)


def _remarks(sector: Sector, result: Screening) -> str:
    """What the sector's one judged wall does not show."""
    shares = {"may topple": sector.toppling, "has no data": sector.unknown}
    if not sector.worst or sector.worst.now.probability <= UNSTABLE_ABOVE:
        shares["is unstable"] = sector.unstable
    for other in result.scattered.sectors if result.scattered else ():
        if other.name == sector.name:
            shares["more is unstable if joints scatter"] = other.unstable - sector.unstable
    remarks = [f"{share:.0%} {remark}" for remark, share in shares.items() if share >= 0.005]
    likeliest = max(sector.walls, key=lambda wall: wall.now.probability, default=None)
    if likeliest and sector.worst and likeliest.now.probability > sector.worst.now.probability + 0.02:
        remarks.insert(0, f"{percent(likeliest.now.probability)} probability at {likeliest.scale_name} scale")
    return "; ".join(remarks)


def _steepest(result: Screening) -> Iterator[Part]:
    criteria = [
        (scale, criterion) for scale, (_, criterion) in enumerate(result.settings.criterion) if criterion
    ]
    if not criteria:
        yield "State your acceptance criterion under [screening.criterion] to get these angles."
        return
    rows = []
    for sector in result.forecast.sectors:
        walls = {wall.scale: wall for wall in sector.walls if not wall.is_part}
        rows.append(
            (sector.name, *(_angle(walls.get(scale)) for scale, _ in criteria), _remarks(sector, result))
        )
    terms = [f"{SCALES[scale]}, {criterion}" for scale, criterion in criteria]
    caption = (
        "Toe-to-crest angles at today's heights, for sliding blocks only: where these allow any angle, "
        f"the rock mass or toppling sets the limit. Criteria: {'; '.join(terms)}."
    )
    yield Grid(("Sector", *(SCALES[scale].capitalize() for scale, _ in criteria), "Also"), rows, caption)


def _angle(wall: SectorWall | None) -> str | None:
    if wall is None or wall.steepest_deg is None:
        return None
    if math.isnan(wall.steepest_deg):
        return "none meets it"
    limit = "any" if wall.steepest_deg >= 90 else f"{wall.steepest_deg:g}°"
    return f"{limit} (now {wall.dip_deg:.0f}°)"


def _blocks(result: Screening) -> Iterator[Part]:
    if result.settings.faults and not result.blocks:
        yield "The faults close no block within this DEM that its load would move."
    if not result.blocks:
        return
    for block in result.blocks:
        if block.disagrees:
            yield Callout(
                f"{block.name}: finite elements give {block.srf:.2f}, against {block.factor:.2f}.", "bad"
            )
    rows = [
        (
            *(block.name, percent(block.probability), rounded(block.piece.volume_m3)),
            ", ".join(fault.name for fault in block.piece.faults),
            ", ".join(block.slides_on) or "lifts off",
            *(_factor(block.factor), None if block.srf is None else _factor(block.srf), block.finding),
        )
        for block in result.blocks[:_LISTED_BLOCKS]
    ]
    headers = (
        "Block",
        "Probability",
        "Volume (m³)",
        "Faults",
        "Slides on",
        "FS",
        "FE SRF",
        "Finite elements",
    )
    caption = (
        f"The worst of {len(result.blocks)}; blocks may lie within one another. FS and SRF are for the same "
        f"median draw, and agree if within {AGREEMENT:.0%}. A block that runs off the DEM is not listed. "
        "The folder blocks/ holds a case for each."
    )
    yield Grid(headers, rows, caption)


def _outcrops(result: Screening) -> Iterator[Part]:
    rows = [
        (
            *(each.fault, percent(each.verdict.probability), rounded(each.verdict.volume_m3)),
            *(_factor(each.verdict.median), "{:.0f}, {:.0f}".format(*each.place), round(each.height_m)),
            described(each.verdict.mechanism),
        )
        for each in result.outcrops
    ]
    caption = (
        "The worst place on each fault's trace, if the joint sets release a block on it there. "
        "The maps and sectors do not include these."
    )
    headers = ("Fault", "Probability", "Volume (m³)", "Median FS", "At", "Below the crest (m)", "Block")
    if rows:
        yield Grid(headers, rows, caption)


def _calibration(result: Screening) -> Iterator[Part]:
    pairs = [(s.name, s.worst.now, s.worst.uncalibrated) for s in result.forecast.sectors if s.worst]
    changed = [(name, now, before) for name, now, before in pairs if before and now.mechanism]
    if not changed:
        return
    names, places = [name for name, _, _ in changed], list(range(len(changed)))
    layers = [
        Points([before.probability for _, _, before in changed], places, "Original ranges", GREY, "ring"),
        Points([now.probability for _, now, _ in changed], places, "Calibrated", BLUE),
    ]
    axes = Axis("Probability of failure", (-0.03, 1.03)), Axis("", categories=tuple(names))
    caption = "The same walls and joints, with the case's original ranges and with the calibrated set."
    yield Figure(
        "screening_calibration", Chart(*axes, layers, height=110 + 24 * len(changed)), caption, wide=True
    )
    rows = [
        (
            domain.name,
            key,
            "{:g} to {:g}".format(*posterior.ranges[key]),
            f"{low:.3g} to {high:.3g}" + (", not constrained" if key in posterior.unconstrained else ""),
        )
        for domain in result.domains
        if (posterior := domain.calibration and domain.calibration.posterior)
        for key, (low, high) in posterior.intervals.items()
    ]
    caption = (
        "A failure ties the parameters together, so the set is much narrower than these intervals one by one."
    )
    yield Grid(("Domain", "Parameter", "Original range", "Calibrated, 90%"), rows, caption)


def _scenarios(result: Screening) -> Iterator[Part]:
    if not result.scenarios:
        return
    headers = ("Scenario", "Conditions", "Unstable (ha)", "Worst sector", "Its probability")
    yield Grid(headers, [_scenario_row(outlook) for outlook in (result.forecast, *result.scenarios)])
    caption = (
        "Each scenario less the forecast. Red is worse. The folder scenarios/ holds their maps and sectors."
    )
    yield Figure("screening_scenarios", scenario_picture(result), caption, wide=True)


def _scenario_row(outlook: Outlook) -> tuple[object, ...]:
    worst = outlook.sectors[0].worst if outlook.sectors else None
    sector = (outlook.sectors[0].name, percent(worst.now.probability)) if worst else (None, None)
    return outlook.name, str(outlook.conditions), round(outlook.areas_m2[State.UNSTABLE] / 1e4, 2), *sector


def _basis(result: Screening) -> Iterator[Part]:
    rows = [
        (
            *(domain.name, each.name, f"{each.dip_deg:02.0f}/{each.direction_deg:03.0f}", each.scatter_deg),
            "unlimited" if math.isinf(each.persistence_m) else f"{each.persistence_m:g}",
            _origin(each.material),
        )
        for domain in result.domains
        for each in domain.structures
    ]
    yield Grid(("Domain", "Joints", "Orientation", "Scatter (°)", "Persistence (m)", "Strength"), rows)
    errors = sorted({f"{domain.model_error:.1%}" for domain in result.domains})
    draws = f"{result.settings.draws:,}, seed {result.settings.seed}"
    cracked = ", ".join(domain.name for domain in result.domains if domain.is_cracked) or "none"
    facts = {"DEM": result.dem.source, "Draws": draws, "Model error on FS": ", ".join(errors)}
    yield Facts([*facts.items(), ("Domains with tension cracks", cracked)])
    sources = [
        f"{name}: the campaign in {record['folder']} ({record['case']}, {record['solver']} solver, "
        f"draws {record['draws_sha256'][:12]})"
        for name, record in result.campaigns.items()
    ]
    yield Bullets(sources or ["No campaign: every strength here is assumed."])


def _origin(material: Material) -> str:
    return f"calibrated, as {material.name}" if material.calibrated else "assumed, not calibrated"


def _factor(value: float) -> float | None:
    return round(value, 2) if math.isfinite(value) else None
