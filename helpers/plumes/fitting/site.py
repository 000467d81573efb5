"""A table of well readings: checked, ordered by well and then by time, and in scaled units.

The unit of length is the radius of the array of wells, and the unit of time the geometric mean of
the readings' ages, weighted by their signal. Time runs from the release, or from a guess at it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from helpers.arrays import Array
from helpers.data.checks import SEE_RECIPES, validate_readings
from helpers.data.clock import Clock
from helpers.inference.parameters import Units

EXACT_FIT_ERROR = 1e-6  # a relative error below this is rounding, and cannot be improved on


@dataclass(frozen=True, eq=False)
class Site:
    """Scaled readings. `known` is in the user's units, and `peak` is the unit of `value`.

    `signal` is a rough estimate of the plume, without spikes or background, for drawing starts.
    """

    x: Array
    y: Array
    t: Array
    well: np.ndarray
    value: Array
    censored: np.ndarray
    sigma: Array | None
    signal: Array
    units: Units
    peak: float
    known: Mapping[str, float]
    clock: Clock

    @property
    def well_count(self) -> int:
        return int(self.well[-1]) + 1

    @cached_property
    def uncensored_count(self) -> int:
        """The number of readings that are not censored."""
        return int(np.sum(~self.censored))

    @cached_property
    def neighbours(self) -> np.ndarray:
        return _find_neighbours(self.well)

    def apply_median_filter(self, values: Array) -> Array:
        """Return the median of each value and its two neighbours in the same well."""
        return _compute_median(*values[self.neighbours])


def _find_neighbours(well: np.ndarray) -> np.ndarray:
    """Return three rows of indices: a window around each reading, kept within its well."""
    first, last = np.searchsorted(well, well), np.searchsorted(well, well, side="right") - 1
    middle = np.clip(np.arange(len(well)), np.minimum(first + 1, last), np.maximum(last - 1, first))
    return np.clip(middle + np.array([[-1], [0], [1]]), first, last)


def _compute_median(a: Array, b: Array, c: Array) -> Array:
    return np.clip(a, np.minimum(b, c), np.maximum(b, c))


def build_well_table(readings: pd.DataFrame, max_readings: int, censoring: bool) -> pd.DataFrame:
    """Validate and sort the columns that a fit uses. The index is the original row number."""
    if isinstance(readings, pd.DataFrame) and len(readings) > max_readings:
        raise ValueError(
            f"{len(readings):,} readings are more than the limit of {max_readings:,}. "
            "Average them over longer periods first."
        )
    table = validate_readings(readings, ["x", "y", "t", "value"], censoring)
    if np.ptp(table["x"]) == np.ptp(table["y"]) == 0:
        raise ValueError(
            "All readings are from one well (one detector), which cannot locate a source. "
            f"To fit its breakthrough curve, {SEE_RECIPES}."
        )
    return table.sort_values(["x", "y", "t", "value"])


def _estimate_signal(values: Array, well: np.ndarray) -> Array:
    """Return the median-filtered values above background; if none is positive, a cruder guess."""
    filtered = _compute_median(*values[_find_neighbours(well)])
    for signal in (filtered - np.quantile(filtered, 0.2).clip(0), values):
        if signal.max() > 0:
            return np.maximum(signal, 1e-9 * signal.max())
    return np.full(len(values), np.abs(values).max() or 1.0)


def _guess_release(t: Array, signal: Array) -> float:
    """Return a time before the onset of `signal`, by half the time from onset to median."""
    order = np.argsort(t)
    onset, centre = np.interp([0.01, 0.5], np.cumsum(signal[order]) / signal.sum(), t[order])
    return float(onset - (0.5 * max(centre - onset, 0.01 * np.ptp(t)) or 1.0))


def build_site(table: pd.DataFrame, known: Mapping[str, float], clock: Clock) -> Site:
    """Scale a table from :func:`build_well_table`. `known` includes any ``release_time``."""
    x, y, t, value = (table[name].to_numpy() for name in ("x", "y", "t", "value"))
    censored = (
        table["censored"].to_numpy(copy=True) if "censored" in table else np.zeros(len(t), bool)
    )
    well = table.groupby(["x", "y"]).ngroup().to_numpy()
    signal = _estimate_signal(np.where(censored, 0.0, value), well)
    peak = float(signal.max())
    signal = signal / peak
    start = known["release_time"] if "release_time" in known else _guess_release(t, signal**2)
    if not (is_after_release := t > start).any():
        raise ValueError(
            f"All readings precede the release: the last is at t = {t.max():g}, "
            f"and `release_time` is {start:g}."
        )
    origins = {"x": float(x.mean()), "y": float(y.mean()), "release_time": start}
    x, y = x - origins["x"], y - origins["y"]
    length = float(np.hypot(x, y).max())
    time = float(
        np.exp(np.average(np.log(t[is_after_release] - start), weights=signal[is_after_release]))
    )
    return Site(
        x / length,
        y / length,
        (t - start) / time,
        well,
        value / peak,
        censored,
        table["sigma"].to_numpy() / peak if "sigma" in table else None,
        np.where(is_after_release, signal, 0),
        Units(length, time, origins),
        peak,
        known,
        clock,
    )


def censor_zeros(site: Site) -> Site:
    """Treat zeros as non-detects if no reading is negative, as additive noise would make some."""
    min_positive = site.value[site.value > 0].min(initial=np.inf)
    if site.value.min() != 0 or min_positive <= EXACT_FIT_ERROR:
        return site
    value = np.maximum(site.value, min(float(min_positive), 1.0))
    return replace(site, censored=site.censored | (site.value == 0), value=value)
