"""Compiled loops that turn the sources' responses into the columns of a least-squares problem."""

from typing import NamedTuple

import numpy as np

from helpers.arrays import Array
from helpers.inference.compiled import compile_kernel
from helpers.plumes.fitting.projection import solve_masses
from helpers.plumes.fitting.weighted import ErrorDirections, fill_products


class ChainRule(NamedTuple):
    """The Jacobian as a sum of contributions, each a multiple of one term of a source's response.

    Attributes
    ----------
    term_indices
        The term of each contribution.
    entry_indices
        By contribution and source, the entry of the vector to whose derivative it is added.
    factors
        By vector, contribution and source, its multiple for a unit mass.
    """

    term_indices: np.ndarray
    entry_indices: np.ndarray
    factors: Array


class Targets(NamedTuple):
    """The weighted readings, and whether the masses are to be fitted to them."""

    weight: Array
    target: Array
    effects: ErrorDirections
    fits_masses: bool


@compile_kernel
def fill_residual(columns: Array, targets: Targets, masses: Array) -> None:
    """Fill the last of the `columns` [W, r], and `masses` if they are fitted."""
    residual, count = columns[-1], len(masses)
    for n in range(len(residual)):
        residual[n] = -targets.target[n]
    if targets.fits_masses:
        products = np.empty((count + 1, count + 1))
        fill_products(columns, targets.effects, products)
        solve_masses(products, float(np.finfo(columns.dtype).eps), masses)
    for source in range(count):
        mass = columns.dtype.type(masses[source])
        for n in range(len(residual)):
            residual[n] += mass * columns[source, n]


@compile_kernel
def fill_columns(
    response: Array, chain: ChainRule, row: int, targets: Targets, masses: Array, columns: Array
) -> None:
    """Fill `columns`, and `masses` if they are fitted, for the vector with the index `row`.

    `response` has the shape (terms, sources, readings). The columns are the weighted Jacobian,
    each source's weighted response to a unit mass, and the weighted residual.
    """
    weight, count, real = targets.weight, len(masses), columns.dtype.type
    linear = columns[-count - 1 :]
    for source in range(count):
        for n in range(len(weight)):
            linear[source, n] = response[0, source, n] * weight[n]
    fill_residual(linear, targets, masses)
    columns[: -count - 1] = 0
    for source in range(count):
        for index, term_index in enumerate(chain.term_indices):
            column, term = columns[chain.entry_indices[index, source]], response[term_index, source]
            factor = real(masses[source] * chain.factors[row, index, source])
            for n in range(len(weight)):
                column[n] += factor * term[n] * weight[n]
