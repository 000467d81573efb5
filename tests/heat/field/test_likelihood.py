from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal
from scipy.stats import t as student

from helpers.heat import HEAT, rod_readings
from helpers.heat.equation import ScaledEquation
from helpers.heat.field.deviance import Deviance
from helpers.heat.field.eigensolver import Eigensolver
from helpers.heat.field.intervals import compute_deviance_threshold
from helpers.heat.field.likelihood import (
    CORRELATION_TIME,
    DRIFT,
    FIRST_BASIS_INDEX,
    NOISE,
    OFFSET,
    RESPONSE,
    Likelihood,
    SensorEffects,
)
from helpers.heat.field.modes import ModalSolver, split_record, subsample_windows
from helpers.heat.field.sensor_effects import build_offset_effects
from helpers.heat.record import build_record
from helpers.inference.studies import create_progress_bar


def build_solver(model):
    return ModalSolver(model, split_record(model.record))


@pytest.fixture(scope="module")
def case():
    """Uneven times, uneven noise, two windows, and every kind of error."""
    rng = np.random.default_rng(0)
    x, t = np.repeat([0, 0.3, 0.7, 1], 70), np.tile(np.sort(rng.random(70)), 4)
    value = rng.normal(np.sin(150 * t - 2 * x), 0.01)
    table = pd.DataFrame({"x": x, "t": t, "value": value, "sigma": rng.uniform(1, 2, len(x))})
    model = ScaledEquation(HEAT, build_record(table, None), None)
    effects = SensorEffects(rng.normal(size=(len(x), 16)), np.ones(4), np.zeros(4))
    likelihood = Likelihood(model, build_solver(model).build_basis(), effects)
    assert len(likelihood.basis.window_rows) > 1
    hyperparameters = likelihood.hyperparameter_ranges[1].copy()
    hyperparameters[RESPONSE] = np.log(3)
    return likelihood, np.append([2.0, 1.5, 0.7, 0.3], hyperparameters)


def build_dense_gaussian(likelihood, vector):
    """Return the covariance and the mean of the readings, in the order of the windows' rows."""
    basis, record = likelihood.basis, likelihood.model.record
    hyperparameters, designs = vector[4:], list(basis.build_designs(vector[None, :4]))
    noise, inflation, correlation_time = np.exp(hyperparameters[:3])
    means, blocks = [], []
    for window, rows in enumerate(basis.window_rows):
        mean, columns = designs[window].build_matrix()
        x, t = record.x[rows], record.t[rows]
        drift = (x[:, None] == x) * np.exp(-abs(t[:, None] - t) / correlation_time)
        errors = noise**2 * (
            (1 - 1 / inflation) * drift + np.diag(record.sigma[rows] ** 2) / inflation
        )
        means.append(mean)
        blocks.append(
            columns * basis.compute_prior(hyperparameters, window).variances @ columns.T + errors
        )
    rows = np.concatenate(basis.window_rows)
    sensors = likelihood.effects.columns[rows] * np.repeat(
        likelihood.compute_effect_sds(hyperparameters), 4
    )
    return block_diag(*blocks) + sensors @ sensors.T, np.concatenate(means)


def test_the_deviance_is_that_of_the_dense_gaussian(case):
    likelihood, vector = case
    record, rows = likelihood.model.record, np.concatenate(likelihood.basis.window_rows)
    covariance, mean = build_dense_gaussian(likelihood, vector)
    dense = multivariate_normal(mean, covariance)
    posterior = likelihood.compute_posterior(vector)
    deviance = posterior.sum_of_squares + posterior.log_determinant + len(rows) * np.log(2 * np.pi)
    assert deviance == pytest.approx(-2 * dense.logpdf(record.value[rows]), rel=1e-4)
    columns = np.random.default_rng(1).normal(size=(len(rows), 2))
    expected = columns[rows].T @ np.linalg.solve(dense.cov, columns[rows])
    np.testing.assert_allclose(
        posterior.compute_gram(posterior.whiten_columns(columns)), expected, rtol=1e-4
    )


def test_the_gradient_matches_finite_differences(case):
    likelihood, vector = case
    free = np.ones(len(vector), dtype=bool)
    costs = [
        [likelihood.compute_quadratic(vector + sign * step, ~free)[0].cost for sign in (1, -1)]
        for step in 1e-4 * np.eye(len(vector))
    ]
    expected = -np.diff(costs)[:, 0] / 4e-4
    np.testing.assert_allclose(
        likelihood.compute_quadratic(vector, free)[0].gradient, expected, 1e-3, 1e-2
    )


def test_the_information_is_that_of_the_dense_working_variates(case):
    likelihood, vector = case
    covariance, mean = build_dense_gaussian(likelihood, vector)
    rows = np.concatenate(likelihood.basis.window_rows)
    weighted = np.linalg.solve(covariance, likelihood.model.record.value[rows] - mean)
    indices = 4 + np.array([DRIFT, CORRELATION_TIME, OFFSET, FIRST_BASIS_INDEX + 3])
    variates = np.transpose(
        [
            (build_dense_gaussian(likelihood, vector + step)[0] - covariance) @ weighted / 1e-5
            for step in 1e-5 * np.eye(len(vector))[indices]
        ]
    )
    expected = variates.T @ np.linalg.solve(covariance, variates) / 2
    expected[1, 1] += 1  # the prior on the correlation time
    quadratic, _ = likelihood.compute_quadratic(vector, np.ones(len(vector), dtype=bool))
    np.testing.assert_allclose(quadratic.curvature[np.ix_(indices, indices)], expected, 1e-2, 1e-3)


@pytest.mark.parametrize(
    ("scale", "step"), [(2, 0), (1, 1e-6), (1, 1)], ids=["commuting", "small step", "large step"]
)
def test_eigensolver_reconstructs_each_matrix(scale, step):
    rng, solver = np.random.default_rng(0), Eigensolver(np.eye(6), np.eye(6))
    matrix, direction = rng.normal(size=(2, 6, 6))
    solver.diagonalize_batch(direction[None])  # its eigenvectors must not be reused
    matrices = np.array([matrix, scale * matrix + step * direction])
    for batch in (matrices, matrices[::-1]):
        eigenvalues, eigenvectors, inverses = solver.diagonalize_batch(batch)
        np.testing.assert_allclose(eigenvectors * eigenvalues[:, None] @ inverses, batch, atol=1e-9)


def test_the_slopes_are_those_of_the_solutions(case):
    model = case[0].model
    moved = replace(model.record, x=np.where(model.record.x == 0.3, 0.3 + 1e-6, model.record.x))
    modes, others = build_solver(model), build_solver(replace(model, record=moved))
    here, there, slopes = (
        next(each.build_designs(case[1][None, :4], order)).build_matrix()[1]
        for each, order in [(modes, 0), (others, 0), (modes, 1)]
    )
    rows = model.record.x[modes.windows[0].rows] == 0.3
    np.testing.assert_allclose((there - here)[rows] / 1e-6, slopes[rows], atol=1e-2)


@pytest.mark.parametrize(("time_count", "has_pilot"), [(60, False), (900, True)])
def test_only_a_dense_record_gets_a_pilot_subsample(time_count, has_pilot):
    x, t = np.repeat([0, 0.5, 1], time_count), np.tile(np.linspace(0, 1, time_count), 3)
    record = build_record({"x": x, "t": t, "value": np.sin(9 * t - x)}, None)
    subsample = subsample_windows(split_record(record))
    assert bool(subsample) == has_pilot
    for window in subsample:
        assert len(window.rows) < len(x) / 2 and len(window.positions[0]) == 3


def test_errors_that_persist_leave_about_a_degree_of_freedom_for_each_sensor():
    model = ScaledEquation(
        HEAT, build_record(rod_readings(), {0: 0, 1: 0}), {"speed": 0, "loss": 0}
    )
    likelihood = Likelihood(
        model, build_solver(model).build_basis(), build_offset_effects(model.record)
    )
    deviance = Deviance(likelihood, likelihood.bounds, create_progress_bar())
    unknowns, thresholds = model.layout.to_vectors({"diffusivity": 0.1}, 1), []
    for drift in (1.0, 100.0):
        errors = likelihood.hyperparameter_ranges[1].copy()
        errors[[NOISE, DRIFT, OFFSET]] = np.log([0.02, drift, 1.001])
        vector = np.append(unknowns, errors)
        thresholds.append(
            compute_deviance_threshold(deviance, vector, likelihood.compute_posterior(vector))
        )
    assert thresholds[0] == pytest.approx(1.96**2, rel=0.05)
    assert student.ppf(0.975, 9) ** 2 < thresholds[1] < student.ppf(0.975, 4) ** 2
