"""The Levenberg-Marquardt method with bounds, vectorised over a batch of small problems."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from helpers.arrays import Array, stack_broadcast
from helpers.inference.compiled import compile_kernel
from helpers.inference.linalg import (
    compute_dot,
    copy_entries,
    factorize_free_block,
    solve_factorized,
)

# The gain ratio is the actual reduction of the cost over the predicted one. These edges divide its
# range into four bins, and each bin has a factor by which the damping is multiplied.
GAIN_RATIO_EDGES = np.array([0.0, 0.2, 0.6])
DAMPING_FACTORS = np.array([6.0, 2.0, 0.7, 0.3])
MIN_DAMPING = 1e-13


class Quadratic(NamedTuple):
    """The Gauss-Newton model of each problem, for residuals r with Jacobian J.

    Attributes
    ----------
    cost, gradient, curvature
        r'r, J'r and J'J. The last two are half the gradient and half the approximate Hessian.
    coefficients
        A row of further output from the objective, such as linear coefficients that it eliminated.
    """

    cost: Array
    gradient: Array
    curvature: Array
    coefficients: Array


@compile_kernel
def _solve_bounded_step(gradient: Array, matrix: Array, low: Array, high: Array) -> Array:
    """Solve ``matrix @ step = -gradient`` with `low` <= step <= `high`, by an active-set method.

    Each pass advances until a parameter reaches its bound, fixes it, and solves for the others.
    """
    size = len(gradient)
    step, rhs, change = np.zeros(size), np.empty(size), np.empty(size)
    is_free = np.empty(size, np.bool_)
    for i in range(size):  # fixed if at a bound, with the descent direction pointing outward
        is_free[i] = low[i] < 0 if gradient[i] > 0 else high[i] > 0
    for _ in range(size):
        for i in range(size):
            rhs[i] = -gradient[i] - compute_dot(matrix[i], step)
        solve_factorized(factorize_free_block(matrix, is_free), rhs, change)
        fraction, blocking_index = 1.0, -1
        for i in range(size):
            room = (high[i] if change[i] > 0 else low[i]) - step[i]
            if abs(room) < fraction * abs(change[i]):
                fraction, blocking_index = room / change[i], i
        for i in range(size):
            step[i] += fraction * change[i]
        if blocking_index < 0:
            break
        is_free[blocking_index] = False
    return step


@compile_kernel
def _propose_trials(
    points: Array,
    state: Quadratic,
    bounds: Array,
    dampings: Array,
    rows: np.ndarray,
    floor_ratio: float,
    tolerances: tuple[float, float],
) -> tuple[Array, Array, Array]:
    """Return a trial point for each of `rows`, its predicted reduction, and its `max_costs`.

    A trial whose cost is not below its entry of `max_costs` is rejected, or is the last one.
    """
    size, (tolerance, absolute_tolerance) = points.shape[1], tolerances
    trials, reductions = np.empty((len(rows), size)), np.zeros(len(rows))
    max_costs = np.empty(len(rows))
    low, high = np.empty(size), np.empty(size)
    for index, row in enumerate(rows):
        gradient, curvature = state.gradient[row], state.curvature[row]
        matrix, min_curvature = curvature.copy(), floor_ratio * np.trace(curvature) / size + 1e-100
        for i in range(size):
            matrix[i, i] += dampings[row] * max(matrix[i, i], min_curvature)
            low[i], high[i] = bounds[0, row, i] - points[row, i], bounds[1, row, i] - points[row, i]
        step = _solve_bounded_step(gradient, matrix, low, high)
        for i in range(size):  # the reduction is -(2 g + H s)'s for the step s
            reductions[index] -= step[i] * (2 * gradient[i] + compute_dot(curvature[i], step))
            trials[index, i] = points[row, i] + step[i]
        max_costs[index] = state.cost[row]
        min_reduction = tolerance * state.cost[row] + absolute_tolerance
        if abs(reductions[index]) <= min_reduction:
            max_costs[index] -= min_reduction
    return trials, reductions, max_costs


@compile_kernel
def update_damping(damping: float, reduction: float, predicted_reduction: float) -> float:
    """Return the damping after a step with this gain ratio. A NaN counts as the worst ratio."""
    bin_index = 0
    for edge in GAIN_RATIO_EDGES:
        bin_index += reduction > edge * predicted_reduction
    return max(damping * DAMPING_FACTORS[bin_index], MIN_DAMPING)


@compile_kernel
def _accept_trials(
    points: Array,
    state: Quadratic,
    dampings: Array,
    rows: np.ndarray,
    trials: Array,
    evaluation: Quadratic,
    predicted_reductions: Array,
    tolerances: tuple[float, float],
    target_cost: float,
) -> np.ndarray:
    """Store the trials that lower the cost, and adapt `dampings`. Return which `rows` continue."""
    tolerance, absolute_tolerance = tolerances
    is_active = np.empty(len(rows), np.bool_)
    for index, row in enumerate(rows):
        reduction, predicted = state.cost[row] - evaluation.cost[index], predicted_reductions[index]
        min_reduction = tolerance * state.cost[row] + absolute_tolerance
        dampings[row] = update_damping(dampings[row], reduction, predicted)
        if reduction > 0:
            state.cost[row] = evaluation.cost[index]
            copy_entries(trials[index], points[row])
            copy_entries(evaluation.gradient[index], state.gradient[row])
            copy_entries(evaluation.curvature[index].ravel(), state.curvature[row].ravel())
            copy_entries(evaluation.coefficients[index], state.coefficients[row])
        is_improving = reduction > min_reduction or abs(predicted) > min_reduction
        is_active[index] = is_improving and state.cost[row] > target_cost
    return is_active


def minimize_batch(
    objective: Callable[[Array, np.ndarray, Array], Quadratic],
    starts: Array,
    bounds: tuple[Array, Array],
    *,
    steps: int,
    tolerance: float,
    absolute_tolerance: float = 0.0,
    target_cost: float = 0.0,
    min_predicted_reduction: float = 0.0,
    damping: float = 1.0,
    min_relative_curvature: float = 1e-4,
    adjust_trials: Callable[[Array, Array], None] | None = None,
) -> tuple[Array, Quadratic]:
    """Minimise a sum of squares within bounds, from each row of `starts`.

    Parameters
    ----------
    objective
        Takes the points of the problems that have not converged, their row indices, and
        `max_costs`. No step starts from a point whose cost exceeds its entry of `max_costs`, so the
        objective may save time by leaving its gradient and curvature at zero.
    starts
        The initial points, with a row for each problem.
    bounds
        Lower and upper, for all rows or for each. A parameter whose bounds are equal is fixed.
    steps
        The maximum number of iterations.
    tolerance, absolute_tolerance
        A problem has converged when the actual and the predicted reduction of its cost are both at
        most ``tolerance * cost + absolute_tolerance``.
    target_cost
        A problem has also converged when its cost is at most this.
    min_predicted_reduction
        If every predicted reduction is below this, stop without evaluating the trial points.
    damping
        The initial damping: about 1 far from a minimum, and much less close to one.
    min_relative_curvature
        Each parameter is damped in proportion to its diagonal entry of J'J, but by at least this
        fraction of the mean entry. Otherwise an insensitive parameter would take a huge step.
    adjust_trials
        Takes the trial points, which it modifies in place, and the current `coefficients`.

    Returns
    -------
    points : ndarray
        The final point of each problem.
    model : Quadratic
        The objective's output at those points.
    """

    def evaluate_objective(points: Array, rows: np.ndarray, max_costs: Array) -> Quadratic:
        fields = objective(points, rows, max_costs)
        return Quadratic(*(np.ascontiguousarray(each, float) for each in fields))

    all_bounds = stack_broadcast(bounds, starts.shape, float).reshape(2, *starts.shape)
    points = np.ascontiguousarray(starts.clip(*all_bounds))
    dampings = np.full(len(starts), float(damping))
    tolerances, target_cost = (float(tolerance), float(absolute_tolerance)), float(target_cost)
    rows = np.arange(len(points))  # of the problems that have not converged
    state = evaluate_objective(points, rows, np.full(len(rows), np.inf))
    for step_index in range(steps):
        if not rows.size:
            break
        trials, predicted, max_costs = _propose_trials(
            points, state, all_bounds, dampings, rows, float(min_relative_curvature), tolerances
        )
        if min_predicted_reduction and np.abs(predicted).max() < min_predicted_reduction:
            break
        if step_index == steps - 1:
            max_costs[:] = -np.inf
        if adjust_trials:
            adjust_trials(trials, state.coefficients[rows])
        trials = trials.clip(*all_bounds.take(rows, 1))
        evaluation = evaluate_objective(trials, rows, max_costs)
        is_active = _accept_trials(
            points, state, dampings, rows, trials, evaluation, predicted, tolerances, target_cost
        )
        rows = rows[is_active]
    return points, state
