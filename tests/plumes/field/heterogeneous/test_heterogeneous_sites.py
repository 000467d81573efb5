"""`find_sources` in a heterogeneous aquifer that an independent finite-volume solver simulates."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.sparse.linalg import splu, spsolve

from helpers import find_sources
from helpers.inference.checks import find_failures
from helpers.plots import plot_map
from helpers.plumes import HeterogeneousPlume, Normal
from helpers.plumes.field.heterogeneous.checks import check_sources

SPACING, SPEED, VARIANCE = 5.0, 40.0, 0.3
SOURCE = {"x_1": -20.0, "y_1": 10.0, "strength_1": 1e5, "release_time": 0.0, "speed": SPEED}
OPTIONS = {"kind": "point", "propagators": Normal(), "known": {"decay": 0}, "max_count": 2}


def simulate_site(seed):
    """Return the exact concentrations of one spill at 20 wells, for each quarter of 8 years."""
    rng = np.random.default_rng(seed)
    axes = np.arange(-120, 340, SPACING), np.arange(-150, 151, SPACING)
    x, y = (each.ravel() for each in np.meshgrid(*axes, indexing="ij"))
    phases = np.column_stack([x, y]) @ rng.normal(0, 1 / 35, (2, 100)) + rng.uniform(
        0, 2 * np.pi, 100
    )
    resistance = np.exp(np.sqrt(VARIANCE / 50) * np.cos(phases).sum(axis=1))
    steps = [sparse.diags([-1.0, 1.0], [0, 1], (len(axis) - 1, len(axis))) for axis in axes]
    along = sparse.kron(steps[0], sparse.eye(len(axes[1])))
    jump = sparse.vstack([along, sparse.kron(sparse.eye(len(axes[0])), steps[1])])
    mean, is_along = abs(jump) / 2, np.arange(jump.shape[0]) < along.shape[0]
    conductance, held = sparse.diags(1 / (mean @ resistance)), 1e6 * np.isin(x, axes[0][[0, -1]])
    head = spsolve((jump.T @ conductance @ jump + sparse.diags(held)).tocsc(), -held * x)
    velocity = conductance @ jump @ head
    velocity *= SPEED / velocity[is_along].mean()
    flux = (
        sparse.diags(velocity) @ mean - sparse.diags(np.where(is_along, 320, 70) / SPACING) @ jump
    )
    half_step = (jump.T @ flux - sparse.diags(2 * SPEED * (x == x.max()))) / SPACING / 24
    solve = splu((sparse.eye(len(x)) - half_step).tocsc()).solve
    c = 1e5 / SPACING**2 * ((x == SOURCE["x_1"]) & (y == SOURCE["y_1"]))
    is_well, tables = np.isin(x, [40, 90, 140, 190]) & np.isin(y, [-60, -30, 0, 30, 60]), []
    for month in range(1, 97):
        c = solve(c + half_step @ c)
        if month > 12 and month % 3 == 0:
            columns = {"x": x[is_well], "y": y[is_well], "t": month / 12, "value": c[is_well]}
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def add_noise(exact):
    scale = np.hypot(0.05, 0.15 * exact["value"])
    return exact.assign(value=np.random.default_rng(0).normal(exact["value"], scale))


@pytest.fixture(scope="module")
def exact():
    return simulate_site(0)


@pytest.fixture(scope="module")
def result(exact):
    return find_sources(add_noise(exact.query("t <= 7")), **OPTIONS)


def test_spill_is_located_and_the_intervals_hold_the_truth(result):
    assert (result.count, result.determined, result.model_fits) == (1, True, True)
    assert "1 instant spill (heterogeneous flow)" in result.verdict
    expected = pd.Series(SOURCE | {"log_K_variance": VARIANCE})
    table = result.summary().loc[expected.index]
    assert expected.between(table["low"], table["high"]).all()
    assert table.eval("high - low")[["x_1", "y_1"]].max() < 80
    assert result.errors.fraction == pytest.approx(0.15, rel=0.2)
    assert result.format_summary({"x": "m"}).loc["correlation_length", "unit"] == "m"


def test_tables_compare_the_heterogeneous_and_the_uniform_fits(result):
    models = result.models()
    assert models.loc[0, ["count", "propagator", "score"]].tolist() == [1, "heterogeneous flow", 0]
    assert models.query("propagator == 'normal diffusion'")["deviance"].min() > 50
    assert result.evidence().eval("likelihood_ratio < critical_value")[2]
    assert result.checks()["passed"].all()


def test_count_is_determined_only_with_a_finite_resolution(result):
    # After a year a cloud has standard deviations of 12 m and 25 m; the array's radius is 96 m.
    assert 12 < result.resolution["separation"] < 96
    checks = check_sources(result._flow_fits, result.summary(), np.inf, max_count=2)
    assert [check.name for check in find_failures(checks, "determined")] == ["resolution"]


@pytest.mark.parametrize(
    ("margin", "distance", "expected"),
    [(3, 1, True), (10, 3, False), (20, 3, True)],
)
def test_a_larger_count_competes_only_if_its_clouds_are_distinct(
    result, margin, distance, expected
):
    best = result._flow_fits[0]
    pair = best.scenario.select_sources([0, 0])
    pair.y[1] += distance * np.sqrt(2 * pair.D_trans)
    score, problem = best.penalized_score + margin, replace(best.problem, count=2)
    competitor = SimpleNamespace(problem=problem, scenario=pair, penalized_score=score)
    checks = check_sources([best, competitor], result.summary(), 30.0, max_count=3)
    assert all(check.passed for check in checks) == expected


def test_forecast_holds_the_truth(result, exact):
    future = exact.query("t > 7 and value > 0.1")
    forecast = result.predict(future)
    assert future["value"].between(forecast["low"], forecast["high"]).mean() > 0.9
    assert np.median(np.abs(forecast["estimate"] / future["value"] - 1)) < 0.15
    assert np.median((forecast["high"] - forecast["low"]) / future["value"]) < 1
    plume = result.plume.concentration(future["x"], future["y"], future["t"])
    np.testing.assert_allclose(plume + result.errors.background, forecast["estimate"], atol=1e-4)


def test_forecast_is_unbounded_beyond_the_fitted_region(result):
    forecast = result.predict(pd.DataFrame({"x": [5000.0, 0], "y": 0.0, "t": [5.0, -9]}))
    np.testing.assert_array_equal(forecast.iloc[0], [np.nan, 0, np.inf])
    assert forecast.loc[1, "high"] < 0.05  # before the release


def test_a_well_near_the_source_ranks_above_one_off_the_plume(result):
    candidates = pd.DataFrame({"x": [100.0, 0.0, 9000.0], "y": [130.0, 10.0, 0.0]})
    reduction = result.rank_wells(candidates, [0.5, 1.0, 1.5])["reduction"]
    assert reduction.index[0] == 1 and reduction[1] > 0.1
    assert reduction[0] < 0.05 and reduction[2] == pytest.approx(0, abs=1e-9)


def test_map_draws_streamlines_that_carry_the_mean_flow(result):
    assert isinstance(result.plume, HeterogeneousPlume)
    south, north = result.plume.compute_stream_function(115, [-60, 60])
    assert (north - south) / 120 == pytest.approx(SPEED, rel=0.3)
    ax = plot_map(result, Figure().subplots())
    assert "streamline" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_known_location_is_fixed_only_if_the_readings_support_it(exact):
    known = {"decay": 0, "x_1": 60.0, "y_1": -100.0, "x_2": SOURCE["x_1"], "y_2": SOURCE["y_1"]}
    result = find_sources(add_noise(exact), **OPTIONS | {"known": known, "max_count": 3})
    assert result.determined and "1 instant spill (heterogeneous flow)" in result.verdict
    assert "fitted better without a source fixed at (60, -100)" in result.verdict
    np.testing.assert_allclose(result.summary().loc[["x_1", "y_1"]], [[-20] * 3, [10] * 3])
    np.testing.assert_allclose(result.compute_location_covariances(), 0, atol=1e-12)


def test_heterogeneous_flow_can_be_turned_off(exact):
    result = find_sources(add_noise(exact), heterogeneous=False, **OPTIONS)
    assert not result.determined and "heterogeneous flow" not in set(result.models()["propagator"])


def test_flow_does_not_explain_wells_that_read_high_or_low(exact):
    factors = np.exp(0.6 * np.sin(97 * exact["x"] + 13 * exact["y"]))
    result = find_sources(add_noise(exact.assign(value=exact["value"] * factors)), **OPTIONS)
    assert not result.determined and not result.model_fits
    assert "A heterogeneous flow does not fit either" in result.verdict
    assert "heterogeneous flow" in set(result.models()["propagator"][1:])
