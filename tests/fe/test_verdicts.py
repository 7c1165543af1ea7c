"""How a standing state and a strength reduction are weighed, on a block whose path is known."""

import numpy as np
import pytest

from solver_adapters.mesh.reduction import Standing, State, judge, srf_within


class Block:
    """`path` is the SRF after each doubling of the slip; beyond its end nothing converges."""

    slip_weights, size_m = np.ones(1), 100.0

    def __init__(self, path, stands_up_to):
        self._path, self._stands_up_to = iter(path), stands_up_to

    def standing_at(self, scale):
        return Standing(1 / scale <= self._stands_up_to, self._state(scale), self._state(scale))

    def drive(self, start, before, control, movement):
        srf = next(self._path, None)
        return srf and self._state(1 / srf, movement)

    def _state(self, scale, slip_m=1 / 32):
        return State(np.array([[0, slip_m, 0]]), scale, np.zeros(1), np.zeros(1))


@pytest.mark.parametrize(
    ("path", "rigid", "stands", "srf"),
    [
        pytest.param([1.1, 1.2, 1.2, 1.2], 1.2, True, 1.2, id="level"),
        pytest.param([0.85, 0.9, 0.9, 0.9], 0.98, False, 0.9, id="weaker than a rigid block"),
        pytest.param([1.1, 1.15, 1.05], 1.25, True, 1.15, id="a peak"),
        pytest.param([1.3, 1.1, 0.85], 0.9, False, 0.9, id="a clamped peak"),
        pytest.param([1.2, 1.3, 1.3, 1.3], 0.9, None, None, id="jammed"),
        pytest.param([1.2, 1.24, 1.24, 1.24], 1.2, True, 1.2, id="slightly jammed"),
        pytest.param([1.1, 1.2], 1.25, True, None, id="still rising"),
        pytest.param([0.95, 0.96, 0.97, 0.98, 0.99, 1.0, 1.01, 1.02], 1.1, False, 0.99, id="creeping"),
        pytest.param(
            [1.2 - 0.32 / 2**n for n in range(1, 14)], 1.2, True, 1.2 - 0.32 / 2**10, id="levelling late"
        ),
        pytest.param([1.0001, 0.9998, 0.9998, 0.9998], 1.0, True, 1.0, id="at its limit"),
    ],
)
def test_the_verdict_and_the_factor_never_disagree(path, rigid, stands, srf):
    block = Block(path, stands_up_to=max(path))
    standing, reduction = judge(block, rigid, True, block.standing_at)
    assert standing.stands is stands
    assert srf_within(*reduction[:2]) == (srf and pytest.approx(srf))


def test_a_model_that_never_converges_is_not_a_collapse():
    standing, reduction = judge(Block([], 0), 0.5, False, lambda scale: Standing(None))
    assert (standing.stands, reduction.low, reduction.high) == (None, None, None)
