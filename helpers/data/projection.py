"""Conversion between longitude and latitude and the local metres that the fits use.

The projection is a spherical transverse Mercator about the origin, with each axis scaled by the
radius of curvature of the WGS 84 ellipsoid there.
"""

import numpy as np
import pandas as pd

from helpers.inference.validation import validate_arguments

EQUATORIAL_RADIUS, ECCENTRICITY_SQUARED = 6_378_137.0, 6.694380e-3  # WGS 84


def is_likely_geographic(points: pd.DataFrame) -> bool:
    """Return whether the two columns of `points` resemble longitude and latitude, in any order."""
    magnitudes, extent = points.abs().max(), (points.max() - points.min()).max()
    is_in_range = magnitudes.min() <= 90 and magnitudes.max() <= 360
    # Within one site, longitudes and latitudes differ only in their decimals.
    return bool(is_in_range and extent < min(0.2, 0.01 * magnitudes.max()))


def compute_origin(points: pd.DataFrame) -> tuple[float, float]:
    """Return the mean longitude (``x``) and latitude (``y``) of the distinct `points`."""
    longitude, latitude = np.unique(points[["x", "y"]].dropna().to_numpy(float), axis=0).T
    # The circular mean is also valid for a site that spans the 180th meridian.
    direction = np.exp(1j * np.radians(longitude)).mean()
    return float(np.angle(direction, deg=True)), float(latitude.mean())


def _get_projection(readings: pd.DataFrame) -> tuple[float, float, float, float]:
    """Return the origin's longitude and latitude in radians, and the radii for x and y there."""
    if "origin" not in readings.attrs:
        raise ValueError(
            "`readings` has no attrs['origin']. Pass the table that read_readings(..., "
            "degrees=True) returned, or a selection of its rows."
        )
    longitude, latitude = np.radians(readings.attrs["origin"])
    w = np.sqrt(1 - ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    x_radius = EQUATORIAL_RADIUS / w
    return longitude, latitude, x_radius, x_radius * (1 - ECCENTRICITY_SQUARED) / w**2


@validate_arguments
def convert_to_metres(readings: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Convert longitudes and latitudes to the coordinates of `readings`.

    Parameters
    ----------
    readings
        The result of ``read_readings(..., degrees=True)``, or a selection of its rows.
    table
        The columns ``longitude`` and ``latitude``, in degrees.

    Returns
    -------
    DataFrame
        `table` with the columns ``x`` and ``y``, in metres east and north of the origin.
    """
    origin_longitude, origin_latitude, x_radius, y_radius = _get_projection(readings)
    if not {"longitude", "latitude"} <= set(table):
        raise ValueError(f"`table` needs columns 'longitude' and 'latitude', not {list(table)}.")
    offset = np.radians(table["longitude"]) - origin_longitude
    latitude = np.radians(table["latitude"])
    return table.assign(
        x=x_radius * np.arctanh(np.cos(latitude) * np.sin(offset)),
        y=y_radius * (np.arctan2(np.tan(latitude), np.cos(offset)) - origin_latitude),
    )


@validate_arguments
def convert_to_degrees(readings: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Convert source locations, or any coordinates, from metres to longitude and latitude.

    Parameters
    ----------
    readings
        The result of ``read_readings(..., degrees=True)``, or a selection of its rows.
    table
        The ``summary()`` of a fit to `readings`, or any table with the columns ``x`` and ``y``.

    Returns
    -------
    DataFrame
        For a summary, a copy in which the rows ``x_1``, ``y_1``, ... are replaced by
        ``longitude_1``, ``latitude_1``, ...; the other rows keep their units. For any other
        table, a copy with the additional columns ``longitude`` and ``latitude``.

    Examples
    --------
    >>> from helpers import read_readings
    >>> wells = pd.DataFrame({"lon": [5.0, 5.002], "lat": 52.0, "t": 1, "value": [3, 4]})
    >>> readings = read_readings(wells, degrees=True)
    >>> convert_to_degrees(readings, pd.DataFrame({"x": [0], "y": [100]})).round(4)
       x    y  longitude  latitude
    0  0  100      5.001   52.0009
    """
    origin_longitude, origin_latitude, x_radius, y_radius = _get_projection(readings)
    if {"x", "y"} <= set(table):
        east, north = table["x"] / x_radius, table["y"] / y_radius + origin_latitude
        longitude = origin_longitude + np.arctan2(np.sinh(east), np.cos(north))
        return table.assign(
            longitude=(np.degrees(longitude) + 180) % 360 - 180,
            latitude=np.degrees(np.arcsin(np.sin(north) / np.cosh(east))),
        )
    if "estimate" not in table:
        raise ValueError(f"`table` must be a summary or have columns 'x' and 'y': {list(table)}.")
    summary = table.copy()
    for x_row in table.filter(regex=r"^x_\d+$", axis=0).index:
        # Each limit is converted with the other coordinate at its estimate.
        point = {"x": table.at[x_row, "estimate"], "y": table.at[f"y{x_row[1:]}", "estimate"]}
        for axis, name in {"x": "longitude", "y": "latitude"}.items():
            metres = (
                table.loc[row := axis + x_row[1:]].filter(["estimate", "low", "high"]).astype(float)
            )
            finite = pd.DataFrame(point | {axis: metres[np.isfinite(metres)]})
            summary.loc[row, finite.index] = convert_to_degrees(readings, finite)[name]
            summary = summary.rename({row: name + x_row[1:]})
    return summary
