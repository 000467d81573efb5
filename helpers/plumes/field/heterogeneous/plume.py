"""A plume in a heterogeneous flow, in the units of the readings."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from helpers.arrays import Array
from helpers.data.clock import Times
from helpers.inference.parameters import Units
from helpers.plumes.field.heterogeneous.stream_function import evaluate_stream_function, is_inside
from helpers.plumes.field.heterogeneous.transport import (
    Points,
    Scenario,
    build_grid,
    sample_plume,
    solve_forward,
)
from helpers.plumes.physics.plume import Plume, convert_to_numbers, to_flow_frame
from helpers.plumes.physics.propagators import Normal

CHUNK_SIZE = 5000  # locations whose interpolation weights are held in memory at once
MAX_TRAVEL_DISTANCE = 100.0  # in radii; by then a spill has left the grid and a leak is steady


class HeterogeneousFlow(Normal):
    """Normal diffusion in a nonuniform flow. As a propagator, it describes the mean flow alone."""

    name = "heterogeneous flow"


def simulate_plume(
    scenario: Scenario, reference: Scenario, spacing: Array, x: Array, y: Array, t: Array
) -> Array:
    """Return the scaled concentration of `scenario`, on the grid of `reference`.

    It is NaN beyond the region and the ages that the flow field describes.
    """
    plume, distances = np.full(len(t), np.nan), (t - reference.release_time.min()) * reference.speed
    is_covered = is_inside(*to_flow_frame(x, y, reference.direction))
    if (rows := np.flatnonzero(is_covered & (distances < MAX_TRAVEL_DISTANCE))).size:
        grid = build_grid(reference, Points(x[rows], y[rows], rows, t[rows]), spacing)
        responses = solve_forward(scenario, grid)
        for chunk in np.array_split(rows, len(rows) // CHUNK_SIZE + 1):
            points = Points.from_rows(x[chunk], y[chunk], t[chunk])
            plume[chunk] = sample_plume(scenario, grid, responses, points)
    return plume


@dataclass(frozen=True, kw_only=True)
class HeterogeneousPlume(Plume):
    """A :class:`Plume` in a nonuniform flow, whose mean is the speed and direction of `medium`.

    Its concentration is NaN far from the wells, where the flow was not fitted.

    Attributes
    ----------
    coupling
        How far dispersion follows the local velocity, from 0 (not at all) to 1.
    amplitudes, source_variance, spacing, units
        The modes of the stream function, the size of a source and the spacing of the grid, all in
        scaled `units`.
    """

    coupling: float
    amplitudes: Array = field(repr=False, compare=False)
    source_variance: float = field(repr=False)
    spacing: Array = field(repr=False, compare=False)
    units: Units = field(repr=False, hash=False)

    def contributions(self, x: ArrayLike, y: ArrayLike, t: Times) -> Array:
        """Return the concentration due to each source, along a new first axis."""
        x, y, t = np.broadcast_arrays(
            np.asarray(x, float), np.asarray(y, float), convert_to_numbers(t, self.clock)
        )
        if not np.isfinite([x, y, t]).all():
            raise ValueError("`x`, `y` and `t` must be finite.")
        scaled = scale_coordinates(self.units, x.ravel(), y.ravel(), t.ravel())
        scenario = self._to_scenario()
        sources = (scenario.select_sources([index]) for index in range(len(self.sources)))
        parts = [simulate_plume(source, scenario, self.spacing, *scaled) for source in sources]
        return np.clip(parts, 0, None).reshape(-1, *t.shape)

    def compute_stream_function(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Return the stream function, in length**2 / time. Its contours are the streamlines."""
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        x, y, _ = scale_coordinates(self.units, x, y, x)
        along, across = to_flow_frame(x, y, np.radians(self.medium.direction))
        values = evaluate_stream_function(self.amplitudes, along, across)
        return np.where(
            is_inside(along, across), values * self.medium.speed * self.units.length, np.nan
        )

    def _to_scenario(self) -> Scenario:
        medium, length, time = self.medium, self.units.length, self.units.time
        x, y, delay, mass, duration = np.transpose(
            [(each.x, each.y, each.delay, each.mass, each.duration) for each in self.sources]
        )
        x, y, release_time = scale_coordinates(self.units, x, y, self.release_time + delay)
        return Scenario(
            speed=medium.speed * time / length,
            direction=np.radians(medium.direction),
            amplitudes=self.amplitudes,
            D_long=medium.D_long * time / length**2,
            D_trans=medium.D_trans * time / length**2,
            decay=self.extras.get("decay", 0.0) * time,
            coupling=self.coupling,
            x=x,
            y=y,
            release_time=release_time,
            mass=mass / length**2 * np.where(np.isinf(duration), time, 1),
            duration=duration / time,
            source_variance=self.source_variance,
        )


def scale_coordinates(units: Units, x: Array, y: Array, t: Array) -> tuple[Array, Array, Array]:
    """Convert locations and times from the user's units to scaled `units`."""
    origins = units.origins
    x, y = (x - origins["x"]) / units.length, (y - origins["y"]) / units.length
    return x, y, (t - origins["release_time"]) / units.time
