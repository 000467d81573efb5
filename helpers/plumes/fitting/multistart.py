"""Random starts and local minimisation, shared by the scan and `find_sources`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from helpers.arrays import Array
from helpers.inference.marquardt import Quadratic, minimize_batch
from helpers.plumes.fitting.objective import evaluate_objective
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.weighted import WeightedReadings
from helpers.plumes.physics.propagators import Values

DUPLICATE_DISTANCE = 0.03  # between the same source in two solutions, in radii of the array
POSITION_SPREAD = 0.15  # standard deviation of a drawn position, in radii of the array


def draw_sources(
    problem: Problem,
    values: Values,
    signal: Array,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Draw random sources, each upstream of a reading chosen with probability `signal`.

    `values` holds the media, and `shape` is (vector count, source count). The result holds the
    scaled values of the per-source parameters, by name.
    """
    site, cumulative_signal = problem.site, signal.cumsum()
    rows = cumulative_signal.searchsorted(cumulative_signal[-1] * rng.random(shape))
    sources: dict[str, Array] = {}
    for parameter in problem.layout.parameters:
        if parameter.per_source:
            low, high = parameter.to_coordinate(parameter.start)
            sources[parameter.name] = parameter.to_value(rng.uniform(low, high, shape))
    age = np.maximum(site.t[rows] - {**values, **sources}["release_time"], 0)
    distance = values["speed"] * age
    if problem.model.release.is_ongoing:  # the parcel at the well may have any age
        distance = np.minimum(distance, 2) * rng.random(shape)
    x = site.x[rows] - distance * np.cos(values["direction"])
    y = site.y[rows] - distance * np.sin(values["direction"])
    x_offset, y_offset = rng.normal(0, POSITION_SPREAD, (2, *shape))
    return sources | {"x": x + x_offset, "y": y + y_offset}


def draw_starts(problem: Problem, size: int, rng: np.random.Generator) -> Array:
    """Draw `size` starting vectors. Flow directions follow the drift of the signal's centroid."""
    site, layout = problem.site, problem.layout
    vectors = layout.draw_vectors(size, rng)
    if "direction" in layout.varying_names:
        covariance = np.cov([site.x, site.y, site.t], aweights=site.signal, ddof=0)
        # The weaker the correlation of position with time, the wider the spread of directions.
        correlation = np.hypot(*covariance[2, :2]) / np.sqrt(
            (covariance[0, 0] + covariance[1, 1]) * covariance[2, 2] + 1e-100
        )
        offsets = np.clip(0.1 / (correlation + 1e-9), 0.4, np.pi) * rng.standard_t(2, (size, 1))
        angles = np.arctan2(covariance[2, 1], covariance[2, 0]) + offsets
        vectors[:, layout.parameter_slices["direction"]] = angles
    values = layout.to_values(vectors)
    sources = draw_sources(problem, values, site.signal, (size, problem.count), rng)
    return problem.to_vectors(values | sources, size)


def redraw_sources(
    problem: Problem, vectors: Array, mask: np.ndarray, rng: np.random.Generator
) -> Array:
    """Return `vectors` with a random source wherever `mask[vector, source]` is true."""
    values = problem.to_values(vectors.clip(*problem.layout.bounds))
    sources = draw_sources(problem, values, problem.site.signal, mask.shape, rng)
    values |= {name: np.where(mask, drawn, values[name]) for name, drawn in sources.items()}
    return problem.to_vectors(values, len(vectors))


def find_duplicate_solutions(problem: Problem, vectors: Array, distance: float) -> np.ndarray:
    """Apply :func:`find_duplicate_positions` to the sources of each of `vectors`."""
    values = problem.to_values(vectors)
    return find_duplicate_positions(np.stack([values["x"], values["y"]], axis=-1), distance)


def find_duplicate_positions(positions: Array, distance: float) -> np.ndarray:
    """Return, for each solution, the index of the first one with its sources in the same positions.

    `positions` has the shape (solutions, sources, 2). Two solutions are the same if their sources
    can be matched one to one, to within `distance` in both x and y.
    """

    def is_same_solution(first: int, second: int) -> bool:
        too_far = cdist(positions[first], positions[second], "chebyshev") >= distance
        return not too_far[linear_sum_assignment(too_far)].any()

    first_rows = [
        next((earlier for earlier in range(row) if is_same_solution(earlier, row)), row)
        for row in range(len(positions))
    ]
    return np.array(first_rows, dtype=int)


def minimize_from_starts(
    problem: Problem,
    data: WeightedReadings,
    starts: Array,
    rng: np.random.Generator,
    on_step: Callable[[], object] = lambda: None,
    **settings: Any,
) -> tuple[Array, Quadratic]:
    """Run Levenberg-Marquardt from each row of `starts`; `settings` go to `minimize_batch`.

    Returns
    -------
    vectors, quadratic
        Where each run ended, and the cost and the masses there. The derivatives may be zero.
    """

    def adjust_trials(trials: Array, masses: Array) -> None:
        on_step()
        if "direction" in problem.layout.varying_names:  # undetermined if there is no drift
            trials[:, problem.layout.parameter_slices["direction"]] %= 2 * np.pi
        # A source of zero mass has zero gradient, and moving it cannot raise the cost.
        if (is_redrawn := ~masses.all(axis=1)).any():
            is_massless = masses[is_redrawn] == 0
            trials[is_redrawn] = redraw_sources(problem, trials[is_redrawn], is_massless, rng)

    return minimize_batch(
        lambda trials, _, max_costs: evaluate_objective(problem, data, trials, max_costs),
        starts,
        problem.layout.bounds,
        min_relative_curvature=0.1,  # all entries are of order 1, so they are damped alike
        adjust_trials=adjust_trials,
        **settings,
    )
