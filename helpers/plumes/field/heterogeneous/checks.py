"""The checks of a heterogeneous fit. A flexible flow fits much, so they also limit the flow."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from helpers.inference.checks import Check
from helpers.plumes.field.checks import (
    MIN_SEPARATION,
    build_determined_check,
    check_count_limit,
    check_location_width,
    measure_separation,
)
from helpers.plumes.field.criterion import DECISIVE_MARGIN
from helpers.plumes.field.discrepancy import (
    MAX_AUTOCORRELATION_Z,
    MAX_GAIN_SPREAD,
    MAX_OUTLIER_FRACTION,
    build_fit_check,
    measure_autocorrelation,
)
from helpers.plumes.field.heterogeneous.fit import SOURCE_PENALTY, FlowFit
from helpers.plumes.field.heterogeneous.likelihood import compute_robust_weights
from helpers.plumes.field.heterogeneous.stream_function import compute_velocity
from helpers.plumes.field.heterogeneous.transport import build_grid, compute_plume
from helpers.plumes.field.intervals import get_max_location_width
from helpers.plumes.field.noise import OUTLIER_THRESHOLD

MAX_VARIANCE = 1.0  # of ln K; the prior of the flow is an expansion in it
MAX_REVERSED_FRACTION = 0.01  # of the grid's nodes; Darcy flow hardly ever runs upstream
BIMODAL_SEPARATION = 2.0  # in standard deviations; two equal Gaussians further apart have two peaks
MAX_GRID_ERROR = 0.25  # root mean square, in standard deviations of the noise


def check_model(fit: FlowFit) -> list[Check]:
    """Return the checks that decide `model_fits`."""
    site, hyperparameters = fit.problem.site, fit.hyperparameters
    scores = fit.residuals * compute_robust_weights(fit.residuals)
    correlated, error = measure_autocorrelation(site, scores, fit.effective_parameter_count)
    grid = build_grid(fit.scenario, fit.parameterization.points, fit.parameterization.spacing)
    velocity, _ = compute_velocity(fit.scenario.amplitudes, grid.along, grid.across)
    variance, gain_spread = hyperparameters.variance, hyperparameters.gain_spread
    outlier_fraction = np.mean(np.abs(fit.residuals) > OUTLIER_THRESHOLD)
    return [
        build_fit_check(
            "residual autocorrelation",
            correlated / error,
            "<=",
            MAX_AUTOCORRELATION_Z,
            "the residuals are autocorrelated",
        ),
        build_fit_check(
            "gain spread",
            gain_spread,
            "<=",
            MAX_GAIN_SPREAD,
            f"the wells read high or low by about {gain_spread:.0%}",
        ),
        build_fit_check(
            "outlier fraction",
            outlier_fraction,
            "<=",
            MAX_OUTLIER_FRACTION,
            f"{outlier_fraction:.0%} of the readings are outliers",
        ),
        build_fit_check(
            "variance of ln K",
            variance,
            "<=",
            MAX_VARIANCE,
            "the flow would be more irregular than the model allows",
        ),
        build_fit_check(
            "reversed flow",
            np.mean(velocity < 0),
            "<=",
            MAX_REVERSED_FRACTION,
            "some of the water would flow upstream",
        ),
    ]


def check_grid(fit: FlowFit) -> Check:
    """Check the RMS change in the standardised residuals when the grid is refined by a third."""
    scenario, points, spacing = (
        fit.scenario,
        fit.parameterization.points,
        fit.parameterization.spacing,
    )
    coarse, fine = (
        compute_plume(scenario, build_grid(scenario, points, factor * spacing), points)
        for factor in (1, 2 / 3)
    )
    error = np.sqrt(np.mean(((fine - coarse) / fit.noise.compute_scale(fit.fitted)) ** 2))
    message = "the plumes are too narrow for its grid"
    return build_fit_check("grid error", error, "<=", MAX_GRID_ERROR, message)


def _measure_separation(fit: FlowFit) -> float:
    scenario = fit.scenario
    return measure_separation(scenario.x, scenario.y, scenario.direction, scenario.dispersion)


def check_sources(
    fits: Sequence[FlowFit], intervals: pd.DataFrame, separation: float, max_count: int
) -> list[Check]:
    """Return the checks that decide `determined`. The first of `fits` is the selected one.

    `separation` is the distance below which two sources could be counted as one.
    """
    best = fits[0]
    count, site = best.problem.count, best.problem.site
    fewer = [fit.penalized_score for fit in fits if fit.problem.count < count]
    # A source split into a close pair always fits almost as well, and the resolution reports that.
    # More sources with distinct clouds must be decisively worse, even without their prior odds.
    larger = (fit for fit in fits if fit.problem.count > count)
    more = [fit.penalized_score for fit in larger if _measure_separation(fit) > BIMODAL_SEPARATION]
    return [
        check_count_limit(count, max_count),
        check_location_width(intervals, site),
        build_determined_check(
            "source separation",
            _measure_separation(best),
            ">=",
            MIN_SEPARATION,
            "two of them are so close that they could be one source in an irregular flow",
        ),
        build_determined_check(
            "score margin",
            min(fewer, default=np.inf if count == 1 else -np.inf) - best.penalized_score,
            ">=",
            DECISIVE_MARGIN,
            "fewer sources could fit almost as well",
        ),
        build_determined_check(
            "margin over more sources",
            min(more, default=np.inf) - best.penalized_score,
            ">=",
            DECISIVE_MARGIN + SOURCE_PENALTY,
            "more sources could fit almost as well",
        ),
        build_determined_check(
            "resolution",
            separation / site.units.length,
            "<",
            get_max_location_width(site),
            "two sources far apart could be counted as one",
        ),
    ]
