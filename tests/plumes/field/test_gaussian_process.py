"""The Gaussian process for model discrepancy, on surveys whose meander is known."""

import numpy as np
import pytest

from benchmarks.aquifer_sites import compute_steady_leak, simulate_meandering_survey
from helpers import find_sources
from helpers.plumes import Normal


@pytest.mark.parametrize(("amplitude", "expected_range"), [(0, (0, 0)), (10, (5, 6))])
def test_meander_is_detected_and_noise_is_not(amplitude, expected_range):
    options = {"kind": "steady", "propagators": Normal(), "known": {"decay": 0}, "max_count": 1}
    sites = [simulate_meandering_survey(1, seed, amplitude) for seed in range(6)]
    tables = [find_sources(site.readings, **options).checks() for site in sites]
    detected_count = sum(not table.loc["smooth discrepancy", "passed"] for table in tables)
    assert expected_range[0] <= detected_count <= expected_range[1]


def test_forecast_allows_for_a_smooth_relative_error():
    options = {"kind": "steady", "propagators": Normal(), "known": {"decay": 0}, "max_count": 2}
    is_covered = []
    for seed in range(4):
        site = simulate_meandering_survey(1, seed, amplitude=0)
        readings = site.readings.query("not censored")
        factor = np.exp(0.15 * np.sin(readings["x"] / 30 + readings["y"] / 20 + seed))
        result = find_sources(readings.assign(value=readings["value"] * factor), **options)
        exact = factor * compute_steady_leak(
            *(readings[["x", "y"]] - site.locations[0]).T.to_numpy()
        )
        forecast = result.predict(readings)
        assert result.determined and np.median(forecast["high"] / exact) < 2
        is_covered += list(exact.between(forecast["low"], forecast["high"]))
    assert np.mean(is_covered) > 0.85
