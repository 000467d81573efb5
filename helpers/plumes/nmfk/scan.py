"""NMFk, the protocol of Vangara et al. (2020) for counting sources, with a rule to read it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated

import numpy as np
import pandas as pd

from helpers.data.checks import count_excluded_rows, describe_excluded_rows
from helpers.data.clock import Time
from helpers.inference.display import Report
from helpers.inference.validation import (
    NonNegativeInt,
    Range,
    validate_argument,
    validate_arguments,
)
from helpers.plumes.fitting.problem import MAX_COUNT, Problem, SourceCount
from helpers.plumes.fitting.site import EXACT_FIT_ERROR, Site
from helpers.plumes.nmfk import count_rule
from helpers.plumes.nmfk.clustering import CountFit, cluster_restarts
from helpers.plumes.nmfk.hopping import HOP_TOLERANCE, MAX_HOPS
from helpers.plumes.nmfk.intervals import compute_intervals
from helpers.plumes.nmfk.restarts import (
    MAX_STARTS,
    RestartSettings,
    build_site_after_release,
    run_restarts,
)
from helpers.plumes.physics.model import Model, validate_kind
from helpers.plumes.physics.propagators import DEFAULT_PROPAGATOR, Propagator

MIN_STARTS = 8  # a silhouette of the best quarter needs two restarts


@dataclass(frozen=True, repr=False)
class SourceScan(Report):
    """The result of :func:`helpers.scan_source_counts`.

    Attributes
    ----------
    count
        The number of sources that the readings show, or None when no count qualifies.
    verdict
        The reason, in words.
    fits
        A :class:`~helpers.plumes.CountFit` for each count scanned.
    """

    count: int | None
    verdict: str
    fits: Mapping[int, CountFit]
    _intervals: pd.DataFrame | None = None

    def table(self) -> pd.DataFrame:
        """Return, by count, the centroids' ``error``, the ``best_error`` and the ``silhouette``.

        The centroids and the silhouette are those of the best quarter of the restarts.
        """
        rows = {
            count: (fit.error, fit.restarts.errors[0], fit.silhouette)
            for count, fit in self.fits.items()
        }
        table = pd.DataFrame(rows, index=["error", "best_error", "silhouette"]).T
        return table.rename_axis("count")

    def summary(self) -> pd.DataFrame:
        """Return, by parameter, the best ``estimate`` and its 95% interval, ``low`` to ``high``.

        The intervals take the count as right. They allow the noise to differ between readings.
        """
        if self._intervals is None:
            raise ValueError(f"There are no parameters to report. {self.verdict}")
        return self._intervals.copy()

    def _get_display_table(self) -> pd.DataFrame:
        return self.table()


@validate_arguments
def scan_source_counts(
    readings: pd.DataFrame,
    *,
    release_time: Time,
    counts: Iterable[int] = range(1, 7),
    starts: Annotated[int, Range(MIN_STARTS, MAX_STARTS)] = 200,
    hops: NonNegativeInt = MAX_HOPS,
    hop_tolerance: float = HOP_TOLERANCE,
    kind: str = "point",
    known: Mapping[str, float] | None = None,
    propagator: Propagator = DEFAULT_PROPAGATOR,
    seed: NonNegativeInt = 0,
    progress: bool = True,
) -> SourceScan:
    """Count the sources behind some readings, by the NMFk protocol of Vangara et al. (2020).

    Each count is fitted from many random starts, with basin hopping, and the fits are clustered.
    The paper gives no numerical rule. Here the answer is the smallest count that no larger
    one beats by more than chance. It is withheld unless the residuals look like noise, the restarts
    agree, fewer sources of another kind fit clearly worse, and every source is well determined.
    See :ref:`ref-counting-rules`. A source too weak to show through the noise is not counted.

    Parameters
    ----------
    readings
        Columns ``x``, ``y``, ``t`` and ``value``, in any units; at most 500,000 rows. If there is a
        ``sigma`` column, each misfit is divided by it. Rows up to the release time are left out.
    release_time
        When the sources began to release, on the clock of ``t``. Dates are counted in days.
    counts
        The counts to try, from 1 to 20. The counts next to the answer are fitted in any case, as a
        check.
    starts
        Random starts for each count, from 8 to 100,000.
    hops, hop_tolerance
        A restart is perturbed and minimised again, at most `hops` times, while its sum of squares
        exceeds the lowest in its batch of up to 200 by the fraction `hop_tolerance`. ``hops=0``
        gives plain restarts.
    kind
        ``"point"``; ``"sustained"``, with a duration for each source; or ``"rectangle"``, with a
        length and a width. ``"running"`` is a release that has not ended.
    known
        Values to hold fixed, among ``alpha``, ``speed``, ``direction``, ``D_long`` and ``D_trans``.
    propagator
        How each parcel spreads; by default the paper's fBm. See :ref:`ref-extending`.
    seed
        The same seed gives the same answer, on any number of joblib workers.
    progress
        Whether a long scan shows a progress bar.

    Returns
    -------
    SourceScan
        The count, the reason for it, and the restarts and clusters of each count.

    Examples
    --------
    >>> from helpers.plumes import paper_plume, paper_readings
    >>> readings = paper_readings(paper_plume(alpha=0.8), noise=0.03)
    >>> scan_source_counts(readings, release_time=-5.0, starts=20).count
    3
    """
    model = Model(propagator, validate_kind(kind))
    site = build_site_after_release(readings, release_time, model, known)
    settings = RestartSettings(starts, hops, hop_tolerance, seed, progress)
    requested_fits = _fit_counts(site, model, _validate_counts(counts), settings)

    # The counts on either side of the candidate are fitted even if they were not requested.
    fits = requested_fits
    selection = count_rule.select_count(site, model, fits)
    candidate = selection.sufficient_count
    neighbours = [
        count
        for count in (candidate - 1, candidate + 1)
        if count not in requested_fits
        and 1 <= count <= MAX_COUNT
        and Problem(site, model, count).parameter_count < len(site.t)
    ]
    if neighbours:
        fits = requested_fits | _fit_counts(site, model, neighbours, settings)
        selection = count_rule.select_count(site, model, fits)

    scan = _apply_count_rule(site, model, selection, requested_fits, fits, seed)
    excluded_rows = count_excluded_rows(readings)
    excluded_rows["not after the release"] = len(readings) - len(site.t)
    sentences = [scan.verdict, site.clock.describe(), describe_excluded_rows(excluded_rows)]
    return replace(scan, verdict=" ".join(filter(None, sentences)))


def _validate_counts(counts: Iterable[int]) -> list[int]:
    values = list(islice(counts, 1000))  # so that a huge range is refused at once
    if not values:
        raise ValueError("`counts` is empty. Give the counts to try, such as range(1, 7).")
    for count in values:
        validate_argument("counts", count, SourceCount)
    return sorted(set(map(int, values)))


def _fit_counts(
    site: Site, model: Model, counts: list[int], settings: RestartSettings
) -> dict[int, CountFit]:
    """Run NMFk for each count: fit from every start, then cluster the restarts."""
    restarts = run_restarts(site, model, counts, settings)
    return {count: cluster_restarts(site, restarts[count]) for count in counts}


def _apply_count_rule(
    site: Site,
    model: Model,
    selection: count_rule.Selection,
    requested_fits: Mapping[int, CountFit],
    fits: Mapping[int, CountFit],
    seed: int,
) -> SourceScan:
    """Accept the count selected from `fits`, unless it fails a check or was not requested."""
    count = selection.sufficient_count
    reason = count_rule.check_fit(selection, fits)
    if not reason and count not in requested_fits:
        reason = f"A count of {count}, which is not among `counts`, has a lower BIC."
    if reason := reason or count_rule.check_assumptions(site, model, requested_fits[count], seed):
        return SourceScan(None, f"No count qualifies. {reason}", requested_fits)

    intervals = compute_intervals(site, model, requested_fits[count].restarts)
    sources = count_rule.format_source_count(count)
    if reason := count_rule.check_intervals(site, model, intervals):
        verdict = f"The count is not determined. The best fit has {sources}, but {reason}."
        return SourceScan(None, verdict, requested_fits)

    verdict = (
        f"The readings show {sources}: fewer fit worse, more fit no better than chance, "
        "and the restarts agree."
    )
    if requested_fits[count].restarts.errors[0] > EXACT_FIT_ERROR:
        verdict += " The noise could hide another that is faint, or close to one of these."
    widths = intervals["high"] - intervals["low"]
    full_ranges = pd.Series({"alpha": 2.0, "direction": 360.0}).reindex(widths.index)
    if (is_unbounded := np.isinf(widths) | (widths == full_ranges)).any():
        verdict += f" Not determined: {', '.join(widths.index[is_unbounded])}."
    return SourceScan(count, verdict, requested_fits, intervals)
