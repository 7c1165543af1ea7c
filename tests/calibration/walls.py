"""Closed-form walls, and solvers of several kinds around them."""

import math
import zlib
from pathlib import Path

import numpy as np

from backanalysis.calibration.problem import Problem
from backanalysis.campaign.active import active
from backanalysis.campaign.bracketing import solve_with_ssr
from backanalysis.campaign.strategy import rehearse
from backanalysis.case import parse_case
from backanalysis.solver import Capabilities, Outcome, Trial

SOLVER = '[solver]\nname = "command"\ncommand = ["unused"]\n'
ONE_SET = "[sets.basal]\nfriction_deg = [15, 40]\ncohesion_kpa = [0, 60]\n"
EIGHT_INPUTS = "".join(
    f"[sets.{name}]\nfriction_deg = [15, 40]\ncohesion_kpa = [5, 35]\n"
    "normal_stiffness_mpa_m = [250, 750]\nstiffness_ratio = [0.08, 0.12]\n"
    for name in ("basal", "steep")
)


def case_of(sets=ONE_SET, campaign="", evidence="", folder=Path()):
    return parse_case(
        f'{sets}{SOLVER}[campaign]\nstrategy = "active"\n{campaign}\n{evidence}', "case.toml", folder
    )


def tan(degrees):
    return np.tan(np.radians(degrees))


def plane(values, height=30, dip=35, face=70):
    """Planar sliding with no crack (Hoek and Bray), in rock of 25 kN/m3."""
    weight = 25 * height**2 / 2 * (1 / tan(dip) - 1 / tan(face))
    cohesion = values["basal.cohesion_kpa"] * height / math.sin(math.radians(dip))
    return cohesion / (weight * math.sin(math.radians(dip))) + tan(values["basal.friction_deg"]) / tan(dip)


def wedge(values):
    """Hoek and Bray's dry wedge of 40 m, with their factors A, B, X and Y."""
    cohesion = 3 / (25 * 40) * (3.4 * values["basal.cohesion_kpa"] + 3.43 * values["steep.cohesion_kpa"])
    return 0.7 * (
        cohesion + 1.55 * tan(values["basal.friction_deg"]) + 0.96 * tan(values["steep.friction_deg"])
    )


def verdict(srf):
    return "stable" if srf >= 1 else "collapsed"


def exact(srf_of):
    def solve(request):
        srf = float(srf_of(request.parameters))
        return Outcome(verdict(srf), srf=srf if request.ssr else None)

    return solve


def noisy(srf_of, noise):
    def jittered(values):
        rng = np.random.default_rng(zlib.crc32(repr(values).encode()))
        return srf_of(values) * (1 + noise * rng.standard_normal())

    return exact(jittered)


def stepped(srf_of, step):
    def solve(request):
        srf = srf_of(request.parameters)
        low = math.floor(srf / step) * step
        return Outcome(verdict(srf), srf=low + step / 2, srf_bracket=(low, low + step))

    return solve


class Verdicts:
    """Says only whether the wall stands. An SSR run is bracketed, as a campaign would do it."""

    def __init__(self, srf_of, case):
        self.srf_of, self.case, self.calls = srf_of, case, 0

    def solve(self, trial):
        self.calls += 1
        return Outcome(verdict(self.srf_of(trial.parameters)))

    def __call__(self, request):
        trial = Trial(request.parameters)
        return solve_with_ssr(self, self.case, trial, Capabilities()) if request.ssr else self.solve(trial)


def play(case, solve, **capabilities):
    return rehearse(active, case, solve, Capabilities(**{"ssr": True} | capabilities))


def prior(case, count=200_000):
    rng = np.random.default_rng(0)
    return {key: rng.uniform(each.low, each.high, count) for key, each in Problem.of(case).ranged.items()}


def failing(srf, model_error=0.05):
    """Rejection sampling: which draws fail, once a random model error is applied."""
    return np.random.default_rng(1).random(len(srf)) < np.exp(-((np.log(srf) / model_error) ** 2) / 2)


def worst_gap(posterior, draws, kept):
    """The furthest that an interval's end lies from rejection sampling's, as a share of its range."""
    return max(
        np.abs(np.quantile(draws[key][kept], [0.05, 0.95]) - ends).max() / np.ptp(posterior.ranges[key])
        for key, ends in posterior.intervals.items()
    )
