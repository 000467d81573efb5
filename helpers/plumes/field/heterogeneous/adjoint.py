"""Sensitivities by the adjoint method: one run for each well, with the flow reversed.

That run, G, is the well's response to a release from every node. So it gives the readings of every
candidate source and, with the forward run c, their derivatives with respect to every mode.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from helpers.arrays import Array
from helpers.plumes.field.heterogeneous.grid import Grid
from helpers.plumes.field.heterogeneous.stencils import append_gradient, convolve_in_time
from helpers.plumes.field.heterogeneous.stream_function import compute_velocity, project_on_modes
from helpers.plumes.field.heterogeneous.transport import (
    Points,
    Responses,
    Scenario,
    apply_release,
    solve_transport,
)
from helpers.plumes.physics.plume import to_flow_frame


def solve_adjoint(scenario: Scenario, grid: Grid, points: Points) -> Array:
    """Return the response of each location to a unit release, by location, snapshot and node."""
    weights = grid.build_weights(*to_flow_frame(points.x, points.y, scenario.direction))
    return solve_transport(scenario, grid, weights, sign=-1)


def sample_adjoint(
    scenarios: Sequence[Scenario], grid: Grid, adjoint: Array, points: Points
) -> Array:
    """Return the concentration by scenario, source and point, from their common `adjoint` run."""
    weights = np.vstack(
        [each.build_source_weights(grid) * each.mass[:, None] for each in scenarios]
    )
    responses = weights.astype(np.float32) @ adjoint.reshape(-1, adjoint.shape[2]).T
    timings = np.hstack([[each.release_time, each.duration] for each in scenarios])
    sources = zip(responses.reshape(-1, *adjoint.shape[:2]).astype(float), *timings, strict=True)
    plumes = [
        apply_release(grid, series, points.t - start, points.location, duration)
        for series, start, duration in sources
    ]
    return np.reshape(plumes, (len(scenarios), -1, len(points.t)))


def differentiate_by_modes(
    scenario: Scenario, grid: Grid, responses: Responses, adjoint: Array, points: Points
) -> Array:
    """Return the derivative of the concentration at each point with respect to each amplitude.

    A change in the velocity, and the change in D that follows, alter a reading by minus the
    integral of ``G * (dv . grad c) + grad G * (dD grad c)``, where * is convolution in time.
    `responses` and `adjoint` are the results of `solve_forward` and `solve_adjoint`.
    """
    times, location = grid.ages + scenario.release_time.min(), np.zeros(len(grid.ages), int)
    forward = np.sum(
        [
            apply_release(grid, fields[None], times - start, location, duration)
            for (start, duration), fields in responses.items()
        ],
        axis=0,
        dtype=np.float32,
    )
    arguments = grid.shape[1], (2 / 3 / grid.spacing).astype(np.float32)
    _, c_x, c_y = append_gradient(forward, *arguments)

    # For each component of the velocity, the factors of G, G_x and G_y
    velocity, factors = compute_velocity(scenario.amplitudes, grid.along, grid.across), []
    tensor = scenario.compute_dispersion_tensor(*velocity)
    for step, slope in zip(1e-6 * np.eye(2), (c_x, c_y), strict=True):
        change = scenario.compute_dispersion_tensor(*velocity + step[:, None, None]) - tensor
        xx, xy, yy = (change.reshape(3, -1) / 1e-6).astype(np.float32)
        terms = [scenario.speed * slope, xx * c_x + xy * c_y, xy * c_x + yy * c_y]
        factors.append(np.array(terms, np.float32))

    gradients = (append_gradient(fields, *arguments) for fields in adjoint)
    kernels = np.array([[convolve_in_time(f, gradient) for f in factors] for gradient in gradients])
    series = project_on_modes(kernels, grid.along, grid.across)
    series *= -grid.spacing.prod() * grid.ages[1]
    coarse = replace(grid, ages=grid.ages[::2])
    return coarse.interpolate_in_time(series, points.t - times[0], points.location)
