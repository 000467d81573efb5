"""The coordinates of wells and sensors."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from helpers.data.projection import is_likely_geographic
from helpers.data.reader.consistency import check_constant_attributes
from helpers.data.reader.files import Source
from helpers.data.reader.headings import infer_role, match_headings, normalize_text, split_heading
from helpers.data.reader.layout import drop_notes
from helpers.data.reader.numeric import parse_column
from helpers.data.reader.roles import check_required_roles
from helpers.data.reader.table import Columns, Table, map_cells
from helpers.data.reader.units import check_same_unit, find_stated_unit

type Positions = Source | tuple[Source, str] | Mapping[Any, Any]
COORDINATE_ROLES = ("x", "y", "longitude", "latitude")


def list_coordinate_roles(table: Table) -> list[str]:
    """Return the roles that the coordinates require: longitude and latitude, or else ``x``."""
    is_cartesian = not table.roles.get("longitude") or (
        table.roles.get("x") and table.roles.get("y")
    )
    return ["x"] if is_cartesian else ["longitude", "latitude"]


def _parse_coordinates(table: Table, degrees: bool | None) -> pd.DataFrame:
    """Return the column ``x``, and ``y`` if the table has it, in the table's own units."""
    x, y = map(table.find_column, [*list_coordinate_roles(table), "y"][:2])
    points = pd.DataFrame({"x": parse_column(table, x)})
    points.attrs["unit"] = "m" if degrees else find_stated_unit(table, [x])
    if not y or (y_values := parse_column(table, y)).isna().all():
        return points
    check_same_unit(table, x, y)
    points["y"] = y_values
    is_labelled = infer_role(x) in ("longitude", "latitude") or split_heading(x)[1].startswith(
        "deg"
    )
    if degrees is None and (
        is_labelled or (is_likely_geographic(points) and points["x"].nunique() > 1)
    ):
        table.raise_error(
            f"{x!r} and {y!r} seem to be longitude and latitude. Pass degrees=True to convert them "
            "to metres, or degrees=False if they are lengths."
        )
    if degrees and not points.abs().max().le([360, 90]).all():
        table.raise_error(
            f"{x!r} and {y!r} are not longitude and latitude. If they are latitude and longitude, "
            f"pass columns={{'x': {y!r}, 'y': {x!r}}}."
        )
    return points


def read_positions(
    positions: Positions,
    load_table: Callable[..., Table],
    columns: Columns,
    degrees: bool | None,
    call: str,
) -> pd.DataFrame:
    """Return ``well``, ``x`` and, if given, ``y``, indexed by the well's normalized name.

    The index is named after the column of wells. `call` is passed to `check_required_roles`.
    """
    if isinstance(positions, Mapping):
        rows = [(well, *np.ravel(point).tolist()) for well, point in positions.items()]
        if {len(row) for row in rows} not in ({2}, {3}):
            raise ValueError("`positions` must map every name to a number, or every one to (x, y).")
        positions = pd.DataFrame(rows, columns=["well", "x", "y"][: len(rows[0])])
    if isinstance(positions, pd.DataFrame) and "well" not in map(infer_role, map(str, positions)):
        positions = positions.rename_axis(positions.index.name or "well")
    table = load_table(*(positions if isinstance(positions, tuple) else (positions, None)))
    # The table of readings may use a different heading for the wells.
    shared = ["well"] if match_headings(columns.get("well"), list(table.cells)) else []
    table = table.assign_roles(
        {r: columns[r] for r in columns.keys() & {*COORDINATE_ROLES, *shared}}
    )
    check_required_roles(table, [*list_coordinate_roles(table), "well"], columns, call)
    table = drop_notes(table, [table.find_column(list_coordinate_roles(table)[0])])
    wells, well_column = _parse_coordinates(table, degrees).dropna(), table.find_column("well")
    check_constant_attributes(table, wells)
    wells = wells.assign(
        key=map_cells(table.cells[well_column], normalize_text)[wells.index]
    ).drop_duplicates()
    wells = wells[wells["key"] != ""]
    table.reject_rows(
        well_column, wells["key"].duplicated(), "$cell already has a different position."
    )
    return (
        wells.assign(well=table.cells[well_column][wells.index])
        .set_index("key")
        .rename_axis(well_column)
    )


def locate_rows(table: Table, wells: pd.DataFrame | None, degrees: bool | None) -> pd.DataFrame:
    """Return the coordinates, and the well if it is named, of each row of a long-format table."""
    column = table.find_column("well")
    if wells is None:
        points = _parse_coordinates(table, degrees)
        return points.assign(well=table.cells[column]) if column else points
    return wells.reindex(map_cells(table.cells[column], normalize_text)).set_axis(table.cells.index)


def check_wells_located(table: Table, readings: pd.DataFrame) -> None:
    """Reject the wells of a long-format table that have a value or a limit, but no position."""
    column = table.find_column("well")
    unknown = table.cells[column][readings["value"].notna() & readings["x"].isna()]
    table.reject_rows(
        column,
        unknown != "",
        f"there is no position for {[*unknown.unique()[:9]]}. Add to `positions`, or list the "
        "wells to keep in where={$column: [...]}.",
    )
