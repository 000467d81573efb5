"""The physics of real experiments, and the faults of real sensors, against exact solutions.

Each tolerance is several standard errors, so no test depends on its draw of the noise. The coverage
of the intervals is tested in test_rates.py.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.special import erfc, erfcx

from benchmarks.heat_rates import simulate_case
from helpers import estimate_diffusivity, soil_readings
from helpers.heat import rod_readings, rod_temperature
from helpers.heat.field.screening import flag_constant_runs, interpolate_spikes

COLD_ENDS, IDEAL = {0.0: 0.0, 1.0: 0.0}, {"loss": 0, "speed": 0}
DAY, SOIL_DIFFUSIVITY = 86_400.0, 6e-7
DEPTHS, HOURS = np.array([0.04, 0.09, 0.15, 0.21, 0.28]), 3600.0 * np.arange(60)
ROD_X, ROD_T = np.linspace(0.1, 0.9, 5), np.linspace(0, 1, 21)
OMEGA, AMPLITUDES = 2 * np.pi / (DAY * np.array([0.5, 1, 3.7])), np.array([1.5j, 5, 2])


def build_readings(x, t, exact, noise, seed=0):
    x, t = (axis.ravel() for axis in np.meshgrid(x, t, indexing="ij"))
    value = np.random.default_rng(seed).normal(exact.ravel(), noise)
    return pd.DataFrame({"x": x, "t": t, "value": value})


def compute_ground(x=DEPTHS, t=HOURS, speed=0.0, loss=0.0, a=SOIL_DIFFUSIVITY):
    k = (np.sqrt(speed**2 + 4 * a * (loss + 1j * OMEGA)) - speed) / (2 * a)
    return 11 + ((AMPLITUDES * np.exp(-np.outer(x, k))) @ np.exp(1j * np.outer(OMEGA, t))).real


def assert_accurate(fit, truth=SOIL_DIFFUSIVITY, rtol=0.05, name="diffusivity"):
    """The estimate is determined and within `rtol`, and its interval within twice that."""
    estimate, low, high = fit.summary().loc[name]
    assert fit.determined, fit.verdict
    assert estimate == pytest.approx(truth, rel=rtol)
    assert (high - low) / 2 <= 2 * rtol * abs(truth)


def get_failed_checks(fit):
    return list(fit.checks().query("not passed").index)


def test_heat_loss_biases_the_ideal_model_but_not_the_default():
    exact = rod_temperature(ROD_X[:, None], ROD_T) * np.exp(-0.3 * ROD_T)
    readings = build_readings(ROD_X, ROD_T, exact, 0.003)
    assert estimate_diffusivity(readings, ends=COLD_ENDS, known={"loss": 0}).estimate > 0.11
    fit = estimate_diffusivity(readings, ends=COLD_ENDS)
    assert_accurate(fit, 0.1)
    assert_accurate(fit, 0.3, 0.2, "loss")


def test_negative_loss_fails_the_check_of_active_bounds_or_widens_the_interval():
    exact = rod_temperature(ROD_X[:, None], ROD_T) * np.exp(0.2 * ROD_T)
    tables = [build_readings(ROD_X, ROD_T, exact, 0.002, seed) for seed in range(5)]
    fits = [estimate_diffusivity(table, ends=COLD_ENDS) for table in tables]
    assert all(fit.model_fits is False or fit.low < 0.1 < fit.high for fit in fits)
    assert any("active bounds" in get_failed_checks(fit) for fit in fits)


def test_negative_loss_too_slight_to_detect_widens_the_interval():
    """The loss is about 1.5 standard errors below its bound."""
    exact = rod_temperature(ROD_X[:, None], ROD_T) * np.exp(0.1 * ROD_T)
    tables = [build_readings(ROD_X, ROD_T, exact, 0.012, seed) for seed in range(30)]
    fits = [estimate_diffusivity(table, ends=COLD_ENDS, known={"speed": 0}) for table in tables]
    assert sum(fit.determined and fit.low < 0.1 < fit.high < 1.6 * fit.low for fit in fits) >= 22


def test_strong_flow_between_held_ends_is_fitted():
    x = ROD_X[:, None]
    exact = rod_temperature(x, ROD_T) * np.exp(0.3 * x / 0.2 - 0.3**2 * ROD_T / 0.4)
    fit = estimate_diffusivity(build_readings(ROD_X, ROD_T, exact, 0.005), ends=COLD_ENDS)
    assert_accurate(fit, 0.1, 0.1)
    assert_accurate(fit, 0.3, 0.1, "speed")


@pytest.mark.parametrize("speed", [-8e-6, 5e-6])
def test_seepage_and_loss_are_fitted_together(speed):
    exact = compute_ground(speed=speed, loss=1e-5)
    fit = estimate_diffusivity(build_readings(DEPTHS, HOURS, exact, 0.005))
    assert_accurate(fit)
    assert_accurate(fit, speed, 0.15, "speed")


def test_strong_upwelling_is_not_diagnosed_as_a_sensor_fault():
    x = np.array([0.01, 0.04, 0.08, 0.2])
    readings = build_readings(x, HOURS, compute_ground(x, speed=-2e-5), 0.01).round({"value": 2})
    fit = estimate_diffusivity(readings, known={"loss": 0})
    assert_accurate(fit, rtol=0.12)
    assert not fit.readings["outlier"].any()


def test_known_diffusivity_leaves_the_speed_to_be_fitted():
    readings = build_readings(DEPTHS, HOURS, compute_ground(speed=2e-6), 0.01)
    fit = estimate_diffusivity(readings, known={"diffusivity": SOIL_DIFFUSIVITY, "loss": 0})
    assert list(fit.summary().loc["diffusivity"]) == [SOIL_DIFFUSIVITY] * 3
    assert_accurate(fit, 2e-6, 0.05, "speed")


def test_front_at_a_peclet_number_of_200():
    x, t = np.linspace(10, 22, 5)[:, None], np.arange(2, 12, 0.15)
    ahead, behind = ((x + sign * 2.5 * t) / np.sqrt(4 * 0.15 * t) for sign in (-1, 1))
    exact = (erfc(ahead) + erfcx(behind) * np.exp(-(ahead**2))) / 2
    fit = estimate_diffusivity(build_readings(x, t, exact, 0.005))
    assert_accurate(fit, 0.15, 0.15)
    assert_accurate(fit, 2.5, 0.03, "speed")


def test_step_at_an_end_between_two_readings():
    x, t = np.linspace(13, 89, 5)[:, None], np.linspace(0, 280, 90)
    exact = 20 + 50 * erfc(x / np.sqrt(4 * 30 * np.maximum(t - 45, 1e-9)))
    assert_accurate(estimate_diffusivity(build_readings(x, t, exact, 0.05)), 30, 0.04)


@pytest.mark.parametrize("hours", [4, 6])
def test_coarse_sampling_does_not_turn_the_daily_wave_into_noise(hours):
    t = 3600.0 * hours * np.arange(50)
    fit = estimate_diffusivity(build_readings(DEPTHS, t, compute_ground(t=t), 0.02), known=IDEAL)
    assert_accurate(fit)
    assert fit.noise == pytest.approx(0.02, rel=0.3)


def test_offsets_are_measured():
    offsets = np.array([[0.3], [-0.4], [0.1], [0.4], [-0.2]])
    fit = estimate_diffusivity(build_readings(DEPTHS, HOURS, compute_ground() + offsets, 0.03))
    assert_accurate(fit)
    assert 0.15 < fit.offset < 0.6 and fit.readings["residual"].std() < 0.035


@pytest.mark.parametrize("millimetres", [[2, -1, 1, 0, -3], [-1, -0.5, 0, 0.5, 1]])
def test_displaced_sensors_widen_the_interval(millimetres):
    exact = compute_ground(DEPTHS + 1e-3 * np.array(millimetres))
    fit = estimate_diffusivity(build_readings(DEPTHS, HOURS, exact, 0.002))
    assert 0.8 < fit.low / SOIL_DIFFUSIVITY < 1 < fit.high / SOIL_DIFFUSIVITY < 1.2


@pytest.mark.parametrize(
    ("minutes", "gains"), [([-3, 2, 3, 1, -4], 1.0), (0, [1.01, 0.98, 0.99, 1.0, 1.02])]
)
def test_clock_and_gain_errors_are_fitted(minutes, gains):
    pairs = np.broadcast(DEPTHS, 60.0 * np.array(minutes))
    exact = np.vstack([compute_ground([x], HOURS + delay) for x, delay in pairs])
    readings = build_readings(DEPTHS, HOURS, exact * np.reshape(gains, (-1, 1)), 0.03)
    assert_accurate(estimate_diffusivity(readings, known=IDEAL))


def test_ninth_mode_is_not_fitted_as_drift():
    exact = rod_temperature(ROD_X[:, None], ROD_T, 0.01, [1, 0.5, *[0] * 6, 0.6])
    readings = build_readings(ROD_X, ROD_T, exact, 0.005)
    assert_accurate(estimate_diffusivity(readings, ends=COLD_ENDS, known=IDEAL), 0.01, 0.15)


@pytest.mark.parametrize(
    ("rows", "error"),
    [([0, 60, 120, 180, 240], 70), (range(150, 157), 70), ([30, 179, 270], -2)],
    ids=["first time", "burst", "small"],
)
def test_spikes_are_left_out_and_named(rows, error):
    clean = build_readings(DEPTHS, HOURS, compute_ground(), 0.03).rename(lambda row: row + 1000)
    corrupted = clean.copy()
    corrupted.iloc[list(rows), 2] += error
    fit = estimate_diffusivity(corrupted.sample(frac=1, random_state=0), known={"loss": 0})
    assert sorted(fit.readings.query("outlier").index - 1000) == list(rows)
    assert str(fit.readings.query("outlier").index[0]) in fit.verdict
    assert (fit.readings["fitted"] - clean["value"]).abs().max() < 1
    assert_accurate(fit)


def test_masked_spike_is_found_among_scattered_readings():
    x, t = np.random.default_rng(0).random((2, 60))
    value = np.random.default_rng(1).normal(rod_temperature(x, t), 0.005)
    value[[7, 20]] += [0.5, 20]
    fit = estimate_diffusivity(pd.DataFrame({"x": x, "t": t, "value": value}), ends=COLD_ENDS)
    assert list(fit.readings.query("outlier").index) == [7, 20]
    assert_accurate(fit, 0.1, 0.1)


def test_weather_and_rounding_are_not_flagged():
    assert (
        np.isfinite(interpolate_spikes(*soil_readings()[["x", "t", "value"]].to_numpy().T)).sum()
        <= 5
    )
    rounded = build_readings(DEPTHS, HOURS, compute_ground(), 0.01).round({"value": 1})
    assert not flag_constant_runs(*rounded.to_numpy().T).any()


@pytest.mark.parametrize(("sensor", "start"), [(0, 0), (2, 35), (4, 20)])
def test_stuck_sensor_is_left_out_and_named(sensor, start):
    readings = build_readings(DEPTHS, HOURS, compute_ground(), 0.02)
    rows = np.arange(start, 60) + 60 * sensor
    readings.loc[rows, "value"] = readings.loc[rows[0], "value"]
    fit = estimate_diffusivity(readings, known=IDEAL)
    assert fit.readings.loc[rows, "outlier"].all() and f"x = {DEPTHS[sensor]}" in fit.verdict
    assert set(fit.readings.query("outlier")["x"]) == {DEPTHS[sensor]}
    assert_accurate(fit)


def test_stuck_inner_sensor_is_not_explained_by_an_insulator():
    """A diffusivity near 0 would keep the only inner sensor constant, and fit the other two."""
    x, t = np.array([0.08, 0.18, 0.36]), 7200.0 * np.arange(78)
    readings = build_readings(x, t, compute_ground(x, t, a=3e-7), 0.01)
    readings.loc[94:155, "value"] = readings.loc[94, "value"]
    fit = estimate_diffusivity(readings)
    assert "stuck at one value" in fit.verdict
    assert_accurate(fit, 3e-7, rtol=0.15)


def test_long_burst_in_one_sensor_is_left_out_and_named():
    t = 900.0 * np.arange(200)
    readings, rows = build_readings(DEPTHS, t, compute_ground(t=t), 0.03), np.arange(520, 545)
    readings.loc[rows, "value"] += 33
    fit = estimate_diffusivity(readings, known=IDEAL)
    assert list(fit.readings.query("outlier").index) == list(rows)
    assert "x = 0.15, shifted by an abrupt step" in fit.verdict
    assert_accurate(fit)


def test_sensor_errors_do_not_bias_a_long_record():
    t, x = 7200.0 * np.arange(360), DEPTHS + 1e-3 * np.array([1, -1.5, 1, 0, -2])
    fit = estimate_diffusivity(build_readings(DEPTHS, t, compute_ground(x, t), 0.02))
    assert_accurate(fit, rtol=0.06)


def test_long_record_of_one_pure_wave_sets_no_false_bound():
    t, k = 3600.0 * np.arange(400), np.sqrt(1j * OMEGA[1] / SOIL_DIFFUSIVITY)
    exact = 5 * np.exp(1j * OMEGA[1] * t - k * DEPTHS[:, None]).real
    fit = estimate_diffusivity(build_readings(DEPTHS, t, exact, 0.03))
    assert fit.model_fits and not fit.determined and fit.low < SOIL_DIFFUSIVITY < fit.high


def test_constant_sensor_at_a_held_end_is_kept():
    ends = build_readings([0.0, 1.0], ROD_T, np.zeros(42), 0.0)
    fit = estimate_diffusivity(pd.concat([rod_readings(0.01), ends]), known=IDEAL)
    assert not fit.readings["outlier"].any()
    assert_accurate(fit, 0.1)


@pytest.mark.parametrize("in_air", [slice(14), slice(-9, None)], ids=["start", "end"])
def test_time_in_air_is_left_out_and_named(in_air):
    exact = compute_ground()
    exact[:, in_air] = 20 + 3 * np.sin(OMEGA[1] * HOURS[in_air])
    fit = estimate_diffusivity(build_readings(DEPTHS, HOURS, exact, 0.02), known=IDEAL)
    excluded_times = set(fit.readings.query("outlier")["t"])
    assert set(HOURS[in_air]) <= excluded_times
    assert len(excluded_times) <= len(HOURS[in_air]) + 3
    assert "Left out" in fit.verdict and "the sensor at" not in fit.verdict
    assert_accurate(fit)


def test_sensor_in_air_is_left_out_and_named():
    exact = compute_ground()
    exact[3] = 20 + 3 * np.sin(OMEGA[1] * HOURS)
    fit = estimate_diffusivity(build_readings(DEPTHS, HOURS, exact, 0.02), known=IDEAL)
    assert "the sensor at x = 0.21" in fit.verdict
    assert_accurate(fit)


def test_sensor_in_air_is_not_hidden_by_trimming_the_record():
    """Without its first day this record passes every check, at half the true diffusivity."""
    readings, experiment = simulate_case("loose sensor", 420)
    fit = estimate_diffusivity(readings)
    assert "the sensor at" in fit.verdict and "before t" not in fit.verdict
    assert_accurate(fit, experiment.diffusivity, rtol=0.1)


def compute_layered_ground(interface_depth, x=DEPTHS, t=HOURS):
    """Below the interface the diffusivity is doubled, so part of each wave is reflected."""
    k, upper = np.sqrt(1j * OMEGA / SOIL_DIFFUSIVITY), np.minimum(x, interface_depth)[:, None]
    reflected = (1 - 2**0.5) / (1 + 2**0.5) * np.exp(k * (upper - 2 * interface_depth))
    shape = (np.exp(-k * upper) + reflected) * np.exp(-k / 2**0.5 * (x[:, None] - upper))
    return ((AMPLITUDES * shape) @ np.exp(1j * np.outer(OMEGA, t))).real


@pytest.mark.parametrize("method", ["least_squares", "pinn"])
def test_layers_that_sensor_effects_can_imitate_fail_their_own_check(method):
    x, t = np.array([0.05, 0.1, 0.15, 0.2, 0.3]), 3600.0 * np.arange(96)
    readings = build_readings(x, t, compute_layered_ground(0.175, x, t), 0.02)
    fit = estimate_diffusivity(readings, method=method)
    assert get_failed_checks(fit) == ["layers"] and not fit.model_fits
    assert SOIL_DIFFUSIVITY < fit.estimate < 2 * SOIL_DIFFUSIVITY


@pytest.mark.parametrize("interface_depth", [0.14, 0.11])
def test_two_layers_do_not_fit(interface_depth):
    exact = compute_layered_ground(interface_depth)
    fit = estimate_diffusivity(build_readings(DEPTHS, HOURS, exact, 0.03))
    assert not fit.model_fits and not fit.determined and "layers" in fit.verdict
    assert SOIL_DIFFUSIVITY < fit.estimate < 2 * SOIL_DIFFUSIVITY


def test_diffusivity_that_changes_with_time_fails_the_comparison_of_halves():
    x = np.linspace(0.04, 0.2, 5)
    scaled_time = HOURS + 0.8 * np.maximum(HOURS - HOURS[30], 0)  # a larger a is a faster clock
    fit = estimate_diffusivity(build_readings(x, HOURS, compute_ground(x, scaled_time), 0.003))
    assert "halves agree" in get_failed_checks(fit) and not fit.model_fits


def test_random_walks_give_no_estimate():
    walks = np.random.default_rng(0).normal(size=(5, 21)).cumsum(axis=1)
    fit = estimate_diffusivity(build_readings(ROD_X, ROD_T, walks, 0.0), known=IDEAL)
    assert "unexplained variation" in get_failed_checks(fit) and np.isnan(fit.estimate)


def test_one_month_of_an_annual_wave_gives_a_wide_interval():
    x, t = np.array([2.0, 4, 7, 10])[:, None], np.arange(0, 27 * DAY, DAY / 2)
    omega = 2 * np.pi / (365 * DAY)
    k = np.sqrt(omega / (2 * SOIL_DIFFUSIVITY))
    exact = 8 * np.exp(-k * x) * np.sin(omega * (t + 100 * DAY) - k * x)
    fit = estimate_diffusivity(build_readings(x, t, exact, 0.003).round({"value": 2}))
    assert fit.model_fits and fit.low < SOIL_DIFFUSIVITY < fit.high and fit.high > 4 * fit.low


def test_one_mode_determines_the_diffusivity_only_if_the_loss_is_known():
    exact = rod_temperature(ROD_X[:, None], ROD_T, amplitudes=[1]) * np.exp(-0.4 * ROD_T)
    readings = build_readings(ROD_X, ROD_T, exact, 0.005)
    fit = estimate_diffusivity(readings, ends=COLD_ENDS)
    assert not fit.determined and fit.low < 0.1 < fit.high
    known = {"loss": 0.4, "ambient": 0, "speed": 0}
    assert_accurate(estimate_diffusivity(readings, ends=COLD_ENDS, known=known), 0.1, 0.02)


def test_outer_sensor_that_was_read_at_other_times_gives_no_estimate():
    x = np.repeat([11.0, 17, 23], 12)
    t = x / 2.5 + np.tile(np.linspace(-1.3, 1.7, 12), 3)
    value = erfc((x - 2.5 * t) / np.sqrt(0.52 * t)) / 2
    fit = estimate_diffusivity(pd.DataFrame({"x": x, "t": t, "value": value}))
    assert (fit.low, fit.high) == (0, np.inf) and get_failed_checks(fit) == ["gaps at the ends"]


def test_reversing_x_changes_only_the_sign_of_the_speed():
    readings = build_readings(DEPTHS, HOURS, compute_ground(speed=2e-6), 0.03)
    down, up = (estimate_diffusivity(each) for each in (readings, readings.assign(x=-readings.x)))
    assert (up.low, up.high, up.noise) == pytest.approx((down.low, down.high, down.noise), 1e-3, 0)
    speeds = [fit.summary().loc["speed", "estimate"] for fit in (down, up)]
    assert speeds == pytest.approx([2e-6, -2e-6], rel=0.2)


def test_long_record_with_a_gap():
    t = 3600.0 * np.r_[0:120, 900:960]
    fit = estimate_diffusivity(build_readings(DEPTHS, t, compute_ground(t=t), 0.03))
    assert_accurate(fit, rtol=0.03)
    assert fit.noise == pytest.approx(0.03, rel=0.1)


def test_readings_keep_their_order_and_get_their_fit():
    readings = rod_readings(0.02).sample(frac=1, random_state=0)
    table = estimate_diffusivity(readings, ends=COLD_ENDS).readings
    pd.testing.assert_frame_equal(table[["x", "t", "value"]], readings)
    assert np.abs(table["fitted"] - rod_temperature(readings.x, readings.t)).max() < 0.04
    assert np.allclose(table["fitted"] + table["residual"], readings["value"])
    assert not table["outlier"].any()
