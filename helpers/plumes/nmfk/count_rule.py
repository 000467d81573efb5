"""The book's rule for the source count: select it by BIC, then check it.

Each ``check_`` function returns the reason to withhold the count, or None if the check passes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from helpers.inference.residuals import improvement
from helpers.plumes.fitting.multistart import draw_starts, minimize_from_starts
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.site import EXACT_FIT_ERROR, Site
from helpers.plumes.fitting.weighted import compute_relative_residuals, weight_uniformly
from helpers.plumes.nmfk.clustering import CountFit
from helpers.plumes.nmfk.descent import FIND_BASIN, SMALL_SAMPLE_SIZE
from helpers.plumes.physics.model import Model

ALTERNATIVE_MODEL_STARTS = 8
MIN_SILHOUETTE = 0.7
MAX_CENTROID_ERROR_RATIO = 1.1  # of the centroids' error to the best restart's
MAX_CORRELATION = 0.5
STRONG_EVIDENCE = 10.0  # a difference in BIC or in chi-square, for odds of about 150 to 1


class Selection(NamedTuple):
    """The outcome of comparing the counts by BIC.

    Attributes
    ----------
    sufficient_count
        The smallest count that no larger one beats.
    conservative_count
        The smallest count that no larger one beats by more than `STRONG_EVIDENCE`.
    """

    sufficient_count: int
    conservative_count: int


def format_source_count(count: int) -> str:
    """Return "1 source", "2 sources" and so on."""
    return "1 source" if count == 1 else f"{count} sources"


def select_count(site: Site, model: Model, fits: Mapping[int, CountFit]) -> Selection:
    """Compare the best fits of all counts, from 0, by the Bayesian information criterion."""
    values = weight_uniformly(site).target
    predictions = {0: np.zeros(len(values))}
    for count in sorted(fits):
        predictions[count] = values + compute_relative_residuals(site, fits[count].restarts.best)
    parameter_counts = {count: Problem(site, model, count).parameter_count for count in predictions}

    def compute_bic_difference(count: int, larger_count: int) -> float:
        # Autocorrelation scales the effective sample size, and with it the statistic.
        correlation = np.clip(fits[larger_count].correlation, 0, MAX_CORRELATION)
        statistic = improvement(values, predictions[count], predictions[larger_count])
        penalty = (parameter_counts[larger_count] - parameter_counts[count]) * np.log(len(values))
        return (1 - correlation) / (1 + correlation) * statistic - penalty

    def find_sufficient_count(margin: float) -> int:
        return next(
            count
            for count in predictions
            if (count in fits and fits[count].restarts.errors[0] < EXACT_FIT_ERROR)
            or all(
                compute_bic_difference(count, other) <= margin for other in fits if other > count
            )
        )

    return Selection(find_sufficient_count(0), find_sufficient_count(STRONG_EVIDENCE))


def check_fit(selection: Selection, fits: Mapping[int, CountFit]) -> str | None:
    """Check the selected count's residuals, the strength of its evidence, and its clusters."""
    count = selection.sufficient_count
    if count == 0:
        return "No fit improves on having no source at all by more than chance would."
    fit, sources = fits[count], format_source_count(count)
    best_error = fit.restarts.errors[0]
    if best_error > EXACT_FIT_ERROR and fit.correlation > MAX_CORRELATION:
        return (
            f"Even with {sources} the residuals are smooth curves and not noise (lag-one "
            f"correlation {fit.correlation:.2f}): the model is wrong, or sources are missing."
        )
    if best_error > EXACT_FIT_ERROR and count + 1 not in fits:
        return f"The fit was still improving at {sources}. Scan larger counts if you can."
    if (fewer := selection.conservative_count) < count:
        return f"The readings favour {sources}, but too weakly to rule out {fewer}."
    if (
        fit.silhouette < MIN_SILHOUETTE
        or fit.error > MAX_CENTROID_ERROR_RATIO * best_error + EXACT_FIT_ERROR
    ):
        return (
            f"The readings call for {sources}, but the restarts disagree about them "
            f"(silhouette {fit.silhouette:.2f}; error {fit.error:.2g} for the centroids against "
            f"{best_error:.2g} for the best start)."
        )
    return None


def _iter_alternative_models(site: Site, model: Model) -> Iterator[tuple[Site, Model, str]]:
    """Yield the site and the model with one assumption relaxed, and a clause that names it."""
    if len(site.known) > 1:  # the release time is always among them
        unconstrained = replace(site, known={"release_time": site.known["release_time"]})
        yield unconstrained, model, "if `known` is ignored, so one of its values may be wrong"
    for kind in ("rectangle", "sustained"):
        if kind != model.kind:
            yield site, replace(model, kind=kind), f"with another kind, such as {kind!r}"
    flexible = replace(model, staggered=True, decays=True)
    yield replace(site, known={}), flexible, "if they may decay, or begin at other times"


def check_assumptions(site: Site, model: Model, fit: CountFit, seed: int) -> str | None:
    """Check that one source fewer does not fit as well once an assumption is relaxed."""
    count, best_error = len(fit.centroid.sources), fit.restarts.errors[0]
    if count == 1 or best_error < EXACT_FIT_ERROR:
        return None
    values = weight_uniformly(site).target
    prediction = values + compute_relative_residuals(site, fit.restarts.best)
    readings = weight_uniformly(site).to_precision(np.float32)
    sample = readings.subsample(SMALL_SAMPLE_SIZE)
    for other_site, other_model, condition in _iter_alternative_models(site, model):
        problem, rng = Problem(other_site, other_model, count - 1), np.random.default_rng(seed)
        if problem.parameter_count >= len(site.t):
            continue
        starts = draw_starts(problem, ALTERNATIVE_MODEL_STARTS, rng)
        vectors, screened = minimize_from_starts(
            problem, sample, starts, rng, steps=FIND_BASIN.steps, tolerance=FIND_BASIN.tolerance
        )
        if screened.cost.min() > 2 * best_error**2:  # refining would not close so large a gap
            continue
        best_vectors = vectors[np.argsort(screened.cost)[:2]]
        vectors, refined = minimize_from_starts(
            problem, readings, best_vectors, rng, steps=20, tolerance=1e-3, damping=1e-3
        )
        plume = problem.to_plumes(vectors, refined.coefficients)[np.argmin(refined.cost)]
        other_prediction = values + compute_relative_residuals(site, plume)
        if improvement(values, other_prediction, prediction) < STRONG_EVIDENCE:
            return f"Fewer sources fit as well {condition}. Try `find_sources`."
    return None


def check_intervals(site: Site, model: Model, intervals: pd.DataFrame) -> str | None:
    """Check that the 95% intervals locate every source, and exclude a strength of zero."""
    widths = (intervals["high"] - intervals["low"]).filter(regex=r"^[xy]_")
    if len(names := widths.index[widths > 2 * site.units.length]):
        return f"they cannot be located: {', '.join(names)} could move by the width of the array"
    # An extended source's strength is unbounded whenever its size is, though its mass is not.
    if not model.release.extents and (intervals["low"].filter(like="strength") == 0).any():
        return (
            "one of them could have no strength at all. They may be compensating for something "
            "that the model lacks"
        )
    return None
