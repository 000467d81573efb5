"""The data sets that are bundled with the package."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from helpers.inference.validation import validate_arguments

SOIL_DEPTHS_MM = (50.0, 100.0, 200.0, 300.0, 400.0, 500.0, 600.0)


def soil_readings() -> pd.DataFrame:
    """Load measured soil temperatures: seven depths, hourly, from 5 March to 29 April 2025.

    An excerpt of ``docs/notebooks/shf.csv`` in the source release of ``soil-heat`` 0.1.3,
    copyright 2025 Paul Inkenbrandt, used under the MIT licence. The site is not stated.

    Returns
    -------
    DataFrame
        ``x``, the depth in mm; ``t``, seconds since the first reading; ``value``, the temperature
        in degrees Celsius; ``date``; and ``water``, the water content in per cent.

    Examples
    --------
    >>> soil_readings().shape
    (9408, 5)
    """
    table = pd.read_csv(Path(__file__).parent / "soil" / "soil.csv", parse_dates=["DATETIME_END"])
    value, water = (
        table.set_index("DATETIME_END").filter(like=prefix).unstack() for prefix in ("TS", "SWC")
    )
    date = value.index.get_level_values(1).rename(None)
    x, t = np.repeat(SOIL_DEPTHS_MM, len(table)), (date - date.min()).total_seconds()
    return pd.DataFrame({"x": x, "t": t, "value": value.array, "date": date, "water": water.array})


@validate_arguments
def modflow_file(grid: Literal["fine", "coarse"]) -> Path:
    """Return the path of a CSV file of noise-free well readings, simulated by MODFLOW 6.

    The aquifer is ``paper_plume(alpha=1.0)``: three sources released at t = -5, in km and years.

    Parameters
    ----------
    grid
        ``"fine"``, with cells of 20 m; or ``"coarse"``, with cells of 40 m and a less accurate
        numerical scheme.

    Examples
    --------
    >>> modflow_file("fine").read_text().splitlines()[0]
    'detector,x,y,t,concentration'
    """
    return Path(__file__).parent / "modflow" / f"{grid}.csv"
