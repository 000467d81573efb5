import io

import numpy as np
import pandas as pd
import pytest

import helpers
from helpers import read_readings
from helpers.heat import rod_readings
from helpers.plumes import paper_plume, paper_readings
from tests.data.reader.builders import read_column, read_text

WELL_POSITIONS = "WellName,XCoord,YCoord\nMW-1,10,20\nMW-2,30,40\n"
MONITORING = """WellName,Constituent,SampleDate,Result,Units,Flags
MW-1,BENZENE,37560,78,ug/l,
MW-1,TOLUENE,37560,470,ug/l,
mw-2 ,BENZENE,37560,ND<10,ug/l,
MW-2,BENZENE,37590,0.25,mg/l,
"""


def test_monitoring_table_requires_where_then_units(write_file):
    path, options = write_file(MONITORING), {}
    for cause, choice in [
        ("'Constituent'.*where=", {"positions": write_file(WELL_POSITIONS, "wells.csv")}),
        ("'ug/l'.*units=", {"where": {"Constituent": "benzene"}}),
    ]:
        options |= choice
        with pytest.raises(ValueError, match=cause):
            read_readings(path, **options)
    table = read_readings(path, **options, units={"mg/l": 1000, "ug/l": 1})
    assert table["value"].tolist() == [78, 10, 250]
    assert table["censored"].tolist() == [False, True, False]
    assert table["x"].tolist() == [10, 30, 30]
    assert table["t"][0] == pd.Timestamp("2002-10-31")
    assert table.attrs["left_out"] == {"not chosen by `where`": 1}


def test_wide_format_excludes_and_counts_gaps(write_file):
    path = write_file("time,top,bottom,battery\n0,20.5,NaN,12\n60,-9999,19,12\n")
    table = read_readings(path, positions={"Top": 5, "bottom": 10})
    assert table[["x", "t", "value"]].to_numpy().tolist() == [[5, 0, 20.5], [10, 60, 19]]
    assert table.attrs["left_out"] == {"missing a value": 2}


@pytest.mark.parametrize(
    ("heading", "cells", "cause", "options", "first"),
    [
        ("date", ["01/02/2024"], "date_order='dmy' or", {"date_order": "mdy"}, "2024-01-02"),
        ("date", ["10:30", "11:30"], "date_order='hms'", {"date_order": "hms"}, "0 days 10:30"),
        ("value", ["1,234", "2"], "decimal=','", {"decimal": "."}, "1234"),
        ("value", ["ND", "2"], "detection_limit=", {"detection_limit": 0.1}, "0.1"),
        ("value", ["broken", "2"], "markers=", {"markers": {"broken": "gap"}}, "2"),
        ("value", ["9999", "2"], "code for a gap", {"markers": {9999: "measured"}}, "9999"),
    ],
)
def test_ambiguity_error_names_the_cell_and_the_argument(heading, cells, cause, options, first):
    with pytest.raises(ValueError, match=f"column '{heading}', row 2.*{cause}"):
        read_column(heading, cells)
    table = read_column(heading, cells, **options)
    assert str(table["t" if heading == "date" else heading][0]).startswith(first)


def test_diffusivity_from_dates_is_per_second_and_reports_gaps(tmp_path):
    readings = rod_readings(noise=0.01)
    readings["t"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(1000 * readings["t"], "s")
    readings.loc[3, "value"] = np.nan
    readings.to_csv(path := tmp_path / "rod.csv", index=False)
    fit = helpers.estimate_diffusivity(read_readings(path), ends={0: 0, 1: 0})
    assert fit.estimate == pytest.approx(0.1 / 1000, rel=0.03)
    assert "in seconds" in fit.verdict and "missing a value: 1 row." in fit.verdict


@pytest.mark.parametrize(
    ("fit", "options"),
    [(helpers.find_sources, {}), (helpers.scan_source_counts, {"counts": [3], "starts": 20})],
)
def test_source_fit_from_dates_is_per_day_and_reports_gaps(tmp_path, fit, options):
    readings = paper_readings(paper_plume(0.8), noise=0.01, times=11)
    readings["t"] = pd.Timestamp("2024-01-06") + pd.to_timedelta(readings["t"], "D")
    readings.loc[3, "value"] = np.nan
    readings.to_csv(path := tmp_path / "wells.csv", index=False)
    result = fit(read_readings(path), release_time="2024-01-01", **options)
    assert result.summary().loc["speed", "estimate"] == pytest.approx(0.05, rel=0.02)
    assert "in days" in result.verdict and "missing a value: 1 row." in result.verdict


def test_duplicate_rows_are_excluded_and_replicates_kept():
    table = read_text("Record,x,t,value|1,0,1,2.5|2,0,2,3.5|1,0,2,3.5|2,0,2,3.6")
    assert table["value"].tolist() == [2.5, 3.5, 3.6]
    assert table.attrs["left_out"] == {"copies of another row": 1}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("x,date,value|0,2024-01-02,1|0,13/02/2024,2", {}, "swapped"),
        ("x,date,value|0,2024-01-02 10:75,1", {}, "no time of day"),
        ("x,date,value|0,2024-01-02 10:00Z,1|0,2024-01-03 10:00,2", {}, "time zone"),
        ("x,time,value|0,23:00,1|0,00:10,2|5,00:10,3", {"date_order": "hms"}, "backwards"),
        ("x,t,value|0,1,2|Second survey|0,2,3", {}, "interrupts"),
        ("x t value sd|0 1 2 1|0 2 3", {}, "does not have 4 cells"),
        ("x,t,value,sd|0,1,2,0", {}, "not positive"),
        ("x,t,value|0,1,-1|0,2,-1|0,3,2|0,4,3|0,5,4|0,6,9", {}, "code for a gap"),
        ("x,y,t,value|10.0,60.0,1,1|10.01,60.01,1,1", {}, "longitude"),
        (
            "well,t,value|A,1,2",
            {"positions": io.StringIO("well,x\nA,0\nA,5")},
            "different position",
        ),
        ("x,t,value|0,1,2", {"where": {"x": 5}}, "`where` asks"),
        ("x,t,value|0,1,2", {"columns": {"time": "t"}}, r"keys of `columns`.*not \['time'\]"),
        ("x,t,value|0,1,2", {"markers": {"?": "skip"}}, r"values of `markers`.*not \['skip'\]"),
        ("x,t,value|0,1,2", {"date_order": "DMY"}, "`date_order` must be 'dmy' or"),
        ("x,t,value|0,1,2", {"decimal": ";"}, "`decimal` must be"),
        ("x,t,value|0,1,2", {"detection_limit": 0}, "`detection_limit` must be a positive"),
        ("x,y,t,value|500,200,1,2", {"degrees": True}, "are not longitude and latitude"),
        ("t,A,B|0,1,2", {"positions": {"A": 0, "B": (1, 2)}}, "`positions` must map every"),
        (
            "t,A,B|0,1.5,2.5",
            {"positions": pd.DataFrame({"well": ["A"], "x": [0]})},
            r"the columns \['B'\] have no position",
        ),
        ("x,t,value|0,1,2", {"timezone": "Paris"}, "`timezone`"),
        ("x,t,value|0,1,2", {"encoding": "ansi-2"}, "`encoding`"),
    ],
)
def test_invalid_input_error_names_the_cause(text, options, cause):
    with pytest.raises(ValueError, match=cause):
        read_text(text, **options)
