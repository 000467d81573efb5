import numpy as np
import pytest

from helpers import read_readings
from tests.data.reader.builders import SENSORS, read_text


def test_error_for_unknown_well_names_its_row(write_file):
    with pytest.raises(ValueError, match=r"row 3: there is no position for \['B'\].*`positions`"):
        read_readings(write_file("well,t,value\nA,1,1\nB,1,1\n"), positions={"A": (0, 0)})


def test_longitude_and_latitude_require_degrees_argument(write_file):
    path = write_file("lon,lat,t,value\n10.0,60.0,1,1\n10.01,60.01,1,1\n")
    with pytest.raises(ValueError, match="degrees=True"):
        read_readings(path)
    # At 60 degrees north, a degree of longitude is 55.80 km and one of latitude 111.41 km.
    points = read_readings(path, degrees=True)[["x", "y"]]
    np.testing.assert_allclose(points.diff().iloc[1], [557.9, 1114.1], 1e-4)


def test_latitude_before_longitude_is_not_read_as_lengths():
    text = "x,y,t,value|34.05,-118.24,1,2|34.06,-118.24,1,3"
    with pytest.raises(ValueError, match="degrees=True"):
        read_text(text)
    with pytest.raises(ValueError, match=r"columns={'x': 'y', 'y': 'x'}"):
        read_text(text, degrees=True)
    points = read_text(text, degrees=True, columns={"x": "y", "y": "x"})[["x", "y"]]
    # At 34 degrees north, a degree of latitude is 110.92 km.
    np.testing.assert_allclose(points.diff().iloc[1], [0, 1109.2], atol=0.2)
    assert read_text(text, degrees=False)["x"].tolist() == [34.05, 34.06]


def test_integer_keys_are_well_numbers_if_a_column_holds_them():
    with pytest.raises(ValueError, match=r"no column was recognized for \['well'\]"):
        read_text("t,Brunnen,value|1,1,2.5|1,2,3.5|2,1,2.6", positions={1: 0, 2: 5})


def test_well_with_only_non_detects_requires_a_position():
    with pytest.raises(ValueError, match=r"no position for \['C'\]"):
        read_text("well,t,value,flag,RL|A,1,2.5,,0.1|C,1,,U,0.1", positions=SENSORS)
    assert len(read_text("well,t,value|A,1,2.5|C,1,dry", positions=SENSORS)) == 1
