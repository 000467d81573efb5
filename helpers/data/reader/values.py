"""The value, censoring and standard deviation of each reading."""

import numpy as np
import pandas as pd

from helpers.data.reader.flags import find_flag_candidates, read_statuses
from helpers.data.reader.numeric import (
    GAP,
    NON_DETECT,
    find_possible_sentinels,
    parse_column,
)
from helpers.data.reader.table import Table, map_cells
from helpers.data.reader.units import Units, check_same_unit, get_units, normalize_unit
from helpers.inference.studies import create_progress_bar


def _read_sensor(
    table: Table, column: str, candidates: dict[str, str | None], default_limit: float | None
) -> pd.DataFrame:
    """Return ``value`` (NaN for a gap), ``unit``, ``censored``, ``rejected`` and any ``sigma``."""
    parsed, units = read_statuses(table, column, candidates), get_units(table, column)
    numbers, is_gap, censored = (
        parsed["number"],
        parsed["status"] == GAP,
        parsed["status"] == NON_DETECT,
    )
    limits = numbers.where((parsed["cell_status"] == NON_DETECT) & (numbers > 0))
    if (needs_limit := censored & limits.isna()).any() and (name := table.find_column("limit")):
        listed, limit_units = parse_column(table, name), get_units(table, name)
        limits = limits.fillna(listed.where(listed > 0))
        units = units.mask(needs_limit & (listed > 0) & (limit_units != ""), limit_units)
    limits = limits.fillna(numbers.where(numbers > 0)).fillna(default_limit or np.nan)
    table.reject_rows(
        column,
        censored & limits.isna(),
        "$cell is a non-detect with no limit. Give one with detection_limit=..., or a column of "
        "limits with columns={'limit': ...}.",
    )
    readings = pd.DataFrame({"value": numbers.mask(censored, limits).mask(is_gap), "unit": units})
    if (sigma_column := table.find_column("sigma")) and (
        sigma := parse_column(table, sigma_column)
    ).notna().any():
        check_same_unit(table, column, sigma_column)
        # A limit may have another unit than its row, and then the row's sigma does not apply.
        has_sigma = (sigma > 0) & (
            map_cells(units, normalize_unit) == map_cells(get_units(table, column), normalize_unit)
        )
        # By convention, a detection limit is three standard deviations of the noise.
        readings["sigma"] = sigma.mask(censored & ~has_sigma, limits / 3)
        table.reject_rows(
            sigma_column,
            readings["value"].notna() & ~(readings["sigma"] > 0),
            "$cell is not positive. Correct it, or pass ignore=[$column].",
        )
    return readings.assign(censored=censored, rejected=is_gap & numbers.notna())


def read_values(table: Table, default_limit: float | None, units: Units) -> list[pd.DataFrame]:
    """Return the result of `_read_sensor` for each value column, converted to one unit."""
    candidates = {} if table.explicit_roles.get("flag") == [] else dict(find_flag_candidates(table))
    sensors = {
        column: _read_sensor(table, column, candidates, default_limit)
        for column in create_progress_bar(table.roles["value"])
    }
    measured = pd.concat(sensor["value"][~sensor["censored"]] for sensor in sensors.values())
    sentinels = find_possible_sentinels(table, measured)
    row_units = {name: sensor["unit"][sensor["value"].notna()] for name, sensor in sensors.items()}
    # A limit's unit replaces that of its row, but both must be convertible.
    stated = {
        normalize_unit(unit): unit
        for name, cells in row_units.items()
        for unit in [*cells.unique(), *filter(None, get_units(table, name)[cells.index].unique())]
    }
    conversions = {normalize_unit(u): f for u, f in units.items() if callable(f) or 0 < f < np.inf}
    if stated.keys() - conversions.keys() if units else len(stated.keys() - {""}) > 1:
        table.raise_error(
            f"the values of {list(sensors)} are in different units, or in one that `units` lacks: "
            f"{[*stated.values()]}. Pass units={{'mg/L': 1000, 'ug/L': 1}}, or "
            "{'°C': 1, '°F': lambda f: (f - 32) / 1.8}; or select one unit with `where`."
        )
    for name, sensor in sensors.items():
        table.reject_rows(
            name,
            sensor["value"].isin(sentinels),
            "$cell may be a code for a gap. Pass markers={$cell: 'gap'} or 'measured'.",
        )
        for unit, rows in (
            sensor.filter(["value", "sigma"]).groupby(row_units[name]) if units else ()
        ):
            convert = conversions[normalize_unit(unit)]
            # sigma is a difference, so the offset of a conversion function does not apply to it.
            sensor.update(
                convert(rows) - convert(0.0) * (rows.columns == "sigma")
                if callable(convert)
                else convert * rows
            )
    return list(sensors.values())
