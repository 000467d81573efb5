from functools import partial

import numpy as np
import pandas as pd
import pytest

from helpers import estimate_diffusivity, read_readings, scan_source_counts
from helpers.data.checks import validate_readings

TABLE = pd.DataFrame({"x": [0, 1, 2], "y": 0, "t": [1, 2, 3], "value": 1.0}, index=[7, 8, 9])


@pytest.mark.parametrize("fit", [estimate_diffusivity, partial(scan_source_counts, release_time=0)])
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.iloc[:0], "empty"),
        (TABLE.rename(columns={"value": "temp"}), "missing the column 'value'.*'temp'"),
        (TABLE.assign(value=[1, np.nan, 1]), "'value' is not a finite number in 1 of 3.*row 8"),
        (TABLE.assign(t=[1, 2, np.inf]), "'t' is not a finite number.*row 9"),
        (TABLE.assign(value=["1", "<0.5", "2"]), "row 8, which holds '<0.5'"),
        (TABLE.assign(x=pd.array([1, None, 2], dtype="Int64")), "'x' is not a finite"),
        (TABLE.assign(x=pd.date_range("2020", periods=3)), "dates"),
        (TABLE.assign(sigma=[1, 0, 1]), "'sigma' is not a positive number.*row 8"),
        (TABLE.assign(censored=[True, False, False]), "censored"),
        (pd.concat([TABLE, TABLE[["t"]]], axis=1), "more than one column named 't'"),
    ],
)
def test_invalid_table_error_names_the_cause(fit, table, cause):
    with pytest.raises(ValueError, match=cause):
        fit(table)


@pytest.mark.parametrize(
    ("table", "recipe"),
    [
        (TABLE[["t", "value"]], "breakthrough curve"),
        (TABLE.drop(columns="y"), "breakthrough curve"),
        (TABLE.assign(x=1), "breakthrough curve"),
        (TABLE.rename(columns={"value": "TRACK_ID"}), "particle tracks"),
    ],
)
def test_unsupported_measurement_error_points_to_its_recipe(table, recipe):
    with pytest.raises(ValueError, match=f"{recipe}.*Appendix E"):
        scan_source_counts(table, release_time=0)


@pytest.mark.parametrize(("heading", "has_recipe"), [("particle", True), ("batch", False)])
def test_reader_points_to_the_recipe_only_for_tracks(tmp_path, heading, has_recipe):
    path = tmp_path / "table.csv"
    TABLE.rename(columns={"value": heading}).to_csv(path, index=False)
    with pytest.raises(ValueError, match="no column was recognized") as error:
        read_readings(path)
    assert ("Appendix E" in str(error.value)) == has_recipe


def test_invalid_censoring_flag_error_names_its_row():
    with pytest.raises(
        ValueError, match=r"'censored' is not True or False.*row 9, which holds '2'"
    ):
        validate_readings(TABLE.assign(censored=[0, 1, 2]), ["value"], censoring=True)


def test_arrays_are_rejected():
    with pytest.raises(TypeError, match="DataFrame"):
        validate_readings(np.ones((3, 3)), ["x"])
