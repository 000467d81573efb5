"""The resolution of a site: how close a pair, and how faint a source, would go undetected."""

from dataclasses import replace

import numpy as np
import pandas as pd

from helpers.arrays import Array
from helpers.inference.profiles import compute_covariance
from helpers.plumes.field.criterion import PARAMETERS_PER_SOURCE
from helpers.plumes.field.noise import weight_readings
from helpers.plumes.field.surface import Surface
from helpers.plumes.fitting.objective import compute_weighted_columns
from helpers.plumes.physics.plume import to_flow_frame

SEPARATION_GRID = np.geomspace(0.004, 16, 13)  # in radii of the array, up to the search region
CROSS_FLOW_POINT_COUNT = 9


def estimate_resolution(surface: Surface, penalty: float) -> pd.Series:
    """Find the changes to the fitted sources that would just pass the test for one more source.

    A change is detected only through the part that refitting, to first order, cannot absorb.

    Returns
    -------
    pandas.Series
        ``separation`` is the distance, in the user's unit, at which two halves of a source are
        resolved: the largest over the sources, along and across the flow. ``relative_mass`` is the
        detection limit for a source abreast of the largest, as a fraction of that one's mass: the
        median over the width of the array.
    """
    fit, site = surface.fit, surface.fit.problem.site
    data = replace(surface, weighted=weight_readings(site, fit.noise)).sample
    direction = fit.values["direction"].item()
    _, (columns,) = compute_weighted_columns(fit.problem, data, fit.vector[None], fit.masses)
    jacobian = columns[:-1][np.less(*surface.bounds)]
    covariance = compute_covariance(data.compute_products(jacobian), np.ones(len(jacobian), bool))

    def compute_shifted_plumes(along: Array, across: Array) -> Array:
        """Return each source's weighted plume, for each pair of offsets by which it is moved."""
        vectors = np.tile(fit.vector, (len(along), 1))
        for name, shifts in zip("xy", to_flow_frame(along, across, -direction), strict=True):
            vectors[:, fit.problem.layout.parameter_slices[name]] += shifts[:, None]
        _, plumes = compute_weighted_columns(
            fit.problem, data, vectors, fit.masses, with_jacobian=False
        )
        return plumes[:, :-1] * fit.masses[:, None]

    def compute_power(changes: Array) -> Array:
        """Return the chi-square that each row leaves after refitting, over the critical value."""
        products = data.compute_products(np.vstack([changes, jacobian]))
        cross = products[len(changes) :, : len(changes)]
        chi_square = np.diag(products)[: len(changes)] - np.sum(cross * (covariance @ cross), 0)
        return np.maximum(chi_square, 1e-100) / (PARAMETERS_PER_SOURCE * penalty)

    plumes, powers = columns[-fit.count - 1 : -1] * fit.masses[:, None], []
    for half in SEPARATION_GRID / 2:
        halves = compute_shifted_plumes(*np.kron(np.eye(2), [half, -half]))
        powers.append(compute_power(np.vstack((halves[::2] + halves[1::2]) / 2 - plumes)))
        if np.max(powers, axis=0).min() >= 1:  # every pair is resolved
            break
    # A curve for each source and direction. It falls again once the halves leave the array.
    curves = np.maximum.accumulate(np.log(powers)).T
    log_grid = np.log(SEPARATION_GRID[: len(powers)])
    separation = np.exp(max(np.interp(0, curve, log_grid, right=np.inf) for curve in curves))

    largest = np.argmax(fit.masses)
    x, y = fit.values["x"][0, largest], fit.values["y"][0, largest]
    _, well_offsets = to_flow_frame(site.x - x, site.y - y, direction)
    offsets = np.linspace(well_offsets.min(), well_offsets.max(), CROSS_FLOW_POINT_COUNT)
    copies = compute_shifted_plumes(np.zeros_like(offsets), offsets)[:, largest]
    relative_mass = np.median(compute_power(copies)) ** -0.5
    return pd.Series({"separation": separation * site.units.length, "relative_mass": relative_mass})
