"""The covariance of the sensors' white noise and drift, factorised by a Kalman filter."""

from typing import NamedTuple

import numpy as np

from helpers.arrays import Array
from helpers.inference.compiled import compile_kernel


@compile_kernel
def _filter_columns(coefficients: Array, matrix: Array, is_transposed: bool) -> Array:
    """Multiply `matrix` in place by a first-order filter's triangular matrix, or by its transpose.

    ``coefficients[row]`` is the 2 x 2 matrix from (input, state) to (output, next state).
    """
    states = np.zeros(matrix.shape[1])
    for step in range(len(matrix)):
        row, side = (len(matrix) - 1 - step, 1) if is_transposed else (step, 0)
        direct, from_state = coefficients[row, 0, 0], coefficients[row, side, 1 - side]
        to_state, decay = coefficients[row, 1 - side, side], coefficients[row, 1, 1]
        for column in range(len(states)):
            value, state = matrix[row, column], states[column]
            matrix[row, column] = direct * value + from_state * state
            states[column] = to_state * value + decay * state
    return matrix


@compile_kernel
def run_kalman_filter(
    time_steps: Array, sigma: Array, hyperparameters: Array
) -> tuple[Array, Array, Array, float]:
    """Return the fields of a `SerialCovariance`.

    `time_steps` holds the time from each reading to the next. `hyperparameters` begins with the
    logarithms of the total sd, of the drift's variance inflation, and of its correlation time.
    """
    count, total_variance = len(time_steps), np.exp(2 * hyperparameters[0])
    white, rate = total_variance * np.exp(-hyperparameters[1]), np.exp(-hyperparameters[2])
    whitening, coloring = np.empty((count, 2, 2)), np.empty((count, 2, 2))
    slopes, d_variances = np.empty((2, count, 3)), np.zeros(2)
    drift, log_determinant = max(total_variance - white, 0.0), 0.0
    variance, d_variances[0] = drift, white  # of the predicted drift
    for row in range(count):
        lag, noise = min(rate * time_steps[row], 100.0), white * sigma[row] ** 2
        correlation, total = np.exp(-lag), variance + noise
        sd, gain = np.sqrt(total), correlation * variance / total
        whitening[row, 0, 0], whitening[row, 0, 1] = 1 / sd, -1 / sd
        whitening[row, 1, 0], whitening[row, 1, 1] = gain, correlation - gain
        coloring[row, 0, 0], coloring[row, 0, 1] = sd, 1.0
        coloring[row, 1, 0], coloring[row, 1, 1] = gain * sd, correlation
        for k in range(2):  # the derivatives by the inflation, and then by the correlation time
            d_correlation, d_drift = k * lag * correlation, (1 - k) * white
            d_variance, d_total = d_variances[k], d_variances[k] - (1 - k) * noise
            d_gain = (d_correlation * variance + correlation * d_variance - gain * d_total) / total
            slopes[k, row, 0], slopes[k, row, 1] = d_total / (2 * total), d_correlation
            slopes[k, row, 2] = d_gain * sd
            d_prior = 2 * d_correlation * (variance - drift) + correlation * (d_variance - d_drift)
            d_variances[k] = (
                d_drift + correlation * d_prior - gain * (2 * d_gain * total + gain * d_total)
            )
        variance = drift + correlation**2 * (variance - drift) - gain**2 * total
        log_determinant += np.log(total)
    return whitening, coloring, slopes, log_determinant


@compile_kernel
def _differentiate_filter(
    coloring: Array, slopes: Array, whitened: Array, weights: Array, variates: Array
) -> float:
    """Implement `SerialCovariance.differentiate_deviance` for one hyperparameter's `slopes`."""
    states, d_states, total = np.zeros(whitened.shape[1]), np.zeros(whitened.shape[1]), 0.0
    for row in range(len(whitened)):
        scale, gain, correlation = 1 / coloring[row, 0, 0], coloring[row, 1, 0], coloring[row, 1, 1]
        d_log_sd, d_correlation, d_gain = slopes[row, 0], slopes[row, 1], slopes[row, 2]
        variates[row] += (d_log_sd * whitened[row, -1] + scale * d_states[-1]) / np.sqrt(2.0)
        decay, product = correlation - gain * scale, 0.0
        for column in range(len(states)):
            value, state, d_state = whitened[row, column], states[column], d_states[column]
            product += weights[row, column] * (d_log_sd * value + scale * d_state)
            states[column] = correlation * state + gain * value
            d_states[column] = decay * d_state + d_correlation * state + d_gain * value
        total += d_log_sd - product
    adjoint = d_adjoint = 0.0  # the transposed recursion, for the last column alone
    for row in range(len(whitened) - 1, -1, -1):
        scale, gain, correlation = 1 / coloring[row, 0, 0], coloring[row, 1, 0], coloring[row, 1, 1]
        value = whitened[row, -1]
        transposed = slopes[row, 0] * value + gain * adjoint + slopes[row, 2] * d_adjoint
        variates[row] += transposed / np.sqrt(2.0)
        adjoint = correlation * adjoint + slopes[row, 1] * d_adjoint
        d_adjoint = (correlation - gain * scale) * d_adjoint + scale * value
    return total


class SerialCovariance(NamedTuple):
    """The covariance V = L L' of white noise plus an AR(1) drift.

    Products take linear time, and overwrite their argument, which must be C-contiguous.

    Attributes
    ----------
    whitening, coloring
        The filters that multiply by inv(L) and by L.
    slopes
        The derivatives of each innovation's log sd, of the correlation, and of the Kalman gain
        (times that sd): first by the log inflation, and then by the log correlation time.
    """

    whitening: Array
    coloring: Array
    slopes: Array
    log_determinant: float

    def whiten_columns(self, columns: Array, is_transposed: bool = False) -> Array:
        """Return the standardised innovations inv(L) @ `columns`, or else inv(L') @ `columns`."""
        return _filter_columns(self.whitening, columns, is_transposed)

    def color_columns(self, columns: Array) -> Array:
        """Return L @ `columns`, which undoes `whiten_columns`."""
        return _filter_columns(self.coloring, columns, False)

    def differentiate_deviance(
        self, whitened: Array, weights: Array, gradient: Array, variates: Array
    ) -> None:
        """Differentiate ``log(det(L)) + sum(whitened * weights)``, for fixed `weights`.

        Add the three hyperparameters' derivatives to `gradient`, and their working variates to the
        rows of `variates`. Those are inv(L) dV inv(L') r / sqrt(2) for r = ``whitened[:, -1]``.
        """
        gradient[0] += len(whitened) - np.vdot(whitened, weights)
        variates[0] += 2**0.5 * whitened[:, -1]
        for k in (1, 2):
            slopes = self.slopes[k - 1]
            gradient[k] += _differentiate_filter(
                self.coloring, slopes, whitened, weights, variates[k]
            )
