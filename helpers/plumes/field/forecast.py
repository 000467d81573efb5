"""Predictions at new locations and times, and the information that a new well would add."""

from collections.abc import Sequence

import numpy as np

from helpers.arrays import Array
from helpers.inference.profiles import compute_covariance
from helpers.plumes.field.fit import Fit
from helpers.plumes.field.surface import Surface
from helpers.plumes.fitting.objective import compute_weighted_columns
from helpers.plumes.fitting.weighted import WeightedReadings

CHUNK_SIZE = 20_000  # predictions whose derivatives are held in memory at once


def _linearize_plume(fit: Fit, x: Array, y: Array, t: Array) -> tuple[Array, Array]:
    """Return the scaled plume at (x, y, t) in the user's units, and a row for each derivative."""
    units = fit.problem.site.units
    x, y = (x - units.origins["x"]) / units.length, (y - units.origins["y"]) / units.length
    t = (t - units.origins["release_time"]) / units.time
    # With weight 1 and target 0, the residual is the plume itself.
    data = WeightedReadings(x, y, t, np.zeros(len(t), int), np.ones(len(t)), np.zeros(len(t)))
    _, (columns,) = compute_weighted_columns(fit.problem, data, fit.vector[None], fit.masses[None])
    return columns[-1], columns[:-1]


def _compute_background_variance(surface: Surface) -> float:
    """Return the variance of the background, including that due to the plume's parameters."""
    data, fit = surface.sample, surface.fit
    _, (columns,) = compute_weighted_columns(fit.problem, data, fit.vector[None], fit.masses[None])
    gradient, conditional_variance = data.estimate_background(columns[:-1])
    return conditional_variance + float(gradient @ surface.covariance @ gradient)


def _compute_trend_variance(surface: Surface, t: Array) -> Array:
    """Return the relative variance at `t` from a trend too slow to show in a stationary plume."""
    data, units = surface.sample, surface.fit.problem.site.units
    if not surface.fit.discrepancy.is_stationary:
        return np.zeros(len(t))
    mean_time = np.average(data.t, weights=data.target**2)
    information = data.compute_products(data.target[None] * (data.t - mean_time)).item()
    scaled_time = (t - units.origins["release_time"]) / units.time
    return (scaled_time - mean_time) ** 2 / (information + 1e-12)


def _predict_on_surface(surface: Surface, x: Array, y: Array, t: Array) -> Array:
    """Return rows of estimate, low and high for one fit, by the delta method."""
    covariance, relative_variance, chunks = surface.covariance, 0.0, []
    if (discrepancy := surface.discrepancy).is_detected:
        covariance = covariance + discrepancy.bias_covariance
        relative_variance = discrepancy.relative_size**2
    for rows in np.array_split(np.arange(len(t)), len(t) // CHUNK_SIZE + 1):
        plume, gradients = _linearize_plume(surface.fit, x[rows], y[rows], t[rows])
        variance = np.abs(np.sum(gradients * (covariance @ gradients), axis=0))
        variance += plume**2 * (relative_variance + _compute_trend_variance(surface, t[rows]))
        chunks.append([plume, np.sqrt(surface.threshold * variance)])
    plume, half_width = np.hstack(chunks)
    # The tails are exponential in the parameters, so the logarithm of the plume is more linear.
    log_changes = np.clip([[-1], [1]] * half_width / (plume + 1e-100), -50, 3)
    decrease, increase = plume * np.expm1(log_changes)
    background_half_width = np.sqrt(surface.threshold * _compute_background_variance(surface))
    below, above = np.hypot([decrease, np.maximum(increase, half_width)], background_half_width)
    estimate = plume + surface.fit.noise.background
    return np.array([estimate, estimate - below, estimate + above])


def predict_concentrations(surfaces: Sequence[Surface], x: Array, y: Array, t: Array) -> Array:
    """Return scaled rows of the first surface's estimate, and the low and high over all of them."""
    predictions = [_predict_on_surface(surface, x, y, t) for surface in surfaces]
    estimates, lows, highs = np.swapaxes(predictions, 0, 1)
    return np.array([estimates[0], lows.min(axis=0), highs.max(axis=0)])


def compute_location_errors(
    surface: Surface, x: Array, y: Array, times: Array
) -> tuple[float, Array]:
    """Compute the Cramér-Rao bound on the sources' locations, as a scaled RMS distance.

    Returns
    -------
    current : float
        The bound with the present wells.
    with_new_well : numpy.ndarray
        The bound with one more well at each (x, y), which is read at `times`.
    """
    site, noise = surface.fit.problem.site, surface.fit.noise
    is_free = np.less(*surface.bounds)
    gradients = surface.gradients[np.ix_(is_free, surface.is_location)]
    curvature = surface.curvature[np.ix_(is_free, is_free)]
    # Below the typical detection limit a reading carries little information, so that is a floor.
    floor = max(
        np.median(noise.scale[noise.plume <= np.quantile(noise.plume, 0.2)]),
        np.median(site.value[site.censored]) if site.censored.any() else 0,
    )

    def compute_bound(information: Array) -> float:
        covariance = compute_covariance(information, np.ones(len(information), bool))
        return float(np.sqrt(np.sum(gradients * (covariance @ gradients)) / surface.fit.count))

    errors = []
    for location in zip(x, y, strict=True):
        plume, derivatives = _linearize_plume(surface.fit, *np.broadcast_arrays(*location, times))
        reading_covariance = np.diag(floor**2 + (noise.fraction * plume) ** 2)
        reading_covariance += np.outer(plume, plume) * noise.gain_spread**2 + noise.level_spread**2
        jacobian = derivatives[is_free]
        information = jacobian @ np.linalg.solve(reading_covariance, jacobian.T)
        errors.append(compute_bound(curvature + information))
    return compute_bound(curvature), np.array(errors)
