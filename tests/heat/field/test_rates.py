"""Rates over many small simulated cases. benchmarks/heat_rates.py measures them more precisely.

A calibrated estimator falls below each minimum count with a probability of about 1% or less.
"""

import numpy as np
import pytest

from benchmarks.heat_rates import measure_rates
from helpers import estimate_diffusivity
from helpers.heat import rod_readings, sine_modes

COLD_ENDS, IDEAL = {0.0: 0.0, 1.0: 0.0}, {"loss": 0, "speed": 0}


@pytest.mark.parametrize("method", ["least_squares", "pinn"])
def test_intervals_cover_and_approach_the_cramer_rao_bound(method):
    fits = [
        estimate_diffusivity(rod_readings(0.05, seed), method=method, ends=COLD_ENDS, known=IDEAL)
        for seed in range(20)
    ]
    assert sum(fit.determined and fit.low < 0.1 < fit.high for fit in fits) >= 16
    x, t, _ = rod_readings().to_numpy().T
    modes = sine_modes(x, t, 0.1, 2)
    jacobian = np.column_stack([-(np.pi**2) * t * (modes @ [1, 2]), modes])
    bound = 0.05 * np.sqrt(np.linalg.inv(jacobian.T @ jacobian)[0, 0])
    assert 0.95 < np.median([fit.high - fit.low for fit in fits]) / (3.92 * bound) < 1.3
    assert np.median([fit.noise for fit in fits]) == pytest.approx(0.05, rel=0.1)


def test_intervals_cover_with_autocorrelated_errors():
    readings, lags = rod_readings(), abs(np.arange(21)[:, None] - np.arange(21))
    errors = np.random.default_rng(0).multivariate_normal(np.zeros(21), 0.9**lags, (12, 5))
    tables = [readings.assign(value=readings.value + 0.03 * each.ravel()) for each in errors]
    fits = [estimate_diffusivity(table, ends=COLD_ENDS, known=IDEAL) for table in tables]
    assert sum(fit.determined and fit.low < 0.1 < fit.high < 2 * fit.low for fit in fits) >= 9


@pytest.mark.parametrize("seed", [26, 49])
def test_drift_is_not_blamed_on_correct_ends(seed):
    """In these draws, free ends would absorb enough of the drift to halve the error."""
    readings, lags = rod_readings(), abs(np.arange(21)[:, None] - np.arange(21))
    innovations = np.random.default_rng([seed, 1]).normal(0, 0.05, (5, 21))
    readings["value"] += (innovations @ np.linalg.cholesky(0.9**lags).T).ravel()
    fit = estimate_diffusivity(readings, ends=COLD_ENDS)
    assert "set aside" not in fit.verdict and fit.determined and fit.low < 0.1 < fit.high


@pytest.mark.parametrize(
    ("kinds", "case_count", "min_covered", "max_half_width"),
    [
        (["rod with flow", "hot patch"], 6, 0.7, 0.2),
        (["ground", "clock trend", "three clocks"], 2, 0.6, 0.3),
    ],
    ids=["rods", "clocks"],
)
def test_default_settings_cover_random_experiments(kinds, case_count, min_covered, max_half_width):
    rates = measure_rates(case_count, first_seed=0, kinds=kinds).mean()
    assert rates["wrong"] < 0.1 and rates["covered"] >= min_covered
    assert rates["half_width"] < max_half_width
