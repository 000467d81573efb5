"""Variable projection: solve for the non-negative masses, and eliminate them from the Jacobian.

W has a column for each source's response to a unit mass. `epsilon` is the rounding error of W.
"""

import numpy as np

from helpers.arrays import Array
from helpers.inference.compiled import compile_kernel
from helpers.inference.linalg import factorize_free_block, solve_factorized


@compile_kernel
def _add_ridge(products: Array, count: int, epsilon: float) -> None:
    """Regularise W'W in place, for when two of the `count` sources coincide or one reaches no well.

    `products` is A'A for an A that ends with W and one more column.
    """
    for index in range(len(products) - 1 - count, len(products) - 1):
        products[index, index] += 20 * epsilon * products[index, index] + 1e-12


@compile_kernel
def solve_masses(products: Array, epsilon: float, masses: Array) -> None:
    """Minimise the norm of W masses - c with masses >= 0, by block principal pivoting.

    `products` is A'A for A = [W, -c], and is overwritten.
    """
    count = len(masses)
    overlap, is_free = np.empty(count), np.ones(count, np.bool_)
    _add_ridge(products, count, epsilon)
    for source in range(count):
        overlap[source] = -products[count, source]
    for iteration in range(3 * count + 1):
        solve_factorized(factorize_free_block(products, is_free), overlap, masses)
        # Later iterations only remove sources, which guarantees termination.
        may_add_sources = iteration < 2 * count
        is_optimal = True
        for source in range(count):
            gradient = -overlap[source]
            for other in range(count):
                gradient += products[source, other] * masses[other]
            if masses[source] < 0 if is_free[source] else may_add_sources and gradient < 0:
                is_free[source], is_optimal = not is_free[source], False
        if is_optimal:
            return


@compile_kernel
def eliminate_masses(products: Array, epsilon: float, masses: Array) -> None:
    """Replace J'J by J'(I - P)J and J'r by J'(I - P)r, by Gaussian elimination.

    Each row of `products` is A'A for one vector's A = [J, W, r]. P projects onto the columns of W
    whose mass is positive.
    """
    size, count = products.shape[1], masses.shape[1]
    for row, matrix in enumerate(products):
        _add_ridge(matrix, count, epsilon)
        for source in range(count - 1, -1, -1):
            pivot = size - 1 - count + source
            for i in range(pivot if masses[row, source] > 0 else 0):
                factor = matrix[i, pivot] / matrix[pivot, pivot]
                for j in range(size if factor else 0):
                    matrix[i, j] -= factor * matrix[pivot, j]
