"""The marginal likelihood of an equation's parameters, as a linear mixed model.

In each window of time, readings = mean + columns @ z + sensor errors, with a Gaussian prior on the
coefficients z. Each sensor has white noise and an AR(1) drift. To first order, its systematic
errors add offset + displacement u_x + lag u_t + gain u, and these are Gaussian random effects too.
All the coefficients are integrated out. Their variances, the *hyperparameters*, are fitted with the
equation's parameters.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, starmap
from typing import NamedTuple, Protocol

import numpy as np

from helpers.arrays import Array
from helpers.heat.equation import ScaledEquation
from helpers.heat.field.posterior import (
    Posterior,
    Prior,
    WindowPosterior,
    differentiate_prior,
    solve_mixed_model,
)
from helpers.heat.field.serial_covariance import SerialCovariance, run_kalman_filter
from helpers.inference.compiled import compile_kernel
from helpers.inference.marquardt import Quadratic

FINITE_DIFFERENCE_STEP = 1e-5
MIN_NOISE = 1e-4  # in scaled temperature: about the discretisation error of the bases
DISPLACEMENT_PRIOR_SD = 0.016  # of the displacements' sd, as a fraction of the rod's length
RESPONSE_PRIOR_SD = 0.03  # of the gains' and lags' sd, as a fraction of the signal
DEFAULT_CORRELATION_STEPS = 8  # the correlation time's prior median, in sampling intervals
# The indices of the hyperparameters, which are all logarithms. Those of the basis come last.
NOISE, DRIFT, CORRELATION_TIME, OFFSET, DISPLACEMENT, RESPONSE, FIRST_BASIS_INDEX = range(7)
# The hyperparameter of each sensor effect: offset, displacement, lag and gain. For a wave, lag and
# gain are the phase and modulus of one complex factor. The equation's parameters can absorb either,
# so they share one variance, which the other then determines.
SENSOR_EFFECTS = (OFFSET, DISPLACEMENT, RESPONSE, RESPONSE)


class WindowDesign(Protocol):
    """The means and the columns of one window, for a batch of vectors of the equation's layout."""

    def build_matrix(self, vector_index: int = 0) -> tuple[Array, Array]:
        """Return the mean (row) and the columns (row, z) for one vector."""

    def compute_solutions(self, z: Array) -> Array:
        """Return ``mean + columns @ z`` for each vector."""

    def contract_columns(self, weights: Array, errors: SerialCovariance) -> Array:
        """Return ``sum(whitened columns * weights)`` for each vector, up to a common term.

        `weights` may have further columns, which are ignored, and may be overwritten.
        """


class LinearDesign(NamedTuple):
    """A `WindowDesign` in which only the means depend on the equation's parameters."""

    means: Array
    columns: Array

    def build_matrix(self, vector_index: int = 0) -> tuple[Array, Array]:
        return self.means[vector_index], self.columns

    def compute_solutions(self, z: Array) -> Array:
        return self.means + self.columns @ z

    def contract_columns(self, weights: Array, errors: SerialCovariance) -> Array:
        return np.zeros(len(self.means))


@dataclass(frozen=True)
class Basis:
    """A method's representation of the temperature, linear in each window's coefficients z.

    Attributes
    ----------
    window_rows
        The record's rows in each window, ordered by position and then by time.
    build_designs
        ``build_designs(vectors)`` yields each window's design for a batch of `vectors`.
    compute_u_x
        ``compute_u_x(vector, z of each window)`` returns u_x at each reading.
    hyperparameters
        The lower bound, start and upper bound of each parameter of the prior on z.
    compute_prior
        ``compute_prior(all hyperparameters, window_index)`` returns the prior on z.
    is_exact
        Whether every z gives a solution of the equation. Otherwise the prior on z imposes it.
    """

    window_rows: Sequence[np.ndarray]
    build_designs: Callable[[Array], Iterable[WindowDesign]]
    compute_u_x: Callable[[Array, Sequence[Array]], Array]
    compute_prior: Callable[[Array, int], Prior]
    hyperparameters: Sequence[tuple[float, float, float]] = ()
    is_exact: bool = False


class SensorEffects(NamedTuple):
    """The design matrix of the offsets, and of any displacements, lags and gains.

    Attributes
    ----------
    columns
        A row for each reading, and a column for each effect of each sensor.
    scales
        The root mean square of each effect's regressor, by which its columns were divided.
    min_sds
        The sd of each effect that the intervals allow for in any case, in scaled temperature.
    """

    columns: Array
    scales: Array
    min_sds: Array


@compile_kernel
def _compute_sensor_prior(
    hyperparameters: Array, sds: Array, min_sds: Array, sensor_count: int
) -> tuple[Array, Array]:
    """Return the fields of the sensor effects' `Prior`. `min_sds` has an entry for each in use."""
    variances = np.empty(len(min_sds) * sensor_count)
    slopes = np.zeros((len(hyperparameters), len(variances)))
    for n in range(len(variances)):
        sd, index = sds[n // sensor_count], SENSOR_EFFECTS[n // sensor_count]
        variances[n] = sd**2 + min_sds[n // sensor_count] ** 2
        slopes[NOISE, n] = sd**2 / variances[n]
        slopes[index, n] = slopes[NOISE, n] / (-2 * np.expm1(-hyperparameters[index]))
    return variances, slopes


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A function of one vector: the equation's parameters, followed by the hyperparameters."""

    model: ScaledEquation
    basis: Basis
    effects: SensorEffects
    uses_min_sds: bool = False

    @cached_property
    def hyperparameter_ranges(self) -> Array:
        """Rows for the hyperparameters' lower bounds, starts and upper bounds."""
        # The drift and each sensor effect are parametrised by the factor by which they inflate a
        # variance. Its log is linear in their own variance near zero, so the gradient is not zero.
        interval = self.model.record.sampling_interval
        sensor_errors = {
            NOISE: (MIN_NOISE, 0.1, 10.0),
            DRIFT: (1.0, 1.25, 100.0),
            CORRELATION_TIME: (interval, DEFAULT_CORRELATION_STEPS * interval, 100.0),
            OFFSET: (1.001, 2.0, 1e12),
            DISPLACEMENT: (1.001, 2.0, 1e9),
            RESPONSE: (1.001, 1.001, 1e9),
        }
        return np.log([*sensor_errors.values(), *self.basis.hyperparameters]).T

    @property
    def bounds(self) -> Array:
        """Rows for the lower and the upper bounds of the whole vector."""
        return np.hstack([self.model.layout.bounds, self.hyperparameter_ranges[::2]])

    @cached_property
    def parameter_count(self) -> int:
        """The number of leading entries of the vector that belong to the equation."""
        return len(self.model.layout.entries)

    @cached_property
    def _window_data(self) -> list[tuple[Array, Array, Array, Array]]:
        """Each window's sigma, times to a sensor's next reading, effects' columns and values."""
        record, min_step = self.model.record, 0.01 * self.model.record.sampling_interval
        window_data = []
        for rows in self.basis.window_rows:
            x, t, steps = record.x[rows], record.t[rows], np.full(len(rows), np.inf)
            np.maximum(t[1:] - t[:-1], min_step, out=steps[:-1], where=x[1:] == x[:-1])
            columns = self.effects.columns[rows]
            window_data.append((record.sigma[rows], steps, columns, record.value[rows]))
        return window_data

    def compute_effect_sds(self, hyperparameters: Array) -> Array:
        """Return the fitted sd of each of the `SENSOR_EFFECTS`, in scaled temperature.

        At an inflation factor of 2, it equals the standard error of the mean of a sensor's noise.
        """
        record, logs = self.model.record, hyperparameters.tolist()
        variance = math.exp(2 * logs[NOISE]) * record.sensor_count / len(record.t)
        return np.array([math.sqrt(variance * math.expm1(logs[k])) for k in SENSOR_EFFECTS])

    def compute_relative_sds(self, hyperparameters: Array) -> tuple[float, float]:
        """Return the sd of a displacement in rod lengths, and of a gain or a lag in radians."""
        sds, scales = self.compute_effect_sds(hyperparameters), self.effects.scales
        return sds[1] / scales[:2][-1], sds[-1] / scales[-1]

    def _compute_hyperprior(self, hyperparameters: Array) -> tuple[Array, Array]:
        """Return the z-scores of what the readings may leave undetermined, and their Jacobian."""
        displacement, response = self.compute_relative_sds(hyperparameters)
        log_ratio = (
            hyperparameters[CORRELATION_TIME] - self.hyperparameter_ranges[1, CORRELATION_TIME]
        )
        z_scores = log_ratio, displacement / DISPLACEMENT_PRIOR_SD, response / RESPONSE_PRIOR_SD
        jacobian = np.zeros((len(hyperparameters), len(z_scores)))
        jacobian[CORRELATION_TIME, 0] = 1
        for k, index in ((1, DISPLACEMENT), (2, RESPONSE)):
            jacobian[NOISE, k] = z_scores[k]
            jacobian[index, k] = z_scores[k] / (-2 * math.expm1(-hyperparameters[index]))
        return np.array(z_scores), jacobian

    def solve_coefficients(
        self, designs: Iterable[WindowDesign], hyperparameters: Array, vector_index: int = 0
    ) -> Posterior:
        """Return the posterior for one vector of the batch for which `designs` were built."""
        window_rows, extra_count = self.basis.window_rows, self.effects.columns.shape[1] + 1
        priors = [self.basis.compute_prior(hyperparameters, n) for n in range(len(window_rows))]
        sizes = [
            len(rows) * (len(prior.variances) + extra_count)
            for rows, prior in zip(window_rows, priors, strict=True)
        ]
        # The windows share one array, since separate ones cause several times as many page faults.
        offsets, storage = [0, *accumulate(sizes)], np.empty(sum(sizes))

        def build_block(index: int, design: WindowDesign) -> tuple:
            sigma, time_steps, effect_columns, value = self._window_data[index]
            mean, basis_columns = design.build_matrix(vector_index)
            errors = SerialCovariance(*run_kalman_filter(time_steps, sigma, hyperparameters))
            columns = storage[offsets[index] : offsets[index + 1]].reshape(len(value), -1)
            np.concatenate([basis_columns, effect_columns, (value - mean)[:, None]], 1, columns)
            return window_rows[index], errors, priors[index], columns

        sds, sensor_count = self.compute_effect_sds(hyperparameters), self.model.record.sensor_count
        min_sds = self.uses_min_sds * self.effects.min_sds
        sensor_prior = Prior(*_compute_sensor_prior(hyperparameters, sds, min_sds, sensor_count))
        return solve_mixed_model(starmap(build_block, enumerate(designs)), sensor_prior)

    def compute_posterior(self, vector: Array) -> Posterior:
        designs = self.basis.build_designs(vector[None, : self.parameter_count])
        return self.solve_coefficients(designs, vector[self.parameter_count :])

    def widen_prior(self, factor: float = 1.0, extra_variance: float = 0.0) -> "Likelihood":
        """Return the likelihood with larger prior variances of the basis coefficients."""

        def compute_prior(hyperparameters: Array, index: int) -> Prior:
            variances, slopes = self.basis.compute_prior(hyperparameters, index)
            totals = factor * variances + extra_variance
            return Prior(totals, slopes * (factor * variances / totals))

        return replace(self, basis=replace(self.basis, compute_prior=compute_prior))

    def compute_quadratic(self, vector: Array, is_free: np.ndarray) -> tuple[Quadratic, Posterior]:
        """Return the deviance, half its gradient and the average information, and the posterior.

        The average information is S' V^-1 S, where V is the marginal covariance of the readings and
        S holds each entry's working variate: its sensitivity, for a parameter of the mean.
        """
        count, free = self.parameter_count, is_free[: self.parameter_count].nonzero()[0]
        parameters, hyperparameters = vector[:count], vector[count:]
        # Row 0 of `vectors` is at `vector`. Each further row perturbs one free parameter.
        steps = FINITE_DIFFERENCE_STEP * np.maximum(np.abs(parameters[free]), 1)
        vectors = parameters[None].repeat(len(free) + 1, axis=0)
        for row, index in enumerate(free.tolist()):
            vectors[row + 1, index] += steps[row]
        designs = list(self.basis.build_designs(vectors))
        posterior = self.solve_coefficients(designs, hyperparameters)

        sensor_prior, effects = posterior.sensor_prior, posterior.sensor_means
        gradient, effect_variates = np.zeros(len(vector)), np.empty(sensor_prior.slopes.shape)
        hyper_gradient, sensor_covariance = gradient[count:], posterior.sensor_covariance
        differentiate_prior(
            *sensor_prior, effects, sensor_covariance, hyper_gradient, effect_variates
        )

        def differentiate_window(window: WindowPosterior, design: WindowDesign, z: Array) -> Array:
            """Add the window's part of the gradient, and return its whitened working variates."""
            # The gradient is the posterior mean of that for known coefficients.
            whitened, errors = window.whitened, window.errors
            moments = window.compute_moments(sensor_covariance)
            weights, variates = whitened @ moments, np.zeros((len(vector), len(whitened)))

            # The hyperparameters change the prior variances and the serial covariance.
            coefficient_variates = np.empty((len(hyperparameters), len(moments) - 1))
            coefficient_variates[:, len(z) :] = effect_variates
            differentiate_prior(*window.prior, z, moments, hyper_gradient, coefficient_variates)
            np.matmul(coefficient_variates, whitened[:, :-1].T, variates[count:])
            errors.differentiate_deviance(whitened, weights, hyper_gradient, variates[count:])

            # The equation's parameters change the mean and the basis columns.
            solutions = design.compute_solutions(z)
            sensitivities = errors.whiten_columns(((solutions[1:] - solutions[0]).T / steps).copy())
            traces = design.contract_columns(weights, errors)
            gradient[free] += (traces[1:] - traces[0]) / steps - whitened[:, -1] @ sensitivities
            variates[free] = sensitivities.T
            return variates.T

        information = posterior.compute_gram(
            map(differentiate_window, posterior.windows, designs, posterior.basis_means)
        )
        z_scores, jacobian = self._compute_hyperprior(hyperparameters)
        hyper_gradient += jacobian @ z_scores
        information[count:, count:] += jacobian @ jacobian.T
        deviance = posterior.sum_of_squares + posterior.log_determinant + z_scores @ z_scores
        return Quadratic(deviance, gradient, information, np.empty(0)), posterior
