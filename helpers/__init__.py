"""The companion package of Inverse Problems for Diffusion."""

# From Python 3.15, each of these is loaded at first use. Older versions load them at once.
__lazy_modules__ = ["helpers.data", "helpers.heat", "helpers.plumes"]

from helpers import inference as inference
from helpers.data import modflow_file, read_readings, soil_readings
from helpers.heat import estimate_diffusivity
from helpers.plumes import find_sources, scan_source_counts

__all__ = [
    "estimate_diffusivity",
    "find_sources",
    "modflow_file",
    "read_readings",
    "scan_source_counts",
    "soil_readings",
]
