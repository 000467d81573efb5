"""Model discrepancy: tests of whether a fit's residuals are noise, and the size of the rest."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial import KDTree
from scipy.special import chdtri

from helpers.arrays import Array
from helpers.inference.checks import Check, build_check
from helpers.plumes.field.cloud_shape import SHAPE_TERM_COUNT, compute_shape_fraction
from helpers.plumes.field.noise import NoiseFit, compute_likelihood, flag_outliers, weight_readings
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.site import Site

SEGMENTS_PER_WELL = 6
ABSORPTION_FACTOR = 3.0  # a fit may have absorbed this multiple of the discrepancy that it leaves
# As a fraction of the plume. More could hide a source with a sixth of the mass: see Chapter 15.
MAX_DISCREPANCY = 0.01

SIGNIFICANCE_LEVEL = 1e-4  # of the chi-square tests
MAX_SHAPE_STATISTIC = chdtri(SHAPE_TERM_COUNT, SIGNIFICANCE_LEVEL)
MAX_AUTOCORRELATION_Z = 3.5
MAX_GAIN_SPREAD = 0.15  # more than calibration errors would explain
MAX_LEVEL_SPREAD = 0.05  # as a fraction of the plume's peak
MAX_OUTLIER_FRACTION = 0.05
UNEQUAL_LEVELS_MESSAGE = "the wells may differ only in their backgrounds"

build_fit_check = partial(build_check, "model_fits")


@dataclass(frozen=True)
class Discrepancy:
    """The part of the residuals of one fit that is not noise.

    Attributes
    ----------
    checks
        The goodness-of-fit tests.
    relative_size
        The discrepancy as a fraction of the plume.
    allowance
        The change in chi-square that a discrepancy of this size could cause.
    max_allowance
        The same for the largest autocorrelation that the residuals allow, at two standard errors.
    shape_credit
        The decrease in deviance, beyond its critical value, if the clouds could change shape.
    is_stationary
        Whether the fitted plume shows no significant change over time.
    """

    checks: tuple[Check, ...]
    relative_size: float
    allowance: float
    max_allowance: float
    shape_credit: float
    is_stationary: bool

    @property
    def is_significant(self) -> bool:
        """Whether any goodness-of-fit test failed."""
        return not all(check.passed for check in self.checks)


def _label_segments(site: Site) -> np.ndarray:
    """Group neighbouring readings: by time within a well, or by location if it was read once."""
    record_lengths = np.bincount(site.well)[site.well]
    index_in_well = np.arange(len(site.well)) - np.searchsorted(site.well, site.well)
    segment_counts = np.clip(record_lengths // 2, 1, SEGMENTS_PER_WELL)
    labels = site.well * SEGMENTS_PER_WELL + index_in_well * segment_counts // record_lengths
    if (rows := np.flatnonzero(record_lengths == 1)).size:
        tree = KDTree(np.column_stack([site.x, site.y, 0.1 * site.t])[rows], leafsize=1)
        labels[rows[tree.indices]] = labels.max() + 1 + np.arange(len(rows)) // 3
    return labels


def measure_autocorrelation(
    site: Site, residuals: Array, parameter_count: int
) -> tuple[float, float]:
    """Estimate the part of a sum of squares that neighbouring readings share (P in Chapter 15).

    Parameters
    ----------
    site, residuals
        The readings, and their standardised residuals.
    parameter_count
        The number of fitted parameters.

    Returns
    -------
    correlated, standard_error
        The estimate, which is zero on average for independent noise, and its standard error.
    """
    labels, squares = _label_segments(site), residuals * residuals
    sizes, sums, sums_of_squares, sums_of_fourths = (
        np.bincount(labels, terms) for terms in (None, residuals, squares, squares * squares)
    )
    neighbour_counts = np.maximum(sizes - 1, 1)
    # Fitting makes the residuals anticorrelated, by about one variance per parameter.
    bias = parameter_count * np.mean(squares * (sizes > 1)[labels])
    correlated = np.sum((sums**2 - sums_of_squares) / neighbour_counts) + bias
    variance = 2 * np.sum((sums_of_squares**2 - sums_of_fourths) / neighbour_counts**2)
    return correlated, np.sqrt(max(variance, 0)) + 1


def _is_stationary(problem: Problem, noise: NoiseFit) -> bool:
    """Test whether the plume varies within the wells by no more than a fit to noise could."""
    site, weights = problem.site, ~problem.site.censored / noise.scale**2
    total_weights = np.bincount(site.well, weights) + 1e-100
    well_means = np.bincount(site.well, weights * noise.plume) / total_weights
    chi_square = weights @ (noise.plume - well_means[site.well]) ** 2
    return problem.count > 0 and bool(
        chi_square < chdtri(problem.parameter_count, SIGNIFICANCE_LEVEL)
    )


def measure_discrepancy(
    problem: Problem, vector: Array, masses: Array, noise: NoiseFit
) -> Discrepancy:
    """Run the goodness-of-fit tests on one fit, and estimate the size of its discrepancy."""
    site, shape_statistic = problem.site, 0.0
    residuals = compute_likelihood(site, site.value - noise.fitted, noise.scale).gradient
    correlated, standard_error = measure_autocorrelation(site, residuals, problem.parameter_count)
    if problem.count:
        fraction = compute_shape_fraction(problem, weight_readings(site, noise), vector, masses)
        # The residuals of an exact fit are below the noise, and can lower the deviance no further.
        fraction *= min(np.sum(residuals * residuals) / site.uncensored_count, 1)
        shape_statistic = -site.uncensored_count * np.log1p(-fraction)
    # With two readings or fewer in a well, a gain is hard to distinguish from noise.
    has_gains = problem.count > 0 and site.well_count < len(site.t) / 2
    outlier_fraction = float(np.mean(flag_outliers(site, noise)))

    autocorrelation = build_fit_check(
        "residual autocorrelation",
        correlated / standard_error,
        "<=",
        MAX_AUTOCORRELATION_Z,
        "the residuals are autocorrelated",
    )
    shape = build_fit_check(
        "cloud shape",
        shape_statistic,
        "<=",
        MAX_SHAPE_STATISTIC,
        "the shape of the clouds differs from the model's",
    )
    gains = build_fit_check(
        "gain spread",
        noise.gain_spread * has_gains,
        "<=",
        MAX_GAIN_SPREAD,
        f"the wells read high or low by about {noise.gain_spread:.0%}",
    )
    levels = build_fit_check(
        "background spread",
        noise.level_spread / (float(noise.plume.max()) + 1e-100),
        "<=",
        MAX_LEVEL_SPREAD,
        UNEQUAL_LEVELS_MESSAGE,
    )
    outliers = build_fit_check(
        "outlier fraction",
        outlier_fraction,
        "<=",
        MAX_OUTLIER_FRACTION,
        f"{outlier_fraction:.0%} of the readings are outliers",
    )

    shape_credit = max(shape_statistic - MAX_SHAPE_STATISTIC, 0.0)
    systematic = max(correlated - 2 * standard_error, shape_credit)
    signal = np.sum((noise.plume / noise.scale)[~site.censored] ** 2) + 1e-100
    sizes = [check.statistic for check in (gains, levels) if not check.passed]
    relative_size = max([np.sqrt(systematic / signal), *sizes])
    return Discrepancy(
        checks=(autocorrelation, shape, gains, levels, outliers),
        relative_size=relative_size,
        allowance=ABSORPTION_FACTOR * systematic,
        max_allowance=ABSORPTION_FACTOR * max(correlated + 2 * standard_error, 0),
        shape_credit=shape_credit,
        is_stationary=_is_stationary(problem, noise),
    )
