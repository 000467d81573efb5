import numpy as np
import pytest

from helpers.inference import (
    cramer_rao_bound,
    improvement,
    lag_one_correlation,
    sandwich_errors,
    sensitivities,
)


def test_sensitivities_match_analytic_derivatives():
    t = np.linspace(0, 2, 9)
    actual = sensitivities(lambda p: p[0] * np.exp(-p[1] * t) + p[2], [3.0, 0.5, 0.0])
    expected = np.column_stack([np.exp(-t / 2), -3 * t * np.exp(-t / 2), np.ones(9)])
    np.testing.assert_allclose(actual, expected, atol=1e-8)


def test_sensitivities_far_from_the_origin():
    assert sensitivities(lambda p: np.sin(p - 4e6), [4e6], [1.0])[0, 0] == pytest.approx(1)


def test_bound_is_the_inverse_of_the_fisher_matrix():
    rng = np.random.default_rng(0)
    jacobian, noise = rng.normal(size=(30, 4)) * [1, 1e6, 1e-6, 1], rng.uniform(1, 3, 30)
    fisher = jacobian.T / noise**2 @ jacobian
    expected = np.sqrt(np.diag(np.linalg.inv(fisher)))
    np.testing.assert_allclose(cramer_rao_bound(jacobian, noise), expected)


def test_only_the_confounded_parameters_are_unbounded():
    t = np.linspace(-1, 1, 25)
    bounds = cramer_rao_bound(np.column_stack([t, 2 * t, 0 * t, np.ones(25)]), 1.0)
    np.testing.assert_allclose(bounds, [np.inf, np.inf, np.inf, 0.2])


def test_sandwich_errors_match_the_scatter_under_heteroscedastic_noise():
    t = np.linspace(0, 1, 300)
    design = np.column_stack([np.ones(300), t])
    values = np.random.default_rng(0).normal(0, t**4, (400, 300)).T
    estimates = np.linalg.lstsq(design, values)[0]
    errors = [sandwich_errors(design, residuals) for residuals in (values - design @ estimates).T]
    np.testing.assert_allclose(np.mean(errors, axis=0), estimates.std(axis=1), rtol=0.1)


def test_lag_one_correlation_follows_each_sensor_in_time():
    rng = np.random.default_rng(0)
    innovations = rng.normal(size=(4, 2001))
    residuals = (
        innovations[:, 1:] + innovations[:, :-1]
    ).ravel()  # a moving average: correlation 1/2
    sensors, times = (axis.ravel() for axis in np.indices((4, 2000)))
    order = rng.permutation(8000)
    actual = lag_one_correlation(residuals[order], sensors[order], times[order])
    assert actual == pytest.approx(0.5, abs=0.03)


def test_improvement_has_unit_mean_under_the_null_with_heteroscedastic_noise():
    signal = np.exp(-np.linspace(0, 10, 1000))
    extra = signal**2 / np.linalg.norm(signal**2)
    draws = np.random.default_rng(0).normal(signal, 0.03 * signal, (500, 1000))
    actual = [improvement(y, signal, signal + extra * (extra @ (y - signal))) for y in draws]
    assert np.mean(actual) == pytest.approx(1, abs=0.2)
