"""Tables of readings: the file reader, validation, time units and the bundled data sets."""

__lazy_modules__ = ["helpers.data.reader"]

from helpers.data.bundled import modflow_file, soil_readings
from helpers.data.projection import convert_to_degrees, convert_to_metres
from helpers.data.reader import read_readings

__all__ = [
    "convert_to_degrees",
    "convert_to_metres",
    "modflow_file",
    "read_readings",
    "soil_readings",
]
