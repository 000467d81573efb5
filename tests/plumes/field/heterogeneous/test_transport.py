"""The flow field, the transport solver and its adjoint, against independent truths."""

from dataclasses import replace

import numpy as np
import pytest

from helpers.plumes import Medium, Plume, Source
from helpers.plumes.field.heterogeneous.adjoint import (
    differentiate_by_modes,
    sample_adjoint,
    solve_adjoint,
)
from helpers.plumes.field.heterogeneous.stream_function import (
    MODE_COUNT,
    compute_prior_variances,
    compute_velocity,
    evaluate_stream_function,
)
from helpers.plumes.field.heterogeneous.transport import (
    Points,
    Scenario,
    build_grid,
    compute_plume,
    solve_forward,
)

SPACING = np.array([0.06, 0.04])
X, Y, T = (axis.ravel() for axis in np.meshgrid([-0.3, 0.5], [-0.2, 0, 0.2], np.arange(8, 25) / 10))
POINTS = Points.from_rows(X, Y, T)
UNIFORM = Scenario(
    speed=1.0,
    direction=0.1,
    amplitudes=np.zeros(MODE_COUNT),
    D_long=0.05,
    D_trans=0.01,
    decay=0.0,
    coupling=1.0,
    x=np.array([-1.0]),
    y=np.array([-0.03]),
    release_time=np.array([0.1]),
    mass=np.array([2.0]),
    duration=np.array([0.0]),
    source_variance=0.0,
)


def draw_amplitudes(seed):
    return np.random.default_rng(seed).normal(0, compute_prior_variances(0.25, 0.2, 3.0) ** 0.5)


def simulate_readings(scenario, grid=None):
    grid = grid or build_grid(scenario, POINTS, SPACING)
    return compute_plume(scenario, grid, POINTS)


@pytest.mark.parametrize("decay", [0.0, 0.7])
@pytest.mark.parametrize("duration", [0.0, 0.6, np.inf])
def test_uniform_flow_matches_the_analytic_plume(duration, decay):
    medium = Medium(alpha=1.0, speed=1.0, direction=np.degrees(0.1), D_long=0.05, D_trans=0.01)
    strength = 2.0 / (duration if 0 < duration < np.inf else 1)
    plume = Plume(medium, (Source(-1.0, -0.03, strength, duration),), 0.1, extras={"decay": decay})
    expected = plume.concentration(X, Y, T)
    actual = simulate_readings(replace(UNIFORM, duration=np.array([duration]), decay=decay))
    np.testing.assert_allclose(actual, expected, atol=0.01 * expected.max())


def test_velocity_is_the_curl_of_the_stream_function():
    amplitudes, x, y, step = draw_amplitudes(0), np.array([-0.7]), np.array([0.3]), 1e-6
    centre = evaluate_stream_function(amplitudes, x, y)
    u = evaluate_stream_function(amplitudes, x, y + step) - centre
    v = centre - evaluate_stream_function(amplitudes, x + step, y)
    np.testing.assert_allclose(compute_velocity(amplitudes, x, y).ravel(), np.r_[u, v] / step, 1e-4)


def test_prior_gives_the_velocity_variances_of_first_order_theory():
    axis = np.linspace(-1, 1, 9)
    velocities = np.array(
        [compute_velocity(draw_amplitudes(seed), axis, axis) for seed in range(200)]
    )
    variances = velocities.var(axis=0).mean(axis=(1, 2))
    np.testing.assert_allclose(variances, 0.25 * np.array([3 / 8, 1 / 8]), rtol=0.12)


@pytest.mark.parametrize("coupling", [0.0, 1.0])
def test_mass_is_conserved_until_it_reaches_the_boundary(coupling):
    scenario = replace(UNIFORM, amplitudes=draw_amplitudes(1), coupling=coupling)
    grid = build_grid(scenario, POINTS, SPACING)
    (fields,) = solve_forward(scenario, grid).values()
    np.testing.assert_allclose(fields[:8].sum(axis=1) * SPACING.prod(), 2, rtol=0.01)


@pytest.mark.parametrize("release_time", [[0.1, 0.1], [0.1, 0.5]])
def test_adjoint_gives_each_source_the_plume_of_a_forward_run(release_time):
    changes = {"y": np.array([-0.1, 0.1]), "release_time": np.array(release_time)}
    scenario = replace(UNIFORM.select_sources([0, 0]), amplitudes=draw_amplitudes(2), **changes)
    grid = build_grid(scenario, POINTS, SPACING)
    (parts,) = sample_adjoint([scenario], grid, solve_adjoint(scenario, grid, POINTS), POINTS)
    expected = [simulate_readings(scenario.select_sources([index]), grid) for index in (0, 1)]
    # The adjoint equation is discretised separately, so the two differ by the error of the grid.
    np.testing.assert_allclose(parts, expected, atol=0.02 * np.max(expected))
    np.testing.assert_allclose(
        simulate_readings(scenario, grid), np.sum(expected, axis=0), atol=1e-3
    )


@pytest.mark.parametrize(("coupling", "duration"), [(0.0, 0.0), (1.0, 0.0), (0.5, np.inf)])
def test_mode_derivatives_match_finite_differences(coupling, duration):
    changes = {"coupling": coupling, "duration": np.array([duration]), "decay": 0.3}
    scenario = replace(UNIFORM, amplitudes=draw_amplitudes(3), **changes)
    grid, step = build_grid(scenario, POINTS, SPACING), 0.01 * draw_amplitudes(4)
    above, below = (
        simulate_readings(replace(scenario, amplitudes=scenario.amplitudes + sign * step), grid)
        for sign in (1, -1)
    )
    responses, adjoint = solve_forward(scenario, grid), solve_adjoint(scenario, grid, POINTS)
    jacobian = differentiate_by_modes(scenario, grid, responses, adjoint, POINTS)
    expected = (above - below) / 2
    assert np.linalg.norm(jacobian @ step - expected) < 0.05 * np.linalg.norm(expected)
