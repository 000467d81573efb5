"""The error model of a heterogeneous fit, in scaled units.

The noise has a floor and a part proportional to the concentration. Residuals are differences of
``asinh(concentration * fraction / floor) / fraction``, in which that noise has unit variance. The
transform is logarithmic for large values, so a plume that is wrong by a factor is still close to
linear in the parameters.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from helpers.arrays import Array
from helpers.plumes.fitting.site import Site

# The grid's error in the tails, as a fraction of the peak, and in the body of a plume
MIN_FLOOR, MIN_FRACTION = 2e-3, 0.05
ROBUST_THRESHOLD = 3.0  # in standard deviations; larger residuals have a power-law likelihood


class Noise(NamedTuple):
    """Noise with the variance ``temperature * (floor**2 + (fraction * concentration)**2)``."""

    floor: float
    fraction: float
    temperature: float = 1.0

    def compute_scale(self, values: Array) -> Array:
        return np.sqrt(self.temperature * (self.floor**2 + (self.fraction * values) ** 2))

    def transform(self, values: Array) -> Array:
        return np.arcsinh(values * (self.fraction / self.floor)) / self.fraction

    def invert_transform(self, transformed: Array) -> Array:
        return np.sinh(np.clip(transformed * self.fraction, -50, 50)) * self.floor / self.fraction


def compute_residuals(site: Site, noise: Noise, fitted: Array) -> Array:
    """Return the standardised residuals. That of a non-detect is zero from zero to its limit."""
    # The transform is concave, so its mean over the noise is below its value at the mean.
    bias = noise.fraction**2 * fitted / noise.compute_scale(fitted) / 2
    targets = np.where(site.censored, fitted.clip(0, site.value), site.value)
    differences = noise.transform(targets) - noise.transform(fitted)
    return differences / np.sqrt(noise.temperature) + bias * ~site.censored


def compute_robust_weights(residuals: Array) -> Array:
    """Return the weights of iteratively reweighted least squares for `compute_deviance`."""
    return 1 / np.maximum((residuals / ROBUST_THRESHOLD) ** 2, 1)


def compute_weights(site: Site, noise: Noise, fitted: Array) -> Array:
    """Return the square root of each reading's weight in the Gauss-Newton model."""
    residuals = compute_residuals(site, noise, fitted)
    # A satisfied non-detect constrains the fit only if its limit is within the noise.
    limit_weights = 1 / (1 + (site.value / noise.floor) ** 2)
    return np.sqrt(np.where(residuals == 0, limit_weights, compute_robust_weights(residuals)))


def compute_deviance(site: Site, noise: Noise, residuals: Array) -> float:
    """Return -2 log likelihood, up to a constant. It includes the Jacobian of the transform."""
    weights, scales = compute_robust_weights(residuals), noise.compute_scale(site.value)
    misfits = weights * residuals**2 - ROBUST_THRESHOLD**2 * np.log(weights)
    return float(misfits.sum() + 2 * np.log(scales) @ ~site.censored)


def update_noise(site: Site, noise: Noise, fitted: Array, leverages: Array) -> Noise:
    """Regress the squared residuals on the two parts of the variance: one step of Fisher scoring.

    A fit absorbs the fraction `leverages` of each reading's variance.
    """
    squares = np.minimum(compute_residuals(site, noise, fitted) ** 2, ROBUST_THRESHOLD**2)
    scales = noise.compute_scale(fitted)
    regressors = np.array([noise.floor / scales, noise.fraction * fitted / scales]) ** 2
    design = (regressors * (1 - leverages)).T[~site.censored]
    floor, fraction = noise[:2] * np.sqrt(nnls(design, squares[~site.censored])[0].clip(0.1))
    if site.sigma is not None:  # a stated sigma is a lower bound
        factor = np.median(site.sigma / Noise(floor, fraction).compute_scale(fitted))
        floor, fraction = max(factor, 1) * floor, max(factor, 1) * fraction
    return Noise(max(floor, MIN_FLOOR), max(fraction, MIN_FRACTION))
