"""Conversion between dates or durations and the numeric times that the fits use."""

import datetime as dt
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from helpers.data.checks import validate_rows

type Time = float | str | dt.date | dt.timedelta | np.datetime64 | np.timedelta64
type Times = ArrayLike | Time | Iterable[Time]

ISO_DATE = r"\d{4}-\d\d-\d\d"


@dataclass(frozen=True)
class Clock:
    """The unit and origin with which the column ``t`` was converted to numbers."""

    unit: str | None = None  # "days" or "seconds"; None if ``t`` held numbers already
    origin: pd.Timestamp | pd.Timedelta | None = None  # the date or duration that became zero

    def describe(self) -> str:
        """Return a sentence that states the unit and origin, or '' if ``t`` was numeric."""
        return f"Times are in {self.unit} after {self.origin}." if self.unit else ""

    def to_number(self, time: Time, name: str = "release_time") -> float:
        """Convert `time`, of the same type as ``t``, to a number. Errors refer to it as `name`."""
        is_duration = isinstance(time, dt.timedelta | np.timedelta64)
        if self.origin is None:
            if is_duration or not (isinstance(time, Real) and np.isfinite(float(time))):
                raise ValueError(
                    f"`{name}` must be a finite number, as column 't' holds numbers, not {time!r}."
                )
            return float(time)
        if isinstance(self.origin, pd.Timestamp):
            parsed = _parse_timestamp(time, self.origin, name)
        elif not is_duration or pd.isna(parsed := pd.Timedelta(time)):
            raise ValueError(f"`{name}` must be a duration, as column 't' is, not {time!r}.")
        return float((parsed - self.origin) / pd.Timedelta(1, self.unit))

    def to_date(self, number: float) -> pd.Timestamp | pd.Timedelta | float:
        """Invert :meth:`to_number`. A `number` outside the range of dates gives NaT."""
        if self.origin is None:
            return float(number)
        try:
            microseconds = round(number * (pd.Timedelta(1, self.unit) / pd.Timedelta(1, "us")))
            return self.origin.as_unit("us") + np.timedelta64(microseconds, "us")
        except (OverflowError, ValueError):
            return pd.NaT


def _parse_timestamp(time: Time, origin: pd.Timestamp, name: str) -> pd.Timestamp:
    """Parse the argument `name`, which must have a time zone if and only if `origin` has one."""
    is_iso = isinstance(time, str) and re.match(ISO_DATE, time)
    is_date = is_iso or isinstance(time, dt.date | np.datetime64)
    if not is_date or pd.isna(parsed := pd.to_datetime(time, format="ISO8601", errors="coerce")):
        raise ValueError(f"`{name}` must be a date like '2024-03-01', as 't' is, not {time!r}.")
    if (parsed.tz is None) != (origin.tz is None):
        raise ValueError(
            f"Either both or neither of `{name}` ({parsed}) and column 't' (from {origin}) "
            "must have a time zone."
        )
    return parsed


def _parse_iso_dates(t: pd.Series) -> pd.Series:
    """Convert date objects or ISO 8601 text to datetime64. Return any other column unchanged."""
    first = t.dropna().head(1).tolist()
    if not first or not re.match(ISO_DATE, str(first[0])):
        return t
    text = t.astype(str)
    has_zone = text.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)$", na=False)
    if has_zone.any() and not has_zone[t.notna()].all():
        raise ValueError("Column 't' mixes dates that have a time zone with dates that have none.")
    text = text.where(text.str.match(ISO_DATE, na=False))
    return pd.to_datetime(text, format="ISO8601", errors="coerce", utc=bool(has_zone.any()))


def convert_times(readings: pd.DataFrame, unit: str) -> tuple[pd.DataFrame, Clock]:
    """Convert dates or durations in ``t`` to the time elapsed since the earliest.

    Parameters
    ----------
    readings
        Returned unchanged if ``t`` is numeric or missing; `validate_readings` reports such errors.
    unit
        ``"days"`` or ``"seconds"``.

    Returns
    -------
    readings : DataFrame
        The readings with a numeric ``t``.
    clock : Clock
        The unit and origin of the conversion.
    """
    if not isinstance(readings, pd.DataFrame) or list(readings.columns).count("t") != 1:
        return readings, Clock()
    t = _parse_iso_dates(readings["t"]) if readings["t"].dtype.kind in "OU" else readings["t"]
    if t.dtype.kind not in "mM" or t.empty:
        return readings, Clock()
    validate_rows(readings["t"], t.notna().to_numpy(), "a date")
    elapsed = (t - t.min()) / pd.Timedelta(1, unit)
    return readings.assign(t=elapsed.to_numpy(dtype=float)), Clock(unit, t.min())
