"""`find_sources`: from a table of well readings to a count of sources, in one call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from helpers.data.checks import count_excluded_rows, describe_excluded_rows
from helpers.data.clock import Time, convert_times
from helpers.data.projection import is_likely_geographic
from helpers.inference.checks import find_failures
from helpers.inference.studies import create_progress_bar
from helpers.inference.validation import NonNegativeInt, validate_argument, validate_arguments
from helpers.plumes.field.candidates import (
    list_candidate_models,
    split_known,
    validate_known_values,
)
from helpers.plumes.field.checks import run_checks
from helpers.plumes.field.criterion import compute_score, count_required_readings
from helpers.plumes.field.fit import Fit
from helpers.plumes.field.heterogeneous.estimate import try_heterogeneous_flow
from helpers.plumes.field.intervals import build_surfaces, compute_intervals
from helpers.plumes.field.noise import flag_outliers
from helpers.plumes.field.resolution import estimate_resolution
from helpers.plumes.field.result import ErrorModel, SourceEstimate
from helpers.plumes.field.selection import select_model
from helpers.plumes.field.settings import SearchSettings
from helpers.plumes.field.verdict import write_verdict
from helpers.plumes.fitting.problem import Problem, SourceCount
from helpers.plumes.fitting.site import Site, build_site, build_well_table, censor_zeros
from helpers.plumes.physics.ctrw import CTRW
from helpers.plumes.physics.model import Model
from helpers.plumes.physics.propagators import FBM, Normal, Propagator

MAX_READINGS = 200_000
BUILT_IN_PROPAGATORS = (Normal(), FBM(), CTRW())


@validate_arguments
def find_sources(
    readings: pd.DataFrame,
    *,
    release_time: Time | None = None,
    kind: str | None = None,
    known: Mapping[str, float] | None = None,
    max_count: SourceCount = 10,
    propagators: Sequence[Propagator] | Propagator = BUILT_IN_PROPAGATORS,
    heterogeneous: bool = True,
    seed: NonNegativeInt = 0,
    progress: bool = True,
) -> SourceEstimate:
    """Estimate the number of sources and their locations, with intervals, from well readings.

    It chooses the kind of release, one start time or several, decay, and the propagator. If no
    uniform aquifer fits, it fits a heterogeneous flow field together with the sources. The fit
    allows for unknown noise, a background, wells that read high or low, outliers and non-detects.
    A source is counted only if it improves the fit by more than chance and the model's own error
    could, so one that is faint or close to another may be missed. Chapters 15 and 19 explain the
    method, and :ref:`ref-find-sources` its limits.

    Parameters
    ----------
    readings
        Columns ``x``, ``y``, ``t`` and ``value``, in any units; at most 200,000 rows. Dates in
        ``t`` are counted in days. An optional ``sigma`` is a lower bound on each reading's
        noise, and ``censored`` marks non-detects, whose ``value`` is their limit.
    release_time
        When all the sources began to release: a date if ``t`` holds dates. None fits it.
    kind
        ``"point"``, an instant spill; ``"sustained"``, with a duration for each source;
        ``"running"``, which has not ended; ``"steady"``, so old that the plume no longer changes;
        or ``"rectangle"``, with a length and a width. None tries them all.
    known
        Values to hold fixed, among ``alpha``, ``speed``, ``direction``, ``D_long``, ``D_trans``,
        ``decay`` and ``tilt``. ``x_1`` and ``y_1``, and so on, fix the location of a suspected
        source. It is counted only if the readings need it.
    max_count
        The largest number of sources to try, up to 20.
    propagators
        Those to choose among, the simplest first. See :ref:`ref-extending` to add your own.
    heterogeneous
        Whether to try a heterogeneous flow, with normal diffusion, if no uniform model fits.
    seed
        Of the random starts. The same seed gives the same answer.
    progress
        Whether a long search shows a progress bar.

    Returns
    -------
    SourceEstimate
        The count, a verdict, the parameters with their intervals, and the checks that were made.

    Examples
    --------
    >>> from helpers.plumes import paper_plume, paper_readings
    >>> readings = paper_readings(paper_plume(alpha=0.8), noise=0.03, times=20)
    >>> find_sources(readings, release_time=-5.0).count
    3
    """
    # Validate the input, and list the candidate models.
    numeric_readings, clock = convert_times(readings, "days")
    table = build_well_table(numeric_readings, MAX_READINGS, censoring=True)
    # `read_readings` sets left_out, and has already checked for degrees.
    if "left_out" not in readings.attrs and is_likely_geographic(table[["x", "y"]]):
        raise ValueError(
            "`x` and `y` seem to be longitude and latitude. Convert them to lengths, as "
            "`read_readings` does with degrees=True. If they are lengths, subtract their means."
        )
    propagators = [propagators] if isinstance(propagators, Propagator) else list(propagators)
    for propagator in propagators:
        validate_argument("propagators", propagator, Propagator)
    known_values = validate_known_values(known, propagators, max_count)
    if release_time is not None:
        known_values["release_time"] = clock.to_number(release_time)
    models = list_candidate_models(propagators, kind, known_values)

    # Scale the readings. A duplicated row adds no information, so it counts once.
    unique_rows = table.drop_duplicates()
    site = censor_zeros(build_site(unique_rows, known_values, clock))
    required_count = count_required_readings(Problem(site, models[0], 1))
    usable_count = np.sum((site.t > 0) | (release_time is None))
    if usable_count < required_count:
        raise ValueError(
            f"Locating even one source takes {required_count} readings, not {usable_count}."
        )

    # Select a model, compute its intervals and check it. The matrices are too small for threads.
    settings = SearchSettings(seed=seed, max_count=max_count)
    with threadpool_limits(1), create_progress_bar(label="Fitting models", show=progress) as bar:
        estimate = partial(estimate_sources, models=models, settings=settings, on_trial=bar.update)
        result = _prune_known_locations(estimate(site), site, estimate)
        if heterogeneous:
            result = try_heterogeneous_flow(result, site.known, models, settings, bar.update)

    # Report on the rows as they were given. `unique_index` is each one's row in `unique_rows`.
    unique_index = table.groupby(list(table), sort=False).ngroup()
    fitted_columns = result.readings.iloc[unique_index].set_axis(table.index)
    fitted = table.assign(**fitted_columns).sort_index().set_axis(readings.index)
    if "well" in readings:
        fitted["well"] = readings["well"].to_numpy()
    fitted.attrs["units"] = readings.attrs.get("units", {})
    excluded_rows = count_excluded_rows(readings)
    if duplicate_count := len(table) - len(unique_rows):
        excluded_rows["duplicates"] = duplicate_count
    verdict = f"{result.verdict} {describe_excluded_rows(excluded_rows)}".strip()
    return replace(result, readings=fitted, left_out=excluded_rows, verdict=verdict)


def estimate_sources(
    site: Site, models: Sequence[Model], settings: SearchSettings, on_trial: Callable[[], object]
) -> SourceEstimate:
    """Select a model and a count for the scaled readings, compute the intervals, and check them.

    The result's `readings` has only the fitted columns, in the order of `site`.
    """
    fits, penalty = select_model(site, models, settings, on_trial)
    surfaces = build_surfaces(fits, penalty, settings)
    fit = surfaces[0].fit if surfaces else fits[0]
    intervals = compute_intervals(surfaces)
    checks = run_checks(fits, penalty, surfaces, intervals, settings.max_count)
    resolution = estimate_resolution(surfaces[0], penalty) if surfaces else None
    errors, readings = _report_error_model(fit)
    larger_scores = (compute_score(each, penalty) for each in fits if each.count == fit.count + 1)
    margin = min(larger_scores, default=np.inf) - compute_score(fits[0], penalty)
    outlier_count = readings["outlier"].sum()
    return SourceEstimate(
        count=fit.count,
        verdict=write_verdict(fit.problem, checks, intervals, resolution, margin, outlier_count),
        determined=not find_failures(checks, "determined"),
        model_fits=not find_failures(checks, "model_fits"),
        plume=fit.problem.to_plumes(fit.vector[None], fit.masses[None])[0] if fit.count else None,
        errors=errors,
        resolution=resolution,
        readings=readings,
        clock=site.clock,
        left_out={},
        _fits=fits,
        _penalty=penalty,
        _surfaces=surfaces,
        _intervals=intervals,
        _checks=checks,
        _flow_rows=[],
    )


def _report_error_model(fit: Fit) -> tuple[ErrorModel, pd.DataFrame]:
    """Return the error model in the user's units: its parameters, and a row for each reading."""
    site, noise = fit.problem.site, fit.noise
    unit = site.peak if site.uncensored_count else 0.0  # non-detects alone give no estimates
    errors = ErrorModel(
        background=noise.background * unit,
        floor=noise.floor * unit,
        fraction=noise.fraction,
        gain_spread=noise.gain_spread if fit.count else 0.0,
        background_spread=noise.level_spread * unit,
    )
    levels, gains = (np.broadcast_to(each, site.well_count) for each in (noise.levels, noise.gains))
    columns = {
        "censored": site.censored,
        "fitted": noise.fitted * unit,
        "noise": noise.scale * unit,
        "background": (noise.background + levels[site.well]) * unit,
        "gain": gains[site.well],
        "outlier": flag_outliers(site, noise),
    }
    return errors, pd.DataFrame(columns)


def _prune_known_locations(
    result: SourceEstimate, site: Site, estimate: Callable[[Site], SourceEstimate]
) -> SourceEstimate:
    """Refit without each location in `known`, and drop those that the score does not support."""
    known, locations = split_known(site.known)
    notes = []
    for location in locations[::-1]:
        remaining = [other for other in locations if other != location]
        coordinates: dict[str, float] = {}
        for n, (x, y) in enumerate(remaining, start=1):
            coordinates |= {f"x_{n}": x, f"y_{n}": y}
        reduced = estimate(replace(site, known=known | coordinates))
        penalty = min(result._penalty, reduced._penalty)
        score, reduced_score = (
            min(compute_score(fit, penalty) for fit in each._fits) for each in (result, reduced)
        )
        label = "({:.10g}, {:.10g})".format(*location)
        if reduced_score <= score:
            result, locations = reduced, remaining
            notes.append(f"The readings are fitted better without a source fixed at {label}.")
        elif not reduced.determined:
            notes.append(f"The readings allow a source at {label}, but do not establish it.")
    return replace(result, verdict=" ".join([result.verdict, *notes]))
