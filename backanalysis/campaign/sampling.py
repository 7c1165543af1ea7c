"""Seeded draws over the ranges. The n-th depends only on the seed, however many follow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from backanalysis.calibration.problem import MAIN, bounds_of
from backanalysis.campaign.strategy import Batch, Context, Request, Run, Steps
from backanalysis.case import Case
from backanalysis.slope.model import Array

# Draws per Latin hypercube, so that a campaign's least number of runs is one whole cube.
LATIN_BLOCK = 30


class Box:
    """A part of the ranges. Unit coordinates run from 0 to 1 across it, in the order of `keys`."""

    def __init__(self, case: Case, ends: Array | None = None) -> None:
        self.case = case
        self.keys = list(case.ranged)
        self.low, self.high = bounds_of(case.ranged) if ends is None else np.asarray(ends)

    def parameters(self, unit: Array) -> dict[str, float]:
        values = self.low * (1 - unit) + self.high * unit
        return self.case.midpoint() | dict(zip(self.keys, values.tolist(), strict=True))

    def unit(self, parameters: Mapping[str, float]) -> Array:
        return (np.array([parameters[key] for key in self.keys]) - self.low) / (self.high - self.low)

    @property
    def centre(self) -> Array:
        return np.full(len(self.keys), 0.5)


def unit_draws(method: str, inputs: int, seed: int) -> Iterator[Array]:
    rng = np.random.default_rng(seed)
    if method == "random":
        while True:
            yield from rng.random((64, inputs))
    from scipy.stats import qmc

    is_sobol = method == "sobol"
    engine = qmc.Sobol(inputs, rng=rng) if is_sobol else qmc.LatinHypercube(inputs, rng=rng)
    while True:
        yield from engine.random(64 if is_sobol else LATIN_BLOCK)


def draws(box: Box, method: str, stage: str, ssr: bool = False) -> Iterator[Request]:
    for unit in unit_draws(method, len(box.keys), box.case.campaign.seed):
        yield Request(box.parameters(unit), ssr, MAIN, stage)


def not_yet_made(context: Context, requests: Iterator[Request]) -> Iterator[Request]:
    made = {identity(run) for run in context.runs}
    return (request for request in requests if identity(request) not in made)


def more_draws(context: Context, box: Box, stage: str, count: int, ssr: bool = False) -> Steps[None]:
    context.say("sampling", f"Making the {count} further runs that the review asked for.", count)
    yield Batch(list(islice(not_yet_made(context, draws(box, context.settings.sampling, stage, ssr)), count)))


def run_once(context: Context, request: Request) -> Steps[Run]:
    """Make one run, unless it is among those already made."""
    for run in context.runs:
        if run.outcome.outcome != "error" and identity(run) == identity(request):
            return run
    [run] = yield Batch([request])
    return run


def identity(run: Request | Run) -> tuple[object, ...]:
    return run.wall, run.ssr, *sorted(run.parameters.items())
