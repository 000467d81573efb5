"""Temperature readings, validated and made dimensionless."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from helpers.arrays import Array
from helpers.data.checks import validate_columns

MAX_READINGS = 200_000
MAX_TIMES = 20_000
MAX_SENSORS = 32

Ends = Mapping[float, float] | None  # the position of each held end, mapped to its temperature
Period = tuple[float, float]  # the first and last scaled times of a window


@dataclass(frozen=True)
class Record:
    """Readings in order of time, with x and t scaled to run from 0 to 1.

    Attributes
    ----------
    value
        The temperatures minus the linear profile `baseline`, scaled to unit mean square.
    sigma
        The relative standard deviation of each reading's noise.
    rows
        The position of each reading in the user's table, counted from 0.
    free_ends
        Those of x = 0 and x = 1 whose temperature is unknown. Each lies at an outermost sensor.
    length, duration, temperature_unit
        The units of x, t and `value`.
    origin
        The position and the time, in the user's units, at which the scaled x and t are 0.
    baseline
        The temperatures that were subtracted at x = 0 and x = 1.
    """

    x: Array
    t: Array
    value: Array
    sigma: Array
    rows: np.ndarray
    free_ends: tuple[int, ...]
    length: float
    duration: float
    temperature_unit: float
    origin: tuple[float, float]
    baseline: tuple[float, float]

    @property
    def diffusivity_unit(self) -> float:
        return self.length**2 / self.duration

    @property
    def is_inner(self) -> np.ndarray:
        """Whether each reading lies strictly between the ends."""
        return (self.x > 0) & (self.x < 1)

    @cached_property
    def sampling_interval(self) -> float:
        """The median time between readings."""
        return float(np.median(np.diff(np.unique(self.t))))

    @cached_property
    def _position_indices(self) -> np.ndarray:
        return np.unique(self.x, return_inverse=True)[1]

    @cached_property
    def sensor_indices(self) -> np.ndarray:
        """Each reading's sensor, counted from x = 0. Beyond `MAX_SENSORS`, neighbours share one."""
        position_count = self._position_indices.max() + 1
        return self._position_indices * min(position_count, MAX_SENSORS) // position_count

    @cached_property
    def sensor_count(self) -> int:
        return int(self.sensor_indices.max()) + 1

    @cached_property
    def sensor_indicators(self) -> Array:
        """A column for each sensor, which is 1 at its readings and 0 elsewhere."""
        return np.eye(self.sensor_count)[self.sensor_indices]

    @cached_property
    def signal_std(self) -> float:
        """The root mean square of the readings about the mean at their own position."""
        return float(self.subtract_sensor_means(self.value).std())

    def subtract_sensor_means(self, values: Array) -> Array:
        """Centre `values` at each position, or overall if most positions have only one reading."""
        indices, counts = self._position_indices, np.bincount(self._position_indices)
        if 2 * np.count_nonzero(counts == 1) >= len(indices):
            return values - values.mean()
        return values - (np.bincount(indices, values) / counts)[indices]

    def to_user_units(self, x: Array, t: Array) -> tuple[Array, Array]:
        return self.origin[0] + self.length * x, self.origin[1] + self.duration * t

    def to_user_temperatures(self, scaled_values: Array) -> Array:
        """Convert a scaled value for each reading to the user's units and the user's row order."""
        values = self.temperature_unit * scaled_values + np.interp(self.x, [0, 1], self.baseline)
        return values[np.argsort(self.rows)]

    def find_rows(self, period: Period) -> np.ndarray:
        """Return the indices of the readings within `period`, both ends included."""
        return np.arange(self.t.searchsorted(period[0]), self.t.searchsorted(period[1], "right"))

    def select_rows(self, rows: np.ndarray) -> "Record":
        """Return the record of these readings alone, in the same scaled units."""
        x, t, value, sigma = (part[rows] for part in (self.x, self.t, self.value, self.sigma))
        return replace(self, x=x, t=t, value=value, sigma=sigma, rows=self.rows[rows])


def _validate_ends(
    ends: Mapping[float, float], x_min: float, x_max: float
) -> dict[int, tuple[float, float]]:
    """Return the position and temperature of each held end by side: 0 is lower, 1 is upper."""
    if len(ends) > 2:
        raise ValueError("`ends` must map one or two positions to the temperatures held there.")
    if not np.isfinite(np.array(list(ends.items()), dtype=float)).all():
        raise ValueError(
            f"The positions and temperatures in `ends` must be finite numbers: {ends}."
        )
    pairs, positions = sorted(ends.items()), [x_min, x_max, *ends]
    tolerance = 1e-6 * (max(positions) - min(positions))  # rounding may put a sensor past its end
    is_upper_only = len(pairs) == 1 and pairs[0][0] > x_min + tolerance
    held_ends = dict(enumerate(pairs, start=int(is_upper_only)))
    is_below_lower = 0 in held_ends and held_ends[0][0] > x_min + tolerance
    if is_below_lower or (1 in held_ends and held_ends[1][0] < x_max - tolerance):
        raise ValueError(
            f"The sensors, from x = {x_min:g} to {x_max:g}, lie beyond the `ends` at "
            f"{' and '.join(f'{position:g}' for position, _ in pairs)}. Are both in the same unit?"
        )
    return held_ends


def validate_one_dimension(readings: pd.DataFrame) -> None:
    """Raise ValueError if sensors at the same `x` differ in `y` or `z`."""
    for name in {"y", "z"} & set(readings.columns):
        if len(readings[["x", name]].drop_duplicates()) > readings["x"].nunique():
            raise ValueError(
                f"Sensors at the same `x` differ in `{name}`, so they do not lie on one line. "
                "The heat equation here has one dimension."
            )


def validate_rod_columns(readings: pd.DataFrame) -> dict[str, Array]:
    """Return the columns ``x``, ``t``, ``value`` and any ``sigma``, or raise ValueError."""
    # A table of only these finite floats is read in one call, since selecting a column is slow.
    names = readings.columns.tolist() if isinstance(readings, pd.DataFrame) else []
    table = readings.to_numpy() if names == ["x", "t", "value"] else np.empty(0)
    if table.size and table.dtype == float and np.isfinite(table).all():
        columns = {name: table[:, index] for index, name in enumerate(names)}
    else:
        columns = validate_columns(readings, ["x", "t", "value"])
        validate_one_dimension(readings)
    time_count = len(set(columns["t"].tolist()))
    if time_count > MAX_TIMES or len(readings) > MAX_READINGS:
        raise ValueError(
            f"The limit is {MAX_READINGS:,} readings at {MAX_TIMES:,} different times; these are "
            f"{len(readings):,} at {time_count:,}. Subsample them, or fit one period at a time."
        )
    return columns


def build_record(columns: Mapping[str, Array], ends: Ends) -> Record:
    """Sort validated columns by time and make them dimensionless."""
    order = np.lexsort([columns[name] for name in ("value", "x", "t")])
    x, t, value = (np.asarray(columns[name])[order] for name in ("x", "t", "value"))
    x_min, x_max = float(x.min()), float(x.max())
    held_ends = _validate_ends({} if ends is None else ends, x_min, x_max)
    x_min, x_max = float(held_ends.get(0, (x_min,))[0]), float(held_ends.get(1, (x_max,))[0])
    levels = [level for _, level in held_ends.values()] or [float(value.mean())]
    baseline = levels[0], levels[-1]
    length = (x_max - x_min) or 1.0
    x = np.minimum(np.maximum((x - x_min) / length, 0.0), 1.0)
    value = value - (baseline[0] + (baseline[1] - baseline[0]) * x)
    sigma = np.ones(len(x))
    if "sigma" in columns:
        sigma = np.asarray(columns["sigma"])[order] / np.median(columns["sigma"])
    duration = float(t[-1] - t[0]) or 1.0
    temperature_unit = math.sqrt(value.dot(value) / len(value)) or 1.0
    return Record(
        x=x,
        t=(t - t[0]) / duration,
        value=value / temperature_unit,
        sigma=sigma,
        rows=order,
        free_ends=tuple(side for side in (0, 1) if side not in held_ends),
        length=length,
        duration=duration,
        temperature_unit=temperature_unit,
        origin=(x_min, t[0]),
        baseline=baseline,
    )
