"""The forest strategy's stopping rule. It looks only at checkpoints, since a score watched after every
run soon passes by luck."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import permutations, takewhile
from typing import Any

from backanalysis.case.campaign import CampaignSettings

# Shares of importance closer than this are a tie, whose order is noise.
TIE = 0.15


def ranks_hold(before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """No input that clearly matters has come or gone, and none has lost a clear lead."""
    if not before["matter"] or not now["matter"]:
        return False
    for one, other in ((before, now), (now, before)):
        shares, others = one["importance"], other["importance"]
        if any(shares[key] > TIE and key not in other["matter"] for key in one["matter"]):
            return False
        pairs = permutations(one["matter"], 2)
        if any(
            shares[first] - shares[second] > TIE and others[first] < others[second] for first, second in pairs
        ):
            return False
    return True


def judge(
    scores: Mapping[str, Any], history: Sequence[Mapping[str, Any]], settings: CampaignSettings
) -> dict[str, Any]:
    """A checkpoint: its scores, each check against its threshold, whether to stop, and why."""
    accuracy, r2 = scores["balanced_accuracy"], scores["r2"]
    # With fixed stiffnesses displacement is flat until collapse, and no number of runs would show a trend.
    waiver = settings.regression_r2 <= 0 and scores["runs"] >= 2 * settings.min_runs

    def passes(each: Mapping[str, Any]) -> bool:
        is_accurate = (each["balanced_accuracy"] or 0) >= settings.balanced_accuracy
        return is_accurate and (waiver or _regression_passes(each, settings))

    streak = len(list(takewhile(passes, reversed([*history, scores]))))
    needed = settings.steady_checkpoints
    compared = [*history, scores][-max(needed, 2) :]
    held = len(compared) > 1 and all(map(ranks_hold, compared, compared[1:]))
    regression = _check("displacement R2", r2, settings.regression_r2, _regression_passes(scores, settings))
    regression["waived"] = waiver and not regression["passed"]
    checks = [
        _check("runs", scores["runs"], settings.min_runs),
        _check(
            "runs of the rarer outcome", min(scores["stable"], scores["collapsed"]), settings.min_per_class
        ),
        _check("balanced accuracy", accuracy, settings.balanced_accuracy),
        *([] if r2 is None else [regression]),
        _check("checkpoints passed in a row", streak, needed),
        _check("ranking steady", int(held or (needed == 1 and bool(scores["matter"]))), 1),
    ]
    unmet = [_shortfall(check) for check in checks if not (check["passed"] or check.get("waived"))]
    steady = f"the inputs that matter hold their rank, after {scores['runs']} runs."
    if unmet:
        why = f"Not stopping yet: {'; '.join(unmet)}."
    elif regression["waived"]:
        why = f"The classifier passes and {steady} Displacement shows no trend, so its regression is waived."
    else:
        why = f"The scores pass and {steady}"
    return {**scores, "checks": checks, "passed": streak > 0, "stop": not unmet, "why": why}


def _regression_passes(scores: Mapping[str, Any], settings: CampaignSettings) -> bool:
    return scores["r2"] is None or scores["r2"] > settings.regression_r2


def _check(name: str, value: float | None, threshold: float, passed: bool | None = None) -> dict[str, Any]:
    if passed is None:
        passed = value is not None and value >= threshold
    return {"name": name, "value": value, "threshold": threshold, "passed": passed}


def _shortfall(check: Mapping[str, Any]) -> str:
    name, value, threshold = check["name"], check["value"], check["threshold"]
    if name == "ranking steady":
        return "the ranking of inputs has not settled"
    if value is None:
        return f"no {name} yet"
    return (
        f"{value} of {threshold} {name}"
        if isinstance(value, int)
        else f"{name} {value:.3f}, short of {threshold:g}"
    )


def is_lopsided(checkpoint: Mapping[str, Any], settings: CampaignSettings) -> bool:
    """Whether uniform draws would be slow to give enough of the rarer outcome."""
    # Of the draws over the present ranges: those from before a widening may all lie on one side.
    share = min(checkpoint["stable"], checkpoint["collapsed"]) / max(checkpoint["runs"], 1)
    has_looked = checkpoint["runs"] // settings.min_runs
    return (has_looked >= 1 and share < 0.1) or (has_looked >= 2 and share < 0.2)
