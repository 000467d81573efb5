"""Initial vectors: uniform fits under the same transform and priors, and sources to add."""

from dataclasses import replace

import numpy as np

from helpers.arrays import Array
from helpers.inference.marquardt import Quadratic, minimize_batch
from helpers.plumes.field.heterogeneous.adjoint import solve_adjoint
from helpers.plumes.field.heterogeneous.fit import FlowFit
from helpers.plumes.field.heterogeneous.likelihood import Noise, compute_residuals
from helpers.plumes.field.heterogeneous.posterior import Hyperparameters, Parameterization
from helpers.plumes.field.heterogeneous.transport import Scenario, apply_release, build_grid
from helpers.plumes.fitting.objective import compute_weighted_columns
from helpers.plumes.fitting.weighted import WeightedReadings
from helpers.plumes.physics.plume import to_flow_frame

INITIAL_TEMPERATURE = 50.0  # a uniform fit leaves long runs of residuals, several times the noise
SAMPLE_SIZE = 300
START_COUNT = 16


def fit_uniform(
    parameterization: Parameterization, noise: Noise, parent: Array | None, rng: np.random.Generator
) -> tuple[Array, float]:
    """Fit a uniform aquifer from random starts. Half add a source to the vector `parent`.

    Returns the best vector whose grid is affordable, and its cost.
    """
    problem, masses = parameterization.problem, parameterization.slices["log_mass"]
    site = problem.site
    rows = np.sort(rng.permutation(len(site.t))[:SAMPLE_SIZE])
    sample = replace(site, value=site.value[rows], censored=site.censored[rows])
    ones = np.ones(len(rows))
    data = WeightedReadings(
        site.x[rows], site.y[rows], site.t[rows], site.well[rows], ones, 0 * ones
    )
    data = data.to_precision(np.float32)
    means, deviations = (
        part[: masses.stop] for part in parameterization.build_prior(Hyperparameters())
    )
    for name in ("D_long", "D_trans"):  # or they would absorb the flow's bends, even crosswise
        deviations[parameterization.slices[name]] /= 3
    precisions = np.where(deviations > 0, deviations, np.inf) ** -2.0
    weight = len(site.t) / len(rows) / INITIAL_TEMPERATURE
    background = max(np.quantile(site.value * ~site.censored, 0.1), 0)

    def evaluate_objective(vectors: Array, _rows: np.ndarray, _max_costs: Array) -> Quadratic:
        amounts = np.exp(vectors[:, masses])
        _, columns = compute_weighted_columns(problem, data, vectors[:, : masses.start], amounts)
        columns[:, masses] *= amounts[..., None]
        fitted = columns[:, -1] + background
        residuals = compute_residuals(sample, noise, fitted)
        jacobian = columns[:, :-1] * ((residuals != 0) / noise.compute_scale(fitted))[:, None]
        return Quadratic(
            weight * np.sum(residuals**2, axis=1) + (vectors - means) ** 2 @ precisions,
            precisions * (vectors - means) - weight * np.matvec(jacobian, residuals),
            weight * (jacobian @ jacobian.mT) + np.diag(precisions),
            amounts,
        )

    starts = np.tile(means, (START_COUNT, 1))
    starts[:, : masses.start] = problem.layout.draw_vectors(START_COUNT, rng)
    starts[:, masses] -= np.log(problem.count)
    for name in "xy":  # near the wells with a strong signal
        wells = rng.choice(
            len(site.t), (START_COUNT, problem.count), p=site.signal / site.signal.sum()
        )
        starts[:, parameterization.slices[name]] = getattr(site, name)[wells]
    if parent is not None:
        width = masses.start - sum(each.per_source for each in problem.layout.parameters)
        starts[::2, :width] = parent[:width]
        starts[::2, masses.start : -1] = parent[width : width + problem.count - 1]
    low, high = (bound[: masses.stop].copy() for bound in parameterization.bounds)
    low[masses], high[masses] = -15, 10
    vectors, objective = minimize_batch(
        evaluate_objective, starts, (low, high), steps=30, tolerance=2e-3
    )
    tail = parameterization.build_prior(Hyperparameters())[0][masses.stop :]
    for row in np.argsort(objective.cost):
        if parameterization.compute_readings(vector := np.r_[vectors[row], tail]) is not None:
            return vector, float(objective.cost[row])
    return vector, np.inf


def split_largest_source(scenario: Scenario) -> Scenario:
    """Replace the largest source by two halves, a cloud's standard deviation to either side."""
    largest = int(np.argmax(scenario.mass))
    split = scenario.select_sources([*range(len(scenario.x)), largest])
    offsets = np.sqrt(2 * split.D_trans) * np.array([1, -1])
    split.x[[largest, -1]] -= offsets * np.sin(split.direction)
    split.y[[largest, -1]] += offsets * np.cos(split.direction)
    split.mass[[largest, -1]] /= 2
    return split


def convert_release(fit: FlowFit, kind: str) -> Scenario:
    """Return the scenario of `kind` that is most like that of `fit`."""
    scenario = fit.scenario
    if fit.problem.model.kind == "running":  # it ends before the last reading
        duration = 0.5 * (fit.problem.site.t.max() - scenario.release_time)
        return replace(scenario, duration=duration, mass=scenario.mass * duration)
    if kind == "running":
        return replace(scenario, mass=scenario.mass / scenario.duration)
    duration = np.full(len(scenario.x), 0.3 * (kind == "sustained"))
    release_time = scenario.release_time + (scenario.duration - duration) / 2
    return replace(scenario, duration=duration, release_time=release_time)


def scan_candidates(fit: FlowFit) -> tuple[Array, Array, Array, Array]:
    """Test one more source at every inner node, released like the largest, to first order.

    Returns
    -------
    x, y, mass, standard_error
        For each node. The last two allow for refitting every other parameter.
    """
    scenario, points = fit.scenario, fit.parameterization.points
    largest = np.argmax(scenario.mass)
    grid = build_grid(scenario, points, fit.parameterization.spacing)
    is_inner = np.pad(np.ones(np.subtract(grid.shape, 4), bool), 2).ravel()
    series = solve_adjoint(scenario, grid, points).compress(is_inner, axis=2)
    ages = points.t - scenario.release_time[largest]
    responses = apply_release(grid, series, ages, points.location, scenario.duration[largest])
    information = fit.compute_chi_squares(responses) + 1
    along, across = np.meshgrid(grid.along[2:-2], grid.across[2:-2], indexing="ij")
    x, y = to_flow_frame(along.ravel(), across.ravel(), -scenario.direction)
    overlaps = (fit.linearization.weights * fit.residuals) @ fit.weight_changes(responses)
    return x, y, overlaps / information, information**-0.5
