"""`read_readings`, which converts a user's file to a table of readings."""

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd

from helpers.data.checks import describe_excluded_rows
from helpers.data.projection import compute_origin, convert_to_metres
from helpers.data.reader.consistency import (
    check_constant_attributes,
    check_single_series,
    check_subheadings,
)
from helpers.data.reader.files import Source, read_table
from helpers.data.reader.headings import (
    HEADINGS_BY_ROLE,
    PORTAL_METADATA,
    PORTAL_SIGNATURE,
    infer_role,
    match_headings,
    normalize_text,
    split_heading,
)
from helpers.data.reader.layout import drop_notes, format_cell
from helpers.data.reader.numeric import DEFAULT_MARKERS, STATUSES, parse_number
from helpers.data.reader.positions import (
    COORDINATE_ROLES,
    Positions,
    check_wells_located,
    list_coordinate_roles,
    locate_rows,
    read_positions,
)
from helpers.data.reader.roles import check_required_roles
from helpers.data.reader.table import Columns, Table, map_cells, to_list
from helpers.data.reader.times import (
    assign_time_roles,
    correct_times,
    parse_times,
)
from helpers.data.reader.units import Units, find_stated_unit
from helpers.data.reader.values import read_values
from helpers.inference.studies import create_progress_bar
from helpers.inference.validation import validate_arguments

NOT_ROW_COUNTER = r"(?i)^(?!(#|record|index|row|unnamed: 0|\(column 0\))$)"


def _exclude_position_roles(columns: Columns, table: Table, wells: pd.DataFrame) -> Columns:
    """Return `columns` without the entries that apply only to the table of positions."""
    heading = columns.get("well")
    is_only_in_positions = heading == wells.index.name and not match_headings(
        heading, [*table.cells]
    )
    omitted = [*COORDINATE_ROLES, "well"] if is_only_in_positions else COORDINATE_ROLES
    return {role: names for role, names in columns.items() if role not in omitted}


def _find_sensor_columns(table: Table, wells: pd.DataFrame, positions: Positions) -> dict[str, str]:
    """Map each value column of a wide-format table to its well. Return {} for long format.

    Each key of a mapping of `positions` must be a heading or a column index. A table of
    `positions` must cover every numeric column, and may list other wells too.
    """
    present = [well for well in wells["well"] if match_headings(well, list(table.cells))]
    keys = [*positions] if isinstance(positions, Mapping) else present
    others = [name for name in table.list_unused_columns() if re.match(NOT_ROW_COUNTER, name)]
    # Integer keys are column indices, unless they are the entries of a column of well numbers.
    numbered = [
        n for n in others if not present and not infer_role(n) and table.is_mostly(n, r"\d+$")
    ]
    has_well_column = len(present) < 2 and any(
        map_cells(table.cells[name], normalize_text).isin(wells.index).any()
        for name in table.roles.get("well", []) + numbered
    )
    if (
        table.explicit_roles.get("well")
        or has_well_column
        or not (present or any(isinstance(key, Integral) for key in keys))
    ):
        return {}
    sensors = {
        table.resolve_column(
            key if isinstance(key, Integral) else format_cell(key)
        ): normalize_text(format_cell(key))
        for key in keys
    }
    unknown = [n for n in others if n not in sensors and table.is_mostly(n, r"<|-?[\d.,]{2,}$")]
    if unknown and not isinstance(positions, Mapping):
        table.raise_error(
            f"the columns {unknown} have no position. Add to `positions`, or to `ignore`."
        )
    return sensors


def _list_ignored_columns(table: Table, ignore: str | Sequence[str]) -> list[str]:
    """Return the columns in `ignore`, and the metadata of a Water Quality Portal download."""
    names = {heading: split_heading(heading)[0] for heading in table.cells}
    is_portal = any(re.match(PORTAL_SIGNATURE, name) for name in names.values())
    return [h for key in to_list(ignore) for h in match_headings(key, list(names))] + [
        h for h in names if is_portal and re.match(PORTAL_METADATA, names[h]) and not infer_role(h)
    ]


def _filter_rows(table: Table, where: Mapping[str, object]) -> Table:
    """Keep the rows that hold one of the requested entries in each column of `where`."""
    is_selected = pd.Series(True, table.cells.index)
    for name, requested in where.items():
        keys = map_cells(table.cells[table.resolve_column(name)], normalize_text)
        choices = [normalize_text(format_cell(choice)) for choice in to_list(requested) or [""]]
        if absent := set(choices) - set(keys):
            table.raise_error(
                f"`where` asks for {absent}, but {name!r} holds {[*keys.unique()[:9]]}."
            )
        is_selected &= keys.isin(choices)
    return replace(
        table, cells=table.cells[is_selected], filter_columns=[*map(table.resolve_column, where)]
    )


def _drop_unusable_rows(
    table: Table, readings: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the usable readings, and counts of the others by the first reason that applies."""
    masks = {
        "flagged as unusable": readings["rejected"],
        "missing a value": readings["value"].isna(),
        "missing a time": readings["t"].isna(),
        "missing a position": readings.filter(["x", "y"]).isna().any(axis=1),
        "copies of another row": table.cells.filter(regex=NOT_ROW_COUNTER).duplicated()[
            readings.index
        ],
    }
    reasons = np.select(list(masks.values()), range(len(masks)), -1)
    return readings[reasons < 0], {name: int((reasons == i).sum()) for i, name in enumerate(masks)}


def _format_source(source: object, variable: str) -> str:
    """Return `source` as a Python literal if it is a path or a short dict, or else `variable`."""
    literal = repr(str(source) if isinstance(source, PathLike) else source)
    return (
        literal
        if isinstance(source, str | PathLike) or (isinstance(source, dict) and len(literal) < 200)
        else variable
    )


@validate_arguments
def read_readings(
    path: Source,
    *,
    positions: Positions | None = None,
    columns: Columns | None = None,
    ignore: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    units: Units | None = None,
    markers: Mapping[str | float, str] | None = None,
    detection_limit: float | None = None,
    date_order: Literal["dmy", "mdy", "ymd", "hms", "ms", "numbers", None] = None,
    timezone: str | None = None,
    decimal: Literal[".", ",", None] = None,
    degrees: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read measurements from a text file, a workbook, a zip archive or a DataFrame.

    Most files need no argument but the path. If a file is ambiguous, a ValueError names the
    column, the row and the argument that resolves it. See :ref:`ref-input-files`.

    Parameters
    ----------
    path
        A path, an open file or a DataFrame.
    positions
        Where each well is: a file, ``(workbook, sheet)``, a DataFrame, or a mapping from name to
        ``x`` or ``(x, y)``. If the names are headings or column indices, each such column holds
        one sensor's values.
    columns
        The heading, or the index from 0, for a role: ``{"value": "Nitrate"}``. None uses none.
    ignore
        The headings of columns to exclude from all checks.
    where
        The rows to keep, such as ``{"Analyte": "Benzene"}``. A list keeps several.
    units
        A factor or a function for each unit of the values, such as ``{"mg/L": 1000, "ug/L": 1}``.
    markers
        What a word, flag or number means: ``"gap"``, ``"non-detect"`` or ``"measured"``.
    detection_limit
        The limit of non-detects that state none, in the unit of their row.
    date_order, timezone
        ``"dmy"``, ``"mdy"`` or ``"ymd"``, or without dates ``"hms"``, ``"ms"`` or
        ``"numbers"``; the zone of times that state none, such as ``"Europe/Paris"``.
    decimal
        ``"."`` or ``","``: the decimal mark, for numbers like 1,234.
    degrees
        Whether positions are longitude and latitude, to be converted to metres east and north of
        their mean. :func:`helpers.data.convert_to_degrees` converts results back.
    sheet, encoding
        The sheet of a workbook, or the file in a zip archive; the encoding of text that is not
        UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    DataFrame
        ``x``, ``t`` (numbers or dates) and ``value``; and where the file has them ``y``, ``sigma``,
        ``censored`` and ``well``. A censored row holds its detection limit as ``value``.
        ``attrs["left_out"]`` counts the excluded rows, by reason, and ``attrs["units"]`` has the
        units that the file states for ``x``, ``t`` and ``value``. With `degrees`,
        ``attrs["origin"]`` is the longitude and latitude of x = y = 0.

    Examples
    --------
    >>> logger = pd.DataFrame({"time": [0], "Top": [8.2], "Bottom": [6.1], "Battery": [12.4]})
    >>> read_readings(logger, positions={"Top": 50, "Bottom": 200})["value"].tolist()
    [8.2, 6.1]
    """
    # Validate the options.
    columns, where, markers = columns or {}, where or {}, markers or {}
    if invalid := [role for role in columns if role not in HEADINGS_BY_ROLE]:
        raise ValueError(
            f"The keys of `columns` must be among {[*HEADINGS_BY_ROLE]}, not {invalid}."
        )
    if invalid := [status for status in markers.values() if status not in (*STATUSES, None)]:
        raise ValueError(f"The values of `markers` must be among {[*STATUSES]}, not {invalid}.")
    if detection_limit is not None and not 0 < detection_limit < np.inf:
        raise ValueError(f"`detection_limit` must be a positive number, not {detection_limit!r}.")
    if not all(callable(f) or isinstance(f, Real) for f in (units or {}).values()):
        raise TypeError(f"`units` must give a factor or a function for each unit, not {units!r}.")
    try:
        pd.Timestamp(0, tz=timezone), codecs.lookup(encoding or "ascii")
    except LookupError as error:
        raise ValueError(f"`timezone` or `encoding` is not known: {error}.") from None
    all_markers = DEFAULT_MARKERS | {normalize_text(key): markers[key] for key in markers}
    all_markers |= {
        n: markers[key] for key in markers if np.isfinite(n := parse_number(format_cell(key)))
    }

    def load_table(source: Source, sheet: str | None, well_names: Sequence[str] = ()) -> Table:
        table = read_table(source, sheet, encoding, [*columns.values(), *where, *well_names])
        ignored = _list_ignored_columns(table, ignore)
        return replace(
            table, decimal=decimal, markers=all_markers, explicit_roles={"ignore": ignored}
        )

    # Load the tables, and assign a role to each column. `sensors` is empty for long format.
    call = f"read_readings({_format_source(path, 'path')}" + (
        "" if positions is None else f", positions={_format_source(positions, 'positions')}"
    )
    wells = (
        None if positions is None else read_positions(positions, load_table, columns, degrees, call)
    )
    loaded = load_table(path, sheet, () if wells is None else wells["well"])
    loaded = loaded.assign_roles(
        columns if wells is None else _exclude_position_roles(columns, loaded, wells)
    )
    sensors = {} if wells is None else _find_sensor_columns(loaded, wells, positions)
    loaded = assign_time_roles(
        loaded.assign_roles({"value": list(sensors), "well": None}) if sensors else loaded
    )
    position_roles = list_coordinate_roles(loaded) if wells is None else [] if sensors else ["well"]
    check_required_roles(loaded, [*position_roles, "t", "value"], columns, call)

    # Parse the positions, the times and the values of the selected rows.
    with create_progress_bar(label="Parsing", total=3) as bar:
        unfiltered = drop_notes(
            loaded, [loaded.find_column("t"), *(sensors or [loaded.find_column("value")])]
        )
        table = _filter_rows(unfiltered, where)
        points = (
            pd.DataFrame({"x": 0}, table.cells.index)
            if sensors
            else locate_rows(table, wells, degrees)
        )
        bar.update()
        check_constant_attributes(table, points)
        check_subheadings(table, "y" in (all_points := points if wells is None else wells))
        locations = points.groupby([*points], dropna=False).ngroup()
        t = correct_times(table, parse_times(table, locations, date_order), locations, timezone)
        bar.update()
        values = read_values(table, detection_limit, units or {})
    coordinates = [all_points.loc[well] for well in sensors.values()] or [points]
    readings = pd.concat(
        part.assign(t=t, **xy) for part, xy in zip(values, coordinates, strict=True)
    )
    if position_roles == ["well"]:
        check_wells_located(table, readings)

    # Exclude the unusable rows, and store their counts and the units in `attrs`.
    readings, excluded_counts = _drop_unusable_rows(table, readings)
    excluded_counts["notes or totals"] = len(loaded.cells) - len(unfiltered.cells)
    excluded_counts["not chosen by `where`"] = len(unfiltered.cells) - len(table.cells)
    if readings.empty:
        table.raise_error(
            f"there are no readings. {describe_excluded_rows(excluded_counts)}".strip()
        )
    check_single_series(table, readings)
    censored = ["censored"] if readings["censored"].any() or table.roles.get("flag") else []
    readings = readings.filter(["x", "y", "t", "value", "sigma", *censored, "well"])
    readings = readings.reset_index(drop=True).infer_objects()
    readings.attrs["left_out"] = {
        reason: count for reason, count in excluded_counts.items() if count
    }
    value_unit = find_stated_unit(table, table.roles["value"])
    if units:  # the values are now in the unit that needed no conversion
        value_unit = next((unit for unit, factor in units.items() if factor == 1), "")
    time_unit = find_stated_unit(table, [table.find_column("t")]) if t.dtype.kind in "fi" else ""
    stated = {"x": all_points.attrs.get("unit"), "t": time_unit, "value": value_unit}
    readings.attrs["units"] = {column: unit for column, unit in stated.items() if unit}
    if degrees and "y" in readings:
        readings.attrs["origin"] = compute_origin(all_points)
        geographic = readings[["x", "y"]].set_axis(["longitude", "latitude"], axis=1)
        readings[["x", "y"]] = convert_to_metres(readings, geographic)[["x", "y"]]
    return readings
