"""Simulated monitoring sites, in metres and years, and the scoring of `find_sources` on them.

The forward models share no code with the package.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import toeplitz
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import k0

from helpers.arrays import Array
from helpers.plumes import SourceEstimate

SPEED, D_LONG, D_TRANS = 40.0, 400.0, 60.0
INITIAL_AGE = 1.5  # of the sources at t = 0
WELL_GRID = np.stack(np.meshgrid([50, 110, 180, 260], np.linspace(-85, 85, 6)), -1).reshape(-1, 2)
QUADRATURE_NODES = (np.arange(300)[:, None] + 0.5) / 300
LOCATION_TOLERANCE = 25.0  # how far outside its intervals a source may lie in a right answer

# The concentration at offsets (x, y) from a source, at time t, given the index of that source
type Response = Callable[[Array, Array, Array, int], Array]


def compute_spill(x: Array, y: Array, age: Array, alpha: float = 1.0) -> Array:
    """Return the concentration around a unit mass that was released `age` ago."""
    spread = 4 * age**alpha
    exponent = ((x - SPEED * age) ** 2 / D_LONG + y**2 / D_TRANS) / spread
    return np.exp(-exponent) / (np.pi * spread * np.sqrt(D_LONG * D_TRANS))


def compute_leak(x: Array, y: Array, age: Array, decay: float = 0, decline: float = 0) -> Array:
    """Return the concentration around a leak whose rate falls as exp(-decline * age)."""
    ages = QUADRATURE_NODES * age
    weights = np.exp(-decay * ages - decline * (age - ages))
    return age * np.mean(compute_spill(x, y, ages) * weights, axis=0)


def compute_tapering_leak(x: Array, y: Array, age: Array, duration: float) -> Array:
    """Return the concentration around a leak whose rate falls linearly to zero over `duration`."""
    ages = QUADRATURE_NODES * age
    rates = np.maximum(1 - (age - ages) / duration, 0)
    return age * np.mean(compute_spill(x, y, ages) * rates, axis=0)


def compute_steady_leak(x: Array, y: Array) -> Array:
    """Return the limit of `compute_leak` at infinite age, up to a factor."""
    rate = SPEED / (2 * D_LONG)
    return np.exp(rate * x) * k0(rate * np.hypot(x, y * np.sqrt(D_LONG / D_TRANS)))


def compute_trapped_spill(x: Array, y: Array, age: Array) -> Array:
    """Return the CTRW with alpha = 1/2, whose operational time is half-normal, up to a factor."""
    ratios = 6 * QUADRATURE_NODES
    return np.mean(compute_spill(x, y, 2 * ratios * np.sqrt(age)) * np.exp(-(ratios**2) / 4), 0)


# One of the models of `find_sources` is exact for each of these.
SUPPORTED: dict[str, Response] = {
    "spill": lambda x, y, t, n: compute_spill(x, y, t + INITIAL_AGE),
    "fBm spill": lambda x, y, t, n: compute_spill(x, y, t + INITIAL_AGE, alpha=0.6),
    "staggered spills": lambda x, y, t, n: compute_spill(x, y, t + 0.5 + 1.5 * n),
    "trapped spill": lambda x, y, t, n: compute_trapped_spill(x, y, t + INITIAL_AGE),
    "leak": lambda x, y, t, n: compute_leak(x, y, t + INITIAL_AGE),
    "decaying leak": lambda x, y, t, n: compute_leak(x, y, t + 1 + n, decay=0.3),
    "steady leak": lambda x, y, t, n: compute_steady_leak(x, y),
    "declining leak": lambda x, y, t, n: compute_leak(x, y, t + INITIAL_AGE, decline=0.5),
}
# None is exact for these, so declining is acceptable.
UNSUPPORTED: dict[str, Response] = {
    "turning flow": lambda x, y, t, n: compute_spill(x, y - 0.8 * t**2, t + INITIAL_AGE),
    "screen depths": lambda x, y, t, n: compute_spill(x, y, t + INITIAL_AGE) * 7 ** np.sin(97 * x),
    "tapering leak": lambda x, y, t, n: compute_tapering_leak(x, y, t + INITIAL_AGE, 5 - n),
}
RESPONSES = SUPPORTED | UNSUPPORTED


@dataclass(frozen=True)
class SimulatedSite:
    """The readings, and a row of x and y for each true source."""

    readings: pd.DataFrame
    locations: Array


def draw_locations(count: int, rng: np.random.Generator) -> Array:
    """Return up to three locations upstream of the wells, side by side across the flow."""
    lanes = rng.permutation([-55, 0, 55]) + rng.uniform(-10, 10, 3)
    return np.column_stack([rng.uniform(-60, 20, 3), lanes])[:count]


def _build_readings(
    x: Array, y: Array, t: Array | float, exact: Array, noise: Array
) -> pd.DataFrame:
    """Return `exact` times `noise`, censored at a thousandth of the largest exact value."""
    value, limit = exact * noise, exact.max() / 1000
    return pd.DataFrame(
        {"x": x, "y": y, "t": t, "value": value.clip(limit), "censored": value < limit}
    )


def simulate_site(kind: str, count: int, seed: int, time_count: int = 16) -> SimulatedSite:
    """Read 24 wells over eight years, with 15% lognormal noise and a detection limit."""
    rng = np.random.default_rng(seed)
    locations = draw_locations(count, rng)
    x, y = np.repeat(WELL_GRID + rng.uniform(-14, 14, WELL_GRID.shape), time_count, axis=0).T
    t = np.tile(np.linspace(0, 8, time_count), len(WELL_GRID))
    parts = [RESPONSES[kind](x - a, y - b, t, n) / (1 + n) for n, (a, b) in enumerate(locations)]
    readings = _build_readings(x, y, t, np.sum(parts, axis=0), rng.lognormal(0, 0.15, len(t)))
    return SimulatedSite(readings, locations)


def simulate_well_rows(seed: int) -> SimulatedSite:
    """Read three spills precisely in only three rows of wells, which gives many local minima."""
    rng = np.random.default_rng(seed)
    locations = np.column_stack([rng.uniform(-30, 20, 3), rng.normal([-45, -28, 78], 3)])
    x, y, t = (a.ravel() for a in np.meshgrid([40, 120, 200], [-60, 0, 60], np.linspace(0, 6, 30)))
    exact = np.sum([compute_spill(x - a, y - b, t + INITIAL_AGE) for a, b in locations], axis=0)
    value = rng.normal(exact, 1e-4 * exact.max())
    return SimulatedSite(pd.DataFrame({"x": x, "y": y, "t": t, "value": value}), locations)


def simulate_survey(count: int, seed: int, correlation: float = 0.7) -> SimulatedSite:
    """Read steady leaks once on four transects, with 15% noise that is AR(1) along each."""
    rng = np.random.default_rng(seed)
    locations = draw_locations(count, rng)
    y, x = (a.ravel() for a in np.meshgrid(np.linspace(-130, 130, 30), [50, 110, 180, 260]))
    exact = np.sum([compute_steady_leak(x - a, y - b) for a, b in locations], axis=0)
    factor = np.linalg.cholesky(toeplitz(correlation ** np.arange(30)))
    noise = np.exp(0.15 * rng.normal(size=(4, 30)) @ factor.T).ravel()
    return SimulatedSite(_build_readings(x, y, 0.0, exact, noise), locations)


def simulate_meandering_survey(count: int, seed: int, amplitude: float = 4.0) -> SimulatedSite:
    """Read steady leaks once on five transects, in a flow that meanders by `amplitude` metres."""
    rng = np.random.default_rng(seed)
    locations, length, phase = draw_locations(count, rng), rng.uniform(25, 80), rng.uniform(0, 6.3)
    y, x = (a.ravel() for a in np.meshgrid(np.linspace(-130, 130, 25), [40, 90, 140, 200, 260]))
    offsets = amplitude * (np.sin(x / length + phase) - np.sin(locations[:, :1] / length + phase))
    exact = compute_steady_leak(x - locations[:, :1], y - locations[:, 1:] - offsets).sum(axis=0)
    return SimulatedSite(
        _build_readings(x, y, 0.0, exact, rng.lognormal(0, 0.1, len(x))), locations
    )


def simulate_background(seed: int, level_spread: float) -> SimulatedSite:
    """Read 14 wells with no source. `level_spread` is the log spread of the wells' levels."""
    rng = np.random.default_rng(seed)
    wells = np.column_stack([rng.uniform(0, 500, (14, 2)), rng.lognormal(0, level_spread, 14)])
    x, y, level = np.repeat(wells, 12, axis=0).T
    value = level * rng.lognormal(0, 0.2, len(x))
    readings = pd.DataFrame({"x": x, "y": y, "t": np.tile(range(12), 14), "value": value})
    return SimulatedSite(readings, np.empty((0, 2)))


class Score(NamedTuple):
    """The `outcome` of one result, and how many of its intervals for x and y cover the truth.

    The outcome is ``"declined"`` if the result is not determined. It is ``"right"`` if the count
    is right and every source is within `LOCATION_TOLERANCE` of its intervals; else ``"wrong"``.
    """

    outcome: str
    covered_count: int = 0
    interval_count: int = 0


def score_result(result: SourceEstimate, locations: Array) -> Score:
    """Compare a result with the true `locations`."""
    if not result.determined:
        return Score("declined")
    if result.count != len(locations):
        return Score("wrong")
    table = result.summary().filter(regex="^[xy]_", axis=0)
    estimate, low, high = table.to_numpy().T.reshape(3, result.count, 2)
    truth = locations[linear_sum_assignment(cdist(estimate, locations))[1]]
    excess = np.maximum(low - truth, truth - high)
    outcome = "right" if np.all(excess < LOCATION_TOLERANCE) else "wrong"
    return Score(outcome, int(np.sum(excess <= 0)), excess.size)
