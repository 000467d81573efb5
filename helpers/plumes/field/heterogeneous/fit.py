"""The posterior mode of one model with one source count, and Laplace's approximation around it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri
from scipy.optimize import minimize

from helpers.arrays import Array
from helpers.plumes.field.criterion import DECISIVE_MARGIN
from helpers.plumes.field.heterogeneous.likelihood import (
    Noise,
    compute_deviance,
    compute_residuals,
    compute_weights,
    update_noise,
)
from helpers.plumes.field.heterogeneous.posterior import Hyperparameters, Parameterization
from helpers.plumes.field.heterogeneous.transport import Scenario
from helpers.plumes.fitting.problem import Problem

SOURCE_PENALTY = DECISIVE_MARGIN / 2  # prior odds of 12 to 1 against each source
MAX_STEPS = 16
CHORD_STEP_COUNT = 3
TOLERANCE = 2.0  # of the score
COOLING_FACTOR = 2.7  # by which the temperature falls at each step


class Linearization(NamedTuple):
    """The Gauss-Newton model of the transformed readings, per prior standard deviation.

    Attributes
    ----------
    weights
        The square root of each reading's weight.
    jacobian, information
        The weighted Jacobian J, and J'J.
    """

    weights: Array
    jacobian: Array
    information: Array


@dataclass(frozen=True, eq=False)
class FlowFit:
    """A vector and its expected readings, with the noise and the prior, in scaled units.

    `linearization` is that from which the last step was taken.
    """

    parameterization: Parameterization
    vector: Array
    fitted: Array
    noise: Noise
    hyperparameters: Hyperparameters
    linearization: Linearization

    @property
    def problem(self) -> Problem:
        return self.parameterization.problem

    @property
    def background(self) -> float:
        return self.vector[self.parameterization.slices["background"]].item()

    @cached_property
    def scenario(self) -> Scenario:
        return self.parameterization.to_scenario(self.vector)

    @cached_property
    def prior(self) -> tuple[Array, Array]:
        return self.parameterization.build_prior(self.hyperparameters)

    @cached_property
    def offsets(self) -> Array:
        """The offsets of the vector from the prior mean, in prior standard deviations."""
        means, deviations = self.prior
        return (self.vector - means) / np.where(deviations > 0, deviations, np.inf)

    @cached_property
    def residuals(self) -> Array:
        return compute_residuals(self.problem.site, self.noise, self.fitted)

    @cached_property
    def deviance(self) -> float:
        return compute_deviance(self.problem.site, self.noise, self.residuals)

    @cached_property
    def covariance_root(self) -> Array:
        """A triangular R such that R R' is the posterior covariance, in units of the prior's."""
        return dtrtri(dpotrf((self.linearization.information + np.eye(len(self.vector))).T)[0])[0]

    @cached_property
    def score(self) -> float:
        """-2 log evidence, by Laplace's approximation and up to a constant."""
        offsets = np.r_[self.offsets, self.hyperparameters.to_offsets()]
        log_determinant = -2 * np.log(np.diag(self.covariance_root)).sum()
        return float(self.deviance + offsets @ offsets + log_determinant)

    @property
    def penalized_score(self) -> float:
        """The score, with prior odds against each source and each addition to the physics."""
        model = self.problem.model
        addition_count = model.decays + model.staggered + len(model.release.extents)
        return self.score + SOURCE_PENALTY * self.problem.count + DECISIVE_MARGIN * addition_count

    @property
    def effective_parameter_count(self) -> int:
        """The number of parameters that the readings determine, rather than the prior."""
        return round(len(self.vector) - np.sum(self.covariance_root**2))

    def weight_changes(self, changes: Array) -> Array:
        """Return the columns of `changes` to the readings, in standard deviations of the noise."""
        # A non-detect that the fit satisfies has little weight in it, but rules out a new source.
        weights = np.where(self.residuals == 0, 1, self.linearization.weights)
        weights /= self.noise.compute_scale(self.fitted)
        return changes * weights.astype(changes.dtype)[:, None]

    def compute_chi_squares(self, changes: Array) -> Array:
        """Return the chi-square that each column of `changes` leaves after a linear refit."""
        weighted = self.weight_changes(changes)
        basis = (self.linearization.jacobian @ self.covariance_root).astype(changes.dtype)
        totals = np.sum(weighted**2, axis=0)
        return np.maximum(totals - np.sum((basis.T @ weighted) ** 2, axis=0), 1e-5 * totals)


def linearize_fit(
    parameterization: Parameterization,
    vector: Array,
    noise: Noise,
    hyperparameters: Hyperparameters,
) -> FlowFit:
    """Return the fit at `vector`."""
    fitted, jacobian = parameterization.linearize_readings(vector)
    weights = compute_weights(parameterization.problem.site, noise, fitted)
    jacobian *= (weights / noise.compute_scale(fitted))[:, None]
    jacobian *= parameterization.build_prior(hyperparameters)[1]
    linearization = Linearization(weights, jacobian, jacobian.T @ jacobian)
    return FlowFit(parameterization, vector, fitted, noise, hyperparameters, linearization)


def take_step(fit: FlowFit, damping: float) -> tuple[FlowFit, float]:
    """Take a Levenberg-Marquardt step.

    A forward run costs far less than a Jacobian, so the step is corrected a few times with the same
    Jacobian (the chord method). Returns the best fit, and by how much it lowers the cost.
    """
    (low, high), (weights, jacobian, information) = fit.parameterization.bounds, fit.linearization

    def compute_cost(trial: FlowFit) -> float:
        return float(trial.deviance + trial.offsets @ trial.offsets)

    def compute_gradient(trial: FlowFit) -> Array:
        damping_term = damping * (trial.offsets - fit.offsets)
        return trial.offsets - (weights * trial.residuals) @ jacobian + damping_term

    is_blocked = np.where(compute_gradient(fit) > 0, fit.vector <= low, fit.vector >= high)
    factor = dpotrf((information + np.diag(1 + damping + 1e12 * is_blocked)).T)[0]
    trials = [fit]
    for _ in range(CHORD_STEP_COUNT):
        step = dpotrs(factor, compute_gradient(trials[-1]))[0] * fit.prior[1] * ~is_blocked
        vector = np.clip(trials[-1].vector - step, low, high)
        if (fitted := fit.parameterization.compute_readings(vector)) is None:
            break
        trials.append(replace(fit, vector=vector, fitted=fitted))
    best = min(trials, key=compute_cost)
    return best, compute_cost(fit) - compute_cost(best)


def update_hyperparameters(fit: FlowFit) -> tuple[Noise, Hyperparameters, float]:
    """Re-estimate the noise and the prior, by one step of MacKay's evidence maximisation.

    The last result is the predicted decrease in the score.
    """
    site, root = fit.problem.site, fit.covariance_root.astype(np.float32)
    entries = slice(fit.parameterization.slices["gain"].start, None)
    determined_fractions = 1 - np.sum(root[entries] ** 2, axis=1)

    def compute_cost(offsets: Array) -> float:
        variances = Hyperparameters.from_offsets(offsets).compute_variances(site.well_count)
        quadratic = np.sum(fit.vector[entries] ** 2 / variances)
        return float(quadratic + determined_fractions @ np.log(variances) + offsets @ offsets)

    start = fit.hyperparameters.to_offsets()
    minimum = minimize(compute_cost, start, bounds=[(-3, 3)] * len(start), tol=1e-3)
    basis = fit.linearization.jacobian.astype(np.float32) @ root
    noise = update_noise(site, fit.noise, fit.fitted, np.vecdot(basis, basis))
    log_ratios = np.log(noise.compute_scale(fit.fitted) / fit.noise.compute_scale(fit.fitted))
    decrease = compute_cost(start) - minimum.fun + 2 * log_ratios**2 @ ~site.censored
    return noise, Hyperparameters.from_offsets(minimum.x), decrease


def optimize_fit(
    parameterization: Parameterization,
    vector: Array,
    noise: Noise,
    hyperparameters: Hyperparameters,
    score_cutoff: float = np.inf,
) -> FlowFit | None:
    """Descend from `vector`, while the temperature of `noise` falls to 1.

    With inflated noise the prior keeps the flow smooth, so that its large features are found first.
    The descent stops early if the penalised score will not fall below `score_cutoff`. The result is
    None if the readings cannot be computed at `vector`.
    """
    if parameterization.compute_readings(vector) is None:
        return None
    damping = 1.0
    for _ in range(MAX_STEPS):
        start = linearize_fit(parameterization, vector, noise, hyperparameters)
        fit, decrease = take_step(start, damping)
        while decrease <= 0 and damping < 1e3:
            damping = 10 * damping + 1
            fit, decrease = take_step(start, damping)
        vector, damping = fit.vector, min(damping / 5, 1)
        if noise.temperature > 1:
            noise = noise._replace(temperature=max(noise.temperature / COOLING_FACTOR, 1))
            continue
        noise, hyperparameters, predicted_decrease = update_hyperparameters(fit)
        decrease += predicted_decrease
        if decrease < TOLERANCE or fit.penalized_score - 2 * decrease > score_cutoff:
            break
    return fit
