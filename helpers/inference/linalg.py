"""Compiled linear algebra for many small problems, where a BLAS call costs more than its flops."""

import numpy as np

from helpers.arrays import Array
from helpers.inference.compiled import compile_kernel


@compile_kernel
def copy_entries(source: Array, target: Array) -> None:
    """Copy a vector by a loop, which compiles seconds sooner than ``target[:] = source``."""
    for n in range(len(source)):
        target[n] = source[n]


@compile_kernel
def compute_dot(first: Array, second: Array) -> float:
    """Return the inner product of two vectors."""
    total = 0.0
    for n in range(len(first)):
        total += first[n] * second[n]
    return total


@compile_kernel
def fill_gram(vectors: Array, gram: Array) -> None:
    """Fill `gram` with the inner products of the rows of `vectors`.

    Each pass over the data computes a block of 3 x 3 products, which fits in the SIMD registers.
    """
    last = len(vectors) - 1
    for first_row in range(0, len(vectors), 3):
        rows = first_row, min(first_row + 1, last), min(first_row + 2, last)
        a0, a1, a2 = vectors[rows[0]], vectors[rows[1]], vectors[rows[2]]
        for first_column in range(0, first_row + 1, 3):
            columns = first_column, min(first_column + 1, last), min(first_column + 2, last)
            b0, b1, b2 = vectors[columns[0]], vectors[columns[1]], vectors[columns[2]]
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = vectors.dtype.type(0)
            for n in range(vectors.shape[1]):
                s00, s01, s02 = s00 + a0[n] * b0[n], s01 + a0[n] * b1[n], s02 + a0[n] * b2[n]
                s10, s11, s12 = s10 + a1[n] * b0[n], s11 + a1[n] * b1[n], s12 + a1[n] * b2[n]
                s20, s21, s22 = s20 + a2[n] * b0[n], s21 + a2[n] * b1[n], s22 + a2[n] * b2[n]
            sums = s00, s01, s02, s10, s11, s12, s20, s21, s22
            for entry in range(9):
                row, column = rows[entry // 3], columns[entry % 3]
                gram[row, column] = gram[column, row] = sums[entry]


@compile_kernel
def factorize_free_block(matrix: Array, is_free: np.ndarray) -> Array:
    """Return the LDL' factors of the symmetric `matrix`, restricted to the entries `is_free`.

    The result holds L below its diagonal and 1/D on it, with zeros for the other entries.
    """
    size = len(is_free)
    factors, scaled_row = np.zeros((size, size)), np.empty(size)
    for row in range(size):
        if not is_free[row]:
            continue
        for column in range(row + 1):
            total = matrix[row, column]
            for k in range(column):
                total -= scaled_row[k] * factors[column, k]
            scaled_row[column] = total
            factors[row, column] = total * factors[column, column] if column < row else 1 / total
    return factors


@compile_kernel
def solve_factorized(factors: Array, rhs: Array, solution: Array) -> None:
    """Fill `solution`, given the output of :func:`factorize_free_block`. Fixed entries get 0."""
    for row in range(len(rhs)):
        total = rhs[row]
        for k in range(row):
            total -= factors[row, k] * solution[k]
        solution[row] = total
    for row in range(len(rhs)):
        solution[row] *= factors[row, row]
    for row in range(len(rhs) - 1, 0, -1):
        entry = solution[row]
        for k in range(row):
            solution[k] -= factors[row, k] * entry
