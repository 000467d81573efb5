"""The information criterion that compares fits of any model and source count.

    score = deviance - shape credit + penalty * number of parameters

The penalty is the decrease in deviance per parameter that noise could cause, plus the decrease
that model discrepancy could. Chapter 15 derives both. The shape credit is the decrease in deviance,
beyond its critical value, from letting the clouds change shape: see `discrepancy.py`.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import chdtri

from helpers.plumes.field.fit import Fit
from helpers.plumes.field.noise import NOISE_PARAMETER_COUNT, OUTLIER_PROBABILITY, flag_outliers
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.site import Site
from helpers.plumes.physics.releases import LENGTH

FALSE_ALARM_RATE = 0.001  # the probability per site that noise is taken for a source
PARAMETERS_PER_SOURCE = 3  # x, y and strength
DECISIVE_MARGIN = 10.0  # a score difference that corresponds to odds of exp(10 / 2), or 150 to 1
MIN_DEGREES_OF_FREEDOM = 3


def count_effective_parameters(problem: Problem) -> float:
    """Return the number of parameters, with the small-sample correction of AICc."""
    if problem.count == 0:
        return 0
    parameter_count, reading_count = problem.parameter_count, problem.site.uncensored_count
    # A rectangle can imitate two close sources, so it counts one more parameter: three in all.
    parameter_count += LENGTH in problem.model.release.extents
    degrees_of_freedom = reading_count - parameter_count - NOISE_PARAMETER_COUNT
    return parameter_count * reading_count / degrees_of_freedom


def compute_score(fit: Fit, penalty: float) -> float:
    """Return the information criterion of `fit`, with this `penalty` per parameter."""
    parameter_count = count_effective_parameters(fit.problem)
    return fit.noise.deviance + penalty * parameter_count - fit.discrepancy.shape_credit


def rank_fits(fits: Iterable[Fit], penalty: float) -> list[Fit]:
    """Return `fits` sorted by score, the best first."""
    return sorted(fits, key=lambda fit: compute_score(fit, penalty))


def compute_noise_penalty(site: Site) -> float:
    """Return the Bonferroni threshold for a source, with one test per well, per parameter."""
    threshold = chdtri(PARAMETERS_PER_SOURCE, FALSE_ALARM_RATE / site.well_count)
    return float(threshold) / PARAMETERS_PER_SOURCE


def convert_to_deviance(site: Site, chi_square_change: float) -> float:
    """Return the resulting change in the deviance of a fit that estimates its own noise."""
    return site.uncensored_count * np.log1p(chi_square_change / max(site.uncensored_count, 1))


def compute_full_penalty(fit: Fit) -> float:
    """Return the penalty for noise, plus that for a discrepancy as large as `fit` leaves."""
    site = fit.problem.site
    allowance = convert_to_deviance(site, fit.discrepancy.allowance)
    # If outliers are more frequent than the likelihood assumes, a run of them can imitate a source.
    outlier_factor = max(np.mean(flag_outliers(site, fit.noise)) / OUTLIER_PROBABILITY, 1)
    return float(compute_noise_penalty(site) * outlier_factor + allowance / PARAMETERS_PER_SOURCE)


def count_required_readings(problem: Problem) -> int:
    """Return the number of uncensored readings that it takes to fit and to score `problem`."""
    return problem.parameter_count + NOISE_PARAMETER_COUNT + MIN_DEGREES_OF_FREEDOM
