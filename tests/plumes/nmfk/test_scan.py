from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from helpers import scan_source_counts
from helpers.inference.fisher import sandwich_errors, sensitivities
from helpers.plumes import (
    Plume,
    Source,
    fit_sources,
    match_sources,
    paper_plume,
    paper_readings,
)
from helpers.plumes.nmfk import count_rule
from helpers.plumes.nmfk.clustering import cluster_restarts
from helpers.plumes.nmfk.intervals import _find_equivalent_minima
from helpers.plumes.nmfk.restarts import RestartSettings, build_site_after_release, run_restarts
from helpers.plumes.physics.model import Model

EXACT = paper_readings(paper_plume(0.8), times=40)
NOISY = paper_readings(paper_plume(0.8), 0.03, times=40)
ONE = replace(paper_plume(), sources=(Source(-0.1, 0.1, 1.0),))


def run_scan(readings, **options):
    defaults = {
        "release_time": -5.0,
        "counts": range(1, 5),
        "starts": 16,
        "known": {"direction": 0},
    }
    return scan_source_counts(readings, **defaults | options)


@pytest.mark.parametrize(("alpha", "count"), [(0.2, 3), (1.8, 3), (0.2, 4), (1.0, 5), (1.8, 5)])
def test_exact_readings_give_the_count_and_every_parameter(alpha, count):
    truth = paper_plume(alpha, count)
    result = run_scan(paper_readings(truth), counts=range(count - 1, count + 2), starts=24)
    assert result.count == count
    found = match_sources(result.fits[count].centroid, truth).parameters()
    pd.testing.assert_series_equal(found, truth.parameters(), rtol=1e-3, atol=1e-5)


def test_table_holds_the_errors_of_the_plumes_it_keeps():
    result = run_scan(NOISY)
    assert list(result.table()) == ["error", "best_error", "silhouette"]
    for count, row in result.table().iterrows():
        fit = result.fits[count]
        for plume, error in [(fit.centroid, row.error), (fit.restarts.best, row.best_error)]:
            residuals = plume.concentration(NOISY.x, NOISY.y, NOISY.t) - NOISY.value
            exact = np.linalg.norm(residuals) / np.linalg.norm(NOISY.value)
            assert error == pytest.approx(exact, rel=1e-10)
    assert "3 sources" in repr(result)


def test_noise_invents_no_source_and_the_intervals_cover():
    truth = paper_plume(0.6)
    truth = replace(truth, sources=tuple(sorted(truth.sources, key=lambda source: -source.mass)))
    inside = []
    for seed in range(16):
        result = run_scan(
            paper_readings(truth, 0.03, seed, times=40), counts=range(2, 5), starts=8, known={}
        )
        assert result.count == 3
        summary = result.summary()
        inside += list(truth.parameters().between(summary.low, summary.high).drop("direction"))
    assert 0.88 < np.mean(inside) < 1


def test_map_coordinates_other_units_and_an_unknown_direction():
    turned = (EXACT.x.to_numpy() + 1j * EXACT.y.to_numpy()) * 1000 * np.exp(1j * np.radians(-140))
    table = pd.DataFrame(
        {"x": 5e5 + turned.real, "y": 4e6 + turned.imag, "t": 365 * EXACT.t, "value": EXACT.value}
    )
    found = run_scan(table, release_time=-5 * 365, known=None).summary()["estimate"]
    source = (-0.08 + 0.2j) * 1000 * np.exp(1j * np.radians(-140))
    np.testing.assert_allclose(found[["x_1", "y_1"]] - [5e5, 4e6], [source.real, source.imag], 1e-4)
    expected = [-140, 50 / 365, 5000 / 365**0.8, 0.6e6]
    np.testing.assert_allclose(
        found[["direction", "speed", "D_long", "strength_1"]], expected, 1e-4
    )


def test_a_source_in_still_water():
    still = replace(paper_plume().medium, speed=0.0)
    readings = paper_readings(Plume(still, (Source(0.15, 0.1, 1.0),), -5.0), 0.03, times=20)
    result = run_scan(readings, counts=[1, 2], known=None)
    assert result.count == 1
    np.testing.assert_allclose(result.summary().estimate[["x_1", "y_1"]], [0.15, 0.1], atol=0.01)


@pytest.mark.parametrize(
    ("readings", "options", "reason"),
    [
        (EXACT, {"known": {"alpha": 1.0}}, "smooth curves"),
        (NOISY, {"counts": [1, 2]}, "improving|smooth|not among"),
        (EXACT, {"counts": [4, 5]}, "not among"),
        (EXACT.assign(value=np.random.default_rng(0).normal(size=1200)), {}, "no source at all"),
        (EXACT[EXACT.t == 0], {}, "disagree|not determined"),
        (
            paper_readings(replace(paper_plume(), sources=(Source(0, 0, 1),)), times=1),
            {"counts": [1, 2]},
            "disagree|not determined",
        ),
    ],
    ids=["wrong exponent", "too few", "too many", "only noise", "one time", "one time, one source"],
)
def test_no_count_when_the_readings_cannot_support_one(readings, options, reason):
    result = run_scan(readings, **options)
    assert result.count is None
    with pytest.raises(ValueError, match=reason):
        result.summary()


def test_a_slightly_wrong_known_value_does_not_become_sources():
    readings = paper_readings(paper_plume(0.95), 0.03)
    wrong = run_scan(readings, counts=range(3, 7), known={"direction": 0, "alpha": 1})
    assert wrong.count is None
    assert "`known`" in wrong.verdict
    assert run_scan(readings, counts=[3], known={"direction": 0, "alpha": 0.95}).count == 3


def test_three_rectangles_are_not_counted_as_more_points():
    sides, points = [(0.2, 0.1), (0.3, 0.16), (0.12, 0.14)], paper_plume(0.8)
    patches = tuple(
        Source(s.x, s.y, s.strength / (length * width), length=length, width=width)
        for s, (length, width) in zip(points.sources, sides, strict=True)
    )
    for seed in range(3):
        readings = paper_readings(replace(points, sources=patches), 0.03, seed)
        assert run_scan(readings, counts=range(4, 7), starts=8).count is None
    assert run_scan(readings, counts=[3], starts=8, kind="rectangle").count == 3


def test_one_rectangle_is_not_counted_as_two_points():
    patch = replace(paper_plume(0.8), sources=(Source(-0.1, 0.1, 1.0, length=0.1, width=0.3),))
    draws = (paper_readings(patch, 0.05, seed, times=40) for seed in range(6))
    results = [run_scan(readings, counts=[1, 2], starts=8) for readings in draws]
    assert all(result.count in (1, None) for result in results)
    assert sum("'rectangle'" in result.verdict for result in results) >= 3


def test_a_decaying_source_is_not_counted_as_two():
    readings = paper_readings(replace(paper_plume(0.8), sources=ONE.sources), 0.1, times=40)
    readings["value"] *= np.exp(-0.04 * (readings.t + 5))
    assert "decay" in run_scan(readings).verdict


def test_a_leak_is_not_counted_as_two_spills():
    leak = replace(paper_plume(0.8), sources=(Source(-0.3, 0.1, 1.0, duration=4.0),))
    assert "'sustained'" in run_scan(paper_readings(leak, 0.03, times=40)).verdict


def test_a_source_beyond_the_wells_is_not_established():
    beyond = replace(ONE, sources=(Source(1.0, 0.1, 1.0),))
    assert (
        "no strength at all" in run_scan(paper_readings(beyond, 0.1, times=10), counts=[1]).verdict
    )


def test_a_few_days_of_readings_cannot_trace_a_cloud_back():
    readings = paper_readings(ONE, times=8).eval("t = t / 5000")
    noise = np.random.default_rng(0).normal(0, 0.1, len(readings))
    readings["value"] = ONE.concentration(readings.x, readings.y, readings.t) + noise
    result = run_scan(readings, counts=[1], known={"direction": 0, "alpha": 1})
    assert "cannot be located: x_1" in result.verdict


def test_correlated_residuals_discount_the_gain_of_a_source():
    model = Model()
    site = build_site_after_release(
        paper_readings(paper_plume(1.4), 0.03, times=40), -5.0, model, None
    )
    restarts = run_restarts(site, model, [2, 3], RestartSettings(starts=8))
    fits = {count: cluster_restarts(site, each) for count, each in restarts.items()}
    for correlation, count in [(0.0, 3), (0.5, 2)]:
        fits[3] = replace(fits[3], correlation=correlation)
        assert count_rule.select_count(site, model, fits).sufficient_count == count


def test_intervals_allow_for_how_few_readings_measure_the_noise():
    readings = paper_readings(ONE, times=2).query("t == 0")
    readings["value"] += np.random.default_rng(0).normal(0, 0.01, len(readings))
    known = vars(ONE.medium)
    estimate, low, high = run_scan(readings, counts=[1], known=known).summary().loc["strength_1"]
    best = fit_sources(readings, count=1, release_time=-5.0, known=known, starts=8).best
    names, where = ["x_1", "y_1", "strength_1"], (readings.x, readings.y, readings.t)
    slopes = sensitivities(
        lambda p: best.with_parameters(dict(zip(names, p, strict=True))).concentration(*where),
        best.parameters()[names],
    )
    residuals = best.concentration(*where) - readings.value.to_numpy()
    error = sandwich_errors(slopes, residuals)[-1]
    assert estimate == pytest.approx((low + high) / 2)
    assert 2.05 < (high - estimate) / error < 2.8  # Student's t, where 1.96 would be too short


def test_mirror_images_with_equal_errors_are_distinct_minima():
    readings = paper_readings(ONE, 0.03, times=40).query("abs(y) < 1e-9")
    site = build_site_after_release(readings, -5.0, Model(), ONE.parameters()[:5].to_dict())
    restarts = run_restarts(site, Model(), [1], RestartSettings(starts=16))[1]
    above, below = (restarts.best.with_parameters({"y_1": y}) for y in (0.1, -0.1))
    mirrored = replace(restarts, plumes=(above, below), errors=restarts.errors[[0, 0]])
    minima = _find_equivalent_minima(site, mirrored)
    assert [plume.sources[0].y for plume, _ in minima] == [0.1, -0.1]


def test_marginal_third_source_is_declined_or_missed_but_never_overcounted():
    draws = (paper_readings(paper_plume(1.4), 0.03, seed, times=40) for seed in range(12))
    results = [run_scan(readings, counts=[2, 3], starts=8) for readings in draws]
    assert {result.count for result in results} <= {2, 3, None}
    assert sum(result.count is not None for result in results) >= 2
    assert sum("too weakly to rule out 2" in result.verdict for result in results) >= 2


def test_count_needs_a_larger_count_fitted_and_consistent_restarts():
    fits = run_scan(NOISY, counts=[3, 4]).fits
    assert count_rule.check_fit(count_rule.Selection(3, 3), fits) is None
    assert "still improving" in count_rule.check_fit(count_rule.Selection(3, 3), {3: fits[3]})
    for flaw in ({"silhouette": 0.6}, {"error": 1.2 * fits[3].error}):
        assert "disagree" in count_rule.check_fit(
            count_rule.Selection(3, 3), fits | {3: replace(fits[3], **flaw)}
        )


def test_a_row_of_wells_leaves_the_side_of_the_source_open():
    readings = paper_readings(ONE, times=20).query("y == 0")
    readings = readings.assign(y=np.repeat([0, 2e-4, -2e-4, 1e-4, 0], 20))
    factor = np.random.default_rng(2).normal(1, 0.03, len(readings))
    readings["value"] = factor * ONE.concentration(readings.x, readings.y, readings.t)
    result = run_scan(readings, counts=[1], known={"direction": 0, "D_trans": 0.00125})
    low, high = result.summary().loc["y_1", ["low", "high"]]
    assert -0.15 < low < -0.1 and 0.1 < high < 0.15


def test_the_largest_count_is_checked_against_one_more():
    result = run_scan(NOISY, counts=[3])
    assert result.count == 3
    assert list(result.table().index) == [3]


def test_sizes_of_points_fitted_as_rectangles_reach_down_to_zero():
    plume = replace(paper_plume(), sources=(Source(-0.1, 0.1, 1.0),))
    result = run_scan(paper_readings(plume, times=20), counts=[1], kind="rectangle", starts=8)
    assert (result.summary().loc[["length_1", "width_1"], "low"] == 0).all()


def test_rows_before_the_release_are_counted_and_left_out():
    early = pd.concat([NOISY, NOISY.head(7).assign(t=-9.0, value=0.0)])
    result = run_scan(early)
    assert "7 rows" in result.verdict
    pd.testing.assert_frame_equal(result.table(), run_scan(NOISY).table())


@pytest.mark.parametrize(
    ("readings", "options", "cause"),
    [
        (EXACT, {"release_time": 50.0}, "precede the release"),
        (EXACT, {"release_time": None}, "release_time"),
        (EXACT, {"known": {"alpha": 2.0}}, r"\(0, 2\)"),
        (EXACT, {"known": {"velocity": 1.0}}, "velocity"),
        (EXACT, {"kind": "line"}, "kind"),
        (EXACT, {"counts": []}, "counts"),
        (EXACT, {"counts": range(1, 10**9)}, "counts"),
        (EXACT, {"counts": 3}, "`counts` must be a list"),
        (EXACT, {"counts": [2.5]}, "`counts` must be a whole number"),
        (EXACT, {"known": {"direction": "NE"}}, "`direction` must be a finite number"),
        (EXACT, {"seed": None}, "`seed` must be a whole number"),
        (EXACT, {"propagator": "fbm"}, "`propagator` must be of type Propagator"),
        (EXACT, {"starts": 3}, "starts"),
        (EXACT, {"hops": -1}, "`hops` must be a whole number of 0 or more"),
        (EXACT, {"hop_tolerance": np.nan}, "`hop_tolerance` must be 0 or more"),
        (EXACT.assign(value=0.0), {}, "above zero"),
        (EXACT.head(40), {}, "one detector"),
        (EXACT.iloc[::100], {}, "too few"),
    ],
)
def test_bad_input_names_its_cause(readings, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        run_scan(readings, **options)
