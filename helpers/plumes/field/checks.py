"""The named checks from which `determined` and `model_fits` derive. Nothing here fits a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from helpers.arrays import Array
from helpers.inference.checks import Check, build_check, find_failures
from helpers.plumes.field.criterion import (
    DECISIVE_MARGIN,
    compute_noise_penalty,
    compute_score,
    convert_to_deviance,
    count_required_readings,
    rank_fits,
)
from helpers.plumes.field.discrepancy import (
    MAX_DISCREPANCY,
    MAX_GAIN_SPREAD,
    UNEQUAL_LEVELS_MESSAGE,
)
from helpers.plumes.field.fit import Fit
from helpers.plumes.field.gaussian_process import infer_discrepancy
from helpers.plumes.field.intervals import get_max_location_width
from helpers.plumes.field.noise import NOISE_PARAMETER_COUNT, flag_outliers
from helpers.plumes.field.surface import Surface
from helpers.plumes.field.well_effects import is_survey
from helpers.plumes.fitting.site import Site
from helpers.plumes.physics.plume import to_flow_frame

MIN_SEPARATION = 1.0  # between sources, in standard deviations of a cloud at the typical age
MIN_WELL_COUNT = 3  # to conclude that there is no source

build_determined_check = partial(build_check, "determined")


def run_checks(
    fits: Sequence[Fit],
    penalty: float,
    surfaces: Sequence[Surface],
    intervals: pd.DataFrame,
    max_count: int,
) -> list[Check]:
    """Check the selected fit.

    Parameters
    ----------
    fits, penalty
        As returned by `select_model`.
    surfaces, intervals
        As returned by `build_surfaces` and `compute_intervals`.
    max_count
        The largest count that the search was allowed.

    Returns
    -------
    list of Check
        Those that decide `determined`, the most fundamental first; then those for `model_fits`.
    """
    fit, site = fits[0], fits[0].problem.site
    if fit.count == 0:
        return [*_check_no_source(fits, penalty), *fit.discrepancy.checks]

    # A fit with more parameters has less noise, and may show a discrepancy that this one hides.
    discrepancy = max(
        (
            each.discrepancy
            for each in (fit, surfaces[0].fit, rank_fits(fits, compute_noise_penalty(site))[0])
        ),
        key=lambda each: (each.is_significant, each.relative_size),
    )
    evidence, message = (
        surfaces[0].discrepancy.evidence,
        "the plume departs smoothly from the model",
    )
    smoothness = build_check(
        "model_fits", "smooth discrepancy", evidence, "<", DECISIVE_MARGIN, message
    )
    model_checks = [*discrepancy.checks, smoothness]
    location = check_location_width(intervals, site)
    # Sources that could be anywhere can imitate any fixed levels. In a survey, levels are noise.
    if discrepancy.is_stationary and not is_survey(site):
        name, message = "location interval, if steady", UNEQUAL_LEVELS_MESSAGE
        model_checks.append(location._replace(name=name, decides="model_fits", message=message))
    return [
        check_count_limit(fit.count, max_count),
        _check_reading_count(fit, "that is the largest count that the number of readings allows"),
        build_determined_check(
            "significant discrepancy",
            discrepancy.relative_size * discrepancy.is_significant,
            "<",
            MAX_GAIN_SPREAD if is_survey(site) else MAX_DISCREPANCY,
            "no model fits, and an error of that size could hide a source or imitate one",
        ),
        location,
        *_check_separation(fit),
        _check_score_margin(fits, penalty),
        _check_discrepancy_margin(fits),
        *model_checks,
    ]


def check_count_limit(count: int, max_count: int) -> Check:
    """Check that the search could have tried one more source."""
    message = "that is the largest count that `max_count` allows"
    return build_determined_check("count", count, "<", max_count, message)


def check_location_width(intervals: pd.DataFrame, site: Site) -> Check:
    """Check that the interval of every coordinate is narrow, compared with the array of wells."""
    locations = intervals.filter(regex="^[xy]_", axis=0)
    width = (locations["high"] - locations["low"]).max() / site.units.length
    max_width, message = get_max_location_width(site), "a source's location is largely unknown"
    return build_determined_check("location interval", width, "<", max_width, message)


def measure_separation(x: Array, y: Array, direction: Array | float, dispersion: Array) -> float:
    """Return the distance of the closest two sources, in standard deviations of a typical cloud.

    `dispersion` holds the scaled D_long and D_trans.
    """
    positions = np.column_stack(to_flow_frame(x, y, direction))
    return pdist(positions / np.sqrt(2 * dispersion)).min(initial=np.inf)


def _check_reading_count(fit: Fit, message: str) -> Check:
    """Check that there are enough uncensored readings to have tried one more source."""
    required = count_required_readings(replace(fit.problem, count=fit.count + 1))
    return build_determined_check(
        "uncensored readings", fit.problem.site.uncensored_count, ">=", required, message
    )


def _check_separation(fit: Fit) -> Iterator[Check]:
    """Check that sources with separate release histories also have separate locations."""
    values = {name: value[0] for name, value in fit.values.items()}
    if fit.count > 1 and (fit.model.staggered or "duration" in values):
        dispersion = np.r_[values["D_long"], values["D_trans"]]
        yield build_determined_check(
            "source separation",
            measure_separation(values["x"], values["y"], values["direction"], dispersion),
            ">=",
            MIN_SEPARATION,
            "two of them share a location, and could be one source whose rate has changed",
        )


def _check_score_margin(fits: Sequence[Fit], penalty: float) -> Check:
    """Check that the best fit decisively beats the best with another count.

    More sources of the same kind do not compete: a faint extra source always fits almost as well.
    """
    best = fits[0]
    competitor = next(
        fit
        for fit in fits
        if fit.count < best.count or (fit.count > best.count and fit.model.kind != best.model.kind)
    )
    margin = compute_score(competitor, penalty) - compute_score(best, penalty)
    message = f"{competitor.model.describe(competitor.count)} would fit almost as well"
    return build_determined_check("score margin", margin, ">=", DECISIVE_MARGIN, message)


def _check_discrepancy_margin(fits: Sequence[Fit]) -> Check:
    """Check that the count still wins if each fit may have a smooth discrepancy.

    It must beat every smaller count decisively. A survey may have a large discrepancy that cannot
    be told from noise. There it must also beat them by what such a discrepancy could explain, and
    match every larger count.
    """
    site, count = fits[0].problem.site, fits[0].count
    penalty, scores = compute_noise_penalty(site), {}
    for fit in rank_fits(fits, penalty):
        if fit.count not in scores and (fit.count <= count or is_survey(site)):
            evidence = infer_discrepancy(fit).evidence if fit.count else 0
            credit = max(evidence, fit.discrepancy.shape_credit) - fit.discrepancy.shape_credit
            scores[fit.count] = compute_score(fit, penalty) - credit
    own_score = scores.pop(count)
    lead = DECISIVE_MARGIN
    if is_survey(site):
        lead += convert_to_deviance(site, fits[0].discrepancy.max_allowance)
    margin = min(score - own_score - lead * (n < count) for n, score in scores.items())
    message = "a smooth error in the model could hide a source or imitate one"
    return build_determined_check("margin with discrepancy", margin, ">=", 0, message)


def _check_no_source(fits: Sequence[Fit], penalty: float) -> Iterator[Check]:
    """Check that the readings show no trace of a source, and that they could have shown one."""
    best, *with_sources = fits
    site = best.problem.site
    if site.uncensored_count:  # if every reading is a non-detect, there is no trace to test
        too_few = (
            f"with {site.uncensored_count} above their detection limits, the readings are too few"
        )
        yield _check_reading_count(best, too_few)
    failure_count = len(find_failures(best.discrepancy.checks, "model_fits"))
    yield build_determined_check(
        "failed fit checks", failure_count, "<", 1, "the readings are not just noise"
    )
    if site.uncensored_count:
        # This margin omits the small-sample correction, which would favour the absence of a source.
        scores = (
            compute_score(fit, 0) + penalty * fit.problem.parameter_count for fit in with_sources
        )
        margin = min(scores, default=np.inf) - compute_score(best, 0)
        is_high = flag_outliers(site, best.noise) & (site.value > best.noise.fitted)
        trace = "some readings could be the trace of one"
        yield build_determined_check("score margin", margin, ">=", 2 * DECISIVE_MARGIN, trace)
        yield build_determined_check("high outliers", is_high.sum(), "<", 1, trace)
    # A source that explained 90% of the variance of N readings would lower the deviance by N ln 10.
    # That must exceed its penalty, which with k parameters is penalty * k * N / (N - k - 3).
    parameter_count = replace(best.problem, count=1).parameter_count
    required = penalty * parameter_count / np.log(10) + parameter_count + NOISE_PARAMETER_COUNT
    too_few = "so few readings could not have shown a source"
    yield build_determined_check("readings", len(site.t), ">=", required, too_few)
    yield build_determined_check("wells", site.well_count, ">=", MIN_WELL_COUNT, too_few)
