"""The unit of each cell, and conversion of the values to one unit."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd

from helpers.data.reader.headings import (
    UNIT,
    UNIT_CELL,
    VALUE_UNIT,
    normalize_text,
    normalize_unicode,
)
from helpers.data.reader.table import Table, map_cells

Units = Mapping[str, float | Callable[[Any], Any]]
# A unit of the values may occur anywhere in a heading, and any other unit only at its end.
HEADING_UNIT = rf"(?i)(?<![^\W\d_])({VALUE_UNIT})(?![^\W_])|(?<=[(\[ _])({UNIT})(?=\W*$)"
TIME_UNIT = r"(?i)(?<![^(\[ _])(?:second|minute|hour|day|week|month|year|yr)s?(?=[)\]]?$)"


def normalize_unit(unit: str) -> str:
    """Return one key for all spellings of a unit: '°C', 'deg C' and 'Celsius' give 'c'."""
    optional = r"[\s_/°*.·]|per|deg(rees?)?(?=.)|^o(?=[cf]$)|elsius|ahrenheit|elvin|et(er|re)s"
    return re.sub(optional, "", normalize_text(unit))


def get_units(table: Table, column: str) -> pd.Series:
    """Return each cell's unit, from a column of units or else from the header; or ''."""
    heading = normalize_unicode(column)
    match = re.search(HEADING_UNIT, re.sub("(?i)\u03bc", "u", heading))  # keeps the indices
    default = table.units.get(column) or (heading[match.start() : match.end()] if match else "")
    unit_column, sensors = dict(pairwise(table.cells)).get(column), table.roles.get("value", [])
    if (
        "unit" in table.explicit_roles
        or unit_column not in table.list_unused_columns()
        or not table.is_mostly(unit_column, UNIT_CELL)
    ):
        is_shared = column in sensors and not (default and sensors[1:])
        unit_column = table.find_column("unit") if is_shared else ""
    cells = (
        table.cells[unit_column]
        if unit_column
        else pd.Series("", table.cells.index, object, column)
    )
    return cells.mask(cells == "", default)


def find_stated_unit(table: Table, columns: Sequence[str]) -> str:
    """Return the unit that all `columns` state, as the file spells it; or '' if there is none."""
    units = {
        unit
        for column in columns
        for unit in (
            *get_units(table, column).unique(),
            *re.findall(TIME_UNIT, normalize_unicode(column)),
        )
        if unit
    }
    return min(units) if len(set(map(normalize_unit, units))) == 1 else ""


def check_same_unit(table: Table, first: str, second: str) -> None:
    """Reject the rows in which the columns `first` and `second` state different units."""
    one, other = (map_cells(get_units(table, name), normalize_unit) for name in (first, second))
    table.reject_rows(
        second,
        (one != other) & (other != "") & ((one != "") | (other == "%")),
        f"{table.get_caption(first)!r} and {table.get_caption(second)!r} are in different units. "
        "Convert one, or pass ignore=[$column].",
    )
