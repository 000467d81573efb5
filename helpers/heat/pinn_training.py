"""Levenberg-Marquardt with geodesic acceleration, for the PINN."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from helpers.arrays import Array
from helpers.heat.pinn_problem import (
    PinnProblem,
    ProblemArrays,
    fill_errors,
    fill_jacobians,
    prepare_residual,
    weight_residuals,
)
from helpers.heat.small_matrices import substitute_backward, substitute_forward
from helpers.inference.compiled import compile_kernel
from helpers.inference.linalg import (
    compute_dot,
    copy_entries,
    factorize_free_block,
    fill_gram,
    solve_factorized,
)
from helpers.inference.marquardt import update_damping
from helpers.inference.validation import (
    NonNegativeInt,
    PositiveInt,
    validate_arguments,
)

GEODESIC_STEP = 0.1  # the fraction of a step used for the errors' second directional derivative
NETWORK_RESOLUTION = 3e-3  # the approximation error of a small network, in scaled temperature
CACHE_BYTES = 2**19  # BLAS gains from packing its operands only if they overflow the L2 cache

# The requests of `_iterate_steps`. A positive one is a number of rows for `call_residual`.
RECORD_STEP, COMPUTE_GRAMS, FACTORIZE, REJECT_START = 0, -1, -2, -3


@validate_arguments
@dataclass(frozen=True)
class Stage:
    """A loss, and the stopping rule for minimising it.

    The loss is the sum of the squared misfits, plus `physics` times the mean squared residual of
    each window, plus `decay` times the sum of the squared weights. Temperatures are in units of
    their root mean square. The residual is divided by the size that its coefficients have when the
    stage begins, which for the heat equation is 1 + a.

    Attributes
    ----------
    steps, tolerance
        The stage ends after `steps`, or when a step cannot lower the loss by this fraction.
    thinning
        The stage uses this many times fewer collocation points, which is quicker.
    """

    physics: float
    decay: float
    steps: NonNegativeInt
    tolerance: float = 0.0
    thinning: PositiveInt = 1

    def __post_init__(self) -> None:
        for name in ("physics", "decay", "tolerance"):
            value = getattr(self, name)
            if not 0 <= value < np.inf:
                raise ValueError(f"`{name}` must be a finite number of 0 or more, not {value!r}.")

    def scale_to_data(self, reading_count: float, variance: float) -> "Stage":
        """Multiply `physics` by `reading_count`, and `decay` by the noise `variance`."""
        return replace(self, physics=self.physics * reading_count, decay=self.decay * variance)


class TrainingState(NamedTuple):
    """The iterate, as in `Evaluation`, with its damping and its weighted data misfits."""

    iterate: Array
    damping: float = 3.0
    misfits: Array = np.ones(1)

    @property
    def variance(self) -> float:
        """The mean squared data misfit, but no less than a network can resolve."""
        return max(float(self.misfits @ self.misfits) / len(self.misfits), NETWORK_RESOLUTION**2)


@compile_kernel
def solve_blocks(factors: Array, rhs: Array, bound_signs: Array, is_free: np.ndarray) -> Array:
    """Solve the normal equations, with a row of weights and shared unknowns for each window.

    Only the shared unknowns couple the windows. They come last, so the trailing block of each
    window's Cholesky factor is the factor of its Schur complement.

    Parameters
    ----------
    factors
        Each window's upper triangular Cholesky factor.
    bound_signs
        For each shared unknown: +1 at its lower bound, -1 at its upper bound, and otherwise 0.
    is_free
        The shared unknowns that may move. Those that `rhs` pushes past a bound are set to False.
    """
    step, size = rhs.copy(), len(is_free)
    first = rhs.shape[1] - size  # the index of the first shared unknown
    reduced_rhs, schur_complement = np.zeros(size), np.zeros((size, size))
    for window in range(len(step)):
        factor, row = factors[window], step[window]
        substitute_forward(factor, row, first)
        for i in range(size):
            reduced_rhs[i] += row[first + i]
            for j in range(i + 1):
                for k in range(first, first + j + 1):
                    schur_complement[i, j] += factor[k, first + i] * factor[k, first + j]
    for i in range(size):
        is_free[i] &= reduced_rhs[i] * bound_signs[i] >= 0
    schur_factors = factorize_free_block(schur_complement, is_free)
    for window in range(len(step)):
        solve_factorized(schur_factors, reduced_rhs, step[window, first:])
        substitute_backward(factors[window], step[window], first)
    return step


@compile_kernel
def _compute_loss(errors: Array, iterate: Array, decays: Array) -> float:
    """Return the sum of the squared errors, plus the weight decay."""
    loss = compute_dot(errors.ravel(), errors.ravel())
    for window, i in np.ndindex(iterate.shape):
        loss += float(decays[i] * iterate[window, i] ** 2)
    return loss


@compile_kernel
def _compute_descent(jacobians: Array, errors: Array, iterate: Array, decays: Array) -> Array:
    """Return minus half the gradient of the loss."""
    descent = np.empty(iterate.shape)
    for window, i in np.ndindex(iterate.shape):
        total = decays[i] * iterate[window, i]
        for n in range(errors.shape[1]):
            total += jacobians[window, i, n] * errors[window, n]
        descent[window, i] = -total
    return descent


@compile_kernel
def _solve_velocity(
    factors: Array, descent: Array, iterate: Array, dampings: Array, limits: Array
) -> tuple[Array, Array, float, np.ndarray]:
    """Return the first-order step, a probe along it, its predicted decrease, and `is_free`."""
    size = len(limits)
    bound_signs, is_free, shared = np.empty(size), np.ones(size, np.bool_), iterate[0, -size:]
    for i in range(size):
        bound_signs[i] = int(shared[i] <= limits[i, 0]) - int(shared[i] >= limits[i, 1])
    velocity = solve_blocks(factors, descent, bound_signs, is_free)
    probe, predicted_decrease = iterate.copy(), 0.0
    for window, i in np.ndindex(iterate.shape):
        entry = velocity[window, i]
        probe[window, i] += GEODESIC_STEP * entry
        predicted_decrease += float(entry * (dampings[i] * entry + descent[window, i]))
    return velocity, probe, predicted_decrease, is_free


@compile_kernel
def _accelerate_step(
    factors: Array,
    descent: Array,
    iterate: Array,
    dampings: Array,
    limits: Array,
    velocity: Array,
    probe_descent: Array,
    is_free: np.ndarray,
) -> Array:
    """Return the trial iterate: the step corrected by the errors' second derivative along it."""
    rhs, first = np.empty(iterate.shape), iterate.shape[1] - len(limits)
    for window, i in np.ndindex(iterate.shape):
        # If the errors were linear, `probe_descent` would be `expected`.
        slope = descent[window, i] - dampings[i] * velocity[window, i]
        expected = descent[window, i] - GEODESIC_STEP * slope
        rhs[window, i] = (probe_descent[window, i] - expected) / GEODESIC_STEP**2
    trial = solve_blocks(factors, rhs, np.zeros(len(limits)), is_free)
    for window, i in np.ndindex(iterate.shape):
        start = iterate[window, i]
        end = start + velocity[window, i] + trial[window, i]
        if i >= first:
            low, high, max_step = limits[i - first, 0], limits[i - first, 1], limits[i - first, 2]
            end = min(max(end, start - max_step, low), start + max_step, high)
        trial[window, i] = end
    return trial


@compile_kernel
def _iterate_steps(
    arrays: ProblemArrays,
    buffers: tuple[Array, ...],
    scales: tuple[Array, Array, Array],
    iterate: Array,
    errors: Array,
    damping: float,
    rule: tuple[float, float, float, float],
    remaining_steps: Array,
) -> Iterator[tuple[int, float, float]]:
    """Run Levenberg-Marquardt, and keep the last accepted `iterate` and its `errors` in place.

    Compiled code cannot call the user's residual or SciPy's routines, so this generator yields a
    request whenever it needs one. With it come the current loss and damping. It counts down the
    one entry of `remaining_steps`, which the caller may set to 0 to end it.
    """
    (jacobians, grams, factors), (decays, damping_scales, limits) = buffers, scales
    physics, tolerance, min_loss, skip_ratio = rule
    residuals, trial_errors = arrays.residuals, np.empty(errors.shape)
    signals = prepare_residual(arrays, iterate, len(residuals))
    yield len(residuals), np.nan, damping
    weight_residuals(arrays, residuals, physics)
    fill_errors(arrays, iterate, signals, residuals, errors)
    loss, data_loss = _compute_loss(errors, iterate, decays), 0.0
    if not np.isfinite(loss):
        yield REJECT_START, loss, damping
    for window in range(len(errors)):
        misfits = errors[window, arrays.collocation_count :]
        data_loss += compute_dot(misfits, misfits)
    is_accepted, is_converged = True, loss < skip_ratio * data_loss
    while remaining_steps[0] > 0 and not is_converged:
        if is_accepted:
            fill_jacobians(arrays, iterate, signals, residuals, jacobians)
            descent = _compute_descent(jacobians, errors, iterate, decays)
            if jacobians[0].nbytes > CACHE_BYTES:
                yield COMPUTE_GRAMS, loss, damping
            else:
                for window in range(len(grams)):
                    fill_gram(jacobians[window], grams[window])

        dampings = damping_scales.copy()
        dampings *= damping
        copy_entries(grams.ravel(), factors.ravel())
        for window in range(len(factors)):
            for i in range(len(decays)):
                factors[window, i, i] += decays[i] + dampings[i]
        yield FACTORIZE, loss, damping
        velocity, probe, predicted_decrease, is_free = _solve_velocity(
            factors, descent, iterate, dampings, limits
        )
        signals = prepare_residual(arrays, probe, len(residuals[:1]))  # a literal would recompile
        yield 1, loss, damping
        fill_errors(arrays, probe, signals, residuals, trial_errors)
        probe_descent = _compute_descent(jacobians, trial_errors, probe, decays)
        trial = _accelerate_step(
            factors, descent, iterate, dampings, limits, velocity, probe_descent, is_free
        )
        signals = prepare_residual(arrays, trial, len(residuals))
        yield len(residuals), loss, damping

        fill_errors(arrays, trial, signals, residuals, trial_errors)
        trial_loss = _compute_loss(trial_errors, trial, decays)
        decrease, is_accepted = loss - trial_loss, trial_loss < loss
        damping = update_damping(damping, decrease, predicted_decrease)
        min_decrease = max(tolerance, 1e-10) * (loss + min_loss)
        is_converged = not (decrease > min_decrease or abs(predicted_decrease) > min_decrease)
        if is_accepted:
            copy_entries(trial.ravel(), iterate.ravel())
            copy_entries(trial_errors.ravel(), errors.ravel())
            loss, remaining_steps[0] = trial_loss, remaining_steps[0] - 1
            yield RECORD_STEP, loss, damping


class Optimizer:
    """Levenberg-Marquardt on the losses of one problem.

    Attributes
    ----------
    limits
        A row for each shared unknown: its lower bound, its upper bound, and its largest step. That
        step alters a window's solution by about its own size.
    decay_scales, damping_scales
        The share of the weight decay and of the damping that each entry of an iterate gets.
    buffers
        For each window: J, the upper triangle of J'J, and the Cholesky factor of its damped form.
    """

    def __init__(self, problem: PinnProblem) -> None:
        self.problem = problem
        layout, duration, limits = problem.model.layout, max(problem.durations.tolist()), []
        for index in problem.model.free_indices:
            each = layout.parameters[index]
            max_step = 1 if each.transform == "log" else duration ** -float(each.per_time)
            limits.append((layout.bounds[0][index], layout.bounds[1][index], max_step))
        window_count, error_count = problem.arrays.error_weights.shape
        self.limits = np.array(limits + [(-np.inf, np.inf, 1)] * problem.nuisance_columns.shape[2])
        # The penalties on a shared unknown are divided among its copies.
        first, size = problem.weight_count, problem.weight_count + len(self.limits)
        self.decay_scales, self.damping_scales = np.ones(size), np.ones(size)
        self.decay_scales[first:] = 1 / window_count
        self.decay_scales[first : first + problem.free_count] = 0
        self.damping_scales[first:] = self.limits[:, 2] ** -2 / window_count
        self.buffers = tuple(np.empty((window_count, size, n)) for n in (error_count, size, size))

    def _serve_request(self, request: int) -> None:
        """Do what `_iterate_steps` asks. BLAS is given the transposes, in Fortran's order."""
        jacobians, grams, factors = self.buffers
        if request > 0:
            self.problem.call_residual(request)
        elif request == FACTORIZE:
            for window in range(len(factors)):
                lapack.dpotrf(factors[window].T, lower=1, clean=0, overwrite_a=1)
        elif request == COMPUTE_GRAMS:
            for jacobian, gram in zip(jacobians, grams, strict=True):
                blas.dsyrk(1.0, jacobian.T, c=gram.T, trans=1, lower=1, overwrite_c=1)
        else:
            raise ValueError("The equation's residual is not finite where the training starts.")

    def minimize_loss(
        self,
        stage: Stage,
        state: TrainingState,
        skip_ratio: float,
        record_step: Callable[[float, Array], None],
    ) -> TrainingState:
        """Return the state after the last accepted step.

        `record_step` is given the loss and the shared unknowns after each. No step is taken if the
        initial loss is below `skip_ratio` times its data term.
        """
        problem, iterate, final_damping = self.problem, state.iterate.copy(), None
        errors = np.empty(problem.arrays.error_weights.shape)
        scales = stage.decay * self.decay_scales, self.damping_scales, self.limits
        min_loss = len(problem.model.record.t) * NETWORK_RESOLUTION**2
        rule = float(stage.physics), float(stage.tolerance), min_loss, float(skip_ratio)
        remaining_steps, shared = np.array([float(stage.steps)]), iterate[0, problem.weight_count :]
        requests = _iterate_steps(
            problem.arrays,
            self.buffers,
            scales,
            iterate,
            errors,
            state.damping,
            rule,
            remaining_steps,
        )
        try:
            for request, loss, damping in requests:
                if request == RECORD_STEP:
                    final_damping = damping
                    record_step(loss, shared)
                else:
                    self._serve_request(request)
        finally:  # Numba frees a generator's arrays only if it runs to its end
            remaining_steps[0] = 0
            list(requests)
        if final_damping is None:
            return state
        misfits = errors[:, problem.collocation_count :][problem.is_reading]
        return TrainingState(iterate, final_damping, misfits)
