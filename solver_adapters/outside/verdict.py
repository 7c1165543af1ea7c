"""From what an outside program declares to an outcome."""

from collections.abc import Mapping

from backanalysis.solver import Outcome
from solver_adapters.outside.attempt import RunFailed

Bracket = tuple[float | None, float | None]

# A slope this close to its limit may fairly run out of iterations at full strength.
HIGHEST_SRF_THAT_MAY_NOT_CONVERGE = 1.05


def declared(
    converged: bool,
    max_displacement_m: float | None,
    srf: float | None = None,
    bracket: Bracket | None = None,
    points: Mapping[str, tuple[float, float, float]] | None = None,
    message: str = "",
) -> Outcome:
    """The slope stands only if it converged at full strength and no SRF below 1 was shown."""
    low, high = bracket or (srf, srf)
    if low is None or high is None:
        srf = None
    elif low > high or (srf is not None and not low <= srf <= high):
        raise RunFailed("bad_output", f"the SRF bracket [{low}, {high}] is reversed, or leaves out the SRF")
    elif srf is None:
        srf = (low + high) / 2
    if not converged and low is not None and low > HIGHEST_SRF_THAT_MAY_NOT_CONVERGE:
        raise RunFailed(
            "bad_output", f"no convergence at full strength contradicts an SRF of {low:g} or more"
        )
    if converged and high == 0:
        raise RunFailed("bad_output", "convergence at full strength contradicts an SRF of 0")
    bracket = None if low is None and high is None else (low, high)
    if not converged or (high is not None and high < 1):
        return Outcome("collapsed", srf=srf, srf_bracket=bracket, message=message)
    return Outcome(
        "stable", max_displacement_m, srf, bracket, point_displacements_m=points or {}, message=message
    )
