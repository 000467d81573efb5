import numpy as np
import pytest
from scipy.optimize import lsq_linear

from helpers.inference.marquardt import Quadratic, minimize_batch


def build_quadratic(residuals, jacobians):
    cost, gradient = np.vecdot(residuals, residuals), np.vecmat(residuals, jacobians)
    return Quadratic(cost, gradient, jacobians.mT @ jacobians, residuals)


@pytest.mark.parametrize("parameter_count", [4, 12])
def test_bounded_minimum_matches_scipy(parameter_count):
    rng = np.random.default_rng(0)
    designs, targets = rng.normal(size=(30, 14, parameter_count)), 3 * rng.normal(size=(30, 14))

    def evaluate_objective(points, rows, _):
        return build_quadratic(np.matvec(designs[rows], points) - targets[rows], designs[rows])

    bounds, starts = (-1.0, 1.0), np.zeros((30, parameter_count))
    points, _ = minimize_batch(evaluate_objective, starts, bounds, steps=100, tolerance=1e-14)
    expected = [lsq_linear(*each, bounds, "bvls").x for each in zip(designs, targets, strict=True)]
    assert (np.abs(expected) == 1).mean() > 1 / 6
    np.testing.assert_allclose(points, expected, atol=1e-6)


@pytest.mark.parametrize("steps", [3, 100])
def test_derivatives_above_max_costs_are_never_used(steps):
    rng = np.random.default_rng(0)
    designs, targets = rng.normal(size=(50, 9, 3)), rng.normal(size=(50, 9))
    starts, has_derivatives = rng.normal(size=(50, 3)), np.ones(50, bool)

    def evaluate_fully(points, rows, _):
        phases = np.matvec(designs[rows], points)
        jacobians = np.cos(phases)[..., None] * designs[rows]
        return build_quadratic(np.sin(phases) - targets[rows], jacobians)

    def evaluate_partly(points, rows, max_costs):
        quadratic = evaluate_fully(points, rows, max_costs)
        has_derivatives[rows] = is_needed = quadratic.cost <= max_costs
        quadratic.gradient[~is_needed] = quadratic.curvature[~is_needed] = np.nan
        return quadratic

    expected, actual = (
        minimize_batch(objective, starts, (-9.0, 9.0), steps=steps, tolerance=1e-3)[0]
        for objective in (evaluate_fully, evaluate_partly)
    )
    np.testing.assert_array_equal(actual, expected)
    assert not has_derivatives.any()  # the last evaluation of each problem needed none
