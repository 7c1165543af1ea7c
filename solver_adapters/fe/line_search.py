"""How far to go along a Newton step."""

from collections.abc import Callable

from solver_adapters.mesh.joint_law import Response

MOST_TRIES = 30


def line_search(work_at: Callable[[float], tuple[float, Response]], longest: float) -> tuple[float, Response]:
    """Shorten a step that overshoots, until the residual does little work along it."""
    work, response = work_at(1.0)
    if work <= 0:
        return 1.0, response
    at_start = work_at(0.0)[0]
    if at_start >= 0:
        # Friction has no potential, so a good step may start uphill; then only its size is limited.
        return (1.0, response) if longest >= 1 else (longest, work_at(longest)[1])
    length, low, high = 1.0, (0.0, at_start), (1.0, work)
    for _ in range(MOST_TRIES):
        if abs(work) < -at_start / 2:
            break
        length = low[0] + (high[0] - low[0]) * min(max(low[1] / (low[1] - high[1]), 0.1), 0.9)
        work, response = work_at(length)
        low, high = (low, (length, work)) if work > 0 else ((length, work), high)
    return length, response
