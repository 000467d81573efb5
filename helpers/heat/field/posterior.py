"""The posterior of a linear mixed model whose windows of time share only the sensor effects."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from helpers.arrays import Array
from helpers.heat.field.serial_covariance import SerialCovariance
from helpers.inference.compiled import compile_kernel
from helpers.inference.linalg import compute_dot

MIN_LAPACK_SIZE = 64  # below this, the overhead of LAPACK's calls outweighs their speed


@compile_kernel
def _sweep_pivots(gram: Array, variances: Array) -> float:
    """Implement `_eliminate_coefficients` by the sweep operator."""
    size, column, log_determinant = len(gram), np.empty(len(gram)), 0.0
    for k in range(len(variances)):
        for i in range(size):
            column[i] = gram[max(i, k), min(i, k)]
        pivot = column[k] + 1 / variances[k]
        log_determinant += np.log(pivot * variances[k])
        for i in range(size):
            row, ratio = gram[i], column[i] / pivot
            for j in range(i + 1):
                row[j] -= ratio * column[j]
        for i in range(size):
            gram[max(i, k), min(i, k)] = column[i] / pivot
        gram[k, k] = -1 / pivot
    for i in range(size):
        for j in range(i):
            gram[j, i] = gram[i, j]
    return log_determinant


def _eliminate_coefficients(gram: Array, variances: Array) -> float:
    """Eliminate the leading coefficients, which have these prior `variances`, from `gram`.

    With the prior precision added to A, the upper blocks of [[A, B], [B', C]] become -inv(A) and
    inv(A) B, and C becomes its Schur complement. Return log(det(A) * prod(variances)), which is
    not finite unless A is positive definite.
    """
    if (size := len(variances)) < MIN_LAPACK_SIZE:
        return _sweep_pivots(gram, variances)
    factor, status = lapack.dpotrf(gram[:size, :size] + np.diag(1 / variances), lower=True)
    if status:
        return np.nan
    inverse = lapack.dtrtri(factor, lower=True)[0]
    projection = inverse @ gram[:size, size:]
    gram[:size, :size], gram[:size, size:] = -(inverse.T @ inverse), inverse.T @ projection
    gram[size:, size:] -= projection.T @ projection
    return np.log(factor.diagonal() ** 2 * variances).sum()


class Prior(NamedTuple):
    """The variances of coefficients, and for each hyperparameter the slopes of their log sds."""

    variances: Array
    slopes: Array


@compile_kernel
def differentiate_prior(
    variances: Array,
    slopes: Array,
    means: Array,
    covariance: Array,
    gradient: Array,
    variates: Array,
) -> None:
    """Add a `Prior`'s term to half the deviance's `gradient`, given its coefficients' posterior.

    Also fill the leading columns of `variates` with the coefficients of the working variates.
    """
    for k, n in np.ndindex(slopes.shape):
        gradient[k] += slopes[k, n] * (1 - (covariance[n, n] + means[n] ** 2) / variances[n])
        variates[k, n] = np.sqrt(2.0) * slopes[k, n] * means[n]


class WindowPosterior(NamedTuple):
    """The posterior of one window's basis coefficients, given the sensor effects.

    Attributes
    ----------
    whitened
        The basis columns, then those of the sensor effects, and lastly the residuals, all whitened.
    covariance
        The conditional covariance of the basis coefficients.
    regression
        The basis coefficients that best fit each sensor effect's column, and lastly the readings.
    """

    rows: np.ndarray
    errors: SerialCovariance
    prior: Prior
    whitened: Array
    covariance: Array
    regression: Array

    def fit_basis(self, targets: Array) -> tuple[Array, Array]:
        """Regress whitened `targets` on the basis; return coefficients and whitened residuals."""
        basis = self.whitened[:, : len(self.covariance)]
        z = self.covariance @ (basis.T @ targets)
        return z, targets - basis @ z

    def compute_moments(self, sensor_covariance: Array) -> Array:
        """Return the covariance of the coefficients of `whitened`, with 1 for the residuals."""
        size, count = len(self.covariance), len(sensor_covariance)
        slopes = np.concatenate([-self.regression[:, :-1], np.eye(count + 1, count)])
        moments = slopes @ sensor_covariance @ slopes.T
        moments[:size, :size] += self.covariance
        moments[-1, -1] = 1
        return moments


class Posterior(NamedTuple):
    """The posterior of every coefficient.

    Attributes
    ----------
    basis_means
        For each window, the means of its basis coefficients.
    sum_of_squares, log_determinant
        The two terms of the deviance, which is -2 log likelihood up to a constant.
    """

    windows: list[WindowPosterior]
    basis_means: list[Array]
    sensor_prior: Prior
    sensor_means: Array
    sensor_covariance: Array
    sum_of_squares: float
    log_determinant: float

    def compute_residuals(self) -> Array:
        """Return the readings minus the solution and the sensor effects, in the record's order."""
        residuals = np.empty(sum(len(window.rows) for window in self.windows))
        for window in self.windows:
            whitened = window.whitened[:, -1:].copy()  # the product overwrites its argument
            residuals[window.rows] = window.errors.color_columns(whitened)[:, 0]
        return residuals

    def whiten_columns(self, columns: Array) -> list[Array]:
        """Return each window's rows of `columns`, whitened."""
        return [
            window.errors.whiten_columns(columns.take(window.rows, 0)) for window in self.windows
        ]

    def remove_basis_fit(self, columns: Array) -> Array:
        """Return the residuals of `columns`, with a row for each reading, from their basis fit."""
        residuals = np.empty(columns.shape)
        for window, targets in zip(self.windows, self.whiten_columns(columns), strict=True):
            residuals[window.rows] = window.errors.color_columns(window.fit_basis(targets)[1])
        return residuals

    def compute_gram(self, whitened: Iterable[Array]) -> Array:
        """Return S' inv(V) S for the marginal covariance V, given ``whiten_columns(S)``."""
        gram, sensor_products = np.zeros(1), np.zeros(1)
        for window, targets in zip(self.windows, whitened, strict=True):
            z, residuals = window.fit_basis(targets)
            gram = gram + residuals.T @ residuals + (z.T / window.prior.variances) @ z
            sensor_products = sensor_products + window.whitened[:, len(z) : -1].T @ residuals
        return gram - sensor_products.T @ self.sensor_covariance @ sensor_products


@compile_kernel
def _subtract_fit(whitened: Array, z: Array, effects: Array, variances: Array) -> float:
    """Replace the last column by its residuals. Return their sum of squares with that of `z`."""
    total = 0.0
    for row in whitened:
        row[-1] -= compute_dot(z, row) + compute_dot(effects, row[len(z) :])
        total += row[-1] ** 2
    for n in range(len(z)):
        total += z[n] ** 2 / variances[n]
    return total


def solve_mixed_model(
    blocks: Iterable[tuple[np.ndarray, SerialCovariance, Prior, Array]], sensor_prior: Prior
) -> Posterior:
    """Eliminate each window's coefficients, solve for the sensor effects, and substitute.

    Each block has a window's rows, errors and prior, and a matrix that is overwritten: its basis
    columns, then those of the sensor effects, and lastly the readings.
    """
    windows, log_determinant, schur = [], 0.0, np.zeros(1)
    for rows, errors, prior, columns in blocks:
        size, gram = len(prior.variances), (whitened := errors.whiten_columns(columns)).T @ whitened
        log_determinant += _eliminate_coefficients(gram, prior.variances) + errors.log_determinant
        covariance, regression = -gram[:size, :size], gram[:size, size:]
        windows.append(WindowPosterior(rows, errors, prior, whitened, covariance, regression))
        schur = schur + gram[size:, size:]
    log_determinant += _eliminate_coefficients(schur, sensor_prior.variances)
    if not np.isfinite(log_determinant):
        raise np.linalg.LinAlgError
    effects, covariance = schur[:-1, -1].copy(), -schur[:-1, :-1]
    means, sum_of_squares = list[Array](), float(effects @ (effects / sensor_prior.variances))
    for window in windows:
        means.append(z := window.regression[:, -1] - window.regression[:, :-1] @ effects)
        sum_of_squares += _subtract_fit(window.whitened, z, effects, window.prior.variances)
    return Posterior(
        windows, means, sensor_prior, effects, covariance, sum_of_squares, log_determinant
    )
