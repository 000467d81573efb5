"""The error model: how readings differ from the plume that they measure.

    reading = background + level of the well + (1 + gain of the well) * plume + noise

The levels and the gains are random effects with estimated spreads. The noise has a floor and a
part proportional to the plume. It is Gaussian, apart from rare outliers with Cauchy tails. A
censored reading is known only to lie below its detection limit.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from helpers.arrays import Array, stack_broadcast
from helpers.inference.compiled import compile_kernel, compute_exp, compute_log
from helpers.plumes.field.well_effects import WellSums, fit_well_effects
from helpers.plumes.fitting.site import EXACT_FIT_ERROR, Site
from helpers.plumes.fitting.weighted import WeightedReadings

NOISE_PARAMETER_COUNT = 3  # background, floor and fraction
OUTLIER_PROBABILITY = 0.01
OUTLIER_SCALE = 3.0  # of the Cauchy component, in standard deviations of the noise
OUTLIER_THRESHOLD = 4.5  # in standard deviations; beyond it the Cauchy component dominates
# Without a limit, a spurious source could lower the deviance by raising the noise at some wells.
MAX_FRACTION = 0.7
# As a fraction of the peak. With a lower floor, faint sources would fit errors in the far tails.
MIN_FLOOR = 3e-4
MIN_FLOAT32_NOISE = 2e-4  # relative noise below which single-precision rounding would matter


@dataclass(frozen=True)
class NoiseFit:
    """The error model fitted around one plume, in scaled units.

    Attributes
    ----------
    plume, fitted, scale
        By reading: the plume, the expected reading, and the standard deviation of the noise.
    floor, fraction
        Without a ``sigma`` column, `scale` is ``hypot(floor, fraction * plume)``.
    background
        The mean level of the wells.
    gain_spread, level_spread, gains, levels
        The standard deviations of the random effects, and their estimates by well.
    deviance
        -2 times the log likelihood.
    min_variances
        Lower bounds on ``floor**2`` and ``fraction**2``, which `inflate_noise` sets.
    """

    plume: Array
    fitted: Array
    scale: Array
    floor: float
    fraction: float
    background: float = 0.0
    gain_spread: float = 0.0
    level_spread: float = 0.0
    gains: Array | float = 0.0
    levels: Array | float = 0.0
    deviance: float = np.inf
    min_variances: tuple[float, float] = (0.0, 0.0)


class Likelihood(NamedTuple):
    """By reading, the log likelihood and its derivatives, in units of the noise.

    Attributes
    ----------
    log
        The log likelihood.
    gradient, weight
        Its derivative with respect to the fitted value, and its weight in reweighted least squares.
        For a Gaussian with the standardised residual r they are r and 1.
    scale_gradient
        Its derivative with respect to the logarithm of the noise: r**2 - 1 for a Gaussian.
    """

    log: Array
    gradient: Array
    weight: Array
    scale_gradient: Array


@compile_kernel
def _evaluate_mixture(
    residual: Array, scale: Array, variance: Array, censored: np.ndarray
) -> Array:
    """Return a row for each field of `Likelihood`. `variance` is added to the squared residual."""
    terms, density = np.empty((4, len(scale))), np.empty(len(scale))
    for n in range(len(scale)):
        z = residual[n] / scale[n]
        square = z * z + (not censored[n]) * variance[n] / scale[n] ** 2
        gaussian = (1 - OUTLIER_PROBABILITY) / np.sqrt(2 * np.pi) * compute_exp(-square / 2)
        cauchy = OUTLIER_PROBABILITY * OUTLIER_SCALE / np.pi / (OUTLIER_SCALE**2 + square)
        density[n] = gaussian + cauchy
        weight = (gaussian + 2 * cauchy / (OUTLIER_SCALE**2 + square)) / density[n]
        terms[0, n], terms[1, n] = compute_log(density[n] / scale[n]), weight * z
        terms[2, n], terms[3, n] = weight, weight * square - 1
    for n in range(len(scale)):
        if censored[n]:
            z = residual[n] / scale[n]
            cdf = (1 - OUTLIER_PROBABILITY) * math.erfc(-z / np.sqrt(2)) / 2
            cdf += OUTLIER_PROBABILITY * math.atan2(OUTLIER_SCALE, -z) / np.pi
            hazard = density[n] / cdf
            terms[2, n] = hazard * max(hazard + terms[1, n], 1 / (1 + abs(z)))
            terms[0, n], terms[1, n], terms[3, n] = math.log(cdf), -hazard, -hazard * z
    return terms


def compute_likelihood(
    site: Site, residual: Array, scale: Array, fitted_variance: Array | float = 0.0
) -> Likelihood:
    """Evaluate the Gaussian-Cauchy mixture: its density, or its CDF for a censored reading.

    `residual` is the reading minus the fitted value, which has the variance `fitted_variance`.
    """
    # Without a lower bound on the residual, exact zeros would have an unbounded likelihood.
    rows = stack_broadcast(
        [residual, scale, EXACT_FIT_ERROR**2 + fitted_variance], residual.shape, float
    )
    return Likelihood(*_evaluate_mixture(rows[0], rows[1], rows[2], site.censored))


def flag_outliers(site: Site, noise: NoiseFit) -> np.ndarray:
    """Return which readings lie more than `OUTLIER_THRESHOLD` standard deviations from the fit."""
    z = (site.value - noise.fitted) / noise.scale
    return np.where(site.censored, -z, np.abs(z)) > OUTLIER_THRESHOLD


def _build_weighted(
    site: Site, noise: NoiseFit, robust_weight: Array, values: Array
) -> WeightedReadings:
    """Return the least-squares problem for `values`, with weights `robust_weight` / variance."""
    weight = np.sqrt(robust_weight) / noise.scale
    gain, level = weight * noise.plume * noise.gain_spread, weight * noise.level_spread
    data = WeightedReadings(site.x, site.y, site.t, site.well, weight, weight * values, gain, level)
    is_noisy = np.all(noise.scale > MIN_FLOAT32_NOISE * noise.plume)
    return data.to_precision(np.float32) if is_noisy else data


def weight_readings(site: Site, noise: NoiseFit, censored_damping: float = 0.3) -> WeightedReadings:
    """Return the least-squares problem whose gradient at this fit equals that of the deviance.

    A detection limit far above the fit contributes almost no curvature, so a long step could
    overshoot it. `censored_damping` adds curvature there and leaves the gradient unchanged.
    """
    residual = site.value - noise.fitted
    terms = compute_likelihood(site, residual, noise.scale)
    weight = terms.weight + site.censored * censored_damping / (9 + (residual / noise.scale) ** 2)
    return _build_weighted(
        site, noise, weight, noise.fitted + noise.scale * terms.gradient / weight
    )


def weight_for_screening(site: Site, noise: NoiseFit) -> WeightedReadings:
    """Return a least-squares problem that downweights only isolated outliers.

    A run of large residuals keeps its weight, since it may come from a source not yet fitted.
    """
    local = weight_readings(site, noise, censored_damping=3.0)
    residual = np.where(site.censored, local.target / local.weight, site.value) - noise.fitted
    spikes = compute_likelihood(site, residual - site.apply_median_filter(residual), noise.scale)
    weight = np.where(site.censored, (local.weight * noise.scale) ** 2, spikes.weight)
    return _build_weighted(site, noise, weight, noise.fitted + residual)


def _update_well_effects(
    site: Site, noise: NoiseFit, data: WeightedReadings
) -> tuple[NoiseFit, Array, float]:
    """Refit the background, the gains and the levels.

    Returns the new error model, the variance of each fitted value due to the random effects, and
    their term of the deviance.
    """
    one, plume = data.weight, data.weight * noise.plume
    residual = data.target - plume - one * noise.background
    pairs = [(plume, plume), (plume, one), (one, one), (plume, residual), (one, residual)]
    sums = WellSums._make(np.bincount(site.well, a * b) for a, b in pairs)
    effects = fit_well_effects(site, sums)
    background = noise.background + effects.background_shift
    baseline = background + effects.levels[site.well]
    updated = replace(
        noise,
        fitted=baseline + noise.plume * (1 + effects.gains[site.well]),
        background=background,
        gain_spread=effects.gain_spread,
        level_spread=effects.level_spread,
        gains=effects.gains,
        levels=effects.levels,
    )
    gain_variance, covariance, level_variance = effects.covariance[:, site.well]
    fitted_variance = (gain_variance * noise.plume + 2 * covariance) * noise.plume + level_variance
    return updated, np.maximum(fitted_variance, 0), effects.deviance


def _update_scale(site: Site, noise: NoiseFit, fitted_variance: Array) -> NoiseFit:
    """Refit the floor and the fraction by Fisher scoring.

    Each iteration regresses the squared residuals on a constant and the squared plume.
    """
    stated_variance = np.zeros(len(site.t)) if site.sigma is None else site.sigma**2
    floor_profile = (
        np.ones(len(site.t)) if site.sigma is None else stated_variance / np.median(stated_variance)
    )
    regressors = np.column_stack([floor_profile, noise.plume**2])
    base_variance = stated_variance + EXACT_FIT_ERROR**2
    residual, variance = site.value - noise.fitted, noise.scale**2
    coefficients = np.array([noise.floor, noise.fraction]) ** 2
    smooth_residual = site.apply_median_filter(residual * ~site.censored)
    min_floor_variance = min(MIN_FLOOR**2, np.mean(smooth_residual**2))
    for _ in range(12):
        terms = compute_likelihood(site, residual, np.sqrt(variance), fitted_variance)
        # The information about the variance in a censored reading, relative to a measured one
        information = (
            terms.weight * residual**2 / variance + np.abs(terms.scale_gradient)
        ) / 2 + 1e-9
        weight = np.sqrt(np.where(site.censored, information, 1.0))
        target = weight * (1 - base_variance / variance) + terms.scale_gradient / weight
        design = regressors * (weight / variance)[:, None]
        solution = nnls(design, target)[0]
        if solution[1] > MAX_FRACTION**2:
            solution[1] = MAX_FRACTION**2
            solution[0] = nnls(design[:, :1], target - solution[1] * design[:, 1])[0][0]
        # The floor falls at most tenfold per iteration, or every faint reading becomes an outlier.
        lower_bounds = [max(coefficients[0] / 100, min_floor_variance), 0]
        coefficients = np.max([solution, lower_bounds, noise.min_variances], axis=0)
        previous_variance, variance = variance, base_variance + regressors @ coefficients
        if np.sum(np.log(variance / previous_variance) ** 2) < 0.1:
            break
    floor, fraction = np.sqrt(coefficients).tolist()
    return replace(noise, scale=np.sqrt(variance), floor=floor, fraction=fraction)


def fit_noise(site: Site, plume: Array, initial: NoiseFit, data: WeightedReadings) -> NoiseFit:
    """Update the `initial` error model for a new `plume`, which was fitted to `data`."""
    noise, fitted_variance, _ = _update_well_effects(site, replace(initial, plume=plume), data)
    noise = _update_scale(site, noise, fitted_variance)
    noise, _, effects_deviance = _update_well_effects(site, noise, weight_readings(site, noise))
    log_likelihood = compute_likelihood(site, site.value - noise.fitted, noise.scale).log.sum()
    return replace(noise, deviance=effects_deviance - 2 * float(log_likelihood))


def fit_background(site: Site) -> NoiseFit:
    """Fit the error model with no source."""
    zeros = np.zeros(len(site.value))
    level, spread = float(np.median(site.value)), float(np.std(site.value)) + EXACT_FIT_ERROR
    noise = NoiseFit(zeros, zeros + level, zeros + spread, spread, 0.0, level)
    for _ in range(50):
        previous, noise = noise, fit_noise(site, zeros, noise, weight_readings(site, noise))
        if abs(previous.deviance - noise.deviance) < 0.02:
            break
    return noise


def inflate_noise(site: Site, noise: NoiseFit) -> NoiseFit:
    """Return the error model with noise no smaller than the median-filtered residuals."""
    residual = np.where(site.censored, 0, site.value - noise.fitted)
    regressors = np.column_stack([np.ones(len(residual)), noise.plume**2])
    floor_variance, relative_variance = nnls(regressors, site.apply_median_filter(residual) ** 2)[0]
    min_variances = floor_variance, min(relative_variance, MAX_FRACTION**2)
    scale = np.maximum(noise.scale, np.sqrt(regressors @ min_variances))
    return replace(noise, scale=scale, min_variances=min_variances)
