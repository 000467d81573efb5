"""The advection-dispersion equation in a steady, nonuniform flow, by finite differences.

One run gives the response to an instant release. Decay, and a release that lasts, are applied to
that response afterwards. Everything is in scaled units.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from helpers.arrays import Array
from helpers.plumes.field.heterogeneous.grid import Grid
from helpers.plumes.field.heterogeneous.stencils import integrate_fields
from helpers.plumes.field.heterogeneous.stream_function import compute_velocity
from helpers.plumes.physics.plume import to_flow_frame

MARGIN = 0.3  # at least, between the outermost well or source and the absorbing boundary
STAGNANT_SPEED = 0.1  # relative to the mean; it keeps some dispersion where the water stands still
MIN_SNAPSHOT_COUNT = 24
SNAPSHOT_DISTANCE = 0.075  # that the mean flow covers between snapshots, or one cell if more
RK4_STABILITY_RADIUS = 2.6  # of the half-disc that the stability region contains
# The largest eigenvalues of the fourth-order first and second differences, at unit spacing
FIRST_EIGENVALUE, SECOND_EIGENVALUE = 1.372, 16 / 3

# By release time and duration: the concentration by snapshot and node, were the release instant
type Responses = dict[tuple[float, float], Array]


class Points(NamedTuple):
    """Where and when the concentration is needed: `t[i]` at the entry `location[i]` of x and y."""

    x: Array
    y: Array
    location: np.ndarray
    t: Array

    @staticmethod
    def from_rows(x: Array, y: Array, t: Array) -> "Points":
        """Group the rows (x, y, t) by location."""
        locations, index = np.unique(x + 1j * y, return_inverse=True)
        return Points(locations.real, locations.imag, index, t)


@dataclass(frozen=True, eq=False)
class Scenario:
    """An aquifer and its sources.

    Attributes
    ----------
    speed, direction, amplitudes
        The mean flow, with `direction` in radians, and the modes of the stream function.
    D_long, D_trans, decay
        The dispersion coefficients at the mean velocity, and the rate of decay.
    coupling
        At 1, dispersion is proportional to the local speed and aligned with the local flow, as
        mechanical dispersion is. At 0 it is the same everywhere.
    x, y, release_time, mass
        An entry for each source. `mass` is a rate if the release has no end.
    duration
        Of each release: 0 for instant spills, and infinite for leaks that are still running.
    source_variance
        The variance of a source's mass about its centre, on each axis.
    """

    speed: float
    direction: float
    amplitudes: Array
    D_long: float
    D_trans: float
    decay: float
    coupling: float
    x: Array
    y: Array
    release_time: Array
    mass: Array
    duration: Array
    source_variance: float

    @cached_property
    def dispersion(self) -> Array:
        return np.array([self.D_long, self.D_trans])

    def select_sources(self, indices: Sequence[int]) -> "Scenario":
        """Return a scenario with copies of the sources at `indices`."""
        names = ("x", "y", "release_time", "mass", "duration")
        return replace(self, **{name: getattr(self, name)[indices] for name in names})

    def build_source_weights(self, grid: Grid) -> Array:
        """Return a row for each source: the distribution of its mass over the nodes."""
        along, across = to_flow_frame(self.x, self.y, self.direction)
        return grid.build_weights(along, across, self.source_variance)

    def compute_dispersion_tensor(self, u: Array, v: Array) -> Array:
        """Return D_xx, D_xy and D_yy where the velocity is (u, v) times the mean speed."""
        speed = np.sqrt(u * u + v * v + STAGNANT_SPEED**2 * (1 - u) ** 2)
        isotropic, excess = self.D_trans * speed, (self.D_long - self.D_trans) / speed
        local = np.array([isotropic + excess * u * u, excess * u * v, isotropic + excess * v * v])
        uniform = np.array([self.D_long, 0, self.D_trans])[:, None, None]
        return uniform + self.coupling * (local - uniform)


def build_grid(scenario: Scenario, points: Points, spacing: Array) -> Grid:
    """Return a grid that covers the sources and the `points`, with a stable time step."""
    x, y = np.r_[scenario.x, points.x], np.r_[scenario.y, points.y]
    # A fraction exp(-speed * margin / D_long) of the solute disperses across the margin.
    margins = MARGIN * np.clip([6 * scenario.D_long / (MARGIN * scenario.speed + 1e-9), 1], 1, 2)
    axes = zip(to_flow_frame(x, y, scenario.direction), margins, spacing, strict=True)
    along, across = (
        h * np.arange((values.min() - margin) // h - 1, (values.max() + margin) // h + 3)
        for values, margin, h in axes
    )
    max_age = max(float(points.t.max() - scenario.release_time.min()), 1e-3)
    pair_count = math.ceil(max_age * scenario.speed / (2 * max(spacing[0], SNAPSHOT_DISTANCE)))
    snapshot_count = max(2 * pair_count, MIN_SNAPSHOT_COUNT)  # `adjoint` needs an even number
    ages = max_age / snapshot_count * np.arange(snapshot_count + 1)
    velocity = compute_velocity(scenario.amplitudes, along, across)
    advection = scenario.speed * np.tensordot(1 / spacing, np.abs(velocity), 1)
    mixing = np.tensordot(spacing**-2, scenario.compute_dispersion_tensor(*velocity)[::2], 1)
    max_eigenvalue = np.hypot(FIRST_EIGENVALUE * advection, SECOND_EIGENVALUE * mixing)[
        2:-2, 2:-2
    ].max()
    return Grid(along, across, ages, math.ceil(ages[1] * max_eigenvalue / RK4_STABILITY_RADIUS))


def _build_coefficients(scenario: Scenario, grid: Grid, sign: int) -> Array:
    """Return the coefficients of `integrate_fields`, with the flow multiplied by `sign`."""
    shift, (dx, dy) = 1e-5, grid.spacing
    velocities = [
        compute_velocity(scenario.amplitudes, grid.along + a, grid.across + b)
        for a, b in [(0, 0), (shift, 0), (0, shift)]
    ]
    tensor, along, across = (scenario.compute_dispersion_tensor(*each) for each in velocities)
    # Expanding div(D grad c) leaves a term like advection, at minus the divergence of D.
    divergence = ((along - tensor)[:2] + (across - tensor)[1:]) / shift
    terms = np.concatenate([sign * scenario.speed * velocities[0] - divergence, tensor])
    scales = np.array([1 / dx, 1 / dy, 2 / dx**2, 1 / (dx * dy), 2 / dy**2])
    coefficients = np.zeros((6, *grid.shape), np.float32)
    coefficients[:5] = terms * (2 / 3 * grid.ages[1] / grid.substep_count * scales)[:, None, None]
    coefficients[5, 2:-2, 2:-2] = 1
    return coefficients.reshape(6, -1)


def solve_transport(scenario: Scenario, grid: Grid, weights: Array, sign: int = 1) -> Array:
    """Return the concentration by run, snapshot and node, after a unit mass is released.

    Each row of `weights` distributes the mass of one run. `sign` -1 reverses the flow, which gives
    the adjoint equation.
    """
    coefficients = _build_coefficients(scenario, grid, sign)
    fields = np.empty((len(weights), len(grid.ages), weights.shape[1]), np.float32)
    fields[:, 0] = weights / grid.spacing.prod()
    integrate_fields(fields, coefficients, grid.shape[1], grid.substep_count)
    if scenario.decay:
        fields *= np.exp(-scenario.decay * grid.ages[:, None], dtype=np.float32)
    return fields


def solve_forward(scenario: Scenario, grid: Grid) -> Responses:
    """Solve for the sources, with one run for all that share a release time and a duration."""
    timings = list(zip(scenario.release_time, scenario.duration, strict=True))
    groups = list(dict.fromkeys(timings))
    masses = scenario.mass * [[timing == group for timing in timings] for group in groups]
    fields = solve_transport(scenario, grid, masses @ scenario.build_source_weights(grid))
    return dict(zip(groups, fields, strict=True))


def apply_release(
    grid: Grid, series: Array, ages: Array, location: np.ndarray, duration: float
) -> Array:
    """Convert the response to an instant release into that to the same mass over `duration`.

    `series`, `ages` and `location` are as for `Grid.interpolate_in_time`.
    """
    if duration < 0.1 * grid.ages[1]:
        return grid.interpolate_in_time(series, ages - duration / 2, location)
    integral = grid.ages[1] * (series.cumsum(axis=1) - (series + series[:, :1]) / 2)
    since_start = grid.interpolate_in_time(integral, ages, location)
    if duration == np.inf:
        return since_start
    return (since_start - grid.interpolate_in_time(integral, ages - duration, location)) / duration


def sample_plume(scenario: Scenario, grid: Grid, responses: Responses, points: Points) -> Array:
    """Return the concentration at `points`, from the result of `solve_forward`."""
    weights = grid.build_weights(*to_flow_frame(points.x, points.y, scenario.direction))
    plume = np.zeros(len(points.t))
    for (start, duration), fields in responses.items():
        series = (weights @ fields.T).astype(float)
        plume += apply_release(grid, series, points.t - start, points.location, duration)
    return plume


def compute_plume(scenario: Scenario, grid: Grid, points: Points) -> Array:
    """Return the concentration at `points`."""
    return sample_plume(scenario, grid, solve_forward(scenario, grid), points)
