"""Limit equilibrium as a first guess at a costlier solver's SRF."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from backanalysis.calibration.priors import Inputs, srf_candidates
from backanalysis.calibration.problem import Wall, bounds_of
from backanalysis.calibration.process import Readings
from backanalysis.calibration.sampling import spread_over
from backanalysis.calibration.surrogate import Surrogate
from backanalysis.case import parse_case
from backanalysis.case.rigid import RigidBlocks
from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.slope.model import Array

RIGID = "limit-equilibrium"
_SAMPLES = 96


@lru_cache(maxsize=128)
def first_guess(wall: Wall) -> Callable[[Array], Array] | None:
    """A smooth copy of the rigid-block factor of safety over the wall's rows, if the case allows one."""
    case = wall.case
    if case.solver.name == RIGID or not case.has_geometry or not wall.columns:
        return None
    try:
        blocks = RigidBlocks(parse_case(case.text, case.source, case.folder, RIGID).model(coarse=True))
    except InputError as error:
        emit(Note(f"No first guess from limit equilibrium: {error}"))
        return None
    bounds = bounds_of({key: wall.parameters[key] for key in wall.columns})
    rows = spread_over(bounds, _SAMPLES, np.random.default_rng(0))
    columns = dict(zip(wall.columns, rows.T, strict=True))
    factors = blocks.factors(wall.values(rows[0]) | columns).min(axis=-1, initial=np.inf)
    if not np.isfinite(factors).all():
        return None
    candidates = srf_candidates(wall.scales, guided=False, noisy=False)
    return Surrogate(Inputs(wall.parameters), candidates, rows, Readings(factors, factors)).mean
