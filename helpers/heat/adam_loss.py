"""The loss of the published PINN and its gradient, with backpropagation written by hand.

On so small a network, autograd spends most of its time outside the matrix products. Here one
compiled loop takes the points forwards and backwards in blocks, which stay in the cache.

The derivatives with respect to x and t are propagated in forward mode, as Appendix A derives. Each
layer's input h is a matrix. In a block of collocation points, a third of its rows are the values,
a third the slopes sqrt(2 a) h_x, and a third the residuals h_t - a h_xx. In a block of readings and
end points, all the rows are values.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from helpers.arrays import Array
from helpers.heat.small_matrices import multiply_matrices
from helpers.heat.small_network import compute_tanh
from helpers.inference.compiled import compile_kernel

Array32 = NDArray[np.float32]

WIDTHS = (2, 32, 32, 32, 1)
COLLOCATION_POINTS = 1000
END_POINTS = 200

BLOCK_POINTS = 40  # the collocation points in a block, which has three rows for each
BLOCK_ROWS, COLLOCATION_BLOCKS = 3 * BLOCK_POINTS, COLLOCATION_POINTS // BLOCK_POINTS
ONE, TWO = np.float32(1), np.float32(2)  # Python's numbers would promote a kernel to float64


class PinnLoss:
    """The loss for a table with columns x, t and value, with buffers that every epoch reuses.

    Attributes
    ----------
    parameters, gradient
        The weights and then log a, which the optimiser updates in place, and the loss's gradient.
    inputs
        For each block and row, the network's two inputs.
    targets, term_weights
        For each row, the expected output, and the weight of its squared error in each loss term.
    """

    def __init__(
        self, parameters: Array32, table: Array, end_points: Array32, collocation_points: Array32
    ) -> None:
        self.parameters, self.gradient = parameters, np.empty_like(parameters)
        self.layers, self.layer_gradients = map(split_layers, (parameters, self.gradient))
        points, first = np.vstack([table[:, :2], end_points]), 3 * COLLOCATION_POINTS
        block_count = COLLOCATION_BLOCKS + -(-len(points) // BLOCK_ROWS)
        self.inputs = np.zeros((block_count, BLOCK_ROWS, 2), np.float32)
        values, _, residuals = np.split(self.inputs[:COLLOCATION_BLOCKS], 3, axis=1)
        values[:] = 2 * collocation_points.reshape(-1, BLOCK_POINTS, 2) - 1
        residuals[..., 1] = 2
        self.inputs.reshape(-1, 2)[first : first + len(points)] = 2 * points - 1

        self.targets = np.zeros(block_count * BLOCK_ROWS, np.float32)
        self.targets[first : first + len(table)] = table[:, 2]
        self.term_weights = data, ends, residual = np.zeros((3, len(self.targets)), np.float32)
        data[first : first + len(table)] = 1 / len(table)
        ends[first + len(table) : first + len(points)] = 1 / END_POINTS
        residual[:first].reshape(-1, 3, BLOCK_POINTS)[:, 2] = 1 / COLLOCATION_POINTS
        self.error_factors = 2 * self.term_weights.sum(axis=0)

    def compute_terms_and_gradient(self) -> tuple[list[float], Array32]:
        """Return the data, ends and residual terms, and the gradient of their sum."""
        input_slope = 2 * np.sqrt(2 * np.exp(self.parameters[-1]))
        self.inputs[:COLLOCATION_BLOCKS, BLOCK_POINTS : 2 * BLOCK_POINTS, 0] = input_slope
        errors, self.gradient[:] = -self.targets, 0
        slope_adjoint = _run_blocks(
            self.inputs, self.layers, self.error_factors, errors, self.layer_gradients
        )
        # `input_slope` is proportional to sqrt(a).
        self.gradient[-1] = slope_adjoint.dot(self.layers[0][0]) * input_slope / 2
        return self.term_weights.dot(errors * errors).tolist(), self.gradient


def split_layers(weights: Array32) -> tuple[Array32, ...]:
    """Return a view of each layer: a row for each input, and then a row of biases."""
    layers = []
    for inputs, outputs in pairwise(WIDTHS):
        size = (inputs + 1) * outputs
        layers.append(weights[:size].reshape(-1, outputs))
        weights = weights[size:]
    return tuple(layers)


@compile_kernel
def _run_blocks(
    inputs: Array32,
    layers: tuple[Array32, ...],
    error_factors: Array32,
    errors: Array32,
    gradients: tuple[Array32, ...],
) -> Array32:
    """Add the network's outputs to `errors`, and the gradient of the loss to `gradients`.

    Return the derivative of the loss with respect to the first layer's z_s, summed over the points.
    """
    width, output_weights = WIDTHS[1], layers[3][:-1].reshape(1, -1)
    states = np.empty((3, BLOCK_ROWS, width), np.float32)
    adjoints, linear_slopes = np.empty_like(states), np.empty_like(states)
    transposes = layers[1][:-1].T.copy(), layers[2][:-1].T.copy()
    ones, slope_adjoint = np.ones((1, BLOCK_ROWS), np.float32), np.zeros((1, width), np.float32)
    output_adjoint = np.empty((BLOCK_ROWS, 1), np.float32)
    for block in range(len(inputs)):
        count = BLOCK_POINTS if block < COLLOCATION_BLOCKS else 0
        value_count = BLOCK_ROWS - 2 * count
        for depth in range(3):
            source = states[depth - 1] if depth else inputs[block]
            multiply_matrices(source, layers[depth][:-1], states[depth], False)
            _apply_tanh(states[depth], layers[depth][-1], count, linear_slopes[depth])

        for row in range(BLOCK_ROWS):
            index, output = (
                block * BLOCK_ROWS + row,
                layers[3][-1, 0] * np.float32(row < value_count),
            )
            for k in range(output_weights.shape[1]):
                output += states[2, row, k] * output_weights[0, k]
            errors[index] += output
            output_adjoint[row, 0] = error_factors[index] * errors[index]
            gradients[3][-1, 0] += output_adjoint[row, 0] * np.float32(row < value_count)
        multiply_matrices(output_adjoint.T, states[2], gradients[3][:-1].reshape(1, -1), True)
        multiply_matrices(output_adjoint, output_weights, adjoints[2], False)

        for depth in range(2, -1, -1):
            adjoint, source = adjoints[depth], states[depth - 1] if depth else inputs[block]
            _backpropagate_tanh(adjoint, states[depth], count, linear_slopes[depth])
            multiply_matrices(source.T, adjoint, gradients[depth][:-1], True)
            multiply_matrices(ones, adjoint[:value_count], gradients[depth][-1:], True)
            if depth:
                multiply_matrices(adjoint, transposes[depth - 1], adjoints[depth - 1], False)
        multiply_matrices(ones, adjoints[0, count : 2 * count], slope_adjoint, True)
    return slope_adjoint[0]


@compile_kernel
def _split_rows(state: Array32, count: int) -> tuple[Array32, Array32, Array32]:
    """Return flat views of the values, and of the slopes and residuals of `count` points."""
    flat, size = state.reshape(-1), count * state.shape[1]
    end = len(flat) - 2 * size
    return flat[:end], flat[end : end + size], flat[end + size :]


@compile_kernel
def _apply_tanh(state: Array32, bias: Array32, count: int, linear_slopes: Array32) -> None:
    """Replace the linear step's z, z_s and z_r by g, s and r, and save z_s in `linear_slopes`.

    These are g = tanh(z + bias), s = d z_s and r = d (z_r + g z_s^2), where d = 1 - g^2.
    """
    for row in range(len(state) - 2 * count):
        for column in range(len(bias)):
            state[row, column] += bias[column]
    (g, s, r), z_s = _split_rows(state, count), linear_slopes.reshape(-1)
    for i in range(len(g)):
        g[i] = compute_tanh(g[i])
    for i in range(len(s)):
        d, z_s[i] = ONE - g[i] * g[i], s[i]
        r[i] = d * (r[i] + g[i] * s[i] * s[i])
        s[i] *= d


@compile_kernel
def _backpropagate_tanh(
    adjoint: Array32, state: Array32, count: int, linear_slopes: Array32
) -> None:
    """Replace the gradient with respect to g, s and r by that with respect to z, z_s and z_r."""
    (g, s, r), z_s = _split_rows(state, count), linear_slopes.reshape(-1)
    g_bar, s_bar, r_bar = _split_rows(adjoint, count)
    for i in range(len(g)):
        g_bar[i] *= ONE - g[i] * g[i]
    for i in range(len(s)):
        d = ONE - g[i] * g[i]
        g_bar[i] += d * s[i] * z_s[i] * r_bar[i] - TWO * g[i] * (s[i] * s_bar[i] + r[i] * r_bar[i])
        s_bar[i] = d * s_bar[i] + TWO * g[i] * s[i] * r_bar[i]
        r_bar[i] *= d
