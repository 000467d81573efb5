"""The maximum-likelihood fit of one model with one source count. Nothing here compares models."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from helpers.arrays import Array
from helpers.plumes.field.discrepancy import MAX_GAIN_SPREAD, Discrepancy, measure_discrepancy
from helpers.plumes.field.noise import (
    NoiseFit,
    fit_noise,
    inflate_noise,
    weight_for_screening,
    weight_readings,
)
from helpers.plumes.field.settings import SearchSettings
from helpers.plumes.field.variants import estimate_relative_cost
from helpers.plumes.fitting.multistart import find_duplicate_solutions, minimize_from_starts
from helpers.plumes.fitting.objective import compute_concentrations, evaluate_objective
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.weighted import WeightedReadings
from helpers.plumes.physics.model import Model

INITIAL_NOISE = 0.1  # as a fraction of the peak; unfitted signal must not look like outliers
# Levenberg-Marquardt in three stages. Each starts nearer the minimum, so it needs less damping, and
# has a tighter tolerance on the relative and the absolute change in chi-square.
SCREENING: dict[str, Any] = {"damping": 1e-2, "tolerance": 2e-2}
FINALISTS: dict[str, Any] = {"damping": 1e-3, "tolerance": 1e-3, "absolute_tolerance": 0.5}
REFINEMENT: dict[str, Any] = {"damping": 1e-5, "tolerance": 1e-4, "absolute_tolerance": 0.1}


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted plume and its error model, in scaled units.

    Attributes
    ----------
    problem
        The site, the model and the source count.
    vector, masses
        The nonlinear parameters, in the layout of `problem`, and the mass of each source.
    noise
        The error model, which holds the deviance.
    """

    problem: Problem
    vector: Array
    masses: Array
    noise: NoiseFit

    @property
    def count(self) -> int:
        """The number of sources."""
        return self.problem.count

    @property
    def model(self) -> Model:
        """The physics."""
        return self.problem.model

    @cached_property
    def values(self) -> dict[str, Array]:
        """The parameters by name, each with one row, and a column per source if it has several."""
        return self.problem.to_values(self.vector[None])

    @cached_property
    def discrepancy(self) -> Discrepancy:
        """The part of the residuals that is not noise."""
        return measure_discrepancy(self.problem, self.vector, self.masses, self.noise)


def fit_model(
    problem: Problem,
    starts: Array,
    parent: Fit,
    deviance_cutoff: float,
    settings: SearchSettings,
    rng: np.random.Generator,
) -> list[Fit]:
    """Screen the `starts` on a subsample of the readings, then refine the best on all of them.

    Parameters
    ----------
    problem, starts
        What to fit, and a row for each starting vector.
    parent
        An earlier fit at the same site, whose error model gives the initial weights.
    deviance_cutoff
        Refinement stops early if the deviance will not fall below this.
    settings, rng
        The budgets, and the generator of this trial.

    Returns
    -------
    list of Fit
        The best fit; or none if the model is expensive and fits far worse than `parent`. If
        `problem` is that of `parent`, the best few local minima other than the parent's.
    """
    site, noise, relative_cost = problem.site, parent.noise, estimate_relative_cost(problem.model)
    if parent.count == 0:
        noise = replace(noise, scale=np.maximum(noise.scale, INITIAL_NOISE))
    # The wells' effects would absorb a missing source. Large ones may be absorbing missing physics.
    if problem.count > parent.count or noise.gain_spread > MAX_GAIN_SPREAD:
        noise = replace(noise, gain_spread=0.0, level_spread=0.0)
    data = weight_for_screening(site, noise)
    sample_size = max(settings.sample_size // relative_cost, settings.min_sample_size)
    sample = data.subsample(sample_size, rng.random())
    cost_cutoff = np.inf
    # An expensive trial drops each start whose screened chi-square is twice the parent's or more.
    # A trial's expense is `relative_cost`, scaled up for more than 1,000 readings.
    if parent.count and relative_cost * max(len(site.t) / 1000, 1) > settings.high_relative_cost:
        cost_cutoff = 2 * evaluate_objective(parent.problem, sample, parent.vector[None]).cost[0]

    # With the parent's own model and count, the trial looks for other local minima.
    is_relocation = (problem.model, problem.count) == (parent.model, parent.count)
    if is_relocation:
        settings = replace(settings, finalist_count=len(starts))
    finalists = _screen_starts(problem, sample, starts, cost_cutoff, settings, rng)
    groups = [finalists] if finalists.size else []
    if is_relocation:
        vectors = np.vstack([parent.vector, finalists])
        first_rows = find_duplicate_solutions(problem, vectors, settings.duplicate_distance)
        # Row 0 is the parent's minimum. Of the others, keep one per source and one more.
        groups = [vectors[[row]] for row in np.unique(first_rows)[1 : parent.count + 2]]
    return [
        _refine_fit(problem, group, noise, data, deviance_cutoff, settings, rng) for group in groups
    ]


def _screen_starts(
    problem: Problem,
    sample: WeightedReadings,
    starts: Array,
    cost_cutoff: float,
    settings: SearchSettings,
    rng: np.random.Generator,
) -> Array:
    """Return the vectors whose cost on `sample` ends near the lowest, the best first."""
    minimize = partial(minimize_from_starts, problem, sample, rng=rng)
    vectors, objective = minimize(starts, steps=settings.screening_iterations, **SCREENING)
    rows = np.argsort(objective.cost)[: settings.finalist_count]
    rows = rows[objective.cost[rows] < cost_cutoff]
    if not rows.size:
        return vectors[rows]
    vectors, objective = minimize(vectors[rows], steps=settings.finalist_iterations, **FINALISTS)
    rows = np.argsort(objective.cost)
    # The sample and its provisional weights can bias a chi-square by 10%, and noise adds about 10.
    return vectors[rows[objective.cost[rows] < 1.1 * objective.cost.min() + 10]]


def _refine_fit(
    problem: Problem,
    starts: Array,
    noise: NoiseFit,
    data: WeightedReadings,
    deviance_cutoff: float,
    settings: SearchSettings,
    rng: np.random.Generator,
) -> Fit:
    """Fit the plume to `data` and the error model in turn: iteratively reweighted least squares."""
    site, fits, previous_deviance = problem.site, [], np.inf
    for round_index in range(settings.max_refinement_rounds):
        vectors, objective = minimize_from_starts(
            problem, data, starts, rng, steps=settings.refinement_iterations, **REFINEMENT
        )
        best = np.argmin(objective.cost)
        vector, masses = vectors[best], objective.coefficients[best]
        noise = fit_noise(site, compute_concentrations(problem, data, vector, masses), noise, data)
        fits.append(Fit(problem, vector, masses, noise))
        change = abs(previous_deviance - noise.deviance)
        # The tolerance is a tenth of the 95% threshold of 3.84, plus rounding in a long sum. A
        # correct model converges in three rounds, so the tolerance triples with each further one.
        tolerance = (0.3 + 1e-4 * site.uncensored_count) * 3 ** max(round_index - 2, 0)
        # If each change is at most 3/4 of the last, all further ones add up to 3 * change.
        if change < tolerance or noise.deviance - 3 * change > deviance_cutoff:
            break
        starts, data, previous_deviance = vector[None], weight_readings(site, noise), noise.deviance
    return min(fits, key=lambda fit: fit.noise.deviance)


def refit_with_inflated_noise(fit: Fit, settings: SearchSettings) -> Fit:
    """Refit with noise that is at least as large as the smooth part of the residuals.

    Otherwise the robust likelihood fits a wrong model closely to some of the readings, and treats
    long runs of the others as outliers.
    """
    site, rng = fit.problem.site, settings.create_generator("inflated noise")
    for _ in range(2):
        noise = inflate_noise(site, fit.noise)
        data = weight_readings(site, noise)
        fit = _refine_fit(fit.problem, fit.vector[None], noise, data, np.inf, settings, rng)
    return fit
