"""The resolution of a site in a heterogeneous flow, to first order."""

from dataclasses import replace

import numpy as np
import pandas as pd

from helpers.plumes.field.heterogeneous.adjoint import sample_adjoint, solve_adjoint
from helpers.plumes.field.heterogeneous.fit import FlowFit
from helpers.plumes.field.heterogeneous.starts import scan_candidates
from helpers.plumes.field.heterogeneous.transport import build_grid
from helpers.plumes.physics.plume import to_flow_frame

# In radii of the array. A separation beyond the last is infinite, and the count is not determined.
SEPARATION_GRID = np.geomspace(0.03, 1.2, 8)
# The decrease in chi-square that pays for a source: its prior odds, and three fitted parameters
DETECTION_THRESHOLD = 30.0


def estimate_resolution(fit: FlowFit) -> pd.Series:
    """Return the ``separation`` and the ``relative_mass`` of `SourceEstimate.resolution`."""
    scenario, site, points = fit.scenario, fit.problem.site, fit.parameterization.points
    # A scenario for each direction, separation and side, in which every source has moved
    directions = np.exp(1j * scenario.direction) * np.array([1, 1j])
    offsets = np.multiply.outer(np.outer(directions, np.r_[0, SEPARATION_GRID]), [0.5, -0.5])
    moved = [replace(scenario, x=scenario.x + z.real, y=scenario.y + z.imag) for z in offsets.flat]
    union = replace(scenario, x=np.ravel([s.x for s in moved]), y=np.ravel([s.y for s in moved]))
    grid = build_grid(union, points, fit.parameterization.spacing)
    plumes = sample_adjoint(moved, grid, solve_adjoint(scenario, grid, points), points)
    pairs = plumes.reshape(*offsets.shape, *plumes.shape[1:]).mean(axis=2).swapaxes(1, 2)
    changes = (pairs[:, :, 1:] - pairs[:, :, :1]).reshape(-1, len(site.t))
    chi_squares = fit.compute_chi_squares(changes.T).reshape(-1, len(SEPARATION_GRID))
    # A curve for each direction and source. It falls again once the halves leave the array.
    curves = np.maximum.accumulate(np.log(chi_squares / DETECTION_THRESHOLD + 1e-100), axis=1)
    logs = [np.interp(0, curve, np.log(SEPARATION_GRID), right=np.inf) for curve in curves]

    x, y, _, errors = scan_candidates(fit)
    largest = np.argmax(scenario.mass)
    origin_x, origin_y = scenario.x[largest], scenario.y[largest]
    along, across = to_flow_frame(x - origin_x, y - origin_y, scenario.direction)
    _, wells = to_flow_frame(site.x - origin_x, site.y - origin_y, scenario.direction)
    is_within_array = across == across.clip(wells.min(), wells.max())
    error = np.median(errors[is_within_array & (np.abs(along) <= grid.spacing[0])])
    mass = np.sqrt(DETECTION_THRESHOLD) * error
    separation = np.exp(max(logs)) * site.units.length
    return pd.Series({"separation": separation, "relative_mass": mass / scenario.mass[largest]})
