"""`find_sources` with the physics given. test_selection.py leaves the physics open."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from helpers import find_sources, read_readings
from helpers.inference import cramer_rao_bound, sensitivities
from helpers.plumes import FBM, Medium, Plume, Source, match_sources, paper_plume, paper_readings

TWO_SPILLS = Plume(
    Medium(alpha=0.8, speed=0.04, direction=20.0, D_long=0.005, D_trans=0.00125),
    (Source(-0.1, 0.1, 0.6), Source(-0.3, -0.3, 0.3)),
    release_time=-5.0,
)
ONE_SPILL = replace(TWO_SPILLS, sources=TWO_SPILLS.sources[:1])
WELL_COUNT = 30
NO_DECAY = {"decay": 0}


def with_sources(*sources):
    return replace(TWO_SPILLS, sources=sources)


def simulate_readings(plume, seed=0, times=20):
    """Read the paper's wells at random times, with a noise fraction of 0.03 and floor of 0.005."""
    readings, rng = paper_readings(plume, times=times), np.random.default_rng(seed)
    readings["t"] = rng.uniform(0, 30, len(readings))
    exact = plume.concentration(readings["x"], readings["y"], readings["t"])
    return readings.assign(value=exact + rng.normal(0, np.hypot(0.03 * exact, 0.005)))


def find_spills(readings, **options):
    defaults = {"release_time": -5.0, "kind": "point", "propagators": [FBM()]}
    return find_sources(readings, **defaults | options)


def compute_coverage(results, truth):
    """Return the fraction of all 95% intervals that contain the true value."""
    is_covered = []
    for result in results:
        expected = match_sources(truth, result.plume).parameters()
        table = result.summary().loc[expected.index]
        is_covered += list(expected.between(table["low"], table["high"]))
    return np.mean(is_covered)


def list_failed_checks(result):
    return list(result.checks().query("not passed").index)


@pytest.fixture(scope="module")
def two_spills():
    return find_spills(simulate_readings(TWO_SPILLS))


def test_result_reports_the_sources_the_noise_and_the_evidence(two_spills):
    assert (two_spills.count, two_spills.determined, two_spills.model_fits) == (2, True, True)
    assert list(two_spills.summary().index) == list(TWO_SPILLS.parameters().index)
    np.testing.assert_allclose(two_spills.plume.parameters(), TWO_SPILLS.parameters(), rtol=0.05)
    assert two_spills.errors.fraction == pytest.approx(0.03, rel=0.2)
    assert two_spills.errors.floor == pytest.approx(0.005, rel=0.2)
    passed = two_spills.evidence().eval("likelihood_ratio > critical_value")
    assert passed.tolist() == [False, True, True, False]
    assert "show 2 instant spills" in repr(two_spills)
    assert "strength_2" in two_spills._repr_html_()


def test_checks_table_explains_the_flags_and_the_verdict(two_spills):
    assert not list_failed_checks(two_spills) and (two_spills.checks()["message"] == "").all()
    result = find_spills(simulate_readings(TWO_SPILLS), max_count=1)
    assert result.verdict.startswith("Raise `max_count`")
    checks = result.checks()
    assert checks.loc["count", ["statistic", "threshold", "passed"]].tolist() == [1, 1, False]
    assert checks.loc["count", "message"] in result.verdict
    assert "do not report a count" in result.verdict
    flags = checks.groupby("decides")["passed"].all().to_dict()
    assert flags == {"determined": result.determined, "model_fits": result.model_fits}
    assert np.isinf(result.predict(result.readings)["high"]).all()


def test_intervals_have_their_nominal_coverage():
    records = (simulate_readings(ONE_SPILL, seed, times=8) for seed in range(25))
    results = [find_spills(readings, known=NO_DECAY, max_count=2) for readings in records]
    assert 0.89 < compute_coverage(results, ONE_SPILL) < 0.99


def add_backgrounds(readings, rng):
    levels = np.repeat(rng.uniform(0, 0.1, WELL_COUNT), len(readings) // WELL_COUNT)
    return readings.assign(value=readings["value"] + levels)


def add_declared_noise(readings, rng):
    sigma = np.where(readings.index % 2, 0.005, 1.0)
    return readings.assign(value=rng.normal(readings["value"], sigma * (sigma == 1)), sigma=sigma)


def jitter_locations(readings, rng):
    return readings.assign(x=readings["x"] + rng.uniform(-1e-6, 1e-6, len(readings)))


def keep_four_wells(readings, rng):
    return readings.query("x in (0.2, 0.6) and y in (0.2, 0.4)")


def keep_all_rows(readings, rng):
    return readings


@pytest.mark.parametrize(
    ("truth", "modify", "options"),
    [
        (TWO_SPILLS, add_backgrounds, {}),
        (ONE_SPILL, add_declared_noise, {}),
        (ONE_SPILL, jitter_locations, {}),
        (ONE_SPILL, keep_four_wells, {"known": {"direction": 20.0, "alpha": 0.8}}),
        (with_sources(Source(-0.1, 0.1, 0.1, duration=8.0)), keep_all_rows, {"kind": "sustained"}),
        (
            with_sources(Source(-0.1, 0.1, 8, length=0.35, width=0.2)),
            keep_all_rows,
            {"kind": "rectangle"},
        ),
    ],
    ids=["backgrounds", "sigma", "no repeat readings", "four wells", "sustained", "rectangle"],
)
def test_counts_are_right_and_intervals_are_narrow_and_cover(truth, modify, options):
    right = []
    for seed in range(4):
        readings = modify(simulate_readings(truth, seed), np.random.default_rng([seed, 1]))
        result = find_spills(readings, **{"known": NO_DECAY} | options)
        assert result.count == len(truth.sources) or not result.determined
        if result.determined and result.model_fits:
            right.append(result)
            assert result.summary().eval("high - low").filter(regex="^[xy]_").max() < 0.1
    assert len(right) >= 3 and compute_coverage(right, truth) > 0.8


def test_result_is_invariant_to_units_origin_and_row_order(two_spills):
    readings, origin = simulate_readings(TWO_SPILLS), pd.Timestamp("1990-01-01")
    converted = readings.assign(
        x=512_000 + 1000 * readings["x"],
        y=4_100_000 + 1000 * readings["y"],
        t=origin + pd.to_timedelta(readings["t"] * 365, "D"),
        value=readings["value"] * 1e-9,
    ).sample(frac=1, random_state=0)
    result = find_spills(converted, release_time=origin - pd.Timedelta(5 * 365, "D"))
    table, expected = result.summary(), two_spills.summary()
    np.testing.assert_allclose(table.loc["x_2"], 512_000 + 1000 * expected.loc["x_2"], atol=0.3)
    np.testing.assert_allclose(table.loc["speed"], expected.loc["speed"] * 1000 / 365, rtol=1e-3)
    np.testing.assert_allclose(result.resolution, two_spills.resolution * [1000, 1], rtol=0.02)
    assert f"{table.loc['y_2', 'low']:.0f}"[:-1] in repr(result)
    assert "Times are in days after 1990-01" in result.verdict
    pd.testing.assert_series_equal(result.readings["value"], converted["value"])


def test_same_seed_gives_the_same_result_and_the_input_is_not_modified(two_spills):
    readings = simulate_readings(TWO_SPILLS)
    summary = find_spills(readings).summary()
    pd.testing.assert_frame_equal(summary, two_spills.summary(), check_exact=True)
    pd.testing.assert_frame_equal(readings, simulate_readings(TWO_SPILLS))


def test_error_model_recovers_gains_backgrounds_and_outliers_under_censoring():
    readings, rng = simulate_readings(TWO_SPILLS, times=40), np.random.default_rng(1)
    value = readings["value"] * np.repeat(rng.normal(1, 0.05, WELL_COUNT), 40) + 0.05
    is_outlier = (rng.random(len(value)) < 0.01) & (value > 0.052)
    value = value.mask(is_outlier, 10 * value)
    result = find_spills(readings.assign(value=value.clip(lower=0.052), censored=value < 0.052))
    assert (result.count, result.model_fits) == (2, True)
    np.testing.assert_allclose(result.plume.parameters(), TWO_SPILLS.parameters(), rtol=0.05)
    assert result.errors.background == pytest.approx(0.05, abs=0.002)
    assert result.errors.gain_spread == pytest.approx(0.05, abs=0.03)
    assert result.readings["outlier"].equals(is_outlier)


def test_error_model_recovers_the_background_of_each_well():
    clean = simulate_readings(ONE_SPILL)
    readings = add_backgrounds(clean, np.random.default_rng(1))
    result, levels = find_spills(readings), readings["value"] - clean["value"]
    assert np.std(result.readings["background"] - levels) < 0.1 * np.std(levels)
    assert result.errors.background_spread == pytest.approx(np.std(levels), rel=0.15)


@pytest.mark.parametrize(("alpha", "count"), [(0.5, 3), (1.8, 5)])
def test_exact_readings_give_the_exact_parameters(alpha, count):
    truth = paper_plume(alpha, count)
    result = find_spills(paper_readings(truth, times=40))
    assert (result.count, result.model_fits) == (count, True)
    estimates = match_sources(result.plume, truth).parameters()
    np.testing.assert_allclose(estimates, truth.parameters(), atol=1e-4)


@pytest.mark.parametrize(
    "draw_values",
    [
        lambda rng, n: np.zeros(n),
        lambda rng, n: np.full(n, 3.0),
        lambda rng, n: rng.normal(size=n),
        lambda rng, n: rng.lognormal(size=n),
        lambda rng, n: rng.normal(size=n).clip(0),
        lambda rng, n: rng.normal(size=n) + np.repeat(rng.normal(size=30), n // 30),
    ],
    ids=["zero", "constant", "normal", "lognormal", "clipped", "unequal backgrounds"],
)
def test_readings_without_a_plume_give_no_source(draw_values):
    readings = simulate_readings(ONE_SPILL)
    result = find_spills(readings.assign(value=draw_values(np.random.default_rng(0), 600)))
    assert (result.count, result.plume, result.resolution) == (0, None, None)
    assert result.summary().empty and (result.model_fits or not result.determined)


def test_no_source_is_determined_only_if_the_readings_could_have_shown_one():
    noise = simulate_readings(ONE_SPILL).assign(value=np.random.default_rng(0).normal(1, 0.1, 600))
    assert find_spills(noise).determined
    assert "readings" in list_failed_checks(find_spills(noise.iloc[::24]))
    assert "wells" in list_failed_checks(find_spills(noise.iloc[:40]))
    censored = noise.assign(value=np.where(noise.index < 3, 9.0, 1.0), censored=noise.index >= 3)
    assert "uncensored readings" in list_failed_checks(find_spills(censored))


def test_patch_of_noisy_wells_is_not_a_source():
    readings = simulate_readings(ONE_SPILL, times=10)
    scale = np.exp(-15 * ((readings["x"] - 0.2) ** 2 + readings["y"] ** 2))
    for seed in range(4):
        value = np.random.default_rng(seed).normal(0, scale)
        assert find_spills(readings.assign(value=value), known=NO_DECAY, max_count=2).count == 0


def test_duration_that_may_be_zero_leaves_the_strength_unbounded():
    table = find_spills(simulate_readings(ONE_SPILL, times=10), kind="sustained").summary()
    assert (table.loc["duration_1", "low"], table.loc["strength_1", "high"]) == (0, np.inf)


def test_interval_spans_both_sides_of_a_single_row_of_wells():
    truth = replace(ONE_SPILL, medium=replace(ONE_SPILL.medium, direction=0.0))
    readings = simulate_readings(truth, times=60).query("y == 0")
    table = find_spills(readings, known=vars(truth.medium)).summary()
    assert table.loc["y_1", "low"] < -0.1 and table.loc["y_1", "high"] > 0.1
    assert table.loc["alpha"].tolist() == [0.8] * 3


def test_zero_speed_leaves_the_direction_undetermined():
    truth = replace(ONE_SPILL, medium=replace(ONE_SPILL.medium, speed=0.0))
    result = find_spills(simulate_readings(truth))
    low, high = result.summary().loc["direction", ["low", "high"]]
    assert high - low == pytest.approx(360) and "Not determined: direction" in result.verdict


def test_fitted_release_time_is_reported_as_dates():
    readings = simulate_readings(ONE_SPILL)
    readings["t"] = pd.Timestamp("1990-01-01") + pd.to_timedelta(readings["t"] * 365, "D")
    verdict = find_spills(readings, release_time=None).verdict
    first, last = re.search(r"between (\S+) and (\S+)\.", verdict).groups()
    assert "1984" < first < "1985-01-02" < last < "1986"


def test_short_late_record_does_not_determine_the_release():
    readings = simulate_readings(ONE_SPILL, times=100).query("t > 29")
    result = find_spills(readings, release_time=None)
    assert "location interval" in list_failed_checks(result)
    assert result.summary().loc["release_time", "low"] < -5


@pytest.mark.parametrize("remote_distance", [1, 20])
def test_spill_of_unknown_age_is_not_located_at_its_cloud(remote_distance):
    def find_in_period(seed, start, end):
        readings = simulate_readings(ONE_SPILL, seed, times=100).query(f"{start} < t < {end}")
        remote = readings[:3].assign(x=-remote_distance, y=remote_distance, value=0.001)
        return find_spills(pd.concat([readings, remote]), release_time=None, max_count=2)

    assert not any(find_in_period(seed, 14, 15).determined for seed in range(5))
    result = find_in_period(0, 0, 15)
    assert result.determined and result.plume.sources[0].x == pytest.approx(-0.1, abs=0.05)


@pytest.mark.parametrize(("is_survey", "expected"), [(False, 1.0), (True, 0.5)])
def test_survey_needs_a_narrower_location_interval(is_survey, expected):
    readings = simulate_readings(ONE_SPILL, times=8)
    readings["x"] += is_survey * np.linspace(0, 1e-3, len(readings))  # each location is read once
    check = find_spills(readings, max_count=2).checks().loc["location interval"]
    assert check["threshold"] == expected and check["passed"]


def test_plume_from_outside_the_search_region_is_not_determined():
    ramp = simulate_readings(ONE_SPILL).assign(value=lambda r: np.exp(r["t"] / 10 + r["x"]))
    result = find_spills(ramp, max_count=2)
    assert result.count and not result.determined


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        (with_sources(Source(-0.1, 0.1, 8, length=0.4, width=0.25)), {}),
        (TWO_SPILLS, {"known": {"alpha": 0.9}}),
        (TWO_SPILLS, {"release_time": -3.0}),
    ],
    ids=["kind", "alpha", "release_time"],
)
def test_wrong_assumption_is_model_error_and_adds_no_source(truth, options):
    result = find_spills(simulate_readings(truth, times=30), **options)
    assert result.count == len(truth.sources)
    assert not result.model_fits and "model error" in result.verdict


def test_frequent_outliers_are_model_error():
    readings, rng = simulate_readings(ONE_SPILL), np.random.default_rng(1)
    uniform, errors = rng.random(600), rng.uniform(0.5, 2, 600)
    rare, frequent = (
        find_spills(readings.assign(value=readings["value"] + errors * (uniform < probability)))
        for probability in (0.03, 0.12)
    )
    assert rare.model_fits and "outlier fraction" in list_failed_checks(frequent)
    assert rare.count == frequent.count == 1


def test_duplicate_rows_count_once(two_spills):
    result = find_spills(pd.concat([simulate_readings(TWO_SPILLS)] * 2, ignore_index=True))
    pd.testing.assert_frame_equal(result.summary(), two_spills.summary())
    assert result.left_out == {"duplicates": 600}
    expected = np.tile(two_spills.readings["fitted"], 2)
    np.testing.assert_array_equal(result.readings["fitted"], expected)


def test_duplicate_rows_keep_their_own_sigma():
    readings = simulate_readings(ONE_SPILL, times=8).assign(sigma=0.001)
    peak_row = readings.loc[[readings["value"].idxmax()]]
    readings = pd.concat([readings, peak_row.assign(sigma=0.5), peak_row], ignore_index=True)
    result = find_spills(readings, max_count=2)
    assert result.readings["sigma"].tolist() == readings["sigma"].tolist()
    assert result.readings["noise"].iloc[-2] >= 0.5 > result.readings["noise"].iloc[-1]


def test_fixed_source_is_counted_only_if_the_readings_need_it():
    known = {"x_1": -0.3, "y_1": -0.3} | NO_DECAY
    kept = find_spills(simulate_readings(TWO_SPILLS, times=10), known=known)
    assert kept.count == 2 and kept.summary().loc["x_1"].tolist() == pytest.approx([-0.3] * 3)
    assert kept.plume.sources[0].strength == pytest.approx(0.3, rel=0.03)
    dropped = find_spills(simulate_readings(ONE_SPILL, times=10), known=known)
    assert dropped.count == 1 and dropped.plume.sources[0].y == pytest.approx(0.1, abs=0.01)
    assert "without a source fixed at (-0.3, -0.3)" in dropped.verdict


@pytest.mark.parametrize(("factor", "expected_count"), [(0.3, 1), (3, 2)])
def test_resolution_predicts_which_pairs_and_faint_sources_are_detected(factor, expected_count):
    def find_with(*sources, seed):
        readings = simulate_readings(with_sources(*sources), seed, times=8)
        return find_spills(readings, known=NO_DECAY, max_count=2)

    single, counts = find_with(*ONE_SPILL.sources, seed=0), []
    separation, relative_mass = factor * single.resolution
    assert f"about {single.resolution['separation']:.2g} apart" in single.verdict
    for seed in range(1, 5):
        dx, dy = separation / 2 * np.cos(np.radians(20)), separation / 2 * np.sin(np.radians(20))
        pair = Source(-0.1 - dx, 0.1 - dy, 0.3), Source(-0.1 + dx, 0.1 + dy, 0.3)
        faint = Source(0.0, -0.2, 0.6 * relative_mass)
        counts.append(find_with(*pair, seed=seed).count)
        counts.append(find_with(*ONE_SPILL.sources, faint, seed=seed).count)
    assert counts.count(expected_count) >= 7


def test_source_that_only_just_passes_is_not_determined():
    outcomes = []
    for strength in np.geomspace(0.001, 0.006, 12):
        truth = with_sources(*ONE_SPILL.sources, Source(-0.3, -0.3, strength))
        result = find_spills(simulate_readings(truth, times=10), known=NO_DECAY, max_count=3)
        outcomes.append((result.count, result.determined))
    assert list(dict.fromkeys(outcomes)) == [(1, True), (2, False), (2, True)]


def test_close_pair_is_not_reported_as_one_rectangle():
    pair, counts = with_sources(Source(-0.1, 0.1, 0.3), Source(-0.1, 0.2, 0.3)), []
    for seed in range(3):
        result = find_spills(simulate_readings(pair, seed, times=10), kind=None, known=NO_DECAY)
        counts += [result.count] * result.determined
    assert counts in ([2, 2], [2, 2, 2])


def test_faint_source_is_found_beside_three_strong_ones():
    truth = with_sources(*TWO_SPILLS.sources, Source(-0.2, 0.4, 0.2), Source(0.1, -0.35, 0.006))
    for seed in range(2):
        result = find_spills(simulate_readings(truth, seed), known=NO_DECAY)
        assert (result.count, result.determined) == (4, True)


def test_strength_interval_allows_for_the_mean_gain_of_six_wells():
    """The plume absorbs much of the gains, so their spread by maximum likelihood is too small."""
    half_widths = []
    for seed in range(12):
        readings = simulate_readings(ONE_SPILL, seed).query(
            "x in (0, 0.2, 0.6) and y in (0.2, 0.4)"
        )
        gains = np.repeat(np.random.default_rng(seed).normal(1, 0.05, 6), 20)
        result = find_spills(readings.assign(value=readings["value"] * gains), known=NO_DECAY)
        _, low, high = result.summary().loc["strength_1"]
        half_widths.append((high - low) / 2 / ONE_SPILL.sources[0].strength)
    assert 1 < np.mean(half_widths) / (1.96 * 0.05 / np.sqrt(6)) < 2


def test_forecast_accepts_dates_and_covers_the_truth():
    def with_dates(table):
        return table.assign(t=pd.Timestamp("1990-01-01") + pd.to_timedelta(table["t"], "D"))

    future, is_covered = paper_readings(TWO_SPILLS, times=6).query("t > 30 and value > 0.02"), []
    for seed in range(4):
        readings = with_dates(simulate_readings(TWO_SPILLS, seed))
        result = find_spills(readings, release_time="1989-12-27", known=NO_DECAY)
        forecast = result.predict(with_dates(future))
        is_covered += list(future["value"].between(forecast["low"], forecast["high"]))
        np.testing.assert_allclose(forecast[["low", "high"]], future[["value"] * 2], rtol=0.15)
    assert np.mean(is_covered) > 0.8
    plume = result.plume.concentration(future["x"], future["y"], with_dates(future)["t"])
    np.testing.assert_allclose(plume + result.errors.background, forecast["estimate"], rtol=1e-6)
    with pytest.raises(ValueError, match="dates"):
        TWO_SPILLS.concentration(0, 0, with_dates(future)["t"])


def test_rank_wells_agrees_with_the_cramer_rao_bound():
    readings = simulate_readings(ONE_SPILL, times=5)
    result = find_spills(readings, known=NO_DECAY)
    estimates, errors, times = result.plume.parameters(), result.errors, np.arange(-4.0, 6.0)

    def compute_bound(table):
        def compute_plume(values):
            plume = result.plume.with_parameters(dict(zip(estimates.index, values, strict=True)))
            return plume.concentration(table["x"], table["y"], table["t"])

        noise = np.hypot(errors.floor, errors.fraction * compute_plume(estimates))
        jacobian = np.c_[sensitivities(compute_plume, estimates), np.ones(len(table))]
        return np.hypot(*cramer_rao_bound(jacobian, noise)[5:7])

    ranked = result.rank_wells(pd.DataFrame({"x": [0.6, 0.0], "y": [-0.4, 0.15]}), times)
    assert ranked.index.tolist() == [1, 0] and ranked["reduction"][0] < 0.001
    expected = compute_bound(pd.concat([readings, pd.DataFrame({"x": 0.0, "y": 0.15, "t": times})]))
    assert ranked["error"][1] == pytest.approx(expected, rel=0.15)
    assert ranked["reduction"][1] == pytest.approx(1 - expected / compute_bound(readings), abs=0.03)


def test_coordinates_declared_to_be_lengths_are_not_taken_for_degrees(tmp_path):
    readings = simulate_readings(ONE_SPILL, times=8)
    shifted = readings.assign(x=30 + readings["x"] / 10, y=50 + readings["y"] / 10)
    shifted.to_csv(tmp_path / "wells.csv", index=False)
    assert find_spills(read_readings(tmp_path / "wells.csv", degrees=False)).count == 1


@pytest.mark.parametrize(
    ("modify", "options", "message"),
    [
        (lambda r: r.iloc[::60], {}, "takes 14 readings, not 10"),
        (lambda r: r.iloc[:20], {}, "one well"),
        (lambda r: r.drop(columns="y"), {}, "missing the column 'y'"),
        (lambda r: r.assign(censored="maybe"), {}, "'censored'"),
        (lambda r: r.iloc[np.zeros(200_001, int)], {}, "limit of 200,000"),
        (lambda r: r.assign(x=5 + r["x"] / 68, y=52 + r["y"] / 111), {}, "longitude"),
        (lambda r: r.assign(x=38 + r["y"] / 111, y=-122 + r["x"] / 88), {}, "longitude"),
        (lambda r: r, {"release_time": 99.0}, "precede the release"),
        (lambda r: r, {"release_time": "2020-01-01"}, "must be a finite number"),
        (lambda r: r, {"kind": "line"}, "`kind`"),
        (lambda r: r, {"known": {"alpha": 3}}, "alpha"),
        (lambda r: r, {"known": {"direction": "NE"}}, "`direction` must be a finite number"),
        (lambda r: r, {"known": {"x_1": 0.0}}, "both x_n and y_n"),
        (lambda r: r, {"kind": "steady"}, "No model agrees"),
        (lambda r: r, {"seed": None}, "`seed`"),
        (lambda r: r, {"max_count": 21}, "`max_count`"),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(modify, options, message):
    with pytest.raises(ValueError, match=message):
        find_spills(modify(simulate_readings(ONE_SPILL)), **options)
