import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from backanalysis.calibration.observations import srf_reading
from backanalysis.calibration.priors import Expansion, Inputs, srf_candidates
from backanalysis.calibration.process import Readings, fit_process
from backanalysis.calibration.sampling import THOROUGH, assimilate
from backanalysis.calibration.surrogate import Surrogate
from backanalysis.case import Parameter
from backanalysis.solver import Outcome
from tests.calibration.walls import plane, tan

RANGES = {"basal.friction_deg": Parameter(15, 40), "basal.cohesion_kpa": Parameter(0, 60)}


def fitted(rows, srf, scales=False, noisy=False):
    return Surrogate(Inputs(RANGES), srf_candidates(scales, False, noisy), rows, Readings(srf, srf))


def sample(count, seed=0):
    rows = np.random.default_rng(seed).uniform([15, 0], [40, 60], (count, 2))
    return rows, plane(dict(zip(RANGES, rows.T, strict=True)))


def test_held_out_predictions_equal_scikit_learns_refits():
    rng = np.random.default_rng(0)
    x, y = rng.random((12, 2)), rng.random(12)
    prior = Expansion(np.zeros(12), np.empty((12, 0)), np.ones(12), x)
    fit = fit_process(prior.mean, prior.covariance(prior), Readings(y, y), noise=0.1)
    for left_out, kept in enumerate(~np.eye(12, dtype=bool)):
        peer = GaussianProcessRegressor(Matern(nu=2.5), alpha=0.01, optimizer=None).fit(x[kept], y[kept])
        mean, sd = peer.predict(x[[left_out]], return_std=True)
        assert fit.held_out_mean[left_out] == pytest.approx(mean[0])
        assert fit.held_out_sd[left_out] == pytest.approx(np.hypot(sd[0], 0.1))


@given(st.floats(-2, 2))
def test_a_bound_gives_the_moments_of_a_truncated_normal(bound):
    fit = fit_process(np.zeros(1), np.eye(1), Readings(np.array([bound]), np.array([np.inf])), noise=1e-4)
    mean, variance = stats.truncnorm.stats(bound, np.inf)
    # One site has no neighbours to wait for, so this also shows that the damped steps run to their end.
    assert fit.weights[0] == pytest.approx(mean, abs=0.01)
    assert 1 - fit.whitener[0, 0] ** 2 == pytest.approx(variance, abs=0.01)


@given(st.floats(0.6, 1.5))
def test_one_run_fixes_its_whole_ray_only_where_the_srf_is_known_to_scale(factor):
    run = np.array([[25.0, 30.0]])
    scaled = np.array([[np.degrees(np.arctan(factor * tan(25))), 30 * factor]])
    mean, sd = fitted(run, np.array([1.3]), scales=True).predict(scaled)
    assert mean[0] == pytest.approx(1.3 * factor, abs=1e-3)
    assert sd[0] < 1e-3
    assert fitted(run, np.array([1.3])).predict(scaled)[1][0] > 0.2 * abs(factor - 1)


def test_cross_validation_keeps_the_bare_trend_only_for_a_linear_srf():
    rows, srf = sample(25)
    assert fitted(rows, srf).chosen.prior.name == "physical trend"
    assert "Gaussian process" in fitted(rows, np.minimum(srf, 0.6 + 0.4 * srf)).chosen.prior.name


def test_a_noisy_solver_is_smoothed_and_not_interpolated():
    (rows, srf), (fresh, truth) = sample(40), sample(500, seed=1)
    surrogate = fitted(rows, srf + np.random.default_rng(2).normal(0, 0.02, 40), noisy=True)
    assert surrogate.chosen.noise == 0.02
    assert np.std(surrogate.mean(fresh) - truth) < 0.01


@pytest.mark.parametrize(
    ("outcome", "reading"),
    [
        (Outcome("stable"), (1, np.inf)),
        (Outcome("collapsed"), (-np.inf, 1)),
        (Outcome("stable", srf=1.2), (1.2, 1.2)),
        (Outcome("stable", srf_bracket=(1.5, None)), (1.5, np.inf)),
        (Outcome("inconclusive"), None),
        (Outcome("error", reason="timeout"), None),
    ],
)
def test_only_a_verdict_or_an_srf_counts_as_a_reading(outcome, reading):
    assert srf_reading(outcome) == reading


def test_a_likelihood_far_too_sharp_for_plain_weighting_is_still_sampled():
    centre, sd = np.array([0.3, 0.5, 0.8]), 0.004
    bounds = np.array([[0.0] * 4, [1.0] * 4])

    def likelihood(points):
        return -(((points[:, :3] - centre) / sd) ** 2).sum(axis=1) / 2

    (cloud,) = assimilate(bounds, [likelihood], THOROUGH, np.random.default_rng(0))
    low, high = cloud.quantiles([0.05, 0.95])
    assert low[:3] == pytest.approx(centre - 1.645 * sd, abs=0.25 * sd)
    assert high[:3] == pytest.approx(centre + 1.645 * sd, abs=0.25 * sd)
    assert (low[3], high[3]) == pytest.approx((0.05, 0.95), abs=0.03)
    assert cloud.share_kept == pytest.approx((sd * np.sqrt(2 * np.pi * np.e)) ** 3, rel=0.4)
