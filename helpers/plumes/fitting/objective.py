"""The objective: weighted least squares for a plume, as a function of all but the masses.

Each evaluation solves for the best non-negative masses and projects their directions out of the
Jacobian. This is variable projection. Arrays have a leading axis with a row for each start.

A *spill* is an instantaneous point release, and its *cloud* is the concentration that it causes.
As in the propagators, `p` maps the name of each parameter to its values.
"""

from collections.abc import Sequence

import numpy as np

from helpers.arrays import Array
from helpers.inference.marquardt import Quadratic
from helpers.plumes.fitting.columns import ChainRule, Targets, fill_columns
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.projection import eliminate_masses
from helpers.plumes.fitting.spills import MIN_AGE, fill_spill_products
from helpers.plumes.fitting.weighted import WeightedReadings
from helpers.plumes.physics.plume import to_flow_frame
from helpers.plumes.physics.propagators import Response, Values

# Responses computed at once, for all starts and sources together. So few fit in the CPU cache.
CHUNK_SIZE = 8000
GEOMETRY = ("x", "y", "direction", "release_time")  # these act through the kernel's arguments


def evaluate_objective(
    problem: Problem, data: WeightedReadings, vectors: Array, max_costs: Array | None = None
) -> Quadratic:
    """Return the Gauss-Newton model of the cost around each vector, and its best masses.

    The gradient and the curvature may be left at zero where the cost exceeds `max_costs`.
    """
    with_jacobian = max_costs is None or not (max_costs < 0).all()
    masses, products = compute_products(problem, data, vectors, None, with_jacobian, max_costs)
    size = vectors.shape[1]
    if not with_jacobian:
        gradient, curvature = np.zeros(vectors.shape), np.zeros((len(vectors), size, size))
        return Quadratic(products[:, -1, -1], gradient, curvature, masses)
    eliminate_masses(products, float(np.finfo(data.weight.dtype).eps), masses)
    return Quadratic(products[:, -1, -1], products[:, :size, -1], products[:, :size, :size], masses)


def compute_products(
    problem: Problem,
    data: WeightedReadings,
    vectors: Array,
    masses: Array | None = None,
    with_jacobian: bool = True,
    max_costs: Array | None = None,
) -> tuple[Array, Array]:
    """Return the masses, and the inner products of :func:`compute_weighted_columns`."""
    if problem.model.is_gaussian_spill:
        targets, masses = _prepare_targets(problem, data, len(vectors), masses)
        size = vectors.shape[1] * with_jacobian + problem.count + 1
        products = np.zeros((len(vectors), size, size))
        max_costs = np.full(len(vectors), np.inf) if max_costs is None else max_costs
        fill_spill_products(problem, data, vectors, targets, max_costs, masses, products)
        return masses, products
    row_count, chunks = max(1, CHUNK_SIZE // (problem.count * len(data.t))), []
    for first in range(0, len(vectors), row_count):
        rows = slice(first, first + row_count)
        fixed_masses = None if masses is None else masses[rows]
        chunk_masses, columns = compute_weighted_columns(
            problem, data, vectors[rows], fixed_masses, with_jacobian
        )
        chunks.append((chunk_masses, data.compute_products(columns)))
    masses, products = (np.concatenate(part) for part in zip(*chunks, strict=True))
    return masses, products


def compute_weighted_columns(
    problem: Problem,
    data: WeightedReadings,
    vectors: Array,
    masses: Array | None = None,
    with_jacobian: bool = True,
) -> tuple[Array, Array]:
    """Evaluate the weighted model at each vector.

    Returns
    -------
    masses
        The given `masses`, or else the best ones.
    columns
        Shape (vectors, columns, readings): the Jacobian if `with_jacobian` is true, then each
        source's response to a unit mass, then the residual.
    """
    p = _convert_to_values(problem, data, vectors)
    response = _compute_response(problem, data, p, with_jacobian)
    chain = _build_chain_rule(problem, p, list(response), with_jacobian)
    targets, masses = _prepare_targets(problem, data, len(vectors), masses)
    column_count = vectors.shape[1] * with_jacobian + problem.count + 1
    columns = np.empty((len(vectors), column_count, len(data.t)), data.weight.dtype)
    for row, terms in enumerate(np.stack(list(response.values()), 1, dtype=data.x.dtype)):
        fill_columns(terms, chain, row, targets, masses[row], columns[row])
    return masses, columns


def compute_concentrations(
    problem: Problem, data: WeightedReadings, vector: Array, masses: Array
) -> Array:
    """Return the scaled concentration at each reading."""
    p = _convert_to_values(problem, data, vector[None])
    return masses @ _compute_response(problem, data, p, False)["value"][0]


def _convert_to_values(problem: Problem, data: WeightedReadings, vectors: Array) -> Values:
    """Return the parameters in the precision of `data`, with a last axis for the readings.

    `x` and `y` are the cloud's centre at `reference_time`, and not the point of release.
    """
    values = problem.layout.to_values(vectors)
    return {name: value[..., None].astype(data.x.dtype) for name, value in values.items()}


def _prepare_targets(
    problem: Problem, data: WeightedReadings, row_count: int, masses: Array | None
) -> tuple[Targets, Array]:
    """Return the readings for the compiled loops, and a copy of `masses` or an array for them."""
    targets = Targets(data.weight, data.target, data.effects, masses is None)
    if masses is None:
        return targets, np.empty((row_count, problem.count))
    return targets, np.broadcast_to(masses, (row_count, problem.count)).astype(float, order="C")


def _locate_sources(problem: Problem, p: Values) -> tuple[Array, Array, Array]:
    """Return each point of release along and across the flow, and its drift by `reference_time`."""
    drift = p["speed"] * problem.reference_time[:, None].astype(p["speed"].dtype)
    cloud_along, cloud_across = to_flow_frame(p["x"], p["y"], p["direction"])
    return cloud_along - drift, cloud_across, drift


def _compute_response(
    problem: Problem, data: WeightedReadings, p: Values, with_jacobian: bool
) -> Response:
    """Return each source's response at each reading, with the terms that the chain rule needs."""
    varying_names = problem.layout.varying_names if with_jacobian else ()
    well_along, well_across = to_flow_frame(data.x, data.y, p["direction"])
    source_along, source_across, drift = _locate_sources(problem, p)
    along, across = well_along - source_along, well_across - source_across
    age = data.t - p["release_time"]
    by = [name for name in varying_names if name not in GEOMETRY]
    if with_jacobian:
        by += ["along", "across", "age"] if "release_time" in varying_names else ["along", "across"]
    response = problem.model.kernel.response(along, across, np.maximum(age, MIN_AGE), p, by)
    response = {name: response[name] for name in ("value", *by)}
    if age.min() <= 0:
        response = {name: term * (age > 0) for name, term in response.items()}
    if "direction" in varying_names:  # rotating the flow rotates each cloud about its centre
        response["direction"] = response["along"] * across - response["across"] * (along - drift)
    return response


def _build_chain_rule(
    problem: Problem, p: Values, term_names: Sequence[str], with_jacobian: bool
) -> ChainRule:
    """List the multiples of the response's terms that make up each parameter's derivative."""
    layout, cos, sin = problem.layout, np.cos(p["direction"]), np.sin(p["direction"])
    contributions: list[tuple[str, str, Array | float]] = [
        *[("x", "along", -cos), ("x", "across", sin), ("y", "along", -sin), ("y", "across", -cos)],
        ("speed", "along", problem.reference_time[:, None]),
        ("release_time", "age", -1.0),
        *((name, name, 1.0) for name in p if name in term_names),
    ]
    varying_names = layout.varying_names if with_jacobian else ()
    contributions = [each for each in contributions if each[0] in varying_names]
    term_indices = np.array([term_names.index(term) for _, term, _ in contributions], int)
    entry_indices = np.empty((len(contributions), problem.count), int)
    factors = np.empty((len(cos), *entry_indices.shape))
    for index, (name, _, factor) in enumerate(contributions):
        name, tie_factor = layout.resolve_tie(name, p)
        entry_indices[index] = problem.entry_indices[name]
        factors[:, index, :, None] = factor * tie_factor
    return ChainRule(term_indices, entry_indices, factors)
