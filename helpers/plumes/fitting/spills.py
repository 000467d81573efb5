"""The least-squares products for instant point releases with Gaussian clouds, in one compiled loop.

Most fits are of this model. `objective.py` gives the same columns for any propagator, but stores
every derivative of every source, where this adds each to its column as soon as it is computed.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from helpers.arrays import Array, stack_broadcast
from helpers.inference.compiled import compile_kernel, compute_exp, compute_log
from helpers.plumes.fitting.columns import Targets, fill_residual
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.weighted import WeightedReadings, fill_products
from helpers.plumes.physics.gaussian import compute_gaussian, differentiate_gaussian

MIN_AGE = 1e-4  # a smaller age would overflow single precision
# The order of the parameters in the arguments of the kernels
MEDIUM_NAMES = ("alpha", "speed", "D_long", "D_trans", "direction", "decay")
SOURCE_NAMES = ("x", "y", "release_time")


class SpillLayout(NamedTuple):
    """The kernel's columns: one for each fixed entry of the solver's vector, then each free one.

    Attributes
    ----------
    column_indices
        By source, the column of each of `MEDIUM_NAMES` and `SOURCE_NAMES`; -1 if there is no decay.
    free_entries
        The indices of the free entries in the vector.
    alpha_slopes
        By fixed column, the derivative of a tied parameter's coordinate by alpha, or 0.
    reference_times
        By source, the age at which `x` and `y` are the centre of its cloud.
    """

    column_indices: np.ndarray
    free_entries: np.ndarray
    alpha_slopes: Array
    reference_times: Array


@lru_cache(maxsize=1)  # a minimisation evaluates one problem many times
def _build_layout(problem: Problem) -> SpillLayout:
    layout, absent = problem.layout, np.full(problem.count, -1)
    entries = [problem.entry_indices.get(name, absent) for name in MEDIUM_NAMES + SOURCE_NAMES]
    entry_by_column = np.argsort(layout.free, kind="stable")
    column_by_entry = np.append(np.argsort(entry_by_column), -1)  # an absent entry stays -1
    tied = layout.tied if "alpha" in layout.varying_names else {}
    slopes = [layout.resolve_tie(name, {})[1] if name in tied else 0.0 for name in layout.entries]
    return SpillLayout(
        column_by_entry[np.column_stack(entries)],
        np.flatnonzero(layout.free),
        np.array(slopes)[~layout.free],
        problem.reference_time,
    )


def fill_spill_products(
    problem: Problem,
    data: WeightedReadings,
    vectors: Array,
    targets: Targets,
    max_costs: Array,
    masses: Array,
    products: Array,
) -> None:
    """Fill each row of `products` with A'A, where A holds one vector's columns [J, W, r].

    J is left out if `products` has no room for it. If r'r exceeds the row's `max_costs`, only that
    entry is filled. `masses` is filled too, if they are fitted.
    """
    p, dtype = problem.layout.to_values(vectors), data.t.dtype
    p.setdefault("decay", np.zeros_like(p["speed"]))
    media = np.concatenate([p[name] for name in MEDIUM_NAMES], axis=1, dtype=dtype)
    sources = stack_broadcast([p[name] for name in SOURCE_NAMES], masses.shape, dtype)
    points, sources = np.array([data.x, data.y, data.t]), sources.reshape(3, *masses.shape)
    _fill_rows(points, media, sources, _build_layout(problem), targets, max_costs, masses, products)


@compile_kernel
def _fill_age_terms(t: Array, release_time: float, decay: float, out: Array) -> None:
    """Fill `out` with the age, its logarithm, and the fraction of the mass left, over 4 pi."""
    real = t.dtype.type
    for n in range(len(t)):
        out[0, n] = age = max(t[n] - release_time, real(MIN_AGE))
        out[1, n] = compute_log(age)
        out[2, n] = compute_exp(-decay * age) * real(0.25 / np.pi) * real(t[n] > release_time)


@compile_kernel
def _add_derivatives(
    wells: Array,
    age_terms: Array,
    medium: Array,
    cloud: Array,
    values: Array,
    indices: np.ndarray,
    fixed_count: int,
    columns: Array,
) -> None:
    """Add one source's derivatives to `columns`. `values` is its weighted unit response.

    `wells` is in the frame of the flow. `age_terms` has the rows of `_fill_age_terms`, and then the
    shrinkage, age**-alpha. `indices` is the source's row of `SpillLayout.column_indices`. The first
    `fixed_count` columns belong to fixed parameters.
    """
    alpha, speed, D_long, D_trans, direction, decay = medium
    source_along, source_across, reference_time, mass = cloud
    cos, sin = np.cos(direction), np.sin(direction)

    def compute_terms(n: int) -> tuple:
        """Return the `GAUSSIAN_TERMS` at reading `n`, and the derivative by the direction."""
        along, across = wells[0, n] - source_along, wells[1, n] - source_across
        ages = age_terms[0, n], age_terms[1, n], age_terms[3, n]
        terms = differentiate_gaussian(
            mass * values[n], along, across, *ages, (alpha, speed, D_long, D_trans)
        )
        return *terms, terms[1] * across - terms[2] * (along - speed * reference_time)

    by_alpha, by_speed, by_D_long, by_D_trans, by_direction, by_decay, by_x, by_y, by_time = indices
    for n in range(len(values)):
        _, d_along, d_across, _, d_alpha, d_speed, d_long, d_trans, _ = compute_terms(n)
        columns[by_x, n] = sin * d_across - cos * d_along
        columns[by_y, n] = -sin * d_along - cos * d_across
        columns[by_alpha, n] += d_alpha
        columns[by_speed, n] += d_speed + reference_time * d_along
        columns[by_D_long, n] += d_long
        columns[by_D_trans, n] += d_trans
    for n in range(len(values) * (by_direction >= fixed_count)):
        columns[by_direction, n] += compute_terms(n)[-1]
    for n in range(len(values) * (by_time >= fixed_count)):
        columns[by_time, n] += decay * mass * values[n] - compute_terms(n)[3]
    for n in range(len(values) * (by_decay >= fixed_count)):
        columns[by_decay, n] -= mass * values[n] * age_terms[0, n]


@compile_kernel
def _fill_rows(
    points: Array,
    media: Array,
    sources: Array,
    layout: SpillLayout,
    targets: Targets,
    max_costs: Array,
    masses: Array,
    products: Array,
) -> None:
    """Do the work of :func:`fill_spill_products`.

    `points` has rows for x, y and t. `media` has a row for each vector, and `sources` the shape
    (`SOURCE_NAMES`, vectors, sources).
    """
    count, size, weight = masses.shape[1], points.shape[1], targets.weight
    entry_count = products.shape[1] - count - 1
    is_staggered = layout.column_indices[0, -1] != layout.column_indices[-1, -1]
    columns, cost = np.empty((products.shape[1], size), weight.dtype), np.empty((1, 1))
    fixed_count = len(layout.alpha_slopes) if entry_count else 0
    indices = np.arange(fixed_count, len(columns))  # of each remaining column, in `products`
    for column in range(entry_count - fixed_count):
        indices[column] = layout.free_entries[column]
    gram = np.empty((len(indices), len(indices)))
    wells, clouds = np.empty((2, size), points.dtype), np.empty((count, 4), points.dtype)
    age_terms = np.empty((count if is_staggered else 1, 4, size), points.dtype)
    for row, medium in enumerate(media):
        alpha, speed, D_long, D_trans, direction, decay = medium
        cos, sin = np.cos(direction), np.sin(direction)
        for n in range(size):
            wells[0, n] = points[0, n] * cos + points[1, n] * sin
            wells[1, n] = points[1, n] * cos - points[0, n] * sin
        for source, ages in enumerate(age_terms):
            time = sources[2, row, source]
            if row == 0 or (time, decay) != (sources[2, row - 1, source], media[row - 1, -1]):
                _fill_age_terms(points[2], time, decay, ages)
            for n in range(size):
                ages[3, n] = compute_exp(-alpha * ages[1, n])  # the shrinkage
        for source in range(count):
            x, y = sources[0, row, source], sources[1, row, source]
            ages = age_terms[source * is_staggered]
            clouds[source, 2] = layout.reference_times[source]
            clouds[source, 0] = source_along = x * cos + y * sin - speed * clouds[source, 2]
            clouds[source, 1] = source_across = y * cos - x * sin
            for n in range(size):
                along, across = wells[0, n] - source_along, wells[1, n] - source_across
                density = compute_gaussian(
                    along, across, ages[0, n], ages[3, n], (alpha, speed, D_long, D_trans)
                )
                columns[entry_count + source, n] = density * ages[2, n] * weight[n]
        fill_residual(columns[entry_count:], targets, masses[row])
        fill_products(columns[-1:], targets.effects, cost)
        products[row, -1, -1] = cost[0, 0]
        if cost[0, 0] > max_costs[row]:
            continue

        columns[:entry_count] = 0
        for source in range(count if entry_count else 0):
            clouds[source, 3] = masses[row, source]
            _add_derivatives(
                wells,
                age_terms[source * is_staggered],
                medium,
                clouds[source],
                columns[entry_count + source],
                layout.column_indices[source],
                fixed_count,
                columns,
            )
        for column in range(fixed_count):
            slope = weight.dtype.type(layout.alpha_slopes[column])
            for n in range(size if slope else 0):
                columns[layout.column_indices[0, 0], n] += slope * columns[column, n]
        fill_products(columns[fixed_count:], targets.effects, gram)
        for i, j in np.ndindex(gram.shape):
            products[row, indices[i], indices[j]] = gram[i, j]
