"""The PINN method: choose the networks' size, train them, and linearise them.

Training treats the errors as white noise. For the estimate and its interval, the trained networks
are linearised in their weights, which are then integrated out under the full error model.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise, repeat

import numpy as np
from scipy.linalg import blas, lapack
from tqdm import tqdm

from helpers.arrays import Array
from helpers.heat.equation import ScaledEquation
from helpers.heat.fast_pinn import DEFAULT_STAGES, Pinn, TrainingPlan, train_networks
from helpers.heat.field.checks import MAX_INTERVAL_RATIO
from helpers.heat.field.fit import Fit
from helpers.heat.field.fitting import add_sensor_effects, build_deviance, find_global_minimum
from helpers.heat.field.likelihood import FIRST_BASIS_INDEX, Basis, LinearDesign
from helpers.heat.field.posterior import Prior
from helpers.heat.field.screening import EXCLUDED_SIGMA
from helpers.heat.field.settings import SETTINGS
from helpers.heat.pinn_problem import PinnProblem
from helpers.heat.pinn_training import NETWORK_RESOLUTION, Stage
from helpers.heat.record import Period, Record
from helpers.inference.checks import Check, build_check

MIN_READINGS = 20
MAX_READINGS = 50_000
# A plan's last loss is the linearised model's prior. Weight decay biases a, so the full schedule
# uses little of it. The short schedule takes no steps in its last stage.
FINAL_STAGE = Stage(10.0, 0.001, 30, 0.005)
FULL_STAGES = (*DEFAULT_STAGES[:2], replace(DEFAULT_STAGES[2], decay=0.001), FINAL_STAGE)
SHORT_STAGES = (*FULL_STAGES[:3], Stage(2, 0.02, 0))
PLANS = (
    TrainingPlan(8, 128, SHORT_STAGES),
    TrainingPlan(10, 256, FULL_STAGES, skip_ratio=4),
    TrainingPlan(14, 640, FULL_STAGES),
    TrainingPlan(20, 1280, FULL_STAGES),
)
MAX_ERROR_RATIO = 2.0  # of the networks' total error to that of least squares
POLYNOMIAL_DEGREE = 7  # in time, a small network is about as flexible as this polynomial
MIN_WINDOW_TIMES = 10
OFFSET_SCALE = 0.05  # weight decay penalises an offset of this size like a weight of 1


def _fit_polynomials(record: Record, times: Array) -> Array:
    """Fit a polynomial in t to each sensor; return the residual sum of squares and its dof."""
    rows = record.find_rows((times[0], times[-1]))
    rows = rows[np.argsort(record.x[rows], kind="stable")]
    powers = np.vander(np.interp(record.t[rows], times[[0, -1]], [-1, 1]), POLYNOMIAL_DEGREE + 1)
    augmented = np.column_stack([powers, record.value[rows]]) / record.sigma[rows, None]
    edges = np.flatnonzero(np.diff(record.x[rows], prepend=-1, append=2)).tolist()
    blocks = [augmented[i:j] for i, j in pairwise(edges) if j - i > POLYNOMIAL_DEGREE + 1]
    grams = np.reshape([block.T @ block for block in blocks], (-1, *[POLYNOMIAL_DEGREE + 2] * 2))
    sums = 1 / np.linalg.inv(grams + 1e-10 * np.eye(POLYNOMIAL_DEGREE + 2))[:, -1, -1]
    return np.array([sums.sum(), sum(len(block) - POLYNOMIAL_DEGREE - 1 for block in blocks)])


def _to_variance(sum_and_dof: Array) -> float:
    return sum_and_dof[0] / max(sum_and_dof[1], 1) + NETWORK_RESOLUTION**2


def _split_periods(record: Record, times: Array) -> tuple[tuple[Period, ...], Array]:
    """Bisect `times` until a polynomial fits each period to about the noise.

    Also return the result of `_fit_polynomials` on the finest split, which estimates that noise.
    """
    unsplit, unsplit_fit = ((times[0], times[-1]),), _fit_polynomials(record, times)
    x = record.x[record.find_rows(unsplit[0])]
    if min(len(times), len(x) / len(np.unique(x))) < 2 * MIN_WINDOW_TIMES:
        return unsplit, unsplit_fit
    halves = (_split_periods(record, half) for half in np.array_split(times, 2))
    (early, early_fit), (late, late_fit) = halves
    is_smooth = _to_variance(unsplit_fit) < 2 * _to_variance(early_fit + late_fit)
    return unsplit if is_smooth else early + late, early_fit + late_fit


def _build_offset_columns(record: Record) -> Array:
    return OFFSET_SCALE * record.sensor_indicators


def _train_on_subsample(
    model: ScaledEquation, periods: tuple[Period, ...], plan: TrainingPlan, seed: int
) -> Pinn:
    """Train on at most as many readings as collocation points. The linearised fit uses them all."""
    rng, record = np.random.default_rng(seed), model.record
    samples = [
        rng.permutation(record.find_rows(each))[: plan.collocation_count] for each in periods
    ]
    rows = np.sort(np.concatenate(samples))
    known = {**model.layout.known, "speed": 0.0} if model.has_optional_flow else model.known
    subsampled = replace(model, record=record.select_rows(rows), known=known)
    return train_networks(subsampled, periods, plan, seed, _build_offset_columns(record)[rows])


def _compute_mean_squared_residual(pinn: Pinn) -> float:
    """Return the worst window's mean squared PDE residual, whose root bounds the error in u."""
    problem = pinn.problem
    errors = problem.compute_errors(problem.evaluate_iterate(pinn.state.iterate, False))
    sums = np.sum(errors[:, : problem.collocation_count] ** 2, axis=1)
    return float(sums.max() / pinn.stage.physics)


def _is_underfitted(pinn: Pinn, larger_plan: TrainingPlan, seed: int) -> bool:
    """Test whether a larger network lowers the worst window's squared misfit by a quarter."""
    problem, record, periods = pinn.problem, pinn.problem.model.record, pinn.problem.periods
    variances = [np.mean(pinn.state.misfits[record.find_rows(each)] ** 2) for each in periods]
    worst = int(np.argmax(variances))
    rows = record.find_rows(periods[worst])
    offsets = problem.nuisance_columns[worst, : len(rows)] @ pinn.shared[problem.free_count :]
    record = replace(record.select_rows(rows), value=record.value[rows] - offsets)
    # Fix the parameters if other windows share them: free ones would fit one window better anyway.
    known = pinn.unknowns if len(periods) > 1 else problem.model.known
    model = replace(problem.model, record=record, known=known)
    larger = train_networks(model, [periods[worst]], larger_plan, seed, np.zeros((len(rows), 1)))
    return larger.state.variance < 0.75 * variances[worst]


def _fit_linearized(
    model: ScaledEquation, pinn: Pinn, plan: TrainingPlan, progress_bar: tqdm, reference: Fit | None
) -> Fit:
    """Fit each network as a linear model of all its readings. The plan's last loss is the prior."""
    record, state, periods = model.record, pinn.state, pinn.problem.periods
    stage = plan.stages[-1].scale_to_data(len(record.t) / len(periods), state.variance)
    start, is_free = pinn.problem.model.insert_known(pinn.shared), model.layout.free
    offset_columns, size = _build_offset_columns(record), pinn.problem.weight_count
    shared = np.append(start[is_free], np.zeros(record.sensor_count))
    window_rows, means, sensitivities, columns = [], [], [], []
    for period, weights in zip(periods, pinn.weights, strict=True):
        problem = PinnProblem(
            model, [period], plan.width, plan.collocation_count, 0.5, offset_columns
        )
        evaluation = problem.evaluate_iterate(np.append(weights, shared)[None])
        problem.set_physics_weight(stage.physics, evaluation)
        # Rows: the derivatives by the weights, those by the free parameters, and the errors.
        jacobian = problem.compute_jacobians(evaluation)[0, : size + is_free.sum()]
        augmented = np.vstack([jacobian, problem.compute_errors(evaluation)])
        physics, data = np.hsplit(augmented, [plan.collocation_count])
        gram = physics[:size] @ physics.T
        gram[:, -1] += stage.decay * weights
        factor = lapack.dpotrf(gram[:, :size] + stage.decay * np.eye(size), lower=True)[0]
        # Eliminate the weights by ridge regression on the PDE residual.
        reduced = data[size:] - lapack.dpotrs(factor, gram[:, size:], True)[0].T @ data[:size]
        # Keep the directions of the weights' prior that exceed a twentieth of the noise.
        components = blas.dtrsm(1.0, factor, data[:size], lower=True)
        pivoted, pivots, rank, _ = lapack.dpstrf(components @ components.T, 0.05**2, lower=True)
        directions = np.linalg.qr(np.tril(pivoted[:, : max(rank, 1)]))[0]
        components = directions.T @ components[pivots - 1]
        rows = record.find_rows(period)
        order = np.argsort(record.x[rows], kind="stable")
        window_rows.append(rows := rows[order])
        reduced = reduced[:, order] * record.sigma[rows]
        means.append(record.value[rows] + reduced[-1])
        sensitivities.append(np.ascontiguousarray(reduced[:-1]))
        columns.append(((state.variance**0.5 * components)[:, order] * record.sigma[rows]).T)

    def build_designs(vectors: Array) -> Iterator[LinearDesign]:
        # The equation is linear in a, so an increase is extrapolated in a. A decrease is
        # extrapolated in log a, which keeps a positive.
        steps = vectors - start
        steps = np.where(model.is_logarithm & (steps > 0), np.expm1(steps.clip(max=50)), steps)
        steps = steps[:, is_free]
        for mean, slopes, components in zip(means, sensitivities, columns, strict=True):
            yield LinearDesign(mean + steps @ slopes, components)

    u_x = pinn.compute_scaled_jet(record.x, record.t)[1]

    def compute_prior(hyperparameters: Array, index: int) -> Prior:
        size = columns[index].shape[1]
        return Prior(np.ones(size), np.zeros((len(hyperparameters), size)))

    basis = Basis(window_rows, build_designs, lambda *_: u_x, compute_prior)
    deviance = build_deviance(model, basis, progress_bar)
    if not reference:
        return add_sensor_effects(find_global_minimum(deviance, start[None]))
    # The sensors' errors are the same for either basis, so their sizes start from the reference's.
    errors = slice(len(start), len(start) + FIRST_BASIS_INDEX)
    warm_start = np.append(start, reference.preliminary_optimum[errors])
    fit = Fit(deviance, deviance.find_minimum(warm_start, SETTINGS.coarse_tolerance))
    return add_sensor_effects(fit, reference)


def _ignore_first_time(model: ScaledEquation) -> ScaledEquation:
    sigma = np.where(model.record.t > 0, model.record.sigma, EXCLUDED_SIGMA)
    return replace(model, record=replace(model.record, sigma=sigma))


def _fix_diffusivity(model: ScaledEquation, diffusivity: float) -> ScaledEquation:
    return replace(model, known={**model.layout.known, "diffusivity": diffusivity})


def _iterate_fits(
    model: ScaledEquation, seed: int, progress_bar: tqdm, reference: Fit | None
) -> Iterator[Fit]:
    """Yield a fit for each size of network, from the smallest, that passes the training checks.

    `reference` is a least-squares fit to the same record, if the equation allows one.
    """
    record, reference_error = model.record, reference.total_error if reference else np.nan
    if np.any(record.sigma[record.t == 0] > EXCLUDED_SIGMA**0.5):
        # Start the networks at the second time, so that their prior does not constrain the first.
        if (second_time := record.t[record.t > 0][0]) == 1:
            return
        record = replace(_ignore_first_time(model).record, t=record.t.clip(second_time))
        model = replace(model, record=record)
    periods, polynomial_fit = _split_periods(record, np.unique(record.t))
    max_variance = np.fmax(_to_variance(polynomial_fit), reference_error**2)
    index = model.get_index("diffusivity")
    variances = [record.select_rows(record.find_rows(each)).signal_std ** 2 for each in periods]
    is_transient = 2 * max(variances) > sum(variances)
    training_model = model
    if reference and reference.sensor_effects.std() > reference.error_sizes.noise:
        # Training omits the sensor effects, and would end too far away for the linearisation.
        training_model = _fix_diffusivity(model, reference.diffusivity)
    for plan, larger_plan in pairwise(PLANS):
        pinn = _train_on_subsample(training_model, periods, plan, seed)
        # A PDE residual as large as u is no solution. The short schedule blurs the fine detail of
        # a transient, so there the residual must be below half the noise.
        is_strict = is_transient and plan.stages is SHORT_STAGES
        if _compute_mean_squared_residual(pinn) > (pinn.state.variance / 4 if is_strict else 1.0):
            continue
        is_close = pinn.state.variance < 4 * max_variance
        fit = _fit_linearized(model, pinn, plan, progress_bar, reference) if is_close else None
        if not fit or fit.total_error**2 - fit.error_sizes.noise**2 > max_variance:
            # Either the errors are systematic or the networks are too small.
            if _is_underfitted(pinn, larger_plan, seed):
                continue
            initial = pinn.state.misfits[pinn.problem.model.record.t == 0]
            if initial @ initial > 4 * len(initial) * pinn.state.variance:
                # The initial profile is too sharp. It is unknown anyway, and is soon smoother.
                yield from _iterate_fits(_ignore_first_time(model), seed, progress_bar, reference)
                return
        fit = fit or _fit_linearized(model, pinn, plan, progress_bar, reference)
        if fit.total_error > MAX_ERROR_RATIO * np.hypot(reference_error, NETWORK_RESOLUTION):
            continue  # the networks are at fault, and not the equation
        width = fit.half_widths[:, index].sum()
        if not width < np.log(MAX_INTERVAL_RATIO):  # the linearisation is invalid at such limits
            return
        # Where a differs from the trained value by a fraction d, the linearisation's error is
        # about d^2 / 2 in log a. That must be below a standard error throughout the interval.
        limits = fit.diffusivity * np.exp(np.array([-1, 1]) * fit.half_widths[:, index])
        if np.max((limits / pinn.diffusivity - 1) ** 2) / 2 <= width / (2 * 1.96) or not width:
            yield fit
        # Train again with a fixed at the new estimate, which is a Gauss-Newton step.
        training_model = _fix_diffusivity(model, fit.diffusivity)


def fit_pinn(
    model: ScaledEquation,
    progress_bar: tqdm,
    similar: Fit | None = None,
    *,
    seed: int,
    reference: Fit | None = None,
) -> Fit | Check:
    """Return the fit of the smallest networks whose estimate survives a finer basis.

    That basis is the one of `reference`, a least-squares fit to the same record. Without a
    `reference`, it is the next larger network. Networks start at random, so `similar` is unused.
    """
    if (reading_count := len(model.record.t)) < MIN_READINGS:
        message = f"a PINN cannot estimate the noise from fewer than {MIN_READINGS} readings"
        return build_check("determined", "readings", reading_count, ">=", MIN_READINGS, message)
    message = (
        "no network fits the readings and bounds it within a factor of "
        f"{MAX_INTERVAL_RATIO:g}. Give more in `known`, or try least squares"
    )
    outcome: Fit | Check = build_check("determined", "adequate networks", 0, ">=", 1, message)
    fits = _iterate_fits(model, seed, progress_bar, reference)
    if reference and not model.record.free_ends:  # a sharp initial profile may be to blame
        fits = chain(fits, _iterate_fits(_ignore_first_time(model), seed, progress_bar, reference))
    for fit, finer in zip(fits, repeat(reference)) if reference else pairwise(fits):
        outcome = fit.with_refinement_shift(finer.parameters - fit.parameters)
        if outcome.is_converged(np.sqrt(fit.deviance_threshold)):  # within the interval
            break
    return outcome
