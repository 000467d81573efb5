"""A score test for clouds whose shape departs slightly from that of the propagator.

Real and numerically simulated clouds are skewed, have long tails and start with a finite size. They
are tilted from the flow in an anisotropic aquifer, or on a map whose axes differ in scale. An
extra source beside a true one can imitate each of these, so it has to compete with them.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from helpers.arrays import Array
from helpers.plumes.fitting.objective import compute_concentrations, compute_weighted_columns
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.weighted import WeightedReadings
from helpers.plumes.physics.plume import to_flow_frame

FINITE_DIFFERENCE_STEP = 0.4  # in standard deviations of the cloud
SHAPE_TERM_COUNT = 7


def _compute_shape_terms(
    problem: Problem, data: WeightedReadings, vector: Array, masses: Array
) -> Array:
    """Return the Gram-Charlier terms of the plume: a row for each, and a column per reading."""
    values = {name: value.mean() for name, value in problem.to_values(vector).items()}
    age = np.clip(data.t - values["release_time"], 1e-3, 10)
    length, width = np.sqrt(
        2 * np.outer([values["D_long"], values["D_trans"]], age ** values["alpha"])
    )

    @cache
    def compute_shifted_plume(along: int, across: int) -> Array:
        offsets = to_flow_frame(along * length, across * width, -float(values["direction"]))
        dx, dy = FINITE_DIFFERENCE_STEP * np.array(offsets, data.x.dtype)
        shifted = replace(data, x=data.x + dx, y=data.y + dy)
        return compute_concentrations(problem, shifted, vector, masses)

    along = np.array([compute_shifted_plume(k, 0) for k in range(-2, 3)])
    across = np.array([compute_shifted_plume(0, k) for k in range(-2, 3)])
    # An initial size and excess kurtosis fade as the cloud grows. A skew may fade or persist.
    fading = [
        np.diff(plumes, order, axis=0).mean(axis=0) / deviation**2
        for plumes, deviation in [(along, length), (across, width)]
        for order in (2, 4)
    ]
    skew = np.diff(along, 3, axis=0).mean(axis=0)
    diagonal = np.array([compute_shifted_plume(k, k) for k in range(-1, 2)])
    tilt = np.diff(diagonal - along[1:-1] - across[1:-1], 2, axis=0)[0]
    return np.array([*fading, skew / length, skew, tilt])


def compute_shape_fraction(
    problem: Problem, data: WeightedReadings, vector: Array, masses: Array
) -> float:
    """Return the fraction of the chi-square that the shape terms would remove, to first order."""
    terms = _compute_shape_terms(problem, data, vector, masses)
    columns = compute_weighted_columns(problem, data, vector[None], masses[None])[1][0]
    # Rows: the shape terms, the derivatives with respect to the parameters, and the residual
    products = data.compute_products(np.vstack([terms * data.weight, columns]))
    norms = np.sqrt(np.abs(np.diag(products))) + 1e-100
    correlations = products / norms / norms[:, None]

    def compute_r_squared(rows: slice) -> float:
        target = correlations[rows, -1]
        return float(target @ np.linalg.lstsq(correlations[rows, rows], target, rcond=1e-10)[0])

    increase = compute_r_squared(slice(0, -1)) - compute_r_squared(slice(len(terms), -1))
    return float(np.clip(increase, 0, 0.999))
