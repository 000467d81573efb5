"""Columns of flags, which mark a value as a gap or a non-detect."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from helpers.data.reader.headings import tokenize_heading
from helpers.data.reader.numeric import (
    DEFAULT_MARKERS,
    GAP,
    GAP_MARKERS,
    MEASURED,
    NON_DETECT,
    NULL_MARKERS,
    NUMBER,
    STATUSES,
    parse_measurements,
    parse_number,
)
from helpers.data.reader.table import Table, map_cells, match_cells

FILTER_HINT = (
    "Select rows with where={$column: [...]}, or if it is irrelevant pass ignore=[$column]."
)
IDENTIFIER_HEADINGS = [" ", " lab ", " sample "]  # numbers under these have no flag columns
TRUE_CELLS, FALSE_CELLS = ["true", "t", "yes", "y", "1", "x"], ["false", "f", "no", "n", "0"]
NON_DETECT_HEADING = r"(no[nt]?|un) ?detect|censor|below|less than|<|\b(nd|bdl|lod|loq|lt)\b"
FLAG_HEADING = rf"{NON_DETECT_HEADING}|flag|qualif|\b(detect(ed)?|valid|q[ac]|qual|quality)\b|q $"
STATUS_HEADING = r"status|^ code $| cens "
MAX_STATUS_CODES = 5
# The flags that are valid only under certain headings. The first pattern that matches applies.
FLAGS_BY_HEADING = {
    NON_DETECT_HEADING: dict.fromkeys(TRUE_CELLS, NON_DETECT)
    | dict.fromkeys(FALSE_CELLS, MEASURED),
    "detect": dict.fromkeys(TRUE_CELLS, MEASURED) | dict.fromkeys(FALSE_CELLS, NON_DETECT),
    # The qualifiers of USGS time series: approved, provisional, and either one estimated
    r"\d cd $": dict.fromkeys(["a", "p", "a:e", "p:e", "a e", "p e"], MEASURED),
}
COMBINED_FLAGS = re.compile(r"(?=.*[UJ])[UJBDE*+,; ]+$")  # as in 'UJ' or 'J,B'
CENSORING_REMARK = (
    r"[<>](?!\w+>)|lt$|.*((no[nt]?|un)[ -]?detect|below.*(limit|det)|\b(b[dq]l|lo[dq]|nd)\b)"
)
REJECTING_REMARK = (
    r"(r|missing)$|.*((no[nt]?|un)[ -]?(data|usable|use\b|sampled|measured)"
    r"|reject|invalid|exclud|\b(bad|error|fail|blank|spiked)\b)"
)


def parse_flags(table: Table, column: str) -> pd.Series:
    """Return the status that each cell denotes as a flag, or None if it is not a known flag."""
    patterns = (key for key in FLAGS_BY_HEADING if re.search(key, tokenize_heading(column)))
    statuses: dict[Any, str] = {  # in order of increasing priority
        **table.markers,
        **dict.fromkeys([*NULL_MARKERS.split(","), "0"], MEASURED),
        **FLAGS_BY_HEADING.get(next(patterns, ""), {}),
        **dict(table.markers.items() - DEFAULT_MARKERS.items()),  # from the argument `markers`
    }

    def parse_flag(cell: str) -> str | None:
        parts = {statuses.get(c) for c in cell.lower()} if COMBINED_FLAGS.match(cell) else ()
        return statuses.get(cell.lower()) or next((s for s in STATUSES if s in parts), None)

    return map_cells(table.cells[column], parse_flag)


def _is_status_code(table: Table, column: str) -> bool:
    """Return whether `column` holds integer codes that describe the values.

    Apart from the heading, single digits are codes if they count from 0 and depend on neither the
    time nor the location; or if one of them occurs exactly where the values are placeholders,
    such as 0 or a detection limit.
    """
    heading, codes = tokenize_heading(column), table.cells[column]
    if re.search(STATUS_HEADING, heading):
        return table.is_mostly(column, r"-?\d{1,3}$")
    if not table.is_mostly(column, r"-?\d$"):
        return False
    values = table.cells[table.roles["value"][0]]
    if re.search(FLAG_HEADING, heading) or tokenize_heading(values.name) in heading:
        return True
    keys = [table.cells[n] for role in ("t", "well", "x") for n in table.roles.get(role, [])]
    is_independent = all(codes.groupby(key).nunique().max() > 1 for key in keys)
    is_placeholder = (
        match_cells(values, r"[-\d.,]*$")
        & values.duplicated(keep=False)
        & (codes.groupby(values).transform("nunique") == 1)
    )
    return codes.nunique() <= MAX_STATUS_CODES and (
        (is_independent and (codes == "0").any())
        or is_placeholder.groupby(codes).all().nunique() == 2  # for some codes, but not all
    )


def _is_other_quantity(table: Table, column: str) -> bool:
    """Return whether `column` holds measurements, and not codes or a copy of the values."""
    sample = table.cells[[column, table.roles["value"][0]]][:200]
    pair = sample.map(lambda cell: parse_number(cell.lstrip("< ")))
    is_distinct = pair[column].any() and pair.diff(axis=1).iloc[:, 1].abs().median() != 0
    return (
        is_distinct
        and table.is_mostly(column, f"{NUMBER}|n[adm]$")
        and not _is_status_code(table, column)
    )


def find_flag_candidates(table: Table) -> Iterator[tuple[str, str | None]]:
    """Yield each column that could hold flags, and the value column that it describes, or None.

    A column describes the quantity that its heading names, or else the nearest one to its left.
    """
    sensors, unused, flags = (
        table.roles["value"],
        table.list_unused_columns(),
        table.roles.get("flag", []),
    )
    quantities = sensors + [n for n in unused if n not in flags and _is_other_quantity(table, n)]
    preceding = table.cells.columns.to_series().where(lambda name: name.isin(quantities)).ffill()
    preceding = preceding.fillna(sensors[0] if len(quantities) == 1 else "")
    preceding = preceding[[name for name in unused if name not in quantities]]
    for name, target in preceding.items():
        named = [
            quantity
            for quantity in quantities
            if (words := tokenize_heading(quantity)) in tokenize_heading(name)
            and words not in IDENTIFIER_HEADINGS
        ]
        if not named:  # the order of the columns is evidence only if every sensor has such a column
            yield name, target if target in sensors and {*sensors} <= {*preceding} else None
        elif (target := max(named, key=len)) in sensors:
            yield name, target


def _is_flag_column(table: Table, column: str, flags: pd.Series, has_target: bool) -> bool:
    """Return whether to apply `column`, whose cells parse as `flags`, to every row."""
    cells, heading = table.cells[column], tokenize_heading(column)
    # Initials, the weather ('dry') and labels ('U' for upgradient) resemble flags.
    is_ambiguous = match_cells(cells, r"\w\w?$").all() or match_cells(cells, "(dry|nm|nd|)$").all()
    is_likely = has_target and (re.search(FLAG_HEADING, heading) or not is_ambiguous)
    # Of several standard flag columns, only those named after the result certainly apply to it.
    has_role = column in (named := table.roles.get("flag", [])) and (
        len(named) == 1 or "flag" in table.explicit_roles or re.search("result|measure", heading)
    )
    return bool(has_role or (is_likely and flags.notna().all()))


def _is_coded(table: Table, column: str, flags: pd.Series) -> bool:
    """Return whether `column` holds codes that vary: flags, abbreviations, or yes and no."""
    cells, heading = table.cells[column], tokenize_heading(column)
    may_abbreviate = re.search(f"{FLAG_HEADING}|{STATUS_HEADING}", heading) or not cells.all()
    return cells.nunique() > 1 and bool(
        flags.notna().all()
        or (may_abbreviate and table.is_mostly(column, r"(?-i:[^a-z]{1,3})$"))
        or table.is_mostly(column, "(y|n|yes|no|true|false)$")
        or _is_status_code(table, column)
    )


def _find_blank_remarks(cells: pd.Series, is_blank: pd.Series, numbers: pd.Series) -> pd.Series:
    """Return a mask of the `cells` beside a blank whose text never occurs beside a number."""
    beside_numbers = cells[numbers.notna()]
    # A column that has digits beside most numbers holds identifiers or dates.
    is_identifier = match_cells(beside_numbers[:200], r".*\d").mean() > 0.5
    return is_blank & (not is_identifier) & ~cells.isin(["", *beside_numbers.unique()])


def _check_flag_cells(table: Table, column: str, may_qualify: pd.Series) -> None:
    """Reject the cells of `column` that `may_qualify` a value."""
    table.reject_rows(
        column,
        may_qualify,
        "$cell may qualify the value. To use the column, pass columns={'flag': $column}, and map "
        f"each unknown entry of {[*filter(None, table.cells[column].unique()[:9])]} to 'measured', "
        f"'non-detect' or 'gap' in `markers`. {FILTER_HINT}",
    )


def read_statuses(table: Table, column: str, candidates: dict[str, str | None]) -> pd.DataFrame:
    """Parse the values in `column`, and apply the `candidates` from `find_flag_candidates`.

    Raise if a candidate that is not applied may change the meaning of a value or of a blank.

    Returns
    -------
    DataFrame
        ``number``, which may be NaN; ``cell_status``, from the value's own cell; and ``status``,
        from the whole row. A blank that nothing explains has the status `MEASURED`.
    """
    flags = {
        n: parse_flags(table, n) for n, target in candidates.items() if target in (column, None)
    }
    applied = [n for n in flags if _is_flag_column(table, n, flags[n], bool(candidates[n]))]
    codes = [parse_number(cell) for name in applied for cell in table.cells[name].unique()]
    number, cell_status = parse_measurements(table, column, codes)
    is_missing = (cell_status == GAP) & number.isna()
    is_blank = is_missing & ~table.cells[column].str.lower().isin(GAP_MARKERS.split(","))
    for name in applied:
        _check_flag_cells(table, name, flags[name].isna() & (name not in table.filter_columns))
        is_blank &= flags[name] == MEASURED
    # The emptiest columns are checked first, as the most likely to hold remarks.
    others = sorted(flags.keys() - applied, key=lambda name: (sum(table.cells[name] != ""), name))
    remarks = {name: _find_blank_remarks(table.cells[name], is_blank, number) for name in others}
    # A remark of one or two letters could be a label, so it is rejected below and not applied.
    phrases = [flags[n].where(remarks[n] & match_cells(table.cells[n], ".{3}")) for n in others]
    evidence = pd.concat([cell_status.mask(is_missing), *map(flags.get, applied), *phrases], axis=1)
    is_gap, is_non_detect = ((evidence == status).any(axis=1) for status in (GAP, NON_DETECT))
    is_unflagged = ~is_gap & ~is_non_detect
    for name in others:
        cells, is_checked = (
            table.cells[name],
            flags[name].notna() | (name not in table.filter_columns),
        )
        may_censor = (flags[name] == NON_DETECT) | (
            ~is_missing & match_cells(cells, CENSORING_REMARK)
        )
        may_reject = (is_non_detect | ~is_missing) & match_cells(cells, REJECTING_REMARK)
        is_code = (
            (cell_status == MEASURED)
            & (flags[name] != MEASURED)
            & _is_coded(table, name, flags[name])
        )
        _check_flag_cells(
            table,
            name,
            is_checked & ((is_unflagged & may_censor) | (~is_gap & may_reject) | is_code),
        )
        table.reject_rows(
            name,
            is_checked & is_unflagged & remarks[name] & flags[name].isna(),
            f"$cell occurs only where {column!r} is blank, so it may explain the blank. Pass "
            "markers={$cell: 'non-detect'} or 'gap', or if it is irrelevant ignore=[$column].",
        )
    # A limit that is given only where the value is blank marks a non-detect.
    for name in table.roles.get("limit", []):
        has_limit = match_cells(table.cells[name], r"[\d.,]*[1-9]")
        is_non_detect |= is_blank & has_limit & (not has_limit[number.notna()].any())
    status = np.select([is_gap, is_non_detect], [GAP, NON_DETECT], MEASURED)
    return pd.DataFrame({"number": number, "cell_status": cell_status, "status": status})
