"""The head of the report: the answer, what it assumes, and each parameter's part in it."""

import tomllib
from typing import Any

from backanalysis.calibration import Posterior
from backanalysis.campaign.records import describe_movement
from backanalysis.campaign.view import Campaign
from backanalysis.report.campaign.progress import runs_tile
from backanalysis.report.campaign.wording import amount, by_owner, duration, label, name, solver_name, span
from backanalysis.report.page import Callout, Grid, Part, Tiles
from backanalysis.solver import Movement

MAX_HEADLINE_INPUTS = 2
MAX_NAMED_BLOCKS = 2

_ELASTIC = "The rock is linear elastic and cannot break; only the joints slip or open, with no dilation."
_SOLVERS = {
    "fe": _ELASTIC,
    "sfepy": _ELASTIC,
    "limit-equilibrium": "Blocks are rigid, and slide or lift off; rotation and deformation are left out.",
}
_OUTSIDE = (
    "The model is the outside solver's own. A run that it declares not converged counts as a collapse, "
    "so the answer depends on its limits for convergence."
)
_PARTNERS = {"friction_deg": "cohesion_kpa", "cohesion_kpa": "friction_deg"}
_LOADS = {
    "seismic": "a pseudo-static load",
    "forces": "bolts or other forces",
    "surcharges": "a surcharge",
    "initial_stress": "excavation from an initial stress",
}


def sentence(campaign: Campaign, posterior: Posterior | None) -> str:
    result = campaign.result
    if result is None:
        return f"No answer yet: this {campaign.status['kind']} has not finished. {campaign.status['why']}"
    if result.get("status") == "not_established":
        return f"Not established. {result['summary']}"
    if not result.get("calibrated"):
        return campaign.status["why"]
    keys = _leading_keys(campaign, posterior)
    confirmed, intervals = result["calibrated"], result["intervals"]
    values = " and ".join(f"{name(key)} of {amount(key, confirmed[key])}" for key in keys)
    spans = " and ".join(f"{name(key)} {amount(key, *intervals[key])}" for key in keys)
    free = ", with every ranged input free to vary" if len(intervals) > 1 else ""
    # A friction angle means nothing without the cohesion that goes with it, and the reverse.
    owner, _, quantity = keys[0].rpartition(".")
    partner = f"{owner}.{_PARTNERS.get(quantity)}"
    if partner in confirmed and partner not in keys:
        values += f", with {name(partner)} at {amount(partner, confirmed[partner])}"
    caution = ""
    if partner in intervals:
        caution = " More cohesion goes with less friction, so take the two together from the calibrated set."
    return (
        f"The failure is explained by {values}. "
        f"The {solver_name(campaign.solver)} confirms an SRF of {_srf(campaign)}{_mechanism(result)}.\n"
        f"90% interval{'s' * (len(keys) > 1)}{free}: {spans}.{caution}"
    )


def _mechanism(result: dict[str, Any]) -> str:
    moving = sorted(result["moving"], key=lambda each: -each["volume_m3"])
    named = [
        describe_movement(Movement(**each | {"block": f"{each['block']} ({each['volume_m3']:,.0f} m³)"}))
        for each in moving[:MAX_NAMED_BLOCKS]
    ]
    more = [f"and {len(moving) - len(named)} more"] if moving[len(named) :] else []
    return f": {'; '.join(named + more)}" if named else ""


def _srf(campaign: Campaign) -> str:
    """A solver that works in coarse steps has shown no more than its bracket."""
    result = campaign.result or {}
    low, high = result["srf_bracket"] or (None, None)
    if low and high and high - low > 2 * campaign.settings["srf_tolerance"]:
        return f"{low:.2f} to {high:.2f}"
    return f"{result['srf']:.3f}"


def headline(campaign: Campaign, posterior: Posterior | None) -> list[Part]:
    result, outcomes = campaign.result or {}, campaign.status["outcomes"]
    tiles: list[tuple[Any, ...]] = []
    if result.get("calibrated"):
        for key in _leading_keys(campaign, posterior):
            interval = f"90%: {amount(key, *result['intervals'][key])}"
            tiles.append((name(key), amount(key, result["calibrated"][key]), interval))
        tiles.append(("SRF of this set", _srf(campaign), f"from run {result['confirming_run']}"))
    elif result.get("probability_of_failure") is not None:
        low, high = result["interval"]
        tiles.append(
            ("Probability of failure", f"{result['probability_of_failure']:.1%}", f"{low:.1%} to {high:.1%}")
        )
    tiles.append(runs_tile(campaign.status))
    others = {"inconclusive": outcomes["inconclusive"], "failed": outcomes["error"]}
    note = ", ".join(f"{count:,} {kind}" for kind, count in others.items() if count)
    note = f"and {note}" if note else f"solver time {duration(campaign.status['seconds'])}"
    tiles.append(("Stable / collapsed", f"{outcomes['stable']:,} / {outcomes['collapsed']:,}", note))
    return [Tiles(tiles), *map(Callout, campaign.warnings())]


def _leading_keys(campaign: Campaign, posterior: Posterior | None) -> list[str]:
    shares = (campaign.result or {}).get("importance") or {}
    ranked = sorted(campaign.ranges, key=lambda key: -shares.get(key, 0))
    constrained = [key for key in ranked[1:] if posterior and key not in posterior.unconstrained]
    return [ranked[0], *constrained][:MAX_HEADLINE_INPUTS]


def assumptions(campaign: Campaign, posterior: Posterior | None) -> list[str]:
    case = tomllib.loads(campaign.case_text)
    lines = [_SOLVERS.get(campaign.solver, _OUTSIDE)]
    if campaign.solver in _SOLVERS:
        loads = " and ".join(["self-weight", *(words for table, words in _LOADS.items() if table in case)])
        water = "the joint water that the case states" if "water" in case else "dry joints"
        lines.append(f"The model carries {loads}, and has {water}.")
        if campaign.status["kind"] == "campaign":
            lines[-1] += " Wetter joints on the day would mean a higher strength."
    if campaign.status["kind"] == "campaign":
        error = f", to within a model error of {posterior.model_error:.0%}" if posterior else ""
        lines.insert(0, f"The slope failed at SRF = 1{error}.")
    if others := [step.observation for step in (posterior.narrowing[1:] if posterior else ())]:
        lines.append(f"The same joint sets must also explain: {'; '.join(others)}.")
    if campaign.fixed:
        lines.append(f"Taken as known: {by_owner(campaign.fixed)}.")
    lines.append("Before any evidence, each ranged parameter is equally likely anywhere in its range.")
    result = campaign.result or {}
    if held := result.get("held_fixed"):
        lines.append(f"Held fixed in the search for SRF = 1, but free in the intervals: {by_owner(held)}.")
    if result.get("calibrated") and len(campaign.ranges) > 1:
        lines.append("The confirmed set is one of many that give SRF = 1; the intervals cover the others.")
    return lines


def parameter_table(campaign: Campaign, posterior: Posterior | None) -> Grid:
    result = campaign.result or {}
    ranges = campaign.ranges | (posterior.ranges if posterior else {})
    if not result.get("calibrated") or posterior is None:
        return Grid(["Parameter", "Range given"], [[label(key), span(ranges[key])] for key in ranges])
    rows = [
        [
            label(key),
            span(limits),
            span([result["calibrated"][key]] if key in result["calibrated"] else None),
            span([posterior.medians[key]]),
            span(posterior.intervals.get(key)),
            _remark(key, posterior),
        ]
        for key, limits in ranges.items()
    ]
    return Grid(["Parameter", "Range given", "Confirmed set", "Median", "90% interval", "The evidence"], rows)


def _remark(key: str, posterior: Posterior) -> str:
    if key in posterior.edges:
        return f"presses on the {posterior.edges[key]} end"
    return "does not constrain it" if key in posterior.unconstrained else "constrains it"
