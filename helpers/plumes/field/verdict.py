"""The outcome of `find_sources` in words: what to do, and why."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from helpers.data.clock import Clock
from helpers.inference.checks import Check, find_failures
from helpers.plumes.field.criterion import DECISIVE_MARGIN
from helpers.plumes.field.report import format_dates
from helpers.plumes.fitting.problem import Problem


def write_verdict(
    problem: Problem,
    checks: Sequence[Check],
    intervals: pd.DataFrame,
    resolution: pd.Series | None,
    margin: float,
    outlier_count: int,
) -> str:
    """Return the advice that follows from the `checks` of a fit, and then any caveats.

    `margin` is by how much the best fit with one more source has a higher score.
    """
    site = problem.site
    failures = find_failures(checks, "determined")
    messages = list(dict.fromkeys(check.message for check in find_failures(checks, "model_fits")))
    is_resolved = resolution is None or np.isfinite(resolution["separation"])
    sentences = [_write_advice(problem, failures, bool(messages), is_resolved)]

    if messages:
        sentences.append(f"There is model error: {'; '.join(messages[:2])}.")
    elif problem.count and margin < DECISIVE_MARGIN:
        sentences.append("One more source fits almost as well.")
    if site.uncensored_count and not failures:
        sentences.append(_describe_resolution(resolution))
    if outlier_count:
        plural = "s" if outlier_count > 1 else ""
        sentences.append(f"Set aside as outliers: {outlier_count} reading{plural}.")
    if not failures and intervals["undetermined"].any():
        labels = intervals.index[intervals["undetermined"]]
        sentences.append(f"Not determined: {', '.join(labels)}.")
    sentences.append(site.clock.describe())
    if not failures:
        sentences += _describe_release_dates(site.clock, intervals)
    return " ".join(filter(None, sentences))


def _write_advice(
    problem: Problem, failures: Sequence[Check], has_model_error: bool, is_resolved: bool
) -> str:
    """Return the opening of the verdict.

    `failures` say why the count is not determined. `is_resolved` is whether a pair of sources
    could have been told from one at some separation.
    """
    sources = problem.model.describe(problem.count)
    if failures:
        action = "Look at the residuals" if has_model_error else "Take more readings"
        if failures[0].name == "count":
            action = "Raise `max_count`"
        return (
            f"{action}, and do not report a count: it is not determined. "
            f"The best fit has {sources}, but {failures[0].message}."
        )
    if problem.count == 0:
        return "Report no source near these wells: the readings show none."
    caveat = "" if is_resolved else ", but take the count as a minimum"
    if has_model_error:
        return (
            f"Use the number and locations of the sources{caveat}; other parameters may be biased. "
            f"The readings support {sources}."
        )
    return f"Use this answer{caveat}: the readings show {sources}."


def _describe_resolution(resolution: pd.Series | None) -> str:
    """Return a sentence on the sources that could have been missed."""
    if resolution is None:
        return "Noise could hide a source that is faint."
    separation, percent = (
        np.format_float_positional(number, precision=2, fractional=False, trim="-")
        for number in resolution * [1, 100]
    )
    distance = f"less than about {separation}" if separation != "inf" else "any distance"
    size = f"with under about {percent}% of the largest one's mass"
    if resolution["relative_mass"] >= 1:
        size = "as large as any found"
    return (
        f"Two sources {distance} apart could be counted as one, "
        f"and a source {size} could be missed."
    )


def _describe_release_dates(clock: Clock, intervals: pd.DataFrame) -> Iterator[str]:
    """Yield the interval of the release time as dates, if the readings had dates."""
    if clock.unit and "release_time" in intervals.index:
        first, last = format_dates(intervals.loc["release_time"].filter(["low", "high"]), clock)
        if "unbounded" not in (first, last):
            yield f"The release began between {first} and {last}."
