"""Standard errors from a model's Jacobian: the Fisher information and the sandwich estimator."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from helpers.arrays import Array
from helpers.inference.studies import create_progress_bar
from helpers.inference.validation import validate_arguments


@validate_arguments
def sensitivities(
    model: Callable[[Array], ArrayLike], parameters: ArrayLike, scales: ArrayLike | None = None
) -> Array:
    """Compute the Jacobian of `model` by central differences.

    Parameters
    ----------
    model
        Maps a vector of parameters to the predicted readings.
    parameters
        The vector at which to differentiate.
    scales
        Each step is a millionth of the parameter's scale. The default scale is its magnitude, or 1
        if it is zero. Give scales for parameters such as coordinates, which depend on an origin.

    Returns
    -------
    ndarray
        A row for each reading and a column for each parameter.
    """
    point = np.array(parameters, dtype=float, ndmin=1)
    step_scales = np.where(point == 0, 1, np.abs(point)) if scales is None else np.asarray(scales)
    # Rounded so that adding a step to a large parameter is exact.
    steps = (point + 1e-6 * step_scales) - point
    shifts = create_progress_bar(np.diag(steps), "Differentiating")
    differences = [np.subtract(model(point + shift), model(point - shift)) for shift in shifts]
    return np.column_stack(differences) / (2 * steps)


def _propagate_noise(jacobian: Array, noise: Array | float) -> Array:
    """Return the standard error of each least-squares estimate, or inf if it is not identifiable.

    `noise` is the standard deviation of each reading.
    """
    norms = np.linalg.norm(jacobian, axis=0)
    unit_columns, errors = jacobian / np.where(norms > 0, norms, 1), np.full(len(norms), np.inf)
    for index, column in enumerate(unit_columns.T):
        # Only the component that is orthogonal to the other columns identifies this parameter.
        others = np.delete(unit_columns, index, axis=1)
        orthogonal = column - others @ np.linalg.lstsq(others, column, rcond=1e-9)[0]
        if np.linalg.norm(orthogonal) > 1e-7:
            # The derivative of the estimate with respect to each reading
            influence = orthogonal / (orthogonal @ orthogonal * norms[index])
            errors[index] = np.linalg.norm(influence * noise, axis=0)
    return errors


@validate_arguments
def cramer_rao_bound(jacobian: ArrayLike, noise: ArrayLike) -> Array:
    """Compute the lower bound on the standard deviation of each parameter's unbiased estimate.

    Parameters
    ----------
    jacobian
        The derivative of each reading (rows) with respect to each parameter (columns).
    noise
        The standard deviation of the independent Gaussian noise: one number, or one per reading.

    Returns
    -------
    ndarray
        One bound per parameter. It is infinite if the parameter's column is a linear combination
        of the others to within 1e-7, which is the accuracy of finite differences.

    Examples
    --------
    The mean of 100 readings is ten times as precise as one of them:

    >>> cramer_rao_bound(np.ones((100, 1)), noise=0.5).round(6)
    array([0.05])
    """
    if not np.ndim(jacobian):
        raise ValueError(f"`jacobian` must have a row for each reading, not be {jacobian!r}.")
    noise = np.asarray(noise, dtype=float)
    if not np.all(noise > 0):
        raise ValueError("`noise` must be positive.")
    return _propagate_noise(np.asarray(jacobian, dtype=float) / noise.reshape(-1, 1), 1.0)


@validate_arguments
def sandwich_errors(jacobian: Array, residuals: Array) -> Array:
    """Compute heteroscedasticity-consistent (HC3) standard errors of a least-squares fit.

    The noise must be independent, but its variance may differ between readings. Each reading's
    noise is estimated by its leave-one-out residual, ``residual / (1 - leverage)``.

    Parameters
    ----------
    jacobian
        The derivative of each reading (rows) with respect to each parameter (columns).
    residuals
        The residual of each reading at the fit.

    Returns
    -------
    ndarray
        One standard error per parameter. It is infinite if the parameter is not identifiable.
    """
    leverage = np.sum(np.linalg.qr(jacobian)[0] ** 2, axis=1)
    return _propagate_noise(jacobian, residuals / np.maximum(1 - leverage, 1e-6))
