"""Predictions and the value of a new well, to first order."""

import numpy as np

from helpers.arrays import Array
from helpers.plumes.field.heterogeneous.fit import FlowFit
from helpers.plumes.field.heterogeneous.intervals import INFLATION, Z_95, draw_offsets
from helpers.plumes.field.heterogeneous.likelihood import MIN_FLOOR
from helpers.plumes.field.heterogeneous.plume import scale_coordinates, simulate_plume
from helpers.plumes.field.heterogeneous.stream_function import is_inside
from helpers.plumes.field.heterogeneous.transport import Points
from helpers.plumes.physics.plume import to_flow_frame

TANGENT_COUNT = 48  # random directions; they estimate a standard deviation to 10%
TANGENT_STEP = 0.02
WELLS_PER_CHUNK = 50


def predict_concentrations(
    fit: FlowFit, x: Array, y: Array, t: Array, rng: np.random.Generator
) -> Array:
    """Return scaled rows of estimate, low and high at (x, y, t), which are in the user's units.

    Each forward run gives the derivative in one random direction at every point, so a whole map
    costs no more than one well. Beyond the fitted region the estimate is NaN.
    """
    parameterization, noise = fit.parameterization, fit.noise
    coordinates = scale_coordinates(fit.problem.site.units, x, y, t)

    def predict(vector: Array) -> Array:
        scenario = parameterization.to_scenario(vector)
        plume = simulate_plume(scenario, fit.scenario, parameterization.spacing, *coordinates)
        return plume + vector[parameterization.slices["background"]]

    estimate, variance = predict(fit.vector), np.zeros(len(t))
    for offset in draw_offsets(fit, TANGENT_COUNT, rng, len(fit.vector)):
        variance += (predict(fit.vector + TANGENT_STEP * offset) - estimate) ** 2
    variance /= TANGENT_COUNT * TANGENT_STEP**2
    # The gains also stand for the flow's smallest features, which the modes omit.
    variance += (fit.hyperparameters.gain_spread * estimate) ** 2 + (MIN_FLOOR / 4) ** 2
    half_width = Z_95 * np.sqrt(variance) / noise.compute_scale(estimate)
    low, high = noise.invert_transform(noise.transform(estimate) + np.outer([-1, 1], half_width))
    return np.array([estimate, np.nan_to_num(low), np.where(np.isnan(high), np.inf, high)])


def compute_location_errors(fit: FlowFit, x: Array, y: Array, times: Array) -> tuple[float, Array]:
    """Return the scaled RMS error of the locations: now, and with a new well at each (x, y)."""
    parameterization, root = fit.parameterization, fit.covariance_root * fit.prior[1][:, None]
    x, y, times = scale_coordinates(fit.problem.site.units, x, y, times)
    moved = [parameterization.to_scenario(fit.vector + 1e-6 * column) for column in root.T]
    gradients = np.array(
        [np.r_[each.x - fit.scenario.x, each.y - fit.scenario.y] for each in moved]
    )
    gradients *= INFLATION / 1e-6 / np.sqrt(fit.problem.count)
    variances = np.full(len(x), np.sum(gradients**2))
    covered = np.flatnonzero(is_inside(*to_flow_frame(x, y, fit.scenario.direction)))
    for first in range(0, len(covered), WELLS_PER_CHUNK):
        rows = covered[first : first + WELLS_PER_CHUNK]
        indices = np.repeat(np.arange(len(rows)), len(times))
        points = Points(x[rows], y[rows], indices, np.tile(times, len(rows)))
        plumes, jacobians = parameterization.linearize_plume(fit.vector, points)
        parts = zip(
            rows, np.split(plumes, len(rows)), np.split(jacobians @ root, len(rows)), strict=True
        )
        for row, plume, jacobian in parts:
            covariance = jacobian @ jacobian.T + np.diag(fit.noise.compute_scale(plume) ** 2)
            covariance += np.outer(plume, plume) * fit.hyperparameters.gain_spread**2
            cross = jacobian @ gradients
            variances[row] -= np.sum(cross * np.linalg.solve(covariance, cross))
    return float(np.linalg.norm(gradients)), np.sqrt(variances)
