from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.optimize import nnls

from helpers.data.clock import Clock
from helpers.inference import sensitivities
from helpers.plumes import CTRW, FBM, Normal, paper_plume, paper_readings
from helpers.plumes.field.noise import compute_likelihood
from helpers.plumes.fitting.multistart import draw_starts, find_duplicate_solutions
from helpers.plumes.fitting.objective import (
    compute_concentrations,
    compute_products,
    compute_weighted_columns,
    evaluate_objective,
)
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.site import build_site, build_well_table
from helpers.plumes.fitting.weighted import weight_uniformly
from helpers.plumes.nmfk.restarts import build_site_after_release
from helpers.plumes.physics.model import Model


def build_test_site(known=None, **columns):
    readings = paper_readings(paper_plume(), noise=0.03, times=8).assign(**columns)
    return build_site(build_well_table(readings, 1000, True), known or {}, Clock())


@pytest.mark.parametrize("known", [{}, {"D_long": 0.005, "speed": 0.05, "x_1": 0.1, "y_1": 0.0}])
@pytest.mark.parametrize("kind", ["point", "sustained", "running", "rectangle"])
@pytest.mark.parametrize("propagator", [Normal(), FBM(), CTRW()])
def test_jacobian_matches_finite_differences_and_the_plume_the_vector(propagator, kind, known):
    site, masses = build_test_site(known), np.array([0.4, 0.7])
    problem = Problem(site, Model(propagator, kind, staggered=True, decays=True), 2)
    data = weight_uniformly(site).subsample(12)
    data, free = replace(data, weight=np.ones(len(data.t))), problem.layout.free
    vectors = draw_starts(problem, 1, np.random.default_rng(1))
    columns = compute_weighted_columns(problem, data, vectors, masses[None])[1][0][: len(free)]
    expected = sensitivities(
        lambda v: compute_concentrations(problem, data, v, masses), vectors[0], 1.0 + 0 * free
    )
    tolerance = 1e-2 if propagator == CTRW() else 1e-4  # its density is interpolated
    np.testing.assert_allclose(
        columns[free].T, expected[:, free], atol=tolerance * abs(expected).max()
    )

    units, (plume,) = site.units, problem.to_plumes(vectors, masses[None])
    x, y = (units.origins[name] + units.length * getattr(data, name) for name in "xy")
    values = plume.concentration(x, y, units.origins["release_time"] + units.time * data.t)
    scaled = compute_concentrations(problem, data, vectors[0], masses)
    np.testing.assert_allclose(values, site.peak * scaled, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("known", [{}, {"D_long": 0.005, "release_time": 3.0, "direction": 10.0}])
@pytest.mark.parametrize("model", [Model(), Model(Normal(), staggered=True, decays=True)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("with_jacobian", [False, True])
def test_compiled_spills_match_the_propagator(known, model, dtype, tolerance, with_jacobian):
    problem = Problem(build_test_site(known), model, 3)
    data = weight_uniformly(problem.site).to_precision(dtype)
    vectors = draw_starts(problem, 6, np.random.default_rng(0))
    arguments = problem, data, vectors, None, with_jacobian
    expected_masses, columns = compute_weighted_columns(*arguments)
    masses, products = compute_products(*arguments)
    expected = columns @ columns.mT
    assert model.is_gaussian_spill and expected_masses.any()
    np.testing.assert_allclose(masses, expected_masses, atol=10 * tolerance * masses.max())
    np.testing.assert_allclose(products, expected, atol=tolerance * expected.max())


def test_derivatives_are_skipped_only_where_the_cost_exceeds_its_limit():
    problem = Problem(build_test_site(), Model(), 2)
    data = weight_uniformly(problem.site)
    vectors = draw_starts(problem, 6, np.random.default_rng(0))
    expected = evaluate_objective(problem, data, vectors)
    max_costs = np.full(6, np.median(expected.cost))
    actual = evaluate_objective(problem, data, vectors, max_costs)
    is_below = expected.cost < max_costs
    np.testing.assert_allclose(actual.cost, expected.cost)
    np.testing.assert_array_equal(actual.gradient, expected.gradient * is_below[:, None])
    assert expected.gradient.any(axis=1).all()


def test_solving_out_the_wells_effects_is_generalised_least_squares():
    site, rng = build_test_site(), np.random.default_rng(0)
    weight, gain, level, *columns = rng.uniform(0.5, 2, (5, len(site.x)))
    data = replace(weight_uniformly(site), weight=weight, gain=gain, level=level)
    by_well = np.hstack(
        [each[:, None] * np.eye(site.well_count)[site.well] for each in (gain, level)]
    )
    covariance = np.eye(len(gain)) + by_well @ by_well.T + 1e5 * np.outer(weight, weight)
    expected = columns @ np.linalg.solve(covariance, np.transpose(columns))
    np.testing.assert_allclose(data.compute_products(np.array(columns)), expected, rtol=1e-5)


def test_likelihood_is_the_mixture_and_a_non_detect_is_its_integral():
    def compute_density(r):
        return 0.99 * stats.norm.pdf(r, scale=2) + 0.01 * stats.cauchy.pdf(r, scale=6)

    residual, scale = np.linspace(-20, 20, 240), np.full(240, 2.0)
    for site in (build_test_site(censored=False), build_test_site(censored=True)):
        terms = compute_likelihood(site, residual, scale)
        expected = compute_density(residual[::20])
        if site.censored.any():
            expected = [integrate.quad(compute_density, -np.inf, r)[0] for r in residual[::20]]
        np.testing.assert_allclose(np.exp(terms.log[::20]), expected, rtol=1e-5)
        above, below = (
            compute_likelihood(site, residual - step, scale).log for step in (1e-6, -1e-6)
        )
        np.testing.assert_allclose(terms.gradient, 2 * (above - below) / 2e-6, atol=1e-5)


@pytest.mark.parametrize("known", [{}, {"D_long": 0.005}])
@pytest.mark.parametrize("kind", ["point", "sustained", "rectangle"])
def test_objective_matches_nnls_and_its_gradient_finite_differences(kind, known):
    readings = paper_readings(paper_plume(0.8), 0.03, times=12)
    readings["sigma"] = 0.1 + readings.value.abs()
    physics = Model(kind=kind)
    problem = Problem(build_site_after_release(readings, -5.0, physics, known), physics, 4)
    data, free = weight_uniformly(problem.site), problem.layout.free
    vectors = draw_starts(problem, 3, np.random.default_rng(0))
    model = evaluate_objective(problem, data, vectors)

    for vector, cost, gradient in zip(vectors, model.cost, model.gradient, strict=True):
        (plume,) = problem.to_plumes(vector[None], np.ones((1, 4)))
        shapes = plume.contributions(readings.x, readings.y, readings.t)
        target = readings.value / readings.sigma
        misfit = nnls((shapes / readings.sigma.to_numpy()).T, target)[1]
        assert cost == pytest.approx((misfit / np.linalg.norm(target)) ** 2)
        up, down = (
            evaluate_objective(problem, data, vector + step * np.eye(len(vector))[free]).cost
            for step in (1e-6, -1e-6)
        )
        np.testing.assert_allclose(2 * gradient[free], (up - down) / 2e-6, rtol=1e-3, atol=1e-6)


def test_duplicates_are_matched_source_by_source():
    problem = Problem(
        build_site_after_release(paper_readings(paper_plume()), -5, Model(), None), Model(), 2
    )
    layouts = {"x": np.array([[0, 1], [0, 1], [1.01, 0]]), "y": np.array([[0, 1], [1, 0], [1, 0]])}
    vectors = problem.to_vectors(layouts | {"speed": np.zeros(1), "direction": np.zeros(1)}, 3)
    assert find_duplicate_solutions(problem, vectors, 0.05).tolist() == [0, 1, 0]
