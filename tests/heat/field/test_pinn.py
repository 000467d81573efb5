"""What is particular to the PINN. test_estimate.py and test_rates.py try both methods."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from helpers import estimate_diffusivity
from helpers.heat import HEAT, Equation, Parameter, rod_readings, rod_temperature

COLD_ENDS, IDEAL = {0.0: 0.0, 1.0: 0.0}, {"loss": 0, "speed": 0}
ROD_X, ROD_T = np.linspace(0.1, 0.9, 5), np.linspace(0, 1, 21)
DEPTHS, DAY = np.array([0.05, 0.1, 0.15, 0.2, 0.3]), 86_400.0

estimate_by_pinn = partial(estimate_diffusivity, method="pinn")


def simulate_readings(solution, positions, times, noise):
    x, t = (axis.ravel() for axis in np.meshgrid(positions, times, indexing="ij"))
    value = np.random.default_rng(0).normal(solution(x, t), noise)
    return pd.DataFrame({"x": x, "t": t, "value": value})


def compute_ground(x, t, speed=0.0, periods=(1, 0.5, 3.3)):
    """Sum waves of these periods in days, in ground of diffusivity 5e-7."""
    omega = 2 * np.pi / (DAY * np.array(periods))
    k = (np.sqrt(speed**2 + 4j * omega * 5e-7) - speed) / (2 * 5e-7)
    return 12 + np.exp(1j * np.outer(t, omega) - np.outer(x, k)).real @ [4, 1, 2][: len(periods)]


def assert_accurate(fit, truth, rtol, name="diffusivity"):
    """The estimate is determined and within `rtol`, and its interval within twice that."""
    estimate, low, high = fit.summary().loc[name]
    assert fit.determined, fit.verdict
    assert estimate == pytest.approx(truth, rel=rtol)
    assert (high - low) / 2 <= 2 * rtol * abs(truth)


def test_streambed_with_offsets_and_a_spike():
    times = np.arange(0, 3 * DAY, 3600)
    readings = simulate_readings(partial(compute_ground, speed=4e-6), DEPTHS, times, 0.03)
    readings["value"] += np.repeat([0.5, -0.6, 0.1, 0.7, -0.4], 72)
    readings.loc[100, "value"] = 85
    fit = estimate_by_pinn(readings)
    assert_accurate(fit, 5e-7, 0.05)
    assert_accurate(fit, 4e-6, 0.1, "speed")
    assert 0.2 < fit.offset < 1 and list(fit.readings.query("outlier").index) == [100]


def test_readings_beyond_the_training_subsample_narrow_the_interval():
    readings = simulate_readings(rod_temperature, ROD_X, np.linspace(0, 1, 300), 0.02)
    fit = estimate_by_pinn(readings, ends=COLD_ENDS, known=IDEAL)
    reference = estimate_diffusivity(readings, ends=COLD_ENDS, known=IDEAL)
    assert_accurate(fit, 0.1, 0.015)
    assert fit.high - fit.low < 1.3 * (reference.high - reference.low)


def test_nonlinear_term_gets_an_interval():
    def compute_residual(jet, x, t, p):
        return jet.u_t + p["drag"] * jet.u * jet.u_x - p["diffusivity"] * jet.u_xx

    def compute_cole_hopf(x, t):
        decay = np.exp(-0.1 * np.pi**2 * t)
        return 0.4 * np.pi * decay * np.sin(np.pi * x) / (1.5 + decay * np.cos(np.pi * x))

    equation = Equation((HEAT.parameters[0], Parameter("drag", (0, 9), (0, 2))), compute_residual)
    readings = simulate_readings(compute_cole_hopf, ROD_X, ROD_T, 0.005)
    fit = estimate_by_pinn(readings, ends=COLD_ENDS, equation=equation)
    assert_accurate(fit, 0.1, 0.03)
    assert_accurate(fit, 0.5, 0.2, "drag")


def test_high_modes_get_a_larger_network():
    readings = simulate_high_modes([1, 0, 0.3, *[0] * 5, 0.06])
    assert_accurate(estimate_by_pinn(readings, ends=COLD_ENDS, known=IDEAL), 0.01, 0.07)


def simulate_high_modes(amplitudes):
    solution = partial(rod_temperature, diffusivity=0.01, amplitudes=amplitudes)
    return simulate_readings(solution, np.linspace(0.04, 0.96, 14), ROD_T, 0.01)


def test_strong_seventh_mode_is_fitted_with_an_unknown_loss():
    readings = simulate_high_modes([1, 0, 0.5, 0, 0, 0, 0.6])
    assert_accurate(estimate_by_pinn(readings, ends=COLD_ENDS), 0.01, 0.04)


def test_networks_that_miss_a_ninth_mode_do_not_blame_the_equation():
    readings = simulate_high_modes([1, 0, 0.3, *[0] * 5, 0.6])
    assert_accurate(estimate_diffusivity(readings, ends=COLD_ENDS), 0.01, 0.04)
    fit = estimate_by_pinn(readings, ends=COLD_ENDS)
    assert fit.model_fits and fit.low < 0.01 < fit.high
    assert fit.determined or "try least squares" in fit.verdict


@pytest.mark.parametrize("t", [np.linspace(0, 0.2, 30), np.linspace(0, 0.65, 80)])
def test_fast_modes_are_not_fitted_as_a_loss(t):
    solution = partial(rod_temperature, diffusivity=1, amplitudes=[30, -8, 6, 3])
    x = [0.1, 0.28, 0.43, 0.65, 0.78, 0.92]
    assert_accurate(
        estimate_by_pinn(simulate_readings(solution, x, t, 0.1), ends=COLD_ENDS), 1, 0.04
    )


def test_excluded_first_time_has_no_influence():
    readings = simulate_readings(partial(rod_temperature, diffusivity=2), ROD_X, ROD_T, 0.005)
    corrupted = readings.assign(value=readings.value.mask(readings.t == 0, 85.0))
    fit, reference = (
        estimate_by_pinn(each, ends=COLD_ENDS, known=IDEAL)
        for each in (corrupted, readings.query("t > 0"))
    )
    assert_accurate(fit, 2, 0.1)
    assert (fit.low, fit.high) == pytest.approx((reference.low, reference.high), rel=0.02)


def test_wide_interval_matches_least_squares():
    fit, reference = (
        estimate_diffusivity(rod_readings(0.2), method=method, ends=COLD_ENDS, known=IDEAL)
        for method in ("pinn", "least_squares")
    )
    assert fit.determined
    assert (fit.low, fit.high) == pytest.approx((reference.low, reference.high), rel=0.06)


def test_borderline_flow_is_decided_as_by_least_squares():
    """In this draw the two bases' score statistics lie on either side of the critical value."""
    fit, reference = (
        estimate_diffusivity(rod_readings(0.05, 40), method=method, ends=COLD_ENDS)
        for method in ("pinn", "least_squares")
    )
    assert fit.determined and fit.low < 0.1 < fit.high
    assert fit.estimate == pytest.approx(reference.estimate, rel=0.1)


def test_one_frequency_determines_the_diffusivity_only_if_loss_and_speed_are_known():
    times = np.arange(0, 2 * DAY, 3600)
    readings = simulate_readings(partial(compute_ground, periods=[1]), DEPTHS, times, 0.03)
    assert not estimate_by_pinn(readings).determined
    assert_accurate(estimate_by_pinn(readings, known=IDEAL), 5e-7, 0.03)


def test_too_few_and_too_many_readings():
    assert "fewer than" in estimate_by_pinn(rod_readings(0.02).iloc[::20], ends=COLD_ENDS).verdict
    x, t = np.linspace(0, 1, 11), np.linspace(0, 1, 4600)
    with pytest.raises(ValueError, match="at most 50,000"):
        estimate_by_pinn(simulate_readings(rod_temperature, x, t, 0.01))
