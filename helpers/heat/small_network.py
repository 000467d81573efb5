"""A small tanh network of (x, t), with hand-written derivatives by its inputs and its weights.

The weights are one vector: the first layer's matrix, its bias, the second layer's, and so on.

A *signal* has a row for each neuron. The row holds the neuron's value at every point, and then its
d/dx, d²/dx² and d/dt at the first `collocation_count` points: the readings need no derivatives. A
linear layer therefore acts on values and derivatives alike, by one matrix product.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from helpers.arrays import Array
from helpers.heat.small_matrices import multiply_matrices
from helpers.inference.compiled import INLINE_IN_ORDER, compile_kernel, evaluate_polynomial

# Seven terms of Lambert's continued fraction give tanh(y) = y P(y^2) / Q(y^2). These are P and Q,
# highest power first.
LAMBERT_POLYNOMIALS = np.array([[1, 378, 17325, 135135], [28, 3150, 62370, 135135]]) / 135135


def draw_initial_weights(width: int, rng: np.random.Generator) -> Array:
    """Draw Gaussian weights. The first layer's are larger, which makes training converge sooner."""
    first_layer = rng.normal(0, 1.5 / 3**0.5, 3 * width)
    return np.concatenate([first_layer, rng.normal(0, (width + 1) ** -0.5, (width + 1) ** 2)])


@compile_kernel
def count_weights(width: int) -> int:
    """Return the number of weights, biases included, for hidden layers of `width` neurons."""
    return 3 * width + (width + 1) ** 2


@compile_kernel
def locate_derivatives(row_length: int, collocation_count: int) -> tuple[int, int, int]:
    """Return the offsets of d/dx, d²/dx² and d/dt in a row. The first is the number of values."""
    # A loop gets SIMD instructions only if the compiler can tell that no index is negative.
    count, first = max(collocation_count, 0), max(row_length - 3 * collocation_count, 0)
    return first, first + count, first + 2 * count


def compute_tanh(z: Any) -> Any:
    """Return tanh(z) in the precision of `z`. Kernels may call this too."""
    return np.tanh(z)


@overload(compute_tanh, jit_options=INLINE_IN_ORDER)
def _build_scalar_tanh(z: Any) -> Callable:
    """Implement `compute_tanh` by arithmetic alone: a call to the C library would prevent SIMD.

    A rational function gives tanh(z / 2^k), and the double-angle formula is applied k times.
    """
    real, doubling_count = (np.float32, 1) if z.bitwidth == 32 else (np.float64, 3)
    limit, scale = real(z.bitwidth * 0.3), real(0.5**doubling_count)  # tanh(limit) rounds to 1
    p, q = map(tuple, LAMBERT_POLYNOMIALS.astype(real))

    def compute_scalar_tanh(z: Any) -> Any:
        y = scale * (limit if z > limit else -limit if z < -limit else z)
        numerator, denominator = y * evaluate_polynomial(p, y * y), evaluate_polynomial(q, y * y)
        for _ in range(doubling_count):
            numerator, denominator = (
                real(2) * numerator * denominator,
                numerator * numerator + denominator * denominator,
            )
        return numerator / denominator

    return compute_scalar_tanh


@compile_kernel
def apply_tanh(signal: Array, biases: Array, collocation_count: int) -> None:
    """Replace the signal z with that of h = tanh(z + bias), by the chain rule."""
    x, xx, t = locate_derivatives(signal.shape[1], collocation_count)
    for j in range(len(signal)):
        bias = biases[j]
        for n in range(x):
            signal[j, n] = compute_tanh(signal[j, n] + bias)
        for n in range(collocation_count):
            h, z_x = signal[j, n], signal[j, x + n]
            dh_dz = 1 - h * h
            signal[j, xx + n] = dh_dz * (signal[j, xx + n] - 2 * h * z_x * z_x)
            signal[j, x + n] = dh_dz * z_x
            signal[j, t + n] *= dh_dz


@compile_kernel
def backpropagate_tanh(adjoint: Array, signal: Array, collocation_count: int) -> None:
    """Replace derivatives with respect to the `signal` h = tanh(z) by those with respect to z."""
    x, xx, t = locate_derivatives(signal.shape[1], collocation_count)
    for j in range(len(signal)):
        for n in range(x):
            adjoint[j, n] *= 1 - signal[j, n] * signal[j, n]
        for n in range(collocation_count):
            h, h_x, h_xx, h_t = signal[j, n], signal[j, x + n], signal[j, xx + n], signal[j, t + n]
            d_x, d_xx, d_t = adjoint[j, x + n], adjoint[j, xx + n], adjoint[j, t + n]
            dh_dz, second_order = 1 - h * h, 2 * d_xx * h_x  # from the z_x^2 term of h_xx
            adjoint[j, n] -= 2 * h * (d_x * h_x + d_xx * h_xx + d_t * h_t) + second_order * h_x
            adjoint[j, x + n] = d_x * dh_dz - 2 * h * second_order
            adjoint[j, xx + n], adjoint[j, t + n] = d_xx * dh_dz, d_t * dh_dz


@compile_kernel
def forward(weights: Array, inputs: Array, collocation_count: int, signals: Array) -> None:
    """Fill `signals` with the rows of the first hidden layer, the second, and the output."""
    width, first_weight = len(signals) // 2, 0
    for depth in range(3):
        layer = signals[depth * width : (depth + 1) * width]
        first_bias = first_weight + len(layer) * len(inputs)
        matrix = weights[first_weight:first_bias].reshape(len(layer), len(inputs))
        multiply_matrices(matrix, inputs, layer, False)
        if depth < 2:
            apply_tanh(layer, weights[first_bias:], collocation_count)
        first_weight, inputs = first_bias + len(layer), layer
    bias = weights[first_weight - 1]
    for n in range(signals.shape[1] - 3 * collocation_count):
        signals[-1, n] += bias


@compile_kernel
def _fill_layer_jacobian(adjoint: Array, inputs: Array, collocation_count: int, out: Array) -> None:
    """Fill a row of `out` for each weight of a linear layer, given the adjoint of its output."""
    x, xx, t = locate_derivatives(adjoint.shape[1], collocation_count)
    for j in range(len(adjoint)):
        for n in range(x):
            out[len(adjoint) * len(inputs) + j, n] = adjoint[j, n]
        for k in range(len(inputs)):
            row = j * len(inputs) + k
            for n in range(x):
                out[row, n] = adjoint[j, n] * inputs[k, n]
            for n in range(collocation_count):
                out[row, n] += (
                    adjoint[j, x + n] * inputs[k, x + n]
                    + adjoint[j, xx + n] * inputs[k, xx + n]
                    + adjoint[j, t + n] * inputs[k, t + n]
                )


@compile_kernel
def fill_jacobian(
    weights: Array,
    inputs: Array,
    collocation_count: int,
    signals: Array,
    adjoint: Array,
    out: Array,
) -> None:
    """Backpropagate each point's error separately, without the usual sum over the points.

    `adjoint` holds the derivatives of the errors with respect to the output signal. Those with
    respect to the weights are written to `out`, of shape (weights, points).
    """
    width, first_weight = len(signals) // 2, len(weights)
    for depth in (2, 1, 0):
        layer_inputs = signals[(depth - 1) * width : depth * width] if depth else inputs
        first_weight -= len(adjoint) * (len(layer_inputs) + 1)
        _fill_layer_jacobian(adjoint, layer_inputs, collocation_count, out[first_weight:])
        if depth:
            matrix = weights[first_weight : first_weight + len(adjoint) * width].reshape(-1, width)
            output_adjoint, adjoint = adjoint, np.empty(layer_inputs.shape)
            multiply_matrices(matrix.T, output_adjoint, adjoint, False)
            backpropagate_tanh(adjoint, layer_inputs, collocation_count)
