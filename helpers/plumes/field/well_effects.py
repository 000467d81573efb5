"""A linear mixed model: each well has a random gain and a random level, with estimated spreads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from helpers.arrays import Array
from helpers.inference.compiled import compile_kernel
from helpers.plumes.fitting.site import Site

SPREAD_GRID = np.r_[1e-8, np.geomspace(1e-4, 0.5, 63)]
LEVEL_PENALTY = 20.0  # added to the deviance if the wells' levels differ


class WellSums(NamedTuple):
    """By well, the weighted inner products of the plume, the constant 1 and the residual."""

    plume_plume: Array
    plume_one: Array
    one_one: Array
    plume_residual: Array
    one_residual: Array


class WellEffects(NamedTuple):
    """The fitted mixed model.

    Attributes
    ----------
    marginal_deviance
        -2 log likelihood with the effects integrated out, up to a constant.
    deviance
        The effects' own term of it: their prior and the log determinant.
    gain_spread, level_spread
        The standard deviations of the effects.
    background_shift
        The change in the background that all wells share.
    gains, levels
        The posterior means, by well.
    covariance
        Three rows, by well: the gain's variance, its covariance with the level, and the level's
        variance.
    """

    marginal_deviance: float
    deviance: float
    gain_spread: float
    level_spread: float
    background_shift: float
    gains: Array
    levels: Array
    covariance: Array


@compile_kernel
def _fit_effects(sums: WellSums, gain_spread: float, level_spread: float) -> WellEffects:
    """Fit the gains, the levels and the background, for given spreads."""
    pp, po, oo, pr, ro = sums
    g, h = gain_spread**2, level_spread**2  # the prior variances
    gains, levels, covariance = np.empty_like(pp), np.empty_like(pp), np.empty((3, len(pp)))
    complexity, explained, projection, precision = LEVEL_PENALTY * (h > 0), 0.0, 0.0, 0.0
    for n in range(len(pp)):
        determinant = 1 + g * pp[n] + h * oo[n] + g * h * max(pp[n] * oo[n] - po[n] ** 2, 0)
        gg, gh = g * (1 + h * oo[n]) / determinant, -g * h * po[n] / determinant
        hh = h * (1 + g * pp[n]) / determinant
        covariance[0, n], covariance[1, n], covariance[2, n] = gg, gh, hh
        gain, level = gg * pr[n] + gh * ro[n], gh * pr[n] + hh * ro[n]
        complexity += np.log(determinant)
        explained += gain * pr[n] + level * ro[n]
        # Generalised least squares for the background
        projection += ro[n] - gain * po[n] - level * oo[n]
        precision += oo[n] * (1 + 1e-12 - 2 * gh * po[n] - hh * oo[n]) - gg * po[n] ** 2
    shift, deviance = projection / precision, complexity
    for n in range(len(pp)):
        plume_product, one_product = pr[n] - shift * po[n], ro[n] - shift * oo[n]
        gains[n] = covariance[0, n] * plume_product + covariance[1, n] * one_product
        levels[n] = covariance[1, n] * plume_product + covariance[2, n] * one_product
        deviance += gains[n] ** 2 / g + levels[n] ** 2 / (h + 1e-300)
    marginal = complexity - explained - shift * projection
    return WellEffects(
        marginal, deviance, gain_spread, level_spread, shift, gains, levels, covariance
    )


@compile_kernel
def _search_spreads(sums: WellSums, gain_spreads: Array, level_spreads: Array) -> WellEffects:
    """Fit the effects for each pair of spreads, and return the pair of highest likelihood."""
    best = _fit_effects(sums, gain_spreads[0], level_spreads[0])
    for gain_spread in gain_spreads:
        for level_spread in level_spreads:
            effects = _fit_effects(sums, gain_spread, level_spread)
            if effects.marginal_deviance < best.marginal_deviance:
                best = effects
    return best


def is_survey(site: Site) -> bool:
    """Return whether most locations are read only once, so that a gain is the same as noise."""
    return site.well_count > len(site.t) / 2


def fit_well_effects(site: Site, sums: WellSums) -> WellEffects:
    """Maximise the marginal likelihood by coordinate search over `SPREAD_GRID`."""

    def search_grid(gain_spreads: ArrayLike, level_spreads: ArrayLike) -> WellEffects:
        return _search_spreads(sums, np.ravel(gain_spreads), np.ravel(level_spreads))

    if is_survey(site):
        return search_grid(SPREAD_GRID[0], 0.0)
    equal_levels = search_grid(SPREAD_GRID, 0.0)
    free_levels = search_grid(equal_levels.gain_spread, SPREAD_GRID[::4])
    if free_levels.marginal_deviance < equal_levels.marginal_deviance + LEVEL_PENALTY / 2:
        free_levels = search_grid(SPREAD_GRID, free_levels.level_spread)
        free_levels = search_grid(free_levels.gain_spread, SPREAD_GRID)
    return min(equal_levels, free_levels, key=lambda effects: effects.marginal_deviance)
