"""The choice of model and count, as rates over sites from an independent simulator.

benchmarks/source_rates.py measures the same rates on more sites.
"""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from benchmarks.aquifer_sites import (
    D_LONG,
    SUPPORTED,
    UNSUPPORTED,
    SimulatedSite,
    compute_spill,
    score_result,
    simulate_background,
    simulate_meandering_survey,
    simulate_site,
    simulate_survey,
    simulate_well_rows,
)
from benchmarks.random_sites import draw_site
from helpers import find_sources, modflow_file, read_readings
from helpers.plumes import CTRW, FBM, Normal, match_sources, paper_plume

NORMAL_ONLY = {"propagators": [Normal()], "known": {"decay": 0}}
NORMAL_SPILLS = NORMAL_ONLY | {"kind": "point"}
EXPECTED_DESCRIPTIONS = {
    "spill": "instant spills (normal diffusion)",
    "fBm spill": "instant spills (fractional Brownian motion)",
    "staggered spills": "instant spills that began at different times (normal diffusion)",
    "trapped spill": "instant spills (a continuous-time random walk)",
    "leak": "running leaks (normal diffusion)",
    "decaying leak": "running leaks that began at different times (normal diffusion, with decay)",
    "steady leak": "steady leaks (normal diffusion)",
    "declining leak": "spills (normal diffusion, leaching in at a declining rate)",
}


def count_outcomes(sites, **options):
    scores = (score_result(find_sources(s.readings, **options), s.locations) for s in sites)
    return Counter(score.outcome for score in scores)


@pytest.fixture(scope="module")
def results_by_kind():
    """For each supported kind of site, the site and the result with no options."""
    sites = {kind: simulate_site(kind, 2, seed) for seed, kind in enumerate(SUPPORTED)}
    return {kind: (site, find_sources(site.readings)) for kind, site in sites.items()}


def test_supported_sites_get_the_right_model_count_and_intervals(results_by_kind):
    scores = pd.DataFrame(score_result(r, site.locations) for site, r in results_by_kind.values())
    outcomes = Counter(scores["outcome"])
    assert outcomes["right"] >= len(scores) - 1 and outcomes["wrong"] == 0
    assert scores["covered_count"].sum() >= 0.85 * scores["interval_count"].sum()
    is_recognised = [EXPECTED_DESCRIPTIONS[k] in r.verdict for k, (_, r) in results_by_kind.items()]
    assert sum(is_recognised) >= len(scores) - 1


def test_models_table_is_ranked_and_complete(results_by_kind):
    for _, result in results_by_kind.values():
        models = result.models()
        assert models["score"].is_monotonic_increasing and models["score"][0] == 0
        assert {0, 1, 2, 3} <= set(models["count"]) and models["kind"].nunique() > 3
        assert models.notna().all(axis=None)


def test_steady_plume_leaves_the_speed_undetermined(results_by_kind):
    _, low, high = results_by_kind["steady leak"][1].summary().loc["speed"]
    assert (low, high) == (0, np.inf)


@pytest.mark.parametrize(
    ("sites", "options"),
    [
        ([simulate_site("staggered spills", 3, seed) for seed in range(5)], NORMAL_SPILLS),
        ([simulate_site("steady leak", 2, seed) for seed in range(5)], NORMAL_ONLY),
        (
            [simulate_well_rows(seed) for seed in range(5)],
            {"release_time": -1.5, "kind": "point", "known": {"direction": 0.0, "alpha": 1.0}},
        ),
        # At these sites, extra sources or extra physics can compensate for a local minimum.
        ([simulate_well_rows(seed) for seed in (302, 311, 506, 602, 619)], {"max_count": 7}),
    ],
    ids=["staggered spills", "steady leaks", "three rows of wells", "three rows, any physics"],
)
def test_search_escapes_local_minima(sites, options):
    outcomes = count_outcomes(sites, **options)
    assert outcomes["right"] >= 4 and outcomes["wrong"] == 0


def test_rectangles_do_not_replace_pairs_of_point_sources():
    readings = draw_site(1, "calibration").readings  # five sources, whose wide clouds overlap
    options = {"release_time": -4.0, "heterogeneous": False}
    results = [find_sources(readings, seed=seed, **options) for seed in range(3)]
    counts = [result.count for result in results if result.determined]
    assert len(counts) >= 2 and set(counts) == {5}


def test_unsupported_physics_is_declined_and_supported_physics_is_not():
    options = {"propagators": [Normal()], "max_count": 4}
    outcomes = count_outcomes([simulate_site(kind, 1, 0) for kind in UNSUPPORTED], **options)
    assert outcomes["wrong"] == 0
    assert count_outcomes([simulate_site("spill", 1, 0)], **options)["right"] == 1


@pytest.mark.parametrize(("level_spread", "expected"), [(0, "right"), (1, "declined")])
def test_backgrounds_do_not_become_steady_leaks(level_spread, expected):
    sites = [simulate_background(seed, level_spread) for seed in range(6)]
    outcomes = count_outcomes(sites, kind="steady", max_count=4, **NORMAL_ONLY)
    assert outcomes[expected] >= 4 and outcomes["wrong"] == 0


def test_skewed_map_adds_no_source():
    """Stretching the map at 45 degrees to the flow tilts the clouds."""
    sites, matrix = [], np.array([[1.3, 1], [-1.3, 1]])
    for seed in range(8):
        site = simulate_site("spill", 1 + seed % 2, seed)
        site.readings[["x", "y"]] = site.readings[["x", "y"]].to_numpy() @ matrix
        sites.append(SimulatedSite(site.readings, site.locations @ matrix))
    outcomes = count_outcomes(sites, max_count=3, **NORMAL_SPILLS)
    assert outcomes["right"] >= 7 and outcomes["wrong"] == 0


@pytest.mark.parametrize(("tilt", "expected"), [(0, {False}), (0.5, {True})])
def test_known_tilt_narrows_the_models(tilt, expected):
    readings = simulate_site("spill", 1, 0, time_count=4).readings
    result = find_sources(readings, kind="point", known={"tilt": tilt, "decay": 0}, max_count=1)
    names = result.models().query("count > 0")["propagator"]
    assert set(names.str.contains("tilted")) == expected


@pytest.mark.parametrize("simulate", [simulate_survey, simulate_meandering_survey])
def test_survey_with_smooth_errors_keeps_its_count_and_coverage(simulate):
    sites = [simulate(1 + seed % 2, seed) for seed in range(10)]
    options = NORMAL_ONLY | {"kind": "steady", "max_count": 3}
    scores = pd.DataFrame(
        score_result(find_sources(site.readings, **options), site.locations) for site in sites
    )
    outcomes = Counter(scores["outcome"])
    assert outcomes["right"] >= 6 and outcomes["wrong"] == 0
    assert scores["covered_count"].sum() >= 0.85 * scores["interval_count"].sum()


def test_trial_does_not_depend_on_the_trials_before_it():
    readings, options = simulate_site("leak", 1, 0, 6).readings, NORMAL_ONLY | {"max_count": 1}
    alone, after_spills = (
        {
            fit.noise.deviance
            for fit in find_sources(readings, kind=kind, **options)._fits
            if fit.count
        }
        for kind in ("running", None)
    )
    assert alone & after_spills


def test_intervals_allow_for_models_that_were_not_selected():
    readings = simulate_site("spill", 1, 0).readings
    joined = find_sources(readings, kind="point", known={"decay": 0})
    assert joined.plume.propagator == Normal()
    _, low, high = joined.summary().loc["alpha"]
    assert 0.7 < low < 1 < high < 1.3
    results = joined, find_sources(readings, **NORMAL_SPILLS)
    joined_width, normal_width = (each.summary().eval("high - low")["x_1"] for each in results)
    assert joined_width > 1.3 * normal_width

    # Coefficients per time**alpha, for different alpha, would not scale with the unit of time.
    seconds_per_year = 3.15e7
    in_seconds = readings.assign(t=readings["t"] * seconds_per_year)
    interval = find_sources(in_seconds, kind="point", known={"decay": 0}).summary().loc["D_long"]
    np.testing.assert_allclose(interval * seconds_per_year, joined.summary().loc["D_long"], 0.02)
    np.testing.assert_allclose(interval * seconds_per_year, D_LONG, rtol=0.25)


def test_known_exponent_leaves_fbm_and_the_ctrw():
    readings = simulate_site("trapped spill", 1, 0).readings
    result = find_sources(readings, kind="point", known={"alpha": 0.5})
    assert result.plume.propagator == CTRW()
    names = result.models().query("count > 0")["propagator"].str.partition(",")[0]
    assert set(names) == {FBM.name, CTRW.name}


def test_forecast_of_a_steady_plume_widens_beyond_a_short_record():
    site = simulate_site("steady leak", 1, 0)
    readings = site.readings.assign(t=site.readings["t"] / 8)
    result = find_sources(readings, kind="steady", propagators=[Normal()])
    targets = pd.DataFrame({"x": 110.0, "y": site.locations[0, 1], "t": [1.0, 30.0]})
    soon, late = result.predict(targets).eval("high / low")
    assert result.determined and soon < 1.2 and late > 2


@pytest.mark.parametrize(("grid", "noise"), [("fine", 0.0), ("fine", 0.02), ("coarse", 0.01)])
def test_numerical_error_is_reported_and_not_counted(grid, noise):
    readings = read_readings(modflow_file(grid))
    readings["value"] *= np.random.default_rng(1).normal(1, noise, len(readings))
    result = find_sources(readings, release_time=-5.0, kind="point")
    assert not result.model_fits and "model error" in result.verdict
    assert result.determined == (grid == "fine") and result.count <= 3
    if grid == "fine":
        errors = (
            match_sources(result.plume, paper_plume()).parameters() - paper_plume().parameters()
        )
        assert errors.filter(regex="^[xy]_").abs().max() < 0.01


@pytest.mark.parametrize("seed", range(1, 4))
def test_source_that_fits_only_numerical_error_is_rejected_whichever_minimum_is_found(seed):
    readings = read_readings(modflow_file("fine"))
    result = find_sources(readings, release_time=-5.0, heterogeneous=False, seed=seed)
    assert (result.count, result.determined) == (3, True)


def test_error_in_the_far_tails_is_hidden_by_the_noise_floor():
    readings = read_readings(modflow_file("fine"))
    readings["value"] *= np.random.default_rng(1).normal(1, 0.05, len(readings))
    result = find_sources(readings, release_time=-5.0, kind="point", propagators=[FBM()])
    assert (result.count, result.model_fits) == (3, True)


@pytest.mark.parametrize(("meander", "expected"), [(0, True), (20, False)])
def test_model_error_shows_in_a_survey_that_reads_each_location_once(meander, expected):
    rng = np.random.default_rng(0)
    x, y, t = rng.uniform(0, 300, 400), rng.uniform(-90, 90, 400), rng.choice([1, 3, 5], 400)
    exact = compute_spill(x + 30, y - 35 + meander * np.sin(x / 25), t + 1.5)
    readings = pd.DataFrame({"x": x, "y": y, "t": t, "value": rng.normal(exact, exact.max() / 33)})
    result = find_sources(readings, release_time=-1.5, kind="point", propagators=[FBM()])
    assert (result.determined, result.model_fits) == (expected, expected)


@pytest.mark.parametrize("point_count", [11, 14, 17, 25])
def test_two_surveys_along_a_line_are_not_reported_as_no_source(point_count):
    t = np.repeat([2.0, 4.5], point_count)
    x = 40 * t + np.tile(np.linspace(-2.4, 2.4, point_count), 2) * np.sqrt(2 * D_LONG * t)
    noise = np.random.default_rng(point_count).lognormal(0, 0.4, len(t))
    readings = pd.DataFrame({"x": x, "y": 0.0, "t": t, "value": compute_spill(x, 0, t) * noise})
    assert "Report no source" not in find_sources(readings, **NORMAL_SPILLS).verdict
