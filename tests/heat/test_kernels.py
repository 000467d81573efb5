import numba
import numpy as np
import pytest

from helpers.heat.small_matrices import multiply_matrices, substitute_backward, substitute_forward
from helpers.heat.small_network import compute_tanh


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_multiply_matrices_matches_numpy_and_writes_only_to_out(dtype, accumulate, order):
    rng = np.random.default_rng(0)
    for rows, depth, columns in [(4, 3, 16), (6, 5, 37), (1, 1, 3), (9, 32, 32), (5, 0, 16)]:
        left, right, padded = (
            rng.normal(size=shape).astype(dtype)
            for shape in [(rows, depth), (depth, columns), (rows + 4, columns)]
        )
        expected = padded.copy()
        expected[:rows] = left @ right + accumulate * padded[:rows]
        multiply_matrices(np.asarray(left, order=order), right, padded[:rows], accumulate)
        np.testing.assert_allclose(padded, expected, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("count", range(10))
def test_substitutions_match_dense_solves_and_ignore_the_lower_triangle(count):
    rng = np.random.default_rng(count)
    upper, vector = np.triu(rng.normal(size=(11, 11))) + 5 * np.eye(11), rng.normal(size=11)
    factor = upper + np.tril(np.full((11, 11), np.nan), -1)
    upper[count:] = np.eye(11)[count:]
    for substitute, matrix in [(substitute_forward, upper.T), (substitute_backward, upper)]:
        substitute(factor, result := vector.copy(), count)
        np.testing.assert_allclose(matrix @ result, vector, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_tanh_is_exact_to_rounding(dtype):
    compiled_tanh = numba.njit(lambda z: compute_tanh(z))
    values = np.r_[np.linspace(-25, 25, 5001), 1e-20, 1e30, -np.inf, np.nan].astype(dtype)
    results = [compiled_tanh(value) for value in values]
    np.testing.assert_allclose(results, np.tanh(values.astype(float)), 4 * np.finfo(dtype).eps)
