"""Profile-likelihood confidence limits, for any smooth functions of the fitted vector.

The profile of a quantity is the minimum of the cost at each fixed value of that quantity. A
quadratic penalty imposes the constraint. Each limit is the value at which the profile exceeds the
global minimum by a threshold, and all limits are found together by bracketing.
"""

from collections.abc import Callable

import numpy as np

from helpers.arrays import Array
from helpers.inference.marquardt import Quadratic, minimize_batch

MAX_ITERATIONS = 12
PENALTY_WEIGHT = 25.0  # the curvature of the penalty, relative to that expected of the profile
MAX_INITIAL_STEP = 0.5  # scaled quantities are of order 1, so a longer step may leave the basin
MAX_WARM_START_ROOT = 1.7  # a point with a higher root (see below) may lie in another basin
FINITE_DIFFERENCE_STEP = 1e-7

type Objective = Callable[[Array], Quadratic]
type QuantityFunction = Callable[[Array], Array]


def differentiate_quantities(
    compute_quantities: QuantityFunction, points: Array
) -> tuple[Array, Array]:
    """Return the quantities at each point, and their forward-difference derivatives.

    The derivatives have shape (points, entries, quantities).
    """
    entry_count = points.shape[1]
    steps = FINITE_DIFFERENCE_STEP * np.eye(entry_count + 1, entry_count, -1)
    values = compute_quantities(points[:, None] + steps)
    return values[:, 0], (values[:, 1:] - values[:, :1]) / FINITE_DIFFERENCE_STEP


def compute_covariance(curvature: Array, free: np.ndarray) -> Array:
    """Invert J'J over the `free` entries, with a tiny ridge that keeps the result finite."""
    block, inverse = curvature[np.ix_(free, free)], np.zeros(curvature.shape)
    inverse[np.ix_(free, free)] = np.linalg.inv(block + np.diag(1e-12 * np.diag(block) + 1e-12))
    return inverse


def compute_profile_limits(
    objective: Objective,
    optimum: Array,
    bounds: tuple[Array, Array],
    deviance_threshold: float,
    compute_quantities: QuantityFunction = np.positive,
    tolerance: float = 0.01,
) -> tuple[Array, Array]:
    """Find the values of each quantity at which its profile reaches `deviance_threshold`.

    Parameters
    ----------
    objective
        Takes vectors as rows, and returns the cost (the deviance) and its Gauss-Newton model.
    optimum
        The vector that minimises the cost.
    bounds
        The lower and upper bounds of the vector. An entry whose bounds are equal is fixed.
    deviance_threshold
        The increase of the cost that defines the limits, such as 3.84 for 95%.
    compute_quantities
        Maps vectors, along the last axis, to quantities in scaled units. By default the quantities
        are the entries themselves.
    tolerance
        The accuracy of each constrained minimum, as a fraction of `deviance_threshold`.

    Returns
    -------
    low, high : ndarray
        The limits. One is infinite if a bound becomes active before the threshold is reached.
    """
    minimum = objective(optimum[None])
    (estimates,), (gradients,) = differentiate_quantities(compute_quantities, optimum[None])
    covariance = compute_covariance(minimum.curvature[0], np.less(*bounds))
    variances = np.abs(np.sum(gradients * (covariance @ gradients), axis=0))
    # One search for each limit: all the lower ones, then all the upper ones. Each works with the
    # distance from the estimate, and starts at the half-width of the Wald interval.
    quantity_indices = np.tile(np.arange(len(estimates)), 2)
    signs = np.repeat([-1.0, 1.0], len(estimates))
    targets = np.tile(np.minimum(np.sqrt(deviance_threshold * variances), MAX_INITIAL_STEP), 2)
    limits, rows = np.where(targets > 0, np.inf, 0.0), np.flatnonzero(targets > 0)

    def evaluate_penalized(points: Array, active: np.ndarray, _max_costs: Array) -> Quadratic:
        """Add a residual that penalises each search's deviation from its target distance."""
        searches, point_indices = rows[active], np.arange(len(active))
        sign, target, index = signs[searches], targets[searches], quantity_indices[searches]
        values, derivatives = differentiate_quantities(compute_quantities, points)
        distance = (values - estimates)[point_indices, index] * sign
        weight = np.sqrt(PENALTY_WEIGHT * deviance_threshold) / target
        # The penalty's centre lies beyond the target, so that a quadratic profile has its
        # penalised minimum at the target.
        residual = (distance - target * (1 + 1 / PENALTY_WEIGHT)) * weight
        jacobian = derivatives[point_indices, :, index] * (sign * weight)[:, None]
        cost, gradient, curvature, _ = objective(points)
        return Quadratic(
            cost + residual**2,
            gradient + residual[:, None] * jacobian,
            curvature + jacobian[:, :, None] * jacobian[:, None, :],
            np.column_stack([distance, cost]),
        )

    # The root, sqrt(increase of the cost / threshold), is nearly linear in the distance, and is 1
    # at the limit. The brackets hold (distance, root) for the latest point on each side of it.
    starts = np.tile(optimum, (len(signs), 1))
    inner_brackets, outer_brackets = np.zeros((len(signs), 2)), np.full((len(signs), 2), np.inf)
    for _ in range(MAX_ITERATIONS):
        if not rows.size:
            break
        solutions, model = minimize_batch(
            evaluate_penalized,
            starts[rows],
            bounds,
            steps=30,
            tolerance=0,
            absolute_tolerance=tolerance * deviance_threshold,
            target_cost=-np.inf,
            min_predicted_reduction=tolerance * deviance_threshold,
            damping=1e-7,
        )
        distance, cost = model.coefficients.T
        root = np.sqrt(np.maximum((cost - minimum.cost) / deviance_threshold, 1e-12))
        is_inside, is_warm_start = root < 1, root < MAX_WARM_START_ROOT
        # Below the threshold yet far short of the target: a bound is active.
        is_unbounded = is_inside & (distance < 0.6 * targets[rows])
        starts[rows[is_warm_start]] = solutions[is_warm_start]
        inner_brackets[rows[is_inside]] = np.column_stack([distance, root])[is_inside]
        outer_brackets[rows[~is_inside]] = np.column_stack([distance, root])[~is_inside]

        # The next target: safeguarded regula falsi within a bracket, and otherwise extrapolation.
        (inner, inner_root), (outer, outer_root) = inner_brackets[rows].T, outer_brackets[rows].T
        is_bracketed, is_converged = np.isfinite(outer), np.abs(root - 1) < 0.06
        fraction = np.clip((1 - inner_root) / (outer_root - inner_root), 0.2, 0.9)
        interpolated = inner + fraction * (np.where(is_bracketed, outer, 0) - inner)
        # On a steep profile the distance lags its target, so extrapolate from the larger of them.
        extrapolated = np.maximum(distance, targets[rows]) * np.minimum(1.02 / root, 4)
        targets[rows] = np.where(is_bracketed, interpolated, extrapolated)
        limits[rows] = np.select([is_unbounded, is_converged], [np.inf, distance / root], outer)
        rows = rows[~is_unbounded & ~is_converged & (targets[rows] > 0)]
    low, high = (estimates[quantity_indices] + signs * np.maximum(limits, 0)).reshape(2, -1)
    return low, high
