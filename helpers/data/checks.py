"""Validation of a table of readings before it is fitted."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from helpers.arrays import Array

SEE_RECIPES = "see the recipe in Appendix E of the book"
TRACK_HEADING = "particle|track|traj|frame"


def validate_columns(
    readings: pd.DataFrame, columns: Sequence[str], censoring: bool = False
) -> dict[str, np.ndarray]:
    """Validate the readings, and return their columns as arrays.

    Parameters
    ----------
    columns
        The required columns.
    censoring
        Whether non-detects are allowed.

    Returns
    -------
    dict
        `columns`, and ``sigma`` if present, as finite floats. With `censoring`, also the boolean
        array ``censored``.
    """
    if not isinstance(readings, pd.DataFrame):
        raise TypeError(
            f"The readings must be a pandas DataFrame with columns {', '.join(columns)}, "
            f"not a {type(readings).__name__}."
        )
    if len(readings) == 0:
        raise ValueError("The readings are empty: the table has no rows.")
    if missing := [name for name in columns if name not in readings]:
        raise ValueError(
            f"The readings are missing the column {', '.join(map(repr, missing))}. "
            f"They have {', '.join(map(repr, readings.columns))}."
            f"{suggest_recipe(readings.columns, missing)}"
        )
    if not censoring and "censored" in readings and readings["censored"].any():
        raise ValueError(
            "Some readings are marked `censored`. They hold detection limits, which this fit "
            "would mistake for measurements. `find_sources` can use them."
        )
    names = [*columns, "sigma"] if "sigma" in readings else columns
    table = {name: _to_finite_array(readings, name) for name in names}
    if "sigma" in table:
        validate_rows(readings["sigma"], table["sigma"] > 0, "a positive number")
    if censoring:
        readings = readings if "censored" in readings else readings.assign(censored=False)
        flags = _to_finite_array(readings, "censored")
        validate_rows(readings["censored"], np.isin(flags, (0, 1)), "True or False")
        table["censored"] = flags == 1
    return table


def suggest_recipe(headings: Iterable[object], missing: list[str]) -> str:
    """Return a pointer to the book's recipe for a table without the `missing` columns, if any."""
    if "value" in missing and re.search(TRACK_HEADING, " ".join(map(str, headings)), re.IGNORECASE):
        return f" For an exponent from particle tracks, {SEE_RECIPES}."
    if set(missing) <= {"x", "y"}:
        return f" For a breakthrough curve at one outlet, {SEE_RECIPES}."
    return ""


def validate_readings(
    readings: pd.DataFrame, columns: Sequence[str], censoring: bool = False
) -> pd.DataFrame:
    """Return the result of `validate_columns` as a DataFrame."""
    return pd.DataFrame(validate_columns(readings, columns, censoring))


def _to_finite_array(readings: pd.DataFrame, name: str) -> Array:
    """Convert the column `name` to finite floats, or raise an error that names the row."""
    column = readings[name]
    if column.ndim > 1:
        raise ValueError(f"The readings have more than one column named {name!r}.")
    if column.dtype.kind in "mMc":
        contents = "complex numbers" if column.dtype.kind == "c" else "dates or durations"
        raise ValueError(f"Column {name!r} holds {contents}, where real numbers are needed.")
    parsed = column if column.dtype.kind == "f" else pd.to_numeric(column, errors="coerce")
    numbers = parsed.to_numpy(dtype=float, na_value=np.nan)
    validate_rows(column, np.isfinite(numbers), "a finite number")
    return numbers


def validate_rows(column: pd.Series, is_valid: np.ndarray, expected: str) -> None:
    """Raise an error that names the first row of `column` where `is_valid` is false."""
    if (invalid := np.flatnonzero(~is_valid)).size:
        raise ValueError(
            f"Column {column.name!r} is not {expected} in {invalid.size} of {len(column)} rows. "
            f"The first is row {column.index[invalid[0]]}, which holds '{column.iloc[invalid[0]]}'."
        )


def count_excluded_rows(readings: pd.DataFrame) -> dict[str, int]:
    """Count the rows that `read_readings` excluded, by reason. Return {} for other tables."""
    return dict(readings.attrs.get("left_out", {}))


def describe_excluded_rows(counts: Mapping[str, int]) -> str:
    """Format one sentence for each reason in `counts` that has a non-zero count."""
    return " ".join(
        f"Left out, as {reason}: {count} row{'s' * (count > 1)}."
        for reason, count in counts.items()
        if count
    )
