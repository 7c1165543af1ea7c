"""Uniform draws with no learning: the probability of failure over the ranges."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from backanalysis.campaign.sampling import Box, draws, not_yet_made
from backanalysis.campaign.strategy import Batch, Context, Run, Steps

SWEEP_VERSION = 1
_Z_90 = 1.6448536269514722


def sweep(context: Context, count: int, ssr: bool) -> Steps[dict[str, Any]]:
    # The interval assumes independent draws, so another design is used only if the case asks for it.
    method = context.settings.sampling if "sampling" in context.settings.model_fields_set else "random"
    requests = list(not_yet_made(context, islice(draws(Box(context.case), method, "uniform", ssr), count)))
    context.say("sampling", f"Drawing {count} runs uniformly over the ranges.", len(requests))
    yield Batch(requests)
    return summarise(context.runs)


def summarise(runs: Sequence[Run]) -> dict[str, Any]:
    """A run with no verdict might have gone either way, so it widens the interval at both ends."""
    collapsed, stable = (sum(run.outcome.outcome == each for run in runs) for each in ("collapsed", "stable"))
    unknown = len(runs) - collapsed - stable
    interval = [wilson(collapsed, len(runs))[0], wilson(collapsed + unknown, len(runs))[1]]
    probability = collapsed / (collapsed + stable) if collapsed + stable else None
    summary = "No run gave a verdict, so the probability of failure is not established."
    if probability is not None:
        summary = (
            f"Probability of failure {probability:.1%} "
            f"(90% interval {interval[0]:.1%} to {interval[1]:.1%}): "
            f"{collapsed} of {collapsed + stable} runs collapsed"
            + (f"; {unknown} more gave no verdict, and widen the interval." if unknown else ".")
        )
    factors = [run.outcome.srf for run in runs if run.outcome.srf is not None]
    # To leave out the runs that are only bracketed would hide the weakest.
    brackets = [run.outcome.srf_bracket for run in runs if run.outcome.srf is None]
    least = [bracket[0] or 0.0 for bracket in brackets if bracket and any(bracket)]
    factors += least
    percentiles = np.percentile(factors, (5, 50, 95)).tolist() if factors else None
    if percentiles:
        low, median, high = percentiles
        summary += f" SRF over {len(factors)} runs: median {median:.3f}, 5% to 95% {low:.3f} to {high:.3f}."
    if least:
        summary += (
            f" For {len(least)} of them only a bound is known, and the least SRF that it allows is used."
        )
    return {
        "version": SWEEP_VERSION,
        "summary": summary,
        "probability_of_failure": probability,
        "interval": interval,
        "srf_percentiles": percentiles and dict(zip(("5", "50", "95"), percentiles, strict=True)),
    }


def wilson(events: int, trials: int) -> tuple[float, float]:
    """The 90% score interval. scipy.stats has it too, but takes longer to import than a sweep to run."""
    spread = _Z_90 * math.sqrt(events * (trials - events) / trials + _Z_90**2 / 4)
    centre, total = events + _Z_90**2 / 2, trials + _Z_90**2
    return max(0.0, (centre - spread) / total), min(1.0, (centre + spread) / total)
