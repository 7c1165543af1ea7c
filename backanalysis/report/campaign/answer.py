"""The head of the report: the answer, what it assumes, and each parameter's part in it."""

import tomllib
from typing import Any

from backanalysis.calibration import Posterior
from backanalysis.campaign.view import Campaign
from backanalysis.report.campaign.progress import runs_tile
from backanalysis.report.campaign.wording import amount, duration, label, name, span
from backanalysis.report.page import Callout, Grid, Part, Tiles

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
        return result["summary"]
    keys = _leading_keys(campaign, posterior)
    values = " and ".join(f"{name(key)} of {amount(key, result['calibrated'][key])}" for key in keys)
    rest = ", with the other inputs as tabled below" if len(campaign.ranges) > len(keys) else ""
    allowed = " and ".join(amount(key, *result["intervals"][key]) for key in keys)
    return (
        f"The failure is explained by {values}{rest}: the {campaign.solver} solver gives an SRF of "
        f"{_srf(campaign)} there. The 90% {'intervals are' if keys[1:] else 'interval is'} {allowed}."
    )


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
            interval = f"90% interval {amount(key, *result['intervals'][key])}"
            tiles.append((name(key), amount(key, result["calibrated"][key]), interval))
        tiles.append(("SRF of this set", _srf(campaign), f"from run {result['confirming_run']}"))
    elif result.get("probability_of_failure") is not None:
        low, high = result["interval"]
        tiles.append(
            ("Probability of failure", f"{result['probability_of_failure']:.1%}", f"{low:.1%} to {high:.1%}")
        )
    tiles.append(runs_tile(campaign.status))
    others = outcomes["inconclusive"] + outcomes["error"]
    note = (
        f"and {others:,} with no verdict" if others else f"solver time {duration(campaign.status['seconds'])}"
    )
    tiles.append(("Stable / collapsed", f"{outcomes['stable']:,} / {outcomes['collapsed']:,}", note))
    return [Tiles(tiles), *map(Callout, dict.fromkeys(result.get("warnings") or ()))]


def _leading_keys(campaign: Campaign, posterior: Posterior | None) -> list[str]:
    shares = (campaign.result or {}).get("importance") or {}
    ranked = sorted(campaign.ranges, key=lambda key: -shares.get(key, 0))
    return ranked[:1] + [key for key in ranked[1:2] if posterior and key not in posterior.unconstrained]


def assumptions(campaign: Campaign, posterior: Posterior | None) -> list[str]:
    case = tomllib.loads(campaign.case_text)
    lines = [_SOLVERS.get(campaign.solver, _OUTSIDE)]
    if campaign.solver in _SOLVERS:
        loads = " and ".join(["self-weight", *(words for table, words in _LOADS.items() if table in case)])
        water = "water as the case states it" if "water" in case else "dry joints"
        lines.append(f"The model has {loads}, with {water}.")
        if campaign.status["kind"] == "campaign":
            lines[-1] += " Had the joints been wetter on the day, the strength found would be higher."
    if campaign.status["kind"] == "campaign":
        error = f", to within a model error of {posterior.model_error:.0%}" if posterior else ""
        lines.insert(0, f"The slope failed at SRF = 1{error}.")
    lines.append("Before any evidence, each parameter is equally likely anywhere in its range.")
    if (campaign.result or {}).get("calibrated"):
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
            result["calibrated"].get(key),
            span(posterior.intervals.get(key)),
            _remark(key, posterior),
        ]
        for key, limits in ranges.items()
    ]
    return Grid(["Parameter", "Range given", "Confirmed set", "90% interval", "The evidence"], rows)


def _remark(key: str, posterior: Posterior) -> str:
    if key in posterior.edges:
        return f"presses on the {posterior.edges[key]} end"
    return "does not constrain it" if key in posterior.unconstrained else "constrains it"
