"""Maximum marginal likelihood, for either method's basis. Nothing here judges the fit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from helpers.arrays import Array
from helpers.heat.equation import ScaledEquation
from helpers.heat.field.deviance import Deviance
from helpers.heat.field.fit import Fit
from helpers.heat.field.likelihood import (
    DISPLACEMENT,
    DRIFT,
    NOISE,
    Basis,
    Likelihood,
    LinearDesign,
)
from helpers.heat.field.modes import ModalSolver, split_record, subsample_windows
from helpers.heat.field.screening import GROSS_ERROR, estimate_white_noise
from helpers.heat.field.sensor_effects import build_offset_effects, build_sensor_effects
from helpers.heat.field.settings import SETTINGS

SAME_MINIMUM_DISTANCE = 0.2  # in each logarithm
REFINEMENT_DEVIANCE = 0.1  # for each reading: a finer basis then lowers the noise by 5%
MAX_LINEAR_STANDARD_ERROR = 0.1  # in log a: a linearisation would bound a wider interval falsely
FLOW_Z_SCORE = 2.58  # two-sided, at the 1% level


def _get_start_grid(model: ScaledEquation) -> Array:
    """Return vectors that span each logarithm's `start`, with the rest at their midpoints."""
    low, high = np.transpose([each.to_coordinate(each.start) for each in model.layout.present])
    grid = np.linspace(low, high, SETTINGS.start_count)
    return np.where(model.is_logarithm, grid, (low + high) / 2)


def _replace_basis(deviance: Deviance, basis: Basis) -> Deviance:
    return replace(deviance, likelihood=replace(deviance.likelihood, basis=basis))


def _iterate_starts(deviance: Deviance, grid: Array, warm_start: Array | None) -> Iterator[Array]:
    """Yield the vectors of `grid` by rank. A `warm_start` replaces the first."""
    if warm_start is not None:
        yield warm_start
    if len(grid):
        yield from deviance.rank_starts(grid)[warm_start is not None :]


def find_global_minimum(deviance: Deviance, grid: Array, warm_start: Array | None = None) -> Fit:
    """Minimise from each start, until the error is not gross or the best minimum is found twice.

    At a local minimum, the error terms typically absorb the signal of the inner sensors.
    """
    likelihood, minima = deviance.likelihood, list[Array]()
    record = likelihood.model.record
    for start in _iterate_starts(deviance, grid, warm_start):
        damping = 1e-3 if start is warm_start else 0.1
        minima.append(deviance.find_minimum(start, SETTINGS.coarse_tolerance, damping))
        minima.sort(key=lambda vector: deviance.evaluate_at(vector).cost.item())
        noise = np.exp(minima[0][likelihood.parameter_count + NOISE])
        logarithms = np.array(minima)[:2, np.flatnonzero(likelihood.model.is_logarithm)]
        is_repeated = len(minima) > 1 and np.all(np.ptp(logarithms, axis=0) < SAME_MINIMUM_DISTANCE)
        if is_repeated or noise < GROSS_ERROR * record.signal_std:
            break
        # The second term of the factor allows for the sampling error of both estimates.
        if noise < (1.2 + 3 / np.sqrt(len(record.t))) * estimate_white_noise(record):
            break
    return Fit(deviance, minima[0])


def _seed_displacement(likelihood: Likelihood, vector: Array) -> Array:
    """Start the displacements' variance at ten times that of the preliminary fit's drift.

    From a small variance, drift, lags and gains absorb the effect of layers, at a local minimum.
    """
    record, vector = likelihood.model.record, vector.copy()
    hyperparameters = vector[likelihood.parameter_count :]
    variance_ratio = 10 * (1 - np.exp(-hyperparameters[DRIFT]))
    hyperparameters[DISPLACEMENT] = np.log1p(variance_ratio * len(record.t) / record.sensor_count)
    return vector


def build_deviance(model: ScaledEquation, basis: Basis, progress_bar: tqdm) -> Deviance:
    """Return a preliminary fit's deviance: with offsets, but no other effect or optional flow."""
    likelihood = Likelihood(model, basis, build_offset_effects(model.record))
    bounds = likelihood.bounds
    if model.has_optional_flow:
        bounds[:, model.get_index("speed")] = 0.0
    return Deviance(likelihood, bounds, progress_bar)


def _linearize_basis(fit: Fit) -> Basis:
    """Freeze the basis columns at `fit`, so that the parameters act like the sensor effects.

    Sensor effects can imitate a change in the parameters, but leave the columns as they are. The
    columns' log determinant grows with the record, and would drive both along that direction.
    """
    basis = fit.deviance.likelihood.basis
    matrices = [design.build_matrix() for design in basis.build_designs(fit.parameters[None])]

    def build_designs(vectors: Array) -> Iterator[LinearDesign]:
        changes = (vectors - fit.parameters) @ fit.sensitivities.T
        for (mean, columns), rows in zip(matrices, basis.window_rows, strict=True):
            yield LinearDesign(mean + changes[:, rows], columns)

    return replace(basis, build_designs=build_designs)


def add_sensor_effects(preliminary: Fit, reference: Fit | None = None) -> Fit:
    """Fit again with each sensor's displacement, lag and gain, and test for an optional flow.

    A `reference` fit to the same record supplies the start of the errors' hyperparameters, and the
    test's outcome. The two fits then differ in the basis alone, and can be compared.
    """
    model, likelihood = preliminary.model, preliminary.deviance.likelihood
    likelihood = replace(likelihood, effects=build_sensor_effects(preliminary))
    if model.record.free_ends and preliminary.relative_error < MAX_LINEAR_STANDARD_ERROR:
        likelihood = replace(likelihood, basis=_linearize_basis(preliminary))
    deviance = replace(preliminary.deviance, likelihood=likelihood)
    start, count = _seed_displacement(likelihood, preliminary.optimum), likelihood.parameter_count
    if reference:
        start[count:] = reference.optimum[count : len(start)]
    optimum = deviance.find_minimum(start)
    fit = Fit(deviance, optimum, preliminary.optimum, refinement_shift=preliminary.refinement_shift)
    if not model.has_optional_flow:
        return fit
    # Between held ends a flow is rare, and fitting one doubles the diffusivity's error. It is
    # fitted if a score test detects it. Otherwise it only widens the interval.
    with_flow, index = replace(deviance, bounds=likelihood.bounds), model.get_index("speed")
    variance = abs(with_flow.compute_parameter_covariance(optimum)[index, index])
    z_score = abs(with_flow.evaluate_at(optimum).gradient[index]) * np.sqrt(variance)
    if reference.with_flow if reference else z_score < FLOW_Z_SCORE:
        return replace(fit, with_flow=with_flow)
    return replace(fit, deviance=with_flow, optimum=with_flow.find_minimum(optimum))


def _transfer_optimum(fit: Fit, deviance: Deviance) -> Array:
    """Convert the preliminary optimum of `fit` to the scaled units of another record."""
    likelihood = deviance.likelihood
    parameters, hyperparameters = np.split(fit.preliminary_optimum, [len(fit.parameters)])
    shifts = likelihood.hyperparameter_ranges[1] - fit.deviance.likelihood.hyperparameter_ranges[1]
    shifts[NOISE] = np.log(
        fit.model.record.temperature_unit / likelihood.model.record.temperature_unit
    )
    parameters = likelihood.model.to_vector(fit.model.to_user_values(parameters))
    return np.append(parameters, hyperparameters + shifts).clip(*deviance.bounds)


def fit_least_squares(model: ScaledEquation, progress_bar: tqdm, similar: Fit | None = None) -> Fit:
    """Fit the eigenmode basis, and refine it until neither estimate nor deviance changes.

    Given a fit to a `similar` record, search only for the local minimum near that fit.
    """
    grid, windows, warm_start = _get_start_grid(model), split_record(model.record), None
    deviance = build_deviance(model, ModalSolver(model, windows).build_basis(), progress_bar)
    start = _transfer_optimum(similar, deviance) if similar else None
    if start is not None and np.isfinite(deviance.evaluate_at(start).cost):
        grid, warm_start = grid[:0], start
    elif subsample := subsample_windows(windows):  # a pilot fit, where the search is cheaper
        pilot = _replace_basis(deviance, ModalSolver(model, subsample).build_basis())
        warm_start = find_global_minimum(pilot, grid).optimum
    fit = find_global_minimum(deviance, grid, warm_start)
    for refinement in range(1, SETTINGS.max_refinements + 2):
        basis = ModalSolver(model, windows, refinement).build_basis()
        refined = _replace_basis(fit.deviance, basis)
        shift = fit.predict_parameters(refined) - fit.predict_parameters(fit.deviance)
        fit = fit.with_refinement_shift(shift)
        decrease = fit.cost - refined.evaluate_at(fit.optimum).cost
        refined.last_posterior.clear()
        is_adequate = fit.is_converged(1) and decrease < REFINEMENT_DEVIANCE * len(model.record.t)
        # With a gross error the basis is not to blame, and aliased frequencies could hide a fault.
        is_gross = np.hypot(*fit.error_sizes[:2]) > 2 * GROSS_ERROR * model.record.signal_std
        if is_adequate or is_gross or refinement > SETTINGS.max_refinements:
            break
        finer = find_global_minimum(build_deviance(model, basis, progress_bar), grid, fit.optimum)
        if finer.cost > fit.cost:  # the readings do not support the extra coefficients
            fit = fit.with_refinement_shift(finer.parameters - fit.parameters)
            break
        fit = finer
    return add_sensor_effects(fit)
